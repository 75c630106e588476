//! The answer: what failed, the evidence, the fix and how sure that is, all on the first screen.

use super::{Layout, finding, output, rank_map, section};
use crate::case::{CaseKind, Evidence, Finding, Fix, FixTrial, Outcome, Run};
use crate::report::{Report, ticket, words};
use crate::tui::fixes::{fix_at, main_fix};
use crate::tui::keys::Action;
use crate::tui::model::Model;
use crate::tui::page::{Page, Target};
use crate::tui::theme;

/// How much the first screen may hold.
#[derive(Clone, Copy)]
struct Budget {
    evidence: usize,
    rows_each: usize,
    /// Whether the fix's cost, and the whole command of a cure, stand right below it.
    details: bool,
    gaps: bool,
}

/// From the most to the least. The first with which the answer fits the screen is used.
const BUDGETS: [Budget; 7] = [
    Budget::new(3, 3, true, true),
    Budget::new(3, 2, true, true),
    Budget::new(2, 2, true, true),
    Budget::new(1, 3, true, true),
    Budget::new(2, 2, false, true),
    Budget::new(1, 2, false, false),
    Budget::new(1, 1, false, false),
];
/// The most titles of other findings. The findings pane has them all.
const MOST_OTHERS: usize = 6;

impl Budget {
    const fn new(evidence: usize, rows_each: usize, details: bool, gaps: bool) -> Self {
        Self {
            evidence,
            rows_each,
            details,
            gaps,
        }
    }

    fn gap(self, page: &mut Page) {
        if self.gaps {
            page.gap();
        }
    }
}

struct Verdict<'a> {
    model: &'a Model,
    report: &'a Report,
    cause: Option<&'a Finding>,
    fix: Option<(Target, Fix)>,
}

pub(super) fn page(model: &Model, report: &Report, layout: Layout) -> Page {
    let cause = report.diagnosis.root_cause();
    let fix = main_fix(report).and_then(|target| Some((target, fix_at(report, target)?)));
    let verdict = Verdict {
        model,
        report,
        cause,
        fix,
    };

    let (empty, mut side) = Page::columns(layout.width);
    let answers = BUDGETS.map(|budget| (verdict.answer(empty.width(), budget), budget));
    let fitting = answers
        .iter()
        .find(|(page, _)| page.height() <= layout.height);
    let (mut page, budget) = fitting.unwrap_or(&answers[BUDGETS.len() - 1]).clone();
    verdict.add_rest(&mut page, budget);
    match &mut side {
        Some(side) => verdict.add_side(side, layout.height),
        None if report.case.batch.is_some() => section::add(&mut page, &ticket::job(report)),
        None if cause.is_none() => add_last_output(&mut page, report, layout.height),
        None => {}
    }
    page.with_side(side)
}

