//! Starts a command from a plan's text, without losing the bytes that text cannot hold.

use std::ffi::OsString;
use std::process::Command;

use crate::case::Environment;

/// Words as text. [`command`] finds its way back.
pub(crate) fn lossy(words: &[OsString]) -> Vec<String> {
    words
        .iter()
        .map(|word| word.to_string_lossy().into())
        .collect()
}

/// A command with this environment. Words and variables that came from ours keep their bytes.
pub(super) fn command(words: &[String], typed: &[OsString], environment: &Environment) -> Command {
    let mut damaged: Vec<_> = typed
        .iter()
        .filter(|word| word.to_str().is_none())
        .collect();
    let mut words = words.iter().map(|word| {
        match damaged
            .iter()
            .position(|original| original.to_string_lossy() == **word)
        {
            Some(position) => damaged.remove(position).clone(),
            None => word.into(),
        }
    });
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    let mut wanted = environment.clone();
    for (name, value) in std::env::vars_os() {
        match wanted.remove(name.to_string_lossy().as_ref()) {
            Some(new) if new == value.to_string_lossy() => &mut command,
            Some(new) => command.env(name, new),
            None => command.env_remove(name),
        };
    }
    command.envs(wanted);
    command
}

/// As [`command`], with the user's own limits, in a session of its own that no key reaches.
pub(crate) fn detached_command(
    words: &[String],
    typed: &[OsString],
    environment: &Environment,
) -> Command {
    let mut command = command(words, typed, environment);
    super::sys::prepare_child(&mut command, &super::plan_here(&[]), true, None);
    command
}
