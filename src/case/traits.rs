//! The facts of a node that can be compared with another node's, or another day's.

use std::collections::BTreeMap;

use super::{Executable, Folder, Node, Transport, size};

/// Comparable facts by name, such as `limit memlock`. The first word is the kind.
pub(crate) type Traits = BTreeMap<String, String>;

impl Node {
    /// What should be alike on alike nodes: no names, addresses or amounts that drift.
    pub(crate) fn traits(&self) -> Traits {
        let mut traits = Traits::new();
        self.add_system(&mut traits);
        self.add_devices(&mut traits);
        if let Some(program) = &self.program {
            add_executable(&mut traits, program);
        }
        for setting in self.settings.iter().filter(|setting| !setting.overridden) {
            traits.insert(format!("setting {}", setting.name), setting.value.clone());
        }
        for (resource, limit) in &self.limits {
            let soft = limit
                .soft
                .map_or("unlimited".into(), |soft| soft.to_string());
            traits.insert(format!("limit {resource}"), soft);
        }
        for (name, folder) in [("/dev/shm", &self.dev_shm), ("TMPDIR", &self.tmpdir)] {
            if let Some(folder) = folder {
                traits.insert(format!("folder {name}"), folder_trait(folder));
            }
        }
        for gap in &self.gaps {
            traits.insert(format!("probe {}", gap.probe), "could not tell".into());
        }
        traits
    }

    /// The traits in which the nodes of one job should agree.
    pub(crate) fn peer_traits(&self) -> Traits {
        let mut traits = self.traits();
        // Open MPI 5 adds to the library path on other nodes. What it leads to is compared anyway.
        traits.remove("setting LD_LIBRARY_PATH");
        traits
    }

    fn add_system(&self, traits: &mut Traits) {
        let system = &self.system;
        let unresolved = self
            .names
            .iter()
            .filter(|name| name.error.is_some())
            .count();
        let blocked = self.connections.iter().any(|tried| tried.error.is_some());
        let facts = [
            ("system kernel", Some(system.kernel.clone())),
            ("system distribution", Some(system.distribution.clone())),
            ("system architecture", Some(system.architecture.clone())),
            ("system container", system.container.clone()),
            (
                "system ptrace_scope",
                system.ptrace_scope.map(|scope| scope.to_string()),
            ),
            ("system cma", system.cma.map(|works| works.to_string())),
            (
                "system kernel modules",
                Some(system.kernel_modules.join(" ")),
            ),
            (
                "system threads",
                self.topology.as_ref().map(|all| all.threads.to_string()),
            ),
            (
                "network names",
                (unresolved > 0).then(|| "some do not resolve".into()),
            ),
            ("network ports", blocked.then(|| "blocked".into())),
        ];
        for (name, value) in facts {
            traits.extend(
                value
                    .filter(|value| !value.is_empty())
                    .map(|value| (name.into(), value)),
            );
        }
    }

    fn add_devices(&self, traits: &mut Traits) {
        for port in &self.rdma {
            let details = [&port.rate, &port.driver, &port.firmware, &port.access_error];
            let mut words = vec![port.state.as_str(), port.link_layer.as_str()];
            words.extend(details.into_iter().flatten().map(String::as_str));
            words.extend(port.gids.is_empty().then_some("no GID"));
            traits.insert(
                format!("port {}:{}", port.device, port.port),
                words.join(", "),
            );
        }
        // An interface without an address carries no MPI traffic, and containers make many.
        let addressed = self.interfaces.iter().filter(|interface| {
            interface.loopback
                || interface
                    .addresses
                    .iter()
                    .any(|address| !address.starts_with("fe80"))
        });
        for interface in addressed {
            let state = if interface.up { "up" } else { "down" };
            let mtu = interface
                .mtu
                .map(|mtu| format!(", MTU {mtu}"))
                .unwrap_or_default();
            traits.insert(
                format!("interface {}", interface.name),
                format!("{state}{mtu}"),
            );
        }
        if let Some(gpu) = &self.gpu {
            let driver = gpu.driver_version.as_deref().unwrap_or("unknown");
            traits.insert(
                format!("gpu {}", gpu.vendor),
                format!("{}, driver {driver}", gpu.devices.len()),
            );
        }
        let ucx = self.ucx.iter().flat_map(|ucx| &ucx.transports);
        let fabric = self.libfabric.iter().flat_map(|fabric| &fabric.providers);
        for Transport {
            name,
            device,
            error,
        } in ucx.chain(fabric)
        {
            if error.is_some() {
                traits.insert(
                    format!("transport {name}/{device}"),
                    "cannot be opened".into(),
                );
            }
        }
    }
}

fn add_executable(traits: &mut Traits, program: &Executable) {
    for library in &program.libraries {
        let version = library
            .version
            .as_ref()
            .map(|version| format!(" ({version})"));
        let value = format!("{}{}", library.real_path, version.unwrap_or_default());
        traits.insert(format!("library {}", library.name), value);
    }
    for library in &program.missing {
        traits.insert(format!("library {}", library.name), "not found".into());
    }
    let problem = program.problem.as_ref().or(program.loader_errors.first());
    traits.extend(problem.map(|problem| ("program problem".into(), problem.clone())));
}

fn folder_trait(folder: &Folder) -> String {
    const NEARLY_FULL: u64 = 16 << 20;
    // Sizes that follow the amount of memory differ a little between alike nodes.
    let mut words: Vec<_> = folder.total_bytes.map(rough_size).into_iter().collect();
    if folder
        .free_bytes
        .is_some_and(|free| free < NEARLY_FULL && Some(free * 2) < folder.total_bytes)
    {
        words.push("nearly full".into());
    }
    words.extend(folder.write_error.clone());
    words.join(", ")
}

fn rough_size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => size(bytes),
        0x10_0000..0x4000_0000 => size(bytes >> 20 << 20),
        _ => "1 GiB or more".into(),
    }
}
