//! What the probes found on one node. A probe that could not tell leaves a [`Gap`].

use std::collections::BTreeMap;

use super::{Environment, Executable, MpiInstall, Setting, Slurm, names, records};

names! {
    /// A resource limit that bears on MPI.
    pub enum Resource {
        #[default]
        Memlock = "memlock",
        Nofile = "nofile",
        Nproc = "nproc",
        AddressSpace = "as",
        Stack = "stack",
        Data = "data",
        Fsize = "fsize",
    }

    /// What ranks need in common with the launcher or each other, and a container may keep from them.
    pub enum Shared {
        #[default]
        Environment = "environment",
        Processes = "pid",
        Memory = "ipc",
        Network = "network",
        User = "user",
    }
}

impl Shared {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Environment => "the launcher's variables",
            Self::Processes => "the host's PID namespace",
            Self::Memory => "the host's shared memory",
            Self::Network => "the host's network",
            Self::User => "one user namespace",
        }
    }
}

impl Resource {
    /// The option of the shell's `ulimit`, and the size of the unit that it counts in.
    pub(crate) fn ulimit(self) -> (char, u64) {
        match self {
            Self::Memlock => ('l', 1024),
            Self::Nofile => ('n', 1),
            Self::Nproc => ('u', 1),
            Self::AddressSpace => ('v', 1024),
            Self::Stack => ('s', 1024),
            Self::Data => ('d', 1024),
            Self::Fsize => ('f', 512),
        }
    }
}

/// A process's limits.
pub type Limits = BTreeMap<Resource, Limit>;

