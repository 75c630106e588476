//! `mpi-doctor __node`: probes one of a job's nodes, and answers through the launcher.

use std::process::ExitCode;

use crate::case::ranges;
use crate::launch::{self, Reporter, payload};
use crate::probe::{self, Request};

/// What every node is asked, and all of the job's nodes, folded.
pub(super) type Question = (Request, String);

/// `__node TOKEN QUESTION`.
pub(crate) fn node_main(arguments: &[String]) -> ExitCode {
    let [token, question] = arguments else {
        return ExitCode::FAILURE;
    };
    let Some((mut request, hosts)) = payload::decode::<Question>(question) else {
        return ExitCode::FAILURE;
    };
    let reporter = Reporter::new(token, request.invocation.family.record().node_variable);
    let mut here = launch::plan_here(&[]);
    let of_launcher = request.invocation.family.record().own_variables;
    if request.in_container {
        // The image's values win over the launch's.
        here.environment
            .retain(|name, _| !of_launcher.iter().any(|it| name.starts_with(it)));
        request
            .environment
            .retain(|name, _| !here.environment.contains_key(name));
    } else {
        here.environment
            .retain(|name, _| !crate::launcher::is_own_variable(name));
    }
    here.environment.append(&mut request.environment);
    here.invocation = request.invocation.clone();
    request.environment = here.after_prefixes(here.environment.clone());
    request.limits = here.limits;
    // The launcher is the launch node's business.
    request.invocation.launcher_path = request
        .invocation
        .launcher_path
        .filter(|path| std::path::Path::new(path).exists());
    // Each node tries only the next, so that the work does not grow with the job.
    request.peers = Vec::from_iter(next_host(&hosts, reporter.host()));
    reporter.send_node(probe::survey(&request));
    ExitCode::SUCCESS
}

fn next_host(hosts: &str, own: &str) -> Option<String> {
    let hosts = ranges::expand_hosts(hosts);
    let position = hosts.iter().position(|host| ranges::same_host(host, own))?;
    hosts
        .get((position + 1) % hosts.len())
        .filter(|_| hosts.len() > 1)
        .cloned()
}
