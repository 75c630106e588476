//! Bytes to messages: decoding, prefixes, dialects and folding repeats.

mod archive;
mod blocks;
mod clean;
mod collector;
mod dialect;
mod fragment_filter;
mod parse_cache;
mod prefix;
mod read;
mod recent;
mod repeat_cache;
mod retention;
mod shape;
#[cfg(test)]
mod tests;
mod unpack;
mod watch;

pub(crate) use archive::Member;
pub(crate) use collector::{Collector, LONGEST_LINE};
pub(crate) use dialect::{has_own_prefix, is_ruler};
pub(crate) use read::{Progress, open, read_jobs, read_paths, read_text};
pub(crate) use unpack::unpack;
pub(crate) use watch::Watchlist;

/// Compiles one of the program's own expressions, which the tests exercise. Classes are ASCII.
pub(crate) fn fixed_regex(pattern: &str) -> regex::bytes::Regex {
    let mut builder = regex::bytes::RegexBuilder::new(pattern);
    match builder.unicode(false).multi_line(true).crlf(true).build() {
        Ok(regex) => regex,
        Err(error) => unreachable!("a built-in expression is malformed: {error}"),
    }
}

/// The text of the first group that took part in a match.
pub(crate) fn first_group<'t>(captures: &regex::bytes::Captures<'t>) -> Option<&'t str> {
    str::from_utf8(captures.iter().skip(1).flatten().next()?.as_bytes()).ok()
}

/// Puts `raw` in `buffer` with each byte changed, and at least 16 bytes of padding after it.
///
/// Whole blocks are vectorised. The bytes left over would cost as much as the rest of a short line.
fn recode(raw: &[u8], buffer: &mut Vec<u8>, change: impl Fn(u8) -> u8) {
    buffer.clear();
    buffer.extend_from_slice(raw);
    buffer.extend_from_slice(&[0; 32]);
    for block in buffer.as_chunks_mut::<16>().0 {
        block.iter_mut().for_each(|byte| *byte = change(*byte));
    }
}
