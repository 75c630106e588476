//! Key bindings, as data. The footer and the help are drawn from these tables.

use super::terminal::Key::{self, Char, Ctrl};

/// What a key asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Move(Move),
    NextPane,
    PreviousPane,
    PaneByNumber,
    Open,
    Back,
    Search,
    NextMatch,
    PreviousMatch,
    NextError,
    PreviousError,
    Copy,
    CopyRerun,
    Verify,
    Stop,
    Rerun,
    Edit,
    Ticket,
    Reply,
    DraftRule,
    Format,
    Anonymize,
    Save,
    Help,
    Quit,
    Interrupt,
    Suspend,
    Redraw,
    Yes,
    No,
    Accept,
    Cancel,
}

/// A way to move through a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Move {
    Down,
    Up,
    PageDown,
    PageUp,
    HalfDown,
    HalfUp,
    Top,
    Bottom,
}

impl Move {
    /// How many rows this goes down, where `height` rows show at once.
    pub(super) fn rows(self, height: usize) -> isize {
        let page = height.saturating_sub(1).max(1) as isize;
        match self {
            Self::Down => 1,
            Self::Up => -1,
            Self::PageDown => page,
            Self::PageUp => -page,
            Self::HalfDown => (page + 1) / 2,
            Self::HalfUp => -(page + 1) / 2,
            Self::Top => isize::MIN,
            Self::Bottom => isize::MAX,
        }
    }
}

/// An action and its keys.
pub(super) struct Binding {
    pub(super) action: Action,
    /// The footer shows the first.
    pub(super) keys: &'static [Key],
    /// For the footer.
    pub(super) label: &'static str,
    pub(super) help: &'static str,
}

/// Bindings under one heading of the help.
pub(super) struct Table {
    pub(super) title: &'static str,
    pub(super) bindings: &'static [Binding],
}

macro_rules! table {
    ($title:literal: $($action:expr, $keys:expr, $label:literal, $help:literal;)*) => {
        Table {
            title: $title,
            bindings: &[$(Binding { action: $action, keys: &$keys, label: $label, help: $help }),*],
        }
    };
}

const DIGITS: [Key; 9] = [
    Char('1'),
    Char('2'),
    Char('3'),
    Char('4'),
    Char('5'),
    Char('6'),
    Char('7'),
    Char('8'),
    Char('9'),
];

const FIXES: Table = table! { "Fix it":
    Action::Verify, [Char('t'), Char('v')], "try fixes", "Try the fixes in short trials, up to MPI_Init";
    Action::Stop, [Char('x')], "stop", "Stop the job or the trials, and stay";
    Action::Copy, [Char('c')], "copy", "Copy the fix, or what is selected";
    Action::CopyRerun, [Char('C')], "copy command", "Copy your whole command with the fix";
    Action::Rerun, [Char('r')], "run again", "Run the real job again, with the fix";
    Action::Edit, [Char('m')], "edit setting", "Modify a setting, and run the real job again";
};

const SHARING: Table = table! { "Ask for help, or give it":
    Action::Ticket, [Char('s'), Ctrl('s')], "save", "Preview a ticket, then save it";
    Action::Reply, [Char('d')], "draft reply", "Draft the reply to the user";
    Action::DraftRule, [Char('D')], "draft rule", "Draft a rule for an unexplained failure";
};

const MOVING: Table = table! { "Move":
    Action::NextPane, [Key::Tab, Key::Right, Char('l')], "panes", "Next pane";
    Action::PreviousPane, [Key::BackTab, Key::Left, Char('h')], "panes", "Previous pane";
    Action::PaneByNumber, DIGITS, "pane", "That pane";
    Action::Open, [Key::Enter], "open", "Open what is selected; from evidence, go to its line";
    Action::Back, [Key::Esc, Key::Backspace], "back", "Back";
    Action::Move(Move::Down), [Key::Down, Char('j')], "down", "Down";
    Action::Move(Move::Up), [Key::Up, Char('k')], "up", "Up";
    Action::Move(Move::PageDown), [Key::PageDown, Char(' '), Ctrl('f')], "page", "A page down";
    Action::Move(Move::PageUp), [Key::PageUp, Char('b'), Ctrl('b')], "page", "A page up";
    Action::Move(Move::HalfDown), [Ctrl('d')], "down", "Half a page down";
    Action::Move(Move::HalfUp), [Ctrl('u')], "up", "Half a page up";
    Action::Move(Move::Top), [Char('g'), Key::Home], "top", "To the top";
    Action::Move(Move::Bottom), [Char('G'), Key::End], "follow", "To the end, and follow live output";
};

