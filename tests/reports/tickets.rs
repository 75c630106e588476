//! Tickets of real jobs: what they must say, what must not leave, and how they are saved and opened.

use std::os::unix::fs::PermissionsExt;

use crate::{FIXTURE, Workspace, each};

const FORMATS: [&str; 4] = ["text", "markdown", "html", "json"];
const FAILING: &str = "-- mpiexec.mpich -n 2 ./mpich";

#[test]
fn the_first_ten_lines_give_verdict_evidence_and_fix() {
    let workspace = Workspace::with_programs();
    workspace.write("odd.log", "srun: error: frobnicator refused the widget\nsrun: error: n1: task 0: Exited with exit code 1\n");
    for (line, verdict, says) in [
        (
            format!("UCX_TLS=rc $DOCTOR {FAILING}"),
            "error: ",
            ["UCX_TLS=rc", "  evidence ", "  fix "],
        ),
        (
            format!("$DOCTOR {FAILING}"),
            "ok: ",
            ["2 of 2 ranks", "MPICH", "  fix "],
        ),
        (
            "$DOCTOR explain odd.log".into(),
            "",
            ["frobnicator refused", "  job ", "  fix "],
        ),
    ] {
        let ticket = workspace.sh(&line).stdout;
        let start = ticket.lines().take(10).collect::<Vec<_>>().join("\n");
        assert!(
            start.starts_with(verdict) && says.iter().all(|text| start.contains(text)),
            "{start}"
        );
    }
}

#[test]
fn no_secret_leaves_in_any_format() {
    let workspace = Workspace::with_programs();
    let key = "echo \"-----BEGIN EC PRIVATE\" KEY-----; echo zq9x$(printf %060d 0); echo \"-----END EC PRIVATE\" KEY-----";
    let script = format!(
        "echo \"error: using $SITE_TOKEN and $2 and $UCX_SITE_PASSWORD\"\n\
         echo 'fatal: cannot fetch https://me:zq9x-url@example.org/x'\n\
         echo 'Authorization: Bearer zq9x-bearer' >&2\n{key}\nexec ./mpich\n"
    );
    workspace.write("rank.sh", script);
    for format in FORMATS {
        let ran = workspace.sh(&format!(
            "export SITE_TOKEN=zq9x-env UCX_SITE_PASSWORD=zq9x-ucx UCX_TLS=rc GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=summary
             $DOCTOR --format {format} -- mpiexec.mpich -genv DB_PASS zq9x-genv -n 2 sh rank.sh --password 'zq9x arg' --token=zq9x-option"
        ));
        assert_eq!(ran.status, 1, "{}", ran.stderr);
        assert!(
            ran.stderr.contains("using zq9x-env and zq9x arg"),
            "the job must get its secrets"
        );
        let annotation = ran
            .stderr
            .lines()
            .find(|line| line.starts_with("::error title="))
            .unwrap();
        assert!(
            ran.stdout
                .contains("using REDACTED and REDACTED and REDACTED"),
            "{}",
            ran.stdout
        );
        for text in [&ran.stdout, &workspace.read("summary"), annotation] {
            assert_eq!(
                text.lines().find(|line| line.contains("zq9x")),
                None,
                "{format}"
            );
        }
    }
}

