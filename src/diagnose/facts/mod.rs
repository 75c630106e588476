//! Facts: what is so about a job's nodes, settings and ranks, under names that rules can ask for.
//!
//! A fact neither reads the job's output nor says why the job failed. Rules do both.

mod batch;
mod builds;
mod cluster;
mod components;
mod containers;
mod inherited_variables;
mod interfaces;
mod job;
mod launchers;
mod libraries;
mod library_overrides;
mod limits;
mod placement;
mod prefixes;
mod process;
mod ranks;
mod rdma;
mod remote_start;
mod settings;
mod storage;
mod topology;
mod ucx;
mod ucx_grammar;

use std::collections::BTreeMap;

use crate::case::ranges::{expand_hosts, fold_hosts};
use crate::case::{Case, Evidence, Node, Setting, SettingSource};
use crate::command::Role;
pub(super) use interfaces::{devices_on, shared_network};
use job::{Job, require};

/// One fact, as it holds on some nodes.
#[derive(Clone, Debug, Default)]
pub(super) struct Fact {
    pub(super) name: &'static str,
    /// The variables that it gives to a rule's templates.
    pub(super) fields: BTreeMap<&'static str, String>,
    pub(super) evidence: Vec<Evidence>,
    /// The position in `case.nodes` of the first group of nodes where it holds.
    pub(super) group: Option<usize>,
    /// All the nodes where it holds.
    pub(super) hosts: Option<String>,
    /// Its position among the facts of the case. A lower layer comes first.
    pub(super) depth: usize,
}

/// A fact as rules and the documentation know it, and how it is found.
pub(crate) struct Definition {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    /// Its own fields, in groups that facts can share. Every fact also has [`COMMON`].
    fields: &'static [&'static [&'static str]],
    scope: Scope,
    find: Find,
}

/// The nodes on which a fact is looked for.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Ranks,
    /// The ranks' nodes and the launcher's.
    AllNodes,
    /// The job as a whole, seen from the launcher's node.
    Job,
}

enum Find {
    /// It holds at most once on a node.
    One(fn(&Job) -> Option<Fact>),
    /// It holds once for each setting, library or the like, and a rule chooses among them.
    Each(fn(&Job) -> Vec<Fact>),
    /// As `Each`, with a function that gives the fields about all those that a rule chose.
    Summed(fn(&Job) -> Vec<Fact>, fn(&Fact, &[&Fact]) -> Fact),
}

/// The fields that say where a fact holds.
pub(super) const COMMON: &[&str] = &["on", "bad_nodes", "exclude", "launch_node"];
/// The fields of [`Fact::of_setting`].
const SETTING: &[&str] = &["name", "value", "origin", "file"];

/// Every fact. A fault in a lower layer causes errors in those above it, so its findings rank first.
pub(crate) fn definitions() -> impl Iterator<Item = &'static Definition> {
    const LOWEST_FIRST: &[&[Definition]] = &[
        batch::FACTS,
        process::FACTS,
        remote_start::FACTS,
        containers::FACTS,
        libraries::FACTS,
        library_overrides::FACTS,
        prefixes::FACTS,
        limits::FACTS,
        storage::FACTS,
        interfaces::FACTS,
        topology::FACTS,
        inherited_variables::FACTS,
        launchers::FACTS,
        rdma::FACTS,
        ucx::FACTS,
        components::FACTS,
        placement::FACTS,
        builds::FACTS,
        ranks::FACTS,
        cluster::FACTS,
        settings::FACTS,
        ranks::LAST_RESORT,
    ];
    LOWEST_FIRST.iter().copied().flatten()
}

/// Every fact that holds, in the order of [`definitions`].
pub(super) fn compute(case: &Case) -> Vec<Fact> {
    let mut facts: Vec<_> = match case.run.is_none() && case.launcher_node().is_none() {
        true => batch::FACTS
            .iter()
            .flat_map(|it| it.find_in(case))
            .collect(),
        false => definitions().flat_map(|it| it.find_in(case)).collect(),
    };
    for (depth, fact) in facts.iter_mut().enumerate() {
        fact.depth = depth;
    }
    facts
}

