//! A job's script and output files, which may have changed or gone since it ran.

use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;

use super::client::Client;
use crate::case::{BatchJob, JobState, Output, Script};
use crate::command::read_text;
use crate::log::{self, Watchlist};
use crate::scheduler::Record;

/// By how many seconds a file server's clock, or a last write, may be off the scheduler's times.
const CLOCK_SLACK: i64 = 60;

fn second(time: Option<&String>) -> Option<i64> {
    Some(time?.parse::<Timestamp>().ok()?.as_second())
}

/// Fills in a job's submit line, script and output files. `script` is the scheduler's copy.
pub(crate) fn add_files(client: &Client, record: &mut Record, script: Option<String>) {
    let batch = client.batch;
    if record.job.submit_line.is_empty() {
        record.job.submit_line = (batch.submit_words)(record, script.as_deref());
    }
    if record.interactive {
        let gap = "The job has no script, so its output went to whoever started it.";
        return record.job.gaps.push(gap.into());
    }
    let (path, arguments) = (batch.script_file)(record).unzip();
    let path = path.filter(|path| !path.is_empty());
    let mut script = script.map(|text| Script {
        text,
        ..Script::default()
    });
    if script.is_none() {
        script = script_from_file(path.as_deref(), record);
    }
    let text = script.as_ref().map(|script| script.text.as_str());
    let reads_arguments = |text: &str| ["$1", "${1", "$@", "$*"].iter().any(|it| text.contains(it));
    let none_known =
        record.job.submit_line.is_empty() && arguments.as_ref().is_none_or(Vec::is_empty);
    if none_known && text.is_some_and(reads_arguments) {
        let gap = "The command that submitted the job is not known, so its script may have had arguments.";
        record.job.gaps.push(gap.into());
    }
    // A script that several users share is not quoted, and still names the output.
    let unquoted = path.as_ref().filter(|_| text.is_none());
    let unquoted = unquoted.and_then(|path| read_text(Path::new(path)).ok());
    record.job.output_files = (batch.output_files)(record, text.or(unquoted.as_deref()));
    if record.appends {
        note_earlier_output(record);
    }
    if record.job.output_files.is_empty() {
        let gap = "No output file of the job is known. `mpi-doctor explain FILE` reads one.";
        record.job.gaps.push(gap.into());
    }
    record.job.script = script.map(|script| Script {
        path,
        arguments: arguments.unwrap_or_default(),
        ..script
    });
}

/// Notes where the job's own output starts in files that it adds to, or that this is not known.
fn note_earlier_output(record: &mut Record) {
    let job = &mut record.job;
    let size = |file: &String| Some(record.earlier_output.iter().find(|it| it.0 == *file)?.1);
    let is_older = |file: &&String| {
        let made = std::fs::metadata(file).and_then(|about| about.created());
        let made = made.ok().and_then(|it| Timestamp::try_from(it).ok());
        let times = made.zip(second(job.submitted.as_ref()));
        size(file).is_none() && times.is_some_and(|(made, submitted)| made.as_second() < submitted)
    };
    let older = job.output_files.iter().filter(is_older);
    let gaps: Vec<_> = older
        .map(|file| format!("{file} is older than the job, which added to it, so it may hold other jobs' output too."))
        .collect();
    job.gaps.extend(gaps);
    let sizes = job.output_files.iter().map(|file| size(file).unwrap_or(0));
    job.earlier_output_bytes = sizes.collect();
    if job.earlier_output_bytes.iter().all(|&size| size == 0) {
        job.earlier_output_bytes.clear();
    }
}

/// The script as its file has it now. A gap says so, or why there is none.
fn script_from_file(path: Option<&str>, record: &mut Record) -> Option<Script> {
    let job = &mut record.job;
    let why = match job.foreign && record.queued {
        true => format!(
            "The job is {}'s, so {} does not show its script",
            job.user, job.scheduler
        ),
        false => format!("{} has no copy of the script to show", job.scheduler),
    };
    let Some(path) = path else {
        job.gaps.push(format!("{why}, and no file of it is known."));
        return None;
    };
    let read = || {
        let about = Path::new(path).metadata()?;
        // Another user's word must not make us quote a file that is not theirs.
        if job.foreign && Some(about.uid()) != record.uid {
            return Err(std::io::Error::other("it is not the user's own file"));
        }
        Ok((read_text(Path::new(path))?, about.mtime()))
    };
    let (text, written) = match read() {
        Ok(file) => file,
        Err(error) => {
            job.gaps
                .push(format!("{why}, and {path} cannot be read: {error}."));
            return None;
        }
    };
    let changed = second(job.submitted.as_ref())
        .is_none_or(|submitted| written > submitted + record.time_error);
    job.gaps.push(match changed {
        true => format!(
            "{why}. This is {path} as it is now, and it has changed since the job was submitted."
        ),
        false => {
            format!("{why}. This is {path}, which has not changed since the job was submitted.")
        }
    });
    Some(Script {
        text,
        not_replayed: changed.then(|| "the script has changed since the job was submitted".into()),
        ..Script::default()
    })
}

