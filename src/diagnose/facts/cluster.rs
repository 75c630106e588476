//! What only several nodes together show.

use super::interfaces::{devices_on, main_interface, shared_network};
use super::{Definition, Fact, Find, Job, Scope, list, require};
use crate::case::NodeGroup;
use crate::case::ranges::{expand_hosts, fold_hosts};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "peer-lookup-failed",
        about: "The name of another of the job's nodes does not resolve.",
        fields: &[&["name", "error", "interface"]],
        scope: Scope::AllNodes,
        find: Find::Each(failed_lookups),
    },
    Definition {
        name: "peer-port-closed",
        about: "A node cannot connect to a port of another node of the job.",
        fields: &[&["peer", "error"]],
        scope: Scope::Ranks,
        find: Find::One(closed_port),
    },
    Definition {
        name: "address-duplicated",
        about: "Several nodes have one address, on an interface that MPI may use.",
        fields: &[
            &["interface", "interfaces", "address", "nodes"],
            &["good", "ucx_devices"],
        ],
        scope: Scope::Job,
        find: Find::One(duplicate_address),
    },
    Definition {
        name: "odd-node-stack",
        about: "Some of the job's nodes differ from most in a library, a port or an interface.",
        fields: &[DIFFERENCE],
        scope: Scope::Job,
        find: Find::One(|job| odd_node(job, STACK)),
    },
    Definition {
        name: "odd-node",
        about: "Some of the job's nodes differ from most.",
        fields: &[DIFFERENCE],
        scope: Scope::Job,
        find: Find::One(|job| odd_node(job, &[""])),
    },
    Definition {
        name: "nodes-silent",
        about: "Some of the job's nodes could not be probed.",
        fields: &[&["nodes", "reason"]],
        scope: Scope::Job,
        find: Find::One(silent),
    },
];

const DIFFERENCE: &[&str] = &["odd", "usual", "kind", "differences"];
const STACK: &[&str] = &["library ", "program ", "port ", "transport ", "interface "];

fn failed_lookups(job: &Job) -> Vec<Fact> {
    let peers = job.node.names.iter().skip(1).filter_map(|peer| {
        let error = peer.error.as_ref()?;
        let fact = Fact::default()
            .maybe("interface", main_interface(job.node).map(|it| &it.name))
            .with("name", &peer.name)
            .with("error", error);
        Some(fact.probed("network", format!("{}: {error}", peer.name)))
    });
    peers.collect()
}

fn closed_port(job: &Job) -> Option<Fact> {
    let mut connections = job.node.connections.iter();
    let (peer, error) = connections.find_map(|it| Some((&it.host, it.error.as_ref()?)))?;
    // Without an address, no port was tried.
    let lookup_errors = ["resol", "lookup", "not known"];
    require(!lookup_errors.iter().any(|it| error.contains(it)))?;
    let fact = Fact::default().with("peer", peer).with("error", error);
    Some(fact.probed("network", format!("connecting to {peer}: {error}")))
}

