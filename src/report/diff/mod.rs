//! What differs between a run that worked and one that did not, the most suspicious first.

mod facts;
mod rank;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Serialize;

use super::text::{finish, wrap};
use super::{
    Format, Pseudonyms, Report, SCHEMA, Secrets, clip, json, markdown, terminal_safe, words,
};
use crate::case::{Case, Node, Outcome, SettingSource, ranges};
use facts::Facts;

const MOST_SHOWN: usize = 40;

/// Two runs, compared.
#[derive(Serialize)]
pub(crate) struct Diff {
    schema: u32,
    good: Side,
    bad: Side,
    differences: Vec<Difference>,
}

#[derive(Serialize)]
struct Side {
    outcome: Outcome,
    /// The id of the root cause.
    cause: Option<String>,
    verdict: String,
    /// Whether any node was probed.
    probed: bool,
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Difference {
    /// Such as `setting UCX_TLS`.
    what: String,
    good: Option<String>,
    bad: Option<String>,
    /// Where the bad run's setting was made.
    set_in: Option<String>,
    /// Where the bad run differs, if not on all the ranks' nodes.
    nodes: Option<String>,
    /// Whether the bad run's root cause points at this.
    suspect: bool,
}

impl Diff {
    pub(crate) fn new(good: Report, bad: Report, anonymize: bool) -> Self {
        // Together, so that one name gets one pseudonym.
        let mut both = vec![good, bad];
        let mut secrets = Secrets::of_process();
        secrets.learn(&mut both);
        secrets.mask(&mut both);
        if anonymize {
            let mut pseudonyms = Pseudonyms::default();
            pseudonyms.learn_process();
            both.iter_mut()
                .for_each(|report| pseudonyms.learn(&mut report.case));
            pseudonyms.replace(&mut both);
        }
        let [good, bad] = both.try_into().unwrap_or_default();
        let mut scored = BTreeSet::new();
        for mut difference in differences(&good.case, &bad.case) {
            let score = rank::score(&difference, bad.diagnosis.root_cause());
            difference.suspect = score >= rank::NAMED;
            scored.insert((Reverse(score), difference));
        }
        Self {
            schema: SCHEMA,
            good: Side::new(&good),
            bad: Side::new(&bad),
            differences: scored.into_iter().map(|(_, it)| it).collect(),
        }
    }

    /// As JSON or Markdown, or else as text.
    pub(crate) fn render(&self, format: Format) -> String {
        match format {
            Format::Json => json::render(self),
            Format::Markdown => finish(&markdown::fenced(&self.lines())),
            _ => finish(&self.lines()),
        }
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (at, difference) in self.differences.iter().take(MOST_SHOWN).enumerate() {
            lines.extend(difference.lines(at + 1));
        }
        let more = self.differences.len().saturating_sub(MOST_SHOWN);
        let mut note = |text: &str| lines.extend(wrap(text, "", ""));
        if self.differences.is_empty() {
            note("Nothing that was recorded differs in a way that bears on MPI.");
        }
        if more > 0 {
            note(&format!("Left out: {more} more. --format json gives all."));
        }
        if !(self.good.probed && self.bad.probed) {
            note("One of the runs has no facts about its nodes, so those were not compared.");
        }
        if self.good.outcome.start_up_failed() && self.bad.outcome == Outcome::Ok {
            note("The first run is the one that failed. Give the good one first.");
        }
        lines.push(String::new());
        lines.push(format!("The good run: {}", safe(&self.good.verdict)));
        lines.push(format!("The bad run:  {}", safe(&self.bad.verdict)));
        lines
    }
}

fn safe(text: &str) -> String {
    clip(&terminal_safe(text), 300).into()
}

impl Side {
    fn new(report: &Report) -> Self {
        let cause = report.diagnosis.root_cause();
        Self {
            outcome: report.diagnosis.outcome,
            cause: cause.map(|cause| cause.id.clone()),
            verdict: cause.map_or_else(|| words::outcome(report), |cause| cause.title.clone()),
            probed: report.case.launcher_node().is_some(),
        }
    }
}

impl Difference {
    fn lines(&self, number: usize) -> Vec<String> {
        let mut lines = vec![format!("{number:>2}. {}", safe(&self.what))];
        if self.suspect {
            lines[0] += "  <- the diagnosis points at this";
        }
        let mut row = |label: &str, text: Option<&str>| {
            lines.extend(text.map(|text| format!("    {label:8}{}", safe(text))));
        };
        let (good, bad) = (self.good.as_deref(), self.bad.as_deref());
        row("good", good.or(Some("(none)")));
        row("bad", bad.or(Some("(none)")));
        if let Some((good, bad)) = good.zip(bad).filter(|_| self.what.ends_with("PATH")) {
            for (label, own, other) in [("added", bad, good), ("dropped", good, bad)] {
                let others: BTreeSet<_> = other.split(':').collect();
                let only = words::list(own.split(':').filter(|entry| !others.contains(entry)));
                row(label, Some(only.as_str()).filter(|list| !list.is_empty()));
            }
        }
        row("set in", self.set_in.as_deref());
        row("only on", self.nodes.as_deref());
        lines
    }
}

fn differences(good: &Case, bad: &Case) -> Vec<Difference> {
    let mut all = compare(&[facts::of_launch(good)], &facts::of_launch(bad), None);
    let groups = good.nodes.iter();
    let usual: Vec<_> = groups.map(|it| facts::of_node(good, &it.node)).collect();
    let mut on_nodes: BTreeMap<Difference, Vec<&str>> = BTreeMap::new();
    for group in &bad.nodes {
        for difference in compare(&usual, &facts::of_node(bad, &group.node), Some(&group.node)) {
            on_nodes.entry(difference).or_default().push(&group.hosts);
        }
    }
    if (good.launch_node.is_some() || bad.launch_node.is_some())
        && let Some((before, node)) = good.launcher_node().zip(bad.launcher_node())
    {
        let usual = [facts::of_node(good, before)];
        for mut difference in compare(&usual, &facts::of_node(bad, node), Some(node)) {
            if !on_nodes.contains_key(&difference) {
                difference.nodes = Some("the launch node".into());
                all.push(difference);
            }
        }
    }
    for (mut difference, lists) in on_nodes {
        difference.nodes = (lists.len() < bad.nodes.len()).then(|| ranges::merge_hosts(lists));
        all.push(difference);
    }
    all
}

/// The facts that are as on none of the good nodes.
fn compare(good: &[Facts], bad: &Facts, node: Option<&Node>) -> Vec<Difference> {
    let Some(usual) = good.first() else {
        return Vec::new();
    };
    let names = usual.keys().merge(bad.keys()).dedup();
    let differing = names.filter(|name| good.iter().all(|it| it.get(*name) != bad.get(*name)));
    let differences = differing.map(|name| {
        let setting = name
            .strip_prefix("setting ")
            .and_then(|name| node?.setting(name));
        let setting = setting.filter(|setting| setting.source != SettingSource::Variable);
        Difference {
            what: name.clone(),
            good: usual.get(name).cloned(),
            bad: bad.get(name).cloned(),
            set_in: setting.map(|setting| setting.origin()),
            ..Difference::default()
        }
    });
    differences.collect()
}
