//! What a scheduler's state of a job adds to the outcome that the job's ranks and output show.

use super::outcome;
use super::progress::Progress;
use super::ranking::{Entry, Role};
use super::world::World;
use crate::case::{BatchJob, JobState, Outcome, Run, Severity, Stage};

/// As [`outcome::judge`], for a batch job.
pub(super) fn judge(
    job: &BatchJob,
    run: Option<&Run>,
    entries: &mut Vec<Entry<'_>>,
    progress: &Progress<'_>,
    world: &World,
) -> Outcome {
    if job.state == JobState::Pending {
        return Outcome::Pending;
    }
    // That the scheduler ended a job does not say how far the job came.
    let is_ending = |it: &mut Entry<'_>| {
        it.hit.rule.file.stage == Stage::Later
            && it.hit.facts.iter().any(|it| it.is_end_of_batch_job())
    };
    let mut endings: Vec<_> = entries.extract_if(.., is_ending).collect();
    // What the ranks say while they are being killed is no cause.
    let killed_at = endings.iter().filter_map(|it| it.hit.first_line()).min();
    let follows_kill = |it: &mut Entry<'_>| {
        let after = it
            .hit
            .first_line()
            .zip(killed_at)
            .is_some_and(|(at, killed)| at >= killed);
        after && it.is_error() && it.hit.facts.is_empty()
    };
    let mut effects: Vec<_> = entries.extract_if(.., follows_kill).collect();
    effects
        .iter_mut()
        .for_each(|it| it.role = Role::Consequence);

    let seen = outcome::judge(run, entries, progress, world);
    let outcome = match run {
        // The launch was well, and the scheduler or another step ended the job.
        Some(run)
            if job.failed()
                && run.all_ready()
                && [Outcome::Ok, Outcome::Unknown].contains(&seen) =>
        {
            Outcome::FailedLater
        }
        Some(_) => seen,
        None => from_output(job, seen, entries, progress),
    };
    let explained = entries.iter().any(Entry::is_error);
    for ending in &mut endings {
        if outcome.start_up_failed() || (explained && ending.hit.is_guess()) {
            ending.role = Role::Consequence;
        }
    }
    entries.extend(endings.into_iter().chain(effects));
    outcome
}

/// The outcome of a job whose ranks were not watched, and whose output alone suggests `seen`.
fn from_output(
    job: &BatchJob,
    seen: Outcome,
    entries: &mut [Entry<'_>],
    progress: &Progress<'_>,
) -> Outcome {
    if !job.state.has_ended() {
        // A launcher often hangs after a rank has said why it failed.
        let names_cause = |it: &Entry<'_>| {
            it.is_error() && !it.hit.is_guess() && it.hit.rule.file.stage != Stage::Later
        };
        if seen.start_up_failed() && entries.iter().any(names_cause) {
            return seen;
        }
        for entry in entries
            .iter_mut()
            .filter(|it| it.severity() == Severity::Error && it.role != Role::Dropped)
        {
            entry.role = outcome::survived(&entry.hit);
        }
        return Outcome::Running;
    }
    let started = progress.ran() || progress.died_at_work();
    match seen {
        _ if seen.start_up_failed() => seen,
        _ if !started => Outcome::Unknown,
        _ if job.failed() => Outcome::FailedLater,
        Outcome::Ok if job.state == JobState::Unknown => Outcome::Unknown,
        _ => seen,
    }
}
