//! `mpi-doctor -- COMMAND` and `check`.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch::Receiver;
use tokio_util::sync::CancellationToken;

use super::args::Options;
use super::{console, deliver};
use crate::batch::Submission;
use crate::case::Change;
use crate::launch::{Terminal, signals};
use crate::report::{Report, terminal_safe};
use crate::session::{Job, Phase, Probing, Progress, Session, TicketOptions};

fn terminal(options: &Options) -> Terminal {
    match () {
        () if options.wants_tui() => Terminal::Tui,
        () if options.leaves_stdout_free() => Terminal::Shared,
        () => Terminal::Report,
    }
}

pub(super) fn session(command: &[OsString], check: bool, options: &Options) -> Session {
    let job = Job {
        command: command.to_vec(),
        check,
        init_only: options.init_only,
        run_main: options.run_main,
        on_success: match options.verify || options.wants_tui() {
            true => Probing::Full,
            false => Probing::Cheap,
        },
        timeout: options.timeout,
        terminal: terminal(options),
        ticket: TicketOptions {
            output: options.output.clone(),
            format: options.format(),
            anonymize: options.anonymize,
        },
    };
    Session::new(job, Arc::new(super::load_knowledge(options)))
}

/// Runs a session in the TUI, or else with its news on standard error.
pub(super) async fn attend(
    session: &mut Session,
    options: &Options,
    stop: &CancellationToken,
) -> anyhow::Result<Report> {
    if options.wants_tui() {
        return crate::tui::run(session, &options.tui(), stop).await;
    }
    let (progress, is_ours) = (session.progress(), session.batch_job().is_none());
    tokio::select! {
        biased;
        never = narrate(progress, is_ours, stop, options) => never,
        report = diagnose(session, stop, options) => report,
    }
}

pub(super) fn run(command: &[OsString], check: bool, options: &Options) -> anyhow::Result<u8> {
    if let Some(submission) = Submission::new(command).filter(|_| !check) {
        return super::batch::submit(&submission, command, options);
    }
    let (terminal, mut session) = (terminal(options), session(command, check, options));
    let report = signals::until_stopped(terminal != Terminal::Tui, async |stop| {
        attend(&mut session, options, stop).await
    });
    let lost_output = session.output_error.take();
    session
        .into_transcript()
        .deliver()
        .inspect(|place| console::say(place));
    let status = match terminal {
        Terminal::Tui => deliver::after_tui(&report?, options),
        _ => deliver::write(&report?, options),
    };
    match lost_output.filter(|_| terminal == Terminal::Shared) {
        Some(error) => anyhow::bail!("some of the job's output could not be written: {error}"),
        None => status,
    }
}

async fn diagnose(
    session: &mut Session,
    stop: &CancellationToken,
    options: &Options,
) -> anyhow::Result<Report> {
    let report = session.run(&Change::default(), stop).await?;
    if !options.verify || !report.diagnosis.outcome.start_up_failed() || stop.is_cancelled() {
        return Ok(report);
    }
    session
        .scheduler_notice()
        .inspect(|notice| console::say(notice));
    Ok(session.verify(report, stop).await)
}

/// Tells of a stall, of a job that is slow to end, and of each trial, on standard error.
async fn narrate<T>(
    mut progress: Receiver<Progress>,
    ends_with_us: bool,
    stop: &CancellationToken,
    options: &Options,
) -> T {
    let slow_to_end = async {
        stop.cancelled().await;
        tokio::time::sleep(Duration::from_secs(2)).await;
        if ends_with_us && signals::passed_on().is_none() {
            console::say("the job is being ended and diagnosed; Ctrl-C again leaves at once");
        }
    };
    let changes = async {
        let mut before = Progress::default();
        while progress.changed().await.is_ok() {
            let now = progress.borrow_and_update().clone();
            match (&before.stall, &now.stall) {
                (None, Some(stall)) => {
                    let end = match options.timeout {
                        Some(_) => "Ctrl-C ends it",
                        None => "Ctrl-C ends it, and so would --timeout",
                    };
                    console::say(format_args!(
                        "start-up has stalled. The job goes on: {end}."
                    ));
                    stall.sentences().iter().for_each(console::say);
                }
                (Some(_), None) if now.phase < Phase::Stopping => {
                    console::say("start-up goes on after all, so the ticket is withdrawn");
                }
                _ => {}
            }
            if let Some(followed) = &now.batch {
                super::batch::narrate(before.batch.as_deref(), followed);
            }
            // The repeats of a proof are many, and say nothing new.
            let is_new = |trial: &&String| {
                now.trying != before.trying && !now.trials.iter().any(|old| old.summary == **trial)
            };
            if let Some(trial) = now.trying.as_ref().filter(is_new) {
                console::say(format_args!("trying: {}", terminal_safe(trial)));
            }
            before = now;
        }
    };
    tokio::join!(slow_to_end, changes);
    std::future::pending().await
}
