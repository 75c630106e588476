//! Tests of the reader as a whole.

use super::*;
use crate::case::{Dialect, Line, Output};

fn read(text: &str) -> Output {
    read_text("log", text, Watchlist::new(|| vec!["needle".into()]))
}

fn texts(output: &Output) -> Vec<&str> {
    output.lines.iter().map(|line| line.text.trim()).collect()
}

fn only_line(text: &str) -> Line {
    let mut lines = read(text).lines;
    assert_eq!(lines.len(), 1, "{text:?}");
    lines.remove(0)
}

/// Every line is kept, counted as a repeat or counted as omitted.
fn assert_accounted(output: &Output) {
    let counted: u64 = output.lines.iter().map(|line| 1 + line.repeats).sum();
    assert_eq!(counted + output.omitted_lines, output.total_lines);
}

/// A line unlike every other, even in shape.
fn novel(number: u32) -> String {
    let letter = |digit: u8| char::from(digit - b'0' + b'G');
    format!("{number:030}")
        .bytes()
        .map(letter)
        .chain(['\n'])
        .collect()
}

#[test]
fn output_that_is_quoted_as_one_string_is_read_as_lines() {
    let output = read(r#"got b'first \"one\"\nsecond\n'"#);
    assert_eq!(texts(&output), ["got b'first \"one\"", "second", "'"]);
    only_line(r#"cannot open "C:\new\name""#);
}

#[test]
fn prefixes_are_stripped_alone_and_stacked() {
    let message = "[n1:7] PMIX ERROR: ERROR in file a.c at line 1";
    for (prefix, rank) in [
        (" 12: ", Some(12)),
        ("E   ", None),
        ("2026-03-01 10:15:42,123 - runner - INFO - ", None),
        ("(Worker pid=42) ", None),
        ("P1  3: ", Some(3)),
        ("[4] ", Some(4)),
        ("[1,3]<stderr>:", Some(3)),
        ("[prterun-n1-77@1,5][n1:88]<stdout>: ", Some(5)),
        ("Tue Apr 10 02:29:25 2018[1,383]<stderr>:", Some(383)),
        ("> > 2026-03-01T10:15:42.1234567Z \x1b[31m  7: ", Some(7)),
        ("2026-03-01T10:15:42.123456789+01:00 stderr F ", None),
        ("[2026-03-01T10:15:42.123Z] ", None),
        ("10:15:42  \x1b[8mha:////4Lk=\x1b[0m", None),
        ("[pod/job-launcher-x7/mpi] ", None),
        ("worker-1  | ", None),
        ("#12 3.456 ", None),
        (
            "test (3.12)\tRun tests\t2026-03-01T10:15:42.1234567Z ",
            None,
        ),
        ("Mar  1 10:15:42 n1 job[42]: ", None),
        ("\u{feff}^[[1;31m\u{a0}>>\u{a0}", None),
    ] {
        let line = only_line(&format!("{prefix}{message}\r\n"));
        assert_eq!((line.text.trim(), line.rank), (message, rank), "{prefix:?}");
    }
    let docker = format!(r#"{{"log":"{message}\n","stream":"stderr"}}"#);
    assert_eq!(only_line(&docker).text, message);
}

#[test]
fn dialects_give_host_and_rank() {
    // The dialect, level, host and rank, and then the line.
    let table = "\
        ucx warning n1 - | [1700000000.123456] [n1:42   :0]  ib_md.c:287  UCX  WARN  it failed
        pmix error n2.lab - | [n2.lab:00042] PMIX ERROR: UNREACHABLE in file x.c at line 1
        openmpi error n3 - | [n3:9] [[1,0],2] ORTE_ERROR_LOG: Error in file x.c
        mpich error - 4 | Abort(15) on node 4 (rank 4 in comm 0): Fatal error in PMPI_Init:
        hydra error n5 - | [proxy:0:1@n5] main (pmip.c:1): unable to connect
        slurm error n6 3 | srun: error: n6: task 3: Killed
        libfabric error n7 2 | n7:rank2: PSM3 can't open nic unit: 0
        loader error - - | ./app: symbol lookup error: x
        plain info - - | step 1: error estimate small";
    for [expected, text] in crate::property::rows(table) {
        let line = only_line(text);
        let host = line.host.unwrap_or("-".into());
        let rank = line.rank.map_or("-".into(), |rank| rank.to_string());
        let found = format!("{} {} {host} {rank}", line.dialect, line.level);
        assert_eq!(found, expected, "{text}");
    }
}

#[test]
fn a_flood_is_one_line_with_its_hosts_and_hides_no_other_errno() {
    let line = |rank: u32, errno: u32| {
        let (host, address) = (rank % 50, rank.wrapping_mul(2_654_435_761));
        format!(
            "[n{host:02}:{}] Read of {address:#x} failed, errno = {errno}\n",
            1000 + rank
        )
    };
    let flood: String = (0..5000).map(|rank| line(rank, 11)).collect();
    let output = read(&format!("{flood}{}{flood}", line(7, 14)));
    let summary: Vec<_> = output
        .lines
        .iter()
        .map(|line| (line.number, line.repeats, line.hosts.as_deref()))
        .collect();
    assert_eq!(summary, [(1, 9999, Some("n[00-49]")), (5001, 0, None)]);
}

#[test]
fn a_block_that_differs_in_one_value_is_kept_whole() {
    let frame = "-".repeat(74);
    let block = |name| {
        format!("{frame}\nA part that was asked for\nis missing.\nName: {name}\nSorry.\n{frame}\n")
    };
    let output = read(&(block("one").repeat(200) + &block("two") + &block("one")));
    let kept = texts(&output).join("\n") + "\n";
    assert_eq!(kept, block("one") + &block("two"));
    assert!(output.lines.iter().all(|it| it.dialect == Dialect::Help));
    assert_accounted(&output);
}

#[test]
fn a_line_that_every_rank_prints_is_kept_twice() {
    let output = read(&("go\n".to_owned() + &"rank 0 of 1\n".repeat(900) + "done\n"));
    assert_eq!(texts(&output), ["go", "rank 0 of 1", "rank 0 of 1", "done"]);
    assert_accounted(&output);
}

#[test]
fn long_output_keeps_its_head_its_tail_and_watched_lines_in_context() {
    let mut numbers = 0..;
    let mut noise = |lines| -> String { numbers.by_ref().take(lines).map(novel).collect() };
    let failures: String = noise(3000)
        .lines()
        .map(|line| format!("{line} failed\n"))
        .collect();
    let parts = [
        "first\n",
        &noise(5000),
        &failures,
        "before\na needle\nafter\n",
        &noise(5000),
        "last\n",
    ];
    let output = read(&parts.concat());
    let texts = texts(&output);
    assert!(texts.len() < 3000, "{}", texts.len());
    assert_eq!((texts[0], texts[texts.len() - 1]), ("first", "last"));
    assert!(texts.join("\n").contains("\nbefore\na needle\nafter\n"));
    assert!(output.notices[0].contains("left out"));
    assert_accounted(&output);
}

#[test]
fn a_line_without_end_is_read_in_pieces() {
    let output = read(&(".".repeat(1 << 20) + "a needle"));
    assert!(output.lines.len() < 5);
    assert!(output.lines.last().unwrap().text.ends_with("a needle"));
    assert!(output.notices[0].contains("4096 bytes"));
}

#[test]
fn any_bytes_in_any_pieces_give_the_same_printable_output() {
    let parts: [&[u8]; 14] = [
        b"\n",
        b"\n",
        b"\r",
        b"\x1b[",
        b"\x1b]",
        b"\xff",
        b"\xe2\x80\xae",
        b"\0",
        b"1: ",
        b"> ",
        b"[n1:2] ",
        b"error ",
        b"0x1f",
        b"\xc2\x9b",
    ];
    let parts = proptest::collection::vec(proptest::sample::select(parts.to_vec()), 0..6000);
    crate::property::check(20, (parts, 1..50_usize), |(parts, size)| {
        let bytes = parts.concat();
        let collect = |size| {
            let mut collector = Collector::new(vec!["log".into()], Watchlist::default());
            bytes
                .chunks(size)
                .for_each(|piece| collector.feed(0, piece));
            collector.finish()
        };
        let output = collect(usize::MAX);
        assert_eq!(output, collect(size));
        let steers = |c: char| c.is_control() || c == '\u{202e}';
        assert!(!output.lines.iter().any(|line| line.text.contains(steers)));
    });
}

#[test]
fn unfinished_lines_of_two_streams_do_not_mix() {
    let mut collector =
        Collector::new(vec!["stdout".into(), "stderr".into()], Watchlist::default());
    collector.feed(0, b"one\ntw");
    collector.feed(1, b"oops\n");
    collector.feed(0, b"o");
    let output = collector.finish();
    let places: Vec<_> = output
        .lines
        .iter()
        .map(|line| format!("{} {}", output.place(line), line.text))
        .collect();
    assert_eq!(places, ["stdout:1 one", "stderr:1 oops", "stdout:2 two"]);
}
