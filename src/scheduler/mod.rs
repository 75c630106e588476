//! One record for each scheduler. docs/extending.md says how to add one.

mod batch;
mod common;
#[cfg(test)]
mod tests;

use std::path::Path;

use crate::case::{BatchJob, Environment, LauncherOption};
use crate::command::{Names, Prefix, Syntax, base_name, hosts_in_file, list_records};
use crate::launcher::Launcher;
pub(crate) use batch::*;
pub(crate) use common::redirected_input;

list_records! { Scheduler:
    slurm,
    pbs,
    lsf,
    flux,
    grid_engine,
}

/// All that mpi-doctor knows of one scheduler.
pub(crate) struct Scheduler {
    /// As reports have it.
    pub(crate) name: &'static str,
    /// As people write it.
    pub(crate) title: &'static str,
    /// Prefixes of the variables that it sets in a job.
    pub(crate) own_variables: Names,
    /// The variables that make a launcher believe that it is in a job, or change what it does there.
    pub(crate) settings: Names,
    /// Other variables that a report keeps.
    pub(crate) context: Names,
    /// The programs, beside its launcher, that start their messages with their name and a colon.
    pub(crate) message_prefixes: Names,
    /// The name of the copy of a batch script that it runs.
    pub(crate) script_copy: Option<&'static str>,
    /// The id of the job that a process runs in.
    pub(crate) job_id: fn(&Environment) -> Option<&String>,
    /// The nodes of the allocation that a process runs in. Empty if it has some that cannot be named.
    pub(crate) hosts: fn(&Environment) -> Option<Vec<String>>,
    /// Whether a process is a task of a job step, whose resources a further step would wait for.
    pub(crate) in_step: fn(&Environment) -> bool,
    /// The commands that put a script in the queue.
    pub(crate) submit_commands: Names,
    /// Set if one command does everything, and its next word says what.
    pub(crate) verbs: Option<Verbs>,
    /// How the first of them reads a script, if that is known.
    pub(crate) scripts: Option<&'static Scripts>,
    /// How to ask about the jobs that those submit.
    pub(crate) batch: Option<Batch>,
    /// The command that waits for an allocation, and then runs the rest of its line.
    pub(crate) allocator: Option<Prefix>,
    /// Its own launcher, which can start tasks in a running job.
    pub(crate) launcher: Option<&'static Launcher>,
    /// `None` if the nodes of its jobs cannot be reached, kept or asked for.
    pub(crate) node_access: Option<NodeAccess>,
    /// Its launchers whose options are not known.
    pub(crate) other_launchers: Names,
    /// The variables in which those give a rank its number.
    pub(crate) rank_variables: Names,
    /// The variables that let new tasks run beside a job's ranks.
    pub(crate) overlap: &'static [(&'static str, &'static str)],
    /// What its commands print about the queue, around the job's id if there is one.
    pub(crate) queue_messages: &'static [(Queue, &'static str)],
}

/// The words after a scheduler's only command.
pub(crate) struct Verbs {
    pub(crate) submit: &'static str,
    pub(crate) launch: &'static str,
    /// The launcher that the second makes of it, in an allocation.
    pub(crate) launcher: &'static Launcher,
}

impl Scheduler {
    /// The words of its command that submits a script.
    pub(crate) fn submit_words(&self) -> Vec<String> {
        let verb = self.verbs.as_ref().map(|verbs| verbs.submit);
        let words = self.submit_commands.iter().take(1).chain(verb);
        words.map(String::from).collect()
    }

    /// The arguments of a line, if it is one that puts a job in the queue.
    pub(crate) fn submit_arguments<'w>(&self, words: &'w [String]) -> Option<&'w [String]> {
        let (name, rest) = words.split_first()?;
        let rest = match &self.verbs {
            Some(verbs) => rest.split_first().filter(|it| it.0 == verbs.submit)?.1,
            None => rest,
        };
        self.submit_commands.has(base_name(name)).then_some(rest)
    }

    /// All the programs that start their messages with their name and a colon.
    pub(crate) fn speakers(&self) -> impl Iterator<Item = &'static str> {
        let launcher = self.launcher.into_iter().flat_map(|it| it.commands.iter());
        launcher.chain(self.message_prefixes.iter())
    }

    /// Whether a variable is one of its settings, or chooses its launcher's hosts or plugin.
    pub(crate) fn has_setting(&self, name: &str) -> bool {
        let chooses_plugin = |it: &Launcher| {
            it.behaviour
                .plugin
                .is_some_and(|(_, variable)| variable == name)
        };
        self.settings.has(name)
            || self
                .launcher
                .is_some_and(|it| it.names_host_file(name) || chooses_plugin(it))
    }
}

