//! A quick test of whether a line holds any of thousands of fragments.
//!
//! An automaton waits for memory at each byte. Here no position depends on the one before.

use foldhash::HashMap;

/// A fragment is looked up by its first eight bytes or, if it is shorter, by its first four.
const LONG: usize = 8;
const SHORT: usize = 4;
const HASH_BITS: u32 = 19;

pub(super) struct FragmentFilter {
    /// A bit for the hash of each key.
    bits: Box<[u64; 1 << (HASH_BITS - 6)]>,
    by_key: HashMap<u64, Vec<Vec<u8>>>,
    /// Whether a fragment is too short to have a key.
    passes_all: bool,
    line: Vec<u8>,
}

impl FragmentFilter {
    pub(super) fn new<'f>(fragments: impl Iterator<Item = &'f str>) -> Self {
        let mut filter = Self {
            bits: Box::new([0; 1 << (HASH_BITS - 6)]),
            by_key: HashMap::default(),
            passes_all: false,
            line: Vec::new(),
        };
        for fragment in fragments {
            let fragment = fragment.as_bytes().to_ascii_lowercase();
            let key = match (
                fragment.first_chunk::<LONG>(),
                fragment.first_chunk::<SHORT>(),
            ) {
                (Some(start), _) => u64::from_le_bytes(*start),
                (None, Some(start)) => u32::from_le_bytes(*start).into(),
                (None, None) => {
                    filter.passes_all = true;
                    continue;
                }
            };
            filter.bits[hash(key) >> 6] |= 1 << (hash(key) & 63);
            filter.by_key.entry(key).or_default().push(fragment);
        }
        filter
    }

    /// False only if the line holds no fragment, in any case.
    pub(super) fn passes(&mut self, raw: &[u8]) -> bool {
        super::recode(raw, &mut self.line, |byte| byte.to_ascii_lowercase());
        let mut rest = &self.line[..raw.len() + LONG - SHORT];
        while let Some(start) = rest.first_chunk::<LONG>() {
            let long = u64::from_le_bytes(*start);
            let short = long & u64::from(u32::MAX);
            if (self.has(short) && self.starts(rest, short))
                || (self.has(long) && self.starts(rest, long))
            {
                return true;
            }
            rest = &rest[1..];
        }
        self.passes_all
    }

    fn has(&self, key: u64) -> bool {
        self.bits[hash(key) >> 6] & (1 << (hash(key) & 63)) != 0
    }

    #[cold]
    fn starts(&self, text: &[u8], key: u64) -> bool {
        let mut candidates = self.by_key.get(&key).into_iter().flatten();
        candidates.any(|fragment| text.starts_with(fragment))
    }
}

fn hash(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - HASH_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use crate::property::check;

    #[test]
    fn it_agrees_with_a_plain_search() {
        check(
            500,
            ("[aB]{4,10}", "[aB]{4,10}", "[aAb]{0,60}"),
            |(one, other, line)| {
                let fragments = [one.as_str(), other.as_str()];
                let holds = |it: &&str| line.to_lowercase().contains(&it.to_lowercase());
                let mut filter = super::FragmentFilter::new(fragments.into_iter());
                assert_eq!(filter.passes(line.as_bytes()), fragments.iter().any(holds));
            },
        );
    }
}
