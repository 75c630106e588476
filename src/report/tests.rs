//! Tickets of cases that no real job here can give: huge, hostile, or on many nodes.

use super::*;
use crate::case::{Line, NodeGroup, Outcome, RankGroup, Search, SilentNodes, StackGroup, ranges};

fn fixture() -> Report {
    let mut report: Report =
        serde_json::from_str(include_str!("../../tests/fixtures/schema-1.json")).unwrap();
    let case = &mut report.case;
    case.launch_node = case.rank_node().cloned();
    case.cluster.silent.push(SilentNodes {
        hosts: "n9".into(),
        reason: "no answer".into(),
    });
    case.search = Some(Search {
        verbose_lines: vec!["verbose".into()],
        ..Search::default()
    });
    let run = case.run.as_mut().unwrap();
    run.stacks.push(StackGroup {
        who: "ranks 0-1".into(),
        frames: vec!["poll (libc.so.6)".into()],
    });
    (run.seconds, run.queued_seconds) = (605.0, 600.0);
    report
}

/// `UPDATE_DOCS=1 cargo test` writes the file anew.
#[test]
fn the_published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/report.schema.json");
    let schema = json::render(&schemars::schema_for!(Report));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &schema).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == schema;
    assert!(is_current, "{path} is stale: run with UPDATE_DOCS=1");
}

#[test]
fn a_ticket_shows_what_support_would_ask() {
    let mut report = fixture();
    let text = report.render(Format::Text, false);
    let rerun = report.diagnosis.findings[0].fixes[0].rerun.clone().unwrap();
    for part in [
        &rerun,
        "verified",
        "10 min before that",
        "no answer",
        "poll (libc.so.6)",
        "Launch node",
        "verbose",
        "memlock",
    ] {
        assert!(text.contains(part), "{part}\n{text}");
    }
    assert!(report.reply().contains(&rerun));
    report.case.nodes.clear();
    let text = report.render(Format::Text, false);
    assert!(text.contains("System on the launch node"), "{text}");
}

#[test]
fn a_probed_note_for_the_packager_is_shown_only_where_the_build_may_be_at_fault() {
    let mut report = fixture();
    for (category, shown) in [
        (Category::TransportSelection, false),
        (Category::Device, true),
    ] {
        report.diagnosis.findings[0].category = category;
        let text = report.render(Format::Text, false);
        assert_eq!(text.contains("ucx-revision-not-upstream"), shown, "{text}");
    }
}

#[test]
fn a_verdict_without_a_fix_does_not_deny_those_below() {
    let mut report = fixture();
    report.diagnosis.findings[0].fixes.clear();
    report.diagnosis.findings[1].severity = Severity::Warning;
    assert!(report.summary().contains("the fixes below"));
    report.diagnosis.findings.truncate(1);
    assert!(report.summary().contains("None is known."));
}

#[test]
fn the_summary_says_what_was_changed_for_the_run() {
    let mut report = fixture();
    report.case.run.as_mut().unwrap().changed_with = Some("export A=b".into());
    assert!(report.summary().contains("export A=b"));
}

#[test]
fn a_huge_case_fits_and_says_what_is_left_out() {
    let mut report = fixture();
    let group = NodeGroup {
        count: 1,
        ..report.case.nodes[0].clone()
    };
    report.case.nodes = vec![group; 1000];
    for (at, group) in report.case.nodes.iter_mut().enumerate() {
        (group.hosts, group.node.system.kernel) = (format!("n{at}"), format!("6.1.{at}"));
    }
    let group = RankGroup {
        ranks: ranges::fold_numbers((0..100_000).step_by(2)),
        count: 50_000,
        ..RankGroup::default()
    };
    report.case.run.as_mut().unwrap().ranks = vec![group; 2];
    let line = Line {
        text: "é".repeat(500),
        ..Line::default()
    };
    report.case.output.lines.resize(5000, line);
    for render in [text::render, markdown::render] {
        let ticket = report.fitted(render);
        assert!(ticket.len() < 60_000 && ticket.contains("Left out: ") && ticket.contains("6.1.1"));
    }
}

#[test]
fn the_worst_text_in_every_field_fits_and_is_escaped() {
    let mut report = fixture();
    report.diagnosis.findings = vec![report.diagnosis.findings[0].clone(); 30];
    let hostile = format!(
        "::error::a\n::error::b\x1b\u{85}\u{2066}<img src=x>|```[a](b)##[x]{}",
        "<`".repeat(1500)
    );
    report.visit("", &mut |_, text| text.clone_from(&hostile));
    report.help_desk = Some(hostile);
    let html = html::render(&Ticket::new(&report, Budget::STEPS[0]));
    let fitted = [text::render, markdown::render].map(|render| report.fitted(render));
    assert!(fitted.iter().all(|ticket| ticket.len() < 60_000) && !html.contains("<img"));
    for ticket in [&fitted[0], &fitted[1], &html, &reply::render(&report)] {
        assert!(
            !ticket.contains(|c| c != '\n' && escape::needs_escape(c)) && !ticket.contains("##[")
        );
        assert!(
            !ticket
                .lines()
                .any(|line| line.trim_start().starts_with("::error::"))
        );
    }
    let annotation = github::annotation(&Ticket::new(&report, Budget::STEPS[2])).unwrap();
    assert_eq!(annotation.lines().count(), 1);
}

