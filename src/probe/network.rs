//! Interfaces, the names of the job's nodes, and one connection to another of them.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::{IpAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use itertools::Itertools;
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;

use super::job::Job;
use super::{child, files, isolated};
use crate::case::{Connection, Gap, Interface, NameLookup};

/// Every node looks its peers up, so a large job must not ask the name server for all of them.
const MOST_PEERS: usize = 32;
const CONNECT_LIMIT: Duration = Duration::from_secs(2);

/// This node's name.
pub(super) fn host_name() -> String {
    nix::unistd::gethostname()
        .map(files::text)
        .unwrap_or_default()
}

pub(super) fn interfaces(gaps: &mut Vec<Gap>) -> Vec<Interface> {
    let entries = getifaddrs().map_err(|error| gaps.push(Gap::new("interfaces", error.desc())));
    let mut interfaces = BTreeMap::new();
    for entry in entries.into_iter().flatten() {
        let name = &entry.interface_name;
        let interface = interfaces.entry(name.clone()).or_insert_with(|| Interface {
            name: name.clone(),
            up: entry
                .flags
                .contains(InterfaceFlags::IFF_UP | InterfaceFlags::IFF_RUNNING),
            loopback: entry.flags.contains(InterfaceFlags::IFF_LOOPBACK),
            mtu: files::number(format!("/sys/class/net/{name}/mtu")),
            addresses: Vec::new(),
        });
        interface.addresses.extend(address(&entry));
    }
    interfaces.into_values().collect()
}

fn address(entry: &InterfaceAddress) -> Option<String> {
    let ip = |address: SockaddrStorage| match address.as_sockaddr_in() {
        Some(v4) => Some(IpAddr::from(v4.ip())),
        None => Some(address.as_sockaddr_in6()?.ip().into()),
    };
    let length = match ip(entry.netmask?)? {
        IpAddr::V4(mask) => mask.to_bits().count_ones(),
        IpAddr::V6(mask) => mask.to_bits().count_ones(),
    };
    Some(format!("{}/{length}", ip(entry.address?)?))
}

/// Looks up this node and its peers, in a child, as the resolver cannot be interrupted.
pub(super) fn names(job: &Job, gaps: &mut Vec<Gap>) -> Vec<NameLookup> {
    let names = [host_name()].into_iter().chain(job.request.peers.clone());
    let names = names.unique().take(1 + MOST_PEERS).collect_vec();
    look_up(job, &names, gaps)
}

/// Looks up the launcher's node, to which its daemons may have to connect by name.
pub(super) fn launch_name(job: &Job, gaps: &mut Vec<Gap>) -> Option<NameLookup> {
    look_up(job, &[job.request.launch_host.clone()?], gaps).pop()
}

fn look_up(job: &Job, names: &[String], gaps: &mut Vec<Gap>) -> Vec<NameLookup> {
    let mut command = job.isolated("names");
    command.args(names).env_remove("LD_LIBRARY_PATH");
    let ran = child::run(command);
    let (records, _) = isolated::receive(&ran.output);
    if let Some(name) = names.get(records.len()) {
        gaps.push(ran.end.gap("names", &format!("the look-up of {name}")));
    }
    records.into_iter().map(|(_, lookup)| lookup).collect()
}

/// The child's side of [`names`].
pub(super) fn resolve_each(names: &[String]) -> Result<(), String> {
    for name in names {
        let mut lookup = NameLookup {
            name: name.clone(),
            ..NameLookup::default()
        };
        match (name.as_str(), 0).to_socket_addrs() {
            Ok(found) => lookup.addresses = found.map(|it| it.ip().to_string()).dedup().collect(),
            Err(error) => lookup.error = files::reason(&error).rsplit(": ").next().map(Into::into),
        }
        isolated::send(&lookup);
    }
    Ok(())
}

/// Tries the first peer. Nothing listens there, so a refusal shows an open path: a firewall drops
/// or rejects otherwise.
pub(super) fn try_peer(job: &Job) -> Option<Connection> {
    let (host, port) = job.request.peers.first().zip(job.request.peer_port)?;
    let address = (host.as_str(), port).to_socket_addrs().ok()?.next()?;
    let error = TcpStream::connect_timeout(&address, CONNECT_LIMIT).err();
    let error = error.filter(|error| error.kind() != ErrorKind::ConnectionRefused);
    Some(Connection {
        host: host.clone(),
        error: error.map(|error| files::reason(&error)),
    })
}
