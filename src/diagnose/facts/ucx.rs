//! What the settings of UCX and libfabric leave them to work with.

use super::settings::Choice;
use super::ucx_grammar::{connects, device_setting, needs_rdma, selects_device, selects_transport};
use super::{Definition, Fact, Find, Job, SETTING, Scope, list, require};
use crate::case::{RdmaPort, Setting, Transport, Ucx, version_in};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "ucx-setting",
        about: "A setting of UCX. `rejected`: the probe's UCX cannot read its value. \
                `needs_ucx`: this MPI cannot do without UCX. `ucx_fails`: the probe's UCX did \
                not start.",
        fields: &[SETTING, UCX_USE, &["rejected", "expected", "instead"]],
        scope: Scope::AllNodes,
        find: Find::Each(values),
    },
    Definition {
        name: "ucx-no-transport",
        about: "UCX_TLS or a device list leaves no transport between the ranks. `port_blocked`: \
                it asks for an RDMA port that is down or closed.",
        fields: &[
            SETTING,
            UCX_USE,
            &["why", "present", "widened", "port_blocked"],
        ],
        scope: Scope::Ranks,
        find: Find::One(no_transport),
    },
    Definition {
        name: "provider-absent",
        about: "A setting asks for a libfabric provider that the node cannot offer.",
        fields: &[SETTING, &["present", "instead"]],
        scope: Scope::Ranks,
        find: Find::One(provider_absent),
    },
];

/// The fields of [`with_ucx_use`].
pub(super) const UCX_USE: &[&str] = &["needs_ucx", "ucx_fails"];

/// Adds whether the job depends on UCX, and whether UCX starts. Open MPI falls back unless told not to.
pub(super) fn with_ucx_use(job: &Job, fact: Fact) -> Fact {
    let device = job.node.mpi().and_then(|mpi| mpi.device.as_deref());
    let netmod = job.variable("MPIR_CVAR_CH4_NETMOD").unwrap_or("ucx");
    let needed = device.is_some_and(|device| device.starts_with("ch4:ucx")) && netmod == "ucx"
        || job.open_mpi() && job.variable("OMPI_MCA_pml") == Some("ucx");
    let worker = job.node.ucx.as_ref().and_then(|ucx| ucx.worker);
    fact.flag("needs_ucx", needed)
        .flag("ucx_fails", worker == Some(false))
}

/// The setting without which UCX would have a transport between the ranks.
pub(super) fn restricting_setting<'a>(job: &Job<'a>) -> Option<&'a Setting> {
    let ucx = job.node.ucx.as_ref()?;
    let version = ucx.version.as_deref();
    let tls = job.node.setting("UCX_TLS");
    let useful = ucx.transports.iter().filter(|it| is_useful(job, it));
    let useful: Vec<_> = useful.collect();
    require(!useful.is_empty())?;
    let chosen = useful.into_iter().filter(|transport| {
        tls.is_none_or(|tls| selects_transport(&tls.value, &transport.name, version))
    });
    let mut restricting = tls;
    for transport in chosen {
        let devices = job.node.setting(device_setting(&transport.name))?;
        require(!selects_device(&devices.value, &transport.device, version))?;
        if restricting.is_none_or(|other| other.key() != "UCX_NET_DEVICES") {
            restricting = Some(devices);
        }
    }
    restricting
}

fn is_useful(job: &Job, transport: &Transport) -> bool {
    let alone = job.rank_count() == 1 && transport.name == "self";
    alone || connects(transport, job.node_count() > 1)
}

/// An RDMA port that would satisfy the setting, if it were up and the user could open it.
pub(super) fn blocked_port<'a>(job: &Job<'a>, setting: &Setting) -> Option<&'a RdmaPort> {
    let wants_rdma = |value: &str| {
        let choice = Choice::parse(value);
        choice.items.iter().any(|item| needs_rdma(item)) != choice.negated
    };
    require(
        job.variable("UCX_TLS")
            .is_none_or(|tls| tls == "all" || wants_rdma(tls)),
    )?;
    require(["UCX_TLS", "UCX_NET_DEVICES"].contains(&setting.key()))?;
    let devices = job.variable("UCX_NET_DEVICES").unwrap_or("all");
    let ports = job.node.rdma.iter();
    let wanted = ports.filter(|port| selects_device(devices, &port.ucx_name(), None));
    let wanted: Vec<_> = wanted.collect();
    require(!wanted.iter().any(|port| port.usable()))?;
    wanted.first().copied()
}

