//! Compares the facts of many nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::case::{Node, NodeGroup, SharedAddress, ranges};

/// Nodes with the same traits, the largest group first.
pub(super) fn groups(mut nodes: Vec<Node>) -> Vec<NodeGroup> {
    nodes.sort_by(|a, b| a.host.cmp(&b.host));
    nodes.dedup_by(|a, b| a.host == b.host);
    let mut alike = BTreeMap::new();
    for node in nodes {
        let host = node.host.clone();
        alike
            .entry(node.peer_traits())
            .or_insert((node, Vec::new()))
            .1
            .push(host);
    }
    let group = |(node, hosts): (Node, Vec<String>)| NodeGroup {
        count: hosts.len(),
        hosts: ranges::fold_hosts(hosts),
        node,
    };
    let mut groups: Vec<_> = alike.into_values().map(group).collect();
    groups.sort_by_key(|group| (Reverse(group.count), group.hosts.clone()));
    groups
}

/// The addresses that more than one node has on an interface that is up.
pub(super) fn shared_addresses(nodes: &[Node]) -> Vec<SharedAddress> {
    let mut owners: BTreeMap<&str, (&str, Vec<&str>)> = BTreeMap::new();
    for node in nodes {
        for interface in node
            .interfaces
            .iter()
            .filter(|interface| interface.up && !interface.loopback)
        {
            for address in interface
                .addresses
                .iter()
                .filter(|address| !address.starts_with("fe80"))
            {
                let address = address.split('/').next().unwrap_or(address);
                let (_, hosts) = owners
                    .entry(address)
                    .or_insert((&interface.name, Vec::new()));
                if hosts.last() != Some(&node.host.as_str()) {
                    hosts.push(&node.host);
                }
            }
        }
    }
    let shared = owners.into_iter().filter(|(_, (_, hosts))| hosts.len() > 1);
    shared
        .map(|(address, (interface, hosts))| SharedAddress {
            interface: interface.into(),
            address: address.into(),
            hosts: ranges::fold_hosts(hosts),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::{Interface, Setting};

    fn node(number: usize) -> Node {
        let interface = |name: &str, address: String| Interface {
            name: name.into(),
            up: true,
            addresses: vec![address],
            ..Interface::default()
        };
        let interfaces = vec![
            interface("eth0", format!("10.0.0.{number}/24")),
            interface("docker0", "172.17.0.1/16".into()),
        ];
        let mut node = Node {
            host: format!("n{number:03}"),
            interfaces,
            ..Node::default()
        };
        node.system.kernel = if number == 7 { "5.14" } else { "6.1" }.into();
        node
    }

    #[test]
    fn the_odd_node_and_the_shared_address_stand_out() {
        let nodes: Vec<_> = (1..=20).rev().map(node).collect();
        let shared = SharedAddress {
            interface: "docker0".into(),
            address: "172.17.0.1".into(),
            hosts: "n[001-020]".into(),
        };
        assert_eq!(shared_addresses(&nodes), [shared]);
        let hosts: Vec<_> = groups(nodes).into_iter().map(|group| group.hosts).collect();
        assert_eq!(hosts, ["n[001-006,008-020]", "n007"]);
    }

    #[test]
    fn a_setting_tells_nodes_apart_unless_it_is_the_library_path() {
        for (name, count) in [("UCX_TLS", 2), ("LD_LIBRARY_PATH", 1)] {
            let mut nodes = vec![node(1), node(2)];
            nodes[1].settings.push(Setting {
                name: name.into(),
                value: "x".into(),
                ..Setting::default()
            });
            assert_eq!(groups(nodes).len(), count, "{name}");
        }
    }
}
