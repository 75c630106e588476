//! The verdict and the other findings: what failed, the evidence, and what to do.

use super::{Block, Diagnostic, Rows, Section, words};
use crate::case::{
    CaseKind, Certainty, Evidence, Finding, Fix, FixTrial, Outcome, Run, Severity, Who,
};
use crate::report::escape::clip;
use crate::report::{MASK, Report};

/// The pieces of evidence before the fix, which must be within the first ten lines.
const FIRST_EVIDENCE: usize = 3;

/// At most `most` diagnostics, and a section that lists the findings beyond them.
pub(super) fn diagnostics(report: &Report, most: usize) -> (Vec<Diagnostic>, Section) {
    let diagnosis = &report.diagnosis;
    let cause = diagnosis.root_cause();
    let mut diagnostics = vec![match cause {
        Some(cause) => finding(report, cause, true),
        None => without_cause(report),
    }];
    let mut others = report.other_findings().map(|(_, other)| other);
    let shown = others.by_ref().take(most.saturating_sub(1));
    diagnostics.extend(shown.map(|other| finding(report, other, false)));
    let rest = others.map(|it| vec![it.severity.to_string(), it.id.clone(), it.title.clone()]);
    let rest = Block::Table(&["severity", "rule", "finding"], rest.collect());
    let rest = Section::new("More findings, in brief", vec![rest]);
    (diagnostics, rest)
}

fn finding(report: &Report, finding: &Finding, is_verdict: bool) -> Diagnostic {
    let mut rows = Rows::default();
    if is_verdict {
        add_job(&mut rows, report);
    }
    let mut evidence = finding.evidence.iter().map(cite);
    let suspicious = report.diagnosis.suspicious.iter();
    let suspicious = suspicious.filter(|line| is_verdict && !finding.evidence.contains(line));
    let mut suspicious = suspicious.map(cite);
    // What a guess cites is generic, so the lines that it does not explain tell more.
    let (cited, unexplained) = match finding.certainty {
        Certainty::Guess => (1, FIRST_EVIDENCE - 1),
        _ => (FIRST_EVIDENCE, 0),
    };
    rows.quote("evidence", evidence.by_ref().take(cited));
    rows.quote("suspicious", suspicious.by_ref().take(unexplained));
    let mut fixes = finding.fixes.iter();
    match fixes.next() {
        Some(fix) => add_fix(&mut rows, "fix", fix, report),
        None => rows.prose("fix", is_verdict.then(|| no_fix(report, ""))),
    }
    rows.prose("sure?", doubt(finding.certainty));
    rows.command("confirm", &finding.confirm);
    let brief = rows.0.len();

    let paragraphs = finding.explanation.split("\n\n");
    rows.prose("why", paragraphs.map(|text| text.replace('\n', " ")));
    rows.quote("nodes", &finding.hosts);
    if is_verdict {
        let owner = words::owner(Some(finding), report.help_desk.as_deref());
        rows.say("for", owner);
    }
    fixes.for_each(|fix| add_fix(&mut rows, "or", fix, report));
    rows.quote("also seen", evidence);
    rows.quote("suspicious", suspicious);
    if is_verdict {
        add_history(&mut rows, report);
    }
    rows.list("explains", &finding.consequences);
    rows.quote("see", &finding.references);
    let title = match finding.certainty {
        Certainty::Certain => finding.title.clone(),
        unsure => format!("{} ({unsure})", finding.title),
    };
    Diagnostic {
        level: finding.severity.name(),
        title,
        id: Some(finding.id.clone()),
        rows,
        brief,
    }
}

fn add_job(rows: &mut Rows, report: &Report) {
    rows.say("job", words::outcome(report));
    if let Some(run) = &report.case.run {
        rows.command("run with", &run.changed_with);
    }
    if let Some(job) = &report.case.batch {
        rows.say("array", words::tasks(&job.array));
        // Without its output, a verdict on a job rests on little.
        let unread = job.started.is_some() && report.case.output.sources.is_empty();
        rows.prose("no output", job.gaps.last().filter(|_| unread));
    }
}

fn doubt(certainty: Certainty) -> Option<&'static str> {
    match certainty {
        Certainty::Certain => None,
        Certainty::Likely => Some("Likely, not certain: a few causes fit this evidence."),
        Certainty::Guess => Some("A guess: the evidence shows where it failed, and not why."),
    }
}

fn cite(evidence: &Evidence) -> String {
    format!("{}: {}", evidence.source, clip(&evidence.text, 400))
}

