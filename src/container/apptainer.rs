//! Apptainer 1.4, and Singularity.
//!
//! From its help, internal/pkg/util/env/create.go and internal/pkg/util/fs/files/action_script.sh.

use super::{Descriptors, Exec, Image, Line, Runtime};
use crate::case::{Environment, Shared};
use crate::command::{Grammar, Names, Role, Syntax, Table};

pub(crate) static RECORD: Runtime = Runtime {
    commands: Names("apptainer singularity"),
    signs: &[
        ("APPTAINER_CONTAINER", "apptainer"),
        ("SINGULARITY_CONTAINER", "singularity"),
        ("/.singularity.d", "apptainer"),
    ],
    plugin: None,
    exec: Some(Exec {
        verbs: Names("exec run"),
        verb_variables: Names("APPTAINER_COMMAND SINGULARITY_COMMAND"),
        syntax: Syntax {
            grammar: Grammar::Getopt,
            tables: &[OPTIONS],
        },
        image: Image::Operand,
        descriptors: Descriptors::Kept,
        whole_command,
        bypass_entrypoint: |_| {},
        tidy: Names(""),
        passes: |line, name| {
            !line.has("e cleanenv C containall compat") && !Names("PATH LD_LIBRARY_PATH").has(name)
        },
        variable_prefixes: Names("APPTAINERENV_ SINGULARITYENV_"),
        environment_files: |_| Names("/.singularity.d/env"),
        set: "--env",
        set_needs: Some("/.singularity.d/env/99-base.sh"),
        unset: None,
        bind: "--bind",
        isolating: &[
            (
                Shared::Environment,
                Names(
                    "e cleanenv APPTAINER_CLEANENV SINGULARITY_CLEANENV APPTAINER_CONTAINALL
                     SINGULARITY_CONTAINALL",
                ),
            ),
            (Shared::Processes, Names("p pid")),
            // --contain makes /dev/shm and /tmp anew.
            (Shared::Memory, Names("i ipc c contain")),
            (Shared::Network, Names("n net network network-args")),
        ],
        sharing: &[(Shared::User, "--sharens")],
        bundles: &[
            (Names("C containall"), Names("contain cleanenv ipc pid")),
            (
                Names("compat"),
                Names("contain cleanenv ipc pid no-init no-umask no-eval writable-tmpfs"),
            ),
        ],
    }),
};

const OPTIONS: Table = &[
    (Role::Sets(""), Names("env=")),
    (Role::ConfigFile, Names("env-file=")),
    (Role::ForRanksOnly, Names("sharens")),
    (
        Role::Plain,
        Names(
            "add-caps= allow-setuid app= apply-cgroups= authfile= B|bind= blkio-weight=
             blkio-weight-device= c|contain C|containall compat config= cpu-shares= cpus= cpuset-cpus=
             cpuset-mems= cwd|pwd= d|debug disable-cache dns= docker-host= drop-caps= e|cleanenv
             f|fakeroot fusemount= H|home= hostname= i|ipc keep-privs memory= memory-reservation=
             memory-swap= mount= n|net netns-path= network= network-args= no-eval no-home no-https
             no-init no-mount= no-pid no-privs no-umask nocolor nv nvccli o|overlay= oom-kill-disable
             p|pid pem-path= pids-limit= q|quiet rocm s|silent S|scratch= security= u|userns unsquash
             uts v|verbose w|writable W|workdir= writable-tmpfs",
        ),
    ),
];

fn whole_command(line: &Line, environment: &Environment) -> Option<Vec<String>> {
    if line.verb.as_deref() == Some("exec") {
        return Some(line.command.clone());
    }
    // An app has a script of its own, and a time limit is kept only under `run`.
    let mut variables = environment.keys();
    let steers = |name: &String| {
        let endings = Names("_APP _APPNAME _RUNSCRIPT_TIMEOUT");
        name.starts_with("APPTAINER_") | name.starts_with("SINGULARITY_")
            && endings.iter().any(|ending| name.ends_with(ending))
    };
    let script = ["/.singularity.d/runscript".into()];
    (!line.has("app") && !variables.any(steers)).then(|| [&script, &line.command[..]].concat())
}
