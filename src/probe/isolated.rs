//! `mpi-doctor __probe VERB`: the child's side of a probe, and the stream that it answers in.
//!
//! A child prints marked lines of JSON among whatever the foreign code logs. One stream keeps
//! their order, which ties each logged error to the step that caused it.

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{
    Request, cma, container, ffi, files, libfabric, network, survey, system, topology, ucx,
};
use crate::case::Node;

const MARK: char = '\u{1e}';

/// The body of `mpi-doctor __probe ARGUMENTS`.
///
/// `survey [FILE]` reads a [`Request`] as JSON, by default from standard input, and prints the node.
pub(crate) fn isolated_main(arguments: &[String]) -> ExitCode {
    let (verb, rest) = arguments
        .split_first()
        .map_or(("", arguments), |(verb, rest)| (verb, rest));
    let result = match verb {
        "survey" => print_survey(rest.first()),
        "image" => container::print_answer(rest),
        "takes-shim" => container::print_takes_shim(rest),
        "cma" => cma::try_calls(),
        "names" => network::resolve_each(rest),
        "ucx" => ucx::open_each(rest),
        "ucx-worker" => ucx::create_worker(rest),
        "ucx-names" => ffi::ucx::Ucx::load(rest).and_then(|ucx| ucx.print_variables()),
        "libfabric" => libfabric::open_each(rest),
        "libfabric-names" => libfabric::print_variables(rest),
        "hwloc" => topology::load(rest),
        _ => Err(format!("no probe is named `{verb}`")),
    };
    if let Err(error) = &result {
        let _ = writeln!(io::stderr(), "{error}");
    }
    ffi::process::exit_at_once(if result.is_ok() { 0 } else { 2 })
}

fn print_survey(file: Option<&String>) -> Result<(), String> {
    let text = file.map_or_else(|| io::read_to_string(io::stdin()), files::read);
    let text = text.map_err(|error| format!("cannot read the request: {error}"))?;
    let mut request: Request = serde_json::from_str(&text)
        .map_err(|error| format!("the request is malformed: {error}"))?;
    crate::debug_log::join(|| {
        let mut secrets = crate::report::Secrets::of_process();
        secrets.learn(&mut request.environment);
        secrets.learn(&mut request.invocation);
        secrets
    });
    let node = survey_as_child(request, survey);
    let node = serde_json::to_string(&node).map_err(|error| error.to_string())?;
    writeln!(io::stdout(), "{node}").map_err(|error| format!("cannot write the result: {error}"))
}

/// Surveys with room to work in. A request without limits is given this process's own.
pub(super) fn survey_as_child(mut request: Request, survey: fn(&Request) -> Node) -> Node {
    if request.limits.is_empty() {
        request.limits = system::own_limits();
    }
    system::raise_soft_limits();
    ffi::process::reduce_footprint();
    survey(&request)
}

/// Sends one record to the parent, after all that has been logged so far.
pub(super) fn send(record: &impl Serialize) {
    ffi::process::flush_c_streams();
    if let Ok(json) = serde_json::to_string(record) {
        let _ = io::stdout().write_all(format!("\n{MARK}{json}\n").as_bytes());
    }
}

/// A child's records, each with the lines logged before it, and then the lines after the last.
pub(super) fn receive<T: DeserializeOwned>(output: &str) -> (Vec<(Vec<&str>, T)>, Vec<&str>) {
    let (mut records, mut lines) = (Vec::new(), Vec::new());
    for line in output.lines().filter(|line| !line.trim().is_empty()) {
        match line.strip_prefix(MARK).map(serde_json::from_str) {
            Some(Ok(record)) => records.push((std::mem::take(&mut lines), record)),
            Some(Err(_)) => {}
            None => lines.push(line),
        }
    }
    (records, lines)
}
