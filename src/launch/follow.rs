//! The state of a running command: takes in its streams and events, and records what they show.

use std::time::Instant;

use super::attempt::Attempt;
use super::events::{Event, EventFilter, Kind, Message};
use super::output::{Destination, STDERR};
use super::queue::Queue;
use super::ranks::Ranks;
use super::{Answers, Launch, Launched, Mode};
use crate::case::{Ending, Node, Output, RankGroup, RankState, Run};
use crate::command::{self, Plan};
use crate::log::Collector;

/// The stream that carries only events.
pub(super) const EVENTS: usize = 2;
/// A script may make any number of launches. Of those that are over, this many are remembered.
const MOST_ATTEMPTS: usize = 64;

/// A launch as it stands.
pub(crate) struct Snapshot {
    pub(crate) queued: bool,
    pub(crate) ranks: Vec<RankGroup>,
    pub(crate) output: Output,
}

pub(super) struct Follower<'a> {
    launch: &'a Launch<'a>,
    token: String,
    filters: [EventFilter; 3],
    collector: Collector,
    destination: Destination<'a>,
    /// The command itself, and then each launch that it makes.
    pub(super) attempts: Vec<Attempt>,
    pub(super) queue: Queue,
    answers: Answers,
    started: Instant,
}

impl<'a> Follower<'a> {
    pub(super) fn new(
        launch: &'a Launch,
        token: &str,
        pid: i32,
        unwatched: Option<String>,
    ) -> Self {
        let mut queue = Queue::default();
        queue.expect(launch.plan);
        let mut attempt = Attempt::new(token, 0, pid);
        attempt.describe(launch.plan.clone(), unwatched);
        let sources = vec!["stdout".into(), "stderr".into()];
        Self {
            launch,
            token: token.into(),
            filters: std::array::from_fn(|_| EventFilter::new(token)),
            collector: Collector::new(sources, launch.watchlist.clone()),
            destination: Destination {
                terminal: launch.terminal,
                transcript: launch.transcript,
                error: None,
            },
            attempts: vec![attempt],
            queue,
            answers: Answers::default(),
            started: Instant::now(),
        }
    }

    /// Takes the next bytes of standard output, standard error or the event pipe.
    pub(super) fn take(&mut self, stream: usize, bytes: &[u8]) {
        let mut events = Vec::new();
        let text = self.filters[stream].split(bytes, &mut events);
        if stream == STDERR
            && self
                .attempts
                .last()
                .is_some_and(|it| it.ranks.seen.is_empty())
        {
            self.queue.read(&text);
        }
        self.record(stream, &text);
        events.into_iter().for_each(|event| self.note(event));
    }

    fn record(&mut self, stream: usize, text: &[u8]) {
        if stream == EVENTS || text.is_empty() {
            return;
        }
        self.destination.write(stream, text);
        // What a job says of being ended is no evidence.
        if self.attempts.iter().all(|attempt| attempt.ending.is_none()) {
            self.collector.feed(stream, text);
        }
        if self.launch.mode.is_users() {
            self.attempts.iter_mut().for_each(Attempt::wrote_output);
        }
    }

    fn attempt(&mut self, id: i32) -> &mut Attempt {
        if let Some(position) = self.attempts.iter().rposition(|attempt| attempt.id == id) {
            return &mut self.attempts[position];
        }
        if self.attempts.len() >= 2 * MOST_ATTEMPTS {
            let (shown, mut age) = (self.subject().id, self.attempts.len());
            self.attempts.retain(|attempt| {
                age -= 1;
                age < MOST_ATTEMPTS || [0, shown].contains(&attempt.id) || attempt.launcher_runs()
            });
        }
        let position = self.attempts.len();
        self.attempts.push(Attempt::new(&self.token, id, id));
        &mut self.attempts[position]
    }

    fn note(&mut self, event: Event) {
        self.queue.leave();
        let Kind::Message(message) = event.kind else {
            let attempt = self.attempt(event.launch);
            let is_end = matches!(event.kind, Kind::Exit(_));
            if attempt.ending.is_none() {
                attempt.ranks.note(event);
                attempt.progressed();
            } else if let Some(rank) = event.rank.filter(|_| is_end) {
                attempt.ranks.seen.entry(rank).or_default().gone = true;
            }
            return;
        };
        self.attempt(0).progressed();
        match *message {
            // Under the name that the launcher knows it by.
            Message::Node(node) => self.attempt(event.launch).nodes.push(Node {
                host: event.host,
                ..*node
            }),
            Message::Samples(samples) => {
                self.answers.hosts.push(event.host);
                self.answers.samples.extend(samples);
            }
            Message::Container(words, settings) => {
                self.attempt(event.launch).ranks.observed.container = Some((words, settings));
            }
            Message::Running(plan) => self.answers.launch = Some(*plan),
            Message::Launch(plan, unwatched, files) => {
                self.queue.expect(&plan);
                self.attempt(event.launch).files = files;
                self.attempt(event.launch).describe(*plan, unwatched);
            }
        }
    }

