//! Grid Engine and its descendants. These are the formats of Son of Grid Engine 8.1.9.

mod accounting;
mod files;
mod queue;
mod xml;

use std::time::Duration;

use super::common::{self, given};
use super::{Access, Batch, JobId, OWN_JOB_NAME, Record, Refusal, Scheduler, Scripts, host_file};
use crate::case::{BatchJob, Environment, LauncherOption, ranges};
use crate::command::{Grammar, Names, Role, Syntax, Table};
use accounting::{recorded_jobs, scripts_only};
use files::{output_files, read_submit_line, search_files};
use queue::{listed, listing, poke, queued_job, states, verify};

pub(crate) static RECORD: Scheduler = Scheduler {
    name: "sge",
    title: BATCH.title,
    own_variables: Names("SGE_ PE_HOSTFILE NSLOTS NHOSTS"),
    settings: Names("PE_HOSTFILE SGE_ROOT JOB_ID"),
    context: Names(""),
    message_prefixes: Names(""),
    script_copy: None,
    job_id: |variables| variables.get("SGE_ROOT").and(variables.get("JOB_ID")),
    hosts: |variables| host_file(variables, "PE_HOSTFILE"),
    in_step: |_| false,
    submit_commands: Names("qsub qrsh"),
    verbs: None,
    scripts: Some(&SCRIPTS),
    batch: Some(BATCH),
    allocator: None,
    launcher: None,
    node_access: None,
    other_launchers: Names(""),
    rank_variables: Names(""),
    overlap: &[],
    queue_messages: &[],
};

const BATCH: Batch = Batch {
    title: "Grid Engine",
    marks: Names("SGE_ROOT"),
    partition_word: "queue",
    example_ids: "1234 or 1234.7",
    forgets: "when it ends",
    // Its `flush_time` is 15 s unless the site sets another.
    accounting_lag: Duration::from_secs(20),
    parse_id,
    prepare: common::in_utc,
    queued_job,
    details: &[states],
    queued_jobs: |uid, _| listing(&common::user_name(uid), |answer| listed(answer, None)),
    recorded_jobs,
    script: |_| None,
    partition: |_| None,
    refusal: |message| {
        let known = [
            ("unable to send message to qmaster", Refusal::Unreachable),
            ("unable to contact qmaster", Refusal::Unreachable),
            ("accounting: no such file", Refusal::UnknownJob),
            ("no jobs running since startup", Refusal::UnknownJob),
            ("not found", Refusal::UnknownJob),
        ];
        common::refusal(message, &known)
    },
    read_submit_line,
    submitted_id,
    // It takes BASH_ENV out of a job's environment.
    wrapping_option: None,
    submit_words: |_, _| Vec::new(),
    script_file: common::script_call,
    output_files,
    access: Some(Access {
        // `qrsh -inherit` would take a slot that the job's own launcher may need at that moment.
        enter: |_| None,
        process_marks: |record| {
            let task = record
                .tasks
                .first()
                .map(|it| ("SGE_TASK_ID", it.to_string()));
            vec![
                [("JOB_ID", record.whole_id.clone())]
                    .into_iter()
                    .chain(task)
                    .collect(),
            ]
        },
        checks: &[verify, poke, scripts_only],
        search_files,
        trial_line: |options, minutes| {
            let own = format!(
                "-terse -N {OWN_JOB_NAME} -m n -r n -j y -o /dev/null -hard -l h_rt={}",
                minutes * 60
            );
            [
                RECORD.submit_words(),
                options.to_vec(),
                common::words(&own, &[]),
            ]
            .concat()
        },
        cancel: Names("qdel"),
    }),
};

static SCRIPTS: Scripts = Scripts {
    syntax: Syntax {
        grammar: Grammar::WholeNames,
        tables: &[OPTIONS],
    },
    // They count on any line, also after the first command.
    directives: |text| common::directives(text.lines(), "#$"),
    variables: Names(""),
    not_resources: Names(""),
    first_environment,
    // `qrsh -inherit` finds its job by the id and the task's number, so those are the stand-in's.
    identity: &["JOB_NAME", "SGE_O_WORKDIR"],
    login_variable: Some("SGE_O_WORKDIR"),
    adding_options: Names("l q v hard soft ac"),
    piped_script: None,
    host_file: Some(("PE_HOSTFILE", |host, slots| {
        format!("{host} {slots} queue@{host} UNDEFINED\n")
    })),
    lists_hosts: |_| false,
};

