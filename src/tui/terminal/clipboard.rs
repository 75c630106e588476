//! Copy through the terminal with OSC 52, which also works over ssh.

use base64::Engine;

/// The most text whose sequence stays within 100,000 bytes, beyond which terminals drop it.
pub(in crate::tui) const MOST_BYTES: usize = 74_994;
/// GNU screen drops a longer string of its own, so it is given the sequence in pieces.
const SCREEN_PIECE: usize = 76;

/// A program between us and the terminal.
#[derive(Clone, Copy)]
pub(super) enum Multiplexer {
    Tmux,
    Screen,
}

impl Multiplexer {
    /// The one that we run in. Across ssh, only TERM tells.
    pub(super) fn detect() -> Option<Self> {
        let is_set = |name| std::env::var_os(name).is_some();
        let term = std::env::var("TERM").unwrap_or_default();
        if is_set("TMUX") || term.starts_with("tmux") {
            Some(Self::Tmux)
        } else if is_set("STY") || term.starts_with("screen") {
            Some(Self::Screen)
        } else {
            None
        }
    }
}

/// The bytes that put `text` on the clipboard.
///
/// The bare sequence is always sent: tmux takes that with `set-clipboard on`, and the wrapped one
/// with `allow-passthrough on`.
pub(super) fn sequence(text: &str, multiplexer: Option<Multiplexer>) -> Vec<u8> {
    let encoded = base64::engine::general_purpose::STANDARD.encode(text);
    let bare = format!("\x1b]52;c;{encoded}\x07").into_bytes();
    let mut bytes = bare.clone();
    let mut wrap = |start: &[u8], piece| bytes.extend([start, piece, b"\x1b\\"].concat());
    match multiplexer {
        Some(Multiplexer::Tmux) => wrap(b"\x1bPtmux;\x1b", &bare),
        Some(Multiplexer::Screen) => bare.chunks(SCREEN_PIECE).for_each(|it| wrap(b"\x1bP", it)),
        None => {}
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wraps_for_tmux_and_screen() {
        assert_eq!(sequence("hi", None), b"\x1b]52;c;aGk=\x07");
        let tmux = sequence("hi", Some(Multiplexer::Tmux));
        assert!(tmux.ends_with(b"\x1bPtmux;\x1b\x1b]52;c;aGk=\x07\x1b\\"));
        let long = "x".repeat(200);
        let bare = String::from_utf8(sequence(&long, None)).unwrap();
        let both = String::from_utf8(sequence(&long, Some(Multiplexer::Screen))).unwrap();
        assert_eq!(both.matches("\x1bP").count(), 4);
        let unwrapped = both.replace("\x1bP", "").replace("\x1b\\", "");
        assert_eq!(unwrapped, bare.repeat(2));
    }

    #[test]
    fn the_most_text_fits() {
        assert_eq!(sequence(&"x".repeat(MOST_BYTES), None).len(), 100_000);
    }
}
