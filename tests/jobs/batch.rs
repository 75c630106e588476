//! Batch jobs on real slurmctld, slurmd and slurmdbd. `scripts/test.sh --all` runs these.

use serde_json::{Value, json};

use crate::Place::{Accounting, Slurm};
use crate::{Place, Printed};

/// Runs a script in a folder that every user may write, with a copy of the tool that they may run.
/// `$GOOD` and `$BAD` are launches of two ranks, of which the second cannot start MPI.
fn on(place: Place, text: &str) -> Printed {
    let setup = r#"mkdir -m 1777 /run/work; cp "$TOOL" "$BIN"/{openmpi,mpich} /run/work; cd /run/work
        TOOL=$PWD/mpi-doctor GOOD="srun -n2 --mpi=pmix $PWD/openmpi"
        BAD="env UCX_TLS=rc srun -n2 --mpi=pmi2 $PWD/mpich"
        script() { printf '%s\n' '#!/bin/bash' "${@:2}" >"$1"; }
        submit() { sbatch --parsable "$@"; }
        is() { squeue -h -t all -j "$1" -o '%T %r' 2>/dev/null | grep -q "$2"; }
        idle() { [ -z "$(squeue -h)" ]; }
        forgotten() { ! is "$1" .; }
        recorded() { [ "$(sacct -a -n -X -o state | grep -cvE 'PENDING|RUNNING')" -ge "$1" ]; }
        fails() { "$@" 2>&1 >/dev/null | tail -n 1; echo "status ${PIPESTATUS[0]}"; }"#;
    crate::script(place, &format!("{setup}\n{text}"))
}

/// Each report's outcome and first finding.
pub fn verdicts(printed: &Printed) -> Vec<String> {
    let verdict = |report: &Value| {
        let finding = &report["findings"][0];
        let counts = finding["severity"] == "error" || finding["category"] == "scheduler";
        let id = finding["id"].as_str().filter(|_| counts).unwrap_or("-");
        format!("{} {id}", report["outcome"].as_str().unwrap())
    };
    printed.reports.iter().map(verdict).collect()
}

pub fn batch(printed: &Printed, report: usize) -> &Value {
    &printed.reports[report]["case"]["batch"]
}

#[track_caller]
pub fn assert_has(value: &impl ToString, part: &str) {
    let text = value.to_string();
    assert!(text.contains(part), "{part:?} is not in {text}");
}

/// The rule that `$BAD` sets off.
pub const BAD_RULE: &str = "ucx-transport-not-available";

