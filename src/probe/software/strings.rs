//! Versions and other text among a library's constants.

use std::collections::BTreeSet;

use memchr::memmem;

/// How far apart the strings of one source file, or of one small library, lie at most.
const NEAR: usize = 48 << 10;

fn is_text(byte: u8) -> bool {
    (b' '..=b'~').contains(&byte)
}

/// The runs of text in `bytes`, with their offsets.
pub(in crate::probe) fn all(bytes: &[u8]) -> impl Iterator<Item = (usize, &str)> {
    let runs = bytes.split(|&byte| !is_text(byte)).scan(0, |next, run| {
        let offset = std::mem::replace(next, *next + run.len() + 1);
        Some((offset, run))
    });
    runs.filter(|(_, run)| run.len() > 2)
        .filter_map(|(offset, run)| Some((offset, str::from_utf8(run).ok()?)))
}

/// The word that follows the first occurrence of `start`.
pub(super) fn word_after(bytes: &[u8], start: &str) -> Option<String> {
    let rest = bytes.get(memmem::find(bytes, start.as_bytes())? + start.len()..)?;
    let word = rest.split(|byte| !byte.is_ascii_graphic()).next()?;
    String::from_utf8(word.into()).ok()
}

/// The version of at least `least` numbers that is closest to `anchor`.
pub(super) fn version_near(bytes: &[u8], anchor: &str, least: usize) -> Option<String> {
    near(bytes, anchor, |text| is_version(text, least))
}

/// The string closest to `anchor` that `wanted` accepts.
pub(in crate::probe) fn near(
    bytes: &[u8],
    anchor: &str,
    wanted: impl Fn(&str) -> bool,
) -> Option<String> {
    let place = memmem::find(bytes, anchor.as_bytes())?;
    let start = place.saturating_sub(NEAR);
    let found = all(&bytes[start..bytes.len().min(place + NEAR)]).filter(|(_, text)| wanted(text));
    found
        .min_by_key(|(offset, _)| (start + offset).abs_diff(place))
        .map(|(_, text)| text.trim().into())
}

/// Whether `text` is a version of at least `least` and at most three numbers, such as `2.0.2rc1-git`.
pub(super) fn is_version(text: &str, least: usize) -> bool {
    let tag = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let numbers = || text[..text.len() - tag.len()].split('.');
    let tags = ["rc", "a", "b", "-git", "-rc", "amzn", "-impi"];
    let is_known = tags.iter().any(|start| tag.starts_with(start));
    (least..=3).contains(&numbers().count())
        && numbers().all(|number| (1..=4).contains(&number.len()))
        && !text.starts_with('0')
        && (tag.is_empty() || is_known && tag.len() < 12 && !tag.contains(' '))
}

/// The first version of three numbers. A byte of other data may stand right before it.
pub(super) fn first_version(bytes: &[u8]) -> Option<String> {
    let mut texts = all(bytes).map(|(_, text)| {
        text.strip_prefix(|c: char| !c.is_ascii_digit())
            .unwrap_or(text)
    });
    texts.find(|text| is_version(text, 3)).map(Into::into)
}

/// Every upper-case name that starts with `prefix`.
pub(in crate::probe) fn names(bytes: &[u8], prefix: &str) -> BTreeSet<String> {
    let name = |start: usize| {
        let rest = bytes[start..].iter().map(|&byte| char::from(byte));
        rest.take_while(|&c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
            .collect()
    };
    memmem::find_iter(bytes, prefix.as_bytes())
        .map(name)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_versions_from_other_numbers() {
        for version in ["2.0.2rc1-git", "1.11.7", "3.2.5a1", "2021.17.0"] {
            assert!(is_version(version, 3), "{version}");
        }
        for other in ["1.2.3.4", "2.0.21-stable", "0.0.0", "1.0", "1..2", "é"] {
            assert!(!is_version(other, 3), "{other}");
        }
        assert_eq!(
            first_version(b"127.0.0.1\0\x01A1.22.0\0").unwrap(),
            "1.22.0"
        );
    }
}
