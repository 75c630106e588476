//! PBS Professional, OpenPBS and Torque. The questions are those of the first two.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::common::{self, given, question, set_wait, utc_time, within};
use super::{
    Access, Batch, JobId, OWN_JOB_NAME, Question, Record, Refusal, Scheduler, Scripts, Selection,
    SubmitLine, host_file,
};
use crate::case::{BatchJob, Environment, JobState, LauncherOption, WaitKind};
use crate::command::{self, Grammar, Names, Role, Syntax, Table};

pub(crate) static RECORD: Scheduler = Scheduler {
    name: "pbs",
    title: BATCH.title,
    own_variables: Names("PBS_"),
    settings: Names("PBS_ENVIRONMENT PBS_JOBID PBS_NODEFILE"),
    context: Names(""),
    message_prefixes: Names(""),
    script_copy: None,
    job_id: |variables| variables.get("PBS_JOBID"),
    hosts: |variables| host_file(variables, "PBS_NODEFILE"),
    in_step: |_| false,
    submit_commands: Names("qsub"),
    verbs: None,
    scripts: Some(&SCRIPTS),
    batch: Some(BATCH),
    allocator: None,
    launcher: None,
    node_access: None,
    other_launchers: Names("pbsdsh"),
    rank_variables: Names(""),
    overlap: &[],
    queue_messages: &[],
};

const BATCH: Batch = Batch {
    title: "PBS",
    // Neither Torque nor Slurm's imitation has it.
    marks: Names("pbs_version"),
    partition_word: "queue",
    example_ids: "1234, 1234.server or '1234[7]'",
    forgets: "when it ends",
    accounting_lag: Duration::ZERO,
    parse_id,
    prepare: common::in_utc,
    queued_job: |job| status(false, &[&job.to_string()]),
    details: &[],
    queued_jobs: |uid, _| status(false, &["-u", &common::user_name(uid)]),
    recorded_jobs: |selection| match selection {
        Selection::Job(job) => vec![status(true, &[&job.to_string()])],
        Selection::OfUser { uid, .. } => vec![status(true, &["-u", &common::user_name(*uid)])],
        // It cannot choose by time, and a site's whole history would stall its server.
        Selection::Failed { .. } => Vec::new(),
    },
    script: |_| None,
    partition: |_| None,
    refusal: |message| {
        let known = [
            ("unknown job id", Refusal::UnknownJob),
            ("job has finished", Refusal::UnknownJob),
            (
                "not configured to maintain job history",
                Refusal::AccountingOff,
            ),
            ("cannot connect to server", Refusal::Unreachable),
        ];
        common::refusal(message, &known)
    },
    read_submit_line,
    // A number alone might be anything that a site's wrapper prints.
    submitted_id: |line| parse_id(line.trim()).filter(|id| id.cluster.is_some()),
    // A job gets no variable without `-V` or `-v`, and adding one would replace the user's.
    wrapping_option: None,
    submit_words: |_, _| Vec::new(),
    script_file: common::script_call,
    output_files: |record, _| record.output_patterns.clone(),
    access: Some(Access {
        // pbsdsh works only from inside the job.
        enter: |_| None,
        process_marks: |record| vec![vec![("PBS_JOBID", record.command.clone())]],
        checks: &[],
        search_files: |_| {},
        trial_line,
        cancel: Names("qdel"),
    }),
};

static SCRIPTS: Scripts = Scripts {
    syntax: Syntax {
        grammar: Grammar::Getopt,
        tables: &[OPTIONS],
    },
    directives: |text| {
        let header = text.lines().take_while(|line| !common::is_command(line));
        common::directives(header.map(str::trim_start), "#PBS")
    },
    variables: Names(""),
    not_resources: Names(""),
    first_environment,
    identity: &["PBS_JOBNAME", "PBS_O_WORKDIR", "PBS_ARRAY_INDEX"],
    login_variable: Some("PBS_O_WORKDIR"),
    adding_options: Names("l W"),
    piped_script: None,
    host_file: Some(("PBS_NODEFILE", |host, slots| {
        format!("{host}\n").repeat(slots)
    })),
    lists_hosts: |_| false,
};

/// From src/cmds/qsub_sup.c, without `-C`, which hides the directives.
const OPTIONS: Table = &[
    (Role::JobName, Names("N=")),
    (Role::Output, Names("o= e= j= k= R=")),
    (
        Role::SideEffect,
        Names("a= c= f h I J= m= M= r= X z version"),
    ),
    (Role::Plain, Names("A= l= p= P= q= S= u= v= V W=")),
];

