//! The list of the user's batch jobs, from which one is chosen.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;

use super::bars::{self, Bars};
use super::console::{Request, View};
use super::dialogs::{Dialogs, Pressed};
use super::keys::Action;
use super::page::{Cell, Page, Scroller, Target, cell, marked_cell, span};
use super::terminal::Key;
use super::theme;
use crate::case::{BatchJob, JobState};
use crate::report::{Secrets, clip, words};

/// A longer list is slow to lay out, and nobody reads it.
const MOST_JOBS: usize = 500;

/// The state of the list. Choosing a job closes it.
pub(super) struct JobList {
    rows: Vec<Vec<Cell>>,
    total: usize,
    dialogs: Dialogs,
    scroller: Scroller,
}

impl JobList {
    /// Takes each job with its id, the latest first.
    pub(super) fn new<'a>(
        jobs: impl ExactSizeIterator<Item = (&'a str, &'a BatchJob)>,
        zone: &TimeZone,
    ) -> Self {
        let secrets = Secrets::of_process();
        Self {
            total: jobs.len(),
            rows: jobs
                .take(MOST_JOBS)
                .map(|(id, job)| row(id, job, zone, &secrets))
                .collect(),
            dialogs: Dialogs::default(),
            scroller: Scroller::default(),
        }
    }

    /// The position of the selected job.
    pub(super) fn selected(&self) -> Option<usize> {
        self.scroller.entry()
    }
}

fn row(id: &str, job: &BatchJob, zone: &TimeZone, secrets: &Secrets) -> Vec<Cell> {
    let mark = match job.state {
        JobState::Pending | JobState::Suspended => theme::WAITING,
        JobState::Running => theme::BUSY,
        JobState::Completed => theme::SUCCESS,
        JobState::Cancelled | JobState::Unknown => theme::UNKNOWN,
        _ => theme::FAILURE,
    };
    let submitted = job
        .submitted
        .as_ref()
        .and_then(|time| time.parse::<Timestamp>().ok());
    let submitted = submitted.map(|time| {
        time.to_zoned_datetime(zone.clone())
            .strftime("%a %H:%M")
            .to_string()
    });
    let details = match (&job.reason, job.state) {
        _ if !job.array.is_empty() => words::tasks(&job.array),
        (Some(reason), JobState::Pending) => reason.clone(),
        _ => job.hosts.clone(),
    };
    vec![
        span(id, theme::STRONG),
        marked_cell(mark, words::job_state(job.state)),
        cell(clip(&secrets.masked(&job.name), 80)),
        cell(submitted.unwrap_or_default()),
        cell(clip(&details, 120)),
    ]
}

impl View for JobList {
    fn draw(&mut self, frame: &mut Buffer) {
        let bars = Bars {
            title: format!("your {}", words::count(self.total, "recent job")),
            status: None,
            tabs: bars::title(match self.total > MOST_JOBS {
                true => format!("The latest {MOST_JOBS} jobs"),
                false => "Jobs, the latest first".into(),
            }),
        };
        let footer = self.dialogs.draw(frame, bars, |frame, area| {
            let mut page = Page::new(Scroller::width_in(area));
            let head = [
                "job",
                "state",
                "name",
                "submitted",
                "nodes, reason or tasks",
            ];
            page.table_of(&head, &self.rows, |index| Some(Target::Entry(index)));
            self.scroller.set(page);
            self.scroller.draw(frame, area)
        });
        if let Some(footer) = footer {
            let hints = [
                (Action::Open, "diagnose"),
                Action::Help.hint(),
                Action::Quit.hint(),
            ];
            bars::draw_footer(frame, footer, &hints);
        }
    }

    fn press(&mut self, key: Key) -> Option<Request> {
        match self.dialogs.press(key) {
            Pressed::Action(Action::Quit) => return Some(Request::Quit),
            Pressed::Action(Action::Open) => return self.selected().map(|_| Request::Close),
            Pressed::Action(Action::Move(step)) => self.scroller.apply(step),
            Pressed::Request(request) => return Some(request),
            _ => {}
        }
        None
    }
}
