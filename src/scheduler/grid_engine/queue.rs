//! Asks qstat about jobs that wait or run.

use std::collections::BTreeMap;

use super::xml::{elements, text, texts};
use super::{SCRIPTS, chosen, identified};
use crate::case::{BatchJob, Environment, JobState, WaitKind};
use crate::scheduler::common::{self, given, question, set_wait, utc_time, within};
use crate::scheduler::{JobId, Question, Record};

pub(super) fn queued_job(job: &JobId) -> Question<Vec<Record>> {
    let (id, number) = (job.id.clone(), job.id.split('.').next().unwrap_or_default());
    question("qstat -xml -j", &[number], move |answer| {
        let mut record = detailed(answer);
        record.iter_mut().for_each(|it| it.job.id.clone_from(&id));
        Vec::from_iter(record)
    })
}

/// What a job asked for. Its state is in another answer.
fn detailed(xml: &str) -> Option<Record> {
    let variables = elements(xml, "JB_env_list").concat();
    let variables = variables.split("<VA_variable>").skip(1);
    let variables: Environment = variables
        .map(|it| {
            (
                it.split('<').next().unwrap_or_default().into(),
                text(it, "VA_value"),
            )
        })
        .collect();
    let submitted_in = variables.get("__SGE_PREFIX__O_WORKDIR").cloned();
    let second = |name| common::at_second(text(xml, name).parse().ok()?);
    let user = text(xml, "JB_owner");
    let limits = texts(xml, "JB_hard_resource_list/CE_name").into_iter();
    let limits: Vec<_> = limits
        .zip(texts(xml, "JB_hard_resource_list/CE_stringval"))
        .collect();
    let mut job = BatchJob {
        name: text(xml, "JB_job_name"),
        submitted: second("JB_submission_time"),
        folder: given(&text(xml, "JB_cwd")).unwrap_or_else(|| common::home_of(&user)),
        partition: texts(xml, "JB_hard_queue_list/QR_name").join(","),
        time_limit_minutes: limits
            .iter()
            .find(|it| it.0 == "h_rt")
            .and_then(|it| common::clock_minutes(&it.1)),
        request: request(xml, &limits, &variables),
        submitted_in,
        user,
        ..BatchJob::default()
    };
    let wait = set_wait(&mut job, WaitKind::Other, given(&text(xml, "QIM_message")));
    wait.dependency = given(&texts(xml, "JB_jid_predecessor_list/JRE_job_number").join(","));
    wait.expected_start = second("JB_execution_time");
    let (file, arguments) = (
        text(xml, "JB_script_file"),
        texts(xml, "JB_job_args/ST_name"),
    );
    let has_script = !text(xml, "JB_exec_file").is_empty();
    let mut output_patterns = vec![text(xml, "JB_stdout_path_list/PN_path")];
    output_patterns.extend(
        (text(xml, "JB_merge_stderr") != "true").then(|| text(xml, "JB_stderr_path_list/PN_path")),
    );
    /// The bits of qsh, qlogin and qrsh.
    const INTERACTIVE: u32 = 0b11110;
    let record = Record {
        uid: text(xml, "JB_uid").parse().ok(),
        queued: true,
        interactive: text(xml, "JB_type")
            .parse::<u32>()
            .is_ok_and(|it| it & INTERACTIVE != 0),
        // A shell reads the words of `-b y`, without their quotes.
        script: (!has_script).then(|| {
            common::script_of(&[vec![file.clone()], arguments.clone()].concat().join(" "))
        }),
        script_call: (has_script && file != "STDIN")
            .then(|| (within(&job.submit_folder(), &file), arguments)),
        output_patterns,
        job,
        ..Record::default()
    };
    identified(record, &text(xml, "JB_job_number"), "")
}

