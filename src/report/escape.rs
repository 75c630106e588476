//! Escapes text from a job or a report for terminals and CI runners.

use std::borrow::Cow;
use std::fmt::Write;

/// Whether a character can steer a terminal, reorder the text around it, or hide in it.
pub(super) fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}'
        )
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
        || matches!(c, '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

/// One line that a terminal only displays. A tab becomes a space; line breaks and other controls
/// are spelt out, as in `\x1b`.
pub(crate) fn terminal_safe(text: &str) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let _ = match c {
            '\t' => safe.write_char(' '),
            '\n' => safe.write_str("\\n"),
            '\0'..='\u{ff}' if needs_escape(c) => write!(safe, "\\x{:02x}", u32::from(c)),
            _ if needs_escape(c) => write!(safe, "\\u{{{:x}}}", u32::from(c)),
            _ => safe.write_char(c),
        };
    }
    safe.into()
}

/// What CI runners obey anywhere in a line: GitHub's older form, Azure's and TeamCity's.
pub(super) const CI_MARKERS: [&str; 3] = ["##[", "##vso[", "##teamcity["];

/// Finished lines in which a CI runner finds no command.
pub(crate) fn ci_safe(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        match line.trim_start().strip_prefix("::") {
            Some(rest) if rest.contains("::") => safe.push_str(&line.replacen("::", ": :", 1)),
            _ => safe.push_str(line),
        }
    }
    CI_MARKERS.iter().fold(safe, |text, marker| {
        text.replace(marker, &marker.replace('[', " ["))
    })
}

/// The start of `text`, at most about `most` bytes of it, and a word on what is missing.
pub(crate) fn clip(text: &str, most: usize) -> Cow<'_, str> {
    const WORTH_CUTTING: usize = 24;
    if text.len() <= most.saturating_add(WORTH_CUTTING) {
        return text.into();
    }
    let kept = (0..=most).rev().find_map(|end| text.get(..end));
    let kept = kept.unwrap_or_default();
    format!("{kept}... [{} more bytes]", text.len() - kept.len()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_spelt_out() {
        assert_eq!(
            terminal_safe("a\x1b[2J\u{9b}\u{202e}\r\n\tå"),
            "a\\x1b[2J\\x9b\\u{202e}\\x0d\\n å"
        );
    }

    #[test]
    fn ci_commands_are_broken_up() {
        assert_eq!(
            ci_safe("  ::add-mask::x\n:::error::y\n::1 std::cout ###[error]\n"),
            "  : :add-mask::x\n: ::error::y\n: :1 std::cout ### [error]\n"
        );
        assert_eq!(ci_safe("::1/128\nstd::a::b"), "::1/128\nstd::a::b");
    }

    #[test]
    fn clipping_respects_characters() {
        assert_eq!(clip(&"å".repeat(40), 5), "åå... [76 more bytes]");
        assert_eq!(clip("short", 3), "short");
    }
}
