//! Which rules fire on a case, where, and with what values.

use std::cell::OnceCell;

use tracing::debug;

use super::context::Context;
use super::corpus::Corpus;
use super::facts::{self, Fact};
use super::mentions::Mentions;
use super::signs::Signs;
use crate::case::{Case, Certainty, Dialect, Line};
use crate::knowledge::{
    Candidates, Knowledge, Match, Pattern, Rule, RuleSeverity, Texts, Unless, template,
};
use crate::log::is_ruler;

/// Occurrences of one pattern that are looked at, and combinations of them that a `when` may try.
const OCCURRENCES: usize = 256;
const LONGEST_VALUE: usize = 1000;

/// A rule that fired.
pub(super) struct Hit<'a> {
    pub(super) rule: &'a Rule,
    /// The matches that hold.
    pub(super) held: Vec<&'a Match>,
    pub(super) context: &'a Context,
    pub(super) values: Texts,
    /// The first gave the values. A line that a match `mentions` is among their evidence.
    pub(super) facts: Vec<Fact>,
    /// The lines of each occurrence that is evidence.
    pub(super) passages: Vec<Vec<usize>>,
    /// How much text the patterns matched, as a measure of how specific they are.
    pub(super) matched: usize,
}

impl Hit<'_> {
    /// The positions in the rule of the matches that hold.
    pub(super) fn held_positions(&self, knowledge: &Knowledge) -> Vec<usize> {
        let all = knowledge
            .rule(&self.rule.id)
            .map_or(&[][..], |it| &it.file.matches);
        let position = |held: &&Match| all.iter().position(|one| std::ptr::eq(one, *held));
        self.held.iter().filter_map(position).collect()
    }

    /// The position of the earliest message.
    pub(super) fn first_line(&self) -> Option<usize> {
        self.passages.iter().flatten().copied().min()
    }

    pub(super) fn certainty(&self) -> Certainty {
        match self.held.iter().all(|it| it.ambiguous) {
            true => self.rule.file.certainty.max(Certainty::Likely),
            false => self.rule.file.certainty,
        }
    }

    /// The fact of a single match that has this `unless`.
    fn fact_with(&self, unless: Option<Unless>) -> Option<&Fact> {
        let has_it = self.held.iter().all(|it| it.unless == unless);
        self.facts.first().filter(|_| has_it)
    }
}

#[derive(Clone)]
struct Occurrence {
    values: Texts,
    lines: Vec<usize>,
    length: usize,
}

pub(super) struct Matcher<'a> {
    pub(super) case: &'a Case,
    pub(super) lines: &'a [Line],
    pub(super) corpus: &'a Corpus,
    pub(super) candidates: Candidates<'a>,
    pub(super) facts: &'a [Fact],
    pub(super) signs: &'a Signs<'a>,
    /// One for each group of nodes, and at least one.
    pub(super) contexts: &'a [Context],
    pub(super) mentions: OnceCell<Mentions<'a>>,
}

impl<'a> Matcher<'a> {
    /// The rules that fire. Conditions that cannot be evaluated go to `errors`, with the rule's id.
    pub(super) fn fire(
        &self,
        rules: &[&'a Rule],
        silenced: &'a [Rule],
        errors: &mut Vec<(String, String)>,
    ) -> Vec<Hit<'a>> {
        let (mut hits, mut failed) = (Vec::new(), Vec::new());
        for rule in rules {
            for condition in &rule.file.matches {
                hits.extend(self.hits(rule, condition, &mut failed));
            }
            errors.extend(failed.drain(..).map(|error| (rule.id.clone(), error)));
        }
        let mut unreported = Vec::new();
        for rule in silenced {
            for condition in &rule.file.matches {
                unreported.extend(self.hits(rule, condition, &mut failed));
            }
        }
        apply_unless(&mut hits, &unreported);
        let mut hits = hits.into_iter().peekable();
        let mut merged = Vec::new();
        while let Some(first) = hits.next() {
            let id = &first.rule.id;
            let rest = std::iter::from_fn(|| hits.next_if(|hit| hit.rule.id == *id));
            merged.extend(self.merge([first].into_iter().chain(rest).collect()));
        }
        merged
    }

