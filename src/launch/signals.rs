//! Signals go to the job as they would without mpi-doctor.
//!
//! The job has a process group of its own, so that it gets each signal once, and Ctrl-C only after
//! its stacks are taken. This process passes a signal to the job's first process. One that was sent
//! to our whole group reaches the relay too, which passes it to the rest of the job's group.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::Context;
use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH, c_int};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::sys;

/// The first process of the user's run, or 0 while there is none.
static JOB: AtomicI32 = AtomicI32::new(0);
static STARTED: AtomicBool = AtomicBool::new(false);
/// The last signal that asks for an end, and that the job has already been given.
static PASSED_ON: AtomicI32 = AtomicI32::new(0);
/// Whether the user has asked twice, and will not wait.
static LEAVING: AtomicBool = AtomicBool::new(false);

const ENDING: [c_int; 3] = [SIGTERM, SIGHUP, SIGQUIT];
/// These concern the job only where it has the terminal, and not under the TUI.
const OF_TERMINAL: [c_int; 3] = [SIGTSTP, SIGCONT, SIGWINCH];

/// The signals that are passed on. SIGINT is not among them, since stacks come first.
pub(super) fn passed(shares_terminal: bool) -> impl Iterator<Item = c_int> {
    use libc::{SIGABRT, SIGALRM, SIGPROF, SIGPWR, SIGURG, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU};
    let notices = [
        SIGUSR1, SIGUSR2, SIGALRM, SIGURG, SIGXCPU, SIGVTALRM, SIGPROF, SIGPWR, SIGABRT,
    ];
    let of_terminal = OF_TERMINAL.into_iter().filter(move |_| shares_terminal);
    (ENDING.into_iter().chain(notices).chain(of_terminal))
        .chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
        // Under nohup a hang-up must not end the job.
        .filter(|&number| number != SIGHUP || !was_ignored(number))
}

/// Whether this process was started with a signal ignored. The job must be started so too.
pub(super) fn was_ignored(number: c_int) -> bool {
    ignored_at_start() & (1 << (number - 1)) != 0
}

pub(super) fn ignored_at_start() -> u64 {
    static IGNORED: OnceLock<u64> = OnceLock::new();
    *IGNORED.get_or_init(|| {
        let status = procfs::process::Process::myself().and_then(|process| process.status());
        // Rust's own start-up ignores SIGPIPE.
        status.map_or(0, |status| status.sigign & !(1 << (libc::SIGPIPE - 1)))
    })
}

/// Makes a process the one that signals go to, or with 0 none.
pub(super) fn aim_at(pid: i32) {
    JOB.store(pid, SeqCst);
    STARTED.store(true, SeqCst);
}

/// Whether the user's command has been started.
pub(crate) fn was_started() -> bool {
    STARTED.load(SeqCst)
}

/// Ends this process as a signal would have, had we not caught it.
pub(crate) fn die_of(number: c_int) {
    let _ = nix::sys::prctl::set_dumpable(false);
    sys::restore_default(number);
    sys::send(std::process::id().cast_signed(), number);
}

/// The signal by which the user has asked for the end, if the job has been given it.
pub(crate) fn passed_on() -> Option<c_int> {
    Some(PASSED_ON.load(SeqCst)).filter(|&number| number != 0)
}

/// Notes that the user wants mpi-doctor gone at once. The job is told once more to end.
pub(crate) fn leave_at_once() {
    LEAVING.store(true, SeqCst);
}

pub(super) fn is_leaving() -> bool {
    LEAVING.load(SeqCst)
}

/// Runs in a signal handler, so that a blocked write of ours cannot hold a signal back.
fn pass_on(number: c_int) {
    let job = JOB.load(SeqCst);
    if job != 0 {
        sys::send(job, number);
        if ENDING.contains(&number) {
            PASSED_ON.store(number, SeqCst);
        }
    }
    if number == SIGTSTP {
        sys::send(std::process::id().cast_signed(), libc::SIGSTOP);
    }
}

/// Runs `work` to its end. A signal that asks for an end cancels its token, and a SIGINT after
/// that gives up on it.
pub(crate) fn until_stopped<T>(
    shares_terminal: bool,
    work: impl AsyncFnOnce(&CancellationToken) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    // `timeout` sends its signal twice: to the process, and to its group.
    const ONE_KEY_PRESS: Duration = Duration::from_millis(150);
    ignored_at_start();
    // One thread, so that a low limit on processes is left to the job.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.context("cannot set up the event loop")?;
    let result = runtime.block_on(async {
        let stop = CancellationToken::new();
        let listen = |number| signal(SignalKind::from_raw(number)).context("cannot watch for signals");
        for number in passed(shares_terminal) {
            sys::on_signal_from_outside(number, pass_on).context("cannot watch for signals")?;
            if ENDING.contains(&number) {
                let (mut signals, stop) = (listen(number)?, stop.clone());
                tokio::spawn(async move {
                    signals.recv().await;
                    stop.cancel();
                });
            }
        }
        let mut interrupts = listen(SIGINT)?;
        let second_interrupt = async {
            interrupts.recv().await;
            let (first, asked_before) = (Instant::now(), stop.is_cancelled());
            stop.cancel();
            while !asked_before && first.elapsed() < ONE_KEY_PRESS {
                interrupts.recv().await;
            }
            leave_at_once();
        };
        tokio::select! {
            result = work(&stop) => result,
            () = second_interrupt => Err(anyhow::anyhow!("interrupted again, so there is no report")),
        }
    });
    runtime.shutdown_background();
    result
}
