//! The variables that a launch's options set, and which of several settings wins.

use super::directives::Origin;
use super::{Plan, Role};
use crate::case::{LauncherOption, Setting, SettingSource};
use crate::launcher::{self, Launcher};

/// How a setting ranks against others of its name, the weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    /// In a library's own file.
    Default,
    BelowEnvironment,
    Environment,
    BelowOptions,
    Option,
    AboveOptions,
    /// Given for one program of the launch, not for all.
    OneProgram,
    /// In a file that the site forces on everyone.
    Forced,
}

/// A variable that the launcher gives to the ranks.
pub(crate) struct Assignment {
    pub(crate) name: String,
    pub(crate) value: String,
    pub(crate) origin: Origin,
    pub(crate) strength: Strength,
}

impl Plan {
    /// What the launcher's files, lists and options set, in the order read. Where its programs get
    /// different values, it is the first one's.
    pub(crate) fn assignments(&self) -> Vec<Assignment> {
        let launcher = self.launcher();
        let mut all = Vec::new();
        let mut add = |by: &str, origin: Origin, pairs: Vec<(String, String)>| {
            if let Some(strength) = (launcher.strength)(self, by, &origin) {
                all.extend(pairs.into_iter().map(|(name, value)| Assignment {
                    name,
                    value,
                    origin: origin.clone(),
                    strength,
                }));
            }
        };
        for line in (launcher.configuration)(self) {
            for option in &line.options {
                add(
                    option.key(),
                    Origin::File(line.place.clone()),
                    assignments(launcher, option),
                );
            }
        }
        for (name, value) in &self.environment {
            if let Some(Role::SetsList(separator)) = launcher.variable_role(name) {
                add(name, Origin::Variable, listed(value, separator));
            }
        }
        let mut made = Vec::new();
        for (position, option) in self.typed_options().iter().enumerate() {
            let mut pairs = assignments(launcher, option);
            if position >= self.invocation.options.len() {
                pairs.retain(|(name, _)| !made.contains(name));
            }
            made.extend(pairs.iter().map(|(name, _)| name.clone()));
            add(
                option.key(),
                Origin::Option(option.words().join(" ")),
                pairs,
            );
        }
        all
    }
}

/// The variables that an option sets, as `--mca pml ucx` does `OMPI_MCA_pml`.
pub(crate) fn assignments(launcher: &Launcher, option: &LauncherOption) -> Vec<(String, String)> {
    let role = launcher.syntax.and_then(|syntax| syntax.role(option));
    let own = match (role, option.values.as_slice()) {
        (Some(Role::Sets(prefix)), [name, value]) => {
            Some((format!("{prefix}{name}"), value.clone()))
        }
        (Some(Role::Sets(prefix)), [item]) => pair(&format!("{prefix}{item}")),
        (Some(Role::SetsOnly(name)), [value]) => Some((name.into(), value.clone())),
        (Some(Role::SetsList(separator)), [list]) => return listed(list, separator),
        _ => None,
    };
    let within = own
        .as_ref()
        .map(|(name, value)| match launcher.variable_role(name) {
            Some(Role::SetsList(separator)) => listed(value, separator),
            _ => Vec::new(),
        });
    own.into_iter().chain(within.unwrap_or_default()).collect()
}

/// The variables that the option at the start of `words` sets, for whichever launcher has it.
pub(crate) fn assignments_at(words: &[String]) -> Vec<(String, String)> {
    let set_by = |launcher: &&Launcher| {
        let first = launcher
            .syntax?
            .parse(&words[..words.len().min(3)])
            .options
            .into_iter()
            .next();
        let found = assignments(
            launcher,
            &first.filter(|option| option.full_name.is_none())?,
        );
        Some(found).filter(|found| !found.is_empty())
    };
    launcher::ALL.iter().find_map(set_by).unwrap_or_default()
}

/// The entry of a change's `remove_args` that takes out the argument behind a setting, and no other setting.
pub(crate) fn removal(setting: &Setting) -> Option<String> {
    let option = setting
        .place
        .split([' ', '='])
        .next()
        .filter(|_| setting.source == SettingSource::Argument)?;
    let role = launcher::ALL.iter().find_map(|launcher| {
        let syntax = launcher.syntax?;
        let role = syntax
            .find(syntax.parse(&[option.into()]).options.first()?.key())?
            .role;
        matches!(role, Role::Sets(_) | Role::SetsList(_)).then_some(role)
    });
    let name = setting.name.as_str();
    Some(match role {
        Some(Role::Sets(prefix)) => {
            format!("{option} {}", name.strip_prefix(prefix).unwrap_or(name))
        }
        Some(_) => format!("{option} {name}"),
        None => option.into(),
    })
}

fn pair(item: &str) -> Option<(String, String)> {
    item.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
}

/// The assignments in a list.
fn listed(list: &str, separator: char) -> Vec<(String, String)> {
    items(list, separator)
        .filter_map(|item| pair(&item.replace(['"', '\''], "")))
        .collect()
}

/// The items of a list. A separator in quotes ends none.
pub(super) fn items(list: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    list.split(move |c| {
        quoted ^= c == '"' || c == '\'';
        c == separator && !quoted
    })
}
