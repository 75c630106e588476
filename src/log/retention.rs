//! Chooses the lines to keep, and folds the rest.
//!
//! A repeat is folded unless it stands next to a new line of the same message, so a block that
//! differs from an earlier one in a single value is kept whole. Once the head is full, only
//! watched lines, their context and the tail are kept.

use std::cell::RefCell;

use foldhash::{HashMap, HashSet};

use super::fragment_filter::FragmentFilter;
use super::parse_cache::ParseCache;
use super::recent::{Place, Recent, SkipReason, TAIL};
use super::repeat_cache::RepeatCache;
use super::shape::Key;
use super::{Watchlist, blocks, clean, dialect};
use crate::case::{Line, Output, ranges};

/// Lines and bytes that are kept whatever they say.
const HEAD: (usize, usize) = (2_000, 512 << 10);
/// Lines and bytes beyond which only the first line with a watched fragment is kept.
const CROWDED: (usize, usize) = (8_000, 2 << 20);
/// Lines and bytes beyond which only the tail is kept.
const MOST: (usize, usize) = (20_000, 6 << 20);
/// Lines kept on each side of a new or watched line.
const CONTEXT: usize = 16;
/// Lines kept that differ from each other only in numbers.
const VARIANTS: usize = 100;
/// Lines kept for one watched fragment after the head, so that no flood crowds out another.
const PER_FRAGMENT: u8 = 12;
/// Host names recorded for repeats, over all lines.
const HOSTS: usize = 100_000;
/// Lines read before the cache of repeats pays for itself.
const LINES_BEFORE_CACHING: u64 = 500;
/// Lines that pass the filter in vain before it is built anew.
const MISSES_PER_FILTER: usize = 2_000;

#[derive(Default)]
pub(super) struct Retention {
    lines: Vec<Line>,
    /// The width of each kept line as it was saved.
    widths: Vec<usize>,
    bytes: usize,
    seen: u64,
    omitted: u64,
    details: HashMap<u64, usize>,
    /// For each shape, how many variants were kept, and the last of them.
    shapes: HashMap<u64, (usize, usize)>,
    hosts: HashMap<usize, HashSet<Box<[u8]>>>,
    host_count: usize,
    /// How many more lines are context of the last new one.
    after: usize,
    /// The detail of the last kept line, and how often in a row it was kept.
    run: (u64, usize),
    recent: Recent,
    repeat_cache: RepeatCache,
    /// A cache, which a snapshot fills too.
    parse_cache: RefCell<ParseCache>,
    watchlist: Watchlist,
    /// How many lines after the head were kept for each watched fragment.
    kept_for_fragment: HashMap<usize, u8>,
    /// Holds the fragments that were still wanted when it was built.
    filter: Option<FragmentFilter>,
    /// Lines that were searched in vain since then.
    misses: usize,
}

/// A line that was skipped and is wanted after all.
struct Restored {
    line: Line,
    key: Key,
    width: usize,
    reason: SkipReason,
}

impl Retention {
    pub(super) fn new(watchlist: Watchlist) -> Self {
        Self {
            watchlist,
            ..Self::default()
        }
    }

    /// Takes one line, without its end.
    pub(super) fn take(&mut self, raw: &[u8], place: Place) {
        // A file that was truncated while in use starts with a long run of zeros.
        if raw.iter().all(|&byte| byte <= b' ') {
            return;
        }
        self.seen += 1;
        let quiet = self.after == 0 && self.seen > LINES_BEFORE_CACHING;
        let layout = quiet.then(|| self.repeat_cache.layout_of(raw));
        if let Some((reason, host)) = layout.and_then(|id| self.repeat_cache.recall(id, raw)) {
            return self.skip(raw, place, reason, host);
        }
        let wanted = !self.past(HEAD) || self.watched(raw);
        if wanted && let Some(text) = clean::unescaped(raw) {
            return text.lines().for_each(|it| self.take(it.as_bytes(), place));
        }
        let (line, reason) = if wanted || self.after > 0 {
            let Some((line, key)) = self.parse(raw, place) else {
                return;
            };
            match self.earlier(key) {
                None => return self.keep_new(line, raw, key, wanted),
                Some(reason) if self.continues(&line, key, reason) => {
                    return self.keep(line, blocks::width(raw), key);
                }
                Some(reason) => (Some(line), reason),
            }
        } else {
            (None, SkipReason::Omitted)
        };
        let host = line.as_ref().and_then(|line| line.host.as_deref());
        self.skip(raw, place, reason, host.map(str::as_bytes));
        if let Some(id) = layout {
            self.repeat_cache.remember(id, raw, line.as_ref(), reason);
        }
    }

    /// The lines kept so far, with the tail.
    pub(super) fn output(&self) -> Output {
        let (mut lines, mut widths) = (self.lines.clone(), self.widths.clone());
        let mut omitted = self.omitted;
        for (&at, hosts) in &self.hosts {
            let names = hosts.iter().map(|host| String::from_utf8_lossy(host));
            let first = lines[at].host.clone().map(Into::into);
            lines[at].hosts = Some(ranges::fold_hosts(names.chain(first)));
        }
        for restored in self.context(TAIL, false) {
            uncount(restored.reason, &mut lines, &mut omitted);
            lines.push(restored.line);
            widths.push(restored.width);
        }
        blocks::mark_help(&mut lines);
        blocks::mark_wrapped(&mut lines, &widths);
        Output {
            lines,
            omitted_lines: omitted,
            ..Output::default()
        }
    }

    fn past(&self, (lines, bytes): (usize, usize)) -> bool {
        self.lines.len() >= lines || self.bytes >= bytes
    }

