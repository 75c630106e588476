//! The nodes: their devices and limits, how they differ, and what could not be told.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use super::words::{labelled, optional};
use super::{Block, Rows, Section, software, words};
use crate::case::{
    Case, Folder, Interface, Limit, Node, RdmaPort, Resource, Topology, TopologyXml, Transport,
    ranges, size,
};

/// The node whose facts the ticket gives in full. [`words::whose`] says which it is.
pub(crate) fn shown_node(case: &Case) -> Option<&Node> {
    case.rank_node().or(case.launch_node.as_ref())
}

pub(crate) fn differences(case: &Case) -> Section {
    let mut blocks = Vec::new();
    if let [most, others @ ..] = &case.nodes[..]
        && !others.is_empty()
    {
        let usual = most.node.peer_traits();
        let mut odd: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for group in others {
            for change in changes(&usual, &group.node.peer_traits()) {
                odd.entry(change).or_default().push(&group.hosts);
            }
        }
        let rows = odd.into_iter().map(|([fact, there, usually], lists)| {
            vec![ranges::merge_hosts(lists), fact, there, usually]
        });
        let (count, largest) = (case.nodes.len(), &most.hosts);
        let note = format!("The nodes fall into {count} groups. The largest is {largest}.");
        let head = &["nodes", "fact", "there", "in the largest group"];
        blocks.extend([Block::Note(note), Block::Table(head, rows.collect())]);
    }
    let mut rows = Rows::default();
    let shared = case.cluster.shared_addresses.iter();
    let shared = shared.map(|all| format!("{} on {} of {}", all.address, all.interface, all.hosts));
    rows.quote("same address", shared);
    blocks.push(Block::Rows(rows));
    Section::new("How the nodes differ", blocks)
}

/// Each fact that differs: its name, the odd value and the usual one.
pub(crate) fn changes(
    usual: &BTreeMap<String, String>,
    odd: &BTreeMap<String, String>,
) -> Vec<[String; 3]> {
    let names = usual.keys().merge(odd.keys()).dedup();
    let differing = names.filter(|name| usual.get(*name) != odd.get(*name));
    let value = |value: Option<&String>| value.map_or("(none)".into(), String::clone);
    differing
        .map(|name| [name.clone(), value(odd.get(name)), value(usual.get(name))])
        .collect()
}

pub(crate) fn gaps(case: &Case) -> Section {
    let mut rows = Vec::new();
    let mut add = |cells: [&str; 3]| rows.push(cells.map(String::from).into());
    for silent in &case.cluster.silent {
        add([&silent.hosts, "anything", &silent.reason]);
    }
    let groups = case.nodes.iter().map(|it| (it.hosts.clone(), &it.node));
    let launch = case.launch_node.iter();
    for (hosts, node) in groups.chain(launch.map(|it| (format!("{} (launch node)", it.host), it))) {
        for gap in &node.gaps {
            add([&hosts, &gap.probe, &gap.reason]);
        }
    }
    let table = Block::Table(&["on", "about", "because"], rows);
    Section::new("Could not tell", vec![table])
}

/// Whether the node's list of RDMA ports can be trusted to be whole.
pub(crate) fn rdma_is_known(node: &Node) -> bool {
    !node.gaps.iter().any(|gap| gap.probe.contains("rdma"))
}

pub(super) fn devices(case: &Case) -> Section {
    let mut rows = Rows::default();
    if let Some(node) = shown_node(case) {
        if node.rdma.is_empty() && rdma_is_known(node) {
            rows.say("RDMA", "no device");
        }
        rows.prose("RDMA", node.rdma.iter().map(port));
        if let Some(ucx) = &node.ucx {
            rows.prose("UCX", transports(&ucx.transports));
            if let Some(works) = ucx.worker {
                let verb = if works { "can" } else { "cannot" };
                rows.say("UCX worker", format!("{verb} be created"));
            }
            rows.quote("", &ucx.worker_messages);
        }
        if let Some(fabric) = &node.libfabric {
            rows.prose("libfabric", transports(&fabric.providers));
        }
        if let Some(gpu) = &node.gpu {
            let driver = gpu.driver_version.as_deref().unwrap_or("unknown");
            let devices = words::list(&gpu.devices);
            rows.say("GPU", format!("{}, driver {driver}: {devices}", gpu.vendor));
        }
        add_network(&mut rows, node);
    }
    Section::of_rows(format!("Devices{}", words::whose(case)), rows)
}

pub(crate) fn port(port: &RdmaPort) -> String {
    words::list([
        format!("{}:{} {}", port.device, port.port, port.state),
        port.link_layer.clone(),
        optional(&port.rate),
        labelled("driver ", &port.driver),
        labelled("firmware ", &port.firmware),
        labelled("on ", &port.interface),
        port.gids
            .first()
            .map_or("no GID".into(), |gid| format!("GID {gid}")),
        labelled("cannot be opened: ", &port.access_error),
    ])
}

/// Those that open on one line, then each that does not.
fn transports(all: &[Transport]) -> Vec<String> {
    let name = |transport: &Transport| format!("{}/{}", transport.name, transport.device);
    let working = all.iter().filter(|transport| transport.error.is_none());
    let broken = all
        .iter()
        .filter_map(|it| Some((name(it), it.error.as_ref()?)));
    let mut lines = vec![words::list(working.map(name))];
    lines.extend(broken.map(|(name, error)| format!("{name} cannot be opened: {error}")));
    lines
}

pub(crate) fn network(node: &Node) -> Section {
    let mut rows = Rows::default();
    add_network(&mut rows, node);
    Section::of_rows("Network", rows)
}

