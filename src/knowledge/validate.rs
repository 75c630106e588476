//! What a rule must get right beyond the shape of its file.

use super::format::{FixSpec, RuleFile, Scope, Texts};
use super::{Fault, template};
use crate::case::{Certainty, MpiFamily, Version};

/// What has a version, beside the MPI families.
const LAYERS: [&str; 5] = ["ucx", "libfabric", "pmix", "hwloc", "slurm"];

/// Whether the shell takes this as the name of a variable.
pub(crate) fn is_variable_name(name: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_alphabetic() || c == '_';
    name.starts_with(is_letter) && name.chars().all(|c| is_letter(c) || c.is_ascii_digit())
}

/// Whether this is a value for a limit.
pub(crate) fn is_limit(value: &str) -> bool {
    matches!(value, "hard" | "unlimited") || value.parse::<u64>().is_ok()
}

/// The mistakes that keep a rule from working.
pub(super) fn faults(rule: &RuleFile) -> Vec<Fault> {
    let mut faults = Vec::new();
    if rule.matches.is_empty() {
        faults.push(Fault::new("match", "a rule needs a [[match]]"));
    }
    if rule.certainty != Certainty::Certain && rule.confirm.is_none() {
        let message = format!("a `{}` rule needs `confirm`", rule.certainty);
        faults.push(Fault::new("certainty", message));
    }
    let has_fact = rule.matches.iter().any(|it| it.fact.is_some());
    if !has_fact && (rule.probed.is_some() || !rule.kinds.is_empty()) {
        let message = "[probed] and [kinds] need a [[match]] with a `fact`";
        faults.push(Fault::new("match", message));
    }
    for (at, condition) in rule.matches.iter().enumerate() {
        let key = format!("match.{at}");
        if condition.log.is_empty() && condition.fact.is_none() && condition.shows.is_none() {
            faults.push(Fault::new(
                &key,
                "a [[match]] needs `log`, `shows` or `fact`",
            ));
        }
        let needs_fact = !condition.mentions.is_empty() || condition.unless.is_some();
        if needs_fact && condition.fact.is_none() {
            faults.push(Fault::new(&key, "`mentions` and `unless` need a `fact`"));
        }
        check_versions(&key, condition.scope(), &mut faults);
    }
    for (at, fix) in rule.fixes.iter().enumerate() {
        let key = format!("fix.{at}");
        if fix.summary.is_empty() {
            faults.push(Fault::new(&key, "a [[fix]] needs `summary` or `use`"));
        }
        check_versions(&key, fix.scope(), &mut faults);
        check_action(&key, fix, &mut faults);
    }
    for (key, source) in templates(rule) {
        if let Err(error) = template::variables(&source) {
            faults.push(Fault::new(key, error));
        }
    }
    faults
}

fn check_versions(key: &str, scope: Scope<'_>, faults: &mut Vec<Fault>) {
    for (name, range) in scope.versions {
        let mut fail = |message| faults.push(Fault::new(format!("{key}.versions.{name}"), message));
        if MpiFamily::from_name(name).is_none() && !LAYERS.contains(&name.as_str()) {
            let layers = LAYERS.join(", ");
            fail(format!("`{name}` is neither an MPI nor one of {layers}"));
        } else if Version::default().within(range).is_none() {
            fail(format!("`{range}` is not a range such as \">=3.0, <5\""));
        }
    }
}

/// The actions whose keys are the names of variables.
fn variable_tables(fix: &FixSpec) -> [(&'static str, &Texts); 3] {
    [
        ("set", &fix.set),
        ("prepend_path", &fix.prepend_path),
        ("remove_path", &fix.remove_path),
    ]
}

fn check_action(key: &str, fix: &FixSpec, faults: &mut Vec<Fault>) {
    let is_fixed = |text: &str| !text.contains('{');
    let unset = fix.unset.iter().filter(|names| is_fixed(names));
    let mut names: Vec<_> = unset
        .flat_map(|names| names.split_whitespace())
        .map(|name| ("unset", name))
        .collect();
    for (action, table) in variable_tables(fix) {
        names.extend(table.keys().map(|name| (action, name.as_str())));
    }
    for (action, name) in names {
        if is_fixed(name) && !is_variable_name(name) {
            let message = format!("`{name}` is not a variable's name");
            faults.push(Fault::new(format!("{key}.{action}"), message));
        }
    }
    for value in fix.limits.values() {
        if is_fixed(value) && !is_limit(value) {
            let message = format!("a limit is `hard`, `unlimited` or a number, not `{value}`");
            faults.push(Fault::new(format!("{key}.limits"), message));
        }
    }
}

/// Every template of a rule by its key, with each `when` written as a template.
pub(super) fn templates(rule: &RuleFile) -> Vec<(String, String)> {
    let mut all = Vec::new();
    let mut add = |key: String, texts: Vec<&String>| {
        all.extend(texts.into_iter().map(|text| (key.clone(), text.clone())));
    };
    let when = |scope: Scope<'_>| scope.when.map(|when| format!("{{{{ ({when}) }}}}"));
    add("title".into(), vec![&rule.title]);
    add("explanation".into(), vec![&rule.explanation]);
    add("confirm".into(), rule.confirm.iter().collect());
    add("owner".into(), rule.owner.iter().collect());
    for (at, condition) in rule.matches.iter().enumerate() {
        let key = |name| format!("match.{at}.{name}");
        add(key("when"), when(condition.scope()).iter().collect());
        add(key("mentions"), condition.mentions.iter().collect());
    }
    for (at, fix) in rule.fixes.iter().enumerate() {
        let key = |name| format!("fix.{at}.{name}");
        add(key("when"), when(fix.scope()).iter().collect());
        add(key("summary"), vec![&fix.summary]);
        add(key("vars"), fix.vars.values().collect());
        add(key("cost"), fix.cost.iter().collect());
        add(key("command"), fix.command.iter().collect());
        add(key("unset"), fix.unset.iter().collect());
        add(key("add_args"), fix.add_args.iter().collect());
        add(key("remove_args"), fix.remove_args.iter().collect());
        add(key("use_launcher"), fix.use_launcher.iter().collect());
        add(key("use_program"), fix.use_program.iter().collect());
        add(key("bind"), fix.bind.iter().collect());
        add(key("limits"), fix.limits.values().collect());
        add(key("umask"), fix.umask.iter().collect());
        add(key("otherwise"), fix.otherwise.iter().collect());
        for (name, table) in variable_tables(fix) {
            add(key(name), table.keys().chain(table.values()).collect());
        }
    }
    all
}
