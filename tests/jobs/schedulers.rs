//! Batch jobs on real Grid Engine daemons and, where they are installed, on OpenPBS and Flux.

use serde_json::{Value, json};

use crate::Place::{Flux, GridEngine, OpenPbs};
use crate::batch::{BAD_RULE, assert_has, batch, verdicts};
use crate::{Place, Printed, cure, ranks};

/// Runs a script in which `script FILE LINE...` writes a job for one rank on each of two nodes,
/// `$LAUNCH` starts them, `submit` prints a job's id, and `jobs_left` counts the jobs in the queue.
fn on(place: Place, text: &str) -> Option<Printed> {
    let own = match place {
        GridEngine => {
            r#"HEADER='#$ -pe mpi 2 -cwd' SUBMIT=qsub LAUNCH=mpiexec.mpich
            submit() { qsub -terse "$@" | cut -d. -f1; }
            jobs_left() { qstat | tail -n +3 | wc -l; }"#
        }
        OpenPbs => {
            r#"HEADER=$'#PBS -l select=2:mpiprocs=1 -l place=scatter\ncd $PBS_O_WORKDIR' SUBMIT=qsub
            LAUNCH='mpiexec.mpich -n $(wc -l <$PBS_NODEFILE)'
            submit() { qsub "$@"; }
            jobs_left() { qselect | wc -l; }"#
        }
        _ => {
            r#"HEADER='#flux: -N2 -n2' SUBMIT='flux batch' LAUNCH='flux run -N2'
            submit() { flux batch "$@"; }
            jobs_left() { flux jobs -n | wc -l; }"#
        }
    };
    let setup = r#"mkdir /run/work; cd /run/work; cp "$BIN"/{openmpi,mpich} .
        script() { printf '%s\n' '#!/bin/bash' "$HEADER" "${@:2}" >"$1"; }
        idle() { [ "$(jobs_left)" = 0 ]; }
        rerun() { python3 -c 'import json, sys; print(json.load(sys.stdin)["findings"][0]["fixes"][0]["rerun"])'; }"#;
    (!place.is_skipped()).then(|| crate::script(place, &format!("{own}\n{setup}\n{text}")))
}

fn fault_is_cured(place: Place, line: &str) {
    let text = r#"script job.sh 'echo ran >>steps' 'export UCX_TLS=rc' "$LAUNCH ./mpich"; cp job.sh typed
        "$TOOL" --verify -o report.json -- $SUBMIT job.sh >&2; echo "status $?"; cat report.json
        await idle; cmp job.sh typed; wc -l <steps; ls -d ~/.cache/mpi-doctor/jobs/trials-* 2>/dev/null
        sh -c "$(rerun <report.json)" >&2; await idle; sleep 2; doctor job"#;
    let Some(printed) = on(place, text) else {
        return;
    };
    let report = printed.expect(&["status 1", "1", "status 0"]);
    assert_eq!(verdicts(&printed)[0], "init-failed ucx-no-transport");
    assert_has(&cure(report)["diff"], "-export UCX_TLS=rc");
    assert_has(&report["findings"][0], line);
    let groups = report["case"]["nodes"].as_array().unwrap().iter();
    assert_eq!(groups.filter_map(|it| it["count"].as_u64()).sum::<u64>(), 2);
    assert_eq!(batch(&printed, 1)["state"], "completed");
    assert_has(&printed.reports[1]["case"]["output"], "rank 1 of 2");
}

fn stuck_ranks_are_seen_and_go_on(place: Place) {
    let text = r#"habits mpich; script job.sh "UCX_RNDV_THRESH=8192 $LAUNCH ./habits sleep"
        id=$(submit job.sh); await test -s touched; sleep 11; doctor job $id
        touch go; await idle; runs"#;
    let Some(printed) = on(place, text) else {
        return;
    };
    let report = printed.expect(&["status 1", "runs 2"]);
    assert_eq!(ranks(report), ["started 1", "in-init 0"]);
    assert_has(&report["case"]["nodes"], "UCX_RNDV_THRESH");
}