    /// One rule's hits as one. The first gives the values, and the others add evidence.
    fn merge(&self, mut hits: Vec<Hit<'a>>) -> Option<Hit<'a>> {
        hits.sort_by_key(|hit| match hit.facts.first() {
            Some(fact) if fact.is_last_resort() => 3,
            Some(fact) => u8::from(fact.is_of_launch_node()),
            None => 2,
        });
        let mut hits = hits.into_iter();
        let mut first = hits.next()?;
        for other in hits {
            let same_match = std::ptr::eq(first.held[0], other.held[0]);
            let adds = |it: &Fact| {
                first.facts.first().is_some_and(|fact| {
                    let elsewhere = it.hosts != fact.hosts;
                    it.is_of_launch_node() == fact.is_of_launch_node()
                        && (same_match || elsewhere || it.name != fact.name)
                })
            };
            let added: Vec<_> = other.facts.into_iter().filter(adds).collect();
            first.facts.extend(added);
            first.held.extend(other.held);
            first.passages.extend(other.passages);
        }
        let combined = facts::combine(&first.facts, self.case);
        first.values.extend(combined.iter().flat_map(fields));
        Some(first)
    }

    /// Where a match holds: once for each fact that it holds for, or at most once if it has none.
    fn hits(&self, rule: &'a Rule, condition: &'a Match, errors: &mut Vec<String>) -> Vec<Hit<'a>> {
        let facts: Vec<_> = match &condition.fact {
            Some(name) => self
                .facts
                .iter()
                .filter(|it| it.name == name)
                .map(Some)
                .collect(),
            None => vec![None],
        };
        if facts.is_empty() {
            debug!(rule = rule.id, condition.fact, "no such fact");
            return Vec::new();
        }
        let Some(found) = self.search(rule, condition) else {
            return Vec::new();
        };
        let holds = |fact| {
            let mut tried =
                combinations(&found).map(|chosen| self.hit(rule, condition, fact, &chosen));
            tried.find_map(|hit| hit.map_err(|error| errors.push(error)).ok()?)
        };
        facts.into_iter().filter_map(holds).collect()
    }

    /// The occurrences of its `shows` and each `log` pattern, if all of them occur and none of `not_log` does.
    fn search(&self, rule: &Rule, condition: &Match) -> Option<Vec<Vec<Occurrence>>> {
        let fits = |context: &Context| context.known.allows(condition.scope());
        let is_absent = |source: &&String| self.candidates.get(source).is_none();
        if let Some(source) = condition.log.iter().find(is_absent) {
            debug!(rule = rule.id, "`{source}` is not in the output");
            return None;
        } else if !self.contexts.iter().any(fits) {
            debug!(rule = rule.id, "it is for another MPI, launcher or version");
            return None;
        }
        let most = condition.when.as_ref().map_or(1, |_| OCCURRENCES);
        let find = |source: &String, most| {
            let found = self.occurrences(self.candidates.get(source)?, most);
            (!found.is_empty()).then_some(found)
        };
        let mut found = Vec::new();
        if let Some(sign) = condition.shows {
            let Some((values, lines)) = self.signs.find(sign) else {
                debug!(rule = rule.id, "the output does not show `{sign}`");
                return None;
            };
            let length = 0;
            found.push(vec![Occurrence {
                values,
                lines,
                length,
            }]);
        }
        for source in &condition.log {
            let Some(occurrences) = find(source, most) else {
                debug!(rule = rule.id, "`{source}` is not in the output");
                return None;
            };
            found.push(occurrences);
        }
        if let Some(source) = condition.not_log.iter().find(|it| find(it, 1).is_some()) {
            debug!(rule = rule.id, "`{source}` in the output excludes it");
            return None;
        }
        Some(found)
    }

    /// The hit, if the rest of a match holds for this fact and these occurrences.
    fn hit(
        &self,
        rule: &'a Rule,
        condition: &'a Match,
        fact: Option<&Fact>,
        chosen: &[&Occurrence],
    ) -> Result<Option<Hit<'a>>, String> {
        let context = self.contexts.get(fact.and_then(|it| it.group).unwrap_or(0));
        let rule = fact.map_or(Some(rule), |fact| rule.for_fact(fact.field("kind")));
        let (Some(context), Some(rule)) = (context, rule) else {
            return Ok(None);
        };
        let mut values = self.values(condition, fact, chosen);
        let mut facts = Vec::from_iter(fact.cloned());
        if let Some(fact) = facts.first_mut().filter(|_| !condition.mentions.is_empty()) {
            let variables = context.variables(&values);
            let phrases = condition.mentions.iter();
            let phrases = phrases.map(|source| template::render(source, &variables));
            let phrases: Vec<_> = phrases.collect::<Result<_, _>>()?;
            let mentions = self.mentions.get_or_init(|| Mentions::new(self.case));
            let Some(line) = phrases.iter().find_map(|phrase| mentions.find(phrase)) else {
                debug!(rule = rule.id, ?phrases, "the output mentions none");
                return Ok(None);
            };
            values.insert("line".into(), line.text.clone());
            fact.evidence.push(line);
        }
        let fits = context.fits(condition.scope(), &context.variables(&values))?;
        match (fits, &condition.when) {
            (false, Some(when)) => debug!(rule = rule.id, ?values, "`{when}` gives false"),
            (false, None) => debug!(rule = rule.id, "it is for other nodes' software"),
            (true, _) => debug!(rule = rule.id, ?values, condition.fact, "a match holds"),
        }
        Ok(fits.then(|| Hit {
            rule,
            held: vec![condition],
            context,
            values,
            facts,
            passages: chosen.iter().map(|it| it.lines.clone()).collect(),
            matched: chosen.iter().map(|it| it.length).sum(),
        }))
    }

    /// Up to `most` occurrences that differ in what they capture.
    fn occurrences(&self, pattern: &Pattern, most: usize) -> Vec<Occurrence> {
        let mut found: Vec<Occurrence> = Vec::new();
        let Ok(regex) = pattern.regex() else {
            return found;
        };
        for view in &self.corpus.views {
            for captures in regex
                .captures_iter(view.text.as_bytes())
                .take(4 * OCCURRENCES)
            {
                let named = regex.capture_names().flatten();
                let values = named
                    .filter_map(|name| Some((name.into(), value(captures.name(name)?.as_bytes()))));
                let values: Texts = values.collect();
                if found.iter().all(|earlier| earlier.values != values) {
                    let whole = captures.get_match();
                    let lines = view.lines(whole.range()).collect();
                    found.push(Occurrence {
                        values,
                        lines,
                        length: whole.len(),
                    });
                }
                if found.len() == most || regex.captures_len() == 1 {
                    return found;
                }
            }
        }
        found
    }

    fn values(&self, condition: &Match, fact: Option<&Fact>, chosen: &[&Occurrence]) -> Texts {
        let mut values = Texts::new();
        let mut starts = chosen.iter().filter_map(|it| it.lines.first().copied());
        if let Some(first) = starts.clone().min() {
            let message = || message_around(self.lines, first);
            let host = message().find_map(|line| line.host.clone());
            values.extend(host.map(|host| ("host".into(), host)));
            let rank = message().find_map(|line| line.rank);
            values.extend(rank.map(|rank| ("rank".into(), rank.to_string())));
        }
        let line = starts.next().and_then(|at| self.lines.get(at));
        let line = line.filter(|_| fact.is_some());
        values.extend(line.map(|line| ("line".into(), value(line.text.as_bytes()))));
        values.extend(condition.vars.clone());
        let captured = chosen.iter().rev().flat_map(|it| it.values.clone());
        add_values(
            &mut values,
            captured.chain(fact.into_iter().flat_map(fields)),
        );
        values
    }
}

