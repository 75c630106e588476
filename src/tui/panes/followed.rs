//! A batch job while it is followed: why it waits or where it runs, and the end of its output.

use super::{Layout, finding, output, rank_map};
use crate::case::JobState;
use crate::report::words;
use crate::session::{Followed, Phase};
use crate::tui::keys::Action;
use crate::tui::model::{Live, clock};
use crate::tui::page::Page;
use crate::tui::theme;

pub(super) fn page(live: &Live, followed: Option<&Followed>, layout: Layout) -> Page {
    let mut page = Page::new(layout.width);
    let followed = followed.filter(|_| live.progress.phase < Phase::Probing);
    let Some(Followed { job, cause }) = followed else {
        page.marked(theme::BUSY, "Looking at the job", theme::STRONG);
        return page;
    };
    let title = match (cause, job.state) {
        (Some(cause), _) => cause.title.clone(),
        (_, state) if state.has_ended() => format!("Job {} is ending", job.id),
        (_, state) => format!("Job {} is {}", job.id, words::job_state(state)),
    };
    let mark = cause.as_ref().map_or(theme::BUSY, finding::mark);
    page.marked(mark, title, theme::STRONG);
    page.indented(|page| {
        if let Some(cause) = cause {
            page.plain(cause.explanation.replace('\n', " ").trim());
        }
        if let Some(stall) = &live.progress.stall {
            page.texts(stall.sentences(), theme::PLAIN);
        }
        let (stop, quit) = (Action::Stop.key(), Action::Quit.key());
        let remark =
            format!("The verdict comes when it ends. {stop} and {quit} leave the job alone.");
        page.quiet(remark);
    });
    page.gap();
    page.field("Job", words::list([&job.id, &job.name]));
    page.field("Asks for", words::request(job));
    page.field("Reason", job.reason.as_deref().unwrap_or_default());
    page.field("Nodes", &job.hosts);
    page.field("Tasks", words::tasks(&job.array));
    if !live.queued.is_zero() {
        page.field("In queue", clock(live.queued));
    }
    if !live.progress.ranks.is_empty() {
        page.labelled("Ranks", |page| {
            rank_map::add_summary(page, &live.progress.ranks)
        });
    }
    page.field("Output", words::list(&job.output_files));
    for gap in &job.gaps {
        page.note(theme::UNKNOWN, gap);
    }
    if job.state != JobState::Pending {
        output::add_latest(&mut page, &live.progress.output, layout.height);
    }
    page
}
