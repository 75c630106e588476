//! Charliecloud's ch-run, 0.31 to 0.38.

use super::{Descriptors, Exec, Image, Runtime};
use crate::case::Shared;
use crate::command::{Grammar, Names, Role, Syntax, Table, name_fits};

pub(crate) static RECORD: Runtime = Runtime {
    commands: Names("ch-run"),
    signs: &[("CH_RUNNING", "charliecloud")],
    plugin: None,
    exec: Some(Exec {
        verbs: Names(""),
        verb_variables: Names(""),
        syntax: Syntax {
            grammar: Grammar::Getopt,
            tables: &[OPTIONS],
        },
        image: Image::AmongOptions,
        descriptors: Descriptors::Kept,
        whole_command: |line, _| Some(line.command.clone()),
        bypass_entrypoint: |_| {},
        tidy: Names(""),
        passes: |line, name| {
            let mut globs = line.values("unset-env");
            name != "TMPDIR" && !globs.any(|glob| name_fits(glob, name))
        },
        variable_prefixes: Names(""),
        environment_files: |line| {
            let mut options = line.with_role(Role::Sets(""));
            match options.any(|option| option.values.is_empty()) {
                true => Names("/ch/environment"),
                false => Names(""),
            }
        },
        set: "--set-env",
        set_needs: None,
        unset: Some("--unset-env"),
        bind: "--bind",
        isolating: &[
            (Shared::Environment, Names("unset-env")),
            (Shared::Memory, Names("t private-tmp")),
        ],
        sharing: &[(Shared::User, "--join")],
        bundles: &[],
    }),
};

const OPTIONS: Table = &[
    (Role::Sets(""), Names("set-env?")),
    // Another process would count as one of the peers.
    (Role::ForRanksOnly, Names("j|join join-ct= join-tag=")),
    (
        Role::Plain,
        Names(
            "b|bind= c|cd= ch-ssh env-no-expand g|gid= home join-pid= m|mount= no-home no-passwd
             q|quiet s|storage= seccomp set-env0? t|private-tmp u|uid= unsafe unset-env= v|verbose
             w|write W|write-fake?",
        ),
    ),
];
