//! `check`: the launch that runs the built-in test program.

use std::path::Path;

use anyhow::{anyhow, ensure};

use crate::case::{Change, LauncherFamily};
use crate::command::{self, Plan};
use crate::container::Line;
use crate::launch::{self, Observed, StandIn};
use crate::launcher::SHARED_COMMANDS;

/// The command as the user would type it.
pub(super) fn command_line(launcher: &[String]) -> Vec<String> {
    let start: &[&str] = if launcher.is_empty() {
        &["mpi-doctor", "check"]
    } else {
        &["mpi-doctor", "check", "--"]
    };
    start
        .iter()
        .map(|&word| word.into())
        .chain(launcher.iter().cloned())
        .collect()
}

/// The launch under `launcher` or, without one, under the MPI that is loaded.
pub(super) fn plan(launcher: &[String], change: &Change) -> anyhow::Result<(Plan, StandIn)> {
    let mut words = if launcher.is_empty() {
        default_launcher()
    } else {
        launcher.to_vec()
    };
    let under_launcher = !words.is_empty();
    words.push(launch::own_path());
    let plan = launch::plan_here(&words).changed(change);
    let invocation = &plan.invocation;
    if let Some(reason) = plan.not_understood() {
        anyhow::bail!("`check` cannot add its test program to this line: {reason}");
    }
    let in_container = Line::parse(&invocation.program);
    let only_ours = invocation.program.len() == 1
        || in_container.is_some_and(|line| line.command == [launch::own_path()]);
    ensure!(
        !under_launcher || (invocation.family != LauncherFamily::Singleton && only_ours),
        "`check` takes a launcher and its options, such as `check -- LAUNCHER -n 2`; \
         to diagnose a program of your own, leave out `check`"
    );
    let stand_in = StandIn::built_in(&plan, &Observed::default());
    Ok((
        plan,
        stand_in.map_err(|reason| anyhow!("{reason}: load an MPI module first"))?,
    ))
}

/// Two ranks, even on one core.
fn default_launcher() -> Vec<String> {
    let environment = launch::own_environment();
    let on_path = |name: &&str| command::resolve(name, &environment, Path::new(".")).is_some();
    let line = |name: &str| {
        let options = (launch::plan_here(&[name.into()]).launcher().two_ranks)()?;
        Some(
            [name]
                .into_iter()
                .chain(options)
                .map(String::from)
                .collect(),
        )
    };
    SHARED_COMMANDS
        .iter()
        .find(on_path)
        .and_then(line)
        .unwrap_or_default()
}
