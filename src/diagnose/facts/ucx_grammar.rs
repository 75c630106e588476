//! What UCX_TLS and the UCX_*_DEVICES lists select, by UCX version.

use super::settings::Choice;
use crate::case::{Transport, version_in};

const SHARED_MEMORY: &[&str] = &["posix", "sysv", "xpmem", "knem", "cma"];
const GPU: &[&str] = &["cuda", "gdr", "rocm", "ze", "gaudi"];

/// Whether a transport, or an alias for some, needs an RDMA device.
pub(super) fn needs_rdma(name: &str) -> bool {
    let family = name.split(['_', ':']).next().unwrap_or(name);
    ["ib", "rc", "ud", "dc", "gga", "srd"].contains(&family)
}

/// The setting that chooses among the devices of a transport.
pub(super) fn device_setting(transport: &str) -> &'static str {
    if transport == "self" {
        "UCX_SELF_DEVICES"
    } else if SHARED_MEMORY.contains(&transport) {
        "UCX_SHM_DEVICES"
    } else if GPU.iter().any(|gpu| transport.starts_with(gpu)) {
        "UCX_ACC_DEVICES"
    } else {
        "UCX_NET_DEVICES"
    }
}

/// Whether a transport can carry the first messages to another process, here or on another node.
pub(super) fn connects(transport: &Transport, across_nodes: bool) -> bool {
    if device_setting(&transport.name) == "UCX_NET_DEVICES" {
        !(across_nodes && transport.device == "lo")
    } else {
        !across_nodes && ["posix", "sysv", "xpmem"].contains(&transport.name.as_str())
    }
}

/// Whether `UCX_TLS=value` selects a transport.
pub(super) fn selects_transport(value: &str, transport: &str, version: Option<&str>) -> bool {
    selects(value, version_in(version, "<1.11"), |item| {
        match item.strip_prefix('\\') {
            Some(exact) => exact == transport,
            None => item == transport || alias_covers(item, transport),
        }
    })
}

/// Whether a UCX_*_DEVICES list selects a device.
pub(super) fn selects_device(value: &str, device: &str, version: Option<&str>) -> bool {
    let old = version_in(version, "<1.21");
    let adapter = device.split(':').next().unwrap_or(device);
    selects(value, old, |item| {
        let named = |name| item == name || !version_in(version, "<1.22") && in_range(item, name);
        named(device) || !old && named(adapter)
    })
}

fn selects(value: &str, caret_is_literal: bool, covers: impl Fn(&str) -> bool) -> bool {
    let choice = Choice::parse(value);
    if choice.items == ["all"] {
        !choice.negated
    } else if choice.negated && caret_is_literal {
        choice.items.into_iter().skip(1).any(covers)
    } else {
        choice.items.into_iter().any(covers) != choice.negated
    }
}

fn alias_covers(alias: &str, transport: &str) -> bool {
    let (family, kind) = transport.split_once('_').unwrap_or((transport, ""));
    match alias.split_once('_') {
        Some((of, "v")) => of == family && kind == "verbs",
        Some((of, "x")) => of == family && kind == "mlx5",
        Some(_) => false,
        None => match alias {
            "mm" => ["posix", "sysv", "xpmem"].contains(&transport),
            "sm" | "shm" => SHARED_MEMORY.contains(&transport),
            "ib" => needs_rdma(transport),
            "cuda" => ["cuda", "gdr"].contains(&family),
            _ => alias == family,
        },
    }
}

/// Whether a pattern such as `mlx5_[0-2]:1` covers a name.
fn in_range(pattern: &str, name: &str) -> bool {
    let covered = || {
        let (before, rest) = pattern.split_once('[')?;
        let (range, after) = rest.split_once(']')?;
        let (low, high) = range.split_once('-')?;
        let number = name.strip_prefix(before)?.strip_suffix(after)?;
        let range = low.parse::<u32>().ok()?..=high.parse().ok()?;
        Some(range.contains(&number.parse().ok()?))
    };
    covered() == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transports() {
        let new = Some("1.22.0");
        assert!(selects_transport("rc,sm", "posix", new));
        assert!(!selects_transport("sm", "self", new));
        assert!(selects_transport("rc_x", "rc_mlx5", new));
        assert!(!selects_transport("rc_x", "rc_verbs", new));
        assert!(!selects_transport(r"\rc", "rc_verbs", new));
        assert!(selects_transport("^ib", "tcp", new));
        assert!(!selects_transport("^ib", "ud_verbs", new));
        assert!(!selects_transport("^ib", "tcp", Some("1.10.1")));
    }

    #[test]
    fn devices() {
        for (value, since) in [
            ("mlx5_1:1", "1.9"),
            ("^mana_0:1", "1.21"),
            ("mlx5_1", "1.21"),
            ("mlx5_[0-2]:1", "1.22"),
        ] {
            for version in ["1.9", "1.20", "1.21", "1.22"] {
                let expected = version_in(Some(version), &format!(">={since}"));
                let selected = selects_device(value, "mlx5_1:1", Some(version));
                assert_eq!(selected, expected, "{value} in {version}");
            }
        }
    }

    #[test]
    fn negation_selects_exactly_the_rest() {
        use proptest::sample::select;
        let words = vec!["rc", "sm", "tcp", "ud_x", "é[", "[1-", "ib", "self", "\\"];
        let names = select(vec!["tcp", "ud_mlx5", "cma", "self"]);
        let lists = proptest::collection::vec(select(words), 3);
        crate::property::check(500, (lists, names), |(items, name)| {
            let value = items.join(",");
            for select in [selects_transport, selects_device] {
                let negated = format!("^{value}");
                assert_ne!(select(&value, name, None), select(&negated, name, None));
            }
        });
    }
}
