//! What the user's own set-up adds to a launch, each with the change that takes it away.

use super::Failure;
use crate::case::{
    Category, Change, Component, Resource, Setting, SettingSource, Shared, default_value,
};
use crate::command::{self, Plan};
use crate::container::{self, Line};
use crate::scheduler;

/// One thing that may be to blame, or that may cure.
#[derive(Clone, Debug)]
pub(super) struct Suspect {
    /// What the change does, in the imperative.
    pub(super) summary: String,
    pub(super) category: Category,
    pub(super) change: Change,
    pub(super) cost: Option<&'static str>,
}

/// The suspects by kind, since one kind may be needed while another is guilty.
pub(super) fn by_kind(failure: &Failure) -> Vec<Vec<Suspect>> {
    let plan = failure.plan;
    let kinds = [
        settings(failure),
        path_entries(plan),
        limits(plan),
        placement(plan),
        isolation(failure),
    ];
    kinds.into_iter().filter(|kind| !kind.is_empty()).collect()
}

fn settings(failure: &Failure) -> Vec<Suspect> {
    let Some(node) = failure.case.launcher_node() else {
        return Vec::new();
    };
    let real_allocation =
        scheduler::allocation(&node.environment).is_some() && failure.plan.is_remote();
    let is_own_file = |setting: &Setting| {
        let own = [
            node.system.home.as_deref(),
            Some(failure.plan.folder.as_str()),
            Some("~"),
            Some("."),
        ];
        own.into_iter()
            .flatten()
            .any(|folder| setting.place.starts_with(folder))
    };
    let suspect = |setting: &Setting| {
        let Setting { name, value, .. } = setting;
        let category = category(setting);
        let needed = name.starts_with("OMPI_ALLOW_RUN_AS_ROOT")
            || name.starts_with("LD_")
            || name == scheduler::slurm::CONFIGURATION;
        if needed || setting.overridden || (real_allocation && category == Category::Placement) {
            return None;
        }
        let change = match setting.source {
            SettingSource::File if !is_own_file(setting) => return None,
            // A number has no value that undoes it.
            SettingSource::File if value.parse::<f64>().is_ok() => return None,
            SettingSource::File => Change {
                set: [(name.clone(), default_value(name)?.into())].into(),
                ..Change::default()
            },
            _ => Change {
                unset: vec![name.clone()],
                ..Change::default()
            },
        };
        Some(Suspect {
            summary: format!("do without {name}={value} (set in {})", setting.origin()),
            category,
            change,
            cost: None,
        })
    };
    node.settings.iter().filter_map(suspect).collect()
}

fn category(
    Setting {
        name, component, ..
    }: &Setting,
) -> Category {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match component {
        _ if has(&["_if_", "IFACE", "INTERFACE"]) => Category::Network,
        _ if has(&["TMP", "TEMP", "tmpdir"]) => Category::Tmpdir,
        _ if has(&["_PREFIX", "LIBDIR", "component_path"]) => Category::LibraryMismatch,
        _ if scheduler::is_own_variable(name)
            || scheduler::ALL.iter().any(|it| it.settings.has(name))
            || has(&["rmaps", "bind", "_PIN", "HOST_FILE", "hostfile"]) =>
        {
            Category::Placement
        }
        _ if has(&["plm", "LAUNCHER", "BOOTSTRAP"]) => Category::RemoteLaunch,
        Component::Pmix if has(&["_MCA_"]) => Category::Pmix,
        _ if name.starts_with("PMI") => Category::LauncherMismatch,
        Component::Hwloc => Category::Topology,
        Component::Gpu => Category::Gpu,
        _ => Category::TransportSelection,
    }
}

fn path_entries(plan: &Plan) -> Vec<Suspect> {
    let environment = plan.rank_environment();
    let mut suspects = Vec::new();
    for name in ["LD_PRELOAD", "LD_LIBRARY_PATH"] {
        for entry in command::path_entries(name, environment.get(name).map_or("", String::as_str)) {
            let change = Change {
                remove_path: [(name.into(), entry.into())].into(),
                ..Change::default()
            };
            let cost = Some("The program no longer gets any other library from there.");
            suspects.push(Suspect {
                summary: format!("take {entry} out of {name}"),
                category: Category::LibraryMismatch,
                change,
                cost,
            });
        }
    }
    suspects
}

fn limits(plan: &Plan) -> Vec<Suspect> {
    let raised = plan.limits.iter().filter_map(|(&resource, limit)| {
        let enough = match resource {
            // Launchers close every possible descriptor, and threads take the stack's limit as their size.
            Resource::Nofile => Some(65_536),
            Resource::Stack => Some(8 << 20),
            _ => None,
        };
        let wanted = enough.into_iter().chain(limit.hard).min();
        limit
            .soft
            .filter(|&soft| wanted.is_none_or(|wanted| soft < wanted))?;
        let limits = [(
            resource,
            wanted.map_or("unlimited".into(), |wanted| wanted.to_string()),
        )]
        .into();
        let summary = format!("raise the soft limit `ulimit -{}`", resource.ulimit().0);
        Some(Suspect {
            summary,
            category: Category::Limits,
            change: Change {
                limits,
                ..Change::default()
            },
            cost: None,
        })
    });
    raised.collect()
}

fn placement(plan: &Plan) -> Vec<Suspect> {
    let suspect = |option: &crate::case::LauncherOption| Suspect {
        summary: format!("leave out {}", command::join(&option.words())),
        category: Category::Placement,
        change: Change {
            remove_args: vec![option.name.clone()],
            ..Change::default()
        },
        cost: Some("Ranks are placed as the launcher sees fit."),
    };
    plan.placement_options().map(suspect).collect()
}

/// What the ranks' container keeps from them.
fn isolation(failure: &Failure) -> Vec<Suspect> {
    let plan = failure.plan;
    let container = failure
        .case
        .rank_node()
        .and_then(|node| node.container.as_ref());
    let Some((container, line)) = container.zip(Line::of(&plan.invocation)) else {
        return Vec::new();
    };
    let suspect = |summary, category, change| Suspect {
        summary,
        category,
        change,
        cost: Some("The container is less isolated from the host."),
    };
    let share = |&what: &Shared| {
        let category = match what {
            Shared::Environment => Category::LauncherMismatch,
            Shared::Network => Category::Network,
            Shared::Processes | Shared::Memory | Shared::User => Category::SharedMemory,
        };
        let change = container::sharing(&line, &plan.environment, &[what], &[]);
        suspect(
            format!("let the ranks share {}", what.title()),
            category,
            change,
        )
    };
    let bind = |folder: &String| {
        let change =
            container::sharing(&line, &plan.environment, &[], std::slice::from_ref(folder));
        suspect(format!("bind {folder}"), Category::Tmpdir, change)
    };
    let all = container.private.iter().map(share);
    let all = all.chain(container.unseen_session_folder.iter().map(bind));
    all.filter(|it| !it.change.is_empty()).collect()
}