fn add_network(rows: &mut Rows, node: &Node) {
    let unresolved = node.names.iter().filter_map(|lookup| {
        let error = lookup.error.as_ref()?;
        Some(format!("{} does not resolve: {error}", lookup.name))
    });
    let own = node.names.first().filter(|lookup| lookup.error.is_none());
    let own = own.map(|lookup| format!("{} is {}", lookup.name, words::list(&lookup.addresses)));
    let blocked = node
        .connections
        .iter()
        .filter_map(|attempt| Some(format!("{}: {}", attempt.host, attempt.error.as_ref()?)));
    rows.quote("cannot reach", blocked);
    rows.quote("interfaces", node.interfaces.iter().map(interface));
    rows.quote("names", own.into_iter().chain(unresolved));
}

fn interface(interface: &Interface) -> String {
    let state = if interface.up { "up" } else { "down" };
    let state = format!("{} {state}", interface.name);
    let mtu = interface.mtu.map(|mtu| format!("MTU {mtu}"));
    words::list([state].iter().chain(&mtu).chain(&interface.addresses))
}

pub(crate) fn system(case: &Case) -> Section {
    let mut rows = Rows::default();
    if let Some(node) = shown_node(case) {
        add_basics(&mut rows, node);
        let system = &node.system;
        rows.prose("container", &system.container);
        rows.prose("hardware", node.topology.iter().flat_map(topology));
        rows.quote("allowed CPUs", [&system.allowed_cpus]);
        rows.prose("memory", system.memory_bytes.map(size));
        rows.prose("hwloc XML", node.topology_xml.as_ref().map(topology_xml));
        rows.prose("/dev/shm", node.dev_shm.as_ref().map(folder));
        let cma = system
            .cma
            .map(|works| if works { "works" } else { "is refused" });
        let scope = labelled("ptrace_scope ", &system.ptrace_scope);
        rows.list("CMA", [optional(&cma), scope]);
        rows.list("fatal calls", &system.fatal_calls);
        rows.list("kernel has", &system.kernel_modules);
    }
    Section::of_rows(format!("System{}", words::whose(case)), rows)
}

fn add_basics(rows: &mut Rows, node: &Node) {
    let system = &node.system;
    let names = [&system.distribution, &system.kernel, &system.architecture];
    rows.list("system", names);
    let limits = node.limits.iter().map(|(name, both)| limit(*name, *both));
    rows.list("limits", limits);
    rows.prose("TMPDIR", node.tmpdir.as_ref().map(folder));
}

/// One bound of a limit, in its own unit.
pub(crate) fn amount(resource: Resource, bound: Option<u64>) -> String {
    match (resource, bound) {
        (_, None) => "unlimited".into(),
        (Resource::Nofile | Resource::Nproc, Some(items)) => items.to_string(),
        (_, Some(bytes)) => size(bytes),
    }
}

fn limit(resource: Resource, limit: Limit) -> String {
    let soft = amount(resource, limit.soft);
    match limit.soft == limit.hard {
        true => format!("{resource} {soft}"),
        false => format!("{resource} {soft} (hard {})", amount(resource, limit.hard)),
    }
}

fn topology(topology: &Topology) -> Vec<String> {
    let counts = words::counts(&[
        (topology.packages, "package"),
        (topology.dies, "die"),
        (topology.numa_nodes.len(), "NUMA node"),
        (topology.cores, "core"),
        (topology.threads, "thread"),
    ]);
    let placed = topology.devices.iter().filter_map(|device| {
        let index = device.numa_node?;
        Some(format!("{} at NUMA node {index}", device.name))
    });
    let broken = topology.broken_component.iter();
    let broken = broken.map(|name| format!("hwloc's {name} component hangs or crashes"));
    let counts = format!("{counts} (from {})", topology.source);
    chain([counts, words::list(placed)], broken).collect()
}

fn topology_xml(xml: &TopologyXml) -> String {
    let reader = match xml.reader_bundled {
        true => "read by the bundled hwloc ",
        false => "read by hwloc ",
    };
    words::list([
        format!("{} (from {})", xml.path, xml.setting),
        labelled("format ", &xml.format_version),
        labelled(reader, &xml.reader_version),
        optional(&xml.error),
        labelled("rejected object: ", &xml.rejected_object),
    ])
}

fn folder(folder: &Folder) -> String {
    let space = folder.free_bytes.zip(folder.total_bytes);
    let space = space.map(|(free, total)| format!("{} free of {}", size(free), size(total)));
    words::list([
        folder.path.clone(),
        labelled("from ", &folder.setting),
        optional(&folder.filesystem),
        optional(&space),
        labelled("cannot be written: ", &folder.write_error),
    ])
}

/// The launch node, where the ranks' nodes have their own sections.
pub(crate) fn launch_node(case: &Case) -> Section {
    let Some((node, ranks)) = case.launch_node.as_ref().zip(case.rank_node()) else {
        return Section::new("", Vec::new());
    };
    let mut rows = Rows::default();
    software::add_launcher(&mut rows, node);
    add_basics(&mut rows, node);
    add_network(&mut rows, node);
    let software = changes(&ranks.traits(), &node.traits()).into_iter();
    let software =
        software.filter(|[fact, ..]| fact.starts_with("library ") || fact.starts_with("setting "));
    let table = Block::Table(
        &["fact", "on the launch node", "where the ranks ran"],
        software.map(Vec::from).collect(),
    );
    let title = format!("Launch node {}, not where the ranks ran", node.host);
    Section::new(title, vec![Block::Rows(rows), table])
}
