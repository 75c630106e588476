//! A change to the way a job is launched: the part of a fix that can be tried.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Environment, Resource, records};

records! {
    /// Edits to a launch's environment, limits and command line.
    pub struct Change {
        pub set: Environment,
        pub unset: Vec<String>,
        /// For each path variable, the entries to put in front, separated by `:`.
        pub prepend_path: Environment,
        /// For each path variable, the entries to take out, separated by `:`.
        pub remove_path: Environment,
        /// Words to add to the launcher's options.
        pub add_args: Vec<String>,
        /// Launcher options to remove, with their values. `--mca pml` removes one parameter.
        pub remove_args: Vec<String>,
        pub use_launcher: Option<String>,
        pub use_program: Option<String>,
        /// Soft limits: `hard`, `unlimited`, or a number in bytes or items.
        pub limits: BTreeMap<Resource, String>,
        /// The mask of permissions for new files.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub umask: Option<u32>,
        #[serde(skip_serializing_if = "ContainerChange::is_empty")]
        pub container: ContainerChange,
    }

    /// Edits to the line that starts the ranks' container.
    pub struct ContainerChange {
        /// Words to add to the runtime's options.
        pub add_args: Vec<String>,
        /// Its options to remove, with their values. `--env NAME` removes one variable.
        pub remove_args: Vec<String>,
        /// Variables to take away and to set inside, where no option of the runtime does that.
        pub unset: Vec<String>,
        pub set: Environment,
    }
}

impl ContainerChange {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// This change, followed by `later`.
    pub(crate) fn then(&self, later: &Self) -> Self {
        let mut both = self.clone();
        both.add_args
            .retain(|word| !later.remove_args.contains(word));
        append_new(&mut both.add_args, &later.add_args);
        append_new(&mut both.remove_args, &later.remove_args);
        both.set.retain(|name, _| !later.unset.contains(name));
        append_new(&mut both.unset, &later.unset);
        both.set.extend(later.set.clone());
        both
    }

    /// The words to put before the program.
    pub(crate) fn prefix(&self) -> Vec<String> {
        let removals = self
            .unset
            .iter()
            .flat_map(|name| ["-u".into(), name.clone()]);
        let values = self
            .set
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let words = Vec::from_iter(["env".into()].into_iter().chain(removals).chain(values));
        if words.len() > 1 { words } else { Vec::new() }
    }
}

/// The value with which a variable acts as if it were not set. Only selections have one.
pub(crate) fn default_value(name: &str) -> Option<&'static str> {
    if name.contains("_MCA_") {
        Some("")
    } else if name == "UCX_TLS" || name.starts_with("UCX_") && name.ends_with("_DEVICES") {
        Some("all")
    } else {
        None
    }
}

impl Change {
    /// Whether this changes nothing.
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The names of the variables that this touches.
    pub(crate) fn variables(&self) -> impl Iterator<Item = &String> {
        let paths = self.prepend_path.keys().chain(self.remove_path.keys());
        self.set.keys().chain(&self.unset).chain(paths)
    }

    /// This change, followed by `later`, which wins where they disagree.
    pub(crate) fn then(&self, later: &Self) -> Self {
        let mut both = self.clone();
        both.set.retain(|name, _| !later.unset.contains(name));
        both.unset.retain(|name| !later.set.contains_key(name));
        both.set.extend(later.set.clone());
        // A launch gets its path edits after its values, and its additions after its removals.
        for name in later.set.keys().chain(&later.unset) {
            both.prepend_path.remove(name);
            both.remove_path.remove(name);
        }
        both.prepend_path.retain(|name, entries| {
            let removed = later.remove_path.get(name).map_or("", String::as_str);
            let stays = |entry: &&str| !removed.split(':').contains(entry);
            *entries = entries.split(':').filter(stays).join(":");
            !entries.is_empty()
        });
        let options = self.add_args.chunk_by(|_, next| !next.starts_with('-'));
        let stays = |option: &&[String]| {
            let words = option.join(" ").replace('=', " ") + " ";
            let is_this = |removed| words.starts_with(&format!("{removed} "));
            !later.remove_args.iter().any(is_this)
        };
        both.add_args = options.filter(stays).flatten().cloned().collect();
        append_new(&mut both.unset, &later.unset);
        both.unset.sort();
        append_new(&mut both.remove_args, &later.remove_args);
        if both.add_args != later.add_args {
            both.add_args.extend(later.add_args.clone());
        }
        join_paths(&mut both.prepend_path, &later.prepend_path);
        join_paths(&mut both.remove_path, &later.remove_path);
        both.use_launcher = later.use_launcher.clone().or(both.use_launcher);
        both.use_program = later.use_program.clone().or(both.use_program);
        both.umask = later.umask.or(both.umask);
        both.container = both.container.then(&later.container);
        both.limits.extend(later.limits.clone());
        both
    }
}

fn append_new(list: &mut Vec<String>, more: &[String]) {
    for item in more {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}

fn join_paths(paths: &mut Environment, later: &Environment) {
    for (name, entries) in later {
        let joined = match paths.get(name) {
            Some(earlier) if earlier != entries => format!("{entries}:{earlier}"),
            _ => entries.clone(),
        };
        paths.insert(name.clone(), joined);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_later_change_wins() {
        let set = Change {
            set: [("UCX_TLS".into(), "^posix".into())].into(),
            ..Change::default()
        };
        let unset = Change {
            unset: vec!["UCX_TLS".into()],
            ..Change::default()
        };
        assert_eq!(unset.then(&set), set);
        assert_eq!(set.then(&unset), unset);
    }
}
