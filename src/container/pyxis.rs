//! Pyxis 0.24, the plug-in with which srun starts its tasks in enroot.
//!
//! From its args.c and pyxis_slurmstepd.c, and enroot's conf/mounts.

use super::{Plugin, Runtime};
use crate::command::Names;

pub(crate) static RECORD: Runtime = Runtime {
    commands: Names("enroot"),
    signs: &[("ENROOT_PID", "enroot")],
    exec: None,
    plugin: Some(Plugin {
        title: "pyxis",
        image: "container-image",
        name: "container-name",
        bind: "container-mounts",
        // A tmpfs of each container's own.
        mount_point: "/var/lock/.mpi-doctor",
        keep: "container-env",
        bypass_entrypoint: "--no-container-entrypoint",
        environment_files: Names("/etc/environment"),
    }),
};
