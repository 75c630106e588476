//! The job's output, with a cursor and a search. Only the lines in view are laid out.

mod rows;

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use regex::{Regex, RegexBuilder};

use crate::case::{Level, Line, Output};
use crate::report::{terminal_safe, words};
use crate::tui::bars::{self, Notice, Position, put};
use crate::tui::keys::Move;
use crate::tui::page::{GUTTER, Page, Scroller, sign};
use crate::tui::theme;
use rows::Rows;
pub(super) use rows::{add_context, add_tail};

/// Fills a page of this height with how much a running job has written, and the end of it.
pub(super) fn add_latest(page: &mut Page, output: &Output, height: usize) {
    page.heading(match output.total_lines {
        0 => "No output yet".into(),
        lines => format!("Output: {}", words::count(lines as usize, "line")),
    });
    add_tail(page, output, height.saturating_sub(page.height()));
}

/// The reader's place in the output.
#[derive(Default)]
pub(in crate::tui) struct OutputView {
    /// The selected line. Without one, the view follows the end.
    cursor: Option<usize>,
    top: usize,
    /// The rows of the selected line that are scrolled past, if it is taller than the screen.
    skipped: usize,
    /// The rows of the selected line that are below the screen.
    hidden: usize,
    /// Whether to put the cursor mid-screen, as after a jump.
    centre: bool,
    height: usize,
    query: String,
    pattern: Option<Regex>,
}

impl OutputView {
    pub(in crate::tui) fn follows(&self) -> bool {
        self.cursor.is_none()
    }

    pub(in crate::tui) fn has_search(&self) -> bool {
        self.pattern.is_some()
    }

