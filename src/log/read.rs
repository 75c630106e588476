//! Reads saved logs from files or standard input.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::archive::{Allowance, Archive, Member};
use super::unpack::{Reader, unpack};
use super::{Collector, Watchlist};
use crate::case::Output;

/// Where reading stops in a compressed file or a pipe, either of which may have no end.
const MOST_BYTES: u64 = 4 << 30;
const MOST_LINES: u64 = 100_000_000;
/// How deeply archives may lie in each other.
const DEEPEST: usize = 4;

/// How far reading has come.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress<'a> {
    pub(crate) name: &'a str,
    /// Bytes of the file itself, before decompression.
    pub(crate) done: u64,
    /// Unknown for a pipe.
    pub(crate) total: Option<u64>,
}

/// A log that could not be read at all.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {name}: {cause}")]
pub(crate) struct ReadError {
    name: String,
    cause: io::Error,
}

/// Reads logs as the output of one job. `-` is standard input.
///
/// Damage part of the way through a log is a notice in the output, and what came before it counts.
pub(crate) fn read_paths(
    paths: &[impl AsRef<Path>],
    watchlist: Watchlist,
    progress: &mut dyn FnMut(Progress<'_>),
) -> Result<Output, ReadError> {
    let mut collector = Collector::new(Vec::new(), watchlist);
    for path in paths {
        read_file(path.as_ref(), progress, |name, text, reading| {
            reading.collect(name, text, 0, &mut collector)
        })?;
    }
    Ok(collector.finish())
}

/// Reads a file as one job's output, or each member of a tar as a job's: all, or `only` the one
/// at that position.
pub(crate) fn read_jobs(
    path: &Path,
    only: Option<usize>,
    watchlist: &Watchlist,
    each: &mut dyn FnMut(Option<Member>, io::Result<Output>),
) -> Result<(), ReadError> {
    let collector = || Collector::new(Vec::new(), watchlist.clone());
    read_file(path, &mut |_| {}, |name, text, reading| {
        let (archive, text) = Archive::recognise(text)?;
        if archive != Some(Archive::Tar) {
            let mut collector = collector();
            reading.collect(name, text, 0, &mut collector)?;
            each(None, Ok(collector.finish()));
            return Ok(());
        }
        Archive::Tar.visit(text, reading.allowance, &mut |member, stream| {
            if only.is_none_or(|position| position == member.position) {
                let (name, mut collector) = (format!("{name}/{}", member.name), collector());
                let read = reading.collect_member(&name, stream, 1, &mut collector);
                each(Some(member), read.map(|()| collector.finish()));
            }
        })
    })
}

/// Reads text that is already in memory.
pub(crate) fn read_text(name: &str, text: &str, watchlist: Watchlist) -> Output {
    let mut collector = Collector::new(vec![name.into()], watchlist);
    collector.feed(0, text.as_bytes());
    collector.finish()
}

fn name_of(path: &Path) -> String {
    match path == Path::new("-") {
        true => "stdin".into(),
        false => path.to_string_lossy().replace(char::is_control, "?"),
    }
}

/// The stream at a path, and its size if it is a plain file.
pub(crate) fn open(path: &Path) -> io::Result<(Reader<'static>, Option<u64>)> {
    tracing::debug!(?path, "reading");
    if path == Path::new("-") {
        return Ok((Box::new(io::stdin().lock()), None));
    }
    let file = File::open(path)?;
    let about = file.metadata()?;
    if about.is_dir() {
        return Err(io::Error::other(
            "it is a folder: `mpi-doctor triage` reads folders",
        ));
    }
    Ok((Box::new(file), about.is_file().then_some(about.len())))
}

/// Opens a file, and hands on its name and its unpacked text.
fn read_file(
    path: &Path,
    progress: &mut dyn FnMut(Progress<'_>),
    read: impl FnOnce(&str, Reader<'_>, &mut Reading<'_>) -> io::Result<()>,
) -> Result<(), ReadError> {
    let (name, done) = (name_of(path), Cell::new(0));
    let result = open(path).and_then(|(file, total)| {
        let (text, compressed) = unpack(Box::new(Counted(file, &done)))?;
        let mut reading = Reading {
            plain_size: total.filter(|_| !compressed),
            allowance: &Allowance::new(),
            report_progress: &mut || {
                let (name, done) = (name.as_str(), done.get());
                progress(Progress { name, done, total });
            },
        };
        read(&name, text, &mut reading)
    });
    result.map_err(|cause| ReadError { name, cause })
}

/// One file that is being read.
struct Reading<'a> {
    /// Unknown for a pipe or a compressed file.
    plain_size: Option<u64>,
    allowance: &'a Allowance,
    report_progress: &'a mut dyn FnMut(),
}

impl Reading<'_> {
    /// Collects a log, or every log in an archive.
    fn collect(
        &mut self,
        name: &str,
        text: Reader<'_>,
        depth: usize,
        collector: &mut Collector,
    ) -> io::Result<()> {
        let (archive, text) = Archive::recognise(text)?;
        let Some(archive) = archive else {
            return self.collect_log(name, text, collector);
        };
        if depth == DEEPEST {
            return Err(io::Error::other("it lies in too many other archives"));
        }
        let (before, mut left_out) = (collector.source_count(), Vec::new());
        let visited = archive.visit(text, self.allowance, &mut |member, stream| {
            let name = format!("{name}/{}", member.name);
            if let Err(error) = self.collect_member(&name, stream, depth + 1, collector) {
                left_out.push(format!("{}: {error}", member.name));
            }
        });
        if collector.source_count() == before {
            visited?;
            let why = left_out.first().map(|first| format!(" ({first})"));
            let why = why.unwrap_or_default();
            return Err(io::Error::other(format!("it holds no log{why}")));
        }
        if let Some(first) = left_out.first() {
            let count = left_out.len();
            collector.notice(format!(
                "{count} of the files in {name} could not be read ({first})"
            ));
        }
        if let Err(error) = visited {
            collector.notice(format!("{name} was read only in part: {error}"));
        }
        Ok(())
    }

    fn collect_member(
        &mut self,
        name: &str,
        stream: Reader<'_>,
        depth: usize,
        collector: &mut Collector,
    ) -> io::Result<()> {
        let text = self.allowance.limit(unpack(stream)?.0);
        self.collect(name, text, depth, collector)
    }

    fn collect_log(
        &mut self,
        name: &str,
        mut text: Reader<'_>,
        collector: &mut Collector,
    ) -> io::Result<()> {
        let source = collector.add_source(name.into());
        let small = self.plain_size.is_some_and(|size| size < 32 << 10);
        let mut buffer = vec![0; if small { 8 << 10 } else { 128 << 10 }];
        let mut unpacked = 0;
        loop {
            let count = match text.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => {
                    collector.notice(format!(
                        "{name} is damaged or cut short after {unpacked} bytes: {error}"
                    ));
                    break;
                }
            };
            collector.feed(source, &buffer[..count]);
            unpacked += count as u64;
            (self.report_progress)();
            if self.plain_size.is_none()
                && (unpacked >= MOST_BYTES || collector.lines_in(source) >= MOST_LINES)
            {
                collector.notice(format!(
                    "{name} was read only up to the limit of {} GiB or {} million lines: give it as a plain file to read it all",
                    MOST_BYTES >> 30,
                    MOST_LINES / 1_000_000,
                ));
                break;
            }
        }
        collector.close(source);
        Ok(())
    }
}

/// Counts the bytes that are read.
struct Counted<'a>(Reader<'static>, &'a Cell<u64>);

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.set(self.1.get() + count as u64);
        Ok(count)
    }
}
