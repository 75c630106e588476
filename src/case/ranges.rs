//! Compact lists of numbers (`0-3,7`) and of hosts (`n[001-511],login`).

use itertools::Itertools;

use std::collections::{BTreeMap, BTreeSet};

/// The most items that a list expands to, so that a hostile range cannot exhaust memory.
const MOST: usize = 1 << 20;

/// Writes numbers as ranges.
pub(crate) fn fold_numbers(numbers: impl IntoIterator<Item = u32>) -> String {
    fold_padded(&numbers.into_iter().collect(), 0)
}

fn fold_padded(numbers: &BTreeSet<u32>, width: usize) -> String {
    let spans = numbers.iter().map(|&number| (number, number));
    let spans = spans.coalesce(|earlier, later| match earlier.1 + 1 == later.0 {
        true => Ok((earlier.0, later.1)),
        false => Err((earlier, later)),
    });
    let text = |(first, last)| match first == last {
        true => format!("{first:0width$}"),
        false => format!("{first:0width$}-{last:0width$}"),
    };
    spans.map(text).join(",")
}

/// Reads ranges of numbers, skipping what is not one.
pub(crate) fn expand_numbers(list: &str) -> Vec<u32> {
    spans(list).flatten().take(MOST).collect()
}

/// The ranges of a list of numbers, without expanding them.
pub(crate) fn spans(list: &str) -> impl Iterator<Item = std::ops::RangeInclusive<u32>> {
    list.split(',').filter_map(span).map(|(span, _)| span)
}

/// One `a-b` or `a`, with the width of `a`.
fn span(text: &str) -> Option<(std::ops::RangeInclusive<u32>, usize)> {
    let (first, last) = text.trim().split_once('-').unwrap_or((text, text));
    let span = first.trim().parse().ok()?..=last.trim().parse().ok()?;
    Some((span, first.trim().len()))
}

/// Writes host names as Slurm does.
pub(crate) fn fold_hosts<S: AsRef<str>>(hosts: impl IntoIterator<Item = S>) -> String {
    let hosts: Vec<S> = hosts.into_iter().collect();
    let parts: Vec<_> = hosts.iter().map(|host| split(host.as_ref())).collect();
    let padded: BTreeSet<_> = parts
        .iter()
        .filter(|(_, digits, _)| digits.len() > 1 && digits.starts_with('0'))
        .map(|&(stem, digits, domain)| (stem, domain, digits.len()))
        .collect();
    let mut families: BTreeMap<_, BTreeSet<u32>> = BTreeMap::new();
    for (stem, digits, domain) in parts {
        let is_padded = padded.contains(&(stem, domain, digits.len()));
        let width = if is_padded { digits.len() } else { 0 };
        let family = families.entry((stem, domain, width, digits.is_empty()));
        family.or_default().extend(digits.parse::<u32>());
    }
    let name = |((stem, domain, width, _), numbers): (_, BTreeSet<u32>)| {
        let list = fold_padded(&numbers, width);
        match numbers.len() {
            0 | 1 => format!("{stem}{list}{domain}"),
            _ => format!("{stem}[{list}]{domain}"),
        }
    };
    families.into_iter().map(name).join(",")
}

/// A host name as its stem, the number that ends its first label, and its domain.
fn split(host: &str) -> (&str, &str, &str) {
    let (label, domain) = host.split_at(host.find('.').unwrap_or(host.len()));
    let stem = label.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = label.strip_prefix(stem).unwrap_or_default();
    if stem.is_empty() || digits.is_empty() || digits.len() > 9 {
        return (host, "", "");
    }
    (stem, digits, domain)
}

/// Reads a list of hosts with ranges in brackets, in order.
pub(crate) fn expand_hosts(list: &str) -> Vec<String> {
    items(list).flat_map(expand_host).take(MOST).collect()
}

/// Several lists of hosts as one.
pub(crate) fn merge_hosts<'a>(lists: impl IntoIterator<Item = &'a str>) -> String {
    fold_hosts(lists.into_iter().flat_map(expand_hosts).take(MOST))
}

/// How many hosts a list stands for, without expanding it. A very long name counts as several.
pub(crate) fn host_count(list: &str) -> u64 {
    let count = |item: &str| {
        let parts = || item.split(['[', ']']);
        let length: usize = parts().step_by(2).map(|text| text.len() + 4).sum();
        let counts = parts().skip(1).step_by(2).map(number_count);
        counts.fold(1 + length as u64 / 128, |all, one| {
            all.saturating_mul(one.max(1))
        })
    };
    items(list).map(count).fold(0, u64::saturating_add)
}

/// How many numbers a list stands for, without expanding it.
pub(crate) fn number_count(list: &str) -> u64 {
    spans(list).map(|span| span.size_hint().0 as u64).sum()
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let items = list.split(move |c| {
        inside = (inside || c == '[') && c != ']';
        c == ',' && !inside
    });
    items.map(str::trim).filter(|item| !item.is_empty())
}

fn expand_host(pattern: &str) -> Vec<String> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((stem, after)) = rest.split_once('[')
        && let Some((list, after)) = after.split_once(']')
    {
        let numbers = || {
            let spans = list.split(',').filter_map(span);
            spans.flat_map(|(span, width)| span.map(move |n| format!("{n:0>0$}", width.min(16))))
        };
        let longer = |name| numbers().map(move |number| format!("{name}{stem}{number}"));
        let longer = names.iter().flat_map(longer);
        names = longer.take(MOST / (1 + pattern.len() / 32)).collect();
        rest = after;
    }
    names.into_iter().map(|name| name + rest).collect()
}

/// Whether two names, either of them perhaps with a domain, are one node's.
pub(crate) fn same_host(a: &str, b: &str) -> bool {
    let is_address = |name: &str| name.parse::<std::net::IpAddr>().is_ok();
    if is_address(a) || is_address(b) {
        return a == b;
    }
    a.split('.').next() == b.split('.').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folds_as_slurm_does() {
        assert_eq!(fold_numbers([7, 0, 1, 2, 3]), "0-3,7");
        let fold = |hosts: &str| fold_hosts(hosts.split(' '));
        assert_eq!(fold("n099 n100 login n001"), "login,n[001,099-100]");
        assert_eq!(fold("n9.lab n10.lab 10.0.0.1"), "10.0.0.1,n[9-10].lab");
        let expanded = expand_hosts("r[1-2]n[01-02],x");
        assert_eq!(expanded, ["r1n01", "r1n02", "r2n01", "r2n02", "x"]);
    }

    #[test]
    fn any_hosts_survive_folding() {
        let hosts = proptest::collection::btree_set("n[0019a.]{0,4}", 0..30);
        crate::property::check(300, hosts, |hosts| {
            let again: BTreeSet<_> = expand_hosts(&fold_hosts(&hosts)).into_iter().collect();
            assert_eq!(again, hosts);
        });
    }

    #[test]
    fn an_address_is_not_cut_at_its_first_dot() {
        assert!(same_host("n1.lab", "n1") && same_host("10.0.0.1", "10.0.0.1"));
        assert!(!same_host("10.0.0.1", "10.0.0.2") && !same_host("10", "10.0.0.2"));
    }

    #[test]
    fn a_huge_range_is_cut() {
        assert_eq!(expand_numbers("0-4000000000").len(), MOST);
    }
}
