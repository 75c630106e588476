//! IBM Spectrum LSF 10.1, from Fix Pack 2 on.
//!
//! It is closed source and has not been run: all of this is from its command reference.

use std::path::Path;
use std::time::Duration;

use jiff::ZonedDateTime;
use jiff::civil::DateTime;
use serde_json::Value;

use super::common::{self, given, question, set_wait, within};
use super::{
    Access, Batch, JobId, OWN_JOB_NAME, Question, Record, Refusal, Scheduler, Scripts, SubmitLine,
    host_file,
};
use crate::case::{BatchJob, Environment, JobState, LauncherOption, WaitKind};
use crate::command::{Grammar, Names, Role, Syntax, Table, read_text};

pub(crate) static RECORD: Scheduler = Scheduler {
    name: "lsf",
    title: BATCH.title,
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
    verbs: None,
    scripts: Some(&SCRIPTS),
    batch: Some(BATCH),
    allocator: None,
    launcher: None,
    node_access: None,
    other_launchers: Names("blaunch jsrun lrun"),
    rank_variables: Names(""),
    overlap: &[],
    queue_messages: &[],
};

const BATCH: Batch = Batch {
    title: "LSF",
    marks: Names(""),
    partition_word: "queue",
    example_ids: "1234 or '1234[7]'",
    forgets: "an hour after its end, unless the site sets another CLEAN_PERIOD",
    accounting_lag: Duration::ZERO,
    parse_id,
    prepare: |_| {},
    queued_job: |job| jobs(&["-u", "all", &job.id]),
    details: &[],
    queued_jobs: |uid, _| jobs(&["-u", &common::user_name(uid)]),
    // bhist and bacct print prose, which is wrapped differently at each site.
    recorded_jobs: |_| Vec::new(),
    script: |_| None,
    partition: |_| None,
    refusal: |message| {
        let known = [
            ("is not found", Refusal::UnknownJob),
            ("no job found", Refusal::UnknownJob),
            ("cannot connect to lsf", Refusal::Unreachable),
            ("lsf is down", Refusal::Unreachable),
            ("not responding", Refusal::Unreachable),
        ];
        common::refusal(message, &known)
    },
    read_submit_line,
    submitted_id: |line| parse_id(line.strip_prefix("Job <")?.split_once("> is submitted")?.0),
    // It writes the environment into a shell script, and how it quotes a value is not documented.
    wrapping_option: None,
    submit_words: |_, _| Vec::new(),
    script_file: common::script_call,
    output_files: |record, _| {
        let index = record.tasks.first().unwrap_or(&0).to_string();
        let file = |it: &String| it.replace("%J", &record.whole_id).replace("%I", &index);
        record.output_patterns.iter().map(file).collect()
    },
    access: Some(Access {
        // blaunch works only from inside the job.
        enter: |_| None,
        process_marks: |record| {
            let index = record
                .tasks
                .first()
                .map(|it| ("LSB_JOBINDEX", it.to_string()));
            vec![
                [("LSB_JOBID", record.whole_id.clone())]
                    .into_iter()
                    .chain(index)
                    .collect(),
            ]
        },
        checks: &[],
        search_files,
        // Without an output file it sends mail.
        trial_line: |options, minutes| {
            let own = format!("-J {OWN_JOB_NAME} -W {minutes} -rn -o /dev/null");
            [
                RECORD.submit_words(),
                options.to_vec(),
                common::words(&own, &[]),
            ]
            .concat()
        },
        cancel: Names("bkill"),
    }),
};

static SCRIPTS: Scripts = Scripts {
    syntax: Syntax {
        grammar: Grammar::WholeNames,
        tables: &[OPTIONS],
    },
    directives: |text| {
        common::directives(
            text.lines().take_while(|it| !common::is_command(it)),
            "#BSUB",
        )
    },
    variables: Names(""),
    not_resources: Names("W We"),
    first_environment,
    identity: &["LSB_JOBNAME", "LS_SUBCWD"],
    login_variable: None,
    adding_options: Names("R"),
    piped_script: None,
    host_file: Some(("LSB_DJOB_HOSTFILE", |host, slots| {
        format!("{host}\n").repeat(slots)
    })),
    lists_hosts: |_| false,
};

const INTERACTIVE: &str = "I Ip Is IS ISp ISs IX XF tty";

