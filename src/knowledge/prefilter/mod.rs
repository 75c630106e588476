//! Skips the patterns and rules whose fixed words a text lacks, so that few are ever compiled.

mod literals;
mod ngrams;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::{Match, Pattern, Rule};
use crate::log::Watchlist;
pub(super) use literals::longest_literals;
pub(super) use ngrams::Ngrams;

/// Patterns by their source, so that those that rules share are compiled once.
pub(super) type Patterns = foldhash::HashMap<String, Pattern>;

/// All the rules' patterns.
#[derive(Default)]
pub(crate) struct Index {
    patterns: Arc<Patterns>,
    /// Rules by position, each with a phrase. Without a fact, a rule needs one of its phrases.
    /// For many logs, this flat list is much faster to go through than the rules.
    required: OnceLock<Vec<(usize, String)>>,
    pub(super) watchlist: Watchlist,
}

/// The patterns that can occur in one text.
pub(crate) struct Candidates<'k> {
    index: &'k Index,
    ngrams: Ngrams,
}

impl Index {
    pub(super) fn new(patterns: Patterns) -> Self {
        let patterns = Arc::new(patterns);
        let watched = patterns.clone();
        let watchlist = Watchlist::new(move || {
            let fragments: BTreeSet<_> = watched.values().flat_map(Pattern::fragments).collect();
            fragments.into_iter().map(String::from).collect()
        });
        Self {
            patterns,
            required: OnceLock::new(),
            watchlist,
        }
    }

    pub(crate) fn pattern(&self, source: &str) -> Option<&Pattern> {
        self.patterns.get(source)
    }

    /// Prepares to search these forms of one text.
    pub(crate) fn candidates<'t>(&self, texts: impl Iterator<Item = &'t str>) -> Candidates<'_> {
        let ngrams = Ngrams::new(&texts.collect::<Vec<_>>());
        Candidates {
            index: self,
            ngrams,
        }
    }

    fn required_by(&self, rules: &[Rule]) -> Vec<(usize, String)> {
        let mut required = Vec::new();
        for (at, rule) in rules.iter().enumerate() {
            for condition in rule.file.matches.iter().filter(|one| one.fact.is_none()) {
                let phrases = self.phrases(condition).into_iter();
                required.extend(phrases.map(|phrase| (at, phrase)));
            }
        }
        required
    }

    /// A text in which a match holds has one of these phrases.
    fn phrases(&self, condition: &Match) -> Vec<String> {
        let patterns = condition.log.iter().filter_map(|log| self.pattern(log));
        match patterns.max_by_key(|pattern| pattern.literal_length()) {
            Some(pattern) => pattern.required_phrases().clone(),
            None => vec![String::new()],
        }
    }
}

impl<'k> Candidates<'k> {
    /// Of the rules that were indexed, those that might fire on the text alone, without a fact.
    pub(crate) fn rules<'r>(&self, all: &'r [Rule]) -> Vec<&'r Rule> {
        let index = self.index;
        let required = index.required.get_or_init(|| index.required_by(all));
        let present = required.iter().filter(|(_, phrase)| self.may_hold(phrase));
        let mut positions: Vec<usize> = present.map(|(at, _)| *at).collect();
        positions.dedup();
        positions.into_iter().filter_map(|at| all.get(at)).collect()
    }

    /// False only if the phrase is not in the text, in any case.
    pub(crate) fn may_hold(&self, phrase: &str) -> bool {
        self.ngrams.may_hold(phrase)
    }

    /// The pattern with this source, unless the text lacks its fixed words.
    pub(crate) fn get(&self, source: &str) -> Option<&'k Pattern> {
        let pattern = self.index.pattern(source)?;
        pattern.may_occur(&self.ngrams).then_some(pattern)
    }
}

#[cfg(test)]
mod tests {
    use proptest::sample::select;

    use super::*;

    /// Pieces of a pattern, each with a text that it matches.
    const PIECES: &[(&str, &str)] = &[
        ("aaaa", "aaaa"),
        ("aabb", "aabb"),
        ("abab?", "aba"),
        ("abba*", "abb"),
        ("baab+", "baabb"),
        ("bbba{0,2}", "bbb"),
        ("(?:abab|b)", "b"),
        ("(bbbb)?", ""),
        ("(?i:abab)", "ABAB"),
        ("(?x: a b)", "ab"),
        (" ", "\n"),
        ("[ab]", "b"),
        ("[^]]", "("),
        ("[Aa]", "A"),
        (r"\x61", "a"),
        (r"\.", "."),
        (".", "b"),
    ];

    #[test]
    fn no_pattern_that_matches_is_ruled_out() {
        let pieces = proptest::collection::vec(select(PIECES), 1..6);
        let mut sound = 0;
        crate::property::check(500, (pieces, "(bbbb\\|)?"), |(pieces, other)| {
            let (source, text): (String, String) = pieces.into_iter().unzip();
            let Ok(pattern) = Pattern::parse(&(other + &source)) else {
                return;
            };
            let ngrams = Ngrams::new(&[&text]);
            assert!(pattern.regex().unwrap().is_match(text.as_bytes()));
            assert!(pattern.may_occur(&ngrams));
            assert!(
                pattern
                    .required_phrases()
                    .iter()
                    .any(|it| ngrams.may_hold(it))
            );
            sound += 1;
        });
        assert!(sound > 200);
    }
}
