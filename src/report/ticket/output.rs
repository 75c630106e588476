//! The job's output, cut down to the lines that matter most.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Block, Section, words};
use crate::case::{Level, Line, Output};
use crate::report::Report;

pub(super) fn output(report: &Report, most: usize) -> Section {
    let output = &report.case.output;
    let chosen = choose(report, most);
    let mut listing = Vec::new();
    let mut next = 0;
    for &index in &chosen {
        listing.extend(gap(index - next));
        listing.push(show(output, &output.lines[index]));
        next = index + 1;
    }
    listing.extend(gap(output.lines.len() - next));

    let mut notes = Vec::new();
    if output.lines.is_empty() {
        notes.push("The job printed nothing.".into());
    }
    let cut = output.lines.len() - chosen.len();
    notes.extend((cut > 0).then(|| words::left_out(cut, "line")));
    if let (omitted @ 1.., total) = (output.omitted_lines, output.total_lines) {
        notes.push(format!(
            "{omitted} of the {total} lines that were read were not recorded."
        ));
    }
    notes.extend(output.notices.iter().take(4).cloned());
    let mut blocks = vec![Block::Listing(listing)];
    blocks.extend(notes.into_iter().map(Block::Note));
    Section::new("Output, with repeats folded", blocks)
}

/// The evidence, the first errors, the end, the start, and then what surrounds those.
fn choose(report: &Report, most: usize) -> BTreeSet<usize> {
    let lines = &report.case.output.lines;
    let diagnosis = &report.diagnosis;
    let evidence = diagnosis.findings.iter().flat_map(|it| &it.evidence);
    let cited = evidence
        .chain(&diagnosis.suspicious)
        .filter_map(|it| it.line_index.filter(|index| *index < lines.len()))
        .take(most / 2 + 1);
    let around = |index: usize| index.saturating_sub(2)..lines.len().min(index + 4);
    let alarming = lines.iter().positions(|line| line.level > Level::Info);
    let wanted = cited
        .clone()
        .chain((0..lines.len()).rev().take(most / 6))
        .chain(alarming.take(most / 3))
        .chain(cited.flat_map(around))
        .chain(0..lines.len());
    wanted.unique().take(most).collect()
}

fn gap(lines: usize) -> Option<String> {
    (lines > 0).then(|| format!("[{} left out]", words::count(lines, "line")))
}

fn show(output: &Output, line: &Line) -> String {
    // The "Job" section names a lone log, and its name may be long.
    let place = match output.sources.len() {
        1 => line.number.to_string(),
        _ => output.place(line),
    };
    let times = (line.repeats > 0).then(|| format!("{} times", line.repeats.saturating_add(1)));
    let hosts = line.hosts.as_ref().map(|hosts| format!("on {hosts}"));
    match words::list([times, hosts].into_iter().flatten()) {
        folded if folded.is_empty() => format!("{place:<9} | {}", line.text),
        folded => format!("{place:<9} | {}  [{folded}]", line.text),
    }
}
