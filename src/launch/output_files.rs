//! The files to which a launch sends its output, and the part of each that this run wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::case::Redirection;
use crate::command::{Plan, Role};
use crate::launcher::Start;
use crate::log::Collector;

const MOST_FILES: usize = 256;
/// Of a long file, this much of the start and of the end is read.
const PIECE: u64 = 512 << 10;

/// The files among this process's standard streams.
pub(crate) fn redirections() -> Vec<Redirection> {
    let here = std::env::current_dir().unwrap_or_default();
    let redirection = |descriptor: u8| {
        let path = fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?;
        let info = fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).ok()?;
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:"))?;
        let flags = i32::from_str_radix(flags.trim(), 8).ok()?;
        let written = path.metadata().ok().filter(fs::Metadata::is_file)?.len() > 0;
        Some(Redirection {
            descriptor,
            path: path.strip_prefix(&here).unwrap_or(&path).to_str()?.into(),
            // A script that sends all its output to one file has written to it already.
            appends: descriptor > 0 && (written || flags & libc::O_APPEND != 0),
        })
    };
    (0..=2).filter_map(redirection).collect()
}

/// A launch's output files, as they were before it started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct OutputFiles {
    patterns: Vec<PathBuf>,
    folder: PathBuf,
    job_id: Option<String>,
    before: BTreeMap<String, State>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct State {
    inode: u64,
    length: u64,
    modified: Option<SystemTime>,
    /// A hash of the last bytes, which are still there if the file was only added to.
    ending: u64,
}

/// A file that fits a pattern, with the job's number that its name holds.
type Found = (PathBuf, Option<String>);

impl OutputFiles {
    pub(super) fn before(plan: &Plan) -> Self {
        let launcher = plan.launcher();
        let folder = match launcher.start {
            Start::Scheduler(_) => plan.rank_folder(),
            _ => PathBuf::from(&plan.folder),
        };
        let directives = plan.directives_for(&[Role::Output]).into_iter();
        let named = directives
            .flat_map(|it| (launcher.behaviour.output_files)(&it.name, &it.value))
            .map(|pattern| folder.join(pattern));
        let redirections = plan.invocation.redirections.iter();
        let redirected = redirections
            .filter(|it| it.descriptor > 0)
            .map(|it| Path::new(&plan.folder).join(it.path.replace('%', "%%")));
        Self::of(
            named.chain(redirected).collect(),
            plan.folder.as_ref(),
            plan.job_id(),
        )
    }

    fn of(patterns: Vec<PathBuf>, folder: &Path, job_id: Option<String>) -> Self {
        let found = patterns.iter().flat_map(|pattern| expand(pattern));
        let state = |(path, _): Found| {
            let file = open(&path)?;
            Some((path.to_str()?.to_owned(), State::of(&file)?))
        };
        Self {
            before: found.filter_map(state).collect(),
            patterns,
            folder: folder.into(),
            job_id,
        }
    }

    /// Adds what was written since. `job_id` is the job's number, if that was learnt meanwhile.
    pub(super) fn read(self, job_id: Option<String>, collector: &mut Collector) {
        let job_id = job_id.or(self.job_id.clone());
        let before = |path: &Path| self.before.get(path.to_str()?);
        let found = self.patterns.iter().flat_map(|pattern| expand(pattern));
        let mut found: BTreeSet<Found> = found.collect();
        // A new job makes new files.
        found.retain(|(path, job)| match (job, &job_id) {
            (Some(job), Some(own)) => job.trim_start_matches('0') == own,
            (Some(_), None) => before(path).is_none(),
            (None, _) => true,
        });
        let jobs: BTreeSet<_> = found.iter().filter_map(|(_, job)| job.clone()).collect();
        if jobs.len() > 1 {
            found.retain(|(_, job)| job.is_none());
            collector
                .notice("several jobs made output files of this name, so none was read".into());
        }
        let written = found.iter().filter_map(|(path, _)| {
            let file = open(path)?;
            let now = State::of(&file)?;
            let start = match before(path) {
                Some(old) if *old == now => return None,
                Some(old) if old.is_start_of(&now, &file) => old.length,
                _ => 0,
            };
            (start < now.length).then_some((path, file, start, now.length))
        });
        for (position, (path, file, start, end)) in written.enumerate() {
            if position == MOST_FILES {
                return collector.notice(format!("only {MOST_FILES} output files were read"));
            }
            let name = path.strip_prefix(&self.folder).unwrap_or(path).display();
            let label = if start > 0 { " (this run's part)" } else { "" };
            if end - start <= 2 * PIECE {
                collector.add_file(format!("{name}{label}"), &bytes(&file, start, end));
            } else {
                collector.add_file(
                    format!("{name}{label}"),
                    &bytes(&file, start, start + PIECE),
                );
                collector.add_file(format!("{name} (end)"), &bytes(&file, end - PIECE, end));
                collector.notice(format!("of {name}, only the start and the end were read"));
            }
        }
    }
}

