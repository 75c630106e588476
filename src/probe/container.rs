//! Probes inside the ranks' container, and sets what it finds there beside the host.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::job::Job;
use super::survey::of_this_place;
use super::system::own_environment;
use super::{Request, child, files, isolated, linkage, settings, software};
use crate::case::{
    Container, Environment, Export, Gap, Invocation, LauncherFamily, Node, ProgramKind, Setting,
    SettingSource, Shared,
};
use crate::command::{Plan, Role};
use crate::container::{Entry, Line, Plugin};
use crate::{launcher, payload};

/// What the probes inside are told. The rest is the container's own.
#[derive(Serialize, Deserialize)]
struct Question {
    request: Request,
    command: Vec<String>,
    environment_files: Vec<String>,
    /// See [`crate::container::Exec::set_needs`].
    set_needs: Option<String>,
    /// The variables that stand for a launcher's, to see whether those arrive.
    markers: Vec<String>,
    /// The host's folder for session files.
    session_folder: String,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    node: Node,
    /// For each variable, the line of the image's files that gave its value.
    lines: BTreeMap<String, String>,
    has_markers: bool,
    image_wins: bool,
    identities: Identities,
}

/// What tells one namespace or folder from another.
#[derive(Serialize, Deserialize)]
struct Identities {
    namespaces: Vec<Option<PathBuf>>,
    shared_memory: Option<(u64, u64)>,
    session_folder: Option<(u64, u64)>,
}

const NAMESPACES: [(Shared, &str); 4] = [
    (Shared::Processes, "pid"),
    (Shared::Memory, "ipc"),
    (Shared::Network, "net"),
    (Shared::User, "user"),
];

impl Identities {
    fn here(session_folder: &str) -> Self {
        let folder = |path: &str| {
            Path::new(path)
                .metadata()
                .ok()
                .map(|it| (it.dev(), it.ino()))
        };
        let namespace = |(_, name)| std::fs::read_link(format!("/proc/self/ns/{name}")).ok();
        Self {
            namespaces: NAMESPACES.map(namespace).into(),
            shared_memory: folder("/dev/shm"),
            session_folder: folder(session_folder),
        }
    }
}

/// Runs `__probe VERB ARGUMENT` in a container, and gives its record.
fn ask<T: serde::de::DeserializeOwned>(
    line: &Line,
    job: &Job,
    arguments: [&str; 3],
) -> Result<T, Gap> {
    let gap = |reason: String| Gap::new("container", reason);
    let line = line.clone().without(&[Role::ForRanksOnly]).tidy();
    let entry = Entry::new(line, None, |_| arguments.map(String::from).into());
    let entry = entry.map_err(|error| gap(files::reason(&error)))?;
    let runtime = job.which(&entry.words[0]);
    let runtime = runtime.ok_or_else(|| gap(format!("{} is not found", entry.words[0])))?;
    let mut command = job.command(runtime);
    command.args(&entry.words[1..]);
    entry.equip(&mut command);
    let ran = child::run_patiently(command);
    let record = isolated::receive(&ran.output).0.pop();
    let answer = record.map(|(_, answer)| answer);
    answer.ok_or_else(|| ran.gap("container", "starting mpi-doctor in the image"))
}

/// Whether the image runs this program, and `program` there takes the shim.
pub(crate) fn can_follow(
    line: &Line,
    program: Option<&str>,
    environment: &Environment,
) -> Result<(), String> {
    let job = Job::in_environment(environment);
    ask(
        line,
        &job,
        ["__probe", "takes-shim", program.unwrap_or_default()],
    )
    .map_err(|gap| gap.reason)?
}

/// `takes-shim PROGRAM`. An empty word asks only for an answer.
pub(super) fn print_takes_shim(arguments: &[String]) -> Result<(), String> {
    let program = arguments.first().ok_or("no program is named")?;
    let file = Job::in_environment(&own_environment()).which(program);
    let takes_shim = |file: PathBuf| {
        let linkage = linkage(&file);
        let fits = linkage.kind == ProgramKind::Script || linkage.takes_shim;
        fits && linkage.is_preloadable() && software::problem(&file).is_none()
    };
    isolated::send(&match program.is_empty() || file.is_some_and(takes_shim) {
        true => Ok(()),
        false => Err(format!(
            "{program} in the image is missing, or takes no preloaded library"
        )),
    });
    Ok(())
}