fn trial_line(options: &[String], minutes: u64) -> Vec<String> {
    let mut options = SCRIPTS.syntax.parse(options).options;
    // One line must name each resource once. Most attributes wait, copy files or depend on jobs.
    let mut resources = BTreeMap::new();
    let mut attributes = Vec::new();
    for option in &options {
        let items = option.values.iter().flat_map(|it| it.split(','));
        match option.key() {
            "l" => resources.extend(items.map(|it| (it.split('=').next().unwrap_or(it), it))),
            "W" => attributes.extend(
                items.filter(|it| it.starts_with("group_list=") || it.starts_with("umask=")),
            ),
            _ => {}
        }
    }
    resources.retain(|name, _| !name.ends_with("walltime"));
    let own = format!(
        "-N {OWN_JOB_NAME} -m n -r n -j oe -o /dev/null -l walltime={}",
        minutes * 60
    );
    let mut own = common::words(&own, &[]);
    let lists = [
        ("-l", Vec::from_iter(resources.into_values())),
        ("-W", attributes),
    ];
    own.extend(
        lists
            .iter()
            .filter(|it| !it.1.is_empty())
            .flat_map(|(name, items)| [(*name).into(), items.join(",")]),
    );
    options.retain(|it| !Names("l W").has(it.key()));
    [
        RECORD.submit_words(),
        options.iter().flat_map(LauncherOption::words).collect(),
        own,
    ]
    .concat()
}

/// Takes `12`, `12[]` and `12[3]`, each with or without its server.
fn parse_id(text: &str) -> Option<JobId> {
    let (id, server) = text.split_at(text.find('.').unwrap_or(text.len()));
    let is_id = match id.strip_suffix(']').and_then(|it| it.split_once('[')) {
        Some((number, index)) => {
            common::is_number(number) && (index.is_empty() || common::is_number(index))
        }
        None => common::is_number(id),
    };
    (is_id
        && server != "."
        && server
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)))
    .then(|| JobId {
        id: id.into(),
        cluster: given(server),
    })
}

/// Its JSON breaks on some variables' values, so this reads the text, in which `-w` wraps no line.
fn status(history: bool, filter: &[&str]) -> Question<Vec<Record>> {
    let command = if history {
        "qstat -x -f -w -t"
    } else {
        "qstat -f -w -t"
    };
    question(command, filter, move |answer| read_jobs(answer, !history))
}

struct Attributes<'a>(BTreeMap<&'a str, &'a str>);

impl Attributes<'_> {
    fn text(&self, name: &str) -> &str {
        self.0.get(name).copied().unwrap_or_default()
    }

    fn variable(&self, name: &str) -> Option<String> {
        // A comma in a value is escaped.
        let list = self.text("Variable_List").replace("\\,", "\0");
        let value = list
            .split(',')
            .find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
        Some(value?.replace('\0', ","))
    }
}

fn read_jobs(answer: &str, queued: bool) -> Vec<Record> {
    let answer = format!("\n{answer}");
    let jobs = answer.split("\nJob Id: ").skip(1).map(|block| {
        let pairs = block
            .lines()
            .rev()
            .filter_map(|line| line.strip_prefix("    ")?.split_once(" = "));
        (
            block.lines().next().unwrap_or_default(),
            Attributes(pairs.collect()),
        )
    });
    let jobs: BTreeMap<_, _> = jobs.collect();
    let has_tasks = |id: &str| jobs.values().any(|it| it.text("array_id") == id);
    let records = jobs
        .iter()
        .filter(|(id, _)| !id.contains("[]") || !has_tasks(id));
    let records = records.filter_map(|(id, job)| read_job(id, job, jobs.get(job.text("array_id"))));
    records.map(|record| Record { queued, ..record }).collect()
}

