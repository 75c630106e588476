//! Follows a job through the queue to its end.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use super::client::{Client, LIMIT};
use super::find::{Found, merge};
use super::pace::Pace;
use crate::case::{JobState, Output, WaitKind};
use crate::log::{Collector, Watchlist};
use crate::scheduler::{Record, Selection};

/// How often the output files are looked at.
const TICK: Duration = Duration::from_millis(250);
/// A node that fails may keep a job in its clean-up for hours.
const LONGEST_CLEAN_UP: Duration = Duration::from_secs(90);
/// A controller that is restarted is back sooner.
const LONGEST_SILENCE: Duration = Duration::from_secs(900);
/// The most bytes of output to show from one look.
const MOST_BYTES: u64 = 4 << 20;

/// A job that is being followed.
pub(crate) struct Follower<'a> {
    client: &'a Client,
    found: &'a mut Found,
    /// Every record seen, since the queue forgets the first tasks of a long array.
    records: Vec<Record>,
    began: Instant,
    pace: Pace,
    tail: Tail,
    /// Whether the partition may be asked about once more.
    may_ask_partition: bool,
    completing_since: Option<Instant>,
    silent_since: Option<Instant>,
    forgotten_since: Option<Instant>,
    /// Whether nothing more can be learnt.
    lost: bool,
}

impl<'a> Follower<'a> {
    /// Keeps `found` up to date. With a watchlist, the job's output is read as it comes.
    pub(crate) fn new(
        client: &'a Client,
        found: &'a mut Found,
        watchlist: Option<Watchlist>,
    ) -> Self {
        let mut follower = Self {
            client,
            records: vec![found.record.clone()],
            found,
            began: Instant::now(),
            pace: Pace::default(),
            tail: Tail {
                watchlist,
                ..Tail::default()
            },
            may_ask_partition: true,
            completing_since: None,
            silent_since: None,
            forgotten_since: None,
            lost: false,
        };
        follower.note_answer();
        follower
    }

    pub(crate) fn found(&self) -> &Found {
        self.found
    }

    /// What the job has written while it was followed.
    pub(crate) fn output(&self) -> Output {
        let collector = self.tail.collector.as_ref();
        collector.map(Collector::snapshot).unwrap_or_default()
    }

    pub(crate) fn is_over(&self) -> bool {
        let cleaning_up = self
            .completing_since
            .is_some_and(|it| it.elapsed() < LONGEST_CLEAN_UP);
        self.lost || !(self.found.unfinished || cleaning_up)
    }

    /// Waits until the controller has been asked again, or the output has changed. It may be dropped.
    pub(crate) async fn next(&mut self) {
        loop {
            tokio::time::sleep(TICK).await;
            let changed = self.tail.look(self.is_running());
            if changed {
                self.pace.output_changed(self.began.elapsed());
            }
            if self.pace.is_due(self.began.elapsed()) {
                self.ask().await;
                return self.note_answer();
            }
            if changed {
                return;
            }
        }
    }

    fn is_running(&self) -> bool {
        self.found.busiest.job.state == JobState::Running || self.completing_since.is_some()
    }

    fn note_answer(&mut self) {
        let completing = self.records.iter().any(|it| it.completing);
        let since = self.completing_since.unwrap_or_else(Instant::now);
        self.completing_since = completing.then_some(since);
        self.pace.answered(self.began.elapsed(), self.is_running());
        let files =
            (self.client.batch.output_files)(&self.found.busiest, self.found.script.as_deref());
        self.tail.watch(files, self.is_running());
    }

    /// Whether accounting has yet to hear of the end of a job that has left the queue.
    fn accounting_lags(&mut self, recorded: &[Record]) -> bool {
        let is_recorded = |seen: &Record| {
            let is_it = |it: &Record| it.job.id == seen.job.id && it.is_same_job(seen);
            seen.job.state.has_ended() || recorded.iter().any(is_it)
        };
        let since = self.forgotten_since.get_or_insert_with(Instant::now);
        since.elapsed() < self.client.batch.accounting_lag && !self.records.iter().all(is_recorded)
    }

