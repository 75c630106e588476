//! Launches that are not one plain line: files of programs, MPMD and heterogeneous jobs.

use crate::Place::{Pair, Slurm};
use crate::{cure, ranks, script};

/// Runs each line healthy, then broken, and then pastes the cure. Its `worker` counts real runs.
fn follow_and_cure(place: crate::Place, setup: &str, fault: &str, lines: &[&str]) {
    if place.is_skipped() {
        return;
    }
    for line in lines {
        let printed = script(
            place,
            &format!(
                r#"{setup}
                doctor -- {line}; runs; rm work
                export {fault}
                "$TOOL" --verify --output report.json -- {line} >&2; cat report.json; runs
                sh -c "$(jq -r '.findings[0].fixes[0].rerun' report.json)"; runs"#
            ),
        );
        let healthy = printed.expect(&["status 0", "runs 2", "runs 0", "runs 2"]);
        assert_eq!(ranks(healthy), ["ready 0-1"], "{line}");
        cure(&printed.reports[1]);
        let case = &printed.reports[1]["case"];
        assert_eq!(case["cluster"]["silent"], serde_json::json!([]), "{line}");
    }
}

#[test]
fn open_mpis_app_file_and_parts_are_followed_and_cured() {
    let setup = r"mpicc.openmpi $WORKER -o worker
        printf '# two parts\n-H n1 -n 1 ./worker a\n\n-H n2 -n 1 ./worker b\n' >parts";
    let lines = [
        "mpirun.openmpi --allow-run-as-root --app parts",
        "mpirun.openmpi --allow-run-as-root -H n1 -n 1 ./worker a : -H n2 -n 1 ./worker b",
    ];
    follow_and_cure(Pair, setup, "OMPI_MCA_pml=absent", &lines);
}

#[test]
fn hydras_config_file_is_followed_and_cured() {
    let setup =
        r"mpicc.mpich $WORKER -o worker; printf -- '-n 1 ./worker a\n-n 1 ./worker b\n' >parts";
    follow_and_cure(
        Pair,
        setup,
        "UCX_TLS=rc",
        &["mpiexec.mpich -configfile parts"],
    );
}

#[test]
#[ignore = "needs root"]
fn multi_prog_and_heterogeneous_jobs_are_followed_and_cured() {
    let setup = r"mpicc.mpich $WORKER -o worker; printf '0 ./worker %%t\n* ./worker b\n' >tasks";
    let lines = [
        "srun -Q --mpi=pmi2 -N2 -n2 --multi-prog tasks",
        "srun -Q --mpi=pmi2 -N1 ./worker a : -N1 ./worker b",
    ];
    follow_and_cure(Slurm, setup, "UCX_TLS=rc", &lines);
}

#[test]
#[ignore = "needs root"]
fn copying_a_program_to_the_nodes_is_tried_and_leaves_no_copy() {
    let printed = script(
        Slurm,
        r#"mpicc.openmpi $WORKER -o $TMPDIR/worker
        doctor --verify -- srun -Q --mpi=pmix -N2 $TMPDIR/worker; ls; runs
        echo 'void own(void) {}' | cc -shared -xc - -o $TMPDIR/libown.so
        mpicc.openmpi $WORKER -Wl,--no-as-needed $TMPDIR/libown.so -o $TMPDIR/worker
        doctor --verify -- srun -Q --mpi=pmix -N2 $TMPDIR/worker"#,
    );
    let fix = cure(printed.expect(&["status 1", "runs 0", "status 1"]));
    assert!(fix["rerun"].to_string().contains("--bcast"), "{fix:#}");
    // Its library would stay behind.
    let fixes = printed.reports[1]["findings"][0]["fixes"]
        .as_array()
        .unwrap();
    assert!(fixes.iter().all(|fix| fix["trial"] != "cured"));
}
