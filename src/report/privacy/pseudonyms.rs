//! Replaces names consistently: `n[01-04]` becomes `host-a[01-04]`, and `n02` becomes `host-a02`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex::bytes::Regex;

use super::addresses::Addresses;
use super::names::{Expander, Holds, Names, introduces_user, is_common_word};
use super::{around, splice};
use crate::case::Texts;
use crate::case::ranges::fold_hosts;
use crate::log::fixed_regex;
use crate::report::MASK;

static RANGED: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"(?:[a-zA-Z0-9][\w-]*\[\d[\d,-]*\])+[a-zA-Z0-9]*"));

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Host,
    Domain,
    User,
    Home,
}

struct Pseudonym {
    role: Role,
    text: String,
    /// The name is also an ordinary word, so only what surrounds it tells that it is a name.
    ambiguous: bool,
}

/// Learns the names in any number of records, and then replaces them in each.
#[derive(Default)]
pub(crate) struct Pseudonyms {
    names: Names,
    addresses: Addresses,
}

impl Pseudonyms {
    /// Notes the names in a record, and leaves it as it is.
    pub(crate) fn learn(&mut self, record: &mut impl Texts) {
        visit(record, |holds, text| match holds {
            Holds::Address => self.addresses.learn(text),
            _ => self.names.learn(holds, text),
        });
    }

    /// Notes the user who runs mpi-doctor, whose home may be in the path of a log.
    pub(crate) fn learn_process(&mut self) {
        for (variable, holds) in [("USER", Holds::User), ("HOME", Holds::Home)] {
            std::env::var(variable)
                .iter()
                .for_each(|value| self.names.learn(holds, value));
        }
    }

    pub(crate) fn replace(&mut self, record: &mut impl Texts) {
        let mut table = Table::new(&self.names);
        visit(record, |holds, text| {
            if holds != Holds::NoName {
                table.replace(holds, text);
                self.addresses.replace(text);
            }
        });
    }
}

fn visit(record: &mut impl Texts, mut visitor: impl FnMut(Holds, &mut String)) {
    let mut key = String::new();
    record.visit("", &mut |field, text| {
        if matches!(field, "key" | "Setting.name") {
            key.clone_from(text);
        }
        visitor(Holds::of(field, &key), text);
    });
}

struct Table {
    pseudonyms: Vec<Pseudonym>,
    searcher: Option<AhoCorasick>,
    /// The pseudonym of each host name's first label.
    labels: BTreeMap<String, String>,
    /// The pseudonyms of the lists that have been met.
    lists: HashMap<String, Option<String>>,
    expander: Expander,
}

impl Table {
    fn new(names: &Names) -> Self {
        let hosts = names.hosts.iter();
        let split = hosts.map(|host| host.split_once('.').unwrap_or((host, "")));
        let (labels, mut domains): (BTreeSet<_>, BTreeSet<_>) = split.unzip();
        domains.retain(|domain| !["", "local", "localdomain"].contains(domain));
        let stems: BTreeSet<_> = labels.iter().map(|label| stem(label).0).collect();
        let stems: BTreeMap<_, _> = stems.into_iter().zip(0..).collect();
        let labels = labels.iter().map(|&label| {
            let (stem, number) = stem(label);
            let serial = stems.get(stem).copied().unwrap_or_default();
            let pseudonym = format!("host-{}{number}", letters(serial));
            (label.to_owned(), pseudonym)
        });
        let labels: BTreeMap<_, _> = labels.collect();

        let mut all: Vec<(&str, Role, String)> = Vec::new();
        for (label, new) in &labels {
            all.push((label, Role::Host, new.clone()));
        }
        for (&domain, at) in domains.iter().zip(0..) {
            let pseudonym = format!("site-{}.example", letters(at));
            all.push((domain, Role::Domain, pseudonym));
        }
        let users: BTreeMap<_, _> = names.users.iter().map(String::as_str).zip(0..).collect();
        for (&name, &at) in &users {
            all.push((name, Role::User, format!("user-{}", letters(at))));
        }
        for (home, spare) in names.homes.iter().zip(users.len()..) {
            let owner = home.rsplit('/').next().and_then(|name| users.get(name));
            let at = owner.copied().unwrap_or(spare);
            all.push((home, Role::Home, format!("/home/user-{}", letters(at))));
        }
        let searcher = AhoCorasick::new(all.iter().map(|(name, ..)| name)).ok();
        let pseudonyms = all.into_iter().map(|(name, role, text)| Pseudonym {
            role,
            text,
            ambiguous: name.len() == 1 || is_common_word(name),
        });
        Self {
            pseudonyms: pseudonyms.collect(),
            searcher,
            labels,
            lists: HashMap::new(),
            expander: Expander::default(),
        }
    }

