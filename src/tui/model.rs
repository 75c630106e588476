//! What the panes show: a job while it runs, and then its report.

use std::time::Duration;

use super::bars::Notice;
use super::theme;
use crate::case::{Case, CaseKind, Change, Outcome, Output, RankGroup, Trial};
use crate::report::Report;
use crate::session::{Phase, Progress};

/// A job, as far as it is known.
#[derive(Default)]
pub(super) struct Model {
    /// The command as typed, if it is ours to run.
    pub(super) command: Option<String>,
    /// Whether a scheduler runs the job, so that it is never ended or run again from here.
    pub(super) is_batch: bool,
    /// Whether no launch is known that trials could repeat.
    pub(super) lacks_launch: bool,
    /// What the user has changed since the first run.
    pub(super) change: Change,
    /// Present while the job or its trials run.
    pub(super) live: Option<Live>,
    /// The report as shown: without secrets.
    pub(super) report: Option<Report>,
}

/// Work that is going on.
#[derive(Default)]
pub(super) struct Live {
    pub(super) progress: Progress,
    /// The output that the user is reading. In a flood, the lines of `progress` would slide away.
    pub(super) paused: Option<Output>,
    pub(super) queued: Duration,
    /// The time outside the queue.
    pub(super) elapsed: Duration,
    /// Whether the user or a signal has asked for the end.
    pub(super) ending: bool,
}

impl Live {
    /// Counts time towards the present phase.
    pub(super) fn pass(&mut self, time: Duration) {
        match self.progress.phase {
            Phase::Queued => self.queued += time,
            _ => self.elapsed += time,
        }
    }

    /// The time to show, and its step in seconds. Only a short wait is worth waking for each second.
    fn time(&self) -> (Duration, u64) {
        let phase = self.progress.phase;
        let time = match phase {
            Phase::Queued => self.queued,
            _ => self.elapsed,
        };
        let by_minutes = phase == Phase::Running || time.as_secs() >= 60;
        (time, if by_minutes { 60 } else { 1 })
    }

    /// How long the clock still reads the same.
    pub(super) fn until_clock_changes(&self) -> Duration {
        let (time, step) = self.time();
        Duration::from_secs((time.as_secs() / step + 1) * step) - time
    }

    fn clock(&self) -> String {
        match self.time() {
            (time, 60) if time.as_secs() < 60 => "under a minute".into(),
            (time, _) => clock(time),
        }
    }
}

/// A time in whole seconds or, from a minute on, in whole minutes.
pub(super) fn clock(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ 60..3600 => format!("{} min", seconds / 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

impl Model {
    /// The work that is going on, if it is the job itself and not its trials.
    pub(super) fn running(&self) -> Option<&Live> {
        self.live.as_ref().filter(|_| self.report.is_none())
    }

    pub(super) fn output(&self) -> Option<&Output> {
        let reported = self.report.as_ref().map(|report| &report.case.output);
        let live = self.live.as_ref();
        reported.or(live.map(|live| live.paused.as_ref().unwrap_or(&live.progress.output)))
    }

    pub(super) fn ranks(&self) -> &[RankGroup] {
        let run = self.report.as_ref().and_then(|it| it.case.run.as_ref());
        match (run, self.running()) {
            (Some(run), _) if run.unwatched.is_none() => &run.ranks,
            (_, Some(live)) => &live.progress.ranks,
            _ => &[],
        }
    }

    pub(super) fn trials(&self) -> &[Trial] {
        match (&self.live, &self.report) {
            (Some(live), _) => &live.progress.trials,
            (_, Some(report)) => &report.case.trials,
            _ => &[],
        }
    }

    /// Whether the job is ours to run, and nothing runs now.
    pub(super) fn can_run(&self) -> bool {
        self.is_idle() && !self.is_batch
    }

    pub(super) fn is_idle(&self) -> bool {
        self.command.is_some() && self.live.is_none()
    }

    /// Whether trials can start, and have a failed start-up to cure.
    pub(super) fn can_verify(&self) -> bool {
        let failed = |report: &Report| report.diagnosis.outcome.start_up_failed();
        self.is_idle() && !self.lacks_launch && self.report.as_ref().is_some_and(failed)
    }

    /// The command, or else the names of the logs.
    pub(super) fn name(&self) -> String {
        match self.report.as_ref().map(|report| &report.case) {
            Some(case) if !case.command.is_empty() => crate::command::join(&case.command),
            Some(Case {
                batch: Some(job), ..
            }) => format!("job {}, {}", job.id, job.name),
            Some(case) if case.kind == CaseKind::Log => case.output.sources.join(", "),
            _ => self.command.clone().unwrap_or_default(),
        }
    }

    /// The state in a few words, for the header.
    pub(super) fn status(&self) -> Option<Notice> {
        if let Some(live) = &self.live {
            let doing = match live.progress.phase {
                _ if live.ending => "stopping",
                phase if phase < Phase::Stopping && live.progress.stall.is_some() => "stalled",
                Phase::Launching => "launching",
                Phase::Queued => "in the queue",
                Phase::Starting => "starting MPI",
                Phase::Running => "running",
                Phase::Stopping => "ending a hung job",
                Phase::Probing => "diagnosing",
                Phase::Verifying => "trying fixes",
            };
            return Some(Notice(theme::BUSY, format!("{doing}, {}", live.clock())));
        }
        let report = self.report.as_ref()?;
        let (mark, outcome) = match report.diagnosis.outcome {
            _ if report.diagnosis.never_starts() => (theme::FAILURE, "can never start"),
            Outcome::Ok => (theme::SUCCESS, "MPI started"),
            Outcome::InitFailed => (theme::FAILURE, "start-up failed"),
            Outcome::InitHung => (theme::FAILURE, "start-up hung"),
            Outcome::WrongWorld => (theme::FAILURE, "ranks ran alone"),
            Outcome::FailedLater => (theme::FAILURE, "failed after start-up"),
            Outcome::StalledLater => (theme::FAILURE, "stalled after start-up"),
            Outcome::Pending => (theme::WAITING, "in the queue"),
            Outcome::Running => (theme::SUCCESS, "running"),
            Outcome::Unknown if report.case.batch.as_ref().is_some_and(|job| job.failed()) => {
                (theme::FAILURE, "did not succeed")
            }
            Outcome::Unknown => (theme::UNKNOWN, "outcome unknown"),
        };
        Some(Notice(mark, outcome.into()))
    }
}