/// Reads those of a job's output files that are its own. Also gives a sentence for each other one.
pub(crate) fn read_output(job: &mut BatchJob, watchlist: Watchlist) -> (Output, Vec<String>) {
    let (mut readable, mut unread) = (Vec::new(), Vec::new());
    let has_run = job.started.is_some() || job.state == JobState::Unknown;
    for (at, file) in job.output_files.iter().enumerate().filter(|_| has_run) {
        match check(Path::new(file), job) {
            Ok(()) => readable.push((file, job.earlier_output_bytes.get(at).copied().unwrap_or(0))),
            Err(why) => unread.push(format!("The output file {file} {why}.")),
        }
        let folder = Path::new(file).parent();
        if let Some(folder) = folder.filter(|it| it.try_exists().is_ok_and(|exists| !exists)) {
            job.missing_output_folder = Some(folder.to_string_lossy().into());
        }
    }
    let output = match readable.iter().all(|&(_, earlier)| earlier == 0) {
        true => {
            let files = Vec::from_iter(readable.iter().map(|&(file, _)| file));
            log::read_paths(&files, watchlist, &mut |_| {}).map_err(|it| it.to_string())
        }
        false => read_after(&readable, watchlist).map_err(|it| it.to_string()),
    };
    let output = output.map_err(|error| unread.push(format!("The output was not read: {error}.")));
    (output.unwrap_or_default(), unread)
}

/// Reads files with their first bytes blanked, so that each line keeps its number.
fn read_after(files: &[(&String, u64)], watchlist: Watchlist) -> std::io::Result<Output> {
    let names = files.iter().map(|&(name, _)| name.clone());
    let mut collector = log::Collector::new(names.collect(), watchlist);
    for (source, &(name, earlier)) in files.iter().enumerate() {
        let mut file = std::fs::File::open(name)?;
        // A file that has shrunk was begun anew.
        let size = file.metadata()?.len();
        let mut to_blank = if earlier <= size { earlier as usize } else { 0 };
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = file.read(&mut buffer)? {
            let (old, new) = buffer[..count].split_at(to_blank.min(count));
            let breaks = vec![b'\n'; memchr::memchr_iter(b'\n', old).count()];
            collector.feed(source, &breaks);
            collector.feed(source, new);
            to_blank -= old.len();
        }
    }
    Ok(collector.finish())
}

/// Why a file does not count as the job's output.
fn check(file: &Path, job: &BatchJob) -> Result<(), String> {
    let unreadable = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => {
            "is not there: it was moved or deleted, or only the job's nodes see it".into()
        }
        _ if job.foreign => format!("is {}'s, and cannot be read: {error}", job.user),
        _ => format!("cannot be read: {error}"),
    };
    let about = file.metadata().map_err(unreadable)?;
    if !about.is_file() {
        return Err("is no plain file, so nothing was kept".into());
    }
    std::fs::File::open(file).map_err(unreadable)?;
    let owner = || nix::unistd::User::from_name(&job.user).ok().flatten();
    if job.foreign && owner().is_none_or(|owner| owner.uid.as_raw() != about.uid()) {
        return Err(format!(
            "is not {}'s own file, so it was not read",
            job.user
        ));
    }
    let after = second(job.ended.as_ref()).is_some_and(|end| about.mtime() > end + CLOCK_SLACK);
    let before =
        second(job.started.as_ref()).is_some_and(|start| about.mtime() < start - CLOCK_SLACK);
    let when = match () {
        () if after => "after the job ended",
        () if before => "before the job started",
        () => return Ok(()),
    };
    Err(format!(
        "was last written {when}, so it may be another job's. `mpi-doctor explain` reads it as it is"
    ))
}
