//! Finds and ends the processes of a launch. Ranks leave their launcher's group and session, so
//! they are known by descent, or by a variable.

use std::collections::HashMap;
use std::ffi::OsString;
use std::time::{Duration, Instant};

use procfs::process::{Process, Stat};

use super::sys;
use crate::case::Environment;
use crate::launcher;

pub(super) fn own_pid() -> i32 {
    std::process::id().cast_signed()
}

fn all() -> impl Iterator<Item = Process> {
    let all = procfs::process::all_processes();
    all.into_iter().flatten().flatten()
}

/// A zombie's other threads may still run.
fn runs(process: &Stat) -> bool {
    process.state != 'Z' || process.num_threads > 1
}

/// A process that exists and has not ended.
pub(super) fn find(pid: i32) -> Option<Stat> {
    Process::new(pid).ok()?.stat().ok().filter(runs)
}

/// These processes and their descendants, as far as they still run.
pub(super) fn families(roots: &[i32]) -> Vec<Stat> {
    let mut children: HashMap<i32, Vec<Stat>> = HashMap::new();
    let mut found = Vec::new();
    for stat in all().filter_map(|process| process.stat().ok()) {
        match roots.contains(&stat.pid) {
            true => found.push(stat),
            false => children.entry(stat.ppid).or_default().push(stat),
        }
    }
    let mut position = 0;
    while let Some(parent) = found.get(position) {
        found.extend(children.remove(&parent.pid).unwrap_or_default());
        position += 1;
    }
    found.retain(runs);
    found
}

/// The kernel keeps 15 bytes of a process's name.
fn is_named(process: &Stat, name: &str) -> bool {
    name.get(..15).unwrap_or(name) == process.comm
}

fn is_daemon(process: &Stat) -> bool {
    let is_command = launcher::commands().any(|name| is_named(process, name));
    !is_command && launcher::daemons().any(|name| is_named(process, name))
}

/// Whether a process belongs to a launcher, and not to a rank.
pub(super) fn is_launcher(process: &Stat) -> bool {
    is_daemon(process) || launcher::commands().any(|name| is_named(process, name))
}

pub(super) fn in_group(group: i32) -> impl Iterator<Item = i32> {
    let stats = all().filter_map(|process| process.stat().ok());
    stats.filter_map(move |stat| (stat.pgrp == group).then_some(stat.pid))
}

/// The environment that a process was started with.
pub(crate) fn environment(pid: i32) -> Environment {
    let variables = Process::new(pid).and_then(|process| process.environ());
    let text = |text: OsString| text.to_string_lossy().into_owned();
    variables
        .into_iter()
        .flatten()
        .map(|(name, value)| (text(name), text(value)))
        .collect()
}

pub(super) fn variable(pid: i32, name: &str) -> Option<String> {
    environment(pid).remove(name)
}

/// This user's other processes in which a variable has a value that fits.
pub(super) fn with_variable(name: &str, fits: impl Fn(&str) -> bool) -> Vec<i32> {
    let user = nix::unistd::geteuid().as_raw();
    let own = all().filter(|process| process.uid().is_ok_and(|uid| uid == user));
    let pids = own
        .map(|process| process.pid)
        .filter(|&pid| pid != own_pid());
    pids.filter(|&pid| variable(pid, name).is_some_and(|value| fits(&value)))
        .collect()
}

/// For each of these processes, the rank in the container that it runs, or else the process itself.
pub(super) fn through_containers(pids: &[i32]) -> Vec<i32> {
    let contained = with_variable(super::shim::OUTER_PID, |_| true);
    let outer = |pid: i32| variable(pid, super::shim::OUTER_PID)?.parse::<i32>().ok();
    let pairs: Vec<_> = contained.into_iter().map(|pid| (outer(pid), pid)).collect();
    let inner = |&pid: &i32| {
        let all = || pairs.iter().filter(|it| it.0 == Some(pid)).map(|it| it.1);
        let has_mpi = |&pid: &i32| !super::sampling::mpi_libraries(pid).is_empty();
        all().find(has_mpi).or(all().next()).unwrap_or(pid)
    };
    pids.iter().map(inner).collect()
}

/// How much these processes and their children have computed, read and written, in ticks of 10 ms
/// or 64 KiB, and whether one of them waits for a disk.
pub(super) fn work_done(pids: &[i32]) -> (u64, bool) {
    let family = families(pids);
    let work = |stat: &Stat| {
        let io = Process::new(stat.pid).and_then(|process| process.io());
        let bytes = io.map_or(0, |io| io.rchar + io.wchar);
        stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs() + (bytes >> 16)
    };
    let on_disk = family.iter().any(|stat| stat.state == 'D');
    (family.iter().map(work).sum(), on_disk)
}

/// Whether two results of [`work_done`], about half a second apart, show more than a loop around
/// `sleep` would.
pub(super) fn has_worked((before, _): (u64, bool), (after, on_disk): (u64, bool)) -> bool {
    on_disk || after.abs_diff(before) >= 3
}

/// Ends these processes and their descendants. The launchers get `grace` to
/// take their remote ranks with them.
pub(super) async fn end(roots: Vec<i32>, grace: Duration) {
    // A process in an uninterruptible wait may never go.
    const GIVE_UP: Duration = Duration::from_secs(3);
    let started = Instant::now();
    let mut alive = families(&roots);
    // A daemon carries the launcher's last orders to other nodes.
    for process in alive
        .iter()
        .filter(|process| !is_daemon(process) && !["ssh", "rsh"].contains(&&*process.comm))
    {
        tracing::debug!(process.pid, process.comm, "ending a process");
        sys::send(process.pid, libc::SIGTERM);
    }
    while !alive.is_empty() && started.elapsed() < grace + GIVE_UP {
        tokio::time::sleep(Duration::from_millis(10)).await;
        // By its start time, since the id of one that has gone may be used again.
        alive.retain(|old| find(old.pid).is_some_and(|now| now.starttime == old.starttime));
        alive = families(&Vec::from_iter(alive.iter().map(|process| process.pid)));
        for process in alive.iter().filter(|_| started.elapsed() >= grace) {
            sys::send(process.pid, libc::SIGKILL);
        }
    }
}