    /// The attempt that the report is about: one that was stuck or went wrong, or else the last.
    pub(super) fn subject(&self) -> &Attempt {
        let all = || self.attempts.iter();
        let stuck = all().find(|it| it.told || it.ending.is_some_and(|it| it != Ending::Cancelled));
        let stuck = stuck.or_else(|| all().find(|attempt| attempt.ranks.went_wrong()));
        stuck.unwrap_or(&self.attempts[self.attempts.len() - 1])
    }

    /// Reads the subject's output files, once. What a job says of being ended is no evidence, so
    /// this comes before that.
    pub(super) fn read_files(&mut self) {
        let queued_as = self.queue.job_id.clone();
        let attempt = self.attempt(self.subject().id);
        let job_id = attempt.ranks.job_id.clone().or(queued_as);
        std::mem::take(&mut attempt.files).read(job_id, &mut self.collector);
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot {
            queued: self.queue.is_waiting(),
            ranks: self.subject().ranks.groups(),
            output: self.collector.snapshot(),
        }
    }

    /// All that was seen so far of a job that has stalled.
    pub(super) fn stalled(&self) -> Launched {
        let run = Run {
            ending: Ending::Hung,
            still_running: true,
            ..Run::default()
        };
        self.launched(run, self.collector.snapshot())
    }

    /// All that was seen of a job whose launcher is about to end.
    pub(super) fn so_far(&self) -> Launched {
        self.launched(Run::default(), self.collector.snapshot())
    }

    /// Completes `run`, which says how the command ended.
    pub(super) fn finish(mut self, mut run: Run) -> Launched {
        for stream in 0..EVENTS {
            let remainder = self.filters[stream].remainder();
            self.record(stream, &remainder);
        }
        self.read_files();
        self.queue.leave();
        let left_running = self.subject().id != 0 && self.subject().launcher_runs();
        if left_running && !self.subject().ranks.all_ready() {
            let id = self.subject().id;
            self.attempt(id).ranks.unwatched =
                Some("the script ended while its launch went on".into());
        }
        if let Some(ending) = self.subject().ending {
            run = Run {
                ending,
                ..Run::default()
            };
        }
        let mut launched = self.launched(run, Output::default());
        launched.output = self.collector.finish();
        let error = self.destination.error;
        launched.output_error = error.map(|error| error.to_string());
        launched.answers = self.answers;
        launched
    }

    fn launched(&self, mut run: Run, output: Output) -> Launched {
        let attempt = self.subject();
        let ranks = &attempt.ranks;
        run.unwatched = ranks.unwatched.clone();
        if run.unwatched.is_none() && self.launch.stand_in.is_none() && self.launch.mode.is_users()
        {
            run.unwatched = silence_proves_nothing(&attempt.plan, ranks);
        }
        run.ranks = Vec::from_iter(
            ranks
                .groups()
                .into_iter()
                .filter(|_| run.unwatched.is_none()),
        );
        match attempt.inspection.as_ref().map(|it| it.stacks()) {
            Some(Ok(stacks)) => run.stacks = stacks,
            other => run.no_stacks = other.and_then(Result::err),
        }
        run.seconds = self.started.elapsed().as_secs_f64();
        run.queued_seconds = self.queue.spent.as_secs_f64();
        run.job_id = ranks.job_id.clone().or(self.queue.job_id.clone());
        run.waits_from_start = attempt.waits_from_start();
        run.init_only = self.launch.mode != Mode::Watch;
        run.built_in = self.launch.stand_in.is_some();
        Launched {
            run,
            output,
            observed: ranks.observed.clone(),
            nodes: attempt.nodes.clone(),
            inner: (attempt.id != 0).then(|| attempt.plan.clone()),
            ..Launched::default()
        }
    }
}

/// Why a launch in which no call of MPI_Init was seen may have made one all the same.
fn silence_proves_nothing(plan: &Plan, ranks: &Ranks) -> Option<String> {
    let program = plan.invocation.program_path.as_deref()?;
    let launched = plan.has_known_launcher();
    let would_show = || {
        crate::probe::linkage(program.as_ref()).imports_init
            || (launched && command::is_python(program))
    };
    let never_started = launched && !ranks.any_reached(RankState::Started);
    // Julia and ctypes look MPI_Init up in the library itself, past the shim.
    (!ranks.any_reached(RankState::InInit) && !never_started && !would_show())
        .then(|| Run::NO_INIT_SEEN.into())
}