fn reason(printed: &Printed, report: usize) -> &Value {
    &batch(printed, report)["reason"]
}

#[test]
#[ignore = "needs root and Grid Engine"]
fn grid_engine_fault_is_cured() {
    fault_is_cured(GridEngine, "job.sh:4");
}

#[test]
#[ignore = "needs root and Grid Engine"]
fn grid_engine_stuck_ranks_are_seen_and_go_on() {
    stuck_ranks_are_seen_and_go_on(GridEngine);
}

#[test]
#[ignore = "needs root and Grid Engine"]
fn grid_engine_pending_jobs_are_told_why_and_left_alone() {
    let text = r#"script job.sh 'sleep 200'
        is() { qstat | grep -q "^ *$1 .* $2 "; }
        broken=$(submit -o /absent/out job.sh); await is $broken Eqw
        busy=$(submit -pe mpi 6 job.sh); await is $busy r
        for options in '' '-pe mpi 7' -h "-hold_jid $busy -t 1-9:2" '-a 203501010000'; do
            doctor job $(submit $options job.sh); done
        doctor job $broken; jobs_left; qstat -xml -j '*' | grep -c '<JB_version>[^0]'"#;
    let printed = on(GridEngine, text).unwrap();
    let mut lines = ["status 0"; 8];
    (lines[1], lines[6], lines[7]) = ("status 1", "7", "0");
    printed.expect(&lines);
    let rules = [
        "waits-its-turn",
        "request-unsatisfiable",
        "held",
        "waits-as-asked",
        "waits-as-asked",
        "held",
    ];
    assert_eq!(
        verdicts(&printed),
        rules.map(|it| format!("pending job-{it}"))
    );
    assert_has(reason(&printed, 1), "only offers 6 slots");
    assert_has(&printed.reports[2]["findings"], "qrls 5");
    assert_eq!(batch(&printed, 3)["array"][0]["indices"], "1,3,5,7,9");
    assert_has(reason(&printed, 5), "can't open output file");
    assert_has(&printed.reports[5]["findings"], "qmod -cj 1");
}

#[test]
#[ignore = "needs root and Grid Engine"]
fn grid_engine_ended_jobs_are_found_from_accounting() {
    let text = r#"script a.sh '#$ -N first -j y -o $JOB_NAME.$JOB_ID.log' 'mpirun.openmpi --allow-run-as-root --mca btl self ./openmpi'
        script b.sh "$LAUNCH ./mpich" 'sleep 200'
        script c.sh '[ $SGE_TASK_ID != 2 ] || export UCX_TLS=rc' "$LAUNCH ./mpich"
        submit a.sh >&2; submit -l h_rt=8 b.sh >&2; submit -t 1-3 c.sh >&2; await idle; sleep 2
        doctor --verify job 1; doctor job 2; doctor job 3; doctor job 3.3; cd /; doctor job 1
        "$TOOL" job 99 2>&1 | cut -d, -f1"#;
    let printed = on(GridEngine, text).unwrap();
    let statuses = ["status 1", "status 3", "status 1", "status 0", "status 1"];
    let report =
        printed.expect(&[&statuses[..], &["mpi-doctor: Grid Engine knows no job 99"]].concat());
    assert_has(&cure(report)["rerun"], "qsub");
    assert_eq!(
        batch(&printed, 0)["output_files"],
        json!(["/run/work/first.1.log"])
    );
    assert_eq!(verdicts(&printed)[1], "failed-later job-reached-time-limit");
    assert_eq!(verdicts(&printed)[2], format!("init-failed {BAD_RULE}"));
    assert_eq!(batch(&printed, 2)["id"], "3.2");
    assert_has(&batch(&printed, 4)["gaps"], "where the job was submitted");
}

