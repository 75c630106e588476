//! The first run is the user's own, and its ranks are followed.

use crate::Place::Anywhere;
use crate::{ranks, script};

#[test]
fn input_odd_arguments_and_limits_reach_the_job_unchanged() {
    let printed = script(
        Anywhere,
        r#"ulimit -S -n 77
        show='cat; printf "[%s]" "$@" "$ODD"; ulimit -S -n; ls /proc/self/fd; grep ^SigIgn /proc/self/status'
        export ODD=$'\xfe'
        run() { echo input | "$@" mpiexec.mpich -n 1 sh -c "$show" - '' 'a b' $'\xff\n' --help; }
        run > bare
        run "$TOOL" --report -- 2> watched > /dev/null
        cmp bare watched && grep -c input bare"#,
    );
    printed.expect(&["1"]);
}

#[test]
fn ranks_are_followed_through_env_a_script_and_fortran() {
    let printed = script(
        Anywhere,
        r#"echo 'program p; use mpi_f08; call MPI_Init(); call MPI_Finalize(); end' > p.f90
        mpifort.openmpi p.f90 -o p
        doctor -- env A=1 $OMPI ./p
        doctor -- bash -c "mpiexec.mpich --version > /dev/null; $MPICH $BIN/mpich; true"
        doctor -- mpiexec.mpich -genvnone -n 1 $BIN/mpich : -n 1 env A=1 $BIN/mpich
        doctor -- $OMPI /usr/bin/python3 -c 'from mpi4py import MPI'"#,
    );
    printed.expect(&["status 0"; 4]);
    for report in &printed.reports {
        assert_eq!(
            ranks(report),
            ["ready 0-1"],
            "{}",
            report["case"]["command"]
        );
    }
}

#[test]
fn a_script_that_ignores_a_failed_launch_does_not_hide_it() {
    let printed = script(
        Anywhere,
        r#"doctor -- sh -c "UCX_TLS=rc $MPICH $BIN/mpich; true"
        doctor -- sh -c "mpirun.openmpi --allow-run-as-root -H localhost:1 -n 2 $BIN/openmpi; true""#,
    );
    let report = printed.expect(&["status 1"; 2]);
    assert_eq!(report["findings"][0]["id"], "ucx-no-transport");
}

#[test]
fn a_programs_own_work_is_no_hang() {
    let printed = script(
        Anywhere,
        r#"doctor --timeout 4 -- $MPICH sh -c "sleep 6; $BIN/mpich; sleep 6"
        busy='[ $PMI_RANK = 0 ] || timeout 7 sh -c "while :; do :; done"'
        doctor --timeout 4 -- $MPICH sh -c "$busy; $BIN/mpich""#,
    );
    printed.expect(&["status 0"; 2]);
}

#[test]
fn a_hang_shows_where_each_rank_is() {
    let printed = script(Anywhere, "doctor --timeout 5 -- $MPICH $BIN/mpich stall");
    let report = printed.expect(&["status 1"]);
    assert_eq!(report["outcome"], "init-hung");
    assert_eq!(ranks(report), ["started 1", "in-init 0"]);
    let run = &report["case"]["run"];
    // Yama may forbid attaching, and then the report must say so.
    let shown = run["stacks"].to_string().contains("sleep")
        || run["no_stacks"].to_string().contains("ptrace");
    assert!(shown, "{run:#}");
}

#[test]
fn init_only_stops_before_the_work() {
    let printed = script(
        Anywhere,
        "mpicc.openmpi $WORKER -o w; doctor --init-only -- $OMPI ./w; runs",
    );
    assert_eq!(
        ranks(printed.expect(&["status 0", "runs 0"])),
        ["ready 0-1"]
    );
}

#[test]
fn init_only_refuses_what_it_cannot_be_sure_to_stop() {
    let printed = script(
        Anywhere,
        r#"mpicc.mpich $WORKER -o w
        printf '#!/bin/sh\nLD_PRELOAD=libm.so.6 exec "$@"\n' > wrap; chmod +x wrap
        doctor --init-only -- $MPICH ./wrap ./w
        doctor --init-only -- ./wrap $MPICH ./w
        doctor --init-only -- $MPICH env LD_PRELOAD=libm.so.6 ./w; runs"#,
    );
    printed.expect(&["status 2", "status 2", "status 0", "runs 0"]);
}