fn read_job(full_id: &str, attributes: &Attributes, array: Option<&Attributes>) -> Option<Record> {
    let id = parse_id(full_id)?.id;
    let (number, index) = id
        .trim_end_matches(']')
        .split_once('[')
        .map_or((&*id, None), |(number, index)| (number, Some(index)));
    let text = |name| attributes.text(name);
    let variable = |name| attributes.variable(name).or_else(|| array?.variable(name));
    let user = text("Job_Owner").split('@').next().unwrap_or_default();
    let mut job = BatchJob {
        scheduler: BATCH.title.into(),
        id: id.clone(),
        name: text("Job_Name").into(),
        user: user.into(),
        partition: text("queue").into(),
        node_count: text("Resource_List.nodect").parse().unwrap_or_default(),
        time_limit_minutes: common::clock_minutes(text("Resource_List.walltime")),
        submitted: utc_time(array.unwrap_or(attributes).text("ctime")),
        folder: given(text("jobdir")).unwrap_or_else(|| common::home_of(user)),
        submitted_in: variable("PBS_O_WORKDIR"),
        request: request(attributes),
        ..BatchJob::default()
    };
    // An array's hold and its reason are not those of its tasks.
    let waits_as_whole = array.filter(|it| text("job_state") == "Q" && it.text("job_state") != "B");
    add_state(&mut job, waits_as_whole.unwrap_or(attributes));
    let chunks = text("exec_host")
        .split('+')
        .filter_map(|it| it.split_once('/'));
    let hosts: Vec<_> = chunks.map(|(host, _)| host).collect();
    if job.wait.is_none() && !hosts.is_empty() {
        common::set_hosts(&mut job, &hosts);
        job.started = utc_time(text("stime"));
        job.slot_count = text("Resource_List.mpiprocs")
            .parse()
            .ok()
            .or(Some(hosts.len()));
    }
    if job.state == JobState::Running && !text("Keep_Files").contains('d') {
        job.gaps
            .push("PBS may keep a job's output on its first node until the job ends.".into());
    }
    let mut record = Record {
        whole_id: index.map_or(number.into(), |_| format!("{number}[]")),
        number: number.parse().ok()?,
        tasks: Vec::from_iter(index.and_then(|it| it.parse().ok())),
        uid: common::uid_of(user),
        interactive: text("interactive").eq_ignore_ascii_case("true"),
        // Its output is being copied.
        completing: text("job_state") == "E",
        command: full_id.into(),
        output_patterns: output_files(&job, attributes),
        job,
        ..Record::default()
    };
    add_script(&mut record, attributes);
    Some(record)
}

fn request(attributes: &Attributes) -> Vec<String> {
    let resource = |name| {
        Some([
            "-l".into(),
            format!(
                "{name}={}",
                attributes.0.get(&*format!("Resource_List.{name}"))?
            ),
        ])
    };
    let option =
        |(name, attribute): (&str, _)| Some([name.into(), given(attributes.text(attribute))?]);
    let options = [("-q", "queue"), ("-A", "Account_Name")]
        .into_iter()
        .filter_map(option);
    ["select", "place", "walltime"]
        .into_iter()
        .filter_map(resource)
        .chain(options)
        .flatten()
        .collect()
}

/// The recorded line has no quotes, so it counts only where it reads as options and one script.
fn add_script(record: &mut Record, attributes: &Attributes) {
    let tagged = |name| {
        attributes
            .text(name)
            .split("</")
            .filter_map(|it| Some(it.rsplit_once('>')?.1))
            .filter(|it| !it.is_empty())
    };
    let command: Vec<_> = tagged("executable")
        .chain(tagged("argument_list"))
        .collect();
    record.script = (!command.is_empty()).then(|| common::script_of(&command::join(&command)));
    let mut words = common::words(attributes.text("Submit_arguments"), &[]);
    let at = words.len() - SCRIPTS.syntax.parse(&words).rest.len();
    if command.is_empty() && at < words.len() {
        let name = words.split_off(at).join(" ");
        let path = within(&record.job.submit_folder(), &name);
        if name.contains(' ') && !Path::new(&path).is_file() {
            return;
        }
        record.script_call = Some((path, Vec::new()));
        words.push(name);
    }
    if attributes.0.contains_key("Submit_arguments") {
        record.job.submit_line = [RECORD.submit_words(), words].concat();
    }
}

fn add_state(job: &mut BatchJob, attributes: &Attributes) {
    let text = |name| attributes.text(name);
    let comment = given(text("comment"));
    let kind = match text("job_state") {
        "R" | "B" => return job.state = JobState::Running,
        "S" | "U" => return job.state = JobState::Suspended,
        "E" | "F" | "X" => return add_ending(job, attributes),
        "M" => return job.reason = comment,
        "W" if !text("Execution_Time").is_empty() => WaitKind::BeginTime,
        "H" if text("comment").starts_with("job held,") => WaitKind::HeldAfterFailure,
        "H" if text("Hold_Types").contains('u') => WaitKind::Held,
        "H" if text("depend").contains("after") => WaitKind::Dependency,
        "H" => WaitKind::HeldByAdmin,
        _ if comment.is_none() => WaitKind::Scheduling,
        _ => common::classify(text("comment"), COMMENTS).unwrap_or_default(),
    };
    let wait = set_wait(job, kind, comment);
    wait.dependency = given(text("depend")).filter(|_| kind == WaitKind::Dependency);
    wait.expected_start =
        utc_time(text("Execution_Time")).or(utc_time(text("estimated.start_time")));
}

