//! Styles and marks, as data. Every state has a mark or a word, so colour only ever adds to it.
//!
//! No background is set, and the colours are ones that show on both light and dark.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};

pub(super) const PLAIN: Style = Style::new();
pub(super) const STRONG: Style = PLAIN.add_modifier(Modifier::BOLD);
pub(super) const QUIET: Style = PLAIN.add_modifier(Modifier::DIM);
pub(super) const PICKED: Style = PLAIN.add_modifier(Modifier::REVERSED);
pub(super) const ACCENT: Style = PLAIN.fg(Color::Indexed(33));
pub(super) const HEADING: Style = ACCENT.add_modifier(Modifier::BOLD);
pub(super) const GOOD: Style = PLAIN.fg(Color::Green);
pub(super) const RISKY: Style = PLAIN.fg(Color::Indexed(166));
pub(super) const BAD: Style = PLAIN.fg(Color::Red);

/// A sign of one column, and its style.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Mark {
    pub(super) sign: char,
    pub(super) style: Style,
}

impl Mark {
    pub(super) const fn new(sign: char, style: Style) -> Self {
        Self { sign, style }
    }
}

pub(super) const SUCCESS: Mark = Mark::new('✓', GOOD);
pub(super) const FAILURE: Mark = Mark::new('✗', BAD);
pub(super) const WARNING: Mark = Mark::new('!', RISKY);
pub(super) const UNKNOWN: Mark = Mark::new('?', RISKY);
pub(super) const NOTE: Mark = Mark::new('·', PLAIN);
pub(super) const BUSY: Mark = Mark::new('●', ACCENT);
pub(super) const WAITING: Mark = Mark::new('○', QUIET);
/// Stands before what is selected.
pub(super) const CURSOR: Mark = Mark::new('▸', HEADING);

/// What stands for our own signs in a locale without UTF-8. All else becomes `?`.
const ASCII: &[(&str, char)] = &[
    ("✓┌┐└┘├", '+'),
    ("✗×", 'x'),
    ("·", '.'),
    ("●", '*'),
    ("○", 'o'),
    ("▸", '>'),
    ("■", '#'),
    ("─–—", '-'),
    ("│", '|'),
    ("…", '~'),
    ("↑", '^'),
    ("↓", 'v'),
    ("‘’", '\''),
    ("“”", '"'),
];

/// What the terminal can show.
#[derive(Clone, Copy, Debug)]
pub(super) struct Theme {
    pub(super) colour: bool,
    pub(super) unicode: bool,
}

impl Theme {
    /// Follows `NO_COLOR`, `TERM` and the locale.
    pub(super) fn detect() -> Self {
        let value = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(value);
        let locale = locale.unwrap_or_default().to_lowercase().replace('-', "");
        let monochrome = value("TERM").is_some_and(|term| term.starts_with("vt"));
        Self {
            colour: value("NO_COLOR").is_none() && !monochrome,
            unicode: locale.contains("utf8"),
        }
    }

    /// Takes out of a finished frame what the terminal cannot show, or would obey.
    pub(super) fn adapt(self, frame: &mut Buffer) {
        for cell in &mut frame.content {
            if !self.colour {
                cell.set_fg(Color::Reset);
            }
            let symbol = cell.symbol();
            if symbol.contains(char::is_control) || !(self.unicode || symbol.is_ascii()) {
                let known = ASCII.iter().find(|(signs, _)| signs.contains(symbol));
                cell.set_char(known.map_or('?', |&(_, plain)| plain));
            }
        }
    }
}
