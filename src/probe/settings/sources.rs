//! Which configuration files the job's software reads, the weakest first.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::formats::{self, Entry};
use super::setting;
use crate::case::{Component, FoundBy, MpiFamily, Setting, SettingSource, version_in};
use crate::command::{Strength, assignments};
use crate::launcher::openmpi;
use crate::probe::files;
use crate::probe::job::Job;
use crate::probe::software::elf::Elf;
use crate::probe::software::{Software, search};

const MOST_PER_FILE: usize = 500;

/// The settings in the libraries' files, the weakest first.
pub(super) fn read_all(job: &Job, software: &Software) -> Vec<(Strength, Setting)> {
    let preferred = job.variable("FI_PREFER_SYSCONFIG").map(str::to_lowercase);
    let fabric_strength = match preferred.as_deref() {
        Some("1" | "y" | "yes" | "true" | "on") => Strength::Forced,
        _ => Strength::Default,
    };
    let mut found = Vec::new();
    let mut add = |strength, name: &str, value: &str, place: &str| {
        found.extend(setting(name, value, SettingSource::File, place).map(|it| (strength, it)));
    };
    let mut add_file = |strength, path: &Path, parse: fn(&str) -> Vec<Entry>| {
        let text = files::read(path).unwrap_or_default();
        for (line, name, value) in parse(&text).into_iter().take(MOST_PER_FILE) {
            add(strength, name, value, &format!("{}:{line}", path.display()));
        }
    };
    for path in ucx(job, software).unwrap_or_default() {
        add_file(Strength::Default, &path, formats::ucx);
    }
    if let Some(path) = libfabric(software) {
        add_file(fabric_strength, &path, formats::libfabric);
    }

    let launcher = software.launcher.as_ref().and_then(|it| it.mpi.as_ref());
    let on_prrte = launcher.is_some_and(|mpi| {
        mpi.family == MpiFamily::OpenMpi && version_in(mpi.version.as_deref(), ">=5")
    });
    let folder = software.open_mpi_configuration.clone();
    let plan = super::plan(&job.request);
    for (project, folder) in [
        (openmpi::OPEN_MPI, folder.clone()),
        (openmpi::PRRTE, folder.filter(|_| on_prrte)),
        (openmpi::PMIX, pmix_folder(job, software)),
    ] {
        let Some(folder) = folder else { continue };
        for (line, forced) in project.parameters(&plan, &[folder]) {
            let options = line.options.iter();
            for (name, value) in options.flat_map(|it| assignments(&openmpi::RECORD, it)) {
                let strength = match name.contains("_MCA_") {
                    _ if forced => Strength::Forced,
                    true => Strength::Default,
                    false => Strength::BelowOptions,
                };
                add(strength, &name, &value, &line.place);
            }
        }
    }
    found
}

/// The folder that was compiled into a library, as the string with this ending.
fn compiled_in(elf: &Elf, ending: &str) -> Option<PathBuf> {
    let is_it = |text: &&str| text.starts_with('/') && text.ends_with(ending);
    elf.strings().find(is_it).map(PathBuf::from)
}

/// What UCX reads has changed between versions, and each libucs names its own.
fn ucx(job: &Job, software: &Software) -> Option<Vec<PathBuf>> {
    let libucs = Path::new(&software.library("libucs")?.path);
    let elf = Elf::open(libucs)?;
    let system = compiled_in(&elf, "/ucx/ucx.conf")
        .or_else(|| Some(compiled_in(&elf, "/etc/ucx")?.join("ucx.conf")));
    let mut paths = Vec::from_iter(system);
    if elf.mentions("UCX_CONFIG_DIR") {
        let mut beside = ["etc/ucx/ucx.conf", "etc/ucx.conf"].into_iter();
        let beside = beside.find(|file| elf.mentions(&format!("../{file}")));
        paths.extend(beside.map(|file| files::real(libucs.with_file_name("..")).join(file)));
        let named = ["HOME", "UCX_CONFIG_DIR"].map(|name| job.variable(name));
        let folders = named.into_iter().flatten().chain([""]);
        paths.extend(folders.map(|folder| job.path(folder).join("ucx.conf")));
    }
    // A job started in the home folder reads one ucx.conf twice.
    paths = paths
        .into_iter()
        .rev()
        .unique_by(|it| files::real(it))
        .collect();
    paths.reverse();
    Some(paths)
}

fn libfabric(software: &Software) -> Option<PathBuf> {
    let elf = Elf::open(&software.library("libfabric")?.path)?;
    compiled_in(&elf, "/libfabric.conf")
}

fn pmix_folder(job: &Job, software: &Software) -> Option<PathBuf> {
    let library = software.copies_of(Component::Pmix).next()?;
    if let Some(folder) = job.variable("PMIX_SYSCONFDIR") {
        return Some(folder.into());
    }
    if library.found_by == FoundBy::Bundled {
        return software.open_mpi_configuration.clone();
    }
    let prefix = search::prefix_of(Path::new(&library.real_path));
    Some(match prefix == Path::new("/usr") {
        true if Path::new("/etc/pmix").is_dir() => "/etc/pmix".into(),
        true => "/etc".into(),
        // Debian's is beside the data.
        false if prefix.join("share/pmix-mca-params.conf").exists() => prefix.join("share"),
        false => prefix.join("etc"),
    })
}