    async fn ask(&mut self) {
        let queued = match self.client.queued(&self.found.id).await {
            Ok(queued) => queued,
            Err(failure) => {
                let silent_since = self.silent_since.get_or_insert_with(Instant::now);
                self.lost = silent_since.elapsed() > LONGEST_SILENCE;
                let gap = format!(
                    "{}, so this is what it last said.",
                    self.client.of_queue(&failure)
                );
                let gaps = &mut self.found.record.job.gaps;
                return gaps.extend((!gaps.contains(&gap)).then_some(gap));
            }
        };
        self.silent_since = None;
        let forgotten = queued.is_empty();
        let mut records = queued;
        if forgotten {
            let job = Selection::Job(self.found.id.clone());
            records = self.client.recorded(&job, LIMIT).await.unwrap_or_default();
            records.retain(|it| it.job.state.has_ended());
            if self.accounting_lags(&records) {
                return;
            }
        }
        if self.client.batch.access.is_some() {
            let earlier = &self.found.record;
            records.iter_mut().for_each(|it| it.add_earlier(earlier));
        }
        let mut earlier = self.records.clone();
        for record in &mut earlier {
            record.completing = false;
            if forgotten && !record.job.state.has_ended() && records.is_empty() {
                (record.job.state, record.job.wait, record.job.reason) =
                    (JobState::Unknown, None, None);
                let gap = "The controller forgot the job before it was asked how the job ended.";
                record.job.gaps = vec![gap.into()];
            }
        }
        let records = merge(records, earlier);
        let Some(mut found) = Found::new(&self.found.id, records.clone()) else {
            return;
        };
        let mut partition = self
            .found
            .job()
            .wait
            .clone()
            .and_then(|wait| wait.partition);
        let kind = |found: &Found| found.job().wait.as_ref().map(|wait| wait.kind);
        // Nodes may have gone out of service since, and a busy queue's reason changes all the time.
        let blames_nodes = matches!(
            kind(&found),
            Some(WaitKind::NodesUnavailable | WaitKind::PartitionLimit)
        );
        if self.may_ask_partition
            && kind(&found) != kind(self.found)
            && (blames_nodes || partition.is_none())
        {
            let asked = self.client.partition(&found.record).await;
            self.may_ask_partition = asked.is_none();
            partition = asked.or(partition);
        }
        found.script = self.found.script.take();
        found.record.job.submit_line = self.found.job().submit_line.clone();
        self.client.complete(&mut found, &[], partition);
        found.all_output_files = std::mem::take(&mut self.found.all_output_files);
        (*self.found, self.records) = (found, records);
    }
}

/// The output files of a job, as they grow.
#[derive(Default)]
struct Tail {
    files: Vec<Watched>,
    watchlist: Option<Watchlist>,
    collector: Option<Collector>,
}

struct Watched {
    path: String,
    /// Its size and the time of its last change.
    stamp: Option<(u64, i64, i64)>,
    shown_bytes: u64,
}

fn stamp(path: &str) -> Option<(u64, i64, i64)> {
    let about = std::fs::metadata(path).ok().filter(|it| it.is_file())?;
    Some((about.len(), about.mtime(), about.mtime_nsec()))
}

impl Tail {
    fn watch(&mut self, paths: Vec<String>, running: bool) {
        if !self.files.iter().map(|file| &file.path).eq(&paths) {
            let watchlist = self.watchlist.clone();
            self.collector = watchlist.map(|watchlist| Collector::new(paths.clone(), watchlist));
            let watched = paths.into_iter().map(|path| Watched {
                stamp: stamp(&path),
                path,
                shown_bytes: 0,
            });
            self.files = watched.collect();
        }
        if running {
            self.read();
        }
    }

    /// Whether a file has changed. Until the job runs, what it holds is not the job's.
    fn look(&mut self, running: bool) -> bool {
        let mut changed = false;
        for file in &mut self.files {
            let now = stamp(&file.path);
            changed |= std::mem::replace(&mut file.stamp, now) != now;
        }
        if running && changed {
            self.read();
        }
        changed
    }

    fn read(&mut self) {
        let Some(collector) = &mut self.collector else {
            return;
        };
        for (source, file) in self.files.iter_mut().enumerate() {
            let Some((size, ..)) = file.stamp.filter(|(size, ..)| *size != file.shown_bytes) else {
                continue;
            };
            let start = file
                .shown_bytes
                .clamp(size.saturating_sub(MOST_BYTES), size);
            let mut bytes = Vec::new();
            let read = File::open(&file.path).and_then(|mut opened| {
                opened.seek(SeekFrom::Start(start))?;
                opened.take(size - start).read_to_end(&mut bytes)
            });
            file.shown_bytes = start + read.unwrap_or(0) as u64;
            collector.feed(source, &bytes);
        }
    }
}
