//! Runs a child that may crash, hang or flood, and keeps what it printed until then.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::files;
use super::liveness::{Activity, Liveness};
use crate::case::Gap;

/// How long a child may sleep in silence.
const IDLE: Duration = Duration::from_secs(2);
/// The same while it opens devices, whose drivers sleep for seconds to resolve an address.
const IDLE_ON_DEVICES: Duration = Duration::from_secs(10);
/// How long a child may compute or wait for a disk.
pub(super) const LONGEST: Duration = Duration::from_secs(90);
const LOOK_EVERY: Duration = Duration::from_millis(250);
const MOST_BYTES: usize = 4 << 20;
/// How many logged errors make a flood.
const MOST_ERRORS: usize = 400;

/// Why a child is over.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum End {
    Exited(i32),
    Killed(i32),
    Hung,
    /// It was still working at the time limit, which shows no fault.
    TooSlow,
    Flooded,
    NotStarted(String),
}

/// Both of a child's streams, in order, and its end.
#[derive(Debug)]
pub(super) struct Ran {
    pub(super) output: String,
    pub(super) end: End,
}

impl End {
    /// What happened, to follow the name of the thing that it happened to.
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Exited(status) => format!("exited with status {status}"),
            Self::Killed(signal) => {
                let name = Signal::try_from(*signal).map_or("a signal", Signal::as_str);
                format!("crashed with {name}")
            }
            Self::Hung => "hung".into(),
            Self::TooSlow => "took too long".into(),
            Self::Flooded => "printed errors without end".into(),
            Self::NotStarted(reason) => format!("could not be started: {reason}"),
        }
    }

    /// The gap that this end leaves in `probe`, while it was doing `what`.
    pub(super) fn gap(&self, probe: &str, what: &str) -> Gap {
        Gap {
            probe: probe.into(),
            reason: format!("{what} {}", self.describe()),
            hung: matches!(self, Self::Hung | Self::TooSlow | Self::Flooded),
            crashed: matches!(self, Self::Killed(_)),
        }
    }
}

impl Ran {
    /// As [`End::gap`], with the last message of a child that failed.
    pub(super) fn gap(&self, probe: &str, what: &str) -> Gap {
        let last = self
            .output
            .lines()
            .rfind(|line| line.starts_with(|c: char| c.is_ascii_graphic()));
        // The loader puts this program's own name before its complaints.
        let own = format!("{}: ", super::job::own_file().display());
        let last = last.map(|line| line.strip_prefix(&own).unwrap_or(line));
        match (&self.end, last) {
            (End::Exited(_), Some(last)) => Gap::new(probe, format!("{what} failed: {last:.300}")),
            _ => self.end.gap(probe, what),
        }
    }

    pub(super) fn succeeded(&self) -> bool {
        self.end == End::Exited(0)
    }

    /// What it printed, if it succeeded.
    pub(super) fn answer(self) -> Option<String> {
        self.succeeded().then_some(self.output)
    }
}

/// Runs a command made by [`super::job::Job::command`] to its end, and leaves none of its group.
pub(super) fn run(command: Command) -> Ran {
    run_for(command, IDLE)
}

/// The same for a child that opens devices.
pub(super) fn run_on_devices(command: Command) -> Ran {
    run_for(command, IDLE_ON_DEVICES)
}

/// The same for a child that waits while a process elsewhere does the work.
pub(super) fn run_patiently(command: Command) -> Ran {
    run_for(command, LONGEST)
}

fn run_for(command: Command, idle: Duration) -> Ran {
    let (program, arguments) = (command.get_program(), Vec::from_iter(command.get_args()));
    let line = format!("{program:?} {arguments:?}");
    tracing::debug!("starting {line}");
    let ran = run_to_end(command, idle).unwrap_or_else(|error| Ran {
        output: String::new(),
        end: End::NotStarted(files::reason(&error)),
    });
    tracing::debug!("{line} {}\n{}", ran.end.describe(), ran.output.trim());
    ran
}

fn run_to_end(command: Command, idle: Duration) -> io::Result<Ran> {
    let (mut child, mut pipe) = start(command)?;
    let pid = Pid::from_raw(child.id().cast_signed());
    let mut output = Vec::new();
    let cut_short = watch(pid, idle, &mut pipe, &mut output);
    // The child is not yet reaped, so its group's number cannot have gone to another.
    let _ = killpg(pid, Signal::SIGKILL);
    let status = reap(&mut child);
    let end = cut_short.or(status).unwrap_or(End::Hung);
    let output = String::from_utf8_lossy(&output).into();
    Ok(Ran { output, end })
}

