//! Libraries that LD_PRELOAD or LD_LIBRARY_PATH puts in the place of others.

use std::path::Path;

use super::libraries::{executables, path_entry};
use super::{Definition, Fact, Find, Job, Scope, list};
use crate::case::{Component, Executable, FoundBy, Library, MpiInstall};
use crate::command::base_name;

pub(super) const FACTS: &[Definition] = &[Definition {
    name: "library-overridden",
    about: "LD_PRELOAD or LD_LIBRARY_PATH supplies a library in the place of another. \
                `foreign`: it is part of MPI's stack, from another installation. `displaces`: it \
                takes the place of the launcher's own MPI. `second_mpi`: it is preloaded beside \
                the program's MPI. `entries`, `whole` and `others` cover all the libraries that \
                the match holds for.",
    fields: &[
        &["name", "value", "library", "path", "version", "shadows"],
        &["user", "entries", "whole", "others"],
        &["foreign", "displaces", "second_mpi"],
    ],
    scope: Scope::AllNodes,
    find: Find::Summed(overrides, together),
}];

/// Whether a file belongs to an installation. /lib is /usr/lib on most systems.
fn belongs_to(path: &str, mpi: &MpiInstall) -> bool {
    mpi.prefix.as_deref().is_some_and(|prefix| {
        Path::new(path).starts_with(prefix) || prefix.starts_with("/usr") && is_system(path)
    })
}

fn is_system(path: &str) -> bool {
    path.starts_with("/lib") || path.starts_with("/usr/lib")
}

/// Whether the environment put this library in the place of another.
fn is_override(library: &Library) -> bool {
    match library.found_by {
        FoundBy::Preload => library.component != Component::Other || library.shadows.is_some(),
        FoundBy::LibraryPath => library.shadows.is_some(),
        _ => false,
    }
}

/// Whether an override is part of MPI's stack and foreign to the launcher's installation.
fn is_foreign(job: &Job, library: &Library) -> bool {
    let home = job.launcher_mpi().or(job.node.mpi());
    let at_home = home.is_some_and(|mpi| belongs_to(&library.real_path, mpi));
    library.component != Component::Other && (library.found_by == FoundBy::Preload || !at_home)
}

/// Whether an override is a part of MPI itself that displaces the launcher's own.
fn displaces_mpi(job: &Job, user: &Executable, library: &Library) -> bool {
    let displaced = library.shadows.as_ref().zip(job.launcher_mpi());
    let displaces_own = displaced.is_some_and(|(path, mpi)| {
        let same_family = user.mpi.as_ref().is_none_or(|it| it.family == mpi.family);
        belongs_to(path, mpi) && (same_family || !is_system(path))
    });
    library.component == Component::Mpi
        && is_foreign(job, library)
        && (displaces_own || library.found_by == FoundBy::Preload)
}

fn overrides(job: &Job) -> Vec<Fact> {
    let loaded = executables(job).flat_map(|user| user.libraries.iter().map(move |it| (user, it)));
    let mut found: Vec<_> = loaded.filter(|(_, it)| is_override(it)).collect();
    found.sort_by_key(|(_, library)| (library.found_by, library.component));
    let facts = found.into_iter().map(|(user, library)| {
        let name = library.found_by.name();
        let stem = base_name(&library.path).split('.').next();
        let second_mpi = matches!(stem, Some("libmpi" | "libmpich")) && library.shadows.is_none();
        let seen = format!("{} => {} (by {name})", library.name, library.real_path);
        Fact::default()
            .with("name", name)
            .maybe("value", job.variable(name))
            .with("library", base_name(&library.name))
            .with("path", &library.path)
            .maybe("version", library.version.as_ref())
            .maybe("shadows", library.shadows.as_ref())
            .with("user", &user.path)
            .flag("foreign", is_foreign(job, library))
            .flag("displaces", displaces_mpi(job, user, library))
            .flag("second_mpi", second_mpi)
            .probed("libraries", seen)
    });
    facts.collect()
}

/// The entries of the first library's variable that supply any of these libraries.
fn together(first: &Fact, chosen: &[&Fact]) -> Fact {
    let name = first.field("name");
    let libraries = || chosen.iter().filter(|it| it.field("name") == name);
    let supplies = |entry: &&str| {
        let mut paths = libraries().map(|it| it.field("path"));
        match name == FoundBy::Preload.name() {
            true => paths.any(|path| base_name(entry) == base_name(path)),
            false => paths.any(|path| path_entry(entry, path).is_some()),
        }
    };
    let all = first.field("value").split([':', ' ']);
    let (entries, rest): (Vec<_>, Vec<_>) = all.filter(|it| !it.is_empty()).partition(supplies);
    let names = libraries().map(|it| it.field("library"));
    let others = list(names.filter(|it| *it != first.field("library")));
    Fact::default()
        .with("entries", entries.join(":"))
        .flag("whole", rest.is_empty() || entries.is_empty())
        .with("others", others)
}
