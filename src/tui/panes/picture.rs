//! A picture of a node: a box for each package, with its NUMA nodes and the devices next to them.

use std::collections::BTreeMap;

use crate::case::{LocalDevice, Node, NumaNode, Topology, size};
use crate::report::words;
use crate::tui::page::{Page, marked_cell, span};
use crate::tui::theme;

/// The narrowest and the widest that a package's box may be.
const BOX_WIDTHS: (usize, usize) = (34, 50);
const BOX_EDGES: usize = 4;

pub(super) fn add(page: &mut Page, node: &Node, topology: &Topology) {
    let devices = devices(node, topology);
    let mut summary = words::counts(&[
        (topology.packages, "package"),
        (topology.cores, "core"),
        (topology.threads, "thread"),
    ]);
    if !node.system.allowed_cpus.is_empty() {
        summary += &format!("; the job may use CPUs {}", node.system.allowed_cpus);
    }
    page.plain(summary);

    let mut packages: BTreeMap<usize, Vec<&NumaNode>> = BTreeMap::new();
    for numa in &topology.numa_nodes {
        packages.entry(numa.package).or_default().push(numa);
    }
    let fitting = (page.width() + 1) / (BOX_WIDTHS.0 + 1);
    let across = fitting.min(packages.len()).max(1);
    let outer = ((page.width() + 1) / across).saturating_sub(1);
    let width = outer.min(BOX_WIDTHS.1).saturating_sub(BOX_EDGES);
    let packages: Vec<_> = packages.into_iter().collect();
    for row in packages.chunks(across) {
        let inside = |(_, all): &(_, Vec<_>)| package(width, node, &devices, all);
        let insides: Vec<_> = row.iter().map(inside).collect();
        let height = insides.iter().map(Page::height).max().unwrap_or(0);
        let boxes = row.iter().zip(insides).map(|((index, _), mut inside)| {
            inside.grow_to(height);
            inside.boxed(&format!("Package {index}"))
        });
        page.append_across(boxes, 1);
    }

    let numa_nodes = || topology.numa_nodes.iter().map(|numa| Some(numa.index));
    let is_placed = |device: &&LocalDevice| numa_nodes().any(|it| it == device.numa_node);
    let unplaced: Vec<_> = devices.iter().filter(|device| !is_placed(device)).collect();
    if !unplaced.is_empty() {
        page.plain("Not tied to a NUMA node");
        add_devices(page, node, &unplaced);
    }
}

/// The devices that discovery placed, and then those that only other probes saw.
fn devices(node: &Node, topology: &Topology) -> Vec<LocalDevice> {
    let mut devices = topology.devices.clone();
    for port in &node.rdma {
        if devices.iter().all(|device| device.name != port.device) {
            devices.push(LocalDevice::new("rdma", port.device.clone(), None));
        }
    }
    // Discovery and the driver name the same GPUs differently.
    if devices.iter().all(|device| device.kind != "gpu") {
        let names = node.gpu.iter().flat_map(|gpu| gpu.devices.clone());
        devices.extend(names.map(|name| LocalDevice::new("gpu", name, None)));
    }
    devices
}

fn package(width: usize, node: &Node, devices: &[LocalDevice], numa_nodes: &[&NumaNode]) -> Page {
    let mut page = Page::new(width);
    for numa in numa_nodes {
        let memory = size(numa.memory_bytes);
        let text = match numa.cpus.as_str() {
            "" => format!("{memory}, no CPUs"),
            cpus => format!("{memory}, CPUs {cpus}"),
        };
        let lead = span(format!("NUMA {}  ", numa.index), theme::ACCENT);
        page.hang(lead, |page| page.plain(text));
        let near = devices.iter().filter(|it| it.numa_node == Some(numa.index));
        add_devices(&mut page, node, &near.collect::<Vec<_>>());
    }
    page
}

fn add_devices(page: &mut Page, node: &Node, devices: &[&LocalDevice]) {
    for (index, device) in devices.iter().enumerate() {
        let is_last = index + 1 == devices.len();
        let branch = if is_last { " └─ " } else { " ├─ " };
        let mut spans = vec![
            span(branch, theme::QUIET),
            span(format!("{:5}", device.kind.to_uppercase()), theme::QUIET),
            span(&device.name, theme::PLAIN),
        ];
        if let Some(fault) = fault(node, &device.name) {
            spans.extend(["  ".into(), marked_cell(theme::FAILURE, fault)]);
        }
        page.row(spans);
    }
}

/// What is wrong with a device, in a word or two.
fn fault(node: &Node, name: &str) -> Option<&'static str> {
    let ports = || node.rdma.iter().filter(|port| port.device == name);
    let mut transports = node.ucx.iter().flat_map(|ucx| &ucx.transports);
    if ports().any(|port| port.access_error.is_some()) {
        Some("no access")
    } else if ports().count() > 0 && ports().all(|port| port.state != "ACTIVE") {
        Some("not active")
    } else {
        transports
            .any(|used| used.error.is_some() && used.device.split(':').next() == Some(name))
            .then_some("fails")
    }
}
