//! Container runtimes that are known only by name. Their lines are run as typed.

use super::Runtime;
use crate::command::Names;

pub(crate) static RECORD: Runtime = Runtime {
    commands: Names("podman-hpc sarus bwrap udocker"),
    signs: &[],
    plugin: None,
    exec: None,
};
