//! Looks at a running job's processes on this node, and leaves them running.

use std::time::{Duration, Instant};

use procfs::process::{MMapPath, Process};
use serde::{Deserialize, Serialize};

use super::{stacks, tree};
use crate::case::Environment;
use crate::command::Plan;
use crate::{launcher, probe, scheduler};

/// How long the processes are watched to see whether they work.
const WINDOW: Duration = Duration::from_millis(700);
/// A busy program is often inside MPI too, so one that waits must be found there every time.
const REPEATS: u32 = 3;
const BETWEEN_REPEATS: Duration = Duration::from_millis(400);

/// A process to look at.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Target {
    pub(crate) pid: i32,
    pub(crate) rank: Option<u32>,
    /// Whether it matters if it works.
    pub(crate) measure: bool,
}

/// What was seen of a process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) rank: Option<u32>,
    pub(crate) host: String,
    pub(crate) name: String,
    /// What the ranks of one launch have in common, where a job has several launches.
    pub(crate) launch: String,
    pub(crate) age_seconds: u64,
    /// Whether it computed or read, if that was asked. A rank that waits in MPI computes too.
    pub(crate) works: Option<bool>,
    pub(crate) stack: Result<Vec<String>, String>,
    /// The MPI function that the program has called, if it is inside one.
    pub(crate) call: Option<String>,
    /// Whether it was in that same call each time.
    pub(crate) stands_still: bool,
}

impl Sample {
    pub(crate) fn is_in_init(&self) -> bool {
        self.call.as_deref().is_some_and(stacks::is_init)
    }
}

/// The MPI libraries that a process has loaded, the main one among them.
pub(crate) fn mpi_libraries(pid: i32) -> Vec<String> {
    let maps = Process::new(pid).and_then(|process| process.maps());
    let paths = maps
        .into_iter()
        .flatten()
        .filter_map(|map| match map.pathname {
            MMapPath::Path(path) => path.into_os_string().into_string().ok(),
            _ => None,
        });
    let mut paths: Vec<_> = paths
        .filter(|path| probe::is_libmpi(path) || path.contains("mpi4py/MPI"))
        .collect();
    paths.dedup();
    paths
}

/// The ranks on `host` among this user's processes in which a variable has a value.
pub(crate) fn ranks_marked(variable: &str, value: &str, host: &str) -> Vec<Target> {
    let own = std::env::var(super::start::OWNER).ok();
    let marked = tree::with_variable(variable, |found| found == value);
    let mut ranks: Vec<(Target, String, bool)> = Vec::new();
    // Parents come first.
    for process in tree::families(&marked)
        .iter()
        .filter(|it| marked.contains(&it.pid) && !tree::is_launcher(it))
    {
        let environment = tree::environment(process.pid);
        let named = |variable| environment.get(variable).is_some_and(|name| name != host);
        // Nodes that are containers on one machine see each other's processes.
        let elsewhere = launcher::ALL
            .iter()
            .filter_map(|it| it.node_variable)
            .chain([super::shim::HOST])
            .any(named);
        let rank = launcher::rank_variables().find_map(|name| environment.get(name)?.parse().ok());
        let has_mpi = !mpi_libraries(process.pid).is_empty();
        // A job's script has a rank's number too.
        let is_rank = has_mpi || (rank.is_some() && launch_of(&environment).is_some());
        if elsewhere
            || !is_rank
            || (own.is_some() && environment.get(super::start::OWNER) == own.as_ref())
        {
            continue;
        }
        let launch = launch_of(&environment).unwrap_or_default();
        let target = Target {
            pid: process.pid,
            rank,
            measure: true,
        };
        // A wrapper script stands for its rank until the program itself runs.
        match ranks
            .iter_mut()
            .find(|(old, of, _)| rank.is_some() && (old.rank, of) == (rank, &launch))
        {
            Some(old) if has_mpi && !old.2 => *old = (target, launch, true),
            Some(_) => {}
            None => ranks.push((target, launch, has_mpi)),
        }
    }
    ranks.into_iter().map(|(target, ..)| target).collect()
}

