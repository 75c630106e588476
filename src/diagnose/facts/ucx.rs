//! Settings that leave UCX or libfabric nothing to work with.

use super::scene::{Scene, require};
use super::settings::Choice;
use super::ucx_grammar::{connects, device_setting, needs_rdma, selects_device, selects_transport};
use super::{Definition, Fact, Site, Weight, list};
use crate::case::{Evidence, RdmaPort, Setting, Transport, Ucx, version_in};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "ucx-value-invalid",
        about: "UCX rejects a setting's value. Fields: name, value, origin, expected, instead.",
        weight: Weight::Cause,
        site: Site::Anywhere,
        find: invalid_value,
    },
    Definition {
        name: "ucx-selects-nothing",
        about: "UCX_TLS or a device list leaves the job no transport between its ranks. \
                Fields: name, value, origin, why, present, widened.",
        weight: Weight::Cause,
        site: Site::Ranks,
        find: |scene| {
            let symptom = fails_in_ucx(scene)?;
            let setting = starving_setting(scene)?;
            require(blocked_port(scene, setting).is_none())?;
            Some(selection(scene, setting)?.shown_by(symptom))
        },
    },
    Definition {
        name: "ucx-selects-nothing-unused",
        about: "As ucx-selects-nothing, but the job did not fail in UCX.",
        weight: Weight::Remark,
        site: Site::Ranks,
        find: |scene| {
            require(fails_in_ucx(scene).is_none())?;
            selection(scene, starving_setting(scene)?)
        },
    },
    Definition {
        name: "provider-unavailable",
        about: "A setting asks for a libfabric provider that the node cannot offer. \
                Fields: name, value, origin, present, instead.",
        weight: Weight::Cause,
        site: Site::Ranks,
        find: provider_unavailable,
    },
];

/// The symptom, if the job failed in a UCX that it cannot do without. Open MPI falls back.
pub(super) fn fails_in_ucx(scene: &Scene) -> Option<Option<Evidence>> {
    require(scene.failed())?;
    let error = scene.output.says(&["ucx error"]);
    let fatal = ["ucx function returned", "ucp_ep_create", "pml ucx cannot"];
    if let Some(line) = scene.output.says(&fatal) {
        return Some(error.or(Some(line)));
    }
    let device = scene.node.mpi().and_then(|mpi| mpi.device.as_deref());
    let netmod = scene.variable("MPIR_CVAR_CH4_NETMOD").unwrap_or("ucx");
    let needed = device.is_some_and(|device| device.starts_with("ch4:ucx")) && netmod == "ucx"
        || scene.open_mpi() && scene.variable("OMPI_MCA_pml") == Some("ucx");
    let silent = scene.case.output.lines.is_empty() && !scene.hung();
    let unsaid = (scene.worker_failure().is_some() || silent) && scene.stuck_in_init();
    require(needed && (error.is_some() && scene.stuck() || unsaid))?;
    Some(error)
}

/// The setting without which UCX would have a transport between the ranks.
pub(super) fn starving_setting<'a>(scene: &Scene<'a>) -> Option<&'a Setting> {
    let ucx = scene.node.ucx.as_ref()?;
    let version = ucx.version.as_deref();
    let tls = scene.node.setting("UCX_TLS");
    let useful = ucx.transports.iter().filter(|it| is_useful(scene, it));
    let useful: Vec<_> = useful.collect();
    require(!useful.is_empty())?;
    let chosen = useful.into_iter().filter(|transport| {
        tls.is_none_or(|tls| selects_transport(&tls.value, &transport.name, version))
    });
    let mut guilty = tls;
    for transport in chosen {
        let devices = scene.node.setting(device_setting(&transport.name))?;
        require(!selects_device(&devices.value, &transport.device, version))?;
        if guilty.is_none_or(|other| other.name != "UCX_NET_DEVICES") {
            guilty = Some(devices);
        }
    }
    guilty
}

fn is_useful(scene: &Scene, transport: &Transport) -> bool {
    let alone = scene.rank_count() == 1 && transport.name == "self";
    alone || connects(transport, scene.node_count() > 1)
}

/// An RDMA port that would satisfy the setting, if it were up and the user could open it.
pub(super) fn blocked_port<'a>(scene: &Scene<'a>, setting: &Setting) -> Option<&'a RdmaPort> {
    let wants_rdma = |value: &str| {
        let choice = Choice::parse(value);
        choice.items.iter().any(|item| needs_rdma(item)) != choice.negated
    };
    require(
        scene
            .variable("UCX_TLS")
            .is_none_or(|tls| tls == "all" || wants_rdma(tls)),
    )?;
    require(["UCX_TLS", "UCX_NET_DEVICES"].contains(&setting.name.as_str()))?;
    let devices = scene.variable("UCX_NET_DEVICES").unwrap_or("all");
    let ports = scene.node.rdma.iter();
    let wanted = ports.filter(|port| selects_device(devices, &port.ucx_name(), None));
    let wanted: Vec<_> = wanted.collect();
    require(!wanted.iter().any(|port| port.usable()))?;
    wanted.first().copied()
}

