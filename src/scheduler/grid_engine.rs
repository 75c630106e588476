//! Grid Engine and its descendants. These are the formats of Son of Grid Engine 8.1.9.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::common::{self, given, question, set_wait, utc_time, within};
use super::{
    Access, Batch, JobId, OWN_JOB_NAME, Question, Record, Refusal, Scheduler, Scripts, Selection,
    SubmitLine, host_file,
};
use crate::case::{BatchJob, Environment, JobState, LauncherOption, WaitKind, ranges};
use crate::command::{Grammar, Names, Role, Syntax, Table};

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

/// The contents of the elements with a name. Some versions write XML that no parser accepts.
fn elements<'x>(xml: &'x str, name: &str) -> Vec<&'x str> {
    let (start, end) = (format!("<{name}"), format!("</{name}>"));
    let parts = xml
        .split(&start)
        .skip(1)
        .filter(|it| it.starts_with(['>', ' ']));
    let content = |part: &'x str| Some(part.split_once('>')?.1.split_once(&end)?.0);
    parts.filter_map(content).collect()
}

/// The texts of the elements at a path such as `list/item`.
fn texts(xml: &str, path: &str) -> Vec<String> {
    let found = path.split('/').fold(vec![xml], |outer, name| {
        outer.iter().flat_map(|it| elements(it, name)).collect()
    });
    let entities = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&apos;", "'"),
        ("&amp;", "&"),
    ];
    let plain = |text: &str| {
        entities
            .iter()
            .fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    };
    found.into_iter().map(plain).collect()
}

