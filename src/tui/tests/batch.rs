//! The screens of batch jobs.

use std::sync::Arc;

use insta::assert_snapshot;
use jiff::tz::TimeZone;

use super::*;
use crate::case::{BatchJob, Case, JobState, TaskGroup, Wait, WaitKind};
use crate::knowledge::Knowledge;
use crate::session::Followed;
use crate::tui::jobs::JobList;

fn job(id: &str, state: JobState) -> BatchJob {
    let pending = state == JobState::Pending;
    BatchJob {
        scheduler: "Slurm".into(),
        id: id.into(),
        name: "solver.sh".into(),
        state,
        reason: pending.then(|| "Priority".into()),
        wait: pending.then(|| Wait {
            kind: WaitKind::Priority,
            ..Wait::default()
        }),
        partition: "main".into(),
        node_count: 2,
        time_limit_minutes: Some(90),
        submitted: Some("2025-03-03T09:15:00Z".into()),
        hosts: if pending { "" } else { "n[1-2]" }.into(),
        ..BatchJob::default()
    }
}

fn following(state: JobState, phase: Phase) -> Screen<App> {
    let job = job("812", state);
    let report = Report::new(Case::of_batch(job.clone()), &Knowledge::built_in());
    let cause = report.diagnosis.root_cause().cloned();
    let mut screen = running(Phase::Queued);
    screen.view.model.is_batch = true;
    screen.view.update(Progress {
        phase,
        batch: Some(Arc::new(Followed { job, cause })),
        ..Progress::default()
    });
    screen
}

#[test]
fn waiting() {
    assert_snapshot!(following(JobState::Pending, Phase::Queued).after(""));
}

#[test]
fn a_batch_job_is_left_without_a_question_and_never_run_again() {
    let mut screen = following(JobState::Running, Phase::Running);
    assert!(screen.after("").contains("Job 812 is running"));
    assert_eq!(screen.keys("q"), Some(Request::Quit));
    screen.view.show(Rc::new(report()));
    assert_eq!(screen.keys("ry"), None);
    assert!(screen.after("r").contains("never submitted again"));
    assert_eq!(screen.keys("t"), Some(Request::Verify));
}

#[test]
fn list() {
    let mut array = job("810_2", JobState::Failed);
    array.array = [(JobState::Completed, 7), (JobState::Failed, 1)]
        .map(|(state, count)| TaskGroup {
            state,
            count,
            ..TaskGroup::default()
        })
        .into();
    let jobs = [
        job("812", JobState::Pending),
        job("811", JobState::TimeLimit),
        array,
    ];
    let rows = ["812", "811", "810"].into_iter().zip(&jobs);
    let mut screen = Screen::new(JobList::new(rows, &TimeZone::UTC));
    assert_snapshot!(screen.after(""));
    assert_eq!(screen.view.selected(), Some(0));
    assert_eq!(screen.keys("j\n"), Some(Request::Close));
    assert_eq!(screen.view.selected(), Some(1));
}
