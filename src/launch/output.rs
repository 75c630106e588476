//! Takes the job's output to where it would have gone, or keeps it while the TUI has the terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use nix::sys::statvfs::fstatvfs;

use super::Terminal;

pub(super) const STDOUT: usize = 0;
pub(super) const STDERR: usize = 1;

/// Writes a piece of one of the job's streams to one of ours.
pub(super) fn write_through(terminal: Terminal, stream: usize, mut text: &[u8]) -> io::Result<()> {
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let target = match (terminal, stream) {
        (Terminal::Nothing, _) => return Ok(()),
        (Terminal::Shared | Terminal::Tui, STDOUT) => stdout.as_fd(),
        _ => stderr.as_fd(),
    };
    while !text.is_empty() {
        match nix::unistd::write(target, text) {
            Ok(length) => text = &text[length..],
            // Another program may have made a shared terminal or pipe non-blocking.
            Err(Errno::EAGAIN | Errno::EINTR) => {
                let _ = poll(
                    &mut [PollFd::new(target, PollFlags::POLLOUT)],
                    PollTimeout::NONE,
                );
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// The job's output as it came, for when the TUI has closed.
#[derive(Default)]
pub(crate) struct Transcript {
    /// What is not in the file: all of a short output, or what the disk did not take.
    memory: Vec<u8>,
    file: Option<(File, PathBuf)>,
    /// How many more bytes the file may take. The job needs that disk too.
    room: u64,
    /// How many bytes there was no place for.
    lost: usize,
}

impl Transcript {
    /// More than this would push the verdict out of a terminal's scroll-back.
    const SHORT: usize = 32 << 10;
    const MOST_IN_MEMORY: usize = 256 << 20;

    fn append(&mut self, text: &[u8]) {
        if self.memory.len() > Self::MOST_IN_MEMORY {
            return self.lost += text.len();
        }
        self.memory.extend_from_slice(text);
        if self.file.is_none() && self.memory.len() > Self::SHORT {
            self.file = new_file();
            let disk = self.file.as_ref().and_then(|(file, _)| fstatvfs(file).ok());
            self.room = disk.map_or(0, |disk| disk.blocks_available() * disk.fragment_size() / 2);
        }
        while let Some((file, _)) = self.file.as_mut().filter(|_| self.room > 0)
            && let Ok(length @ 1..) = file.write(&self.memory)
        {
            self.memory.drain(..length);
            self.room = self.room.saturating_sub(length as u64);
        }
    }

    /// Prints a short output. Of a long one, says where it is.
    pub(crate) fn deliver(mut self) -> Option<String> {
        if self.memory.last().is_some_and(|&last| last != b'\n') {
            self.memory.push(b'\n');
        }
        let _ = write_through(Terminal::Shared, STDOUT, &self.memory);
        let kept = self.file.map(|(_, path)| match self.memory.is_empty() {
            true => format!("the job's output is in {}", path.display()),
            false => format!(
                "the job's output begins in {}, and goes on above",
                path.display()
            ),
        });
        let lost = (self.lost > 0).then(|| {
            format!(
                "there was no room for the output's last {} bytes",
                self.lost
            )
        });
        kept.into_iter()
            .chain(lost)
            .reduce(|kept, lost| format!("{kept}; {lost}"))
    }
}

/// A new file for the user alone.
fn new_file() -> Option<(File, PathBuf)> {
    let folders = [std::env::temp_dir(), "/var/tmp".into()];
    folders.iter().find_map(|folder| {
        let mut builder = tempfile::Builder::new();
        let builder = builder.prefix("mpi-doctor-").suffix(".out");
        builder.tempfile_in(folder).ok()?.keep().ok()
    })
}

/// Where one launch's output goes.
pub(super) struct Destination<'a> {
    pub(super) terminal: Terminal,
    pub(super) transcript: Option<&'a std::cell::RefCell<Transcript>>,
    /// The first error in writing, other than a reader that has left.
    pub(super) error: Option<io::Error>,
}

impl Destination<'_> {
    pub(super) fn write(&mut self, stream: usize, text: &[u8]) {
        let redirected = || stream == STDERR && !io::stderr().is_terminal();
        match self.transcript {
            Some(transcript) if !redirected() => transcript.borrow_mut().append(text),
            _ => {
                let error = write_through(self.terminal, stream, text).err();
                let error = error.filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
                self.error = self.error.take().or(error);
            }
        }
    }
}
