//! The job's nodes in groups of alike ones, and how the groups differ.

use super::section;
use crate::case::Case;
use crate::report::{clip, ticket, words};
use crate::tui::page::{Cell, Page, cell, span};
use crate::tui::theme::{self, Mark};

/// A list of scattered nodes is cut here.
const LONGEST_LIST: usize = 200;

/// Whether more than one node took part.
pub(super) fn applies(case: &Case) -> bool {
    case.launch_node.is_some()
        || !case.cluster.silent.is_empty()
        || case.nodes.len() > 1
        || case.nodes.iter().any(|group| group.count > 1)
}

pub(super) fn page(case: &Case, width: usize) -> Page {
    let add_groups = |page: &mut Page| {
        page.heading("Nodes, alike ones together");
        page.table(&["nodes", "count", "facts"], &rows(case));
        section::add(page, &ticket::differences(case));
    };
    Page::two_parts(width, add_groups, |page| {
        section::add(page, &ticket::launch_node(case))
    })
}

fn rows(case: &Case) -> Vec<Vec<Cell>> {
    let row = |hosts: &str, count: String, mark: Mark, remark: &str| {
        vec![
            cell(clip(hosts, LONGEST_LIST)),
            cell(count),
            span(format!("{} {remark}", mark.sign), mark.style),
        ]
    };
    let usual = case
        .rank_node()
        .map(|node| node.peer_traits())
        .unwrap_or_default();
    let groups = case.nodes.iter().enumerate().map(|(index, group)| {
        let (mark, remark) = match (index, case.nodes.len()) {
            (0, 1) => (theme::SUCCESS, "all alike".into()),
            (0, _) => (theme::NOTE, "the largest group".into()),
            _ => {
                let changes = ticket::changes(&usual, &group.node.peer_traits()).len();
                (theme::WARNING, words::count(changes, "difference"))
            }
        };
        row(&group.hosts, group.count.to_string(), mark, &remark)
    });
    let silent = case.cluster.silent.iter().map(|nodes| {
        row(
            &nodes.hosts,
            String::new(),
            theme::UNKNOWN,
            &format!("not probed: {}", nodes.reason),
        )
    });
    let launch = case
        .launch_node
        .iter()
        .map(|node| row(&node.host, String::new(), theme::NOTE, "the launch node"));
    groups.chain(silent).chain(launch).collect()
}
