//! A ticket as one HTML file, which runs no script and loads nothing.

use itertools::Itertools;

use super::text::finish;
use super::ticket::{Block, Diagnostic, Kind, Row, Ticket};

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;

pub(super) fn render(ticket: &Ticket) -> String {
    let title = ticket.diagnostics.first().map_or("", |it| &it.title);
    let mut lines = vec![
        HEAD.into(),
        tag("title", &format!("mpi-doctor: {title}")),
        format!("<style>\n{}</style>", include_str!("ticket.css")),
    ];
    for (at, one) in ticket.diagnostics.iter().enumerate() {
        lines.push(diagnostic(one, if at == 0 { "h1" } else { "h2" }));
    }
    for section in &ticket.sections {
        lines.push(format!("<section>{}", tag("h2", &section.title)));
        lines.extend(section.blocks.iter().map(|block| match block {
            Block::Rows(all) => rows(&all.0),
            Block::Table(head, all) => table(head, all),
            Block::Listing(listing) => tag("pre", &listing.join("\n")),
            Block::Note(note) => tag("p", note),
        }));
        lines.push("</section>".into());
    }
    lines.extend([tag("footer", &ticket.footer), "</html>".into()]);
    finish(&lines)
}

fn diagnostic(diagnostic: &Diagnostic, heading: &str) -> String {
    let (level, title) = (diagnostic.level, escape(&diagnostic.title));
    let id = diagnostic.id.iter().map(|id| tag("small", id)).join("");
    let headline =
        format!(r#"<{heading}><span class="level">{level}:</span> {title} {id}</{heading}>"#);
    let rows = rows(&diagnostic.rows.0);
    format!("<article class=\"{level}\">{headline}\n{rows}</article>")
}

fn rows(rows: &[Row]) -> String {
    let row = |row: &Row| {
        let label = (!row.label.is_empty()).then(|| tag("dt", row.label));
        let value = match row.kind {
            Kind::Prose => escape(&row.text),
            Kind::Quote => tag("code", &row.text),
            Kind::Command => tag("pre", &row.text),
        };
        format!("{}<dd>{value}</dd>\n", label.unwrap_or_default())
    };
    format!("<dl>\n{}</dl>", rows.iter().map(row).collect::<String>())
}

fn table(head: &[&str], rows: &[Vec<String>]) -> String {
    let head = head.iter().map(|name| tag("th", name)).join("");
    let mut lines = format!("<tr>{head}</tr>\n");
    for row in rows {
        let cells = row.iter().map(|cell| tag("td", cell)).join("");
        lines += &format!("<tr>{cells}</tr>\n");
    }
    format!("<div class=\"table\"><table>\n{lines}</table></div>")
}

fn tag(name: &str, text: &str) -> String {
    format!("<{name}>{}</{name}>", escape(text))
}

/// For the content of an element. No text of a job goes into an attribute.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
