//! `mpi-doctor job`, and `mpi-doctor --` with a command that submits a job.

use std::ffi::OsString;

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use super::args::Options;
use super::{console, deliver, inputs, job};
use crate::batch::{Client, Submission};
use crate::case::JobState;
use crate::command::quote;
use crate::launch::signals;
use crate::report::{Report, terminal_safe, words};
use crate::scheduler::JobId;
use crate::session::{Followed, Session, Submit};

const INTERRUPTED: &str = "interrupted before the scheduler answered";

pub(super) fn show(id: Option<&str>, read_only: bool, options: &Options) -> anyhow::Result<u8> {
    anyhow::ensure!(
        !(read_only && options.verify),
        "--verify starts trials, which --read-only forbids: leave out one of them"
    );
    let client = Client::here(id)?;
    let id = id.map(|id| client.parse_id(id)).transpose()?;
    let mut session = job::session(&[], false, options);
    let report = signals::until_stopped(!options.wants_tui(), async |stop| {
        let id = match id {
            Some(id) => Some(id),
            None => choose(&client, options, stop).await?,
        };
        let Some(id) = id else { return Ok(None) };
        let found = stop.run_until_cancelled(client.find(&id)).await;
        let found = found.context(INTERRUPTED)??;
        inputs::protect_job_files(found.files(), options)?;
        session.look_at(client, found, read_only);
        job::attend(&mut session, options, stop).await.map(Some)
    })?;
    report.map_or(Ok(0), |report| hand_over(&report, options))
}

/// The job that the user picks or, without the TUI, their latest.
async fn choose(
    client: &Client,
    options: &Options,
    stop: &CancellationToken,
) -> anyhow::Result<Option<JobId>> {
    let jobs = stop.run_until_cancelled(client.own_jobs()).await;
    let jobs = jobs.context(INTERRUPTED)??;
    let chosen = match options.wants_tui() && jobs.len() > 1 {
        true => crate::tui::choose_job(&jobs, stop).await?,
        false => jobs.first(),
    };
    Ok(chosen.map(|found| found.id.clone()))
}

pub(super) fn submit(
    submission: &Submission,
    command: &[OsString],
    options: &Options,
) -> anyhow::Result<u8> {
    let mut session = job::session(command, false, options);
    let mut submitted = None;
    let report = signals::until_stopped(!options.wants_tui(), async |stop| {
        let (id, waiting) = match session.submit(submission, stop).await? {
            Submit::Job(id, waiting) => (submitted.insert(id), waiting),
            Submit::Nothing => return Ok(None),
            Submit::Refused(report) if options.wants_tui() => {
                crate::tui::show(&report, &options.tui(), stop).await?;
                return Ok(Some(*report));
            }
            Submit::Refused(report) => return Ok(Some(*report)),
        };
        // Said now, since a kill or a lost connection leaves no time later.
        console::say(format_args!(
            "following job {id}. Ctrl-C leaves it alone, and `{}` picks it up",
            come_back(id)
        ));
        let found = stop.run_until_cancelled(submission.find(id)).await;
        let found = found.context(INTERRUPTED)??;
        inputs::protect_job_files(found.files(), options)?;
        session.follow(submission.client.clone(), found);
        let report = job::attend(&mut session, options, stop).await?;
        if !goes_on(&session) {
            stop.run_until_cancelled(waiting.finish()).await;
        }
        Ok(Some(report))
    });
    let status = report.and_then(|it| it.map_or(Ok(0), |report| hand_over(&report, options)));
    if let Some(id) = submitted.filter(|_| goes_on(&session) || status.is_err()) {
        console::say(format_args!(
            "job {id} is left as it is. To come back to it: {}",
            come_back(&id)
        ));
    }
    status
}

fn goes_on(session: &Session) -> bool {
    session
        .batch_job()
        .is_none_or(|found| found.is_unfinished())
}

fn come_back(id: &JobId) -> String {
    format!("mpi-doctor job {}", quote(&id.to_string()))
}

fn hand_over(report: &Report, options: &Options) -> anyhow::Result<u8> {
    if options.wants_tui() {
        return deliver::after_tui(report, options);
    }
    // A file may be named after the job's node, which was not known before.
    let files = report.case.batch.iter().flat_map(|job| &job.output_files);
    inputs::protect_job_files(files, options)?;
    deliver::write(report, options)
}

/// Tells of what has changed for a job that is followed.
pub(super) fn narrate(before: Option<&Followed>, now: &Followed) {
    let sentence = |Followed { job, cause }: &Followed| match (cause, job.state) {
        (Some(cause), _) => cause.title.clone(),
        (_, JobState::Running) if job.array.is_empty() => {
            format!("job {} runs on {}", job.id, job.hosts)
        }
        (_, JobState::Running) => format!("tasks of the array: {}", words::tasks(&job.array)),
        (_, state) if state.has_ended() => format!("job {} is ending", job.id),
        (_, state) => format!("job {} is {}", job.id, words::job_state(state)),
    };
    if before.is_none_or(|before| sentence(before) != sentence(now)) {
        console::say(terminal_safe(&sentence(now)));
    }
    let is_new = |gap: &&String| before.is_some_and(|before| !before.job.gaps.contains(gap));
    for gap in now.job.gaps.iter().filter(is_new) {
        console::say(terminal_safe(gap));
    }
}
