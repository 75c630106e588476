//! Runs the user's own submit command, and learns which job it made.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use jiff::{SignedDuration, Timestamp};
use tokio::io::AsyncReadExt;
use tokio::process::Child;
use tokio_util::sync::CancellationToken;

use super::client::{Client, LIMIT, is_its_command};
use super::{Found, own_uid};
use crate::case::{Environment, Run};
use crate::launch::batch_hook;
use crate::scheduler::{self, JobId, Record, Refusal, ScriptSource, SubmitLine};
use crate::{command, launch};

/// A command that prints no id, or only when the job has ended, is looked for after this time.
const FIRST_LOOK: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_secs(120);

/// A command that submits a job.
pub(crate) struct Submission {
    /// The whole command, as it is run.
    words: Vec<OsString>,
    /// The environment in which it is run, and which the job inherits.
    environment: Environment,
    /// The position in `words` of the submit command, after prefixes such as `env`.
    position: usize,
    /// What is known of the job before it is submitted.
    told: Record,
    line: SubmitLine,
    pub(crate) client: Client,
}

/// What came of a submission.
pub(crate) enum Submitted {
    Job(JobId, Waiting),
    /// It failed, with these messages.
    Refused(Box<Run>, String),
    /// It was only to print help, or to test the request.
    Nothing,
}

/// The submit command, which may wait for the job's end. Dropping it leaves the job alone.
pub(crate) struct Waiting {
    child: Child,
    /// Whether its standard output goes to ours, and not to our standard error.
    keeps_stdout: bool,
}

impl Submission {
    /// The submission that a command is, if it is one and its scheduler can be asked about jobs.
    pub(crate) fn new(typed: &[OsString]) -> Option<Self> {
        let words = launch::lossy(typed);
        let position = command::prefixes_length(&words).ok()?;
        let submit_line = words.get(position..).filter(|it| scheduler::submits(it))?;
        let name = submit_line.first()?;
        let plan = launch::plan_here(&words);
        let folder = Path::new(&plan.folder);
        let mut of_questions = plan.after_prefixes(plan.environment.clone());
        let file = command::resolve(name, &of_questions, folder).unwrap_or_default();
        let (batch, arguments) = scheduler::ALL.iter().find_map(|it| {
            let is_first = it.submit_words().first()? == command::base_name(name);
            let arguments = it.submit_arguments(submit_line).filter(|_| is_first)?;
            is_its_command(it, &file, &of_questions).then_some((it.batch.as_ref()?, arguments))
        })?;
        let line = (batch.read_submit_line)(arguments, &of_questions, folder);
        if line.interactive {
            return None;
        }
        // The scheduler's other commands are beside this one.
        if let Some((folder, _)) = name.rsplit_once('/') {
            *of_questions.entry("PATH".into()).or_default() += &format!(":{folder}");
        }
        let (mut hooked, mut environment) = (typed.to_vec(), launch::own_environment());
        if let Some(option) = batch.wrapping_option {
            batch_hook::add(&mut hooked[position..], &mut environment, option);
        }
        Some(Self {
            words: hooked,
            environment,
            position,
            told: told(submit_line, &line, &plan.folder),
            line,
            client: Client::new(batch, of_questions),
        })
    }

    /// The files that the job is to write, as far as they are known before it has an id.
    pub(crate) fn output_files(&self) -> &[String] {
        &self.line.output_files
    }

    /// Runs the command with our standard input, and passes on what it prints, until the job is known.
    pub(crate) async fn run(
        &self,
        keeps_stdout: bool,
        cancel: &CancellationToken,
    ) -> anyhow::Result<Submitted> {
        let words = launch::lossy(&self.words);
        let name = command::base_name(&words[self.position]);
        let began = Timestamp::now();
        let command = launch::detached_command(&words, &self.words, &self.environment);
        let mut command = tokio::process::Command::from(command);
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {}", words[0]))?;
        // It leads a session of its own, which the scheduler notes with the job.
        let session = child.id();
        let mut waiting = Waiting {
            child,
            keeps_stdout,
        };
        let (mut printed, mut messages) = (Vec::new(), Vec::new());
        let mut gap = FIRST_LOOK;
        let id_in = |printed: &[u8]| {
            let text = String::from_utf8_lossy(printed);
            let mut lines = text
                .split_inclusive('\n')
                .filter(|line| line.ends_with('\n'));
            lines
                .find_map(self.client.batch.submitted_id)
                .filter(|_| self.line.submits)
        };
        let ended = loop {
            tokio::select! {
                biased;
                more = waiting.relay(&mut printed, &mut messages) => match id_in(&printed) {
                    Some(id) => return Ok(Submitted::Job(id, waiting)),
                    None if more => {}
                    None => break cancel.run_until_cancelled(waiting.child.wait()).await.transpose()?,
                },
                () = cancel.cancelled() => break None,
                () = tokio::time::sleep(gap), if self.line.submits => {
                    gap = LONGEST_GAP.min(gap * 3);
                    if let Some(id) = cancel.run_until_cancelled(self.look_up(session, began)).await.flatten() {
                        return Ok(Submitted::Job(id, waiting));
                    }
                }
            }
        };
        if ended.is_none() {
            let _ = waiting.child.kill().await;
        }
        let messages = String::from_utf8_lossy(&messages).into_owned();
        let unreachable = (self.client.batch.refusal)(&messages) == Some(Refusal::Unreachable);
        if self.line.submits
            && !unreachable
            && let Some(id) = self.look_up(session, began).await
        {
            return Ok(Submitted::Job(id, waiting));
        }
        let advice = "`mpi-doctor job` shows your latest job";
        match ended {
            None if self.client.batch.access.is_some() => {
                bail!(
                    "{name} was interrupted before it printed an id. If it made a job, that goes on. {advice}"
                )
            }
            None => bail!("{name} was interrupted, and no job of it is in the queue yet. {advice}"),
            Some(status) if !status.success() => {
                let run = Run {
                    exit_code: status.code(),
                    signal: status.signal(),
                    seconds: began.duration_until(Timestamp::now()).as_secs_f64(),
                    unwatched: Some(format!("{name} submitted no job")),
                    ..Run::default()
                };
                Ok(Submitted::Refused(Box::new(run), messages))
            }
            Some(_) if !self.line.submits => Ok(Submitted::Nothing),
            Some(_) if self.client.batch.access.is_some() => {
                bail!("{name} printed no job id. {advice}")
            }
            Some(_) => {
                bail!("{name} printed no job id, and no job of it was found in the queue. {advice}")
            }
        }
    }

