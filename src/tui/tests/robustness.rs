//! Any size, any keys, any text.

use proptest::collection::vec;
use proptest::sample::select;
use proptest::strategy::Strategy;
use ratatui::style::Color;

use super::*;
use crate::case::Texts;
use crate::knowledge::Knowledge;
use crate::tui::triage_screen::TriageScreen;

/// Each pane, then each dialog. No file is ever saved.
const TOUR: [&str; 16] = [
    "1",
    "2",
    "3",
    "4",
    "5",
    "6",
    "7",
    "8",
    "?",
    "\x1b1s",
    "s",
    "\x1b\x1bd",
    "\x1bm",
    "\x1br",
    "\x1b/",
    "a\n",
];

/// The report with every free text made longer by `extra`.
fn report_with(extra: &str) -> Report {
    let mut report = verified();
    report.visit("", &mut |_, text| text.push_str(extra));
    report
}

#[test]
fn text_from_a_job_cannot_steer_the_terminal() {
    let is_active = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
    let mut screen = ended(report_with("\x1b]0;x\x07\u{9b}2J\r\u{202e}")).sized(150, 80);
    for keys in TOUR {
        let shown = screen.after(keys);
        assert!(!shown.contains(is_active), "{shown:?}");
    }
    assert!(screen.after("1").contains(r"\x1b]0;x"));
    assert!(matches!(screen.keys("c"), Some(Request::Copy(text)) if !text.contains(is_active)));
}

#[test]
fn plain_terminals_get_the_same_screen_in_ascii() {
    let mut screen = ended(verified());
    for keys in TOUR {
        screen.keys(keys);
        let (mut full, mut plain) = (screen.frame(), screen.frame());
        FULL.adapt(&mut full);
        Theme {
            colour: false,
            unicode: false,
        }
        .adapt(&mut plain);
        assert!(text(&plain).is_ascii());
        assert!(plain.content.iter().all(|cell| cell.fg == Color::Reset));
        assert!(full.content.iter().all(|cell| cell.bg == Color::Reset));
        let unknown = |frame| text(frame).matches('?').count();
        let shown = text(&plain);
        assert_eq!(unknown(&plain), unknown(&full), "no stand-in:\n{shown}");
    }
}

/// Presses keys at random while resizing. The view must still answer afterwards.
fn press_at_random<V: View>(start: impl Fn() -> Screen<V>) {
    use Key::*;
    // Without the keys for previews, which could save files.
    let letters = "12345678jkgG bnNeE/?cCtxrmyé界=".chars().map(Char);
    let named = [
        Enter,
        Enter,
        Esc,
        Esc,
        Esc,
        Tab,
        BackTab,
        Left,
        Home,
        Backspace,
        Delete,
        Ctrl('w'),
        Ctrl('d'),
    ];
    let keys: Vec<_> = letters.chain(named).collect();
    let size = select(vec![4, 14, 50, 160_u16]).prop_flat_map(|most| (1..most, 1..most.min(30)));
    crate::property::check(3, vec((size, select(keys)), 150..250), |steps| {
        let mut screen = start();
        for ((width, height), key) in steps {
            screen = screen.sized(width, height);
            screen.press(key);
        }
        let help = screen.sized(80, 24).after("\x1b?");
        assert!(help.contains("Try the fixes"));
    });
}

#[test]
fn any_keys_at_any_size() {
    press_at_random(|| ended(report_with("界e\u{301}\t🙂")));
    press_at_random(|| running(Phase::Starting));
    press_at_random(|| running(Phase::Launching));
    press_at_random(|| Screen::new(App::for_report(Report::default(), false)));
    let knowledge = Knowledge::default();
    for triage in [triage(), Triage::default()] {
        press_at_random(|| Screen::new(TriageScreen::new(&triage, &knowledge, false)));
    }
}

#[test]
fn every_screen_at_the_smallest_sizes() {
    for (width, height) in [(1, 1), (2, 1), (1, 30), (3, 3), (7, 5), (200, 1), (20, 10)] {
        let mut screen = ended(verified()).sized(width, height);
        for keys in TOUR {
            assert_eq!(screen.after(keys).lines().count(), usize::from(height));
        }
    }
    assert_eq!(ended(report()).sized(1, 1).after(""), "✗\n");
}