fn fields(fact: &Fact) -> impl Iterator<Item = (String, String)> {
    let fields = fact.fields.iter();
    fields.map(|(name, value)| ((*name).into(), value.clone()))
}

/// Later values replace earlier ones, unless they are empty.
fn add_values(values: &mut Texts, more: impl Iterator<Item = (String, String)>) {
    for (name, value) in more {
        if !value.is_empty() || !values.contains_key(&name) {
            values.insert(name, value);
        }
    }
}

/// Drops the hits whose `unless` applies. Those of rules that a site turned off count against them too.
fn apply_unless<'a>(hits: &mut Vec<Hit<'a>>, unreported: &[Hit<'a>]) {
    let all = || hits.iter().chain(unreported);
    let errors = all().filter(|hit| hit.rule.file.severity == RuleSeverity::Error);
    let blamed: Vec<_> = errors
        .filter_map(|hit| Some(hit.fact_with(None)?.depth))
        .collect();
    let fallbacks = all().filter_map(|hit| hit.fact_with(Some(Unless::Explained)));
    let first = fallbacks
        .min_by_key(|fact| fact.depth)
        .map(|fact| fact.name);
    hits.retain(|hit| {
        let unless = hit.held[0].unless;
        let stands = match (unless, hit.facts.first()) {
            (Some(Unless::Blamed), Some(fact)) => !blamed.contains(&fact.depth),
            (Some(Unless::Explained), Some(fact)) => blamed.is_empty() && first == Some(fact.name),
            _ => true,
        };
        if !stands {
            debug!(rule = hit.rule.id, ?unless, "it gives way to another rule");
        }
        stands
    });
}

/// A line, then the others of its block, where the host and the rank may be named.
pub(super) fn message_around(lines: &[Line], at: usize) -> impl Iterator<Item = &Line> {
    let (before, from) = lines.split_at(at.min(lines.len()));
    let dialect = from.first().map(|line| line.dialect);
    let is_head = from
        .first()
        .is_some_and(|line| line.text.contains("Fatal error in"));
    let alike = move |line: &&Line| Some(line.dialect) == dialect && !is_ruler(&line.text);
    let (back, ahead) = match dialect {
        Some(Dialect::Help) => (40, 40),
        Some(Dialect::Mpich) if !is_head => (20, 0),
        _ => (0, 0),
    };
    let after = from.iter().skip(1).take(ahead).take_while(alike);
    from.first()
        .into_iter()
        .chain(after)
        .chain(before.iter().rev().take(back).take_while(alike))
}

/// Ways to choose one occurrence of each pattern, the earliest first.
fn combinations(found: &[Vec<Occurrence>]) -> impl Iterator<Item = Vec<&Occurrence>> {
    let count = found
        .iter()
        .fold(1, |count, list| (count * list.len()).min(OCCURRENCES));
    (0..count).map(move |mut number| {
        let choose = |list| {
            let list: &Vec<Occurrence> = list;
            let chosen = &list[number % list.len()];
            number /= list.len();
            chosen
        };
        found.iter().map(choose).collect()
    })
}

fn value(captured: &[u8]) -> String {
    let text = String::from_utf8_lossy(&captured[..captured.len().min(LONGEST_VALUE)]);
    text.trim().replace(char::is_control, " ")
}
