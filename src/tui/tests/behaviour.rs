//! What keys do.

use super::*;
use crate::knowledge::Knowledge;
use crate::tui::triage_screen::TriageScreen;

/// The row that has the cursor.
fn selected(screen: &str) -> &str {
    screen.lines().find(|it| it.starts_with('▸')).unwrap_or("")
}

fn set(name: &str, value: &str) -> Option<Request> {
    Some(Request::Run(Box::new(Change {
        set: [(name.into(), value.into())].into(),
        ..Change::default()
    })))
}

#[test]
fn a_wordy_answer_still_fits_the_first_screen() {
    let mut report = verified();
    let cause = &mut report.diagnosis.findings[0];
    cause.explanation = "Many words. ".repeat(200);
    for seen in &mut cause.evidence {
        seen.text += &" and more".repeat(100);
    }
    cause.fixes[0].cost = Some("It costs. ".repeat(100));
    let screen = ended(report).after("");
    for part in [
        "UCX cannot open",
        "ibv_create_ah",
        "$ export UCX_NET_DEVICES",
        "Verified",
        "Certain",
    ] {
        assert!(screen.contains(part), "{part} is not in\n{screen}");
    }
}

#[test]
fn evidence_leads_to_its_line_and_back() {
    let mut screen = ended(report());
    let before = screen.after("j");
    assert!(selected(&screen.after("\n")).contains("stderr:1 ✗ [3] Abort(1)"));
    assert_eq!(screen.after("\x1b"), before);
}

#[test]
fn search_and_errors_go_round() {
    let mut screen = ended(report());
    assert!(screen.after("/abort\n").contains("Match 1 of 2"));
    assert!(selected(&screen.after("n")).contains("Job step aborted"));
    assert!(selected(&screen.after("n")).contains("Abort(1)"));
    assert!(selected(&screen.after("N")).contains("Job step aborted"));
    assert!(screen.after("/Abort\n").contains("Match 1 of 1"));
    assert!(screen.after("/(.*\n").contains("No line has"));
    assert!(selected(&screen.after("e")).contains("UCX ERROR"));
    assert!(selected(&screen.after("e")).contains("UCX WARN"));
}

#[test]
fn the_end_of_a_line_taller_than_the_screen_can_be_read() {
    let mut report = report();
    report.case.output.lines[1].text = format!("{} the-end", "word ".repeat(1000));
    let mut screen = ended(report);
    assert!(!screen.after("3").contains("the-end"));
    assert!(screen.after("    ").contains("the-end"));
}

#[test]
fn reading_pauses_live_output() {
    let mut screen = running(Phase::Running);
    let mut later = report();
    later.case.output.lines[0].text = "newer".into();
    screen.keys("3k");
    screen.view.update(progress(Phase::Running, later));
    assert!(screen.after("").contains("reading mesh.dat"));
    assert!(screen.after("G").contains("newer"));
}

#[test]
fn copies_the_selected_fix() {
    let mut screen = ended(report());
    for (keys, copied) in [
        ("c", "export UCX_NET_DEVICES=^mlx5_1:1"),
        ("C", "UCX_NET_DEVICES=^mlx5_1:1 srun -N4 ./solver"),
        ("2\njc", "ulimit -l unlimited"),
    ] {
        assert_eq!(screen.keys(keys), Some(Request::Copy(copied.into())));
    }
}

#[test]
fn half_a_fix_is_never_copied() {
    let mut report = report();
    report.diagnosis.findings[0].fixes[0].command = Some("x".repeat(80_000));
    assert_eq!(ended(report).keys("c"), None);
}

#[test]
fn only_work_that_could_be_lost_earns_a_question() {
    assert_eq!(running(Phase::Starting).keys("q"), Some(Request::Quit));
    let mut screen = running(Phase::Running);
    assert_eq!(screen.keys("q"), None);
    assert_eq!(screen.keys("ny"), None);
    assert_eq!(screen.keys("qy"), Some(Request::Quit));
    assert_eq!(screen.keys("xy"), Some(Request::Stop));
    assert_eq!(screen.press(Key::Ctrl('c')), Some(Request::Quit));
}

#[test]
fn trials_ask_before_they_queue() {
    let mut screen = ended(report());
    assert_eq!(screen.keys("t"), Some(Request::Verify));
    screen.view.scheduler_notice = Some("Each trial asks Slurm for 4 nodes.".into());
    assert!(screen.after("t").contains("asks Slurm for 4 nodes"));
    assert_eq!(screen.keys("y"), Some(Request::Verify));
}

#[test]
fn the_real_job_runs_only_after_saying_so() {
    let mut screen = ended(report());
    assert!(screen.after("r").contains("real job"));
    assert_eq!(screen.press(Key::Pasted('y')), None);
    assert_eq!(screen.keys("y"), set("UCX_NET_DEVICES", "^mlx5_1:1"));
    assert!(screen.after("5\n").contains("real job"));
    assert_eq!(screen.keys(",tcp\n"), set("UCX_TLS", "rc,sm,self,tcp"));
    assert!(screen.after("m\x15TLS\n").contains("Write TLS=value"));
    assert_eq!(screen.keys("=1\n"), set("TLS", "1"));
}

#[test]
fn a_saved_report_runs_nothing() {
    let mut screen = Screen::new(App::for_report(report(), false));
    for keys in ["t", "ry", "m\n", "5\n\n"] {
        assert_eq!(screen.keys(keys), None, "{keys}");
    }
}

#[test]
fn a_failed_save_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("later/ticket");
    let save = format!("s\x15{}\n", path.display());
    let mut screen = ended(report());
    assert!(screen.after("sfa").contains("Markdown, anonymized"));
    assert!(screen.after(&save).contains("Not saved"));
    std::fs::create_dir(path.parent().unwrap()).unwrap();
    assert!(screen.after("\n").contains("Saved"));
    let saved = || std::fs::read_to_string(&path).unwrap();
    let ticket = report().render(crate::report::Format::Markdown, true);
    assert_eq!(saved(), ticket);

    std::fs::write(&path, "precious").unwrap();
    assert!(screen.after(&save).contains("exists"));
    assert_eq!(saved(), "precious");
    screen.keys("\n");
    assert_ne!(saved(), "precious");
}

#[test]
fn triage_drills_down_and_back() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "the first job's output\n").unwrap();
    let (mut triage, knowledge) = (triage(), Knowledge::default());
    triage.groups[0].inputs[0].source = crate::triage::Source::File(file.path().into());
    let mut screen = Screen::new(TriageScreen::new(&triage, &knowledge, false));
    let causes = screen.after("");
    assert!(screen.after("\n\n3").contains("the first job's output"));
    assert!(
        screen
            .after("\x1b\x1bj\n")
            .contains("Cannot read slurm-2.out")
    );
    assert_eq!(screen.after("\x1b"), causes);
    assert!(screen.after("d").contains("Draft of the reply"));
    assert!(screen.after("\x1bjD").contains("title = \"fabric_attach"));
}
