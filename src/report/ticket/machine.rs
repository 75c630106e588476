//! The nodes: their devices and limits, how they differ, and what could not be told.

use std::collections::{BTreeMap, BTreeSet};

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
    if let Some((most, others)) = case
        .nodes
        .split_first()
        .filter(|(_, others)| !others.is_empty())
    {
        let usual = most.node.peer_traits();
        let mut odd: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for group in others {
            for change in changes(&usual, &group.node.peer_traits()) {
                odd.entry(change).or_default().push(&group.hosts);
            }
        }
        let rows = odd.into_iter().map(|([fact, there, usually], lists)| {
            let hosts = lists
                .into_iter()
                .flat_map(ranges::expand_hosts)
                .take(1 << 20);
            vec![ranges::fold_hosts(hosts), fact, there, usually]
        });
        blocks.push(Block::Note(format!(
            "The nodes fall into {} groups. The largest is {}.",
            case.nodes.len(),
            most.hosts
        )));
        blocks.push(Block::Table(
            &["nodes", "fact", "there", "in the largest group"],
            rows.collect(),
        ));
    }
    let mut rows = Rows::default();
    let shared = case.cluster.shared_addresses.iter();
    rows.quote(
        "same address",
        shared.map(|all| format!("{} on {} of {}", all.address, all.interface, all.hosts)),
    );
    blocks.push(Block::Rows(rows));
    Section::new("How the nodes differ", blocks)
}

/// Each fact that differs: its name, the odd value and the usual one.
pub(crate) fn changes(
    usual: &BTreeMap<String, String>,
    odd: &BTreeMap<String, String>,
) -> Vec<[String; 3]> {
    let names: BTreeSet<_> = usual.keys().chain(odd.keys()).collect();
    let differing = names
        .into_iter()
        .filter(|name| usual.get(*name) != odd.get(*name));
    let value = |value: Option<&String>| value.map_or("(none)".into(), String::clone);
    differing
        .map(|name| [name.clone(), value(odd.get(name)), value(usual.get(name))])
        .collect()
}

pub(crate) fn gaps(case: &Case) -> Section {
    let silent = case.cluster.silent.iter();
    let mut rows: Vec<_> = silent
        .map(|nodes| vec![nodes.hosts.clone(), "anything".into(), nodes.reason.clone()])
        .collect();
    let groups = case
        .nodes
        .iter()
        .map(|group| (group.hosts.clone(), &group.node));
    let launch = case
        .launch_node
        .iter()
        .map(|node| (format!("{} (launch node)", node.host), node));
    for (hosts, node) in groups.chain(launch) {
        let gaps = node.gaps.iter();
        rows.extend(gaps.map(|gap| vec![hosts.clone(), gap.probe.clone(), gap.reason.clone()]));
    }
    Section::new(
        "Could not tell",
        vec![Block::Table(&["on", "about", "because"], rows)],
    )
}

pub(super) fn devices(case: &Case) -> Section {
    let mut rows = Rows::default();
    if let Some(node) = shown_node(case) {
        let told = !node.gaps.iter().any(|gap| gap.probe.contains("rdma"));
        rows.prose(
            "RDMA",
            (node.rdma.is_empty() && told).then_some("no device"),
        );
        rows.prose("RDMA", node.rdma.iter().map(port));
        if let Some(ucx) = &node.ucx {
            rows.prose("UCX", transports(&ucx.transports));
            let worker = ucx.worker.map(|works| {
                if works {
                    "can be created"
                } else {
                    "cannot be created"
                }
            });
            rows.prose("UCX worker", worker);
            rows.quote("", &ucx.worker_messages);
        }
        rows.prose(
            "libfabric",
            node.libfabric
                .iter()
                .flat_map(|all| transports(&all.providers)),
        );
        rows.prose(
            "GPU",
            node.gpu.iter().map(|gpu| {
                let driver = gpu.driver_version.as_deref().unwrap_or("unknown");
                format!(
                    "{}, driver {driver}: {}",
                    gpu.vendor,
                    words::list(&gpu.devices)
                )
            }),
        );
        add_network(&mut rows, node);
    }
    Section::new(
        format!("Devices{}", words::whose(case)),
        vec![Block::Rows(rows)],
    )
}

