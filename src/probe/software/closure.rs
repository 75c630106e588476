//! The libraries that a program ends up with, and why each copy was chosen.

use std::path::{Path, PathBuf};

use super::loader::{Query, Trace};
use super::{library, search};
use crate::case::{Component, FoundBy, Library, MissingLibrary};
use crate::probe::files;
use crate::probe::job::Job;

const MOST_ERRORS: usize = 20;

/// A program's libraries as the job gets them, and as it would without the loader's variables.
pub(super) struct Closure<'a> {
    query: Query<'a>,
    pub(super) actual: Trace,
    plain: Trace,
}

impl<'a> Closure<'a> {
    pub(super) fn of(job: &'a Job, program: &'a Path, opened: &'a [PathBuf]) -> Self {
        let variables = ["LD_PRELOAD", "LD_LIBRARY_PATH"]
            .iter()
            .any(|name| job.variable(name).is_some());
        let mut query = Query::new(job, program, opened);
        (query.variables, query.symbols) = (variables, variables);
        let actual = query.trace();
        let plain = if variables && !actual.hung() {
            let (path, mut opened) = (job.folders("LD_LIBRARY_PATH"), opened.to_vec());
            opened.retain(|file| !is_in(file, &path));
            let plain = Query {
                opened: &opened,
                variables: false,
                ..query
            };
            plain.trace()
        } else {
            actual.clone()
        };
        Self {
            query,
            actual,
            plain,
        }
    }

    /// The libraries worth recording, less those whose names are in `known`.
    pub(super) fn libraries(&self, known: &[Library]) -> Vec<Library> {
        let job = self.query.job;
        let is_new = |name: &String| known.iter().all(|library| library.name != *name);
        let new = self.actual.found.iter().filter(|(name, _)| is_new(name));
        let describe = |(name, path): &(String, PathBuf)| {
            let plain = self.plain.path_of(name);
            let same = plain.is_some_and(|plain| files::same(plain, path));
            let found_by = self.found_by(path, same);
            let supplied = matches!(found_by, FoundBy::Preload | FoundBy::LibraryPath);
            let shadows = plain.filter(|_| !same).map(files::text);
            (supplied || library::component(name) != Component::Other).then(|| Library {
                found_by,
                shadows,
                ..library::describe(job, name, path)
            })
        };
        new.filter_map(describe).collect()
    }

    fn found_by(&self, path: &Path, same_without_variables: bool) -> FoundBy {
        let job = self.query.job;
        let mut preloads = job.list("LD_PRELOAD").flat_map(|it| it.split(' '));
        if preloads.any(|entry| job.path(entry) == path || entry == files::base_name(path)) {
            FoundBy::Preload
        } else if !same_without_variables && is_in(path, &job.folders("LD_LIBRARY_PATH")) {
            FoundBy::LibraryPath
        } else if self.query.opened.iter().any(|opened| opened == path) {
            FoundBy::Dlopen
        } else if is_in(path, &search::SYSTEM) {
            FoundBy::System
        } else {
            FoundBy::Rpath
        }
    }

    pub(super) fn missing(&self) -> Vec<MissingLibrary> {
        let Query { job, program, .. } = self.query;
        let missing = self.actual.missing.iter();
        missing
            .map(|name| MissingLibrary {
                name: name.clone(),
                found_in: search::holders(job, name, program),
            })
            .collect()
    }

    /// The loader's complaints. An undefined symbol counts only if the variables cause it: many
    /// sound libraries have some that they never call, and a missing library leaves hundreds.
    pub(super) fn errors(&self) -> Vec<String> {
        let telling = |error: &&String| {
            if error.contains("undefined symbol") {
                self.actual.missing.is_empty() && !self.plain.errors.contains(error)
            } else {
                !error.contains("no version information available")
            }
        };
        let errors = self.actual.errors.iter().filter(telling);
        errors.take(MOST_ERRORS).cloned().collect()
    }
}

fn is_in(file: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|it| it == files::folder_of(file))
}