records! {
    /// A soft and a hard limit, in bytes or items. Absent means unlimited.
    #[derive(Copy)]
    pub struct Limit {
        pub soft: Option<u64>,
        pub hard: Option<u64>,
    }

    /// One node, as the job sees it.
    pub struct Node {
        pub host: String,
        pub system: System,
        /// The job's variables that bear on MPI, and no others.
        pub environment: Environment,
        pub settings: Vec<Setting>,
        pub limits: Limits,
        pub program: Option<Executable>,
        pub launcher: Option<Executable>,
        pub ucx: Option<Ucx>,
        pub libfabric: Option<Libfabric>,
        pub topology: Option<Topology>,
        /// The XML that the job's hwloc is handed in place of discovery.
        pub topology_xml: Option<TopologyXml>,
        pub rdma: Vec<RdmaPort>,
        pub interfaces: Vec<Interface>,
        /// This node's own name first, then the other nodes of the job.
        pub names: Vec<NameLookup>,
        /// The name of the launcher's node, looked up here.
        pub launch_name: Option<NameLookup>,
        /// Attempts to connect from here to another node of the job.
        pub connections: Vec<Connection>,
        pub dev_shm: Option<Folder>,
        /// Where the launcher puts its session files.
        pub tmpdir: Option<Folder>,
        /// The folder in which the ranks are to start, if it cannot be entered here.
        pub closed_folder: Option<ClosedFolder>,
        /// The modules and environments that made the job's paths and settings.
        pub providers: Vec<Provider>,
        pub slurm: Option<Slurm>,
        pub gpu: Option<Gpu>,
        /// The container that the launch line starts for each rank.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub container: Option<Container>,
        pub gaps: Vec<Gap>,
    }

    /// A rank's container, beside its host.
    pub struct Container {
        pub runtime: String,
        pub image: String,
        /// Whether the probes ran inside. If so, the node's other facts are from there.
        pub entered: bool,
        /// What each rank has for itself.
        pub private: Vec<Shared>,
        /// The launcher's folder for session files, if the container does not see it.
        pub unseen_session_folder: Option<String>,
        /// The host's folders that hold the program or a library that is missing inside.
        pub unseen_folders: Vec<String>,
        /// The variables that the image or the runtime sets.
        pub own_variables: Environment,
        /// Whether the image's values override the runtime's option for variables.
        pub image_wins: bool,
        /// The host's MPI, with the libraries that it loads.
        pub host: Option<Executable>,
    }

    /// A working folder that cannot be entered.
    pub struct ClosedFolder {
        pub path: String,
        pub error: String,
        /// The launcher's folder or else the home folder, if that can be entered.
        pub instead: Option<String>,
    }

    /// A loaded module or an active environment, and one value that it gave.
    pub struct Provider {
        /// Such as `the module mpich/5.0`.
        pub title: String,
        /// The command that takes it away.
        pub undo: String,
        pub variable: String,
        /// The variable's value, or one entry of a search path.
        pub value: String,
    }

    /// The node's System V shared-memory segments.
    pub struct Segments {
        pub used: u64,
        /// `kernel.shmmni`.
        pub most: u64,
        /// How many of them are the user's, with no process attached.
        pub own_stale: u64,
    }

    /// A probe that could not tell.
    pub struct Gap {
        pub probe: String,
        pub reason: String,
        /// Whether it ran out of time.
        pub hung: bool,
        /// Whether foreign code crashed in it.
        pub crashed: bool,
    }

    /// The operating system, and the job's place in it.
    pub struct System {
        pub distribution: String,
        pub kernel: String,
        pub architecture: String,
        pub user: String,
        pub uid: u32,
        pub home: Option<String>,
        /// The CPUs that the job may use, such as `0-3`.
        pub allowed_cpus: String,
        pub memory_bytes: Option<u64>,
        /// How many processes and threads the user already has.
        pub user_tasks: Option<u64>,
        pub ptrace_scope: Option<u8>,
        /// Whether one process may read another's memory, as shared-memory transports do.
        pub cma: Option<bool>,
        /// System calls for which a seccomp filter kills the caller, such as `process_vm_readv`.
        pub fatal_calls: Vec<String>,
        /// System calls that a seccomp filter answers with an error.
        pub denied_calls: Vec<String>,
        pub umask: Option<u32>,
        pub segments: Option<Segments>,
        /// Loaded kernel modules that bear on MPI, such as `xpmem`.
        pub kernel_modules: Vec<String>,
        pub container: Option<String>,
        /// `slurm`, `pbs`, `lsf`, `sge` or `flux`, inside an allocation.
        pub scheduler: Option<String>,
        pub job_id: Option<String>,
        /// Loaded environment modules.
        pub modules: Vec<String>,
    }

    /// The job's own UCX, tried.
    pub struct Ucx {
        pub version: Option<String>,
        /// The git revision that `ucx_info -v` shows.
        pub revision: Option<String>,
        pub configure: Option<String>,
        /// Every transport on every device, whatever the settings select.
        pub transports: Vec<Transport>,
        /// Whether a worker can be created under the job's settings.
        pub worker: Option<bool>,
        /// What UCX logged while creating it.
        pub worker_messages: Vec<String>,
    }

    /// The job's own libfabric, tried.
    pub struct Libfabric {
        pub version: Option<String>,
        /// Every provider on every domain, whatever the settings select.
        pub providers: Vec<Transport>,
    }

    /// A UCX transport or a libfabric provider, on one device.
    pub struct Transport {
        pub name: String,
        pub device: String,
        /// Why it could not be opened.
        pub error: Option<String>,
    }

    /// The node's hardware.
    pub struct Topology {
        /// `hwloc` or `sysfs`.
        pub source: String,
        pub packages: usize,
        pub dies: usize,
        pub cores: usize,
        pub threads: usize,
        pub numa_nodes: Vec<NumaNode>,
        pub devices: Vec<LocalDevice>,
        /// The hwloc component that hangs or crashes, if leaving it out lets discovery finish.
        pub broken_component: Option<String>,
    }

    /// One NUMA node.
    pub struct NumaNode {
        pub index: usize,
        pub package: usize,
        pub cpus: String,
        pub memory_bytes: u64,
    }

    /// A device, and the NUMA node next to it.
    pub struct LocalDevice {
        pub name: String,
        /// `nic`, `rdma` or `gpu`.
        pub kind: String,
        pub numa_node: Option<usize>,
    }

    /// A topology file, tried with the job's hwloc.
    pub struct TopologyXml {
        pub path: String,
        /// The setting that names it.
        pub setting: String,
        pub format_version: Option<String>,
        pub reader_version: Option<String>,
        pub reader_bundled: bool,
        /// Why the job's hwloc cannot read it.
        pub error: Option<String>,
        /// The type of the object that it rejects, such as `Die`.
        pub rejected_object: Option<String>,
    }

    /// One port of an RDMA device.
    pub struct RdmaPort {
        pub device: String,
        pub port: u32,
        pub driver: Option<String>,
        pub firmware: Option<String>,
        /// `ACTIVE`, `DOWN`, `INIT` or `ARMED`.
        pub state: String,
        pub link_layer: String,
        pub rate: Option<String>,
        pub interface: Option<String>,
        /// The GIDs that are not zero.
        pub gids: Vec<String>,
        /// Its file under /dev/infiniband.
        pub device_file: Option<String>,
        /// Why the user cannot open that file.
        pub access_error: Option<String>,
    }

    /// A network interface.
    pub struct Interface {
        pub name: String,
        pub up: bool,
        pub loopback: bool,
        pub mtu: Option<u32>,
        /// With prefix lengths, such as `10.0.0.1/24`.
        pub addresses: Vec<String>,
    }

    /// A host name, looked up.
    pub struct NameLookup {
        pub name: String,
        pub addresses: Vec<String>,
        pub error: Option<String>,
    }

    /// An attempt to reach a port on another node of the job. A refusal is no error.
    pub struct Connection {
        pub host: String,
        pub error: Option<String>,
    }

    /// A folder that MPI writes to.
    pub struct Folder {
        pub path: String,
        /// The setting that chose it.
        pub setting: Option<String>,
        pub filesystem: Option<String>,
        pub total_bytes: Option<u64>,
        pub free_bytes: Option<u64>,
        /// Why a small file cannot be written there.
        pub write_error: Option<String>,
    }

    /// The node's GPUs.
    pub struct Gpu {
        /// `nvidia`, `amd` or `intel`.
        pub vendor: String,
        pub driver_version: Option<String>,
        pub devices: Vec<String>,
    }
}

