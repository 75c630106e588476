//! Which trials can bear on a failure, and which of them come first.

use super::Failure;
use super::suspects::Suspect;
use crate::case::{Category, Certainty, RankState};

/// Whether a probe has shown a cause that no setting, path or limit of the launch can change.
pub(super) fn is_beyond_search(failure: &Failure) -> bool {
    failure.diagnosis.root_cause().is_some_and(|root| {
        let is_probed = root
            .evidence
            .iter()
            .any(|it| it.source.starts_with("probe:"));
        let is_of_place = [Category::RemoteLaunch, Category::Usage].contains(&root.category);
        // Where a rank's wrapper sets the guilty variable, another change could only go around it.
        let mut own_settings = failure.observed.own_settings.iter();
        let is_of_wrapper =
            own_settings.any(|(name, value)| root.title.contains(&format!("{name}={value}")));
        ((is_probed && is_of_place) || is_of_wrapper) && root.certainty == Certainty::Certain
    })
}

/// The suspects that act at the stage that failed, those of the diagnosis's category first.
pub(super) fn select(failure: &Failure, mut suspects: Vec<Suspect>) -> Vec<Suspect> {
    let run = failure
        .case
        .run
        .as_ref()
        .filter(|run| run.unwatched.is_none());
    if run.is_some_and(|run| run.reached(RankState::InInit) == 0) {
        suspects.retain(|suspect| !acts_only_in_init(suspect.category));
    }
    let root = failure.diagnosis.root_cause();
    let blamed = root.filter(|root| root.certainty != Certainty::Guess);
    suspects.sort_by_key(|suspect| Some(suspect.category) != blamed.map(|root| root.category));
    suspects
}

/// A launcher itself uses hwloc, PMIx, TCP and a session folder, but no transport of MPI's.
fn acts_only_in_init(category: Category) -> bool {
    [Category::Device, Category::SharedMemory, Category::Gpu].contains(&category)
}

/// Whether a suspect takes away a library in which a hung process stands.
pub(super) fn is_in_stacks(failure: &Failure, suspect: &Suspect) -> bool {
    let stacks = failure.case.run.iter().flat_map(|run| &run.stacks);
    let mut frames = stacks.flat_map(|stack| &stack.frames);
    let file = suspect.change.remove_path.get("LD_PRELOAD");
    file.is_some_and(|file| frames.any(|frame| frame.contains(crate::command::base_name(file))))
}
