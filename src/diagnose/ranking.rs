//! Orders the rules that fired, the root cause first, and folds consequences into their causes.

use std::cmp::Reverse;

use super::matcher::Hit;
use crate::case::{Certainty, Outcome, Severity};
use crate::knowledge::RuleSeverity;

/// What becomes of a rule that fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Finding(Severity),
    /// It is folded into the root cause, and stands alone only if there is none.
    Consequence,
    Dropped,
}

pub(super) struct Entry<'a> {
    pub(super) hit: Hit<'a>,
    pub(super) role: Role,
    /// The earliest message of this rule or of an error that it explains.
    position: usize,
    pub(super) consequences: Vec<String>,
}

impl<'a> Entry<'a> {
    pub(super) fn new(hit: Hit<'a>) -> Self {
        let role = Role::Finding(match hit.rule.file.severity {
            RuleSeverity::Error | RuleSeverity::Suspect => Severity::Error,
            RuleSeverity::Warning => Severity::Warning,
            RuleSeverity::Note => Severity::Note,
        });
        let position = hit.first_line().unwrap_or(usize::MAX);
        Self {
            hit,
            role,
            position,
            consequences: Vec::new(),
        }
    }

    pub(super) fn severity(&self) -> Severity {
        match self.role {
            Role::Finding(severity) => severity,
            Role::Consequence | Role::Dropped => Severity::Error,
        }
    }

    pub(super) fn is_error(&self) -> bool {
        self.role == Role::Finding(Severity::Error)
    }

    /// Whether `other` is folded into this. A `suspect` rule that was lowered to a warning, because
    /// the job went on, takes in no error.
    pub(super) fn overrules(&self, other: &Self) -> bool {
        let supersedes =
            |one: &Self, other: &Self| one.hit.rule.supersedes(other.hit.rule, &other.hit.held);
        let explains = self.severity() <= other.severity()
            || self.hit.rule.file.severity >= RuleSeverity::Warning;
        let wins_tie = || order(self, None) < order(other, None);
        let can_absorb = self.role != Role::Dropped
            && (self.role != Role::Consequence || other.role == self.role);
        // A built-in rule that names a merged one means its message. Only a fact outweighs a fact.
        let is_proved = |it: &Self| it.is_error() && !it.hit.facts.is_empty();
        let outweighs = !self.hit.rule.built_in || is_proved(self) || !is_proved(other);
        can_absorb
            && explains
            && outweighs
            && supersedes(self, other)
            && (!supersedes(other, self) || wins_tie())
    }

    /// Whether two built-in rules read one message. A site's rule is always shown.
    fn is_same_event(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (self.hit.passages.first(), other.hit.passages.first())
        else {
            return false;
        };
        self.severity() == other.severity()
            && other.hit.rule.built_in
            && other.hit.facts.is_empty()
            && own.iter().any(|line| others.contains(line))
    }

    fn absorb(&mut self, other: Self) {
        if other.is_error() && !other.hit.is_guess() {
            self.position = self.position.min(other.position);
        }
        self.consequences.push(other.hit.rule.id.clone());
        self.consequences.extend(other.consequences);
    }
}

/// The key by which findings are listed.
pub(super) fn order<'a>(entry: &Entry<'a>, outcome: Option<Outcome>) -> impl Ord + use<'a> {
    let hit = &entry.hit;
    let for_another_outcome =
        outcome == Some(Outcome::WrongWorld) && hit.outcome() != Outcome::WrongWorld;
    let class = (
        entry.severity(),
        entry.role == Role::Consequence,
        hit.is_guess(),
        for_another_outcome,
        match hit.facts.first() {
            Some(fact) if !fact.is_last_resort() => (0, fact.depth),
            None => (1, 0),
            Some(_) => (2, 0),
        },
    );
    let tie = (
        hit.certainty(),
        hit.rule.file.stage,
        Reverse(hit.matched),
        hit.rule.id.as_str(),
    );
    (class, entry.position, tie)
}

/// Folds each superseded entry into the best one that supersedes it.
pub(super) fn fold_superseded(entries: &mut Vec<Entry<'_>>, by: impl Fn(&Entry<'_>) -> bool) {
    entries.sort_by_key(|entry| order(entry, None));
    let count = entries.len();
    let mut owners: Vec<usize> = (0..count).collect();
    let root = |owners: &[usize], mut at: usize| {
        while owners[at] != at {
            at = owners[at];
        }
        at
    };
    // From the lowest ranked up, so that of rules that supersede each other in a cycle, the best stays.
    for at in (0..count).rev() {
        let owns = |&other: &usize| {
            by(&entries[other])
                && entries[other].overrules(&entries[at])
                && root(&owners, other) != at
        };
        owners[at] = (0..count).find(owns).unwrap_or(at);
    }
    let mut slots: Vec<_> = entries.drain(..).map(Some).collect();
    for at in (0..count).filter(|&at| owners[at] != at) {
        if let Some(folded) = slots[at].take()
            && let Some(owner) = &mut slots[root(&owners, at)]
        {
            owner.absorb(folded);
        }
    }
    entries.extend(slots.into_iter().flatten());
}

/// The findings in order, with consequences and guesses folded into the root cause, and one for each message.
pub(super) fn rank(mut entries: Vec<Entry<'_>>, outcome: Outcome) -> Vec<Entry<'_>> {
    entries.retain(|entry| entry.role != Role::Dropped);
    fold_superseded(&mut entries, |_| true);
    entries.sort_by_key(|entry| order(entry, Some(outcome)));
    prefer_certainty(&mut entries);
    let mut ranked: Vec<Entry<'_>> = Vec::new();
    for entry in entries {
        let follows = entry.role == Role::Consequence || (entry.is_error() && entry.hit.is_guess());
        let cause = ranked
            .iter_mut()
            .find(|cause| follows || cause.is_same_event(&entry));
        match cause {
            Some(cause) => cause.absorb(entry),
            None => ranked.push(entry),
        }
    }
    ranked
}

/// Moves a `certain` error of another category before a leading `likely` one that rests on a fact.
fn prefer_certainty(entries: &mut [Entry<'_>]) {
    let is = |entry: &Entry<'_>, certainty| entry.is_error() && entry.hit.certainty() == certainty;
    let Some(first) = entries
        .first()
        .filter(|first| !first.hit.facts.is_empty() && is(first, Certainty::Likely))
    else {
        return;
    };
    let is_better = |entry: &Entry<'_>| {
        is(entry, Certainty::Certain) && entry.hit.rule.category != first.hit.rule.category
    };
    if let Some(better) = entries.iter().position(is_better) {
        entries[..=better].rotate_right(1);
    }
}
