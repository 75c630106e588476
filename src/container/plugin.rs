//! Containers that the launcher itself starts, through a plug-in.
//!
//! The user's run is left as typed, since nothing can see beforehand whether the image runs this
//! program. Probes and trials go in.

use itertools::Itertools;

use crate::case::{Change, Environment, Invocation, LauncherOption, default_value};
use crate::command::{Names, Plan, Role, option};

/// A plug-in's options, by their names without dashes.
pub(crate) struct Plugin {
    pub(crate) title: &'static str,
    /// Its value is a path, or else an image to fetch.
    pub(crate) image: &'static str,
    /// Names a container, which then outlives the launch and is used again.
    pub(crate) name: &'static str,
    /// Takes a list of `OUTSIDE:INSIDE`.
    pub(crate) bind: &'static str,
    /// Where this program can be shown inside without a trace in the image.
    pub(crate) mount_point: &'static str,
    /// Takes a list of the variables for which the image's values do not win.
    pub(crate) keep: &'static str,
    /// As it is typed.
    pub(crate) bypass_entrypoint: &'static str,
    pub(crate) environment_files: Names,
}

impl Plugin {
    /// The plug-in that a launch's options call for, and the image or container that they name.
    pub(crate) fn of(invocation: &Invocation) -> Option<(&'static Self, &str)> {
        let mut all = super::ALL.iter().filter_map(|it| it.plugin.as_ref());
        all.find_map(|it| {
            let image = invocation.value(&[it.image]);
            Some((it, image.or(invocation.value(&[it.name]))?))
        })
    }

    /// Moves a launch of this program, which is at `own_path`, into the container of the user's.
    pub(crate) fn enter(ours: &mut Plan, users: &Plan, own_path: &str) -> Result<(), String> {
        let invocation = &users.invocation;
        let (plugin, image) = Self::of(invocation).ok_or("its options are not known")?;
        let is_local = image.starts_with(['.', '/']);
        if !is_local && invocation.value(&[plugin.name]).is_none() {
            return Err(format!("{image} would be fetched again"));
        }
        if own_path.contains([',', ':', ' ']) {
            return Err(format!("{own_path} cannot be written as a mount"));
        }
        // With both, a container that stays might be made.
        let left_out = [
            if is_local { plugin.name } else { plugin.image },
            plugin.bind,
        ];
        let is_containers = |it: &LauncherOption| users.role(it) == Role::Container;
        let mut options = invocation.options.clone();
        options.retain(|it| is_containers(it) && !left_out.contains(&it.key()));
        let mount = format!("{own_path}:{}", plugin.mount_point);
        let mounts = invocation
            .value(&[plugin.bind])
            .into_iter()
            .chain([&*mount])
            .join(",");
        options.push(option(&format!("--{}", plugin.bind), &[&mounts]));
        options.push(option(plugin.bypass_entrypoint, &[]));
        LauncherOption::retain(&mut ours.invocation.options, |it| !is_containers(it));
        ours.invocation.options.splice(0..0, options);
        let words = ours.invocation.program.iter_mut();
        words
            .filter(|word| *word == own_path)
            .for_each(|word| *word = plugin.mount_point.into());
        Ok(())
    }

    /// Makes a change of variables win over the values that the image has.
    pub(super) fn restate(&self, change: &mut Change, invocation: &Invocation) {
        let inside: &Environment = &invocation.set_inside;
        for name in change
            .unset
            .clone()
            .iter()
            .filter(|it| inside.contains_key(*it))
        {
            if let Some(value) = default_value(name) {
                change.unset.retain(|it| it != name);
                change.set.insert(name.clone(), value.into());
            }
        }
        let mut names = change.set.keys().filter(|it| inside.contains_key(*it));
        if let Some(names) = Some(names.join(",")).filter(|it| !it.is_empty()) {
            // Only the option's last value reaches the nodes.
            let start = format!("--{}=", self.keep);
            let typed = invocation.value(&[self.keep]).map(|it| format!("{it},"));
            change.add_args.retain(|word| !word.starts_with(&start));
            change
                .add_args
                .push(start + &typed.unwrap_or_default() + &names);
        }
    }
}
