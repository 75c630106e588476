//! The terminal interface.
//!
//! A pane turns data into a `page`. A view (`app` for one job, or `triage_screen`) chooses the pane
//! and answers keys, and only `driver` runs anything. `console` joins a view to the `terminal`.

mod app;
mod bars;
mod console;
mod dialogs;
mod driver;
mod fixes;
mod jobs;
mod keys;
mod model;
mod page;
mod panes;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod triage_screen;

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use crate::batch::Found;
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
    session: &mut Session,
    options: &Options,
    stop: &CancellationToken,
) -> anyhow::Result<Report> {
    let driver = driver::Driver::new(open()?, session, options, stop);
    driver.run(session).await
}

/// Shows a report until the user quits. Runs nothing.
pub(crate) async fn show(
    report: &Report,
    options: &Options,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let app = app::App::for_report(report.clone(), options.anonymize);
    browse(app, stop).await
}

/// Lets the user choose one of their batch jobs, or quit.
pub(crate) async fn choose_job<'j>(
    jobs: &'j [Found],
    stop: &CancellationToken,
) -> anyhow::Result<Option<&'j Found>> {
    let rows = jobs.iter().map(|found| (found.id.id.as_str(), found.job()));
    let mut list = jobs::JobList::new(rows, &jiff::tz::TimeZone::system());
    let request = open()?.request_until(&mut list, stop).await;
    let chosen = list.selected().filter(|_| request == Request::Close);
    Ok(chosen.and_then(|index| jobs.get(index)))
}

/// Shows many jobs by cause until the user quits. Runs nothing.
pub(crate) async fn triage(
    triage: &Triage,
    knowledge: &Knowledge,
    options: &Options,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let screen = triage_screen::TriageScreen::new(triage, knowledge, options.anonymize);
    browse(screen, stop).await
}

async fn browse(mut view: impl View, stop: &CancellationToken) -> anyhow::Result<()> {
    let mut console = open()?;
    while console.request_until(&mut view, stop).await != Request::Quit {}
    Ok(())
}

fn open() -> anyhow::Result<Console> {
    Console::open().context("cannot use the terminal; --report needs none")
}
