//! RDMA devices and their ports, from sysfs.

use std::path::Path;

use itertools::Itertools;
use nix::unistd::{AccessFlags, access};

use super::files;
use crate::case::RdmaPort;

/// A RoCE port's table has hundreds of entries, and those in use come first.
const MOST_GIDS: usize = 16;

/// Every port of every device, on the system whose files are under `root`.
pub(super) fn ports(root: &Path) -> Vec<RdmaPort> {
    let class = root.join("sys/class/infiniband");
    let mut ports = Vec::new();
    for device in files::names(&class) {
        let folder = class.join(&device);
        let device_file = device_file(root, &device);
        let access_error = match &device_file {
            Some(file) => access(&root.join(file), AccessFlags::R_OK | AccessFlags::W_OK)
                .err()
                .map(|error| error.desc().to_owned()),
            None => Some("no verbs device: the module ib_uverbs is not loaded".into()),
        };
        for number in files::names(folder.join("ports")) {
            let port = folder.join("ports").join(&number);
            let state = files::value(port.join("state")).unwrap_or_default();
            ports.push(RdmaPort {
                device: device.clone(),
                port: number.parse().unwrap_or_default(),
                driver: files::link_name(folder.join("device/driver"))
                    .or_else(|| folder.join("parent").exists().then(|| "rdma_rxe".into())),
                firmware: files::value(folder.join("fw_ver")),
                state: state.rsplit(' ').next().unwrap_or_default().into(),
                link_layer: files::value(port.join("link_layer")).unwrap_or_default(),
                rate: files::value(port.join("rate")),
                interface: files::value(port.join("gid_attrs/ndevs/0"))
                    .or_else(|| files::value(folder.join("parent")))
                    .or_else(|| interface(&folder, &number)),
                gids: gids(&port),
                device_file: device_file.as_ref().map(|file| format!("/{file}")),
                access_error: access_error.clone(),
            });
        }
    }
    ports
}

fn device_file(root: &Path, device: &str) -> Option<String> {
    let mut all = files::paths(root.join("sys/class/infiniband_verbs"));
    let own = all.find(|it| files::value(it.join("ibdev")).as_deref() == Some(device))?;
    Some(format!("dev/infiniband/{}", files::base_name(own)))
}

/// The interface on the same adapter whose `dev_port`, counted from 0, is this port.
fn interface(device: &Path, port: &str) -> Option<String> {
    let folder = device.join("device/net");
    let wanted = port.parse::<u32>().ok()?.checked_sub(1)?;
    let mut names = files::names(&folder).into_iter();
    names.find(|name| files::number(folder.join(name).join("dev_port")).unwrap_or(0) == wanted)
}

fn gids(port: &Path) -> Vec<String> {
    let gids = (0..MOST_GIDS).filter_map(|index| files::value(port.join(format!("gids/{index}"))));
    // InfiniBand fills unused entries with the subnet prefix alone.
    let unused = ["0000", "fe80"].map(|start| format!("{start}{}", ":0000".repeat(7)));
    gids.filter(|gid| !unused.contains(gid)).dedup().collect()
}
