//! Runs a scheduler's commands, with a limit on their time.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::bail;

use crate::case::Environment;
use crate::command;
use crate::launch;
use crate::scheduler::{self, Batch, JobId, Question, Record, Refusal, Selection};

/// A busy controller may take ten seconds to answer.
pub(super) const LIMIT: Duration = Duration::from_secs(15);

/// The way to one scheduler.
#[derive(Clone)]
pub(crate) struct Client {
    pub(super) batch: &'static Batch,
    environment: Environment,
}

/// A question that got no answer.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Failure {
    pub(super) refusal: Option<Refusal>,
    /// The command's name, and what it said.
    message: String,
}

impl Client {
    pub(super) fn new(batch: &'static Batch, mut environment: Environment) -> Self {
        (batch.prepare)(&mut environment);
        Self { batch, environment }
    }

    /// The scheduler whose commands are on the path.
    pub(crate) fn here() -> anyhow::Result<Self> {
        let environment = launch::own_environment();
        let on_path = |name| command::resolve(name, &environment, Path::new(".")).is_some();
        let present = scheduler::ALL.iter();
        let present: Vec<_> = present
            .filter(|it| it.submit_commands.iter().any(on_path))
            .collect();
        if let Some(batch) = present.iter().find_map(|it| it.batch.as_ref()) {
            return Ok(Self::new(batch, environment));
        }
        let known = scheduler::ALL.iter().filter_map(|it| it.batch.as_ref());
        let known = known.map(|it| it.title).collect::<Vec<_>>().join(" or ");
        let here = match present.first() {
            Some(other) => format!("the scheduler here is {}", other.name),
            None => "its commands are not on PATH".into(),
        };
        bail!(
            "only jobs of {known} can be looked up, and {here}. \
             `mpi-doctor explain FILE` reads any job's output"
        )
    }

    /// Reads an id as the user typed it.
    pub(crate) fn parse_id(&self, text: &str) -> anyhow::Result<JobId> {
        let Some(id) = (self.batch.parse_id)(text.trim()) else {
            let text = crate::command::quote(text);
            bail!(
                "{text} is not the id of a {} job, such as 1234 or 1234_7. \
                 `mpi-doctor explain FILE` reads a job's output",
                self.batch.title
            );
        };
        Ok(id)
    }

    pub(super) async fn ask<T>(
        &self,
        question: Question<T>,
        limit: Duration,
    ) -> Result<T, Failure> {
        let name = question.words.first().cloned().unwrap_or_default();
        let failure = |refusal, what: String| Failure {
            refusal,
            message: format!("{name} {what}"),
        };
        tracing::debug!("asking: {}", command::join(&question.words));
        let command = launch::detached_command(&question.words, &[], &self.environment);
        let mut command = tokio::process::Command::from(command);
        let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let output = match tokio::time::timeout(limit, output).await {
            Ok(Ok(output)) => output,
            Ok(Err(error)) => return Err(failure(None, format!("cannot be run: {error}"))),
            Err(_) => {
                let what = format!("gave no answer in {} s", limit.as_secs());
                return Err(failure(Some(Refusal::Unreachable), what));
            }
        };
        if output.status.success() {
            return Ok((question.read)(&String::from_utf8_lossy(&output.stdout)));
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let what = match said.lines().rfind(|line| !line.trim().is_empty()) {
            Some(line) => format!("said: {}", line.trim().replace(char::is_control, "?")),
            None => format!("ended with {}", output.status),
        };
        Err(failure((self.batch.refusal)(&said), what))
    }

    /// A job's records in the queue. There are none if the queue does not know it.
    pub(super) async fn queued(&self, id: &JobId) -> Result<Vec<Record>, Failure> {
        match self.ask((self.batch.queued_job)(id), LIMIT).await {
            Err(failure) if failure.refusal == Some(Refusal::UnknownJob) => Ok(Vec::new()),
            answer => answer,
        }
    }

    /// Asks accounting, in the newest form that it understands.
    pub(super) async fn recorded(
        &self,
        selection: &Selection,
        limit: Duration,
    ) -> Result<Vec<Record>, Failure> {
        let mut answer = Ok(Vec::new());
        for question in (self.batch.recorded_jobs)(selection) {
            answer = self.ask(question, limit).await;
            if !matches!(&answer, Err(it) if it.refusal == Some(Refusal::UnknownForm)) {
                break;
            }
        }
        answer
    }

    /// Such as `Slurm's controller does not answer (squeue said: ...)`.
    pub(super) fn of_queue(&self, failure: &Failure) -> String {
        let title = self.batch.title;
        match failure.refusal {
            Some(Refusal::Unreachable) => {
                format!("{title}'s controller does not answer ({failure})")
            }
            _ => format!("{title}'s controller could not be asked ({failure})"),
        }
    }
}

impl Failure {
    /// Such as `accounting is off`.
    pub(super) fn of_accounting(&self) -> String {
        match self.refusal {
            Some(Refusal::AccountingOff) => "accounting is off on this cluster".into(),
            Some(Refusal::Unreachable) => format!("accounting does not answer ({self})"),
            _ => format!("accounting could not be asked ({self})"),
        }
    }
}
