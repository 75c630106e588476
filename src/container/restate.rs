//! Puts a change into the terms of a launch's container runtime.

use itertools::Itertools;

use super::{Line, Plugin};
use crate::case::{Change, ContainerChange, Environment, Invocation, Shared, default_value};
use crate::command::{Names, path_entries};

/// Libraries that only a rank loads, so that their settings mean nothing outside.
const OF_RANKS_ONLY: Names = Names("UCX_ UCC_ FI_ PSM LD_");
/// Those that the launcher may read as well.
const OF_BOTH: Names = Names("OMPI_ OPAL_ PMIX_ HWLOC_ MPI I_MPI_ MV2_ MVP_ HCOLL_ TMP");

fn starts_with(name: &str, prefixes: Names) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// A change of variables, made so that it holds inside. `outside` is the launch's environment.
pub(crate) fn restate(change: &Change, invocation: &Invocation, outside: &Environment) -> Change {
    let mut change = change.clone();
    if let Some((plugin, _)) = Plugin::of(invocation) {
        plugin.restate(&mut change, invocation);
    }
    let Some(line) = Line::of(invocation) else {
        return change;
    };
    let (exec, inside) = (line.exec, &invocation.set_inside);
    let prefixed = |name: &str| {
        let mut names = exec
            .variable_prefixes
            .iter()
            .map(|it| format!("{it}{name}"));
        names.find(|name| outside.contains_key(name))
    };
    let is_overridden = |name: &str| {
        inside.contains_key(name) || line.setter(name).is_some() || prefixed(name).is_some()
    };
    let is_cut_off = |name: &str| {
        let is_read = starts_with(name, OF_RANKS_ONLY) || starts_with(name, OF_BOTH);
        is_overridden(name) || (is_read && !(exec.passes)(&line, name))
    };
    let paths = change.prepend_path.keys().chain(change.remove_path.keys());
    for name in Vec::from_iter(paths.filter(|name| is_cut_off(name)).unique().cloned()) {
        let front = change.prepend_path.remove(&name).unwrap_or_default();
        let unwanted = change.remove_path.remove(&name).unwrap_or_default();
        let old = path_entries(&name, inside.get(&name).map_or("", String::as_str));
        let kept = old.filter(|entry| !unwanted.split(':').contains(entry));
        let value = path_entries(&name, &front).chain(kept).join(":");
        change.set.insert(name, value);
    }
    let image_wins = |name: &str| invocation.image_wins && inside.contains_key(name);
    let mut own = ContainerChange::default();
    for name in change.unset.clone().iter().filter(|it| is_overridden(it)) {
        if image_wins(name) {
            own.unset.push(name.clone());
        } else if let Some(option) = line.setter(name) {
            own.remove_args.push(format!("{} {name}", option.name));
        } else if let Some(variable) = prefixed(name) {
            change.unset.push(variable);
        } else if let Some(unset) = exec.unset {
            own.add_args.push(format!("{unset}={name}"));
        } else if let Some(value) = default_value(name) {
            own.add_args.push(format!("{}={name}={value}", exec.set));
        } else {
            own.unset.push(name.clone());
        }
        let is_passed = outside
            .get(name)
            .is_some_and(|it| inside.get(name) != Some(it));
        change.unset.retain(|it| it != name || is_passed);
    }
    change.unset = change.unset.into_iter().unique().collect();
    change.set.retain(|name, value| {
        if image_wins(name) {
            own.set.insert(name.clone(), value.clone());
        } else if is_cut_off(name) {
            own.add_args.push(format!("{}={name}={value}", exec.set));
        }
        !is_cut_off(name) || !starts_with(name, OF_RANKS_ONLY)
    });
    change.container = change.container.then(&own);
    change
}

/// The change that gives the ranks these things and folders of the host's. It is empty where
/// they have them already, or the runtime cannot give them.
pub(crate) fn sharing(
    line: &Line,
    outside: &Environment,
    wanted: &[Shared],
    folders: &[String],
) -> Change {
    let exec = line.exec;
    let isolates = |name: &str| {
        let mut rows = exec.isolating.iter();
        rows.any(|(what, names)| wanted.contains(what) && names.has(name))
    };
    let mut own = ContainerChange::default();
    for option in &line.options {
        let bundle = exec.bundles.iter().find(|it| it.0.has(option.key()));
        let members = bundle.map_or(Names(""), |it| it.1);
        if isolates(option.key()) || members.iter().any(isolates) {
            own.remove_args
                .push(option.words()[0].split('=').take(1).collect());
            let others = members.iter().filter(|name| !isolates(name));
            own.add_args.extend(others.map(|name| format!("--{name}")));
        }
    }
    let typed = line
        .options
        .iter()
        .map(|it| it.words().join("="))
        .collect_vec();
    let shares = exec
        .sharing
        .iter()
        .filter(|(what, _)| wanted.contains(what));
    let binds = folders.iter().map(|it| format!("{}={it}:{it}", exec.bind));
    for word in shares.map(|it| it.1.to_owned()).chain(binds) {
        let name = word.split('=').next().unwrap_or_default();
        if typed.contains(&word) {
            continue;
        }
        if name != exec.bind && typed.iter().any(|it| it.split('=').next() == Some(name)) {
            own.remove_args.push(name.into());
        }
        own.add_args.push(word);
    }
    Change {
        unset: outside.keys().filter(|it| isolates(it)).cloned().collect(),
        container: own,
        ..Change::default()
    }
}