#[test]
#[ignore = "needs root and Grid Engine"]
fn grid_engine_job_is_submitted_as_typed_and_read_apart_from_earlier_ones() {
    let text = r#"script job.sh '#$ -j y -o out' 'printf "<%s>" "$JOB_NAME" "$@" >words; env | grep -c DOCTOR >>words' "$LAUNCH ./mpich"
        doctor -- qsub -v UCX_TLS=rc job.sh 'a b' -N; cat words
        doctor -- qsub <job.sh; echo changed >job.sh; cd /; doctor job 2
        doctor -- qsub -q absent -b y true; "$TOOL" -- qsub -verify -b y true 2>&1 | grep -c unassigned"#;
    let printed = on(GridEngine, text).unwrap();
    printed.expect(&[
        "status 1",
        "<job.sh><a b><-N>0",
        "status 0",
        "status 0",
        "status 1",
        "1",
    ]);
    assert_eq!(verdicts(&printed)[0], format!("init-failed {BAD_RULE}"));
    assert!(
        !printed.reports[2]["case"]["output"]
            .to_string()
            .contains("UCX")
    );
    assert_has(&batch(&printed, 2)["script"]["text"], "./mpich");
    assert_eq!(verdicts(&printed)[3], "init-failed job-submission-refused");
}

#[test]
#[ignore = "needs root and Grid Engine"]
fn grid_engine_job_for_trials_is_withdrawn_if_the_user_leaves() {
    let text = r#"script job.sh "UCX_TLS=rc $LAUNCH ./mpich"; id=$(submit job.sh); await idle; sleep 2
        qmod -d all.q >&2; set -m; "$TOOL" --verify --format json job $id &
        waits() { qstat | grep -q mpi-doctor; }; await waits; kill -INT $!; wait $!; jobs_left"#;
    let printed = on(GridEngine, text).unwrap();
    assert_eq!(
        printed.expect(&["0"])["case"]["trials"][0]["result"],
        "refused"
    );
}

#[test]
#[ignore = "needs root and Grid Engine"]
fn grid_engine_job_of_an_unprivileged_user_is_cured_though_accounting_lags() {
    let text = r#"qconf -sconf | sed '1d; s/flush_time=00:00:01/flush_time=00:00:15/' >global; qconf -Mconf global >&2
        cp "$TOOL" .; chmod 1777 .; script job.sh "$LAUNCH ./mpich"
        as_user env UCX_TLS=rc ./mpi-doctor --format json --verify -- qsub -V job.sh
        doctor --verify job 1; UCX_TLS=rc doctor -- qsub -V -sync y -j y -o synced job.sh"#;
    let printed = on(GridEngine, text).unwrap();
    cure(printed.expect(&["status 1", "status 1"]));
    assert_eq!(verdicts(&printed)[2], format!("init-failed {BAD_RULE}"));
    assert_eq!(batch(&printed, 0)["state"], "failed");
    assert_eq!(batch(&printed, 1)["foreign"], true);
    assert_eq!(printed.reports[1]["case"]["trials"][0]["result"], "refused");
}

#[test]
#[ignore = "needs root and OpenPBS"]
fn openpbs_fault_is_cured() {
    fault_is_cured(OpenPbs, "job.sh:5");
}

#[test]
#[ignore = "needs root and OpenPBS"]
fn openpbs_stuck_ranks_are_seen_and_go_on() {
    stuck_ranks_are_seen_and_go_on(OpenPbs);
}

