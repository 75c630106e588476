//! Lines of output as rows on the screen.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::Span;
use regex::Regex;

use crate::case::{Level, Line, Output};
use crate::report::{terminal_safe, words};
use crate::tui::page::{Page, sign, span, wrap};
use crate::tui::theme;

/// The widest that the place of a line may be.
const WIDEST_PLACE: usize = 16;

/// One row on the screen.
pub(super) type Row = Vec<Span<'static>>;

/// Lays out the lines of one output for one width.
pub(super) struct Rows<'a> {
    output: &'a Output,
    pattern: Option<&'a Regex>,
    place_width: usize,
    text_width: usize,
}

/// A line's text, with the rank that printed it.
pub(super) fn full_text(line: &Line) -> String {
    match line.rank {
        Some(rank) if line.repeats == 0 => format!("[{rank}] {}", line.text),
        _ => line.text.clone(),
    }
}

fn repeats(line: &Line) -> Option<String> {
    let hosts = words::labelled(" on ", &line.hosts);
    (line.repeats > 0).then(|| format!("×{}{hosts}", line.repeats.saturating_add(1)))
}

fn style(line: &Line, stands_out: bool) -> Style {
    let style = match line.level {
        Level::Error => theme::BAD,
        Level::Warning => theme::RISKY,
        Level::Info => theme::PLAIN,
    };
    if stands_out {
        style.patch(theme::STRONG)
    } else {
        style
    }
}

impl<'a> Rows<'a> {
    pub(super) fn new(output: &'a Output, pattern: Option<&'a Regex>, width: usize) -> Self {
        let mut rows = Self {
            output,
            pattern,
            place_width: 0,
            text_width: width,
        };
        let last = output.lines.iter().map(|line| line.number).max();
        let place_width = rows.place(0, last.unwrap_or(0)).len().min(WIDEST_PLACE);
        if place_width * 3 < width {
            (rows.place_width, rows.text_width) =
                (place_width, width.saturating_sub(place_width + 3));
        }
        rows
    }

    pub(super) fn len(&self) -> usize {
        self.output.lines.len()
    }

    /// Such as `stderr:12`. Logs have long names, so they go by their number.
    fn place(&self, source: usize, number: u64) -> String {
        match self.output.sources.as_slice() {
            [] | [_] => number.to_string(),
            all if all[0] == "stdout" => {
                format!("{}:{number}", all.get(source).map_or("log", |it| it))
            }
            _ => format!("log{}:{number}", source.saturating_add(1)),
        }
    }

    /// The rows of one line: at least one.
    pub(super) fn of(&self, index: usize, stands_out: bool) -> Vec<Row> {
        let Some(line) = self.output.lines.get(index) else {
            return vec![Row::new()];
        };
        let text = terminal_safe(&full_text(line)).into_owned();
        let found = self.pattern.iter().flat_map(|it| it.find_iter(&text));
        let matches: Vec<_> = found.map(|found| found.range()).collect();
        let mut rows = Vec::new();
        let (mut end, style) = (0, style(line, stands_out));
        for piece in wrap(&text, self.text_width) {
            let rest = text.get(end..).unwrap_or_default();
            let start = end + rest.find(&piece).unwrap_or(0);
            end = start + piece.len();
            rows.push(highlight(&text, start..end, &matches, style));
        }
        if let Some(repeats) = repeats(line) {
            let note = span(format!(" {repeats}"), theme::ACCENT);
            let fits = |row: &&mut Row| {
                row.iter().chain([&note]).map(Span::width).sum::<usize>() <= self.text_width
            };
            match rows.last_mut().filter(fits) {
                Some(last) => last.push(note),
                None => rows.push(vec![span(repeats, theme::ACCENT)]),
            }
        }
        for (number, row) in rows.iter_mut().enumerate().filter(|_| self.place_width > 0) {
            row.splice(..0, self.margin(line, number == 0));
        }
        rows
    }

    fn margin(&self, line: &Line, is_first: bool) -> [Span<'static>; 2] {
        let place = is_first.then(|| self.place(line.source, line.number));
        let place = format!("{:1$} ", place.unwrap_or_default(), self.place_width);
        let mark = match line.level {
            Level::Error if is_first => sign(theme::FAILURE),
            Level::Warning if is_first => sign(theme::WARNING),
            _ => "  ".into(),
        };
        [span(place, theme::QUIET), mark]
    }

    /// The first of the lines before `index` that fit in `room` rows.
    pub(super) fn start_before(&self, index: usize, mut room: usize) -> usize {
        let fitting = (0..index).rev().take_while(|&earlier| {
            let left = room.checked_sub(self.of(earlier, false).len());
            room = left.unwrap_or(0);
            left.is_some()
        });
        index - fitting.count()
    }
}

/// A part of `text`, with the matches in it picked out.
fn highlight(text: &str, part: Range<usize>, matches: &[Range<usize>], style: Style) -> Row {
    let piece = |range: Range<usize>, style| {
        Span::styled(text.get(range).unwrap_or_default().to_owned(), style)
    };
    let mut row = Row::new();
    let mut at = part.start;
    let later = &matches[matches.partition_point(|found| found.end <= part.start)..];
    for found in later.iter().take_while(|found| found.start < part.end) {
        let (start, end) = (found.start.max(at), found.end.min(part.end));
        row.extend([piece(at..start, style), piece(start..end, theme::PICKED)]);
        at = end;
    }
    row.push(piece(at..part.end, style));
    row
}

/// The last `count` rows of the output.
pub(in crate::tui::panes) fn add_tail(page: &mut Page, output: &Output, count: usize) {
    let rows = Rows::new(output, None, page.width());
    let lines = (0..rows.len()).rev().map(|index| rows.of(index, false));
    let backwards = lines.flat_map(|line| line.into_iter().rev());
    let tail: Vec<_> = backwards.take(count).collect();
    tail.into_iter().rev().for_each(|row| page.row(row));
}

/// At most `count` rows around one line, which stands out.
pub(in crate::tui::panes) fn add_context(
    page: &mut Page,
    output: &Output,
    line: usize,
    count: usize,
) {
    let rows = Rows::new(output, None, page.width().saturating_sub(2));
    let start = rows.start_before(line.min(rows.len()), count / 3);
    let around = (start..rows.len()).flat_map(|index| {
        let lead = if index == line { "│ " } else { "  " };
        let all = rows.of(index, index == line).into_iter();
        all.map(move |row| [span(lead, theme::HEADING)].into_iter().chain(row))
    });
    around.take(count).for_each(|row| page.row(row));
}
