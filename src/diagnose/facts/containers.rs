//! How the ranks' container differs from its host.

use super::{Definition, Fact, Find, Job, Scope, list, require};
use crate::case::{Component, Container, Executable, Shared, Version};
use crate::container::{self, Line};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "container-lacks-folder",
        about: "The program, or a library of its, is on the host and not in the container.",
        fields: &[CONTAINER, &["what", "folders"]],
        scope: Scope::Ranks,
        find: Find::One(lacks_folder),
    },
    Definition {
        name: "container-isolates",
        about: "Each rank's container keeps something to itself. `hides_variables`: the launcher's do \
                not arrive, because of `option` if that is known. `session_folder`: it does not see the \
                launcher's.",
        fields: &[
            CONTAINER,
            &["hides_variables", "option", "session_folder"],
            &["private", "own_processes", "own_memory", "own_network"],
        ],
        scope: Scope::Ranks,
        find: Find::One(isolates),
    },
    Definition {
        name: "container-library-differs",
        about: "The image's MPI or PMIx is of another family or major version than the host's. \
                `unspoken`: the launcher and the image's MPI share no protocol.",
        fields: &[
            CONTAINER,
            &["name", "inside", "outside", "unspoken", "own_launcher"],
        ],
        scope: Scope::Ranks,
        find: Find::Each(library_differs),
    },
];

const CONTAINER: &[&str] = &["runtime", "image"];

fn entered<'a>(job: &Job<'a>) -> Option<(&'a Container, Fact)> {
    let container = job.node.container.as_ref().filter(|it| it.entered)?;
    let fact = Fact::default()
        .with("runtime", &container.runtime)
        .with("image", &container.image);
    Some((container, fact))
}

fn lacks_folder(job: &Job) -> Option<Fact> {
    let (container, fact) = entered(job)?;
    require(!container.unseen_folders.is_empty())?;
    let program = job.node.program.as_ref()?;
    let what = program.missing.first().map_or(&program.path, |it| &it.name);
    let seen = format!("{what} is found on the host, and not in the container");
    let fact = fact
        .with("what", what)
        .with("folders", container.unseen_folders.join(":"));
    Some(fact.probed("container", seen))
}

fn isolates(job: &Job) -> Option<Fact> {
    let (container, fact) = entered(job)?;
    let is_private = |what| container.private.contains(&what);
    // Without root, nearly every container has a user namespace of its own.
    let private = container.private.iter().filter(|&&it| it != Shared::User);
    let private = list(private.map(|what| what.title()));
    let folder = container.unseen_session_folder.as_ref();
    require(!private.is_empty() || folder.is_some())?;
    let line = job.launch.and_then(Line::of);
    let undoing =
        line.map(|it| container::sharing(&it, &job.node.environment, &[Shared::Environment], &[]));
    let option = undoing.map(|it| list(it.container.remove_args.iter().chain(&it.unset)));
    let unseen = [&private]
        .into_iter()
        .chain(folder)
        .filter(|it| !it.is_empty());
    let seen = format!("the container does not have {}", list(unseen));
    let fact = fact
        .flag("hides_variables", is_private(Shared::Environment))
        .maybe("option", option)
        .maybe("session_folder", folder)
        .with("private", private)
        .flag("own_processes", is_private(Shared::Processes))
        .flag("own_memory", is_private(Shared::Memory))
        .flag("own_network", is_private(Shared::Network));
    Some(fact.probed("container", seen))
}

fn library_differs(job: &Job) -> Vec<Fact> {
    let Some((_, fact)) = entered(job) else {
        return Vec::new();
    };
    let pair = |name: &str, inside: String, outside: String, unspoken| {
        let seen = format!("the image has {inside}, and the host {outside}");
        let own_launcher = job.node.mpi().and_then(|mpi| mpi.launcher.as_ref());
        let fact = fact.clone().with("name", name).with("inside", inside);
        let fact = fact.with("outside", outside).flag("unspoken", unspoken);
        fact.maybe("own_launcher", own_launcher)
            .probed("container", seen)
    };
    let major = |version: &Option<String>| Some(Version::parse(version.as_ref()?)?.major());
    let differ = |a: Option<_>, b: Option<_>| a.zip(b).is_some_and(|(a, b)| a != b);
    let mpi = || {
        let (inside, outside) = (job.node.mpi()?, job.launcher_mpi()?);
        let is_stranger = !job.launcher().behaviour.mpi.contains(&inside.family);
        let shares_pmix = job.by_open_mpi() && inside.protocols.iter().any(|it| it == "pmix");
        require(
            inside.family != outside.family
                || differ(major(&inside.version), major(&outside.version)),
        )?;
        Some(pair(
            "MPI",
            inside.title(),
            outside.title(),
            is_stranger && !shares_pmix,
        ))
    };
    let pmix = || {
        let version = |it: &Executable| it.library(Component::Pmix)?.version.clone();
        let inside = job.node.program.as_ref().and_then(version);
        let of_scheduler = job
            .node
            .slurm
            .as_ref()
            .and_then(|it| it.pmix_version.clone());
        let outside = job.node.launcher.as_ref().and_then(version);
        let outside =
            outside.or(of_scheduler.filter(|_| job.launcher().behaviour.plugin.is_some()));
        require(differ(major(&inside), major(&outside)))?;
        Some(pair(
            "PMIx",
            format!("PMIx {}", inside?),
            format!("PMIx {}", outside?),
            false,
        ))
    };
    // A launcher of another MPI is at fault whatever its PMIx; otherwise the two speak through that.
    let mut found: Vec<_> = pmix().into_iter().chain(mpi()).collect();
    found.sort_by_key(|fact| fact.field("unspoken").is_empty());
    found
}
