//! Hydra, the mpiexec of MPICH 3.3 to 5.0 and of MVAPICH, and Intel MPI's version of it.
//!
//! From MPICH's src/pm/hydra/mpiexec/options.c and get_parameters.c, and Intel MPI's `-help`.

use std::path::{Path, PathBuf};

use super::{Behaviour, ConfigLine, FileForm, Launcher, MOST_CONFIG_LINES, Start};
use crate::case::{LauncherFamily, MpiFamily};
use crate::command::{
    Grammar, Names, Origin, Plan, Role, Strength, Syntax, Table, option, read_text,
};

pub(crate) static RECORD: Launcher = Launcher {
    family: LauncherFamily("hydra"),
    commands: Names("mpiexec.hydra mpiexec.mpich mpirun.mpich"),
    marks: Names("hydra_pmi_proxy mpiexec.hydra HYDRA_"),
    daemons: Names("hydra_pmi_proxy hydra_bstrap_proxy"),
    syntax: Some(SYNTAX),
    variables: VARIABLES,
    refine_role,
    configuration,
    program_file: Some(("configfile", FileForm::Parts)),
    strength,
    start: Start::DaemonsEverywhere,
    messages: &[
        "[mpiexec@",
        "[proxy:",
        "BAD TERMINATION",
        "HYDU_",
        "bstrap_proxy",
    ],
    alternatives: Names(""),
    rank_variables: Names("PMI_RANK PMI_ID PMIX_RANK"),
    size_variables: Names("PMI_SIZE"),
    node_variable: None,
    local_rank_variable: Some("MPI_LOCALRANKID"),
    own_variables: Names("PMI_ HYDRA_ HYDI_ MPI_LOCAL MPIR_CVAR_ I_MPI_ HWLOC_"),
    searches_folder: false,
    needs_second_interrupt: false,
    passes,
    forward,
    one_per_node: Some(super::one_per_listed_host),
    two_ranks: || Some(vec!["-n", "2"]),
    behaviour: Behaviour {
        mpi: &[
            MpiFamily::Mpich,
            MpiFamily::IntelMpi,
            MpiFamily::Mvapich,
            MpiFamily::Cray,
        ],
        identity_variables: Names(
            "PMI_FD PMI_PORT PMI_ID PMI_RANK PMI_SIZE PMI_JOBID PMI_SPAWNED MPI_LOCALNRANKS
             MPI_LOCALRANKID",
        ),
        cpu_lists: Names("I_MPI_PIN_PROCESSOR_LIST"),
        binding_options: Names("map-by bind-to binding cpu-bind"),
        exits_with_signal: true,
        login_commands: Names(
            "launcher-exec bootstrap-exec bootstrap-exec-args HYDRA_LAUNCHER_EXEC
             HYDRA_BOOTSTRAP_EXEC HYDRA_LAUNCHER_EXTRA_ARGS I_MPI_HYDRA_BOOTSTRAP_EXEC
             I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
        ),
        ..Behaviour::UNKNOWN
    },
};

/// The program itself. Intel MPI's shared names are scripts around it.
pub(crate) const PROGRAM: &str = "mpiexec.hydra";
/// Its names in an installation, the best first. Debian's plain names may be another MPI's.
pub(crate) const INSTALLED_AS: Names = Names("mpiexec.mpich mpiexec mpiexec.hydra");

/// Text in a log that hints at MPICH or its kin as the library.
pub(crate) const OWN_WORDS: &[&str] = &["[mpiexec@", "[proxy:", "BAD TERMINATION"];
/// Text in a log that hints at Intel MPI.
pub(crate) const INTEL_WORDS: &[&str] = &["bstrap_proxy", "i_hydra", "I_MPI_"];

/// An expression for the start of its messages.
pub(crate) const MESSAGE_PREFIX: &str = r"\[(?:mpiexec|mpirun|proxy|bstrap)[\w:.-]*@";

pub(crate) const SETTINGS_PREFIX: &str = "HYDRA_";

const SYNTAX: Syntax = Syntax {
    grammar: Grammar::WholeNames,
    tables: &[OPTIONS, INTEL_OPTIONS],
};

const OPTIONS: Table = &[
    (Role::Ranks, Names("n|np=")),
    (Role::RanksPerNode, Names("ppn=")),
    (
        Role::Hosts,
        Names("hosts|host|hostlist|machine|machines|machinelist="),
    ),
    (Role::HostFile, Names("f|hostfile|machinefile=")),
    (Role::Folder, Names("wdir=")),
    (Role::Agent, Names("launcher|bootstrap=")),
    (
        Role::Mapping,
        Names("bind-to|binding= map-by= membind= rankmap= skip-launch-node"),
    ),
    (Role::ConfigFile, Names("configfile=")),
    (
        Role::Output,
        Names("outfile-pattern|outfile= errfile-pattern|errfile="),
    ),
    (
        Role::SideEffect,
        Names("ckpoint-interval= ckpoint-num= ckpoint-prefix= ckpointlib="),
    ),
    (
        Role::LimitsEnvironment,
        Names("genvnone envnone genvlist= envlist="),
    ),
    (Role::Sets(""), Names("genv=+ env=+")),
    (Role::SetsOnly("HYDRA_IFACE"), Names("iface=")),
    (
        Role::Plain,
        Names(
            "demux= disable-auto-cleanup disable-hostname-propagation disable-x enable-auto-cleanup
         enable-hostname-propagation enable-x envall g|gpus-per-proc= genvall gpu-subdevs-per-proc=
         h|help hybrid-hosts info|version l|prepend-rank launcher-exec|bootstrap-exec= localhost=
         memory-alloc-kinds= nameserver= order-nodes= output-from= pmi-port pmi_args!
         prepend-pattern= print-all-exitcodes profile report-bindings rmk= topolib= usize=
         v|verbose|debug",
        ),
    ),
];

