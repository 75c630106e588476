//! A batch job of mpi-doctor's own, which asks for what the user's did.

use std::path::Path;
use std::process::Stdio;

use super::client::{Client, LIMIT};
use super::{Follower, Found};
use crate::case::{BatchJob, JobState};
use crate::launch;
use crate::scheduler::{JobId, Question};

const MOST_MINUTES: u64 = 15;

/// A job that was submitted. It is to be [cancelled](Self::cancel) unless it has done its work.
pub(crate) struct OwnJob<'c> {
    client: &'c Client,
    pub(crate) id: JobId,
}

impl Client {
    /// Whether nodes for trials can be had only by a batch job.
    pub(crate) fn tries_in_a_job(&self) -> bool {
        self.batch.access.is_some()
    }

    /// Submits a script with some options of a job, from where that one was submitted.
    pub(crate) async fn submit_like(
        &self,
        job: &BatchJob,
        options: &[String],
        script: &Path,
    ) -> Result<OwnJob<'_>, String> {
        let access = self.batch.access.as_ref().ok_or("it takes no such job")?;
        // A queue may allow no more than the job asked for.
        let minutes = job.time_limit_minutes.unwrap_or(MOST_MINUTES);
        let minutes = minutes.clamp(1, MOST_MINUTES);
        let words = (access.trial_line)(options, minutes);
        tracing::debug!("starting {}", crate::command::join(&words));
        // The job may inherit this, so it is not the one that is prepared for questions.
        let mut environment = launch::own_environment();
        let path = self.environment.get_key_value("PATH");
        environment.extend(path.map(|(name, value)| (name.clone(), value.clone())));
        let mut command = launch::detached_command(&words, &[], &environment);
        let folder = job.submit_folder();
        if Path::new(&folder).is_dir() {
            command.current_dir(&folder).env("PWD", &folder);
        }
        let failed = |error: std::io::Error| format!("cannot run {}: {error}", words[0]);
        command.stdin(Stdio::from(std::fs::File::open(script).map_err(failed)?));
        let mut command = tokio::process::Command::from(command);
        let said = tokio::time::timeout(LIMIT * 4, command.kill_on_drop(true).output()).await;
        let said = said.map_err(|_| format!("{} gave no answer", words[0]))?;
        let said = said.map_err(failed)?;
        let printed = String::from_utf8_lossy(&said.stdout);
        match printed.lines().find_map(self.batch.submitted_id) {
            Some(id) => Ok(OwnJob { client: self, id }),
            None => {
                let messages = String::from_utf8_lossy(&said.stderr);
                let lines: Vec<_> = messages.lines().chain(printed.lines()).take(4).collect();
                Err(format!(
                    "no job was accepted for the trials: {}",
                    lines.join("; ")
                ))
            }
        }
    }
}

impl OwnJob<'_> {
    /// Waits until the job has ended, or `is_stuck` says why it will not start. Gives that, or its state.
    pub(crate) async fn wait(&self, is_stuck: impl Fn(&BatchJob) -> Option<String>) -> String {
        let mut found: Found = match self.client.find(&self.id).await {
            Ok(found) => found,
            Err(error) => return format!("{error:#}"),
        };
        let mut follower = Follower::new(self.client, &mut found, None);
        while !follower.is_over() {
            let job = follower.found().job();
            if let Some(why) = (job.state == JobState::Pending)
                .then(|| is_stuck(job))
                .flatten()
            {
                return why;
            }
            follower.next().await;
        }
        format!("its state is {}", follower.found().job().state)
    }

    pub(crate) async fn cancel(self) {
        let command = self
            .client
            .batch
            .access
            .iter()
            .flat_map(|it| it.cancel.iter());
        let question = Question {
            words: command
                .map(String::from)
                .chain([self.id.to_string()])
                .collect(),
            read: Box::new(|_| ()),
        };
        // It ends by itself if it starts and finds no work.
        let _ = self.client.ask(question, LIMIT).await;
    }
}
