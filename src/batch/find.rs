//! Finds jobs: in the queue while it knows them, and in accounting afterwards.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{anyhow, bail};
use jiff::{SignedDuration, Timestamp};

use super::client::{Client, LIMIT};
use super::{files, notes, own_uid};
use crate::case::{BatchJob, JobState, Partition, TaskGroup, WaitKind, ranges};
use crate::scheduler::{Batch, JobId, OWN_JOB_NAME, Record, Selection};

/// How long accounting is waited for when it can only add to what the queue has said.
const BRIEF_LIMIT: Duration = Duration::from_secs(3);
/// A site's failures of a month are many.
const LONG_LIMIT: Duration = Duration::from_secs(300);
/// How far back a user's jobs are listed.
const RECENT_DAYS: i64 = 7;
/// The pauses in which a job that has just ended may get its final state.
const CLEAN_UP_PAUSES_MS: [u64; 4] = [200, 400, 800, 1600];

/// One job, with all that its scheduler says of it.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    /// As it was asked for.
    pub(crate) id: JobId,
    /// The record to diagnose. For an array, that of the task that tells most.
    pub(super) record: Record,
    /// Whether some part of it has yet to end.
    pub(super) unfinished: bool,
    /// A record that is running, else one that is pending, or else `record`.
    pub(super) busiest: Record,
    /// The script, if the scheduler gave it.
    pub(super) script: Option<String>,
    /// The output files of all the tasks of an array.
    pub(super) all_output_files: Vec<String>,
}

impl Found {
    /// Joins the records of one job.
    pub(super) fn new(id: &JobId, mut records: Vec<Record>) -> Option<Self> {
        let unfinished = records.iter().any(|it| !it.job.state.has_ended());
        records.sort_by_key(|it| {
            (
                telling_rank(&it.job),
                it.component,
                it.tasks.first().copied(),
            )
        });
        let mut record = match records.iter().find(|it| it.component == Some(0)) {
            Some(first) => with_components(first, &records),
            None => records.first()?.clone(),
        };
        if id.id == record.whole_id {
            record.job.array = task_groups(&records);
        }
        record.job.foreign = record.uid.is_some_and(|uid| uid != own_uid());
        let running = records.iter().find(|it| it.job.state == JobState::Running);
        let busiest = running.or(records.iter().find(|it| !it.job.state.has_ended()));
        let busiest = busiest.filter(|it| it.component.is_none());
        Some(Self {
            id: id.clone(),
            busiest: busiest.unwrap_or(&record).clone(),
            record,
            unfinished,
            script: None,
            all_output_files: Vec::new(),
        })
    }

    pub(crate) fn record(&self) -> &Record {
        &self.record
    }

    pub(crate) fn job(&self) -> &BatchJob {
        &self.record.job
    }

    /// The job or, of an array, the task that is running or is next to run.
    pub(crate) fn at_work(&self) -> BatchJob {
        let mut job = match self.busiest.job.id == self.job().id {
            true => self.job().clone(),
            false => self.busiest.job.clone(),
        };
        job.array.clone_from(&self.job().array);
        job
    }

    /// Whether the job, or some task of its array, is still pending or running.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.unfinished
    }

    /// The job's script and output, which nothing of ours may replace.
    pub(crate) fn files(&self) -> impl Iterator<Item = &String> {
        let script = self.job().script.iter().flat_map(|script| &script.path);
        script
            .chain(&self.job().output_files)
            .chain(&self.all_output_files)
    }
}

/// Which task stands for an array: one that failed, else one that has yet to end.
fn telling_rank(job: &BatchJob) -> u8 {
    match job.state {
        JobState::Cancelled if job.started.is_none() => 5,
        JobState::Cancelled => 1,
        _ if job.failed() => 0,
        JobState::Running | JobState::Suspended => 2,
        JobState::Pending => 3,
        _ => 4,
    }
}

/// The first component has the script and the output. The others add nodes, and may be what waits.
fn with_components(first: &Record, all: &[Record]) -> Record {
    let has_own_reason = |it: &&Record| {
        let kind = it.job.wait.as_ref().map(|wait| wait.kind);
        kind.is_some_and(|kind| kind != WaitKind::Scheduling)
    };
    let mut record = first.clone();
    let hosts = all
        .iter()
        .flat_map(|it| ranges::expand_hosts(&it.job.hosts));
    record.job.hosts = ranges::fold_hosts(hosts);
    match all.iter().find(has_own_reason) {
        Some(waiting) => {
            let (job, other) = (&mut record.job, waiting.job.clone());
            (job.wait, job.reason, job.partition) = (other.wait, other.reason, other.partition);
            (job.node_count, job.time_limit_minutes) = (other.node_count, other.time_limit_minutes);
            record.requested_hosts.clone_from(&waiting.requested_hosts);
        }
        None => record.job.node_count = all.iter().map(|it| it.job.node_count).sum(),
    }
    record
}

