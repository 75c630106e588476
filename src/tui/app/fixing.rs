//! The keys that copy a fix, or start and end work. Whatever would cost the user is asked first.

use super::App;
use crate::case::{Fix, Setting};
use crate::command::{describe, quote};
use crate::report::ticket;
use crate::session::Phase;
use crate::tui::console::Request;
use crate::tui::dialogs::{Dialog, Question, as_typed};
use crate::tui::fixes::{fix_at, main_fix};
use crate::tui::keys::Action;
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
        let node = ticket::shown_node(&self.whole.as_deref()?.case)?;
        node.settings.get(index)
    }

    fn setting_as_typed(&self) -> Option<String> {
        self.setting()
            .map(|setting| format!("{}={}", quote(&setting.name), quote(&setting.value)))
    }

    pub(super) fn copy(&mut self) -> Option<Request> {
        if self.pane == Pane::Output {
            if let Some(line) = self.model.output().and_then(|it| self.output.line(it)) {
                return self.dialogs.copy("the line", &line.text);
            }
        } else if let Some(setting) = self.setting_as_typed() {
            return self.dialogs.copy("the setting", &setting);
        } else if let Some(fix) = self.fix() {
            let text = fix.command.unwrap_or(fix.summary);
            return self.dialogs.copy("the fix", &text);
        }
        self.refuse("There is no fix here to copy.")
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
        if self.model.command.is_none() {
            self.refuse("Nothing is ever run from a saved log or report.");
        } else if self.model.live.is_some() {
            self.refuse(format!(
                "Wait for what is running, or press {} to stop it.",
                Action::Stop.key()
            ));
        }
        self.model.is_idle()
    }

    /// As `may_start`, for the user's real job.
    fn may_rerun(&mut self) -> bool {
        if self.model.is_batch {
            self.refuse("A batch job is never submitted again from here. Copy the fix, and submit it yourself.");
            return false;
        }
        self.may_start()
    }

    pub(in crate::tui) fn verify(&mut self) -> Option<Request> {
        if !self.may_start() {
            return None;
        }
        if self.model.lacks_launch {
            return self.refuse("No launch of this job is known that trials could repeat.");
        }
        if !self.model.can_verify() {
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
        if !self.may_rerun() {
            return;
        }
        let change = self.fix().and_then(|fix| fix.change).unwrap_or_default();
        let with = match self.model.change.then(&change) {
            all if all.is_empty() => "Nothing is changed.".into(),
            all => format!("With: {}", describe(&all)),
        };
        let details = vec![
            with,
            "It runs to its end and does its work. This is not a short trial.".into(),
        ];
        let request = Request::Run(Box::new(change));
        self.ask("Run your real job again?", details, request);
    }

    pub(super) fn edit(&mut self) {
        if self.may_rerun() {
            let from_fix = || as_typed(&self.fix().and_then(|fix| fix.change).unwrap_or_default());
            let text = self.setting_as_typed().unwrap_or_else(from_fix);
            self.dialogs.edit(&text);
        }
    }

    /// Quits or stops: at once, unless the job has something to lose.
    pub(super) fn end(&mut self, request: Request) -> Option<Request> {
        if self.model.live.is_none() && request == Request::Stop {
            return self.refuse("Nothing is running.");
        }
        let ends_with_us = self.model.running().filter(|_| !self.model.is_batch);
        let Some(live) = ends_with_us.filter(|live| !live.ending) else {
            return Some(request);
        };
        let long = (live.elapsed + live.queued).as_secs() >= WORTH_ASKING_SECONDS;
        let loss = match live.progress.phase {
            Phase::Running => "Your program is running. Work that it has not saved will be lost.",
            Phase::Queued if long => "The job will lose its place in the queue.",
            // Ranks that are not seen may be at work.
            Phase::Launching | Phase::Starting if long => {
                "Work that it has not saved will be lost."
            }
            _ => return Some(request),
        };
        let text = match request {
            Request::Quit => "End the job and quit?",
            _ => "End the job?",
        };
        self.ask(text, vec![loss.into()], request);
        None
    }
}
