//! Finds the inputs, and diagnoses them on every core.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use walkdir::WalkDir;

use super::summary::Summary;
use super::{Inputs, Source, Unreadable, is_earlier_result, load_each};
use crate::case::{BatchJob, Texts, Visitor};
use crate::knowledge::Knowledge;
use crate::report::{Pseudonyms, Report, Secrets};

/// A login node is shared, and reading soon waits for the file system anyway.
const MOST_THREADS: usize = 8;

/// Every input, in the order of the paths.
#[derive(Default)]
pub(super) struct Scan {
    pub(super) summaries: Vec<Summary>,
    pub(super) unreadable: Vec<Unreadable>,
}

pub(super) fn scan(
    inputs: Inputs<'_>,
    knowledge: &Knowledge,
    anonymize: bool,
    progress: &mut dyn FnMut(usize, usize),
) -> Scan {
    let mut scan = Scan::default();
    let sources: Vec<_> = match inputs {
        Inputs::Paths(paths) => {
            let files = find(paths, &mut scan.unreadable).into_iter();
            files
                .filter(|file| !is_earlier_result(file))
                .map(Source::File)
                .collect()
        }
        Inputs::Jobs(jobs) => jobs
            .into_iter()
            .map(|job| Source::Job(job.into()))
            .collect(),
    };
    let reader = Reader {
        knowledge,
        secrets: Secrets::of_process(),
        pseudonyms: anonymize.then(Mutex::default),
        large_report: Mutex::default(),
    };
    let next = AtomicUsize::new(0);
    let results = Mutex::new(Vec::with_capacity(sources.len()));
    let work = |progress: &mut dyn FnMut(usize, usize)| {
        while let at = next.fetch_add(1, Ordering::Relaxed)
            && let Some(source) = sources.get(at)
        {
            progress(at, sources.len());
            let result = reader.read(source);
            results
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push((at, result));
        }
    };
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        for _ in 1..cores.min(MOST_THREADS).min(sources.len()) {
            // Under a limit on processes, this thread does the work alone.
            let _ = std::thread::Builder::new().spawn_scoped(scope, || work(&mut |_, _| {}));
        }
        work(progress);
    });

    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_unstable_by_key(|(at, _)| *at);
    for result in results.into_iter().flat_map(|(_, jobs)| jobs) {
        match result {
            Ok(summary) => scan.summaries.push(summary),
            Err(unreadable) => scan.unreadable.push(unreadable),
        }
    }
    reader.secrets.mask(&mut scan.unreadable);
    if let Some(pseudonyms) = reader.pseudonyms {
        let mut pseudonyms = pseudonyms
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        pseudonyms.learn_process();
        pseudonyms.learn(&mut scan);
        pseudonyms.replace(&mut scan);
    }
    scan
}

struct Reader<'k> {
    knowledge: &'k Knowledge,
    secrets: Secrets,
    pseudonyms: Option<Mutex<Pseudonyms>>,
    /// Held while a large report is in memory, so that only one is at a time.
    large_report: Mutex<()>,
}

impl Reader<'_> {
    fn read(&self, source: &Source) -> Vec<Result<Summary, Unreadable>> {
        // A job whose output cannot be read is named too, with its user and its nodes.
        if let (Source::Job(job), Some(pseudonyms)) = (source, &self.pseudonyms) {
            let mut pseudonyms = pseudonyms.lock().unwrap_or_else(PoisonError::into_inner);
            pseudonyms.learn(&mut BatchJob::clone(job));
        }
        let mut _turn = None;
        let mut wait_for_turn = || _turn = Some(self.large_report.lock());
        let mut jobs = Vec::new();
        load_each(
            source,
            self.knowledge,
            &mut wait_for_turn,
            &mut |source, report| {
                jobs.push(match report {
                    Ok(report) => Ok(self.summarise(source, report)),
                    Err(error) => Err(Unreadable::new(Path::new(&source.name()), error)),
                });
            },
        );
        jobs
    }

    fn summarise(&self, source: &Source, mut report: Report) -> Summary {
        let mut summary = Summary::new(source, &report);
        let mut secrets = self.secrets.clone();
        secrets.learn(&mut report.case);
        secrets.mask(&mut summary);
        summary.shorten();
        if let Some(pseudonyms) = &self.pseudonyms {
            let mut pseudonyms = pseudonyms.lock().unwrap_or_else(PoisonError::into_inner);
            pseudonyms.learn(&mut report.case);
        }
        summary
    }
}

/// The files at and under the paths, each once. Hidden ones and links to folders are passed over.
pub(super) fn find(paths: &[PathBuf], unreadable: &mut Vec<Unreadable>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    for root in paths {
        if !root.is_dir() {
            let real = root.canonicalize().unwrap_or_else(|_| root.clone());
            files.extend(seen.insert(real).then(|| root.clone()));
            continue;
        }
        let real_root = root.canonicalize().unwrap_or_else(|_| root.clone());
        let walk = WalkDir::new(root)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter();
        for entry in
            walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let reason = error
                        .io_error()
                        .map_or(error.to_string(), ToString::to_string);
                    unreadable.push(Unreadable::new(error.path().unwrap_or(root), reason));
                    continue;
                }
            };
            let path = entry.path();
            if entry.file_type().is_file() || path.is_file() {
                let real = real_root.join(path.strip_prefix(root).unwrap_or(path));
                files.extend(seen.insert(real).then(|| path.to_owned()));
            } else if !path.is_dir() {
                // Reading a pipe or a device might never end.
                unreadable.push(Unreadable::new(
                    path,
                    "it is not a plain file, or is a broken link",
                ));
            }
        }
    }
    files
}

impl Unreadable {
    fn new(path: &Path, reason: impl ToString) -> Self {
        let (input, reason) = (path.to_string_lossy(), reason.to_string());
        let repeated = format!("cannot read {input}: ");
        Self {
            reason: reason.strip_prefix(&repeated).unwrap_or(&reason).into(),
            input: input.into(),
        }
    }
}

impl Texts for Unreadable {
    fn visit(&mut self, _: &'static str, visitor: &mut Visitor<'_>) {
        visitor("Unreadable.input", &mut self.input);
        visitor("Unreadable.reason", &mut self.reason);
    }
}

impl Texts for Scan {
    fn visit(&mut self, field: &'static str, visitor: &mut Visitor<'_>) {
        self.summaries.visit(field, visitor);
        self.unreadable.visit(field, visitor);
    }
}
