//! The terminal interface.
//!
//! A pane turns data into a `page`. A view (`app` for one job, `desk` for triage) chooses the pane
//! and answers keys, and only `driver` runs anything. `console` joins a view to the `terminal`.

mod app;
mod chrome;
mod console;
mod desk;
mod dialogs;
mod driver;
mod keys;
mod offer;
mod page;
mod panes;
mod subject;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use crate::knowledge::Knowledge;
use crate::report::Report;
use crate::session::Session;
use crate::triage::Triage;
use console::{Console, Request, View};

/// What the command line asks of the TUI.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// Start trials as soon as the job has failed.
    pub(crate) verify: bool,
    pub(crate) anonymize: bool,
}

/// Whether this terminal can show the TUI.
pub(crate) fn available() -> bool {
    terminal::is_usable()
}

/// Runs a job live, then shows its report until the user quits or `stop` is cancelled by a signal.
pub(crate) async fn run(
    session: Session,
    options: &Options,
    stop: &CancellationToken,
) -> anyhow::Result<Report> {
    driver::Driver::new(open()?, &session, options, stop)
        .run(session)
        .await
}

/// Shows a report until the user quits. Runs nothing.
pub(crate) async fn show(
    report: &Report,
    options: &Options,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    browse(
        app::App::for_report(report.clone(), options.anonymize),
        stop,
    )
    .await
}

/// Shows many jobs by cause until the user quits. Runs nothing.
pub(crate) async fn triage(
    triage: &Triage,
    knowledge: &Knowledge,
    options: &Options,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    browse(desk::Desk::new(triage, knowledge, options.anonymize), stop).await
}

async fn browse(mut view: impl View, stop: &CancellationToken) -> anyhow::Result<()> {
    let mut console = open()?;
    while console.request_until(&mut view, stop).await != Request::Quit {}
    Ok(())
}

fn open() -> anyhow::Result<Console> {
    Console::open().context("cannot use the terminal; --report needs none")
}
