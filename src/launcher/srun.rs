//! Slurm's srun, up to 26.05, with the options of the pyxis plug-in.
//!
//! From src/common/slurm_opt.c, and the table of variables in src/srun/opt.c.

use super::{Behaviour, FileForm, Launcher, Nodes, Start};
use crate::case::{LauncherFamily, ranges};
use crate::command::{Grammar, Names, Origin, Plan, Role, Strength, Syntax, Table, option};
use crate::scheduler::slurm;

pub(crate) static RECORD: Launcher = Launcher {
    family: LauncherFamily("srun"),
    commands: Names("srun"),
    marks: Names(""),
    daemons: Names(""),
    syntax: Some(Syntax {
        grammar: Grammar::Getopt,
        tables: &[JOB_OPTIONS, STEP_OPTIONS],
    }),
    variables: VARIABLES,
    refine_role,
    configuration: |_| Vec::new(),
    program_file: Some(("multi-prog", FileForm::Ranks)),
    strength,
    start: Start::Scheduler(&slurm::RECORD),
    messages: &["direct launched using", "srun: error: "],
    alternatives: Names("--mpi=pmix --mpi=pmi2"),
    rank_variables: Names("SLURM_PROCID"),
    size_variables: Names("SLURM_STEP_NUM_TASKS"),
    node_variable: Some("SLURMD_NODENAME"),
    local_rank_variable: Some("SLURM_LOCALID"),
    own_variables: Names("SLURM_ PMI_ PMIX_"),
    searches_folder: true,
    needs_second_interrupt: true,
    passes,
    forward,
    one_per_node: Some(one_per_node),
    two_ranks: || None,
    behaviour: Behaviour {
        binding_options: Names("cpu-bind cpu_bind"),
        propagates_limits: true,
        exclude_option: &["exclude", "x"],
        overlap_option: &["overlap"],
        broadcast_option: Some("--bcast"),
        plugin: Some(("mpi", "SLURM_MPI_TYPE")),
        ..Behaviour::UNKNOWN
    },
};

/// An expression for the start of a message that names its node in the first group.
pub(crate) const NODE_IN_MESSAGE: &str = r"srun: error: ([\w.-]+): tasks? \d";

/// The options that describe an allocation, which the command that only allocates takes too.
pub(crate) const JOB_OPTIONS: Table = &[
    (Role::Ranks, Names("n|ntasks=")),
    (Role::RanksPerNode, Names("ntasks-per-node|tasks-per-node=")),
    (Role::NodeCount, Names("N|nodes=")),
    (Role::Hosts, Names("nodelist|w=")),
    (Role::HostFile, Names("F|nodefile=")),
    (Role::Folder, Names("chdir|D=")),
    (Role::JobName, Names("job-name|J=")),
    (Role::Quiet, Names("Q|quiet")),
    (
        Role::Mapping,
        Names(
            "mem-bind= gpu-bind= m|distribution= hint= ntasks-per-core= ntasks-per-gpu=
         ntasks-per-socket=",
        ),
    ),
    (
        Role::ForRanksOnly,
        Names("gpus-per-task= ntasks-per-tres= exclusive?"),
    ),
    (
        Role::Container,
        Names(
            "container= container-id= container-type= runtime= container-image= container-name=
         container-mounts= container-workdir= container-env= container-unshare=
         container-mount-home no-container-mount-home container-remap-root no-container-remap-root
         container-entrypoint no-container-entrypoint container-entrypoint-log container-writable
         container-readonly",
        ),
    ),
    (
        Role::SideEffect,
        Names(
            "b|begin= d|dependency= deadline= H|hold reboot bb= bbf= mail-type= mail-user= profile=
         container-save=",
        ),
    ),
    (
        Role::Plain,
        Names(
            "A|account= acctg-freq= autocomplete= B|extra-node-info= c|cpus-per-task= C|constraint=
         cluster-constraint= comment= consolidate-segments context= contiguous cores-per-socket=
         cpu-freq= cpus-per-gpu= delay-boot= extra= G|gpus= gid= gpu-freq= gpus-per-node=
         gpus-per-socket= gres= gres-flags= h|help I|immediate? k|no-kill? L|licenses=
         M|clusters|cluster= mcs-label= mem= mem-per-cpu= mem-per-gpu= mem-update= mincpus=
         network= nice? O|overcommit oom-kill-step? p|partition= power= prefer= priority= q|qos=
         reservation= resources= resv-ports? s|oversubscribe S|core-spec= segment= signal=
         sockets-per-node= spread-job spread-segments stepmgr switches= t|time= thread-spec=
         threads-per-core= time-min= tmp= tres-bind= tres-per-task= uid= usage use-min-nodes
         v|verbose V|version wckey= x|exclude= x11?",
        ),
    ),
];

const STEP_OPTIONS: Table = &[
    (Role::NodeCount, Names("r|relative=")),
    (Role::Job, Names("jobid=")),
    (Role::Mapping, Names("cpu-bind|cpu_bind=")),
    (
        Role::ForRanksOnly,
        Names("mpi= l|label K|kill-on-bad-exit? W|wait= exact whole accel-bind="),
    ),
    (Role::ProgramFile, Names("multi-prog")),
    (Role::Intercepts, Names("bcast? pty? async")),
    (Role::Output, Names("o|output= e|error=")),
    (
        Role::SideEffect,
        Names(
            "prolog= epilog= task-prolog= task-epilog= i|input= open-mode= bcast-exclude= compress?
         send-libs?",
        ),
    ),
    (Role::SetsList(','), Names("export=")),
    (
        Role::Plain,
        Names(
            "debugger-test E|preserve-env external-launcher? het-group|pack-group= ignore-signals=
         interactive msg-timeout= overlap? parsable propagate? quit-on-interrupt slurmd-debug=
         T|threads= test-only treewidth= u|unbuffered wait-for-children X|disable-status
         Z|no-allocate",
        ),
    ),
];

