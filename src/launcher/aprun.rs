//! Cray's aprun, on ALPS and on PALS.
//!
//! It has not been run: these options are from HPE's manual and from the aprun of Cray's CLI.

use super::{Behaviour, ConfigLine, Launcher, Start};
use crate::case::LauncherFamily;
use crate::command::{Grammar, Names, Plan, Role, Strength, Syntax, Table, option};

pub(crate) static RECORD: Launcher = Launcher {
    family: LauncherFamily("aprun"),
    commands: Names("aprun"),
    marks: Names(""),
    daemons: Names(""),
    syntax: Some(Syntax {
        grammar: Grammar::ExactNames,
        tables: &[OPTIONS],
    }),
    variables: &[(Role::SideEffect, Names("APRUN_PROCINFO_FILE"))],
    refine_role: |_, _, _| None,
    configuration,
    program_file: None,
    strength: |_, _, _| Some(Strength::Option),
    start: Start::Service,
    messages: &[],
    alternatives: Names(""),
    rank_variables: Names("ALPS_APP_PE"),
    size_variables: Names(""),
    node_variable: None,
    local_rank_variable: None,
    own_variables: Names("ALPS_ PMI_"),
    searches_folder: false,
    needs_second_interrupt: false,
    passes: |_, _| true,
    forward: |_, _, _| {},
    one_per_node: Some(one_per_node),
    two_ranks: || None,
    behaviour: Behaviour::UNKNOWN,
};

const OPTIONS: Table = &[
    (Role::Ranks, Names("n|pes=")),
    (Role::RanksPerNode, Names("N|pes-per-node=")),
    // ALPS numbers its nodes, so these are not host names.
    (Role::UnknownHosts, Names("L|node-list= l|node-list-file=")),
    (Role::Folder, Names("wdir=")),
    (Role::Mapping, Names(
        "cc|cpu-binding= cp|cpu-binding-file= d|cpus-per-pe= j|cpus-per-cu= S|pes-per-numa-node=
         sl= sn= ss|strict-memory-containment")),
    (Role::ForRanksOnly, Names("B|batch-args R|relaunch=")),
    (Role::Transfers, Names("transfer")),
    (Role::SideEffect, Names("procinfo-file=")),
    (Role::Sets(""), Names("e|environment-override=")),
    (Role::Plain, Names(
        "a|architecture= abort-on-failure no-abort-on-failure b|bypass-app-transfer C|reconnect
         D|debug= E|exclude-node-list= exclude-node-list-file= F|access-mode= m|memory-per-pe=
         mpmd-env= p|protection-domain= p-governor= p-state= pmi= q|quiet|silent
         r|specialized-cpus= sstartup no-sstartup t|cpu-time-limit= T|sync-output z|zone-sort
         Z|zone-sort-secs=")),
];

/// Unless told not to, it copies the program to the nodes. No real option says so.
fn configuration(plan: &Plan) -> Vec<ConfigLine> {
    let transfers = plan
        .invocation
        .option(&["b", "bypass-app-transfer"])
        .is_none();
    Vec::from_iter(transfers.then(|| ConfigLine {
        place: "its defaults (give -b)".into(),
        options: vec![option("--transfer", &[])],
        has_more: false,
    }))
}

fn one_per_node(plan: &mut Plan, nodes: &super::Nodes) {
    let count = nodes.hosts.len().max(1).to_string();
    plan.invocation
        .options
        .extend([option("-N", &["1"]), option("-n", &[&count])]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_line_with_two_programs() {
        let words = shlex::split("aprun -b -n 8 -N 4 -cc cpu -ss -e A=1 ./a : -n 2 ./b").unwrap();
        let plan = Plan::new(&words, [].into(), [].into(), "/".into());
        assert_eq!(
            (plan.invocation.family.name(), plan.invocation.ranks),
            ("aprun", Some(10))
        );
        assert_eq!(
            (plan.not_understood(), plan.intercepts_program()),
            (None, None)
        );
        let probe = plan.on_each_node(&["a".into(), "b".into()], &["probe".into()], None);
        assert_eq!(
            probe.unwrap().words().join(" "),
            "aprun -b -e A=1 -N 1 -n 2 probe"
        );
    }
}
