//! `mpi-doctor __relay`: a small process on which the job depends, so that it need not depend on us.
//!
//! It holds the shim's file, and the reading ends of the job's output. If we leave first, as when a
//! script has left work in the background, it copies that output on, and stays until the last
//! process with the shim has gone. It also passes on the signals that go to our whole group.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::process::{ChildStdin, Command, ExitCode, Stdio};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use serde::{Deserialize, Serialize};

use super::events::EventFilter;
use super::{Terminal, original_limits, payload, signals, sys, tree};
use crate::case::Resource;

/// Under a lower limit, the job may need the process more than it needs the relay.
const FEWEST_PROCESSES: u64 = 64;

#[derive(Serialize, Deserialize)]
struct Orders {
    token: String,
    /// The descriptors of the job's standard output and standard error.
    pipes: [i32; 2],
    terminal: Terminal,
}

/// A running relay. Dropping this tells it that we have left.
pub(super) struct Relay {
    pub(super) pid: u32,
    control: ChildStdin,
}

impl Relay {
    pub(super) fn start(
        token: &str,
        terminal: Terminal,
        pipes: [BorrowedFd; 2],
        shim: Option<&OwnedFd>,
    ) -> Option<Self> {
        let limit = original_limits().get(&Resource::Nproc)?.soft;
        // Where /proc belongs to another PID namespace, the relay's path there is not known.
        let own = procfs::process::Process::myself().ok()?.pid;
        if limit.is_some_and(|limit| limit < FEWEST_PROCESSES) || own != tree::own_pid() {
            return None;
        }
        let pipes = pipes.map(|pipe| pipe.as_raw_fd());
        let orders = payload::encode(&Orders {
            token: token.into(),
            pipes,
            terminal,
        });
        let mut command = Command::new("/proc/self/exe");
        command.args(["__relay", &orders]).stdin(Stdio::piped());
        // Its folder must not keep a file system busy.
        command.current_dir("/");
        let kept = pipes.into_iter().chain(shim.map(AsRawFd::as_raw_fd));
        sys::inherit_with_signals_blocked(&mut command, kept.collect());
        // The event loop collects it when it ends.
        let mut child = tokio::process::Command::from(command).spawn().ok()?;
        tracing::debug!(pid = child.id(), "started the output relay");
        Some(Self {
            pid: child.id()?,
            control: child.stdin.take()?.into_owned_fd().ok()?.into(),
        })
    }

    /// Names the job's first process, which leads its group.
    pub(super) fn follow(&mut self, job: i32) {
        let _ = self.control.write_all(&job.to_ne_bytes());
    }
}

/// `__relay ORDERS`.
pub(crate) fn relay_main(arguments: &[String]) -> ExitCode {
    // `pkill -USR1 mpi-doctor` is not meant for the job's whole group.
    let _ = nix::sys::prctl::set_name(c"output-relay");
    let orders = arguments.first().and_then(|word| payload::decode(word));
    match orders.map(relay) {
        Some(Ok(())) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn relay(orders: Orders) -> io::Result<()> {
    let signals = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK)?;
    let mut job = [0; 4];
    io::stdin().read_exact(&mut job)?;
    let job = i32::from_ne_bytes(job);
    let shares_terminal = orders.terminal != Terminal::Tui;
    // Passes signals on, and gives which of `watched` can be read.
    let wait = |watched: &[BorrowedFd], timeout: PollTimeout| {
        let all = watched.iter().copied().chain([signals.as_fd()]);
        let mut polled: Vec<_> = all
            .map(|file| PollFd::new(file, PollFlags::POLLIN))
            .collect();
        let _ = poll(&mut polled, timeout);
        while let Ok(Some(signal)) = signals.read_signal() {
            let number = signal.ssi_signo.cast_signed();
            if signals::passed(shares_terminal).any(|passed| passed == number) {
                let others = tree::in_group(job).filter(|&pid| pid != job);
                others.for_each(|pid| sys::send(pid, number));
            }
        }
        let ready = polled.iter().take(watched.len());
        ready
            .map(|file| file.any().unwrap_or(true))
            .collect::<Vec<_>>()
    };
    while wait(&[io::stdin().as_fd()], PollTimeout::NONE) != [true] {}

    let mut open: Vec<_> = (0..)
        .zip(orders.pipes)
        .map(|(stream, pipe)| {
            (
                stream,
                File::from(sys::adopt(pipe)),
                EventFilter::new(&orders.token),
            )
        })
        .collect();
    let mut buffer = vec![0; 1 << 16];
    while !open.is_empty() {
        let pipes: Vec<_> = open.iter().map(|(_, pipe, _)| pipe.as_fd()).collect();
        let mut ready = wait(&pipes, PollTimeout::NONE).into_iter();
        open.retain_mut(|(stream, pipe, filter)| {
            if ready.next() != Some(true) {
                return true;
            }
            let (text, more) = match pipe.read(&mut buffer) {
                Ok(0) => (filter.remainder(), false),
                Ok(length) => (filter.split(&buffer[..length], &mut Vec::new()), true),
                Err(error) => (Vec::new(), error.kind() == io::ErrorKind::WouldBlock),
            };
            let _ = super::output::write_through(orders.terminal, *stream, &text);
            more
        });
    }
    // Whoever reads our output must not wait for work that no longer writes to it.
    let null = File::options().write(true).open("/dev/null")?;
    nix::unistd::dup2_stdout(&null)?;
    nix::unistd::dup2_stderr(&null)?;
    let shim = format!("/proc/{}/fd/", tree::own_pid());
    let mut pause: u16 = 50;
    while !tree::with_variable("LD_PRELOAD", |value| value.contains(&shim)).is_empty() {
        wait(&[], pause.into());
        pause = (pause * 2).min(10_000);
    }
    Ok(())
}