/// `image QUESTION`.
pub(super) fn print_answer(arguments: &[String]) -> Result<(), String> {
    let question = arguments.first().and_then(|word| payload::decode(word));
    let question: Question = question.ok_or("the question is damaged")?;
    let mut environment = own_environment();
    let markers = question.markers.iter();
    let has_markers = markers.filter_map(|name| environment.remove(name)).count() > 0;
    let lines = settings::assigning_lines(&question.environment_files, &environment);
    environment.extend(question.request.environment.clone());
    let folder = files::text(std::env::current_dir().unwrap_or_default());
    let plan = Plan::new(&question.command, environment, Default::default(), folder);
    let request = Request {
        invocation: plan.invocation,
        environment: plan.environment,
        folder: plan.folder,
        ..question.request
    };
    isolated::send(&Answer {
        node: isolated::survey_as_child(request, of_this_place),
        lines,
        has_markers,
        image_wins: question
            .set_needs
            .is_some_and(|file| !Path::new(&file).exists()),
        identities: Identities::here(&question.session_folder),
    });
    Ok(())
}

/// The node as a rank in this container sees it, with the launcher as the host has it.
pub(super) fn survey(request: &Request, line: &Line) -> Node {
    let mut of_host = request.clone();
    of_host
        .environment
        .retain(|name, _| !request.own_settings.contains(name));
    let job = Job::new(&of_host);
    let launcher = request.invocation.launcher_path.as_deref().map(Path::new);
    let libmpi = software::default_libmpi(launcher, &job.environment);
    (of_host.rank_program, of_host.loaded) = (
        Some(files::text(super::job::own_file())),
        Vec::from_iter(libmpi),
    );
    let host = of_this_place(&of_host);
    let container = Container {
        runtime: line.name().into(),
        image: line.image().unwrap_or_default().into(),
        host: host.program.clone().filter(|program| program.mpi.is_some()),
        ..Container::default()
    };
    let answer = match request.passive {
        true => Err(Gap::new("container", "the container was not entered")),
        false => inside(request, job, line, &host),
    };
    match answer {
        Ok(answer) => merge(request, line, host, container, answer),
        Err(gap) => not_entered(host, container, Some(gap)),
    }
}

/// A host's facts, without the libraries that are not the ranks'.
pub(crate) fn not_entered(host: Node, container: Container, gap: Option<Gap>) -> Node {
    Node {
        gaps: gap.into_iter().chain(host.gaps).collect(),
        container: Some(container),
        program: None,
        ucx: None,
        libfabric: None,
        topology_xml: None,
        dev_shm: None,
        closed_folder: None,
        ..host
    }
}

/// The node as this process sees it, which the launcher has started in the ranks' container.
pub(super) fn from_inside(request: &Request) -> Node {
    let mut request = request.clone();
    request.folder = files::text(std::env::current_dir().unwrap_or_default());
    let (environment, folder) = (request.environment.clone(), request.folder.clone());
    let plan = Plan::new(
        &request.invocation.program,
        environment,
        Default::default(),
        folder,
    );
    request.invocation.program_path = plan.invocation.program_path;
    let mut node = of_this_place(&request);
    if let Some((plugin, image)) = Plugin::of(&request.invocation) {
        let mut container = Container {
            runtime: plugin.title.into(),
            image: image.into(),
            entered: true,
            ..Container::default()
        };
        let places = Vec::from_iter(plugin.environment_files.iter().map(String::from));
        let lines = settings::assigning_lines(&places, &request.environment);
        for setting in node
            .settings
            .iter_mut()
            .filter(|it| it.source == SettingSource::Variable)
        {
            if let Some(place) = lines.get(&setting.name) {
                set_by_container(&mut container, setting, format!("{place} in the image"));
            }
        }
        node.container = Some(container);
    }
    node
}

fn set_by_container(container: &mut Container, setting: &mut Setting, place: String) {
    let value = setting.value.clone();
    container
        .own_variables
        .insert(setting.name.clone(), value.clone());
    setting.exports = vec![Export { place, value }];
}

fn session_folder(host: &Node) -> &str {
    host.tmpdir.as_ref().map_or("/tmp", |folder| &folder.path)
}

fn inside(request: &Request, mut job: Job, line: &Line, host: &Node) -> Result<Answer, Gap> {
    let mut markers: Vec<String> = launcher::rank_variables().map(String::from).collect();
    markers.retain(|name| name.starts_with("PMI") && !job.environment.contains_key(name));
    job.environment
        .extend(markers.iter().map(|name| (name.clone(), "0".into())));
    let command = (line.exec.whole_command)(line, &job.environment).unwrap_or(line.command.clone());
    let mut environment = request.environment.clone();
    environment
        .retain(|name, _| request.own_settings.contains(name) && settings::bears_on_mpi(name));
    let question = Question {
        request: Request {
            environment,
            invocation: Invocation::default(),
            limits: Default::default(),
            calling_script: None,
            in_container: true,
            ..request.clone()
        },
        command,
        environment_files: (line.exec.environment_files)(line)
            .iter()
            .map(String::from)
            .collect(),
        markers,
        set_needs: line.exec.set_needs.map(String::from),
        session_folder: session_folder(host).into(),
    };
    ask(
        line,
        &job,
        ["__probe", "image", &payload::encode(&question)],
    )
}

