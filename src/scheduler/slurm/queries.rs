//! The questions to squeue, sacct, scontrol and sinfo, in forms that hold from Slurm 20.11 on.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{BATCH, reasons};
use crate::case::{
    BatchJob, Environment, JobState, Partition, UnavailableNodes, Wait, WaitKind, ranges,
};
use crate::scheduler::{JobId, Question, Record, Refusal, Selection, common};

/// Ends each field. Names and paths may hold spaces, `|` and `=`.
pub(super) const END: char = '\x1f';

pub(super) const QUEUE_FIELDS: &str = "jobarrayid jobid name username userid state reason partition \
    numnodes timelimit submittime starttime endtime nodelist batchhost reqnodes workdir exit_code \
    dependency batchflag allocsid command stdout stderr numtasks cpuspertask account qos";

const RECORDED_FIELDS: &str = "jobid jobidraw jobname user uid state reason partition nnodes \
    timelimit submit start end nodelist workdir exitcode";
/// What accounting has beyond those: from 24.05 on, from 21.08 on, and before.
const NEWER_FIELDS: [&str; 3] = ["submitline stdout stderr", "submitline", ""];

/// Takes `12`, `12_3`, `12+1`, a step's `12.0`, and `12;cluster` as `--parsable` prints it.
pub(super) fn parse_id(text: &str) -> Option<JobId> {
    let (id, cluster) = match text.split_once(';') {
        Some((id, cluster)) => (id, Some(cluster)),
        None => (text, None),
    };
    let is_name = |name: &str| {
        name.starts_with(char::is_alphanumeric)
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || "_-.".contains(c))
    };
    let number = |text: &str| {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_digit());
        text.parse::<u32>().ok().filter(|_| is_plain)
    };
    let id = id.split('.').next()?;
    let id = match (id.split_once('_'), id.split_once('+')) {
        (Some((array, task)), _) => format!("{}_{}", number(array)?, number(task)?),
        // The first component has the script and the output.
        (_, Some((first, offset))) => number(offset).and(number(first))?.to_string(),
        _ => number(id)?.to_string(),
    };
    // To squeue, job 0 means every job.
    (!id.starts_with('0') && cluster.is_none_or(is_name)).then(|| JobId {
        id,
        cluster: cluster.map(String::from),
    })
}

pub(super) fn prepare(environment: &mut Environment) {
    let filters = ["SQUEUE_", "SACCT_", "SINFO_", "SCONTROL_"];
    environment.retain(|name, _| !filters.iter().any(|prefix| name.starts_with(prefix)));
    let formats = [
        ("SLURM_TIME_FORMAT", "%s"),
        // An array's indices are otherwise cut short.
        ("SLURM_BITSTR_LEN", "0"),
        // The zone of the times that we give.
        ("TZ", "UTC0"),
    ];
    environment.extend(formats.map(|(name, value)| (name.into(), value.into())));
}

pub(super) fn refusal(message: &str) -> Option<Refusal> {
    const MESSAGES: &[(&str, Refusal)] = &[
        ("invalid job id", Refusal::UnknownJob),
        ("invalid field requested", Refusal::UnknownForm),
        ("accounting storage is disabled", Refusal::AccountingOff),
        ("unable to contact slurm controller", Refusal::Unreachable),
        ("socket timed out", Refusal::Unreachable),
        ("problem talking to the database", Refusal::Unreachable),
    ];
    common::refusal(message, MESSAGES)
}

fn words(fixed: &str, cluster: Option<&str>, more: &[String]) -> Vec<String> {
    let mut words: Vec<_> = fixed.split(' ').map(String::from).collect();
    words.splice(1..1, cluster.map(|name| format!("--clusters={name}")));
    words.extend_from_slice(more);
    words
}

pub(super) fn queued_job(job: &JobId) -> Question<Vec<Record>> {
    queue(format!("--jobs={}", job.id), job.cluster.as_deref())
}

pub(super) fn queued_jobs(uid: u32, cluster: Option<&str>) -> Question<Vec<Record>> {
    queue(format!("--user={uid}"), cluster)
}

fn queue(filter: String, cluster: Option<&str>) -> Question<Vec<Record>> {
    // A width of 0 cuts nothing off, and what follows it is printed after the field.
    let fields = QUEUE_FIELDS.split_whitespace();
    let format: Vec<_> = fields.map(|field| format!("{field}:0{END}")).collect();
    let more = [filter, format!("--Format={}", format.join(","))];
    Question {
        words: words("squeue --noheader --all --states=all", cluster, &more),
        read: reader(QUEUE_FIELDS.into(), cluster, queued_record),
    }
}