impl Gap {
    /// A gap with neither a hang nor a crash behind it.
    pub(crate) fn new(probe: &str, reason: impl Into<String>) -> Self {
        Self {
            probe: probe.into(),
            reason: reason.into(),
            ..Self::default()
        }
    }
}

impl LocalDevice {
    pub(crate) fn new(kind: &str, name: String, numa_node: Option<usize>) -> Self {
        let kind = kind.into();
        Self {
            name,
            kind,
            numa_node,
        }
    }
}

impl Node {
    /// The setting of this name that is in force.
    pub(crate) fn setting(&self, name: &str) -> Option<&Setting> {
        let mut in_force = self.settings.iter().filter(|setting| !setting.overridden);
        in_force.find(|setting| setting.name == name || setting.key() == name)
    }

    /// Whether one of its interfaces has this address.
    pub(crate) fn has_address(&self, address: &str) -> bool {
        let mut own = self.interfaces.iter().flat_map(|it| &it.addresses);
        own.any(|own| own.split('/').next() == Some(address))
    }

    /// The look-up of its own name, if that gives only addresses that no interface has.
    pub(crate) fn misleading_own_name(&self) -> Option<&NameLookup> {
        let is_foreign =
            |address: &String| !address.starts_with("127.") && !self.has_address(address);
        let own = self.names.first().filter(|_| !self.interfaces.is_empty());
        own.filter(|own| !own.addresses.is_empty() && own.addresses.iter().all(is_foreign))
    }

    /// The MPI that the program loads.
    pub(crate) fn mpi(&self) -> Option<&MpiInstall> {
        self.program.as_ref()?.mpi.as_ref()
    }
}
