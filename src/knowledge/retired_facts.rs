//! Migrates a site's rules from the facts that used to search the output and assign blame.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use super::load::RULES;
use super::{Match, RuleFile, rule, wildcard};

/// Each retired fact, and the built-in rules that now make its judgement.
static RETIRED: LazyLock<BTreeMap<String, Vec<String>>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../knowledge/retired-facts.toml")).unwrap_or_default()
});

/// Replaces each match on a retired fact with the built-in matches that mean the same.
pub(super) fn migrate(file: &mut RuleFile) {
    for own in std::mem::take(&mut file.matches) {
        let Some(ids) = own.fact.as_ref().and_then(|name| RETIRED.get(name)) else {
            file.matches.push(own);
            continue;
        };
        file.matches
            .extend(fact_matches(ids).map(|it| both(&own, it)));
    }
}

/// The matches with a fact in these built-in rules, whether or not the rules are in force.
fn fact_matches(ids: &[String]) -> impl Iterator<Item = Match> {
    let named = RULES.iter().filter(|(path, ..)| {
        let id = rule::id_of(Path::new(path));
        ids.iter().any(|name| wildcard(name, &id))
    });
    let files = named.filter_map(|(_, _, json)| serde_json::from_str::<RuleFile>(json).ok());
    let matches = files.flat_map(|file| file.matches);
    matches.filter(|condition| condition.fact.is_some())
}

/// A match that holds when the site's and the built-in one do.
fn both(own: &Match, built_in: Match) -> Match {
    let mut merged = own.clone();
    // `line` is the first pattern's, and the built-in `when` reads it.
    merged.log.splice(0..0, built_in.log);
    merged.not_log.extend(built_in.not_log);
    merged.vars.extend(built_in.vars);
    merged.when = match (merged.when, built_in.when) {
        (Some(own), Some(other)) => Some(format!("({other}) and ({own})")),
        (own, other) => own.or(other),
    };
    Match {
        fact: built_in.fact,
        mentions: built_in.mentions,
        unless: built_in.unless,
        ..merged
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_retired_fact_stands_for_matches_that_migrate_whole() {
        assert_eq!(RETIRED.len(), 49);
        for (fact, ids) in RETIRED.iter() {
            assert!(crate::diagnose::fact_definitions().all(|it| it.name != fact));
            for id in ids.chunks(1) {
                assert!(fact_matches(id).count() > 0, "{fact}: {id:?}");
            }
            for it in fact_matches(ids) {
                let unscoped = it.mpi.is_empty() && it.launchers.is_empty();
                assert!(unscoped && it.versions.is_empty(), "{fact}: use `when`");
            }
        }
    }
}
