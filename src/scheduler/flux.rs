//! Flux. Only its broker knows an instance's nodes.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::common::{self, given, question, set_wait, within};
use super::{
    Access, Batch, JobId, OWN_JOB_NAME, Question, Record, Refusal, Scheduler, Scripts, SubmitLine,
    Verbs,
};
use crate::case::{BatchJob, Environment, JobState, LauncherOption, WaitKind, ranges};
use crate::command::{Grammar, Names, Role, Syntax, Table, name_fits};
use crate::launcher::flux_run;

pub(crate) static RECORD: Scheduler = Scheduler {
    name: "flux",
    title: BATCH.title,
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
    submit_commands: Names("flux"),
    verbs: Some(Verbs {
        submit: "batch",
        launch: "run",
        launcher: &flux_run::RECORD,
    }),
    scripts: Some(&SCRIPTS),
    batch: Some(BATCH),
    allocator: None,
    launcher: None,
    node_access: None,
    other_launchers: Names("flux"),
    rank_variables: Names(""),
    overlap: &[],
    queue_messages: &[],
};

const BATCH: Batch = Batch {
    title: "Flux",
    marks: Names("FLUX_URI FLUX_EXEC_PATH"),
    partition_word: "queue",
    example_ids: "f2QJycRu",
    forgets: "when it purges old ones, or its instance ends",
    accounting_lag: Duration::ZERO,
    parse_id,
    prepare: |_| {},
    queued_job: |job| question("flux jobs --json", &[&job.id], read_jobs),
    details: &[jobspec],
    queued_jobs: |uid, _| {
        question(
            "flux jobs --json -a",
            &[&format!("--user={uid}")],
            read_jobs,
        )
    },
    recorded_jobs: |_| Vec::new(),
    script: |_| None,
    partition: |_| None,
    refusal: |message| {
        let known = [
            ("unable to connect to flux", Refusal::Unreachable),
            (" unknown\n", Refusal::UnknownJob),
        ];
        common::refusal(message, &known)
    },
    read_submit_line,
    // A number might be anything that a site's wrapper prints.
    submitted_id: |line| parse_id(line.trim()).filter(|it| it.id.starts_with('f')),
    // The shim cannot tell `flux run` from the command's other uses.
    wrapping_option: None,
    submit_words: |_, _| Vec::new(),
    script_file: common::script_call,
    output_files,
    access: Some(Access {
        enter: |job| Some(common::words("flux exec --noinput --jobid", &[&job.id])),
        process_marks: |record| {
            let names = ["FLUX_ENCLOSING_ID", "FLUX_JOB_ID"].into_iter();
            let marks = names.flat_map(|name| spellings(&record.job.id).map(|id| vec![(name, id)]));
            marks.collect()
        },
        checks: &[],
        search_files,
        trial_line: |options, minutes| {
            let own =
                format!("--job-name={OWN_JOB_NAME} --time-limit={minutes}m --output=/dev/null");
            [
                RECORD.submit_words(),
                options.to_vec(),
                common::words(&own, &[]),
            ]
            .concat()
        },
        cancel: Names("flux cancel"),
    }),
};

static SCRIPTS: Scripts = Scripts {
    syntax: Syntax {
        grammar: Grammar::Getopt,
        tables: &[flux_run::JOB_OPTIONS, OPTIONS],
    },
    directives,
    variables: Names(""),
    not_resources: Names("t time-limit"),
    first_environment,
    identity: &[],
    login_variable: None,
    adding_options: Names(
        "o setopt S setattr env env-remove env-file requires rlimit conf broker-opts add-file",
    ),
    piped_script: Some("/dev/stdin"),
    host_file: None,
    lists_hosts: |_| false,
};

/// Those of `flux batch` that `flux run` does not share.
const OPTIONS: Table = &[
    (Role::ProgramFile, Names("wrap")),
    (Role::SideEffect, Names("dump?")),
    (
        Role::Plain,
        Names("n|nslots= c|cores-per-slot= g|gpus-per-slot= conf= broker-opts="),
    ),
];

/// RFC 36 allows any prefix without a letter or a digit.
fn directives(text: &str) -> Result<Vec<String>, String> {
    let lines = text
        .lines()
        .map(|line| line.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '_'));
    let lines: Vec<_> = lines
        .map(|line| line.replacen("FLUX:", "flux:", 1))
        .collect();
    if lines
        .iter()
        .any(|it| it.starts_with("flux:") && (it.contains("\"\"\"") || it.contains("'''")))
    {
        return Err("a directive of the script has triple quotes".into());
    }
    common::directives(lines.iter().map(String::as_str), "flux:")
}

