//! The operating system, the user, the limits, and the container or allocation around the job.

use std::path::Path;

use nix::sys::resource::{self, RLIM_INFINITY, getrlimit, setrlimit};
use nix::unistd::{Pid, Uid, User};
use procfs::process::Process;
use procfs::{Current, Meminfo};

use super::files;
use super::job::Job;
use crate::case::{Environment, Limit, Limits, Resource, Segments, System, ranges};

const KERNEL_MODULES: &[&str] = &[
    "amdgpu",
    "cxi_core",
    "efa",
    "gdrdrv",
    "hfi1",
    "ib_core",
    "ib_ipoib",
    "ib_uverbs",
    "irdma",
    "knem",
    "mana_ib",
    "mlx4_ib",
    "mlx5_ib",
    "nv_peer_mem",
    "nvidia",
    "nvidia_peermem",
    "nvidia_uvm",
    "rdma_cm",
    "rdma_rxe",
    "rdma_ucm",
    "xpmem",
];

pub(super) fn examine(job: &Job) -> System {
    let kernel = nix::sys::utsname::uname().map(|it| files::text(it.release()));
    let release = files::read("/etc/os-release")
        .or_else(|_| files::read("/usr/lib/os-release"))
        .unwrap_or_default();
    let scheduler = crate::scheduler::job(&job.environment);
    let loaded = KERNEL_MODULES
        .iter()
        .filter(|name| Path::new("/sys/module").join(name).exists());
    let distribution = files::field(&release, "PRETTY_NAME=").unwrap_or_default();
    let user = job.variable("USER").or(job.variable("LOGNAME"));
    System {
        distribution: distribution.trim_matches('"').into(),
        kernel: kernel.unwrap_or_default(),
        architecture: std::env::consts::ARCH.into(),
        user: user.unwrap_or_default().into(),
        uid: Uid::effective().as_raw(),
        home: job.variable("HOME").map(Into::into),
        allowed_cpus: allowed_cpus().unwrap_or_default(),
        memory_bytes: Meminfo::current().ok().map(|memory| memory.mem_total),
        user_tasks: user_tasks(),
        ptrace_scope: files::number("/proc/sys/kernel/yama/ptrace_scope"),
        umask: job
            .request
            .umask
            .or_else(|| Process::myself().ok()?.status().ok()?.umask),
        segments: segments(),
        kernel_modules: loaded.map(|&name| name.into()).collect(),
        container: container(job),
        scheduler: scheduler.map(|(scheduler, _)| scheduler.name.into()),
        job_id: scheduler.map(|(_, id)| id.into()),
        modules: job.list("LOADEDMODULES").map(Into::into).collect(),
        ..System::default()
    }
}

/// The user's name. It is a probe of its own, as it may ask a directory server.
pub(super) fn user_name() -> Option<String> {
    Some(User::from_uid(Uid::effective()).ok()??.name)
}

fn segments() -> Option<Segments> {
    let all = procfs::SharedMemorySegments::current().ok()?.0;
    let uid = Uid::effective().as_raw();
    let own_stale = all
        .iter()
        .filter(|it| u32::from(it.uid) == uid && it.nattch == 0);
    Some(Segments {
        used: all.len() as u64,
        most: files::number("/proc/sys/kernel/shmmni")?,
        own_stale: own_stale.count() as u64,
    })
}

fn allowed_cpus() -> Option<String> {
    let Ok(set) = nix::sched::sched_getaffinity(Pid::this()) else {
        // The call fails on a machine with more CPUs than its fixed set holds.
        let spans = Process::myself().ok()?.status().ok()?.cpus_allowed_list?;
        let cpus = spans.into_iter().flat_map(|(first, last)| first..=last);
        return Some(ranges::fold_numbers(cpus));
    };
    let cpus = (0..nix::sched::CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true));
    Some(ranges::fold_numbers(cpus.map(|cpu| cpu as u32)))
}

/// The user's processes and threads, less those of the probes.
pub(super) fn user_tasks() -> Option<u64> {
    let (uid, own) = (Uid::current().as_raw(), Pid::this().as_raw());
    let all = procfs::process::all_processes().ok()?.flatten();
    let users = all.filter(|process| process.uid().is_ok_and(|owner| owner == uid));
    let stats = users.filter_map(|process| process.stat().ok());
    let others = stats.filter(|stat| stat.pid != own && stat.ppid != own);
    Some(others.map(|stat| stat.num_threads.unsigned_abs()).sum())
}

fn container(job: &Job) -> Option<String> {
    let runtimes = crate::container::ALL.iter().flat_map(|it| it.signs);
    let signs = runtimes.chain(&[("KUBERNETES_SERVICE_HOST", "kubernetes")]);
    let by_variable = signs.clone().find(|(name, _)| job.variable(name).is_some());
    let is_file = |(sign, _): &&(&str, _)| sign.starts_with('/') && Path::new(sign).exists();
    let found = by_variable.or_else(|| signs.clone().find(is_file));
    found
        .map(|&(_, name)| name.into())
        .or_else(|| files::value("/run/systemd/container"))
}

pub(crate) fn rlimit(resource: Resource) -> resource::Resource {
    match resource {
        Resource::Memlock => resource::Resource::RLIMIT_MEMLOCK,
        Resource::Nofile => resource::Resource::RLIMIT_NOFILE,
        Resource::Nproc => resource::Resource::RLIMIT_NPROC,
        Resource::AddressSpace => resource::Resource::RLIMIT_AS,
        Resource::Stack => resource::Resource::RLIMIT_STACK,
        Resource::Data => resource::Resource::RLIMIT_DATA,
        Resource::Fsize => resource::Resource::RLIMIT_FSIZE,
    }
}

/// This process's environment, as text.
pub(crate) fn own_environment() -> Environment {
    let variables = std::env::vars_os();
    variables
        .map(|(name, value)| (files::text(name), files::text(value)))
        .collect()
}

/// The limits of this process.
pub(crate) fn own_limits() -> Limits {
    let finite = |value| (value != RLIM_INFINITY).then_some(value);
    let limit = |&resource: &Resource| {
        let (soft, hard) = getrlimit(rlimit(resource)).ok()?;
        let (soft, hard) = (finite(soft), finite(hard));
        Some((resource, Limit { soft, hard }))
    };
    Resource::ALL.iter().filter_map(limit).collect()
}

/// Raises this process's soft limits, so that a low one does not also break the probes.
pub(super) fn raise_soft_limits() {
    for &resource in Resource::ALL {
        // Some libraries size a table or each thread's stack by these two.
        let enough = match resource {
            Resource::Nofile => 4096,
            Resource::Stack => 8 << 20,
            _ => RLIM_INFINITY,
        };
        if let Ok((soft, hard)) = getrlimit(rlimit(resource)) {
            let _ = setrlimit(rlimit(resource), soft.max(enough).min(hard), hard);
        }
    }
}
