//! Bytes from the terminal to keys.
//!
//! Crossterm's reader is not used: it needs a thread, which a low process limit refuses, and it
//! spins when the terminal vanishes.

/// One key press.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::tui) enum Key {
    Char(char),
    Ctrl(char),
    /// A character of pasted text, which must never act as a command.
    Pasted(char),
    Enter,
    Esc,
    Tab,
    BackTab,
    Backspace,
    Delete,
    Up,
    Down,
    Left,
    Right,
    Home,
    End,
    PageUp,
    PageDown,
}

const ESCAPE: u8 = 0x1b;
/// No key's sequence is longer.
const LONGEST: usize = 32;

/// Collects bytes, which may end anywhere in a key's sequence.
#[derive(Default)]
pub(super) struct Decoder {
    bytes: Vec<u8>,
    pasting: bool,
}

impl Decoder {
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    /// The next whole key.
    pub(super) fn next(&mut self) -> Option<Key> {
        loop {
            let (length, key) = self.decode()?;
            self.bytes.drain(..length);
            match (key, self.pasting) {
                (Some(key), false) => return Some(key),
                (Some(Key::Char(c)), true) => return Some(Key::Pasted(c)),
                (Some(Key::Enter | Key::Tab), true) => return Some(Key::Pasted(' ')),
                _ => {}
            }
        }
    }

    /// Whether the start of a sequence waits for its end.
    pub(super) fn is_waiting(&self) -> bool {
        !self.bytes.is_empty()
    }

    /// Stops waiting. An escape that nothing followed was the Esc key.
    pub(super) fn give_up(&mut self) -> Option<Key> {
        self.pasting = false;
        (std::mem::take(&mut self.bytes) == [ESCAPE]).then_some(Key::Esc)
    }

    /// The length of the first sequence, and its key if it is one. `None` if it is unfinished.
    fn decode(&mut self) -> Option<(usize, Option<Key>)> {
        let key = match self.bytes.as_slice() {
            [] | [ESCAPE] => return None,
            [ESCAPE, b'[' | b'O', ..] => return self.sequence(),
            [ESCAPE, ..] => Key::Esc,
            [b'\r' | b'\n', ..] => Key::Enter,
            [b'\t', ..] => Key::Tab,
            [0x08 | 0x7f, ..] => Key::Backspace,
            [control @ ..0x20, ..] => Key::Ctrl(char::from(control + 0x60)),
            bytes => return character(bytes),
        };
        Some((1, Some(key)))
    }

    fn sequence(&mut self) -> Option<(usize, Option<Key>)> {
        let body = &self.bytes[2..];
        let Some(end) = body.iter().position(|byte| !(0x20..0x40).contains(byte)) else {
            return (body.len() > LONGEST).then_some((self.bytes.len(), None));
        };
        let number = body[..end].split(|&byte| byte == b';').next();
        let key = match (number.unwrap_or_default(), body[end]) {
            (_, b'A') => Some(Key::Up),
            (_, b'B') => Some(Key::Down),
            (_, b'C') => Some(Key::Right),
            (_, b'D') => Some(Key::Left),
            (_, b'Z') => Some(Key::BackTab),
            (_, b'H') | (b"1" | b"7", b'~') => Some(Key::Home),
            (_, b'F') | (b"4" | b"8", b'~') => Some(Key::End),
            (b"3", b'~') => Some(Key::Delete),
            (b"5", b'~') => Some(Key::PageUp),
            (b"6", b'~') => Some(Key::PageDown),
            (mark @ (b"200" | b"201"), b'~') => {
                self.pasting = mark == b"200";
                None
            }
            // A control character breaks the sequence off, and counts for itself.
            (_, ..0x20) => return Some((2 + end, None)),
            _ => None,
        };
        Some((3 + end, key))
    }
}

fn character(bytes: &[u8]) -> Option<(usize, Option<Key>)> {
    let start = &bytes[..bytes.len().min(4)];
    match start.utf8_chunks().next()?.valid().chars().next() {
        Some(c) => Some((c.len_utf8(), (!c.is_control()).then_some(Key::Char(c)))),
        None => Some((str::from_utf8(start).err()?.error_len()?, None)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<Key> {
        let mut decoder = Decoder::default();
        let mut keys = Vec::new();
        for piece in pieces {
            decoder.feed(piece);
            keys.extend(std::iter::from_fn(|| decoder.next()));
        }
        keys.extend(decoder.give_up());
        keys
    }

    #[test]
    fn reads_the_usual_keys() {
        use Key::*;
        let typed = "é\x03\x1b[A\x1bOB\x1b[1;5C\x1b[6~\x1b[15~\x1b[Z\r\x1b\x1b";
        let wanted = [
            Char('é'),
            Ctrl('c'),
            Up,
            Down,
            Right,
            PageDown,
            BackTab,
            Enter,
            Esc,
            Esc,
        ];
        assert_eq!(keys([typed.as_bytes()]), wanted);
    }

    #[test]
    fn pasted_text_is_no_command() {
        let wanted = [Key::Pasted('r'), Key::Pasted(' '), Key::Char('q')];
        assert_eq!(keys([&b"\x1b[200~r\n\x1b[201~q"[..]]), wanted);
    }

    #[test]
    fn keys_do_not_depend_on_where_reads_end() {
        let alphabet = b"\x1b\x1b[[O0125;~Aq\x03\xc3\xa9\xe2\x82\xff";
        let bytes = proptest::collection::vec(proptest::sample::select(&alphabet[..]), 0..24);
        crate::property::check(2000, bytes, |bytes| {
            assert_eq!(keys(bytes.chunks(1)), keys([&bytes[..]]), "{bytes:?}");
        });
    }
}