const SEARCHING: Table = table! { "Search the output":
    Action::Search, [Char('/')], "search", "Search; capitals make case matter";
    Action::NextMatch, [Char('n')], "next match", "Next match";
    Action::PreviousMatch, [Char('N')], "previous", "Previous match";
    Action::NextError, [Char('e')], "next error", "Next error or warning";
    Action::PreviousError, [Char('E')], "previous error", "Previous error or warning";
};

const GENERAL: Table = table! { "Anywhere":
    Action::Help, [Char('?')], "help", "This help";
    Action::Quit, [Char('q')], "quit", "Quit; the verdict stays on the terminal";
    Action::Interrupt, [Ctrl('c')], "quit", "End the job and quit, without asking";
    Action::Suspend, [Ctrl('z')], "suspend", "Suspend, until fg";
    Action::Redraw, [Ctrl('l')], "redraw", "Draw the screen again";
};

const PREVIEW: Table = table! { "In a preview":
    Action::Save, [Char('s'), Key::Enter, Ctrl('s')], "save", "Save to a file";
    Action::Format, [Char('f')], "format", "Text, Markdown, JSON or HTML";
    Action::Anonymize, [Char('a')], "anonymize", "Replace user names, hosts, addresses and home paths";
};

const ANSWERS: Table = table! { "In a question":
    Action::Yes, [Char('y'), Char('Y')], "yes", "Yes";
    Action::No, [Char('n'), Char('N'), Char('q'), Key::Esc], "no", "No";
};

const ENTRY: Table = table! { "While typing":
    Action::Accept, [Key::Enter], "accept", "Accept";
    Action::Cancel, [Key::Esc], "cancel", "Cancel";
};

/// The tables in force in each mode. The first that has a key decides.
pub(super) const IN_PANES: &[Table] = &[FIXES, SHARING, MOVING, SEARCHING, GENERAL];
pub(super) const IN_PREVIEW: &[Table] = &[PREVIEW, FIXES, MOVING, GENERAL];
pub(super) const IN_QUESTION: &[Table] = &[ANSWERS];
pub(super) const IN_PROMPT: &[Table] = &[ENTRY];
pub(super) const ANYWHERE: &[Table] = &[GENERAL];
/// The tables that the help lists.
pub(super) const IN_HELP: &[Table] = &[FIXES, SHARING, PREVIEW, SEARCHING, GENERAL, MOVING];

fn bindings(tables: &[Table]) -> impl Iterator<Item = &'static Binding> {
    tables.iter().flat_map(|table| table.bindings)
}

/// What a key does.
pub(super) fn action(tables: &[Table], key: Key) -> Option<Action> {
    let binding = bindings(tables).find(|binding| binding.keys.contains(&key));
    binding.map(|binding| binding.action)
}

impl Action {
    fn binding(self) -> Option<&'static Binding> {
        let mut all = [IN_HELP, IN_QUESTION, IN_PROMPT]
            .into_iter()
            .flat_map(bindings);
        all.find(|binding| binding.action == self)
    }

    /// The name of its first key.
    pub(super) fn key(self) -> String {
        let first = self.binding().and_then(|binding| binding.keys.first());
        first.map(|&key| name(key)).unwrap_or_default()
    }

    /// Its entry in the footer.
    pub(super) fn hint(self) -> Hint {
        (self, self.binding().map_or("", |binding| binding.label))
    }
}

/// An action in the footer, with its label.
pub(super) type Hint = (Action, &'static str);

impl Binding {
    /// The names of all its keys.
    pub(super) fn key_names(&self) -> String {
        let names: Vec<_> = self.keys.iter().map(|&key| name(key)).collect();
        match (self.action, names.as_slice()) {
            (Action::PaneByNumber, [first, .., last]) => format!("{first}-{last}"),
            _ => names.join(" "),
        }
    }
}

fn name(key: Key) -> String {
    match key {
        Char(' ') => "Space".into(),
        Char(c) => c.into(),
        Ctrl(c) => format!("Ctrl-{c}"),
        Key::BackTab => "Shift-Tab".into(),
        Key::PageUp => "PgUp".into(),
        Key::PageDown => "PgDn".into(),
        named => format!("{named:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_has_two_meanings_in_the_panes() {
        for binding in bindings(IN_PANES) {
            for &key in binding.keys {
                assert_eq!(action(IN_PANES, key), Some(binding.action), "{key:?}");
            }
        }
    }

    #[test]
    fn the_manual_lists_every_binding() {
        let manual = include_str!("../../docs/tui.md");
        for binding in bindings(IN_HELP) {
            let key = format!("`{}", binding.action.key());
            assert!(manual.contains(&key), "docs/tui.md lacks {key}`");
        }
    }
}
