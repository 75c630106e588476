//! Move through a page, and through the parts of it that can be selected.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::{Item, Page, Target, sign};
use crate::tui::bars::{Position, put};
use crate::tui::keys::Move;
use crate::tui::theme;

/// The columns at the left of a page, for the cursor.
pub(in crate::tui) const GUTTER: u16 = 2;

/// A page, and the reader's place in it.
#[derive(Default)]
pub(in crate::tui) struct Scroller {
    page: Page,
    top: usize,
    height: usize,
    selected: usize,
    /// The width for which [`Self::lay_out`] made the page.
    laid_out: Option<usize>,
}

impl Scroller {
    /// The width of a page that is to fill an area.
    pub(in crate::tui) fn width_in(area: Rect) -> usize {
        usize::from(area.width.saturating_sub(GUTTER + 1)).max(1)
    }

    /// Replaces the page, keeping the selection on the same thing if that is still there.
    pub(in crate::tui) fn set(&mut self, page: Page) {
        let target = self.page.items.get(self.selected).map(|item| item.target);
        let is_same = |item: &Item| Some(item.target) == target;
        if !page.items.get(self.selected).is_some_and(is_same) {
            self.selected = page.items.iter().position(is_same).unwrap_or(0);
        }
        self.page = page;
    }

    /// Makes a long page again only when the width has changed.
    pub(in crate::tui) fn lay_out(&mut self, width: usize, page: impl FnOnce() -> Page) {
        if self.laid_out.replace(width) != Some(width) {
            self.set(page());
        }
    }

    /// Has [`Self::lay_out`] make the page again.
    pub(in crate::tui) fn invalidate(&mut self) {
        self.laid_out = None;
    }

    pub(in crate::tui) fn draw(&mut self, frame: &mut Buffer, area: Rect) -> Position {
        self.height = area.height.into();
        self.scroll(0);
        let cursor = self.item().map(|item| item.rows.start.max(self.top));
        let lines = self.page.lines.iter().enumerate().skip(self.top);
        for ((index, line), row) in lines.zip(area.rows()) {
            if Some(index) == cursor {
                put(frame, row, 0, &Line::from(sign(theme::CURSOR)));
            }
            put(frame, row, GUTTER.min(row.width.saturating_sub(1)), line);
        }
        Position {
            above: self.top > 0,
            below: self.top + self.height < self.page.height(),
        }
    }

    /// What is selected, if it is in view.
    pub(in crate::tui) fn target(&self) -> Option<Target> {
        self.item().map(|item| item.target)
    }

    /// The position of the selected entry of a list.
    pub(in crate::tui) fn entry(&self) -> Option<usize> {
        match self.target()? {
            Target::Entry(index) => Some(index),
            _ => None,
        }
    }

    fn item(&self) -> Option<&Item> {
        let item = self.page.items.get(self.selected);
        item.filter(|item| self.shows(item))
    }

    fn shows(&self, item: &Item) -> bool {
        item.rows.start < self.top + self.height && item.rows.end > self.top
    }

    /// Selects a target, and scrolls so that what follows it shows too.
    pub(in crate::tui) fn select_and_raise(&mut self, target: Target) {
        let mut items = self.page.items.iter().enumerate();
        if let Some((index, item)) = items.find(|(_, item)| item.target == target) {
            (self.selected, self.top) = (index, item.rows.start);
        }
    }

    pub(in crate::tui) fn apply(&mut self, step: Move) {
        let rows = step.rows(self.height);
        if matches!(step, Move::Down | Move::Up) && self.step_to_neighbour(rows) {
            return;
        }
        self.scroll(rows);
        let mut visible = self.page.items.iter().positions(|item| self.shows(item));
        let moved = match step {
            Move::Top => visible.next(),
            Move::Bottom => visible.next_back(),
            _ if self.item().is_some() => None,
            _ if rows > 0 => visible.next(),
            _ => visible.next_back(),
        };
        self.selected = moved.unwrap_or(self.selected);
    }

    /// Selects the next or the previous item, unless that would skip unread text.
    fn step_to_neighbour(&mut self, direction: isize) -> bool {
        let Some(index) = self.selected.checked_add_signed(direction) else {
            return false;
        };
        let Some(Item { rows, .. }) = self.page.items.get(index) else {
            return false;
        };
        let near = rows.start <= self.top + self.height && rows.end >= self.top;
        if near {
            self.selected = index;
            let lowest = rows.end.saturating_sub(self.height);
            self.top = self.top.max(lowest).min(rows.start);
        }
        near
    }

    fn scroll(&mut self, rows: isize) {
        let last = self.page.height().saturating_sub(self.height);
        self.top = self.top.saturating_add_signed(rows).min(last);
    }
}