/// The fields that speak of all the facts for which a rule holds, to put over those of the first.
pub(super) fn combine(chosen: &[Fact], case: &Case) -> Option<Fact> {
    let first = chosen.first()?;
    let alike = || chosen.iter().filter(|it| it.name == first.name);
    let mut fact = Fact::default();
    if let Find::Summed(_, sum) = definitions().find(|it| it.name == first.name)?.find {
        let alongside: Vec<_> = alike().filter(|it| it.hosts == first.hosts).collect();
        fact = sum(first, &alongside);
    }
    if first.group.is_none() {
        return Some(fact);
    }
    let same = alike().filter(|it| it.field("name") == first.field("name"));
    let hosts = same
        .flat_map(|it| &it.hosts)
        .flat_map(|it| expand_hosts(it));
    Some(fact.on_hosts(fold_hosts(hosts)).placed(case))
}

impl Definition {
    pub(crate) fn fields(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.fields.iter().copied().flatten().copied()
    }

    fn find_on(&self, case: &Case, node: &Node) -> impl Iterator<Item = Fact> + use<> {
        let (job, name) = (Job::new(case, node), self.name);
        let found = match self.find {
            Find::One(find) => Vec::from_iter(find(&job)),
            Find::Each(find) | Find::Summed(find, _) => find(&job),
        };
        found.into_iter().map(move |fact| Fact { name, ..fact })
    }

    /// The fact wherever it holds. Nodes that give the same fields share one.
    fn find_in(&self, case: &Case) -> Vec<Fact> {
        if self.scope == Scope::Job {
            let unprobed = Node::default();
            let found = self.find_on(case, case.launcher_node().unwrap_or(&unprobed));
            return found.map(|fact| fact.placed(case)).collect();
        }
        let mut found: Vec<(Fact, Vec<String>)> = Vec::new();
        for (at, group) in case.nodes.iter().enumerate() {
            for mut fact in self.find_on(case, &group.node) {
                fact.group = Some(at);
                let hosts = expand_hosts(&group.hosts);
                match found.iter_mut().find(|(it, _)| it.fields == fact.fields) {
                    Some((_, all)) => all.extend(hosts),
                    None => found.push((fact, hosts)),
                }
            }
        }
        let place = |(fact, hosts): (Fact, _)| fact.on_hosts(fold_hosts(hosts)).placed(case);
        let mut facts: Vec<_> = found.into_iter().map(place).collect();
        if let (Scope::AllNodes, Some(node)) = (self.scope, &case.launch_node) {
            facts.extend(self.find_on(case, node).map(|fact| {
                fact.on_hosts(node.host.clone())
                    .with("on", format!("on {}, where the launcher runs", node.host))
                    .flag("launch_node", true)
            }));
        }
        facts
    }
}

impl Fact {
    /// Whether it says only how far the job came, which any message says better.
    pub(super) fn is_last_resort(&self) -> bool {
        ranks::LAST_RESORT.iter().any(|fact| fact.name == self.name)
    }

    pub(super) fn is_end_of_batch_job(&self) -> bool {
        self.name == batch::ENDED
    }

    pub(super) fn is_of_launch_node(&self) -> bool {
        !self.field("launch_node").is_empty()
    }

    /// A field's value, which is empty if it is unknown.
    pub(super) fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    fn on_hosts(mut self, hosts: String) -> Self {
        self.hosts = Some(hosts).filter(|hosts| !hosts.is_empty());
        self
    }

    fn with(mut self, field: &'static str, value: impl ToString) -> Self {
        self.fields.insert(field, value.to_string());
        self
    }

