//! Flux. Only its broker knows an instance's nodes.

use super::Scheduler;
use crate::command::Names;

pub(crate) static RECORD: Scheduler = Scheduler {
    name: "flux",
    title: "Flux",
    own_variables: Names("FLUX_"),
    settings: Names("FLUX_JOB_ID"),
    context: Names(""),
    message_prefixes: Names(""),
    script_copy: None,
    job_id: |variables| variables.get("FLUX_JOB_ID"),
    hosts: |variables| {
        variables
            .get("FLUX_URI")
            .or(variables.get("FLUX_JOB_ID"))
            .map(|_| Vec::new())
    },
    in_step: |_| false,
    submit_commands: Names(""),
    scripts: None,
    batch: None,
    allocator: None,
    launcher: None,
    node_access: None,
    other_launchers: Names("flux"),
    rank_variables: Names("FLUX_TASK_RANK"),
    overlap: &[],
    queue_messages: &[],
};
