//! Phrases that several parts of a ticket share.

use crate::case::{
    BatchJob, Case, CaseKind, Ending, Finding, JobState, MpiFamily, Outcome, RankState, Run,
    Search, Stack, TaskGroup,
};
use crate::report::Report;

/// Such as `1 rank` or `2 ranks`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as `2 packages, 1 die`, without the counts that are zero.
pub(crate) fn counts(all: &[(usize, &str)]) -> String {
    let known = all.iter().filter(|(number, _)| *number > 0);
    list(known.map(|(number, noun)| count(*number, noun)))
}

pub(crate) fn unwatched(reason: &str) -> String {
    format!("Could not tell how far the ranks came: {reason}")
}

/// The parts that are not empty, with commas between them.
pub(crate) fn list<S: AsRef<str>>(parts: impl IntoIterator<Item = S>) -> String {
    let parts: Vec<S> = parts.into_iter().collect();
    let parts = parts.iter().map(S::as_ref).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join(", ")
}

/// A value after its label, or nothing if there is no value.
pub(crate) fn labelled(label: &str, value: &Option<impl std::fmt::Display>) -> String {
    value.iter().map(|it| format!("{label}{it}")).collect()
}

/// A value, or nothing.
pub(crate) fn optional(value: &Option<impl std::fmt::Display>) -> String {
    labelled("", value)
}

pub(crate) fn duration(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.1} s"),
        120.0..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

pub(super) fn left_out(number: usize, noun: &str) -> String {
    let what = count(number, &format!("more {noun}"));
    format!("Left out: {what}. The JSON report is whole.")
}

/// How the job ended, in one sentence without its full stop.
pub(crate) fn outcome(report: &Report) -> String {
    let run = report.case.run.as_ref();
    let batch = report.case.batch.as_ref();
    let verdict = match report.diagnosis.outcome {
        Outcome::Ok => "MPI started",
        Outcome::InitFailed => "start-up failed",
        Outcome::InitHung => "start-up hung",
        Outcome::WrongWorld => "each rank ran alone, as a world of 1",
        Outcome::FailedLater => "MPI started, and the job failed later",
        Outcome::StalledLater => "MPI started, and now every rank waits",
        Outcome::Pending if report.diagnosis.never_starts() => "the job can never start as it is",
        Outcome::Running if batch.is_some_and(|job| job.state == JobState::Suspended) => {
            "the job is suspended"
        }
        Outcome::Unknown if batch.is_some_and(|job| job.failed() && job.started.is_none()) => {
            "the job never started"
        }
        Outcome::Pending => "the job waits in the queue",
        Outcome::Running => "the job is running",
        Outcome::Unknown if report.case.kind == CaseKind::Log && batch.is_none() => {
            "the log does not show how the job ended"
        }
        Outcome::Unknown => "it is not known whether MPI started",
    };
    let ending = match batch {
        Some(job) => Some(format!("job {}: {}", job.id, job_ending(job))),
        None => run.map(ending),
    };
    let details = list(run.and_then(progress).into_iter().chain(ending));
    match details.is_empty() {
        true => verdict.into(),
        false => format!("{verdict} ({details})"),
    }
}

/// The verdict where no finding gives it.
pub(crate) fn without_cause(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Ok => "MPI started, and the job did not fail",
        Outcome::InitFailed => "MPI did not start, and the cause is unknown",
        Outcome::InitHung => "MPI hung at start-up, and the cause is unknown",
        Outcome::WrongWorld => "The ranks did not find each other, and the cause is unknown",
        Outcome::FailedLater => "MPI started; the job failed later, for a cause that is unknown",
        Outcome::StalledLater => "MPI started; now every rank waits, for a cause that is unknown",
        Outcome::Pending => "The job waits in the queue",
        Outcome::Running => "The job is running",
        Outcome::Unknown => "No known failure was found",
    }
}

/// A batch job's state, in a word or two.
pub(crate) fn job_state(state: JobState) -> String {
    state.name().replace('-', " ")
}

/// Such as `failed on n[1-2] with exit status 1`.
pub(crate) fn job_ending(job: &BatchJob) -> String {
    let on = if job.hosts.is_empty() { "" } else { " on " };
    let status = match (job.signal, job.exit_code) {
        (Some(signal), _) => format!(" by signal {signal}"),
        (_, Some(code @ 1..)) => format!(" with exit status {code}"),
        _ => String::new(),
    };
    format!(
        "{}{on}{}{status}",
        job_state(job.state),
        crate::report::clip(&job.hosts, 80)
    )
}

/// Such as `2 failed, 8 completed`.
pub(crate) fn tasks(array: &[TaskGroup]) -> String {
    list(
        array
            .iter()
            .map(|group| format!("{} {}", group.count, job_state(group.state))),
    )
}

/// Such as `2 nodes, 30 min, partition batch`.
pub(crate) fn request(job: &BatchJob) -> String {
    let nodes = (job.node_count > 0).then(|| count(job.node_count, "node"));
    let time = job.time_limit_minutes.map(crate::case::minutes);
    let word = crate::scheduler::of(job).and_then(|it| it.batch.as_ref());
    let word = word.map_or("partition", |it| it.partition_word);
    let partition = (!job.partition.is_empty()).then(|| format!("{word} {}", job.partition));
    list([nodes, time, partition].into_iter().flatten())
}

