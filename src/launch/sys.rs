//! The calls of launching that Rust cannot check.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};

use nix::unistd::Pid;

use crate::command::Plan;

/// Gives a child a plan's limits and umask, the signals that we were started to ignore, and a process group of
/// its own. It may be taken off the terminal, and inherit one descriptor.
/// If we are killed, it is asked to end.
pub(super) fn prepare_child(
    command: &mut Command,
    plan: &Plan,
    detach: bool,
    inherited: Option<c_int>,
) {
    let (limits, umask) = (plan.limits.clone(), plan.umask);
    let ignored = super::signals::ignored_at_start();
    let prepare = move || {
        for (&resource, &limit) in &limits {
            super::limits::apply(resource, limit);
        }
        if let Some(mask) = umask {
            nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(mask));
        }
        nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?;
        for number in (1..=64).filter(|number| ignored & (1 << (number - 1)) != 0) {
            // SAFETY: ignoring a signal runs no code.
            unsafe { libc::signal(number, libc::SIG_IGN) };
        }
        if let Some(descriptor) = inherited {
            // SAFETY: this only clears a flag, in the child's own table.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) };
        }
        match detach {
            true => nix::unistd::setsid().map(drop)?,
            false => nix::unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?,
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls; it takes no lock and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

/// Has a child started by `fork`. `posix_spawn` needs `clone3`, which some seccomp filters refuse.
pub(crate) fn start_by_fork(command: &mut Command) {
    // SAFETY: the closure does nothing.
    unsafe { command.pre_exec(|| Ok(())) };
}

/// Lets a child inherit these descriptors, and starts it with every signal blocked.
pub(super) fn inherit_with_signals_blocked(command: &mut Command, descriptors: Vec<c_int>) {
    let prepare = move || {
        for &descriptor in &descriptors {
            // SAFETY: this only clears a flag, in the child's own table.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) };
        }
        Ok(SigSet::all().thread_block()?)
    };
    // SAFETY: the closure only makes system calls; it takes no lock and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

/// Takes over a descriptor that our parent left open for us.
pub(super) fn adopt(descriptor: c_int) -> OwnedFd {
    // SAFETY: the parent names each descriptor once, and nothing else here knows of it.
    unsafe { OwnedFd::from_raw_fd(descriptor) }
}

/// A copy of a descriptor that is known only by its number.
pub(super) fn copy_of(descriptor: c_int) -> Option<OwnedFd> {
    // SAFETY: a number that stands for nothing only gives an error.
    let copy = unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3) };
    (copy >= 0).then(|| adopt(copy))
}

/// Sends a signal, real-time ones included, to a process or with a negative id to a group.
pub(super) fn send(pid: i32, number: c_int) {
    // 0, 1 and -1 would mean our own group, init, and every process.
    if pid.abs() > 1 {
        // SAFETY: kill takes two plain numbers.
        unsafe { libc::kill(pid, number) };
    }
}

pub(super) fn restore_default(number: c_int) {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(number, libc::SIG_DFL) };
}

/// Runs `handler` inside a signal handler, unless the signal is of our own making.
pub(super) fn on_signal_from_outside(number: c_int, handler: fn(c_int)) -> std::io::Result<()> {
    let own = std::process::id().cast_signed();
    let action = move |info: &libc::siginfo_t| {
        let is_own = match info.si_code {
            // SAFETY: a signal from a process has its sender's id.
            ..=0 => own == unsafe { info.si_pid() },
            _ => number == libc::SIGXCPU,
        };
        if !is_own {
            handler(number);
        }
    };
    // SAFETY: the only handler reads atomics and calls kill, which a signal handler may.
    unsafe { signal_hook_registry::register_sigaction(number, action) }.map(drop)
}

/// Keeps threads from reserving 64 MB each, and makes `ulimit -f` an error and not a death.
pub(super) fn spare_memory_and_survive_file_limits() {
    // Unlike an ignored signal, a handled one is not inherited by the job.
    extern "C" fn nothing(_: c_int) {}
    let action = SigAction::new(
        SigHandler::Handler(nothing),
        SaFlags::SA_RESTART,
        SigSet::empty(),
    );
    // SAFETY: the handler does nothing.
    let _ = unsafe { signal::sigaction(Signal::SIGXFSZ, &action) };
    #[cfg(target_env = "gnu")]
    // SAFETY: mallopt takes two plain numbers.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2)
    };
}

/// An empty file in memory. By system call, since glibc has had `memfd_create` only from 2.27.
pub(super) fn memory_file(name: &CStr) -> std::io::Result<OwnedFd> {
    // SAFETY: the name ends in a zero byte and outlives the call.
    let result = unsafe { libc::syscall(libc::SYS_memfd_create, name.as_ptr(), libc::MFD_CLOEXEC) };
    let descriptor = nix::errno::Errno::result(result)?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor as c_int) })
}

/// Whether the loader accepts our shim at this path.
pub(super) fn can_load_shim(path: &str) -> bool {
    // SAFETY: the shim's constructor does nothing without the variables that are set afterwards.
    unsafe { Library::open(Some(path), RTLD_LAZY) }
        .map(std::mem::forget)
        .is_ok()
}

/// Loads an MPI library, and has the preloaded shim start it. Returns only with an error.
pub(super) fn start_mpi(path: &str) -> Result<(), String> {
    let reason = |error: libloading::Error| match std::error::Error::source(&error) {
        Some(source) => source.to_string(),
        None => error.to_string(),
    };
    // SAFETY: this process exists to run that library's code, and the shim's function takes nothing.
    unsafe {
        std::mem::forget(Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL).map_err(reason)?);
        let this = Library::this();
        let start = this.get::<unsafe extern "C" fn()>(c"mpi_doctor_start_mpi");
        start.map_err(reason)?();
    }
    Ok(())
}