fn launch_of(environment: &Environment) -> Option<String> {
    let step = || {
        let (scheduler, _) =
            scheduler::job(environment).filter(|(it, _)| (it.in_step)(environment))?;
        environment.get(scheduler.node_access.as_ref()?.step_variable)
    };
    environment.get("PMIX_NAMESPACE").or_else(step).cloned()
}

/// The launch that one of a job's launchers on this node is making, with only what bears on MPI.
pub(crate) fn launch_marked(variable: &str, value: &str) -> Option<Plan> {
    let marked = tree::with_variable(variable, |found| found == value);
    marked
        .into_iter()
        .filter(|&pid| tree::find(pid).is_some_and(|it| tree::is_launcher(&it)))
        .find_map(|pid| {
            let (process, environment) = (Process::new(pid).ok()?, tree::environment(pid));
            let folder = process.cwd().ok()?.to_string_lossy().into_owned();
            let is_ours = environment.contains_key(super::start::OWNER);
            let mut plan = Plan::new(
                &process.cmdline().ok()?,
                environment,
                Default::default(),
                folder,
            );
            plan.environment.retain(|name, _| probe::bears_on_mpi(name));
            (plan.has_known_launcher() && !is_ours).then_some(plan)
        })
}

pub(crate) fn sample(targets: &[Target], host: &str) -> Vec<Sample> {
    let started = Instant::now();
    let pids = tree::through_containers(&Vec::from_iter(targets.iter().map(|it| it.pid)));
    let inside = |(target, &pid): (&Target, &i32)| Target {
        pid,
        ..target.clone()
    };
    let targets = &Vec::from_iter(targets.iter().zip(&pids).map(inside));
    let work = |target: &Target| target.measure.then(|| tree::work_done(&[target.pid]));
    let before: Vec<_> = targets.iter().map(work).collect();
    let first = stacks::take(&pids);
    let place = |stack: &Result<Vec<String>, String>| {
        Some(stacks::outside_mpi(stack.as_ref().ok()?)?.to_vec())
    };
    let past_init = |stack: &Result<Vec<String>, String>| {
        stack
            .as_ref()
            .ok()
            .and_then(|it| stacks::mpi_call(it))
            .is_some_and(|call| !stacks::is_init(&call))
    };
    // One rank at work is enough for the others to wait for.
    let mut stands_still = !first.is_empty() && first.iter().all(past_init);
    for _ in 0..REPEATS {
        if stands_still {
            std::thread::sleep(BETWEEN_REPEATS);
            stands_still = stacks::take(&pids)
                .iter()
                .map(place)
                .eq(first.iter().map(place));
        }
    }
    if targets.iter().any(|target| target.measure) {
        std::thread::sleep(WINDOW.saturating_sub(started.elapsed()));
    }
    let uptime = <procfs::Uptime as procfs::Current>::current().map_or(0, |it| it.uptime as u64);
    let mut samples = Vec::new();
    for ((target, before), mut stack) in targets.iter().zip(before).zip(first) {
        let process = tree::find(target.pid);
        let call = stack
            .as_ref()
            .ok()
            .and_then(|frames| stacks::mpi_call(frames));
        stack
            .iter_mut()
            .for_each(|frames| frames.truncate(stacks::MOST_FRAMES));
        samples.push(Sample {
            rank: target.rank,
            host: host.into(),
            launch: launch_of(&tree::environment(target.pid)).unwrap_or_default(),
            age_seconds: process.as_ref().map_or(0, |it| {
                uptime.saturating_sub(it.starttime / procfs::ticks_per_second())
            }),
            name: process.map(|it| it.comm).unwrap_or_default(),
            works: before
                .zip(work(target))
                .map(|(a, b)| tree::has_worked(a, b)),
            stack,
            call,
            stands_still,
        });
    }
    samples
}