fn selection(scene: &Scene, setting: &Setting) -> Option<Fact> {
    let ucx = scene.node.ucx.as_ref()?;
    let working = ucx.transports.iter().filter(|it| it.error.is_none());
    let choice = Choice::parse(&setting.value);
    let (present, widened) = if setting.name == "UCX_TLS" {
        let shared = ["self", "sm"].into_iter();
        let missing = shared.chain((scene.node_count() > 1).then_some("tcp"));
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
        let own = working.filter(|it| device_setting(&it.name) == setting.name);
        (list(own.map(|it| &it.device)), None)
    };
    let fact = Fact::of_setting(setting)
        .with("why", why_nothing(scene, ucx, setting))
        .maybe("widened", widened)
        .probed("ucx", format!("present: {present}"));
    Some(fact.with("present", present))
}

fn why_nothing(scene: &Scene, ucx: &Ucx, setting: &Setting) -> &'static str {
    let choice = Choice::parse(&setting.value);
    let version = ucx.version.as_deref();
    let is_tls = setting.name == "UCX_TLS";
    let selected = |it: &Transport| selects_transport(&setting.value, &it.name, version);
    if choice.negated && version_in(version, if is_tls { "<1.11" } else { "<1.21" }) {
        "This UCX is too old to read ^ there as \"all but\", and takes it for part of a name."
    } else if !is_tls {
        let by_new_grammar = |it: &Transport| {
            is_useful(scene, it)
                && selects_device(&setting.value, &it.device, None)
                && !selects_device(&setting.value, &it.device, version)
        };
        if ucx.transports.iter().any(by_new_grammar) {
            "This UCX wants each device in full, with its port, as in mlx5_0:1."
        } else {
            "It leaves no device that the transports in use can reach another rank through."
        }
    } else if ucx.transports.iter().any(selected) {
        if scene.node_count() > 1 {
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

fn invalid_value(scene: &Scene) -> Option<Fact> {
    let symptom = fails_in_ucx(scene)?;
    let probed = scene.node.ucx.iter().flat_map(|ucx| &ucx.worker_messages);
    let printed = scene.output.says(&["error invalid value for "]);
    let mut messages = printed.iter().map(|line| &line.text).chain(probed);
    let complaint = messages.find_map(|text| Some(text.split_once("Invalid value for ")?.1))?;
    // UCX names the field without its prefixes: TX_SEG_SIZE for UCX_TCP_TX_SEG_SIZE.
    let (field, rest) = complaint.split_once(": '")?;
    let setting = scene.node.settings.iter().find(|setting| {
        !setting.overridden
            && setting.name.starts_with("UCX_")
            && setting.name.ends_with(field)
            && rest.starts_with(&setting.value)
    })?;
    let expected = rest.split_once("Expected: ").map(|(_, expected)| expected);
    let auto = expected.is_some_and(|expected| expected.contains("auto"));
    let fact = Fact::of_setting(setting)
        .maybe("expected", expected)
        .maybe("instead", auto.then_some("auto"));
    Some(fact.shown_by(printed.clone().or(symptom)))
}

/// The settings that choose a libfabric provider. An earlier one wins.
const PROVIDER_SETTINGS: &[&str] = &[
    "I_MPI_OFI_PROVIDER",
    "MPIR_CVAR_OFI_USE_PROVIDER",
    "OMPI_MCA_mtl_ofi_provider_include",
    "OMPI_MCA_opal_common_ofi_provider_include",
    "FI_PROVIDER",
];

/// How MPI libraries say that libfabric offered them nothing.
pub(super) const NO_PROVIDER: &[&str] = &[
    "fi_getinfo",
    "find_provider",
    "addrinfo() failed",
    "ofi call getinfo",
    "no provider",
];

fn provider_unavailable(scene: &Scene) -> Option<Fact> {
    require(scene.stuck())?;
    let symptom = scene.output.says(NO_PROVIDER)?;
    let providers = scene.node.libfabric.iter().flat_map(|it| &it.providers);
    let working = providers.filter(|provider| provider.error.is_none());
    let mut present: Vec<_> = working.filter_map(|it| it.name.split(';').next()).collect();
    present.retain(|name| !name.starts_with("ofi_"));
    require(!present.is_empty())?;
    let settings = PROVIDER_SETTINGS.iter();
    let mut settings = settings.filter_map(|name| scene.node.setting(name));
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
    Some(fact.with("present", present).shown_by(symptom))
}
