//! The job's own UCX: every transport opened on every device, and a worker created.

use std::path::Path;
use std::process::Command;

use itertools::Itertools;

use super::attempts::{self, Attempts};
use super::job::Job;
use super::software::elf::Elf;
use super::software::{Software, search, strings};
use super::{child, ffi, isolated};
use crate::case::{Gap, Ucx};

const MOST_MESSAGES: usize = 12;

/// Settings that keep UCX from writing files, waiting for a debugger, or logging more than warnings.
pub(super) const QUIET: [(&str, &str); 11] = [
    ("UCX_ERROR_SIGNALS", ""),
    ("UCX_HANDLE_ERRORS", "none"),
    ("UCX_LOG_FILE", ""),
    ("UCX_LOG_LEVEL", "warn"),
    ("UCX_LOG_LEVEL_TRIGGER", "fatal"),
    ("UCX_MEMTRACK_DEST", ""),
    ("UCX_POSIX_USE_PROC_LINK", "y"),
    ("UCX_PROFILE_MODE", ""),
    ("UCX_STATS_DEST", ""),
    ("UCX_VFS_ENABLE", "n"),
    ("UCX_WARN_UNUSED_ENV_VARS", "n"),
];

/// A child that loads the job's UCX, if it has one.
pub(super) fn command(job: &Job, software: &Software, verb: &str) -> Option<Command> {
    software.library("libucp")?;
    let path = |stem: &&str| Some(&software.library(stem)?.path);
    let paths = |stems: &'static [&str]| stems.iter().filter_map(path);
    let mut command = job.isolated(verb);
    command
        .args(paths(&["libucs", "libuct", "libucp"]))
        .envs(super::settings::ucx_overrides(job, software))
        .envs(QUIET);
    // libucm and libucs need each other, so only the loader can bring in the job's copies of both.
    let preload = paths(&["libucp", "libuct", "libucs", "libucm", "libibverbs"]).join(":");
    command.env("LD_PRELOAD", preload);
    Some(command)
}

/// The build and its transports. UCX_TLS and the device lists apply only above this layer.
pub(super) fn examine(job: &Job, software: &Software, gaps: &mut Vec<Gap>) -> Option<Ucx> {
    let libucp = software.library("libucp")?;
    let command = || {
        let mut command = command(job, software, "ucx")?;
        command.env("UCX_MODULES", "all");
        Some(command)
    };
    let error = |line: &&str| message(line, &["ERROR", "FATAL"]).map(String::from);
    let first_error = |lines: &[&str]| lines.iter().find_map(error);
    // Only the ucx_info program holds these. It is read and not run, since running it may hang.
    let tool = Elf::open(search::prefix_of(Path::new(&libucp.real_path)).join("bin/ucx_info"));
    let constants = tool.as_ref().map(Elf::constants).unwrap_or_default();
    let is_revision = |text: &str| {
        (7..=12).contains(&text.len()) && text.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
    };
    Some(Ucx {
        version: libucp.version.clone(),
        revision: strings::near(constants, " revision ", is_revision),
        configure: strings::near(constants, "onfigured with", |text| {
            text.starts_with("--") && text.contains("--prefix")
        }),
        transports: attempts::collect("ucx", command, first_error, gaps),
        ..Ucx::default()
    })
}

/// Whether a worker can be created under the job's settings, and what UCX logged meanwhile.
pub(super) fn worker(
    job: &Job,
    software: &Software,
    gaps: &mut Vec<Gap>,
) -> (Option<bool>, Vec<String>) {
    let Some(command) = command(job, software, "ucx-worker") else {
        return (None, Vec::new());
    };
    let ran = child::run_on_devices(command);
    let lines = ran.output.lines();
    let logged = lines.filter_map(|line| message(line, &["WARN", "ERROR", "FATAL"]));
    let mut messages: Vec<String> = logged.unique().take(MOST_MESSAGES).map_into().collect();
    let (mut records, _) = isolated::receive::<Result<(), String>>(&ran.output);
    let result = records.pop().map(|(_, result)| result);
    match &result {
        Some(Err(status)) if messages.is_empty() => messages.push(status.clone()),
        Some(_) => {}
        None => gaps.push(ran.gap("ucx", "creating a worker")),
    }
    (result.map(|result| result.is_ok()), messages)
}

/// The text of a line that UCX logged at one of these levels.
fn message<'a>(line: &'a str, levels: &[&str]) -> Option<&'a str> {
    let (level, text) = line.split_once(" UCX ")?.1.trim_start().split_once(' ')?;
    levels.contains(&level).then(|| text.trim())
}

/// The child's side of [`examine`].
pub(super) fn open_each(arguments: &[String]) -> Result<(), String> {
    let attempts = Attempts::new(arguments);
    let ucx = ffi::ucx::Ucx::load(attempts.libraries)?;
    for domain in ucx.domains()? {
        let entered = attempts.enter(&domain.kind, &domain.name, || {
            let open = ucx.open_domain(&domain)?;
            Ok((ucx.transports(&open)?, open))
        });
        let Some((transports, open)) = entered else {
            continue;
        };
        for (transport, device) in transports {
            attempts.open(&transport, &device, || {
                ucx.try_interface(&open, &transport, &device)
            });
        }
        ucx.close_domain(open)?;
    }
    Ok(())
}

/// The child's side of [`worker`].
pub(super) fn create_worker(libraries: &[String]) -> Result<(), String> {
    isolated::send(&ffi::ucx::Ucx::load(libraries)?.try_worker());
    Ok(())
}