#[test]
fn a_scripts_secrets_stay_out_of_a_verified_fix() {
    let workspace = Workspace::with_programs();
    workspace.write(
        "job.sh",
        "export SITE_TOKEN=zq9x-one UCX_TLS=rc\nPASSWORD=zq9x-two\n\
         mpiexec.mpich -n 2 ./mpich $SITE_TOKEN $PASSWORD\n",
    );
    let ran = workspace.sh("$DOCTOR --verify --format json -- bash job.sh");
    assert!(ran.stdout.contains(r#""trial": "cured""#), "{}", ran.stdout);
    let mut lines = ran.stdout.lines().chain(ran.stderr.lines());
    assert_eq!(lines.find(|line| line.contains("zq9x")), None);
}

#[test]
fn hostile_text_is_escaped_in_each_format() {
    let workspace = Workspace::with_programs();
    let hostile = "\x1b]0;title\x07\u{9b}2J\u{202e} ``` </pre><script>alert(1)</script> ##[error] $(touch ran) `touch ran`\n::stop-commands::x";
    workspace.write("hostile", hostile);
    workspace.write("rank.sh", "cat hostile; echo; exec ./mpich");
    workspace.sh(r#"UCX_TLS="rc,$(cat hostile)" $DOCTOR -o job.json -- mpiexec.mpich -n 2 sh rank.sh "$(cat hostile)""#);
    for format in FORMATS {
        let ticket = workspace
            .sh(&format!("$DOCTOR open job.json --format {format}"))
            .stdout;
        assert!(
            ticket.contains("alert(1)"),
            "{format} must still show the text"
        );
        assert!(
            !ticket.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'),
            "{format}"
        );
        assert!(
            !ticket.contains("##[")
                && !ticket
                    .lines()
                    .any(|line| line.trim_start().starts_with("::stop")),
            "{format}"
        );
        assert!(format != "html" || !ticket.contains("<script"));
    }
    let report = workspace.json("cat job.json");
    let fixes = report["findings"][0]["fixes"].as_array().unwrap();
    let commands: Vec<_> = fixes
        .iter()
        .flat_map(|fix| [&fix["command"], &fix["rerun"]])
        .filter_map(|line| line.as_str())
        .collect();
    assert!(!commands.is_empty());
    for command in commands {
        workspace.sh(command);
    }
    assert!(!workspace.path("ran").exists());
}

#[test]
fn open_gives_the_same_findings_plain_or_anonymized() {
    let workspace = Workspace::with_programs();
    let live = workspace.json(&format!(
        "echo UCX_TLS=rc > ucx.conf; unset UCX_TLS; $DOCTOR -o job.json {FAILING} >&2; cat job.json"
    ));
    assert_eq!(
        workspace.json("$DOCTOR open job.json --format json")["findings"],
        live["findings"]
    );
    let hidden = workspace.json(
        "$DOCTOR open job.json --anonymize -o hidden.json; $DOCTOR open hidden.json --format json",
    );
    assert_eq!(
        each(&hidden["findings"], "id"),
        each(&live["findings"], "id")
    );
    assert_eq!(
        hidden["case"]["nodes"][0]["node"]["system"]["home"]
            .as_str()
            .unwrap()
            .get(..11),
        Some("/home/user-")
    );
    let home = workspace.path("ucx.conf");
    let home = home.parent().unwrap().to_str().unwrap();
    assert!(
        workspace.read("job.json").contains(home) && !workspace.read("hidden.json").contains(home)
    );
}

#[test]
fn the_schema_1_fixture_opens_however_it_was_saved() {
    let workspace = Workspace::new();
    let saved = workspace.json("cat $FIXTURE");
    for way in [
        "cat",
        "gzip",
        r"sed 's/$/\r/'",
        r"sed '1s/^/\xef\xbb\xbf/'",
        "iconv -f utf-8 -t utf-16",
        r"{ sed '1s/^/\xef\xbb\xbf/' $FIXTURE | iconv -f utf-8 -t utf-16be; }",
        r#"sed 's/^  "case": {/&"from_the_future": [1],/'"#,
        r"sed '$a-- \nSent by mail'",
    ] {
        let line = format!("{way} < $FIXTURE > saved; $DOCTOR open saved --format json");
        let opened = workspace.json(&line);
        assert_eq!(
            opened["findings"][0]["category"], saved["findings"][0]["category"],
            "{way}"
        );
        assert_eq!(opened["case"]["command"], saved["case"]["command"], "{way}");
    }
    let ran = workspace.sh("$DOCTOR open - < $FIXTURE");
    assert_eq!(ran.status, 1);
    assert!(
        ran.stdout.contains("comes from the saved report"),
        "{}",
        ran.stdout
    );
}

#[test]
fn a_file_that_is_no_report_gets_a_clear_message() {
    let workspace = Workspace::new();
    for (make, says) in [
        ("head -c 3000 $FIXTURE", "truncated"),
        ("gzip < $FIXTURE | head -c 900", "truncated"),
        (r#"echo '{"schema": 2, "case": 7}'"#, "schema 2"),
        (r#"echo '{"schema": 1, "groups": []}'"#, "not the report"),
        (r#"echo '{"name": "x"}'"#, "not the report"),
        (r#"echo '{"schema": 1, "case": {"kind": 3}}'"#, "damaged"),
        ("echo '[n1:12] error'", "mpi-doctor explain"),
        ("true", "empty"),
    ] {
        let ran = workspace.sh(&format!("{make} > bad; $DOCTOR open bad"));
        assert_eq!((ran.status, ran.stdout.as_str()), (2, ""), "{make}");
        assert!(
            ran.stderr.contains("cannot open bad") && ran.stderr.contains(says),
            "{make}: {}",
            ran.stderr
        );
    }
}

#[test]
fn open_runs_nothing() {
    let workspace = Workspace::new();
    let mut report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(FIXTURE).unwrap()).unwrap();
    report["case"]["command"] = serde_json::json!(["touch", "ran"]);
    report["case"]["invocation"]["launcher"] = "touch".into();
    report["case"]["trials"][0]["rerun"] = "touch ran".into();
    workspace.write("job.json", report.to_string());
    assert!(
        workspace
            .sh("$DOCTOR open --verify job.json")
            .stdout
            .contains("touch ran")
    );
    assert!(!workspace.path("ran").exists());
}

#[test]
fn a_ticket_is_saved_for_its_owner_and_never_lost() {
    let workspace = Workspace::new();
    workspace
        .sh("umask 0; echo old > real.md; ln -s real.md link.md; $DOCTOR open $FIXTURE -o link.md");
    assert!(
        workspace.path("link.md").is_symlink() && workspace.read("real.md").starts_with("## error")
    );
    assert_eq!(
        workspace
            .path("real.md")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    assert_eq!(workspace.sh("ls -A").stdout, "link.md\nreal.md\n");

    for line in [
        "$DOCTOR open $FIXTURE -o /dev/stdout",
        "$DOCTOR open $FIXTURE -o >(cat)",
        "mkfifo pipe; cat pipe & $DOCTOR open $FIXTURE -o pipe; wait",
        "$DOCTOR open $FIXTURE -o /dev/full",
        "$DOCTOR open $FIXTURE -o .",
    ] {
        assert!(workspace.sh(line).stdout.starts_with("error: "), "{line}");
    }
    workspace.sh("{ echo before; $DOCTOR open $FIXTURE -o /dev/stdout; echo after; } > log");
    assert!(
        workspace.read("log").starts_with("before\nerror: ")
            && workspace.read("log").ends_with("\nafter\n")
    );

    let ran = workspace.sh("$DOCTOR open $FIXTURE -o absent/ticket.txt");
    assert_eq!(ran.status, 2);
    assert!(
        ran.stdout.starts_with("error: ")
            && ran
                .stderr
                .contains("cannot write absent/ticket.txt: No such file")
    );
}