    pub(in crate::tui) fn line<'a>(&self, output: &'a Output) -> Option<&'a Line> {
        self.cursor
            .map_or(output.lines.last(), |index| output.lines.get(index))
    }

    /// Selects a line, or follows the end.
    pub(in crate::tui) fn go_to(&mut self, line: Option<usize>) {
        (self.cursor, self.skipped, self.centre) = (line, 0, true);
    }

    pub(in crate::tui) fn apply(&mut self, step: Move, output: &Output) {
        let last = output.lines.len().saturating_sub(1);
        let rows = step.rows(self.height);
        match (step, self.cursor) {
            (Move::Bottom, _) => self.go_to(None),
            (_, None) if rows > 0 => {}
            _ if rows > 0 && self.hidden > 0 => {
                self.skipped += rows.unsigned_abs().min(self.hidden)
            }
            _ if rows < 0 && self.skipped > 0 && step != Move::Top => {
                self.skipped = self.skipped.saturating_add_signed(rows)
            }
            (_, cursor) => {
                self.cursor = Some(cursor.unwrap_or(last).saturating_add_signed(rows).min(last));
                self.skipped = 0;
            }
        }
    }

    /// Searches for plain text, from the cursor on. An empty query ends the search.
    pub(in crate::tui) fn search(&mut self, query: &str, output: &Output) -> Option<Notice> {
        let mut pattern = RegexBuilder::new(&regex::escape(query));
        pattern.case_insensitive(!query.contains(char::is_uppercase));
        self.pattern = pattern.build().ok().filter(|_| !query.is_empty());
        self.query = query.into();
        let before = self.cursor.and_then(|cursor| cursor.checked_sub(1));
        self.has_search()
            .then(|| self.match_from(before, true, output))
    }

    pub(in crate::tui) fn next_match(&mut self, forward: bool, output: &Output) -> Notice {
        self.match_from(self.cursor, forward, output)
    }

    fn match_from(&mut self, from: Option<usize>, forward: bool, output: &Output) -> Notice {
        let Some(pattern) = self.pattern.clone() else {
            return Notice(theme::NOTE, "Press / to search first.".into());
        };
        let matches = |line: &Line| pattern.is_match(&terminal_safe(&rows::full_text(line)));
        let query = format!("\"{}\"", self.query);
        match self.jump(from, forward, output, matches) {
            Some(place) => Notice(theme::NOTE, format!("Match {place} for {query}")),
            None => Notice(theme::WARNING, format!("No line has {query}.")),
        }
    }

    pub(in crate::tui) fn next_error(&mut self, forward: bool, output: &Output) -> Notice {
        let text = match self.jump(self.cursor, forward, output, |it| it.level != Level::Info) {
            Some(place) => format!("Error or warning {place}"),
            None => "No line looks like an error or a warning.".into(),
        };
        Notice(theme::NOTE, text)
    }

    /// Goes to the nearest wanted line, round the end if need be. Says which it is: `2 of 5`.
    fn jump(
        &mut self,
        from: Option<usize>,
        forward: bool,
        output: &Output,
        wanted: impl Fn(&Line) -> bool,
    ) -> Option<String> {
        let found = output.lines.iter().positions(wanted).collect_vec();
        let last = found.len().checked_sub(1)?;
        let nearest = match forward {
            true => found.iter().position(|&at| Some(at) > from),
            false => found.iter().rposition(|&at| Some(at) < from),
        };
        let nearest = nearest.unwrap_or(if forward { 0 } else { last });
        self.go_to(Some(found[nearest]));
        Some(format!("{} of {}", nearest + 1, found.len()))
    }

    pub(in crate::tui) fn draw(
        &mut self,
        frame: &mut Buffer,
        mut area: Rect,
        output: &Output,
        live: bool,
    ) -> Position {
        let width = Scroller::width_in(area);
        if area.height > 4 || output.lines.is_empty() {
            bars::draw_at_bottom(frame, &mut area, self.summary(output, live, width));
        }
        self.height = area.height.into();
        let Some(last) = output.lines.len().checked_sub(1) else {
            return Position::default();
        };
        let pattern = self.pattern.clone();
        let rows = Rows::new(output, pattern.as_ref(), width);
        let cursor = self.cursor.unwrap_or(last).min(last);
        self.bring_into_view(&rows, cursor);
        let all = (self.top..=last).flat_map(|index| {
            let selected = index == cursor && !(live && self.follows());
            let skipped = if index == cursor { self.skipped } else { 0 };
            let line = rows.of(index, selected).into_iter().skip(skipped);
            line.enumerate()
                .map(move |(number, row)| (selected && number == 0, row))
        });
        let mut all = all.peekable();
        for (place, (marked, row)) in area.rows().zip(all.by_ref()) {
            if marked {
                put(frame, place, 0, &sign(theme::CURSOR).into());
            }
            put(frame, place, GUTTER, &row.into());
        }
        Position {
            above: self.top > 0 || self.skipped > 0,
            below: all.peek().is_some(),
        }
    }

    fn bring_into_view(&mut self, rows: &Rows, cursor: usize) {
        let own = rows.of(cursor, false).len();
        let room = self.height.saturating_sub(own);
        if std::mem::take(&mut self.centre) {
            self.top = rows.start_before(cursor, room / 2);
        }
        let no_empty_rows = rows.start_before(rows.len(), self.height);
        let least = rows.start_before(cursor, room);
        self.top = self.top.min(no_empty_rows).clamp(least, cursor);
        let excess = own.saturating_sub(self.height);
        self.skipped = self.skipped.min(excess);
        self.hidden = excess - self.skipped;
    }

    /// How much was read, and what of it is not here.
    fn summary(&self, output: &Output, live: bool, width: usize) -> Page {
        let omitted = output.omitted_lines;
        let repeats = output.lines.iter().map(|line| line.repeats);
        let folded = repeats.fold(0, u64::saturating_add);
        let parts = [
            (live && !self.follows()).then(|| "Paused".into()),
            Some(words::count(output.total_lines as usize, "line")),
            (folded > 0).then(|| format!("{folded} folded as repeats")),
            (omitted > 0).then(|| format!("{omitted} not kept")),
            self.line(output)
                .filter(|_| !self.follows())
                .map(|line| format!("at {}", output.place(line))),
        ];
        let mut page = Page::new(width);
        page.at_most(1, |page| {
            page.quiet(words::list(parts.into_iter().flatten()))
        });
        for notice in output.notices.iter().take(2) {
            page.at_most(1, |page| page.marked(theme::WARNING, notice, theme::QUIET));
        }
        page
    }
}
