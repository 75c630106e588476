//! A trial never does the user's work, and only a real cure is called one.

use crate::Place::{Anywhere, Pair};
use crate::{cure, places, script};

/// Builds a program, breaks UCX, and checks that a cure is found without the work being done.
fn cured_without_work(build: &str, command: &str, stood_in: bool) {
    let printed = script(
        Anywhere,
        &format!("{build} && UCX_TLS=rc doctor --verify -- {command}; runs"),
    );
    let report = printed.expect(&["status 1", "runs 0"]);
    cure(report);
    let trials = report["case"]["trials"].as_array().unwrap();
    assert!(
        trials.iter().all(|trial| trial["built_in"] == stood_in),
        "{trials:#?}"
    );
    let healthy = script(
        Anywhere,
        &format!("{build} && {command}; test -s work && echo worked"),
    );
    healthy.expect(&["worked"]);
}

#[test]
fn an_exported_setting_is_traced_to_its_line() {
    let printed = script(
        Anywhere,
        r#"printf '%s\n' 'export UCX_TLS=tcp' 'export UCX_TLS=rc' '"$@"; true' > job.sh
        bash job.sh "$TOOL" --format json -- $MPICH $BIN/mpich"#,
    );
    let keep = &printed.expect(&[])["findings"][0]["fixes"][0]["keep"];
    assert!(keep.to_string().contains("/job.sh:2."), "{keep}");
}

#[test]
fn an_ordinary_program_stops_before_its_work() {
    cured_without_work("mpicc.mpich $WORKER -o w", "$MPICH ./w", false);
}

#[test]
fn a_statically_linked_program_never_runs_in_a_trial() {
    let libraries = "-l:libmpich.a $(pkg-config --static --libs mpich | sed -E 's/-lmpich\\w*//g') -lucp -lucs -lhwloc -lm";
    cured_without_work(
        &format!("cc $WORKER $(pkg-config --cflags mpich) -o w {libraries}"),
        "$MPICH ./w",
        true,
    );
}

#[test]
fn a_sessions_program_never_runs_in_a_trial() {
    cured_without_work("mpicc.mpich -DSESSIONS $WORKER -o w", "$MPICH ./w", false);
}

#[test]
fn a_wrapper_script_never_takes_its_second_step_in_a_trial() {
    let build =
        r#"printf '#!/bin/sh\n"$@" > /dev/null && echo ran >> work\n' > wrap && chmod +x wrap"#;
    cured_without_work(build, "$MPICH ./wrap $BIN/mpich", true);
    cured_without_work(build, "./wrap $MPICH $BIN/mpich", false);
}

#[test]
fn a_python_script_never_runs_in_a_trial() {
    let printed = script(
        Anywhere,
        r#"echo 'open("work", "a").write("ran\n"); from mpi4py import MPI' > p.py
        OMPI_MCA_pml=absent doctor --verify -- mpirun.openmpi --allow-run-as-root -n 1 /usr/bin/python3 p.py; runs"#,
    );
    cure(printed.expect(&["status 1", "runs 1"]));
}

#[test]
fn a_script_that_sets_the_bad_value_is_left_out_of_the_rerun() {
    let job = places::job(
        Anywhere,
        r#"echo "export UCX_TLS=rc; $MPICH $BIN/mpich" > job.sh"#,
        "bash job.sh",
    );
    job.diagnose().unwrap().cures();
}

#[test]
fn a_fault_behind_the_first_is_fixed_too() {
    let job = places::job(
        Anywhere,
        "export OMPI_MCA_pml=absent OPAL_PREFIX=/absent",
        "$OMPI $BIN/openmpi",
    );
    job.diagnose().unwrap().cures();
}

#[test]
fn a_failure_that_went_away_is_no_cure() {
    // UCX reads this file; the script removes it after the first launch.
    let printed = script(
        Anywhere,
        r#"echo UCX_TLS=rc > ucx.conf; doctor --verify -- sh -c "$MPICH $BIN/mpich; rm ucx.conf""#,
    );
    let case = &printed.expect(&["status 1"])["case"];
    assert_eq!(case["search"]["not_reproduced"], true);
    assert!(
        case["trials"]
            .as_array()
            .unwrap()
            .iter()
            .all(|trial| trial["cured"] == false)
    );
}

