//! What can be compared between two runs: a node's traits and the launch, without noise.

use std::collections::BTreeMap;
use std::num::NonZero;

use crate::case::{Case, CaseKind, Invocation, Node, Resource, note, ranges};
use crate::command;
use crate::report::ticket::amount;

/// Facts by name. The first word of a name is its kind.
pub(super) type Facts = BTreeMap<String, String>;

/// Words in the names of variables that differ between any two jobs.
const NOISE: &[&str] = &[
    "ID",
    "JOBID",
    "STEPID",
    "PID",
    "PORT",
    "PORTS",
    "TIME",
    "NODELIST",
    "NODENAME",
    "NODEFILE",
    "HOST",
    "HOSTNAME",
    "HOSTS",
    "IPADDR",
    "ADDR",
    "SUBMIT",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "UUID",
    "LOADEDMODULES",
    "LMFILES",
];

/// Options that only say where a job's output goes, or what it is called.
const LABELS: &[&str] = &[
    "J", "job-name", "jobid", "o", "output", "e", "error", "comment",
];

pub(super) fn of_node(case: &Case, node: &Node) -> Facts {
    let mut facts = node.traits();
    for (resource, limit) in &node.limits {
        facts.insert(format!("limit {resource}"), amount(*resource, limit.soft));
    }
    // The kernel sets this one from the amount of memory, so it drifts.
    let nproc = node.limits.get(&Resource::Nproc);
    if nproc.is_some_and(|limit| limit.soft.is_none_or(|soft| soft > 16_384)) {
        facts.insert("limit nproc".into(), "over 16384".into());
    }
    for (name, value) in &node.environment {
        let is_noise = name.split('_').any(|word| NOISE.contains(&word));
        if !is_noise && node.setting(name).is_none() {
            facts.insert(format!("variable {name}"), value.clone());
        }
    }
    for module in &node.system.modules {
        let (name, version) = module.split_once('/').unwrap_or((module, "loaded"));
        facts.insert(format!("module {name}"), version.into());
    }
    let cpus = ranges::expand_numbers(&node.system.allowed_cpus).len();
    let is_root = node.system.uid == 0;
    let user = if is_root { "root" } else { "not root" };
    note(&mut facts, "system user", Some(user));
    note(&mut facts, "system allowed CPUs", NonZero::new(cpus));
    if let Some(slurm) = &node.slurm {
        note(&mut facts, "system Slurm", slurm.version.as_ref());
        note(
            &mut facts,
            "launcher MpiDefault",
            slurm.mpi_default.as_ref(),
        );
    }
    if let Some(xml) = &node.topology_xml {
        note(&mut facts, "topology XML", xml.error.as_ref());
    }
    generalize(case, facts)
}

pub(super) fn of_launch(case: &Case) -> Facts {
    let mut facts = Facts::new();
    let node = case.launcher_node();
    let launcher = node.and_then(|node| node.launcher.as_ref());
    if let Some(launch) = &case.invocation {
        let path = launch.launcher_path.as_ref().unwrap_or(&launch.launcher);
        let mpi = launcher.and_then(|launcher| launcher.mpi.as_ref());
        let described = mpi.map_or(path.clone(), |mpi| {
            let version = mpi.version.as_deref().unwrap_or("?");
            format!("{path} ({} {version})", mpi.family.title())
        });
        facts.insert("launcher".into(), described);
        facts.insert("wrapper".into(), command::join(&launch.prefix));
        if let [program, arguments @ ..] = &launch.program[..]
            && case.kind != CaseKind::Check
        {
            let path = launch.program_path.as_ref().unwrap_or(program);
            facts.insert("program".into(), path.clone());
            facts.insert("arguments".into(), command::join(arguments));
        }
        add_options(&mut facts, launch, case.rank_node());
    }
    for shared in &case.cluster.shared_addresses {
        let name = format!("interface {} address", shared.interface);
        facts.insert(name, "the same on several nodes".into());
    }
    for silent in &case.cluster.silent {
        facts.insert(format!("node {}", silent.hosts), silent.reason.clone());
    }
    facts.retain(|_, value| !value.is_empty());
    generalize(case, facts)
}

fn add_options(facts: &mut Facts, launch: &Invocation, node: Option<&Node>) {
    let settings = || node.iter().flat_map(|node| &node.settings);
    for option in &launch.options {
        let typed = option.words().join(" ");
        if LABELS.contains(&option.key()) || settings().any(|setting| setting.place == typed) {
            continue;
        }
        let (name, value) = match &option.values[..] {
            [] => (option.name.clone(), "given".into()),
            [value] => (option.name.clone(), value.clone()),
            [parameter, rest @ ..] => (format!("{} {parameter}", option.name), rest.join(" ")),
        };
        let role = launch.family.record().syntax.and_then(|it| it.role(option));
        let is_ranks = role == Some(command::Role::Ranks);
        let name = if is_ranks { "-n" } else { &name };
        let all = facts.entry(format!("option {name}")).or_default();
        *all = format!("{all} {value}").trim_start().into();
    }
}

/// Takes out of the values what is the job's own: its id, its folder and its user's home.
fn generalize(case: &Case, mut facts: Facts) -> Facts {
    let system = case.launcher_node().map(|node| &node.system);
    let job = system.and_then(|system| system.job_id.as_ref());
    let job = job.or(case.run.as_ref().and_then(|run| run.job_id.as_ref()));
    let home = system.and_then(|system| system.home.as_ref());
    let folder = |path: Option<&String>| path.filter(|it| it.len() > 1).map(|it| format!("{it}/"));
    let own = [
        (folder(case.folder.as_ref()), "./"),
        (folder(home), "~/"),
        (job.filter(|id| id.len() >= 4).cloned(), "JOBID"),
    ];
    for (text, general) in own {
        let Some(text) = text else { continue };
        for value in facts.values_mut() {
            *value = value.replace(&text, general);
        }
    }
    facts
}
