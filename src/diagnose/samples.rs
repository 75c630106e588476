//! Checks a rule against its samples and the other rules.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Examined, context, examine, facts, signs};
use crate::case::{Case, CaseKind, Diagnosis, Finding};
use crate::knowledge::{Fault, Knowledge, MERGED, Rule, Sample, suggestion, wildcard};
use crate::log;

/// Everything that is wrong with a rule, each as `FILE:LINE: message`.
pub(crate) fn check_rule(rule: &Rule, knowledge: &Knowledge) -> Vec<String> {
    let mut faults = Vec::new();
    for form in [rule].into_iter().chain(&rule.variants) {
        faults.extend(form.faults());
        check_names(form, knowledge, &mut faults);
        check_variables(form, knowledge, &mut faults);
    }
    if rule.built_in && rule.file.references.is_empty() {
        faults.push(Fault::new(
            "references",
            "a built-in rule needs `references`",
        ));
    }
    let samples = rule.samples();
    for (matches, kind) in [(true, "that matches"), (false, "with `matches = false`")] {
        if !samples.iter().any(|sample| sample.matches == matches) {
            faults.push(Fault::new(
                "sample",
                format!("a rule needs a [[sample]] {kind}"),
            ));
        }
    }
    let mut exercised = BTreeSet::new();
    for (at, sample) in samples.iter().enumerate() {
        let checked = case_of(sample, knowledge).and_then(|case| {
            let examined = examine(&case, knowledge);
            let fired = examined.fired.iter().filter(|(id, _)| *id == rule.id);
            exercised.extend(
                fired
                    .filter(|_| sample.matches)
                    .flat_map(|(_, held)| held.clone()),
            );
            check_sample(rule, sample, &examined, knowledge)
        });
        if let Err(message) = checked {
            let message = format!("sample {}: {message}", at + 1);
            faults.push(Fault::new(format!("sample.{at}"), message));
        }
    }
    // Format 1 does not ask this of a site's rules.
    for at in (0..rule.file.matches.len()).filter(|at| rule.built_in && !exercised.contains(at)) {
        let message = format!("match {} holds in no sample", at + 1);
        faults.push(Fault::new(format!("match.{at}"), message));
    }
    faults.iter().map(|fault| rule.locate(fault)).collect()
}

fn check_names(rule: &Rule, knowledge: &Knowledge, faults: &mut Vec<Fault>) {
    let ids = || {
        knowledge
            .rules
            .iter()
            .map(|rule| &rule.id)
            .chain(&knowledge.disabled)
            .map(String::as_str)
            .chain(MERGED.iter().map(|(old, _)| *old))
    };
    for (at, name) in rule.file.supersedes.iter().enumerate() {
        if !ids().any(|id| wildcard(name, id)) {
            let message = format!(
                "`supersedes` names no rule: `{name}`{}",
                suggestion(name, ids())
            );
            faults.push(Fault::new(format!("supersedes.{at}"), message));
        }
    }
    let facts = || facts::definitions().map(|fact| -> &str { fact.name });
    for (at, condition) in rule.file.matches.iter().enumerate() {
        if let Some(name) = &condition.fact
            && !facts().any(|fact| fact == name)
        {
            let message = format!("there is no fact `{name}`{}", suggestion(name, facts()));
            faults.push(Fault::new(format!("match.{at}.fact"), message));
        }
    }
}

/// Compiles the patterns, and looks for variables that nothing gives a value.
fn check_variables(rule: &Rule, knowledge: &Knowledge, faults: &mut Vec<Fault>) {
    let mut given: BTreeSet<&str> = context::COMMON.into();
    for (key, source) in rule.patterns() {
        match knowledge
            .index
            .pattern(source)
            .map(|pattern| pattern.regex())
        {
            Some(Ok(regex)) => given.extend(regex.capture_names().flatten()),
            Some(Err(message)) => faults.push(Fault::new(key, message)),
            None => {}
        }
    }
    for condition in &rule.file.matches {
        given.extend(condition.vars.keys().map(String::as_str));
        given.extend(condition.shows.map_or(&[][..], signs::variables));
        if let Some(fact) =
            facts::definitions().find(|it| condition.fact.as_deref() == Some(it.name))
        {
            for field in fact.fields().chain(facts::COMMON.iter().copied()) {
                given.insert(field);
            }
        }
    }
    let parameters = rule.file.fixes.iter().flat_map(|fix| fix.vars.keys());
    given.extend(parameters.map(String::as_str));
    for (key, used) in rule.variables() {
        for name in used.iter().filter(|name| !given.contains(name.as_str())) {
            let hint = suggestion(name, given.iter().copied());
            faults.push(Fault::new(
                &key,
                format!("no [[match]] gives the variable `{name}`{hint}"),
            ));
        }
    }
}

