//! Open MPI's mpirun: on ORTE up to version 4, and on PRRTE from 5.
//!
//! From schizo_ompi.c of both. One table serves all versions: each refuses the options that it
//! lacks, and version 4 refuses abbreviations, wherever the program stands.

use std::path::{Path, PathBuf};

use super::{Behaviour, ConfigLine, FileForm, Launcher, MOST_CONFIG_LINES, Nodes, Start};
use crate::case::{Invocation, LauncherFamily, LauncherOption, MpiFamily, Node, version_in};
use crate::command::{
    Grammar, Names, Origin, Placement, Plan, Role, Strength, Syntax, Table, option, read_text,
};

pub(crate) static RECORD: Launcher = Launcher {
    family: LauncherFamily("openmpi"),
    commands: Names("orterun prterun prte oshrun mpirun.openmpi mpiexec.openmpi"),
    marks: Names("libopen-pal libopen-rte prterun"),
    daemons: Names("orted prted prte"),
    syntax: Some(SYNTAX),
    variables: VARIABLES,
    refine_role,
    configuration,
    program_file: Some(("app", FileForm::Parts)),
    strength,
    start: Start::DaemonsElsewhere,
    messages: &[
        "prterun",
        "orterun",
        "noticed that process rank",
        "Per user-direction",
        "detected that one or more processes",
        "unable to reliably start",
        "not enough slots",
        "has detected an attempt to run as root",
        "was unable to launch the specified",
        "was unable to find the specified executable",
        "was unable to start the specified",
        "ORTE has lost",
        "PRTE has lost",
    ],
    alternatives: Names(""),
    rank_variables: Names("OMPI_COMM_WORLD_RANK"),
    size_variables: Names("OMPI_COMM_WORLD_SIZE"),
    node_variable: None,
    local_rank_variable: Some("OMPI_COMM_WORLD_LOCAL_RANK"),
    own_variables: Names("OMPI_ ORTE_ PRTE_ PMIX_ HWLOC_"),
    searches_folder: true,
    needs_second_interrupt: false,
    passes,
    forward,
    one_per_node: Some(one_per_node),
    two_ranks,
    behaviour: Behaviour {
        mpi: &[MpiFamily::OpenMpi],
        identity_variables: Names(
            "PMIX_NAMESPACE PMIX_RANK PMIX_ID PMIX_SERVER_URI OMPI_COMM_WORLD_ OMPI_UNIVERSE_SIZE
             OMPI_MCA_orte_hnp_uri OMPI_MCA_orte_local_daemon_uri OMPI_MCA_ess_base_",
        ),
        cpu_lists: Names(
            "cpu-set cpu-list slot-list OMPI_MCA_hwloc_base_cpu_set OMPI_MCA_hwloc_base_cpu_list
             PRTE_MCA_hwloc_default_cpu_list",
        ),
        binding_options: Names("map-by bind-to cpus-per-proc cpus-per-rank"),
        renumbers_cpus: true,
        output_files,
        login_commands: Names(
            "launch-agent OMPI_MCA_plm_rsh_agent OMPI_MCA_orte_rsh_agent OMPI_MCA_plm_rsh_args
             OMPI_MCA_plm_ssh_agent PRTE_MCA_plm_ssh_agent PRTE_MCA_plm_ssh_args
             OMPI_MCA_orte_launch_agent PRTE_MCA_prte_launch_agent",
        ),
        reordered_hosts,
        ..Behaviour::UNKNOWN
    },
};

/// Its names in an installation, the best first. Debian's plain names may be another MPI's.
pub(crate) const INSTALLED_AS: Names = Names("mpirun.openmpi mpirun mpiexec");

/// Text in a log that hints at Open MPI as the library.
pub(crate) const OWN_WORDS: &[&str] = &["ORTE", "PRTE", "prterun", "orterun", "Per user-direction"];

/// The parameters that name the folder for session files, the strongest first.
pub(crate) const SESSION_FOLDERS: Names = Names(
    "PRTE_MCA_prte_local_tmpdir_base PRTE_MCA_prte_tmpdir_base OMPI_MCA_orte_local_tmpdir_base
     OMPI_MCA_orte_tmpdir_base",
);

const SYNTAX: Syntax = Syntax {
    grammar: Grammar::Prefixes,
    tables: &[OPTIONS],
};

