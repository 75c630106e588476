//! Looks for a cure that no rule offers.

use super::evidence::{Conclusion, Support};
use super::runner::{Experiment, Runner};
use super::suspects::{self, Suspect};
use super::{fixes, layers, proof, relevance};
use crate::case::{Certainty, Change, Level, Purpose, TrialResult};
use crate::knowledge;

/// Halves the user's own set-up, then switches off layers, then reads a verbose log.
pub(super) async fn run(runner: &mut Runner<'_>) {
    let failure = runner.failure;
    let kinds = suspects::by_kind(failure);
    let in_stacks = kinds
        .concat()
        .into_iter()
        .filter(|it| relevance::is_in_stacks(failure, it));
    let everything = (kinds.len() > 1).then(|| kinds.concat());
    let sets: Vec<_> = in_stacks
        .map(|it| vec![it])
        .chain(everything)
        .chain(kinds)
        .collect();
    for set in sets {
        if starts(runner, &set, &[]).await {
            let guilty = smallest(runner, set, Vec::new()).await;
            return settle(runner, &guilty, true).await;
        }
    }
    for other in [
        layers::other_starts(failure),
        relevance::select(failure, layers::switches(failure)),
    ]
    .concat()
    {
        let other = [other];
        if starts(runner, &other, &[]).await {
            return settle(runner, &other, false).await;
        }
    }
    tell_program_from_installation(runner).await;
    read_verbose_log(runner).await;
    draft_rule(runner, None);
}

fn combined(suspects: &[Suspect]) -> Change {
    suspects
        .iter()
        .fold(Change::default(), |all, suspect| all.then(&suspect.change))
}

fn summary(suspects: &[Suspect]) -> String {
    const SPELT_OUT: usize = 3;
    let named: Vec<_> = suspects
        .iter()
        .take(SPELT_OUT)
        .map(|suspect| suspect.summary.as_str())
        .collect();
    let more = suspects
        .len()
        .checked_sub(SPELT_OUT)
        .filter(|&more| more > 0);
    named.join("; ")
        + &more
            .map(|more| format!("; and {more} more"))
            .unwrap_or_default()
}

/// The trial that started with exactly this change.
fn started_with(runner: &Runner, change: &Change) -> Option<usize> {
    let plan = runner.failure.plan;
    let changed = plan.changed(change);
    runner.trials.iter().position(|trial| {
        trial.result == TrialResult::Started && plan.changed(&trial.change) == changed
    })
}

/// Whether the launch starts with both sets of changes.
async fn starts(runner: &mut Runner<'_>, some: &[Suspect], others: &[Suspect]) -> bool {
    let all = [some, others].concat();
    let change = combined(&all);
    runner
        .try_new(Experiment::new(
            Purpose::Search,
            summary(&all),
            change.clone(),
        ))
        .await;
    started_with(runner, &change).is_some()
}

/// The smallest part of `set` that, with `kept`, lets the launch start, given that all of it does.
async fn smallest(
    runner: &mut Runner<'_>,
    mut set: Vec<Suspect>,
    kept: Vec<Suspect>,
) -> Vec<Suspect> {
    if set.len() == 1 {
        return set;
    }
    let second = set.split_off(set.len() / 2);
    for half in [&set, &second] {
        if starts(runner, half, &kept).await {
            return Box::pin(smallest(runner, half.clone(), kept)).await;
        }
    }
    // Each half holds something guilty.
    let first = Box::pin(smallest(
        runner,
        set,
        [second.clone(), kept.clone()].concat(),
    ))
    .await;
    let second = Box::pin(smallest(runner, second, [first.clone(), kept].concat())).await;
    [first, second].concat()
}

/// Proves what the search arrived at. It names the cause if it only takes away the user's set-up.
async fn settle(runner: &mut Runner<'_>, cure: &[Suspect], names_cause: bool) {
    let change = combined(cure);
    let Some(index) = started_with(runner, &change) else {
        return;
    };
    let trial = &mut runner.trials[index];
    trial.summary = summary(cure);
    trial.cost = cure
        .iter()
        .find_map(|suspect| suspect.cost)
        .map(String::from);
    proof::prove(runner, index, Support::Search).await;
    if runner.trials[index].cured {
        runner.search.category = cure.first().map(|suspect| suspect.category);
        runner.search.names_cause = names_cause;
        draft_rule(runner, Some(&change));
    }
}

async fn tell_program_from_installation(runner: &mut Runner<'_>) {
    let stood_in = runner.trials.iter().any(|trial| trial.built_in);
    if runner.is_open() && !stood_in {
        let experiment = Experiment::new(
            Purpose::Search,
            "the built-in test program in place of yours",
            Change::default(),
        );
        let attempt = runner
            .run(Experiment {
                built_in: true,
                ..experiment
            })
            .await;
        runner.search.program_at_fault = match attempt.result {
            TrialResult::Refused => None,
            TrialResult::Started => {
                let conclusion = proof::confirm(runner, attempt.index, Support::Rule, true).await;
                runner.close();
                (conclusion == Conclusion::Cured).then_some(true)
            }
            _ => Some(false),
        };
    } else if runner
        .trials
        .iter()
        .any(|trial| trial.built_in && trial.change.is_empty())
    {
        runner.search.program_at_fault = Some(false);
    }
}

async fn read_verbose_log(runner: &mut Runner<'_>) {
    const MOST_LINES: usize = 12;
    let is_explained = runner
        .failure
        .diagnosis
        .root_cause()
        .is_some_and(|root| root.certainty == Certainty::Certain);
    if !runner.is_open() || is_explained {
        return;
    }
    let (layer, verbose) = layers::verbose(runner.failure);
    let experiment = Experiment::new(
        Purpose::Search,
        format!("the launch with {layer}'s verbose log"),
        Change::default(),
    );
    let attempt = runner
        .run(Experiment {
            verbose,
            ..experiment
        })
        .await;
    let Some((_, _, launched)) = &attempt.seen else {
        return;
    };
    // What it says last before its first error is the nearest to the cause.
    let lines = &launched.output.lines;
    let end = lines
        .iter()
        .position(|line| line.level == Level::Error)
        .map_or(lines.len(), |error| error + 1);
    runner.search.verbose_lines = lines[end.saturating_sub(MOST_LINES)..end]
        .iter()
        .map(|line| line.text.clone())
        .collect();
    runner.search.verbose_layer = Some(layer.into());
    if let Some(mut diagnosis) = runner.diagnose(attempt).await {
        diagnosis
            .findings
            .retain(|finding| finding.certainty != Certainty::Guess);
        fixes::try_all(runner, &diagnosis.findings).await;
    }
}

/// Offers the site a rule, unless one already explains this failure.
fn draft_rule(runner: &mut Runner, cure: Option<&Change>) {
    let lines: Vec<_> = runner
        .failure
        .diagnosis
        .suspicious
        .iter()
        .map(|line| line.text.clone())
        .filter(|text| !crate::diagnose::is_boilerplate(text))
        .collect();
    runner.search.draft_rule = (!lines.is_empty()).then(|| knowledge::draft_rule(&lines, cure));
}