    fn replace(&mut self, holds: Holds, text: &mut String) {
        let mut parts = Vec::new();
        for found in RANGED.find_iter(text.as_bytes()) {
            let list = text.get(found.range()).unwrap_or_default();
            if !self.lists.contains_key(list) {
                let pseudonym = self.ranged(list);
                self.lists.insert(list.into(), pseudonym);
            }
            let pseudonym = self.lists.get(list).cloned().flatten();
            parts.extend(pseudonym.map(|pseudonym| (found.range(), pseudonym)));
        }
        let searcher = self.searcher.iter();
        for found in searcher.flat_map(|names| names.find_overlapping_iter(text.as_str())) {
            let (before, after) = around(text, &found.range());
            let pseudonym = self.pseudonyms.get(found.pattern().as_usize());
            let pseudonym = pseudonym.filter(|pseudonym| pseudonym.fits(holds, before, after));
            parts.extend(pseudonym.map(|pseudonym| (found.range(), pseudonym.text.clone())));
        }
        splice(text, parts);
    }

    /// The pseudonym of a list such as `n[1-4]`, if one of its hosts is known.
    fn ranged(&mut self, list: &str) -> Option<String> {
        let Some(hosts) = self.expander.expand(list) else {
            return Some(MASK.into());
        };
        let known = hosts
            .iter()
            .find_map(|host| Some((host, self.labels.get(host)?)));
        let (old, new) = known.map(|(old, new)| (stem(old).0, stem(new).0))?;
        // Where only the stem changes, the order of the list is kept.
        if hosts.iter().all(|host| stem(host).0 == old) && list.starts_with(old) {
            return Some(list.replacen(old, new, 1));
        }
        Some(fold_hosts(
            hosts.iter().filter_map(|host| self.labels.get(host)),
        ))
    }
}

impl Pseudonym {
    /// Whether the name is meant, between these texts.
    fn fits(&self, holds: Holds, before: &str, after: &str) -> bool {
        let in_word =
            before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
        // With a host called n2, `-n2` is still an option.
        let is_option = before.strip_suffix('-').is_some_and(|before| {
            let before = before.strip_suffix('-').unwrap_or(before);
            !before.ends_with(char::is_alphanumeric)
        });
        let ends = |starts: &[&str]| starts.iter().any(|start| before.ends_with(start));
        match (self.role, holds) {
            (Role::Home, _) => {
                !after.starts_with(|c: char| c.is_alphanumeric() || "-_".contains(c))
            }
            _ if in_word || is_option => false,
            (Role::Domain, _) => {
                !self.ambiguous
                    || before.ends_with('.')
                        && (holds == Holds::Hosts || after.starts_with([':', ']']))
            }
            (Role::Host, Holds::Hosts) => !before.ends_with('.'),
            (Role::User, Holds::User) => true,
            (Role::Host, Holds::User) | (Role::User, Holds::Hosts) => false,
            _ if !self.ambiguous => true,
            _ if after.starts_with(['-', '_']) => false,
            (Role::Host, _) => {
                let names_it = [
                    "@",
                    "on node ",
                    "host: ",
                    "Host: ",
                    "Node: ",
                    "RUNNING AT ",
                    "--host ",
                    "-H ",
                ];
                ends(&names_it)
                    || before.ends_with('[') && after.starts_with([':', ']'])
                    || before.ends_with(" on ") && after.is_empty()
            }
            (Role::User, _) => {
                introduces_user(before) || after.starts_with('@') && !before.ends_with('[')
            }
        }
    }
}

/// A host's first label as its stem and its number. A long number may identify the host.
fn stem(label: &str) -> (&str, &str) {
    let stem = label.trim_end_matches(|c: char| c.is_ascii_digit());
    match label.split_at(stem.len()) {
        (stem, number) if !stem.is_empty() && number.len() <= 6 => (stem, number),
        _ => (label, ""),
    }
}

/// `a` to `z`, then `aa`.
fn letters(serial: usize) -> String {
    let last = char::from(b'a' + (serial % 26) as u8);
    match serial / 26 {
        0 => last.into(),
        more => format!("{}{last}", letters(more - 1)),
    }
}
