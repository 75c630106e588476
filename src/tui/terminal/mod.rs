//! The terminal itself: keys in, frames out, and its modes put back at the end.
//!
//! Nothing here blocks or needs a thread, so a stalled connection never holds the job up.

pub(super) mod clipboard;
mod input;
mod panics;
mod sys;

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use nix::sys::termios::{self, SetArg, Termios};
use nix::unistd::{getpgrp, tcgetpgrp, ttyname};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use tokio::io::unix::AsyncFd;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep, sleep_until};

use input::Decoder;
pub(super) use input::Key;

/// The alternate screen, no cursor, no wrapping at the margin, and pasted text marked as such.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h";
const LEAVE: &[u8] = b"\x1b[0m\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l";
const CLEAR: &[u8] = b"\x1b[2J";
/// How long the rest of a key's sequence may take.
const SEQUENCE_TIME: Duration = Duration::from_millis(50);
/// How often to check, in the background, whether we are in the foreground again. No signal says so.
const BACKGROUND_TIME: Duration = Duration::from_millis(250);
/// How long a stalled terminal may delay our leaving.
const LEAVING_TIME: Duration = Duration::from_secs(2);
/// Beyond this, a claimed size would only exhaust memory.
const LARGEST: u16 = 1000;

/// What came from the terminal.
pub(super) enum Event {
    Key(Key),
    /// The terminal is ready for a frame, and may need one.
    Ready,
}

/// The terminal, taken over until this is dropped.
pub(super) struct Terminal {
    device: AsyncFd<File>,
    /// The modes to put back. Absent while the shell has the terminal.
    modes: Option<Termios>,
    shown: Buffer,
    unsent: Vec<u8>,
    decoder: Decoder,
    last_read: Instant,
    resized: Signal,
    suspended: Signal,
    continued: Signal,
}

/// Whether standard output is a terminal that can place text, and is ours to take over.
pub(super) fn is_usable() -> bool {
    let term = std::env::var("TERM").unwrap_or_default();
    io::stdout().is_terminal()
        && !["", "dumb", "unknown"].contains(&term.as_str())
        && open_device().is_ok_and(|device| in_foreground(&device))
}

/// Opens the terminal afresh, since standard input may be a pipe, and is shared with the shell.
fn open_device() -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true);
    options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    let named = ttyname(io::stdout()).map_err(io::Error::from);
    // After `su`, the terminal's own file belongs to someone else.
    named
        .and_then(|path| options.open(path))
        .or_else(|_| options.open(Path::new("/dev/tty")))
}

fn in_foreground(device: &File) -> bool {
    tcgetpgrp(device).ok().is_none_or(|it| it == getpgrp())
}

impl Terminal {
    pub(super) fn open() -> io::Result<Self> {
        let mut terminal = Self {
            device: sys::watch(open_device()?)?,
            modes: None,
            shown: Buffer::default(),
            unsent: Vec::new(),
            decoder: Decoder::default(),
            last_read: Instant::now(),
            resized: signal(SignalKind::window_change())?,
            suspended: signal(SignalKind::from_raw(libc::SIGTSTP))?,
            continued: signal(SignalKind::from_raw(libc::SIGCONT))?,
        };
        terminal.enter()?;
        Ok(terminal)
    }

    /// Takes the terminal over, unless we are in the background.
    fn enter(&mut self) -> io::Result<()> {
        let device = self.device.get_ref();
        if !in_foreground(device) {
            return Ok(());
        }
        let mut raw = termios::tcgetattr(device)?;
        self.modes.get_or_insert(raw.clone());
        termios::cfmakeraw(&mut raw);
        termios::tcsetattr(device, SetArg::TCSANOW, &raw)?;
        panics::hold();
        self.unsent.extend(ENTER);
        self.clear();
        Ok(())
    }

