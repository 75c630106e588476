//! Hands a finished report to the user.

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::bail;

use super::args::Options;
use super::console;
use crate::case::{BatchJob, CaseKind, Outcome, Run};
use crate::launch::signals;
use crate::report::{self, Format, Report, terminal_safe};

/// Shows a report in the TUI, or else writes it. Gives the exit status.
pub(super) fn present(report: &Report, options: &Options) -> anyhow::Result<u8> {
    if !options.wants_tui() {
        return write(report, options);
    }
    signals::until_stopped(false, async |stop| {
        crate::tui::show(report, &options.tui(), stop).await
    })?;
    after_tui(report, options)
}

/// Leaves the verdict in the terminal's scroll-back. Gives the exit status.
pub(super) fn after_tui(report: &Report, options: &Options) -> anyhow::Result<u8> {
    mask_debug_log(report);
    console::print(&as_asked(report, options).summary())?;
    Ok(status(report))
}

/// Writes a report to the output file or standard output. Gives the exit status.
pub(super) fn write(report: &Report, options: &Options) -> anyhow::Result<u8> {
    mask_debug_log(report);
    let report = as_asked(report, options);
    if options.format() == Format::Csv {
        console::say("only `triage` writes CSV, so this report is text");
    }
    if std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true") {
        tell_github(&report);
    }
    emit(&report.render(options.format(), false), options)?;
    if let Some(path) = options
        .output
        .as_ref()
        .filter(|path| path.is_file() && !path.starts_with("/dev"))
    {
        let _ = write!(io::stderr(), "{}", report.summary());
        console::say(format_args!(
            "the report is in {}",
            terminal_safe(&path.to_string_lossy())
        ));
    }
    Ok(status(&report))
}

/// Writes to the output file or standard output. If one fails, the text is not lost.
pub(super) fn emit(text: &str, options: &Options) -> anyhow::Result<()> {
    let Some(path) = &options.output else {
        return console::print(text).inspect_err(|_| drop(io::stderr().write_all(text.as_bytes())));
    };
    if let Err(error) = report::save(path, text) {
        console::print(text)?;
        let path = path.to_string_lossy();
        bail!(
            "cannot write {}: {error}. The report went to standard output instead",
            terminal_safe(&path)
        );
    }
    Ok(())
}

fn mask_debug_log(report: &Report) {
    if let Err(error) = crate::debug_log::mask_again(|| report.secrets()) {
        console::say(format_args!(
            "the debug log may hold the job's secrets: {error}"
        ));
    }
}

fn as_asked<'r>(report: &'r Report, options: &Options) -> Cow<'r, Report> {
    match options.anonymize {
        true => Cow::Owned(report.shareable(true)),
        false => Cow::Borrowed(report),
    }
}

/// Adds an annotation and a step summary. The runner reads standard error too, which leaves
/// standard output to the report.
fn tell_github(report: &Report) {
    if let Some(annotation) = report.annotation() {
        // The job's last line may be unfinished, and a command must start a line.
        let _ = write!(io::stderr(), "\n{annotation}");
    }
    if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) {
        let file = std::fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(path);
        let summary = report.render(Format::Markdown, false);
        if let Err(error) = file.and_then(|mut file| writeln!(file, "\n{summary}")) {
            console::say(format_args!("cannot write the step summary: {error}"));
        }
    }
}

fn status(report: &Report) -> u8 {
    let run = report.case.run.as_ref();
    match report.diagnosis.outcome {
        outcome if outcome.start_up_failed() => 1,
        Outcome::FailedLater | Outcome::StalledLater => 3,
        Outcome::Pending if report.diagnosis.never_starts() => 1,
        _ if report.case.kind == CaseKind::Check && !run.is_some_and(Run::exchanged_data) => 1,
        // A job that was run and did not succeed must not pass a health check.
        Outcome::Unknown if report.case.batch.as_ref().is_some_and(BatchJob::failed) => 1,
        Outcome::Unknown if run.is_some_and(Run::failed) => 1,
        _ => 0,
    }
}
