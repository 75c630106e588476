//! Hashes that tell a repeat from a new line.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::fast::FixedState;
use regex::bytes::Regex;

use super::fixed_regex;
use crate::case::{Dialect, Level, Line};

/// Values that differ between ranks or moments and say nothing of the cause. Short numbers stay,
/// since an errno, a signal or a device's index does tell.
static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"\[[\w.-]+:(?:\d+ *(?::[^\]]*)?|mpi_rank_\d+)\]|\[[\w:.-]+@[\w.-]+\]|\[\[?[\d,\]]*\d\]",
        r"|0x[0-9a-f]+|\d{5,}(?:\.\d+)?|\d\d:\d\d:\d\d(?:[.,]\d+)?|\A[\s>]*\d+: |[\w.-]+: tasks? [\d,-]+",
        r"|(?i:rank|node|proc|process|pid|tid|fd|cli)[ _=:]{0,3}\d+",
    ))
});

/// What makes lines alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// The wording, without any number.
    pub(super) shape: u64,
    /// The wording with the values that may tell causes apart.
    pub(super) detail: u64,
}

pub(super) fn key(line: &Line) -> Key {
    let text = line.text.as_bytes();
    let steady = steady_parts(text);
    let steady = || steady.iter().flat_map(|part| &text[part.clone()]).copied();
    let wording = |byte: &u8| !byte.is_ascii_digit() && !b" \t.+-".contains(byte);
    let shape: Vec<u8> = steady().filter(wording).collect();
    let detail: Vec<u8> = match is_program_output(line) {
        true => text.trim_ascii().into(),
        false => steady()
            .filter(|byte| !byte.is_ascii_whitespace())
            .collect(),
    };
    Key {
        shape: hash([&shape[..]]),
        detail: hash([&detail[..]]),
    }
}

/// Whether a line is the program's ordinary output, where every value counts.
pub(super) fn is_program_output(line: &Line) -> bool {
    line.dialect == Dialect::Plain && line.level == Level::Info
}

/// The parts of a line between its volatile values.
pub(super) fn steady_parts(text: &[u8]) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut start = 0;
    for value in VOLATILE.find_iter(text) {
        parts.push(start..value.start());
        start = value.end();
    }
    parts.push(start..text.len());
    parts
}

pub(super) fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    for part in parts {
        hasher.write(part);
    }
    hasher.finish()
}
