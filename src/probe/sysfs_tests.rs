//! The readers of /sys and /proc, on trees that stand for hardware which a test machine lacks.

use std::fs;

use tempfile::TempDir;

use super::{gpu, rdma, topology};
use crate::case::{LocalDevice, RdmaPort};

/// Builds a tree from lines of `path = text` and `path -> target`.
pub(super) fn tree(listing: &str) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for line in listing.trim().lines().map(str::trim) {
        let link = line.split_once(" -> ");
        let (path, rest) = link.or(line.split_once(" = ")).unwrap();
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match link {
            Some(_) => std::os::unix::fs::symlink(rest, path).unwrap(),
            None => fs::write(path, format!("{rest}\n")).unwrap(),
        }
    }
    root
}

#[test]
fn reads_infiniband_and_roce_ports() {
    let root = tree(
        "sys/class/infiniband/mlx5_10/fw_ver = 20.39.1002
        sys/class/infiniband/mlx5_10/device/driver -> ../../../bus/pci/drivers/mlx5_core
        sys/class/infiniband/mlx5_10/device/net/ib0/dev_port = 0
        sys/class/infiniband/mlx5_10/device/net/ib1/dev_port = 1
        sys/class/infiniband/mlx5_10/ports/1/state = 4: ACTIVE
        sys/class/infiniband/mlx5_10/ports/1/link_layer = InfiniBand
        sys/class/infiniband/mlx5_10/ports/1/rate = 200 Gb/sec (4X HDR)
        sys/class/infiniband/mlx5_10/ports/1/gids/0 = fe80:0000:0000:0000:0c42:a103:0001:0002
        sys/class/infiniband/mlx5_10/ports/1/gids/1 = fe80:0000:0000:0000:0000:0000:0000:0000
        sys/class/infiniband/mlx5_10/ports/2/state = 1: DOWN
        sys/class/infiniband_verbs/uverbs3/ibdev = mlx5_10
        dev/infiniband/uverbs3 = -
        sys/class/infiniband/mlx5_2/ports/1/state = 2: INIT
        sys/class/infiniband/mana_0/parent = eth1
        sys/class/infiniband/mana_0/ports/1/state = 4: ACTIVE
        sys/class/infiniband/mana_0/ports/1/gids/0 = 0000:0000:0000:0000:0000:0000:0000:0000
        sys/class/infiniband_verbs/uverbs0/ibdev = mana_0",
    );
    let [mana, unserved, first, second] = &rdma::ports(root.path())[..] else {
        panic!("four ports")
    };
    let denied = |port: &RdmaPort| port.access_error.clone().unwrap_or_default();
    assert!(mana.gids.is_empty());
    assert_eq!(mana.interface.as_deref(), Some("eth1"));
    assert_eq!(denied(mana), "No such file or directory");
    assert!(denied(unserved).contains("ib_uverbs"));
    assert_eq!((first.state.as_str(), first.gids.len()), ("ACTIVE", 1));
    assert_eq!(first.access_error, None);
    assert_eq!(first.driver.as_deref(), Some("mlx5_core"));
    assert_eq!(first.device_file, Some("/dev/infiniband/uverbs3".into()));
    assert_eq!((second.port, second.state.as_str()), (2, "DOWN"));
    assert_eq!(second.interface.as_deref(), Some("ib1"));
}

#[test]
fn reads_gpus_and_passes_over_the_console_adapter() {
    let console = "sys/bus/pci/devices/0000:03:00.0/class = 0x030000
        sys/bus/pci/devices/0000:03:00.0/vendor = 0x1a03
        sys/bus/pci/devices/0000:04:00.0/class = 0x068000
        sys/bus/pci/devices/0000:04:00.0/vendor = 0x10de\n";
    assert_eq!(gpu::examine(tree(console).path()), None);
    let root = tree(&format!(
        "{console}sys/bus/pci/devices/0000:17:00.0/class = 0x030200
        sys/bus/pci/devices/0000:17:00.0/vendor = 0x10de
        sys/bus/pci/devices/0000:17:00.0/numa_node = 1
        proc/driver/nvidia/version = NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5
        proc/driver/nvidia/gpus/0000:17:00.0/information = Model: \t NVIDIA A100"
    ));
    let found = gpu::examine(root.path()).unwrap();
    assert_eq!(found.vendor, "nvidia");
    assert_eq!(found.driver_version.unwrap(), "550.54.15");
    assert_eq!(found.devices, ["NVIDIA A100 (0000:17:00.0)"]);
    assert_eq!(gpu::cards(root.path())[0].1.numa_node, Some(1));
}

#[test]
fn reads_two_packages_of_two_dies() {
    let mut listing = "sys/devices/system/cpu/online = 0-7
        sys/devices/system/node/node0/cpulist = 0-3
        sys/devices/system/node/node1/cpulist = 4-7
        sys/devices/system/node/node1/meminfo = Node 1 MemTotal:   2048 kB
        sys/class/net/lo/mtu = 65536
        sys/class/net/eth0/device/numa_node = -1
        sys/class/infiniband/mlx5_0/device/numa_node = 1\n"
        .to_owned();
    for cpu in 0..8 {
        for (name, id) in [
            ("physical_package_id", cpu / 4 * 8),
            ("die_id", cpu / 2 % 2),
            ("core_id", 0),
        ] {
            listing += &format!("sys/devices/system/cpu/cpu{cpu}/topology/{name} = {id}\n");
        }
    }
    let found = topology::sysfs::read(tree(&listing).path()).unwrap();
    assert_eq!((found.packages, found.dies), (2, 4));
    assert_eq!((found.cores, found.threads), (4, 8));
    assert_eq!(found.numa_nodes[1].package, 1);
    assert_eq!(found.numa_nodes[1].memory_bytes, 2 << 20);
    let nic = LocalDevice::new("nic", "eth0".into(), None);
    let adapter = LocalDevice::new("rdma", "mlx5_0".into(), Some(1));
    assert_eq!(found.devices, [nic, adapter]);
}
