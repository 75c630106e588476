//! Waits on a launch: its streams, its end, the clock and the user.

use std::os::unix::process::ExitStatusExt;
use std::pin::Pin;
use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::Signal;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::attempt::{Attempt, Need};
use super::follow::Follower;
use super::inspection::{self, Inspection};
use super::keyboard::Loan;
use super::output_files::OutputFiles;
use super::stall::Policy;
use super::start::{self, Started};
use super::{Launch, Launched, Mode, News, Terminal, signals, sys, tree};
use crate::case::{Ending, Run};

const SNAPSHOT_EVERY: Duration = Duration::from_millis(100);
const JUDGE_EVERY: Duration = Duration::from_millis(500);

/// Gives an attempt's id, and what was seen of it.
type Inspecting = Pin<Box<dyn Future<Output = (i32, Inspection)>>>;

struct Watcher<'a> {
    launch: &'a Launch<'a>,
    job: Started,
    follower: Follower<'a>,
    tell: &'a dyn Fn(News),
    policy: Policy,
    /// A look at an attempt's processes that is under way.
    inspection: Option<Inspecting>,
    /// Whether the user's Ctrl-C is to follow that look.
    interrupting: bool,
    endings: JoinSet<()>,
    /// Whether the last news was of a stall.
    stalled: bool,
    loan: Option<Loan>,
}

/// Makes a launch, and follows it to its end. An error means that nothing was started.
///
/// The user's run is ended only as [`super::stall`] allows, and nothing that it leaves is touched.
pub(crate) async fn run(
    launch: &Launch<'_>,
    cancel: &CancellationToken,
    tell: &dyn Fn(News),
) -> anyhow::Result<Launched> {
    let mut child_changed = signal(SignalKind::child()).context("cannot watch child processes")?;
    let files = OutputFiles::before(launch.plan);
    let mut job = start::start(launch)?;
    let unwatched = job.unwatched.take();
    let mut watcher = Watcher {
        launch,
        follower: Follower::new(launch, &job.token, job.pid(), unwatched),
        job,
        tell,
        policy: Policy {
            mode: launch.mode,
            timeout: launch.timeout,
            asked_to_end: false,
        },
        inspection: None,
        interrupting: false,
        endings: JoinSet::new(),
        stalled: false,
        loan: None,
    };
    watcher.follower.attempts[0].files = files;
    let next = |pause| Some(Instant::now() + pause);
    let shows = launch.terminal == Terminal::Tui;
    let (mut judge_at, mut show_at) = (next(JUDGE_EVERY), shows.then(Instant::now));
    let mut cancelled = false;
    let status = loop {
        let Watcher {
            job,
            follower,
            inspection,
            ..
        } = &mut watcher;
        tokio::select! {
            () = cancel.cancelled(), if !cancelled => {
                cancelled = true;
                watcher.cancel();
            }
            _ = child_changed.recv() => match job.child.try_wait() {
                Ok(None) => watcher.lend_terminal(),
                ended => break ended.ok().flatten(),
            },
            Some(id) = async { job.hold.as_mut()?.job_is_over().await } => watcher.keep_nodes(id),
            () = job.streams.pump(follower) => {
                show_at = show_at.or(next(SNAPSHOT_EVERY)).filter(|_| shows);
                judge_at = judge_at.or(next(JUDGE_EVERY));
                watcher.tell_if_resumed();
            }
            Some((id, found)) = async { Some(inspection.as_mut()?.await) } => watcher.inspected(id, found),
            Some(()) = async { sleep_until(show_at?).await; Some(()) } => {
                tell(News::Snapshot(follower.snapshot()));
                show_at = None;
            }
            Some(()) = async { sleep_until(judge_at?).await; Some(()) } => {
                judge_at = next(JUDGE_EVERY).filter(|_| watcher.judge());
            }
        }
    };
    let run = Run {
        exit_code: status.and_then(|status| status.code()),
        signal: status.and_then(|status| status.signal()),
        ..Run::default()
    };
    Ok(Launched {
        status,
        ..watcher.finish(run, cancel).await
    })
}

