//! Container runtimes that are known only by name. Their lines are run as typed.

use super::Runtime;
use crate::command::Names;

pub(crate) static RECORD: Runtime = Runtime {
    commands: Names("docker podman podman-hpc shifter sarus enroot ch-run bwrap udocker"),
    image_endings: Names(""),
    signs: &[
        ("SHIFTER_RUNTIME", "shifter"),
        ("CH_RUNNING", "charliecloud"),
        ("/run/.containerenv", "podman"),
        ("/.dockerenv", "docker"),
    ],
    exec: None,
};
