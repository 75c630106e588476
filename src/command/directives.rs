//! What a launch tells its launcher, whether by option, by variable or in a configuration file.

use super::options::Role;
use super::settings::assignments;
use super::{Plan, parse};
use crate::case::{Environment, LauncherOption};

/// One instruction to a launcher.
#[derive(Clone, Debug)]
pub(crate) struct Directive {
    pub(crate) role: Role,
    /// The option's full name without dashes, or the variable's.
    pub(crate) name: String,
    /// Its first value.
    pub(crate) value: String,
    pub(crate) origin: Origin,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Origin {
    /// An option on the command line, as typed.
    Option(String),
    /// A variable, from the environment or from an option that sets one.
    Variable,
    /// `FILE:LINE`.
    File(String),
}

impl std::fmt::Display for Directive {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.origin {
            Origin::Option(typed) => formatter.write_str(typed),
            Origin::Variable => formatter.write_str(&self.name),
            Origin::File(place) => write!(formatter, "{} in {place}", self.name),
        }
    }
}

impl Plan {
    /// The options on the command line, those after each `:` too.
    pub(crate) fn typed_options(&self) -> Vec<LauncherOption> {
        let later = parse::sections(&self.invocation).unwrap_or_default();
        let later = later.into_iter().flat_map(|part| part.options);
        self.invocation
            .options
            .iter()
            .cloned()
            .chain(later)
            .collect()
    }

    /// The variables that options on the command line set.
    pub(crate) fn typed_assignments(&self) -> Environment {
        let options = self.typed_options();
        options
            .iter()
            .flat_map(|option| assignments(self.launcher(), option))
            .collect()
    }

    /// What an option does in this launch.
    pub(crate) fn role(&self, option: &LauncherOption) -> Role {
        let launcher = self.launcher();
        let value = option.values.first().map_or("", String::as_str);
        let listed = launcher.syntax.and_then(|syntax| syntax.role(option));
        (launcher.refine_role)(self, option.key(), value)
            .or(listed)
            .unwrap_or(Role::Plain)
    }

    /// The directives with these roles: those of files, then of variables, then of options.
    pub(crate) fn directives_for(&self, roles: &[Role]) -> Vec<Directive> {
        let launcher = self.launcher();
        let of_variable = |name: &str, value: &str, origin: &Origin| {
            let role = launcher.variable_role(name)?;
            let role = (launcher.refine_role)(self, name, value).unwrap_or(role);
            Some(Directive {
                role,
                name: name.into(),
                value: value.into(),
                origin: origin.clone(),
            })
        };
        let of_option = |option: &LauncherOption, own: Origin, indirect: &Origin| {
            let mut found = vec![Directive {
                role: self.role(option),
                name: option.key().into(),
                value: option.values.first().cloned().unwrap_or_default(),
                origin: own,
            }];
            let assigned = assignments(launcher, option);
            found.extend(
                assigned
                    .iter()
                    .filter_map(|(name, value)| of_variable(name, value, indirect)),
            );
            found
        };
        let mut all = Vec::new();
        for line in (launcher.configuration)(self) {
            let origin = Origin::File(line.place);
            all.extend(
                line.options
                    .iter()
                    .flat_map(|option| of_option(option, origin.clone(), &origin)),
            );
        }
        all.extend(
            self.environment
                .iter()
                .filter_map(|(name, value)| of_variable(name, value, &Origin::Variable)),
        );
        for option in self.typed_options() {
            all.extend(of_option(
                &option,
                Origin::Option(option.words().join(" ")),
                &Origin::Variable,
            ));
        }
        all.retain(|directive| roles.contains(&directive.role));
        all
    }
}
