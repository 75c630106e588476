//! Text laid out for a width. Every pane builds one, and all untrusted text is made safe here.

mod scroller;
mod table;

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::theme::{self, Mark};
use crate::report::terminal_safe;
pub(super) use scroller::{GUTTER, Scroller};
pub(super) use table::{Cell, cell, marked_cell};

/// The width of the labels before values.
const LABEL: usize = 10;
/// From this width on, a pane has two columns.
const WIDE: usize = 116;
/// Longer lines of prose are hard to follow.
const WIDEST_COLUMN: usize = 104;
const COLUMN_GAP: usize = 4;

/// What a selectable part of a page stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Finding(usize),
    Fix {
        finding: usize,
        fix: usize,
    },
    Evidence {
        finding: usize,
        line: usize,
    },
    Setting(usize),
    Trial(usize),
    /// A group or an input of the triage screen.
    Entry(usize),
}

#[derive(Clone, Debug)]
struct Item {
    rows: Range<usize>,
    target: Target,
}

/// Lines of at most `width` columns, some of which can be selected.
#[derive(Clone, Debug, Default)]
pub(super) struct Page {
    width: usize,
    lines: Vec<Line<'static>>,
    items: Vec<Item>,
}

/// Text that a terminal only displays.
pub(super) fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(terminal_safe(text.as_ref()).into_owned(), style)
}

/// A mark, and the space after it.
pub(super) fn sign(mark: Mark) -> Span<'static> {
    Span::styled(format!("{} ", mark.sign), mark.style)
}

fn spaces(count: usize) -> Span<'static> {
    Span::raw(" ".repeat(count))
}

/// Safe rows of at most `width` columns. Breaks at spaces where it can, so that paths stay whole.
pub(super) fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width.max(1));
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    let safe = terminal_safe(text);
    let rows = textwrap::wrap(&safe, options);
    rows.into_iter().map(String::from).collect()
}

