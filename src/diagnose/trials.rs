//! What trials add to a diagnosis: which fixes cure, which fail, and so which finding is right.

use super::keep;
use crate::case::{
    Case, Certainty, Evidence, Finding, Fix, FixTrial, Purpose, Severity, Trial, TrialResult,
};
use crate::{command, script};

/// The id of the finding for a cure that no rule offers.
const FOUND_BY_TRIAL: &str = "found-by-trial";

/// Marks the fixes, puts a cured finding first, and says where each fix belongs.
pub(super) fn apply(case: &Case, findings: &mut Vec<Finding>) {
    let search = case.search.clone().unwrap_or_default();
    for finding in findings.iter_mut() {
        for fix in &mut finding.fixes {
            mark(fix, &case.trials);
            // Where the fault comes and goes, one failure says as little as one start.
            if search.intermittent {
                fix.trial = FixTrial::Untried;
            }
        }
        let tried = || {
            finding
                .fixes
                .iter()
                .filter(|fix| fix.trial != FixTrial::Untried)
        };
        if tried().next().is_some() && tried().all(|fix| fix.trial == FixTrial::Failed) {
            finding.certainty = finding.certainty.max(Certainty::Likely);
        }
    }
    let is_cured = |finding: &Finding| finding.fixes.iter().any(|fix| fix.trial == FixTrial::Cured);
    if let Some(cure) = case
        .trials
        .iter()
        .find(|trial| trial.cured)
        .filter(|_| !findings.iter().any(is_cured))
    {
        adopt(case, cure, findings);
    }
    findings.sort_by_key(|finding| (finding.severity, !is_cured(finding)));
    if let Some(root) = findings
        .first_mut()
        .filter(|root| root.severity == Severity::Error)
    {
        if search.intermittent {
            root.certainty = root.certainty.max(Certainty::Likely);
            root.explanation += " This fault comes and goes: the same launch both started and failed, so trials cannot prove a fix.";
        } else if search.not_reproduced {
            root.explanation += " Trials, which run none of the program's own code, did not show this fault, so no fix was tried. With --run-main they run that code up to MPI_Init.";
        }
    }
    for finding in findings {
        finding
            .fixes
            .sort_by_key(|fix| (fix.trial != FixTrial::Cured, fix.trial == FixTrial::Failed));
        for fix in &mut finding.fixes {
            fix.keep = fix
                .change
                .as_ref()
                .and_then(|change| keep::advice(case, change));
            // A cure may have taken more than this fix.
            let cure = case
                .trials
                .iter()
                .find(|it| it.cured && Some(&it.fix) == fix.change.as_ref());
            let whole = cure.map(|cure| &cure.change).or(fix.change.as_ref());
            fix.diff = whole.and_then(|change| script::diff(case, change));
            if let Some(reason) = case
                .script()
                .and_then(|script| script.not_replayed.as_ref())
            {
                let note = whole.map(|_| format!("the script was not replayed: {reason}"));
                fix.trial_note = fix.trial_note.take().or(note);
            }
        }
    }
}

fn mark(fix: &mut Fix, trials: &[Trial]) {
    let of_fix = || {
        trials.iter().filter(|trial| {
            trial.purpose != Purpose::Control && Some(&trial.fix) == fix.change.as_ref()
        })
    };
    let Some(trial) = of_fix().find(|trial| trial.cured).or(of_fix().next()) else {
        // If not even the unchanged launch could be tried, that is why this fix was not.
        let refused = trials
            .first()
            .filter(|first| first.result == TrialResult::Refused);
        fix.trial_note = fix
            .change
            .as_ref()
            .and(refused)
            .map(|first| first.note.clone());
        return;
    };
    let mut note = trial.note.clone();
    if trial.built_in {
        note += " (a test program stood in for yours)";
    }
    if trial.cured {
        fix.trial = FixTrial::Cured;
        fix.rerun = Some(trial.rerun.clone());
        fix.cost = trial.cost.clone().or(fix.cost.take());
        if !trial.transports.is_empty() {
            note += &format!(", using {}", trial.transports.join(", "));
        }
        if !trial.uncovered.is_empty() {
            note += &format!(". It also took a fix for: {}", trial.uncovered.join("; "));
            fix.summary.clone_from(&trial.summary);
            fix.command = Some(command::describe(&trial.change));
        }
    } else if ![TrialResult::Refused, TrialResult::Started].contains(&trial.result) {
        fix.trial = FixTrial::Failed;
    }
    fix.trial_note = Some(note);
}

/// Gives a cure from the search to the finding that it fits, or to one of its own.
fn adopt(case: &Case, cure: &Trial, findings: &mut Vec<Finding>) {
    let search = case.search.clone().unwrap_or_default();
    let mut summary = cure.summary.clone();
    summary.get_mut(..1).map(str::make_ascii_uppercase);
    let mut fix = Fix {
        summary,
        command: Some(command::describe(&cure.change)),
        change: Some(cure.fix.clone()),
        ..Fix::default()
    };
    mark(&mut fix, std::slice::from_ref(cure));
    let text = |finding: &Finding| format!("{} {}", finding.title, finding.explanation);
    // Doing without a layer goes around a cause; taking away a guilty setting may show another.
    let fits = |root: &&mut Finding| {
        let agrees = !search.names_cause
            || Some(root.category) == search.category
            || cure
                .change
                .variables()
                .any(|name| text(root).contains(name));
        root.severity == Severity::Error && root.certainty != Certainty::Guess && agrees
    };
    if let Some(root) = findings.first_mut().filter(fits) {
        return root.fixes.push(fix);
    }
    let (guesses, others) = std::mem::take(findings)
        .into_iter()
        .partition(|finding| finding.certainty == Certainty::Guess);
    let guesses: Vec<Finding> = guesses;
    let verdict = match search.names_cause {
        true => "Trials narrowed your settings, library paths, limits and options down to this.",
        false => "That points at this part of the stack, though not at what is wrong in it.",
    };
    *findings = others;
    let explanation =
        format!("The launch fails as it is, and starts with this one change. {verdict}");
    findings.insert(
        0,
        Finding {
            id: FOUND_BY_TRIAL.into(),
            severity: Severity::Error,
            category: search.category.unwrap_or_default(),
            certainty: if search.names_cause {
                Certainty::Certain
            } else {
                Certainty::Likely
            },
            title: format!("The job starts if you {}", cure.summary),
            explanation,
            evidence: vec![Evidence {
                source: "trial".into(),
                text: format!("{}: {}", cure.summary, cure.note),
                line_index: None,
            }],
            fixes: vec![fix],
            owner: if search.names_cause { "user" } else { "site" }.into(),
            consequences: guesses.into_iter().map(|guess| guess.id).collect(),
            ..Finding::default()
        },
    );
}
