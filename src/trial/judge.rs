//! Whether one trial counts as a start: every rank, in the right world, where it was meant to be.

use std::collections::BTreeSet;

use super::Failure;
use crate::case::ranges::{fold_hosts, same_host};
use crate::case::{Change, Ending, RankState, Run, TrialResult, version_in};
use crate::command::{Placement, Plan};
use crate::launch::Launched;

/// Why a change would make the job start without curing it, if that shows beforehand.
pub(super) fn false_cure(failure: &Failure, changed: &Plan, change: &Change) -> Option<String> {
    let ucx = failure.diagnosis.stack.versions.get("ucx");
    let negates_devices = change.set.iter().any(|(name, value)| {
        name.starts_with("UCX_") && name.ends_with("_DEVICES") && value.starts_with('^')
    });
    if negates_devices && !version_in(ucx.map(String::as_str), ">=1.21") {
        return Some("UCX before 1.21 reads ^ as part of a device's name: one node would start, and two would not".into());
    }
    let (before, after) = (&failure.plan.invocation, &changed.invocation);
    if let Some(file) = &after.program_file
        && (before.program != after.program || before.family != after.family)
    {
        return Some(format!("this change must be made in {}", file.path));
    }
    let moved = match (failure.plan.placement(), changed.placement()) {
        (Placement::Nodes(before), Placement::Nodes(after)) => {
            fold_hosts(before) != fold_hosts(after)
        }
        (Placement::Nodes(_), Placement::Here) | (Placement::Here, Placement::Nodes(_)) => true,
        _ => false,
    };
    moved.then(|| "it would move the ranks to other nodes".into())
}

pub(super) fn result(failure: &Failure, trial: &Launched) -> (TrialResult, String) {
    let run = &trial.run;
    let first = failure.case.run.as_ref().map(Run::rank_count);
    let asked = failure.plan.invocation.ranks.map(|ranks| ranks as usize);
    let asked = asked
        .or(first.filter(|&count| count > 0))
        .unwrap_or(run.rank_count());
    let ready = run.reached(RankState::Ready);
    let started = format!("{ready} of {asked} ranks started");
    let sizes = || run.ranks.iter().map(|group| group.world_size);
    let moved = moved(&Places::of(failure), &trial.observed.hosts);
    let (result, note) = match (run.ending, &run.unwatched, moved) {
        (Ending::Cancelled, ..) => (TrialResult::Refused, "cancelled"),
        (_, Some(reason), _) => (TrialResult::Refused, reason.as_str()),
        _ if run.singletons() => (TrialResult::WrongWorld, "each rank started alone"),
        (Ending::Hung, ..) => return (TrialResult::Hung, format!("hung with {started}")),
        _ if !run.all_ready() => (TrialResult::Failed, started.as_str()),
        _ if !run.succeeded() => (
            TrialResult::Failed,
            "the ranks started, and the launch then failed",
        ),
        _ if sizes().any(|size| size.is_none()) => (
            TrialResult::Refused,
            "this MPI's ABI is not known, so no data could be exchanged",
        ),
        _ if sizes().flatten().any(|size| size as usize != asked) => {
            let note = format!("{ready} ranks started where {asked} were asked for");
            return (TrialResult::WrongWorld, note);
        }
        (.., true) => {
            let hosts = fold_hosts(&trial.observed.hosts);
            return (
                TrialResult::Refused,
                format!("it moved the ranks, to {hosts}"),
            );
        }
        _ => (TrialResult::Started, started.as_str()),
    };
    (result, note.into())
}

/// What is known of where the user's run was meant to be.
struct Places {
    /// The nodes on which its ranks were seen, and whether all ranks were.
    seen: BTreeSet<String>,
    all_seen: bool,
    /// The nodes that it named.
    named: Vec<String>,
    /// Whether a scheduler has picked nodes anew for the trials.
    picked_anew: bool,
    this_node: String,
}

impl Places {
    fn of(failure: &Failure) -> Self {
        let groups = failure.case.run.as_ref().map_or(&[][..], |run| &run.ranks);
        let this_node = nix::unistd::gethostname().unwrap_or_default();
        Self {
            seen: failure.observed.hosts.clone(),
            all_seen: !groups.is_empty() && groups.iter().all(|group| !group.hosts.is_empty()),
            named: match failure.plan.placement() {
                Placement::Nodes(hosts) => hosts,
                Placement::Here | Placement::Unknown => Vec::new(),
            },
            picked_anew: failure.allocation.is_some(),
            this_node: this_node.to_string_lossy().into(),
        }
    }
}

fn moved(before: &Places, now: &BTreeSet<String>) -> bool {
    let has = |host: &String| now.iter().any(|other| same_host(host, other));
    let all_here = now.iter().all(|host| same_host(host, &before.this_node));
    match () {
        () if now.len() < before.seen.len() => true,
        () if before.picked_anew => false,
        () if !before.seen.iter().all(has) => true,
        () if before.all_seen => now.len() != before.seen.len(),
        // Such as a launcher that was told to fork where it should log in.
        () => all_here && !before.named.is_empty() && !before.named.iter().all(has),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_must_stay_where_they_were_meant_to_be() {
        let set = |hosts: &str| {
            hosts
                .split_whitespace()
                .map(String::from)
                .collect::<BTreeSet<_>>()
        };
        for (seen, all_seen, named, picked_anew, now, expected) in [
            ("n1 n2", true, "n1 n2", false, "n1 n2", false),
            ("n1 n2", true, "n1 n2", false, "n1", true),
            ("n1 n2", true, "", false, "n1 n3", true),
            ("n1", true, "", false, "n1 n2", true),
            ("n1 n2", true, "", true, "n3 n4", false),
            ("n1 n2", true, "", true, "n3", true),
            ("", false, "n1 n2", false, "login", true),
            ("login", false, "login n2", false, "login", true),
            ("", false, "n1 n2", false, "n1 n2", false),
            ("", false, "", false, "login", false),
        ] {
            let before = Places {
                seen: set(seen),
                all_seen,
                named: set(named).into_iter().collect(),
                picked_anew,
                this_node: "login".into(),
            };
            assert_eq!(
                moved(&before, &set(now)),
                expected,
                "{seen} or {named}, then {now}"
            );
        }
    }
}
