//! What each key does on the screen for one job.

use super::App;
use crate::tui::console::Request;
use crate::tui::dialogs::Preview;
use crate::tui::keys::{Action, Move};
use crate::tui::page::Target;
use crate::tui::panes::Pane;
use crate::tui::terminal::Key;
use crate::tui::theme;

const NO_DRAFT: &str =
    "A draft rule comes from a search for an unexplained failure, or from triage.";

impl App {
    pub(super) fn act(&mut self, action: Action, key: Key) -> Option<Request> {
        match action {
            Action::Quit => return self.end(Request::Quit),
            Action::Stop => return self.end(Request::Stop),
            Action::Verify => return self.verify(),
            Action::Copy => return self.copy(),
            Action::CopyRerun => return self.copy_rerun(),
            Action::Back => return self.back(),
            Action::Rerun => self.ask_to_rerun(),
            Action::Edit => self.edit(),
            Action::Open => self.open(),
            Action::Move(step) => self.step(step),
            Action::NextPane | Action::PreviousPane | Action::PaneByNumber => {
                self.switch(action, key)
            }
            Action::Search | Action::NextMatch | Action::PreviousMatch => self.find(action),
            Action::NextError | Action::PreviousError => self.find(action),
            Action::Ticket | Action::Reply | Action::DraftRule => self.preview(action),
            _ => {}
        }
        None
    }

    fn switch(&mut self, action: Action, key: Key) {
        let shown = Pane::shown(&self.model);
        let index = match (action, key) {
            (Action::PaneByNumber, Key::Char(digit)) => digit as usize - '1' as usize,
            (Action::PreviousPane, _) => {
                (self.pane.position(&shown) + shown.len() - 1) % shown.len()
            }
            _ => (self.pane.position(&shown) + 1) % shown.len(),
        };
        self.pane = shown.get(index).copied().unwrap_or(self.pane);
        self.trail.clear();
    }

    /// Goes to a pane, so that going back returns here.
    fn jump(&mut self, pane: Pane) {
        if pane != self.pane {
            self.trail.push(std::mem::replace(&mut self.pane, pane));
        }
    }

    fn back(&mut self) -> Option<Request> {
        if self.nested && self.pane == Pane::Verdict {
            return Some(Request::Close);
        }
        self.pane = self.trail.pop().unwrap_or_default();
        if self.model.running().is_some() {
            self.output.go_to(None);
        }
        None
    }

    fn step(&mut self, step: Move) {
        match (self.pane, self.model.output()) {
            (Pane::Output, Some(output)) => self.output.apply(step, output),
            _ => self.scrollers.entry(self.pane).or_default().apply(step),
        }
    }

    fn open(&mut self) {
        match self.selected() {
            Some(Target::Evidence { line, .. }) => {
                self.output.go_to(Some(line));
                self.jump(Pane::Output);
            }
            Some(Target::Finding(index))
                if self.pane == Pane::Findings && self.unfolded == Some(index) =>
            {
                self.unfolded = None;
            }
            Some(Target::Fix { .. }) if self.pane == Pane::Findings => {}
            Some(target @ (Target::Finding(finding) | Target::Fix { finding, .. })) => {
                (self.unfolded, self.wanted) = (Some(finding), Some(target));
                self.jump(Pane::Findings);
            }
            Some(target @ Target::Trial(_)) if self.pane != Pane::Trials => {
                self.wanted = Some(target);
                self.jump(Pane::Trials);
            }
            Some(Target::Setting(_)) => self.edit(),
            Some(Target::Trial(_) | Target::Entry(_)) | None => {}
        }
    }

    fn find(&mut self, action: Action) {
        self.jump(Pane::Output);
        let Some(output) = self.model.output() else {
            return;
        };
        let forward = matches!(action, Action::NextMatch | Action::NextError);
        self.dialogs.notice = Some(match action {
            Action::NextMatch | Action::PreviousMatch => self.output.next_match(forward, output),
            Action::NextError | Action::PreviousError => self.output.next_error(forward, output),
            _ => return self.dialogs.search(),
        });
    }

    fn preview(&mut self, action: Action) {
        let Some((whole, shown)) = self.whole.as_ref().zip(self.model.report.as_ref()) else {
            let reason = "That needs the verdict, which comes when the job has ended.";
            return self.dialogs.tell(theme::NOTE, reason);
        };
        let preview = match (action, self.draft_rule()) {
            (Action::Ticket, _) => Preview::ticket(whole.clone(), self.anonymize),
            (Action::Reply, _) => Preview::reply(shown),
            (_, Some(rule)) => Preview::draft_rule(rule),
            _ => return self.dialogs.tell(theme::NOTE, NO_DRAFT),
        };
        self.dialogs.preview(preview);
    }

    pub(super) fn draft_rule(&self) -> Option<&str> {
        let search = self.model.report.as_ref()?.case.search.as_ref()?;
        search.draft_rule.as_deref()
    }
}
