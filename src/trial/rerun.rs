//! The line that the user pastes to run their job with a change.

use super::Failure;
use crate::case::{BatchJob, CaseKind, Change, Script};
use crate::command::{self, Plan};
use crate::{launch, probe, script};

/// `changed` is the failed launch with `change`.
pub(super) fn line(failure: &Failure, changed: &Plan, change: &Change) -> String {
    let shell = launch::plan_here(&[]);
    let Failure { case, plan, .. } = failure;
    if let Some(job) = case.batch.as_ref().filter(|job| job.script.is_some()) {
        return script::resubmit_line(job, plan, changed, change)
            .unwrap_or_else(|| by_hand(job, change));
    }
    let mut words = changed.words();
    if case.kind == CaseKind::Check {
        words.pop();
        words.splice(0..0, ["mpi-doctor", "check", "--"].map(String::from));
    }
    if plan.invocation.script.is_none() {
        return command::rerun_line(&shell, &with_own_input(changed.clone()), &words);
    }
    let script = launch::plan_here(&case.command);
    if changed.words() == plan.words() && !overrides(&script, plan, change) {
        let script = with_own_input(script.changed(change));
        return command::rerun_line(&shell, &script, &script.words());
    }
    // The script's launch alone, with what the script had set up for MPI and nothing private.
    let mut launch = changed.clone();
    launch
        .environment
        .retain(|name, _| probe::bears_on_mpi(name));
    let others = shell
        .environment
        .iter()
        .filter(|(name, _)| !probe::bears_on_mpi(name));
    launch
        .environment
        .extend(others.map(|(name, value)| (name.clone(), value.clone())));
    command::rerun_line(&shell, &launch, &words)
}

/// The command read our standard input. Our output may have been redirected for the report's sake.
fn with_own_input(mut plan: Plan) -> Plan {
    plan.invocation.redirections = launch::redirections();
    plan.invocation.redirections.retain(|it| it.descriptor == 0);
    plan
}

/// A line that only says what to do, where the script cannot be edited for sure.
fn by_hand(job: &BatchJob, change: &Change) -> String {
    let script = job.script.as_ref().map_or("", Script::name);
    let fix = command::describe(change);
    let advice = format!("Make this change in {script}, and submit it again: {fix}");
    format!("echo {} >&2; false", command::quote(&advice))
}

/// Whether a script would undo a change that is made before it starts.
fn overrides(script: &Plan, launch: &Plan, change: &Change) -> bool {
    let files = script
        .invocation
        .program
        .iter()
        .filter_map(|word| script.find_program(word).or(Some(word.into())));
    let small = files.filter(|file| {
        file.metadata()
            .is_ok_and(|file| file.is_file() && file.len() < 1 << 20)
    });
    let texts = small.filter_map(|file| crate::command::read_text(&file).ok());
    let text = texts
        .chain(script.invocation.program.clone())
        .collect::<String>();
    let touches = |name: &String| {
        script.environment.get(name) != launch.environment.get(name) || text.contains(name)
    };
    change.variables().any(touches)
        || (change.umask.is_some() && text.contains("umask"))
        || (!change.limits.is_empty() && text.contains("ulimit"))
}
