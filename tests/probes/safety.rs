//! No probe ends the tool, runs the user's code or writes the user's files.

use mpi_doctor::case::{MpiFamily, Node};
use serde_json::{Value, json};

use crate::{Job, program};

fn confined_job() -> Job {
    let job = Job::new("mpich");
    job.write("confine.c", include_str!("confine.c"));
    job.shell("cc confine.c -o confine");
    job
}

#[test]
fn a_fatal_system_call_is_recorded_with_the_other_facts() {
    let job = confined_job();
    for (number, name) in [
        (libc::SYS_process_vm_readv, "process_vm_readv"),
        (libc::SYS_process_vm_writev, "process_vm_writev"),
    ] {
        let node = job.survey_by(&format!("./confine {number} \"$TOOL\""));
        assert_eq!(node.system.fatal_calls, [name]);
        assert_eq!(node.system.cma, Some(false));
        assert!(program(&node).mpi.is_some() && node.dev_shm.is_some());
    }
}

#[test]
fn a_filter_is_tried_call_by_call() {
    let node = confined_job().survey_by(&format!(
        "umask 027; ./confine {} \"$TOOL\"",
        libc::SYS_timerfd_create
    ));
    assert_eq!(node.system.fatal_calls, ["timerfd_create"]);
    assert_eq!(node.system.denied_calls, [""; 0]);
    assert_eq!(node.system.umask, Some(0o027));
    assert!(node.system.segments.is_some_and(|it| it.most > 0));
}

#[test]
fn the_tool_outlives_a_survey_that_is_killed() {
    let job = confined_job();
    let line = format!(
        "UCX_TLS=rc ./confine {} \"$TOOL\" --format json -- ./app || test $? = 1",
        libc::SYS_statfs
    );
    let report: Value = serde_json::from_str(&job.shell(&line)).unwrap();
    let node: Node = serde_json::from_value(report["case"]["nodes"][0]["node"].clone()).unwrap();
    assert!(node.gaps[0].reason.contains("SIGSYS"), "{:?}", node.gaps);
    assert_eq!(node.environment["UCX_TLS"], "rc");
}

#[test]
fn a_passive_survey_only_reads() {
    let mut job = confined_job();
    job.request["passive"] = json!(true);
    job.request["peers"] = json!(["127.0.0.1"]);
    let node = job.survey_by(&format!(
        "./confine {} \"$TOOL\"",
        libc::SYS_process_vm_readv
    ));
    assert_eq!(
        program(&node).mpi.as_ref().unwrap().family,
        MpiFamily::Mpich
    );
    assert!(node.ucx.is_none() && node.names.is_empty() && node.system.fatal_calls.is_empty());
    assert_eq!(node.topology.unwrap().source, "sysfs");
    assert_eq!(node.tmpdir.unwrap().write_error, None);
}

#[test]
fn no_wrapper_script_or_audit_library_is_run() {
    let mut job = Job::new("mpich");
    job.write("srun", "#!/bin/sh\ntouch was-run\n");
    job.write(
        "audit.c",
        "#include <fcntl.h>\nunsigned la_version(unsigned v) { creat(\"was-run\", 0600); return v; }",
    );
    job.shell(
        "chmod +x srun; cc -shared -fPIC audit.c -o audit.so
         mpicc.mpich app.c -o app -Wl,--audit,$PWD/audit.so",
    );
    job.request["invocation"]["family"] = json!("srun");
    job.request["invocation"]["launcher_path"] = json!(job.path("srun"));
    // Every survey of these tests checks that there is no file `was-run`.
    assert!(program(&job.survey()).mpi.is_some());
}