pub(super) fn request(
    xml: &str,
    limits: &[(String, String)],
    variables: &Environment,
) -> Vec<String> {
    let list = |items: Vec<(&String, &String)>| {
        Vec::from_iter(items.iter().map(|(name, value)| format!("{name}={value}"))).join(",")
    };
    // Only `-V` brings this one.
    let passes_all = variables.contains_key("PATH");
    let settings = variables
        .iter()
        .filter(|(name, _)| !passes_all && crate::probe::bears_on_mpi(name));
    let options = [
        (
            "-l",
            list(limits.iter().map(|(name, value)| (name, value)).collect()),
        ),
        ("-q", texts(xml, "JB_hard_queue_list/QR_name").join(",")),
        ("-P", text(xml, "JB_project")),
        ("-S", text(xml, "JB_shell_list/PN_path")),
        ("-o", text(xml, "JB_stdout_path_list/PN_path")),
        ("-e", text(xml, "JB_stderr_path_list/PN_path")),
        (
            "-j",
            text(xml, "JB_merge_stderr")
                .replace("false", "")
                .replace("true", "y"),
        ),
        ("-wd", text(xml, "JB_cwd")),
        ("-v", list(settings.collect())),
    ];
    let options = options.into_iter().filter(|(_, value)| !value.is_empty());
    let mut words: Vec<_> = options
        .flat_map(|(name, value)| [name.into(), value])
        .collect();
    if let Some(name) = given(&text(xml, "JB_pe")) {
        let [least, most] = ["RN_min", "RN_max"].map(|it| text(xml, &format!("JB_pe_range/{it}")));
        let slots = if least == most {
            least
        } else {
            format!("{least}-{most}")
        };
        words.extend(["-pe".into(), name, slots]);
    }
    words.extend(passes_all.then(|| "-V".into()));
    words
}

pub(super) fn listing(
    user: &str,
    read: impl Fn(&str) -> Vec<Record> + 'static,
) -> Question<Vec<Record>> {
    question("qstat -xml -r -g t -s prs -u", &[user], read)
}

pub(super) fn states(records: &[Record]) -> Option<Question<Vec<Record>>> {
    let job = records.first()?.clone();
    Some(listing(&job.job.user.clone(), move |answer| {
        chosen(listed(answer, Some(&job)), &job.job.id)
    }))
}

/// The jobs and tasks in a listing, or those of one job that is known in detail.
pub(super) fn listed(xml: &str, known: Option<&Record>) -> Vec<Record> {
    // A running job has an entry for each slot.
    let mut by_task: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for entry in elements(xml, "job_list") {
        let number = text(entry, "JB_job_number");
        if known.is_none_or(|it| it.whole_id == number) {
            by_task
                .entry((number, text(entry, "tasks")))
                .or_default()
                .push(entry);
        }
    }
    let records = by_task
        .into_iter()
        .filter_map(|((number, tasks), mut entries)| {
            entries.sort_by_key(|it| text(it, "master") != "MASTER");
            let entry = entries[0];
            let mut record = known.cloned().unwrap_or_default();
            let job = &mut record.job;
            let started = utc_time(&text(entry, "JAT_start_time"));
            if known.is_none() {
                (job.name, job.user) = (text(entry, "full_job_name"), text(entry, "JB_owner"));
                job.submitted = utc_time(&text(entry, "JB_submission_time")).or(started.clone());
                (record.uid, record.queued) = (common::uid_of(&job.user), true);
            }
            let slots = given(&text(entry, "granted_pe")).unwrap_or(text(entry, "slots"));
            job.slot_count = slots.parse().ok();
            let (state, queues) = (
                text(entry, "state"),
                Vec::from_iter(entries.iter().map(|it| text(it, "queue_name"))),
            );
            let places: Vec<_> = queues.iter().filter_map(|it| it.split_once('@')).collect();
            match places.first() {
                Some((queue, _)) => {
                    (job.partition, job.started, job.wait, job.reason) =
                        ((*queue).into(), started, None, None);
                    job.state = if state.contains(['s', 'S', 'T']) {
                        JobState::Suspended
                    } else {
                        JobState::Running
                    };
                    common::set_hosts(job, &Vec::from_iter(places.iter().map(|it| it.1)));
                }
                None => add_wait(job, &state),
            }
            identified(record, &number, &tasks)
        });
    records.collect()
}

