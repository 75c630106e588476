//! A job is ended only when its user says so, and what cannot be seen is no stall.

use crate::Place::{Anywhere, Pair, Slurm};
use crate::{ranks, script};

#[test]
fn a_stall_is_told_and_ticketed_and_leaves_no_error_when_it_resolves() {
    let printed = script(
        Anywhere,
        r#"habits mpich
        "$TOOL" -o r.json -- $MPICH ./habits sleep > out &
        await test -s r.json; cat r.json
        touch go; wait $!; echo "status $?"; cat r.json; sort out"#,
    );
    let stalled = printed.expect(&["status 0", "result 0", "result 1"]);
    assert_eq!(stalled["outcome"], "init-hung");
    assert_eq!(stalled["case"]["run"]["still_running"], true);
    assert!(printed.stderr.contains("rank 1 on"), "{}", printed.stderr);
    let resolved = &printed.reports[1];
    assert_eq!(resolved["outcome"], "ok");
    assert_eq!(resolved["case"]["run"]["stacks"], serde_json::json!([]));
}

#[test]
fn a_timeout_ends_only_the_launch_that_has_stalled() {
    let printed = script(
        Anywhere,
        r#"habits mpich
        doctor --timeout 4 -- sh -c "(sleep 12; echo staged > staged) & $MPICH ./habits sleep; wait"
        cat staged; runs"#,
    );
    let report = printed.expect(&["status 1", "staged", "runs 0"]);
    assert_eq!(ranks(report), ["started 1", "in-init 0"]);
}

#[test]
fn a_rank_on_another_node_is_seen_to_compute_or_to_sleep() {
    if Pair.is_skipped() {
        return;
    }
    let printed = script(
        Pair,
        r#"habits mpich
        doctor --timeout 5 -- $MPICH -launcher ssh -hosts n1,n2 ./habits compute 12; runs
        doctor --timeout 5 -- $MPICH -launcher ssh -hosts n1,n2 ./habits sleep"#,
    );
    printed.expect(&["status 0", "runs 2", "status 1"]);
    let run = &printed.reports[1]["case"]["run"];
    // Yama may forbid attaching, and then the report must say so.
    let stacks = run["stacks"].to_string();
    let shown = stacks.contains("rank 0") && stacks.contains("rank 1");
    assert!(
        shown || run["no_stacks"].to_string().contains("ptrace"),
        "{run:#}"
    );
}

#[test]
fn hosts_from_a_setting_are_followed_and_stopped() {
    if Pair.is_skipped() {
        return;
    }
    let printed = script(
        Pair,
        r#"habits openmpi
        echo n2 slots=2 > hosts; export OMPI_MCA_orte_default_hostfile=$PWD/hosts PRTE_MCA_prte_default_hostfile=$PWD/hosts
        doctor --init-only -- $OMPI ./habits; runs
        doctor --timeout 5 -- $OMPI ./habits run 8; runs"#,
    );
    printed.expect(&["status 0", "runs 0", "status 0", "runs 2"]);
    assert_eq!(printed.reports[1]["case"]["run"]["ranks"][0]["hosts"], "n2");
}

#[test]
fn a_line_with_an_unknown_option_is_left_as_it_is() {
    let printed = script(
        Anywhere,
        "doctor -- $MPICH -newfangled sh $BIN/mpich; doctor --init-only -- $MPICH -newfangled $BIN/mpich",
    );
    let report = printed.expect(&["status 1", "status 2"]);
    assert!(
        report["case"]["run"]["unwatched"]
            .to_string()
            .contains("-newfangled")
    );
}

#[test]
#[ignore = "needs root and Slurm"]
fn steps_side_by_side_and_a_slow_prolog_are_no_stall() {
    let printed = script(
        Slurm,
        r#"habits mpich
        printf '#!/bin/sh\nsleep 8\n' > prolog; chmod +x prolog
        doctor --timeout 3 -- srun -N2 --mpi=pmi2 --task-prolog=$PWD/prolog ./habits; runs
        steps='srun -N1 -n1 -w n1 true & srun -N1 -n2 -w n2 --mpi=pmi2 ./habits run 7 & srun -N1 -n1 -w n1 --mpi=pmi2 ./habits; wait'
        salloc -Q -N2 --ntasks-per-node=2 "$TOOL" --timeout 3 --format json -- sh -c "$steps"; runs"#,
    );
    printed.expect(&["status 0", "runs 2", "runs 5"]);
    assert_eq!(printed.reports[1]["outcome"], "ok");
}

#[test]
#[ignore = "needs root and Slurm"]
fn no_event_reaches_a_file_and_no_side_effect_is_repeated() {
    let printed = script(
        Slurm,
        r#"habits mpich
        doctor -- srun -N2 --mpi=pmi2 --out=a.out ./habits
        SRUN_ERROR=b.out doctor -- srun -N2 --mpi=pmi2 ./habits
        doctor -- sh -c 'srun -N2 --mpi=pmi2 ./habits 2>&1 | cat > c.out'
        echo "events $(cat [abc].out | grep -c mpi-doctor)"
        printf '#!/bin/sh\necho ran >> %s/epilogs\n' $PWD > epilog; chmod +x epilog
        UCX_TLS=rc doctor --verify -- srun -N2 --mpi=pmi2 --epilog=$PWD/epilog ./habits; cat epilogs"#,
    );
    printed.expect(&[
        "status 0", "status 0", "status 0", "events 0", "status 1", "ran",
    ]);
    crate::cure(&printed.reports[3]);
}
