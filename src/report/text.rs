//! A ticket as plain text, for a terminal or a mail.

use textwrap::{Options, WordSeparator, WordSplitter};
use unicode_width::UnicodeWidthStr;

use super::escape::ci_safe;
use super::ticket::{Block, Diagnostic, Kind, Row, Ticket};

const WIDTH: usize = 78;

/// A longer cell pushes the rest of its own row to the right, and leaves the others alone.
const WIDEST_COLUMN: usize = 44;

pub(super) fn render(ticket: &Ticket) -> String {
    let mut lines = Vec::new();
    for diagnostic in &ticket.diagnostics {
        lines.extend(diagnostic_lines(diagnostic, diagnostic.rows.0.len()));
        lines.push(String::new());
    }
    for section in &ticket.sections {
        lines.push(section.title.clone());
        for block in &section.blocks {
            lines.extend(match block {
                Block::Rows(rows) => row_lines(&rows.0),
                Block::Table(head, rows) => table(head, rows),
                Block::Listing(listing) => listing.iter().map(|line| format!("  {line}")).collect(),
                Block::Note(note) => wrap(note, "  ", "  "),
            });
            lines.push(String::new());
        }
    }
    lines.extend(wrap(&ticket.footer, "", ""));
    finish(&lines)
}

/// A finding with its evidence and its first fix.
pub(super) fn brief(diagnostic: &Diagnostic) -> String {
    finish(&diagnostic_lines(diagnostic, diagnostic.brief))
}

/// Joins lines into a text that is safe to print under CI.
pub(crate) fn finish(lines: &[String]) -> String {
    let lines = lines.iter().flat_map(|line| [line.trim_end(), "\n"]);
    ci_safe(&lines.collect::<String>())
}

fn diagnostic_lines(diagnostic: &Diagnostic, rows: usize) -> Vec<String> {
    let mut headline = format!("{}: {}", diagnostic.level, diagnostic.title);
    if let Some(id) = &diagnostic.id {
        let gap = WIDTH.saturating_sub(headline.width() + id.width() + 2);
        headline += &format!("{}[{id}]", " ".repeat(gap.max(2)));
    }
    let mut lines = vec![headline];
    let all = &diagnostic.rows.0;
    lines.extend(row_lines(all.get(..rows).unwrap_or(all)));
    lines
}

fn row_lines(rows: &[Row]) -> Vec<String> {
    let width = rows.iter().map(|row| row.label.len()).max().unwrap_or(0);
    let indent = " ".repeat(width + 4);
    let lines = rows.iter().flat_map(|row| {
        let label = format!("  {:width$}  ", row.label);
        match row.kind {
            Kind::Prose => wrap(&row.text, &label, &indent),
            Kind::Quote | Kind::Command => vec![label + &row.text],
        }
    });
    lines.collect()
}

/// Wraps at spaces only, so that paths and options stay whole.
pub(crate) fn wrap(text: &str, first: &str, later: &str) -> Vec<String> {
    let options = Options::new(WIDTH)
        .initial_indent(first)
        .subsequent_indent(later)
        .break_words(false)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation);
    let lines = textwrap::wrap(text, options);
    lines.into_iter().map(String::from).collect()
}

/// Aligned columns, without those that are empty.
pub(crate) fn table(head: &[&str], rows: &[Vec<String>]) -> Vec<String> {
    let head: Vec<_> = head.iter().map(|name| name.to_uppercase()).collect();
    let widths = head.iter().enumerate().map(|(column, name)| {
        let widths = || rows.iter().filter_map(|row| Some(row.get(column)?.width()));
        let widest = widths().filter(|width| *width <= WIDEST_COLUMN).max();
        widths()
            .any(|width| width > 0)
            .then(|| widest.unwrap_or(0).max(name.len()))
    });
    let widths: Vec<_> = widths.collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).filter_map(|(cell, width)| {
            let padding = " ".repeat((*width)?.saturating_sub(cell.width()));
            Some(format!("  {cell}{padding}"))
        });
        cells.collect()
    };
    std::iter::once(&head).chain(rows).map(line).collect()
}
