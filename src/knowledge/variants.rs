//! The forms that a rule takes when a fact holds: `[probed]`, and one for each of its `[kinds]`.

use std::mem::take;

use super::{Rule, RuleFile, RuleSeverity};
use crate::case::Category;

/// Each form as a rule of its own. There are none if a fact changes nothing.
pub(super) fn files(rule: &RuleFile) -> Vec<RuleFile> {
    if rule.probed.is_none() && rule.kinds.is_empty() {
        return Vec::new();
    }
    let mut file = rule.clone();
    file.matches.retain(|condition| condition.fact.is_some());
    if let Some(probed) = file.probed.take() {
        // A warning must not fold away the errors that follow from the message.
        if probed.severity != RuleSeverity::Error {
            file.supersedes.clear();
        }
        file.supersedes.extend(probed.supersedes);
        file = RuleFile {
            severity: probed.severity,
            certainty: probed.certainty,
            category: probed.category.or(file.category),
            stage: probed.stage.unwrap_or(file.stage),
            outcome: probed.outcome,
            title: probed.title,
            explanation: probed.explanation,
            confirm: probed.confirm,
            settings: Vec::new(),
            fixes: probed.fixes,
            ..file
        };
    }
    let kinds = take(&mut file.kinds);
    if kinds.is_empty() {
        return vec![file];
    }
    let of_kinds = kinds.into_iter().map(|(category, kind)| {
        let mut file = file.clone();
        file.category = Some(category);
        file.supersedes.extend(kind.supersedes);
        file.was = kind.was;
        file
    });
    of_kinds.collect()
}

impl Rule {
    /// The form for a fact of this `kind`, unless a site has turned that form off.
    pub(crate) fn for_fact(&self, kind: &str) -> Option<&Self> {
        let kinds = &self.file.kinds;
        if kinds.is_empty() {
            return self.variants.first().or(Some(self));
        }
        let listed = Category::from_name(kind).filter(|kind| kinds.contains_key(kind));
        let category = listed.unwrap_or(self.category);
        self.variants.iter().find(|it| it.category == category)
    }
}
