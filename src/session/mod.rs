//! One job from launch to verified fix: the steps in order, for the TUI and for `--report` alike.

mod batch;
mod batch_launch;
mod check;
pub(crate) mod recorder;
mod stall_ticket;
pub(crate) mod trial_job;
mod trials;

use std::cell::RefCell;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::case::{Case, CaseKind, Change, Ending, Output, RankGroup, RankState, Trial};
use crate::collect::{self, Collected};
use crate::command::{self, Plan};
use crate::knowledge::Knowledge;
use crate::launch::{
    self, Launch, Launched, Mode, News, Observed, Snapshot, StandIn, Terminal, Transcript, signals,
};
use crate::report::Report;
pub(crate) use batch::{Followed, Submit};
pub(crate) use stall_ticket::{Stall, TicketOptions};

/// What the user asked to run.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    /// The command or, for `check`, the launcher alone.
    pub(crate) command: Vec<OsString>,
    pub(crate) check: bool,
    pub(crate) init_only: bool,
    /// Whether trials may run the program's own code, up to MPI_Init.
    pub(crate) run_main: bool,
    pub(crate) on_success: Probing,
    /// How long start-up may stand still before it is ended.
    pub(crate) timeout: Option<Duration>,
    pub(crate) terminal: Terminal,
    pub(crate) ticket: TicketOptions,
}

/// How far the nodes of a launch that went well are probed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Probing {
    Nothing,
    /// As far as takes no second launch.
    Cheap,
    Full,
}

/// What a session is doing, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    Launching,
    /// Waiting for a scheduler to grant nodes.
    Queued,
    /// Ranks have started, and not all are through MPI_Init.
    Starting,
    /// Start-up is over, and the program does its own work.
    Running,
    /// Ending a job that has hung.
    Stopping,
    Probing,
    Verifying,
}

/// The state of a session, updated at most ten times a second.
#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    pub(crate) phase: Phase,
    pub(crate) ranks: Vec<RankGroup>,
    pub(crate) output: Output,
    pub(crate) stall: Option<Arc<Stall>>,
    pub(crate) batch: Option<Arc<Followed>>,
    /// The trial that is running.
    pub(crate) trying: Option<String>,
    pub(crate) trials: Vec<Trial>,
}

/// A job, and what has been learnt by running it.
pub(crate) struct Session {
    job: Job,
    knowledge: Arc<Knowledge>,
    progress: watch::Sender<Progress>,
    last: Option<(Plan, Observed)>,
    /// The job, if a scheduler runs it and we do not.
    batch: Option<batch::Batch>,
    /// Which of its script's launches `last` is.
    launch_position: Option<usize>,
    transcript: RefCell<Transcript>,
    /// Why some of the job's output could not be written to where it belongs.
    pub(crate) output_error: Option<String>,
    /// How the command ended.
    status: Option<std::process::ExitStatus>,
}

impl Session {
    pub(crate) fn new(job: Job, knowledge: Arc<Knowledge>) -> Self {
        Self {
            job,
            knowledge,
            progress: watch::Sender::default(),
            last: None,
            batch: None,
            launch_position: None,
            transcript: RefCell::default(),
            output_error: None,
            status: None,
        }
    }

    /// What the job printed while the TUI had the terminal.
    pub(crate) fn into_transcript(self) -> Transcript {
        self.transcript.into_inner()
    }

    /// The limit for all that is not the user's own run.
    fn patience(&self) -> Duration {
        self.job.timeout.unwrap_or(launch::DEFAULT_LIMIT)
    }

    /// The job, as the user would type it.
    pub(crate) fn command_line(&self) -> String {
        let words = launch::lossy(&self.job.command);
        if let Some(found) = self.batch_job().filter(|_| words.is_empty()) {
            return format!("job {}", found.id);
        }
        command::join(&if self.job.check {
            check::command_line(&words)
        } else {
            words
        })
    }

    /// A view of the progress of [`Self::run`] and [`Self::verify`].
    pub(crate) fn progress(&self) -> watch::Receiver<Progress> {
        self.progress.subscribe()
    }

