//! A command in a pty, with a terminal emulator reading its screen.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::Pid;

/// Generous, since it only bounds a failing test.
const PATIENCE: Duration = Duration::from_secs(90);

/// A shell command on a terminal of 80x24, in a folder of its own, with `mpi-doctor` on its path.
pub struct Pty {
    master: Option<File>,
    device: String,
    child: Child,
    emulator: vt100::Parser,
    folder: tempfile::TempDir,
    /// Every byte that was written to the terminal.
    pub received: Vec<u8>,
}

/// Waits for a condition, and tells whether it came.
pub fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !holds() {
        if started.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

impl Pty {
    pub fn start(script: &str) -> Self {
        let master =
            posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)
                .unwrap();
        grantpt(&master).unwrap();
        unlockpt(&master).unwrap();
        let device = ptsname_r(&master).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let programs = Path::new(env!("CARGO_BIN_EXE_mpi-doctor"))
            .parent()
            .unwrap();
        // A session's leader gets the first terminal that it opens as its own.
        let child = Command::new("env")
            .args([
                // Tests that run under nohup would pass an ignored SIGHUP on.
                "--default-signal",
                "setsid",
                "bash",
                "-c",
                &format!("exec <>{device} >&0 2>&0; stty rows 24 cols 80\n{script}"),
            ])
            .current_dir(&folder)
            .env_clear()
            .env("PATH", format!("{}:/usr/bin:/bin", programs.display()))
            .env("HOME", folder.path())
            .envs([("TERM", "xterm"), ("LANG", "C.UTF-8")])
            .spawn()
            .unwrap();
        let master = Some(OwnedFd::from(master).into());
        Self {
            master,
            device,
            child,
            emulator: vt100::Parser::new(24.try_into().unwrap(), 80.try_into().unwrap(), 0),
            folder,
            received: Vec::new(),
        }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The text of a file that the command writes, once it has a whole line.
    pub fn await_file(&mut self, name: &str) -> String {
        let path = self.file(name);
        let read = || std::fs::read_to_string(&path).unwrap_or_default();
        self.until(name, |_| read().ends_with('\n'));
        read().trim().into()
    }

    pub fn send(&mut self, keys: &str) {
        self.master
            .as_ref()
            .unwrap()
            .write_all(keys.as_bytes())
            .unwrap();
    }

    /// The screen as it is now.
    pub fn screen(&mut self) -> &vt100::Screen {
        let mut bytes = [0; 1 << 16];
        while let Some(Ok(count @ 1..)) = self
            .master
            .as_ref()
            .map(|mut master| master.read(&mut bytes))
        {
            self.emulator.process(&bytes[..count]);
            self.received.extend(&bytes[..count]);
        }
        self.emulator.screen()
    }

    pub fn until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) {
        let came = eventually(|| {
            self.screen();
            holds(self)
        });
        assert!(
            came,
            "waited in vain for {what}:\n{}",
            self.screen().contents()
        );
    }

    /// Waits until the screen shows a text.
    pub fn see(&mut self, text: &str) {
        self.until(text, |pty| pty.screen().contents().contains(text));
    }

    /// Presses keys, and waits until the screen shows a text.
    pub fn press(&mut self, keys: &str, text: &str) {
        self.send(keys);
        self.see(text);
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.emulator
            .set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        let size = [
            "cols".into(),
            columns.to_string(),
            "rows".into(),
            rows.to_string(),
        ];
        assert!(
            Command::new("stty")
                .args(["-F", &self.device])
                .args(size)
                .status()
                .unwrap()
                .success()
        );
    }

    /// The process that the script has become by `exec`.
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// Takes the terminal away, as a dropped connection does.
    pub fn hang_up(&mut self) {
        self.master = None;
    }

    /// Waits for the end, and gives the exit status.
    pub fn status(&mut self) -> Option<i32> {
        self.until("the end", |pty| pty.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }

    /// Whether the terminal is as a shell expects it.
    pub fn is_restored(&mut self) -> bool {
        let modes = tcgetattr(self.master.as_ref().unwrap())
            .unwrap()
            .local_flags;
        let screen = self.screen();
        modes.contains(LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG)
            && !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        self.hang_up();
        if !eventually(|| !matches!(self.child.try_wait(), Ok(None))) {
            let _ = kill(self.pid(), Signal::SIGKILL);
        }
    }
}
