//! Network interfaces, and the names that must resolve on a node.

use std::net::Ipv4Addr;

use super::settings::parameter;
use super::{Definition, Fact, Find, Job, SETTING, Scope, list, require};
use crate::case::{Interface, Node, NodeGroup, Setting};
use crate::command::Role;

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "interface-choice-empty",
        about: "A setting or an option leaves no interface that is up. `needs_tcp`: Open MPI's \
                ranks have no other path.",
        fields: &[
            SETTING,
            &["option", "why", "present", "instead"],
            &["parameter", "needs_tcp", "has_ports"],
        ],
        scope: Scope::AllNodes,
        find: Find::Each(empty_choices),
    },
    Definition {
        name: "loopback-not-up",
        about: "The loopback interface is down or has no address.",
        fields: &[&["interface"]],
        scope: Scope::AllNodes,
        find: Find::One(loopback_down),
    },
    Definition {
        name: "own-lookup-failed",
        about: "A node's own name does not resolve. `peers` are the other hosts on the launch \
                line.",
        fields: &[&["hostname", "error", "alone", "interface", "peers"]],
        scope: Scope::AllNodes,
        find: Find::One(own_lookup_failed),
    },
];

fn chooses_interface(name: &str) -> bool {
    name.ends_with("_IFACE") || name.ends_with("_if_include") || name.ends_with("_if_exclude")
}

impl Interface {
    fn ipv4(&self) -> impl Iterator<Item = Ipv4Addr> {
        let addresses = self.addresses.iter();
        addresses.filter_map(|address| address.split('/').next()?.parse().ok())
    }

    fn carries_traffic(&self) -> bool {
        self.up && self.addresses.iter().any(|it| !it.starts_with("fe80"))
    }

    /// Whether an item of a list, a name or a subnet, means this interface.
    pub(super) fn is(&self, item: &str) -> bool {
        let in_subnet = || {
            let (network, bits) = item.split_once('/')?;
            let network = u32::from(network.parse::<Ipv4Addr>().ok()?);
            let shift = 32u32.checked_sub(bits.parse().ok()?)?;
            let differs = |own: Ipv4Addr| (u32::from(own) ^ network).checked_shr(shift);
            Some(self.ipv4().any(|own| differs(own).unwrap_or(0) == 0))
        };
        self.name == item || in_subnet() == Some(true)
    }
}

/// The interface that the node's own name points to, or else the first real one.
pub(super) fn main_interface(node: &Node) -> Option<&Interface> {
    let bridges = ["docker", "virbr", "br-", "veth", "cni", "podman"];
    let own = node.names.first().into_iter().flat_map(|it| &it.addresses);
    let own: Vec<Ipv4Addr> = own.filter_map(|address| address.parse().ok()).collect();
    let working = node.interfaces.iter().filter(|it| it.carries_traffic());
    working.min_by_key(|interface| {
        (
            interface.loopback,
            !interface.ipv4().any(|address| own.contains(&address)),
            bridges.iter().any(|it| interface.name.starts_with(it)),
        )
    })
}

/// An IPv4 network, as one node is joined to it.
pub(in crate::diagnose) struct Network<'a> {
    pub(in crate::diagnose) interface: &'a str,
    pub(in crate::diagnose) address: Ipv4Addr,
    /// Such as `10.0.0.0/24`.
    pub(in crate::diagnose) subnet: String,
}

/// The network that joins this node to all the others, where none of them has its address too.
pub(in crate::diagnose) fn shared_network<'a>(
    node: &'a Node,
    groups: &[NodeGroup],
) -> Option<Network<'a>> {
    let working = node.interfaces.iter().filter(|it| it.up && !it.loopback);
    let interfaces = main_interface(node)
        .filter(|it| !it.loopback)
        .into_iter()
        .chain(working);
    let mut networks = interfaces.flat_map(|interface| {
        interface.addresses.iter().filter_map(|text| {
            let (address, bits) = text.split_once('/')?;
            let address: Ipv4Addr = address.parse().ok()?;
            let mask = u32::MAX.checked_shl(32u32.checked_sub(bits.parse().ok()?)?)?;
            Some(Network {
                interface: &interface.name,
                address,
                subnet: format!("{}/{bits}", Ipv4Addr::from(address.to_bits() & mask)),
            })
        })
    });
    networks.find(|network| {
        let joins = |group: &NodeGroup| {
            let other = &group.node;
            other
                .interfaces
                .iter()
                .any(|it| it.up && it.is(&network.subnet))
                && (other.host == node.host || !other.has_address(&network.address.to_string()))
        };
        !groups.is_empty() && groups.iter().all(joins)
    })
}

