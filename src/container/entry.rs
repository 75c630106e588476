//! Gets this program into a container, and leaves no trace in the image.
//!
//! Where the runtime keeps descriptors, it runs from one: that needs no mount point, and no
//! permission to bind.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::{Descriptors, Line, sys};
use crate::command::option;

/// Runtimes that close descriptors make /dev anew for each container.
const MOUNT_POINT: &str = "/dev/.mpi-doctor";

/// The descriptors that we add to a container, by their numbers there.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Handed {
    pub(crate) program: Option<RawFd>,
    pub(crate) channel: Option<RawFd>,
}

/// A line that runs this program in its container.
pub(crate) struct Entry {
    pub(crate) words: Vec<String>,
    /// Each with the number that it must have.
    descriptors: Vec<(OwnedFd, RawFd)>,
}

impl Entry {
    /// `channel` goes along if the runtime allows that.
    pub(crate) fn new(
        mut line: Line,
        channel: Option<BorrowedFd>,
        arguments: impl FnOnce(Handed) -> Vec<String>,
    ) -> io::Result<Self> {
        let mut descriptors = Vec::new();
        if line.exec.descriptors != Descriptors::Closed {
            let program = File::open("/proc/self/exe")?;
            for descriptor in [program.as_fd()].into_iter().chain(channel) {
                let copy = sys::high_copy(descriptor)?;
                let number = copy.as_raw_fd();
                descriptors.push((copy, number));
            }
        }
        match line.exec.descriptors {
            Descriptors::Kept => {}
            Descriptors::Counted(name) => {
                let typed = line.values(&name[2..]).last().unwrap_or("0");
                let users = RawFd::from(typed.parse::<u8>().map_err(io::Error::other)?);
                for (number, descriptor) in (3 + users..).zip(&mut descriptors) {
                    descriptor.1 = number;
                }
                let all = users as usize + descriptors.len();
                line.remove(name);
                line.options.push(option(name, &[&all.to_string()]));
            }
            Descriptors::Closed => {
                let own = std::env::current_exe()?;
                let bind = format!("{}:{MOUNT_POINT}", own.display());
                line.options.push(option(line.exec.bind, &[&bind]));
            }
        }
        let number = |position| descriptors.get(position).map(|it: &(_, RawFd)| it.1);
        let handed = Handed {
            program: number(0),
            channel: number(1),
        };
        let path = handed
            .program
            .map(|number| format!("/proc/self/fd/{number}"));
        let command = [vec![path.unwrap_or(MOUNT_POINT.into())], arguments(handed)].concat();
        Ok(Self {
            words: line.running(command).words(),
            descriptors,
        })
    }

    /// Has a command that is made of [`Self::words`] start with the descriptors.
    pub(crate) fn equip(self, command: &mut Command) {
        sys::hand_down(command, self.descriptors);
    }
}

impl Handed {
    /// Inside: frees the numbers, which may mean something else to the job, and gives the channel.
    pub(crate) fn take(self) -> Option<OwnedFd> {
        drop(self.program.map(sys::adopt));
        sys::high_copy(sys::adopt(self.channel?).as_fd()).ok()
    }
}
