//! Applies a [`Change`] to a launch.

use std::path::Path;

use super::options::Role;
use super::settings::{self, assignments};
use super::{Plan, lookup, parse};
use crate::case::{Change, Environment, LauncherOption};
use crate::container::{self, Line};
use crate::launcher;

/// An option with separate values.
pub(crate) fn option(name: &str, values: &[&str]) -> LauncherOption {
    LauncherOption {
        name: name.into(),
        values: values.iter().map(|&value| value.into()).collect(),
        ..LauncherOption::default()
    }
}

impl Plan {
    /// This launch with a change, made so that it reaches ranks on other nodes too.
    pub(crate) fn changed(&self, change: &Change) -> Self {
        let change = &container::restate(change, &self.invocation, &self.environment);
        let mut plan = self.clone();
        if let Some(launcher) = &change.use_launcher {
            plan.inline_program_file();
            plan.swap_launcher(launcher);
        }
        plan.remove_options(&change.remove_args);
        if let Some((program, part)) = change
            .use_program
            .as_ref()
            .zip(parse::parts(&plan.invocation).first())
        {
            plan.invocation.program[part.at] = program.clone();
        }
        plan.add_options(&change.add_args);
        plan.change_variables(change);
        if !change.container.is_empty() {
            plan.edit_containers(|mut line| {
                line.apply(&change.container);
                line
            });
        }
        for (resource, value) in &change.limits {
            if let Some(limit) = plan.limits.get_mut(resource) {
                let wanted = value.parse::<u64>().ok();
                limit.soft = wanted.into_iter().chain(limit.hard).min();
            }
        }
        if plan.invocation.program != self.invocation.program {
            plan.inline_program_file();
        }
        plan.umask = change.umask.or(plan.umask);
        plan.derive();
        plan
    }

    /// Rewrites each program that is a container's line.
    pub(crate) fn edit_containers(&mut self, edit: impl Fn(Line) -> Line) {
        for part in parse::parts(&self.invocation).iter().rev() {
            let program = &mut self.invocation.program;
            if let Some(line) = Line::parse(&program[part.at..part.end]) {
                program.splice(part.at..part.end, edit(line).words());
            }
        }
    }

    /// This launch with the container that its rank's script starts, in place of the script.
    pub(crate) fn with_container(&self, words: &[String], settings: &Environment) -> Option<Self> {
        let [part] = &parse::parts(&self.invocation)[..] else {
            return None;
        };
        let mut plan = Some(self.clone()).filter(|it| it.file_form().is_none())?;
        let program = &mut plan.invocation.program;
        let script = program.splice(part.at..part.end, words.to_vec()).next();
        plan.invocation.script = plan.invocation.script.or(script);
        for (name, value) in settings {
            if self.environment.get(name) != Some(value) {
                plan.put(name, Some(value.clone()));
            }
        }
        plan.derive();
        Some(plan)
    }

    fn change_variables(&mut self, change: &Change) {
        for name in &change.unset {
            self.put(name, None);
        }
        for (name, value) in &change.set {
            self.put(name, Some(value.clone()));
        }
        for (name, entries) in &change.remove_path {
            let unwanted: Vec<_> = entries.split(':').map(Path::new).collect();
            let old = self.value_for_ranks(name);
            let kept =
                path_entries(name, &old).filter(|entry| !unwanted.contains(&Path::new(entry)));
            let kept = kept.collect::<Vec<_>>().join(":");
            self.put(name, Some(kept).filter(|kept| !kept.is_empty()));
        }
        for (name, entries) in &change.prepend_path {
            let old = self.value_for_ranks(name);
            self.put(
                name,
                Some(if old.is_empty() {
                    entries.clone()
                } else {
                    format!("{entries}:{old}")
                }),
            );
        }
    }

    /// A variable's value as an argument gives it, or else as the environment does.
    fn value_for_ranks(&self, name: &str) -> String {
        let given = self.typed_assignments().remove(name);
        given
            .or_else(|| self.rank_environment().remove(name))
            .unwrap_or_default()
    }

    /// Sets or unsets a variable, and drops the arguments that would override that.
    pub(super) fn put(&mut self, name: &str, value: Option<String>) {
        self.drop_assignments(name);
        match value {
            Some(value) => {
                (self.launcher().forward)(self, name, &value);
                self.environment.insert(name.into(), value);
            }
            None => drop(self.environment.remove(name)),
        }
    }

