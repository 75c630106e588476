//! The list of causes, with the selected one's details beside or below it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::group;
use crate::triage::Triage;
use crate::tui::bars::{self, Position};
use crate::tui::page::{GUTTER, Page, Scroller, Target, sign, span};
use crate::tui::theme;

pub(super) fn draw(
    frame: &mut Buffer,
    mut area: Rect,
    triage: &Triage,
    scroller: &mut Scroller,
) -> Position {
    let width = Scroller::width_in(area);
    let (mut list, side) = Page::columns(width);
    add_list(&mut list, triage);
    let list_width = list.width() as u16 + GUTTER;
    let rows = usize::from(area.height);
    let mut details = match side {
        Some(_) => {
            let side = Rect {
                x: area.x + list_width + GUTTER,
                width: area.width - list_width - GUTTER,
                ..area
            };
            area.width = list_width;
            side
        }
        None => bars::take_bottom(&mut area, rows.saturating_sub(list.height()).max(rows / 2)),
    };
    scroller.set(list);
    let position = scroller.draw(frame, area);
    if let Some(selected) = scroller.entry().and_then(|index| triage.groups.get(index)) {
        let mut page = Page::new(Scroller::width_in(details));
        page.at_most(details.height.into(), |page| {
            if side.is_none() {
                page.rule();
            }
            group::add_details(page, selected);
        });
        page.grow_to(details.height.into());
        bars::draw_at_bottom(frame, &mut details, page);
    }
    position
}

fn add_list(page: &mut Page, triage: &Triage) {
    if triage.groups.is_empty() {
        page.plain("No job was diagnosed.");
    }
    let digits = triage.total.to_string().len();
    for (index, cause) in triage.groups.iter().enumerate() {
        let share = cause.count * 100 / triage.total.max(1);
        page.item(Target::Entry(index), |page| {
            page.row([
                span(format!("{:digits$} ", cause.count), theme::STRONG),
                span(format!("{share:3}%  "), theme::QUIET),
                sign(group::mark(cause)),
                span(&cause.title, theme::PLAIN),
            ]);
        });
    }
    if !triage.unreadable.is_empty() {
        page.heading("Could not be read");
    }
    for file in &triage.unreadable {
        page.note(theme::WARNING, format!("{}: {}", file.input, file.reason));
    }
}
