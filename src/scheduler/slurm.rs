//! Slurm.

mod output;
mod queries;
mod reasons;
mod sbatch;
mod submit_line;
#[cfg(test)]
mod tests;

use super::{Batch, NodeAccess, Queue, Scheduler};
use crate::case::ranges;
use crate::command::{Effect, Grammar, Names, Prefix, Role, Syntax};
use crate::launcher::srun;

pub(crate) static RECORD: Scheduler = Scheduler {
    name: "slurm",
    title: "Slurm",
    own_variables: Names("SLURM_ SLURMD_ SRUN_"),
    settings: Names(
        "SLURM_CLUSTER_NAME SLURM_CONF SLURM_CPU_BIND SLURM_CPUS_PER_TASK SLURM_DISTRIBUTION
         SLURM_EXACT SLURM_GPUS SLURM_GPUS_PER_NODE SLURM_GPUS_PER_TASK SLURM_HINT 
         SLURM_JOB_CPUS_PER_NODE SLURM_JOB_ID SLURM_JOB_NODELIST SLURM_JOB_NUM_NODES SLURM_JOBID
         SLURM_MEM_PER_CPU SLURM_MEM_PER_GPU SLURM_MEM_PER_NODE SLURM_NETWORK
         SLURM_NNODES SLURM_NODELIST SLURM_NPROCS SLURM_NTASKS SLURM_NTASKS_PER_NODE
         SLURM_OVERLAP SLURM_STEP_ID SLURM_STEP_NUM_TASKS SLURM_STEPID SLURM_TASKS_PER_NODE
         SLURM_TRES_PER_TASK SRUN_CPUS_PER_TASK",
    ),
    context: Names("SLURM_CPUS_ON_NODE"),
    message_prefixes: Names("slurmstepd sbatch salloc"),
    script_copy: Some("slurm_script"),
    job_id: |variables| {
        variables
            .get("SLURM_JOB_ID")
            .or(variables.get("SLURM_JOBID"))
    },
    hosts: |variables| {
        let list = variables
            .get("SLURM_JOB_NODELIST")
            .or(variables.get("SLURM_NODELIST"));
        list.map(|list| ranges::expand_hosts(list))
    },
    // The batch script and the interactive shell have step numbers just below 2^32.
    in_step: |variables| {
        variables
            .get("SLURM_STEP_ID")
            .is_some_and(|step| step.len() < 10)
    },
    submit_commands: Names("sbatch"),
    verbs: None,
    scripts: Some(&sbatch::SCRIPTS),
    batch: Some(BATCH),
    allocator: Some(Prefix {
        command: "salloc",
        syntax: Syntax {
            grammar: Grammar::Getopt,
            tables: &[
                srun::JOB_OPTIONS,
                &[(
                    Role::Plain,
                    Names("bell no-bell no-shell K|kill-command? wait-all-nodes="),
                )],
            ],
        },
        operands: 0,
        effect: Effect::Allocates,
    }),
    launcher: Some(&srun::RECORD),
    node_access: Some(NodeAccess {
        job_variable: "SLURM_JOB_ID",
        step_variable: "SLURM_STEP_ID",
        shown_id: |variables| {
            let task = variables
                .get("SLURM_ARRAY_JOB_ID")
                .zip(variables.get("SLURM_ARRAY_TASK_ID"));
            task.map(|(job, task)| format!("{job}_{task}"))
                .or(variables.get("SLURM_JOB_ID").cloned())
        },
        site_variables: Names("SLURM_CONF SLURM_CONF_SERVER SLURM_JWT SLURM_CLUSTERS"),
        release: (
            "slurm_complete_job",
            include_bytes!(concat!(env!("OUT_DIR"), "/slurm_release.so")),
        ),
        for_trials: |words, variables| {
            // Each command has variables of its own for these, and the same account must pay.
            for name in [
                "ACCOUNT",
                "PARTITION",
                "QOS",
                "RESERVATION",
                "CONSTRAINT",
                "GRES",
            ] {
                let given = ["SLURM", "SBATCH"]
                    .iter()
                    .find_map(|of| variables.get(&format!("{of}_{name}")).cloned());
                variables.extend(given.map(|value| (format!("SALLOC_{name}"), value)));
            }
            // A heterogeneous job's later components inherit these from its first.
            let end = words
                .iter()
                .position(|word| word == ":")
                .unwrap_or(words.len());
            words.splice(
                end..end,
                ["--job-name=mpi-doctor", "--time=15", "--time-min=2"].map(String::from),
            );
        },
    }),
    other_launchers: Names(""),
    rank_variables: Names(""),
    // A Slurm too old for `--overlap` ignores the variable.
    overlap: &[("SLURM_OVERLAP", "1")],
    queue_messages: &[
        (Queue::JobWaits, "job {id} queued and waiting for resources"),
        (Queue::JobWaits, "Pending job allocation {id}"),
        (Queue::JobAllocated, "job {id} has been allocated resources"),
        (Queue::JobAllocated, "Granted job allocation {id}"),
        (Queue::StepWaits, "step creation temporarily disabled"),
        (Queue::StepWaits, "step creation still disabled"),
        (Queue::StepStarted, "Step created for "),
    ],
};

const BATCH: Batch = Batch {
    title: "Slurm",
    marks: Names(""),
    partition_word: "partition",
    example_ids: "1234 or 1234_7",
    forgets: "some minutes after its end",
    accounting_lag: std::time::Duration::ZERO,
    parse_id: queries::parse_id,
    prepare: queries::prepare,
    queued_job: queries::queued_job,
    details: &[],
    queued_jobs: queries::queued_jobs,
    recorded_jobs: queries::recorded_jobs,
    script: |record| {
        Some(match record.queued {
            true => queries::queued_script(record),
            false => queries::recorded_script(record),
        })
    },
    partition: |record| Some(queries::partition(record)),
    refusal: queries::refusal,
    read_submit_line: submit_line::read,
    wrapping_option: Some("--wrap"),
    submitted_id: submit_line::submitted_id,
    submit_words: submit_line::words,
    script_file: submit_line::script_file,
    output_files: output::files,
    access: None,
};

/// The variable that names its configuration file.
pub(crate) const CONFIGURATION: &str = "SLURM_CONF";

/// The daemon that starts tasks, under the installation's prefix.
pub(crate) const STEP_DAEMON: &str = "sbin/slurmstepd";

/// An expression for the start of a message that names its node in the first group.
pub(crate) const NODE_IN_MESSAGE: &str = r"slurmstepd-([\w.-]+):";
/// Whether a job that this command asked for has no script.
fn starts_interactive_job(command: &str) -> bool {
    let allocator = RECORD.allocator.as_ref();
    srun::RECORD.commands.has(command) || allocator.is_some_and(|it| it.command == command)
}
