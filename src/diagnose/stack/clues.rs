//! Which MPI and which launcher a job's output points to.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::Text;
use super::fit::takes;
use crate::case::{LauncherFamily, MpiFamily};
use crate::knowledge::MESSAGE_BREAK;
use crate::launcher::{self, Start};
use crate::log::{first_group, fixed_regex};

use MpiFamily::{Cray, IntelMpi, Mpich, Mvapich, OpenMpi};

const MPICH_KIN: &[MpiFamily] = &[Mpich, IntelMpi, Mvapich, Cray];

/// Text, and the families of which it shows one.
type Clue<F> = (&'static [&'static str], &'static [F]);

/// What a library prints, or a backtrace shows of it.
const LIBRARY_CLUES: &[Clue<MpiFamily>] = &[
    (
        &[
            "MPI_ERRORS_ARE_FATAL",
            "OPAL ERROR",
            "Local abort before",
            "ompi_mpi_",
            "mca_pml_",
            "mca_btl_",
            "pml_ucx.c",
            "common_ucx.c",
            "libopen-pal",
            "libmpi.so.40",
            "libmpi.so.20",
            "It looks like MPI_INIT",
            "MPI_ABORT was invoked",
            "the pml framework",
            "/ompi/mca/",
            "/opal/mca/",
        ],
        &[OpenMpi],
    ),
    (
        &[
            "MPIR_",
            "MPID_",
            "MPIDI_",
            "MPII_",
            ", error stack:",
            "Fatal error in PMPI_",
            "Fatal error in MPI_",
            "Fatal error in internal_",
            "[cli_",
            "libmpi.so.12",
            "application called MPI_Abort",
        ],
        MPICH_KIN,
    ),
    (&["MPIDI_UCX_", "ucx_init.c"], &[Mpich, Mvapich, Cray]),
    (&["Fatal error in internal_"], &[Mpich, IntelMpi, Mvapich]),
    (&["libmpich.so"], &[Mpich, Mvapich, Cray]),
    (
        &[
            "MPI startup()",
            "Intel(R) MPI Library",
            "/oneapi/mpi/",
            "/impi/",
        ],
        &[IntelMpi],
    ),
    (
        &[":mpi_rank_", "MV2_", "mv2_", "MVP_", "mvapich", "MVAPICH"],
        &[Mvapich],
    ),
    (
        &[
            "MPICH ERROR [Rank",
            "MPIDI_CRAY",
            "MPID_nem_gni",
            "/cray/pe/",
            "CRAY MPICH",
            "libmpi_cray",
            "libmpi_gnu",
        ],
        &[Cray],
    ),
];

/// What hints at a library: its launcher, its options, its name in a path.
const LIBRARY_HINTS: &[Clue<MpiFamily>] = &[
    (
        &["Open MPI", "openmpi", "-mca ", "OMPI_", "mca_base_"],
        &[OpenMpi],
    ),
    (launcher::openmpi::OWN_WORDS, &[OpenMpi]),
    (launcher::hydra::OWN_WORDS, MPICH_KIN),
    (launcher::hydra::INTEL_WORDS, &[IntelMpi]),
    (&["/mpich-", "/mpich/"], &[Mpich]),
];

/// The launcher in a command line that the log shows.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let names: Vec<_> = launcher::commands()
        .chain(launcher::unknown_commands())
        .map(regex::escape)
        .collect();
    let names = names.join("|");
    fixed_regex(&format!(
        r"(?:^|[$+#%] )(?:\w+=\S* )*(?:\S*/)?({names})(?:\.\w+)? (?:-|\.?/|run )"
    ))
});

/// The libraries that may have printed a text which shows these versions.
pub(super) fn mpi(text: &Text<'_>, versions: &BTreeMap<String, String>) -> Vec<MpiFamily> {
    let mut mpi = families(text, LIBRARY_CLUES);
    let hinted = families(text, LIBRARY_HINTS);
    let named = MpiFamily::ALL
        .iter()
        .filter(|family| versions.contains_key(family.name()));
    for hint in [hinted, named.copied().collect()] {
        // Two kinds of library in one log stay two, as that may be the very fault.
        let mixed = mpi.contains(&OpenMpi) && mpi.len() > 1;
        if mpi.is_empty() {
            mpi = hint;
        } else if !mixed && mpi.iter().any(|family| hint.contains(family)) {
            mpi.retain(|family| hint.contains(family));
        }
    }
    mpi
}

fn shown<F>(text: &Text<'_>, clues: &[Clue<F>]) -> Vec<&'static [F]> {
    let clues = clues
        .iter()
        .filter(|(marks, _)| marks.iter().any(|mark| text.contains(mark)));
    clues.map(|(_, families)| *families).collect()
}

/// The families that every clue allows or, if the clues disagree, that any does.
fn families(text: &Text<'_>, clues: &[Clue<MpiFamily>]) -> Vec<MpiFamily> {
    let shown = shown(text, clues);
    let votes = |family: &&MpiFamily| {
        shown
            .iter()
            .filter(|allowed| allowed.contains(family))
            .count()
    };
    let agree = MpiFamily::ALL
        .iter()
        .any(|family| votes(&family) == shown.len());
    let needed = if agree { shown.len().max(1) } else { 1 };
    MpiFamily::ALL
        .iter()
        .filter(|family| votes(family) >= needed)
        .copied()
        .collect()
}

/// The launchers that may have started the job.
pub(super) fn launchers(text: &Text<'_>) -> Vec<LauncherFamily> {
    let speaking = |of_scheduler: bool| -> Vec<_> {
        let all = launcher::ALL
            .iter()
            .filter(|it| matches!(it.start, Start::Scheduler(_)) == of_scheduler);
        all.filter(|it| it.messages.iter().any(|mark| text.contains(mark)))
            .map(|it| it.family)
            .collect()
    };
    let mut found = speaking(false);
    if !found.is_empty() {
        return found;
    }
    for command in COMMAND.captures_iter(text.whole.as_bytes()) {
        let name = first_group(&command).unwrap_or_default();
        if !launcher::SHARED_COMMANDS.has(name) {
            found.extend(launcher::identify(name, None).map(|it| it.family));
        } else if text.contains("-mca ") {
            found.push(launcher::openmpi::RECORD.family);
        } else {
            let sharing = launcher::ALL.iter().filter(|it| !it.marks.0.is_empty());
            // The options that were typed tell which of them the user has.
            let rest = text
                .whole
                .get(command.get_match().start()..)
                .unwrap_or_default();
            let line = rest.split(['\n', MESSAGE_BREAK]).next().unwrap_or_default();
            let words = line
                .split(' ')
                .skip_while(|word| !word.contains(name))
                .skip(1);
            let words: Vec<_> = words.map(String::from).collect();
            let (taking, others): (Vec<&&launcher::Launcher>, Vec<_>) =
                sharing.partition(|it| takes(it, &words));
            let possible = if taking.is_empty() { others } else { taking };
            found.extend(
                possible
                    .iter()
                    .map(|it| it.family)
                    .chain([LauncherFamily::Other]),
            );
        }
    }
    // Last, since a scheduler's launcher also speaks when it starts another launcher's daemons.
    if found.is_empty() {
        found = speaking(true);
    }
    found.sort();
    found.dedup();
    found
}
