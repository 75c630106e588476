//! What runs in place of the user's program where that cannot be stopped for sure.

use std::path::{Path, PathBuf};

use super::{Observed, own_path};
use crate::case::Change;
use crate::command::{self, Plan};
use crate::container::{self, Line};
use crate::launcher::Start;
use crate::probe;

/// A program that only starts MPI.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StandIn {
    /// The built-in test program, with this libmpi.
    BuiltIn(String),
    /// The built-in test program, with the libmpi that each program would get.
    LikeProgram,
    /// This interpreter, importing mpi4py and nothing of the user's.
    Python(String),
    /// The built-in test program inside the ranks' container, with the libmpi of this program
    /// or else of the one that each line names.
    InContainer(Option<String>),
    /// The built-in test program, started by a script that the launcher copies to the nodes. It
    /// loads the first of the program's libraries, its libmpi, and looks for the others.
    Broadcast(Vec<String>),
}

/// This program, to itself in a container.
pub(super) const OWN_FILE: &str = "/proc/self/exe";

/// What is copied in place of the program. It takes its copy away again.
pub(super) const BROADCAST_SCRIPT: &str =
    "#!/bin/sh\ntrap 'rm -f \"$0\"' EXIT\ntrap 'exit 143' TERM\n\"$@\"\n";

impl StandIn {
    /// What a trial of this plan must run: `None` if its own programs are sure to stop in time.
    pub(crate) fn for_trial(
        plan: &Plan,
        observed: &Observed,
        run_main: bool,
    ) -> Result<Option<Self>, String> {
        if let Some(stand_in) = Self::in_container(plan, observed) {
            return Ok(Some(stand_in));
        }
        let files = programs(plan)?;
        let loadings: Option<Vec<_>> = files.iter().map(|file| linked_to_mpi(plan, file)).collect();
        if let Some(loadings) = loadings {
            let runs_users_code = !run_main && loadings.iter().any(|it| it.runs_users_code);
            return Ok(runs_users_code.then_some(Self::LikeProgram));
        }
        Self::python(&files, observed)
            .map_or_else(|| Self::built_in(plan, observed), Ok)
            .map(Some)
    }

    /// What a trial must run whose change has the launcher copy the program to the nodes.
    pub(crate) fn for_broadcast(plan: &Plan, change: &Change) -> Option<Self> {
        let option = plan.launcher().behaviour.broadcast_option?;
        change.add_args.iter().find(|word| *word == option)?;
        let [file] = &programs(plan).ok()?[..] else {
            return None;
        };
        let loading = linked_to_mpi(plan, file).filter(|it| it.missing.is_empty())?;
        let libraries = [loading.libmpi?].into_iter().chain(loading.libraries);
        Some(Self::Broadcast(
            libraries
                .map(|path| path.to_string_lossy().into())
                .collect(),
        ))
    }

    /// What `--init-only` must run.
    pub(crate) fn for_init_only(plan: &Plan) -> Result<Option<Self>, String> {
        let stand_in = Self::for_trial(plan, &Observed::default(), true);
        if matches!(
            stand_in,
            Ok(None | Some(Self::InContainer(_) | Self::Python(_)))
        ) {
            return stand_in;
        }
        let is_unknown = |file: &&PathBuf| {
            linked_to_mpi(plan, file).is_none() && !probe::linkage(file).contains_init
        };
        match programs(plan)?.iter().find(is_unknown) {
            Some(file) => Err(format!(
                "{} is not linked to MPI, and what a script or wrapper goes on to run cannot be stopped \
                 for sure. Give the launcher and the program itself, or use `mpi-doctor check`",
                file.display()
            )),
            None => stand_in,
        }
    }

    /// The interpreter itself, and never a script that goes by its name.
    fn python(files: &[PathBuf], observed: &Observed) -> Option<Self> {
        let mut libraries = observed.libraries.iter();
        let uses_mpi4py =
            observed.libraries.is_empty() || libraries.any(|path| path.contains("mpi4py"));
        let paths = || files.iter().filter_map(|file| file.to_str());
        let mut candidates = paths().chain(observed.program.as_deref());
        let real = candidates
            .find(|path| command::is_python(path) && probe::linkage(path.as_ref()).takes_shim);
        real.filter(|_| uses_mpi4py && paths().all(command::is_python))
            .map(|path| Self::Python(path.into()))
    }

