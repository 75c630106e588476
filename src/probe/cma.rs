//! Cross-memory attach: whether one process may read and write another's memory.
//!
//! It is tried in a child, since a seccomp filter may answer these calls by killing the caller.

use std::io::{IoSlice, IoSliceMut};

use nix::sys::signal::{Signal, kill};
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::sys::wait::waitpid;

use super::child::{self, End};
use super::job::Job;
use super::{ffi, isolated};

/// In the order in which the child makes them.
const CALLS: [&str; 2] = ["process_vm_readv", "process_vm_writev"];

/// Whether it works, and the call that was fatal if one was.
pub(super) fn examine(job: &Job) -> Option<(bool, Option<String>)> {
    let mut command = job.isolated("cma");
    command.env_clear();
    let ran = child::run(command);
    let (results, _) = isolated::receive::<bool>(&ran.output);
    match ran.end {
        End::Exited(0) => Some((results.iter().all(|(_, worked)| *worked), None)),
        End::Killed(libc::SIGSYS) => {
            // The first record says only that the calls are next.
            let call = CALLS.get(results.len().checked_sub(1)?)?;
            Some((false, Some((*call).into())))
        }
        _ => None,
    }
}

/// The child's side of [`examine`].
pub(super) fn try_calls() -> Result<(), String> {
    let mut bytes = [0_u8; 4];
    // The other process is a copy of this one, so it has these bytes at the same address.
    let remote = [RemoteIoVec {
        base: bytes.as_ptr() as usize,
        len: bytes.len(),
    }];
    let other = ffi::process::fork_sleeper().map_err(|error| error.to_string())?;
    isolated::send(&true);
    isolated::send(&process_vm_readv(other, &mut [IoSliceMut::new(&mut bytes)], &remote).is_ok());
    isolated::send(&process_vm_writev(other, &[IoSlice::new(&bytes)], &remote).is_ok());
    let _ = kill(other, Signal::SIGKILL);
    let _ = waitpid(other, None);
    Ok(())
}