/// A line cut to `width` columns, ending in `…` if anything is missing.
pub(super) fn shorten(line: Line<'static>, width: usize) -> Line<'static> {
    if line.width() <= width {
        return line;
    }
    let ellipsis = width > 2;
    let mut room = width - usize::from(ellipsis);
    let mut spans = Vec::new();
    for part in line.spans {
        let fitting = part.content.chars().take_while(|&c| {
            let left = room.checked_sub(unicode_width::UnicodeWidthChar::width(c).unwrap_or(0));
            room = left.unwrap_or(0);
            left.is_some()
        });
        spans.push(Span::styled(fitting.collect::<String>(), part.style));
    }
    spans.extend(ellipsis.then(|| Span::styled("…", theme::QUIET)));
    spans.into()
}

impl Page {
    pub(super) fn new(width: usize) -> Self {
        Self {
            width,
            ..Self::default()
        }
    }

    /// A page with nothing but a remark.
    pub(super) fn saying(width: usize, remark: &str) -> Self {
        let mut page = Self::new(width);
        page.text(remark, theme::PLAIN);
        page
    }

    /// Two columns side by side, if there is room for them. Only the first has selectable parts.
    pub(super) fn columns(width: usize) -> (Self, Option<Self>) {
        if width < WIDE {
            return (Self::new(width), None);
        }
        let first = (width * 3 / 5).min(WIDEST_COLUMN);
        let second = width - first - COLUMN_GAP;
        (Self::new(first), Some(Self::new(second)))
    }

    /// Two parts: side by side if there is room, or else one above the other.
    pub(super) fn two_parts(
        width: usize,
        first: impl FnOnce(&mut Self),
        second: impl FnOnce(&mut Self),
    ) -> Self {
        let (mut page, mut side) = Self::columns(width);
        first(&mut page);
        second(side.as_mut().unwrap_or(&mut page));
        page.with_side(side)
    }

    /// This page, with the second of [`Self::columns`] at its right.
    pub(super) fn with_side(self, side: Option<Self>) -> Self {
        match side {
            Some(side) => self.beside(side, COLUMN_GAP),
            None => self,
        }
    }

    /// This page, with another at its right.
    pub(super) fn beside(mut self, right: Self, gap: usize) -> Self {
        self.grow_to(right.height());
        for (line, more) in self.lines.iter_mut().zip(right.lines) {
            line.push_span(spaces((self.width + gap).saturating_sub(line.width())));
            line.spans.extend(more.spans);
        }
        self.width += gap + right.width;
        self
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    pub(super) fn height(&self) -> usize {
        self.lines.len()
    }

    /// Adds empty rows up to a height.
    pub(super) fn grow_to(&mut self, height: usize) {
        self.lines
            .resize(height.max(self.height()), Line::default());
    }

    /// One row, cut to the width.
    pub(super) fn row(&mut self, spans: impl IntoIterator<Item = Span<'static>>) {
        self.lines.push(shorten(Line::from_iter(spans), self.width));
    }

    /// An empty row, unless the page is empty or ends in one.
    pub(super) fn gap(&mut self) {
        if self.lines.last().is_some_and(|last| last.width() > 0) {
            self.lines.push(Line::default());
        }
    }

    pub(super) fn rule(&mut self) {
        self.row([span("─".repeat(self.width), theme::QUIET)]);
    }

    pub(super) fn heading(&mut self, text: impl AsRef<str>) {
        self.gap();
        self.text(text, theme::HEADING);
    }

    /// Wrapped text.
    pub(super) fn text(&mut self, text: impl AsRef<str>, style: Style) {
        let rows = wrap(text.as_ref(), self.width).into_iter();
        self.lines
            .extend(rows.map(|row| Line::from(Span::styled(row, style))));
    }

    pub(super) fn plain(&mut self, text: impl AsRef<str>) {
        self.text(text, theme::PLAIN);
    }

    pub(super) fn quiet(&mut self, text: impl AsRef<str>) {
        self.text(text, theme::QUIET);
    }

    /// Plain text after a mark.
    pub(super) fn note(&mut self, mark: Mark, text: impl AsRef<str>) {
        self.marked(mark, text, theme::PLAIN);
    }

    /// Whatever `fill` adds, in line with the text after a mark.
    pub(super) fn indented(&mut self, fill: impl FnOnce(&mut Self)) {
        self.hang(spaces(2), fill);
    }

    /// Wrapped texts, each from a new row.
    pub(super) fn texts(&mut self, texts: impl IntoIterator<Item: AsRef<str>>, style: Style) {
        texts.into_iter().for_each(|text| self.text(text, style));
    }

    /// Wrapped text after a mark.
    pub(super) fn marked(&mut self, mark: Mark, text: impl AsRef<str>, style: Style) {
        self.hang(sign(mark), |page| page.text(text, style));
    }

    /// Wrapped text after a label, unless the text is empty.
    pub(super) fn field(&mut self, label: &str, text: impl AsRef<str>) {
        if !text.as_ref().is_empty() {
            self.labelled(label, |page| page.text(text, theme::PLAIN));
        }
    }

    /// Whatever `fill` adds, after a label.
    pub(super) fn labelled(&mut self, label: &str, fill: impl FnOnce(&mut Self)) {
        self.hang(span(format!("{label:0$} ", LABEL - 1), theme::ACCENT), fill);
    }

    /// Whatever `fill` adds, indented to stand after `lead`, or below it on a narrow page.
    pub(super) fn hang(&mut self, lead: Span<'static>, fill: impl FnOnce(&mut Self)) {
        let below = lead.width() * 3 > self.width;
        let indent = if below { 0 } else { lead.width() };
        let mut inner = Self::new(self.width - indent);
        fill(&mut inner);
        if below && inner.height() > 0 && !lead.content.trim().is_empty() {
            self.row([lead.clone()]);
        }
        let mut lead = (!below).then_some(lead);
        for line in inner.lines.iter_mut().filter(|line| line.width() > 0) {
            line.spans
                .insert(0, lead.take().unwrap_or_else(|| spaces(indent)));
        }
        self.append(inner);
    }

    /// Whatever `fill` adds, cut to a number of rows.
    pub(super) fn at_most(&mut self, rows: usize, fill: impl FnOnce(&mut Self)) {
        let end = self.height() + rows;
        fill(self);
        if self.height() > end {
            self.lines.truncate(end);
            if let Some(mut last) = self.lines.pop() {
                last.push_span(span(" …", theme::QUIET));
                self.row(last.spans);
            }
        }
    }

    /// Makes whatever `fill` adds selectable.
    pub(super) fn item(&mut self, target: impl Into<Option<Target>>, fill: impl FnOnce(&mut Self)) {
        let start = self.height();
        fill(self);
        let rows = start..self.height();
        self.items
            .extend(target.into().map(|target| Item { rows, target }));
    }

    pub(super) fn append(&mut self, other: Self) {
        let shift = self.height();
        for Item { rows, target } in other.items {
            let rows = rows.start + shift..rows.end + shift;
            self.items.push(Item { rows, target });
        }
        self.lines.extend(other.lines);
    }

    /// This page in a box, which is four columns wider.
    pub(super) fn boxed(self, title: &str) -> Self {
        let edge = |text: String| span(text, theme::QUIET);
        let mut boxed = Self::new(self.width + 4);
        let title = span(format!(" {title} "), theme::STRONG);
        let rest = "─".repeat((self.width + 1).saturating_sub(title.width()));
        boxed.row([edge("┌─".into()), title, edge(rest + "┐")]);
        for line in self.lines {
            let padding = spaces(self.width.saturating_sub(line.width()));
            let left = [edge("│ ".into())].into_iter();
            boxed.row(left.chain(line.spans).chain([padding, edge(" │".into())]));
        }
        boxed.row([edge(format!("└{}┘", "─".repeat(self.width + 2)))]);
        boxed
    }
}
