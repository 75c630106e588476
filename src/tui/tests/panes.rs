//! A snapshot of each pane.

use std::time::Duration;

use insta::assert_snapshot;

use super::*;
use crate::case::{Outcome, RankGroup, RankState};
use crate::knowledge::Knowledge;
use crate::tui::triage_screen::TriageScreen;

#[test]
fn each_pane_at_80_by_24() {
    let mut screen = ended(report());
    for (key, name) in [
        ("1", "verdict"),
        ("2", "findings"),
        ("3", "output"),
        ("4", "devices"),
        ("5", "software"),
        ("6", "ranks"),
        ("8", "nodes"),
    ] {
        assert_snapshot!(name, screen.after(key));
    }
    assert_snapshot!("edit", screen.after("5m"));
    assert_snapshot!("help", screen.after("\x1b?"));
}

#[test]
fn wide_panes() {
    let mut screen = ended(verified()).sized(150, 30);
    for (key, name) in [
        ("1", "wide_verdict"),
        ("2", "wide_findings"),
        ("4", "wide_devices"),
    ] {
        assert_snapshot!(name, screen.after(key));
    }
}

#[test]
fn script() {
    let mut report = report();
    let fix = &mut report.diagnosis.findings[0].fixes[0];
    fix.change = serde_json::from_str(r#"{"unset": ["UCX_TLS"]}"#).ok();
    fix.diff = Some("--- job.sh\n+++ job.sh\n@@ -4 +3,0 @@\n-export UCX_TLS=rc\n".into());
    let job = serde_json::json!({"script": {
        "path": "/work/job.sh",
        "text": "#!/bin/bash\n#SBATCH -N4\n\nexport UCX_TLS=rc\nif true; then\n\tsrun ./app\nfi\n",
        "launch_line": 6,
        "replayed_lines": "4,6",
        "settings": [{"name": "UCX_TLS", "value": "rc", "line": 4}],
    }});
    report.case.batch = serde_json::from_value(job).unwrap();
    assert_snapshot!(ended(report).after("9"));
}

#[test]
fn live() {
    assert_snapshot!(running(Phase::Starting).after(""));
}

#[test]
fn queued() {
    let mut screen = running(Phase::Queued);
    let live = screen.view.model.live.as_mut().unwrap();
    live.pass(Duration::from_secs(400));
    assert_snapshot!(screen.after(""));
}

#[test]
fn trials() {
    let mut screen = ended(report());
    screen.view.begin_trials();
    screen.view.update(Progress {
        trying: Some("UCX_TLS=tcp".into()),
        ..progress(Phase::Verifying, verified())
    });
    assert_snapshot!(screen.after(""));
}

#[test]
fn unknown_cause() {
    let mut report = report();
    report.diagnosis.suspicious = report.diagnosis.findings.remove(0).evidence;
    assert_snapshot!(ended(report).after(""));
}

#[test]
fn healthy() {
    let mut report = report();
    report.diagnosis.findings.remove(0);
    report.diagnosis.outcome = Outcome::Ok;
    report.case.output.lines.truncate(1);
    let run = report.case.run.as_mut().unwrap();
    run.exit_code = Some(0);
    run.ranks
        .iter_mut()
        .for_each(|group| group.state = RankState::Ready);
    assert_snapshot!(ended(report).after(""));
}

#[test]
fn a_hundred_thousand_ranks() {
    let group = |state, ranks: &str, count| RankGroup {
        state,
        ranks: ranks.into(),
        count,
        ..RankGroup::default()
    };
    let mut screen = running(Phase::Starting);
    let ranks = vec![
        group(RankState::Ready, "0-69999,70001-99999", 99_999),
        group(RankState::InInit, "70000", 1),
    ];
    screen.view.update(Progress {
        phase: Phase::Starting,
        ranks,
        ..Progress::default()
    });
    assert_snapshot!(screen.after("6"));
}

#[test]
fn triage_screens() {
    let (triage, knowledge) = (triage(), Knowledge::default());
    let mut screen = Screen::new(TriageScreen::new(&triage, &knowledge, false));
    assert_snapshot!("causes", screen.after(""));
    assert_snapshot!("jobs_of_a_cause", screen.after("\n"));
}