impl Verdict<'_> {
    fn answer(&self, width: usize, budget: Budget) -> Page {
        let mut page = Page::new(width);
        self.add_headline(&mut page);
        budget.gap(&mut page);
        let evidence = self.best_evidence(budget.evidence);
        let label = self.cause.map_or("Look at", |_| "Evidence");
        page.labelled(label, |page| {
            finding::add_evidence(page, 0, &evidence, budget.rows_each);
        });
        budget.gap(&mut page);
        match &self.fix {
            Some((target, fix)) => {
                finding::add_fix(&mut page, "Fix", fix, *target, self.model);
                if budget.details {
                    self.add_details(&mut page, fix);
                }
            }
            None => page.field("Next", self.next_step()),
        }
        if let Some(cause) = self.cause {
            budget.gap(&mut page);
            finding::add_certainty(&mut page, cause);
        }
        page
    }

    fn add_details(&self, page: &mut Page, fix: &Fix) {
        if fix.trial == FixTrial::Cured {
            finding::add_rerun(page, fix, self.report);
        }
        finding::add_cost(page, fix);
    }

    fn add_headline(&self, page: &mut Page) {
        let outcome = self.report.diagnosis.outcome;
        let mark = match outcome {
            Outcome::Pending => theme::WAITING,
            Outcome::Ok | Outcome::Running => theme::SUCCESS,
            Outcome::Unknown => theme::UNKNOWN,
            _ => theme::FAILURE,
        };
        let mark = self.cause.map_or(mark, finding::mark);
        let title = match (self.cause, outcome, self.cancelled()) {
            (Some(cause), ..) => &cause.title,
            (_, Outcome::Ok, true) => "MPI started, and the job was stopped on request",
            (_, Outcome::Unknown, true) => "The job was stopped before it showed a failure",
            _ => words::without_cause(outcome),
        };
        page.marked(mark, title, mark.style.patch(theme::STRONG));
        page.indented(|page| {
            page.quiet(words::outcome(self.report));
            if let Some(job) = &self.report.case.batch
                && !job.array.is_empty()
            {
                page.quiet(format!("its array: {}", words::tasks(&job.array)));
            }
            if !self.model.change.is_empty() {
                let change = crate::command::describe(&self.model.change);
                page.at_most(2, |page| page.quiet(format!("with your change: {change}")));
            }
        });
    }

    fn cancelled(&self) -> bool {
        let run = self.report.case.run.as_ref();
        run.is_some_and(Run::cancelled)
    }

    /// The first pieces of evidence. Among several, one is the job's own message if there is any.
    fn best_evidence(&self, most: usize) -> Vec<Evidence> {
        let all = self.evidence();
        let mut best: Vec<_> = all.iter().take(most).cloned().collect();
        let message = all.iter().position(|seen| seen.line_index.is_some());
        if let (Some(message), [_, .., last]) =
            (message.filter(|&at| at >= most), best.as_mut_slice())
        {
            *last = all[message].clone();
        }
        best
    }

    fn evidence(&self) -> &[Evidence] {
        match self.cause {
            Some(cause) if !cause.evidence.is_empty() => &cause.evidence,
            _ => &self.report.diagnosis.suspicious,
        }
    }

    fn next_step(&self) -> String {
        let (verify, ticket) = (Action::Verify.key(), Action::Ticket.key());
        let case = &self.report.case;
        match self.report.diagnosis.outcome {
            Outcome::Ok | Outcome::Pending | Outcome::Running => String::new(),
            Outcome::Unknown if case.batch.as_ref().is_some_and(|job| !job.failed()) => {
                String::new()
            }
            Outcome::Unknown if self.cancelled() => String::new(),
            _ if self.model.can_verify() && case.trials.is_empty() => {
                format!(
                    "Press {verify} to search for a fix in short trials. They never run your program's work."
                )
            }
            Outcome::FailedLater => {
                "MPI did its part. Look at the program and its input first.".into()
            }
            _ if case.kind == CaseKind::Log && case.batch.is_none() => {
                "A live run shows more than a log: mpi-doctor -- YOUR COMMAND".into()
            }
            _ => {
                format!("No fix is known. Press {ticket} to save a ticket for your site's support.")
            }
        }
    }

    fn add_rest(&self, page: &mut Page, budget: Budget) {
        page.gap();
        if let Some((_, fix)) = self.fix.as_ref().filter(|_| !budget.details) {
            self.add_details(page, fix);
            page.gap();
        }
        match self.cause {
            Some(cause) => finding::add_background(page, cause, self.report),
            None => page.field(
                "Using",
                words::list(words::stack(&self.report.diagnosis.stack)),
            ),
        }
        self.fix
            .iter()
            .for_each(|(_, fix)| finding::add_keep(page, fix));
        page.gap();
        page.labelled("Also", |page| self.add_others(page));
    }

    fn add_others(&self, page: &mut Page) {
        let other_fixes = self.cause.map_or(0, |it| it.fixes.len().saturating_sub(1));
        if other_fixes > 0 {
            let ways = words::count(other_fixes, "other way");
            page.item(Target::Finding(0), |page| {
                page.note(theme::NOTE, format!("{ways} to fix this"))
            });
        }
        let mut others = Vec::from_iter(self.report.other_findings()).into_iter();
        for (index, other) in others.by_ref().take(MOST_OTHERS) {
            page.item(Target::Finding(index), |page| {
                page.note(finding::mark(other), &other.title)
            });
        }
        if others.len() > 0 {
            let more = words::count(others.len(), "more finding");
            page.quiet(format!("and {more}"));
        }
    }

    fn add_side(&self, side: &mut Page, height: usize) {
        section::add(side, &ticket::job(self.report));
        if !self.model.ranks().is_empty() {
            side.heading("Ranks");
            rank_map::add_summary(side, self.model.ranks());
        }
        add_last_output(side, self.report, height);
    }
}

/// Fills the rest of the screen with the end of the output.
fn add_last_output(page: &mut Page, report: &Report, height: usize) {
    let rows = height.saturating_sub(page.height() + 2);
    if rows > 0 && !report.case.output.lines.is_empty() {
        page.heading("End of the output");
        output::add_tail(page, &report.case.output, rows);
    }
}
