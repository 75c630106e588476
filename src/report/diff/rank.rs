//! How suspicious a difference is.

use super::Difference;
use crate::case::{Category, Change, Finding};

/// What a user or an administrator changes comes before what follows from it.
const KINDS: &[&str] = &[
    "module",
    "setting",
    "launcher",
    "library",
    "limit",
    "folder",
    "port",
    "option",
    "variable",
    "node",
    "network",
    "transport",
    "topology",
    "interface",
    "wrapper",
    "program",
    "gpu",
    "system",
    "arguments",
    "probe",
];

/// Higher for a difference that the failed run's root cause points at.
pub(super) fn score(difference: &Difference, cause: Option<&Finding>) -> usize {
    let what = &difference.what;
    let (kind, name) = what.split_once(' ').unwrap_or((what, ""));
    let base = KINDS.iter().rev().position(|it| *it == kind).unwrap_or(0);
    let mut words = name.split('_').map(str::to_uppercase);
    let only_logs = words.any(|word| ["LOG", "VERBOSE", "DEBUG"].contains(&word.as_str()));
    let base = match is_alarming(difference, kind) {
        _ if only_logs => 0,
        true => base + KINDS.len(),
        false => base,
    };
    let Some(cause) = cause else {
        return base;
    };
    let value = difference.bad.as_deref().unwrap_or_default();
    let value = value.split(" (").next().unwrap_or_default();
    let names = |text: &str| mentions(text, name) || value.len() >= 6 && mentions(text, value);
    let mut changes = cause.fixes.iter().filter_map(|fix| fix.change.as_ref());
    let is_cited = names(&cause.explanation) || cause.evidence.iter().any(|it| names(&it.text));
    let points = |holds, points| if holds { points } else { 0 };
    base + points(names(&cause.title), 200)
        + points(changes.any(|change| touches(change, kind, name)), 150)
        + points(is_cited, NAMED)
        + points(fits(cause.category, kind, name), 60)
}

/// The least score of a difference that the root cause names.
pub(super) const NAMED: usize = 100;

/// Whether the bad run's value looks broken by itself, or is a limit cut to a small part.
fn is_alarming(difference: &Difference, kind: &str) -> bool {
    const BROKEN: &[&str] = &[
        "not found",
        "DOWN",
        "no GID",
        "nearly full",
        "blocked",
        "denied",
        "Read-only",
    ];
    let (good, bad) = (difference.good.as_deref(), difference.bad.as_deref());
    let (good, bad) = (good.unwrap_or_default(), bad.unwrap_or_default());
    match kind {
        "limit" => magnitude(bad) * 8.0 < magnitude(good),
        _ => BROKEN
            .iter()
            .any(|sign| bad.contains(sign) && !good.contains(sign)),
    }
}

/// The number in `64 KiB` or `1024`. Words, such as `unlimited`, count as infinite.
fn magnitude(amount: &str) -> f64 {
    let (number, unit) = amount.split_once(' ').unwrap_or((amount, ""));
    let power = ["KiB", "MiB", "GiB", "TiB"]
        .iter()
        .position(|it| *it == unit);
    let factor = 1u64 << power.map_or(0, |power| 10 * (power + 1));
    number.parse().unwrap_or(f64::INFINITY) * factor as f64
}

fn mentions(text: &str, name: &str) -> bool {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    name.len() > 2
        && text.match_indices(name).any(|(at, _)| {
            !text[..at].ends_with(in_word) && !text[at + name.len()..].starts_with(in_word)
        })
}

fn touches(change: &Change, kind: &str, name: &str) -> bool {
    match kind {
        "setting" | "variable" => change.variables().any(|variable| variable == name),
        "limit" => change.limits.keys().any(|resource| resource.name() == name),
        "option" => {
            let mut words = change.remove_args.iter().chain(&change.add_args);
            words.any(|word| word.split('=').next() == Some(name))
        }
        "launcher" => change.use_launcher.is_some(),
        _ => false,
    }
}

/// Whether a fact of this kind can be a cause of this category.
fn fits(category: Category, kind: &str, name: &str) -> bool {
    match category {
        Category::LibraryMismatch | Category::LibraryMissing | Category::BuildDefect => {
            ["library", "module"].contains(&kind) || name.starts_with("LD_")
        }
        Category::LauncherMismatch => {
            ["launcher", "option"].contains(&kind) || name.starts_with("PMI")
        }
        Category::Pmix => name.to_lowercase().contains("pmix"),
        Category::Topology => kind == "topology" || name.to_lowercase().contains("hwloc"),
        Category::Placement => ["option", "wrapper"].contains(&kind) || name == "allowed CPUs",
        Category::TransportSelection => kind == "setting",
        Category::Device => kind == "port",
        Category::Network => ["network", "interface"].contains(&kind),
        Category::RemoteLaunch => ["node", "network"].contains(&kind),
        Category::Limits => kind == "limit",
        Category::SharedMemory => ["/dev/shm", "cma", "ptrace_scope", "container"].contains(&name),
        Category::Tmpdir => name.contains("TMP"),
        Category::Gpu => kind == "gpu" || name.to_lowercase().contains("cuda"),
        Category::Usage => ["option", "program"].contains(&kind) || name == "user",
        Category::Scheduler => false,
        Category::Application => ["program", "arguments"].contains(&kind),
        Category::None => false,
    }
}
