//! Replaces IP addresses, GIDs and hardware addresses, and keeps which of them share a subnet.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{around, splice};
use crate::log::fixed_regex;

static DOTTED: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"\d+(?:\.\d+){3,}"));
static WITH_COLONS: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(r"(?i)(?:[0-9a-f]+:|::)[0-9a-f]*(?::[0-9a-f]*)+|::[0-9a-f]+|[0-9a-f]+::")
});
static BEFORE_VERSION: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"(?i)(?:version|\bver|release|firmware|\bfw|driver|ofed|mpi|ucx|libfabric|cuda|kernel)\W{0,3}\z",
    )
});
static BEFORE_ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"(?i)(?:(?:\bto|from|addr\w*|\bip\w*|host|peer|inet|\bvia|\bon|\bat)\W{1,3}|@|://)\z",
    )
});

/// Stand-ins are in 240.0.0.0/4, which no network uses.
const FIRST_STAND_IN: u32 = 240;

/// The addresses that have been replaced so far.
#[derive(Default)]
pub(super) struct Addresses {
    /// Those that a node has. They are never taken for versions.
    known: HashSet<Ipv4Addr>,
    first_octets: HashMap<u32, usize>,
    /// For a prefix and its length, whether the bit after it is flipped.
    flips: HashMap<(u32, u32), bool>,
    networks: HashMap<u64, usize>,
    interfaces: HashMap<u64, usize>,
    hardware: HashMap<String, usize>,
}

impl Addresses {
    /// Notes a text that is certainly an address, with or without a prefix length.
    pub(super) fn learn(&mut self, text: &str) {
        let address = text.split('/').next().unwrap_or_default();
        self.known.extend(address.parse::<Ipv4Addr>());
    }

    pub(super) fn replace(&mut self, text: &mut String) {
        for regex in [&DOTTED, &WITH_COLONS] {
            let found = regex.find_iter(text.as_bytes()).map(|found| found.range());
            let parts = found.filter_map(|part| match text.get(part.clone())?.contains('.') {
                true => Some((part.clone(), self.dotted(text, &part)?)),
                false => self.with_colons(text, part),
            });
            let parts = parts.collect();
            splice(text, parts);
        }
    }

    fn dotted(&mut self, text: &str, part: &Range<usize>) -> Option<String> {
        let address: Ipv4Addr = text.get(part.clone())?.parse().ok()?;
        let (before, after) = around(text, part);
        if !self.known.contains(&address) && is_version(address, before, after) {
            return None;
        }
        let host_bits = host_bits(after).filter(|bits| address.to_bits() & bits == 0);
        let bits = self.v4(address).to_bits() & !host_bits.unwrap_or(0);
        Some(Ipv4Addr::from_bits(bits).to_string())
    }

    /// Two stand-ins share as many leading bits as their addresses do, from the ninth on.
    fn v4(&mut self, address: Ipv4Addr) -> Ipv4Addr {
        // These are the same at every site, and rules know Docker's and libvirt's bridges by them.
        if let [0 | 127 | 224..=255, ..] | [172, 17, 0, 0 | 1] | [192, 168, 122, 0 | 1] =
            address.octets()
        {
            return address;
        }
        let bits = address.to_bits();
        let first = number(&mut self.first_octets, bits >> 24) - 1;
        let mut stand_in = (FIRST_STAND_IN + first as u32 % 15) << 24;
        for at in (0..24).rev() {
            let bit = bits >> at & 1 == 1;
            // The first address to come this way gets the bits of 0.0.10.
            let flip = *self
                .flips
                .entry((bits >> (at + 1), at))
                .or_insert(bit != (10 >> at & 1 == 1));
            stand_in |= u32::from(bit != flip) << at;
        }
        Ipv4Addr::from_bits(stand_in)
    }