impl Watcher<'_> {
    /// Lets one step of time pass. Gives whether anything is left to time.
    ///
    /// Steps are counted and not the clock, so that a suspended job or a slow reader is no stall.
    fn judge(&mut self) -> bool {
        let mut any = self.inspection.is_some();
        let queued = self.follower.queue.is_waiting();
        for position in 0..self.follower.attempts.len() {
            let attempt = &mut self.follower.attempts[position];
            if self.inspection.is_some() || !attempt.needs_judging(self.launch.mode) {
                continue;
            }
            any = true;
            match attempt.judge(JUDGE_EVERY, queued, self.policy) {
                Some(Need::Inspection) => self.inspect(position),
                Some(Need::Notice) => {
                    self.stalled = true;
                    (self.tell)(News::Stalled(self.follower.stalled().into()));
                }
                Some(Need::End) => self.end(position),
                None => {}
            }
        }
        self.tell_if_resumed();
        any
    }

    fn tell_if_resumed(&mut self) {
        if self.stalled && !self.follower.attempts.iter().any(|attempt| attempt.told) {
            self.stalled = false;
            (self.tell)(News::Resumed);
        }
    }

    fn inspect(&mut self, position: usize) {
        let attempt = &self.follower.attempts[position];
        let (id, look) = (attempt.id, inspection::inspect(attempt.question()));
        self.inspection = Some(Box::pin(async move { (id, look.await) }));
    }

    fn inspected(&mut self, id: i32, found: Inspection) {
        self.inspection = None;
        let attempt = self.follower.attempts.iter_mut().find(|it| it.id == id);
        if let Some(attempt) = attempt {
            attempt.inspected(found, self.interrupting);
        }
        if std::mem::take(&mut self.interrupting) {
            self.interrupt();
        }
    }

    fn end(&mut self, position: usize) {
        self.follower.read_files();
        let attempt = &self.follower.attempts[position];
        let roots = [attempt.roots(), self.job.own_processes()].concat();
        (self.tell)(News::Ending);
        self.endings.spawn(tree::end(roots, grace(attempt)));
    }

    /// The job is over, and its launcher waits before it gives the nodes back.
    fn keep_nodes(&mut self, job_id: String) {
        self.job.streams.drain(&mut self.follower);
        self.endings.abort_all();
        (self.inspection, self.follower.attempts[0].killed) = (None, true);
        let launched = Launched {
            held_job: Some(job_id),
            ..self.follower.so_far()
        };
        if let Some(hold) = self.job.hold.take() {
            (self.tell)(News::Over(launched.into(), hold));
        }
    }

    /// The user has asked for the end.
    fn cancel(&mut self) {
        let passed_on = signals::passed_on();
        // A job may be set up to outlive a hang-up.
        self.policy.asked_to_end = passed_on != Some(libc::SIGHUP);
        if !self.launch.mode.is_users() {
            self.follower.attempts[0].ending = Some(Ending::Cancelled);
            self.end(0);
        } else if passed_on.is_none() {
            let subject = self.follower.subject().id;
            let position = self
                .follower
                .attempts
                .iter()
                .position(|it| it.id == subject);
            self.inspect(position.unwrap_or_default());
            self.interrupting = true;
        } else if self.policy.asked_to_end {
            for attempt in self.follower.attempts.iter_mut().filter(|it| it.is_stuck()) {
                attempt.ending = Some(Ending::Hung);
            }
        }
    }

    /// Does what Ctrl-C on the job's own terminal would have done.
    fn interrupt(&mut self) {
        self.follower.read_files();
        let (subject, group) = (self.follower.subject().id, self.job.pid());
        for attempt in &mut self.follower.attempts {
            let ending = if attempt.is_stuck() {
                Ending::Hung
            } else {
                Ending::Cancelled
            };
            attempt.ending = attempt.ending.or((attempt.id == subject).then_some(ending));
        }
        tracing::debug!(group, "interrupting the job");
        sys::send(-group, libc::SIGINT);
        let plans = self.follower.attempts.iter().map(|attempt| &attempt.plan);
        let unsure = plans.filter(|plan| plan.launcher().needs_second_interrupt);
        let names: Vec<_> = unsure
            .map(|plan| plan.invocation.launcher.clone())
            .collect();
        self.endings.spawn(async move {
            // Signals that come closer together count as one.
            tokio::time::sleep(Duration::from_millis(if names.is_empty() {
                0
            } else {
                200
            }))
            .await;
            for process in tree::in_group(group).filter_map(tree::find) {
                if names.iter().any(|name| name.ends_with(&process.comm)) {
                    sys::send(process.pid, libc::SIGINT);
                }
            }
        });
    }

    /// A job that opens the terminal by itself is stopped until it is in the foreground.
    fn lend_terminal(&mut self) {
        let pid = Id::Pid(Pid::from_raw(self.job.pid()));
        let change = waitid(pid, WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG);
        if let Ok(WaitStatus::Stopped(_, Signal::SIGTTIN | Signal::SIGTTOU)) = change {
            self.loan = None;
            self.loan = Loan::to(self.job.pid());
        }
    }

    async fn finish(mut self, mut run: Run, cancel: &CancellationToken) -> Launched {
        if self.launch.mode.is_users() {
            signals::aim_at(0);
        }
        (self.inspection, self.loan) = (None, None);
        // A signal reaches the job first, which may end before we hear of it.
        tokio::task::yield_now().await;
        let Self {
            job,
            follower,
            endings,
            launch,
            ..
        } = &mut self;
        // A daemon or a rank may outlive the launcher by a moment, with its last words.
        let last_words = async {
            while job.streams.has_output() {
                job.streams.pump(follower).await;
            }
        };
        let _ = tokio::time::timeout(Duration::from_millis(300), last_words).await;
        job.streams.drain(follower);
        let left = job.own_processes();
        endings.spawn(tree::end(left, grace(follower.subject())));
        while !endings.is_empty() {
            tokio::select! {
                _ = endings.join_next() => {}
                () = job.streams.pump(follower) => {}
            }
        }
        let survived = launch.mode == Mode::Watch && run.exit_code == Some(0);
        if cancel.is_cancelled() && !(survived && follower.subject().ranks.all_ready()) {
            run.ending = Ending::Cancelled;
        }
        self.follower.finish(run)
    }
}

/// How long a launcher has to take its ranks with it.
fn grace(attempt: &Attempt) -> Duration {
    Duration::from_millis(if attempt.remote { 5000 } else { 1500 })
}
