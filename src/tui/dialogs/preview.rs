//! A ticket, a reply or a draft rule, exactly as it would be saved or copied.

use std::path::PathBuf;
use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::prompt::Prompt;
use crate::report::{self, Format, Report};
use crate::tui::bars::{self, Notice, Position};
use crate::tui::keys::{self, Action, Hint};
use crate::tui::page::{Page, Scroller};
use crate::tui::terminal::Key;
use crate::tui::theme::{self, Mark};

/// The formats in the order in which the key offers them, with their names and endings.
const FORMATS: [(Format, &str, &str); 4] = [
    (Format::Text, "text", "txt"),
    (Format::Markdown, "Markdown", "md"),
    (Format::Json, "JSON", "json"),
    (Format::Html, "HTML", "html"),
];

/// A text, and the steps to save it.
#[derive(Default)]
pub(in crate::tui) struct Preview {
    title: String,
    file_name: String,
    text: String,
    /// What the text is made from, if it is a ticket.
    ticket: Option<Ticket>,
    scroller: Scroller,
    saving: Option<Prompt>,
    /// The existing file that the user has been warned of.
    replacing: Option<PathBuf>,
}

struct Ticket {
    report: Rc<Report>,
    /// The position in [`FORMATS`].
    format: usize,
    anonymize: bool,
}

impl Preview {
    fn new(title: &str, file_name: &str, text: String) -> Self {
        Self {
            title: title.into(),
            file_name: file_name.into(),
            text,
            ..Self::default()
        }
    }

    pub(in crate::tui) fn reply(report: &Report) -> Self {
        let title = "Draft of the reply to the user";
        Self::new(title, "mpi-doctor-reply.txt", report.reply())
    }

    pub(in crate::tui) fn draft_rule(rule: &str) -> Self {
        let title = "Draft of a rule: check it before you add it to the site's";
        Self::new(title, "draft-rule.toml", rule.into())
    }

    pub(in crate::tui) fn ticket(report: Rc<Report>, anonymize: bool) -> Self {
        let ticket = Some(Ticket {
            report,
            format: 0,
            anonymize,
        });
        let mut preview = Self {
            ticket,
            ..Self::default()
        };
        preview.change_ticket(|_| ());
        preview
    }

    fn change_ticket(&mut self, change: impl FnOnce(&mut Ticket)) {
        let Some(ticket) = &mut self.ticket else {
            return;
        };
        change(ticket);
        let (format, name, ending) = FORMATS[ticket.format];
        let names = if ticket.anonymize || ticket.report.anonymized {
            "anonymized"
        } else {
            "with real names"
        };
        self.title = format!("Ticket as {name}, {names}, secrets masked");
        self.file_name = format!("mpi-doctor-report.{ending}");
        self.text = ticket.report.render(format, ticket.anonymize);
        self.scroller.invalidate();
    }

    pub(super) fn title(&self) -> &str {
        &self.title
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Acts on a key. Gives the action if it is one for the caller.
    pub(super) fn press(&mut self, key: Key, notice: &mut Option<Notice>) -> Option<Action> {
        if let Some(prompt) = &mut self.saving {
            match prompt.press(key) {
                Some(Action::Accept) => {
                    let (mark, text) = self.save();
                    *notice = Some(Notice(mark, text));
                }
                Some(_) => self.saving = None,
                None => {}
            }
            return None;
        }
        match keys::action(keys::IN_PREVIEW, key)? {
            Action::Move(step) => self.scroller.apply(step),
            Action::Format => {
                self.change_ticket(|ticket| ticket.format = (ticket.format + 1) % FORMATS.len())
            }
            Action::Anonymize => self.change_ticket(|ticket| ticket.anonymize ^= true),
            Action::Save => {
                (self.saving, self.replacing) =
                    (Some(Prompt::new("Save as", &self.file_name)), None)
            }
            other => return Some(other),
        }
        None
    }

    /// Writes the file that the prompt names. The prompt stays unless that worked.
    fn save(&mut self) -> (Mark, String) {
        let name = self.saving.as_ref().map(Prompt::text).unwrap_or_default();
        if name.trim().is_empty() {
            return (theme::WARNING, "Type a name for the file.".into());
        }
        let path = expand_home(name.trim());
        let name = path.display();
        if path.is_file() && self.replacing.replace(path.clone()).as_ref() != Some(&path) {
            let text = format!("{name} exists. Press Enter again to replace it.");
            return (theme::WARNING, text);
        }
        // Writing to a pipe could block, and writing to the terminal would spoil the screen.
        if path.exists() && !path.is_file() {
            let text = format!("Not saved: {name} is not a plain file.");
            return (theme::FAILURE, text);
        }
        if let Some(format @ 1..) = FORMATS.iter().position(|it| it.0 == Format::of_path(&path)) {
            self.change_ticket(|ticket| ticket.format = format);
        }
        if let Err(error) = report::save(&path, &self.text) {
            let text = format!("Not saved: {error}. Try another folder than that of {name}.");
            return (theme::FAILURE, text);
        }
        self.saving = None;
        let path = std::path::absolute(&path).unwrap_or(path);
        (theme::SUCCESS, format!("Saved {}", path.display()))
    }

    pub(super) fn draw(&mut self, frame: &mut Buffer, mut area: Rect) -> Position {
        // With the margin, a text ticket's lines fit a terminal of 80 columns unbroken.
        let width = Scroller::width_in(area) + 1;
        self.scroller.lay_out(width, || {
            let mut page = Page::new(width);
            for line in self.text.lines() {
                let text = line.trim_start_matches(' ');
                let indent = " ".repeat(line.len() - text.len());
                page.hang(indent.into(), |page| page.plain(text));
            }
            page
        });
        if let Some(prompt) = &self.saving {
            let mut page = Page::new(width);
            page.rule();
            prompt.add_to(&mut page);
            bars::draw_at_bottom(frame, &mut area, page);
        }
        self.scroller.draw(frame, area)
    }

    pub(super) fn hints(&self) -> Vec<Hint> {
        use Action::{Accept, Anonymize, Back, Cancel, Copy, Format, Save};
        let actions: &[Action] = match (&self.saving, &self.ticket) {
            (Some(_), _) => return vec![(Accept, "save"), Cancel.hint()],
            (_, Some(_)) => &[Save, Format, Anonymize, Copy, Back],
            _ => &[Copy, Save, Back],
        };
        actions.iter().map(|action| action.hint()).collect()
    }
}

fn expand_home(name: &str) -> PathBuf {
    match name.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => name.into(),
    }
}
