//! One record for each launcher. docs/extending.md says how to add one.

use std::io::Read;
use std::path::Path;

use crate::case::{Invocation, LauncherFamily, LauncherOption, MpiFamily, Node};
use crate::command::{Names, Origin, Plan, Role, Strength, Syntax, Table, base_name, list_records};
use crate::scheduler::{self, Scheduler};

list_records! { Launcher:
    pals,
    hydra,
    openmpi,
    srun,
    aprun,
    flux_run,
    singleton,
    other,
}

/// The names that every MPI gives its launcher, perhaps with a suffix.
pub(crate) const SHARED_COMMANDS: Names = Names("mpiexec mpirun");

/// The most lines that are read of a configuration file.
const MOST_CONFIG_LINES: usize = 10_000;

/// All that mpi-doctor knows of one launcher.
pub(crate) struct Launcher {
    pub(crate) family: LauncherFamily,
    /// The names of its commands, beside [`SHARED_COMMANDS`].
    pub(crate) commands: Names,
    /// Text in its file that tells it from the others under a shared name.
    pub(crate) marks: Names,
    /// The processes through which it starts ranks and relays their output.
    pub(crate) daemons: Names,
    /// `None` if its options are not known.
    pub(crate) syntax: Option<Syntax>,
    /// Variables that do what an option would.
    pub(crate) variables: Table,
    /// The role of an option or variable, where that depends on its value or on the installation.
    pub(crate) refine_role: fn(plan: &Plan, name: &str, value: &str) -> Option<Role>,
    /// What its configuration files add to a launch.
    pub(crate) configuration: fn(&Plan) -> Vec<ConfigLine>,
    /// The option with which it reads its programs from a file, and the form of that file.
    pub(crate) program_file: Option<(&'static str, FileForm)>,
    /// How the settings that an option or a list variable makes rank. `None` if it ignores that source.
    pub(crate) strength: fn(plan: &Plan, name: &str, origin: &Origin) -> Option<Strength>,
    pub(crate) start: Start,
    /// Text in a log that shows that it started the job.
    pub(crate) messages: &'static [&'static str],
    /// Options that are each worth a trial when ranks do not find each other.
    pub(crate) alternatives: Names,
    /// The variables in which a rank finds its number.
    pub(crate) rank_variables: Names,
    /// The variables in which a rank finds the number of ranks.
    pub(crate) size_variables: Names,
    /// The variable in which a rank finds the launcher's name for its node.
    pub(crate) node_variable: Option<&'static str>,
    /// The variable in which a rank finds its number among those of its node.
    pub(crate) local_rank_variable: Option<&'static str>,
    /// Prefixes of the variables that it adds to a rank's environment for its own use.
    pub(crate) own_variables: Names,
    /// Whether it looks for a program in the ranks' folder as well as on the PATH.
    pub(crate) searches_folder: bool,
    /// Whether the first SIGINT only makes it print the ranks' state.
    pub(crate) needs_second_interrupt: bool,
    /// Whether its options let a variable of its own environment through to the ranks.
    pub(crate) passes: fn(plan: &Plan, name: &str) -> bool,
    /// Makes it hand a variable to every rank, where it would not by itself.
    pub(crate) forward: fn(plan: &mut Plan, name: &str, value: &str),
    /// Adds the options for one task on each node, to a launch that has none about its ranks.
    pub(crate) one_per_node: Option<fn(&mut Plan, &Nodes)>,
    /// The options with which it starts two ranks on any machine, for `check`.
    pub(crate) two_ranks: fn() -> Option<Vec<&'static str>>,
    pub(crate) behaviour: Behaviour,
}