#[test]
fn a_standard_abi_that_does_not_say_so_gets_no_handle_of_mpichs() {
    // As MPICH 4.3's libmpi_abi does, this calls itself MPICH and takes only the standard handles.
    let printed = script(
        Anywhere,
        r#"cat > abi.c <<'END'
#include <stdlib.h>
#include <string.h>
int MPI_Init(int *count, char ***words) { return 0; }
int PMPI_Get_library_version(char *text, int *length) { strcpy(text, "MPICH Version: 4.3.0"); return 0; }
int PMPI_Comm_rank(long world, int *rank) { if (world != 0x101) abort(); return *rank = 0; }
int PMPI_Comm_size(long world, int *size) { if (world != 0x101) abort(); *size = 1; return 0; }
END
        for name in mpi_abi renamed_mpi; do
            cc -shared -fPIC abi.c -o lib$name.so
            echo 'int MPI_Init(void *, void *); int main(void) { return MPI_Init(0, 0); }' | cc -xc - -L. -l$name -Wl,-rpath,$PWD
            doctor -- ./a.out
        done"#,
    );
    let report = printed.expect(&["status 0"; 2]);
    assert_eq!(report["case"]["run"]["ranks"][0]["world_size"], 1);
}

/// Runs the worker over a profiling layer, and gives the job's output.
fn over_a_layer(options: &str, lines: &[&str]) -> String {
    let printed = script(
        Anywhere,
        &format!(
            "mpicc.mpich -shared -fPIC ${{WORKER%/*}}/layer.c -o liblayer.so
            mpicc.mpich -DWORK_AT_EXIT $WORKER -o w -L. -llayer -Wl,-rpath,$PWD
            doctor {options} -- mpiexec.mpich -n 1 ./w; runs"
        ),
    );
    printed.expect(lines);
    printed.stderr
}

#[test]
fn stopping_runs_the_exit_handlers_of_mpi_and_none_of_the_programs() {
    let output = over_a_layer("--init-only", &["status 0", "runs 0"]);
    assert!(output.contains("the layer took leave"), "{output}");
}

#[test]
fn hydra_has_read_what_start_up_flushed_before_a_rank_can_abort() {
    let output = over_a_layer("", &["status 0", "runs 2"]);
    assert!(output.lines().any(|it| it == "0 bytes unread"), "{output}");
}

#[test]
fn a_deadlock_in_finalize_is_no_failure_to_start() {
    let printed = script(
        Anywhere,
        r#"echo 'int pause(void); int PMPI_Finalize(void) { return pause(); }' | cc -shared -fPIC -xc - -o libstuck.so
        mpicc.mpich $WORKER -Wl,--no-as-needed $PWD/libstuck.so -o w
        doctor --init-only --timeout 5 -- $MPICH ./w
        UCX_TLS=rc doctor --verify -- $MPICH ./w"#,
    );
    let report = printed.expect(&["status 0", "status 1"]);
    assert_eq!(report["findings"][0]["id"], "job-stuck-in-finalize");
    crate::cure(&printed.reports[1]);
}

#[test]
fn check_needs_no_program() {
    let printed = script(
        Anywhere,
        "doctor check; doctor check -- $OMPI; doctor check -- $MPICH; UCX_TLS=rc doctor check -- $MPICH",
    );
    printed.expect(&["status 0", "status 0", "status 0", "status 1"]);
    let family = |at: usize| &printed.reports[at]["stack"]["mpi"];
    assert_eq!([family(1), family(2)], ["openmpi", "mpich"]);
    assert!(
        printed.reports[3]["findings"][0]["title"]
            .to_string()
            .contains("UCX_TLS")
    );
}

#[test]
fn commands_that_cannot_be_diagnosed_get_a_clear_error() {
    let printed = script(
        Anywhere,
        "doctor -- absent; doctor -- qsub job; doctor check -- $MPICH ls -l",
    );
    printed.expect(&["status 2"; 3]);
    for reason in [
        "absent: no such command",
        "only submits a job",
        "takes a launcher",
    ] {
        assert!(printed.stderr.contains(reason), "{}", printed.stderr);
    }
}

#[test]
fn it_works_under_what_it_diagnoses() {
    let printed = script(
        Anywhere,
        r#"export UCX_TLS=rc
        mkdir lib; : > lib/libgcc_s.so.1; : > lib/libhwloc.so.15
        LD_LIBRARY_PATH=$PWD/lib doctor -- $MPICH $BIN/mpich
        for limit in '-n 20' '-v 150000' '-f 0' '-s 512'; do (ulimit $limit; doctor -- $MPICH $BIN/mpich); done
        HOME=/absent TMPDIR=/absent doctor -- $MPICH $BIN/mpich
        doctor -- $MPICH $BIN/mpich 2> /dev/full"#,
    );
    printed.expect(&["status 1"; 7]);
    assert_eq!(printed.reports.len(), 7);
}

#[test]
fn endless_binary_output_does_not_cost_the_diagnosis() {
    let printed = script(
        Anywhere,
        r#"UCX_TLS=rc doctor -- sh -c "head -c 30000000 /dev/urandom; echo; $MPICH $BIN/mpich" 2> /dev/null"#,
    );
    let report = printed.expect(&["status 1"]);
    assert!(
        report["findings"][0]["title"]
            .to_string()
            .contains("UCX_TLS")
    );
    assert!(report.to_string().len() < 10_000_000);
}
