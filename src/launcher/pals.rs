//! The mpiexec of HPE's Cray PALS.
//!
//! It is closed source and has not been run: these options are from sites' user guides.

use super::{Behaviour, ConfigLine, Launcher, Start};
use crate::case::LauncherFamily;
use crate::command::{Grammar, Names, Plan, Role, Strength, Syntax, Table, option};

pub(crate) static RECORD: Launcher = Launcher {
    family: LauncherFamily("pals"),
    commands: Names(""),
    marks: Names("libpals PALS_"),
    daemons: Names("palsd"),
    syntax: Some(Syntax {
        grammar: Grammar::ExactNames,
        tables: &[OPTIONS],
    }),
    variables: &[],
    refine_role: |_, _, _| None,
    configuration,
    program_file: None,
    strength: |_, _, _| Some(Strength::Option),
    start: Start::Service,
    messages: &[],
    alternatives: Names(""),
    rank_variables: Names("PALS_RANKID"),
    size_variables: Names(""),
    node_variable: None,
    local_rank_variable: Some("PALS_LOCAL_RANKID"),
    own_variables: Names("PALS_ PMI_"),
    searches_folder: false,
    needs_second_interrupt: false,
    passes: |plan, _| passes_all(plan),
    forward,
    one_per_node: Some(super::one_per_listed_host),
    two_ranks: || Some(vec!["-n", "2", "--no-transfer"]),
    behaviour: Behaviour::UNKNOWN,
};

const OPTIONS: Table = &[
    (Role::Ranks, Names("n|np=")),
    (Role::RanksPerNode, Names("ppn=")),
    (Role::Hosts, Names("hosts|host|hostlist=")),
    (Role::HostFile, Names("hostfile=")),
    (Role::Folder, Names("wdir=")),
    (Role::Mapping, Names("d|depth= cpu-bind= mem-bind=")),
    (Role::Transfers, Names("transfer")),
    (Role::LimitsEnvironment, Names("envnone envlist=")),
    (Role::Sets(""), Names("env=")),
    (Role::Plain, Names(
        "abort-on-failure no-abort-on-failure envall l|label line-buffer no-transfer no-vni pmi=
         verbose")),
];

/// Unless told not to, it may copy the program to the nodes.
fn configuration(plan: &Plan) -> Vec<ConfigLine> {
    let transfers = plan.invocation.option(&["no-transfer"]).is_none();
    Vec::from_iter(transfers.then(|| ConfigLine {
        place: "its defaults (give --no-transfer)".into(),
        options: vec![option("--transfer", &[])],
        has_more: false,
    }))
}

fn passes_all(plan: &Plan) -> bool {
    plan.directives_for(&[Role::LimitsEnvironment]).is_empty()
}

fn forward(plan: &mut Plan, name: &str, value: &str) {
    if !passes_all(plan) {
        plan.invocation
            .options
            .insert(0, option("--env", &[&format!("{name}={value}")]));
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn is_told_from_other_launchers_of_its_name() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("mpiexec");
        std::fs::write(&file, "PALS_APID").unwrap();
        std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o755)).unwrap();
        let line = "./mpiexec --np 8 -ppn 4 -d 2 --cpu-bind depth --env UCX_TLS=rc --envall ./app";
        let words = shlex::split(line).unwrap();
        let plan = Plan::new(
            &words,
            [].into(),
            [].into(),
            folder.path().display().to_string(),
        );
        assert_eq!(
            (plan.invocation.family.name(), plan.invocation.ranks),
            ("pals", Some(8))
        );
        assert_eq!(plan.typed_assignments()["UCX_TLS"], "rc");
        assert!(plan.is_remote() && plan.intercepts_program().is_some());
        let probe = plan.on_each_node(&["a".into(), "b".into()], &["probe".into()], None);
        assert_eq!(
            probe.unwrap().words().join(" "),
            "./mpiexec --env UCX_TLS=rc --envall --hosts a,b --ppn 1 -n 2 probe"
        );
    }
}
