//! Which keys the footer offers: those that do something here and now, the most useful first.

use super::App;
use crate::case::FixTrial;
use crate::tui::keys::{Action, Hint, Move};
use crate::tui::page::Target;
use crate::tui::panes::Pane;

impl App {
    pub(super) fn hints(&self) -> Vec<Hint> {
        let goes_back = !self.trail.is_empty() || (self.nested && self.pane == Pane::Verdict);
        let first = [
            (goes_back, Action::Back.hint()),
            (
                self.model.live.is_some(),
                match self.model.is_batch && self.model.running().is_some() {
                    true => (Action::Stop, "stop following"),
                    false => Action::Stop.hint(),
                },
            ),
        ];
        let reported = self.whole.is_some();
        let last = [
            (reported, Action::Ticket.hint()),
            (true, Action::NextPane.hint()),
            (
                reported && (self.model.command.is_none() || self.model.is_batch),
                Action::Reply.hint(),
            ),
            (self.model.can_run(), Action::Rerun.hint()),
            (
                self.model.can_run() && self.pane != Pane::Software,
                Action::Edit.hint(),
            ),
            (reported && self.model.can_run(), Action::Reply.hint()),
            (self.draft_rule().is_some(), Action::DraftRule.hint()),
        ];
        let all = first.into_iter().chain(self.hints_of_pane()).chain(last);
        let shown = all.filter_map(|(applies, hint)| applies.then_some(hint));
        shown
            .chain([Action::Help.hint(), Action::Quit.hint()])
            .collect()
    }

    fn hints_of_pane(&self) -> Vec<(bool, Hint)> {
        let model = &self.model;
        match self.pane {
            Pane::Output => vec![
                (
                    model.running().is_some() && !self.output.follows(),
                    Action::Move(Move::Bottom).hint(),
                ),
                (true, Action::Search.hint()),
                (self.output.has_search(), Action::NextMatch.hint()),
                (true, Action::NextError.hint()),
            ],
            Pane::Software => vec![(model.can_run(), Action::Edit.hint())],
            Pane::Verdict | Pane::Findings | Pane::Trials => self.hints_of_fixes(),
            Pane::Devices | Pane::Ranks | Pane::Nodes | Pane::Script => Vec::new(),
        }
    }

    fn hints_of_fixes(&self) -> Vec<(bool, Hint)> {
        let fix = self.fix();
        let untried = self.model.can_verify() && self.model.trials().is_empty();
        let proven = fix.as_ref().is_some_and(|fix| fix.trial == FixTrial::Cured);
        let opens = match self.selected() {
            Some(Target::Evidence { .. }) => "see line",
            Some(Target::Finding(index))
                if self.pane == Pane::Findings && self.unfolded == Some(index) =>
            {
                "fold"
            }
            Some(Target::Finding(_)) => "open",
            _ => "",
        };
        vec![
            (untried, Action::Verify.hint()),
            (fix.is_some(), (Action::Copy, "copy fix")),
            (proven, Action::CopyRerun.hint()),
            (!opens.is_empty(), (Action::Open, opens)),
        ]
    }
}
