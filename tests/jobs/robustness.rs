//! The tool on a machine that is locked down, full or shared.

use crate::Place::{Node, Slurm};
use crate::{cure, places, script};

/// For a place with a real root: moves to a folder that all can use, with a copy of the tool, and
/// makes `as UID COMMAND...` run a command as that user.
pub const UNPRIVILEGED: &str = r#"mkdir -m 777 /run/all; cd /run/all; export HOME=$PWD
    cp "$TOOL" $BIN/mpich .; TOOL=$PWD/mpi-doctor
    cp /etc/passwd .; for uid in 1001 1002; do echo "user$uid:x:$uid:$uid::$PWD:/bin/sh"; done >> passwd
    mount --bind passwd /etc/passwd
    as() { setpriv --reuid $1 --regid $1 --clear-groups "${@:2}"; }"#;

#[test]
fn a_read_only_home_and_a_noexec_tmpdir_cost_nothing() {
    let setup = "mount -o remount,noexec /dev/shm
        mount -t tmpfs -o noexec scratch $TMPDIR
        mount -t tmpfs -o ro home $HOME; cd $HOME
        export UCX_TLS=rc";
    if let Some(verdict) = places::job(Node, setup, "$MPICH $BIN/mpich").diagnose() {
        assert!(verdict.report["case"]["run"]["unwatched"].is_null());
        verdict.cures();
    }
}

#[test]
fn a_full_disk_or_a_closed_pipe_loses_no_report() {
    if Node.is_skipped() {
        return;
    }
    let printed = script(
        Node,
        r#"export UCX_TLS=rc
        mkdir full; mount -t tmpfs -o size=4k full full; echo old > full/ticket.json
        UCX_LOG_FILE=stderr doctor -o full/ticket.json -- $MPICH $BIN/mpich; ls -A full; cat full/ticket.json
        "$TOOL" --report -- $MPICH $BIN/mpich 2>&1 | true; echo "status ${PIPESTATUS[0]}"
        "$TOOL" --report -- $MPICH $BIN/mpich 2> kept > /dev/full; grep -c '^error: UCX_TLS' kept"#,
    );
    let report = printed.expect(&["status 2", "ticket.json", "old", "status 1", "1"]);
    assert_eq!(report["outcome"], "init-failed");
}

#[test]
#[ignore = "needs root"]
fn two_users_at_once_cannot_reach_each_other() {
    let printed = script(
        Slurm,
        &format!(
            r#"{UNPRIVILEGED}
            UCX_TLS=rc as 1001 "$TOOL" --verify -o broken.json -- $MPICH ./mpich >&2 & first=$!
            wait_for='echo $MPI_DOCTOR_SHIM $MPI_DOCTOR_EVENTS > paths; until [ -e go ]; do sleep 0.1; done'
            as 1002 "$TOOL" -o healthy.json -- $MPICH sh -c "$wait_for; ./mpich" >&2 & second=$!
            until [ -s paths ]; do sleep 0.1; done
            for uid in 1001 1002; do
                as $uid sh -c 'n=0; for path in $(cat paths); do [ -r $path -o -w $path ] && n=$((n+1)); done; echo reaches $n'
            done
            echo "temporary $(find $TMPDIR /dev/shm -user 1002 ! -name 'hydra*' | wc -l)"
            touch go; wait $first $second
            stat -c %a broken.json healthy.json; cat broken.json healthy.json"#
        ),
    );
    cure(printed.expect(&["reaches 0", "reaches 2", "temporary 0", "600", "600"]));
    assert_eq!(printed.reports[1]["outcome"], "ok");
}
