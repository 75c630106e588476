//! Every finding, one of them unfolded, with its evidence and all its fixes.

use super::{Layout, finding, output};
use crate::case::Finding;
use crate::report::{Report, words};
use crate::tui::model::Model;
use crate::tui::page::{Page, Target};
use crate::tui::theme;

/// The most rows for one piece of evidence. The output pane has it whole.
const EVIDENCE_ROWS: usize = 6;

pub(super) fn page(model: &Model, report: &Report, layout: Layout) -> Page {
    let diagnosis = &report.diagnosis;
    let (mut page, mut side) = Page::columns(layout.width);
    if diagnosis.findings.is_empty() {
        page.plain("No rule found anything to report.");
    }
    let mut unfolded_at = 0;
    for (index, found) in diagnosis.findings.iter().enumerate() {
        let unfolded = layout.unfolded == Some(index);
        if unfolded {
            page.gap();
            unfolded_at = page.height();
        }
        let title = format!("{}: {}", found.severity, found.title);
        page.item(Target::Finding(index), |page| {
            page.marked(finding::mark(found), title, theme::STRONG)
        });
        if unfolded {
            page.indented(|page| add_details(page, model, report, index, found));
            page.gap();
        }
    }
    if !diagnosis.suspicious.is_empty() {
        page.heading("Lines worth a look");
        finding::add_evidence(&mut page, 0, &diagnosis.suspicious, EVIDENCE_ROWS);
    }
    if let Some((side, line)) = side.as_mut().zip(line_of_interest(report, layout)) {
        side.grow_to(unfolded_at);
        side.heading("In the output");
        let rows = layout.height.saturating_sub(1);
        output::add_context(side, &report.case.output, line, rows);
    }
    page.with_side(side)
}

/// The line of the selected evidence, or else of the unfolded finding's first.
fn line_of_interest(report: &Report, layout: Layout) -> Option<usize> {
    if let Some(Target::Evidence { line, .. }) = layout.selected {
        return Some(line);
    }
    let findings = &report.diagnosis.findings;
    findings.get(layout.unfolded?)?.first_line()
}

fn add_details(page: &mut Page, model: &Model, report: &Report, index: usize, found: &Finding) {
    finding::add_background(page, found, report);
    finding::add_certainty(page, found);
    page.gap();
    page.labelled("Evidence", |page| {
        finding::add_evidence(page, index, &found.evidence, EVIDENCE_ROWS)
    });
    for (number, fix) in found.fixes.iter().enumerate() {
        page.gap();
        let label = if number == 0 { "Fix" } else { "Or" };
        let target = Target::Fix {
            finding: index,
            fix: number,
        };
        finding::add_fix(page, label, fix, target, model);
        finding::add_rerun(page, fix, report);
        finding::add_cost(page, fix);
        finding::add_keep(page, fix);
    }
    page.gap();
    page.field("Rule", format!("{} ({})", found.id, found.category));
    page.field("Explains", words::list(&found.consequences));
    page.labelled("See", |page| page.texts(&found.references, theme::PLAIN));
}
