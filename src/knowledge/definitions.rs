//! Named fixes and named patterns, which rules refer to.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::format::{FixSpec, Match, RuleFile};
use super::{Fault, suggestion};

/// Limits on how deeply named patterns nest, and on the bytes that they add up to.
const DEEPEST: usize = 4;
const LONGEST: usize = 64 << 10;

/// A file of definitions, or all those in force.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Definitions {
    pub(super) fixes: BTreeMap<String, FixSpec>,
    /// The alternatives of each pattern.
    pub(super) patterns: BTreeMap<String, Vec<String>>,
}

impl Definitions {
    /// Whether a file holds definitions. No rule has these keys, so any file name will do.
    pub(super) fn are_in(text: &str) -> bool {
        toml::from_str(text).is_ok_and(|keys: BTreeMap<String, IgnoredAny>| {
            let has = |key| keys.contains_key(key);
            (has("fixes") || has("patterns")) && !has("match")
        })
    }

    /// Adds a file's definitions, which replace earlier ones for the rules that are read next.
    pub(super) fn add(&mut self, file: Self) -> Vec<Fault> {
        let mut faults = Vec::new();
        for (name, fix) in file.fixes {
            if fix.named.is_some() {
                let message = "a named fix cannot `use` another";
                faults.push(Fault::new(format!("fixes.{name}.use"), message));
            } else {
                self.fixes.insert(name, fix);
            }
        }
        self.patterns.extend(file.patterns);
        faults
    }

    /// Replaces each name in a rule with its definition.
    pub(super) fn resolve(&self, rule: &mut RuleFile) -> Vec<Fault> {
        let mut faults = Vec::new();
        for (at, condition) in rule.matches.iter_mut().enumerate() {
            let Match { log, not_log, .. } = condition;
            for (key, list) in [("log", log), ("not_log", not_log)] {
                for source in list.iter_mut().filter(|source| source.contains('&')) {
                    match self.expand(source, DEEPEST) {
                        Ok(expanded) => *source = expanded,
                        Err(message) => {
                            faults.push(Fault::new(format!("match.{at}.{key}"), message))
                        }
                    }
                }
            }
        }
        for (at, fix) in rule.fixes.iter_mut().enumerate() {
            let Some(name) = &fix.named else { continue };
            match self.fixes.get(name) {
                Some(named) => inherit(fix, named),
                None => faults.push(Fault::new(
                    format!("fix.{at}.use"),
                    unknown("fix", name, &self.fixes),
                )),
            }
        }
        faults
    }

    /// A pattern with each `(?&name)` written out.
    fn expand(&self, source: &str, depth: usize) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), source);
        while let Some((before, after)) = rest.split_once("(?&") {
            expanded += before;
            let escapes = before.len() - before.trim_end_matches('\\').len();
            let Some((name, after)) = after.split_once(')').filter(|_| escapes % 2 == 0) else {
                expanded += "(?&";
                rest = after;
                continue;
            };
            let Some(alternatives) = self.patterns.get(name) else {
                return Err(unknown("pattern", name, &self.patterns));
            };
            if depth == 0 || expanded.len() > LONGEST {
                return Err(format!(
                    "`{name}` is nested too deeply, or makes the pattern too long"
                ));
            }
            let alternatives = self.expand(&alternatives.join("|"), depth - 1)?;
            if expanded.is_empty() && after.is_empty() {
                // The prefilter finds fixed words faster outside a group.
                return Ok(alternatives);
            }
            expanded += &format!("(?:{alternatives})");
            rest = after;
        }
        Ok(expanded + rest)
    }
}

fn unknown<T>(kind: &str, name: &str, known: &BTreeMap<String, T>) -> String {
    let hint = suggestion(name, known.keys().map(String::as_str));
    format!("there is no named {kind} `{name}`{hint}")
}

/// Takes from a named fix each key that the rule leaves out. Both `when` must hold.
fn inherit(fix: &mut FixSpec, named: &FixSpec) {
    fn fill<T: Clone + Default + PartialEq>(own: &mut T, named: &T) {
        if *own == T::default() {
            own.clone_from(named);
        }
    }
    if let (Some(own), Some(named)) = (&mut fix.when, &named.when) {
        *own = format!("({named}) and ({own})");
    }
    for (name, value) in &named.vars {
        fix.vars.entry(name.clone()).or_insert(value.clone());
    }
    fill(&mut fix.when, &named.when);
    fill(&mut fix.summary, &named.summary);
    fill(&mut fix.who, &named.who);
    fill(&mut fix.cost, &named.cost);
    fill(&mut fix.mpi, &named.mpi);
    fill(&mut fix.launchers, &named.launchers);
    fill(&mut fix.versions, &named.versions);
    fill(&mut fix.command, &named.command);
    fill(&mut fix.set, &named.set);
    fill(&mut fix.unset, &named.unset);
    fill(&mut fix.prepend_path, &named.prepend_path);
    fill(&mut fix.remove_path, &named.remove_path);
    fill(&mut fix.add_args, &named.add_args);
    fill(&mut fix.remove_args, &named.remove_args);
    fill(&mut fix.use_launcher, &named.use_launcher);
    fill(&mut fix.use_program, &named.use_program);
    fill(&mut fix.share, &named.share);
    fill(&mut fix.bind, &named.bind);
    fill(&mut fix.limits, &named.limits);
    fill(&mut fix.umask, &named.umask);
    fill(&mut fix.otherwise, &named.otherwise);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_in_a_pattern_are_written_out() {
        let file =
            "[patterns]\ndied = ['abort', 'kill']\nended = ['(?&died)']\nloop = ['(?&loop)']";
        let definitions: Definitions = toml::from_str(file).unwrap();
        let expand = |source| definitions.expand(source, DEEPEST);
        for (source, expanded) in [
            ("(?&ended)", "abort|kill"),
            (
                "(?&died)ed by (?&ended)",
                "(?:abort|kill)ed by (?:abort|kill)",
            ),
            (r"(call \(?&died)", r"(call \(?&died)"),
        ] {
            assert_eq!(expand(source).unwrap(), expanded);
        }
        let refusal = |source| expand(source).unwrap_err();
        assert!(refusal("rank (?&dead)").contains("no named pattern `dead`"));
        assert!(refusal("(?&loop)").contains("too deeply"));
    }
}
