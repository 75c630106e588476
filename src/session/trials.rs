//! The trials of a session, with the one allocation that they share.

use tokio_util::sync::CancellationToken;

use super::{Phase, Session, batch_launch};
use crate::case::{Environment, Purpose, Search, Trial, TrialResult};
use crate::command::Plan;
use crate::launch::{self, Allocation};
use crate::report::Report;
use crate::scheduler::Scheduler;
use crate::script;
use crate::trial::{self, Listener};

impl Session {
    /// Whether there is a launch that trials could repeat.
    pub(crate) fn has_launch(&self) -> bool {
        self.last.is_some()
    }

    /// What to tell the user before trials, if they will ask a scheduler for nodes.
    pub(crate) fn scheduler_notice(&self) -> Option<String> {
        let (plan, _) = self.last.as_ref()?;
        (plan.asks_scheduler() || self.batch.is_some()).then(|| "The trials ask the scheduler once for nodes like the job's, for 15 minutes at most.".into())
    }

    /// Tries the fixes of the last run's report, searches if none cures, and diagnoses again.
    pub(crate) async fn verify(
        &mut self,
        mut report: Report,
        cancel: &CancellationToken,
    ) -> Report {
        let secrets = report.secrets();
        let listener = |trying: Option<&str>, trials: &[Trial]| {
            self.progress.send_modify(|progress| {
                progress.phase = Phase::Verifying;
                progress.trying = trying.map(|text| secrets.masked(text));
                progress.trials = trials.to_vec();
            });
        };
        let tried = match self.batch.as_ref().filter(|it| it.client.tries_in_a_job()) {
            Some(batch) => {
                self.try_in_a_job(&batch.client, &mut report.case, cancel, &listener)
                    .await
            }
            None => self.try_fixes(&report, cancel, &listener).await,
        };
        (report.case.trials, report.case.search) =
            tried.unwrap_or_else(|why| (vec![refusal(why)], None));
        Report {
            job_environment: report.job_environment,
            ..Report::new(report.case, &self.knowledge)
        }
    }

    /// An error says why nothing can be tried.
    async fn try_fixes(
        &self,
        report: &Report,
        cancel: &CancellationToken,
        listener: Listener<'_>,
    ) -> Result<(Vec<Trial>, Option<Search>), String> {
        let job = report.case.batch.as_ref();
        if let Some(why) = job.and_then(|job| job.script.as_ref()?.not_replayed.clone()) {
            return Err(why);
        }
        let (plan, observed) = self.last.as_ref().ok_or("the job's launch is not known")?;
        let options = match job {
            Some(job) => Some(script::allocation_options(job, &launch::own_environment())?),
            None => plan
                .asks_scheduler()
                .then(|| plan.allocation_options())
                .transpose()?,
        };
        let allocation = match plan.scheduler().zip(options) {
            Some((scheduler, options)) => {
                listener(Some("to get nodes for the trials"), &[]);
                Some(allocate(scheduler, options, cancel).await?)
            }
            None => None,
        };
        let (mut variables, none) = (
            allocation.as_ref().map(|it| &it.variables),
            Environment::new(),
        );
        let mut plan = plan.clone();
        if let Some(job) = job {
            let granted = variables.ok_or("no scheduler gives nodes for trials")?;
            let environment = script::first_environment(job, &launch::own_environment(), granted);
            let (position, run_main) = (self.launch_position, self.job.run_main);
            plan = batch_launch::launch_in(job, position, environment, run_main).await?;
            // The replay has put them in, and the script may have changed some.
            variables = Some(&none);
        }
        let failure = trial::Failure {
            case: &report.case,
            diagnosis: &report.diagnosis,
            plan: &plan,
            observed,
            knowledge: &self.knowledge,
            patience: self.patience(),
            allocation: variables,
            run_main: self.job.run_main,
        };
        let tried = trial::verify(&failure, cancel, listener).await;
        if let Some(allocation) = allocation {
            allocation.release().await;
        }
        Ok(tried)
    }
}

/// Waits for nodes that a job with these options would get.
async fn allocate(
    scheduler: &Scheduler,
    options: Vec<String>,
    cancel: &CancellationToken,
) -> Result<Allocation, String> {
    let both = scheduler
        .allocator
        .as_ref()
        .zip(scheduler.node_access.as_ref());
    let (allocator, access) = both.ok_or("this scheduler has no command that only allocates")?;
    let mut words = [vec![allocator.command.into()], options].concat();
    let mut here: Plan = launch::plan_here(&[]);
    (access.for_trials)(&mut words, &mut here.environment);
    let granted = cancel
        .run_until_cancelled(Allocation::request(&words, &here))
        .await;
    granted.unwrap_or(Err("cancelled".into()))
}

/// The record of why nothing was tried.
fn refusal(reason: String) -> Trial {
    Trial {
        purpose: Purpose::Control,
        summary: "the launch as it was".into(),
        result: TrialResult::Refused,
        note: reason,
        ..Trial::default()
    }
}
