//! `mpi-doctor __record`: follows one launch inside a submitted job, and saves what it saw.
//!
//! It says nothing, and ends as the launcher did, so that the script cannot tell.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use super::{Job, Probing, Session, TicketOptions};
use crate::case::{Case, Change, Outcome};
use crate::knowledge::{Knowledge, Sources};
use crate::launch::{self, Terminal, batch_hook, signals};
use crate::report::{self, Format, Report};
use crate::scheduler;

/// A job keeps its first launch that failed, one that has stalled, and its last.
const KINDS: [&str; 3] = ["failed", "stalled", "last"];

/// Clusters that share a home number their jobs alike, so the script's node is part of the name.
fn file(job_id: &str, host: &str, kind: &str) -> Option<PathBuf> {
    Some(batch_hook::folder()?.join(format!("{job_id}@{host}.{kind}.json")))
}

/// What was recorded of the launch that matters most, in a job whose script ran on `host`.
pub(super) fn recorded(job_id: &str, host: &str, knowledge: &Knowledge) -> Option<Case> {
    let load = |kind| Report::load(&file(job_id, host, kind)?, knowledge).ok();
    KINDS.into_iter().find_map(load).map(|report| report.case)
}

/// `__record LAUNCHER...`.
pub(crate) fn record_main(command: &[OsString]) -> ExitCode {
    let environment = launch::own_environment();
    let scheduler = scheduler::job(&environment).map(|(scheduler, _)| scheduler);
    let id = scheduler.and_then(|it| (it.node_access.as_ref()?.shown_id)(&environment));
    let host = scheduler.and_then(|it| (it.hosts)(&environment)?.into_iter().next());
    let file = |kind| file(id.as_ref()?, host.as_ref()?, kind);
    let job = Job {
        command: command.to_vec(),
        check: false,
        init_only: false,
        run_main: false,
        on_success: Probing::Nothing,
        timeout: None,
        terminal: Terminal::Shared,
        ticket: TicketOptions {
            output: file("stalled"),
            format: Format::Json,
            anonymize: false,
        },
    };
    let mut session = Session::new(job, Arc::new(Knowledge::load(&Sources::default())));
    // A fault of ours must not become the script's.
    std::panic::set_hook(Box::new(|_| {}));
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let report = signals::until_stopped(true, async |stop| {
            session.run(&Change::default(), stop).await
        })
        .ok()?;
        let failed = !matches!(report.diagnosis.outcome, Outcome::Ok | Outcome::Unknown);
        let path = file("failed")
            .filter(|first| failed && !first.exists())
            .or(file("last"))?;
        let shows_mpi = failed || report.case.run.as_ref().is_some_and(|run| run.all_ready());
        (shows_mpi || !path.exists())
            .then(|| report::save(&path, &report.render(Format::Json, false)))
    }));
    match session.status {
        Some(status) => {
            status.signal().inspect(|&signal| signals::die_of(signal));
            ExitCode::from(status.code().unwrap_or(1) as u8)
        }
        None if signals::was_started() => ExitCode::FAILURE,
        None => {
            let _ = std::process::Command::new(&command[0])
                .args(&command[1..])
                .exec();
            ExitCode::from(127)
        }
    }
}