#[test]
fn a_healthy_job_gets_no_annotation() {
    let mut report = Report::default();
    report.diagnosis.outcome = Outcome::Ok;
    assert_eq!(report.annotation(), None);
}

#[test]
fn the_jobs_own_secrets_are_masked_only_on_the_way_out() {
    let mut report = fixture();
    report.job_environment = [("SITE_TOKEN".into(), "zq9x.one".into())].into();
    report.diagnosis.findings[0].fixes[0].rerun = Some("mpiexec ./app zq9x.one".into());
    report.case.trials[0].rerun = "mpiexec ./app zq9x.one".into();
    let draft = "log = 'zq9x\\.one'\n[[sample]]\nlog = 'zq9x.one'";
    report.case.search.as_mut().unwrap().draft_rule = Some(draft.into());
    let formats = [Format::Text, Format::Markdown, Format::Html, Format::Json];
    let tickets = formats.map(|format| report.render(format, false));
    let others = [
        report.summary(),
        report.reply(),
        report.annotation().unwrap(),
    ];
    for text in tickets.iter().chain(&others) {
        assert!(text.contains("./app REDACTED"), "{text}");
        assert!(!text.contains("zq9x"), "{text}");
    }
    assert!(report.case.trials[0].rerun.contains("zq9x.one"));
}

#[test]
fn the_report_of_the_largest_job_is_within_the_limits() {
    let mut report = fixture();
    let case = &mut report.case;
    let mut group = case.nodes[0].clone();
    group.node.system.allowed_cpus = "0-511".into();
    let settings = &mut group.node.settings;
    settings.resize(100, settings[0].clone());
    case.nodes = vec![group; 1000];
    case.invocation.as_mut().unwrap().hosts = vec!["node1000".into(); 100_000];
    let group = |first| RankGroup {
        ranks: ranges::fold_numbers((first..100_000).step_by(100)),
        hosts: "node[1-1000]".into(),
        ..RankGroup::default()
    };
    case.run.as_mut().unwrap().ranks = (0..100).map(group).collect();
    let line = Line {
        text: "x".repeat(300),
        host: Some("node1".into()),
        ..Line::default()
    };
    case.output.lines = vec![line; 21_000];
    case.output.lines[0].hosts = Some("node[1-100000]".into());
    assert_eq!(limits::exceeded_by_ranges(case), None);
    let json = serde_json::to_string_pretty(&report).unwrap();
    let size = json.len() as u64;
    assert!(size < limits::MOST_BYTES / 2, "{size}");
    assert_eq!(limits::exceeded(&json), None);
}

#[test]
fn a_ticket_shows_the_script_masked_and_cut_around_what_matters() {
    let key = "-----BEGIN RSA PRIVATE KEY-----\nMIIEowIBAAKCAQEAu1SU\nq7Zx1fLPHCozMxH2Mo4l\n-----END RSA PRIVATE KEY-----";
    let text = format!(
        "#!/bin/bash\ncat >key <<END\n{key}\nEND\n{}API_TOKEN=hunter2hunter2\nexport UCX_TLS=rc\nsrun app\n",
        "prepare\n".repeat(900)
    );
    let mut report = fixture();
    let job = serde_json::json!({"script": {
        "path": "/work/job.sh",
        "text": text,
        "launch_line": 910,
        "replayed_lines": "908-910",
        "settings": [{"name": "UCX_TLS", "value": "rc", "line": 909}],
    }});
    report.case.batch = serde_json::from_value(job).unwrap();
    let change = serde_json::from_str(r#"{"unset": ["UCX_TLS"]}"#).unwrap();
    let fix = &mut report.diagnosis.findings[0].fixes[0];
    (fix.diff, fix.change) = (crate::script::diff(&report.case, &change), Some(change));
    for format in [Format::Text, Format::Markdown, Format::Html, Format::Json] {
        let ticket = report.render(format, false);
        let shown = [
            "! 909  export UCX_TLS=rc",
            "lines 908-910",
            "\n-export UCX_TLS=rc",
            "710 more lines",
        ];
        for text in shown.iter().filter(|_| format != Format::Json) {
            assert!(
                ticket.contains(text) || ticket.contains(&text.replace('\n', "\n  ")),
                "{text}\n{ticket}"
            );
        }
        assert!(ticket.contains("API_TOKEN=REDACTED"), "{ticket}");
        assert!(
            !ticket.contains("hunter2") && !ticket.contains("q7Zx1f"),
            "{ticket}"
        );
    }
}
