//! Docker 28, and what Podman has taken over from it.

use std::process::{Command, Stdio};

use serde::Deserialize;

use super::{Descriptors, Exec, Image, Line, Runtime};
use crate::case::{Environment, Shared};
use crate::command::{Grammar, Names, Role, Syntax, Table, name_fits, option};

pub(crate) static RECORD: Runtime = Runtime {
    commands: Names("docker"),
    signs: &[("/.dockerenv", "docker")],
    plugin: None,
    exec: Some(EXEC),
};

pub(super) const EXEC: Exec = Exec {
    verbs: Names("run"),
    verb_variables: Names(""),
    syntax: Syntax {
        grammar: Grammar::Getopt,
        tables: &[OPTIONS],
    },
    image: Image::Operand,
    descriptors: Descriptors::Closed,
    whole_command,
    bypass_entrypoint: |line| {
        line.remove("--entrypoint");
        line.options.push(option("--entrypoint", &[""]));
    },
    tidy: Names("--rm --pull=never"),
    passes: |line, name| {
        let mut patterns = line.values("e env");
        line.has("env-host") || patterns.any(|pattern| name_fits(pattern, name))
    },
    variable_prefixes: Names(""),
    environment_files: |_| Names(""),
    set: "--env",
    set_needs: None,
    unset: None,
    bind: "--volume",
    isolating: &[],
    sharing: &[
        (Shared::Processes, "--pid=host"),
        (Shared::Memory, "--ipc=host"),
        (Shared::Network, "--network=host"),
    ],
    bundles: &[],
};

/// `--detach` is not among them: its container is no rank.
pub(super) const OPTIONS: Table = &[
    (Role::Sets(""), Names("e|env=")),
    (Role::ConfigFile, Names("env-file=")),
    (
        Role::SideEffect,
        Names(
            "a|attach= cidfile= health-cmd= i|interactive ip= ip6= log-driver= log-opt= mac-address=
             name= p|publish= P|publish-all pull= restart= t|tty",
        ),
    ),
    (
        Role::Plain,
        Names(
            "add-host= annotation= blkio-weight= cap-add= cap-drop= cgroup-parent= cgroupns=
             cpu-period= cpu-quota= c|cpu-shares= cpus= cpuset-cpus= cpuset-mems= device=
             device-cgroup-rule= dns= dns-option= dns-search= entrypoint= expose= gpus= group-add=
             h|hostname= init ipc= l|label= label-file= log-level= m|memory= memory-reservation=
             memory-swap= mount= network|net= no-healthcheck oom-kill-disable oom-score-adj= pid=
             pids-limit= platform= privileged q|quiet read-only rm runtime= security-opt= shm-size=
             sig-proxy? stop-signal= stop-timeout= storage-opt= sysctl= tmpfs= ulimit= u|user= userns=
             uts= v|volume= volumes-from= w|workdir=",
        ),
    ),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Configuration {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
}

fn whole_command(line: &Line, environment: &Environment) -> Option<Vec<String>> {
    let image = match line.values("entrypoint").last() {
        Some(typed) => Configuration {
            entrypoint: serde_json::from_str(typed).unwrap_or(Some(vec![typed.into()])),
            cmd: None,
        },
        None if line.has("rootfs") => Configuration::default(),
        None => inspect(line, environment)?,
    };
    let typed = Some(line.command.clone()).filter(|words| !words.is_empty());
    let mut entrypoint = image.entrypoint.unwrap_or_default();
    entrypoint.retain(|word| !word.is_empty());
    Some([entrypoint, typed.or(image.cmd).unwrap_or_default()].concat())
}

/// `None` if the image has yet to be pulled, or the line would pull another.
fn inspect(line: &Line, environment: &Environment) -> Option<Configuration> {
    let mut policies = line.values("pull");
    if line.has("platform") || policies.any(|it| !Names("never missing").has(it)) {
        return None;
    }
    let output = Command::new(&line.runtime[0])
        .args(&line.runtime[1..])
        .args(["image", "inspect", "--format", "{{json .Config}}"])
        .arg(line.image()?)
        .env_clear()
        .envs(environment)
        .stdin(Stdio::null())
        .output();
    serde_json::from_slice(&output.ok()?.stdout).ok()
}
