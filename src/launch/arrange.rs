//! Decides how the shim gets into a launch's ranks, if it can at all.
//!
//! For local ranks it travels in the environment, and the command line stays as typed. Otherwise
//! each rank starts through `mpi-doctor __rank`, which makes the shim on its own node.

use std::os::fd::OwnedFd;
use std::path::Path;

use super::events::TOKEN_PLACEHOLDER;
use super::shim::{self, Link, Numbering};
use super::{Mode, StandIn, own_path, wrapping};
use crate::case::LauncherFamily;
use crate::command::{self, Plan, Role};
use crate::container::{self, Descriptors, Line, Plugin};
use crate::probe;

/// A plan made ready to start.
pub(super) struct Arranged {
    pub(super) plan: Plan,
    /// Why its ranks cannot be watched.
    pub(super) unwatched: Option<String>,
    /// A file that the launcher inherits.
    pub(super) file: Option<OwnedFd>,
}

/// What there is to watch ranks with.
pub(super) struct Means<'a> {
    pub(super) link: &'a Link,
    /// Whether the launcher's standard error comes to us.
    pub(super) hears_launcher: bool,
}

/// Why we cannot get between this launcher and its programs.
pub(super) fn out_of_sight(plan: &Plan) -> Option<String> {
    let invocation = &plan.invocation;
    let parts = command::parts(invocation);
    // Without a launcher outside, the container's command may be one.
    let is_closed = |part: &command::Part| {
        let words = &invocation.program[part.at..part.end];
        container::is_runtime(&words[0])
            && (Line::parse(words).is_none() || !plan.has_known_launcher())
    };
    if let Some(reason) = plan.not_understood() {
        Some(reason)
    } else if let Some(option) = plan.intercepts_program() {
        Some(format!("{option} hides the program"))
    } else if parts.iter().any(is_closed) {
        Some("the ranks run in a container".into())
    } else {
        parts
            .is_empty()
            .then(|| "the command names no program".into())
    }
}

/// Whether a container that the launcher starts is all that keeps us from its one program.
pub(super) fn only_plugin_hides(plan: &Plan) -> bool {
    if Plugin::of(&plan.invocation).is_none() {
        return false;
    }
    let mut outside = plan.clone();
    outside.drop_roles(&[Role::Container]);
    let is_plain = command::parts(&plan.invocation).len() == 1 && plan.file_form().is_none();
    is_plain && out_of_sight(&outside).is_none()
}

/// Whether the command is one container, which holds the launcher if there is one.
pub(super) fn is_lone_container(plan: &Plan) -> bool {
    let line = Line::of(&plan.invocation).filter(|line| line.program().is_some());
    plan.invocation.family == LauncherFamily::Singleton && line.is_some()
}

/// Fails only where the ranks have to be stopped and that cannot be guaranteed.
pub(super) fn arrange(
    plan: &Plan,
    mode: Mode,
    stand_in: Option<&StandIn>,
    means: &Means,
) -> Result<Arranged, String> {
    let mut plan = plan.clone();
    if mode == Mode::Plain {
        for word in plan
            .invocation
            .program
            .iter_mut()
            .filter(|word| *word == TOKEN_PLACEHOLDER)
        {
            word.clone_from(&means.link.token);
        }
        return Ok(Arranged {
            plan,
            unwatched: None,
            file: None,
        });
    }
    let stop = mode != Mode::Watch;
    if stand_in.is_some() && only_plugin_hides(&plan) {
        let (mut ours, file) = wrapping::wrapped(&plan, true, mode, stand_in, means.link)?;
        Plugin::enter(&mut ours, &plan, &own_path())?;
        return Ok(Arranged {
            plan: ours,
            unwatched: None,
            file,
        });
    }
    let containers = containers(&plan);
    let closes = |line: &Line| line.exec.descriptors == Descriptors::Closed;
    let far = plan.is_remote() || plan.drops_preload() || containers.iter().any(closes);
    let hidden = out_of_sight(&plan).filter(|_| stand_in.is_none() || !is_lone_container(&plan));
    let unwatched = hidden.or_else(|| obstacle(&plan, far, stand_in.is_some(), means));
    let followed = match unwatched {
        Some(reason) => Err(reason),
        None if far || stop || !containers.is_empty() => {
            wrapping::wrapped(&plan, far, mode, stand_in, means.link).map(|(wrapped, file)| {
                plan = wrapped;
                file
            })
        }
        None => {
            preload(&mut plan, means.link);
            Ok(None)
        }
    };
    let (file, unwatched) = match followed {
        Ok(file) => (file, None),
        Err(reason) if stop => return Err(reason),
        Err(reason) => (None, Some(reason)),
    };
    Ok(Arranged {
        plan,
        unwatched,
        file,
    })
}

fn containers(plan: &Plan) -> Vec<Line> {
    let parts = command::parts(&plan.invocation).into_iter();
    let lines = parts.filter_map(|part| Line::parse(&plan.invocation.program[part.at..part.end]));
    lines.collect()
}

fn obstacle(plan: &Plan, far: bool, replaced: bool, means: &Means) -> Option<String> {
    if let Some(option) = plan.diverts_output().filter(|_| far) {
        return Some(format!("{option} sends the ranks' output elsewhere"));
    }
    if far && !means.hears_launcher {
        return Some("the script sends the launcher's output elsewhere".into());
    }
    let parts = command::parts(&plan.invocation);
    let mut programs = parts
        .iter()
        .map(|part| &plan.invocation.program[part.at])
        .filter(|_| !replaced);
    programs.find_map(|word| match plan.find_program(word) {
        Some(_) if container::is_runtime(word) => None,
        Some(file) if !probe::linkage(&file).is_preloadable() => Some(format!(
            "{word} has MPI linked in statically, or takes no preloaded library"
        )),
        // The launcher's own message about a missing program is the best there is.
        None if far => Some(format!("{word} is not found on this node")),
        _ => None,
    })
}

fn preload(plan: &mut Plan, link: &Link) {
    let program = plan.invocation.program_path.as_deref().map(Path::new);
    let is_rank = || {
        let linkage = program.map(probe::linkage);
        linkage.is_some_and(|linkage| linkage.imports_init || linkage.imports_sessions)
    };
    let numbering = match plan.invocation.family {
        LauncherFamily::Singleton if is_rank() => Numbering::Given(Some(0), None),
        LauncherFamily::Singleton => {
            // It may be a script: ask the shim for any launcher that it runs.
            plan.environment.insert(shim::TOOL.into(), own_path());
            Numbering::Any
        }
        _ => Numbering::By(plan.launcher()),
    };
    link.install(&mut plan.environment, numbering);
}
