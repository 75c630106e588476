//! Puts `mpi-doctor __rank`, and a stand-in if there is one, before each program of a launch.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use super::events::marker;
use super::helpers::{self, RankOrders};
use super::shim::{self, Link};
use super::{Mode, StandIn, early_survey, own_path, payload, sys};
use crate::case::LauncherFamily;
use crate::command::{self, Plan};
use crate::container::{Line, Plugin};
use crate::launcher::FileForm;

/// The wrapped launch, and a file that its launcher must inherit. `far` ranks cannot reach our pipe.
pub(super) fn wrapped(
    plan: &Plan,
    far: bool,
    mode: Mode,
    stand_in: Option<&StandIn>,
    link: &Link,
) -> Result<(Plan, Option<OwnedFd>), String> {
    let mut plan = plan.clone();
    wrap(&mut plan, far, mode, stand_in, link);
    let file = match stand_in {
        Some(StandIn::Broadcast(_)) => Some(broadcast_script(&mut plan)?),
        _ => copy_program_file(&mut plan, stand_in.is_some())?,
    };
    Ok((plan, file))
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
            // Only inside can it be known what the command is, so `__inside` replaces the program.
            (Some(_), Some(_)) if plan.invocation.family == LauncherFamily::Singleton => {
                (part.at + 1, vec![program])
            }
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
