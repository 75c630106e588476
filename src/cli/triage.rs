//! `triage`: group many logs and reports by cause.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;

use super::args::Options;
use super::meter::Meter;
use super::{console, deliver, inputs, load_knowledge};
use crate::batch::{self, Client};
use crate::case::BatchJob;
use crate::launch::signals;
use crate::report::{Format, terminal_safe};
use crate::triage::{Inputs, Triage};

pub(super) fn run(
    paths: &[PathBuf],
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    options: &Options,
) -> anyhow::Result<u8> {
    ensure!(
        options.format() != Format::Html,
        "`triage` writes text, markdown, json or csv"
    );
    let knowledge = load_knowledge(options);
    let inputs = match since {
        Some(since) => Inputs::Jobs(failed_jobs(
            since,
            until.unwrap_or_else(Timestamp::now),
            options,
        )?),
        None => Inputs::Paths(paths),
    };
    let mut meter = Meter::new();
    let triage = Triage::run(inputs, &knowledge, options.anonymize, &mut |done, all| {
        meter.show(|| format!("read {done} of {all} inputs, {}%", 100 * done / all.max(1)))
    });
    drop(meter);
    if triage.total == 0 && since.is_none() {
        for file in triage.unreadable.iter().take(10) {
            console::say(terminal_safe(&format!(
                "cannot read {}: {}",
                file.input, file.reason
            )));
        }
        bail!("found no log or report to triage");
    }
    if options.wants_tui() {
        signals::until_stopped(false, async |stop| {
            crate::tui::triage(&triage, &knowledge, &options.tui(), stop).await
        })?;
    } else {
        deliver::emit(&triage.render(options.format()), options)?;
    }
    Ok(0)
}

/// The site's failed jobs, with the names of their files.
fn failed_jobs(
    since: Timestamp,
    until: Timestamp,
    options: &Options,
) -> anyhow::Result<Vec<BatchJob>> {
    ensure!(
        since < until,
        "the span from {since:.0} to {until:.0} is empty"
    );
    let client = Client::here(None)?;
    let records = {
        // Not `until_stopped`, whose handlers would keep Ctrl-C from ending the reading that follows.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        runtime
            .context("cannot set up the event loop")?
            .block_on(client.failed_jobs(since, until))?
    };
    let mut meter = Meter::new();
    let mut jobs = Vec::new();
    for mut record in records {
        meter.show(|| format!("found the files of {} jobs", jobs.len()));
        batch::add_files(&client, &mut record, None);
        let job = &mut record.job;
        let script = job.script.iter().flat_map(|script| &script.path);
        inputs::protect_job_files(script.chain(&job.output_files), options)?;
        // Thousands of tasks would each hold a copy.
        job.script = None;
        jobs.push(record.job);
    }
    Ok(jobs)
}
