//! System calls that the standard library and nix do not offer safely.

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::unistd::{ForkResult, Pid, fork};

/// Gives a child its own process group, no core file and a memlock limit. It dies with its parent.
pub(in crate::probe) fn confine(command: &mut Command, memlock: Option<u64>) {
    let prepare = move || {
        let _ = prctl::set_pdeathsig(Signal::SIGKILL);
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        if let (Some(soft), Ok((_, hard))) = (memlock, getrlimit(Resource::RLIMIT_MEMLOCK)) {
            let _ = setrlimit(Resource::RLIMIT_MEMLOCK, soft.min(hard), hard);
        }
        Ok(())
    };
    // SAFETY: `prepare` makes only system calls, which are safe between fork and exec.
    unsafe { command.process_group(0).pre_exec(prepare) };
}

/// Lets this process live within small limits on its address space and file size, and leave no core.
pub(in crate::probe) fn reduce_footprint() {
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    // SAFETY: this only tunes malloc, which would reserve 64 MB for each thread.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// Writes out what C code has buffered.
pub(in crate::probe) fn flush_c_streams() {
    // SAFETY: a null stream means all streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Ends the process without running the destructors of foreign libraries, which may hang.
pub(in crate::probe) fn exit_at_once(status: i32) -> ! {
    flush_c_streams();
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// A copy of this process that only sleeps, for at most a few seconds and no longer than this one.
pub(in crate::probe) fn fork_sleeper() -> nix::Result<Pid> {
    // SAFETY: the child makes only system calls, and never returns.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        let _ = prctl::set_pdeathsig(Signal::SIGKILL);
        // SAFETY: both are plain system calls.
        unsafe {
            libc::sleep(5);
            libc::_exit(0)
        }
    };
    Ok(child)
}

/// Makes a system call with one number for every argument, in a child that exits with its errno.
pub(in crate::probe) fn call_in_child(
    number: libc::c_long,
    argument: libc::c_long,
) -> nix::Result<nix::sys::wait::WaitStatus> {
    // SAFETY: the child makes only system calls, and never returns.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        let _ = prctl::set_dumpable(false);
        // SAFETY: whatever the call does to this copy's memory, nothing reads it afterwards.
        unsafe {
            let result = libc::syscall(
                number, argument, argument, argument, argument, argument, argument,
            );
            libc::_exit(if result < 0 {
                nix::errno::Errno::last_raw()
            } else {
                0
            })
        }
    };
    nix::sys::wait::waitpid(child, None)
}
