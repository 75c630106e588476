//! Puts inputs into groups, and finds what the members of each share.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::cluster::clusters;
use super::summary::Summary;
use super::{Group, GroupKind, Tally};
use crate::case::{Outcome, Stage, ranges};
use crate::knowledge::draft_rule_for;
use crate::report::words;

const MOST_TALLIES: usize = 1000;

type Counts = HashMap<String, usize>;

/// The largest first.
pub(super) fn groups(summaries: &[Summary]) -> Vec<Group> {
    let overall = Occurrences::new(&summaries.iter().collect::<Vec<_>>());
    let mut by_cause: BTreeMap<_, Vec<&Summary>> = BTreeMap::new();
    for summary in summaries {
        let id = match summary.kind {
            GroupKind::NoFailure => Some(summary.input.outcome.name()),
            _ => summary.rule.as_deref(),
        };
        by_cause
            .entry((summary.kind, id))
            .or_default()
            .push(summary);
    }
    let mut groups = Vec::new();
    for ((kind, id), members) in by_cause {
        match kind {
            GroupKind::Unexplained => groups.extend(unexplained(id, &members, &overall)),
            _ => groups.extend(group(id.unwrap_or_default().into(), &members, &overall)),
        }
    }
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}

fn unexplained(guess: Option<&str>, members: &[&Summary], overall: &Occurrences) -> Vec<Group> {
    let clusters = clusters(members);
    let groups = clusters.iter().filter_map(|cluster| {
        let id = match guess {
            Some(rule) if clusters.len() == 1 => rule.into(),
            Some(rule) => format!("{rule}/{}", cluster.name()),
            None => format!("unexplained-{}", cluster.name()),
        };
        let mut members = cluster.members.iter();
        let stage = match members.all(|member| member.input.outcome == Outcome::FailedLater) {
            true => Stage::Later,
            false => Stage::Init,
        };
        Some(Group {
            draft_rule: cluster
                .message()
                .filter(|line| !crate::diagnose::is_boilerplate(line))
                .map(|line| draft_rule_for(stage, &[line], None)),
            ..group(id, &cluster.members, overall)?
        })
    });
    groups.collect()
}

fn group(id: String, members: &[&Summary], overall: &Occurrences) -> Option<Group> {
    let first = members.first()?;
    let occurrences = Occurrences::new(members);
    let times = || {
        members
            .iter()
            .filter_map(|member| member.input.seen.as_ref())
    };
    let mut stacks = Counts::new();
    for member in members.iter().filter(|member| !member.stack.is_empty()) {
        *stacks.entry(member.stack.join(", ")).or_default() += 1;
    }
    let title = match (first.kind, first.input.outcome) {
        (GroupKind::NoFailure, Outcome::Ok) => "MPI started, and the job did not fail",
        (GroupKind::NoFailure, _) => "No failure shows",
        _ => &first.input.title,
    };
    Some(Group {
        id,
        kind: first.kind,
        title: title.into(),
        category: first.category,
        owner: first.owner.clone(),
        count: members.len(),
        first_seen: times().min().cloned(),
        last_seen: times().max().cloned(),
        nodes: tallies(&occurrences.nodes),
        stacks: tallies(&stacks),
        shared: match first.kind {
            GroupKind::NoFailure => Vec::new(),
            _ => occurrences.shared(overall),
        },
        evidence: first.evidence.clone(),
        fix: first.fix.clone(),
        draft_rule: None,
        inputs: members.iter().map(|member| member.input.clone()).collect(),
    })
}

fn tallies(counts: &Counts) -> Vec<Tally> {
    let mut all: Vec<_> = counts.iter().collect();
    all.sort_by_key(|(name, count)| (Reverse(**count), *name));
    let all = all.into_iter().take(MOST_TALLIES);
    all.map(|(name, &count)| Tally {
        name: name.clone(),
        count,
    })
    .collect()
}

/// In how many inputs each node and each version occurs.
#[derive(Default)]
struct Occurrences {
    inputs: usize,
    with_nodes: usize,
    nodes: Counts,
    versions: Counts,
    /// How many inputs tell any version of a product, such as `UCX`.
    products: Counts,
}

impl Occurrences {
    fn new(members: &[&Summary]) -> Self {
        let mut occurrences = Self {
            inputs: members.len(),
            ..Self::default()
        };
        for member in members {
            occurrences.with_nodes += usize::from(!member.input.hosts.is_empty());
            for host in ranges::expand_hosts(&member.input.hosts) {
                *occurrences.nodes.entry(host).or_default() += 1;
            }
            for version in &member.stack {
                if let Some(product) = product(version) {
                    *occurrences.versions.entry(version.clone()).or_default() += 1;
                    *occurrences.products.entry(product.into()).or_default() += 1;
                }
            }
        }
        occurrences
    }

    /// Points out what nearly all of these inputs have, and most of the others do not.
    fn shared(&self, overall: &Self) -> Vec<String> {
        let beyond = |all: &Counts, own: &Counts, name: &str| {
            all.get(name)
                .unwrap_or(&0)
                .saturating_sub(*own.get(name).unwrap_or(&0))
        };
        let stands_out = |count: usize, elsewhere: usize, others: usize| {
            count >= 2 && count * 5 >= self.inputs * 4 && elsewhere * 2 <= others
        };
        let others = overall.with_nodes - self.with_nodes;
        let mut nodes: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for (node, &count) in &self.nodes {
            let elsewhere = beyond(&overall.nodes, &self.nodes, node);
            if stands_out(count, elsewhere, others) {
                nodes
                    .entry((Reverse(count), elsewhere))
                    .or_default()
                    .push(node);
            }
        }
        let nodes = nodes
            .into_iter()
            .take(2)
            .map(|((Reverse(count), elsewhere), nodes)| {
                self.sentence(
                    count,
                    &format!("name {}", ranges::fold_hosts(nodes)),
                    elsewhere,
                    others,
                )
            });
        let versions = tallies(&self.versions)
            .into_iter()
            .filter_map(|Tally { name, count }| {
                let elsewhere = beyond(&overall.versions, &self.versions, &name);
                let others = beyond(&overall.products, &self.products, product(&name)?);
                stands_out(count, elsewhere, others)
                    .then(|| self.sentence(count, &format!("use {name}"), elsewhere, others))
            });
        nodes.chain(versions).collect()
    }

    fn sentence(&self, count: usize, what: &str, elsewhere: usize, others: usize) -> String {
        let who = match count == self.inputs {
            true => format!("All {count}"),
            false => format!("{count} of {}", self.inputs),
        };
        match others {
            0 => format!("{who} {what}."),
            _ => format!(
                "{who} {what}, against {elsewhere} of {}.",
                words::count(others, "other job")
            ),
        }
    }
}

/// The `Open MPI` of `Open MPI 4.1.4`, if there is a version.
fn product(version: &str) -> Option<&str> {
    let (product, number) = version.rsplit_once(' ')?;
    number.starts_with(char::is_numeric).then_some(product)
}