#[test]
#[ignore = "needs root and OpenPBS"]
fn openpbs_pending_and_ended_jobs_are_read_with_or_without_history() {
    let text = r#"script job.sh 'sleep 200'; script bad.sh '[ "$PBS_ARRAY_INDEX" = 1 ] || export UCX_TLS=rc' "$LAUNCH ./mpich"
        late=$(submit -l walltime=2 job.sh); array=$(submit -J 1-2 -j oe bad.sh); await idle
        doctor job $late; doctor job $array
        busy=$(submit -l select=3:ncpus=2 job.sh)
        for options in '' '-l select=9' -h "-W depend=afterok:$busy" '-a 203501010000'; do
            id=$(submit $options job.sh); sleep 1; doctor job $id; done
        qdel $(qselect); await idle; doctor job $busy
        qmgr -c 'set server job_history_enable=false'
        doctor -- qsub -l walltime=300 bad.sh; doctor --verify job $(ls bad.sh.o* | sed 's/.*o//' | sort -n | tail -1)"#;
    let Some(printed) = on(OpenPbs, text) else {
        return;
    };
    printed.expect(&[1, 1, 0, 1, 0, 0, 0, 1, 1, 1].map(|it| ["status 0", "status 1"][it]));
    let failed = format!("init-failed {BAD_RULE}");
    let expected = [
        "unknown job-reached-time-limit",
        &failed,
        "pending job-waits-its-turn",
        "pending job-request-unsatisfiable",
        "pending job-held",
        "pending job-waits-as-asked",
        "pending job-waits-as-asked",
        "unknown job-cancelled",
        &failed,
        "init-failed ucx-no-transport",
    ];
    assert_eq!(verdicts(&printed), expected);
    assert_eq!(batch(&printed, 1)["id"], "1[2]");
    cure(&printed.reports[9]);
}

#[test]
#[ignore = "needs root and Flux"]
fn flux_fault_is_cured() {
    fault_is_cured(Flux, "job.sh:4");
}

#[test]
#[ignore = "needs root and Flux"]
fn flux_stuck_ranks_are_seen_and_go_on() {
    stuck_ranks_are_seen_and_go_on(Flux);
}

#[test]
#[ignore = "needs root and Flux"]
fn flux_pending_and_ended_jobs_are_read() {
    let text = r#"script job.sh 'sleep 200'; script bad.sh 'export UCX_TLS=$1' "$LAUNCH ./mpich"
        late=$(submit -t 2s job.sh); large=$(submit -N9 -n9 job.sh); bad=$(submit bad.sh rc); await idle
        doctor job $late; doctor job $large; "$TOOL" --verify -o report.json job $bad; cat report.json
        sh -c "$(rerun <report.json)" >&2; await idle; doctor job
        busy=$(submit -N3 -n6 job.sh)
        for options in '' --urgency=0 --dependency=afterok:$busy --begin-time=+1h; do
            doctor job $(submit $options job.sh); done"#;
    let Some(printed) = on(Flux, text) else {
        return;
    };
    printed.expect(&[1, 1, 0, 0, 0, 0, 0].map(|it| ["status 0", "status 1"][it]));
    let verdicts = verdicts(&printed);
    assert_eq!(verdicts[0], "unknown job-reached-time-limit");
    assert_has(&printed.reports[1]["findings"], "unsatisfiable request");
    assert_has(&cure(&printed.reports[2])["rerun"], "/dev/stdin rc");
    assert_eq!(batch(&printed, 3)["state"], "completed");
    let rules = ["waits-its-turn", "held", "waits-as-asked", "waits-as-asked"];
    assert_eq!(verdicts[4..], rules.map(|it| format!("pending job-{it}")));
}

#[test]
#[ignore = "needs root and Flux"]
fn flux_run_is_followed_and_cured_inside_an_instance() {
    let text = "doctor -- $LAUNCH ./openmpi; doctor --verify -- $LAUNCH --env=UCX_TLS=rc ./mpich";
    let Some(printed) = on(Flux, text) else {
        return;
    };
    assert_eq!(
        ranks(printed.expect(&["status 0", "status 1"])),
        ["ready 0-1"]
    );
    assert_eq!(printed.reports[1]["case"]["nodes"][0]["count"], 2);
    assert_has(&cure(&printed.reports[1])["rerun"], "flux run");
}
