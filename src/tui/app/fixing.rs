//! The keys that copy a fix, or start and end work. Whatever would cost the user is asked first.

use super::App;
use crate::case::{Fix, Setting};
use crate::command::{describe, quote};
use crate::report::ticket;
use crate::session::Phase;
use crate::tui::console::Request;
use crate::tui::dialogs::{Dialog, Question, as_typed};
use crate::tui::keys::Action;
use crate::tui::offer::{fix_at, main_fix};
use crate::tui::page::Target;
use crate::tui::panes::Pane;
use crate::tui::theme;

/// A job that has taken this long is worth a question, even if its ranks could not be watched.
const WORTH_ASKING_SECONDS: u64 = 30;

impl App {
    fn ask(&mut self, text: &str, details: Vec<String>, request: Request) {
        self.dialogs.open = Some(Dialog::Question(Question {
            text: text.into(),
            details,
            request,
        }));
    }

    /// The selected fix, or else the verdict's.
    pub(super) fn fix(&self) -> Option<Fix> {
        let report = self.whole.as_deref()?;
        let main = || fix_at(report, main_fix(report)?);
        match self.selected() {
            Some(Target::Evidence { finding: 0, .. }) if self.pane == Pane::Verdict => main(),
            Some(Target::Setting(_)) | None => main(),
            Some(target) => fix_at(report, target),
        }
    }

    fn setting(&self) -> Option<&Setting> {
        let Target::Setting(index) = self.selected()? else {
            return None;
        };
        ticket::shown_node(&self.whole.as_deref()?.case)?
            .settings
            .get(index)
    }

    fn setting_as_typed(&self) -> Option<String> {
        self.setting()
            .map(|setting| format!("{}={}", quote(&setting.name), quote(&setting.value)))
    }

    pub(super) fn copy(&mut self) -> Option<Request> {
        let copied = if self.pane == Pane::Output {
            let line = self
                .subject
                .output()
                .and_then(|output| self.output.line(output));
            line.map(|line| ("the line", line.text.clone()))
        } else {
            let fix = || {
                self.fix()
                    .map(|fix| ("the fix", fix.command.unwrap_or(fix.summary)))
            };
            self.setting_as_typed()
                .map(|text| ("the setting", text))
                .or_else(fix)
        };
        let Some((what, text)) = copied else {
            return self.refuse("There is no fix here to copy.");
        };
        self.dialogs.copy(what, &text)
    }

    pub(super) fn copy_rerun(&mut self) -> Option<Request> {
        match self.fix().and_then(|fix| fix.rerun) {
            Some(rerun) => self.dialogs.copy("your command with the fix", &rerun),
            None => self.refuse("No whole command is known for this fix."),
        }
    }

    fn refuse(&mut self, reason: impl Into<String>) -> Option<Request> {
        self.dialogs.tell(theme::NOTE, reason);
        None
    }

    /// Whether something can be started now. If not, tells why.
    fn may_start(&mut self) -> bool {
        if self.subject.command.is_none() {
            self.refuse("Nothing is ever run from a saved log or report.");
        } else if self.subject.live.is_some() {
            self.refuse(format!(
                "Wait for what is running, or press {} to stop it.",
                Action::Stop.key()
            ));
        }
        self.subject.can_run()
    }

    pub(in crate::tui) fn verify(&mut self) -> Option<Request> {
        if !self.may_start() {
            return None;
        }
        if !self.subject.can_verify() {
            return self
                .refuse("Trials cure a start-up that fails, and this one was not seen to fail.");
        }
        let Some(notice) = self.scheduler_notice.clone() else {
            return Some(Request::Verify);
        };
        self.ask("Start the trials?", vec![notice], Request::Verify);
        None
    }

    pub(super) fn ask_to_rerun(&mut self) {
        if !self.may_start() {
            return;
        }
        let change = self.fix().and_then(|fix| fix.change).unwrap_or_default();
        let with = match self.subject.change.then(&change) {
            all if all.is_empty() => "Nothing is changed.".into(),
            all => format!("With: {}", describe(&all)),
        };
        let details = vec![
            with,
            "It runs to its end and does its work. This is not a short trial.".into(),
        ];
        self.ask(
            "Run your real job again?",
            details,
            Request::Run(Box::new(change)),
        );
    }

    pub(super) fn edit(&mut self) {
        if self.may_start() {
            let from_fix = || as_typed(&self.fix().and_then(|fix| fix.change).unwrap_or_default());
            let text = self.setting_as_typed().unwrap_or_else(from_fix);
            self.dialogs.edit(&text);
        }
    }

    /// Quits or stops: at once, unless the job has something to lose.
    pub(super) fn end(&mut self, request: Request) -> Option<Request> {
        if self.subject.live.is_none() && request == Request::Stop {
            return self.refuse("Nothing is running.");
        }
        let Some(live) = self.subject.running().filter(|live| !live.ending) else {
            return Some(request);
        };
        let long = (live.elapsed + live.queued).as_secs() >= WORTH_ASKING_SECONDS;
        let loss = match live.progress.phase {
            Phase::Running => "Your program is running. Work that it has not saved will be lost.",
            Phase::Queued if long => "The job will lose its place in the queue.",
            Phase::Launching | Phase::Starting if long => {
                "Work that it has not saved will be lost."
            }
            _ => return Some(request),
        };
        let text = if request == Request::Quit {
            "End the job and quit?"
        } else {
            "End the job?"
        };
        self.ask(text, vec![loss.into()], request);
        None
    }
}