    fn watched(&mut self, raw: &[u8]) -> bool {
        if self.past(MOST) || self.filter.as_mut().is_some_and(|it| !it.passes(raw)) {
            return false;
        }
        let allowed = if self.past(CROWDED) { 1 } else { PER_FRAGMENT };
        let is_wanted = |fragment| self.kept_for_fragment.get(&fragment) < Some(&allowed);
        if self.watchlist.found_in(raw).any(is_wanted) {
            return true;
        }
        self.misses += 1;
        if self.misses == MISSES_PER_FILTER {
            let all = self.watchlist.fragments().iter().enumerate();
            let wanted = all.filter_map(|(at, text)| is_wanted(at).then_some(text.as_str()));
            (self.filter, self.misses) = (Some(FragmentFilter::new(wanted)), 0);
        }
        false
    }

    fn earlier(&self, key: Key) -> Option<SkipReason> {
        if let Some(&at) = self.details.get(&key.detail) {
            return Some(SkipReason::Repeat(at));
        }
        let &(variants, last) = self.shapes.get(&key.shape)?;
        (variants >= VARIANTS).then_some(SkipReason::Alike(last))
    }

    /// Whether a repeat belongs to the message of a new line just before it.
    fn continues(&mut self, line: &Line, key: Key, reason: SkipReason) -> bool {
        if self.after == 0 {
            return false;
        }
        self.after -= 1;
        // Two in a row are kept, so that a rule can see that every rank says the same.
        if self.run.0 == key.detail && !dialect::has_own_prefix(&line.text) {
            return self.run.1 < 2;
        }
        let starts_over = reason == SkipReason::Repeat(0);
        if starts_over || dialect::starts_message(line) {
            self.after = 0;
            return dialect::is_ruler(&line.text);
        }
        matches!(reason, SkipReason::Repeat(_))
    }

    fn keep_new(&mut self, line: Line, raw: &[u8], key: Key, wanted: bool) {
        if self.past(HEAD) {
            for fragment in self.watchlist.found_in(raw) {
                let count = self.kept_for_fragment.entry(fragment).or_default();
                *count = count.saturating_add(1);
            }
        }
        let with_repeats = !self.recent.is_empty() && !dialect::starts_message(&line);
        for restored in self.context(CONTEXT, with_repeats) {
            uncount(restored.reason, &mut self.lines, &mut self.omitted);
            self.keep(restored.line, restored.width, restored.key);
        }
        let variants = self.shapes.entry(key.shape).or_default();
        *variants = (variants.0 + 1, self.lines.len());
        self.keep(line, blocks::width(raw), key);
        self.after = if wanted { CONTEXT } else { self.after - 1 };
    }

    fn keep(&mut self, line: Line, width: usize, key: Key) {
        self.run = match self.run {
            (detail, in_a_row) if detail == key.detail => (detail, in_a_row + 1),
            _ => (key.detail, 1),
        };
        self.details.entry(key.detail).or_insert(self.lines.len());
        self.bytes += line.text.len();
        self.lines.push(line);
        self.widths.push(width);
        self.recent.clear();
    }

    fn skip(&mut self, raw: &[u8], place: Place, reason: SkipReason, host: Option<&[u8]>) {
        self.recent.push(raw, place, reason);
        let (SkipReason::Repeat(at) | SkipReason::Alike(at)) = reason else {
            self.omitted += 1;
            return;
        };
        let line = &mut self.lines[at];
        line.repeats += 1;
        if let Some(host) = host
            && line.host.as_deref().map(str::as_bytes) != Some(host)
            && self.host_count < HOSTS
        {
            let hosts = self.hosts.entry(at).or_default();
            if !hosts.contains(host) {
                hosts.insert(host.into());
                self.host_count += 1;
            }
        }
    }

    /// Up to `most` of the lines skipped last, oldest first. Repeats are among them only
    /// `with_repeats`, back to the start of their message.
    fn context(&self, most: usize, mut with_repeats: bool) -> Vec<Restored> {
        let mut restored: Vec<Restored> = Vec::new();
        let mut last_detail = self.run.0;
        for (age, skipped) in self.recent.newest_first().take(most).enumerate() {
            let wanted = match skipped.reason {
                SkipReason::Repeat(_) => with_repeats,
                SkipReason::Alike(_) => with_repeats || age < CONTEXT / 4,
                SkipReason::Omitted => true,
            };
            let parsed = wanted.then(|| self.parse(&skipped.raw, skipped.place));
            let Some((line, key)) = parsed.flatten() else {
                continue;
            };
            with_repeats &= !dialect::starts_message(&line);
            let known = last_detail == key.detail && skipped.reason != SkipReason::Omitted;
            if !known || (age == 0 && dialect::is_ruler(&line.text)) {
                let (width, reason) = (blocks::width(&skipped.raw), skipped.reason);
                restored.push(Restored {
                    line,
                    key,
                    width,
                    reason,
                });
            }
            last_detail = key.detail;
        }
        restored.reverse();
        restored
    }

    fn parse(&self, raw: &[u8], place: Place) -> Option<(Line, Key)> {
        let (mut line, key) = self.parse_cache.borrow_mut().parse(raw)?;
        (line.source, line.number) = (place.source, place.number);
        Some((line, key))
    }
}

/// Takes back the count of a line that is restored.
fn uncount(reason: SkipReason, lines: &mut [Line], omitted: &mut u64) {
    match reason {
        SkipReason::Repeat(at) | SkipReason::Alike(at) => lines[at].repeats -= 1,
        SkipReason::Omitted => *omitted -= 1,
    }
}
