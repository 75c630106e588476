//! What a launcher needs in order to start ranks on a node, and to hear from them.

use super::interfaces::{main_interface, shared_network};
use super::{Definition, Fact, Find, Job, Scope, require};
use crate::case::ranges::{fold_hosts, same_host};
use crate::command::Role;

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "start-step-failed",
        about: "A remote start, made one step at a time, fails at the `step` login, shell, daemon, \
                libraries or path. A launcher that names its daemon's folder needs no path.",
        fields: &[&["step", "nodes", "first", "detail", "daemon"]],
        scope: Scope::Job,
        find: Find::One(failed_step),
    },
    Definition {
        name: "working-folder-closed",
        about: "The folder in which the ranks are to start cannot be entered. `option` asks for it.",
        fields: &[&["folder", "error", "option", "flag", "instead"]],
        scope: Scope::Ranks,
        find: Find::One(closed_folder),
    },
    Definition {
        name: "launch-name-misleads",
        about: "On a node of the ranks, the name of the launcher's node gives none of its addresses.",
        fields: &[&["name", "result", "address", "interface"]],
        scope: Scope::Ranks,
        find: Find::One(launch_name),
    },
    Definition {
        name: "own-name-misleads",
        about: "On one of several nodes, its own name resolves to an address that it does not have.",
        fields: &[&["hostname", "address", "actual"]],
        scope: Scope::Ranks,
        find: Find::One(own_name),
    },
];

fn failed_step(job: &Job) -> Option<Fact> {
    let all = &job.cluster.failed_steps;
    let first = all.first()?;
    let nodes = fold_hosts(
        all.iter()
            .filter(|it| it.step == first.step)
            .map(|it| &it.host),
    );
    let seen = format!(
        "on {nodes}, the step `{}` fails. {}",
        first.step, first.detail
    );
    let fact = Fact::default()
        .with("step", first.step)
        .with("nodes", &nodes)
        .with("first", &first.host)
        .with("detail", &first.detail)
        .maybe("daemon", first.daemon.as_ref());
    Some(fact.probed("ssh", seen.trim_end()).on_hosts(nodes))
}

fn closed_folder(job: &Job) -> Option<Fact> {
    let folder = job.node.closed_folder.as_ref()?;
    let asking = job.options().find(|(_, role)| *role == Some(Role::Folder));
    let option = asking.map(|(option, _)| option.name.clone());
    let usual = job.launcher().syntax.and_then(|it| it.spell(Role::Folder));
    let fact = Fact::default()
        .with("folder", &folder.path)
        .with("error", &folder.error)
        .maybe("flag", option.clone().or(usual))
        .maybe("option", option)
        .maybe("instead", folder.instead.as_ref());
    Some(fact.probed("storage", format!("{}: {}", folder.path, folder.error)))
}

fn launch_name(job: &Job) -> Option<Fact> {
    let (lookup, home) = job.node.launch_name.as_ref().zip(job.launch_node)?;
    require(!same_host(&job.node.host, &home.host) && !home.interfaces.is_empty())?;
    require(
        !lookup
            .addresses
            .iter()
            .any(|it| home.has_address(it) && !it.starts_with("127.")),
    )?;
    let result = match &lookup.error {
        Some(error) => format!("does not resolve ({error})"),
        None => format!("resolves to {}", lookup.addresses.join(", ")),
    };
    let network = shared_network(home, job.groups);
    let fact = Fact::default()
        .with("name", &lookup.name)
        .maybe("address", network.as_ref().map(|it| it.address))
        .maybe("interface", network.as_ref().map(|it| it.interface));
    let fact = fact.probed("network", format!("{} {result}", lookup.name));
    Some(fact.with("result", result))
}

fn own_name(job: &Job) -> Option<Fact> {
    let own = job
        .node
        .misleading_own_name()
        .filter(|_| job.node_count() > 1)?;
    let address = own.addresses.join(", ");
    let actual = main_interface(job.node).and_then(|it| it.addresses.first()?.split('/').next());
    let fact = Fact::default()
        .with("hostname", &own.name)
        .with("address", &address)
        .maybe("actual", actual);
    Some(fact.probed("network", format!("{} resolves to {address}", own.name)))
}
