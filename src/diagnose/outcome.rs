//! How the job ended, and so which of the rules that fired are errors.

use super::matcher::Hit;
use super::progress::Progress;
use super::ranking::{Entry, Role, order};
use super::world::World;
use crate::case::{Certainty, Ending, Outcome, RankState, Run, Severity, Stage};
use crate::knowledge::{RuleOutcome, RuleSeverity};

/// Decides the outcome, and gives each entry its role.
pub(super) fn judge(
    run: Option<&Run>,
    entries: &mut [Entry<'_>],
    progress: &Progress<'_>,
    world: &World,
) -> Outcome {
    let outcome = match run.and_then(|run| watched(run, entries, progress)) {
        Some(outcome) => {
            for entry in entries.iter_mut().filter(|entry| entry.hit.alarms()) {
                entry.role = live_role(&entry.hit, outcome);
            }
            outcome
        }
        None => infer(run, entries, progress, world),
    };
    for entry in entries.iter_mut().filter(|entry| entry.is_error()) {
        let later = entry.hit.rule.file.stage == Stage::Later;
        if later && outcome.start_up_failed() {
            entry.role = Role::Consequence;
        } else if !later && matches!(outcome, Outcome::FailedLater | Outcome::StalledLater) {
            entry.role = survived(&entry.hit);
        }
    }
    outcome
}

impl Hit<'_> {
    /// Whether the rule can be an error.
    fn alarms(&self) -> bool {
        self.rule.file.severity <= RuleSeverity::Suspect
    }

    fn is_fatal(&self) -> bool {
        self.rule.file.severity == RuleSeverity::Error && !self.is_guess()
    }

    pub(super) fn is_guess(&self) -> bool {
        self.rule.file.certainty == Certainty::Guess
    }

    /// The outcome if this is the root cause.
    pub(super) fn outcome(&self) -> Outcome {
        match self.rule.file.outcome {
            Some(RuleOutcome::InitHung) => Outcome::InitHung,
            Some(RuleOutcome::WrongWorld) => Outcome::WrongWorld,
            None if self.rule.file.stage == Stage::Later => Outcome::FailedLater,
            None => Outcome::InitFailed,
        }
    }

    /// Whether its message, or what follows it, leaves it open that the job went on.
    fn only_warns(&self, progress: &Progress<'_>) -> bool {
        let is_suspect = self.rule.file.severity == RuleSeverity::Suspect;
        let warns = |at| match is_suspect {
            true => progress.only_warns(at) || progress.went_on_after(at),
            false => progress.only_warns(at) && progress.went_on_after(at),
        };
        self.held.iter().all(|it| it.tentative) || self.first_line().is_some_and(warns)
    }

    /// Whether the output shows that the job went on after this.
    fn was_survived(&self, progress: &Progress<'_>) -> bool {
        if self.outcome() == Outcome::WrongWorld {
            // Singletons run, so running is no sign against them.
            return !self.is_fatal() && progress.ran() && !progress.singletons();
        }
        match self.first_line() {
            Some(at) => progress.got_past(self.rule.file.stage, at, self.is_fatal()),
            None => progress.ran() && !progress.init_failed(),
        }
    }
}

/// The role of an alarming rule when the job went on.
pub(super) fn survived(hit: &Hit<'_>) -> Role {
    match hit.is_guess() {
        true => Role::Dropped,
        false => Role::Finding(Severity::Warning),
    }
}

