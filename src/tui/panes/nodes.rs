//! The job's nodes in groups of alike ones, and how the groups differ.

use super::section;
use crate::case::{Case, Node};
use crate::report::{clip, ticket, words};
use crate::tui::page::{Cell, Page, cell, marked_cell};
use crate::tui::theme;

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
    let mut rows = Vec::new();
    let mut add = |hosts: &str, count: &str, mark, remark: &str| {
        let hosts = cell(clip(hosts, LONGEST_LIST));
        rows.push(vec![hosts, cell(count), marked_cell(mark, remark)]);
    };
    let usual = case.rank_node().map(Node::peer_traits).unwrap_or_default();
    for (index, group) in case.nodes.iter().enumerate() {
        let (mark, remark) = match (index, case.nodes.len()) {
            (0, 1) => (theme::SUCCESS, "all alike".into()),
            (0, _) => (theme::NOTE, "the largest group".into()),
            _ => {
                let changes = ticket::changes(&usual, &group.node.peer_traits()).len();
                (theme::WARNING, words::count(changes, "difference"))
            }
        };
        add(&group.hosts, &group.count.to_string(), mark, &remark);
    }
    for silent in &case.cluster.silent {
        let remark = format!("not probed: {}", silent.reason);
        add(&silent.hosts, "", theme::UNKNOWN, &remark);
    }
    if let Some(node) = &case.launch_node {
        add(&node.host, "", theme::NOTE, "the launch node");
    }
    rows
}