/// How far a rank came.
pub(crate) fn rank_state(state: RankState) -> &'static str {
    match state {
        RankState::NotStarted => "not started",
        RankState::Started => "before MPI_Init",
        RankState::InInit => "inside MPI_Init",
        RankState::InitError => "failed in MPI_Init",
        RankState::Exchanging => "in the first exchange",
        RankState::Ready => "through MPI_Init",
    }
}

/// Such as `rank 1 on n2 before MPI_Init`.
pub(crate) fn rank_group(group: &crate::case::RankGroup) -> String {
    let noun = if group.count == 1 { "rank" } else { "ranks" };
    let on = if group.hosts.is_empty() { "" } else { " on " };
    let ended = group.exit_code.map_or("", |_| "ended ");
    let text = format!("{noun} {}{on}{}", group.ranks, group.hosts);
    let call = group.waiting_in.as_ref().map(|call| format!("in {call}"));
    let state = call.as_deref().unwrap_or(rank_state(group.state));
    format!("{} {ended}{state}", crate::report::clip(&text, 80))
}

/// What a search showed, in sentences.
pub(crate) fn search(search: &Search) -> impl Iterator<Item = &'static str> {
    let flaky = "This fault comes and goes: the same launch both started and failed.";
    let unseen = "The fault does not show in trials, which run none of the program's own code.";
    let blame = search.program_at_fault.map(|at_fault| match at_fault {
        true => "The built-in test program starts where the user's program does not.",
        false => "The built-in test program fails too, so the user's program is not at fault.",
    });
    let flaky = search.intermittent.then_some(flaky);
    let unseen = search.not_reproduced.then_some(unseen);
    [flaky, unseen, blame].into_iter().flatten()
}

fn progress(run: &Run) -> Option<String> {
    let through = run.reached(RankState::Exchanging);
    let ranks = count(run.rank_count(), "rank");
    (run.unwatched.is_none() && !run.ranks.is_empty())
        .then(|| format!("{through} of {ranks} through MPI_Init"))
}

pub(super) fn ending(run: &Run) -> String {
    match (run.ending, run.signal, run.exit_code) {
        _ if run.still_running => "still running".into(),
        (Ending::Hung, ..) => "ended by mpi-doctor".into(),
        (Ending::StuckInFinalize, ..) => "ended by mpi-doctor in MPI_Finalize".into(),
        (Ending::Cancelled, ..) => "cancelled".into(),
        (_, Some(signal), _) => format!("killed by signal {signal}"),
        (_, _, Some(code)) => format!("exit status {code}"),
        _ => "exit status unknown".into(),
    }
}

/// Each known part of a stack with its version, the MPI first: `Open MPI 4.1.4`, `UCX 1.13.1`.
pub(crate) fn stack(stack: &Stack) -> Vec<String> {
    let versioned = |name: &str, title: &str| {
        let version = stack.versions.get(name)?;
        Some(format!("{title} {version}"))
    };
    let mpi = |family: MpiFamily| {
        versioned(family.name(), family.title()).unwrap_or_else(|| family.title().into())
    };
    let layers = [
        ("ucx", "UCX"),
        ("libfabric", "libfabric"),
        ("pmix", "PMIx"),
        ("hwloc", "hwloc"),
        ("slurm", "Slurm"),
    ];
    let layers = layers
        .iter()
        .filter_map(|(name, title)| versioned(name, title));
    stack.mpi.map(mpi).into_iter().chain(layers).collect()
}

/// Who should get the ticket.
pub(crate) fn owner(finding: Option<&Finding>, help_desk: Option<&str>) -> String {
    let contact = labelled(": ", &help_desk);
    match finding.map_or("site", |finding| finding.owner.as_str()) {
        "user" | "" if contact.is_empty() => "you, the user: no administrator is needed".into(),
        "user" | "" => {
            format!("you, the user. If the fix does not help, your site's support{contact}")
        }
        "site" => format!("your site's support{contact}"),
        "packager" if contact.is_empty() => "whoever built or packaged this software".into(),
        "packager" => {
            format!("whoever built or packaged this software, or your site's support{contact}")
        }
        project if contact.is_empty() => format!("the developers of {project}"),
        project => format!("the developers of {project}, or your site's support{contact}"),
    }
}

/// Whose facts a section gives, to follow its title. The launch node is always named as such.
pub(crate) fn whose(case: &Case) -> String {
    match (case.nodes.first(), &case.launch_node) {
        (Some(group), _) if group.count > 1 => {
            let all = count(group.count, "node");
            format!(" on {} (like {all} in all)", group.node.host)
        }
        (Some(group), _) => format!(" on {}", group.node.host),
        (None, Some(node)) => format!(" on the launch node {}, not where the ranks ran", node.host),
        (None, None) => String::new(),
    }
}

pub(super) fn footer(report: &Report) -> String {
    let mut footer = format!("Written by mpi-doctor {}.", env!("CARGO_PKG_VERSION"));
    if report.anonymized {
        footer += " User names, host names, addresses and home paths are replaced.";
    }
    footer
}
