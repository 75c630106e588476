//! What shows only across lines: help blocks, and lines that a terminal broke in two.

use std::collections::BTreeMap;

use super::collector::LONGEST_LINE;
use super::{clean, is_ruler};
use crate::case::{Dialect, Level, Line};

const LONGEST_HELP: usize = 80;
/// No terminal that people paste from is narrower.
const NARROWEST: usize = 60;

/// Marks the lines between the rows of dashes that frame a help message.
pub(super) fn mark_help(lines: &mut [Line]) {
    let is_frame = |line: &Line| {
        let text = line.text.trim_start();
        (70..=80).contains(&text.len()) && text.bytes().all(|byte| byte == b'-')
    };
    let frames: Vec<usize> = (0..lines.len())
        .filter(|&at| is_frame(&lines[at]))
        .collect();
    let mut closed = None;
    for pair in frames.windows(2) {
        let (open, close) = (pair[0], pair[1]);
        let first = &lines[open + 1];
        let is_prose =
            first.text.split_whitespace().count() >= 4 && first.dialect == Dialect::Plain;
        if closed == Some(open) || close - open > LONGEST_HELP || !is_prose {
            continue;
        }
        closed = Some(close);
        let source = lines[open].source;
        for line in &mut lines[open..=close] {
            if line.dialect == Dialect::Plain && line.source == source {
                line.dialect = Dialect::Help;
            }
        }
        lines[open + 1].level = lines[open + 1].level.max(Level::Warning);
    }
}

/// How many columns a line took, or 0 if it ends in a space and so was not cut inside a word.
pub(super) fn width(raw: &[u8]) -> usize {
    let text = clean::printable(raw);
    match text.ends_with(char::is_whitespace) {
        true => 0,
        false if raw.len() == LONGEST_LINE => LONGEST_LINE,
        false => text.chars().count(),
    }
}

/// Marks the lines that fill the width at which the text seems to have been cut.
pub(super) fn mark_wrapped(lines: &mut [Line], widths: &[usize]) {
    let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
    for (line, &width) in lines.iter().zip(widths) {
        if width >= NARROWEST && !is_ruler(&line.text) {
            *counts.entry(width).or_default() += 1;
        }
    }
    // Prose around a pasted log may be wider than the log, so a few wider lines are ignored.
    let mut wider = 0;
    let cut = counts.iter().rev().take(4).filter(|&(_, &count)| {
        let stands_out = count > wider;
        wider += count;
        stands_out
    });
    let Some((&cut, _)) = cut.last() else { return };
    for at in 1..lines.len() {
        let indent = |line: &Line| line.text.len() - line.text.trim_start().len();
        let goes_on = indent(&lines[at]) <= indent(&lines[at - 1]);
        lines[at - 1].wrapped = goes_on && [cut, LONGEST_LINE].contains(&widths[at - 1]);
    }
}