pub(super) fn recorded_jobs(selection: &Selection) -> Vec<Question<Vec<Record>>> {
    let time = |option: &str, time: &Timestamp| format!("--{option}={}", time.strftime("%FT%T"));
    let (filters, cluster) = match selection {
        Selection::Job(job) => (vec![format!("--jobs={}", job.id)], job.cluster.as_deref()),
        Selection::OfUser { uid, since } => (
            vec![format!("--user={uid}"), time("starttime", since)],
            None,
        ),
        Selection::Failed { since, until } => {
            let states = "--state=FAILED,TIMEOUT,OUT_OF_MEMORY,NODE_FAIL,BOOT_FAIL,PREEMPTED";
            let span = [time("starttime", since), time("endtime", until)];
            ([["--allusers".into(), states.into()], span].concat(), None)
        }
    };
    let form = |newer| {
        let fields = format!("{RECORDED_FIELDS} {newer}");
        let format = fields.split_whitespace().collect::<Vec<_>>().join(",");
        let layout = [format!("--delimiter={END}"), format!("--format={format}")];
        let command = "sacct --noheader --parsable --allocations --noconvert";
        Question {
            words: words(command, cluster, &[&filters[..], &layout].concat()),
            read: reader(fields, cluster, recorded_record),
        }
    };
    NEWER_FIELDS.map(form).into()
}

/// One line of an answer, by the names of its fields.
struct Row<'a>(Vec<(&'a str, &'a str)>);

impl Row<'_> {
    fn text(&self, name: &str) -> &str {
        let found = self.0.iter().find(|(field, _)| *field == name);
        found.map_or("", |(_, value)| value)
    }

    /// A field, unless it has one of Slurm's words for nothing.
    fn known(&self, name: &str) -> Option<String> {
        const NOTHING: [&str; 7] = ["", "(null)", "N/A", "n/a", "None", "none", "None assigned"];
        let text = self.text(name);
        (!NOTHING.contains(&text)).then(|| text.into())
    }

    /// The number at the start of a field. That of `2-4` nodes is the least that will do.
    fn number<N: std::str::FromStr>(&self, name: &str) -> Option<N> {
        let mut parts = self.text(name).split(|c: char| !c.is_ascii_digit());
        parts.next()?.parse().ok()
    }

    fn time(&self, name: &str) -> Option<String> {
        common::at_second(self.text(name).parse().ok()?)
    }
}

/// A value may hold line breaks. Of a row in which one holds [`END`], only the first field is kept.
fn rows<'a>(fields: &'a str, answer: &'a str) -> impl Iterator<Item = Row<'a>> {
    const END_OF_ROW: &str = "\x1f\n";
    let rows = answer.split_terminator(END_OF_ROW);
    rows.map(|row| {
        let mut values: Vec<_> = row.split(END).collect();
        // A heading with the cluster's name may come first.
        values[0] = values[0].rsplit('\n').next().unwrap_or_default();
        if values.len() != fields.split_whitespace().count() {
            values.truncate(1);
        }
        Row(fields.split_whitespace().zip(values).collect())
    })
}

type Reader = Box<dyn Fn(&str) -> Vec<Record>>;

fn reader(fields: String, cluster: Option<&str>, read: fn(&Row) -> Option<Record>) -> Reader {
    let cluster = cluster.map(String::from);
    Box::new(move |answer| {
        let complete = |row: Row| {
            let mut record = read(&row)?;
            record.job.cluster.clone_from(&cluster);
            if row.0.len() == 1 {
                let gap = "Its record cannot be read, since it holds a control character.";
                record.job.gaps.push(gap.into());
            }
            Some(record)
        };
        rows(&fields, answer).filter_map(complete).collect()
    })
}

/// A record with what `12`, `12_3`, `12_[4-9:2%2]` or `12+1` says.
fn identified(id: &str, job: BatchJob) -> Option<Record> {
    let whole_id = id.split(['_', '+']).next()?;
    whole_id.parse::<u32>().ok()?;
    let tasks = id
        .split_once('_')
        .map_or(Vec::new(), |(_, list)| indices(list));
    Some(Record {
        job: BatchJob {
            scheduler: BATCH.title.into(),
            id: match tasks.first() {
                Some(task) => format!("{whole_id}_{task}"),
                None => whole_id.into(),
            },
            ..job
        },
        whole_id: whole_id.into(),
        tasks,
        component: id.split_once('+').and_then(|(_, it)| it.parse().ok()),
        ..Record::default()
    })
}

fn indices(list: &str) -> Vec<u32> {
    /// The largest array that Slurm allows.
    const MOST: usize = 4_000_001;
    let list = list.trim_matches(['[', ']']).split('%').next();
    let items = list.unwrap_or_default().split(',');
    let indices = items.flat_map(|item| {
        let (span, step) = item.split_once(':').unwrap_or((item, "1"));
        let step = step.parse().unwrap_or(1).max(1);
        ranges::spans(span).flatten().step_by(step)
    });
    indices.take(MOST).collect()
}