    /// The built-in test program, for the MPI that this plan uses.
    pub(crate) fn built_in(plan: &Plan, observed: &Observed) -> Result<Self, String> {
        if let Some(stand_in) = Self::in_container(plan, observed) {
            return Ok(stand_in);
        }
        let library = libmpi_for(plan, observed);
        library
            .map(Self::BuiltIn)
            .ok_or("no shared MPI library was found for the built-in test program".into())
    }

    /// This stand-in for a launch with a change, which may lead the loader to another libmpi.
    pub(crate) fn under(self, changed: &Plan, change: &Change) -> Self {
        let Self::BuiltIn(library) = &self else {
            return self;
        };
        let folder = Path::new(library).parent();
        let removed = change.remove_path.get("LD_LIBRARY_PATH");
        let was_found_there = removed.is_some_and(|entries| {
            entries
                .split(':')
                .any(|entry| Some(Path::new(entry)) == folder)
        });
        match was_found_there || change.unset.iter().any(|name| name == "LD_LIBRARY_PATH") {
            true => Self::built_in(changed, &Observed::default()).unwrap_or(self),
            false => self,
        }
    }

    /// The words that take the place of `program` and its arguments.
    pub(super) fn words(&self, program: &str) -> Vec<String> {
        match self {
            Self::BuiltIn(library) => vec![own_path(), "__hello".into(), library.clone()],
            Self::Broadcast(libraries) => {
                [&[own_path(), "__hello".into()], &libraries[..]].concat()
            }
            Self::LikeProgram => vec![own_path(), "__hello".into(), "--as".into(), program.into()],
            // No byte code is written, and no module comes from the job's folder.
            Self::Python(python) => [
                python,
                "-B",
                "-c",
                "import sys; sys.path = list(filter(None, sys.path)); from mpi4py import MPI",
            ]
            .map(String::from)
            .into(),
            Self::InContainer(seen) => {
                let program = seen.as_deref().unwrap_or(program);
                // `check` has no program.
                let program = Some(program).filter(|it| *it != own_path());
                [OWN_FILE, "__hello", "--as", program.unwrap_or_default()]
                    .map(String::from)
                    .into()
            }
        }
    }

    /// The stand-in for a launch that starts each of its programs in a container.
    fn in_container(plan: &Plan, observed: &Observed) -> Option<Self> {
        let invocation = &plan.invocation;
        let parts = command::parts(invocation);
        if super::arrange::only_plugin_hides(plan) || super::arrange::is_lone_container(plan) {
            return Some(Self::InContainer(None));
        }
        let mut lines = parts
            .iter()
            .map(|part| Line::parse(&invocation.program[part.at..part.end]));
        let all_inside =
            super::arrange::out_of_sight(plan).is_none() && lines.all(|it| it.is_some());
        // An interpreter's own path leads to no MPI once its links are resolved.
        let seen = observed
            .program
            .clone()
            .filter(|it| parts.len() == 1 && !command::is_python(it));
        all_inside.then_some(Self::InContainer(seen))
    }
}

/// The libmpi that a rank had loaded, or else the launcher's or the environment's.
fn libmpi_for(plan: &Plan, observed: &Observed) -> Option<String> {
    let invocation = &plan.invocation;
    let launcher = invocation
        .launcher_path
        .as_deref()
        .filter(|_| !matches!(plan.launcher().start, Start::Scheduler(_)));
    let loaded = observed
        .libraries
        .iter()
        .find(|path| probe::is_libmpi(path))
        .cloned();
    loaded.or_else(|| probe::default_libmpi(launcher.map(Path::new), &plan.environment))
}

/// How a program loads, if the shim can enter it and it is linked to a shared MPI.
fn linked_to_mpi(plan: &Plan, file: &Path) -> Option<probe::Loading> {
    let linkage = Some(probe::linkage(file))
        .filter(|linkage| linkage.takes_shim && !linkage.contains_init)?;
    let loading = probe::loading(file, &plan.rank_environment());
    (linkage.imports_init || loading.needs_mpi()).then_some(loading)
}

/// The programs of a launch, or why nothing can be put in their place. One that is not found here
/// is left out: `__rank` looks at it on its own node.
fn programs(plan: &Plan) -> Result<Vec<PathBuf>, String> {
    if let Some(reason) = super::arrange::out_of_sight(plan) {
        return Err(reason);
    }
    let invocation = &plan.invocation;
    let words = command::parts(invocation)
        .into_iter()
        .map(|part| &invocation.program[part.at]);
    if words.clone().any(|word| container::is_runtime(word)) {
        return Err("only some of the ranks run in a container".into());
    }
    Ok(words.filter_map(|word| plan.find_program(word)).collect())
}
