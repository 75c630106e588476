//! Remembers the layouts of a program's ordinary output, so that each is parsed only once.
//!
//! A solver prints the same few lines with other numbers. If one of them has no prefix, mark or
//! alarming word, then neither has another.

use foldhash::HashMap;

use super::shape::{self, Key};
use super::{clean, dialect};
use crate::case::Line;

/// The most layouts. Further ones are parsed each time.
const MOST: usize = 4096;

#[derive(Default)]
pub(super) struct ParseCache {
    /// The shape of each layout.
    shapes: HashMap<u64, u64>,
}

impl ParseCache {
    /// Reads one line as [`dialect::parse`] and [`shape::key`] do.
    pub(super) fn parse(&mut self, raw: &[u8]) -> Option<(Line, Key)> {
        let printable = clean::printable(raw);
        let (text, layout) = (printable.trim_end(), layout_of(&printable));
        if let Some(&shape) = self.shapes.get(&layout) {
            let line = Line {
                text: text.into(),
                ..Line::default()
            };
            let detail = shape::hash([text.as_bytes().trim_ascii()]);
            return Some((line, Key { shape, detail }));
        }
        let line = dialect::parse(&printable)?;
        let key = shape::key(&line);
        let is_bare = line.text == text && line.host.is_none() && line.rank.is_none();
        if is_bare && shape::is_program_output(&line) && self.shapes.len() < MOST {
            self.shapes.insert(layout, key.shape);
        }
        Some((line, key))
    }
}

/// The hash of a text with its numbers made equal.
fn layout_of(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let mut masked = bytes.to_vec();
    for (byte, around) in masked.iter_mut().skip(1).zip(bytes.windows(3)) {
        // The digits of `PSM2` and `0x` are wording, which parsing may look for.
        let is_wording = around[0].is_ascii_alphabetic() | (around[2] == b'x');
        let is_number = byte.is_ascii_digit() & !is_wording;
        *byte = if is_number { b'0' } else { *byte };
    }
    if let Some(last @ b'0'..=b'9') = masked.last_mut() {
        *last = b'0';
    }
    shape::hash([&masked[..]])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::property::{check, text_of};

    #[test]
    fn a_remembered_layout_reads_as_a_new_one() {
        let parts = "step #| ##.#e-0#| |PSM# | #xab|#: |[n#:#]| RANK # PID|##:##:## | failed|\\0##[#m| rank #|#####";
        let forms = text_of(&Vec::from_iter(parts.split('|')), 3..4);
        let mut cache = ParseCache::default();
        check(300, (forms, "[0-3]{240}"), |(form, digits)| {
            let mut digits = digits.chars();
            for _ in 0..12 {
                let fill = |c| if c == '#' { digits.next().unwrap() } else { c };
                let raw: String = form.chars().map(fill).collect();
                let fresh = ParseCache::default().parse(raw.as_bytes());
                assert_eq!(cache.parse(raw.as_bytes()), fresh, "{raw}");
            }
        });
        assert!(cache.shapes.len() > 20);
    }
}
