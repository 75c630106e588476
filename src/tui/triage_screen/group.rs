//! One cause: what its jobs share, and the list of them.

use itertools::Itertools;

use crate::report::words;
use crate::triage::{Group, GroupKind, Tally};
use crate::tui::page::{Page, Target, span};
use crate::tui::theme::{self, Mark};

/// The most nodes or stacks that are named.
const MOST_TALLIES: usize = 6;

pub(super) fn mark(group: &Group) -> Mark {
    match group.kind {
        GroupKind::Cause => theme::FAILURE,
        GroupKind::Unexplained => theme::UNKNOWN,
        GroupKind::NoFailure => theme::NOTE,
    }
}

pub(super) fn page(group: &Group, width: usize) -> Page {
    let (mut page, mut side) = Page::columns(width);
    match &mut side {
        Some(side) => add_details(side, group),
        None => page.marked(mark(group), &group.title, theme::STRONG),
    }
    page.heading(words::count(group.inputs.len(), "job"));
    for (index, input) in group.inputs.iter().enumerate() {
        page.item(Target::Entry(index), |page| {
            let facts = [moment(&input.seen), input.hosts.clone()];
            page.row([
                span(&input.name, theme::PLAIN),
                span(format!("  {}", words::list(facts)), theme::QUIET),
            ]);
        });
    }
    page.with_side(side)
}

pub(super) fn add_details(page: &mut Page, group: &Group) {
    page.marked(mark(group), &group.title, theme::STRONG);
    page.labelled("Shared", |page| page.texts(&group.shared, theme::RISKY));
    page.field("Fix", group.fix.as_deref().unwrap_or_default());
    let (first, last) = (moment(&group.first_seen), moment(&group.last_seen));
    page.field("Seen", [first, last].iter().dedup().join(" to "));
    page.field("Nodes", tallies(&group.nodes));
    page.field("Stacks", tallies(&group.stacks));
    page.field("For", group.owner.as_deref().unwrap_or_default());
    page.labelled("Evidence", |page| page.texts(&group.evidence, theme::PLAIN));
}

/// A time in RFC 3339, to the minute.
fn moment(time: &Option<String>) -> String {
    let time = time.as_deref().unwrap_or_default();
    time.get(..16).unwrap_or(time).replace('T', " ")
}

fn tallies(all: &[Tally]) -> String {
    let name = |tally: &Tally| format!("{} ({})", tally.name, tally.count);
    let more = all.len().saturating_sub(MOST_TALLIES);
    let more = (more > 0).then(|| format!("and {more} more"));
    let named = all.iter().take(MOST_TALLIES).map(name);
    named.chain(more).join("; ")
}