pub(crate) fn port(port: &RdmaPort) -> String {
    let tagged =
        |tag: &str, value: &Option<String>| value.as_ref().map(|value| format!("{tag}{value}"));
    let parts = [
        Some(format!("{}:{} {}", port.device, port.port, port.state)),
        Some(port.link_layer.clone()),
        port.rate.clone(),
        tagged("driver ", &port.driver),
        tagged("firmware ", &port.firmware),
        tagged("on ", &port.interface),
        Some(
            port.gids
                .first()
                .map_or("no GID".into(), |gid| format!("GID {gid}")),
        ),
        tagged("cannot be opened: ", &port.access_error),
    ];
    words::list(parts.into_iter().flatten())
}

/// Those that open on one line, then each that does not.
fn transports(all: &[Transport]) -> Vec<String> {
    let name = |transport: &Transport| format!("{}/{}", transport.name, transport.device);
    let working = all.iter().filter(|transport| transport.error.is_none());
    let broken = all.iter().filter_map(|transport| {
        Some(format!(
            "{} cannot be opened: {}",
            name(transport),
            transport.error.as_ref()?
        ))
    });
    [words::list(working.map(name))]
        .into_iter()
        .chain(broken)
        .collect()
}

pub(crate) fn network(node: &Node) -> Section {
    let mut rows = Rows::default();
    add_network(&mut rows, node);
    Section::new("Network", vec![Block::Rows(rows)])
}

fn add_network(rows: &mut Rows, node: &Node) {
    let unresolved = node.names.iter().filter_map(|lookup| {
        Some(format!(
            "{} does not resolve: {}",
            lookup.name,
            lookup.error.as_ref()?
        ))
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
    let state = format!(
        "{} {}",
        interface.name,
        if interface.up { "up" } else { "down" }
    );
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
            .map(|works| if works { "works" } else { "is refused" }.to_owned());
        let scope = system
            .ptrace_scope
            .map(|scope| format!("ptrace_scope {scope}"));
        rows.prose("CMA", [words::list([cma, scope].into_iter().flatten())]);
        rows.prose("kernel has", [words::list(&system.kernel_modules)]);
    }
    Section::new(
        format!("System{}", words::whose(case)),
        vec![Block::Rows(rows)],
    )
}

fn add_basics(rows: &mut Rows, node: &Node) {
    let system = &node.system;
    rows.prose(
        "system",
        [words::list([
            &system.distribution,
            &system.kernel,
            &system.architecture,
        ])],
    );
    rows.prose(
        "limits",
        [words::list(
            node.limits.iter().map(|(name, both)| limit(*name, *both)),
        )],
    );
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
    let counts = [
        (topology.packages, "package"),
        (topology.dies, "die"),
        (topology.numa_nodes.len(), "NUMA node"),
        (topology.cores, "core"),
        (topology.threads, "thread"),
    ];
    let counts = counts.iter().filter(|(number, _)| *number > 0);
    let counts = words::list(counts.map(|(number, noun)| words::count(*number, noun)));
    let placed = topology.devices.iter().filter_map(|device| {
        Some(format!(
            "{} at NUMA node {}",
            device.name, device.numa_node?
        ))
    });
    let broken = topology.broken_component.iter();
    let broken = broken.map(|name| format!("hwloc's {name} component hangs or crashes"));
    [
        format!("{counts} (from {})", topology.source),
        words::list(placed),
    ]
    .into_iter()
    .chain(broken)
    .collect()
}

fn topology_xml(xml: &TopologyXml) -> String {
    let bundled = if xml.reader_bundled {
        "the bundled "
    } else {
        ""
    };
    let parts = [
        Some(format!("{} (from {})", xml.path, xml.setting)),
        xml.format_version
            .as_ref()
            .map(|version| format!("format {version}")),
        xml.reader_version
            .as_ref()
            .map(|version| format!("read by {bundled}hwloc {version}")),
        xml.error.clone(),
        xml.rejected_object
            .as_ref()
            .map(|object| format!("rejected object: {object}")),
    ];
    words::list(parts.into_iter().flatten())
}

fn folder(folder: &Folder) -> String {
    let space = folder.free_bytes.zip(folder.total_bytes);
    let parts = [
        Some(folder.path.clone()),
        folder.setting.as_ref().map(|name| format!("from {name}")),
        folder.filesystem.clone(),
        space.map(|(free, total)| format!("{} free of {}", size(free), size(total))),
        folder
            .write_error
            .as_ref()
            .map(|error| format!("cannot be written: {error}")),
    ];
    words::list(parts.into_iter().flatten())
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
    Section::new(
        format!("Launch node {}, not where the ranks ran", node.host),
        vec![Block::Rows(rows), table],
    )
}