/// Takes a number, or base 58 after `ƒ` or `f`. The plain letter is kept, which any locale can type.
fn parse_id(text: &str) -> Option<JobId> {
    let digits = text.strip_prefix(['ƒ', 'f']);
    let is_digit = |c: char| c.is_ascii_alphanumeric() && !"0OIl".contains(c);
    let id = match digits {
        Some(digits) if (1..=11).contains(&digits.len()) && digits.chars().all(is_digit) => {
            format!("f{digits}")
        }
        _ => common::is_number(text).then(|| text.into())?,
    };
    Some(JobId { id, cluster: None })
}

/// How Flux may have written an id, which depends on the locale.
fn spellings(id: &str) -> [String; 2] {
    [id.replacen('f', "ƒ", 1), id.into()]
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// One job is an object, and several are a list in one.
fn read_jobs(answer: &str) -> Vec<Record> {
    let answer: Value = serde_json::from_str(answer).unwrap_or_default();
    let jobs = answer["jobs"]
        .as_array()
        .map_or(std::slice::from_ref(&answer), Vec::as_slice);
    jobs.iter().filter_map(read_job).collect()
}

fn read_job(about: &Value) -> Option<Record> {
    let id = parse_id(text(&about["jobid"]))?.id;
    let time = |value: &Value| common::at_second(value.as_f64()? as i64);
    let count = |name| about[name].as_u64().map(|it| it as usize);
    let hosts = text(&about["nodelist"]);
    let mut job = BatchJob {
        scheduler: BATCH.title.into(),
        id: id.clone(),
        name: text(&about["name"]).into(),
        user: text(&about["username"]).into(),
        partition: text(&about["queue"]).into(),
        node_count: count("nnodes").unwrap_or_default(),
        time_limit_minutes: about["duration"]
            .as_f64()
            .filter(|&it| it > 0.0)
            .map(|it| (it / 60.0).ceil() as u64),
        submitted: time(&about["t_submit"]),
        started: time(&about["t_run"]),
        ended: time(&about["t_inactive"]),
        host: ranges::expand_hosts(hosts).into_iter().next(),
        hosts: hosts.into(),
        folder: text(&about["cwd"]).into(),
        ..BatchJob::default()
    };
    match text(&about["state"]) {
        "RUN" | "CLEANUP" => job.state = JobState::Running,
        "INACTIVE" => add_ending(&mut job, about),
        _ => {
            let dependencies = about["dependencies"]
                .as_array()
                .into_iter()
                .flatten()
                .map(text);
            let (times, jobs): (Vec<_>, Vec<_>) =
                dependencies.partition(|it| it.starts_with("begin"));
            let notes = &about["annotations"]["sched"];
            let (reason, expected) = (
                given(text(&notes["reason_pending"])),
                time(&notes["t_estimate"]),
            );
            let kind = match () {
                () if !jobs.is_empty() => WaitKind::Dependency,
                () if !times.is_empty() => WaitKind::BeginTime,
                () if about["urgency"] == 0 => WaitKind::Held,
                () if expected.is_some()
                    || text(&notes["reason_pending"]).contains("insufficient") =>
                {
                    WaitKind::Resources
                }
                () if reason.is_some() => WaitKind::Other,
                () => WaitKind::Scheduling,
            };
            let wait = set_wait(&mut job, kind, reason.or(given(&times.join(","))));
            (wait.dependency, wait.expected_start) = (given(&jobs.join(",")), expected);
        }
    }
    Some(Record {
        whole_id: id,
        number: about["id"].as_u64()?,
        uid: about["userid"].as_u64().and_then(|it| it.try_into().ok()),
        queued: true,
        completing: about["state"] == "CLEANUP",
        job,
        ..Record::default()
    })
}

fn add_ending(job: &mut BatchJob, about: &Value) {
    job.reason = given(text(&about["exception"]["note"]));
    job.state = match (text(&about["result"]), text(&about["exception"]["type"])) {
        ("TIMEOUT", _) => JobState::TimeLimit,
        ("CANCELED", _) => JobState::Cancelled,
        (_, "node-failure") => JobState::NodeFailure,
        ("COMPLETED", _) => JobState::Completed,
        _ => JobState::Failed,
    };
    let status = about["waitstatus"]
        .as_u64()
        .and_then(|it| u16::try_from(it).ok());
    if let Some(status) = status
        .map(i32::from)
        .filter(|_| [JobState::Completed, JobState::Failed].contains(&job.state))
    {
        job.signal = Some(status & 0x7f).filter(|&it| it != 0);
        job.exit_code = Some(status >> 8).filter(|_| job.signal.is_none());
    }
}

/// The script, its arguments, the request and the output files, which only the owner may ask for.
fn jobspec(records: &[Record]) -> Option<Question<Vec<Record>>> {
    let known = records.first()?.clone();
    Some(question(
        "flux job info",
        &[&known.job.id.clone(), "jobspec"],
        move |answer| {
            let spec: Value = serde_json::from_str(answer).unwrap_or_default();
            let (system, mut record) = (&spec["attributes"]["system"], known.clone());
            let output = &system["shell"]["options"]["output"];
            let files = [("--output", "stdout"), ("--error", "stderr")];
            let files = files.map(|(option, stream)| (option, text(&output[stream]["path"])));
            record.output_patterns = files.iter().filter_map(|it| given(it.1)).collect();
            record.appends = output["mode"] == "append";
            record.script = given(text(&system["files"]["script"]["data"]));
            record.interactive = record.script.is_none() && record.output_patterns.is_empty();
            let command = spec["tasks"][0]["command"]
                .as_array()
                .into_iter()
                .flatten()
                .map(text);
            let arguments: Vec<_> = command
                .skip_while(|it| !it.ends_with("}}/script"))
                .skip(1)
                .map(String::from)
                .collect();
            record.script_call = Some((String::new(), arguments));
            let options = [
                ("--queue", text(&system["queue"])),
                ("--bank", text(&system["bank"])),
            ];
            let options = options.iter().chain(&files).filter(|it| !it.1.is_empty());
            record.job.request = request(&spec["resources"][0]);
            record
                .job
                .request
                .extend(options.map(|(name, value)| format!("{name}={value}")));
            record.job.request.extend(
                record
                    .job
                    .time_limit_minutes
                    .map(|it| format!("--time-limit={it}m")),
            );
            vec![record]
        },
    ))
}

/// It keeps a script's text and not its name.
fn search_files(record: &mut Record) {
    if let (Some(script), Some((path, _))) = (&record.script, &mut record.script_call)
        && path.is_empty()
        && let Some((found, _)) = common::only_script(&record.job.folder, |_, text| text == script)
    {
        *path = found;
    }
}

/// The options for a tree of nodes, slots and cores.
fn request(top: &Value) -> Vec<String> {
    let count = |it: &Value| it["count"].as_u64().unwrap_or(1);
    let (nodes, slot) = match text(&top["type"]) {
        "node" => (Some(count(top)), &top["with"][0]),
        _ => (None, top),
    };
    let mut words = Vec::from_iter(nodes.map(|it| format!("--nodes={it}")));
    words.push(format!(
        "--nslots={}",
        count(slot).saturating_mul(nodes.unwrap_or(1))
    ));
    let parts = slot["with"].as_array().into_iter().flatten();
    words.extend(parts.map(|it| format!("--{}s-per-slot={}", text(&it["type"]), count(it))));
    words.extend((top["exclusive"] == true).then(|| "--exclusive".into()));
    words
}

fn output_files(record: &Record, _: Option<&str>) -> Vec<String> {
    let file = |pattern: &String| {
        let [first, second] = spellings(&record.job.id).map(|id| {
            let number = record.number.to_string();
            let values = [
                ("{{id}}", &id),
                ("{{jobid}}", &id),
                ("{{id.f58}}", &id),
                ("{{id.dec}}", &number),
                ("{{name}}", &record.job.name),
            ];
            within(
                &record.job.folder,
                &values
                    .iter()
                    .fold(pattern.clone(), |it, (name, value)| it.replace(name, value)),
            )
        });
        if Path::new(&second).exists() {
            second
        } else {
            first
        }
    };
    let mut files: Vec<_> = record.output_patterns.iter().map(file).collect();
    files.dedup();
    files
}

fn read_submit_line(arguments: &[String], _: &Environment, folder: &Path) -> SubmitLine {
    let parsed = SCRIPTS.syntax.parse(arguments);
    let is_command = common::last(&parsed.options, "wrap").is_some();
    let (source, options) = common::script_and_options(&SCRIPTS, arguments, is_command, folder);
    let folder = folder.join(common::value(&options, "cwd").unwrap_or_default());
    let files = ["output", "error"]
        .into_iter()
        .filter_map(|it| common::value(&options, it));
    SubmitLine {
        submits: common::last(&options, "help dry-run list-plugins").is_none(),
        output_files: files
            .map(|it| within(&folder.to_string_lossy(), it))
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
    let mut environment = submitter.clone();
    for rule in options
        .iter()
        .filter(|it| it.key() == "env")
        .flat_map(|it| &it.values)
    {
        match (rule.strip_prefix('-'), rule.split_once('=')) {
            (Some(pattern), _) => environment.retain(|name, _| !name_fits(pattern, name)),
            (None, Some((name, value))) => drop(environment.insert(name.into(), value.into())),
            (None, None) => {
                environment.extend(submitter.get(rule).map(|it| (rule.clone(), it.clone())))
            }
        }
    }
    // The script runs in an instance of its own, whose address only its nodes know.
    let instance = ("FLUX_URI", Some(format!("jobid:{}", job.id)));
    common::with_variables(environment, [instance])
}
