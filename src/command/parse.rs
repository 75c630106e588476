//! Words to an [`Invocation`], and an invocation to its programs.

use std::path::Path;

use super::options::Role;
use super::{lookup, prefix};
use crate::case::{Environment, Invocation, LauncherFamily, LauncherOption};
use crate::{launcher, scheduler};

/// One program of a launch, by its positions in `invocation.program`. `:` separates several.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Part {
    /// Its first word after the `:`.
    pub(super) start: usize,
    /// Its first word after the options, which may be a prefix.
    pub(crate) command: usize,
    /// The program.
    pub(crate) at: usize,
    /// The position after its last argument.
    pub(crate) end: usize,
    /// The options between the `:` and the program.
    pub(super) options: Vec<LauncherOption>,
}

/// Splits a command. A leading `env` is applied to `environment` and dropped.
pub(super) fn invocation(
    words: &[String],
    environment: &mut Environment,
    folder: &Path,
) -> Invocation {
    let mut invocation = Invocation {
        family: LauncherFamily::Singleton,
        ..Invocation::default()
    };
    let (prefixes, mut words) = words.split_at(prefix::prefixes_length(words).unwrap_or(0));
    for used in prefix::leading(prefixes).unwrap_or_default() {
        used.apply(environment);
        if used.prefix.command != "env" {
            invocation.prefix.extend_from_slice(used.words);
        }
    }
    if let Some((first, rest)) = words.split_first() {
        let file = lookup::resolve(first, environment, folder);
        let with_verb = scheduler::launcher_with_verb(words, environment);
        if let Some(launcher) = with_verb.or_else(|| launcher::identify(first, file.as_deref())) {
            invocation.family = launcher.family;
            invocation.launcher = first.clone();
            invocation.launcher_path = file.map(|file| file.to_string_lossy().into());
            invocation.verb = with_verb.and(rest.first().cloned());
            words = &rest[invocation.verb.iter().len()..];
        }
    }
    split_options(&mut invocation, words);
    super::program_file::read(&mut invocation, folder);
    invocation
}

/// Sets an invocation's options and program from the words after its launcher.
pub(super) fn split_options(invocation: &mut Invocation, words: &[String]) {
    let parsed = invocation
        .family
        .record()
        .syntax
        .map(|syntax| syntax.parse(words));
    invocation.program = parsed.as_ref().map_or(words, |parsed| parsed.rest).to_vec();
    invocation.options = parsed.map(|parsed| parsed.options).unwrap_or_default();
}

/// The programs of a launch. None if its line is not understood, since no program is guessed.
pub(crate) fn parts(invocation: &Invocation) -> Vec<Part> {
    let mut parts = sections(invocation).unwrap_or_default();
    parts.retain(|part| part.at < part.end);
    parts
}

/// The parts of a line, also those that hold only options, or why it is not understood.
pub(super) fn sections(invocation: &Invocation) -> Result<Vec<Part>, String> {
    let words = &invocation.program;
    let part = |start, command: usize, end, options| {
        let at = command + prefix::prefixes_length(&words[command..end])?;
        Ok::<_, String>(Part {
            start,
            command,
            at,
            end,
            options,
        })
    };
    let launcher = lookup::base_name(&invocation.launcher);
    let Some(syntax) = invocation.family.record().syntax else {
        let program = words.first().map_or("", |word| lookup::base_name(word));
        return if invocation.family != LauncherFamily::Singleton {
            Err(format!("the options of {launcher} are not known"))
        } else if scheduler::submits(words) {
            Err(format!("{program} hands the job to a scheduler"))
        } else {
            Ok(vec![part(0, 0, words.len(), Vec::new())?])
        };
    };
    let check = |options: &[LauncherOption]| {
        if let Some(option) = syntax.doubt(options) {
            return Err(format!("{option} is not a known option of {launcher}"));
        }
        // Some launchers split their line at every `:` before they read an option.
        let hides = |option: &&LauncherOption| {
            (syntax.role(option) == Some(Role::ProgramFile) && invocation.program_file.is_none())
                || option.values.iter().any(|value| value == ":")
        };
        let hiding = options.iter().find(hides);
        hiding.map_or(Ok(()), |option| {
            Err(format!("{} hides the program", option.words()[0]))
        })
    };
    check(&invocation.options)?;
    let mut parts = Vec::new();
    let (mut start, mut command, mut options) = (0, 0, Vec::new());
    loop {
        let end = command
            + words[command..]
                .iter()
                .take_while(|word| *word != ":")
                .count();
        parts.push(part(start, command, end, options)?);
        start = end + 1;
        let Some(rest) = words.get(start..) else {
            return Ok(parts);
        };
        let parsed = syntax.parse(rest);
        check(&parsed.options)?;
        (command, options) = (words.len() - parsed.rest.len(), parsed.options);
    }
}