/// What diagnosis needs to know of a launcher.
pub(crate) struct Behaviour {
    /// The MPIs that it comes with and speaks to. Empty if it serves any.
    pub(crate) mpi: &'static [MpiFamily],
    /// Prefixes of the variables that tell a rank who it is, the most telling first.
    pub(crate) identity_variables: Names,
    /// The options and variables whose value is a list of CPUs.
    pub(crate) cpu_lists: Names,
    /// The options whose value is a policy for mapping or binding.
    pub(crate) binding_options: Names,
    /// Whether it numbers the allowed CPUs from 0, and not as the system does.
    pub(crate) renumbers_cpus: bool,
    /// Whether its exit status is the bare number of the signal that killed a rank.
    pub(crate) exits_with_signal: bool,
    /// Whether it carries its own resource limits to the ranks.
    pub(crate) propagates_limits: bool,
    /// The option that keeps a job off some nodes, its long name first.
    pub(crate) exclude_option: &'static [&'static str],
    /// The option that lets it share the resources of the step around it.
    pub(crate) overlap_option: &'static [&'static str],
    /// The option that copies the program to the nodes, under a name of the launcher's choice.
    pub(crate) broadcast_option: Option<&'static str>,
    /// The option and the variable that choose the plugin through which it serves the ranks.
    pub(crate) plugin: Option<(&'static str, &'static str)>,
    /// The files that an option or variable of [`Role::Output`] names. `%j` is the job's number,
    /// and any other letter after `%` is something that the launcher fills in.
    pub(crate) output_files: fn(name: &str, value: &str) -> Vec<String>,
    /// The options and variables that have it log in with another command than plain `ssh`.
    pub(crate) login_commands: Names,
    /// The list of hosts whose order this version will not keep.
    pub(crate) reordered_hosts:
        for<'a> fn(&'a Invocation, &Node, &str) -> Option<&'a LauncherOption>,
}

impl Behaviour {
    pub(crate) const UNKNOWN: Self = Self {
        mpi: &[],
        identity_variables: Names(""),
        cpu_lists: Names(""),
        binding_options: Names(""),
        renumbers_cpus: false,
        exits_with_signal: false,
        propagates_limits: false,
        exclude_option: &[],
        overlap_option: &[],
        broadcast_option: None,
        plugin: None,
        output_files: |_, pattern| vec![pattern.into()],
        login_commands: Names(""),
        reordered_hosts: |_, _, _| None,
    };
}

/// Who starts a launcher's ranks.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    /// The launcher on its own node, and its daemons on the others.
    DaemonsElsewhere,
    /// Its daemons, and in an allocation the scheduler starts even the one on the launcher's node.
    DaemonsEverywhere,
    /// This scheduler, on every node.
    Scheduler(&'static Scheduler),
    /// Something that we cannot follow, on any node.
    Service,
}

/// How a file names a launch's programs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileForm {
    /// The option's value names it, and each line is what would stand between two `:`.
    Parts,
    /// It stands in the program's place, and each line has ranks and then their program.
    Ranks,
}

/// The options that one line of a configuration file stands for.
pub(crate) struct ConfigLine {
    /// `FILE:LINE`.
    pub(crate) place: String,
    pub(crate) options: Vec<LauncherOption>,
    /// Whether other words follow them, such as a program.
    pub(crate) has_more: bool,
}

/// Where to run one task on each node.
pub(crate) struct Nodes<'a> {
    /// Empty if they are not known.
    pub(crate) hosts: &'a [String],
    /// How many parts the user's line has.
    pub(crate) parts: usize,
    /// Whether that line asked for its nodes itself.
    pub(crate) own_job: bool,
    /// A running job to join.
    pub(crate) job_id: Option<&'a str>,
}

impl Launcher {
    /// The role of a variable that does what an option would.
    pub(crate) fn variable_role(&self, name: &str) -> Option<Role> {
        let mut rows = self.variables.iter();
        rows.find(|(_, names)| names.has(name))
            .map(|&(role, _)| role)
    }

    pub(crate) fn names_host_file(&self, variable: &str) -> bool {
        self.variable_role(variable) == Some(Role::DefaultHostFile)
    }
}

/// A `one_per_node` for launchers that take a list of hosts, a number for each node, and a total.
fn one_per_listed_host(plan: &mut Plan, nodes: &Nodes) {
    // Names that the user listed are known to work; a node's own name may not resolve here.
    let hosts = if nodes.hosts.is_empty() || !plan.invocation.hosts.is_empty() {
        plan.hosts()
    } else {
        nodes.hosts.to_vec()
    };
    plan.retain_options(|role, _| ![Role::Hosts, Role::HostFile].contains(&role));
    for (role, value) in [
        (Role::Hosts, hosts.join(",")),
        (Role::RanksPerNode, "1".into()),
        (Role::Ranks, hosts.len().max(1).to_string()),
    ] {
        let name = plan.launcher().syntax.and_then(|syntax| syntax.spell(role));
        let option = name
            .filter(|_| !value.is_empty())
            .map(|name| crate::command::option(&name, &[&value]));
        plan.invocation.options.extend(option);
    }
}