fn add_wait(job: &mut BatchJob, state: &str) {
    let wait = job.wait.clone().unwrap_or_default();
    let begins_later = wait.expected_start > common::at_second(jiff::Timestamp::now().as_second());
    let kind = match () {
        () if state.contains('E') => WaitKind::HeldAfterFailure,
        () if state.contains('h') && wait.dependency.is_some() => WaitKind::Dependency,
        () if state.contains('h') => WaitKind::Held,
        () if begins_later => WaitKind::BeginTime,
        () => WaitKind::Other,
    };
    let error = job
        .reason
        .take()
        .filter(|_| kind == WaitKind::HeldAfterFailure);
    // It starts with a time and a process's number.
    let error = error.map(|it| it.split_once("]: ").map_or(&*it, |it| it.1).to_owned());
    let wait = set_wait(job, kind, error.or(given(state)));
    wait.expected_start.take_if(|_| !begins_later);
}

/// Has qalter try to place a job that waits for no known reason. With `-w` alone it alters nothing.
fn dry_run(
    records: &[Record],
    mode: &str,
    judge: fn(&BatchJob, &str) -> Option<WaitKind>,
) -> Option<Question<Vec<Record>>> {
    let is_open = |it: &Record| {
        !it.has_reason
            && it
                .job
                .wait
                .as_ref()
                .is_some_and(|it| it.kind == WaitKind::Other)
    };
    let (number, records) = (
        records.iter().find(|it| is_open(it))?.whole_id.clone(),
        records.to_vec(),
    );
    Some(question(
        "qalter -w",
        &[mode, &number.clone()],
        move |answer| {
            let mut lines = answer.lines().filter(|it| !it.starts_with("verification:"));
            let reason = lines
                .next_back()
                .map(|it| it.trim_start_matches(&format!("Job {number} ")).to_owned());
            let mut records = records.clone();
            for record in records.iter_mut().filter(|it| is_open(it)) {
                if let Some(kind) = judge(&record.job, answer) {
                    set_wait(&mut record.job, kind, reason.clone());
                    record.has_reason = true;
                }
            }
            records
        },
    ))
}

const NO_QUEUE: &str = "verification: no suitable queues";

/// Whether an empty cluster could run it.
pub(super) fn verify(records: &[Record]) -> Option<Question<Vec<Record>>> {
    dry_run(records, "v", |job, answer| {
        // This check knows no load values, so it also fails a job that asks for one.
        let options = common::options(&SCRIPTS, None, &job.request);
        let mut limits = common::value(&options, "l")
            .into_iter()
            .flat_map(|it| it.split(','));
        let is_sure = limits.all(|it| it.starts_with("h_rt=") || it.starts_with("s_rt="));
        let kind = if is_sure {
            WaitKind::Unsatisfiable
        } else {
            WaitKind::Other
        };
        answer.contains(NO_QUEUE).then_some(kind)
    })
}

/// Whether the cluster could run it now.
pub(super) fn poke(records: &[Record]) -> Option<Question<Vec<Record>>> {
    dry_run(records, "p", |_, answer| {
        let known = [
            ("verification: found", WaitKind::Scheduling),
            ("exceeds limit", WaitKind::UsageLimit),
            ("because it offers only", WaitKind::Resources),
            ("because it is full", WaitKind::Resources),
            ("because it is overloaded", WaitKind::Resources),
            (
                "because it is temporarily not available",
                WaitKind::NodesUnavailable,
            ),
            ("because it is disabled", WaitKind::NodesUnavailable),
            ("because it only offers", WaitKind::Resources),
            (NO_QUEUE, WaitKind::Other),
        ];
        common::classify(answer, &known)
    })
}
