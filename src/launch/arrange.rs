//! Decides how the shim gets into a launch's ranks, if it can at all.
//!
//! For local ranks it travels in the environment, and the command line stays as typed. Otherwise
//! each rank starts through `mpi-doctor __rank`, which makes the shim on its own node.

use std::path::Path;

use super::events::{TOKEN_PLACEHOLDER, marker};
use super::helpers::RankOrders;
use super::shim::{self, Link, Numbering};
use super::stand_in::PATH_IN_CONTAINER;
use super::{Mode, StandIn, own_path, payload};
use crate::case::LauncherFamily;
use crate::command::{self, Plan};
use crate::container::{self, ContainerExec};
use crate::probe;

/// A plan made ready to start.
pub(super) struct Arranged {
    pub(super) plan: Plan,
    /// Why its ranks cannot be watched.
    pub(super) unwatched: Option<String>,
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
    let mut programs = parts.iter().map(|part| &invocation.program[part.at]);
    if let Some(reason) = plan.not_understood() {
        Some(reason)
    } else if let Some(option) = plan.intercepts_program() {
        Some(format!("{option} hides the program"))
    } else if programs.any(|word| container::is_runtime(word)) {
        Some("the ranks run in a container".into())
    } else {
        parts
            .is_empty()
            .then(|| "the command names no program".into())
    }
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
        });
    }
    if stand_in == Some(&StandIn::InContainer) {
        wrap_in_container(&mut plan, mode, means.link);
        return Ok(Arranged {
            plan,
            unwatched: None,
        });
    }
    let stop = mode != Mode::Watch;
    let far = plan.is_remote() || plan.drops_preload();
    let unwatched = out_of_sight(&plan).or_else(|| obstacle(&plan, far, stand_in.is_some(), means));
    match unwatched {
        Some(reason) if stop => return Err(reason),
        Some(_) => {}
        None if far || stop => wrap(&mut plan, far, mode, stand_in, means.link),
        None => preload(&mut plan, means.link),
    }
    Ok(Arranged { plan, unwatched })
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
        LauncherFamily::Singleton if is_rank() => Numbering::Sole,
        LauncherFamily::Singleton => {
            // It may be a script: ask the shim for any launcher that it runs.
            plan.environment.insert(shim::TOOL.into(), own_path());
            Numbering::Any
        }
        _ => Numbering::By(plan.launcher()),
    };
    link.install(&mut plan.environment, numbering);
}

fn wrap(plan: &mut Plan, far: bool, mode: Mode, stand_in: Option<&StandIn>, link: &Link) {
    let mut wrapper = wrapper(own_path(), plan, mode, stand_in.is_some(), link, far);
    if plan.is_remote() && mode == Mode::Watch {
        wrapper.splice(0..0, where_visible(plan, wrapper.len() - 1, &link.token));
    }
    plan.keep_job_name();
    for part in command::parts(&plan.invocation).iter().rev() {
        let word = &plan.invocation.program[part.at];
        // Some launchers also look in the ranks' folder, which the wrapper does not.
        let on_path = command::resolve(word, &plan.environment, Path::new(&plan.folder)).is_some();
        let program = match plan.launcher().searches_folder && !on_path && !word.contains('/') {
            true => format!("./{word}"),
            false => word.clone(),
        };
        let (end, words) = match stand_in {
            Some(stand_in) => (part.end, stand_in.words(&program)),
            None => (part.at + 1, vec![program]),
        };
        let words = wrapper.iter().cloned().chain(words);
        plan.invocation.program.splice(part.at..end, words);
    }
}

/// The words that run a program as a rank with the shim.
fn wrapper(
    tool: String,
    plan: &Plan,
    mode: Mode,
    replaced: bool,
    link: &Link,
    far: bool,
) -> Vec<String> {
    let (before_main, thread_level) = match mode {
        Mode::Trial {
            run_main,
            thread_level,
        } => (!run_main && !replaced, thread_level),
        Mode::Watch | Mode::InitOnly | Mode::Plain => (false, None),
    };
    let orders = RankOrders {
        token: link.token.clone(),
        pipe: (!far).then(|| (link.events.clone(), link.events_inode.clone())),
        family: plan.invocation.family,
        stop: mode != Mode::Watch,
        replaced,
        before_main,
        thread_level,
    };
    vec![tool, "__rank".into(), payload::encode(&orders)]
}

/// Binds this program into the ranks' container, and runs the test program there.
fn wrap_in_container(plan: &mut Plan, mode: Mode, link: &Link) {
    let wrapper = wrapper(PATH_IN_CONTAINER.into(), plan, mode, true, link, true);
    for part in command::parts(&plan.invocation).iter().rev() {
        let program = &mut plan.invocation.program;
        let words = ContainerExec::parse(&program[part.at..part.end]).map(|exec| {
            let inside = [wrapper.clone(), StandIn::InContainer.words(exec.program)].concat();
            exec.running(&[(&own_path(), PATH_IN_CONTAINER)], &[], &inside)
        });
        program.splice(part.at..part.end, words.unwrap_or_default());
    }
}

/// A shell that runs the wrapper on nodes that can see it, and the bare program on the others.
fn where_visible(plan: &Plan, wrapper_arguments: usize, token: &str) -> Vec<String> {
    let host = match plan.launcher().node_variable {
        Some(name) => format!("${{{name}:-$(uname -n)}}"),
        None => "$(uname -n)".into(),
    };
    let blind = format!(
        "{}blind -1 $$ {host} mpi-doctor is not visible on {host}",
        marker(token)
    );
    let script = format!(
        r#"[ -x "$0" ] && exec "$0" "$@"; shift {wrapper_arguments}; [ -f /dev/stderr ] || echo "{blind}" >&2; exec "$@""#
    );
    // dash drops exported functions, such as `module`; -p keeps bash from reading $BASH_ENV.
    let shell: &[&str] = if Path::new("/bin/bash").exists() {
        &["/bin/bash", "-p"]
    } else {
        &["/bin/sh"]
    };
    shell
        .iter()
        .copied()
        .chain(["-c", &script])
        .map(String::from)
        .collect()
}