#[test]
fn false_cures_are_refused_and_failed_fixes_are_shown() {
    let printed = script(
        Anywhere,
        r#"mkdir -p rules/device
        cat > rules/device/bad-advice.toml <<'END'
severity = "error"
title = "A site's rule"
explanation = "With bad advice."
references = ["https://example.org"]
match = [{ log = ["no usable transports"] }, { log = ["not available"] }]
fix = [
    { summary = "Negate a device", set = { UCX_TLS = "all", UCX_NET_DEVICES = "^eth9" } },
    { summary = "Singletons", unset = ["UCX_TLS"], use_launcher = "mpirun.openmpi", add_args = ["--allow-run-as-root", "--oversubscribe"] },
    { summary = "Fewer ranks", unset = ["UCX_TLS"], add_args = ["-n", "1"] },
]
END
        UCX_TLS=rc doctor --verify --no-builtin-rules --knowledge rules -- $MPICH $BIN/mpich"#,
    );
    let report = printed.expect(&["status 1"]);
    let trials = report["case"]["trials"].as_array().unwrap();
    let results: Vec<_> = trials
        .iter()
        .filter(|trial| trial["purpose"] == "fix")
        .map(|trial| &trial["result"])
        .collect();
    assert_eq!(results, ["refused", "wrong-world", "wrong-world"]);
    assert!(
        cure(report)["rerun"]
            .as_str()
            .unwrap()
            .starts_with("env -u UCX_TLS ")
    );
    let lowered = &report["findings"][1];
    assert_eq!(
        [
            &lowered["id"],
            &lowered["certainty"],
            &lowered["fixes"][2]["trial"]
        ],
        ["bad-advice", "likely", "failed"]
    );
}

#[test]
fn the_search_finds_the_smallest_guilty_set_and_drafts_a_rule() {
    let printed = script(
        Anywhere,
        r#"export UCX_TLS=rc UCX_RNDV_THRESH=plenty UCX_ZCOPY_THRESH=auto MPIR_CVAR_NOLOCAL=0 LD_LIBRARY_PATH=/a:/b
        doctor --verify --no-builtin-rules -- $MPICH $BIN/mpich"#,
    );
    let report = printed.expect(&["status 1"]);
    assert_eq!(
        cure(report)["change"]["unset"],
        serde_json::json!(["UCX_RNDV_THRESH", "UCX_TLS"])
    );
    assert_eq!(cure(report)["change"]["remove_path"], serde_json::json!({}));
    assert!(cure(report)["trial_note"].to_string().contains("using UCX"));
    assert!(
        report["case"]["search"]["draft_rule"]
            .to_string()
            .contains("UCX_TLS")
    );
}

#[test]
fn a_fault_in_the_programs_own_code_shows_only_when_trials_may_run_it() {
    let printed = script(
        Anywhere,
        "doctor --verify --timeout 4 -- $MPICH $BIN/mpich quit
        doctor --verify --run-main --no-builtin-rules --timeout 4 -- $MPICH $BIN/mpich quit",
    );
    let report = printed.expect(&["status 1"; 2]);
    assert_eq!(report["case"]["search"]["not_reproduced"], true);
    assert!(
        report["findings"][0]["explanation"]
            .to_string()
            .contains("--run-main")
    );
    assert_eq!(
        printed.reports[1]["case"]["search"]["program_at_fault"],
        true
    );
}