/// How a scheduler reads a batch script and starts it.
pub(crate) struct Scripts {
    /// The options of the submitting command and of a script's directives.
    pub(crate) syntax: Syntax,
    /// The words of a script's directives, or why they cannot be read for sure.
    pub(crate) directives: fn(text: &str) -> Result<Vec<String>, String>,
    /// The variables that stand for options, each as `VARIABLE=option`.
    pub(crate) variables: Names,
    /// Options without a role that are no part of a request for resources.
    pub(crate) not_resources: Names,
    /// The environment in which a script starts, as far as it follows from the job and its options.
    pub(crate) first_environment:
        fn(&BatchJob, &[LauncherOption], submitter: &Environment) -> Environment,
    /// The variables that keep their value when another job stands in.
    pub(crate) identity: &'static [&'static str],
    /// Set if that environment starts from a login's.
    pub(crate) login_variable: Option<&'static str>,
    /// The options of which a later one adds to an earlier one, and does not replace it.
    pub(crate) adding_options: Names,
    /// What names a script on standard input, so that it can have arguments.
    pub(crate) piped_script: Option<&'static str>,
    /// The variable that names the file of a job's hosts, and that file's lines for a host's slots.
    pub(crate) host_file: Option<(&'static str, HostLines)>,
    /// Whether a command only prints the names in a list of hosts.
    pub(crate) lists_hosts: fn(words: &[String]) -> bool,
}

type HostLines = fn(host: &str, slots: usize) -> String;

/// What it takes to look into a running job, and to share an allocation.
pub(crate) struct NodeAccess {
    /// The variables that hold the id of a process's job, and of its step.
    pub(crate) job_variable: &'static str,
    pub(crate) step_variable: &'static str,
    /// The id by which its commands know a process's job, which differs for a task of an array.
    pub(crate) shown_id: fn(&Environment) -> Option<String>,
    /// Those of its variables that describe the site, and not a job.
    pub(crate) site_variables: Names,
    /// The function with which its launcher gives its own nodes back, and a library that delays it.
    pub(crate) release: (&'static str, &'static [u8]),
    /// Makes an allocator's command line, which has a job's options, ask for a few minutes only.
    pub(crate) for_trials: fn(&mut Vec<String>, &mut Environment),
}

/// What a scheduler says of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Queue {
    JobWaits,
    JobAllocated,
    StepWaits,
    StepStarted,
}

/// What a line of standard error says about the queue, with the job's id if it gives one.
pub(crate) fn queue_message(line: &str) -> Option<(Queue, Option<&str>)> {
    let mut messages = ALL.iter().flat_map(|scheduler| scheduler.queue_messages);
    messages.find_map(|&(news, message)| {
        let Some((before, after)) = message.split_once("{id}") else {
            return line.contains(message).then_some((news, None));
        };
        let (_, rest) = line.split_once(before)?;
        let (id, rest) = rest.split_at(
            rest.find(|c: char| !c.is_ascii_digit())
                .unwrap_or(rest.len()),
        );
        (!id.is_empty() && rest.starts_with(after)).then_some((news, Some(id)))
    })
}

/// The scheduler whose job a process runs in, and the job's id.
pub(crate) fn job(environment: &Environment) -> Option<(&'static Scheduler, &String)> {
    ALL.iter()
        .find_map(|&scheduler| Some((scheduler, (scheduler.job_id)(environment)?)))
}

/// The scheduler that a job's record names.
pub(crate) fn of(job: &BatchJob) -> Option<&'static Scheduler> {
    let mut all = ALL.iter().copied();
    all.find(|it| it.title.eq_ignore_ascii_case(&job.scheduler))
}

/// Whether a line puts a job in some scheduler's queue.
pub(crate) fn submits(words: &[String]) -> bool {
    ALL.iter().any(|it| it.submit_arguments(words).is_some())
}

/// The launcher that a line's first two words name.
///
/// Outside an allocation each probe and trial would queue anew, so there it stays unknown.
pub(crate) fn launcher_with_verb(
    words: &[String],
    environment: &Environment,
) -> Option<&'static Launcher> {
    let [name, verb, ..] = words else { return None };
    ALL.iter().find_map(|it| {
        let verbs = it.verbs.as_ref().filter(|verbs| verbs.launch == verb)?;
        let fits = it.submit_commands.has(base_name(name)) && (it.hosts)(environment).is_some();
        fits.then_some(verbs.launcher)
    })
}

/// The nodes of the allocation that a process runs in. Empty if they cannot be named.
pub(crate) fn allocation(environment: &Environment) -> Option<Vec<String>> {
    // Flux may run inside another scheduler's job, and then chooses among its nodes.
    let all = ALL
        .iter()
        .filter_map(|scheduler| (scheduler.hosts)(environment));
    all.min_by_key(|hosts| !hosts.is_empty())
}

/// Whether this may be a variable of some scheduler.
pub(crate) fn is_own_variable(name: &str) -> bool {
    let mut prefixes = ALL
        .iter()
        .flat_map(|scheduler| scheduler.own_variables.iter());
    prefixes.any(|prefix| name.starts_with(prefix))
}

/// The hosts in the file that a variable names.
fn host_file(environment: &Environment, variable: &str) -> Option<Vec<String>> {
    let file = environment.get(variable)?;
    Some(hosts_in_file(Path::new(file)).unwrap_or_default())
}
