//! The program and its libraries: missing or damaged.

use std::path::Path;

use super::{Definition, Fact, Find, Job, Scope, list, require};
use crate::case::{Component, Executable, FoundBy, MpiFamily, Node};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "program-unusable",
        about: "The program is missing or cannot be executed. `only_on`: the launcher's node, if \
                it has the file.",
        fields: &[&["program", "problem", "denied", "only_on"]],
        scope: Scope::Ranks,
        find: Find::One(unusable_program),
    },
    Definition {
        name: "library-not-found",
        about: "The loader does not find a library. `withheld_by` keeps the launcher's \
                LD_LIBRARY_PATH, which leads to it, from the ranks.",
        fields: &[&["name", "user", "folder", "others", "withheld_by"]],
        scope: Scope::AllNodes,
        find: Find::Each(not_found),
    },
    Definition {
        name: "libfabric-absent",
        about: "The program uses Intel MPI, and no libfabric can be loaded.",
        fields: &[&["prefix"]],
        scope: Scope::Ranks,
        find: Find::One(libfabric_absent),
    },
    Definition {
        name: "library-rejected",
        about: "The loader finds a library and cannot load it.",
        fields: &[&["path", "error", "user", "entry"]],
        scope: Scope::AllNodes,
        find: Find::One(rejected),
    },
];

pub(super) fn executables<'a>(job: &Job<'a>) -> impl Iterator<Item = &'a Executable> {
    job.node.launcher.iter().chain(&job.node.program)
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(folder, _)| folder)
}

fn unusable_program(job: &Job) -> Option<Fact> {
    let program = job.node.program.as_ref()?;
    let problem = program.problem.as_ref()?;
    let denied = problem.contains("ermission") || problem.contains("not executable");
    let has_it = |node: &&Node| node.program.as_ref().is_some_and(|it| it.problem.is_none());
    let fact = Fact::default()
        .with("program", &program.path)
        .with("problem", problem)
        .maybe(
            "only_on",
            job.launch_node.filter(has_it).map(|node| &node.host),
        )
        .flag("denied", denied);
    Some(fact.probed("libraries", format!("{}: {problem}", program.path)))
}

fn not_found(job: &Job) -> Vec<Fact> {
    let Some(user) = executables(job).find(|it| !it.missing.is_empty()) else {
        return Vec::new();
    };
    // The copy that the launcher's node loads is the one that was meant.
    let on_launchers_path = |name: &str| {
        let mut libraries = job.launch_node?.program.as_ref()?.libraries.iter();
        let found = libraries.find(|it| it.name == name && it.found_by == FoundBy::LibraryPath);
        Some(folder_of(&found?.path))
    };
    let withholder = job.launch.and_then(|it| it.path_withheld_by.as_ref());
    let mut folders = Vec::new();
    let found = user
        .missing
        .iter()
        .filter_map(|it| on_launchers_path(&it.name).or(it.found_in.first().map(String::as_str)));
    for folder in found {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    let libraries = user.missing.iter().map(|library| {
        let others = user.missing.iter().filter(|it| it.name != library.name);
        Fact::default()
            .with("name", &library.name)
            .with("user", &user.path)
            .maybe(
                "withheld_by",
                on_launchers_path(&library.name).and(withholder),
            )
            .with("folder", folders.join(":"))
            .with("others", list(others.map(|it| &it.name)))
            .probed("libraries", format!("{} => not found", library.name))
    });
    libraries.collect()
}

/// Intel MPI opens libfabric while it runs, so the loader never complains of it.
fn libfabric_absent(job: &Job) -> Option<Fact> {
    let program = job.node.program.as_ref()?;
    let mpi = program.mpi.as_ref()?;
    let surveyed = job.node.gaps.iter().all(|gap| gap.probe != "survey");
    require(surveyed && mpi.family == MpiFamily::IntelMpi)?;
    require(job.node.libfabric.is_none() && program.library(Component::Libfabric).is_none())?;
    let fact = Fact::default().maybe("prefix", mpi.prefix.as_ref());
    Some(fact.probed("libraries", "no libfabric.so.1 can be loaded"))
}

const DAMAGE: &[&str] = &[
    "file too short",
    "invalid ELF header",
    "wrong ELF class",
    "cannot read file data",
    "ELF load command",
];

fn rejected(job: &Job) -> Option<Fact> {
    executables(job).find_map(|user| {
        let mut errors = user.loader_errors.iter();
        let (line, error) = errors.find_map(|line| {
            let damage = DAMAGE.iter().find(|damage| line.contains(**damage))?;
            // The loader only warns of a preload that it cannot use.
            (!line.contains("ignored")).then_some((line, *damage))
        })?;
        let before = line.split(error).next()?.trim_end_matches([':', ' ']);
        let path = before.rsplit(": ").next()?;
        let search_path = job.variable("LD_LIBRARY_PATH").unwrap_or_default();
        let entry = path_entry(search_path, path);
        let fact = Fact::default()
            .with("path", path)
            .with("error", error)
            .with("user", &user.path)
            .maybe("entry", entry);
        Some(fact.probed("libraries", line))
    })
}

/// The entry of a search path, as it is written there, through which a file is found.
pub(super) fn path_entry<'a>(search_path: &'a str, file: &str) -> Option<&'a str> {
    let mut entries = search_path.split(':');
    entries.find(|entry| Path::new(entry) == Path::new(folder_of(file)))
}
