//! Tries the fixes that rules offer, and those of the faults that they uncover.

use super::evidence::Support;
use super::proof;
use super::runner::{Experiment, Runner};
use crate::case::{Certainty, Finding, Purpose, Severity, Trial, TrialResult, Who};

/// How many faults may hide behind the first.
const MOST_HIDDEN: usize = 3;

/// Tries each error's fixes in order, until one is proven.
pub(super) async fn try_all(runner: &mut Runner<'_>, findings: &[Finding]) {
    try_after(runner, findings, None).await;
}

/// `earlier` is the trial whose fix uncovered these findings.
async fn try_after(runner: &mut Runner<'_>, findings: &[Finding], earlier: Option<&Trial>) {
    for finding in findings
        .iter()
        .filter(|finding| finding.severity == Severity::Error)
    {
        for fix in finding.fixes.iter().filter(|fix| fix.who == Who::User) {
            let Some(change) = &fix.change else { continue };
            let mut experiment = Experiment::new(Purpose::Fix, &fix.summary, change.clone());
            experiment.trial.finding = Some(finding.id.clone());
            if let Some(earlier) = earlier {
                experiment.trial = Trial {
                    summary: and_then(&earlier.summary, &fix.summary),
                    change: earlier.change.then(change),
                    uncovered: [earlier.uncovered.clone(), vec![finding.title.clone()]].concat(),
                    cost: [&earlier.cost, &fix.cost]
                        .into_iter()
                        .flatten()
                        .cloned()
                        .reduce(|a, b| format!("{a} {b}")),
                    ..earlier.clone()
                };
            } else {
                experiment.trial.cost.clone_from(&fix.cost);
            }
            try_one(runner, experiment, finding).await;
        }
    }
}

/// Two summaries as one sentence. Each starts with a verb.
fn and_then(first: &str, second: &str) -> String {
    let mut second = second.to_owned();
    second.get_mut(..1).map(str::make_ascii_lowercase);
    format!("{}; also {second}", first.trim_end_matches('.'))
}

async fn try_one(runner: &mut Runner<'_>, experiment: Experiment, target: &Finding) {
    let idea = experiment.trial.clone();
    let Some(attempt) = runner.try_new(experiment).await else {
        return;
    };
    let index = attempt.index;
    if attempt.result == TrialResult::Started {
        let probed = target
            .evidence
            .iter()
            .any(|seen| seen.source.starts_with("probe:"));
        let agreed = probed && target.certainty == Certainty::Certain && idea.uncovered.is_empty();
        let support = if agreed {
            Support::RuleAndProbe
        } else {
            Support::Rule
        };
        return proof::prove(runner, index, support).await;
    }
    let Some(mut diagnosis) = runner.diagnose(attempt).await else {
        return;
    };
    let persists =
        |finding: &Finding| finding.severity == Severity::Error && finding.title == target.title;
    let is_gone = !diagnosis.findings.iter().any(persists);
    diagnosis
        .findings
        .retain(|finding| finding.certainty != Certainty::Guess);
    if let Some(next) = diagnosis.root_cause().filter(|_| is_gone) {
        runner.trials[index]
            .note
            .push_str(&format!("; then: {}", next.title));
        if idea.uncovered.len() < MOST_HIDDEN {
            Box::pin(try_after(runner, &diagnosis.findings[..1], Some(&idea))).await;
        }
    }
}
