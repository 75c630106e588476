//! Runs probes side by side, and gives up on one that is stuck in a system call.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit};

use super::liveness::{Activity, Liveness};
use super::{child, system};
use crate::case::Gap;

/// How long a thread may go without being run at all, as on a dead file server.
const STUCK: Duration = Duration::from_secs(4);
const LONGEST: Duration = child::LONGEST.saturating_mul(2);
const STACK_BYTES: usize = 512 << 10;

/// Starts probes, as many at once as this process's limits allow.
#[derive(Clone, Copy)]
pub(super) struct Pool {
    side_by_side: bool,
    threads: bool,
    /// Whether probes are left out.
    skips: bool,
}

/// A probe that has been started. Calling it gives its result, unless it got stuck or failed.
pub(super) type Task<T> = Box<dyn FnOnce(&mut Vec<Gap>) -> Option<T>>;

type Outcome<T> = (Option<T>, Vec<Gap>);

impl Pool {
    pub(super) fn new() -> Self {
        let limit = |resource| getrlimit(resource).map_or(u64::MAX, |(soft, _)| soft);
        let processes = limit(Resource::RLIMIT_NPROC);
        Self {
            side_by_side: limit(Resource::RLIMIT_NOFILE) >= 128
                && limit(Resource::RLIMIT_AS) >= 1 << 30,
            // Threads count as processes, and the children need them more.
            threads: processes > 4096 || processes > system::user_tasks().unwrap_or(0) + 64,
            skips: false,
        }
    }

    /// A pool that leaves its probes out if `skips`.
    pub(super) fn unless(self, skips: bool) -> Self {
        Self { skips, ..self }
    }

    pub(super) fn start<T: Send + 'static>(
        self,
        name: &'static str,
        probe: impl Fn(&mut Vec<Gap>) -> T + Copy + Send + 'static,
    ) -> Task<T> {
        if self.skips {
            return Box::new(|_| None);
        }
        let work = move || {
            let mut gaps = Vec::new();
            (Some(probe(&mut gaps)), gaps)
        };
        let (sender, result) = mpsc::channel();
        let thread = Arc::new(AtomicI32::new(0));
        let id = thread.clone();
        let body = move || {
            id.store(nix::unistd::gettid().as_raw(), Ordering::Relaxed);
            let _ = sender.send(work());
        };
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        let since = Instant::now();
        let wait = move || wait(name, &result, &thread, since);
        match self.threads && builder.spawn(body).is_ok() {
            true if self.side_by_side => Box::new(move |gaps| finished(wait())(gaps)),
            true => finished(wait()),
            false => finished(work()),
        }
    }
}

fn finished<T: 'static>((value, own): Outcome<T>) -> Task<T> {
    Box::new(|gaps| {
        gaps.extend(own);
        value
    })
}

fn wait<T>(
    name: &str,
    result: &Receiver<Outcome<T>>,
    thread: &AtomicI32,
    since: Instant,
) -> Outcome<T> {
    let mut liveness = Liveness::new(STUCK);
    loop {
        match result.recv_timeout(Duration::from_millis(250)) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Disconnected) => {
                return (None, vec![Gap::new(name, "the probe failed")]);
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        let seen = Activity::of_thread(thread.load(Ordering::Relaxed));
        if liveness.has_stopped(seen) || since.elapsed() > LONGEST {
            let gap = Gap::new(name, "the system gave no answer");
            return (None, vec![Gap { hung: true, ..gap }]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_probe_leaves_a_gap_and_spares_the_others() {
        let pool = Pool::new();
        let stuck = pool.start("stuck", |_| thread::sleep(Duration::from_secs(600)));
        let sound = pool.start("sound", |_| 7);
        let mut gaps = Vec::new();
        assert_eq!(stuck(&mut gaps), None);
        assert_eq!(sound(&mut gaps), Some(7));
        let gaps: Vec<_> = gaps
            .iter()
            .map(|gap| (gap.probe.as_str(), gap.hung))
            .collect();
        assert_eq!(gaps, [("stuck", true)]);
    }
}
