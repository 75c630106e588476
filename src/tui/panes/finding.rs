//! The parts of a finding, as the verdict and the list of findings both show them.

use itertools::Itertools;

use crate::case::{Certainty, Evidence, Finding, Fix, FixTrial, Severity, Who};
use crate::report::{Report, words};
use crate::tui::keys::Action;
use crate::tui::model::Model;
use crate::tui::page::{Page, Target, span};
use crate::tui::theme::{self, Mark};

const WIDEST_SOURCE: usize = 19;

pub(super) fn mark(finding: &Finding) -> Mark {
    match finding.severity {
        Severity::Error => theme::FAILURE,
        Severity::Warning => theme::WARNING,
        Severity::Note => theme::NOTE,
    }
}

/// Each piece of evidence with its source, in at most `rows` rows. Those from the output can be
/// selected.
pub(super) fn add_evidence(page: &mut Page, finding: usize, all: &[Evidence], rows: usize) {
    let source = |evidence: &Evidence| short_source(&evidence.source);
    let widths = all.iter().map(|it| source(it).chars().count());
    let width = widths.max().unwrap_or(0);
    for evidence in all {
        let target = evidence
            .line_index
            .map(|line| Target::Evidence { finding, line });
        let lead = span(format!("{:width$}  ", source(evidence)), theme::QUIET);
        // Messages are padded for columns that are not here.
        let text = evidence.text.split_whitespace().join(" ");
        page.item(target, |page| {
            page.hang(lead, |page| page.at_most(rows, |page| page.plain(text)));
        });
    }
}

/// The end of a source's name, which holds the file and the line.
fn short_source(source: &str) -> String {
    match source.chars().count().checked_sub(WIDEST_SOURCE) {
        None | Some(0) => source.into(),
        Some(excess) => format!("…{}", source.chars().skip(excess + 1).format("")),
    }
}

pub(super) fn add_command(page: &mut Page, command: &str) {
    // Options belong on the launcher's line, and are no command by themselves.
    let is_options = command.starts_with('-');
    let lead = span(if is_options { "add " } else { "$ " }, theme::QUIET);
    page.hang(lead, |page| page.texts(command.lines(), theme::STRONG));
}

/// What to do, and whether that is known to work.
pub(super) fn add_fix(page: &mut Page, label: &str, fix: &Fix, target: Target, model: &Model) {
    let who = match fix.who {
        Who::User => "",
        Who::Admin => "For an administrator: ",
    };
    page.item(target, |page| {
        page.labelled(label, |page| {
            page.plain(format!("{who}{}", fix.summary));
            if let Some(command) = &fix.command {
                add_command(page, command);
            }
            if let Some((mark, text)) = trial_state(fix, model) {
                page.marked(mark, text, mark.style);
            }
        });
    });
}

fn trial_state(fix: &Fix, model: &Model) -> Option<(Mark, String)> {
    let (mark, state) = match fix.trial {
        FixTrial::Cured => (theme::SUCCESS, "Verified"),
        FixTrial::Failed => (theme::FAILURE, "Tried, and it did not cure"),
        FixTrial::Untried if fix.trial_note.is_some() => (theme::WAITING, "Not tried"),
        FixTrial::Untried if fix.change.is_some() && model.can_verify() => {
            let key = Action::Verify.key();
            let advice = format!("Not tried yet. Press {key} for a short trial.");
            return Some((theme::WAITING, advice));
        }
        FixTrial::Untried => return None,
    };
    let note = words::labelled(": ", &fix.trial_note);
    Some((mark, format!("{state}{note}")))
}

pub(super) fn add_cost(page: &mut Page, fix: &Fix) {
    page.field("Cost", fix.cost.as_deref().unwrap_or_default());
}

pub(super) fn add_keep(page: &mut Page, fix: &Fix) {
    page.field("Keep it", fix.keep.as_deref().unwrap_or_default());
}

/// The user's whole command with the fix, unless that is known to fail.
pub(super) fn add_rerun(page: &mut Page, fix: &Fix, report: &Report) {
    let Some(rerun) = fix.rerun.as_ref().filter(|_| fix.trial != FixTrial::Failed) else {
        return;
    };
    page.labelled("Run", |page| {
        add_command(page, rerun);
        if report.saved.is_some() {
            let caution = "From the saved report. Read it before you run it.";
            page.note(theme::WARNING, caution);
        }
    });
}

/// How sure the finding is, and the command that would tell.
pub(super) fn add_certainty(page: &mut Page, finding: &Finding) {
    let certainty = match finding.certainty {
        Certainty::Certain => "Certain: the evidence names this cause.",
        Certainty::Likely => "Likely: a few causes fit the evidence.",
        Certainty::Guess => "A guess: the evidence shows where it failed, and not why.",
    };
    page.field("How sure", certainty);
    if let Some(confirm) = &finding.confirm {
        page.labelled("To check", |page| add_command(page, confirm));
    }
}

/// The explanation, and who should hear of it.
pub(super) fn add_background(page: &mut Page, finding: &Finding, report: &Report) {
    page.labelled("Why", |page| {
        let paragraphs = finding.explanation.split("\n\n").map(str::trim);
        for paragraph in paragraphs.filter(|text| !text.is_empty()) {
            page.gap();
            page.plain(paragraph.replace('\n', " "));
        }
    });
    page.field("Nodes", finding.hosts.as_deref().unwrap_or_default());
    if finding.severity != Severity::Note {
        let owner = words::owner(Some(finding), report.help_desk.as_deref());
        page.field("For", owner);
    }
}