/// Reads `[[DAYS-]HOURS:]MINUTES:SECONDS`. Words such as `UNLIMITED` give nothing.
fn minutes(limit: &str) -> Option<u64> {
    /// What the backfill scheduler gives a job without a limit.
    const YEAR: u64 = 365 * 1440;
    let (days, clock) = limit.split_once('-').unwrap_or(("0", limit));
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let mut parts = clock.rsplit(':').skip(1);
    let minutes = number(parts.next()?)?;
    let all = minutes + 60 * number(parts.next().unwrap_or("0"))? + 1440 * number(days)?;
    (all != YEAR).then_some(all)
}

/// Notes how an ended job's script ended: `CODE:SIGNAL`, or from squeue a status of `wait`.
fn add_exit(job: &mut BatchJob, text: &str) {
    let (code, signal) = match text.split_once(':') {
        Some((code, signal)) => (code.parse().ok(), signal.parse().ok()),
        None => match text.parse::<u16>().ok().map(i32::from) {
            Some(status) => (Some(status >> 8), Some(status & 0x7f)),
            None => (None, None),
        },
    };
    // In the other states Slurm notes a status of its own making.
    if [JobState::Completed, JobState::Failed].contains(&job.state) {
        job.signal = signal.filter(|&signal| signal != 0);
        job.exit_code = code.filter(|_| job.signal.is_none());
    }
}

/// What both sources say alike. They name the times differently.
fn job(row: &Row, [submitted, started, ended]: [&str; 3]) -> BatchJob {
    let reason = row.known("reason");
    let state = reasons::state(row.text("state"), row.text("reason"));
    let has_choice = ["partition", "qos"]
        .iter()
        .any(|it| row.text(it).contains(','));
    let wait = (state == JobState::Pending).then(|| Wait {
        kind: match reasons::wait_kind(row.text("reason")) {
            // The reason is that of the one that was tried last, and another may do.
            WaitKind::PartitionTimeLimit if has_choice => WaitKind::PartitionLimit,
            WaitKind::JobLimit | WaitKind::Access | WaitKind::Unsatisfiable if has_choice => {
                WaitKind::Other
            }
            kind => kind,
        },
        dependency: row.known("dependency"),
        expected_start: row.time(started),
        partition: None,
    });
    let hosts = row.known("nodelist").filter(|_| wait.is_none());
    let first_host = || ranges::expand_hosts(hosts.as_ref()?).into_iter().next();
    BatchJob {
        state,
        reason,
        wait,
        partition: row.text("partition").into(),
        time_limit_minutes: minutes(row.text("timelimit")),
        submitted: row.time(submitted),
        // A job that is cancelled in the queue is given a start too.
        started: row.time(started).filter(|_| hosts.is_some()),
        ended: row.time(ended).filter(|_| state.has_ended()),
        host: hosts
            .as_ref()
            .and(row.known("batchhost"))
            .or_else(first_host),
        hosts: hosts.unwrap_or_default(),
        folder: row.text("workdir").into(),
        ..BatchJob::default()
    }
}

fn output_patterns(row: &Row) -> Vec<String> {
    ["stdout", "stderr"]
        .map(|name| row.known(name).unwrap_or_default())
        .into()
}

fn request(row: &Row) -> Vec<String> {
    const OPTIONS: [(&str, &str); 7] = [
        ("nodes", "numnodes"),
        ("ntasks", "numtasks"),
        ("cpus-per-task", "cpuspertask"),
        ("partition", "partition"),
        ("account", "account"),
        ("qos", "qos"),
        ("nodelist", "reqnodes"),
    ];
    let option = |(name, field)| {
        Some(format!(
            "--{name}={}",
            row.known(field).filter(|it| it != "0")?
        ))
    };
    let time = minutes(row.text("timelimit")).map(|minutes| format!("--time={minutes}"));
    // squeue makes up this name if none was given.
    let made_up = format!("/slurm-{}.out", row.text("jobid"));
    let files = ["output", "error"].into_iter().zip(output_patterns(row));
    let files = files.filter(|(_, pattern)| !pattern.is_empty() && !pattern.ends_with(&made_up));
    let files = files.map(|(name, pattern)| format!("--{name}={pattern}"));
    OPTIONS
        .into_iter()
        .filter_map(option)
        .chain(time)
        .chain(files)
        .collect()
}