fn no_transport(job: &Job) -> Option<Fact> {
    let setting = restricting_setting(job)?;
    let ucx = job.node.ucx.as_ref()?;
    let working = ucx.transports.iter().filter(|it| it.error.is_none());
    let choice = Choice::parse(&setting.value);
    let (present, widened) = if setting.key() == "UCX_TLS" {
        let shared = ["self", "sm"].into_iter();
        let missing = shared.chain((job.node_count() > 1).then_some("tcp"));
        let missing = missing.filter(|name| !choice.items.contains(name));
        let kept = choice.items.iter().copied().filter(|item| {
            let selects = |it: &Transport| selects_transport(item, &it.name, None);
            ucx.transports.iter().any(selects)
        });
        let kept: Vec<_> = kept.collect();
        let widened = (!choice.negated && !kept.is_empty()).then(|| {
            kept.into_iter()
                .chain(missing)
                .collect::<Vec<_>>()
                .join(",")
        });
        (list(working.map(|it| &it.name)), widened)
    } else {
        let own = working.filter(|it| device_setting(&it.name) == setting.key());
        (list(own.map(|it| &it.device)), None)
    };
    let fact = with_ucx_use(job, Fact::of_setting(setting))
        .flag("port_blocked", blocked_port(job, setting).is_some())
        .with("why", why_nothing(job, ucx, setting))
        .maybe("widened", widened)
        .probed("ucx", format!("present: {present}"));
    Some(fact.with("present", present))
}

fn why_nothing(job: &Job, ucx: &Ucx, setting: &Setting) -> &'static str {
    let choice = Choice::parse(&setting.value);
    let version = ucx.version.as_deref();
    let is_tls = setting.key() == "UCX_TLS";
    let selected = |it: &Transport| selects_transport(&setting.value, &it.name, version);
    if choice.negated && version_in(version, if is_tls { "<1.11" } else { "<1.21" }) {
        "This UCX is too old to read ^ there as \"all but\", and takes it for part of a name."
    } else if !is_tls {
        let by_new_grammar = |it: &Transport| {
            is_useful(job, it)
                && selects_device(&setting.value, &it.device, None)
                && !selects_device(&setting.value, &it.device, version)
        };
        if ucx.transports.iter().any(by_new_grammar) {
            "This UCX wants each device in full, with its port, as in mlx5_0:1."
        } else {
            "It leaves no device that the transports in use can reach another rank through."
        }
    } else if ucx.transports.iter().any(selected) {
        if job.node_count() > 1 {
            "What it leaves cannot reach another node."
        } else {
            "What it leaves cannot carry messages between two processes."
        }
    } else if choice.items.iter().any(|item| needs_rdma(item)) && !choice.negated {
        "It asks for RDMA transports, and UCX finds no device here that offers them."
    } else {
        "It names no transport that is present."
    }
}

fn values(job: &Job) -> Vec<Fact> {
    let settings = job.settings().filter(|it| it.key().starts_with("UCX_"));
    let facts = settings.map(|setting| {
        let mut messages = job.node.ucx.iter().flat_map(|ucx| &ucx.worker_messages);
        let complaint = messages.find_map(|text| {
            // UCX names the field without its prefixes: TX_SEG_SIZE for UCX_TCP_TX_SEG_SIZE.
            let (field, rest) = text.split_once("Invalid value for ")?.1.split_once(": '")?;
            (setting.name.ends_with(field) && rest.starts_with(&setting.value)).then_some(rest)
        });
        let expected = complaint.and_then(|it| Some(it.split_once("Expected: ")?.1));
        let instead = expected.filter(|it| it.contains("auto")).map(|_| "auto");
        with_ucx_use(job, Fact::of_setting(setting))
            .flag("rejected", complaint.is_some())
            .maybe("expected", expected)
            .maybe("instead", instead)
    });
    facts.collect()
}

/// The settings that choose a libfabric provider. An earlier one wins.
const PROVIDER_SETTINGS: &[&str] = &[
    "I_MPI_OFI_PROVIDER",
    "MPIR_CVAR_OFI_USE_PROVIDER",
    "OMPI_MCA_mtl_ofi_provider_include",
    "OMPI_MCA_opal_common_ofi_provider_include",
    "FI_PROVIDER",
];

fn provider_absent(job: &Job) -> Option<Fact> {
    let providers = job.node.libfabric.iter().flat_map(|it| &it.providers);
    let working = providers.filter(|provider| provider.error.is_none());
    let mut present: Vec<_> = working.filter_map(|it| it.name.split(';').next()).collect();
    present.retain(|name| !name.starts_with("ofi_"));
    require(!present.is_empty())?;
    let settings = PROVIDER_SETTINGS.iter();
    let mut settings = settings.filter_map(|name| job.node.setting(name));
    let setting = settings.find(|setting| {
        let value = setting.value.to_ascii_lowercase().replace(';', ",");
        let choice = Choice::parse(&value);
        !present.iter().any(|name| choice.allows(name))
    })?;
    let instead = ["tcp", "sockets"]
        .into_iter()
        .find(|it| present.contains(it));
    let present = list(present);
    let fact = Fact::of_setting(setting)
        .maybe("instead", instead)
        .probed("libfabric", format!("present: {present}"));
    Some(fact.with("present", present))
}
