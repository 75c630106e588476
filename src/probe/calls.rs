//! The system calls that a seccomp filter keeps from the job.

use libc::c_long;
use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::sys::wait::WaitStatus;

use super::{ffi, files};

/// Calls that MPI or its launcher makes, each with arguments that the kernel rejects.
const CALLS: &[(&str, c_long, c_long)] = &[
    ("clone3", libc::SYS_clone3, 0),
    ("shmget", libc::SYS_shmget, 0),
    ("shmat", libc::SYS_shmat, -1),
    ("memfd_create", libc::SYS_memfd_create, -1),
    ("ftruncate", libc::SYS_ftruncate, -1),
    ("fallocate", libc::SYS_fallocate, -1),
    ("socket", libc::SYS_socket, -1),
    ("bind", libc::SYS_bind, -1),
    ("listen", libc::SYS_listen, -1),
    ("connect", libc::SYS_connect, -1),
    ("eventfd2", libc::SYS_eventfd2, -1),
    ("timerfd_create", libc::SYS_timerfd_create, -1),
    ("sched_setaffinity", libc::SYS_sched_setaffinity, -1),
    ("get_mempolicy", libc::SYS_get_mempolicy, -1),
    ("set_mempolicy", libc::SYS_set_mempolicy, -1),
    ("mbind", libc::SYS_mbind, -1),
];

/// The calls that kill their caller, and those that are refused. Without a filter none is tried.
pub(super) fn examine() -> (Vec<String>, Vec<String>) {
    let (mut fatal, mut denied) = (Vec::new(), Vec::new());
    let status = files::read("/proc/self/status").unwrap_or_default();
    if files::field(&status, "Seccomp:") != Some("2") {
        return (fatal, denied);
    }
    for &(name, number, argument) in CALLS {
        match ffi::process::call_in_child(number, argument) {
            Ok(WaitStatus::Signaled(_, Signal::SIGSYS, _)) => fatal.push(name.into()),
            // After ENOSYS the C library falls back on an older call.
            Ok(WaitStatus::Exited(_, error))
                if [Errno::EPERM, Errno::EACCES].contains(&Errno::from_raw(error)) =>
            {
                denied.push(name.into());
            }
            _ => {}
        }
    }
    (fatal, denied)
}
