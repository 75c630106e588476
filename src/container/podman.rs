//! Podman 4 and 5.

use super::{Descriptors, Exec, Runtime, docker};
use crate::case::Shared;
use crate::command::{Grammar, Names, Role, Syntax, Table};

pub(crate) static RECORD: Runtime = Runtime {
    commands: Names("podman"),
    signs: &[("/run/.containerenv", "podman")],
    plugin: None,
    exec: Some(Exec {
        syntax: Syntax {
            grammar: Grammar::Getopt,
            tables: &[docker::OPTIONS, OWN_OPTIONS],
        },
        descriptors: Descriptors::Counted("--preserve-fds"),
        unset: Some("--unsetenv"),
        sharing: &[
            (Shared::Environment, "--env-host"),
            (Shared::Processes, "--pid=host"),
            (Shared::Memory, "--ipc=host"),
            (Shared::Network, "--network=host"),
            (Shared::User, "--userns=keep-id"),
        ],
        ..docker::EXEC
    }),
};

const OWN_OPTIONS: Table = &[
    (
        Role::SideEffect,
        Names("conmon-pidfile= pidfile= replace rmi"),
    ),
    (
        Role::Plain,
        Names(
            "authfile= cgroup-conf= cgroup-manager= cgroups= conmon= env-host env-merge=
             events-backend= gidmap= hooks-dir= hostuser= http-proxy? image-volume= init-path=
             no-hosts passwd? personality= preserve-fds= read-only-tmpfs? root= rootfs runroot=
             runtime-flag= secret= storage-driver= systemd= timeout= tmpdir= tz= uidmap= umask=
             unsetenv= unsetenv-all",
        ),
    ),
];