impl State {
    fn of(file: &File) -> Option<Self> {
        let metadata = file.metadata().ok()?;
        Some(Self {
            inode: metadata.ino(),
            length: metadata.len(),
            modified: metadata.modified().ok(),
            ending: ending(file, metadata.len()),
        })
    }

    fn is_start_of(&self, now: &Self, file: &File) -> bool {
        self.inode == now.inode
            && self.length < now.length
            && self.ending == ending(file, self.length)
    }
}

fn ending(file: &File, length: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(&bytes(file, length.saturating_sub(1024), length));
    hasher.finish()
}

fn bytes(file: &File, start: u64, end: u64) -> Vec<u8> {
    let mut bytes = vec![0; (end - start) as usize];
    let read = file.read_exact_at(&mut bytes, start);
    read.map(|()| bytes).unwrap_or_default()
}

/// Only a regular file: to read from a pipe would take the job's output away.
fn open(path: &Path) -> Option<File> {
    let mut options = File::options();
    let options = options.read(true).custom_flags(libc::O_NONBLOCK);
    let is_own = path.is_file() && !path.starts_with("/dev/fd") && !path.starts_with("/proc");
    let is_stream = ["/dev/stdout", "/dev/stderr"]
        .map(Path::new)
        .contains(&path);
    (is_own && !is_stream).then(|| options.open(path).ok())?
}

/// The paths that fit a pattern.
fn expand(pattern: &Path) -> Vec<Found> {
    let mut found = vec![(PathBuf::new(), None)];
    for part in pattern {
        let Some(regex) = part
            .to_str()
            .filter(|it| it.contains('%'))
            .and_then(expression)
        else {
            found.iter_mut().for_each(|(path, _)| path.push(part));
            continue;
        };
        let inside = |(folder, job): Found| {
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            let fitting = entries.filter_map(|entry| {
                let name = entry.file_name();
                let number = regex.captures(name.to_str()?)?.get(1);
                Some((
                    entry.path(),
                    number.map(|it| it.as_str().into()).or(job.clone()),
                ))
            });
            fitting.collect::<Vec<_>>()
        };
        found = found.into_iter().flat_map(inside).collect();
    }
    found
}

/// What one part of a path matches. Its first group is the job's number.
fn expression(part: &str) -> Option<Regex> {
    let (mut source, mut letters) = (String::from("^"), part.chars());
    while let Some(letter) = letters.next() {
        if letter != '%' {
            source += &regex::escape(&letter.to_string());
            continue;
        }
        source += match letters.find(|it| !it.is_ascii_digit()) {
            Some('%') | None => "%",
            Some('j') => "([0-9]+)",
            Some('J') => r"([0-9]+)(?:\.[0-9]+)?",
            Some('A' | 'a' | 'g' | 'n' | 'p' | 'r' | 't') => "[0-9]+",
            Some(_) => ".+",
        };
    }
    Regex::new(&(source + "$")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line that is read, after its place, when the files `old` become `new`.
    fn read(
        pattern: &str,
        job: Option<&str>,
        old: &[(&str, &str)],
        new: &[(&str, &str)],
    ) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let write = |files: &[(&str, &str)]| {
            for (name, text) in files {
                fs::write(folder.path().join(name), text).unwrap();
            }
        };
        write(old);
        let files = OutputFiles::of(vec![folder.path().join(pattern)], folder.path(), None);
        write(new);
        let mut collector = Collector::new(Vec::new(), Default::default());
        files.read(job.map(String::from), &mut collector);
        let output = collector.finish();
        let lines = output.lines.iter();
        lines
            .map(|it| format!("{} {}", output.place(it), it.text))
            .collect()
    }

    #[test]
    fn only_what_this_run_wrote_is_read() {
        let old = [("o.0", "old\n"), ("o.1", "old\n"), ("o.2", "old\n")];
        let new = [
            ("o.0", "old\nadded\n"),
            ("o.1", "written anew\n"),
            ("o.x", "other\n"),
        ];
        assert_eq!(
            read("o.%t", None, &old, &new),
            ["o.0 (this run's part):1 added", "o.1:1 written anew"]
        );
    }

    #[test]
    fn another_jobs_file_is_never_read() {
        let new = [("j7", "theirs\n"), ("j8", "ours\n")];
        assert_eq!(read("j%j", Some("8"), &[], &new), ["j8:1 ours"]);
        assert_eq!(read("j%j", None, &[("j7", "")], &new), ["j8:1 ours"]);
        assert_eq!(read("j%j", None, &[], &new), [""; 0]);
    }
}
