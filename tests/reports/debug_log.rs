//! `--debug-log` tells what the tool did, and no secret.

use std::os::unix::fs::PermissionsExt;

use crate::Workspace;

#[test]
fn it_has_processes_files_and_rules_and_no_secret() {
    let workspace = Workspace::with_programs();
    workspace.write(
        "job.sh",
        "export UCX_TLS=rc SITE_TOKEN=$(echo zq9x)-made\nmpiexec.mpich -n 2 ./mpich $SITE_TOKEN $2 $DB_PASS\n",
    );
    let report = workspace.json(
        "umask 0; DB_PASS=zq9x-env $DOCTOR --debug-log debug --verify --format json -- bash job.sh --password zq9x-arg",
    );
    let log = workspace.read("debug");
    let cause = report["findings"][0]["id"].as_str().unwrap();
    for parts in [
        ["starting", "job.sh"],
        ["starting", "\"ucx-worker\""],
        ["reading", "/etc/os-release"],
        [cause, "holds"],
        ["rule=", "is not in the output"],
        ["rule=", "no such fact"],
        ["mpich", "REDACTED"],
    ] {
        let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
        assert!(log.lines().any(has_all), "{parts:?}");
    }
    assert_eq!(log.lines().find(|line| line.contains("zq9x")), None);
    let permissions = workspace.path("debug").metadata().unwrap().permissions();
    assert_eq!(permissions.mode() & 0o777, 0o600);
}

#[test]
fn it_replaces_no_other_file() {
    let workspace = Workspace::new();
    workspace.write("job.log", "error\n");
    for options in [
        "--debug-log job.log",
        "--debug-log both -o both",
        "--debug-log no/folder",
    ] {
        let ran = workspace.sh(&format!("$DOCTOR explain job.log {options}"));
        assert_eq!((ran.status, ran.stdout.as_str()), (2, ""), "{options}");
    }
    assert_eq!(workspace.read("job.log"), "error\n");
}
