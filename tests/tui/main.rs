//! The real program in a pty, with real jobs.
#![allow(clippy::unwrap_used)]

mod pty;

use std::time::Duration;

use base64::Engine;
use nix::sys::signal::{Signal, kill};
use procfs::process::Process;
use pty::{Pty, eventually};

/// Builds ./app, which notes each real run in `work`. With an argument, it then stays.
const BUILD: &str = r#"cat >app.c <<'END'
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    MPI_Init(0, 0);
    FILE *work = fopen("work", "a");
    fprintf(work, "%d\n", getpid());
    fclose(work);
    if (argc > 1) pause();
    return MPI_Finalize();
}
END
mpicc.mpich -o app app.c; export UCX_TLS=self,sm"#;

const LOG: &str = "echo './app: error while loading shared libraries: libmpi.so.40: \
    cannot open shared object file: No such file or directory'";

fn failing_job(options: &str) -> Pty {
    Pty::start(&format!(
        "{BUILD}; UCX_TLS=rc exec mpi-doctor {options} -- mpiexec.mpich -n 2 ./app"
    ))
}

/// A job that has started MPI and stays, with the process id of its rank.
fn running_job(before: &str) -> (Pty, i32) {
    let mut pty = Pty::start(&format!(
        "{BUILD}; {before} exec mpi-doctor -- mpiexec.mpich -n 1 ./app stay"
    ));
    pty.see("your program is running");
    let rank = pty.await_file("work").parse().unwrap();
    (pty, rank)
}

fn saved_log(variables: &str) -> Pty {
    let mut pty = Pty::start(&format!(
        "{LOG} >job.log; {variables} exec mpi-doctor explain job.log"
    ));
    pty.see("libmpi.so.40");
    pty
}

fn is_alive(pid: i32) -> bool {
    Process::new(pid)
        .and_then(|process| process.stat())
        .is_ok_and(|stat| stat.state != 'Z')
}

fn has(bytes: &[u8], part: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(part)
}

#[test]
fn a_failure_is_explained_proven_copied_and_saved() {
    let mut pty = failing_job("");
    for part in ["start-up failed", "UCX_TLS", "Evidence", "Fix", "How sure"] {
        pty.see(part);
    }
    pty.press("t", "Verified");
    assert!(!pty.file("work").exists(), "a trial ran the program's work");

    pty.press("C", "Copied");
    let received = String::from_utf8_lossy(&pty.received).into_owned();
    let encoded = received
        .split("\x1b]52;c;")
        .nth(1)
        .unwrap()
        .split('\x07')
        .next()
        .unwrap();
    let copied = base64::engine::general_purpose::STANDARD
        .decode(encoded)
        .unwrap();
    assert!(has(&copied, "mpiexec.mpich -n 2 ./app"));

    pty.press("sffs\r", "Saved");
    assert!(
        pty.await_file("mpi-doctor-report.json")
            .contains("\"cured\"")
    );
    pty.send("qq");
    assert_eq!(pty.status(), Some(1));
    assert!(pty.is_restored());
    pty.see("UCX_TLS");
    assert!(!has(&pty.received, "\x1b[?100"), "the mouse was captured");
}

#[test]
fn verify_starts_the_trials_unasked() {
    failing_job("--verify").see("Verified");
}

#[test]
fn an_edited_setting_reaches_the_real_job() {
    let mut pty = failing_job("");
    pty.see("start-up failed");
    pty.press("m\x15UCX_TLS=self,sm\r", "did not fail");
    assert_eq!(pty.await_file("work").lines().count(), 2);
    pty.send("q");
    assert_eq!(pty.status(), Some(0));
}

#[test]
fn quitting_a_running_job_asks_and_leaves_nothing() {
    let (mut pty, rank) = running_job("");
    pty.press("q", "End the job and quit?");
    assert!(is_alive(rank));
    pty.send("y");
    pty.status();
    assert!(pty.is_restored() && !is_alive(rank));
}

#[test]
fn ctrl_c_and_signals_end_the_job_and_restore_the_terminal() {
    for signal in [
        None,
        Some(Signal::SIGTERM),
        Some(Signal::SIGHUP),
        Some(Signal::SIGINT),
        Some(Signal::SIGQUIT),
    ] {
        let (mut pty, rank) = running_job("");
        match signal {
            Some(signal) => kill(pty.pid(), signal).unwrap(),
            None => pty.send("\x03"),
        }
        assert!(pty.status().is_some(), "{signal:?} killed it");
        assert!(pty.is_restored() && !is_alive(rank), "{signal:?}");
    }
}

#[test]
fn a_vanished_terminal_alone_does_not_end_the_job() {
    let (mut pty, rank) = running_job("trap '' HUP;");
    pty.hang_up();
    std::thread::sleep(Duration::from_secs(3));
    assert!(is_alive(rank));
    kill(pty.pid(), Signal::SIGTERM).unwrap();
    assert!(pty.status().is_some());
}

#[test]
fn a_stall_is_shown_while_the_job_goes_on_until_a_key_ends_it() {
    let mut pty = Pty::start(&format!(
        "{BUILD}; exec mpi-doctor -- mpiexec.mpich -n 2 sh -c '[ $PMI_RANK = 0 ] || sleep 300; exec ./app'"
    ));
    for part in ["Start-up has stalled", "Rank 1 ", "The ticket is in"] {
        pty.see(part);
    }
    pty.send("xy");
    pty.see("start-up hung");
}

