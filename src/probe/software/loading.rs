//! What the loader would run for a program before its `main`, found without running any of it.

use std::path::{Path, PathBuf};

use super::elf::Elf;
use super::loader::Query;
use super::search;
use crate::case::Environment;
use crate::probe::files;
use crate::probe::job::Job;

/// The libraries of a dynamic program, as far as a trial must know them.
pub(crate) struct Loading {
    /// The MPI library that it gets.
    pub(crate) libmpi: Option<PathBuf>,
    pub(crate) libraries: Vec<PathBuf>,
    /// The names of the libraries that the loader does not find.
    pub(crate) missing: Vec<String>,
    /// Whether a library that is neither the system's nor MPI's runs code when it is loaded.
    pub(crate) runs_users_code: bool,
}

impl Loading {
    /// Whether it is linked to a shared MPI, directly or through another library.
    pub(crate) fn needs_mpi(&self) -> bool {
        self.libmpi.is_some() || self.missing.iter().any(|name| name.contains("mpi"))
    }
}

/// Whether a file is the main library of an MPI, and not a binding or a plugin.
pub(crate) fn is_libmpi(path: &str) -> bool {
    let name = crate::command::base_name(path);
    let stem = name.split('.').next().unwrap_or_default();
    let vendors = ["libmpi_cray", "libmpi_gnu", "libmpi_intel", "libmpi_ibm"];
    ["libmpi", "libmpich", "libmpi_abi"].contains(&stem)
        || vendors.iter().any(|start| stem.starts_with(start))
}

/// Asks the loader about a program that starts in this environment.
pub(crate) fn loading(program: &Path, environment: &Environment) -> Loading {
    let job = Job::in_environment(environment);
    let trace = Query::new(&job, &files::real(program), &[]).trace();
    let found = &trace.found;
    let libmpi = found.iter().find(|(name, _)| is_libmpi(name));
    let libmpi = libmpi.map(|(_, path)| path.clone());
    // What the user preloads is a part of the environment, and may be the very fault.
    let preloaded = job.variable("LD_PRELOAD").unwrap_or_default();
    let mut trusted: Vec<_> = found
        .iter()
        .map(|(name, _)| name.clone())
        .filter(|name| name.starts_with("libmpi") || preloaded.contains(name.as_str()))
        .collect();
    let mut position = 0;
    while let Some(name) = trusted.get(position) {
        let elf = trace.path_of(name).and_then(Elf::open);
        let mut needed = elf.map(|elf| elf.needed()).unwrap_or_default();
        needed.retain(|name| !trusted.contains(name));
        trusted.extend(needed);
        position += 1;
    }
    let is_users = |(name, path): &&(String, PathBuf)| {
        let folder = files::real(path.parent().unwrap_or(path));
        let is_systems =
            |system| files::real(system) == folder && !folder.starts_with("/usr/local");
        !trusted.contains(name) && !search::SYSTEM.iter().any(is_systems)
    };
    let mut own = found.iter().filter(is_users);
    Loading {
        runs_users_code: own
            .any(|(_, path)| Elf::open(path).is_some_and(|elf| elf.has_constructors())),
        libmpi,
        libraries: found.iter().map(|(_, path)| path.clone()).collect(),
        missing: trace.missing,
    }
}
