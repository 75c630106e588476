//! JSON that is whole, and that a terminal or a CI runner only displays.

use std::fmt::Write;

use serde::Serialize;

use super::escape::{CI_MARKERS, needs_escape};

/// Indented JSON, with a final line break.
pub(crate) fn render(value: &impl Serialize) -> String {
    // Only a map with keys that are not text could fail, and no report has one.
    let json = serde_json::to_string_pretty(value).unwrap_or_default();
    // These characters occur only inside strings, where an escape means the same.
    let mut safe = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if c == '\n' || !needs_escape(c) {
            safe.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            let _ = write!(safe, "\\u{unit:04x}");
        }
    }
    drop(json);
    for marker in CI_MARKERS {
        if safe.contains(marker) {
            safe = safe.replace(marker, &marker.replace('[', "\\u005b"));
        }
    }
    safe + "\n"
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_keep_the_meaning() {
        let text = "\u{9b}\u{202e}\u{e0041}\x7f ##[error] å\n";
        let json = super::render(&[text]);
        assert!(json.replace('å', "").is_ascii() && !json.contains("##["));
        assert_eq!(serde_json::from_str::<[String; 1]>(&json).unwrap(), [text]);
    }
}
