//! The fix that a screen or a selection stands for.

use super::page::Target;
use crate::case::{Fix, FixTrial, Trial};
use crate::report::Report;

/// The fix that the verdict offers: the cause's first, or else a cure that the search found.
pub(super) fn main_fix(report: &Report) -> Option<Target> {
    let cause = report.diagnosis.root_cause();
    let first = cause.and_then(|cause| cause.fixes.first());
    let proven = first.is_some_and(|first| first.trial == FixTrial::Cured);
    let cure = report.case.trials.iter().position(|trial| trial.cured);
    match cure {
        Some(trial) if !proven => Some(Target::Trial(trial)),
        _ => first.map(|_| Target::Fix { finding: 0, fix: 0 }),
    }
}

/// The fix that a selection stands for. Its change includes every other that its cure needed.
pub(super) fn fix_at(report: &Report, target: Target) -> Option<Fix> {
    let trials = &report.case.trials;
    let (finding, fix) = match target {
        Target::Fix { finding, fix } => (finding, fix),
        Target::Finding(finding) | Target::Evidence { finding, .. } => (finding, 0),
        Target::Trial(index) => return trials.get(index).map(fix_of_trial),
        Target::Setting(_) | Target::Entry(_) => return None,
    };
    let finding = report.diagnosis.findings.get(finding)?;
    let mut fix = finding.fixes.get(fix)?.clone();
    let is_its_cure = |trial: &&Trial| trial.cured && Some(&trial.rerun) == fix.rerun.as_ref();
    if let Some(cure) = trials.iter().find(is_its_cure) {
        fix.change = Some(cure.change.clone());
    }
    Some(fix)
}

fn fix_of_trial(trial: &Trial) -> Fix {
    let filled = |text: String| Some(text).filter(|text| !text.is_empty());
    Fix {
        summary: trial.summary.clone(),
        command: filled(crate::command::describe(&trial.change)),
        trial: match trial.cured {
            true => FixTrial::Cured,
            false => FixTrial::Failed,
        },
        trial_note: filled(trial.note.clone()),
        rerun: filled(trial.rerun.clone()),
        change: Some(trial.change.clone()),
        ..Fix::default()
    }
}
