//! Decides from the results of trials whether a fix cures, or the fault comes and goes. It starts
//! no process. docs/users.md has the reasoning behind the numbers.

use crate::case::{RankState, Run, Trial, TrialResult};

/// What speaks for a fix before it is tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Support {
    /// A rule is certain of the cause, and a probe shows it.
    RuleAndProbe,
    Rule,
    /// It is one of many guesses.
    Search,
}

/// One of the two launches that a proof compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arm {
    /// The launch as it was.
    Control,
    Fix,
}

/// How one trial compares with the user's run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Seen {
    Started,
    FailedAlike,
    FailedOtherwise,
    NotRun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Conclusion {
    Cured,
    /// One and the same launch has both started and failed.
    ComesAndGoes,
    Unconfirmed,
}

/// How often the unchanged launch must start, before trials are said not to show the fault.
pub(super) const MOST_CONTROLS: usize = 10;

/// Whether a failure costs so much more than a start that it is to be repeated less often.
pub(super) fn is_slow(control: &Trial, start: &Trial) -> bool {
    control.result == TrialResult::Hung || control.seconds > (3.0 * start.seconds).max(2.0)
}

/// The trials that confirm a fix, after one control has failed and the fix has started once.
pub(super) fn schedule(support: Support, failure_is_slow: bool) -> Vec<Arm> {
    let extra = match support {
        Support::RuleAndProbe => 0,
        Support::Rule => 1,
        Support::Search => 2,
    };
    // A slow control costs seconds, so more starts take the place of some.
    let (mut controls, mut fixes) = match failure_is_slow {
        true => (2, 10 + 2 * extra),
        false => (4 + extra, 5 + extra),
    };
    // The Thue-Morse sequence has no period, so no fault with a rhythm can keep in step with it.
    // A control comes last, so that a fault that went away meanwhile is noticed.
    let mut arms = Vec::new();
    for position in (0u32..).take(2 * (controls + fixes)) {
        let (arm, left) = match position.count_ones() % 2 {
            0 => (Arm::Control, &mut controls),
            _ => (Arm::Fix, &mut fixes),
        };
        arms.extend((*left > 0).then_some(arm));
        *left = left.saturating_sub(1);
    }
    arms.reverse();
    arms
}

/// What one trial of the schedule settles, if anything.
pub(super) fn contradiction(arm: Arm, seen: Seen) -> Option<Conclusion> {
    match (arm, seen) {
        (Arm::Control, Seen::FailedAlike) | (Arm::Fix, Seen::Started) => None,
        (Arm::Control, Seen::FailedOtherwise) | (_, Seen::NotRun) => Some(Conclusion::Unconfirmed),
        (Arm::Control, Seen::Started) | (Arm::Fix, _) => Some(Conclusion::ComesAndGoes),
    }
}

/// Whether a trial failed at the stage at which the user's run did. How far a rank comes before the
/// launcher kills it differs from run to run, so only none against all in MPI_Init is a difference.
pub(super) fn fails_alike(first: &Run, trial: &Run) -> bool {
    let none = |run: &Run| run.reached(RankState::InInit) == 0;
    let all = |run: &Run| !none(run) && run.reached(RankState::InInit) == run.rank_count();
    let apart = (none(first) && all(trial)) || (all(first) && none(trial));
    first.unwatched.is_some() || (first.singletons() == trial.singletons() && !apart)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedules() -> impl Iterator<Item = Vec<Arm>> {
        let supports = [Support::RuleAndProbe, Support::Rule, Support::Search];
        supports
            .into_iter()
            .flat_map(|support| [false, true].map(|slow| schedule(support, slow)))
    }

    /// Whether a fix that does nothing passes, if the nth launch fails where `fails` says so.
    fn passes(arms: &[Arm], fails: impl Fn(usize) -> bool) -> bool {
        arms.iter().enumerate().all(|(position, &arm)| {
            let seen = if fails(position) {
                Seen::FailedAlike
            } else {
                Seen::Started
            };
            contradiction(arm, seen).is_none()
        })
    }

    #[test]
    fn a_failure_that_waits_for_a_timeout_is_slow() {
        let took = |seconds| Trial {
            seconds,
            result: TrialResult::Failed,
            ..Trial::default()
        };
        assert!(is_slow(&took(5.5), &took(0.1)));
        assert!(!is_slow(&took(1.0), &took(0.1)));
        assert!(!is_slow(&took(5.5), &took(4.0)));
    }

    #[test]
    fn chance_passes_less_than_once_in_a_thousand_at_any_rate_of_failure() {
        for arms in schedules() {
            for rate in (1..100).map(|percent| f64::from(percent) / 100.0) {
                let of_arm = |arm: &Arm| {
                    if *arm == Arm::Control {
                        rate
                    } else {
                        1.0 - rate
                    }
                };
                let chance = rate * arms.iter().map(of_arm).product::<f64>();
                assert!(chance < 0.001, "{chance} at {rate} for {arms:?}");
            }
        }
    }

    #[test]
    fn no_fault_with_a_rhythm_passes_nor_one_that_goes_away() {
        for arms in schedules() {
            for period in 1..=5 {
                for pattern in 0..1u32 << period {
                    let fails = |position: usize| pattern >> (position % period) & 1 == 1;
                    assert!(!passes(&arms, fails), "{pattern:b} of {period}: {arms:?}");
                }
            }
            for last in 0..arms.len() {
                assert!(!passes(&arms, |position| position < last));
            }
            assert!(passes(&arms, |position| arms[position] == Arm::Control));
        }
    }

    #[test]
    fn a_race_between_ranks_is_no_other_failure() {
        let run = |states: [RankState; 2]| Run {
            ranks: states
                .map(|state| crate::case::RankGroup {
                    state,
                    count: 1,
                    ..Default::default()
                })
                .into(),
            ..Run::default()
        };
        let (before, inside) = (RankState::Started, RankState::InInit);
        assert!(fails_alike(&run([before, inside]), &run([before; 2])));
        assert!(fails_alike(&run([before, inside]), &run([inside; 2])));
        assert!(!fails_alike(&run([before; 2]), &run([inside; 2])));
    }

    #[test]
    fn weak_support_takes_more_trials() {
        let trials = |support| schedule(support, false).len();
        assert!(trials(Support::RuleAndProbe) < trials(Support::Rule));
        assert!(trials(Support::Rule) < trials(Support::Search));
    }

    #[test]
    fn another_failure_or_a_refusal_proves_nothing() {
        for (arm, seen) in [
            (Arm::Control, Seen::FailedOtherwise),
            (Arm::Fix, Seen::NotRun),
        ] {
            assert_eq!(contradiction(arm, seen), Some(Conclusion::Unconfirmed));
        }
    }
}
