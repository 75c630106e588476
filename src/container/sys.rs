//! The calls on descriptors that Rust cannot check.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Above the numbers that scripts and launchers use.
const HIGH: RawFd = 900;

pub(super) fn high_copy(descriptor: BorrowedFd) -> io::Result<OwnedFd> {
    Ok(rustix::io::fcntl_dupfd_cloexec(descriptor, HIGH)?)
}

/// Gives a child each descriptor under its number.
pub(super) fn hand_down(command: &mut Command, descriptors: Vec<(OwnedFd, RawFd)>) {
    let prepare = move || {
        for (descriptor, number) in &descriptors {
            let own = descriptor.as_raw_fd();
            // SAFETY: these only change the child's own table.
            let result = unsafe {
                // A launcher takes the closing of its socket for the rank's end.
                if own != *number && libc::fcntl(*number, libc::F_GETFD) == 0 {
                    libc::fcntl(*number, libc::F_DUPFD, HIGH);
                }
                libc::dup2(own, *number);
                libc::fcntl(*number, libc::F_SETFD, 0)
            };
            nix::errno::Errno::result(result)?;
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls; it takes no lock and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

/// Takes over a descriptor that [`hand_down`] gave us.
pub(super) fn adopt(number: RawFd) -> OwnedFd {
    // SAFETY: each is named once, and nothing else here knows of it.
    unsafe { OwnedFd::from_raw_fd(number) }
}
