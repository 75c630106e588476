//! What the records of several schedulers are made with.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use nix::unistd::{Uid, User};

use super::{Question, Record, Refusal, ScriptCall, ScriptSource, Scripts};
use crate::case::{BatchJob, Environment, JobState, LauncherOption, Wait, WaitKind, ranges};
use crate::command::{Names, read_text};

/// Some fixed words, and then others.
pub(super) fn words(fixed: &str, more: &[&str]) -> Vec<String> {
    let all = fixed.split_whitespace().chain(more.iter().copied());
    all.map(String::from).collect()
}

pub(super) fn question<T>(
    fixed: &str,
    more: &[&str],
    read: impl Fn(&str) -> T + 'static,
) -> Question<T> {
    Question {
        words: words(fixed, more),
        read: Box::new(read),
    }
}

/// The value of the first of these texts that a message holds, in any case.
pub(super) fn classify<T: Copy>(message: &str, table: &[(&str, T)]) -> Option<T> {
    let message = message.to_lowercase();
    let known = table.iter().find(|(text, _)| message.contains(text));
    known.map(|&(_, value)| value)
}

/// As [`classify`], with what the system says of a server that is down.
pub(super) fn refusal(message: &str, table: &[(&str, Refusal)]) -> Option<Refusal> {
    classify(message, table).or(classify(
        message,
        &[("connection refused", Refusal::Unreachable)],
    ))
}

pub(super) fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit()) && text.parse::<u64>().is_ok()
}

pub(super) fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.into())
}

pub(super) fn user_name(uid: u32) -> String {
    let user = User::from_uid(Uid::from_raw(uid)).ok().flatten();
    user.map_or(uid.to_string(), |user| user.name)
}

/// A user who is not known here is another than ours.
pub(super) fn uid_of(name: &str) -> Option<u32> {
    let user = User::from_name(name).ok().flatten();
    Some(user.map_or(u32::MAX, |user| user.uid.as_raw()))
}

pub(super) fn home_of(name: &str) -> String {
    let user = User::from_name(name).ok().flatten();
    user.map_or(String::new(), |user| user.dir.to_string_lossy().into())
}

/// Has a scheduler's commands print their times in UTC.
pub(super) fn in_utc(environment: &mut Environment) {
    environment.insert("TZ".into(), "UTC0".into());
}

/// Reads such a time: `Sat Jan  2 06:46:40 2027`, or one of RFC 3339 without a zone.
pub(super) fn utc_time(text: &str) -> Option<String> {
    let time = DateTime::strptime("%a %b %e %T %Y", text).or_else(|_| text.parse());
    at_second(
        time.ok()?
            .to_zoned_datetime(TimeZone::UTC)
            .ok()?
            .timestamp()
            .as_second(),
    )
}

pub(super) fn at_second(second: i64) -> Option<String> {
    let time = Timestamp::from_second(second).ok().filter(|_| second > 0)?;
    Some(time.to_string())
}

/// Reads `[[HOURS:]MINUTES:]SECONDS`, as whole minutes.
pub(super) fn clock_minutes(text: &str) -> Option<u64> {
    let seconds = text.split(':').try_fold(0_u64, |sum, part| {
        sum.checked_mul(60)?.checked_add(part.parse().ok()?)
    });
    Some(seconds?.div_ceil(60))
}

pub(super) fn within(folder: &str, name: &str) -> String {
    let path: PathBuf = Path::new(folder).join(name).components().collect();
    path.to_string_lossy().into()
}

/// Gives a job its nodes, of which the first runs the script.
pub(super) fn set_hosts(job: &mut BatchJob, hosts: &[&str]) {
    job.host = hosts.first().map(|&host| host.into());
    job.hosts = ranges::fold_hosts(hosts);
    job.node_count = ranges::host_count(&job.hosts) as usize;
}

pub(super) fn set_wait(job: &mut BatchJob, kind: WaitKind, reason: Option<String>) -> &mut Wait {
    (job.state, job.reason) = (JobState::Pending, reason);
    let wait = job.wait.get_or_insert_default();
    wait.kind = kind;
    wait
}

/// Notes an exit status. A shell's 128 and more may be a signal's, or the script's own.
pub(super) fn set_exit(job: &mut BatchJob, status: i32) {
    job.exit_code = Some(status);
    job.state = match status {
        0 => JobState::Completed,
        _ => JobState::Failed,
    };
}

pub(super) fn script_call(record: &Record) -> Option<ScriptCall> {
    record.script_call.clone()
}

