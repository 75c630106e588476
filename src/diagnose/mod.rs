//! Match rules against a case, and rank cause above consequence. Reads nothing else.

mod backtrace;
mod batch;
mod changes;
mod context;
mod corpus;
mod facts;
mod keep;
mod launch_state;
mod matcher;
mod mentions;
mod outcome;
mod own_error;
mod probed_lines;
mod progress;
mod providers;
mod ranking;
mod samples;
mod settings;
mod signs;
mod stack;
mod suspicious;
#[cfg(test)]
mod tests;
mod trials;
mod wording;
mod world;

pub(crate) use facts::definitions as fact_definitions;
pub(crate) use samples::check_rule;
pub(crate) use suspicious::{is_boilerplate, suspicion_rank};

use crate::case::{BatchJob, Case, CaseKind, Certainty, Diagnosis, Outcome};
use crate::knowledge::{Knowledge, RuleSeverity};
use context::Context;
use ranking::Entry;

/// The conclusions that the rules draw from a case.
pub(crate) fn diagnose(case: &Case, knowledge: &Knowledge) -> Diagnosis {
    examine(case, knowledge).diagnosis
}

/// A diagnosis, with what a rule's author wants to know of it.
struct Examined {
    diagnosis: Diagnosis,
    /// Every rule that fired, with the positions of its matches that hold.
    fired: Vec<(String, Vec<usize>)>,
    /// Templates and conditions that failed, with their rules' ids.
    errors: Vec<(String, String)>,
}

fn examine(case: &Case, knowledge: &Knowledge) -> Examined {
    let lines = &*probed_lines::after_output(case);
    let corpus = corpus::Corpus::new(lines);
    let texts = corpus.views.iter().map(|view| view.text.as_str());
    let candidates = knowledge.index.candidates(texts);
    let from_text = stack::Known::from_text(&corpus.main().text, &candidates);
    let contexts = contexts(case, &from_text);
    let facts = match case.kind {
        CaseKind::Log if case.batch.is_none() => Vec::new(),
        _ => facts::compute(case),
    };
    // The debug log tells why each rule does not fire, so none is passed over then.
    let rules = match facts.is_empty() && !tracing::enabled!(tracing::Level::DEBUG) {
        true => candidates.rules(&knowledge.rules),
        false => knowledge.rules.iter().collect(),
    };
    let progress = progress::Progress::read(lines, corpus.main());
    let signs = signs::Signs::read(case, &progress);
    let matcher = matcher::Matcher {
        case,
        lines,
        corpus: &corpus,
        candidates,
        facts: &facts,
        signs: &signs,
        contexts: &contexts,
        mentions: Default::default(),
    };
    let (mut errors, mut failed) = (Vec::new(), Vec::new());
    let hits = matcher.fire(&rules, &knowledge.silenced, &mut errors);
    let mut entries: Vec<_> = hits.into_iter().map(Entry::new).collect();
    let fired = entries
        .iter()
        .map(|entry| {
            (
                entry.hit.rule.id.clone(),
                entry.hit.held_positions(knowledge),
            )
        })
        .collect();

    // What a rule explains as harmless must not decide the outcome.
    ranking::fold_superseded(&mut entries, |by| {
        by.hit.rule.file.severity >= RuleSeverity::Warning
    });
    let outcome = match &case.batch {
        Some(job) => batch::judge(
            job,
            case.run.as_ref(),
            &mut entries,
            &progress,
            &signs.world,
        ),
        None => outcome::judge(case.run.as_ref(), &mut entries, &progress, &signs.world),
    };
    let mut diagnosis = Diagnosis {
        outcome,
        stack: contexts
            .first()
            .map(|context| context.known.stack())
            .unwrap_or_default(),
        ..Diagnosis::default()
    };
    for entry in ranking::rank(entries, outcome) {
        let finding = wording::finding(entry, case, &signs, &mut failed);
        errors.extend(failed.drain(..).map(|error| (finding.id.clone(), error)));
        tracing::debug!(finding.id, %finding.severity, ?finding.consequences, "reported");
        diagnosis.findings.push(finding);
    }
    diagnosis
        .findings
        .extend(wording::broken_rules(&errors, knowledge));
    trials::apply(case, &mut diagnosis.findings);
    providers::name(case, &mut diagnosis.findings);
    let explained = diagnosis
        .root_cause()
        .is_some_and(|root| root.certainty == Certainty::Certain);
    if outcome != Outcome::Ok && !explained {
        let undecided = [Outcome::Unknown, Outcome::Running].contains(&outcome);
        let failed =
            !undecided || progress.died() || case.batch.as_ref().is_some_and(BatchJob::failed);
        diagnosis.suspicious = suspicious::lines(&case.output, &diagnosis.findings, failed);
    }
    Examined {
        diagnosis,
        fired,
        errors,
    }
}

/// One context for each group of nodes, or else one for the case as a whole.
fn contexts(case: &Case, from_text: &stack::Known) -> Vec<Context> {
    let nodes = case.nodes.iter().map(|group| Some(&group.node));
    let nodes = nodes.chain(case.nodes.is_empty().then_some(case.launch_node.as_ref()));
    nodes
        .map(|node| Context::new(case, node, from_text))
        .collect()
}
