//! One line's bytes as printable text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::fixed_regex;

/// Terminal escapes, and the colours that `less`, `cat -v` and browsers show spelt out.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"\x1b\[8mha:[^\x1b]*", // Jenkins hides its annotations in concealed text.
        r"|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]P_][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]",
        r"|(?:\^\[|ESC|\\033|\\x1b|\\u001b|#033|\xef\xbf\xbd|\xe2\x90\x9b)\[[0-9;]*[mK]",
    ))
});

/// The line without escapes and control characters, and with plain spaces and quotes.
pub(super) fn printable(raw: &[u8]) -> Cow<'_, str> {
    if raw.starts_with(br#"{"log":""#)
        && let Ok(record) = serde_json::from_slice::<DockerRecord>(raw)
    {
        return tidy(record.log.as_bytes()).into_owned().into();
    }
    tidy(raw)
}

/// The output that a line quotes as one JSON or Python string, as a wrapper's report does.
pub(super) fn unescaped(raw: &[u8]) -> Option<String> {
    memchr::memmem::find_iter(raw, br"\n").nth(1)?;
    let text = str::from_utf8(raw).ok()?;
    let is_windows_path = [r"C:\", r"D:\"].iter().any(|it| text.contains(it));
    let escapes = [(r"\n", "\n"), (r"\t", " "), (r#"\""#, "\""), (r"\'", "'")];
    let undo = |text: String, (from, to)| text.replace::<&str>(from, to);
    (text.contains(['"', '\'']) && !is_windows_path)
        .then(|| escapes.into_iter().fold(text.into(), undo))
}

/// A line of Docker's `json-file` log.
#[derive(serde::Deserialize)]
struct DockerRecord {
    log: String,
}

fn tidy(raw: &[u8]) -> Cow<'_, str> {
    let plain = |byte: &u8| matches!(byte, b' '..=b'~' | b'\t');
    // Without an early exit, the compiler checks many bytes at once.
    let is_plain = raw.iter().fold(true, |all, byte| all & plain(byte));
    if is_plain
        && !(raw.contains(&b'[') && ESCAPE.is_match(raw))
        && let Ok(text) = str::from_utf8(raw)
    {
        return text.into();
    }
    let raw = ESCAPE.replace_all(raw, b"");
    let mut text = String::with_capacity(raw.len());
    for chunk in raw.utf8_chunks() {
        text.extend(chunk.valid().chars().filter_map(plain_form));
        match chunk.invalid() {
            [] => {}
            // A no-break space in Latin-1.
            [0xa0] => text.push(' '),
            _ => text.push(char::REPLACEMENT_CHARACTER),
        }
    }
    text.into()
}

/// Undoes what mail programs do to a character, and drops those that could mislead a terminal.
fn plain_form(c: char) -> Option<char> {
    match c {
        '\t' => Some(c),
        '\u{2018}' | '\u{2019}' => Some('\''),
        '\u{201c}' | '\u{201d}' => Some('"'),
        '\u{2010}' | '\u{2011}' => Some('-'),
        '\u{ad}' | '\u{61c}' | '\u{feff}' | '\u{200b}'..='\u{200f}' => None,
        '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' => None,
        _ if c.is_control() => None,
        _ if c.is_whitespace() => Some(' '),
        _ => Some(c),
    }
}
