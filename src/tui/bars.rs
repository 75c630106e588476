//! What surrounds every pane: the header, the tabs, a notice and the footer.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::keys::{Action, Hint};
use super::page::{Page, Scroller, shorten, sign, span};
use super::theme::{self, Mark};

/// The most rows that a notice takes from the pane.
const NOTICE_ROWS: usize = 3;

/// A few words with a mark.
#[derive(Clone, Debug)]
pub(super) struct Notice(pub(super) Mark, pub(super) String);

/// Whether there is more than shows.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub(super) above: bool,
    pub(super) below: bool,
}

/// The texts around a pane.
pub(super) struct Bars {
    pub(super) title: String,
    pub(super) status: Option<Notice>,
    /// The row below the header.
    pub(super) tabs: Line<'static>,
}

/// Writes a line into a row, from a column on.
pub(super) fn put(frame: &mut Buffer, row: Rect, column: u16, line: &Line) {
    if row.height > 0 && column < row.width {
        frame.set_line(row.x + column, row.y, line, row.width - column);
    }
}

/// Writes a line at the right of a row, and gives the columns that are left before it.
pub(super) fn put_right(frame: &mut Buffer, row: Rect, line: &Line) -> usize {
    let column = usize::from(row.width).saturating_sub(line.width() + 1);
    put(frame, row, column as u16, line);
    column
}

fn take_top(area: &mut Rect, rows: usize) -> Rect {
    let height = usize::from(area.height).min(rows) as u16;
    let top = Rect { height, ..*area };
    (area.y, area.height) = (top.bottom(), area.height - height);
    top
}

/// Takes rows off the bottom of an area.
pub(super) fn take_bottom(area: &mut Rect, rows: usize) -> Rect {
    let height = usize::from(area.height).min(rows) as u16;
    area.height -= height;
    Rect::new(area.x, area.bottom(), area.width, height)
}

/// Draws a page that needs no scrolling at the bottom of an area, which keeps the rest.
pub(super) fn draw_at_bottom(frame: &mut Buffer, area: &mut Rect, page: Page) {
    let rows = take_bottom(area, page.height());
    let mut scroller = Scroller::default();
    scroller.set(page);
    scroller.draw(frame, rows);
}

/// Numbered tabs, as fully as they fit.
pub(super) fn tabs(titles: &[&str], active: usize, width: usize) -> Line<'static> {
    const WHOLE: usize = 20;
    let build = |padding: &str, letters: usize| {
        let mut line = Line::default();
        for (index, title) in titles.iter().enumerate() {
            let number = index + 1;
            if index == active {
                line.push_span(span(format!(" {number} {title} "), theme::PICKED));
            } else {
                line.push_span(span(format!(" {number}"), theme::ACCENT));
                let title = format!(" {title:.letters$}").trim_end().to_owned();
                let after = if number == active { " " } else { padding };
                line.push_span(span(title + after, theme::PLAIN));
            }
        }
        line
    };
    let mut forms = [build(" ", WHOLE), build("", WHOLE), build("", 4)].into_iter();
    forms
        .find(|line| line.width() <= width)
        .unwrap_or_else(|| build("", 0))
}

/// A heading in the place of the tabs.
pub(super) fn title(text: impl AsRef<str>) -> Line<'static> {
    span(format!(" {}", text.as_ref()), theme::STRONG).into()
}

impl Bars {
    /// Draws itself and, in the space that is left, the pane. On a short screen the pane gets all rows.
    ///
    /// Gives the footer's row, as the keys on offer depend on what the pane then shows.
    pub(super) fn draw(
        &self,
        frame: &mut Buffer,
        notice: Option<&Notice>,
        pane: impl FnOnce(&mut Buffer, Rect) -> Position,
    ) -> Rect {
        let mut area = frame.area;
        let height = area.height;
        self.draw_header(frame, take_top(&mut area, usize::from(height >= 10)));
        let tabs = take_top(&mut area, usize::from(height >= 5));
        put(frame, tabs, 0, &self.tabs);
        let upper_rule = take_top(&mut area, usize::from(height >= 16));
        let footer = take_bottom(&mut area, usize::from(height >= 3));
        let lower_rule = take_bottom(&mut area, usize::from(height >= 12));
        if let Some(Notice(mark, text)) = notice {
            let mut page = Page::new(Scroller::width_in(area));
            page.at_most(NOTICE_ROWS, |page| page.marked(*mark, text, theme::STRONG));
            draw_at_bottom(frame, &mut area, page);
        }
        let position = pane(frame, area);
        draw_rule(frame, upper_rule, position.above.then_some('↑'));
        draw_rule(frame, lower_rule, position.below.then_some('↓'));
        footer
    }

    fn draw_header(&self, frame: &mut Buffer, row: Rect) {
        let spans = |Notice(mark, text): &Notice| [sign(*mark), span(text, mark.style)];
        let room = put_right(frame, row, &self.status.iter().flat_map(spans).collect());
        let name = span(" mpi-doctor  ", theme::STRONG);
        let left = Line::from_iter([name, span(&self.title, theme::QUIET)]);
        put(frame, row, 0, &shorten(left, room.saturating_sub(2)));
    }
}

/// A line across the screen, which says so if there is more in the direction of `arrow`.
fn draw_rule(frame: &mut Buffer, row: Rect, arrow: Option<char>) {
    let more = arrow.map_or(String::new(), |arrow| format!(" more {arrow} "));
    let line = "─".repeat(usize::from(row.width).saturating_sub(more.chars().count() + 1));
    let spans = [
        span(line, theme::QUIET),
        span(more, theme::ACCENT),
        span("─", theme::QUIET),
    ];
    put(frame, row, 0, &Line::from_iter(spans));
}

/// Draws the keys. Help and quit stay at the right, and other hints give way to them.
pub(super) fn draw_footer(frame: &mut Buffer, row: Rect, hints: &[Hint]) {
    let entry = |&(action, label): &Hint| -> [Span<'static>; 2] {
        [
            span(format!(" {}", action.key()), theme::HEADING),
            span(format!(" {label} "), theme::PLAIN),
        ]
    };
    let is_fixed = |hint: &&Hint| matches!(hint.0, Action::Help | Action::Quit);
    let fixed = Line::from_iter(hints.iter().filter(is_fixed).flat_map(entry));
    let room = usize::from(row.width).saturating_sub(fixed.width());
    put(frame, row, room as u16, &fixed);
    let mut line = Line::default();
    for entry in hints.iter().filter(|hint| !is_fixed(hint)).map(entry) {
        if line.width() + entry.iter().map(Span::width).sum::<usize>() <= room {
            line.spans.extend(entry);
        }
    }
    put(frame, row, 0, &line);
}