    /// The job that the command's session has submitted.
    async fn look_up(&self, session: Option<u32>, began: Timestamp) -> Option<JobId> {
        if self.client.batch.access.is_some() {
            return None;
        }
        // A session's number is used again in time, and clocks differ.
        let earliest = format!("{:.0}", began - SignedDuration::from_mins(2));
        let named = self.line.clusters.iter().map(|name| Some(name.as_str()));
        for cluster in named.chain(self.line.clusters.is_empty().then_some(None)) {
            let question = (self.client.batch.queued_jobs)(own_uid(), cluster);
            let records = self.client.ask(question, LIMIT).await.unwrap_or_default();
            let recent = records
                .iter()
                .filter(|it| it.job.submitted.as_ref() >= Some(&earliest));
            if let Some(record) = recent
                .filter(|it| it.session == session)
                .max_by_key(|it| it.number)
            {
                return Some(record.whole());
            }
        }
        None
    }

    /// The job that was submitted. Its submit line is known better than its scheduler knows it.
    pub(crate) async fn find(&self, id: &JobId) -> anyhow::Result<Found> {
        // A command that waits for the job may print its id only when the queue has forgotten it.
        let deadline = Instant::now() + self.client.batch.accounting_lag;
        loop {
            match self.client.find_submitted(id, Some(&self.told)).await {
                Err(_) if Instant::now() < deadline => tokio::time::sleep(FIRST_LOOK * 4).await,
                found => return found,
            }
        }
    }
}

/// What a job's scheduler may not keep: its line, its script as it is now, and what its files hold.
fn told(words: &[String], line: &SubmitLine, folder: &str) -> Record {
    let mut record = Record::default();
    (record.job.submit_line, record.job.submitted_in) = (words.to_vec(), Some(folder.into()));
    record.script_call = match &line.script {
        Some(ScriptSource::File(call)) => Some(call.clone()),
        Some(ScriptSource::StandardInput) => {
            scheduler::redirected_input().map(|it| (it, Vec::new()))
        }
        None => None,
    };
    let path = record.script_call.as_ref().map(|(path, _)| Path::new(path));
    record.script = path.and_then(|path| command::read_text(path).ok());
    let size = |file: &String| {
        let kept = std::fs::metadata(file)
            .ok()
            .filter(|_| !line.replaces_output);
        (file.clone(), kept.map_or(0, |it| it.len()))
    };
    record.earlier_output = line.output_files.iter().map(size).collect();
    record
}

impl Waiting {
    /// Passes on the next piece that the command prints, and keeps it. False when there is no more.
    async fn relay(&mut self, printed: &mut Vec<u8>, messages: &mut Vec<u8>) -> bool {
        let (known, known_messages) = (printed.len(), messages.len());
        let (stdout, stderr) = (&mut self.child.stdout, &mut self.child.stderr);
        let (count, is_stdout) = tokio::select! {
            biased;
            Some(read) = async { Some(stderr.as_mut()?.read_buf(messages).await) } => (read, false),
            Some(read) = async { Some(stdout.as_mut()?.read_buf(printed).await) } => (read, true),
            else => return false,
        };
        match (count.unwrap_or(0), is_stdout) {
            (0, true) => *stdout = None,
            (0, false) => *stderr = None,
            (_, true) if self.keeps_stdout => {
                let mut ours = std::io::stdout().lock();
                let _ = ours
                    .write_all(&printed[known..])
                    .and_then(|()| ours.flush());
            }
            (_, true) => drop(std::io::stderr().write_all(&printed[known..])),
            (_, false) => drop(std::io::stderr().write_all(&messages[known_messages..])),
        }
        true
    }

    /// Passes on the rest of what the command prints, until it ends.
    pub(crate) async fn finish(mut self) {
        while self.relay(&mut Vec::new(), &mut Vec::new()).await {}
        let _ = self.child.wait().await;
    }
}
