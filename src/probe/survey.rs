//! All probes, in the order that they depend on each other.

use std::path::Path;

use super::job::Job;
use super::software::Software;
use super::task::Pool;
use super::{
    Request, bears_on_mpi, calls, cma, folders, gpu, libfabric, network, rdma, settings, slurm,
    software, system, topology, ucx,
};
use crate::case::{Gap, Node, Ucx};
use crate::container::Line;

/// What is known of this node without any probe.
pub(crate) fn unsurveyed(request: &Request) -> Node {
    let mut environment = request.environment.clone();
    environment.retain(|name, _| bears_on_mpi(name));
    Node {
        host: network::host_name(),
        environment,
        settings: settings::without_files(request),
        limits: request.limits.clone(),
        ..Node::default()
    }
}

/// The node as the job's ranks see it.
pub(crate) fn survey(request: &Request) -> Node {
    match Line::of(&request.invocation) {
        Some(line) => super::container::survey(request, &line),
        None if request.in_container => super::container::from_inside(request),
        None => of_this_place(request),
    }
}

/// Runs all probes, concurrently and each with a time limit.
pub(super) fn of_this_place(request: &Request) -> Node {
    let job = shared(Job::new(request));
    let pool = Pool::new();
    // For the probes that do more than read.
    let active = pool.unless(request.passive);
    let root = Path::new("/");
    let software = pool.start("libraries", |gaps| software::examine(job, gaps));
    let system = pool.start("system", |_| system::examine(job));
    let user = pool.start("user", |_| system::user_name());
    let rdma = pool.start("rdma", |_| rdma::ports(root));
    let gpu = pool.start("gpu", |_| gpu::examine(root));
    let interfaces = pool.start("interfaces", network::interfaces);
    let names = active.start("names", |gaps| network::names(job, gaps));
    let connection = active.start("connections", |_| network::try_peer(job));
    let cma = active.start("cma", |_| cma::examine(job));
    let calls = active.start("system-calls", |_| calls::examine());
    let launch_name = active.start("names", |gaps| network::launch_name(job, gaps));
    let closed_folder = pool.start("folder", |_| folders::closed(job));
    let dev_shm = pool.start("dev-shm", |_| folders::dev_shm(job));
    let slurm = pool
        .unless(request.passive || request.in_container)
        .start("slurm", |gaps| slurm::examine(job, gaps));

    let mut gaps = Vec::new();
    let software = software(&mut gaps).unwrap_or_default();
    let stack = examine_stack(pool, job, shared(software), &mut gaps);
    let mut node = Node {
        system: system(&mut gaps).unwrap_or_default(),
        rdma: rdma(&mut gaps).unwrap_or_default(),
        interfaces: interfaces(&mut gaps).unwrap_or_default(),
        names: names(&mut gaps).unwrap_or_default(),
        connections: connection(&mut gaps).flatten().into_iter().collect(),
        launch_name: launch_name(&mut gaps).flatten(),
        closed_folder: closed_folder(&mut gaps).flatten(),
        dev_shm: dev_shm(&mut gaps),
        slurm: slurm(&mut gaps).flatten(),
        gpu: gpu(&mut gaps).flatten(),
        ..stack
    };
    if let Some(name) = user(&mut gaps).flatten() {
        node.system.user = name;
    }
    (node.system.fatal_calls, node.system.denied_calls) = calls(&mut gaps).unwrap_or_default();
    if let Some((works, fatal_call)) = cma(&mut gaps).flatten() {
        node.system.cma = Some(works);
        node.system.fatal_calls.extend(fatal_call);
    }
    if request.passive {
        let reason = "only files were read: no device, library, name or connection was tried";
        gaps.push(Gap::new("survey", reason));
    }
    gaps.dedup();
    Node { gaps, ..node }
}

/// The probes that need to know the job's software.
fn examine_stack(
    pool: Pool,
    job: &'static Job,
    software: &'static Software,
    gaps: &mut Vec<Gap>,
) -> Node {
    let request = &job.request;
    let active = pool.unless(request.passive);
    let ucx = active.start("ucx", |gaps| ucx::examine(job, software, gaps));
    let worker = active.start("ucx", |gaps| ucx::worker(job, software, gaps));
    let topology = pool.start("hwloc", |gaps| topology::examine(job, software, gaps));
    let settings = pool.start("settings", |_| settings::collect(job, software));
    let mut settings = settings(gaps).unwrap_or_else(|| settings::without_files(request));

    let known = shared(settings.clone());
    let tmpdir = pool.start("tmpdir", |_| folders::tmpdir(job, known));
    let providers = pool.start("modules", |_| settings::providers(job, known));
    let libfabric = active.start("libfabric", |gaps| {
        libfabric::examine(job, software, known, gaps)
    });
    let xml = active.start("hwloc-xml", |gaps| {
        topology::xml::examine(job, software, known, gaps)
    });
    let spelling = active.start("spelling", |_| settings::suggestions(job, software, known));

    let suggestions = spelling(gaps).unwrap_or_default();
    for setting in &mut settings {
        setting.did_you_mean = suggestions.get(&setting.name).cloned();
    }
    let (worker, worker_messages) = worker(gaps).unwrap_or_default();
    Node {
        settings,
        program: software.program.clone(),
        launcher: software.launcher.clone(),
        ucx: ucx(gaps).flatten().map(|ucx| Ucx {
            worker,
            worker_messages,
            ..ucx
        }),
        libfabric: libfabric(gaps).flatten(),
        topology: topology(gaps).flatten(),
        topology_xml: xml(gaps).flatten(),
        tmpdir: tmpdir(gaps),
        providers: providers(gaps).unwrap_or_default(),
        ..unsurveyed(request)
    }
}

/// Keeps a value until the process ends, since a stuck probe's thread may use it until then.
fn shared<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
