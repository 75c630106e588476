//! What runs in place of the user's program where that cannot be stopped after MPI_Init.

use std::path::Path;

use super::{Observed, own_path};
use crate::case::{Change, LauncherFamily, Output};
use crate::command::{self, ContainerExec, Plan};
use crate::probe;

/// A program that only starts MPI.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StandIn {
    /// The built-in test program, with this libmpi.
    BuiltIn(String),
    /// The job's own interpreter, importing mpi4py and nothing of the user's.
    Python,
    /// The built-in test program inside the ranks' container, with the libmpi of their program.
    InContainer,
}

/// Where a container sees this program.
pub(super) const PATH_IN_CONTAINER: &str = "/.mpi-doctor";

impl StandIn {
    /// What a trial of this plan must run: `None` if its own programs are sure to stop in time.
    pub(crate) fn for_trial(plan: &Plan, observed: &Observed) -> Result<Option<Self>, String> {
        if can_enter_container(plan) {
            return Ok(Some(Self::InContainer));
        }
        let programs = programs(plan)?;
        if programs.iter().all(|word| {
            plan.find_program(word)
                .is_none_or(|file| probe::linkage(&file).stops_in_time())
        }) {
            return Ok(None);
        }
        let other_binding = !observed.libraries.is_empty()
            && !observed
                .libraries
                .iter()
                .any(|path| path.contains("mpi4py"));
        if programs.iter().all(|word| command::is_python(word)) && !other_binding {
            return Ok(Some(Self::Python));
        }
        Self::built_in(plan, observed).map(Some)
    }

    /// What `--init-only` must run. Scripts and interpreters stay, as the run is the user's own.
    pub(crate) fn for_init_only(plan: &Plan) -> Result<Option<Self>, String> {
        if can_enter_container(plan) {
            return Ok(Some(Self::InContainer));
        }
        let out_of_reach = |word: &&String| {
            plan.find_program(word)
                .is_some_and(|file| !probe::linkage(&file).is_preloadable())
        };
        match programs(plan)?.iter().any(out_of_reach) {
            true => Self::built_in(plan, &Observed::default()).map(Some),
            false => Ok(None),
        }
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
            Self::Python => [program, "-c", "from mpi4py import MPI"]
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
        && plan.opaque_option().is_none()
        // These would end the path in the option that binds it.
        && !own_path().contains([':', ','])
        && !parts.is_empty()
        && words.all(|words| ContainerExec::parse(words).is_some())
}

/// The libmpi that a rank had loaded, or else the launcher's or the environment's.
fn libmpi_for(plan: &Plan, observed: &Observed) -> Option<String> {
    let is_libmpi = |path: &&String| {
        let stem = command::base_name(path)
            .split('.')
            .next()
            .unwrap_or_default();
        matches!(
            stem,
            "libmpi" | "libmpich" | "libmpi_abi" | "libmpi_cray" | "libmpi_gnu"
        )
    };
    let invocation = &plan.invocation;
    let launcher = invocation
        .launcher_path
        .as_deref()
        .filter(|_| invocation.family != LauncherFamily::Srun);
    let loaded = observed.libraries.iter().find(is_libmpi).cloned();
    loaded.or_else(|| probe::default_libmpi(launcher.map(Path::new), &plan.environment))
}

/// The programs of a launch, or why nothing can be put in their place.
fn programs(plan: &Plan) -> Result<Vec<&String>, String> {
    if let Some(reason) = super::arrange::out_of_sight(plan) {
        return Err(reason);
    }
    let invocation = &plan.invocation;
    Ok(command::parts(invocation)
        .iter()
        .map(|part| &invocation.program[part.at])
        .collect())
}
