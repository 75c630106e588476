//! Asks the dynamic loader what it would load. No constructor and none of the program is run.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::elf::Elf;
use super::search;
use crate::case::Gap;
use crate::probe::job::Job;
use crate::probe::{child, files};

const GLIBC_LOADERS: [&str; 5] = ["ld-linux", "ld64.so", "ld.so", "ld-lsb", "ld-2."];

/// The loader's answer.
#[derive(Clone, Debug, Default)]
pub(super) struct Trace {
    /// Each library's name and path, in the order of loading.
    pub(super) found: Vec<(String, PathBuf)>,
    pub(super) missing: Vec<String>,
    pub(super) errors: Vec<String>,
    pub(super) gap: Option<Gap>,
}

impl Trace {
    pub(super) fn path_of(&self, name: &str) -> Option<&PathBuf> {
        Some(&self.found.iter().find(|(found, _)| found == name)?.1)
    }
    /// Whether the loader met a file system that does not answer.
    pub(super) fn hung(&self) -> bool {
        self.gap.as_ref().is_some_and(|gap| gap.hung)
    }
}

/// What to ask the loader.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub(super) job: &'a Job,
    /// The real path of a dynamic program.
    pub(super) program: &'a Path,
    /// Libraries that it opens while running.
    pub(super) opened: &'a [PathBuf],
    /// Whether the job's `LD_PRELOAD` and `LD_LIBRARY_PATH` apply.
    pub(super) variables: bool,
    /// Whether to resolve every symbol too.
    pub(super) symbols: bool,
}

impl<'a> Query<'a> {
    /// Asks what the job loads, and resolves no symbols.
    pub(super) fn new(job: &'a Job, program: &'a Path, opened: &'a [PathBuf]) -> Self {
        Self {
            job,
            program,
            opened,
            variables: true,
            symbols: false,
        }
    }
    pub(super) fn trace(self) -> Trace {
        let mut trace = self.ask().unwrap_or_default();
        if trace.found.is_empty() && !trace.hung() {
            // One bad file stops the loader before it lists anything.
            trace.found = self.search_without_loader();
        }
        trace
    }

    fn ask(self) -> Option<Trace> {
        // The loader runs a program's audit libraries even when it only lists.
        let program = Elf::open(self.program).filter(|elf| !elf.names_auditor())?;
        let loader = program.interpreter()?;
        let name = files::base_name(&loader);
        let mut command = self.job.command(&loader);
        if name.starts_with("ld-musl") {
            command.arg("--list");
        } else if !GLIBC_LOADERS.iter().any(|start| name.starts_with(start)) {
            // An unknown loader might run the program.
            return None;
        }
        let own = self.job.variable("LD_PRELOAD").filter(|_| self.variables);
        let opened = self.opened.iter().map(files::text);
        let mut preload = own.map(String::from).into_iter().chain(opened);
        // These reach only the loader, as it is the file that is executed.
        command
            .arg(self.program)
            .env("LD_TRACE_LOADED_OBJECTS", "1")
            .env("LD_PRELOAD", preload.join(":"));
        command.env_remove("LD_VERBOSE");
        if !self.variables {
            command.env_remove("LD_LIBRARY_PATH");
        }
        if self.symbols {
            command.env("LD_WARN", "1").env("LD_BIND_NOW", "1");
        }
        let ran = child::run(command);
        let mut trace = parse(&ran.output, &name);
        for (_, path) in &mut trace.found {
            *path = self.job.path(&path);
        }
        if !matches!(ran.end, child::End::Exited(_)) {
            trace.gap = Some(ran.end.gap("libraries", "the loader"));
        }
        Some(trace)
    }

    /// A rough copy of the loader's search, which is enough to tell which MPI is meant.
    fn search_without_loader(self) -> Vec<(String, PathBuf)> {
        let mut variable = self.job.folders("LD_LIBRARY_PATH");
        variable.retain(|_| self.variables);
        let named = |path: &PathBuf| (files::base_name(path), path.clone());
        let mut found = self.opened.iter().map(named).collect_vec();
        let mut queue = VecDeque::from(self.opened.to_vec());
        queue.push_front(self.program.into());
        while let Some(path) = queue.pop_front() {
            let Some(elf) = Elf::open(&path) else {
                continue;
            };
            let folders = search::folders_for(&elf, &path, &variable);
            for name in elf.needed() {
                if found.iter().all(|(known, _)| *known != name)
                    && let Some(path) = search::first(&folders, &name)
                {
                    queue.push_back(path.clone());
                    found.push((name, path));
                }
            }
        }
        found
    }
}

fn parse(output: &str, loader: &str) -> Trace {
    let mut trace = Trace::default();
    for line in output.lines().filter(|line| !line.trim().is_empty()) {
        let Some(entry) = line.strip_prefix('\t') else {
            trace.errors.push(line.replace('\t', " "));
            continue;
        };
        let entry = entry.rsplit_once(" (0x").map_or(entry, |(entry, _)| entry);
        match entry.split_once(" => ") {
            Some((name, "not found")) => trace.missing.push(name.into()),
            Some((name, path)) if !path.is_empty() => {
                trace.found.push((files::base_name(name), path.into()))
            }
            None if entry.contains('/') && files::base_name(entry) != loader => {
                let soname = Elf::open(entry).and_then(|elf| elf.soname());
                let name = soname.unwrap_or_else(|| files::base_name(entry));
                trace.found.push((name, entry.into()));
            }
            _ => {}
        }
    }
    trace.errors = trace.errors.into_iter().unique().collect();
    trace.missing = trace.missing.into_iter().unique().collect();
    trace
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_kind_of_line() {
        let output = "app: /a/libx.so: version `V2' not found (required by app)\n\tlinux-vdso.so.1 (0x1)\n\
            \t/absent/pre.so (0x2)\n\tlibmpi.so.12 => /my libs/libmpi.so.12 (0x3)\n\tliby.so => not found\n\
            \tliby.so => not found\n\t/lib64/ld-linux-x86-64.so.2 (0x4)\nundefined symbol: f\t(/a/libx.so)\n";
        let trace = parse(output, "ld-linux-x86-64.so.2");
        let found = [
            ("pre.so".into(), "/absent/pre.so".into()),
            ("libmpi.so.12".into(), "/my libs/libmpi.so.12".into()),
        ];
        assert_eq!(trace.found, found);
        assert_eq!(trace.missing, ["liby.so"]);
        assert_eq!(trace.errors[1], "undefined symbol: f (/a/libx.so)");
    }
}
