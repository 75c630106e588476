//! RDMA ports: down, closed to the user, or left unused.

use super::builds::{REBUILD, rebuild};
use super::ucx::{UCX_USE, blocked_port, restricting_setting, with_ucx_use};
use super::ucx_grammar::{device_setting, needs_rdma, selects_device, selects_transport};
use super::{Definition, Fact, Find, Job, SETTING, Scope, list, require};
use crate::case::{RdmaPort, Run, Transport, version_in};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "rdma-port-asked-for",
        about: "A setting asks for an RDMA port that is down or closed to the user.",
        fields: &[PORT, SETTING, UCX_USE],
        scope: Scope::Ranks,
        find: Find::Each(ports_asked_for),
    },
    Definition {
        name: "rdma-device-unopenable",
        about: "UCX lists an RDMA device and cannot open it.",
        fields: &[
            UCX_USE,
            &["port", "device", "driver", "error", "mana", "interface"],
            &["no_gid", "other_devices", "all_but", "good_rdma"],
        ],
        scope: Scope::Ranks,
        find: Find::One(unopenable_device),
    },
    Definition {
        name: "rdma-unusable",
        about: "The node has RDMA ports, and each is down or closed to the user.",
        fields: &[PORT],
        scope: Scope::Ranks,
        find: Find::One(|job| Some(of_port(Fact::default(), no_usable_port(job)?))),
    },
    Definition {
        name: "rdma-unsupported",
        about: "The node has a working RDMA port, and this MPI was built without a way to use \
                it.",
        fields: &[PORT, REBUILD],
        scope: Scope::Ranks,
        find: Find::One(unsupported),
    },
    Definition {
        name: "rdma-deselected",
        about: "A setting kept a job on several nodes off their working RDMA ports, and the job \
                ran.",
        fields: &[PORT, SETTING],
        scope: Scope::Ranks,
        find: Find::One(deselected),
    },
];

/// The fields of [`of_port`].
const PORT: &[&str] = &[
    "port",
    "device",
    "state",
    "interface",
    "device_file",
    "denied",
];

impl RdmaPort {
    /// Its name in UCX, such as `mlx5_0:1`.
    pub(super) fn ucx_name(&self) -> String {
        format!("{}:{}", self.device, self.port)
    }

    pub(super) fn usable(&self) -> bool {
        self.state == "ACTIVE" && self.access_error.is_none()
    }

    fn is_mana(&self) -> bool {
        let names = [Some(&self.device), self.driver.as_ref()];
        names.iter().flatten().any(|name| name.starts_with("mana"))
    }
}

fn of_port(fact: Fact, port: &RdmaPort) -> Fact {
    let access = port.access_error.as_deref().unwrap_or("may be opened");
    let file = port.device_file.as_deref().unwrap_or("/dev/infiniband");
    let seen = format!("{} is {}; {file}: {access}", port.ucx_name(), port.state);
    fact.with("port", port.ucx_name())
        .with("device", &port.device)
        .with("state", &port.state)
        .with("device_file", file)
        .maybe("interface", port.interface.as_ref())
        .maybe("denied", port.access_error.as_ref())
        .probed("rdma", seen)
}

fn no_usable_port<'a>(job: &Job<'a>) -> Option<&'a RdmaPort> {
    let ports = &job.node.rdma;
    require(!job.has_rdma())?;
    let active = ports.iter().find(|port| port.state == "ACTIVE");
    active.or(ports.first())
}

/// The settings outside UCX that can demand a verbs device.
const VERBS_SETTINGS: &[&str] = &["I_MPI_OFI_PROVIDER", "FI_PROVIDER", "OMPI_MCA_btl"];

fn ports_asked_for(job: &Job) -> Vec<Fact> {
    let by_ucx = restricting_setting(job).and_then(|it| Some((it, blocked_port(job, it)?)));
    let by_others = VERBS_SETTINGS.iter().filter_map(|name| {
        let setting = job.node.setting(name)?;
        let mut items = setting.value.split([',', ';']);
        require(items.any(|item| ["verbs", "mlx", "efa", "openib"].contains(&item)))?;
        require(!setting.value.starts_with('^'))?;
        Some((setting, no_usable_port(job)?))
    });
    let asked = by_ucx.into_iter().chain(by_others);
    let fact = |(setting, port)| with_ucx_use(job, of_port(Fact::of_setting(setting), port));
    asked.map(fact).collect()
}

