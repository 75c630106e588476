//! A job while it runs: its phase, its ranks and the end of its output.

use super::{Layout, followed, output, rank_map};
use crate::session::Phase;
use crate::tui::model::{Live, Model, clock};
use crate::tui::page::{Page, sign, span};
use crate::tui::theme;

const STEPS: [&str; 4] = ["launch", "MPI start-up", "your program", "diagnosis"];

pub(super) fn page(model: &Model, layout: Layout) -> Page {
    let mut page = Page::new(layout.width);
    let Some(live) = &model.live else {
        return page;
    };
    if model.is_batch {
        return followed::page(live, live.progress.batch.as_deref(), layout);
    }
    let (title, remark) = describe(live);
    page.marked(theme::BUSY, title, theme::STRONG);
    page.indented(|page| {
        if let Some(stall) = &live.progress.stall {
            page.texts(stall.sentences(), theme::PLAIN);
        }
        page.quiet(remark);
        if !model.change.is_empty() {
            let change = crate::command::describe(&model.change);
            page.quiet(format!("with your change: {change}"));
        }
    });
    page.gap();
    page.labelled("Now", |page| add_steps(page, live.progress.phase));
    if !live.queued.is_zero() {
        page.field("In queue", clock(live.queued));
    }
    if !matches!(live.progress.phase, Phase::Launching | Phase::Queued) {
        page.labelled("Ranks", |page| rank_map::add_summary(page, model.ranks()));
    }

    output::add_latest(&mut page, &live.progress.output, layout.height);
    page
}

fn describe(live: &Live) -> (&'static str, &'static str) {
    match live.progress.phase {
        Phase::Probing | Phase::Verifying => (
            "Looking for the cause",
            "Probing libraries, devices and settings.",
        ),
        _ if live.ending => (
            "Stopping the job",
            "It may take as long as it needs. Ctrl-C leaves at once.",
        ),
        phase if phase < Phase::Stopping && live.progress.stall.is_some() => (
            "Start-up has stalled",
            "The job goes on. Press x to end it, and then t to try fixes.",
        ),
        Phase::Launching if live.elapsed.as_secs() >= 10 => (
            "The job runs, and no rank has been seen",
            "Ranks of a static program, or in an image with another C library, cannot be watched.",
        ),
        Phase::Launching => ("Launching the job", "No rank has been seen yet."),
        Phase::Queued => (
            "Waiting in the scheduler's queue",
            "This is no hang: the job starts when it is given nodes.",
        ),
        Phase::Starting => ("Starting MPI", "Not every rank is through MPI_Init yet."),
        Phase::Running => (
            "MPI started, and your program is running",
            "The verdict comes when it ends.",
        ),
        Phase::Stopping => ("Start-up makes no progress", "The job is being ended."),
    }
}

/// The steps of a job. Only the present one is marked: those before it may have failed.
fn add_steps(page: &mut Page, phase: Phase) {
    let now = match phase {
        Phase::Launching | Phase::Queued => 0,
        Phase::Starting | Phase::Stopping => 1,
        Phase::Running => 2,
        Phase::Probing | Phase::Verifying => 3,
    };
    let mut spans = Vec::new();
    for (index, step) in STEPS.into_iter().enumerate() {
        spans.extend((index > 0).then(|| span(" ── ", theme::QUIET)));
        match index == now {
            true => spans.extend([sign(theme::BUSY), span(step, theme::STRONG)]),
            false => spans.push(span(step, theme::QUIET)),
        }
    }
    page.row(spans);
}