impl LauncherFamily {
    /// This family's record.
    pub(crate) fn record(self) -> &'static Launcher {
        let mut all = ALL.iter().copied();
        all.find(|launcher| launcher.family == self)
            .unwrap_or(&other::RECORD)
    }
}

/// The launcher that a command is, if any.
pub(crate) fn identify(word: &str, file: Option<&Path>) -> Option<&'static Launcher> {
    let real = file.and_then(|file| file.canonicalize().ok());
    let real = real.as_deref().and_then(Path::to_str).unwrap_or(word);
    let name = base_name(word);
    let named = |name| {
        ALL.iter()
            .copied()
            .find(|launcher| launcher.commands.has(name))
    };
    if let Some(launcher) = named(base_name(real)).or(named(name)) {
        Some(launcher)
    } else if SHARED_COMMANDS
        .iter()
        .any(|shared| name.starts_with(shared))
    {
        file.and_then(by_content)
            .or((!name.ends_with(".sh")).then_some(&other::RECORD))
    } else {
        let of_scheduler = scheduler::ALL.iter().any(|it| it.other_launchers.has(name));
        of_scheduler.then_some(&other::RECORD)
    }
}

fn by_content(file: &Path) -> Option<&'static Launcher> {
    tracing::debug!(path = ?file, "reading");
    let mut bytes = Vec::new();
    std::fs::File::open(file)
        .ok()?
        .take(16 << 20)
        .read_to_end(&mut bytes)
        .ok()?;
    let has = |mark: &str| memchr::memmem::find(&bytes, mark.as_bytes()).is_some();
    ALL.iter()
        .copied()
        .find(|launcher| launcher.marks.iter().any(has))
}

/// The commands of the launchers whose options are known.
pub(crate) fn commands() -> impl Iterator<Item = &'static str> {
    let known = ALL.iter().filter(|launcher| launcher.syntax.is_some());
    SHARED_COMMANDS
        .iter()
        .chain(known.flat_map(|launcher| launcher.commands.iter()))
}

/// The commands of the launchers whose options are not known.
pub(crate) fn unknown_commands() -> impl Iterator<Item = &'static str> {
    let of_schedulers = scheduler::ALL
        .iter()
        .flat_map(|it| it.other_launchers.iter());
    other::RECORD.commands.iter().chain(of_schedulers)
}

/// Every launcher's daemons.
pub(crate) fn daemons() -> impl Iterator<Item = &'static str> {
    ALL.iter().flat_map(|launcher| launcher.daemons.iter())
}

/// Every variable that may hold a rank's number. A scheduler's come last, since a launcher's
/// daemons have them too.
pub(crate) fn rank_variables() -> impl Iterator<Item = &'static str> {
    let (last, first): (Vec<&Launcher>, Vec<_>) = ALL
        .iter()
        .partition(|launcher| matches!(launcher.start, Start::Scheduler(_)));
    let of = |launchers: Vec<&'static Launcher>| {
        launchers
            .into_iter()
            .flat_map(|it| it.rank_variables.iter())
    };
    let of_schedulers = scheduler::ALL
        .iter()
        .flat_map(|it| it.rank_variables.iter());
    of(first).chain(of_schedulers).chain(of(last))
}

/// The commands that carry their environment to where a path of ours means nothing.
pub(crate) fn leaving_commands() -> impl Iterator<Item = &'static str> {
    let system = Names("unshare nsenter chroot setpriv runuser su sudo ssh rsh");
    let containers = crate::container::ALL
        .iter()
        .flat_map(|it| it.commands.iter());
    let submitters = scheduler::ALL
        .iter()
        .flat_map(|it| it.submit_commands.iter());
    system
        .iter()
        .chain(containers)
        .chain(submitters)
        .chain(unknown_commands())
}

/// Whether some launcher may have set this variable for its own use.
pub(crate) fn is_own_variable(name: &str) -> bool {
    let mut prefixes = ALL
        .iter()
        .flat_map(|launcher| launcher.own_variables.iter());
    prefixes.any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests;