    /// Takes a variable out of every option, list and prefix that sets it, and leaves the rest of each.
    pub(crate) fn drop_assignments(&mut self, name: &str) {
        let launcher = self.launcher();
        let assigns = |item: &str| {
            item.split_once('=')
                .is_some_and(|(assigned, _)| assigned.trim_matches(['"', '\'']) == name)
        };
        let shorten = |list: &mut String, role| {
            if let Some(Role::SetsList(separator)) = role
                && settings::items(list, separator).any(assigns)
            {
                // The bare name keeps the list from becoming empty, and passes on no more than before.
                let items = settings::items(list, separator)
                    .map(|item| if assigns(item) { name } else { item });
                *list = items.collect::<Vec<_>>().join(&separator.to_string());
            }
        };
        for (variable, list) in &mut self.environment {
            shorten(list, launcher.variable_role(variable));
        }
        self.edit_options(|plan, options| {
            for option in options.iter_mut() {
                let role = match plan.role(option) {
                    Role::Sets(prefix) => {
                        launcher.variable_role(&format!("{prefix}{}", option.values[0]))
                    }
                    role => Some(role),
                };
                option
                    .values
                    .last_mut()
                    .into_iter()
                    .for_each(|list| shorten(list, role));
            }
            LauncherOption::retain(options, |option| {
                let passes_on = plan.role(option) == Role::Sets("") && option.values == [name];
                !passes_on
                    && assignments(launcher, option)
                        .iter()
                        .all(|(assigned, _)| assigned != name)
            });
        });
        for part in parse::parts(&self.invocation).iter().rev() {
            let program = &mut self.invocation.program;
            let kept: Vec<_> = program[part.command..part.at]
                .iter()
                .filter(|word| !assigns(word))
                .cloned()
                .collect();
            program.splice(part.command..part.at, kept);
        }
    }

    /// Keeps only some options, in every part.
    pub(crate) fn retain_options(&mut self, keep: impl Fn(Role, &LauncherOption) -> bool) {
        self.edit_options(|plan, options| {
            LauncherOption::retain(options, |it| keep(plan.role(it), it))
        });
    }

    /// Gives an option to every program of the launch.
    pub(crate) fn prepend_to_each_part(&mut self, option: &LauncherOption) {
        for part in parse::parts(&self.invocation)
            .iter()
            .rev()
            .filter(|part| part.start > 0)
        {
            self.invocation
                .program
                .splice(part.start..part.start, option.words());
        }
        self.invocation.options.insert(0, option.clone());
    }

    fn edit_options(&mut self, edit: impl Fn(&Self, &mut Vec<LauncherOption>)) {
        for mut part in parse::sections(&self.invocation)
            .unwrap_or_default()
            .into_iter()
            .rev()
        {
            edit(self, &mut part.options);
            self.invocation.program.splice(
                part.start..part.command,
                LauncherOption::line(&part.options),
            );
        }
        let mut options = self.invocation.options.clone();
        edit(self, &mut options);
        self.invocation.options = options;
    }

    /// Removes each `--name`, or `--name FIRST-VALUE`.
    fn remove_options(&mut self, unwanted: &[String]) {
        let is_unwanted = |option: &LauncherOption| {
            let own = option
                .values
                .first()
                .and_then(|value| value.split('=').next());
            unwanted.iter().any(|unwanted| {
                let mut words = unwanted.split([' ', '=']);
                let key = words.next().unwrap_or_default().trim_start_matches('-');
                (key == option.key() || key == option.name.trim_start_matches('-'))
                    && words.next().is_none_or(|first| own == Some(first))
            })
        };
        for (option, name) in unwanted
            .iter()
            .filter_map(|unwanted| unwanted.split_once(' '))
        {
            let in_list = |it: &LauncherOption| {
                let assigned = assignments(self.launcher(), it);
                let is_list = assigned.len() > 1 || matches!(self.role(it), Role::SetsList(_));
                it.name == option
                    && is_list
                    && assigned.iter().any(|(assigned, _)| assigned == name)
            };
            if self.typed_options().iter().any(in_list) {
                self.drop_assignments(name);
            }
        }
        while self.remove_foreign_option(is_unwanted).is_some() {}
        // `--list NAME` took out one item above, and must leave the others.
        let whole = |option: &LauncherOption| is_unwanted(&self::option(&option.name, &[]));
        self.retain_options(|role, option| {
            !is_unwanted(option) || (matches!(role, Role::SetsList(_)) && !whole(option))
        });
    }

