//! Proves a fix by trying it, and searches for one when no rule knows the failure.
//!
//! A trial loads the user's program, starts MPI in its place, makes a first exchange, and ends.

mod evidence;
mod fixes;
mod judge;
mod layers;
mod proof;
mod relevance;
mod rerun;
mod runner;
mod search;
mod suspects;
mod transports;

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::case::{Case, Diagnosis, Environment, Search, Trial};
use crate::command::Plan;
use crate::knowledge::Knowledge;
use crate::launch::Observed;
use runner::Runner;

/// The failed launch that trials vary.
pub(crate) struct Failure<'a> {
    pub(crate) case: &'a Case,
    pub(crate) diagnosis: &'a Diagnosis,
    pub(crate) plan: &'a Plan,
    pub(crate) observed: &'a Observed,
    pub(crate) knowledge: &'a Knowledge,
    /// How long start-up may go without progress.
    pub(crate) patience: Duration,
    /// The variables of the allocation that was made for the trials, if one was.
    pub(crate) allocation: Option<&'a Environment>,
    /// Whether the user lets trials run the program's own code, up to MPI_Init.
    pub(crate) run_main: bool,
}

/// Is told of the trial that is running, and of those that are over.
pub(crate) type Listener<'a> = &'a dyn Fn(Option<&str>, &[Trial]);

/// The ranks and nodes of the launch as it was, if it fails again.
pub(crate) async fn observe(failure: &Failure<'_>, cancel: &CancellationToken) -> Option<Case> {
    let mut runner = Runner::new(failure, cancel, &|_, _| {});
    let control = proof::failure_repeats(&mut runner).await?;
    runner.probe(control).await
}

/// Tries the rules' fixes, narrowest first, and then searches. Stops at the first proven cure.
pub(crate) async fn verify(
    failure: &Failure<'_>,
    cancel: &CancellationToken,
    listener: Listener<'_>,
) -> (Vec<Trial>, Option<Search>) {
    let mut runner = Runner::new(failure, cancel, listener);
    if let Some(control) = proof::failure_repeats(&mut runner).await {
        fixes::try_all(&mut runner, &failure.diagnosis.findings).await;
        // Of a job that ended unwatched, only a trial's nodes can be probed.
        if failure.case.run.is_none()
            && let Some(probed) = runner.diagnose(control).await
        {
            fixes::try_all(&mut runner, &probed.findings).await;
        }
        if runner.is_open() && !relevance::is_beyond_search(failure) {
            search::run(&mut runner).await;
        }
    }
    let search = Some(runner.search).filter(|search| *search != Search::default());
    (runner.trials, search)
}