fn duplicate_address(job: &Job) -> Option<Fact> {
    let node = job.rank_node()?;
    let all = &job.cluster.shared_addresses;
    let setting = |name| node.setting(name).map(|setting| setting.value.as_str());
    let shared = all.iter().find(|shared| {
        let interface = node
            .interfaces
            .iter()
            .find(|it| it.name == shared.interface);
        let listed = |list: &str| {
            let is = |item| item == shared.interface || interface.is_some_and(|it| it.is(item));
            list.split(',').any(is)
        };
        let includes = [
            "OMPI_MCA_btl_tcp_if_include",
            "UCX_NET_DEVICES",
            "FI_TCP_IFACE",
        ];
        let mut includes = includes.into_iter().filter_map(setting);
        interface.is_none_or(|interface| interface.up)
            && includes.all(|list| list == "all" || listed(list) != list.starts_with('^'))
            && !setting("OMPI_MCA_btl_tcp_if_exclude").is_some_and(listed)
    })?;
    let is_unique = |name: &&String| all.iter().all(|shared| shared.interface != **name);
    // The nodes may have different names for the one network that they share.
    let network = shared_network(node, job.groups);
    let mut names = network.map_or(Vec::new(), |it| devices_on(&it.subnet, job.groups));
    names.extend(
        main_interface(node)
            .filter(|_| names.is_empty())
            .map(|it| it.name.clone()),
    );
    names.retain(|name| is_unique(&name));
    let good = names.first().filter(|_| names.len() == 1);
    let ports = node.rdma.iter().filter(|port| port.usable());
    let devices: Vec<_> = ports.map(|it| it.ucx_name()).chain(names.clone()).collect();
    let seen = format!(
        "{} is {} on {}",
        shared.interface, shared.address, shared.hosts
    );
    let fact = Fact::default()
        .with("interface", &shared.interface)
        .with(
            "interfaces",
            list(all.iter().map(|it| &it.interface)).replace(' ', ""),
        )
        .with("address", &shared.address)
        .with("nodes", &shared.hosts)
        .maybe("good", good)
        .with("ucx_devices", devices.join(","));
    Some(fact.probed("network", seen))
}

/// The nodes that differ from the usual ones in a trait that starts with one of `kinds`.
fn odd_node(job: &Job, kinds: &[&str]) -> Option<Fact> {
    let groups = job.groups;
    require(groups.len() > 1)?;
    // Between groups of one size, the usual one is the one that is like the launcher's node.
    let home = job.launch_node.map(|node| node.peer_traits());
    let likeness = |group: &NodeGroup| {
        let traits = group.node.peer_traits();
        let usable = group.node.rdma.iter().filter(|port| port.usable()).count();
        let shared = home.iter().flatten();
        (
            usable,
            shared
                .filter(|(name, value)| traits.get(*name) == Some(value))
                .count(),
        )
    };
    let largest = groups.iter().filter(|group| group.count == groups[0].count);
    let usual = largest.rev().max_by_key(|group| likeness(group))?;
    let expected = usual.node.peer_traits();
    let (mut hosts, mut differences, mut first_kind) = (Vec::new(), Vec::new(), None);
    for group in groups {
        let found = group.node.peer_traits();
        let added = found.keys().filter(|name| !expected.contains_key(*name));
        let mut names: Vec<_> = expected.keys().chain(added).collect();
        names.retain(|name| found.get(*name) != expected.get(*name) && !name.starts_with("probe "));
        names.retain(|name| kinds.iter().any(|kind| name.starts_with(kind)));
        names.sort_by_key(|name| kinds.iter().position(|kind| name.starts_with(kind)));
        let Some(first) = names.first() else {
            continue;
        };
        first_kind = first_kind.or(first.split(' ').next().map(String::from));
        hosts.extend(expand_hosts(&group.hosts));
        differences.extend(names.into_iter().map(|name| {
            let value = |value: Option<&String>| value.map_or("absent".into(), String::clone);
            let (here, there) = (value(found.get(name)), value(expected.get(name)));
            format!(
                "{name} is {here} on {}, and {there} on {}",
                group.hosts, usual.hosts
            )
        }));
    }
    differences.truncate(6);
    let odd = fold_hosts(hosts);
    let mut fact = Fact::default()
        .with("kind", first_kind?)
        .with("odd", &odd)
        .with("usual", &usual.hosts)
        .with("differences", differences.join("; "));
    for line in differences {
        fact = fact.probed("nodes", line);
    }
    Some(fact.on_hosts(odd))
}

fn silent(job: &Job) -> Option<Fact> {
    let silent = &job.cluster.silent;
    require(!silent.is_empty())?;
    let nodes = fold_hosts(silent.iter().flat_map(|nodes| expand_hosts(&nodes.hosts)));
    let reason = list(silent.iter().map(|nodes| &nodes.reason));
    let fact = Fact::default().with("nodes", &nodes).with("reason", reason);
    Some(fact.on_hosts(nodes))
}
