//! A section of the ticket, shown in a pane, so that both say the same.

use crate::report::ticket::{Block, Row, Section};
use crate::tui::page::{Page, cell, span};
use crate::tui::theme;

/// Adds a section under its title, unless it is empty.
pub(super) fn add(page: &mut Page, section: &Section) {
    let mut body = Page::new(page.width());
    for block in &section.blocks {
        let mut part = Page::new(page.width());
        add_block(&mut part, block);
        if part.height() > 0 {
            body.gap();
            body.append(part);
        }
    }
    if body.height() > 0 {
        page.heading(&section.title);
        page.append(body);
    }
}

fn add_block(page: &mut Page, block: &Block) {
    match block {
        Block::Rows(rows) => {
            let cells = |row: &Row| vec![span(row.label, theme::QUIET), cell(&row.text)];
            page.table(&["", ""], &Vec::from_iter(rows.0.iter().map(cells)));
        }
        Block::Table(head, rows) => {
            let rows = rows.iter().map(|row| row.iter().map(cell).collect());
            page.table(head, &rows.collect::<Vec<_>>());
        }
        Block::Listing(lines) => page.texts(lines, theme::PLAIN),
        Block::Note(text) if text.is_empty() => {}
        Block::Note(text) => page.plain(text),
    }
}
