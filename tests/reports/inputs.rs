//! Inputs are never written over, and a report past the limits is refused.

use crate::{Workspace, each};

const LOG: &str = "There are not enough slots available in the system to satisfy the 2\n";

#[test]
fn the_output_may_not_be_an_input() {
    let workspace = Workspace::new();
    workspace.write("in/file", LOG);
    workspace.sh("ln -s in/file soft; ln in/file hard; mkdir rules; ln in/file rules/a.toml");
    for line in [
        "explain in/file -o ./in/../in/file",
        "explain in/file -o soft",
        "explain soft -o hard",
        "explain - -o soft <in/file",
        "open hard -o in/file",
        "diff $FIXTURE soft -o in/file",
        "triage in -o hard",
        "--knowledge rules open $FIXTURE -o in/file",
        "-o soft -- touch ran in/file",
        "-o soft -- touch ran --reference=in/file",
        "-o soft -- touch ran -rin/file",
        "-o soft -- sh -c 'touch ran <in/file'",
        "-o soft -- env -C in touch ../ran file",
        "-o soft -- touch ran >>hard",
        "-o result -- touch ran result",
    ] {
        let ran = workspace.sh(&format!("$DOCTOR {line}"));
        assert!(
            ran.status == 2 && ran.stderr.contains(" is also "),
            "{line}: {}",
            ran.stderr
        );
        assert!(
            workspace.read("in/file") == LOG && !workspace.path("ran").exists(),
            "{line}"
        );
    }
}

#[test]
fn an_earlier_ticket_may_be_replaced() {
    let workspace = Workspace::new();
    workspace.write("in/job.log", LOG);
    for line in [
        "explain in/job.log -o ticket.json",
        "-o ticket.json -- true",
        "triage in -o in/all.txt",
        "triage in -o in/all.md",
        "triage in -o in/all.csv",
        "triage in -o in/all.json",
    ] {
        let ran = workspace.sh(&format!("$DOCTOR {line}; $DOCTOR {line}"));
        assert_ne!(ran.status, 2, "{line}: {}", ran.stderr);
    }
    assert_eq!(workspace.json("cat in/all.json")["total"], 1);
}

#[test]
fn a_report_past_a_limit_is_refused_and_triage_goes_on() {
    let workspace = Workspace::new();
    workspace.write("in/job.log", LOG);
    let list = |item: &str, count| vec![item; count].join(",");
    let settings = format!(r#"{{"node":{{"settings":[{}]}}}}"#, list("{}", 4000));
    for (case, limit) in [
        (
            format!(r#""nodes":[{}]"#, list("{}", 100_000)),
            "4000 records in one list",
        ),
        (
            format!(r#""nodes":[{}]"#, list("[]", 100_000)),
            "4000 records in one list",
        ),
        (
            format!(r#""nodes":[{}]"#, list(&settings, 300)),
            "1000000 records",
        ),
        (
            format!(r#""output":{{"lines":[{}]}}"#, list("{}", 60_000)),
            "50000 lines",
        ),
        (
            format!(r#""nodes":[{settings},{}]"#, list("{}", 3000)),
            "bytes of nodes",
        ),
        (format!(r#""x":{}"#, "[".repeat(99)), "32 levels"),
        (
            format!(r#""folder":"{}""#, "x".repeat(5 << 20)),
            "bytes in one text",
        ),
        (
            r#""nodes":[{"hosts":"n[1-9999][1-9999]"}]"#.into(),
            "host names",
        ),
        (
            r#""run":{"ranks":[{"ranks":"0-99999999"}]}"#.into(),
            "numbers of ranks",
        ),
        (
            r#""run":{"ranks":[{"count":99999999}]}"#.into(),
            "ranks or nodes",
        ),
    ] {
        workspace.write(
            "in/big.json",
            format!(r#"{{"schema":1,"case":{{{case}}}}}"#),
        );
        let triage = workspace.json("$DOCTOR triage in --format json");
        let reasons = each(&triage["unreadable"], "reason").concat();
        assert!(
            triage["total"] == 1 && reasons.contains(limit),
            "{limit}: {reasons}"
        );
    }
    assert_eq!(workspace.sh("$DOCTOR open in/big.json").status, 2);
}
