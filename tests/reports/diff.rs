//! `diff` of a real job that worked and one that did not.

use crate::{Workspace, each};

const MPICH: &str = "mpiexec.mpich -n 2 ./mpich";
const OPEN_MPI: &str = "mpirun.openmpi -n 2 ./openmpi";

/// Harmless changes, made along with each fault.
const DECOYS: &str = "export UCX_LOG_LEVEL=warn OMPI_MCA_mpi_yield_when_idle=1 PATH=$PATH:/opt/bin; ulimit -S -s 4096";

#[test]
fn the_guilty_difference_comes_first() {
    let workspace = Workspace::with_programs();
    for (good, fault, bad, guilty) in [
        (MPICH, "export UCX_TLS=rc", MPICH, "setting UCX_TLS"),
        (MPICH, "", "mpirun.openmpi -n 2 ./mpich", "launcher"),
        (OPEN_MPI, "ulimit -S -n 20", OPEN_MPI, "limit nofile"),
        (OPEN_MPI, "export TMPDIR=/proc/none", OPEN_MPI, "TMPDIR"),
        (
            OPEN_MPI,
            "",
            "mpirun.openmpi --cpu-set 9998,9999 --bind-to core -n 2 ./openmpi",
            "option --cpu-set",
        ),
    ] {
        assert_eq!(
            workspace
                .sh(&format!("$DOCTOR -o good.json -- {good}"))
                .status,
            0
        );
        assert_eq!(
            workspace
                .sh(&format!(
                    "{DECOYS}\n{fault}\n$DOCTOR --timeout 10 -o bad.json -- {bad}"
                ))
                .status,
            1,
            "{guilty}"
        );
        let diff = workspace.json("$DOCTOR diff good.json bad.json --format json");
        let all = each(&diff["differences"], "what");
        assert!(
            all[0].ends_with(guilty) && all.contains(&"limit stack"),
            "{guilty}: {all:?}"
        );
    }
}

#[test]
fn two_healthy_runs_do_not_differ() {
    let workspace = Workspace::with_programs();
    workspace.sh(&format!("for run in 1 2; do mkdir $run; cp mpich $run; (cd $run; PBS_JOBID=770$run $DOCTOR -o job.json -- {MPICH}); done"));
    let ran = workspace.sh("$DOCTOR diff 1/job.json 2/job.json");
    assert!(
        ran.status == 0 && ran.stdout.starts_with("Nothing"),
        "{}{}",
        ran.stdout,
        ran.stderr
    );
}

#[test]
fn the_odd_node_is_named() {
    let workspace = Workspace::new();
    let mut report = workspace.json("cat $FIXTURE");
    let groups = &mut report["case"]["nodes"];
    groups[0]["hosts"] = "n[1-3]".into();
    workspace.write("good.json", report.to_string());
    let groups = report["case"]["nodes"].as_array_mut().unwrap();
    let mut odd = groups[0].clone();
    odd["hosts"] = "n4".into();
    odd["node"]["limits"]["memlock"]["soft"] = 32768.into();
    groups.push(odd);
    workspace.write("bad.json", report.to_string());
    let text = workspace.sh("$DOCTOR diff good.json bad.json").stdout;
    assert!(
        text.starts_with(" 1. limit memlock")
            && text.contains("bad     32 KiB\n    only on n4\n\n"),
        "{text}"
    );
}
