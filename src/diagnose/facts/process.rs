//! What a process inherits beside its variables and limits: its umask and its system call filter.

use super::{Definition, Fact, Find, Job, Scope, require};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "umask-denies-owner",
        about: "The umask takes permissions from a new file's own owner. `instead` does not.",
        fields: &[&["umask", "instead"]],
        scope: Scope::AllNodes,
        find: Find::One(umask),
    },
    Definition {
        name: "call-filtered",
        about: "A seccomp filter refuses a system call or, if `fatal`, kills its caller.",
        fields: &[&["name", "fatal", "container"]],
        scope: Scope::AllNodes,
        find: Find::Each(filtered),
    },
];

fn umask(job: &Job) -> Option<Fact> {
    let mask = job.node.system.umask?;
    require(mask & 0o700 != 0)?;
    let fact = Fact::default()
        .with("umask", format!("{mask:03o}"))
        .with("instead", format!("{:03o}", mask & 0o077));
    Some(fact.probed("system", format!("umask {mask:03o}")))
}

fn filtered(job: &Job) -> Vec<Fact> {
    let system = &job.node.system;
    let fact = |call: &String| {
        let fatal = system.fatal_calls.contains(call);
        let answer = if fatal {
            "kills the caller"
        } else {
            "is refused"
        };
        Fact::default()
            .with("name", call)
            .flag("fatal", fatal)
            .maybe("container", system.container.as_ref())
            .probed(
                "system",
                format!("under the seccomp filter, {call} {answer}"),
            )
    };
    // The probe of cross-memory attach comes last, and MPI is likeliest to make that call.
    let calls = system.fatal_calls.iter().rev().chain(&system.denied_calls);
    calls.map(fact).collect()
}