/// The outcome that watching the ranks shows, if it does.
fn watched(run: &Run, entries: &[Entry<'_>], progress: &Progress<'_>) -> Option<Outcome> {
    let hits = || entries.iter().map(|entry| &entry.hit);
    let error = || hits().filter(|hit| hit.is_fatal()).map(Hit::outcome).min();
    let unwatched = run.unwatched.is_some();
    if run.is_at_work() {
        return Some(Outcome::Running);
    }
    if run.all_wait() {
        let blames_connection =
            |hit: &Hit| hit.is_fatal() && hit.rule.file.stage == Stage::Exchange;
        return Some(
            match run.may_be_connecting() && hits().any(blames_connection) {
                true => Outcome::InitHung,
                false => Outcome::StalledLater,
            },
        );
    }
    if !unwatched && run.singletons() {
        return Some(Outcome::WrongWorld);
    }
    let init_complains = || {
        let complains = |hit: &Hit| {
            hit.is_fatal() && hit.first_line().is_some() && hit.outcome() == Outcome::InitFailed
        };
        progress.init_failed() || hits().any(complains)
    };
    let started = run.all_ready() || (run.ended_past_init() && !init_complains());
    if !unwatched && started && run.ending != Ending::Hung {
        let exchange_failed = hits().any(|hit| {
            let shown = hit.is_fatal() || (hit.alarms() && hit.facts.is_empty() && !hit.is_guess());
            hit.rule.file.stage == Stage::Exchange && shown && !hit.was_survived(progress)
        });
        return Some(match run.ending {
            _ if !run.failed() => Outcome::Ok,
            _ if exchange_failed => Outcome::InitFailed,
            Ending::Cancelled => error()
                .filter(|&error| error == Outcome::FailedLater)
                .unwrap_or_default(),
            _ if run.init_only => Outcome::InitFailed,
            _ => Outcome::FailedLater,
        });
    }
    // A script may go on, and end well, after its launcher has failed.
    let never_started = run.reached(RankState::Started) == 0 && error().is_some();
    match run.ending {
        // Launchers often hang after a rank has said why it failed.
        Ending::Hung
            if hits().any(|hit| {
                hit.is_fatal() && hit.first_line().is_some() && hit.outcome() == Outcome::InitFailed
            }) =>
        {
            Some(Outcome::InitFailed)
        }
        Ending::Hung => Some(Outcome::InitHung),
        Ending::Cancelled => Some(error().unwrap_or_default()),
        Ending::StuckInFinalize => Some(Outcome::Ok),
        Ending::Exited if run.succeeded() && unwatched && !progress.init_failed() => {
            let alone = hits().any(|hit| hit.outcome() == Outcome::WrongWorld && hit.is_fatal());
            match error() {
                _ if alone => Some(Outcome::WrongWorld),
                _ if progress.ran() => Some(Outcome::Ok),
                // A script may go on after a launch that was not watched, too.
                Some(_) => None,
                None => Some(Outcome::Unknown),
            }
        }
        Ending::Exited if unwatched => None,
        Ending::Exited if !run.failed() && !never_started => {
            Some(match run.reached(RankState::Ready) {
                0 => Outcome::Unknown,
                _ => Outcome::Ok,
            })
        }
        Ending::Exited => Some(Outcome::InitFailed),
    }
}

fn live_role(hit: &Hit<'_>, outcome: Outcome) -> Role {
    let only_suspected = hit.rule.file.severity == RuleSeverity::Suspect && !hit.facts.is_empty();
    match outcome {
        // Each singleton did get through MPI_Init, so a guess at why it failed is wrong.
        Outcome::WrongWorld if hit.is_guess() && hit.outcome() != outcome => Role::Dropped,
        Outcome::FailedLater if only_suspected => survived(hit),
        Outcome::Ok | Outcome::Unknown | Outcome::Running => survived(hit),
        _ => Role::Finding(Severity::Error),
    }
}

/// The outcome that the output shows. `run` is a failed launch whose ranks were not watched.
fn infer(
    run: Option<&Run>,
    entries: &mut [Entry<'_>],
    progress: &Progress<'_>,
    world: &World,
) -> Outcome {
    let hits = || entries.iter().map(|entry| &entry.hit);
    let is_start_up_error = |hit: &Hit<'_>| hit.alarms() && hit.outcome() != Outcome::FailedLater;
    let only_warnings = run.is_none()
        && hits().all(|hit| !is_start_up_error(hit) || hit.is_guess() || hit.only_warns(progress));
    let warned_later =
        hits().any(|hit| hit.rule.file.stage == Stage::Later && hit.facts.is_empty());
    for entry in entries.iter_mut().filter(|entry| entry.hit.alarms()) {
        let shows_death = entry.hit.outcome() == Outcome::FailedLater
            && entry.hit.rule.file.severity == RuleSeverity::Error;
        // A library's mere warning shows no failure, unless something shows that the job stopped.
        let only_warned = only_warnings
            && entry.hit.only_warns(progress)
            && entry
                .hit
                .first_line()
                .is_some_and(|at| !progress.stopped_after(at));
        entry.role = if !shows_death && entry.hit.was_survived(progress) {
            survived(&entry.hit)
        } else if only_warned {
            Role::Finding(Severity::Warning)
        } else {
            Role::Finding(Severity::Error)
        };
    }
    let errors = || {
        let possible = |entry: &&Entry<'_>| {
            !progress.init_failed() || entry.hit.outcome() != Outcome::FailedLater
        };
        entries
            .iter()
            .filter(|entry| entry.is_error())
            .filter(possible)
    };
    let is_effect = |entry: &Entry<'_>| errors().any(|other| other.overrules(entry));
    let ends_in_alarm = || {
        let alarms = entries.iter().filter(|entry| entry.hit.alarms());
        let mut lines = alarms.filter_map(|entry| entry.hit.first_line());
        lines.any(|at| progress.is_last_word(at))
    };
    match errors().min_by_key(|entry| (is_effect(entry), order(entry, None))) {
        // A launcher says the same of a rank that never came to start MPI.
        Some(root) if run.is_some() && root.hit.is_guess() && !progress.ran() => {
            Some(root.hit.outcome())
                .filter(|outcome| outcome.start_up_failed() || progress.died_at_work())
                .unwrap_or_default()
        }
        Some(root) => root.hit.outcome(),
        None if progress.init_failed() => Outcome::InitFailed,
        None if progress.died_at_work() || (run.is_some() && progress.ran()) => {
            Outcome::FailedLater
        }
        None if progress.failed_at_finalize() || (warned_later && progress.died()) => {
            Outcome::FailedLater
        }
        None if ends_in_alarm() => Outcome::Unknown,
        None if progress.shows_mpi() && !world.is_in_doubt() && !progress.ends_in_doubt() => {
            Outcome::Ok
        }
        None => Outcome::Unknown,
    }
}
