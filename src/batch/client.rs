//! Runs a scheduler's commands, with a limit on their time.

use std::io::Read;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::bail;

use crate::case::Environment;
use crate::command;
use crate::launch;
use crate::scheduler::{
    self, Batch, Detail, JobId, Question, Record, Refusal, Scheduler, Selection,
};

/// A busy controller may take ten seconds to answer.
pub(super) const LIMIT: Duration = Duration::from_secs(15);

/// The way to one scheduler.
#[derive(Clone)]
pub(crate) struct Client {
    pub(super) batch: &'static Batch,
    pub(super) environment: Environment,
}

/// A question that got no answer.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Failure {
    pub(super) refusal: Option<Refusal>,
    /// The command's name, and what it said.
    message: String,
}

/// Whether a command's file is this scheduler's. Others have a `qsub` too.
///
/// A site may have wrapped it, so the command that lists jobs counts as well.
pub(super) fn is_its_command(
    scheduler: &Scheduler,
    file: &Path,
    environment: &Environment,
) -> bool {
    let Some(batch) = &scheduler.batch else {
        return false;
    };
    let has_mark = |file: &Path| {
        let mut bytes = Vec::new();
        let _ = std::fs::File::open(file).and_then(|it| it.take(32 << 20).read_to_end(&mut bytes));
        let has = |mark: &str| memchr::memmem::find(&bytes, mark.as_bytes()).is_some();
        batch.marks.iter().any(has)
    };
    let lister = || {
        let name = (batch.queued_jobs)(0, None).words.into_iter().next()?;
        let beside = Some(file.with_file_name(&name)).filter(|it| it.is_file());
        beside.or_else(|| command::resolve(&name, environment, Path::new(".")))
    };
    batch.marks.iter().next().is_none()
        || has_mark(file)
        || lister().is_some_and(|it| has_mark(&it))
}

impl Client {
    pub(super) fn new(batch: &'static Batch, mut environment: Environment) -> Self {
        (batch.prepare)(&mut environment);
        Self { batch, environment }
    }

    /// The scheduler whose commands are on the path. Of several, the first with such ids that answers.
    pub(crate) fn here(id: Option<&str>) -> anyhow::Result<Self> {
        let environment = launch::own_environment();
        let is_here = |it: &&&Scheduler| {
            let name = it.submit_commands.iter().next().unwrap_or_default();
            command::resolve(name, &environment, Path::new("."))
                .is_some_and(|file| is_its_command(it, &file, &environment))
        };
        let present = scheduler::ALL.iter().filter(is_here);
        let reads_id = |it: &Batch| id.is_none_or(|id| (it.parse_id)(id.trim()).is_some());
        let mut batches: Vec<_> = present.filter_map(|it| it.batch.as_ref()).collect();
        if batches.iter().any(|it| reads_id(it)) {
            batches.retain(|it| reads_id(it));
        }
        let clients = batches.into_iter();
        let mut clients: Vec<_> = clients
            .map(|it| Self::new(it, environment.clone()))
            .collect();
        if clients.len() > 1 {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_all().build()?;
            let answers = |it: &Self| runtime.block_on(it.answers());
            let at = clients.iter().position(answers).unwrap_or(0);
            clients.swap(0, at);
        }
        if let Some(client) = clients.into_iter().next() {
            return Ok(client);
        }
        let known: Vec<_> = scheduler::ALL.iter().map(|it| it.title).collect();
        bail!(
            "only jobs of {} can be looked up, and the commands of none of them are on PATH. \
             `mpi-doctor explain FILE` reads any job's output",
            known.join(", ")
        )
    }

    async fn answers(&self) -> bool {
        let question = (self.batch.queued_jobs)(super::own_uid(), None);
        let failure = self.ask(question, LIMIT).await.err();
        failure.is_none_or(|it| it.refusal == Some(Refusal::UnknownJob))
    }

    /// Reads an id as the user typed it.
    pub(crate) fn parse_id(&self, text: &str) -> anyhow::Result<JobId> {
        let Some(id) = (self.batch.parse_id)(text.trim()) else {
            let text = crate::command::quote(text);
            bail!(
                "{text} is not the id of a {} job, such as {}. \
                 `mpi-doctor explain FILE` reads a job's output",
                self.batch.title,
                self.batch.example_ids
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
        // Some say "no" with their status as well as in their answer.
        let has_answered =
            self.batch.access.is_some() && output.stderr.is_empty() && !output.stdout.is_empty();
        if output.status.success() || has_answered {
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
        let records = match self.ask((self.batch.queued_job)(id), LIMIT).await {
            Err(failure) if failure.refusal == Some(Refusal::UnknownJob) => Vec::new(),
            answer => answer?,
        };
        Ok(self.refine(records, self.batch.details).await)
    }

    /// Records with the answers to further questions. One that gets none leaves them as they are.
    pub(super) async fn refine(&self, mut records: Vec<Record>, details: &[Detail]) -> Vec<Record> {
        for detail in details {
            let Some(Question { words, read }) = detail(&records) else {
                continue;
            };
            let text = Question {
                words,
                read: Box::new(str::to_owned),
            };
            records = match self.ask(text, LIMIT).await {
                Ok(answer) => read(&answer),
                Err(it) if it.refusal == Some(Refusal::UnknownJob) => read(""),
                Err(_) => records,
            };
        }
        records
    }

    /// Asks accounting, in the newest form that it understands.
    pub(super) async fn recorded(
        &self,
        selection: &Selection,
        limit: Duration,
    ) -> Result<Vec<Record>, Failure> {
        let mut answer = Err(Failure {
            refusal: Some(Refusal::NoAccounting),
            message: self.batch.title.into(),
        });
        for question in (self.batch.recorded_jobs)(selection) {
            answer = match self.ask(question, limit).await {
                Err(it)
                    if it.refusal == Some(Refusal::UnknownJob) && self.batch.access.is_some() =>
                {
                    Ok(Vec::new())
                }
                other => other,
            };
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
            Some(Refusal::NoAccounting) => format!("no such accounting of {self} can be read"),
            Some(Refusal::Unreachable) => format!("accounting does not answer ({self})"),
            _ => format!("accounting could not be asked ({self})"),
        }
    }
}