fn merge(
    request: &Request,
    line: &Line,
    host: Node,
    mut container: Container,
    answer: Answer,
) -> Node {
    let Answer {
        mut node,
        lines,
        identities: inside,
        ..
    } = answer;
    let outside = Identities::here(session_folder(&host));
    let pairs = NAMESPACES
        .iter()
        .zip(inside.namespaces.iter().zip(&outside.namespaces));
    let differ = pairs.filter(|(_, (own, hosts))| own.is_some() && own != hosts);
    container.private.extend(differ.map(|((what, _), _)| *what));
    container
        .private
        .extend((inside.shared_memory != outside.shared_memory).then_some(Shared::Memory));
    container
        .private
        .extend((!answer.has_markers).then_some(Shared::Environment));
    container.private.sort();
    container.private.dedup();
    (container.entered, container.image_wins) = (true, answer.image_wins);
    container.unseen_session_folder =
        (inside.session_folder != outside.session_folder).then(|| session_folder(&host).into());
    container.unseen_folders = unseen_folders(request, &node);

    let settings = node.settings.iter_mut();
    let variables = settings.filter(|it| it.source == SettingSource::Variable);
    for setting in variables.filter(|it| !request.own_settings.contains(&it.name)) {
        let of_host = host
            .setting(&setting.name)
            .filter(|it| it.value == setting.value);
        let place = origin(line, &host, &setting.name).or_else(|| {
            let in_file = lines
                .get(&setting.name)
                .map(|place| format!("{place} in the image"));
            in_file.or_else(|| of_host.is_none().then(|| unplaced(line)))
        });
        match (place, of_host) {
            (Some(place), _) => set_by_container(&mut container, setting, place),
            (None, Some(of_host)) => *setting = of_host.clone(),
            (None, None) => {}
        }
    }
    // A launcher that is only in the image cannot be used outside it.
    if let Some(mpi) = node.program.as_mut().and_then(|it| it.mpi.as_mut()) {
        mpi.launcher.take_if(|path| !Path::new(path).exists());
    }
    let steering = host.environment.into_iter();
    node.environment.extend(
        steering.filter(|(name, _)| crate::container::is_setting(name, settings::bears_on_mpi)),
    );
    node.system.container = Some(container.runtime.clone());
    if request.invocation.family != LauncherFamily::Singleton {
        (node.launcher, node.tmpdir) = (host.launcher, host.tmpdir);
    }
    // The user's own, whatever the runtime has made of them.
    (node.system.user, node.system.home) = (host.system.user, host.system.home);
    Node {
        host: host.host,
        slurm: host.slurm,
        providers: host.providers,
        closed_folder: host.closed_folder,
        container: Some(container),
        ..node
    }
}

/// The option or the variable outside that sets a variable inside.
fn origin(line: &Line, host: &Node, name: &str) -> Option<String> {
    let typed = line
        .setter(name)
        .map(|it| format!("the option {} of {}", it.name, line.name()));
    let mut prefixed = line
        .exec
        .variable_prefixes
        .iter()
        .map(|it| format!("{it}{name}"));
    typed.or_else(|| prefixed.find(|name| host.environment.contains_key(name)))
}

/// Where a variable that is not the host's comes from, if no line of the image's shows it.
fn unplaced(line: &Line) -> String {
    let options = line
        .with_role(Role::ConfigFile)
        .chain(line.with_role(Role::Sets("")));
    let files = options
        .flat_map(|it| &it.values)
        .filter(|it| !it.contains('='));
    let files = files
        .filter(|it| Path::new(it).is_file())
        .map(String::as_str);
    Vec::from_iter(files.chain(["the image"])).join(" or ")
}

/// The host's folders that hold the program, or a library of its, which the container lacks.
fn unseen_folders(request: &Request, inside: &Node) -> Vec<String> {
    let Some(program) = &inside.program else {
        return Vec::new();
    };
    let job = Job::new(request);
    let Some(file) = job.which(&program.path).filter(|file| file.is_file()) else {
        return Vec::new();
    };
    let (on_host, _) = software::executable(&job, &file, &[], &mut Vec::new());
    let is_missing = |name: &String| program.missing.iter().any(|it| it.name == *name);
    let libraries = on_host.libraries.iter().filter(|it| is_missing(&it.name));
    // An installation's plugins and help texts lie beside its lib folder.
    let prefixes = libraries.map(|it| software::search::prefix_of(Path::new(&it.path)));
    let own = program
        .problem
        .is_some()
        .then(|| files::folder_of(&file).to_owned());
    let is_systems = |folder: &PathBuf| {
        let system = ["/usr", "/lib", "/lib64", "/bin", "/sbin"];
        folder.parent().is_none() || system.iter().any(|it| folder.starts_with(it))
    };
    let folders = own.into_iter().chain(prefixes).filter(|it| !is_systems(it));
    itertools::Itertools::unique(folders.map(files::text)).collect()
}
