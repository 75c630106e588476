//! IBM Spectrum LSF.

use super::{Scheduler, host_file};
use crate::command::Names;

pub(crate) static RECORD: Scheduler = Scheduler {
    name: "lsf",
    title: "LSF",
    own_variables: Names("LSB_ LSF_"),
    settings: Names("LSB_JOBID LSB_HOSTS LSB_MCPU_HOSTS LSB_DJOB_HOSTFILE"),
    context: Names(""),
    message_prefixes: Names(""),
    script_copy: None,
    job_id: |variables| variables.get("LSB_JOBID"),
    hosts: |variables| {
        let words = |name, step| {
            Some(
                variables
                    .get(name)?
                    .split_whitespace()
                    .step_by(step)
                    .map(String::from)
                    .collect(),
            )
        };
        // The first holds pairs of a host and a count.
        words("LSB_MCPU_HOSTS", 2)
            .or_else(|| host_file(variables, "LSB_DJOB_HOSTFILE"))
            .or_else(|| words("LSB_HOSTS", 1))
    },
    in_step: |_| false,
    submit_commands: Names("bsub"),
    scripts: None,
    batch: None,
    allocator: None,
    launcher: None,
    node_access: None,
    other_launchers: Names("blaunch jsrun lrun"),
    rank_variables: Names(""),
    overlap: &[],
    queue_messages: &[],
};
