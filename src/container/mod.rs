//! One record for each container runtime. docs/extending.md says how to add one.

mod entry;
mod line;
mod plugin;
mod restate;
mod sys;

use crate::case::{Environment, Shared};
use crate::command::{Names, Syntax, base_name, list_records};
pub(crate) use entry::{Entry, Handed};
pub(crate) use line::Line;
pub(crate) use plugin::Plugin;
pub(crate) use restate::{restate, sharing};

list_records! { Runtime:
    apptainer,
    charliecloud,
    podman,
    docker,
    shifter,
    pyxis,
    other,
}

/// All that mpi-doctor knows of one container runtime.
pub(crate) struct Runtime {
    pub(crate) commands: Names,
    /// Variables and files that exist only inside, each with the runtime's name in reports.
    pub(crate) signs: &'static [(&'static str, &'static str)],
    /// `None` if its options are not known.
    pub(crate) exec: Option<Exec>,
    /// How a launcher starts it, if one can.
    pub(crate) plugin: Option<Plugin>,
}

/// How a runtime runs a command: `RUNTIME [OPTIONS] [VERB] [OPTIONS] [IMAGE] COMMAND`.
pub(crate) struct Exec {
    /// Our own commands run under the first. Empty if it takes none.
    pub(crate) verbs: Names,
    /// The variables in which a command finds its verb.
    pub(crate) verb_variables: Names,
    /// `Sets` gives a variable, and `ConfigFile` a file of them. `SideEffect` is left out of our own
    /// commands, and `ForRanksOnly` of those that are no ranks.
    pub(crate) syntax: Syntax,
    pub(crate) image: Image,
    pub(crate) descriptors: Descriptors,
    /// What really runs inside, if that can be known: the image may put a script of its own first.
    pub(crate) whole_command: fn(&Line, &Environment) -> Option<Vec<String>>,
    /// Makes a line run its command and nothing of the image's.
    pub(crate) bypass_entrypoint: fn(&mut Line),
    /// The options with which our own commands fetch nothing and leave nothing behind.
    pub(crate) tidy: Names,
    /// Whether a variable from outside arrives inside.
    pub(crate) passes: fn(&Line, name: &str) -> bool,
    /// Prefixes of variables that give their value to one inside.
    pub(crate) variable_prefixes: Names,
    /// The image's files that set variables, and folders of such files.
    pub(crate) environment_files: fn(&Line) -> Names,
    /// The option that sets a variable inside, from `NAME=VALUE`.
    pub(crate) set: &'static str,
    /// A file without which an image's own values override that option.
    pub(crate) set_needs: Option<&'static str>,
    /// The option that takes away a variable of the image's.
    pub(crate) unset: Option<&'static str>,
    /// The option that shows a path of the host inside, from `OUTSIDE:INSIDE`.
    pub(crate) bind: &'static str,
    /// The options and variables that keep something from the ranks.
    pub(crate) isolating: &'static [(Shared, Names)],
    /// The options that give them what it keeps by default.
    pub(crate) sharing: &'static [(Shared, &'static str)],
    /// Options that stand for several others.
    pub(crate) bundles: &'static [(Names, Names)],
}

/// Where a line names its image.
#[derive(Clone, Copy)]
pub(crate) enum Image {
    /// In the first word after the options.
    Operand,
    /// The same, and options may follow it, up to `--`.
    AmongOptions,
    /// In this option, or not on the line at all.
    Option(Names),
}

/// What becomes of the descriptors above 2.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Descriptors {
    Kept,
    /// This option keeps a number of them, from 3 on.
    Counted(&'static str),
    Closed,
}

fn runtime(command: &str) -> Option<&'static Runtime> {
    let mut all = ALL.iter().copied();
    all.find(|runtime| runtime.commands.has(base_name(command)))
}

/// Whether a command starts a container.
pub(crate) fn is_runtime(command: &str) -> bool {
    runtime(command).is_some()
}

/// The commands of the runtimes whose options are known.
pub(crate) fn known_commands() -> impl Iterator<Item = &'static str> {
    let known = ALL.iter().filter(|runtime| runtime.exec.is_some());
    known.flat_map(|runtime| runtime.commands.iter())
}

/// Whether a variable steers a runtime, or gives its value to one inside of which `bears` holds.
pub(crate) fn is_setting(name: &str, bears: impl Fn(&str) -> bool) -> bool {
    ALL.iter().flat_map(|it| &it.exec).any(|exec| {
        let mut prefixes = exec.variable_prefixes.iter();
        let is_variable = name.contains('_');
        prefixes.any(|prefix| name.strip_prefix(prefix).is_some_and(&bears))
            || (is_variable && exec.isolating.iter().any(|(_, names)| names.has(name)))
    })
}

#[cfg(test)]
mod tests;
