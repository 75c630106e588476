//! Signals, output and background work are as they would be without the tool.

use crate::Place::{Anywhere, Slurm};
use crate::script;

#[test]
fn a_signal_reaches_the_job_once_and_it_has_all_the_time_it_needs() {
    let printed = script(
        Anywhere,
        r#"habits mpich; set -m
        for how in 'USR1 ' 'USR1 -' 'TERM ' 'INT -'; do
            rm -f ready saved
            "$TOOL" --report -- ./habits save 4 > /dev/null &
            await test -s ready; kill -${how% *} -- ${how#* }$!; wait $!
            echo "$how: $(cat saved)"
        done"#,
    );
    printed.expect(&["USR1 : 1", "USR1 -: 1", "TERM : 1", "INT -: 1"]);
}

#[test]
fn a_signal_to_the_group_reaches_a_scripts_children_and_one_to_the_process_does_not() {
    let printed = script(
        Anywhere,
        r#"habits mpich; set -m
        "$TOOL" --report -- sh -c 'trap "echo >> trapped" USR1; ./habits save 0 & while ! wait $!; do :; done' > /dev/null &
        await test -s ready; kill -USR1 $!; await test -s trapped; sleep 2; ls saved
        kill -USR1 -- -$!; wait $!; cat saved; wc -l < trapped"#,
    );
    printed.expect(&["1", "2"]);
}

#[test]
fn ctrl_c_takes_stacks_first_and_a_second_one_leaves() {
    let printed = script(
        Anywhere,
        r#"habits mpich; set -m
        "$TOOL" --format json -- $MPICH ./habits sleep &
        await test -s touched; sleep 6; kill -INT -- -$!; wait $!; echo "status $?"
        "$TOOL" --format json -- ./habits save 300 &
        await test -s ready; kill -INT $!; sleep 3; kill -INT $!; wait $!; echo "status $?"
        kill -KILL $(cat ready)"#,
    );
    let report = printed.expect(&["status 1", "status 2"]);
    assert_eq!(report["outcome"], "init-hung");
    let run = &report["case"]["run"];
    let shown = run["stacks"].to_string().contains("sleep");
    assert!(
        shown || run["no_stacks"].to_string().contains("ptrace"),
        "{run:#}"
    );
}

#[test]
#[ignore = "needs root and Slurm"]
fn one_ctrl_c_ends_a_step_and_its_nodes_are_still_probed() {
    let printed = script(
        Slurm,
        r#"habits mpich; set -m
        "$TOOL" --format json -- srun -N2 --mpi=pmi2 ./habits run 300 &
        await test -s touched; sleep 4; kill -INT $!; wait $!; runs"#,
    );
    let case = &printed.expect(&["runs 0"])["case"];
    assert_eq!(case["nodes"][0]["count"], 2);
    assert!(
        case["run"]["stacks"].to_string().contains("main"),
        "{case:#}"
    );
}

#[test]
fn a_hang_up_under_nohup_leaves_the_job_alone() {
    let printed = script(
        Anywhere,
        r#"habits mpich; set -m
        nohup "$TOOL" -o r.json -- ./habits run 3 &
        await test -s touched; kill -HUP -- -$!; wait $!; echo "status $?""#,
    );
    printed.expect(&["result 0", "status 0"]);
}

#[test]
fn background_work_outlives_the_tool_with_its_output_and_no_complaint() {
    let printed = script(
        Anywhere,
        r#"later='until [ -e go ]; do sleep 0.1; done; /bin/echo late; /bin/echo done > log'
        "$TOOL" -o r.json -- sh -c "($later) 2> errors & exit 1" > out
        touch go; await test -s log; await test -s out; cat out log errors
        await sh -c '! pgrep -x output-relay -P 1 -g 0 > /dev/null'; echo gone"#,
    );
    printed.expect(&["late", "done", "gone"]);
}

#[test]
fn with_an_output_file_each_stream_stays_where_it_was() {
    let printed = script(
        Anywhere,
        r#""$TOOL" -o r.txt -- sh -c 'printf "a\377"; echo b >&2' > out 2> err
        printf 'a\377' | cmp - out && head -1 err
        "$TOOL" -o r.txt -- echo a > /dev/full; echo "status $?"
        "$TOOL" -o /dev/stdout --format json -- echo a"#,
    );
    printed.expect(&["b", "status 2"]);
    assert_eq!(printed.reports.len(), 1);
}