/// `-J` also makes an array, so it is never rewritten as a name.
#[rustfmt::skip]
const OPTIONS: Table = &[
    (Role::Folder, Names("cwd=")),
    (Role::Output, Names("o|oo= e|eo= outdir=")),
    (Role::SideEffect, Names(INTERACTIVE)),
    (Role::SideEffect, Names(
        "B b= E= Ep= f= h H i= is= J= Jd= k= K N Ne Q= r rn t= ti u= V w= wa= wt= Zs")),
    (Role::Plain, Names(
        "a= alloc_flags= app= C= c= cn_cu= cn_mem= core_isolation= csm= D= env= F= G= g= gpu= hl
         hostfile= L= Lp= M= m= n= network= nnodes= P= p= q= R= S= sla= sp= T= U= ul v= W= We= x")),
];

fn parse_id(text: &str) -> Option<JobId> {
    let (number, index) = text
        .strip_suffix(']')
        .and_then(|it| it.split_once('['))
        .unwrap_or((text, "1"));
    // To LSF, job 0 means every job.
    [number, index]
        .iter()
        .all(|it| common::is_number(it) && !it.starts_with('0'))
        .then(|| JobId {
            id: text.into(),
            cluster: None,
        })
}

const FIELDS: &str = "jobid jobindex job_name user stat queue submit_time start_time finish_time \
    runtimelimit slots exec_host sub_cwd exec_cwd output_dir output_file error_file command \
    exit_code exit_reason pend_reason dependency";

fn jobs(filter: &[&str]) -> Question<Vec<Record>> {
    question(
        "bjobs -a -json -hms -o",
        &[&[FIELDS], filter].concat(),
        |answer| {
            // While it waits for its server, it says so before the answer.
            let json = answer.find('{').map_or("", |start| &answer[start..]);
            let answer: Value = serde_json::from_str(json).unwrap_or_default();
            let (records, now) = (
                answer["RECORDS"].as_array().into_iter().flatten(),
                ZonedDateTime::now(),
            );
            records.filter_map(|about| read_job(about, &now)).collect()
        },
    )
}

/// Reads `Dec 28 19:56`, which has seconds and a year at some sites, and may end in a letter.
fn time(text: &str, now: &ZonedDateTime) -> Option<String> {
    let text = text.trim_end_matches([' ', 'L', 'E', 'X']);
    let second = |time: DateTime| {
        Some(
            time.to_zoned_datetime(now.time_zone().clone())
                .ok()?
                .timestamp()
                .as_second(),
        )
    };
    let whole = ["%b %e %T %Y", "%b %e %R %Y"]
        .iter()
        .find_map(|form| DateTime::strptime(form, text).ok());
    let in_year = |year: i16| {
        let time = ["%Y %b %e %T", "%Y %b %e %R"]
            .iter()
            .find_map(|form| DateTime::strptime(form, format!("{year} {text}")).ok());
        second(time?).filter(|&it| it < now.timestamp().as_second() + 86_400)
    };
    common::at_second(
        whole
            .and_then(second)
            .or_else(|| in_year(now.year()))
            .or_else(|| in_year(now.year() - 1))?,
    )
}

fn read_job(about: &Value, now: &ZonedDateTime) -> Option<Record> {
    let text = |name: &str| about[name].as_str().unwrap_or_default();
    let (number, user) = (text("JOBID"), given(text("USER"))?);
    let index = text("JOBINDEX").parse::<u32>().ok().filter(|&it| it > 0);
    let folder = |name| given(&text(name).replacen("$HOME", &common::home_of(&user), 1));
    let slots = given(text("SLOTS"));
    let mut request = common::words("-q", &[text("QUEUE")]);
    request.extend(slots.iter().flat_map(|it| ["-n".into(), it.clone()]));
    let mut job = BatchJob {
        scheduler: BATCH.title.into(),
        id: index.map_or(number.into(), |index| format!("{number}[{index}]")),
        name: text("JOB_NAME").into(),
        partition: text("QUEUE").into(),
        slot_count: slots.and_then(|it| it.parse().ok()),
        time_limit_minutes: common::clock_minutes(text("RUNTIMELIMIT")),
        submitted: time(text("SUBMIT_TIME"), now),
        folder: folder("EXEC_CWD").or(folder("SUB_CWD")).unwrap_or_default(),
        submitted_in: folder("SUB_CWD"),
        user: user.clone(),
        request,
        ..BatchJob::default()
    };
    match text("STAT") {
        "PSUSP" => drop(set_wait(
            &mut job,
            WaitKind::Held,
            given(text("PEND_REASON")),
        )),
        "PEND" | "WAIT" | "PROV" => {
            let kind = common::classify(text("PEND_REASON"), REASONS).unwrap_or_default();
            let reason = given(text("PEND_REASON").trim_end_matches(';')).or(given(text("STAT")));
            set_wait(&mut job, kind, reason).dependency = given(text("DEPENDENCY"));
        }
        "RUN" => job.state = JobState::Running,
        "USUSP" | "SSUSP" => job.state = JobState::Suspended,
        "DONE" => common::set_exit(&mut job, 0),
        "EXIT" => {
            job.state = common::classify(text("EXIT_REASON"), ENDINGS).unwrap_or(JobState::Failed);
            job.reason = given(text("EXIT_REASON"));
            job.exit_code = text("EXIT_CODE")
                .parse()
                .ok()
                .filter(|_| job.state == JobState::Failed);
        }
        other => job.reason = given(other),
    }
    // Such as `4*n1:2*n2`.
    let hosts = text("EXEC_HOST")
        .split(':')
        .filter_map(|it| it.rsplit('*').next());
    let hosts: Vec<_> = hosts.filter(|it| !it.is_empty()).collect();
    if job.wait.is_none() && !hosts.is_empty() {
        common::set_hosts(&mut job, &hosts);
        job.started = time(text("START_TIME"), now);
    }
    job.ended = time(text("FINISH_TIME"), now).filter(|_| job.state.has_ended());
    let output_folder = within(&job.folder, &folder("OUTPUT_DIR").unwrap_or_default());
    let files = ["OUTPUT_FILE", "ERROR_FILE"]
        .into_iter()
        .filter_map(|it| given(text(it)));
    let mut output_patterns: Vec<_> = files.map(|it| within(&output_folder, &it)).collect();
    output_patterns.dedup();
    if job.state == JobState::Running {
        job.gaps.push(
            "LSF may keep a job's output to itself until the job ends. bpeek shows it.".into(),
        );
    }
    Some(Record {
        whole_id: number.into(),
        number: number.parse().ok()?,
        tasks: Vec::from_iter(index),
        uid: common::uid_of(&user),
        queued: true,
        appends: true,
        time_error: 59,
        command: text("COMMAND").into(),
        output_patterns,
        job,
        ..Record::default()
    })
}

const REASONS: &[(&str, WaitKind)] = &[
    ("new job is waiting", WaitKind::Scheduling),
    ("invalid or never satisfied", WaitKind::DependencyFailed),
    ("dependency condition not satisfied", WaitKind::Dependency),
    ("specified start time", WaitKind::BeginTime),
    ("queue is inactivated", WaitKind::PartitionClosed),
    ("job array has reached", WaitKind::ArrayLimit),
    ("user has reached", WaitKind::UsageLimit),
    ("resource limit defined", WaitKind::UsageLimit),
    ("not enough job slot", WaitKind::Resources),
    ("job slot limit reached", WaitKind::Resources),
];

const ENDINGS: &[(&str, JobState)] = &[
    ("term_runlimit", JobState::TimeLimit),
    ("term_memlimit", JobState::OutOfMemory),
    ("term_preempt", JobState::Preempted),
    ("term_owner", JobState::Cancelled),
    ("term_admin", JobState::Cancelled),
    ("term_force_owner", JobState::Cancelled),
    ("term_force_admin", JobState::Cancelled),
];

/// A job's command is a script's name, a plain command, or a script with `;` for each line break.
fn search_files(record: &mut Record) {
    if record.script.is_some() || record.script_call.is_some() {
        return;
    }
    let folder = record.job.submit_folder();
    let bare = |text: &str| text.replace(|c: char| c == ';' || c.is_whitespace(), "");
    let (command, words) = (bare(&record.command), common::words(&record.command, &[]));
    if let Some((path, _)) = common::only_script(&folder, |_, text| {
        !command.is_empty() && bare(text) == command
    }) {
        record.script_call = Some((path, Vec::new()));
    } else if let Some((file, arguments)) = words
        .split_first()
        .filter(|it| is_script(&within(&folder, it.0)))
    {
        record.script_call = Some((within(&folder, file), arguments.to_vec()));
    } else if !command.is_empty() && !command.contains('#') {
        record.script = Some(common::script_of(&record.command));
    }
}

fn is_script(path: &str) -> bool {
    read_text(Path::new(path)).is_ok_and(|text| text.starts_with('#'))
}

fn read_submit_line(arguments: &[String], _: &Environment, folder: &Path) -> SubmitLine {
    let (parsed, here) = (SCRIPTS.syntax.parse(arguments), folder.to_string_lossy());
    let is_command = parsed
        .rest
        .first()
        .is_some_and(|it| !is_script(&within(&here, it)));
    let (source, options) = common::script_and_options(&SCRIPTS, arguments, is_command, folder);
    let folder = within(
        &here,
        common::value(&options, "outdir")
            .or(common::value(&options, "cwd"))
            .unwrap_or_default(),
    );
    let files = ["o oo", "e eo"]
        .into_iter()
        .filter_map(|it| common::value(&options, it));
    SubmitLine {
        submits: common::last(&options, "h V").is_none(),
        interactive: common::last(&options, INTERACTIVE).is_some(),
        output_files: files.map(|it| within(&folder, it)).collect(),
        replaces_output: common::last(&options, "oo eo").is_some(),
        script: source,
        ..SubmitLine::default()
    }
}

fn first_environment(job: &BatchJob, _: &[LauncherOption], submitter: &Environment) -> Environment {
    let (id, index) = job
        .id
        .trim_end_matches(']')
        .split_once('[')
        .unwrap_or((&job.id, "0"));
    let variables = [
        ("LSB_JOBID", given(id)),
        ("LSB_JOBINDEX", given(index)),
        ("LSB_JOBNAME", given(&job.name)),
        ("LS_SUBCWD", given(&job.submit_folder())),
        ("LSB_DJOB_NUMPROC", job.slot_count.map(|it| it.to_string())),
    ];
    common::with_variables(submitter.clone(), variables)
}
