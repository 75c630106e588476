//! A ticket as GitHub's Markdown. Whatever comes from the job is escaped, or is code.

use itertools::Itertools;

use super::text::finish;
use super::ticket::{Block, Diagnostic, Kind, Row, Ticket};

pub(super) fn render(ticket: &Ticket) -> String {
    let mut lines = Vec::new();
    for (at, diagnostic) in ticket.diagnostics.iter().enumerate() {
        let level = if at == 0 { "##" } else { "###" };
        lines.push(format!("{level} {}", headline(diagnostic)));
        lines.extend(rows(&diagnostic.rows.0));
        lines.push(String::new());
    }
    for section in &ticket.sections {
        lines.extend([format!("### {}", escape(&section.title)), String::new()]);
        for block in &section.blocks {
            lines.extend(match block {
                Block::Rows(all) => rows(&all.0),
                Block::Table(head, all) => table(head, all),
                Block::Listing(listing) => fenced(listing),
                Block::Note(note) => vec![escape(note)],
            });
            lines.push(String::new());
        }
    }
    lines.push(escape(&ticket.footer));
    finish(&lines)
}

fn headline(diagnostic: &Diagnostic) -> String {
    let headline = format!("{}: {}", diagnostic.level, escape(&diagnostic.title));
    let id = diagnostic.id.as_ref().map(|id| format!(" ({})", code(id)));
    headline + &id.unwrap_or_default()
}

fn rows(rows: &[Row]) -> Vec<String> {
    let line = |row: &Row| {
        let value = match row.kind {
            Kind::Prose => escape(&row.text),
            Kind::Quote | Kind::Command => code(&row.text),
        };
        match row.label {
            "" => format!("  - {value}"),
            label => format!("- **{label}** {value}"),
        }
    };
    rows.iter().map(line).collect()
}

pub(crate) fn table(head: &[&str], rows: &[Vec<String>]) -> Vec<String> {
    let head = [head.join(" | "), vec!["---"; head.len()].join(" | ")];
    let cells = |row: &Vec<String>| row.iter().map(|cell| escape(cell)).join(" | ");
    let lines = head.into_iter().chain(rows.iter().map(cells));
    lines.map(|line| format!("| {line} |")).collect()
}

/// One line as plain text: no markup, link, mention or reference to an issue.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for word in text.trim().split_inclusive(' ') {
        // GitHub makes links of these even when they are escaped.
        let links = word.contains(['@', '#']) || word.contains("://") || word.contains("www.");
        if links && !word.contains(['|', '<']) {
            escaped += &code(word.trim_end());
            escaped += if word.ends_with(' ') { " " } else { "" };
            continue;
        }
        let mut previous = ' ';
        for c in word.chars() {
            let is_marker = "-+=".contains(c) || ".)".contains(c) && word.trim_end().ends_with(c);
            let starts_block = is_marker && escaped.bytes().all(|byte| byte.is_ascii_digit());
            match c {
                '<' => escaped += "&lt;",
                '_' if previous.is_alphanumeric() && !word.contains("__") => escaped.push(c),
                '@' | '#' | ':' | '.' if links => escaped += &format!("{c}&#8288;"),
                _ if starts_block || r"\`*_[]>|&~$!#".contains(c) => escaped.extend(['\\', c]),
                _ => escaped.push(c),
            }
            previous = c;
        }
    }
    escaped
}

/// More backticks than any run of them in the text.
fn backticks(text: &str, fewest: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(fewest.max(longest + 1))
}

fn code(text: &str) -> String {
    let ticks = backticks(text, 1);
    let pad = if text.contains('`') { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

pub(crate) fn fenced(lines: &[String]) -> Vec<String> {
    let fence = backticks(&lines.join("\n"), 3);
    [&[format!("{fence}text")], lines, &[fence]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_is_escaped_and_names_stay_readable() {
        assert_eq!(escape("UCX_TLS=rc on n1."), "UCX_TLS=rc on n1.");
        assert_eq!(
            escape("1. _a_ <b> ![c](d) x|y"),
            r"1\. \_a_ &lt;b\> \!\[c\](d) x\|y"
        );
        assert_eq!(escape("ask @all in #1"), "ask `@all` in `#1`");
        assert_eq!(code("a `` b"), "``` a `` b ```");
    }
}