/// Every name that the nodes have for their interface on a subnet.
pub(in crate::diagnose) fn devices_on(subnet: &str, groups: &[NodeGroup]) -> Vec<String> {
    let interfaces = groups.iter().flat_map(|group| &group.node.interfaces);
    let names = interfaces
        .filter(|it| it.up && it.is(subnet))
        .map(|it| it.name.clone());
    Vec::from_iter(std::collections::BTreeSet::from_iter(names))
}

/// Every setting and option that leaves its layer no working interface.
fn empty_choices(job: &Job) -> Vec<Fact> {
    let node = job.node;
    let options = job.options().filter_map(|(option, role)| {
        require(matches!(role, Some(Role::SetsOnly(name)) if chooses_interface(name)))?;
        let fact = Fact::default().with("option", &option.name);
        let fact = fact.with("origin", "the launcher's arguments");
        Some(fact.with("value", option.values.concat()))
    });
    let is_option = |it: &Setting| {
        let mut roles = job.options().filter_map(|(_, role)| role);
        roles.any(|role| matches!(role, Role::SetsOnly(name) if name == it.name))
    };
    let settings = job
        .settings()
        .filter(|it| chooses_interface(&it.name) && !is_option(it));
    let choices = options.chain(settings.map(Fact::of_setting));
    let working = || node.interfaces.iter().filter(|it| it.carries_traffic());
    let btl = job.variable("OMPI_MCA_btl").unwrap_or("^");
    let only_tcp = !btl.starts_with('^') && !btl.contains("sm") && !btl.contains("vader");
    let needs_tcp = job.open_mpi() && (only_tcp || job.node_count() > 1);
    let empty = choices.filter_map(|fact| {
        let value = fact.fields.get("value").filter(|it| !it.is_empty())?;
        let excludes = fact.field("name").ends_with("_if_exclude");
        let parameter = parameter(fact.field("name")).to_owned();
        let listed = |it: &Interface| value.split(',').any(|item| it.is(item.trim()));
        let useful = |it: &&Interface| !it.loopback || job.node_count() == 1;
        require(!node.interfaces.is_empty())?;
        require(!working().filter(useful).any(|it| listed(it) != excludes))?;
        let why = match node.interfaces.iter().find(|it| listed(it)) {
            _ if excludes => "it excludes every interface that is up".into(),
            None => format!("there is no {value}"),
            Some(it) if !it.up => format!("{} is down", it.name),
            Some(it) if it.loopback => format!("{} reaches no other node", it.name),
            Some(it) => format!("{} has no address", it.name),
        };
        let present = list(working().map(|it| &it.name));
        let instead = main_interface(node).filter(|_| !excludes);
        let fact = fact
            .maybe("instead", instead.map(|it| &it.name))
            .with("parameter", parameter)
            .flag("needs_tcp", needs_tcp)
            .flag("has_ports", !node.rdma.is_empty());
        let fact = fact.probed("network", format!("up, with an address: {present}"));
        Some(fact.with("why", why).with("present", present))
    });
    empty.collect()
}

fn loopback_down(job: &Job) -> Option<Fact> {
    let loopback = job.node.interfaces.iter().find(|it| it.loopback)?;
    require(!loopback.carries_traffic())?;
    let fact = Fact::default().with("interface", &loopback.name);
    let seen = format!("{} is down or has no address", loopback.name);
    Some(fact.probed("network", seen))
}

fn own_lookup_failed(job: &Job) -> Option<Fact> {
    let own = job.node.names.first()?;
    let error = own.error.as_ref()?;
    let hosts = job.launch.into_iter().flat_map(|launch| &launch.hosts);
    let peers: Vec<_> = hosts.filter(|it| **it != own.name).cloned().collect();
    let fact = Fact::default()
        .with("hostname", &own.name)
        .with("error", error)
        .with("peers", peers.join(" "))
        .flag("alone", job.node_count() == 1)
        .maybe("interface", main_interface(job.node).map(|it| &it.name));
    Some(fact.probed("network", format!("{}: {error}", own.name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_is_a_name_or_a_subnet() {
        let interface = Interface {
            name: "eth0".into(),
            addresses: vec!["10.1.2.3/16".into(), "fe80::1/64".into()],
            ..Interface::default()
        };
        for item in ["eth0", "10.1.0.0/16", "10.1.2.3/32", "0.0.0.0/0"] {
            assert!(interface.is(item), "{item}");
        }
        for item in ["eth", "10.2.0.0/16", "10.1.2.3/33", "/", ""] {
            assert!(!interface.is(item), "{item}");
        }
    }
}
