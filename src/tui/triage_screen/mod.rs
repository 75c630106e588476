//! The triage screen: from the causes to one cause's jobs, to one job, and back.

mod causes;
mod group;

use ratatui::buffer::Buffer;

use super::app::App;
use super::bars::{self, Bars, Notice};
use super::console::{Request, View};
use super::dialogs::{Dialogs, Pressed, Preview};
use super::keys::{Action, Hint};
use super::page::Scroller;
use super::terminal::Key;
use super::theme;
use crate::knowledge::Knowledge;
use crate::report::{Report, words};
use crate::triage::{self, Group, Input, Triage};

/// The state of the triage screen.
pub(super) struct TriageScreen<'a> {
    triage: &'a Triage,
    knowledge: &'a Knowledge,
    anonymize: bool,
    dialogs: Dialogs,
    causes: Scroller,
    /// The group whose jobs are listed, and the list.
    opened: Option<(&'a Group, Scroller)>,
    /// The job that is open, above all else.
    case: Option<App>,
}

impl<'a> TriageScreen<'a> {
    pub(super) fn new(triage: &'a Triage, knowledge: &'a Knowledge, anonymize: bool) -> Self {
        Self {
            triage,
            knowledge,
            anonymize,
            dialogs: Dialogs::default(),
            causes: Scroller::default(),
            opened: None,
            case: None,
        }
    }

    /// The open group, or else the selected one.
    fn group(&self) -> Option<&'a Group> {
        let opened = self.opened.as_ref().map(|(group, _)| *group);
        opened.or_else(|| self.triage.groups.get(self.causes.entry()?))
    }

    /// The selected job, or else the group's first.
    fn input(&self) -> Option<&'a Input> {
        let selected = self.opened.as_ref().and_then(|(_, list)| list.entry());
        self.group()?.inputs.get(selected.unwrap_or(0))
    }

    fn load(&mut self) -> Option<Report> {
        let input = self.input()?;
        let loaded = triage::load(&input.source, self.knowledge);
        if let Err(error) = &loaded {
            let text = format!("Cannot read {}: {error:#}", input.name);
            self.dialogs.tell(theme::FAILURE, text);
        }
        loaded.ok()
    }

    fn act(&mut self, action: Action) -> Option<Request> {
        match (action, &mut self.opened) {
            (Action::Quit, _) => return Some(Request::Quit),
            (Action::Move(step), Some((_, list))) => list.apply(step),
            (Action::Move(step), None) => self.causes.apply(step),
            (Action::Back | Action::PreviousPane, _) => self.opened = None,
            (Action::Open | Action::NextPane, None) => {
                self.opened = Some((self.group()?, Scroller::default()));
            }
            (Action::Open | Action::NextPane, Some(_)) => {
                self.case = Some(App::for_report(self.load()?, self.anonymize).nested());
            }
            (Action::Reply, _) => {
                let report = self.load()?.shareable(self.anonymize);
                self.dialogs.preview(Preview::reply(&report));
            }
            (Action::DraftRule, _) => match &self.group()?.draft_rule {
                Some(rule) => self.dialogs.preview(Preview::draft_rule(rule)),
                None => self
                    .dialogs
                    .tell(theme::NOTE, "Only an unexplained failure has a draft rule."),
            },
            (Action::Copy, _) => {
                return self.dialogs.copy("the fix", self.group()?.fix.as_deref()?);
            }
            _ => {}
        }
        None
    }

    fn hints(&self) -> Vec<Hint> {
        let mut hints = Vec::from_iter(self.opened.as_ref().map(|_| Action::Back.hint()));
        if let Some(group) = self.group() {
            let opens = self.opened.as_ref().map_or("list jobs", |_| "open job");
            hints.extend([(Action::Open, opens), Action::Reply.hint()]);
            hints.extend(group.draft_rule.as_ref().map(|_| Action::DraftRule.hint()));
            hints.extend(group.fix.as_ref().map(|_| (Action::Copy, "copy fix")));
        }
        hints.extend([Action::Help.hint(), Action::Quit.hint()]);
        hints
    }

    fn bars(&self) -> Bars {
        let unreadable = self.triage.unreadable.len();
        Bars {
            title: format!("triage of {}", words::count(self.triage.total, "job")),
            status: (unreadable > 0)
                .then(|| Notice(theme::WARNING, format!("{unreadable} unreadable"))),
            tabs: bars::title(match &self.opened {
                Some((group, _)) => format!("Causes ▸ {}", group.id),
                None => "Causes, the most frequent first".into(),
            }),
        }
    }
}

impl View for TriageScreen<'_> {
    fn draw(&mut self, frame: &mut Buffer) {
        if let Some(case) = &mut self.case {
            return case.draw(frame);
        }
        let bars = self.bars();
        let footer = self.dialogs.draw(frame, bars, |frame, area| {
            let Some((group, list)) = &mut self.opened else {
                return causes::draw(frame, area, self.triage, &mut self.causes);
            };
            let width = Scroller::width_in(area);
            list.lay_out(width, || group::page(group, width));
            list.draw(frame, area)
        });
        if let Some(footer) = footer {
            bars::draw_footer(frame, footer, &self.hints());
        }
    }

    fn press(&mut self, key: Key) -> Option<Request> {
        if let Some(case) = &mut self.case {
            let request = case.press(key);
            self.case.take_if(|_| request == Some(Request::Close));
            return request;
        }
        match self.dialogs.press(key) {
            Pressed::Action(action) => self.act(action),
            Pressed::Request(request) => Some(request),
            Pressed::Handled | Pressed::Search(_) => None,
        }
    }
}