const OPTIONS: Table = &[
    (Role::Ranks, Names("n|np|c=")),
    (Role::RanksPerNode, Names("npernode|N=")),
    (Role::Hosts, Names("host|H=")),
    (Role::HostFile, Names("hostfile|machinefile= rankfile|rf=")),
    (Role::DefaultHostFile, Names("default-hostfile=")),
    (Role::UnknownHosts, Names("add-host= add-hostfile= hnp= dvm!")),
    (Role::Folder, Names("wdir|wd=")),
    (Role::Mapping, Names(
        "bind-to|bindto= map-by|mapby= rank-by|rankby= cpu-list= cpu-set= cpus-per-proc=
         cpus-per-rank= npersocket= ppr= slot-list= pernode bynode byslot bycore bind-to-core
         bind-to-socket nolocal nooversubscribe")),
    (Role::ProgramFile, Names("app=")),
    (Role::ConfigFile, Names("tune= am|amca=")),
    (Role::Intercepts, Names(
        "s|preload-binary debug tv debugger= xterm= exec-agent= stop-on-exec stop-in-init
         stop-in-app")),
    (Role::Output, Names(
        "output= output-filename= output-directory= xml xml-file= merge-stderr-to-stdout")),
    (Role::SideEffect, Names(
        "report-pid= report-uri= report-events= preload-files= debug-daemons-file output-proctable?
         stdin= sstore-load=")),
    (Role::LimitsEnvironment, Names("unset-env= prepend-env== append-env==")),
    (Role::Sets("OMPI_MCA_"), Names("mca== gmca== omca== gomca==")),
    (Role::Sets("PRTE_MCA_"), Names("prtemca== gprtemca==")),
    (Role::Sets("PMIX_MCA_"), Names("pmixmca== gpmixmca==")),
    (Role::Sets(""), Names("x= set-env=")),
    (Role::Plain, Names(
        "allow-run-as-root app-pmix-prefix= arch= cf|cartofile= continuous d|debug-devel
         debug-daemons disable-recovery display= display-allocation display-comm
         display-comm-finalize display-devel-allocation display-devel-map display-diffable-map
         display-map display-topo! do-not-launch do-not-resolve enable-instant-on-support
         enable-recovery file= forward-signals= fwd-environment? fwd-mpirun-port get-stack-traces
         gpu-support= h|help! hetero-nodes index-argv-by-rank initial-errhandler= launch-agent=
         leave-session-attached max-restarts= max-vm-size= memory-alloc-kinds= no-aggregate-help
         no-app-prefix noprefix novm ompi-server= oversubscribe p|parseable|parsable path=
         personality= prefix= pset= q|quiet report-bindings report-child-jobs-separately
         report-state-on-timeout runtime-options|rtos= set-cwd-to-session-dir show-progress soft
         spawn-timeout= stream-buffering= tag-output timeout= timestamp-output tmpdir=
         use-hwthread-cpus use-regexp v|verbose V|version with-ft=")),
];

const VARIABLE_LIST: &str = "OMPI_MCA_mca_base_env_list";

/// Version 5 also takes version 4's names for the launcher's parameters.
const VARIABLES: Table = &[
    (
        Role::Hosts,
        Names(
            "OMPI_MCA_orte_default_dash_host OMPI_MCA_prte_default_dash_host
         PRTE_MCA_prte_default_dash_host",
        ),
    ),
    (
        Role::HostFile,
        Names("OMPI_MCA_orte_rankfile OMPI_MCA_rmaps_rank_file_path"),
    ),
    (
        Role::DefaultHostFile,
        Names(
            "OMPI_MCA_orte_default_hostfile OMPI_MCA_prte_default_hostfile
         PRTE_MCA_prte_default_hostfile",
        ),
    ),
    (
        Role::UnknownHosts,
        Names("OMPI_MCA_rmaps_seq_file LOADL_STEP_ID BASIL_RESERVATION_ID"),
    ),
    (
        Role::Mapping,
        Names("PRTE_MCA_rmaps_default_mapping_policy"),
    ),
    (Role::Agent, Names("OMPI_MCA_plm PRTE_MCA_plm")),
    (
        Role::Intercepts,
        Names(
            "OMPI_MCA_orte_fork_agent OMPI_MCA_orte_xterm PRTE_MCA_odls_base_exec_agent
         PRTE_MCA_prte_exec_agent",
        ),
    ),
    (
        Role::Output,
        Names(
            "OMPI_MCA_orte_output_filename OMPI_MCA_orte_xml_output OMPI_MCA_orte_xml_file
         OMPI_MCA_iof_base_redirect_app_stderr_to_stdout",
        ),
    ),
    (
        Role::SideEffect,
        Names(
            "OMPI_MCA_orte_report_events OMPI_MCA_orte_debug_daemons_file
         OMPI_MCA_pml_monitoring_filename",
        ),
    ),
    (Role::SetsList(';'), Names(VARIABLE_LIST)),
];

fn refine_role(_: &Plan, name: &str, value: &str) -> Option<Role> {
    let value = value.to_lowercase();
    let mut directives = value.split([',', ':']);
    match name {
        // Directives may be abbreviated, so only those known to be harmless pass.
        "output" => {
            let harmless = Names("tag tag-detailed tag-fullname rank timestamp raw");
            directives
                .all(|directive| harmless.has(directive))
                .then_some(Role::Plain)
        }
        "runtime-options" | "rtos" => {
            let acts = |directive: &str| {
                ["ex", "stop", "out"]
                    .iter()
                    .any(|stem| directive.starts_with(stem))
            };
            directives.any(acts).then_some(Role::Intercepts)
        }
        "map-by" | "mapby" | "PRTE_MCA_rmaps_default_mapping_policy" => {
            let names_file =
                |directive: &str| directive.starts_with('f') && directive.contains('=');
            directives.any(names_file).then_some(Role::UnknownHosts)
        }
        _ => (name.contains("_MCA_") && ["", "0", "false", "none"].contains(&&*value))
            .then_some(Role::Plain),
    }
}

/// The folders that may hold the installation's own files.
fn system_folders(plan: &Plan) -> Vec<PathBuf> {
    let variable = |name| plan.environment.get(name).map(PathBuf::from);
    let prefixes = [
        variable("OPAL_PREFIX"),
        variable("PRTE_PREFIX"),
        plan.launcher_prefix(),
    ];
    let etc = |prefix: PathBuf| match prefix.to_str() {
        Some("/usr") => vec![
            "/etc/openmpi".into(),
            "/etc/prrte".into(),
            "/etc/prte".into(),
        ],
        Some("/usr/lib64/openmpi") => {
            vec![format!("/etc/openmpi-{}", std::env::consts::ARCH).into()]
        }
        _ => vec![prefix.join("etc")],
    };
    let named = [variable("OPAL_SYSCONFDIR"), variable("PRTE_SYSCONFDIR")];
    named
        .into_iter()
        .flatten()
        .chain(prefixes.into_iter().flatten().flat_map(etc))
        .collect()
}

/// A project whose parameters are read from files, by the launcher or by a library.
pub(crate) struct Project {
    /// As its files and folders have it.
    name: &'static str,
    /// The option that sets one of its parameters.
    option: &'static str,
    prefix: &'static str,
}

pub(crate) const OPEN_MPI: Project = Project {
    name: "openmpi",
    option: "--mca",
    prefix: "OMPI_MCA_",
};
pub(crate) const PRRTE: Project = Project {
    name: "prte",
    option: "--prtemca",
    prefix: "PRTE_MCA_",
};
pub(crate) const PMIX: Project = Project {
    name: "pmix",
    option: "--pmixmca",
    prefix: "PMIX_MCA_",
};

impl Project {
    /// The lines of its files, the weakest first, each with whether the site forces it.
    pub(crate) fn parameters(&self, plan: &Plan, folders: &[PathBuf]) -> Vec<(ConfigLine, bool)> {
        let (name, typed) = (self.name, plan.typed_assignments());
        let parameter = |parameter: &str| {
            let variable = format!("{}{parameter}", self.prefix);
            typed
                .get(&variable)
                .or(plan.environment.get(&variable))
                .map(String::as_str)
        };
        let path = |file: &str| {
            Path::new(&plan.folder)
                .join(file)
                .components()
                .collect::<PathBuf>()
        };
        // Only a comma separates, and the first file wins.
        let listed = |list: &str| list.rsplit(',').map(path).collect::<Vec<_>>();
        let in_system = |ending| {
            folders
                .iter()
                .map(move |folder| folder.join(format!("{name}-{ending}")))
        };
        let own = plan
            .environment
            .get("HOME")
            .map(|home| path(&format!("{home}/.{name}/mca-params.conf")));
        let mut files = match parameter("mca_base_param_files").or(parameter("mca_param_files")) {
            Some("none") => return Vec::new(),
            Some(list) => listed(list),
            None => in_system("mca-params.conf").chain(own).collect(),
        };
        let takes_tuning = name == OPEN_MPI.name && plan.invocation.family == RECORD.family;
        let options = plan
            .invocation
            .options
            .iter()
            .filter(|it| takes_tuning && SYNTAX.role(it) == Some(Role::ConfigFile));
        let tuning = ["mca_base_envar_file_prefix", "mca_base_param_file_prefix"]
            .into_iter()
            .filter_map(parameter);
        files.extend(
            tuning
                .chain(options.map(|it| it.values[0].as_str()))
                .flat_map(listed),
        );
        let forced = in_system("mca-params-override.conf").map(|file| (file, true));
        let mut lines = Vec::new();
        for (file, forced) in files.into_iter().map(|file| (file, false)).chain(forced) {
            for (number, options) in
                parameter_lines(&read_text(&file).unwrap_or_default(), self.option)
            {
                let place = format!("{}:{number}", file.display());
                lines.push((
                    ConfigLine {
                        place,
                        options,
                        has_more: false,
                    },
                    forced,
                ));
            }
        }
        lines
    }
}

fn configuration(plan: &Plan) -> Vec<ConfigLine> {
    let folders = system_folders(plan);
    let mut lines = Vec::new();
    for project in [OPEN_MPI, PRRTE] {
        lines.extend(
            project
                .parameters(plan, &folders)
                .into_iter()
                .map(|(line, _)| line),
        );
        let host_files = folders
            .iter()
            .map(|folder| folder.join(format!("{}-default-hostfile", project.name)));
        lines.extend(host_files.filter(|file| file.exists()).map(|file| {
            let place = file.display().to_string();
            ConfigLine {
                options: vec![option("--default-hostfile", &[&place])],
                place,
                has_more: false,
            }
        }));
    }
    lines
}

/// Its files count as the library's, which reads them under any launcher.
fn strength(_: &Plan, _: &str, origin: &Origin) -> Option<Strength> {
    (!matches!(origin, Origin::File(_))).then_some(Strength::Option)
}

/// The numbered lines of a file of MCA parameters, as options. `name = value` is the option `setter`.
///
/// As in opal/util/keyval/keyval_lex.l, quotes stay in a value, `/* */` encloses a comment, and a
/// line that starts with `;` draws a complaint but counts.
fn parameter_lines(text: &str, setter: &str) -> Vec<(usize, Vec<LauncherOption>)> {
    let mut lines = Vec::new();
    let mut in_comment = false;
    for (number, mut line) in (1..=MOST_CONFIG_LINES).zip(text.lines().map(str::trim)) {
        in_comment |= line.starts_with("/*");
        if in_comment {
            let Some((_, after)) = line.split_once("*/") else {
                continue;
            };
            (line, in_comment) = (after, false);
        }
        let line = line.trim_start_matches([';', ' ', '\t']);
        let is_name = |name: &str| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        };
        if line.starts_with('-') {
            let mut options = SYNTAX
                .parse(&shlex::split(line).unwrap_or_default())
                .options;
            options.retain(|option| matches!(SYNTAX.role(option), Some(Role::Sets(_))));
            lines.push((number, options));
        } else if let Some((name, value)) = line
            .split_once('=')
            .filter(|(name, _)| is_name(name.trim()))
        {
            lines.push((number, vec![option(setter, &[name.trim(), value.trim()])]));
        }
    }
    lines
}

/// Versions 3 and 4 make a folder for each rank, and version 5 that or a pair of files.
fn output_files(name: &str, value: &str) -> Vec<String> {
    let place = match name {
        "output" => value.split(',').find_map(|it| Some(it.split_once('=')?.1)),
        _ if name.contains("xml") => return vec![value.into()],
        _ => Some(value),
    };
    let place = place
        .and_then(|it| it.split(':').next())
        .filter(|it| !it.is_empty());
    let endings = [
        "/%s/rank.%t/stdout",
        "/%s/rank.%t/stderr",
        ".%s.%t.out",
        ".%s.%t.err",
    ];
    let files = |place| endings.map(|ending| format!("{place}{ending}"));
    place.into_iter().flat_map(files).collect()
}

fn reordered_hosts<'a>(
    launch: &'a Invocation,
    node: &Node,
    version: &str,
) -> Option<&'a LauncherOption> {
    // A rank file, the sequential mapper and a host list for each program fix the order.
    let fixed = launch
        .value(&["map-by"])
        .is_some_and(|it| it.starts_with("seq"))
        || node
            .setting("OMPI_MCA_rmaps")
            .is_some_and(|it| it.value == "seq")
        || launch.program.iter().any(|word| word == ":")
        || launch.option(&["rf", "rankfile"]).is_some();
    let reorders = !fixed && version_in(Some(version), ">=3.0, <5");
    launch.option(&["H", "host"]).filter(|_| reorders)
}

fn passes(plan: &Plan, name: &str) -> bool {
    let limits = plan.directives_for(&[Role::LimitsEnvironment]);
    !limits
        .iter()
        .any(|limit| name.starts_with(limit.value.split(['[', '*']).next().unwrap_or_default()))
}

fn forward(plan: &mut Plan, name: &str, _: &str) {
    if name.starts_with("OMPI_") || plan.placement() == Placement::Here {
        return;
    }
    // Version 4 refuses `-x` beside this list, wherever the list is set.
    let Some(list) = plan.directives_for(&[Role::SetsList(';')]).pop() else {
        return plan.invocation.options.insert(0, option("-x", &[name]));
    };
    let items = list
        .value
        .split(';')
        .filter(|item| item.split('=').next() != Some(name));
    let list = items.chain([name]).collect::<Vec<_>>().join(";");
    plan.drop_assignments(VARIABLE_LIST);
    plan.environment.insert(VARIABLE_LIST.into(), list);
}

fn one_per_node(plan: &mut Plan, nodes: &Nodes) {
    plan.retain_options(|_, option| !["rankfile", "rf", "map-by", "mapby"].contains(&option.key()));
    // Names that the user listed are known to work; a node's own name may not resolve here.
    let listed = plan
        .invocation
        .option(&["host", "H", "hostfile", "machinefile"])
        .is_some();
    let options = &mut plan.invocation.options;
    options.extend([
        option("--map-by", &["ppr:1:node"]),
        option("--bind-to", &["none"]),
    ]);
    if !listed && !nodes.hosts.is_empty() {
        options.push(option("--host", &[&nodes.hosts.join(",")]));
    }
}

fn two_ranks() -> Option<Vec<&'static str>> {
    // A node's health check runs as root, and the test program is ours and harmless.
    let as_root = nix::unistd::geteuid()
        .is_root()
        .then_some("--allow-run-as-root");
    Some(
        as_root
            .into_iter()
            .chain(["--oversubscribe", "-n", "2"])
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<String> {
        let lines = parameter_lines(text, "--mca").into_iter();
        lines
            .map(|(number, options)| {
                format!("{number}: {}", LauncherOption::line(&options).join(" "))
            })
            .collect()
    }

    #[test]
    fn reads_parameters_as_open_mpi_does() {
        let text = "# a = 1\npml = \"ob1\"\n/*\nb = 2\n*/\n; c = 3\n// d = 4\n-x A='b c' -n 2 --mca btl ^tcp\n";
        assert_eq!(
            read(text),
            [
                "2: --mca pml \"ob1\"",
                "6: --mca c 3",
                "8: -x A=b c --mca btl ^tcp"
            ]
        );
    }

    #[test]
    fn fuzz() {
        let seeds = ["pml = ucx\n/* a */ ;b=c\n-x A='b c' --mca btl ^tcp\n"];
        crate::property::check(60, crate::property::mutated(&seeds), |input| {
            let text = String::from_utf8_lossy(&input);
            for (number, _) in parameter_lines(&text, "--mca") {
                assert!((1..=text.lines().count()).contains(&number));
            }
        });
    }
}
