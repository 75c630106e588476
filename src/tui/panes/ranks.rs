//! How far each rank came, and where a hung job's processes were stuck.

use super::{Layout, rank_map};
use crate::case::{RankGroup, Run};
use crate::report::{clip, words};
use crate::tui::model::Model;
use crate::tui::page::{Cell, Page, cell, marked_cell, span};
use crate::tui::theme;

/// A list of scattered ranks or nodes is cut here. The map shows them all.
const LONGEST_LIST: usize = 120;

pub(super) fn page(model: &Model, layout: Layout) -> Page {
    let run = model.report.as_ref().and_then(|it| it.case.run.as_ref());
    let add_ranks = |page: &mut Page| add_ranks(page, model.ranks(), run, layout.height);
    match run.filter(|run| !run.stacks.is_empty() || run.no_stacks.is_some()) {
        Some(run) => Page::two_parts(layout.width, add_ranks, |page| add_stacks(page, run)),
        None => {
            let mut page = Page::new(layout.width);
            add_ranks(&mut page);
            page
        }
    }
}

fn add_ranks(page: &mut Page, groups: &[RankGroup], run: Option<&Run>, height: usize) {
    if let Some(reason) = run.and_then(|run| run.unwatched.as_ref()) {
        return page.note(theme::UNKNOWN, words::unwatched(reason));
    }
    if groups.is_empty() {
        return page.plain("No rank was seen.");
    }
    page.heading("Map of ranks");
    rank_map::add_map(page, groups, (height / 2).max(2));
    page.gap();
    let rows: Vec<_> = groups.iter().map(row).collect();
    let head = ["state", "count", "ranks", "nodes", "world size", "exit"];
    page.table(&head, &rows);
}

fn row(group: &RankGroup) -> Vec<Cell> {
    vec![
        marked_cell(rank_map::mark(group.state), words::rank_state(group.state)),
        cell(group.count.to_string()),
        cell(clip(&group.ranks, LONGEST_LIST)),
        cell(clip(&group.hosts, LONGEST_LIST)),
        cell(words::optional(&group.world_size)),
        cell(words::optional(&group.exit_code)),
    ]
}

fn add_stacks(page: &mut Page, run: &Run) {
    for stack in &run.stacks {
        page.heading(format!("Stack of {}", clip(&stack.who, LONGEST_LIST)));
        for (depth, frame) in stack.frames.iter().enumerate() {
            let lead = span(format!("{depth:>2}  "), theme::QUIET);
            page.hang(lead, |page| page.plain(frame));
        }
    }
    if let Some(reason) = &run.no_stacks {
        page.heading("Stacks");
        page.note(theme::UNKNOWN, format!("None were taken: {reason}"));
    }
}
