//! The screen for one job: which pane shows, and how news of the job changes it.

mod actions;
mod fixing;
mod hints;

use std::collections::BTreeMap;
use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::bars::{self, Bars, Position};
use super::console::{Request, View};
use super::dialogs::{Dialog, Dialogs, Pressed};
use super::model::{Live, Model};
use super::page::{Scroller, Target};
use super::panes::output::OutputView;
use super::panes::{Layout, Pane};
use super::terminal::Key;
use super::theme;
use crate::case::{Change, Finding};
use crate::report::Report;
use crate::session::{Phase, Progress};

/// The state of the screen. It runs nothing: it only asks.
#[derive(Default)]
pub(super) struct App {
    pub(super) model: Model,
    pub(super) dialogs: Dialogs,
    /// What to tell the user before trials.
    pub(super) scheduler_notice: Option<String>,
    /// The report with nothing masked, since a copied fix must work.
    whole: Option<Rc<Report>>,
    anonymize: bool,
    /// Whether going back from the verdict leaves this screen for the one that opened it.
    nested: bool,
    pane: Pane,
    /// The panes that jumps were made from.
    trail: Vec<Pane>,
    scrollers: BTreeMap<Pane, Scroller>,
    output: OutputView,
    unfolded: Option<usize>,
    /// What to select when the pane is next drawn.
    wanted: Option<Target>,
}

impl App {
    /// For a job that is ours to run.
    pub(super) fn for_job(command: String, anonymize: bool) -> Self {
        let model = Model {
            command: Some(command),
            ..Model::default()
        };
        Self {
            model,
            anonymize,
            ..Self::default()
        }
    }

    /// For a report from which nothing may be run.
    pub(super) fn for_report(report: Report, anonymize: bool) -> Self {
        let mut app = Self {
            anonymize,
            ..Self::default()
        };
        app.show(Rc::new(report));
        app
    }

    /// This screen as one that another has opened.
    pub(super) fn nested(self) -> Self {
        Self {
            nested: true,
            ..self
        }
    }

    pub(super) fn begin_run(&mut self, change: Change) {
        self.model.change = change;
        self.model.live = Some(Live::default());
        (self.model.report, self.whole) = (None, None);
        self.output = OutputView::default();
        self.start_at(Pane::Verdict);
    }

    pub(super) fn begin_trials(&mut self) {
        let progress = Progress {
            phase: Phase::Verifying,
            ..Progress::default()
        };
        self.model.live = Some(Live {
            progress,
            ..Live::default()
        });
        self.start_at(Pane::Trials);
    }

    pub(super) fn update(&mut self, progress: Progress) {
        if let Some(live) = &mut self.model.live {
            let earlier = std::mem::replace(&mut live.progress, progress).output;
            if !self.output.follows() {
                live.paused.get_or_insert(earlier);
            }
        }
    }

    /// Shows the report of a run.
    pub(super) fn show(&mut self, report: Rc<Report>) {
        self.take(report);
        let report = self.model.report.as_ref();
        let cause = report.and_then(|report| report.diagnosis.root_cause());
        self.output.go_to(cause.and_then(Finding::first_line));
        self.start_at(Pane::Verdict);
    }

    /// Shows the report that trials have sharpened.
    pub(super) fn show_verified(&mut self, report: Rc<Report>) {
        let cured = report.case.trials.iter().any(|trial| trial.cured);
        let stopped = self.model.live.as_ref().is_some_and(|live| live.ending);
        self.take(report);
        let (mark, text) = match (cured, stopped) {
            (true, _) if self.pane == Pane::Trials => return self.start_at(Pane::Verdict),
            (true, _) => (theme::SUCCESS, "A trial cured it. The verdict has the fix."),
            (_, true) => (theme::NOTE, "The trials were stopped."),
            _ => (theme::WARNING, "No trial cured it."),
        };
        self.dialogs.tell(mark, text);
    }

    fn take(&mut self, report: Rc<Report>) {
        self.model.report = Some(report.shareable(self.anonymize));
        self.model.live = None;
        self.whole = Some(report);
        self.scrollers.clear();
        self.unfolded = Some(0);
        // A question about ending the job has lost its point.
        let is_question = |dialog: &mut Dialog| matches!(dialog, Dialog::Question(_));
        self.dialogs.open.take_if(is_question);
    }

    fn start_at(&mut self, pane: Pane) {
        self.pane = pane;
        self.trail.clear();
        self.scrollers.clear();
    }

    /// What is selected in the pane that shows.
    fn selected(&self) -> Option<Target> {
        self.scrollers.get(&self.pane)?.target()
    }

    fn bars(&self, width: usize) -> Bars {
        let shown = Pane::shown(&self.model);
        let titles: Vec<_> = shown.iter().map(|pane| pane.title(&self.model)).collect();
        Bars {
            title: self.model.name(),
            status: self.model.status(),
            tabs: bars::tabs(&titles, self.pane.position(&shown), width),
        }
    }

    fn draw_pane(&mut self, frame: &mut Buffer, area: Rect) -> Position {
        if let (Pane::Output, Some(output)) = (self.pane, self.model.output()) {
            let live = self.model.running().is_some();
            return self.output.draw(frame, area, output, live);
        }
        let layout = Layout {
            width: Scroller::width_in(area),
            height: area.height.into(),
            selected: self.selected(),
            unfolded: self.unfolded,
        };
        let scroller = self.scrollers.entry(self.pane).or_default();
        scroller.set(self.pane.page(&self.model, layout));
        if let Some(target) = self.wanted.take() {
            scroller.select_and_raise(target);
        }
        scroller.draw(frame, area)
    }
}

impl View for App {
    fn draw(&mut self, frame: &mut Buffer) {
        if let Some(live) = self.model.live.as_mut().filter(|_| self.output.follows()) {
            live.paused = None;
        }
        let bars = self.bars(frame.area.width.into());
        let mut dialogs = std::mem::take(&mut self.dialogs);
        let footer = dialogs.draw(frame, bars, |frame, area| self.draw_pane(frame, area));
        self.dialogs = dialogs;
        if let Some(footer) = footer {
            bars::draw_footer(frame, footer, &self.hints());
        }
    }

    fn press(&mut self, key: Key) -> Option<Request> {
        match self.dialogs.press(key) {
            Pressed::Handled => None,
            Pressed::Request(request) => Some(request),
            Pressed::Action(action) => self.act(action, key),
            Pressed::Search(query) => {
                self.dialogs.notice = self.output.search(&query, self.model.output()?);
                None
            }
        }
    }
}