fn task_groups(records: &[Record]) -> Vec<TaskGroup> {
    let mut by_state: BTreeMap<JobState, Vec<u32>> = BTreeMap::new();
    for record in records.iter().filter(|it| !it.tasks.is_empty()) {
        by_state
            .entry(record.job.state)
            .or_default()
            .extend(&record.tasks);
    }
    let groups = by_state.into_iter().map(|(state, tasks)| TaskGroup {
        state,
        count: tasks.len(),
        indices: ranges::fold_numbers(tasks),
    });
    groups.collect()
}

/// The queue's records, and those of accounting for the jobs and tasks that the queue has forgotten.
pub(super) fn merge(mut queued: Vec<Record>, recorded: Vec<Record>) -> Vec<Record> {
    let key = |record: &Record| (record.job.id.clone(), record.component);
    let positions: BTreeMap<_, _> = queued
        .iter()
        .enumerate()
        .map(|(at, it)| (key(it), at))
        .collect();
    let known: HashSet<_> = queued.iter().map(|it| it.whole_id.clone()).collect();
    for record in recorded {
        let is_part = !record.tasks.is_empty() || record.component.is_some();
        match positions.get(&key(&record)) {
            Some(&at) => queued[at].add_recorded(&record),
            // Accounting lags, so of a job in the queue only its ended tasks count.
            None if known.contains(&record.whole_id)
                && !(is_part && record.job.state.has_ended()) => {}
            None => queued.push(record),
        }
    }
    queued
}

impl Client {
    /// A job as it is now, with its script and the names of its files.
    pub(crate) async fn find(&self, id: &JobId) -> anyhow::Result<Found> {
        self.find_submitted(id, None).await
    }

    /// As `find`, for a job of which `told` has what was seen as it was submitted.
    pub(super) async fn find_submitted(
        &self,
        id: &JobId,
        told: Option<&Record>,
    ) -> anyhow::Result<Found> {
        let mut queued = self.queued(id).await;
        let is_completing = |records: &Vec<Record>| records.iter().all(|it| it.completing);
        for pause in CLEAN_UP_PAUSES_MS {
            if !queued
                .as_ref()
                .is_ok_and(|it| !it.is_empty() && is_completing(it))
            {
                break;
            }
            tokio::time::sleep(Duration::from_millis(pause)).await;
            queued = self.queued(id).await;
        }
        let (queued, silence) = match queued {
            Ok(records) => (records, None),
            Err(failure) => (Vec::new(), Some(self.of_queue(&failure))),
        };
        // A later component has a number of its own, and neither script nor output.
        if let [later] = &queued[..]
            && later.component.is_some()
            && later.whole_id != id.id
        {
            return Box::pin(self.find(&later.whole())).await;
        }
        let limit = if queued.is_empty() {
            LIMIT
        } else {
            BRIEF_LIMIT
        };
        let recorded = match told {
            Some(_) if !queued.is_empty() => Ok(Vec::new()),
            _ => self.recorded(&Selection::Job(id.clone()), limit).await,
        };
        let unrecorded = recorded.as_ref().err().map(|it| it.of_accounting());
        let mut records = merge(queued, recorded.unwrap_or_default());
        if let Some(access) = &self.batch.access {
            records = self.refine(records, access.checks).await;
            notes::apply(self.batch, id, told, &mut records, silence.is_none());
        }
        let Some(mut found) = Found::new(id, records.clone()) else {
            bail!(self.not_found(id, silence, unrecorded));
        };
        let job = &mut found.record.job;
        if let Some(told) = told {
            job.submit_line.clone_from(&told.job.submit_line);
        }
        if let Some(silence) = silence {
            job.gaps
                .push(format!("{silence}, so this is what accounting last heard."));
        } else if !found.record.queued && !job.state.has_ended() {
            job.gaps.push(
                "The controller does not know the job, so its state may be out of date.".into(),
            );
        }
        if let Some(unrecorded) =
            unrecorded.filter(|_| !job.array.is_empty() && self.batch.access.is_none())
        {
            job.gaps.push(format!(
                "Tasks that the controller has forgotten are not counted: {unrecorded}."
            ));
        }
        if let Some(access) = self.batch.access.as_ref().filter(|_| !job.foreign) {
            (access.search_files)(&mut found.record);
        }
        let partition = self.partition(&found.record).await;
        found.script = self.script(&found.record).await;
        self.complete(&mut found, &records, partition);
        Ok(found)
    }