/// The variables through which a job hands its name and its `--export` on to its steps.
pub(crate) const JOB_NAME: &str = "SLURM_JOB_NAME";
pub(crate) const JOB_EXPORT: &str = "SLURM_EXPORT_ENV";

/// Each stands for `--export`. The first is the stronger.
const EXPORT_VARIABLES: Names = Names("SRUN_EXPORT_ENV SLURM_EXPORT_ENV");

const VARIABLES: Table = &[
    (Role::DefaultHostFile, Names("SLURM_HOSTFILE")),
    (Role::JobName, Names(JOB_NAME)),
    (Role::ForRanksOnly, Names("SLURM_LABELIO SLURM_WAIT SLURM_EXCLUSIVE ")),
    (Role::ProgramFile, Names("SLURM_SRUN_MULTI")),
    (Role::Intercepts, Names("SLURM_BCAST")),
    (Role::Container, Names("SRUN_CONTAINER SRUN_CONTAINER_ID PYXIS_CONTAINER_IMAGE PYXIS_CONTAINER_NAME
             _SLURM_SPANK_OPTION_pyxis_container_image _SLURM_SPANK_OPTION_pyxis_container_name")),
    (Role::Output, Names("SRUN_OUTPUT SRUN_ERROR SLURM_STDOUTMODE SLURM_STDERRMODE")),
    (Role::SideEffect, Names(
        "SLURM_PROLOG SLURM_EPILOG SLURM_TASK_PROLOG SLURM_TASK_EPILOG SRUN_INPUT SLURM_STDINMODE
         SLURM_BURST_BUFFER SLURM_DEPENDENCY SLURM_PROFILE SLURM_SEND_LIBS PYXIS_CONTAINER_SAVE")),
    (Role::SetsList(','), EXPORT_VARIABLES),
];

fn refine_role(_: &Plan, name: &str, value: &str) -> Option<Role> {
    (["w", "nodelist"].contains(&name) && value.contains('/')).then_some(Role::HostFile)
}

/// The option or variable whose list of exports is in force, and the list.
fn export_list(plan: &Plan) -> Option<(&str, &str)> {
    let variable = || {
        EXPORT_VARIABLES
            .iter()
            .find_map(|name| Some((name, plan.environment.get(name)?.as_str())))
    };
    plan.invocation
        .value(&["export"])
        .map(|list| ("export", list))
        .or_else(variable)
}

/// With `ALL`, the caller's environment is laid over the list (`_build_user_env` in launch.c).
fn strength(plan: &Plan, name: &str, _: &Origin) -> Option<Strength> {
    let (_, list) = export_list(plan).filter(|(in_force, _)| *in_force == name)?;
    Some(if exports_all(list) {
        Strength::BelowEnvironment
    } else {
        Strength::Option
    })
}

/// Whether the ranks get the whole environment. `NONE` ends the list.
fn exports_all(list: &str) -> bool {
    let mut items = list
        .split(',')
        .take_while(|item| !item.eq_ignore_ascii_case("NONE"));
    items.any(|item| item.eq_ignore_ascii_case("ALL"))
}

fn passes(plan: &Plan, name: &str) -> bool {
    let listed = |list: &str| list.split(',').any(|item| item == name);
    name.starts_with("SLURM")
        || export_list(plan).is_none_or(|(_, list)| exports_all(list) || listed(list))
}

fn forward(plan: &mut Plan, name: &str, _: &str) {
    let Some((_, list)) = export_list(plan).filter(|_| !passes(plan, name)) else {
        return;
    };
    let items = list
        .split(',')
        .take_while(|item| !item.eq_ignore_ascii_case("NONE"));
    let items: Vec<_> = items
        .filter(|item| !item.is_empty())
        .chain([name])
        .collect();
    let list = items.join(",");
    let options = &mut plan.invocation.options;
    match options.iter_mut().rfind(|option| option.key() == "export") {
        Some(export) => export.values = vec![list],
        None => options.insert(0, option("--export", &[&list])),
    }
}

fn one_per_node(plan: &mut Plan, nodes: &Nodes) {
    let flags = "--ntasks-per-node=1 --mpi=none --cpu-bind=none --kill-on-bad-exit=0 \
                 --job-name=mpi-doctor --immediate=30";
    plan.add_options(&[flags.into()]);
    // A step of a heterogeneous job runs only in its first component, unless it is told otherwise.
    let joined =
        (nodes.own_job && nodes.job_id.is_some() && nodes.parts > 1).then_some(nodes.parts);
    let components = plan
        .environment
        .get("SLURM_HET_SIZE")
        .and_then(|it| it.parse().ok());
    if let Some(count) = components.or(joined).filter(|_| nodes.parts > 1) {
        plan.retain_options(|role, _| {
            ![Role::Hosts, Role::HostFile, Role::NodeCount].contains(&role)
        });
        plan.add_options(&[format!("--het-group=0-{}", count.max(1) - 1)]);
    } else if !nodes.hosts.is_empty() {
        plan.retain_options(|role, _| {
            ![Role::Hosts, Role::HostFile, Role::NodeCount].contains(&role)
        });
        let count = nodes.hosts.len().to_string();
        plan.invocation.options.extend([
            option("-w", &[&ranges::fold_hosts(nodes.hosts)]),
            option("-N", &[&count]),
            option("-n", &[&count]),
        ]);
    }
    let job = nodes.job_id.map(|id| option("--jobid", &[id]));
    plan.invocation.options.extend(job);
}
