//! The modal dialogs: help, a preview, a prompt or a question.

mod edit;
mod help;
mod preview;
mod prompt;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::bars::{self, Bars, Notice, Position};
use super::console::Request;
use super::keys::{self, Action, Hint};
use super::page::{Page, Scroller};
use super::terminal::{Key, clipboard};
use super::theme;
use crate::report::terminal_safe;
pub(super) use edit::as_typed;
pub(super) use preview::Preview;
use prompt::Prompt;

/// One dialog.
pub(super) enum Dialog {
    Help(Scroller),
    Preview(Box<Preview>),
    Search(Prompt),
    Edit(Prompt),
    Question(Question),
}

/// Something that is done only after a yes.
pub(super) struct Question {
    pub(super) text: String,
    pub(super) details: Vec<String>,
    pub(super) request: Request,
}

/// What became of a key.
pub(super) enum Pressed {
    /// A dialog used it, or it means nothing.
    Handled,
    Action(Action),
    Request(Request),
    Search(String),
}

/// The open dialog, and the notice that shows until the next key.
#[derive(Default)]
pub(super) struct Dialogs {
    pub(super) open: Option<Dialog>,
    pub(super) notice: Option<Notice>,
}

impl Dialogs {
    pub(super) fn search(&mut self) {
        self.open = Some(Dialog::Search(Prompt::new("Search", "")));
    }

    pub(super) fn edit(&mut self, setting: &str) {
        self.open = Some(Dialog::Edit(Prompt::new("Setting", setting)));
    }

    pub(super) fn preview(&mut self, preview: Preview) {
        self.open = Some(Dialog::Preview(Box::new(preview)));
    }

    pub(super) fn tell(&mut self, mark: theme::Mark, text: impl Into<String>) {
        self.notice = Some(Notice(mark, text.into()));
    }

    /// Asks for text to be copied, unless only a part would arrive.
    pub(super) fn copy(&mut self, what: &str, text: &str) -> Option<Request> {
        // What is pasted into a shell must not steer it.
        let lines: Vec<_> = text.lines().map(terminal_safe).collect();
        let text = lines.join("\n");
        if text.len() > clipboard::MOST_BYTES {
            let reason = "Too long for a terminal's clipboard. Save it to a file instead.";
            self.tell(theme::WARNING, reason);
            return None;
        }
        let done = format!("Copied {what}, if your terminal allows that (OSC 52).");
        self.tell(theme::SUCCESS, done);
        Some(Request::Copy(text))
    }

    /// Gives a key to the open dialog. Without one, tells what it asks of the panes.
    pub(super) fn press(&mut self, key: Key) -> Pressed {
        self.notice = None;
        match keys::action(keys::ANYWHERE, key) {
            Some(Action::Interrupt) => return Pressed::Request(Request::Quit),
            Some(Action::Suspend) => return Pressed::Request(Request::Suspend),
            Some(Action::Redraw) => return Pressed::Request(Request::Redraw),
            _ => {}
        }
        let Some(dialog) = self.open.take() else {
            return match keys::action(keys::IN_PANES, key) {
                Some(Action::Help) => self.keep(Dialog::Help(Scroller::default())),
                Some(action) => Pressed::Action(action),
                None => Pressed::Handled,
            };
        };
        match dialog {
            Dialog::Help(scroller) => self.press_in_help(scroller, key),
            Dialog::Preview(preview) => self.press_in_preview(preview, key),
            Dialog::Search(mut prompt) => match prompt.press(key) {
                Some(Action::Accept) => Pressed::Search(prompt.text()),
                Some(_) => Pressed::Handled,
                None => self.keep(Dialog::Search(prompt)),
            },
            Dialog::Edit(prompt) => self.press_in_edit(prompt, key),
            Dialog::Question(question) => match keys::action(keys::IN_QUESTION, key) {
                Some(Action::Yes) => Pressed::Request(question.request),
                Some(_) => Pressed::Handled,
                None => self.keep(Dialog::Question(question)),
            },
        }
    }