    /// Adds what the file system knows, and the state of the partition.
    pub(super) fn complete(
        &self,
        found: &mut Found,
        records: &[Record],
        partition: Option<Partition>,
    ) {
        let record = &mut found.record;
        if let Some(wait) = &mut record.job.wait {
            wait.partition = partition;
        }
        if record.completing {
            let gap =
                "The job is still being cleaned up, so its state and its output may not be final.";
            record.job.gaps.push(gap.into());
        }
        files::add_files(self, record, found.script.clone());
        let script = record
            .job
            .script
            .as_ref()
            .map(|script| script.text.as_str());
        let tasks = records.iter().filter(|it| !it.tasks.is_empty());
        found.all_output_files = tasks
            .flat_map(|it| (self.batch.output_files)(it, script))
            .collect();
    }

    fn not_found(&self, id: &JobId, silence: Option<String>, unrecorded: Option<String>) -> String {
        let Batch { title, forgets, .. } = self.batch;
        let what = match (silence, unrecorded) {
            (None, None) if !self.batch.accounting_lag.is_zero() => format!(
                "{title} knows no job {id}, in the queue or in accounting, which hears of a job some \
                 seconds after its end"
            ),
            (None, None) => format!(
                "{title} knows no job {id}, in the queue or in accounting. \
                 Some sites hide other users' jobs"
            ),
            (None, Some(unrecorded)) => format!(
                "{title}'s controller knows no job {id}: it forgets a job {forgets}, and {unrecorded}"
            ),
            (Some(silence), None) => format!("{silence}, and accounting knows no job {id}"),
            (Some(silence), Some(unrecorded)) => format!("{silence}, and {unrecorded}"),
        };
        format!("{what}. `mpi-doctor explain FILE` reads a job's output")
    }

    /// The nodes that a pending job may get, if its reason may lie there.
    pub(super) async fn partition(&self, record: &Record) -> Option<Partition> {
        use WaitKind::*;
        let kind = record.job.wait.as_ref()?.kind;
        let of_nodes = [Scheduling, Priority, Resources, NodesUnavailable];
        if !of_nodes.contains(&kind) && ![PartitionTimeLimit, PartitionLimit].contains(&kind) {
            return None;
        }
        let question = record.queued.then(|| (self.batch.partition)(record))??;
        self.ask(question, LIMIT).await.ok()?
    }

    async fn script(&self, record: &Record) -> Option<String> {
        if record.interactive || record.script.is_some() {
            return record.script.clone();
        }
        self.ask((self.batch.script)(record)?, LIMIT).await.ok()?
    }

    /// The user's recent jobs, the latest first. There is at least one.
    pub(crate) async fn own_jobs(&self) -> anyhow::Result<Vec<Found>> {
        let uid = own_uid();
        let queued = self.ask((self.batch.queued_jobs)(uid, None), LIMIT).await;
        let since = Timestamp::now() - SignedDuration::from_hours(24 * RECENT_DAYS);
        let recorded = self
            .recorded(&Selection::OfUser { uid, since }, LIMIT)
            .await;
        let silence = queued.as_ref().err().map(|it| self.of_queue(it));
        let unrecorded = recorded.as_ref().err().map(|it| it.of_accounting());
        let mut by_job: BTreeMap<String, Vec<Record>> = BTreeMap::new();
        for record in merge(queued.unwrap_or_default(), recorded.unwrap_or_default()) {
            by_job
                .entry(record.whole_id.clone())
                .or_default()
                .push(record);
        }
        let jobs = by_job
            .into_values()
            .filter_map(|records| Found::new(&records.first()?.whole(), records));
        let mut jobs: Vec<_> = jobs.filter(|it| it.job().name != OWN_JOB_NAME).collect();
        jobs.sort_by_cached_key(|it| {
            Reverse((it.job().submitted.clone(), it.id.id.len(), it.id.id.clone()))
        });
        if jobs.is_empty() {
            let queue = silence.unwrap_or("you have no job in the queue".into());
            let past = unrecorded.unwrap_or(format!(
                "accounting has none of yours from the last {RECENT_DAYS} days"
            ));
            bail!("{queue}, and {past}");
        }
        Ok(jobs)
    }

    /// Everyone's jobs that failed in a span of time, in one question. See [`files::add_files`].
    pub(crate) async fn failed_jobs(
        &self,
        since: Timestamp,
        until: Timestamp,
    ) -> anyhow::Result<Vec<Record>> {
        let recorded = self
            .recorded(&Selection::Failed { since, until }, LONG_LIMIT)
            .await;
        let mut records = recorded.map_err(|failure| {
            anyhow!(
                "{}. `mpi-doctor triage FOLDER` reads the jobs' output files",
                failure.of_accounting()
            )
        })?;
        records.retain(|it| it.job.name != OWN_JOB_NAME && it.component.unwrap_or(0) == 0);
        for record in &mut records {
            record.job.foreign = record.uid != Some(own_uid());
        }
        Ok(records)
    }
}
