//! The node: its picture, transports by device, RDMA ports, and what could not be probed.

use std::collections::BTreeMap;

use super::{picture, section};
use crate::case::{Case, Node, Transport};
use crate::report::{ticket, words};
use crate::tui::page::{Cell, Page, cell, marked_cell};
use crate::tui::theme;

pub(super) fn page(case: &Case, width: usize) -> Page {
    let Some(node) = ticket::shown_node(case) else {
        let mut page = Page::saying(width, "No node was probed.");
        section::add(&mut page, &ticket::gaps(case));
        return page;
    };
    let add_devices = |page: &mut Page| {
        page.heading(format!("Hardware{}", words::whose(case)));
        match &node.topology {
            Some(topology) => picture::add(page, node, topology),
            None => page.note(theme::UNKNOWN, "Could not tell."),
        }
        add_transports(page, node);
        add_ports(page, node);
    };
    Page::two_parts(width, add_devices, |page| {
        section::add(page, &ticket::gaps(case));
        section::add(page, &ticket::network(node));
        section::add(page, &ticket::system(case));
    })
}

fn add_transports(page: &mut Page, node: &Node) {
    let mut rows = Vec::new();
    if let Some(ucx) = &node.ucx {
        rows.extend(transport_rows("UCX", &ucx.transports));
    }
    if let Some(fabric) = &node.libfabric {
        rows.extend(transport_rows("libfabric", &fabric.providers));
    }
    page.heading("Transports by device");
    if rows.is_empty() {
        page.plain("No transport of UCX or libfabric was seen.");
    }
    page.table(&["layer", "device", "transports"], &rows);
    let Some(ucx) = &node.ucx else { return };
    if ucx.worker == Some(true) {
        page.note(theme::SUCCESS, "UCX starts with the job's settings.");
    } else if ucx.worker == Some(false) {
        let text = "UCX does not start with the job's settings.";
        page.marked(theme::FAILURE, text, theme::STRONG);
    }
    page.indented(|page| page.texts(&ucx.worker_messages, theme::QUIET));
}

/// For each device, a row for the transports that open, and one for each way in which they fail.
fn transport_rows(layer: &str, transports: &[Transport]) -> Vec<Vec<Cell>> {
    let mut alike: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for it in transports {
        let names = alike.entry((&it.device, &it.error)).or_default();
        names.push(&it.name);
    }
    let rows = alike.into_iter().map(|((device, error), names)| {
        let names = words::list(names);
        let state = match error {
            None => marked_cell(theme::SUCCESS, names),
            Some(error) => marked_cell(theme::FAILURE, format!("{names}: {error}")),
        };
        vec![cell(layer), cell(device), state]
    });
    rows.collect()
}

fn add_ports(page: &mut Page, node: &Node) {
    page.heading("RDMA ports");
    if node.rdma.is_empty() {
        page.plain(match ticket::rdma_is_known(node) {
            true => "This node has none.",
            false => "Could not tell.",
        });
    }
    for port in &node.rdma {
        let usable = port.state == "ACTIVE" && port.access_error.is_none() && !port.gids.is_empty();
        let mark = match usable {
            true => theme::SUCCESS,
            false => theme::FAILURE,
        };
        page.note(mark, ticket::port(port));
    }
}
