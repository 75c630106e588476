//! What the ranks' progress shows.

use std::collections::{BTreeSet, HashSet};

use super::{Definition, Fact, Find, Job, Scope, require};
use crate::case::ranges::{expand_hosts, expand_numbers, fold_hosts, fold_numbers};
use crate::case::{Ending, RankGroup, RankState, Run};
use crate::diagnose::launch_state::hung;

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "ranks-outside-init",
        about: "Some ranks wait in MPI_Init for others that ended, or never call it.",
        fields: &[&["who", "waiting", "status", "stack"]],
        scope: Scope::Job,
        find: Find::One(outside_init),
    },
    Definition {
        name: "ranks-all-wait",
        about: "After start-up, every rank stands still in an MPI call.",
        fields: &[&["calls", "progress", "receiving", "connecting", "stack"]],
        scope: Scope::Job,
        find: Find::One(all_wait),
    },
    Definition {
        name: "no-mpi-init",
        about: "The job ended well, and no rank called MPI_Init. `no_ranks`: none started.",
        fields: &[&["program", "no_ranks"]],
        scope: Scope::Job,
        find: Find::One(no_init),
    },
    Definition {
        name: "stuck-in-finalize",
        about: "In `check` or under `--init-only`, ranks started and did not return from \
                MPI_Finalize.",
        fields: &[&["who"]],
        scope: Scope::Job,
        find: Find::One(in_finalize),
    },
];

/// These say only how far the job came, so a finding from any message ranks before theirs.
pub(super) const LAST_RESORT: &[Definition] = &[Definition {
    name: "job-failed",
    about: "The job failed. `stage` is launcher, program, init, exchange, later or world.",
    fields: &[&["stage", "hung", "ending", "progress", "stack", "absent"]],
    scope: Scope::Job,
    find: Find::One(failed),
}];

fn no_init(job: &Job) -> Option<Fact> {
    let run = job.run?;
    let none_seen = match &run.unwatched {
        Some(reason) => reason == Run::NO_INIT_SEEN,
        None => run.reached(RankState::InInit) == 0,
    };
    require(run.succeeded() && none_seen)?;
    let program = job.launch.and_then(|launch| launch.program.first());
    let no_ranks = run.unwatched.is_none() && run.reached(RankState::Started) == 0;
    let fact = Fact::default().maybe("program", program);
    Some(fact.flag("no_ranks", no_ranks))
}

fn in_finalize(job: &Job) -> Option<Fact> {
    let run = job.watched()?;
    require(run.ending == Ending::StuckInFinalize)?;
    let mut stuck = in_state(run, RankState::Ready);
    stuck.retain(|group| group.exit_code.is_none());
    Some(Fact::default().with("who", who(&stuck)))
}

fn all_wait(job: &Job) -> Option<Fact> {
    let run = job.watched().filter(|run| run.all_wait())?;
    let calls = run.ranks.iter().filter_map(|it| it.waiting_in.as_deref());
    let places = run.ranks.iter().zip(calls.clone()).take(8);
    let places = places.map(|(group, call)| format!("{} in {call}", who(&[group])));
    let fact = Fact::default()
        .with(
            "calls",
            Vec::from_iter(BTreeSet::from_iter(calls)).join(" and "),
        )
        .with("progress", Vec::from_iter(places).join("; "))
        .flag("receiving", run.all_receive())
        .flag("connecting", run.may_be_connecting());
    Some(with_stacks(fact, run))
}

/// Such as `rank 1 on n2`.
fn who(groups: &[&RankGroup]) -> String {
    let numbers = groups.iter().flat_map(|group| expand_numbers(&group.ranks));
    let count: usize = groups.iter().map(|group| group.count).sum();
    let noun = if count == 1 { "rank" } else { "ranks" };
    let hosts = fold_hosts(groups.iter().flat_map(|group| expand_hosts(&group.hosts)));
    let on = if hosts.is_empty() { "" } else { " on " };
    format!("{noun} {}{on}{hosts}", brief(fold_numbers(numbers)))
}

/// The start of a long list of ranks.
fn brief(ranks: String) -> String {
    match ranks.match_indices(',').nth(8) {
        Some((end, _)) => format!("{} and more", ranks.get(..end).unwrap_or_default()),
        None => ranks,
    }
}

