//! Flux's launcher, inside an allocation. Its options are those of flux-core 0.88.

use super::{Behaviour, Launcher, Nodes, Start};
use crate::case::LauncherFamily;
use crate::command::{Grammar, Names, Plan, Role, Strength, Syntax, Table, option};

pub(crate) static RECORD: Launcher = Launcher {
    family: LauncherFamily("flux-run"),
    // Its scheduler's record names it, by a command and a verb.
    commands: Names(""),
    marks: Names(""),
    daemons: Names(""),
    syntax: Some(Syntax {
        grammar: Grammar::Getopt,
        tables: &[JOB_OPTIONS, OPTIONS],
    }),
    variables: &[],
    refine_role,
    configuration: |_| Vec::new(),
    program_file: None,
    strength: |_, _, _| Some(Strength::Option),
    start: Start::Service,
    messages: &[],
    alternatives: Names(""),
    rank_variables: Names("FLUX_TASK_RANK"),
    size_variables: Names("FLUX_JOB_SIZE"),
    node_variable: None,
    local_rank_variable: Some("FLUX_TASK_LOCAL_ID"),
    own_variables: Names("FLUX_ PMI_"),
    searches_folder: false,
    needs_second_interrupt: true,
    passes: |plan, _| passes_all(plan),
    forward: |plan, name, value| {
        // Its rules apply in order.
        let rule = option("--env", &[&format!("{name}={value}")]);
        let options = &plan.invocation.options;
        let end = options.iter().take_while(|it| it.name != "--").count();
        if !passes_all(plan) {
            plan.invocation.options.insert(end, rule);
        }
    },
    one_per_node: Some(one_per_node),
    two_ranks: || None,
    behaviour: Behaviour::UNKNOWN,
};

/// Those that it shares with the command that submits a script.
#[rustfmt::skip]
pub(crate) const JOB_OPTIONS: Table = &[
    (Role::JobName, Names("job-name=")),
    (Role::Folder, Names("cwd=")),
    (Role::NodeCount, Names("N|nodes=")),
    (Role::Output, Names("output= error= l|label-io")),
    (Role::Quiet, Names("quiet")),
    (Role::Sets(""), Names("env=")),
    (Role::LimitsEnvironment, Names("env-remove= env-file=")),
    (Role::SideEffect, Names(
        "begin-time= dependency= dry-run flags= help? input= list-plugins signal= urgency=")),
    (Role::Plain, Names(
        "add-file= B|bank= o|setopt= q|queue= requires= rlimit= S|setattr= t|time-limit=
         u|unbuffered x|exclusive")),
];

#[rustfmt::skip]
const OPTIONS: Table = &[
    (Role::Ranks, Names("n|ntasks=")),
    (Role::RanksPerNode, Names("tasks-per-node=")),
    (Role::Mapping, Names("taskmap=")),
    (Role::ForRanksOnly, Names(
        "c|cores-per-task= cores= g|gpus-per-task= gpus-per-node= tasks-per-core=")),
    (Role::Plain, Names("v|verbose wait-event=")),
];

fn refine_role(_: &Plan, name: &str, value: &str) -> Option<Role> {
    let key = value.split(['=', '.']).next().unwrap_or_default();
    match name.trim_start_matches('-') {
        "env" if value.starts_with(['-', '^']) || !value.contains('=') => {
            Some(Role::LimitsEnvironment)
        }
        "o" | "setopt" if Names("output pty").has(key) => Some(Role::Output),
        "o" | "setopt" if Names("input initrc userrc stage-in").has(key) => Some(Role::SideEffect),
        _ => None,
    }
}

fn passes_all(plan: &Plan) -> bool {
    plan.directives_for(&[Role::LimitsEnvironment]).is_empty()
}

fn one_per_node(plan: &mut Plan, nodes: &Nodes) {
    let given = plan
        .directives_for(&[Role::NodeCount])
        .pop()
        .map(|it| it.value);
    plan.retain_options(|role, _| role != Role::NodeCount);
    let count = match nodes.hosts.len() {
        0 => given.unwrap_or("1".into()),
        count => count.to_string(),
    };
    let options = &mut plan.invocation.options;
    options.extend(["-N", "-n"].map(|name| option(name, &[&count])));
    let hosts = format!("host:{}", nodes.hosts.join(","));
    options.extend((!nodes.hosts.is_empty()).then(|| option("--requires", &[&hosts])));
}
