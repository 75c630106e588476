//! Tells a slow probe from a stuck one, by what /proc shows of its threads.

use std::time::{Duration, Instant};

use procfs::process::{Process, Task};

/// How long one wait for a disk or a file server may last.
const DISK: Duration = Duration::from_secs(10);
/// The most that one sample adds: on a node too busy to run this thread, the probe is starved too.
const LONGEST_STEP: Duration = Duration::from_millis(300);
/// How much longer a probe may be inactive where /proc does not tell sleep from work.
const UNSEEN_FACTOR: u32 = 8;

/// The state of some threads, summed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Activity {
    runnable: bool,
    awaits_disk: bool,
    /// Processor time used.
    ticks: u64,
    /// How often they have gone to sleep.
    sleeps: u64,
}

impl Activity {
    /// One of this process's threads. A wake-up counts as activity: it shows that the thread polls a child.
    pub(super) fn of_thread(thread: i32) -> Option<Self> {
        let one = Self::of_task(&Process::myself().ok()?.task_from_tid(thread).ok()?)?;
        Some(Self {
            ticks: one.ticks + one.sleeps,
            ..one
        })
    }

    /// A process, with its descendants down to `depth`.
    pub(super) fn of_process(pid: i32, depth: u8) -> Option<Self> {
        let tasks = Process::new(pid).ok()?.tasks().ok()?.flatten();
        let parts = tasks.flat_map(|task| {
            let children = task.children().unwrap_or_default().into_iter();
            let below = children.filter_map(move |child| {
                Self::of_process(child.cast_signed(), depth.checked_sub(1)?)
            });
            below.chain(Self::of_task(&task))
        });
        parts.reduce(|one, other| Self {
            runnable: one.runnable || other.runnable,
            awaits_disk: one.awaits_disk || other.awaits_disk,
            ticks: one.ticks + other.ticks,
            sleeps: one.sleeps + other.sleeps,
        })
    }

    fn of_task(task: &Task) -> Option<Self> {
        let stat = task.stat().ok()?;
        Some(Self {
            runnable: stat.state == 'R',
            awaits_disk: stat.state == 'D',
            ticks: stat.utime + stat.stime,
            sleeps: task.status().ok()?.voluntary_ctxt_switches?,
        })
    }
}

/// How long a probe has been inactive.
pub(super) struct Liveness {
    /// How long it may sleep.
    idle: Duration,
    last: Activity,
    looked: Instant,
    inactivity: Duration,
}

impl Liveness {
    pub(super) fn new(idle: Duration) -> Self {
        Self {
            idle,
            last: Activity::default(),
            looked: Instant::now(),
            inactivity: Duration::ZERO,
        }
    }

    pub(super) fn note_activity(&mut self) {
        (self.looked, self.inactivity) = (Instant::now(), Duration::ZERO);
    }

    pub(super) fn inactivity(&self) -> Duration {
        self.inactivity
    }

    /// Takes in what is seen now, and says whether the probe is stuck.
    pub(super) fn has_stopped(&mut self, seen: Option<Activity>) -> bool {
        self.inactivity += self.looked.elapsed().min(LONGEST_STEP);
        self.looked = Instant::now();
        let Some(now) = seen else {
            return self.inactivity() > self.idle * UNSEEN_FACTOR;
        };
        let last = std::mem::replace(&mut self.last, now);
        let new_disk_wait = (now.awaits_disk || last.awaits_disk) && now.sleeps != last.sleeps;
        if now.runnable || now.ticks != last.ticks || new_disk_wait {
            self.note_activity();
        }
        self.inactivity() > if now.awaits_disk { DISK } else { self.idle }
    }
}
