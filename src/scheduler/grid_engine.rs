//! Grid Engine and its descendants.

use super::{Scheduler, host_file};
use crate::command::Names;

pub(crate) static RECORD: Scheduler = Scheduler {
    name: "sge",
    title: "Grid Engine",
    own_variables: Names("SGE_ PE_HOSTFILE NSLOTS NHOSTS"),
    settings: Names("PE_HOSTFILE SGE_ROOT JOB_ID"),
    context: Names(""),
    message_prefixes: Names(""),
    script_copy: None,
    job_id: |variables| variables.get("SGE_ROOT").and(variables.get("JOB_ID")),
    hosts: |variables| host_file(variables, "PE_HOSTFILE"),
    in_step: |_| false,
    submit_commands: Names("qsub qrsh"),
    scripts: None,
    batch: None,
    allocator: None,
    launcher: None,
    node_access: None,
    other_launchers: Names(""),
    rank_variables: Names(""),
    overlap: &[],
    queue_messages: &[],
};