    fn with_colons(
        &mut self,
        text: &str,
        mut part: Range<usize>,
    ) -> Option<(Range<usize>, String)> {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        // The end of a label, such as the `d:` of `gid:`, is no part of the address.
        if around(text, &part).0.ends_with(is_word) {
            part.start += text.get(part.clone())?.find(':')? + 1;
        }
        let found = text.get(part.clone())?;
        let after = around(text, &part).1;
        let is_dotted = after
            .strip_prefix('.')
            .is_some_and(|rest| rest.starts_with(char::is_numeric));
        if after.starts_with(is_word) || is_dotted || !found.contains(char::is_numeric) {
            return None;
        }
        // A colon, or a port, may follow.
        let shorter = found.rsplit_once(':').map(|(start, _)| start);
        let mut replace = |address: &str| {
            let range = part.start..part.start + address.len();
            Some((range, self.hexadecimal(address)?))
        };
        replace(found).or_else(|| replace(shorter?))
    }

    fn hexadecimal(&mut self, text: &str) -> Option<String> {
        let groups: Vec<_> = text.split(':').collect();
        let all_of = |width| groups.iter().all(|group| group.len() == width);
        if matches!(
            (groups.len(), all_of(2), all_of(4)),
            (6 | 8 | 20, true, _) | (4, _, true)
        ) {
            if text.bytes().all(|byte| b"0f:".contains(&byte)) {
                return None;
            }
            let (width, count) = (groups.first()?.len(), groups.len());
            let serial = number(&mut self.hardware, text.to_ascii_lowercase());
            let digits = format!("02{serial:0>0$x}", width * count - 2);
            let groups = (0..count).filter_map(|at| digits.get(at * width..(at + 1) * width));
            return Some(groups.collect::<Vec<_>>().join(":"));
        }
        let address = self.v6(text.parse().ok()?)?;
        Some(match groups.len() == 8 && all_of(4) {
            true => address
                .segments()
                .map(|group| format!("{group:04x}"))
                .join(":"),
            false => address.to_string(),
        })
    }

    fn v6(&mut self, address: Ipv6Addr) -> Option<Ipv6Addr> {
        const LINK_LOCAL: u64 = 0xfe80 << 48;
        const DOCUMENTATION: u64 = 0x2001_0db8 << 32;
        if let Some(inner) = address.to_ipv4_mapped() {
            return Some(self.v4(inner).to_ipv6_mapped());
        }
        let (network, interface) = ((address.to_bits() >> 64) as u64, address.to_bits() as u64);
        let network = match network {
            0 => return None,
            _ if address.is_multicast() => return None,
            LINK_LOCAL => LINK_LOCAL,
            _ => DOCUMENTATION + number(&mut self.networks, network) as u64,
        };
        let interface = match interface {
            0 => 0,
            _ => number(&mut self.interfaces, interface),
        };
        let bits = u128::from(network) << 64 | interface as u128;
        Some(Ipv6Addr::from_bits(bits))
    }
}

/// The bits that are left for hosts by the prefix length at the start of a text, such as `/24`.
fn host_bits(text: &str) -> Option<u32> {
    let mut numbers = text.strip_prefix('/')?.split(|c: char| !c.is_ascii_digit());
    u32::MAX.checked_shr(numbers.next()?.parse().ok().filter(|length| *length >= 8)?)
}

/// The serial number of a key, from 1.
fn number<K: Eq + Hash>(numbers: &mut HashMap<K, usize>, key: K) -> usize {
    let next = numbers.len() + 1;
    *numbers.entry(key).or_insert(next)
}

/// Whether four numbers with dots are a version, as in `libfoo.so.1.2.3.4` or `Open MPI 4.1.7.1`.
fn is_version(address: Ipv4Addr, before: &str, after: &str) -> bool {
    let has_port = after
        .strip_prefix(':')
        .is_some_and(|port| port.starts_with(char::is_numeric));
    let in_name = before.ends_with(['-', '_', '/'])
        || after.starts_with(|c: char| c == '-' || c.is_alphabetic());
    if before.ends_with(['v', 'V']) || before.ends_with(".so.") {
        true
    } else if has_port || BEFORE_ADDRESS.is_match(before.as_bytes()) {
        false
    } else if address.is_private() {
        before
            .to_ascii_lowercase()
            .trim_end_matches([' ', ':', '='])
            .ends_with("version")
    } else {
        BEFORE_VERSION.is_match(before.as_bytes())
            || address.octets()[0] < if in_name { 100 } else { 10 }
    }
}