    fn keep(&mut self, dialog: Dialog) -> Pressed {
        self.open = Some(dialog);
        Pressed::Handled
    }

    fn press_in_help(&mut self, mut scroller: Scroller, key: Key) -> Pressed {
        match keys::action(keys::IN_PANES, key) {
            Some(Action::Back | Action::Quit | Action::Help | Action::Open) => {
                return Pressed::Handled;
            }
            Some(Action::Move(step)) => scroller.apply(step),
            _ => {}
        }
        self.keep(Dialog::Help(scroller))
    }

    fn press_in_preview(&mut self, mut preview: Box<Preview>, key: Key) -> Pressed {
        let mut request = None;
        match preview.press(key, &mut self.notice) {
            Some(Action::Back | Action::Quit) => return Pressed::Handled,
            Some(Action::Copy) => request = self.copy("it", preview.text()),
            _ => {}
        }
        self.open = Some(Dialog::Preview(preview));
        request.map_or(Pressed::Handled, Pressed::Request)
    }

    fn press_in_edit(&mut self, mut prompt: Prompt, key: Key) -> Pressed {
        match prompt.press(key) {
            Some(Action::Accept) => match edit::parse(&prompt.text()) {
                Ok(change) => return Pressed::Request(Request::Run(Box::new(change))),
                Err(problem) => self.tell(theme::FAILURE, problem),
            },
            Some(_) => return Pressed::Handled,
            None => {}
        }
        self.keep(Dialog::Edit(prompt))
    }

    /// Draws the bars, and within it the pane, the open dialog or both. Gives the footer's row,
    /// unless the dialog has filled it.
    pub(super) fn draw(
        &mut self,
        frame: &mut Buffer,
        mut bars: Bars,
        pane: impl FnOnce(&mut Buffer, Rect) -> Position,
    ) -> Option<Rect> {
        let notice = self.notice.as_ref();
        let Some(dialog) = &mut self.open else {
            return Some(bars.draw(frame, notice, pane));
        };
        match dialog {
            Dialog::Help(_) => bars.tabs = bars::title("Keys"),
            Dialog::Preview(preview) => bars.tabs = bars::title(preview.title()),
            _ => {}
        }
        let footer = bars.draw(frame, notice, |frame, area| dialog.draw(frame, area, pane));
        bars::draw_footer(frame, footer, &dialog.hints());
        None
    }
}

impl Dialog {
    fn draw(
        &mut self,
        frame: &mut Buffer,
        mut area: Rect,
        pane: impl FnOnce(&mut Buffer, Rect) -> Position,
    ) -> Position {
        let mut page = Page::new(Scroller::width_in(area));
        match self {
            Self::Help(scroller) => {
                scroller.set(help::page(page.width()));
                return scroller.draw(frame, area);
            }
            Self::Preview(preview) => return preview.draw(frame, area),
            Self::Search(prompt) => prompt.add_to(&mut page),
            Self::Edit(prompt) => {
                page.rule();
                prompt.add_to(&mut page);
                page.quiet(edit::ADVICE);
                page.note(theme::WARNING, edit::WARNING);
            }
            Self::Question(question) => {
                page.rule();
                page.marked(theme::UNKNOWN, &question.text, theme::STRONG);
                page.indented(|page| page.texts(&question.details, theme::PLAIN));
            }
        }
        bars::draw_at_bottom(frame, &mut area, page);
        pane(frame, area)
    }

    fn hints(&self) -> Vec<Hint> {
        match self {
            Self::Help(_) => vec![
                Action::Back.hint(),
                Action::Move(keys::Move::PageDown).hint(),
            ],
            Self::Preview(preview) => preview.hints(),
            Self::Search(_) => vec![(Action::Accept, "search"), Action::Cancel.hint()],
            Self::Edit(_) => vec![(Action::Accept, "run the real job"), Action::Cancel.hint()],
            Self::Question(_) => vec![Action::Yes.hint(), Action::No.hint()],
        }
    }
}