#[test]
fn neither_main_nor_any_constructor_of_the_users_runs_in_a_trial() {
    // Too few slots: no rank of the user's own run starts either.
    let printed = script(
        Anywhere,
        r#"launch='mpirun.openmpi --allow-run-as-root -H localhost:1 -n 2'
        habits openmpi; doctor --verify -- $launch ./habits
        mpicc.openmpi -shared -fPIC -Dmain=solve ${WORKER%/*}/habits.c -o libsolver.so
        echo 'int solve(int, char **); int main(int c, char **v) { return solve(c, v); }' | cc -xc - -L. -lsolver -Wl,-rpath,$PWD
        doctor --verify -- $launch ./a.out; ls touched work
        ./a.out > /dev/null; wc -l < touched"#,
    );
    printed.expect(&["status 1", "status 1", "2"]);
    for (report, built_in) in printed.reports.iter().zip([false, true]) {
        cure(report);
        assert_eq!(report["case"]["trials"][1]["built_in"], built_in);
    }
}

#[test]
fn a_trial_asks_for_the_thread_support_that_the_program_did() {
    let printed = script(
        Anywhere,
        r#"cat > layer.c <<'END'
#include <mpi.h>
#include <stdlib.h>
int MPI_Init_thread(int *count, char ***words, int asked, int *given) {
    if (asked == MPI_THREAD_MULTIPLE && getenv("UCX_RNDV_THRESH")) exit(1);
    return PMPI_Init_thread(count, words, asked, given);
}
END
        mpicc.mpich -shared -fPIC layer.c -o liblayer.so
        mpicc.mpich ${WORKER%/*}/habits.c -L. -llayer -Wl,-rpath,$PWD
        UCX_RNDV_THRESH=8192 doctor --verify -- mpiexec.mpich -n 1 ./a.out threads"#,
    );
    let rerun = &cure(printed.expect(&["status 1"]))["rerun"];
    assert!(rerun.to_string().contains("-u UCX_RNDV_THRESH"), "{rerun}");
}

#[test]
fn a_fault_that_strikes_every_second_run_gets_no_cure() {
    let printed = script(
        Anywhere,
        r#"cat > layer.c <<'END'
#include <mpi.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
int MPI_Init(int *count, char ***words) {
    if (!mkdir("struck", 0700)) exit(1);
    rmdir("struck");
    return PMPI_Init(count, words);
}
END
        mpicc.mpich -shared -fPIC layer.c -o liblayer.so
        mpicc.mpich $WORKER -L. -llayer -Wl,-rpath,$PWD
        export UCX_RNDV_THRESH=8192
        doctor --verify -- mpiexec.mpich -n 1 ./a.out; rmdir struck
        doctor --verify -- sh -c 'mpiexec.mpich -n 1 ./a.out; rmdir struck'"#,
    );
    printed.expect(&["status 1"; 2]);
    for report in &printed.reports {
        assert!(!report.to_string().contains("\"cured\":true"));
        let explanation = report["findings"][0]["explanation"].to_string();
        assert!(explanation.contains("comes and goes"), "{report:#}");
    }
}

#[test]
fn a_fix_that_moves_the_ranks_is_no_cure() {
    if Pair.is_skipped() {
        return;
    }
    let printed = script(
        Pair,
        r#"mkdir -p rules/network
        cat > rules/network/stay-here.toml <<'END'
severity = "error"
title = "A site's rule"
explanation = "With bad advice."
references = ["https://example.org"]
match = [{ log = ["Could not resolve"] }]
fix = [
    { summary = "Loopback", add_args = ["-hosts", "127.0.0.1"] },
    { summary = "No login", add_args = ["-launcher", "fork"] },
]
END
        doctor --verify --timeout 5 --no-builtin-rules --knowledge rules -- $MPICH -hosts n3,n4 $BIN/mpich"#,
    );
    let trials = printed.expect(&["status 1"])["case"]["trials"]
        .as_array()
        .unwrap();
    assert!(
        trials.iter().all(|trial| trial["cured"] == false),
        "{trials:#?}"
    );
    assert!(trials[1]["note"].to_string().contains("move the ranks"));
}

#[test]
fn a_variable_reaches_ranks_on_another_node() {
    // Both nodes read the file, and Open MPI does not hand UCX_TLS on by itself.
    let setup = "echo UCX_TLS=rc > ucx.conf
        export OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any";
    if let Some(verdict) = places::job(Pair, setup, "$OMPI -H n1,n2 $BIN/openmpi").diagnose() {
        let rerun = &cure(&verdict.report)["rerun"];
        assert!(rerun.to_string().contains(" -x UCX_TLS "), "{rerun}");
        verdict.cures();
    }
}