fn start(mut command: Command) -> io::Result<(Child, PipeReader)> {
    // In place of `srun` or `ompi_info` there may be a user's wrapper, with effects of its own.
    let program = files::open(Path::new(command.get_program()));
    let mut magic = [0; 4];
    if program.is_ok_and(|mut file| file.read_exact(&mut magic).is_err() || magic != *b"\x7fELF") {
        return Err(io::Error::other("it is a script, and a probe runs none"));
    }
    let (reader, writer) = io::pipe()?;
    command
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer);
    Ok((command.spawn()?, reader))
}

/// Collects output until the child has exited, or says why it must be ended.
fn watch(pid: Pid, idle: Duration, pipe: &mut PipeReader, output: &mut Vec<u8>) -> Option<End> {
    let started = Instant::now();
    let mut liveness = Liveness::new(idle);
    let (mut errors, mut closed) = (0, false);
    let mut pause = LOOK_EVERY;
    let mut buffer = vec![0; 1 << 16];
    while started.elapsed() < LONGEST {
        let over = has_exited(pid);
        let wait = if over { Duration::ZERO } else { pause };
        if !closed && readable(pipe, wait) {
            let count = pipe.read(&mut buffer).unwrap_or(0);
            closed = count == 0;
            errors += memchr::memmem::find_iter(&buffer[..count], b" ERROR ").count();
            output.extend_from_slice(&buffer[..count]);
            if output.len() > MOST_BYTES || errors > MOST_ERRORS {
                return Some(End::Flooded);
            }
            liveness.note_activity();
            continue;
        }
        if over {
            return None;
        }
        if closed {
            std::thread::sleep(
                (liveness.inactivity() / 2).clamp(Duration::from_micros(200), LOOK_EVERY),
            );
        }
        let looking = Instant::now();
        if liveness.has_stopped(Activity::of_process(pid.as_raw(), 3)) {
            return Some(End::Hung);
        }
        // On a very slow machine, looking must not take the processor from the child.
        pause = (looking.elapsed() * 20).clamp(LOOK_EVERY, LOOK_EVERY * 8);
    }
    Some(End::TooSlow)
}

/// Waits until a read would not block, or the time is up.
fn readable(pipe: &PipeReader, time: Duration) -> bool {
    let time = time.try_into().unwrap_or(PollTimeout::MAX);
    poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], time) == Ok(1)
}

fn has_exited(pid: Pid) -> bool {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    waitid(Id::Pid(pid), flags) != Ok(WaitStatus::StillAlive)
}

/// Collects a killed or exited child. One that is stuck in the kernel is given up.
fn reap(child: &mut Child) -> Option<End> {
    for _ in 0..1000 {
        if let Some(status) = child.try_wait().ok()? {
            let killed = status.signal().map(End::Killed);
            return status.code().map(End::Exited).or(killed);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::job::Job;

    fn shell(script: &str) -> Ran {
        let mut command = Job::default().command("/bin/sh");
        command.args(["-c", script]);
        run(command)
    }

    #[test]
    fn output_before_a_crash_is_kept() {
        let ran = shell("echo one; echo two >&2; kill -SEGV $$");
        assert_eq!(ran.output, "one\ntwo\n");
        assert_eq!(ran.end.describe(), "crashed with SIGSEGV");
    }

    #[test]
    fn a_sleeper_is_ended_with_its_children() {
        let ran = shell("sleep 100 & echo $!; wait");
        assert_eq!(ran.end, End::Hung);
        std::thread::sleep(LOOK_EVERY);
        let sleeper = procfs::process::Process::new(ran.output.trim().parse().unwrap());
        let state = sleeper
            .and_then(|sleeper| sleeper.stat())
            .map(|stat| stat.state);
        assert_ne!(state.ok(), Some('S'));
    }

    #[test]
    fn silent_work_is_no_hang() {
        let ran = shell("(sleep 3; kill -USR1 $$) & trap 'exit 7' USR1; while :; do :; done");
        assert_eq!(ran.end, End::Exited(7));
    }

    #[test]
    fn a_flood_is_cut() {
        assert_eq!(shell("yes 'UCX  ERROR again'").end, End::Flooded);
        assert_eq!(shell("yes").end, End::Flooded);
    }
}
