//! Decides how the shim gets into a launch's ranks, if it can at all.
//!
//! For local ranks it travels in the environment, and the command line stays as typed. Otherwise
//! each rank starts through `mpi-doctor __rank`, which makes the shim on its own node.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use super::events::{TOKEN_PLACEHOLDER, marker};
use super::helpers::{self, RankOrders};
use super::shim::{self, Link, Numbering};
use super::{Mode, StandIn, early_survey, own_path, payload, sys};
use crate::case::LauncherFamily;
use crate::command::{self, Plan, Role};
use crate::container::{self, Descriptors, Line, Plugin};
use crate::launcher::FileForm;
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
    let mut outside = plan.clone();
    outside.drop_roles(&[Role::Container]);
    let is_plain = command::parts(&plan.invocation).len() == 1 && plan.file_form().is_none();
    Plugin::of(&plan.invocation).is_some() && is_plain && out_of_sight(&outside).is_none()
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
        let users = plan.clone();
        wrap(&mut plan, true, mode, stand_in, means.link);
        Plugin::enter(&mut plan, &users, &own_path())?;
        return Ok(Arranged {
            plan,
            unwatched: None,
            file: None,
        });
    }
    let containers = containers(&plan);
    let closes = |line: &Line| line.exec.descriptors == Descriptors::Closed;
    let far = plan.is_remote() || plan.drops_preload() || containers.iter().any(closes);
    let unwatched = out_of_sight(&plan).or_else(|| obstacle(&plan, far, stand_in.is_some(), means));
    let followed = match unwatched {
        Some(reason) => Err(reason),
        None if far || stop || !containers.is_empty() => {
            let mut wrapped = plan.clone();
            wrap(&mut wrapped, far, mode, stand_in, means.link);
            let file = match stand_in {
                Some(StandIn::Broadcast(_)) => broadcast_script(&mut wrapped).map(Some),
                _ => copy_program_file(&mut wrapped, stand_in.is_some()),
            };
            file.map(|file| {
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

/// Writes wrapped programs that came from a file to a copy in memory, and has the launcher read that.
fn copy_program_file(plan: &mut Plan, replaced: bool) -> Result<Option<OwnedFd>, String> {
    let Some(file) = plan.invocation.program_file.as_mut() else {
        return Ok(None);
    };
    file.arguments.retain(|_| !replaced);
    let failure = format!("no copy of {} can be given to the launcher", file.path);
    let text = plan.program_file_text().ok_or(&failure)?;
    let (copy, path) = file_for_launcher(plan, &text).ok_or(failure)?;
    plan.move_program_file(&path);
    Ok(Some(copy))
}

/// Has the launcher copy a script to the nodes, which runs the wrapped program there.
fn broadcast_script(plan: &mut Plan) -> Result<OwnedFd, String> {
    let script = file_for_launcher(plan, super::stand_in::BROADCAST_SCRIPT);
    let (script, path) = script.ok_or("no script can be given to the launcher")?;
    plan.invocation.program.insert(0, path);
    let option = plan.launcher().behaviour.broadcast_option;
    plan.add_options(&Vec::from_iter(option.map(String::from)));
    Ok(script)
}

/// A file in memory, and the path by which the launcher can read it.
fn file_for_launcher(plan: &Plan, text: &str) -> Option<(OwnedFd, String)> {
    let file = shim::in_memory(text.as_bytes()).ok()?;
    let file = sys::adopt(helpers::out_of_the_way(file).ok()?);
    // A prefix may close its descriptors.
    let path = match plan.invocation.prefix.is_empty() {
        true => format!("/proc/self/fd/{}", file.as_raw_fd()),
        false if plan.drops_preload() => return None,
        false => shim::path_of(&file, None).ok()?,
    };
    Some((file, path))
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

fn wrap(plan: &mut Plan, far: bool, mode: Mode, stand_in: Option<&StandIn>, link: &Link) {
    let mut wrapper = wrapper(plan, mode, stand_in.is_some(), link, far);
    if plan.is_remote() && mode == Mode::Watch {
        wrapper.splice(0..0, where_visible(plan, wrapper.len() - 1, &link.token));
    }
    plan.keep_job_name();
    for part in command::parts(&plan.invocation).iter().rev() {
        let word = &plan.invocation.program[part.at];
        // Some launchers also look in the ranks' folder, which the wrapper does not.
        let on_path = command::resolve(word, &plan.environment, Path::new(&plan.folder)).is_some();
        let program = match plan.launcher().searches_folder && !on_path && !word.contains('/') {
            true if Plugin::of(&plan.invocation).is_none() => format!("./{word}"),
            _ => word.clone(),
        };
        let container = Line::parse(&plan.invocation.program[part.at..part.end]);
        let (end, words) = match (stand_in, container) {
            (Some(stand_in), Some(line)) => {
                let inside = stand_in.words(line.program().map_or("", String::as_str));
                (part.end, line.replacing_program(inside).words())
            }
            (Some(stand_in), None) => (part.end, stand_in.words(&program)),
            (None, _) => (part.at + 1, vec![program]),
        };
        let words = wrapper.iter().cloned().chain(words);
        plan.invocation.program.splice(part.at..end, words);
    }
}

/// The words that run a program as a rank with the shim.
fn wrapper(plan: &Plan, mode: Mode, replaced: bool, link: &Link, far: bool) -> Vec<String> {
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
        // A file of programs has little room.
        survey: (mode == Mode::Watch && plan.is_remote() && plan.file_form().is_none())
            .then(|| early_survey::question(plan)),
    };
    vec![own_path(), "__rank".into(), payload::encode(&orders)]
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
    // Such a file has no quotes, and so no word of it has a space; -f keeps patterns as they are.
    let (flags, script) = match plan.file_form() {
        Some(FileForm::Parts) => ("-fc", script.replace('"', "").replace(' ', "${IFS}")),
        Some(FileForm::Ranks) | None => ("-c", script),
    };
    shell
        .iter()
        .copied()
        .chain([flags, &script])
        .map(String::from)
        .collect()
}