fn queued_record(row: &Row) -> Option<Record> {
    let mut job = BatchJob {
        name: row.text("name").into(),
        user: row.text("username").into(),
        node_count: row.number("numnodes").unwrap_or_default(),
        request: request(row),
        ..job(row, ["submittime", "starttime", "endtime"])
    };
    add_exit(&mut job, row.text("exit_code"));
    Some(Record {
        number: row.number("jobid").unwrap_or_default(),
        uid: row.number("userid"),
        queued: true,
        interactive: row.text("batchflag") == "0",
        completing: reasons::is_completing(row.text("state")),
        session: row.number("allocsid"),
        requested_hosts: row.known("reqnodes").unwrap_or_default(),
        command: row.known("command").unwrap_or_default(),
        output_patterns: output_patterns(row),
        ..identified(row.text("jobarrayid"), job)?
    })
}

fn recorded_record(row: &Row) -> Option<Record> {
    let canceller = row.text("state").strip_prefix("CANCELLED by ");
    let mut job = BatchJob {
        name: row.text("jobname").into(),
        user: row.text("user").into(),
        node_count: row.number("nnodes").unwrap_or_default(),
        cancelled_by_uid: canceller.and_then(|uid| uid.parse().ok()),
        ..job(row, ["submit", "start", "end"])
    };
    // Accounting keeps why a job last waited, which says nothing of its end.
    job.reason.take_if(|_| job.state != JobState::Pending);
    add_exit(&mut job, row.text("exitcode"));
    let submit_line = row.known("submitline").unwrap_or_default();
    let command = crate::command::base_name(submit_line.split(' ').next().unwrap_or_default());
    Some(Record {
        number: row.number("jobidraw").unwrap_or_default(),
        uid: row.number("uid"),
        interactive: super::starts_interactive_job(command),
        output_patterns: output_patterns(row),
        submit_line: submit_line.clone(),
        ..identified(row.text("jobid"), job)?
    })
}

pub(super) fn queued_script(record: &Record) -> Question<Option<String>> {
    let more = [record.number.to_string(), "-".into()];
    Question {
        words: words(
            "scontrol write batch_script",
            record.job.cluster.as_deref(),
            &more,
        ),
        // Old versions exit with 0 after a refusal.
        read: Box::new(|answer| answer.starts_with("#!").then(|| answer.into())),
    }
}

/// Only from 21.08 on, and where the site stores scripts.
pub(super) fn recorded_script(record: &Record) -> Question<Option<String>> {
    let more = [format!("--jobs={}", record.job.id)];
    Question {
        words: words("sacct --batch-script", record.job.cluster.as_deref(), &more),
        read: Box::new(|answer| {
            let (_, script) = answer.split_once("-----\n")?;
            // Each component of a job has a heading, and some versions add a line break.
            let script = script
                .split("\nBatch Script for ")
                .next()?
                .trim_end_matches('\n');
            script.starts_with("#!").then(|| format!("{script}\n"))
        }),
    }
}

pub(super) fn partition(record: &Record) -> Question<Option<Partition>> {
    let more = [
        format!("--partition={}", record.job.partition),
        format!("--format=%N{END}%T{END}%E{END}%l{END}%s{END}"),
    ];
    let requested = ranges::expand_hosts(&record.requested_hosts);
    Question {
        words: words("sinfo --noheader", record.job.cluster.as_deref(), &more),
        read: Box::new(move |answer| read_partition(answer, &requested)),
    }
}

/// A job may name several partitions. Then the widest of their limits count.
fn read_partition(answer: &str, requested: &[String]) -> Option<Partition> {
    let rows: Vec<_> = rows("hosts state reason limit size", answer).collect();
    let mut seen = BTreeSet::new();
    let mut unavailable = Vec::new();
    for row in &rows {
        let mut hosts = ranges::expand_hosts(row.text("hosts"));
        hosts.retain(|host| seen.insert(host.clone()));
        let Some(state) = reasons::unavailable_state(row.text("state")) else {
            continue;
        };
        let (named, others): (Vec<_>, _) = hosts.iter().partition(|it| requested.contains(it));
        let groups = [(named, true), (others, false)].into_iter();
        let groups = groups.filter(|(hosts, _)| !hosts.is_empty());
        unavailable.extend(groups.map(|(hosts, requested)| UnavailableNodes {
            hosts: ranges::fold_hosts(hosts),
            state: state.into(),
            reason: row.known("reason"),
            requested,
        }));
    }
    let widest = |limit: fn(&Row) -> Option<u64>| {
        let limits: Option<Vec<_>> = rows.iter().map(limit).collect();
        limits?.into_iter().max()
    };
    let most_nodes = widest(|row| row.text("size").rsplit('-').next()?.parse().ok());
    Some(Partition {
        node_count: seen.len(),
        fewest_nodes: rows.iter().filter_map(|row| row.number("size")).min()?,
        most_nodes: most_nodes.map(|most| most as usize),
        time_limit_minutes: widest(|row| minutes(row.text("limit"))),
        unavailable,
    })
}
