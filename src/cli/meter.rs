//! Progress on standard error: one line that a terminal redraws, and else a line now and then.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

pub(super) struct Meter {
    terminal: bool,
    updated: Instant,
    needs_erasing: bool,
}

impl Meter {
    pub(super) fn new() -> Self {
        Self {
            terminal: io::stderr().is_terminal(),
            updated: Instant::now(),
            needs_erasing: false,
        }
    }

    pub(super) fn show(&mut self, progress: impl FnOnce() -> String) {
        let interval = Duration::from_millis(if self.terminal { 200 } else { 2000 });
        if self.updated.elapsed() < interval {
            return;
        }
        match self.terminal {
            true => drop(write!(io::stderr(), "\r{}\x1b[K", progress())),
            false => super::console::say(progress()),
        }
        (self.updated, self.needs_erasing) = (Instant::now(), self.terminal);
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.needs_erasing {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