fn in_state(run: &Run, state: RankState) -> Vec<&RankGroup> {
    let groups = run.ranks.iter();
    groups.filter(|group| group.state == state).collect()
}

fn progress(run: &Run) -> String {
    let parts = RankState::ALL.iter().filter_map(|state| {
        let groups = in_state(run, *state);
        let words = match state {
            RankState::NotStarted => "never started",
            RankState::Started => "had not called MPI_Init",
            RankState::InInit => "did not return from MPI_Init",
            RankState::InitError => "got an error from MPI_Init",
            RankState::Exchanging => "did not finish the first exchange",
            RankState::Ready => "started MPI",
        };
        (!groups.is_empty()).then(|| format!("{} {words}", who(&groups)))
    });
    parts.collect::<Vec<_>>().join("; ")
}

/// Adds where the processes of a hung job are, as `stack` and as evidence.
fn with_stacks(mut fact: Fact, run: &Run) -> Fact {
    let mut places = Vec::new();
    for stack in run.stacks.iter().take(4) {
        let frames: Vec<_> = stack.frames.iter().take(6).map(String::as_str).collect();
        places.extend(frames.first().map(|top| format!("{} in {top}", stack.who)));
        fact = fact.probed("stacks", format!("{}: {}", stack.who, frames.join(" < ")));
    }
    fact.with("stack", places.join("; "))
}

fn outside_init(job: &Job) -> Option<Fact> {
    let run = job.watched()?;
    let waiting = in_state(run, RankState::InInit);
    require(!waiting.is_empty())?;
    let mut outside = in_state(run, RankState::Started);
    let status = outside.iter().find_map(|group| group.exit_code);
    if status.is_some() {
        outside.retain(|group| group.exit_code == status);
    }
    // When a rank fails in MPI_Init, the launcher kills those that have not come so far.
    let gave_up = waiting.iter().any(|group| group.exit_code.is_some());
    require(!outside.is_empty() && (status.is_some() || hung(run) && !gave_up))?;
    let fact = Fact::default()
        .with("who", who(&outside))
        .with("waiting", who(&waiting))
        .maybe("status", status)
        .probed("ranks", progress(run));
    Some(with_stacks(fact, run))
}

fn failed(job: &Job) -> Option<Fact> {
    let run = job.watched().filter(|run| run.failed())?;
    require(!run.cancelled() && !run.all_wait())?;
    let slowest = run.ranks.iter().map(|group| group.state).min();
    let stage = match slowest.unwrap_or_default() {
        _ if run.singletons() => "world",
        RankState::Ready => "later",
        _ if run.ended_past_init() => "later",
        RankState::Exchanging => "exchange",
        RankState::NotStarted if hung(run) || run.reached(RankState::Started) == 0 => "launcher",
        _ if run.reached(RankState::InInit) > 0 => "init",
        _ => "program",
    };
    let ending = match (run.ending, run.signal, run.exit_code) {
        _ if run.still_running => "makes no progress, and still runs".into(),
        (Ending::Hung, ..) => "made no progress and was ended".into(),
        (_, Some(signal), _) => format!("was killed by signal {signal}"),
        (_, _, Some(status)) => format!("exited with status {status}"),
        _ => "ended".into(),
    };
    let progress = Some(progress(run)).filter(|progress| !progress.is_empty());
    let progress = progress.unwrap_or_else(|| "no rank started".into());
    let fact = Fact::default()
        .with("stage", stage)
        .with("ending", ending)
        .with("absent", absent_hosts(job, run))
        .flag("hung", hung(run))
        .probed("ranks", &progress)
        .with("progress", progress);
    Some(with_stacks(fact, run))
}

/// The other hosts that were asked for, and on which no rank started.
fn absent_hosts(job: &Job, run: &Run) -> String {
    let started = run
        .ranks
        .iter()
        .filter(|it| it.state > RankState::NotStarted);
    let mut seen: HashSet<_> = started.flat_map(|it| expand_hosts(&it.hosts)).collect();
    seen.extend([job.node.host.clone(), "localhost".into()]);
    let asked = job.launch.into_iter().flat_map(|launch| &launch.hosts);
    fold_hosts(asked.filter(|host| !seen.contains(*host)))
}