    /// Runs the job with a change, which may be empty, then probes and diagnoses.
    ///
    /// Cancelling interrupts the job, and still gives a report. Await it to its end.
    pub(crate) async fn run(
        &mut self,
        change: &Change,
        cancel: &CancellationToken,
    ) -> anyhow::Result<Report> {
        self.progress.send_replace(Progress::default());
        if let Some(mut batch) = self.batch.take() {
            let report = self.run_batch(&mut batch, cancel).await;
            self.batch = Some(batch);
            return Ok(report);
        }
        let words = launch::lossy(&self.job.command);
        let (plan, stand_in) = self.plan(&words, change)?;
        let launch = Launch {
            plan: &plan,
            typed: &self.job.command,
            mode: if self.job.check || self.job.init_only {
                Mode::InitOnly
            } else {
                Mode::Watch
            },
            stand_in: stand_in.as_ref(),
            timeout: self.job.timeout,
            terminal: self.job.terminal,
            transcript: (self.job.terminal == Terminal::Tui).then_some(&self.transcript),
            watchlist: self.knowledge.watchlist(),
        };
        let started = jiff::Timestamp::now();
        let (sender, mut later) = mpsc::unbounded_channel();
        let tell = |news| match news {
            News::Snapshot(snapshot) => self.show(snapshot),
            News::Ending => self.progress.send_modify(|it| it.phase = Phase::Stopping),
            slow => drop(sender.send(slow)),
        };
        let mut probed = None;
        let answer = async {
            while let Some(news) = later.recv().await {
                probed = self
                    .answer(news, &launch, started, cancel)
                    .await
                    .or(probed.take());
            }
            std::future::pending().await
        };
        let mut launched = tokio::select! {
            launched = launch::run(&launch, cancel, &tell) => launched?,
            never = answer => never,
        };
        (launched.probed, self.status) = (probed, launched.status);
        if self.job.on_success == Probing::Nothing && !launched.run.failed() {
            launched.probed = Some(Case::default());
        }
        self.progress.send_modify(|progress| {
            progress.phase = Phase::Probing;
            progress.ranks.clone_from(&launched.run.ranks);
            progress.output.clone_from(&launched.output);
            let stall = progress.stall.take();
            stall
                .filter(|_| launched.run.all_ready() && launched.run.ending != Ending::Hung)
                .inspect(|it| it.withdraw());
        });
        launched.run.changed_with = (!change.is_empty()).then(|| crate::command::describe(change));
        let output_error = launched.output_error.take();
        let (report, last) = self.diagnose(&launch, started, launched, cancel).await;
        (self.last, self.output_error) = (Some(last), output_error);
        Ok(report)
    }

    /// Writes or withdraws a stall's ticket, or probes nodes that are being kept and gives their facts.
    async fn answer(
        &self,
        news: News,
        launch: &Launch<'_>,
        started: jiff::Timestamp,
        cancel: &CancellationToken,
    ) -> Option<Case> {
        match news {
            News::Stalled(launched) => {
                let (report, _) = self.diagnose(launch, started, *launched, cancel).await;
                let stall = Arc::new(Stall::write(report, &self.job.ticket));
                self.progress.send_modify(|it| it.stall = Some(stall));
            }
            News::Resumed => self.progress.send_modify(|progress| {
                progress.stall.take().inspect(|stall| stall.withdraw());
            }),
            News::Over(launched, _hold) => {
                self.progress.send_modify(|it| it.phase = Phase::Probing);
                return Some(
                    self.diagnose(launch, started, *launched, cancel)
                        .await
                        .0
                        .case,
                );
            }
            News::Snapshot(_) | News::Ending => {}
        }
        None
    }

    /// Probes and diagnoses a launch. Also gives what trials need of it.
    async fn diagnose(
        &self,
        launch: &Launch<'_>,
        started: jiff::Timestamp,
        mut launched: Launched,
        cancel: &CancellationToken,
    ) -> (Report, (Plan, Observed)) {
        if self.job.on_success == Probing::Full && !launched.run.still_running {
            launched.nodes.clear();
        }
        // Ctrl-C was meant for the job. After a scheduler's signal there is no time for probes.
        let interrupted = cancel.is_cancelled() && signals::passed_on().is_none();
        let cancel = if interrupted {
            &CancellationToken::new()
        } else {
            cancel
        };
        let collected = collect::case(
            launch.plan,
            launch.stand_in,
            launched,
            self.patience(),
            cancel,
        );
        let Collected {
            mut case,
            plan,
            observed,
        } = collected.await;
        let words = launch::lossy(&self.job.command);
        (case.kind, case.command) = match self.job.check {
            true => (CaseKind::Check, check::command_line(&words)),
            false => (CaseKind::Job, words),
        };
        case.started = Some(format!("{started:.0}"));
        let mut job_environment = plan.rank_environment();
        job_environment.extend(observed.own_settings.clone());
        let report = Report {
            job_environment,
            ..Report::new(case, &self.knowledge)
        };
        (report, (plan, observed))
    }

    /// What to launch, and what stands in for its programs.
    fn plan(&self, words: &[String], change: &Change) -> anyhow::Result<(Plan, Option<StandIn>)> {
        if self.job.check {
            return check::plan(words, change).map(|(plan, stand_in)| (plan, Some(stand_in)));
        }
        let plan = launch::plan_here(words).changed(change);
        let first = plan.words().into_iter().next().unwrap_or_default();
        anyhow::ensure!(
            !crate::scheduler::submits(&plan.words()),
            "{first} only submits a job: put `mpi-doctor --report --` before the launcher in the job \
             script, or run `mpi-doctor explain` on the job's output"
        );
        let stand_in = match self.job.init_only {
            true => StandIn::for_init_only(&plan),
            false => Ok(None),
        };
        let stand_in = stand_in
            .map_err(|reason| anyhow::anyhow!("--init-only cannot stop this job: {reason}"))?;
        Ok((plan, stand_in))
    }

    fn show(
        &self,
        Snapshot {
            queued,
            ranks,
            output,
        }: Snapshot,
    ) {
        let all_are = |state| ranks.iter().all(|group| group.state == state);
        let phase = match () {
            () if queued => Phase::Queued,
            () if all_are(RankState::NotStarted) => Phase::Launching,
            () if all_are(RankState::Ready) => Phase::Running,
            () => Phase::Starting,
        };
        self.progress.send_modify(|progress| {
            if progress.phase < Phase::Stopping {
                progress.phase = phase;
            }
            (progress.ranks, progress.output) = (ranks, output);
        });
    }
}