/// What stands for a job's number in the name of an output file.
const ID_IN_PATHS: &str = "$JOB_ID";

/// Without `-C`, `-@` and `-clear`, which change what the others say.
#[rustfmt::skip]
const OPTIONS: Table = &[
    (Role::JobName, Names("N=")),
    (Role::Folder, Names("wd= cwd")),
    (Role::Output, Names("o= e= j=")),
    (Role::ProgramFile, Names("b= shell=")),
    (Role::SideEffect, Names(
        "a= c= ckpt= dl= h help hold_jid= hold_jid_ad= i= m= M= notify now= r= sync= t= tc= terse
         verify w=")),
    (Role::Plain, Names(
        "A= ac= ar= binding= dc= hard js= jsv= l= masterq= P= p= pe== q= R= S= sc= soft v= V")),
];

fn parse_id(text: &str) -> Option<JobId> {
    let parts: Vec<_> = text.split('.').collect();
    let is_id = parts.len() <= 2
        && parts
            .iter()
            .all(|it| common::is_number(it) && !it.starts_with('0'));
    is_id.then(|| JobId {
        id: text.into(),
        cluster: None,
    })
}

/// From `Your job 5 (...)`, `Your job-array 5.1-9:2 (...)`, or what `-terse` leaves of them.
fn submitted_id(line: &str) -> Option<JobId> {
    let id = match line.strip_prefix("Your job") {
        Some(rest) => rest.split(' ').nth(1)?,
        None => line.trim(),
    };
    let (job, tasks) = id.split_once('.').unwrap_or((id, ""));
    parse_id(job).filter(|_| {
        tasks
            .chars()
            .all(|c| c.is_ascii_digit() || "-:".contains(c))
    })
}

/// A record with an id, for the tasks in a list such as `1-9:2,12`.
fn identified(mut record: Record, number: &str, tasks: &str) -> Option<Record> {
    const MOST_TASKS: usize = 1 << 20;
    let indices = tasks.split(',').flat_map(|item| {
        let (span, step) = item.split_once(':').unwrap_or((item, "1"));
        ranges::spans(span)
            .flatten()
            .step_by(step.parse().unwrap_or(1).max(1))
    });
    record.tasks = indices.take(MOST_TASKS).collect();
    (record.number, record.whole_id) = (number.parse().ok()?, number.into());
    record.job.id = record
        .tasks
        .first()
        .map_or(number.into(), |task| format!("{number}.{task}"));
    (record.job.scheduler, record.appends) = (BATCH.title.into(), true);
    Some(record)
}

/// Of a job's records, that of the task that an id names, if it names one.
fn chosen(mut records: Vec<Record>, id: &str) -> Vec<Record> {
    if let Some(task) = id.split_once('.').and_then(|(_, task)| task.parse().ok()) {
        records.retain(|it| it.tasks.contains(&task));
        for record in &mut records {
            (record.tasks, record.job.id) = (vec![task], id.into());
        }
    }
    records
}

fn first_environment(
    job: &BatchJob,
    options: &[LauncherOption],
    submitter: &Environment,
) -> Environment {
    let (id, task) = job.id.split_once('.').unwrap_or((&job.id, "undefined"));
    let variables = [
        ("SGE_ROOT", submitter.get("SGE_ROOT").cloned()),
        ("JOB_ID", given(id)),
        ("SGE_TASK_ID", given(task)),
        ("JOB_NAME", given(&job.name)),
        ("SGE_O_WORKDIR", given(&job.submit_folder())),
        ("NSLOTS", job.slot_count.map(|it| it.to_string())),
        ("NHOSTS", Some(job.node_count.to_string())),
    ];
    common::with_variables(common::exported(options, submitter), variables)
}
