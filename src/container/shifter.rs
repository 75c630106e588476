//! Shifter, from src/shifter.c.

use super::{Descriptors, Exec, Image, Runtime};
use crate::case::Shared;
use crate::command::{Grammar, Names, Role, Syntax};

pub(crate) static RECORD: Runtime = Runtime {
    commands: Names("shifter"),
    signs: &[("SHIFTER_RUNTIME", "shifter")],
    plugin: None,
    exec: Some(Exec {
        verbs: Names(""),
        verb_variables: Names(""),
        syntax: Syntax {
            grammar: Grammar::Getopt,
            tables: &[&[
                (Role::Sets(""), Names("e|env=")),
                (Role::ConfigFile, Names("env-file=")),
                (
                    Role::Plain,
                    Names(
                        "E|clearenv entrypoint|entry? i|image= m|module= v|verbose V|volume=
                         w|workdir?",
                    ),
                ),
            ]],
        },
        image: Image::Option(Names("i image")),
        descriptors: Descriptors::Kept,
        whole_command: |line, _| (!line.has("entry entrypoint")).then(|| line.command.clone()),
        bypass_entrypoint: |line| line.remove("--entrypoint"),
        tidy: Names(""),
        // It is setuid, so the loader clears its own variables first.
        passes: |line, name| !line.has("E clearenv") && !name.starts_with("LD_"),
        variable_prefixes: Names(""),
        environment_files: |_| Names(""),
        set: "--env",
        set_needs: None,
        unset: None,
        bind: "--volume",
        isolating: &[(Shared::Environment, Names("E clearenv"))],
        sharing: &[],
        bundles: &[],
    }),
};
