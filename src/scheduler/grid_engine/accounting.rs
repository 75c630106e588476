//! Asks qacct about jobs that have ended.

use std::collections::BTreeMap;

use super::{chosen, identified};
use crate::case::{BatchJob, JobState};
use crate::command::Names;
use crate::scheduler::common::{self, given, question, utc_time};
use crate::scheduler::{Question, Record, Selection};

pub(super) fn recorded_jobs(selection: &Selection) -> Vec<Question<Vec<Record>>> {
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
pub(super) fn scripts_only(records: &[Record]) -> Option<Question<Vec<Record>>> {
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
