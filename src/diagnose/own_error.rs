//! The line in which the program itself says why it stopped.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::backtrace::is_frame;
use super::suspicious::is_boilerplate;
use crate::case::{Dialect, Level, Line};
use crate::log::{fixed_regex, is_ruler};

/// An exception's or a run-time library's statement of its cause.
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"^\s*(?:[\w.]*(?:Error|Exception): \S|what\(\):|Fortran runtime error|forrtl: severe)",
    )
});

/// Lines that announce a death or a message, and give no reason.
static NO_REASON: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"(?i)signal|segmentation|core dumped|backtrace|traceback|terminate called|mpi_abort|\bkilled\b",
        r"|error termination|^\W*(?:\w+ )?abort(?:ed|ing)(?: job)?\W*$|^\s*(?:File .|raise |\$ )|write_line",
    ))
});

/// Lines before the job's end in which its reason is looked for.
const REACH: usize = 30;
const LONGEST: usize = 300;

/// Its position and its text. After a bare heading such as `ERROR:`, the text goes on with the next line.
pub(super) fn find(lines: &[Line]) -> Option<(usize, String)> {
    let is_own = |line: &Line| line.dialect == Dialect::Plain && !is_boilerplate(&line.text);
    let is_exception = |line: &Line| {
        let may_be = ["rror", "xception", "what(", "severe"]
            .iter()
            .any(|it| line.text.contains(it));
        may_be && is_own(line) && EXCEPTION.is_match(line.text.as_bytes())
    };
    let is_reason = |line: &Line| {
        line.level == Level::Error
            && is_own(line)
            && !is_frame(&line.text)
            && !NO_REASON.is_match(line.text.as_bytes())
    };
    // A launcher's report may overtake the program's, so the lines after it count too.
    let end = lines
        .iter()
        .rposition(|line| is_reason(line) || is_exception(line))?;
    let last_words = lines[end + 1..]
        .iter()
        .filter(|line| is_own(line) && !is_frame(&line.text));
    if last_words.count() > REACH {
        return None;
    }
    let first = |test: &dyn Fn(&Line) -> bool| {
        (end.saturating_sub(REACH)..=end).find(|&at| test(&lines[at]))
    };
    let at = first(&is_exception).or_else(|| first(&is_reason))?;
    let mut words: Vec<_> = lines[at].text.split_whitespace().collect();
    let rest = lines[at].text.rsplit(':').next().unwrap_or_default().trim();
    if rest.is_empty() || (rest.starts_with('(') && rest.ends_with(')')) {
        let next = lines
            .get(at + 1)
            .filter(|it| is_own(it) && !is_ruler(&it.text));
        words.extend(next.iter().flat_map(|it| it.text.split_whitespace()));
    }
    Some((at, words.join(" ").chars().take(LONGEST).collect()))
}
