//! Fits the change that a fix makes to the way in which the job made its settings.

use crate::case::{Case, Change, SettingSource, default_value};

/// Makes a change of variables hold against settings made by arguments and in files.
///
/// An argument wins over a variable, so it is removed. A file cannot be unset, so a variable
/// overrides it with the default. Gives nothing if there is no known default to do that with,
/// or nothing is left to change.
pub(super) fn reach_settings(mut change: Change, case: &Case) -> Option<Change> {
    let nodes = [case.launcher_node(), case.rank_node()];
    let settings = || nodes.iter().flatten().flat_map(|node| &node.settings);
    let was_an_action = !change.is_empty();
    if !case.nodes.is_empty() {
        // The probes record every MPI setting, so one that they lack needs no unsetting.
        let is_set = |name: &String| {
            nodes
                .iter()
                .flatten()
                .any(|node| node.environment.contains_key(name))
                || settings().any(|setting| setting.name == *name)
        };
        change
            .unset
            .retain(|name| is_set(name) || !RECORDED.iter().any(|it| name.starts_with(it)));
    }
    let names: Vec<_> = change.set.keys().chain(&change.unset).cloned().collect();
    for name in names {
        let made = || settings().filter(|setting| setting.name == name);
        for option in made().filter_map(crate::command::removal) {
            if !change.remove_args.contains(&option) {
                change.remove_args.push(option);
            }
        }
        let Some(in_force) = made().find(|setting| !setting.overridden) else {
            continue;
        };
        if change.set.contains_key(&name) {
            continue;
        }
        if in_force.source == SettingSource::File {
            change
                .set
                .insert(name.clone(), default_value(&name)?.into());
        }
        let is_variable = made().any(|setting| setting.source == SettingSource::Variable);
        if !is_variable || in_force.source == SettingSource::File {
            change.unset.retain(|other| *other != name);
        }
    }
    if let Some((invocation, node)) = case.invocation.as_ref().zip(case.launcher_node()) {
        change = crate::container::restate(&change, invocation, &node.environment);
    }
    (!was_an_action || !change.is_empty()).then_some(change)
}

const RECORDED: &[&str] = &["OMPI_", "OPAL_", "PMIX_", "UCX_", "FI_", "I_MPI_", "HWLOC_"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::{Node, NodeGroup, Setting};

    fn unset(name: &str, source: SettingSource, place: &str) -> Option<Change> {
        let setting = Setting {
            name: name.into(),
            source,
            place: place.into(),
            ..Setting::default()
        };
        let node = Node {
            settings: vec![setting],
            ..Node::default()
        };
        let case = Case {
            nodes: vec![NodeGroup {
                node,
                ..NodeGroup::default()
            }],
            ..Case::default()
        };
        let change = Change {
            unset: vec![name.into()],
            ..Change::default()
        };
        reach_settings(change, &case)
    }

    #[test]
    fn unsetting_reaches_arguments_and_files() {
        let change = unset("OMPI_MCA_pml", SettingSource::Argument, "--mca pml ucx").unwrap();
        assert_eq!(change.remove_args, ["--mca pml"]);
        assert!(change.unset.is_empty());
        let change = unset("UCX_TLS", SettingSource::Argument, "-x UCX_TLS=rc").unwrap();
        assert_eq!(change.remove_args, ["-x UCX_TLS"]);
        let change = unset("UCX_TLS", SettingSource::File, "ucx.conf:1").unwrap();
        assert_eq!(change.set["UCX_TLS"], "all");
        let change = unset("UCX_TLS", SettingSource::Variable, "").unwrap();
        assert_eq!(change.unset, ["UCX_TLS"]);
        assert_eq!(unset("UCX_SEG_SIZE", SettingSource::File, "a:1"), None);
    }
}
