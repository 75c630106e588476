//! Gathers unexplained failures whose messages are alike.

use std::collections::{BTreeMap, HashMap};

use super::summary::Summary;
use crate::knowledge::steady_words;

/// In a shorter message every word counts.
const FEWEST_WORDS: usize = 6;

/// A message's words, with `None` for each that varies.
type Words<'s> = Vec<Option<&'s str>>;

/// Failures whose messages differ in numbers and paths, and in at most one other word.
pub(super) struct Cluster<'s> {
    words: Words<'s>,
    /// The position of that other word.
    varying: Option<usize>,
    pub(super) members: Vec<&'s Summary>,
}

pub(super) fn clusters<'s>(failures: &[&'s Summary]) -> Vec<Cluster<'s>> {
    let mut alike: BTreeMap<Words<'s>, Vec<&'s Summary>> = BTreeMap::new();
    for failure in failures {
        let words = steady_words(failure.message.as_deref().unwrap_or_default());
        alike.entry(words).or_default().push(failure);
    }
    let mut clusters: Vec<Cluster<'s>> = Vec::new();
    let mut near: HashMap<u64, usize> = HashMap::new();
    for (words, members) in alike {
        let is_long = words.iter().flatten().count() >= FEWEST_WORDS;
        let blanked = (0..words.len()).filter(|_| is_long);
        let blanked: Vec<_> = blanked.map(|at| (at, hash(&words, Some(at)))).collect();
        let home = blanked.iter().find_map(|(at, hash)| {
            let home = *near.get(hash)?;
            clusters
                .get(home)?
                .varying
                .is_none_or(|varying| varying == *at)
                .then_some((home, *at))
        });
        if let Some((home, at)) = home
            && let Some(cluster) = clusters.get_mut(home)
        {
            cluster.varying = Some(at);
            cluster.members.extend(members);
            continue;
        }
        near.extend(blanked.into_iter().map(|(_, hash)| (hash, clusters.len())));
        clusters.push(Cluster {
            words,
            varying: None,
            members,
        });
    }
    clusters
}

/// FNV-1a, which gives a cluster the same name in every version and on every machine.
fn hash(words: &Words<'_>, blank: Option<usize>) -> u64 {
    let words = words.iter().enumerate();
    let words = words.map(|(at, word)| word.filter(|_| blank != Some(at)).unwrap_or_default());
    let bytes = words.flat_map(|word| word.bytes().chain([b' ']));
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

impl Cluster<'_> {
    pub(super) fn name(&self) -> String {
        format!("{:08x}", hash(&self.words, self.varying) >> 32)
    }

    /// The first member's message. The word that varies becomes one that a draft rule matches with a wildcard.
    pub(super) fn message(&self) -> Option<String> {
        let message = self.members.first()?.message.as_deref()?;
        let Some(word) = self.varying.and_then(|at| *self.words.get(at)?) else {
            return Some(message.into());
        };
        let words = message.split_whitespace();
        let words = words.map(|each| {
            if std::ptr::eq(each, word) {
                "NAME1"
            } else {
                each
            }
        });
        Some(words.collect::<Vec<_>>().join(" "))
    }
}
