//! The facts of a node that can be compared with another node's, or another day's.

use std::collections::BTreeMap;

use super::{Executable, Folder, Node, size};

/// Comparable facts by name, such as `limit memlock`. The first word is the kind.
pub(crate) type Traits = BTreeMap<String, String>;

/// Adds a fact, unless it is unknown or empty.
pub(crate) fn note(traits: &mut Traits, name: &str, value: Option<impl ToString>) {
    let value = value.map(|it| it.to_string()).filter(|it| !it.is_empty());
    traits.extend(value.map(|value| (name.into(), value)));
}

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
            let soft = limit.soft.map_or("unlimited".into(), |it| it.to_string());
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
        // Some schedulers make one on each node, which Hydra unsets on its own.
        if self.system.scheduler.is_some() {
            traits.remove("setting TMPDIR");
        }
        traits
    }

    fn add_system(&self, traits: &mut Traits) {
        let system = &self.system;
        note(traits, "system kernel", Some(&system.kernel));
        note(traits, "system distribution", Some(&system.distribution));
        note(traits, "system architecture", Some(&system.architecture));
        note(traits, "system container", system.container.as_ref());
        note(traits, "system ptrace_scope", system.ptrace_scope);
        note(traits, "system cma", system.cma);
        let modules = system.kernel_modules.join(" ");
        note(traits, "system kernel modules", Some(modules));
        let threads = self.topology.as_ref().map(|all| all.threads);
        note(traits, "system threads", threads);
        let umask = system.umask.filter(|mask| mask & 0o700 != 0);
        note(
            traits,
            "system umask",
            umask.map(|mask| format!("{mask:03o}")),
        );
        let calls = [&system.fatal_calls[..], &system.denied_calls].concat();
        note(traits, "system filtered calls", Some(calls.join(" ")));
        if system
            .segments
            .as_ref()
            .is_some_and(|it| it.used >= it.most)
        {
            note(traits, "system segments", Some("used up"));
        }
        let closed = self.closed_folder.as_ref();
        note(traits, "folder of the ranks", closed.map(|it| &it.error));
        let unresolved = self.launch_name.as_ref().and_then(|it| it.error.as_ref());
        note(traits, "network launch node's name", unresolved);
        if self.misleading_own_name().is_some() {
            note(
                traits,
                "network own name",
                Some("the address of no interface"),
            );
        }
        if self.names.iter().any(|name| name.error.is_some()) {
            note(traits, "network names", Some("some do not resolve"));
        }
        if self.connections.iter().any(|tried| tried.error.is_some()) {
            note(traits, "network ports", Some("blocked"));
        }
    }

    fn add_devices(&self, traits: &mut Traits) {
        for port in &self.rdma {
            let details = [&port.rate, &port.driver, &port.firmware, &port.access_error];
            let mut words = vec![port.state.as_str(), port.link_layer.as_str()];
            words.extend(details.into_iter().flatten().map(String::as_str));
            words.extend(port.gids.is_empty().then_some("no GID"));
            let name = format!("port {}:{}", port.device, port.port);
            traits.insert(name, words.join(", "));
        }
        for interface in &self.interfaces {
            // An interface without an address carries no MPI traffic, and containers make many.
            if interface.loopback || interface.addresses.iter().any(|it| !it.starts_with("fe80")) {
                let state = if interface.up { "up" } else { "down" };
                let value = interface
                    .mtu
                    .map_or(state.into(), |it| format!("{state}, MTU {it}"));
                traits.insert(format!("interface {}", interface.name), value);
            }
        }
        if let Some(gpu) = &self.gpu {
            let driver = gpu.driver_version.as_deref().unwrap_or("unknown");
            let value = format!("{}, driver {driver}", gpu.devices.len());
            traits.insert(format!("gpu {}", gpu.vendor), value);
        }
        let ucx = self.ucx.iter().flat_map(|ucx| &ucx.transports);
        let fabric = self.libfabric.iter().flat_map(|fabric| &fabric.providers);
        for broken in ucx.chain(fabric).filter(|it| it.error.is_some()) {
            let name = format!("transport {}/{}", broken.name, broken.device);
            traits.insert(name, "cannot be opened".into());
        }
    }
}

fn add_executable(traits: &mut Traits, program: &Executable) {
    for library in &program.libraries {
        let version = library.version.as_ref().map(|it| format!(" ({it})"));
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
    let is_little = |free| free < NEARLY_FULL && Some(free * 2) < folder.total_bytes;
    if folder.free_bytes.is_some_and(is_little) {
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