fn add_fix(rows: &mut Rows, label: &'static str, fix: &Fix, report: &Report) {
    let who = match fix.who {
        Who::User => "",
        Who::Admin => "(administrator) ",
    };
    rows.say(label, format!("{who}{}", fix.summary));
    rows.command("", &fix.command);
    let note = fix.trial_note.as_deref();
    let can_be_tried = fix.change.is_some()
        && report.case.kind != CaseKind::Log
        && report.diagnosis.outcome.start_up_failed();
    match fix.trial {
        FixTrial::Cured => rows.say("verified", note.unwrap_or("it cured a trial run")),
        FixTrial::Failed => rows.say("tried", words::list(["did not cure", note.unwrap_or("")])),
        FixTrial::Untried if note.is_some() => rows.prose("not tried", note),
        FixTrial::Untried if can_be_tried && label == "fix" && report.case.trials.is_empty() => {
            rows.say("not tried", "mpi-doctor --verify tries it");
        }
        FixTrial::Untried => {}
    }
    if let Some(rerun) = fix.rerun.as_ref().filter(|_| fix.trial != FixTrial::Failed) {
        rows.command("rerun", [rerun]);
        if report.saved.is_some() {
            rows.say(
                "",
                "This line comes from the saved report. Read it before you run it.",
            );
        }
        if rerun.contains(MASK) {
            rows.say("", "Put your own value back where a secret is masked.");
        }
    }
    rows.prose("cost", &fix.cost);
    rows.prose("keep it", &fix.keep);
}

/// The verdict on a healthy job, or on one that no rule explains.
fn without_cause(report: &Report) -> Diagnostic {
    let diagnosis = &report.diagnosis;
    let title = words::without_cause(diagnosis.outcome);
    let level = match diagnosis.outcome {
        Outcome::Ok => "ok",
        Outcome::Pending | Outcome::Running => "note",
        Outcome::Unknown => "unknown",
        _ => "error",
    };
    let mut rows = Rows::default();
    add_job(&mut rows, report);
    let mut suspicious = diagnosis.suspicious.iter().map(cite);
    let failed = level == "error";
    if failed && diagnosis.suspicious.is_empty() {
        rows.say("evidence", "No line of the output looks like an error.");
    }
    rows.quote("suspicious", suspicious.by_ref().take(FIRST_EVIDENCE));
    if diagnosis.outcome == Outcome::Ok {
        rows.list("stack", words::stack(&diagnosis.stack));
    }
    add_next_step(&mut rows, report);
    let risks = diagnosis.findings.iter();
    let risks = risks.filter(|risk| risk.severity < Severity::Note);
    let titles = risks.take(FIRST_EVIDENCE).map(|risk| &risk.title);
    rows.prose("warning", titles);
    let brief = rows.0.len();
    rows.quote("also seen", suspicious);
    if failed {
        rows.say("for", words::owner(None, report.help_desk.as_deref()));
    }
    add_history(&mut rows, report);
    Diagnostic {
        level,
        title: title.into(),
        id: None,
        rows,
        brief,
    }
}

/// Says that the verdict has no fix, without denying the fixes of the findings below it.
fn no_fix(report: &Report, next_step: &str) -> String {
    let others = match report.other_findings().any(|(_, it)| !it.fixes.is_empty()) {
        true => " for a failure; the fixes below are for the other findings",
        false => "",
    };
    format!("None is known{others}.{next_step}")
}

fn add_next_step(rows: &mut Rows, report: &Report) {
    let case = &report.case;
    let cure = case.trials.iter().find(|trial| trial.cured);
    match (report.diagnosis.outcome, cure) {
        (Outcome::Ok, _) => rows.say("fix", "None is needed for the job to start."),
        (_, Some(cure)) => {
            let fix = Fix {
                summary: cure.summary.clone(),
                trial: FixTrial::Cured,
                trial_note: Some(cure.note.clone()),
                rerun: Some(cure.rerun.clone()),
                ..Fix::default()
            };
            add_fix(rows, "fix", &fix, report);
        }
        (Outcome::Pending | Outcome::Running, _) => {}
        (Outcome::Unknown, _) if case.batch.as_ref().is_some_and(|job| !job.failed()) => {
            rows.say("fix", "None is known to be needed.");
        }
        _ if case.kind == CaseKind::Log && case.batch.is_none() => {
            rows.say("fix", no_fix(report, " A live run shows more than a log:"));
            rows.command("", ["mpi-doctor --verify -- YOUR COMMAND"]);
        }
        (outcome, _) if outcome.start_up_failed() && case.trials.is_empty() => {
            rows.say(
                "fix",
                no_fix(report, " mpi-doctor --verify searches for one."),
            );
        }
        (Outcome::Unknown, _) if case.run.as_ref().is_some_and(Run::cancelled) => {
            rows.say("fix", "None is known to be needed: the job was cancelled.");
        }
        (Outcome::FailedLater, _) => {
            rows.say(
                "fix",
                no_fix(report, " Look at the program and its input first."),
            );
        }
        _ => rows.say("fix", no_fix(report, " Send this report to support.")),
    }
}

/// Says so if the rules of the day on which the report was saved found another cause.
fn add_history(rows: &mut Rows, report: &Report) {
    let today = report.diagnosis.root_cause().map(|cause| &cause.id);
    if let Some(saved) = &report.saved
        && saved.cause.as_ref() != today
    {
        let then = saved.cause.as_deref().unwrap_or("no cause");
        rows.say("changed", format!("When saved, this report named {then}."));
    }
}
