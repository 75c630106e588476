//! GPUs and their driver, from /proc and /sys.

use std::path::Path;

use super::files;
use super::topology::sysfs;
use crate::case::{Gpu, LocalDevice};

/// PCI vendors of GPUs that compute, the likeliest first, with their kernel modules.
const VENDORS: [(&str, &str, &[&str]); 3] = [
    ("0x10de", "nvidia", &["nvidia"]),
    ("0x1002", "amd", &["amdgpu"]),
    ("0x8086", "intel", &["xe", "i915"]),
];

/// The GPUs of the system whose files are under `root`.
pub(super) fn examine(root: &Path) -> Option<Gpu> {
    let cards = cards(root);
    let nvidia = root.join("proc/driver/nvidia");
    VENDORS.iter().find_map(|(id, vendor, modules)| {
        let own = cards.iter().filter(|(vendor, _)| vendor == id);
        let mut addresses: Vec<_> = own.map(|(_, card)| card.name.clone()).collect();
        if addresses.is_empty() && *vendor == "nvidia" {
            addresses = files::names(nvidia.join("gpus"));
        }
        let describe = |address: &String| {
            let information = files::read(nvidia.join("gpus").join(address).join("information"));
            let model = files::field(&information.unwrap_or_default(), "Model:").map(str::to_owned);
            let model = model.or_else(|| {
                files::value(root.join(format!("sys/bus/pci/devices/{address}/product_name")))
            });
            model.map_or(address.clone(), |model| format!("{model} ({address})"))
        };
        let mut versions = modules
            .iter()
            .filter_map(|module| files::value(root.join(format!("sys/module/{module}/version"))));
        (!addresses.is_empty()).then(|| Gpu {
            vendor: (*vendor).into(),
            driver_version: versions
                .next()
                .or_else(|| banner_version(&nvidia).filter(|_| *vendor == "nvidia")),
            devices: addresses.iter().map(describe).collect(),
        })
    })
}

fn banner_version(nvidia: &Path) -> Option<String> {
    let banner = files::read(nvidia.join("version")).ok()?;
    let mut words = files::field(&banner, "NVRM version:")?.split_whitespace();
    let is_version =
        |word: &&str| word.contains('.') && word.chars().all(|c| c == '.' || c.is_ascii_digit());
    words.find(is_version).map(Into::into)
}

/// The display controllers and accelerators of the known vendors, each with its vendor's id.
pub(super) fn cards(root: &Path) -> Vec<(String, LocalDevice)> {
    let card = |folder: std::path::PathBuf| {
        let class = files::value(folder.join("class"))?;
        let vendor = files::value(folder.join("vendor"))?;
        let is_gpu = class.starts_with("0x03") && VENDORS.iter().any(|(id, ..)| *id == vendor)
            || class.starts_with("0x12") && vendor == "0x1002";
        is_gpu.then(|| (vendor, sysfs::device("gpu", &folder, &folder)))
    };
    let bus = files::paths(root.join("sys/bus/pci/devices"));
    bus.filter_map(card).collect()
}