/// From src/scheduler/job_info.cpp.
const COMMENTS: &[(&str, WaitKind)] = &[
    ("can never run", WaitKind::Unsatisfiable),
    ("queue not started", WaitKind::PartitionClosed),
    ("concurrent running subjobs", WaitKind::ArrayLimit),
    ("limit", WaitKind::UsageLimit),
    ("dedicated time", WaitKind::Maintenance),
    ("top job", WaitKind::Priority),
    ("strict sorted order", WaitKind::Priority),
    ("insufficient amount", WaitKind::Resources),
    ("not enough free nodes", WaitKind::Resources),
    ("no available resources", WaitKind::Resources),
    ("too few free resources", WaitKind::Resources),
    ("job array began", WaitKind::Scheduling),
];

/// The negative statuses are in src/include/job.h.
fn add_ending(job: &mut BatchJob, attributes: &Attributes) {
    const BY_SIGNAL: i32 = 256;
    job.ended = utc_time(attributes.text("obittime")).or(utc_time(attributes.text("mtime")));
    let was_deleted = attributes.text("comment").contains("terminated");
    job.state = match attributes.text("Exit_status").parse::<i32>() {
        Ok(-29) => JobState::TimeLimit,
        Ok(-27 | -26) => JobState::OutOfMemory,
        Ok(-20 | -14) => JobState::NodeFailure,
        _ if was_deleted => JobState::Cancelled,
        Ok(status @ ..0) => {
            job.reason = Some(format!("Exit_status {status}"));
            JobState::Failed
        }
        Ok(status @ BY_SIGNAL..) => {
            job.signal = Some(status - BY_SIGNAL);
            JobState::Failed
        }
        Ok(status) => return common::set_exit(job, status),
        // As when a dependency has failed.
        Err(_) if attributes.text("stime").is_empty() && attributes.text("job_state") == "F" => {
            JobState::Cancelled
        }
        Err(_) => JobState::Unknown,
    };
}

fn output_files(job: &BatchJob, attributes: &Attributes) -> Vec<String> {
    let (keep, join) = (attributes.text("Keep_Files"), attributes.text("Join_Path"));
    let streams = [('o', "Output_Path"), ('e', "Error_Path")].into_iter();
    let streams = streams.filter(|(letter, _)| join.len() < 2 || join.starts_with(*letter));
    let file = |(letter, name): (char, _)| {
        let (_, path) = attributes.text(name).split_once(':')?;
        let own = format!(
            "{}.{letter}{}",
            job.name,
            job.id.replace('[', ".").replace(']', "")
        );
        Some(match () {
            () if keep.contains(letter) && !keep.contains('d') => within(&job.folder, &own),
            () if Path::new(path).is_dir() => within(path, &own),
            () => path.into(),
        })
    };
    let mut files: Vec<_> = streams.filter_map(file).collect();
    files.dedup();
    files
}

fn read_submit_line(arguments: &[String], _: &Environment, folder: &Path) -> SubmitLine {
    let parsed = SCRIPTS.syntax.parse(arguments);
    let is_command = parsed.options.iter().any(|it| it.name == "--");
    let (source, options) = common::script_and_options(&SCRIPTS, arguments, is_command, folder);
    let files = ["o", "e"]
        .into_iter()
        .filter_map(|it| common::value(&options, it)?.rsplit(':').next());
    SubmitLine {
        submits: common::last(&options, "version").is_none(),
        interactive: common::last(&options, "I").is_some(),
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
    let index = job
        .id
        .split_once('[')
        .and_then(|(_, it)| given(it.trim_end_matches(']')));
    let variables = [
        ("PBS_JOBID", given(&job.id)),
        ("PBS_ENVIRONMENT", given("PBS_BATCH")),
        ("PBS_JOBNAME", given(&job.name)),
        ("PBS_O_WORKDIR", given(&job.submit_folder())),
        ("PBS_QUEUE", given(&job.partition)),
        ("PBS_ARRAY_INDEX", index),
    ];
    common::with_variables(common::exported(options, submitter), variables)
}