const INTEL_OPTIONS: Table = &[
    (Role::RanksPerNode, Names("perhost= grr=")),
    (Role::Hosts, Names("hosts-group=")),
    (Role::Folder, Names("gwdir=")),
    (Role::Mapping, Names("cpu-bind= rr nolocal")),
    (Role::Intercepts, Names("gdb gdb-args= gtool= gtoolfile= aps mps")),
    (Role::SideEffect, Names("s= trace! trace-imbalance|trace_imbalance check-mpi|check_mpi|check!")),
    (Role::LimitsEnvironment, Names("genvexcl= envexcl=")),
    (Role::Plain, Names(
        "bootstrap-exec-args= branch-count= dac ilp64 path= prepend-timestamp print-rank-map prot
         silent-abort pmi-connect= tune!")),
];

const VARIABLES: Table = &[
    (
        Role::DefaultHostFile,
        Names("HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE LOADL_HOSTFILE COBALT_NODEFILE QSUB_NODEINF"),
    ),
    (
        Role::UnknownHosts,
        Names("NB_PARALLEL_JOB_HOSTS I_MPI_YARN"),
    ),
    (
        Role::Agent,
        Names("HYDRA_LAUNCHER HYDRA_BOOTSTRAP I_MPI_HYDRA_BOOTSTRAP"),
    ),
    (Role::Intercepts, Names("I_MPI_GTOOL")),
    (
        Role::SideEffect,
        Names("I_MPI_DEBUG_OUTPUT I_MPI_STATS I_MPI_TUNING_BIN_DUMP"),
    ),
    (Role::LimitsEnvironment, Names("HYDRA_ENV I_MPI_HYDRA_ENV")),
];

/// Whether the launcher is Intel MPI's, which alone has a second proxy beside it.
fn is_intel(plan: &Plan) -> bool {
    let prefix = plan.launcher_prefix();
    prefix.is_some_and(|prefix| prefix.join("bin/hydra_bstrap_proxy").exists())
}

fn refine_role(plan: &Plan, name: &str, value: &str) -> Option<Role> {
    match name {
        "machine" if is_intel(plan) => Some(Role::HostFile),
        "HYDRA_ENV" | "I_MPI_HYDRA_ENV" if value == "all" => Some(Role::Plain),
        _ => None,
    }
}

/// The files of options that are read, the weakest first.
fn config_files(plan: &Plan) -> Vec<PathBuf> {
    let here = Path::new(&plan.folder);
    let variable = |name| plan.environment.get(name).map(|path| here.join(path));
    let in_home = |name| variable("HOME").map(|home| home.join(name));
    let system = |name| {
        plan.launcher_prefix().map(|prefix| match prefix.to_str() {
            Some("/usr") => Path::new("/etc").join(name),
            _ => prefix.join("etc").join(name),
        })
    };
    let named = plan
        .invocation
        .value(&["configfile"])
        .map(|file| here.join(file));
    if is_intel(plan) {
        let all = [
            system("mpiexec.conf"),
            in_home(".mpiexec.conf"),
            Some(here.join("mpiexec.conf")),
            named,
        ];
        return all.into_iter().flatten().collect();
    }
    let choices = [
        variable("HYDRA_CONFIG_FILE"),
        in_home(".mpiexec.hydra.conf"),
        system("mpiexec.hydra.conf"),
    ];
    Vec::from_iter(named.or(choices.into_iter().flatten().find(|file| file.exists())))
}

fn configuration(plan: &Plan) -> Vec<ConfigLine> {
    let mut lines = Vec::new();
    // The lines of a file that names the programs are the launch's own parts.
    let own = plan.invocation.program_file.as_ref();
    let own = own.map(|file| Path::new(&plan.folder).join(&file.path));
    for file in config_files(plan)
        .into_iter()
        .filter(|it| Some(it) != own.as_ref())
    {
        for (number, line) in
            (1..=MOST_CONFIG_LINES).zip(read_text(&file).unwrap_or_default().lines())
        {
            let words = line
                .split('#')
                .next()
                .unwrap_or_default()
                .split_whitespace();
            let words: Vec<_> = words
                .filter(|word| *word != "\\")
                .map(String::from)
                .collect();
            let parsed = SYNTAX.parse(&words);
            lines.push(ConfigLine {
                place: format!("{}:{number}", file.display()),
                has_more: !parsed.rest.is_empty(),
                options: parsed.options,
            });
        }
    }
    lines
}

fn passes(plan: &Plan, name: &str) -> bool {
    let limits = plan.directives_for(&[Role::LimitsEnvironment]);
    limits.iter().all(|limit| {
        let listed = limit.value.split(',').any(|item| item == name);
        listed != limit.name.ends_with("excl")
    })
}

/// MPICH reads its file after the command line, and Intel MPI before.
fn strength(plan: &Plan, name: &str, origin: &Origin) -> Option<Strength> {
    Some(match origin {
        _ if name == "env" => Strength::OneProgram,
        Origin::File(_) if name == "genv" && !is_intel(plan) => Strength::AboveOptions,
        Origin::File(_) => Strength::BelowOptions,
        Origin::Option(_) | Origin::Variable => Strength::Option,
    })
}

fn forward(plan: &mut Plan, name: &str, value: &str) {
    // Only this option beats what the configuration file sets.
    if plan.assignments().iter().any(|made| made.name == name) {
        plan.prepend_to_each_part(&option("-env", &[name, value]));
    } else if !passes(plan, name) {
        plan.invocation
            .options
            .insert(0, option("-genv", &[name, value]));
    }
}
