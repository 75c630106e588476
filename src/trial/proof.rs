//! Runs the trials that tell a cure from a fault that comes and goes.

use super::evidence::{self, Arm, Conclusion, Seen, Support};
use super::runner::{Attempt, Experiment, Runner};
use super::{Failure, transports};
use crate::case::{Change, Outcome, Purpose, Run, TrialResult};

/// A control that shows the failure. Without one, the runner is closed and says why.
pub(super) async fn failure_repeats(runner: &mut Runner<'_>) -> Option<Attempt> {
    for starts in 0..evidence::MOST_CONTROLS {
        let attempt = runner.run(control()).await;
        match compare(runner, &attempt) {
            Seen::FailedAlike if starts == 0 => return Some(attempt),
            Seen::FailedAlike => runner.search.intermittent = true,
            Seen::Started if starts + 1 < evidence::MOST_CONTROLS => continue,
            // Where nothing stood between the trials and the program's code, the fault has gone.
            Seen::Started if runner.failure.run_main && !runner.trials[attempt.index].built_in => {
                runner.search.intermittent = true;
            }
            Seen::Started | Seen::FailedOtherwise => runner.search.not_reproduced = true,
            Seen::NotRun => {}
        }
        break;
    }
    runner.close();
    None
}

fn control() -> Experiment {
    Experiment::new(Purpose::Control, "the launch as it was", Change::default())
}

fn compare(runner: &Runner, attempt: &Attempt) -> Seen {
    let Failure {
        case, diagnosis, ..
    } = runner.failure;
    let alike = |trial: &Run| match &case.run {
        Some(first) => evidence::fails_alike(first, trial),
        None => trial.singletons() == (diagnosis.outcome == Outcome::WrongWorld),
    };
    match (attempt.result, &attempt.seen) {
        (TrialResult::Started, _) => Seen::Started,
        (TrialResult::Refused, _) | (_, None) => Seen::NotRun,
        (_, Some((_, _, trial))) if alike(&trial.run) => Seen::FailedAlike,
        _ => Seen::FailedOtherwise,
    }
}

/// Repeats a trial that started, mixed with the unchanged launch.
pub(super) async fn confirm(
    runner: &mut Runner<'_>,
    index: usize,
    support: Support,
    built_in: bool,
) -> Conclusion {
    let trial = runner.trials[index].clone();
    let failure_is_slow = evidence::is_slow(&runner.trials[0], &trial);
    runner.time_to_start = Some(trial.seconds);
    let mut asked_for_transports = false;
    for arm in evidence::schedule(support, failure_is_slow) {
        let mut experiment = match arm {
            Arm::Control => control(),
            Arm::Fix => Experiment {
                built_in,
                ..Experiment::new(
                    Purpose::Control,
                    format!("again: {}", trial.summary),
                    trial.change.clone(),
                )
            },
        };
        let verbose = arm == Arm::Fix && !std::mem::replace(&mut asked_for_transports, true);
        if verbose {
            experiment.verbose = transports::telling_variables();
        }
        let attempt = runner.run(experiment).await;
        if let Some((_, _, launched)) = attempt.seen.as_ref().filter(|_| verbose) {
            runner.trials[index].transports = transports::used(&launched.output);
        }
        // Launchers and MPIs fail now and then in shutting down, which says nothing of start-up.
        let exchanged = attempt
            .seen
            .as_ref()
            .is_some_and(|(_, _, it)| it.run.all_ready());
        let seen = match (arm, attempt.result) {
            (Arm::Fix, TrialResult::Failed) if exchanged => Seen::Started,
            _ => compare(runner, &attempt),
        };
        if let Some(conclusion) = evidence::contradiction(arm, seen) {
            runner.search.intermittent |= conclusion == Conclusion::ComesAndGoes;
            return conclusion;
        }
    }
    Conclusion::Cured
}

/// Confirms a fix that has started once, and closes the runner: one proof gives chance one try.
pub(super) async fn prove(runner: &mut Runner<'_>, index: usize, support: Support) {
    let conclusion = confirm(runner, index, support, false).await;
    let trial = &mut runner.trials[index];
    trial.cured = conclusion == Conclusion::Cured;
    trial.note += match conclusion {
        Conclusion::Cured => "",
        Conclusion::ComesAndGoes => ", but this fault comes and goes",
        Conclusion::Unconfirmed => ", and that was not confirmed",
    };
    runner.close();
}