fn text(xml: &str, path: &str) -> String {
    texts(xml, path).into_iter().next().unwrap_or_default()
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

fn queued_job(job: &JobId) -> Question<Vec<Record>> {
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

fn request(xml: &str, limits: &[(String, String)], variables: &Environment) -> Vec<String> {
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

fn listing(user: &str, read: impl Fn(&str) -> Vec<Record> + 'static) -> Question<Vec<Record>> {
    question("qstat -xml -r -g t -s prs -u", &[user], read)
}

fn states(records: &[Record]) -> Option<Question<Vec<Record>>> {
    let job = records.first()?.clone();
    Some(listing(&job.job.user.clone(), move |answer| {
        chosen(listed(answer, Some(&job)), &job.job.id)
    }))
}

/// The jobs and tasks in a listing, or those of one job that is known in detail.
fn listed(xml: &str, known: Option<&Record>) -> Vec<Record> {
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
fn verify(records: &[Record]) -> Option<Question<Vec<Record>>> {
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
fn poke(records: &[Record]) -> Option<Question<Vec<Record>>> {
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

fn recorded_jobs(selection: &Selection) -> Vec<Question<Vec<Record>>> {
    Vec::from_iter(match selection {
        Selection::Job(job) => {
            let (id, number) = (job.id.clone(), job.id.split('.').next().unwrap_or_default());
            Some(question("qacct -j", &[number], move |answer| {
                chosen(recorded(answer), &id)
            }))
        }
        Selection::OfUser { uid, since } => {
            let (user, since) = (
                common::user_name(*uid),
                since.strftime("%Y%m%d%H%M").to_string(),
            );
            Some(question("qacct -o", &[&user, "-b", &since, "-j"], recorded))
        }
        // Without their folders, the output of other users' jobs cannot be found.
        Selection::Failed { .. } => None,
    })
}

type Row<'a> = BTreeMap<&'a str, &'a str>;

fn field<'a>(row: &Row<'a>, name: &str) -> &'a str {
    row.get(name).copied().unwrap_or_default()
}

/// Accounting has a row for each script, and one for each daemon that a launcher started.
fn recorded(answer: &str) -> Vec<Record> {
    let mut by_task: BTreeMap<_, Vec<Row>> = BTreeMap::new();
    for block in answer.split("==========\n") {
        let pairs = block.lines().filter_map(|line| line.split_once(' '));
        let row: Row = pairs.map(|(name, value)| (name, value.trim())).collect();
        let rows = by_task
            .entry((field(&row, "jobnumber"), field(&row, "taskid")))
            .or_default();
        // Numbers are used again in time.
        rows.retain(|it| {
            ["owner", "jobname"]
                .iter()
                .all(|name| field(it, name) == field(&row, name))
        });
        rows.push(row);
    }
    by_task
        .into_values()
        .filter_map(|rows| recorded_task(&rows))
        .collect()
}

fn recorded_task(rows: &[Row]) -> Option<Record> {
    let time = |row: &Row, name| utc_time(field(row, name));
    // Nothing marks the script's row, but it is written last and was submitted first.
    let row = rows.iter().rev().min_by_key(|row| time(row, "qsub_time"))?;
    let category = common::words(field(row, "category"), &[]);
    let wanted = category
        .windows(2)
        .filter(|pair| Names("-l -q -P").has(&pair[0]));
    let mut request: Vec<_> = wanted.flatten().cloned().collect();
    if field(row, "granted_pe") != "NONE" {
        request.extend(["-pe", field(row, "granted_pe"), field(row, "slots")].map(String::from));
    }
    let mut limits = category.iter().flat_map(|it| it.split(','));
    let mut job = BatchJob {
        name: field(row, "jobname").into(),
        user: field(row, "owner").into(),
        partition: field(row, "qname").into(),
        slot_count: field(row, "slots").parse().ok(),
        time_limit_minutes: limits.find_map(|it| common::clock_minutes(it.strip_prefix("h_rt=")?)),
        submitted: time(row, "qsub_time"),
        started: time(row, "start_time"),
        ended: time(row, "end_time"),
        request,
        ..BatchJob::default()
    };
    let hosts = [row]
        .into_iter()
        .chain(rows)
        .map(|it| field(it, "hostname"));
    common::set_hosts(&mut job, &Vec::from_iter(hosts));
    let number = |name| field(row, name).split(' ').next()?.parse::<i32>().ok();
    common::set_exit(&mut job, number("exit_status")?);
    if let Some((_, reason)) = field(row, "failed")
        .split_once(':')
        .filter(|_| number("failed") != Some(0))
    {
        (job.state, job.reason) = (JobState::Failed, given(reason.trim()));
        // 37 stands for the limits on CPU time and memory too.
        let limit = category
            .iter()
            .flat_map(|it| it.split(','))
            .find_map(|it| it.strip_prefix("h_rt=")?.parse().ok());
        if limit.is_some() && job.seconds() >= limit {
            job.state = JobState::TimeLimit;
        }
    }
    let record = Record {
        uid: common::uid_of(&job.user),
        job,
        ..Record::default()
    };
    identified(record, field(row, "jobnumber"), field(row, "taskid"))
}

/// A launcher's daemons may reach accounting before the script does, and must not pass for the job.
fn scripts_only(records: &[Record]) -> Option<Question<Vec<Record>>> {
    let is_doubtful = |it: &Record| {
        let second = |time: &Option<String>| {
            Some(time.as_ref()?.parse::<jiff::Timestamp>().ok()?.as_second())
        };
        let started_at_once = second(&it.job.started)
            .zip(second(&it.job.submitted))
            .is_some_and(|(start, submitted)| start - submitted <= 1);
        !it.queued && it.job.slot_count > Some(1) && started_at_once
    };
    let (number, records) = (
        records.iter().find(|it| is_doubtful(it))?.whole_id.clone(),
        records.to_vec(),
    );
    Some(question("qacct -m -j", &[&number], move |answer| {
        let scripts = recorded(answer);
        let is_job = |it: &&Record| {
            !is_doubtful(it) || scripts.iter().any(|script| script.job.id == it.job.id)
        };
        records.iter().filter(is_job).cloned().collect()
    }))
}

/// Accounting has neither folder nor script. They may be here, or in the home folder.
fn search_files(record: &mut Record) {
    if !record.job.folder.is_empty() {
        return;
    }
    let here = std::env::current_dir().unwrap_or_default();
    let here = record
        .job
        .submitted_in
        .clone()
        .unwrap_or(here.to_string_lossy().into());
    let is_named = |path: &Path, text: &str| {
        let options = common::options(&SCRIPTS, Some(text), &[]);
        let file = path.file_name().and_then(|name| name.to_str());
        common::value(&options, "N").or(file) == Some(&record.job.name)
    };
    let is_unknown = record.job.submit_line.is_empty();
    let found = is_unknown
        .then(|| common::only_script(&here, is_named))
        .flatten();
    let text = record
        .script
        .clone()
        .or(found.as_ref().map(|it| it.1.clone()));
    let options = known_options(&record.job, text.as_deref());
    let named = common::value(&options, "wd").map(|it| within(&here, it));
    for folder in named
        .into_iter()
        .chain([here.clone(), common::home_of(&record.job.user)])
    {
        record.job.folder = folder;
        if output_files(record, text.as_deref())
            .iter()
            .any(|it| Path::new(it).is_file())
        {
            record.job.submitted_in = Some(here);
            record.script_call = record
                .script_call
                .take()
                .or(found.map(|(path, _)| (path, Vec::new())));
            let gap = "Grid Engine keeps no folder or script of an ended job, so they were found by the job's name.";
            return record.job.gaps.extend(is_unknown.then(|| gap.into()));
        }
    }
    record.job.folder.clear();
    let gap = "Grid Engine keeps no folder of an ended job: run this where the job was submitted.";
    record.job.gaps.push(gap.into());
}

fn known_options(job: &BatchJob, script: Option<&str>) -> Vec<LauncherOption> {
    common::options(
        &SCRIPTS,
        script,
        job.submit_line.get(1..).unwrap_or_default(),
    )
}

/// The patterns of standard output and, unless it is joined, of standard error.
fn patterns(options: &[LauncherOption]) -> Vec<String> {
    let joins = common::value(options, "j").is_some_and(|it| it.starts_with('y'));
    let names = ["o", "e"].into_iter().take(if joins { 1 } else { 2 });
    // Each may start with a host.
    let path = |name| common::value(options, name)?.rsplit(':').next();
    names
        .map(|name| path(name).unwrap_or_default().into())
        .collect()
}

fn output_files(record: &Record, script: Option<&str>) -> Vec<String> {
    let job = &record.job;
    let patterns = match record.output_patterns.is_empty() {
        true => patterns(&known_options(job, script)),
        false => record.output_patterns.clone(),
    };
    let (task, home) = (
        record.tasks.first().map(u32::to_string),
        common::home_of(&job.user),
    );
    let values = [
        ("$HOME", home.as_str()),
        ("$USER", &job.user),
        ("$JOB_ID", &record.whole_id),
        ("$JOB_NAME", &job.name),
        ("$HOSTNAME", job.host.as_deref().unwrap_or_default()),
        ("$TASK_ID", task.as_deref().unwrap_or("undefined")),
    ];
    let file = |(pattern, letter): (&String, char)| {
        let pattern = pattern
            .strip_prefix("~/")
            .map_or(pattern.clone(), |it| format!("$HOME/{it}"));
        let path = within(
            &job.folder,
            &values
                .iter()
                .fold(pattern, |it, (name, value)| it.replace(name, value)),
        );
        match Path::new(&path).is_dir() {
            true => within(&path, &format!("{}.{letter}{}", job.name, job.id)),
            false => path,
        }
    };
    let files = patterns.iter().zip(['o', 'e']).map(file);
    let mut files: Vec<_> = files.filter(|_| !job.folder.is_empty()).collect();
    files.dedup();
    files
}

fn read_submit_line(arguments: &[String], environment: &Environment, folder: &Path) -> SubmitLine {
    let parsed = SCRIPTS.syntax.parse(arguments);
    let is_command = common::value(&parsed.options, "b").is_some_and(|it| it.starts_with('y'));
    let is_sure = !is_command && SCRIPTS.syntax.doubt(&parsed.options).is_none();
    let (source, text) = is_sure
        .then(|| common::submitted_script(parsed.rest, folder))
        .unzip();
    let options = common::options(&SCRIPTS, text.flatten().as_deref(), arguments);
    let folder = match common::last(&options, "wd cwd") {
        Some(option) => folder.join(option.values.concat()),
        None => environment.get("HOME").map_or(folder.into(), Into::into),
    };
    let files = patterns(&options).into_iter().filter(|it| !it.is_empty());
    SubmitLine {
        submits: common::last(&options, "help verify").is_none()
            && !matches!(common::value(&options, "w"), Some("v" | "p")),
        output_files: files
            .map(|it| within(&folder.to_string_lossy(), &it))
            .collect(),
        script: source,
        ..SubmitLine::default()
    }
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
