//! The topology as the kernel gives it, for where hwloc cannot be used.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::case::{LocalDevice, NumaNode, Topology, ranges};
use crate::probe::files;

/// The topology of the system whose files are under `root`.
pub(in crate::probe) fn read(root: &Path) -> Option<Topology> {
    let cpus = root.join("sys/devices/system/cpu");
    let id = |cpu: u32, name: &str| {
        files::number::<usize>(cpus.join(format!("cpu{cpu}/topology/{name}"))).unwrap_or(0)
    };
    let online = ranges::expand_numbers(&files::value(cpus.join("online"))?);
    let place = |&cpu: &u32| ["physical_package_id", "die_id", "core_id"].map(|name| id(cpu, name));
    let cores: BTreeSet<_> = online.iter().map(place).collect();
    let packages: BTreeSet<_> = cores.iter().map(|core| core[0]).collect();

    let nodes = files::paths(root.join("sys/devices/system/node"));
    let numa_node = |folder: PathBuf| {
        let index = files::base_name(&folder)
            .strip_prefix("node")?
            .parse()
            .ok()?;
        let cpus = files::value(folder.join("cpulist")).unwrap_or_default();
        let package = ranges::expand_numbers(&cpus)
            .first()
            .map_or(0, |&cpu| id(cpu, "physical_package_id"));
        let memory = files::read(folder.join("meminfo")).unwrap_or_default();
        Some(NumaNode {
            index,
            package: packages.range(..package).count(),
            cpus,
            memory_bytes: files::field(&memory, &format!("Node {index} MemTotal:"))
                .and_then(|amount| amount.strip_suffix(" kB")?.parse::<u64>().ok())
                .map_or(0, |kilobytes| kilobytes.saturating_mul(1024)),
        })
    };
    Some(Topology {
        source: "sysfs".into(),
        packages: packages.len(),
        dies: cores.iter().map(|core| &core[..2]).dedup().count(),
        cores: cores.len(),
        threads: online.len(),
        numa_nodes: nodes.filter_map(numa_node).collect(),
        devices: devices(root, "net", "nic")
            .chain(devices(root, "infiniband", "rdma"))
            .collect(),
        ..Topology::default()
    })
}

/// The members of a class that have hardware behind them.
fn devices(root: &Path, class: &str, kind: &str) -> impl Iterator<Item = LocalDevice> {
    files::paths(root.join("sys/class").join(class)).filter_map(move |member| {
        let hardware = member.join("device");
        hardware.exists().then(|| device(kind, &member, &hardware))
    })
}

/// The device that is named as `entry`, and whose hardware has the folder `hardware`.
pub(in crate::probe) fn device(kind: &str, entry: &Path, hardware: &Path) -> LocalDevice {
    let numa_node = files::number(hardware.join("numa_node"));
    LocalDevice::new(kind, files::base_name(entry), numa_node)
}
