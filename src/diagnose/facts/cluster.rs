//! What only several nodes together show.

use super::interfaces::{UNREACHABLE, UNRESOLVED, main_interface};
use super::scene::{Scene, require};
use super::{Definition, Fact, Site, Weight, list};
use crate::case::ranges::{expand_hosts, fold_hosts};
use crate::case::{Evidence, NodeGroup, RankState};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "peer-unresolved",
        about: "The name of one of the job's nodes does not resolve. Fields: name, error, interface.",
        weight: Weight::Cause,
        site: Site::Anywhere,
        find: peer_unresolved,
    },
    Definition {
        name: "ports-blocked",
        about: "A node cannot connect to a port of another node of the job. Fields: peer, error.",
        weight: Weight::Cause,
        site: Site::Ranks,
        find: ports_blocked,
    },
    Definition {
        name: "address-shared",
        about: "Several nodes have one address, and the job stopped in connecting its ranks. \
                Fields: interface, interfaces, address, nodes, good, ucx_devices.",
        weight: Weight::Cause,
        site: Site::Job,
        find: |scene| Some(shared_address(scene)?.shown_by(connecting_failed(scene)?)),
    },
    Definition {
        name: "address-shared-unused",
        about: "As address-shared, but the job did not fail of it.",
        weight: Weight::Remark,
        site: Site::Job,
        find: |scene| {
            require(connecting_failed(scene).is_none())?;
            shared_address(scene)
        },
    },
    Definition {
        name: "odd-node-suspect",
        about: "Start-up failed, and some nodes differ in a library, a port or an interface. \
                Fields: as odd-node.",
        weight: Weight::Suspect,
        site: Site::Job,
        find: |scene| {
            require(scene.stuck() || connecting_failed(scene).is_some())?;
            odd_node(
                scene,
                &["library ", "program ", "port ", "transport ", "interface "],
            )
        },
    },
    Definition {
        name: "odd-node",
        about: "Some of the job's nodes differ from most. Fields: odd, usual, kind, differences.",
        weight: Weight::Remark,
        site: Site::Job,
        find: |scene| odd_node(scene, &[""]),
    },
    Definition {
        name: "nodes-silent",
        about: "Some of the job's nodes could not be probed. Fields: nodes, reason.",
        weight: Weight::Remark,
        site: Site::Job,
        find: silent,
    },
];

const CONNECT_FAILED: &[&str] = &[
    "unexpected process identifier",
    "cannot find a corresponding process",
    "failed to tcp connect",
    "unable to complete a tcp connection",
    "connect() to",
    "connect(fd=",
    "no route to host",
    "connection refused",
    "connection timed out",
    "connection reset by",
    "unable to connect",
    "unable to reliably start",
    "lost communication",
];

/// The symptom, if the job hung in MPI or could not connect its processes.
fn connecting_failed(scene: &Scene) -> Option<Option<Evidence>> {
    require(scene.failed() && !scene.singletons())?;
    let line = scene.output.says(CONNECT_FAILED);
    let line = line.or_else(|| scene.output.says(UNREACHABLE));
    let run = scene.watched();
    let all_in_mpi = run.is_some_and(|run| run.reached(RankState::InInit) == run.rank_count());
    let waits = scene.hung() && all_in_mpi && scene.reached(RankState::InInit);
    (line.is_some() && scene.stuck() || waits || line.is_some() && is_early(scene)).then_some(line)
}

/// Whether the job ended soon enough for its first messages to be what failed.
fn is_early(scene: &Scene) -> bool {
    let run = scene.run();
    run.is_some_and(|run| run.seconds - run.queued_seconds < 300.0)
}

fn peer_unresolved(scene: &Scene) -> Option<Fact> {
    require(scene.stuck())?;
    let symptom = scene.output.says(UNRESOLVED)?;
    let mut peers = scene.node.names.iter().skip(1);
    let peer = peers.find(|it| it.error.is_some() && scene.output.names(&it.name).is_some())?;
    let error = peer.error.as_ref()?;
    let fact = Fact::default()
        .maybe("interface", main_interface(scene.node).map(|it| &it.name))
        .with("name", &peer.name)
        .with("error", error);
    let fact = fact.probed("network", format!("{}: {error}", peer.name));
    Some(fact.shown_by(symptom))
}

fn ports_blocked(scene: &Scene) -> Option<Fact> {
    let mut connections = scene.node.connections.iter();
    let (peer, error) = connections.find_map(|it| Some((&it.host, it.error.as_ref()?)))?;
    let symptom = connecting_failed(scene);
    require(symptom.is_some() || scene.hung() && scene.stuck_in_mpi())?;
    // A name that does not resolve is no firewall.
    let error_text = error.to_ascii_lowercase();
    require(!UNRESOLVED.iter().any(|it| error_text.contains(it)))?;
    let fact = Fact::default().with("peer", peer).with("error", error);
    let fact = fact.probed("network", format!("connecting to {peer}: {error}"));
    Some(fact.shown_by(symptom.flatten()))
}

fn shared_address(scene: &Scene) -> Option<Fact> {
    let node = scene.case.rank_node()?;
    let all = &scene.case.cluster.shared_addresses;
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
    let good = main_interface(node).map(|it| &it.name).filter(is_unique);
    let ports = node.rdma.iter().filter(|port| port.usable());
    let devices: Vec<_> = ports.map(|it| it.ucx_name()).chain(good.cloned()).collect();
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
fn odd_node(scene: &Scene, kinds: &[&str]) -> Option<Fact> {
    let groups = &scene.case.nodes;
    require(groups.len() > 1)?;
    // Between groups of one size, the usual one is the one that is like the launcher's node.
    let home = scene
        .case
        .launch_node
        .as_ref()
        .map(|node| node.peer_traits());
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
    fact.hosts = Some(odd);
    Some(
        differences
            .into_iter()
            .fold(fact, |fact, line| fact.probed("nodes", line)),
    )
}

fn silent(scene: &Scene) -> Option<Fact> {
    let silent = &scene.case.cluster.silent;
    require(!silent.is_empty())?;
    let nodes = fold_hosts(silent.iter().flat_map(|nodes| expand_hosts(&nodes.hosts)));
    let reason = list(silent.iter().map(|nodes| &nodes.reason));
    let mut fact = Fact::default().with("nodes", &nodes).with("reason", reason);
    fact.hosts = Some(nodes).filter(|nodes| !nodes.is_empty());
    Some(fact)
}
