//! Remembers what became of raw lines, so that their repeats need no parsing.
//!
//! Lines that differ only in their digits have their values at the same offsets. So one pass that
//! the compiler vectorises finds the layout, and the layout says which bytes still matter.

use std::ops::Range;

use foldhash::HashMap;

use super::recent::SkipReason;
use super::shape;
use crate::case::Line;

/// The most entries. A full cache is emptied.
const MOST: usize = 1 << 15;
/// Slots for layouts that were left out. Few enough to stay in the processor's cache.
const OMITTED_SLOTS: u64 = 1 << 11;

#[derive(Default)]
pub(super) struct RepeatCache {
    layouts: HashMap<u64, Layout>,
    /// By layout and the hash of its significant parts.
    repeats: HashMap<(u64, u64), SkipReason>,
    /// Layouts that were left out, each in the slot of its hash. Most never come again.
    omitted: Vec<u64>,
    masked: Vec<u8>,
}

struct Layout {
    significant: Vec<Range<usize>>,
    host: Option<Range<usize>>,
    /// Why every line with this layout is skipped, whatever its values.
    always: Option<SkipReason>,
}

impl Layout {
    fn detail(&self, raw: &[u8]) -> u64 {
        let parts = self.significant.iter().cloned();
        shape::hash(parts.filter_map(|part| raw.get(part)))
    }
}

impl RepeatCache {
    /// The hash of a line with all its decimal and hexadecimal digits made equal.
    pub(super) fn layout_of(&mut self, raw: &[u8]) -> u64 {
        super::recode(raw, &mut self.masked, |byte| {
            let digit = (byte.wrapping_sub(b'0') < 10) | (byte.wrapping_sub(b'a') < 6);
            if digit { b'0' } else { byte }
        });
        shape::hash([&self.masked[..raw.len()]])
    }

    /// What became of a line like this one, and this one's host.
    pub(super) fn recall<'r>(
        &self,
        id: u64,
        raw: &'r [u8],
    ) -> Option<(SkipReason, Option<&'r [u8]>)> {
        if self.omitted.get((id % OMITTED_SLOTS) as usize) == Some(&id) {
            return Some((SkipReason::Omitted, None));
        }
        let layout = self.layouts.get(&id)?;
        let repeat = || self.repeats.get(&(id, layout.detail(raw))).copied();
        let reason = layout.always.or_else(repeat)?;
        Some((reason, layout.host.clone().and_then(|host| raw.get(host))))
    }

    /// Notes what became of a line. `line` is its parsed form, unless it was left out unparsed.
    pub(super) fn remember(
        &mut self,
        id: u64,
        raw: &[u8],
        line: Option<&Line>,
        reason: SkipReason,
    ) {
        let Some(line) = line else {
            self.omitted.resize(OMITTED_SLOTS as usize, 0);
            self.omitted[(id % OMITTED_SLOTS) as usize] = id;
            return;
        };
        if self.layouts.len() + self.repeats.len() >= MOST {
            self.layouts.clear();
            self.repeats.clear();
        }
        let offsets = |part: &str| {
            let start = memchr::memmem::find(raw, part.as_bytes())?;
            Some(start..start + part.len())
        };
        let layout = self.layouts.entry(id).or_insert_with(|| Layout {
            significant: match shape::is_program_output(line) {
                true => [offsets(&line.text).unwrap_or(0..raw.len())].into(),
                false => shape::steady_parts(raw),
            },
            host: line.host.as_deref().and_then(offsets),
            always: None,
        });
        match reason {
            SkipReason::Repeat(_) => drop(self.repeats.insert((id, layout.detail(raw)), reason)),
            SkipReason::Alike(_) | SkipReason::Omitted => layout.always = Some(reason),
        }
    }
}