#[test]
fn the_jobs_output_is_there_when_the_screen_has_closed() {
    let mut pty = Pty::start("exec mpi-doctor -- sh -c 'echo short $((6 * 7))'");
    pty.see("s save");
    pty.send("q");
    pty.status();
    pty.see("short 42");

    let mut pty = Pty::start(
        "TMPDIR=$PWD mpi-doctor -- seq 100000; seq 100000 | cmp - mpi-doctor-*.out && echo whole",
    );
    pty.see("s save");
    pty.press("q", "the job's output is in");
    pty.see("whole");
}

#[test]
fn a_job_reads_what_is_typed_and_may_open_the_terminal() {
    let job = r#"read a; echo "got $a"; read b < /dev/tty; echo "got $b""#;
    let mut pty = Pty::start(&format!(
        "mpi-doctor -o r.txt -- sh -c '{job}'; read c; echo \"got $c\""
    ));
    pty.press("one\r", "got one");
    std::thread::sleep(Duration::from_secs(1));
    pty.press("two\r", "the report is in");
    pty.press("three\r", "got three");
    assert!(has(&pty.received, "got two"));
}

#[test]
fn ctrl_z_hands_the_terminal_to_the_shell_and_fg_takes_it_back() {
    let mut pty = Pty::start(&format!("{LOG} >job.log; exec sh -i"));
    pty.press("mpi-doctor explain job.log\r", "Evidence");
    pty.press("\x1a", "Stopped");
    assert!(pty.is_restored());
    pty.press("bg; sleep 0.5; echo shell $((6 * 7))\r", "shell 42");
    assert!(pty.is_restored());
    pty.press("fg\r", "Evidence");
    pty.press("?", "Try the fixes");
    pty.send("\x03");
    pty.until("the shell", Pty::is_restored);
}

#[test]
fn keys_come_from_the_terminal_when_input_is_a_pipe() {
    let mut pty = Pty::start(&format!("{LOG} | mpi-doctor explain -"));
    pty.see("Evidence");
    pty.send("q");
    assert_eq!(pty.status(), Some(1));

    let mut pty = Pty::start("echo q-for-the-job | mpi-doctor -- sh -c 'cat >input'");
    assert_eq!(pty.await_file("input"), "q-for-the-job");
    pty.press("?", "Try the fixes");
}

#[test]
fn a_flood_leaves_the_keys_working() {
    let flood = r#"BEGIN { for (;;) printf "\033]0;hijack\007 flood %x\n", rand() * 2^31 }"#;
    let mut pty = Pty::start(&format!("exec mpi-doctor -- awk '{flood}'"));
    pty.see("Output: ");
    pty.press("3k", "Paused");
    pty.press("?", "Try the fixes");
    pty.send("\x03");
    assert!(pty.status().is_some());
    assert!(pty.is_restored() && !has(&pty.received, "\x1b]0;"));
}

#[test]
fn an_idle_screen_never_wakes() {
    let mut pty = saved_log("");
    pty.see("quit");
    let process = Process::new(pty.pid().as_raw()).unwrap();
    let sleeps = || process.status().unwrap().voluntary_ctxt_switches;
    assert!(eventually(|| {
        let before = sleeps();
        std::thread::sleep(Duration::from_secs(2));
        sleeps() == before && process.stat().unwrap().state == 'S'
    }));
}

#[test]
fn survives_any_resize() {
    let mut pty = saved_log("");
    for (columns, rows) in [(1, 1), (200, 60), (10, 3), (40, 12)] {
        pty.resize(columns, rows);
        let before = pty.received.len();
        pty.until("a new frame", |pty| pty.received.len() > before);
    }
    pty.until("the footer", |pty| {
        pty.screen().rows(0, 40).last().unwrap().contains("q quit")
    });
}

#[test]
fn plain_terminals_get_no_colour_and_only_ascii() {
    let mut usual = saved_log("");
    usual.see("quit");
    assert!(has(&usual.received, "38;5;") && !usual.received.is_ascii());
    let mut plain = saved_log("NO_COLOR=1 LC_ALL=C");
    plain.see("quit");
    assert!(!has(&plain.received, "38;5;") && plain.received.is_ascii());
}

#[test]
fn a_dumb_terminal_gets_a_report() {
    let mut pty = Pty::start(&format!("{LOG} | TERM=dumb mpi-doctor explain -"));
    assert_eq!(pty.status(), Some(1));
    pty.screen();
    assert!(has(&pty.received, "libmpi.so.40") && !has(&pty.received, "\x1b"));
}

#[test]
fn needs_no_thread_and_few_files() {
    let mut pty = saved_log("ulimit -n 16; ulimit -u 1;");
    pty.press("?", "Try the fixes");
    assert_eq!(
        Process::new(pty.pid().as_raw())
            .unwrap()
            .stat()
            .unwrap()
            .num_threads,
        1
    );
}

#[test]
fn triage_opens_one_job_and_drafts_the_reply() {
    let mut pty = Pty::start(&format!(
        "mkdir logs; for n in 1 2; do {LOG} >logs/slurm-$n.out; done; mpi-doctor triage logs"
    ));
    pty.see("2 100%");
    pty.press("\r", "slurm-2.out");
    pty.press("\r", "How sure");
    pty.press("d", "Draft of the reply");
    pty.send("\x03");
    pty.status();
    assert!(pty.is_restored());
}
