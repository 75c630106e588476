//! Triage's result as text or Markdown: an overview, then each group, then the draft rules.

use super::{Group, GroupKind, Tally, Triage};
use crate::report::text::{finish, table, wrap};
use crate::report::{clip, markdown, terminal_safe, words};

const HEAD: &[&str] = &["jobs", "cause", "category", "for", "example"];
const MOST_GROUPS: usize = 60;
const MOST_IN_FULL: usize = 20;
const MOST_DRAFTS: usize = 10;
const MOST_UNREADABLE: usize = 50;
const FEW: usize = 3;

pub(super) fn render(triage: &Triage) -> String {
    let mut lines = vec![headline(triage), String::new()];
    lines.extend(table(HEAD, &overview(triage)));
    lines.extend(details(triage));
    finish(&lines)
}

pub(super) fn markdown(triage: &Triage) -> String {
    let mut lines = vec![format!("## {}", headline(triage)), String::new()];
    lines.extend(markdown::table(HEAD, &overview(triage)));
    lines.push(String::new());
    lines.extend(markdown::fenced(&details(triage)));
    finish(&lines)
}

fn safe(text: &str) -> String {
    clip(&terminal_safe(text), 200).into()
}

fn headline(triage: &Triage) -> String {
    let of = |kind| triage.groups.iter().filter(move |group| group.kind == kind);
    let jobs = |kind| of(kind).map(|group| group.count).sum::<usize>();
    let causes = words::count(of(GroupKind::Cause).count(), "known cause");
    let parts = [
        (jobs(GroupKind::Cause), format!("with {causes}")),
        (jobs(GroupKind::Unexplained), "unexplained".into()),
        (jobs(GroupKind::NoFailure), "without a failure".into()),
        (triage.unreadable.len(), "unreadable".into()),
    ];
    let parts = parts.iter().filter(|(count, _)| *count > 0);
    let parts = words::list(parts.map(|(count, what)| format!("{count} {what}")));
    let parts = if parts.is_empty() {
        "no job failed"
    } else {
        &parts
    };
    format!(
        "{}: {parts}",
        words::count(triage.total + triage.unreadable.len(), "input")
    )
}

fn overview(triage: &Triage) -> Vec<Vec<String>> {
    let row = |group: &Group| {
        let category = group.category.map_or("", |category| category.name());
        let owner = group.owner.as_deref().unwrap_or_default();
        let count = group.count.to_string();
        [&count, &group.id, category, owner, &clip(&group.title, 80)]
            .map(safe)
            .into()
    };
    triage.groups.iter().take(MOST_GROUPS).map(row).collect()
}

fn details(triage: &Triage) -> Vec<String> {
    let mut lines = left_out(triage.groups.len(), MOST_GROUPS, "group");
    let failures = || {
        triage
            .groups
            .iter()
            .filter(|group| group.kind != GroupKind::NoFailure)
    };
    lines.extend(failures().take(MOST_IN_FULL).flat_map(group));
    lines.extend(left_out(failures().count(), MOST_IN_FULL, "detailed group"));

    if !triage.unreadable.is_empty() {
        lines.extend([String::new(), "Could not be read".into()]);
    }
    let unreadable = triage.unreadable.iter().take(MOST_UNREADABLE);
    lines.extend(unreadable.map(|file| format!("  {}: {}", safe(&file.input), safe(&file.reason))));
    lines.extend(left_out(triage.unreadable.len(), MOST_UNREADABLE, "file"));

    let drafts = || failures().filter_map(|group| Some((&group.id, group.draft_rule.as_ref()?)));
    for (id, draft) in drafts().take(MOST_DRAFTS) {
        lines.extend([String::new(), format!("Draft rule for {id}")]);
        lines.extend(
            draft
                .lines()
                .map(|line| format!("  {}", terminal_safe(line))),
        );
    }
    lines.extend(left_out(drafts().count(), MOST_DRAFTS, "draft rule"));
    lines
}

fn left_out(all: usize, most: usize, noun: &str) -> Vec<String> {
    match all.saturating_sub(most) {
        0 => Vec::new(),
        more => {
            let more = words::count(more, &format!("more {noun}"));
            vec![
                String::new(),
                format!("Left out: {more}. --format json gives all."),
            ]
        }
    }
}

fn group(group: &Group) -> Vec<String> {
    let mut lines = vec![
        String::new(),
        format!("{}: {}", group.id, words::count(group.count, "job")),
    ];
    let seen = group.first_seen.iter().zip(&group.last_seen);
    let seen = seen.map(|(first, last)| {
        if first == last {
            first.clone()
        } else {
            format!("{first} to {last}")
        }
    });
    let inputs = group
        .inputs
        .iter()
        .take(FEW)
        .map(|input| input.name.clone());
    let more = (group.count > FEW).then(|| format!("and {} more", group.count - FEW));
    let rows: [(&str, bool, Vec<String>); 7] = [
        ("shared", true, group.shared.clone()),
        ("evidence", false, group.evidence.clone()),
        ("fix", true, group.fix.iter().cloned().collect()),
        ("seen", false, seen.collect()),
        ("nodes", true, tallies(&group.nodes, 6, ", ")),
        ("stacks", true, tallies(&group.stacks, FEW, "; ")),
        ("inputs", false, inputs.chain(more).collect()),
    ];
    for (mut label, is_prose, values) in rows {
        for value in values {
            let first = format!("  {:10}", std::mem::take(&mut label));
            match is_prose {
                true => lines.extend(wrap(&safe(&value), &first, &" ".repeat(12))),
                false => lines.push(first + &safe(&value)),
            }
        }
    }
    lines
}

fn tallies(all: &[Tally], most: usize, separator: &str) -> Vec<String> {
    let shown = all
        .iter()
        .take(most)
        .map(|tally| format!("{} ({})", tally.name, tally.count));
    let shown: Vec<_> = shown
        .chain((all.len() > most).then(|| "and more".into()))
        .collect();
    (!shown.is_empty())
        .then(|| shown.join(separator))
        .into_iter()
        .collect()
}
