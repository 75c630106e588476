//! Aligned columns that wrap within themselves, so that nothing is lost on a narrow page.

use itertools::Itertools;
use ratatui::text::Span;

use super::{Page, Target, span};
use crate::tui::theme::{self, Mark};

const GAP: usize = 2;
/// A narrower column cannot be read.
const NARROWEST: usize = 6;

/// The text of one cell.
pub(in crate::tui) type Cell = Span<'static>;

/// A plain cell.
pub(in crate::tui) fn cell(text: impl AsRef<str>) -> Cell {
    span(text, theme::PLAIN)
}

/// A cell with a mark, in the mark's style.
pub(in crate::tui) fn marked_cell(mark: Mark, text: impl AsRef<str>) -> Cell {
    span(format!("{} {}", mark.sign, text.as_ref()), mark.style)
}

impl Page {
    /// Pages side by side.
    pub(in crate::tui) fn append_across(&mut self, pages: impl Iterator<Item = Self>, gap: usize) {
        let row = pages.reduce(|left, right| left.beside(right, gap));
        self.append(row.unwrap_or_default());
    }
    /// A table, without the columns that are empty. Nothing if it has no rows.
    pub(in crate::tui) fn table(&mut self, head: &[&str], rows: &[Vec<Cell>]) {
        self.table_of(head, rows, |_| None);
    }

    /// A table whose rows can be selected.
    pub(in crate::tui) fn table_of(
        &mut self,
        head: &[&str],
        rows: &[Vec<Cell>],
        target: impl Fn(usize) -> Option<Target>,
    ) {
        let widths = fit(natural_widths(head, rows), self.width);
        if !rows.is_empty() && head.iter().any(|title| !title.is_empty()) {
            let head: Vec<_> = head.iter().map(|title| span(title, theme::QUIET)).collect();
            self.table_row(&head, widths.as_deref());
        }
        for (index, row) in rows.iter().enumerate() {
            self.item(target(index), |page| page.table_row(row, widths.as_deref()));
        }
    }

    fn table_row(&mut self, cells: &[Cell], widths: Option<&[usize]>) {
        let Some(widths) = widths else {
            return self.plain(cells.iter().join("  "));
        };
        let shown = cells.iter().zip(widths).filter(|(_, width)| **width > 0);
        let columns = shown.map(|(cell, &width)| {
            let mut column = Self::new(width);
            column.text(&cell.content, cell.style);
            column
        });
        self.append_across(columns, GAP);
    }
}

fn natural_widths(head: &[&str], rows: &[Vec<Cell>]) -> Vec<usize> {
    let widths = head.iter().enumerate().map(|(column, title)| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        match cells.map(Span::width).max() {
            None | Some(0) => 0,
            Some(widest) => widest.max(title.len()),
        }
    });
    widths.collect()
}

/// Narrows the widest columns until all fit, if they can.
fn fit(widths: Vec<usize>, room: usize) -> Option<Vec<usize>> {
    let shown = widths.iter().filter(|&&width| width > 0).count();
    let gaps = shown.saturating_sub(1) * GAP;
    let total = |most: usize| gaps + widths.iter().map(|&width| width.min(most)).sum::<usize>();
    let most = (NARROWEST..=room).rev().find(|&most| total(most) <= room)?;
    Some(widths.into_iter().map(|width| width.min(most)).collect())
}
