//! A batch job's script with its guilty line and its launch, and the fix as a diff.

use crate::report::Report;
use crate::report::ticket::script::{self, Role, ScriptLine};
use crate::tui::page::{Page, sign, span};
use crate::tui::theme;

/// A script may have data after its commands.
const MOST_LINES: usize = 2000;

pub(super) fn page(report: &Report, width: usize) -> Page {
    let mut page = Page::new(width);
    let Some(script) = report.case.script() else {
        return page;
    };
    let lines = script::lines(report, script);
    page.heading(script.path.as_deref().unwrap_or("The job's script"));
    for line in &lines {
        let place = script.place(line.number);
        match line.role {
            Some(Role::Guilty) => {
                page.note(theme::FAILURE, place + ": the fix changes what this sets")
            }
            Some(Role::Launch) => page.note(theme::BUSY, place + ": the launch"),
            None => {}
        }
    }
    let note = script::replay_note(script);
    page.texts(Some(note).filter(|note| !note.is_empty()), theme::QUIET);
    page.gap();
    let digits = lines.len().to_string().len();
    for line in lines.iter().take(MOST_LINES) {
        add_line(&mut page, line, digits);
    }
    if lines.len() > MOST_LINES {
        page.quiet("The JSON report has the rest.");
    }
    if let Some((summary, diff)) = script::diff(report) {
        page.heading(format!("The fix as a diff: {summary}"));
        for (index, line) in diff.lines().enumerate() {
            let style = match line.chars().next() {
                _ if index < 2 => theme::QUIET,
                Some('+') => theme::GOOD,
                Some('-') => theme::BAD,
                Some('@') => theme::QUIET,
                _ => theme::PLAIN,
            };
            page.text(line.replace('\t', "    "), style);
        }
    }
    page
}

fn add_line(page: &mut Page, line: &ScriptLine, digits: usize) {
    let (mark, style) = match line.role {
        Some(Role::Guilty) => (sign(theme::FAILURE), theme::BAD.patch(theme::STRONG)),
        Some(Role::Launch) => (sign(theme::BUSY), theme::STRONG),
        None => (span("  ", theme::PLAIN), theme::PLAIN),
    };
    let number = span(format!("{:digits$}  ", line.number), theme::QUIET);
    page.hang(mark, |page| {
        page.hang(number, |page| match line.text.trim() {
            "" => page.row([]),
            _ => page.text(&line.text, style),
        });
    });
}