#[test]
#[ignore = "needs root and Slurm"]
fn a_pending_job_is_told_why_and_whether_it_can_start() {
    let printed = on(
        Slurm,
        r#"scontrol create partition=short nodes=n[1-2] maxtime=5 maxnodes=1
        scontrol create partition=closed nodes=n1 state=down
        failed=$(submit --wait --wrap false)
        scontrol update node=n3 state=drain reason='bad DIMM | x=1'
        ids=$(for options in -N3 '-w n3' "-d afterok:$failed" '-p short -t 10' '-p short -N2' -H '-b now+1hour' '-p closed'
            do submit $options --wrap true; done)
        for id in $ids; do until ! is $id None; do sleep 0.2; done; doctor job $id; done
        squeue -h -t pending | wc -l"#,
    );
    let statuses = [0, 0, 1, 1, 1, 0, 0, 0].map(|status| format!("status {status}"));
    let lines: Vec<_> = statuses.iter().map(String::as_str).chain(["8"]).collect();
    assert_has(
        &printed.expect(&lines)["findings"][0]["explanation"],
        "n3: drained (bad DIMM | x=1)",
    );
    let rules = [
        "needs-unavailable-nodes",
        "needs-unavailable-nodes",
        "dependency-failed",
        "exceeds-partition-limit",
        "exceeds-partition-limit",
        "held",
        "waits-as-asked",
        "partition-closed",
    ];
    assert_eq!(
        verdicts(&printed),
        rules.map(|rule| format!("pending job-{rule}"))
    );
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_ended_job_is_read_whatever_its_names_and_the_users_variables() {
    let printed = on(
        Slurm,
        r#"mkdir 'a b=c|d'; cd 'a b=c|d'
        script 'my job.sh' '#SBATCH -N2 -J "x |y=z" -o %x.%3j.%N.out -e %u.err' "$BAD"
        id=$(submit --wait 'my job.sh' 7); cd /
        export SQUEUE_STATES=R SQUEUE_USERS=nobody SQUEUE_FORMAT=%u SQUEUE_PARTITION=none SLURM_TIME_FORMAT=relative
        doctor job $id; doctor job
        cd "$OLDPWD"; cat * | cksum >../before
        for file in 'my job.sh' root.err; do fails "$TOOL" job $id -o "$file"; done
        cat * | cksum | cmp - ../before"#,
    );
    printed.expect(&[
        "status 1",
        "status 1",
        "mpi-doctor: --output my job.sh is also the script or the output of a job: choose another file",
        "status 2",
        "mpi-doctor: --output root.err is also the script or the output of a job: choose another file",
        "status 2",
    ]);
    assert_eq!(verdicts(&printed)[0], format!("init-failed {BAD_RULE}"));
    let (job, folder) = (batch(&printed, 0), "/run/work/a b=c|d");
    assert_eq!(job, batch(&printed, 1));
    assert_eq!(
        (&job["name"], &job["hosts"], &job["state"]),
        (&json!("x |y=z"), &json!("n[1-2]"), &json!("failed"))
    );
    assert_eq!(
        job["output_files"],
        json!([
            format!("{folder}/x |y=z.001.n1.out"),
            format!("{folder}/root.err")
        ])
    );
    assert_eq!(job["script"]["path"], format!("{folder}/my job.sh"));
    assert_has(&job["script"]["text"], "UCX_TLS=rc");
    assert_has(&job["request"], "--nodes=2");
    assert_has(&job["ended"], "Z");
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_end_by_the_scheduler_is_named_and_hides_no_failed_start() {
    let printed = on(
        Slurm,
        r#"ran=$(submit -o ran -t 5 -n2 -w n1 --wrap "$GOOD; sleep 200")
        broke=$(submit -o broke -t 5 -n2 -w n2 --wrap "$BAD; touch broke.done; sleep 200")
        silent=$(submit -w n3 --wrap 'sleep 200')
        await grep -qs 'rank 1 of 2' ran; await test -e broke.done; await is $silent RUNNING
        doctor job $silent
        scancel $silent; lost=$(submit -w n3 --no-requeue --wrap 'sleep 200'); await is $lost RUNNING
        scontrol update node=n3 state=down reason=test
        for id in $ran $broke; do scontrol update job=$id timelimit=0:00 endtime=now+1; done
        await idle
        for id in $ran $broke $silent $lost; do doctor job $id; done"#,
    );
    printed.expect(&["status 0", "status 3", "status 1", "status 1", "status 1"]);
    assert_eq!(
        verdicts(&printed),
        [
            "running -",
            "failed-later job-reached-time-limit",
            &format!("init-failed {BAD_RULE}"),
            "unknown job-cancelled",
            "unknown job-node-failed",
        ]
    );
    assert_has(
        &printed.reports[2]["findings"][0]["consequences"],
        "job-reached-time-limit",
    );
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_job_that_the_controller_has_forgotten_comes_from_accounting() {
    let printed = on(
        Accounting,
        r#"script kept.sh '#SBATCH -N2 -o kept.%j.log' "$BAD"
        script 'my job.sh' '#SBATCH -o unused' 'exit 4'; script edited.sh '#SBATCH -o edited.out' true
        sleep 1; reconfigure MinJobAge=2
        kept=$(submit kept.sh) line=$(submit -o 'my out.%j' 'my job.sh' 7) edited=$(submit edited.sh)
        wrapped=$(submit -n2 --wrap "$GOOD" -o wrapped.%j)
        await recorded 4; reconfigure AccountingStoreFlags=job_script
        stored=$(submit kept.sh); await recorded 5; await forgotten $stored; await forgotten $wrapped
        echo false >>edited.sh; touch -d '+5 min' edited.out
        cd /; for id in $kept $line $edited $wrapped; do doctor job $id; done
        rm /run/work/kept.sh; doctor job"#,
    );
    printed.expect(&["status 1", "status 1", "status 0", "status 0", "status 1"]);
    let bad = format!("init-failed {BAD_RULE}");
    assert_eq!(
        verdicts(&printed),
        [&bad, "unknown job-script-failed", "unknown -", "ok -", &bad]
    );
    let [kept, line, edited, _, stored] = [0, 1, 2, 3, 4].map(|at| batch(&printed, at));
    assert_eq!(kept["output_files"], json!(["/run/work/kept.1.log"]));
    assert_has(&kept["gaps"], "kept.sh, which has not changed");
    assert_eq!(line["output_files"], json!(["/run/work/my out.2"]));
    assert_eq!(
        (&line["script"]["arguments"], &line["exit_code"]),
        (&json!(["7"]), &json!(4))
    );
    assert_has(&edited["gaps"], "it has changed since");
    assert_has(&edited["gaps"], "last written after the job ended");
    assert_eq!(stored["script"]["text"], kept["script"]["text"]);
    assert_eq!(stored["gaps"], json!([]));
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_unprivileged_user_sees_their_own_job_and_what_they_may_of_another() {
    let printed = on(
        Accounting,
        r#"script job.sh '#SBATCH -N2' "$BAD"
        as_user "$TOOL" --format json -- sbatch job.sh; echo "status $?"
        (umask 077; script secret.sh 'exit 1'); other=$(submit --wait secret.sh); chmod 600 slurm-$other.out
        for id in '' $other; do as_user "$TOOL" --format json job $id; echo "status $?"; done"#,
    );
    printed.expect(&["status 1"; 3]);
    let bad = format!("init-failed {BAD_RULE}");
    assert_eq!(
        verdicts(&printed),
        [&bad, &bad, "unknown job-script-failed"]
    );
    let (own, other) = (batch(&printed, 1), batch(&printed, 2));
    assert_eq!(
        (&own["user"], &own["foreign"], &own["gaps"]),
        (&json!("nobody"), &json!(false), &json!([]))
    );
    assert_eq!(
        (&other["foreign"], &other["script"]),
        (&json!(true), &Value::Null)
    );
    assert_has(
        &other["gaps"],
        "The job is root's, so Slurm does not show its script",
    );
    assert_has(
        &other["gaps"],
        "slurm-2.out is root's, and cannot be read: Permission denied",
    );
}

#[test]
#[ignore = "needs root and Slurm"]
fn what_cannot_be_found_is_said_plainly() {
    let printed = on(
        Slurm,
        r#"fails "$TOOL" job; fails "$TOOL" job 99; fails "$TOOL" job out.log; fails "$TOOL" triage --since 1h
        fails env PATH=/absent "$TOOL" job 1
        gone=$(submit --wait --wrap false); rm slurm-$gone.out; doctor job $gone
        doctor -- sbatch -o /proc/absent/out --wrap true
        srun true; doctor job
        kill $(cat /run/cluster/slurmctld.pid); await test ! -e /run/cluster/slurmctld.pid
        fails "$TOOL" job $gone"#,
    );
    let said: Vec<_> = printed
        .lines
        .iter()
        .filter(|line| !line.starts_with("status"))
        .collect();
    let parts = [
        "you have no job in the queue, and accounting is off",
        "Slurm's controller knows no job 99: it forgets a job some minutes after its end, and accounting is off",
        "out.log is not the id of a Slurm job",
        "accounting is off on this cluster. `mpi-doctor triage FOLDER`",
        "can be looked up, and the commands of none of them are on PATH",
        "Slurm's controller does not answer (squeue ",
    ];
    assert_eq!(said.len(), parts.len(), "{said:?}");
    said.iter()
        .zip(parts)
        .for_each(|(line, part)| assert_has(line, part));
    assert_eq!(
        printed
            .lines
            .iter()
            .filter(|line| *line == "status 2")
            .count(),
        parts.len()
    );
    assert_eq!(
        verdicts(&printed),
        [
            "unknown job-script-failed",
            "init-failed job-output-folder-missing",
            "unknown -"
        ]
    );
    assert_has(&batch(&printed, 0)["gaps"], "slurm-1.out is not there");
    assert_has(&batch(&printed, 2)["gaps"], "The job has no script");
}

#[test]
#[ignore = "needs root and Slurm"]
fn accounting_answers_when_the_controller_does_not() {
    let printed = on(
        Accounting,
        r#"id=$(submit -N2 --wrap "$BAD"); await recorded 1; fails "$TOOL" job 99
        kill $(cat /run/cluster/slurmctld.pid); await test ! -e /run/cluster/slurmctld.pid
        doctor job $id"#,
    );
    assert_has(
        &printed.lines[0],
        "Slurm knows no job 99, in the queue or in accounting",
    );
    assert_eq!(verdicts(&printed), [format!("init-failed {BAD_RULE}")]);
    assert_has(
        &batch(&printed, 0)["gaps"],
        "so this is what accounting last heard",
    );
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_array_is_shown_by_its_first_failed_task_and_components_as_one_job() {
    let printed = on(
        Accounting,
        r#"script job.sh 'echo task $SLURM_ARRAY_TASK_ID; exit $((SLURM_ARRAY_TASK_ID % 3 == 2))'
        doctor -- sbatch -a 0-5%3 job.sh; doctor job 1; doctor job 1_5; doctor job 1_3
        id=$(submit -N1 : -N2 --wrap 'echo first; exit 5'); await is $id FAILED; await idle
        doctor job $id+1; doctor job $((id + 1))"#,
    );
    printed.expect(&[
        "status 1", "status 1", "status 1", "status 0", "status 1", "status 1",
    ]);
    let tasks = json!([
        {"state": "completed", "count": 4, "indices": "0-1,3-4"},
        {"state": "failed", "count": 2, "indices": "2,5"},
    ]);
    for (at, id, array) in [
        (0, "1_2", &tasks),
        (1, "1_2", &tasks),
        (2, "1_5", &json!([])),
    ] {
        assert_eq!(
            (&batch(&printed, at)["id"], &batch(&printed, at)["array"]),
            (&json!(id), array)
        );
        assert_has(
            &printed.reports[at]["case"]["output"]["lines"],
            &format!("task {}", &id[2..]),
        );
    }
    for at in [4, 5] {
        assert_eq!(
            (
                &batch(&printed, at)["hosts"],
                &batch(&printed, at)["exit_code"]
            ),
            (&json!("n[1-3]"), &json!(5))
        );
        assert_has(&printed.reports[at]["case"]["output"]["lines"], "first");
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_submission_is_the_users_own_in_each_of_its_forms() {
    let printed = on(
        Accounting,
        r#"try() { "$TOOL" -o r.json -- "$@"; echo "status $?"; [ ! -e r.json ] || cat r.json; rm -f r.json; }
        script job.sh '#SBATCH -N2 -o result.out' 'echo "$SLURM_JOB_NAME $1 $MINE $(ulimit -Sn)"' "$GOOD >ranks"
        (ulimit -Sn 200; try env MINE=yes sbatch job.sh 'a  b'); cat result.out
        try sbatch --parsable -n2 --wrap "$GOOD"
        printf '#!/bin/sh\nexit 3\n' | try sbatch -Q
        try sbatch --wait --wrap 'sleep 2; exit 4'
        try sbatch -M test --wrap true
        try sbatch -p absent job.sh
        try sbatch --test-only job.sh; try sbatch --help | tail -n 1
        fails "$TOOL" -o result.out -- sbatch job.sh; fails "$TOOL" --init-only -- sbatch job.sh | tail -n 1
        squeue -h -t all | wc -l"#,
    );
    printed.expect(&[
        "Submitted batch job 1",
        "status 0",
        "job.sh a  b yes 200",
        "2",
        "status 0",
        "status 1",
        "Submitted batch job 4",
        "status 1",
        "Submitted batch job 5 on cluster test",
        "status 0",
        "status 1",
        "status 0",
        "status 0",
        "mpi-doctor: --output result.out is also the job's output: choose another file",
        "status 2",
        "status 2",
        "5",
    ]);
    let failed = "unknown job-script-failed";
    assert_eq!(
        verdicts(&printed)[1..],
        [
            "ok -",
            failed,
            failed,
            "unknown -",
            "init-failed slurm-allocation-refused"
        ]
    );
    assert_eq!(batch(&printed, 0)["script"]["arguments"], json!(["a  b"]));
    assert_eq!([2, 3].map(|at| &batch(&printed, at)["exit_code"]), [3, 4]);
    assert_eq!(batch(&printed, 4)["cluster"], "test");
}

#[test]
#[ignore = "needs root and Slurm"]
fn leaving_the_tool_leaves_the_job_alone() {
    let printed = on(
        Slurm,
        r#"set -m
        leave() {
            "$TOOL" --format json -- sbatch "${@:3}" --wrap 'until [ -e go ]; do sleep 0.1; done' 2>said &
            await grep -qs "$2" said; kill -$1 -- -$!; wait $! 2>/dev/null; tail -n 1 said; rm said
        }
        leave INT 'is held' -H; leave TERM 'runs on' --wait; leave HUP 'runs on' -Q; leave KILL 'runs on' >/dev/null
        squeue -h -S i -o %T | xargs; scontrol release 1; touch go; await idle; squeue -h -t all -o %T | uniq
        scontrol update partition=all maxtime=5
        "$TOOL" --format json -- sbatch -t 10 --wrap true 2>said; echo "status $?"; tail -n 1 said"#,
    );
    let left = |id| {
        format!("mpi-doctor: job {id} is left as it is. To come back to it: mpi-doctor job {id}")
    };
    let states = "PENDING RUNNING RUNNING RUNNING";
    printed.expect(&[
        &left(1),
        &left(2),
        &left(3),
        states,
        "COMPLETED",
        "status 1",
        &left(5),
    ]);
    assert_eq!(
        verdicts(&printed),
        [
            "pending job-held",
            "running -",
            "running -",
            "pending job-exceeds-partition-limit"
        ]
    );
}

#[test]
#[ignore = "needs root and Slurm"]
fn triage_groups_the_sites_failed_jobs_from_accounting() {
    let printed = on(
        Accounting,
        r#"doctor triage --since 1h
        script job.sh '#SBATCH -n2 -o run.%j' "$BAD"
        sbatch -Q -w n2 job.sh; as_user sbatch -Q -w n2 job.sh; sbatch -Q -w n1 --wrap true
        sbatch -Q -w n3 -o /dev/null --wrap false; sbatch -Q -w n1 --wrap 'echo "error: no luck at all"; exit 2'
        await recorded 5; sleep 1
        doctor triage --since yesterday; doctor triage --since 3days --until 2days
        "$TOOL" triage --since 1h --anonymize | grep -cE '\bn[123]\b'
        fails "$TOOL" triage --since 1h -o run.1"#,
    );
    let refusal =
        "mpi-doctor: --output run.1 is also the script or the output of a job: choose another file";
    printed.expect(&["status 0", "status 0", "status 0", "0", refusal, "status 2"]);
    let [before, triage, earlier] = &printed.reports[..] else {
        panic!("{}", printed.stderr)
    };
    assert_eq!(
        [&before["total"], &triage["total"], &earlier["total"]],
        [0, 3, 0]
    );
    let group = &triage["groups"][0];
    assert_eq!(
        (&group["id"], &group["inputs"]),
        (
            &json!(BAD_RULE),
            &json!(["job 1 of root", "job 2 of nobody"])
        )
    );
    assert_eq!(group["nodes"], json!([{"name": "n2", "count": 2}]));
    assert_has(&group["first_seen"], "Z");
    assert_has(&triage["groups"][1]["title"], "no luck at all");
    assert_eq!(triage["unreadable"][0]["input"], "job 4 of root");
    assert_has(&triage["unreadable"][0]["reason"], "failed on n3");
}
