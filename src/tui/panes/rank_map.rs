//! Ranks by state, as a bar and as a map. Both cost the same for 4 ranks and for a million.

use std::collections::BTreeMap;

use crate::case::{RankGroup, RankState, ranges};
use crate::report::words;
use crate::tui::page::{Page, span};
use crate::tui::theme::{self, Mark};

const WIDEST_BAR: usize = 48;
/// Cells stand in blocks of this many, so that a rank's number can be counted off.
const BLOCK: usize = 8;
const MOST_BLOCKS: usize = 16;

pub(super) fn mark(state: RankState) -> Mark {
    let (sign, style) = match state {
        RankState::NotStarted => ('·', theme::PLAIN),
        RankState::Started => ('s', theme::RISKY),
        RankState::InInit => ('i', theme::RISKY),
        RankState::InitError => ('✗', theme::BAD),
        RankState::Exchanging => ('e', theme::ACCENT),
        RankState::Ready => ('■', theme::GOOD),
    };
    Mark::new(sign, style)
}

fn counts(groups: &[RankGroup]) -> BTreeMap<RankState, usize> {
    let mut counts = BTreeMap::new();
    for group in groups.iter().filter(|group| group.count > 0) {
        let count: &mut usize = counts.entry(group.state).or_default();
        *count = count.saturating_add(group.count);
    }
    counts
}

/// A bar of the states' shares, and their counts. One rank among many still gets a cell.
pub(super) fn add_summary(page: &mut Page, groups: &[RankGroup]) {
    let counts = counts(groups);
    let total: f64 = counts.values().map(|&count| count as f64).sum();
    let room = page.width().min(WIDEST_BAR).saturating_sub(counts.len());
    let cells_for_one = (room as f64 / total).min(1.0);
    let bar = counts.iter().rev().map(|(&state, &count)| {
        let cells = (count as f64 * cells_for_one).ceil() as usize;
        let Mark { sign, style } = mark(state);
        span(sign.to_string().repeat(cells), style)
    });
    if counts.len() > 1 {
        page.row(bar);
    }
    for (&state, count) in counts.iter().rev() {
        let text = format!("{count} of {total} {}", words::rank_state(state));
        page.note(mark(state), text);
    }
}

/// A cell for each rank or, if that needs more than `rows` rows, for each run of ranks.
pub(super) fn add_map(page: &mut Page, groups: &[RankGroup], rows: usize) {
    let spans = groups.iter().flat_map(|group| ranges::spans(&group.ranks));
    let last = spans.map(|span| *span.end()).max();
    let Some(total) = last.map(|last| last as usize + 1) else {
        return;
    };
    let digits = (total - 1).to_string().len();
    let blocks = (page.width().saturating_sub(digits + 1) / (BLOCK + 1)).max(1);
    let columns = BLOCK * blocks.min(MOST_BLOCKS);
    let each = total.div_ceil(columns * rows.max(1)).next_power_of_two();
    for (row, cells) in cells(groups, total, each).chunks(columns).enumerate() {
        let first = row * columns * each;
        let mut spans = vec![span(format!("{first:digits$} "), theme::QUIET)];
        for block in cells.chunks(BLOCK) {
            let marks = block.iter().map(|state| mark(state.unwrap_or_default()));
            spans.push(" ".into());
            spans.extend(marks.map(|mark| span(mark.sign.to_string(), mark.style)));
        }
        page.row(spans);
    }
    if each > 1 {
        let text = format!("A cell is {each} ranks, and shows the one that is furthest behind.");
        page.quiet(text);
    }
}

/// For each run of `each` ranks, the state of the least advanced.
fn cells(groups: &[RankGroup], total: usize, each: usize) -> Vec<Option<RankState>> {
    let mut cells = vec![None; total.div_ceil(each)];
    for group in groups {
        for ranks in ranges::spans(&group.ranks) {
            let covered = *ranks.start() as usize / each..=*ranks.end() as usize / each;
            for cell in cells.get_mut(covered).unwrap_or_default() {
                *cell = Some(group.state.min(cell.unwrap_or(RankState::Ready)));
            }
        }
    }
    cells
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stuck_rank_among_many_shows() {
        let group = |state, ranks: &str| RankGroup {
            state,
            ranks: ranks.into(),
            ..RankGroup::default()
        };
        let groups = [
            group(RankState::InInit, "70000"),
            group(RankState::Ready, "0-69999,70001-99999"),
        ];
        let cells = cells(&groups, 100_000, 256);
        let stuck: Vec<_> = (0..cells.len())
            .filter(|&at| cells[at] != Some(RankState::Ready))
            .collect();
        assert_eq!(stuck, [70_000 / 256]);
    }
}
