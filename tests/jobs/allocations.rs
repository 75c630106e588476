//! The queue is the cost: a diagnosis takes no further job, and all trials share one.

use crate::Place::{Pair, Slurm};
use crate::{cure, script};

#[test]
#[ignore = "needs root and Slurm"]
fn probes_run_in_the_jobs_own_allocation_and_trials_in_one_more() {
    let printed = script(
        Slurm,
        r#"jobs() { squeue -h -t all -S i -o '%j %T' | xargs; }
        UCX_TLS=rc doctor --verify -- srun -N2 -J mine --mpi=pmi2 $BIN/mpich
        idle() { [ -z "$(squeue -h)" ]; }; await idle; jobs | sed 's/CANCELLED/FAILED/'"#,
    );
    let report = printed.expect(&["status 1", "mine FAILED mpi-doctor COMPLETED"]);
    assert_eq!(report["case"]["nodes"][0]["count"], 2);
    assert!(
        cure(report)["rerun"]
            .to_string()
            .contains("srun -N2 -J mine")
    );
}

#[test]
#[ignore = "needs root and Slurm"]
fn keeping_the_nodes_leaves_no_trace_in_the_job() {
    let printed = script(
        Slurm,
        r#"show='env | grep -E "^(LD_PRELOAD|MPI_DOCTOR)"; exit 7'
        LD_PRELOAD=libm.so.6 doctor -- srun -N1 -o out sh -c "$show"; cat out
        scontrol show job 1 | grep -o 'ExitCode=7:0'"#,
    );
    let report = printed.expect(&["status 1", "LD_PRELOAD=libm.so.6", "ExitCode=7:0"]);
    assert_eq!(report["case"]["nodes"][0]["count"], 1);
}

#[test]
fn a_deadlock_after_start_up_is_told_and_never_ended() {
    if Pair.is_skipped() {
        return;
    }
    let printed = script(
        Pair,
        r#"cat > wait.c <<'END'
#include <mpi.h>
int main(void) { int x; MPI_Init(0, 0); return MPI_Recv(&x, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
END
        mpicc.openmpi wait.c; set -m
        "$TOOL" --timeout 10 -o r.json -- $OMPI -H n1,n2 ./a.out &
        await test -s r.json; sleep 3; cat r.json
        kill -INT $!; wait $!; echo "status $?"; cat r.json"#,
    );
    printed.expect(&["status 3"]);
    for report in &printed.reports {
        assert_eq!(report["outcome"], "stalled-later");
        assert_eq!(report["findings"][0]["title"], "All ranks wait in MPI_Recv");
    }
}