/// The script that a job of one command stands for.
pub(super) fn script_of(command: &str) -> String {
    format!("#!/bin/sh\n{command}\n")
}

/// The plain file that is our standard input.
pub(crate) fn redirected_input() -> Option<String> {
    let file = std::fs::read_link("/proc/self/fd/0").ok();
    Some(file.filter(|it| it.is_file())?.to_str()?.into())
}

/// The path and text of the only small file in a folder that fits.
pub(super) fn only_script(
    folder: &str,
    fits: impl Fn(&Path, &str) -> bool,
) -> Option<(String, String)> {
    const MOST_FILES: usize = 2000;
    const MOST_BYTES: u64 = 64 << 10;
    let files = Path::new(folder)
        .read_dir()
        .ok()?
        .flatten()
        .take(MOST_FILES);
    let mut found = files.filter_map(|file| {
        let path = file.path();
        let text = (path.metadata().ok()?.len() < MOST_BYTES)
            .then(|| read_text(&path))?
            .ok()?;
        fits(&path, &text).then(|| (path.to_string_lossy().into_owned(), text))
    });
    found.next().filter(|_| found.next().is_none())
}

/// Whether a line ends the comments at the top of a script.
pub(super) fn is_command(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

/// The words of the lines that start with a prefix.
pub(super) fn directives<'t>(
    lines: impl Iterator<Item = &'t str>,
    prefix: &str,
) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    for (number, line) in (1..).zip(lines) {
        if let Some(rest) = line.strip_prefix(prefix) {
            words
                .extend(shlex::split(rest).ok_or(format!("line {number} has an unmatched quote"))?);
        }
    }
    Ok(words)
}

/// The options of a script's directives, and then those of the line that submits it.
pub(super) fn options(
    scripts: &Scripts,
    script: Option<&str>,
    arguments: &[String],
) -> Vec<LauncherOption> {
    let directives = (scripts.directives)(script.unwrap_or_default()).unwrap_or_default();
    let lines = [&directives, arguments].map(|words| scripts.syntax.parse(words).options);
    lines.concat()
}

/// The last of the options with one of these names.
pub(super) fn last<'o>(
    options: &'o [LauncherOption],
    names: &'static str,
) -> Option<&'o LauncherOption> {
    options
        .iter()
        .rfind(|option| Names(names).has(option.key()))
}

pub(super) fn value<'o>(options: &'o [LauncherOption], names: &'static str) -> Option<&'o str> {
    Some(last(options, names)?.values.first()?)
}

/// Where a line's script comes from, if that is sure, and the options of both.
///
/// `is_command` is whether the operands are a command, and name no script.
pub(super) fn script_and_options(
    scripts: &Scripts,
    arguments: &[String],
    is_command: bool,
    folder: &Path,
) -> (Option<ScriptSource>, Vec<LauncherOption>) {
    let parsed = scripts.syntax.parse(arguments);
    if is_command || scripts.syntax.doubt(&parsed.options).is_some() {
        return (None, options(scripts, None, arguments));
    }
    let call = parsed.rest.split_first();
    let call = call.map(|(file, rest)| (within(&folder.to_string_lossy(), file), rest.to_vec()));
    let path = call
        .as_ref()
        .map(|it| it.0.clone())
        .or_else(redirected_input);
    let text = path.and_then(|path| read_text(Path::new(&path)).ok());
    let source = call.map_or(ScriptSource::StandardInput, ScriptSource::File);
    (Some(source), options(scripts, text.as_deref(), arguments))
}

/// What `-V` and `-v` pass of a submitter's environment, as POSIX has them for qsub.
pub(super) fn exported(options: &[LauncherOption], submitter: &Environment) -> Environment {
    let lists = options
        .iter()
        .filter(|it| it.key() == "v")
        .flat_map(|it| &it.values);
    let items: Vec<_> = lists.flat_map(|list| list.split(',')).collect();
    let mut environment = submitter.clone();
    if last(options, "V").is_none() {
        environment.retain(|name, _| {
            Names("HOME USER LOGNAME SHELL").has(name) || items.contains(&&**name)
        });
    }
    let assignments = items.iter().filter_map(|item| item.split_once('='));
    environment.extend(assignments.map(|(name, value)| (name.into(), value.into())));
    environment
}

/// An environment with those of some variables that have a value.
pub(super) fn with_variables<const N: usize>(
    mut environment: Environment,
    variables: [(&str, Option<String>); N],
) -> Environment {
    let known = variables.into_iter();
    environment.extend(known.filter_map(|(name, value)| Some((name.into(), value?))));
    environment
}