fn check_sample(
    rule: &Rule,
    sample: &Sample,
    examined: &Examined,
    knowledge: &Knowledge,
) -> Result<(), String> {
    if let Some((_, error)) = examined.errors.iter().find(|(id, _)| *id == rule.id) {
        return Err(format!("a template failed: {error}"));
    }
    let diagnosis = &examined.diagnosis;
    let is_here =
        |finding: &&Finding| finding.id == rule.id || finding.consequences.contains(&rule.id);
    let finding = match (diagnosis.findings.iter().find(is_here), sample.matches) {
        (None, false) => return Ok(()),
        (Some(_), false) => return Err("the rule fires, and must not".into()),
        (None, true) if examined.fired.iter().any(|(id, _)| *id == rule.id) => {
            return Err(format!(
                "the rule is a guess, and is dropped as the job went on (outcome {})",
                diagnosis.outcome
            ));
        }
        (None, true) => return Err(why_silent(rule, sample, diagnosis, knowledge)),
        (Some(finding), true) => finding,
    };
    match diagnosis.findings.first() {
        _ if finding.id != rule.id => {
            return Err(format!("the rule is folded into `{}`", finding.id));
        }
        Some(first) if first.id != rule.id => {
            return Err(format!(
                "`{}` ({}) comes before this rule ({})",
                first.id, first.severity, finding.severity
            ));
        }
        _ => {}
    }
    let text = all_text(finding);
    if let Some(unwanted) = sample
        .omits
        .iter()
        .find(|unwanted| text.contains(*unwanted))
    {
        return Err(format!("the finding says {unwanted:?}, and must not"));
    }
    match sample.says.iter().find(|wanted| !text.contains(*wanted)) {
        Some(wanted) => Err(format!(
            "the finding does not say {wanted:?}. It says: {text}"
        )),
        None => Ok(()),
    }
}

/// Says of each match which pattern does not occur.
fn why_silent(
    rule: &Rule,
    sample: &Sample,
    diagnosis: &Diagnosis,
    knowledge: &Knowledge,
) -> String {
    let output = log::read_text(
        "sample",
        sample.log.as_deref().unwrap_or_default(),
        knowledge.watchlist(),
    );
    let corpus = super::corpus::Corpus::new(&output.lines);
    let occurs = |source: &&String| {
        let regex = knowledge
            .index
            .pattern(source)
            .and_then(|pattern| pattern.regex().ok());
        regex.is_some_and(|regex| {
            corpus
                .views
                .iter()
                .any(|view| regex.is_match(view.text.as_bytes()))
        })
    };
    let stack = serde_json::to_string(&diagnosis.stack).unwrap_or_default();
    let reasons = rule
        .file
        .matches
        .iter()
        .enumerate()
        .take(12)
        .map(|(at, condition)| {
            let reason = if let Some(missing) = condition.log.iter().find(|source| !occurs(source))
            {
                format!("'{missing}' does not occur")
            } else if let Some(present) = condition.not_log.iter().find(occurs) {
                format!("not_log '{present}' occurs")
            } else if let Some(fact) = &condition.fact {
                format!("the fact `{fact}` or another condition does not hold")
            } else {
                format!("`when`, `mpi`, `launchers` or `versions` does not hold for {stack}")
            };
            format!("match {}: {reason}", at + 1)
        });
    format!(
        "the rule does not fire ({})",
        reasons.collect::<Vec<_>>().join("; ")
    )
}

pub(super) fn case_of(sample: &Sample, knowledge: &Knowledge) -> Result<Case, String> {
    let mut case = Case::default();
    if let Some(fragment) = &sample.case {
        let fragment = match fragment {
            Value::String(text) => &toml::from_str(text)
                .map_err(|error| format!("`case` is not TOML: {}", error.message()))?,
            table => table,
        };
        case = serde_json::from_value(fragment.clone())
            .map_err(|error| format!("`case` is malformed: {error}"))?;
        if let Some(key) = unknown_key(fragment, &serde_json::to_value(&case).unwrap_or_default()) {
            return Err(format!("`case` has the unknown key `{key}`"));
        }
        if fragment.get("kind").is_none() {
            case.kind = CaseKind::Job;
        }
    }
    match &sample.log {
        Some(text) => case.output = log::read_text("sample", text, knowledge.watchlist()),
        None if sample.case.is_none() => return Err("give `log` or `case`".into()),
        None => {}
    }
    Ok(case)
}

/// The first key of `written` that was lost in reading it.
fn unknown_key(written: &Value, read: &Value) -> Option<String> {
    match written {
        Value::Object(table) => table.iter().find_map(|(key, value)| match read.get(key) {
            Some(inner) => Some(format!("{key}.{}", unknown_key(value, inner)?)),
            None => Some(key.clone()),
        }),
        Value::Array(list) => list
            .iter()
            .zip(read.as_array()?)
            .find_map(|(a, b)| unknown_key(a, b)),
        _ => None,
    }
}

fn all_text(finding: &Finding) -> String {
    let mut parts = vec![&finding.title, &finding.explanation];
    for fix in &finding.fixes {
        parts.push(&fix.summary);
        parts.extend(fix.command.iter().chain(&fix.cost));
    }
    parts.extend(&finding.confirm);
    parts.extend(
        finding
            .evidence
            .iter()
            .flat_map(|item| [&item.source, &item.text]),
    );
    parts
        .into_iter()
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(" | ")
}
