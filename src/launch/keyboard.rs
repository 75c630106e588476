//! Lets a job read the terminal, although its process group is not the one in the foreground.

use std::io::{self, IsTerminal, PipeWriter, Write};
use std::os::fd::AsFd;
use std::process::Stdio;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

/// Standard input for a job that shares ours. What is typed comes through a pipe, since launchers
/// read no terminal from the background.
pub(super) fn input() -> Stdio {
    let piped = || {
        tcgetpgrp(io::stdin())
            .ok()
            .filter(|_| io::stdin().is_terminal())?;
        let (reader, writer) = io::pipe().ok()?;
        std::thread::Builder::new().spawn(|| copy(writer)).ok()?;
        Some(reader.into())
    };
    piped().unwrap_or_else(Stdio::inherit)
}

/// Copies lines until the user ends the input, or the job has closed it.
fn copy(mut pipe: PipeWriter) {
    let (stdin, mut line) = (io::stdin(), [0; 4096]);
    loop {
        let mut polled = [
            PollFd::new(stdin.as_fd(), PollFlags::POLLIN),
            PollFd::new(pipe.as_fd(), PollFlags::empty()),
        ];
        let _ = poll(&mut polled, PollTimeout::NONE);
        let [typed, closed] = polled.map(|file| file.any().unwrap_or(true));
        if closed {
            return;
        }
        // Reading from the background would stop us. What is typed then is for someone else.
        if !typed || tcgetpgrp(&stdin).is_ok_and(|group| group != getpgrp()) {
            std::thread::sleep(Duration::from_millis(100));
            continue;
        }
        match nix::unistd::read(&stdin, &mut line) {
            Ok(length @ 1..) if pipe.write_all(&line[..length]).is_ok() => {}
            Err(nix::errno::Errno::EINTR | nix::errno::Errno::EAGAIN) => {}
            _ => return,
        }
    }
}

/// The terminal, lent to a job that opened it itself, as ssh does to ask for a password.
pub(super) struct Loan(std::fs::File);

impl Loan {
    /// Puts a job that the terminal has stopped in the foreground, if that is ours to give.
    pub(super) fn to(job: i32) -> Option<Self> {
        let terminal = std::fs::File::open("/dev/tty").ok()?;
        tcgetpgrp(&terminal)
            .ok()
            .filter(|&group| group == getpgrp())?;
        tcsetpgrp(&terminal, Pid::from_raw(job)).ok()?;
        let _ = killpg(Pid::from_raw(job), Signal::SIGCONT);
        Some(Self(terminal))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // Taking the terminal from the background raises this signal, unless it is blocked.
        let blocked = SigSet::from(Signal::SIGTTOU);
        let _ = blocked.thread_block();
        let _ = tcsetpgrp(&self.0, getpgrp());
        let _ = blocked.thread_unblock();
    }
}