    fn leave(&mut self) {
        let Some(modes) = self.modes.take() else {
            return;
        };
        self.unsent.extend(LEAVE);
        let started = std::time::Instant::now();
        while self.send().is_ok() && !self.unsent.is_empty() && started.elapsed() < LEAVING_TIME {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.unsent.clear();
        let _ = termios::tcsetattr(self.device.get_ref(), SetArg::TCSANOW, &modes);
        panics::release();
    }

    /// Gives the terminal back to the shell, and stops until continued.
    pub(super) fn suspend(&mut self) -> io::Result<()> {
        self.leave();
        sys::stop_until_continued();
        self.enter()
    }

    /// Empties the screen and measures it again.
    pub(super) fn clear(&mut self) {
        // A serial line or a bare pty has no size.
        let size = crossterm::terminal::window_size().ok();
        let size = size.filter(|size| size.columns > 0 && size.rows > 0);
        let (columns, rows) = size.map_or((80, 24), |size| (size.columns, size.rows));
        self.shown = Buffer::empty(Rect::new(0, 0, columns.min(LARGEST), rows.min(LARGEST)));
        self.unsent.extend(CLEAR);
    }

    /// An empty frame, unless the last is still on its way or the shell has the terminal.
    pub(super) fn frame(&mut self) -> io::Result<Option<Buffer>> {
        if self.modes.is_none() {
            return Ok(None);
        }
        self.send()?;
        let is_sent = self.unsent.is_empty();
        Ok(is_sent.then(|| Buffer::empty(self.shown.area)))
    }

    /// Sends what differs from the last frame.
    pub(super) fn show(&mut self, frame: Buffer) -> io::Result<()> {
        let changes = self.shown.diff(&frame);
        if !changes.is_empty() {
            CrosstermBackend::new(&mut self.unsent).draw(changes.into_iter())?;
        }
        self.shown = frame;
        self.send()
    }

    /// Asks the terminal to put text on the clipboard.
    pub(super) fn copy(&mut self, text: &str) {
        self.unsent
            .extend(clipboard::sequence(text, clipboard::Multiplexer::detect()));
    }

    /// Writes as much as the terminal takes at once.
    fn send(&mut self) -> io::Result<()> {
        match write_some(self.device.get_ref(), &mut self.unsent) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            result => result,
        }
    }

    /// Waits for a key, or for a reason to draw. An error means that the terminal is gone.
    ///
    /// Dropping the future loses nothing.
    pub(super) async fn event(&mut self) -> io::Result<Event> {
        loop {
            if let Some(key) = self.decoder.next() {
                return Ok(Event::Key(key));
            }
            let ours = self.modes.is_some();
            tokio::select! {
                biased;
                _ = self.suspended.recv() => self.suspend()?,
                _ = self.continued.recv() => self.enter()?,
                _ = self.resized.recv(), if ours => self.clear(),
                () = sleep(BACKGROUND_TIME), if !ours => self.enter()?,
                ready = self.device.readable(), if ours => {
                    let mut bytes = [0; 1024];
                    match ready?.try_io(|device| device.get_ref().read(&mut bytes)) {
                        Ok(Ok(0)) => return Err(ErrorKind::UnexpectedEof.into()),
                        Ok(count) => self.decoder.feed(&bytes[..count?]),
                        Err(_not_ready) => continue,
                    }
                    self.last_read = Instant::now();
                    continue;
                }
                ready = self.device.writable(), if ours && !self.unsent.is_empty() => {
                    match ready?.try_io(|device| write_some(device.get_ref(), &mut self.unsent)) {
                        Ok(result) => result?,
                        Err(_not_ready) => continue,
                    }
                }
                () = sleep_until(self.last_read + SEQUENCE_TIME), if self.decoder.is_waiting() => {
                    return Ok(self.decoder.give_up().map_or(Event::Ready, Event::Key));
                }
            }
            return Ok(Event::Ready);
        }
    }
}

/// Writes until `bytes` is empty or the device is full.
fn write_some(mut device: &File, bytes: &mut Vec<u8>) -> io::Result<()> {
    while !bytes.is_empty() {
        match device.write(bytes)? {
            0 => return Err(ErrorKind::WriteZero.into()),
            count => drop(bytes.drain(..count)),
        }
    }
    Ok(())
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.leave();
    }
}
