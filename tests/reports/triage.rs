//! `triage` of a folder of job output and reports.

use crate::{Workspace, each};
use serde_json::json;

const MISSING: &str = "./app: error while loading shared libraries: libmpi.so.40: cannot open shared object file: No such file or directory";

/// Five jobs lack a library on n7, three and two fail in unknown ways, and one shows no failure.
fn week() -> Workspace {
    let workspace = Workspace::new();
    for job in 0..5 {
        let log = format!("[n7:1{job}] starting\n[n{job}:2{job}] starting\n{MISSING}\n");
        workspace.write(&format!("week/slurm-{job}.out"), log);
    }
    for (job, store) in ["alpha", "beta", "gamma"].iter().enumerate() {
        let log = format!(
            "step {job}\n[m{job}:4{job}] FATAL: widget store {store} refused lease 0x{job}f for /scratch/{job}\n"
        );
        workspace.write(&format!("week/pbs/job.o{job}"), log);
    }
    for job in 0..2 {
        workspace.write(
            &format!("week/lsf.{job}.err"),
            format!("ERROR: flux capacitor overheated at {job} K\n"),
        );
    }
    workspace.write("week/quiet.out", "42\n");
    workspace
}

#[test]
fn groups_agree_with_explain_and_point_out_the_shared_node() {
    let workspace = week();
    workspace.sh("touch -d 2024-03-01T10:00Z week/slurm-*; touch -d 2024-03-04T12:00Z week/slurm-2.out; gzip week/slurm-4.out; cp $FIXTURE week/");
    let triage = workspace.json("$DOCTOR triage week week/slurm-0.out --format json");
    let groups = triage["groups"].as_array().unwrap();
    assert_eq!(
        groups
            .iter()
            .map(|group| group["count"].as_u64().unwrap())
            .collect::<Vec<_>>(),
        [5, 3, 2, 1, 1]
    );
    assert_eq!(
        each(&triage["groups"], "kind"),
        ["cause", "unexplained", "unexplained", "cause", "no-failure"]
    );
    for input in groups[0]["inputs"].as_array().unwrap() {
        let alone = workspace.json(&format!("$DOCTOR explain {input} --format json"));
        assert_eq!(alone["findings"][0]["id"], groups[0]["id"]);
    }
    assert_eq!(
        groups[3]["id"],
        workspace.json("$DOCTOR open $FIXTURE --format json")["findings"][0]["id"]
    );
    assert_eq!(
        groups[0]["shared"],
        json!(["All 5 name n7, against 0 of 4 other jobs."])
    );
    assert_eq!(groups[1]["shared"], json!([]));
    assert_eq!(
        [&groups[0]["first_seen"], &groups[0]["last_seen"]],
        ["2024-03-01T10:00:00Z", "2024-03-04T12:00:00Z"]
    );
}

#[test]
fn a_draft_rule_passes_its_test_and_explains_its_cluster() {
    let workspace = week();
    let before = workspace.json("$DOCTOR triage week --format json");
    workspace.write(
        "rules/widget.toml",
        before["groups"][1]["draft_rule"].as_str().unwrap(),
    );
    let tested = workspace.sh("$DOCTOR rules test rules");
    assert_eq!(tested.status, 0, "{}{}", tested.stdout, tested.stderr);
    let after = workspace.json("$DOCTOR triage week --knowledge rules --format json");
    assert_eq!(after["groups"][1]["id"], "widget");
    assert_eq!(after["groups"][1]["inputs"], before["groups"][1]["inputs"]);
}

#[test]
fn an_unreadable_file_is_listed_and_stops_nothing() {
    let workspace = week();
    workspace.sh("cd week; head -c 2000 $FIXTURE > cut.json; mkfifo pipe; ln -s nowhere link; cp /bin/true core; ln -s . loop");
    let triage = workspace.json("$DOCTOR triage week absent --format json");
    assert_eq!(triage["total"], 11);
    let mut unreadable = each(&triage["unreadable"], "input");
    unreadable.sort_unstable();
    assert_eq!(
        unreadable,
        [
            "absent",
            "week/core",
            "week/cut.json",
            "week/link",
            "week/pipe"
        ]
    );
    let ran = workspace.sh("$DOCTOR triage week");
    assert_eq!(ran.status, 0);
    assert!(
        ran.stdout.contains("week/cut.json: it is truncated"),
        "{}",
        ran.stdout
    );
    assert_eq!(workspace.sh("$DOCTOR triage absent").status, 2);
}

#[test]
fn secrets_names_and_formulas_do_not_get_through() {
    let workspace = Workspace::new();
    workspace.write("=cmd()\x1b[2J.out", "=HYPERLINK(1) FATAL: login of /home/jdoe refused with token=zq9x ##[error]\n[bigiron4:7] done\n");
    for format in ["text", "markdown", "json", "csv"] {
        let text = workspace
            .sh(&format!("$DOCTOR triage =* --anonymize --format {format}"))
            .stdout;
        assert!(
            text.contains("token=REDACTED") && text.contains("host-a4"),
            "{text}"
        );
        for unwanted in ["zq9x", "jdoe", "bigiron", "\x1b", "##["] {
            assert!(!text.contains(unwanted), "{text}");
        }
    }
    let table = workspace.sh("$DOCTOR triage =* --format csv").stdout;
    let row = csv::Reader::from_reader(table.as_bytes())
        .records()
        .next()
        .unwrap()
        .unwrap();
    assert!(
        row[4].starts_with("'=cmd") && row[8].starts_with("'=HYPERLINK"),
        "{row:?}"
    );
}