    /// Removes the first option that the launcher lacks, with the values that it has in another.
    fn remove_foreign_option(
        &mut self,
        is_unwanted: impl Fn(&LauncherOption) -> bool,
    ) -> Option<()> {
        let own = self.launcher().syntax?;
        let options = &self.invocation.options;
        let at = options
            .iter()
            .position(|it| own.role(it).is_none() && it.name != "--")?;
        let rest = [
            LauncherOption::line(&options[at..]),
            self.invocation.program.clone(),
        ]
        .concat();
        let mut others = launcher::ALL.iter().filter_map(|launcher| launcher.syntax);
        let foreign = others.find_map(|syntax| {
            let first = syntax.parse(&rest).options.into_iter().next()?;
            (first.name == options[at].name
                && first.full_name.is_none()
                && syntax.role(&first).is_some())
            .then_some(first)
        });
        let foreign = foreign.filter(is_unwanted)?;
        let words = [
            &LauncherOption::line(&options[..at]),
            &rest[foreign.words().len()..],
        ]
        .concat();
        parse::split_options(&mut self.invocation, &words);
        Some(())
    }

    /// Adds options, in place of any that say the same thing otherwise.
    pub(crate) fn add_options(&mut self, words: &[String]) {
        let launcher = self.launcher();
        let Some(syntax) = launcher.syntax else {
            return;
        };
        // A rule may give an option and its value as one item.
        let split = |item: &String| {
            shlex::split(item)
                .filter(|_| item.starts_with('-'))
                .unwrap_or(vec![item.clone()])
        };
        let words: Vec<_> = words.iter().flat_map(split).collect();
        let added = syntax.parse(&words);
        // At the front, where they stay clear of a `--`.
        let rest = added.rest.iter().map(|word| option(word, &[]));
        let mut front = Vec::new();
        for new in added.options {
            let entry = syntax.find(new.key());
            let sets = matches!(syntax.role(&new), Some(Role::Sets(_)));
            let name = |it: &LauncherOption| Some(it.values.first()?.split('=').next()?.to_owned());
            let same = |old: &LauncherOption| match sets {
                true => syntax.role(old) == syntax.role(&new) && name(old) == name(&new),
                false => {
                    old.key() == new.key() || (entry.is_some() && syntax.find(old.key()) == entry)
                }
            };
            LauncherOption::retain(&mut self.invocation.options, |old| !same(old));
            LauncherOption::retain(&mut front, |old| !same(old));
            front.push(new);
        }
        self.invocation
            .options
            .splice(0..0, front.into_iter().chain(rest));
    }

    /// Puts another launcher in place. Across families the number, the hosts and the settings carry over.
    pub(super) fn swap_launcher(&mut self, command: &str) {
        let file = lookup::resolve(command, &self.environment, Path::new(&self.folder));
        let new = launcher::identify(command, file.as_deref()).unwrap_or(&launcher::other::RECORD);
        let understood = parse::sections(&self.invocation).is_ok();
        if understood && new.family != self.invocation.family {
            self.environment.extend(self.typed_assignments());
            let spell = |role| new.syntax?.spell(role);
            self.edit_options(|plan, options| {
                let translated = options.iter().filter_map(|old| match plan.role(old) {
                    role @ (Role::Ranks | Role::Hosts | Role::RanksPerNode | Role::Folder) => {
                        Some(option(&spell(role)?, &[&old.values[0]]))
                    }
                    Role::HostFile => Some(option(
                        &spell(Role::Hosts)?,
                        &[&plan.invocation.hosts.join(",")],
                    )),
                    _ => None,
                });
                *options = translated.collect();
            });
        }
        let invocation = &mut self.invocation;
        invocation.family = new.family;
        (invocation.launcher, invocation.verb) = (command.into(), None);
        invocation.launcher_path = file.map(|file| file.to_string_lossy().into());
        // The line may have been written for the new launcher all along.
        let words = [
            LauncherOption::line(&invocation.options),
            invocation.program.clone(),
        ]
        .concat();
        parse::split_options(invocation, &words);
    }
}

/// The entries of a path variable. The loader also splits `LD_PRELOAD` at spaces.
pub(crate) fn path_entries<'a>(
    name: &str,
    value: &'a str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let spaces = name == "LD_PRELOAD";
    value
        .split(move |c| c == ':' || (spaces && c == ' '))
        .filter(|entry| !entry.is_empty())
}
