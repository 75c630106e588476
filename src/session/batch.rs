//! A batch job: submit it or look it up, follow it, and diagnose it. It is never ended from here.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Phase, Progress, Session};
use crate::batch::{self, Client, Follower, Found, Submission, Submitted, Waiting};
use crate::case::{BatchJob, Case, CaseKind, Finding, JobState};
use crate::launch::{self, Terminal};
use crate::log;
use crate::report::Report;
use crate::scheduler::JobId;

/// The batch job that a session is about.
pub(super) struct Batch {
    pub(super) client: Client,
    found: Found,
    /// Whether it is followed to its end, and not just shown as it is now.
    follows: bool,
    /// Whether its script is left unreplayed and its ranks unvisited, so that no code of its owner runs.
    read_only: bool,
}

/// A batch job while it is followed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Followed {
    pub(crate) job: BatchJob,
    /// Why it waits.
    pub(crate) cause: Option<Finding>,
}

/// What came of a submit command.
pub(crate) enum Submit {
    Job(JobId, Box<Waiting>),
    Refused(Box<Report>),
    Nothing,
}

impl Session {
    /// Runs the user's submit command. A job that it made is then to be given to [`Self::follow`].
    pub(crate) async fn submit(
        &mut self,
        submission: &Submission,
        cancel: &CancellationToken,
    ) -> anyhow::Result<Submit> {
        anyhow::ensure!(
            !self.job.init_only,
            "--init-only cannot stop a job that is submitted: put `mpi-doctor --init-only --` before \
             the launcher in the job's script"
        );
        let keeps_stdout = self.job.terminal != Terminal::Report;
        Ok(match submission.run(keeps_stdout, cancel).await? {
            Submitted::Job(id, waiting) => Submit::Job(id, waiting.into()),
            Submitted::Nothing => Submit::Nothing,
            Submitted::Refused(run, messages) => {
                let case = Case {
                    kind: CaseKind::Job,
                    command: launch::lossy(&self.job.command),
                    output: log::read_text("stderr", &messages, self.knowledge.watchlist()),
                    run: Some(*run),
                    ..Case::default()
                };
                Submit::Refused(Box::new(Report::new(case, &self.knowledge)))
            }
        })
    }

    /// Makes this a session that follows a job to its end.
    pub(crate) fn follow(&mut self, client: Client, found: Found) {
        let follows = true;
        self.batch = Some(Batch {
            client,
            found,
            follows,
            read_only: false,
        });
    }

    /// Makes this a session that shows a job as it is now.
    pub(crate) fn look_at(&mut self, client: Client, found: Found, read_only: bool) {
        let follows = false;
        self.batch = Some(Batch {
            client,
            found,
            follows,
            read_only,
        });
    }

    /// The batch job, as it was last seen.
    pub(crate) fn batch_job(&self) -> Option<&Found> {
        self.batch.as_ref().map(|batch| &batch.found)
    }

    /// Cancelling stops the following, and gives the job as it was last seen.
    pub(super) async fn run_batch(
        &mut self,
        batch: &mut Batch,
        cancel: &CancellationToken,
    ) -> Report {
        if batch.follows {
            cancel.run_until_cancelled(self.follow_to_end(batch)).await;
        }
        self.progress
            .send_modify(|progress| progress.phase = Phase::Probing);
        let mut job = batch.found.job().clone();
        let (output, unread) = batch::read_output(&mut job, self.knowledge.watchlist());
        job.gaps.extend(unread);
        let mut case = Case {
            command: launch::lossy(&self.job.command),
            output,
            ..Case::of_batch(job)
        };
        if !batch.read_only {
            self.last = self
                .add_launch(&mut case, batch.found.record(), cancel)
                .await;
        }
        let launch = self.last.as_ref().map(|(plan, _)| plan.rank_environment());
        Report {
            job_environment: launch.unwrap_or_default(),
            ..Report::new(case, &self.knowledge)
        }
    }

    /// Returns when the job has ended, or can never start.
    async fn follow_to_end(&self, batch: &mut Batch) {
        let shows_output = self.job.terminal == Terminal::Tui;
        let watchlist = shows_output.then(|| self.knowledge.watchlist());
        let mut follower = Follower::new(&batch.client, &mut batch.found, watchlist);
        let mut followed = Arc::new(Followed::default());
        while !follower.is_over() {
            let job = follower.found().at_work();
            let pending = job.state == JobState::Pending;
            if job != followed.job {
                let report =
                    pending.then(|| Report::new(Case::of_batch(job.clone()), &self.knowledge));
                if report
                    .as_ref()
                    .is_some_and(|it| it.diagnosis.never_starts())
                {
                    return;
                }
                let cause = report.and_then(|it| it.diagnosis.root_cause().cloned());
                followed = Arc::new(Followed { job, cause });
            }
            self.progress.send_replace(Progress {
                phase: if pending {
                    Phase::Queued
                } else {
                    Phase::Running
                },
                output: follower.output(),
                batch: Some(followed.clone()),
                ..Progress::default()
            });
            follower.next().await;
        }
    }
}