    /// Adds a field that may be unknown, and is then empty.
    fn maybe(self, field: &'static str, value: Option<impl ToString>) -> Self {
        self.with(field, value.map(|v| v.to_string()).unwrap_or_default())
    }

    /// Adds a field that is `yes` or empty.
    fn flag(self, field: &'static str, holds: bool) -> Self {
        self.maybe(field, holds.then_some("yes"))
    }

    /// Adds what a probe saw, as evidence.
    fn probed(mut self, probe: &str, text: impl Into<String>) -> Self {
        self.evidence.push(Evidence {
            source: format!("probe:{probe}"),
            text: text.into(),
            line_index: None,
        });
        self
    }

    fn of_setting(setting: &Setting) -> Self {
        let file = (setting.source == SettingSource::File).then_some(&setting.place);
        let fact = Self::default()
            .with("name", &setting.name)
            .with("value", &setting.value)
            .with("origin", setting.origin())
            .maybe("file", file);
        let evidence = vec![Evidence {
            source: file.map_or("probe:settings", String::as_str).into(),
            text: format!("{}={}", setting.name, setting.value),
            line_index: None,
        }];
        Self { evidence, ..fact }
    }

    /// Adds `on`, and where only some nodes are concerned, `bad_nodes` and `exclude`.
    fn placed(self, case: &Case) -> Self {
        let Some(hosts) = self.hosts.clone() else {
            return self.with("on", "on this node");
        };
        let all: usize = case.nodes.iter().map(|group| group.count).sum();
        let some = expand_hosts(&hosts).len() < all;
        let exclude = some.then(|| exclude_option(case, &hosts)).flatten();
        self.with("on", format!("on {hosts}"))
            .maybe("bad_nodes", some.then_some(hosts))
            .maybe("exclude", exclude)
    }
}

/// The option that keeps the job off these hosts, unless its launch line names the hosts to use.
fn exclude_option(case: &Case, hosts: &str) -> Option<String> {
    let job = Job::new(case, case.rank_node()?);
    let names = job.launcher().behaviour.exclude_option;
    require(job.options().all(|(_, role)| role != Some(Role::Hosts)))?;
    // A later option replaces an earlier one.
    let all: Vec<_> = job
        .launch?
        .value(names)
        .into_iter()
        .chain([hosts])
        .collect();
    Some(format!("--{}={}", names.first()?, all.join(",")))
}

/// Items for a sentence: sorted, each once, and no more than a reader can take in.
fn list<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> String {
    const MOST: usize = 12;
    let mut items: Vec<_> = items.into_iter().map(|s| s.as_ref().to_owned()).collect();
    items.sort();
    items.dedup();
    if items.len() > MOST {
        let more = items.split_off(MOST).len();
        items.push(format!("and {more} more"));
    }
    items.join(", ")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::diagnose::samples::case_of;
    use crate::knowledge::Knowledge;

    #[test]
    fn facts_give_exactly_the_fields_that_they_declare() {
        let knowledge = Knowledge::built_in();
        let samples = knowledge.rules.iter().flat_map(|rule| rule.samples());
        let mut given = BTreeSet::new();
        for sample in samples.filter(|sample| sample.case.is_some()) {
            let case = case_of(&sample, &knowledge).unwrap();
            for fact in compute(&case) {
                let combined = combine(std::slice::from_ref(&fact), &case).unwrap();
                let fields = fact.fields.keys().chain(combined.fields.keys());
                let own = fields.filter(|field| !COMMON.contains(field));
                given.extend(own.map(|field| (fact.name, *field)));
            }
        }
        let declared = definitions().flat_map(|it| it.fields().map(|field| (it.name, field)));
        let declared: BTreeSet<_> = declared.collect();
        let wrong: Vec<_> = given.symmetric_difference(&declared).collect();
        assert!(
            wrong.is_empty(),
            "undeclared, or given in no sample: {wrong:?}"
        );
    }
}
