//! All that a replay runs. Any other command is a step of the job, and is left out.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::command::{Names, base_name};
use crate::scheduler;

/// Builtins that take assignments.
pub(super) const DECLARATIONS: Names = Names("export declare typeset local readonly");
/// Builtins that only print or test.
pub(super) const QUERIES: Names = Names("echo pwd type test [ true false : dirs");
/// Builtins that only change variables.
pub(super) const SETTERS: Names = Names("unset shift getopts read readarray mapfile printf");
/// Steps whose status says nothing but that they worked, and are taken to have.
pub(super) const SUCCEEDING: Names = Names(
    "mkdir cp mv ln rm rmdir touch chmod chgrp tar rsync tee sleep wait sync date hostname env
     umask trap hash alias unalias",
);
/// Readers whose failure is an answer.
pub(super) const TESTERS: Names = Names("grep egrep fgrep which expr cmp");

const MODULE_VERBS: Names = Names(
    "load add try-load try-add unload rm remove del delete try-unload swap switch purge use unuse
     reset restore reload refresh is-loaded is-avail",
);
/// What else `ml` takes for a verb. Any other word is a module to load.
const OTHER_MODULE_VERBS: Names = Names(
    "list avail av spider show display help whatis keyword save s savelist saverm saveshow disable
     describe edit source sh-to-mod mod-to-sh config cachebuild cacheclear stash stashpop stashrm
     stashclear initadd initprepend initrm initswitch initclear test lint",
);

/// The ends of the paths of installations' set-up files. After a `+`, what must lie beside the
/// file, where a user might have chosen the same name.
const SET_UP_FILES: Names = Names(
    "init/bash+csh init/sh+csh init/profile+csh init/profile.sh+csh etc/profile.d/conda.sh
     etc/profile.d/mamba.sh etc/profile.d/micromamba.sh share/spack/setup-env.sh oneapi/setvars.sh
     oneapi-vars.sh env/vars.sh+../../latest bin/mpivars.sh bin/compilervars.sh bin/GMXRC
     bin/GMXRC.bash etc/bashrc+cshrc hpcx-init.sh",
);
const SYSTEM_FILES: Names = Names("/etc/profile /etc/profile.d /etc/bashrc /etc/bash.bashrc");
/// What is in the path of an administrator's file that sets up an environment.
const SET_UP_WORDS: Names = Names("init profile env vars module");

/// Whether a file is a site's or an installation's, and so is sourced as it is.
pub(super) fn is_set_up_file(path: &Path) -> bool {
    let Ok(real) = path.canonicalize() else {
        return false;
    };
    let is_listed = |entry: &str| {
        let (end, beside) = entry.split_once('+').unwrap_or((entry, "."));
        real.ends_with(end) && real.with_file_name(beside).exists()
    };
    let is_administrators =
        !nix::unistd::geteuid().is_root() && real.metadata().is_ok_and(|file| file.uid() == 0);
    let says = |word| real.to_string_lossy().contains(word);
    SET_UP_FILES.iter().any(is_listed)
        || SYSTEM_FILES.iter().any(|start| path.starts_with(start))
        || (is_administrators && SET_UP_WORDS.iter().any(says))
}

/// How a command uses `module`, `conda` or one of their kind.
#[derive(PartialEq)]
pub(super) enum Manager {
    /// It changes the shell's environment.
    Changes,
    /// It asks whether a module is there.
    Tests,
    /// It prints a path, or code for the shell to evaluate.
    Prints,
    Other,
}

pub(super) fn manager(words: &[String]) -> Option<Manager> {
    let operands = words.iter().skip(1).map(String::as_str);
    let operands: Vec<_> = operands.filter(|word| !word.starts_with('-')).collect();
    let has = |option: &str| words.iter().any(|word| word == option);
    let name = base_name(words.first()?);
    let is_conda = |name| Names("conda mamba micromamba").has(name);
    Some(match (name, operands.as_slice()) {
        ("module" | "ml", ["is-loaded" | "is-avail", ..]) => Manager::Tests,
        ("module", [verb, ..]) if MODULE_VERBS.has(verb) => Manager::Changes,
        ("ml", [verb, ..]) if OTHER_MODULE_VERBS.has(verb) => Manager::Other,
        ("ml", _) if words.len() > 1 => Manager::Changes,
        ("modulecmd" | "lmod", [_, verb, ..]) if MODULE_VERBS.has(verb) => Manager::Prints,
        (name, ["activate" | "deactivate", ..]) if is_conda(name) => Manager::Changes,
        (
            name,
            [
                "shell.bash" | "shell.posix" | "shell",
                "hook" | "activate",
                ..,
            ]
            | ["info"],
        ) if is_conda(name) => Manager::Prints,
        ("spack", ["load" | "unload", ..] | ["env", "activate" | "deactivate", ..]) => {
            match has("--create") || has("--temp") {
                true => Manager::Other,
                false if has("--sh") => Manager::Prints,
                false => Manager::Changes,
            }
        }
        ("spack", ["location", ..]) => Manager::Prints,
        ("module" | "ml", _) => Manager::Other,
        _ => return None,
    })
}

/// The words with which a command only reads, and prints the same on any node.
pub(super) fn reader(words: &[String]) -> Option<Vec<String>> {
    const ALWAYS: Names = Names(
        "basename dirname readlink realpath cat head wc cut tr paste rev seq ls id whoami
         printenv bc grep egrep fgrep which expr cmp",
    );
    let (name, arguments) = words.split_first()?;
    let only = |options: &str| {
        let mut given = arguments.iter().filter_map(|word| word.strip_prefix('-'));
        given.all(|letters| {
            letters
                .chars()
                .all(|c| options.contains(c) || !c.is_alphabetic() && c != '-')
        })
    };
    let mut records = scheduler::ALL.iter().filter_map(|it| it.scripts);
    let mut words = words.to_vec();
    let reads = match base_name(name) {
        "sort" => only("unrVkt"),
        "tail" => only("nc"),
        "uniq" => arguments.iter().all(|word| word == "-c"),
        "xargs" => arguments.is_empty(),
        "uname" => only("ms"),
        "sed" => {
            // This refuses the commands that write or run.
            words.insert(1, "--sandbox".into());
            only("nEre")
        }
        "awk" => {
            let acts = |word: &String| word.contains(['>', '|', '@']) || word.contains("system");
            let is_option = |word: &&String| word.starts_with('-');
            let mut options = arguments.iter().filter(is_option);
            options.all(|it| it.starts_with("-F") || it == "-v") && !arguments.iter().any(acts)
        }
        name => ALWAYS.has(name) || records.any(|it| (it.lists_hosts)(&words)),
    };
    // The system's own, and not a wrapper of that name.
    let files = ["/usr/bin", "/bin"].map(|folder| format!("{folder}/{}", base_name(name)));
    let file = files.into_iter().find(|file| Path::new(file).is_file())?;
    let is_meant = !name.contains('/') || name.starts_with("/bin/") || *name == file;
    words[0] = file;
    (reads && is_meant).then_some(words)
}
