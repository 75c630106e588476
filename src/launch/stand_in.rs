//! What runs in place of the user's program where that cannot be stopped for sure.

use std::path::{Path, PathBuf};

use super::{Observed, own_path};
use crate::case::{Change, LauncherFamily, Output};
use crate::command::{self, Plan};
use crate::container::ContainerExec;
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
    /// The built-in test program inside the ranks' container, with the libmpi of their program.
    InContainer,
}

/// Where a container sees this program.
pub(super) const PATH_IN_CONTAINER: &str = "/.mpi-doctor";

impl StandIn {
    /// What a trial of this plan must run: `None` if its own programs are sure to stop in time.
    pub(crate) fn for_trial(
        plan: &Plan,
        observed: &Observed,
        run_main: bool,
    ) -> Result<Option<Self>, String> {
        if can_enter_container(plan) {
            return Ok(Some(Self::InContainer));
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

    /// What `--init-only` must run.
    pub(crate) fn for_init_only(plan: &Plan) -> Result<Option<Self>, String> {
        let stand_in = Self::for_trial(plan, &Observed::default(), true);
        if matches!(
            stand_in,
            Ok(None | Some(Self::InContainer | Self::Python(_)))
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
        if can_enter_container(plan) {
            return Ok(Self::InContainer);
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
            Self::InContainer => [PATH_IN_CONTAINER, "__hello", "--as", program]
                .map(String::from)
                .into(),
        }
    }

    /// What shows that this stand-in itself could not run, so that its launch proves nothing.
    pub(crate) fn own_failure<'o>(&self, output: &'o Output) -> Option<&'o str> {
        if *self != Self::InContainer {
            return None;
        }
        let mut texts = output.lines.iter().map(|line| line.text.as_str());
        // A backtrace names the program too.
        texts.find(|text| text.contains(PATH_IN_CONTAINER) && !text.contains("0x"))
    }
}

/// Whether a launcher starts each of its programs by `apptainer exec`.
fn can_enter_container(plan: &Plan) -> bool {
    let invocation = &plan.invocation;
    let parts = command::parts(invocation);
    let mut words = parts
        .iter()
        .map(|part| &invocation.program[part.at..part.end]);
    ![LauncherFamily::Singleton, LauncherFamily::Other].contains(&invocation.family)
        && plan.not_understood().or(plan.intercepts_program()).is_none()
        // These would end the path in the option that binds it.
        && !own_path().contains([':', ','])
        && !parts.is_empty()
        && words.all(|words| ContainerExec::parse(words).is_some())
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
    Ok(words.filter_map(|word| plan.find_program(word)).collect())
}