fn unopenable_device(job: &Job) -> Option<Fact> {
    let ucx = job.node.ucx.as_ref()?;
    let version = ucx.version.as_deref();
    let tls = job.variable("UCX_TLS").unwrap_or("all");
    let devices = job.variable("UCX_NET_DEVICES").unwrap_or("all");
    let on_network = |it: &&Transport| device_setting(&it.name) == "UCX_NET_DEVICES";
    let allowed = |it: &&Transport| selects_device(devices, &it.device, version);
    let network = || ucx.transports.iter().filter(on_network);
    let failing = || network().filter(|it| it.error.is_some() && needs_rdma(&it.name));
    let mut in_use = failing().filter(allowed);
    let first = in_use.find(|it| selects_transport(tls, &it.name, version))?;
    let ports = &job.node.rdma;
    let port = ports.iter().find(|port| port.ucx_name() == first.device);
    let is_good = |it: &&Transport| failing().all(|bad| bad.device != it.device);
    let good = || network().filter(is_good);
    let joined = |transports: Vec<&Transport>| {
        let mut names: Vec<_> = transports.iter().map(|it| it.device.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        names.join(",")
    };
    let can_negate = version_in(version, ">=1.21") && devices == "all";
    let all_but = can_negate.then(|| format!("^{}", joined(failing().collect())));
    let good_rdma = good().filter(|it| needs_rdma(&it.name));
    let error = first.error.as_deref().unwrap_or_default();
    let fact = with_ucx_use(job, Fact::default())
        .with("port", &first.device)
        .maybe("device", first.device.split(':').next())
        .maybe("driver", port.and_then(|port| port.driver.as_ref()))
        .maybe("interface", port.and_then(|port| port.interface.as_ref()))
        .flag("mana", port.is_some_and(RdmaPort::is_mana))
        .flag("no_gid", port.is_some_and(|port| port.gids.is_empty()))
        .with("error", error)
        .maybe("all_but", all_but)
        .with("other_devices", joined(good().collect()))
        .with("good_rdma", list(good_rdma.map(|it| &it.device)));
    Some(fact.probed("ucx", format!("{}/{}: {error}", first.name, first.device)))
}

/// A port that MPI ought to use. MANA's serves other purposes.
fn fast_port<'a>(job: &Job<'a>) -> Option<&'a RdmaPort> {
    let mut ports = job.node.rdma.iter();
    ports.find(|port| port.usable() && !port.is_mana() && !port.gids.is_empty())
}

fn unsupported(job: &Job) -> Option<Fact> {
    let port = fast_port(job)?;
    let mpi = job.node.mpi()?;
    let fabrics = ["ucx", "uct", "ofi", "openib", "psm2", "psm", "mxm", "yalla"];
    let mut components = mpi.components.iter().filter_map(|it| it.split_once(':'));
    let sockets_only = match mpi.device.as_deref() {
        Some(device) => device.starts_with("ch3:nemesis") || device.starts_with("ch3:sock"),
        None => !mpi.components.is_empty() && !components.any(|(_, it)| fabrics.contains(&it)),
    };
    require(sockets_only)?;
    let fact = match mpi.device {
        Some(_) => rebuild(
            mpi,
            "--with-device=ch4:ucx",
            "device=ch4 netmod=ucx",
            &["--with-device"],
        ),
        None => rebuild(
            mpi,
            "--with-ucx",
            "fabrics=ucx",
            &["--without-ucx", "--with-ucx"],
        ),
    };
    Some(of_port(fact, port))
}

fn deselected(job: &Job) -> Option<Fact> {
    require(job.node_count() > 1 && !job.run.is_some_and(Run::failed))?;
    let port = fast_port(job)?;
    let ucx = job.node.ucx.as_ref()?;
    let version = ucx.version.as_deref();
    let working = |it: &&Transport| needs_rdma(&it.name) && it.error.is_none();
    let rdma = || ucx.transports.iter().filter(working);
    require(rdma().next().is_some())?;
    let tls = job.node.setting("UCX_TLS");
    let tls = tls.filter(|tls| !rdma().any(|it| selects_transport(&tls.value, &it.name, version)));
    let devices = job.node.setting("UCX_NET_DEVICES");
    let devices =
        devices.filter(|set| !rdma().any(|it| selects_device(&set.value, &it.device, version)));
    Some(of_port(Fact::of_setting(tls.or(devices)?), port))
}
