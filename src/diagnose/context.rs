//! What a rule's conditions and templates can see of a case.

use std::sync::Arc;

use minijinja::{Error, ErrorKind, Value};

use super::stack::Known;
use crate::case::{Case, CaseKind, Node, Setting, Version, version_in};
use crate::knowledge::{LibraryOwner, Scope, Texts, template};

/// The variables that every template has.
pub(super) const COMMON: [&str; 12] = [
    "mpi",
    "launcher",
    "versions",
    "live",
    "launch",
    "line",
    "host",
    "rank",
    "setting",
    "version_in",
    "owner_of",
    "own_error",
];

/// The stack and the settings, as one group of nodes has them.
pub(super) struct Context {
    pub(super) known: Known,
    pub(super) settings: Arc<Vec<Setting>>,
    /// The position of the program's own error line.
    pub(super) own_error_at: Option<usize>,
    common: Vec<(&'static str, Value)>,
}

impl Context {
    pub(super) fn new(case: &Case, node: Option<&Node>, from_text: &Known) -> Self {
        let known = from_text.with_probes(case, node);
        let settings = Arc::new(match node {
            Some(node) => node
                .settings
                .iter()
                .filter(|setting| !setting.overridden)
                .cloned()
                .collect(),
            None => super::settings::unprobed(case),
        });
        let stack = known.stack();
        let own_error = super::own_error::find(&case.output.lines);
        let (own_error_at, own_error) = own_error.unzip();
        let common = vec![
            ("own_error", own_error.unwrap_or_default().into()),
            ("owner_of", Value::from_function(owner_of)),
            ("mpi", stack.mpi.map_or("", |mpi| mpi.name()).into()),
            (
                "launcher",
                stack.launcher.map_or("", |launcher| launcher.name()).into(),
            ),
            ("versions", Value::from_pairs(stack.versions.clone())),
            ("live", (case.kind != CaseKind::Log).into()),
            ("launch", super::launch_state::variable(case)),
            ("setting", setting_function(settings.clone())),
            ("version_in", version_function(stack.versions)),
        ];
        Self {
            known,
            settings,
            own_error_at,
            common,
        }
    }

    /// The common variables, with a rule's own over them.
    pub(super) fn variables(&self, own: &Texts) -> Value {
        let common = self
            .common
            .iter()
            .map(|(name, value)| (*name, value.clone()));
        let own = own
            .iter()
            .map(|(name, value)| (name.as_str(), Value::from(value.as_str())));
        Value::from_pairs(common.chain(own))
    }

    /// Whether a match or a fix fits this stack and these variables.
    pub(super) fn fits(&self, scope: Scope<'_>, variables: &Value) -> Result<bool, String> {
        match scope.when {
            _ if !self.known.allows(scope) => Ok(false),
            Some(condition) => template::holds(condition, variables),
            None => Ok(true),
        }
    }
}

fn setting_function(settings: Arc<Vec<Setting>>) -> Value {
    Value::from_function(move |name: Option<String>| {
        let found = settings
            .iter()
            .find(|setting| Some(&setting.name) == name.as_ref());
        found.map_or(Value::UNDEFINED, |setting| {
            let (name, value) = (setting.name.clone(), setting.value.clone());
            Value::from_pairs([
                ("name", name),
                ("value", value),
                ("origin", setting.origin()),
            ])
        })
    })
}

fn owner_of(path: Option<String>) -> Value {
    let file = crate::command::base_name(path.as_deref().unwrap_or_default());
    LibraryOwner::of_file(file).map_or(Value::UNDEFINED, |owner| {
        let release = owner.release(file).unwrap_or_default();
        Value::from_pairs([
            ("name", owner.name.as_str()),
            ("release", release),
            ("module", &owner.module),
            ("package", &owner.package),
            ("remedy", &owner.remedy),
        ])
    })
}

fn version_function(versions: Texts) -> Value {
    Value::from_function(move |name: String, range: String| {
        match Version::parse("1").and_then(|any| any.within(&range)) {
            Some(_) => Ok(version_in(versions.get(&name).map(String::as_str), &range)),
            None => Err(Error::new(
                ErrorKind::InvalidOperation,
                format!("`{range}` is not a range"),
            )),
        }
    })
}
