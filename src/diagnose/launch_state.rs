//! How far a launch came, as the variable `launch` tells it to rules.

use minijinja::Value;

use super::facts;
use crate::case::{Case, Ending, RankState, Run};

/// Whether the job failed, and is not known to have got through start-up.
fn start_failed(run: &Run) -> bool {
    run.failed() && (run.singletons() || !run.all_ready() || run.may_be_connecting())
}

/// Whether start-up failed, and the launcher did not exit by itself.
pub(super) fn hung(run: &Run) -> bool {
    start_failed(run) && run.ending != Ending::Exited
}

/// The members of `launch`. A case without a run has none.
pub(super) fn variable(case: &Case) -> Value {
    let Some(run) = &case.run else {
        return Value::UNDEFINED;
    };
    let watched = run.unwatched.is_none();
    let any = |state| watched && run.reached(state) > 0;
    let all = |state| any(state) && run.reached(state) == run.rank_count();
    let failed = start_failed(run);
    let in_own_code = any(RankState::Started) && !any(RankState::InInit);
    let ranks = case
        .invocation
        .as_ref()
        .and_then(|it| it.ranks)
        .unwrap_or(1);
    let nodes: usize = case.nodes.iter().map(|group| group.count).sum();
    let submits = case.invocation.is_none()
        && (0..case.command.len()).any(|at| crate::scheduler::submits(&case.command[at..]));
    let flags = [
        ("failed", run.failed()),
        ("start_failed", failed),
        (
            "failed_before_init",
            failed && watched && !any(RankState::InInit),
        ),
        ("failed_in_init", failed && any(RankState::InInit)),
        ("failed_in_mpi", failed && watched && !in_own_code),
        ("hung", hung(run)),
        ("still_running", run.still_running),
        ("singletons", run.singletons()),
        ("any_started", any(RankState::Started)),
        ("all_started", all(RankState::Started)),
        ("all_called_init", all(RankState::InInit)),
        ("any_ready", any(RankState::Ready)),
        ("watched", watched),
        (
            "submission_refused",
            case.batch.is_none() && run.failed() && submits,
        ),
        ("several_ranks", ranks > 1 || nodes > 1),
        ("silent", case.output.lines.is_empty()),
    ];
    let seconds = ("seconds", Value::from(run.seconds - run.queued_seconds));
    let flags = flags.map(|(name, holds)| (name, Value::from(holds)));
    Value::from_pairs(flags.into_iter().chain([seconds]).chain(worked_out(case)))
}

/// The values that fixes would otherwise leave to the user. One that is not known is empty.
fn worked_out(case: &Case) -> [(&'static str, Value); 5] {
    let home = case.launcher_node();
    let network = home.and_then(|node| facts::shared_network(node, &case.nodes));
    let network = network.as_ref();
    let devices = network.map(|it| facts::devices_on(&it.subnet, &case.nodes).join(","));
    let install = home.and_then(|node| node.launcher.as_ref()?.mpi.as_ref());
    [
        ("interface", network.map(|it| it.interface.into())),
        ("address", network.map(|it| it.address.to_string())),
        ("subnet", network.map(|it| it.subnet.clone())),
        ("devices", devices),
        ("prefix", install.and_then(|it| it.prefix.clone())),
    ]
    .map(|(name, text)| (name, text.unwrap_or_default().into()))
}

/// The signals that the exit status may stand for.
pub(super) fn ending_signals(case: &Case) -> impl Iterator<Item = i32> {
    let run = case.run.as_ref();
    let status = run.and_then(|run| run.exit_code);
    // A small status may also be one that a rank chose itself.
    let bare = case
        .invocation
        .as_ref()
        .is_some_and(|it| it.family.record().behaviour.exits_with_signal)
        && run.is_some_and(|run| run.ranks.iter().all(|it| it.exit_code.is_none()));
    let by_status = status.map(|it| {
        if bare && it < 128 {
            it
        } else {
            it.saturating_sub(128)
        }
    });
    let signals = run.and_then(|run| run.signal).into_iter().chain(by_status);
    signals.filter(|number| *number > 0)
}
