//! PBS Professional, OpenPBS and Torque.

use super::{Scheduler, host_file};
use crate::command::Names;

pub(crate) static RECORD: Scheduler = Scheduler {
    name: "pbs",
    title: "PBS",
    own_variables: Names("PBS_"),
    settings: Names("PBS_ENVIRONMENT PBS_JOBID PBS_NODEFILE"),
    context: Names(""),
    message_prefixes: Names(""),
    script_copy: None,
    job_id: |variables| variables.get("PBS_JOBID"),
    hosts: |variables| host_file(variables, "PBS_NODEFILE"),
    in_step: |_| false,
    submit_commands: Names("qsub"),
    scripts: None,
    batch: None,
    allocator: None,
    launcher: None,
    node_access: None,
    other_launchers: Names("pbsdsh"),
    rank_variables: Names(""),
    overlap: &[],
    queue_messages: &[],
};
