//! The lines most worth reading when no rule is sure.

use std::collections::HashSet;

use super::wording::quote_line;
use crate::case::{Dialect, Evidence, Finding, Level, Line, Output, Severity};
use crate::log::is_ruler;

const MOST: usize = 8;
const LAST: usize = 3;

/// What launchers print after any failure.
const GENERIC_MESSAGES: &[&str] = &[
    "MPI_ERRORS_ARE_FATAL",
    "Local abort before",
    "BAD TERMINATION",
    "Per user-direction",
    "Primary job",
    "Job step aborted",
    "more process",
    "to see all help",
    "End of error message",
    "returned error",
    "error waiting for",
    "likely to abort",
    "fail during",
    "This failure appears",
    "Exited with exit code",
    "exited with non-zero",
    "exited on signal",
    "a non-zero exit code",
    "job to be terminated",
    "MPI_ABORT was invoked",
    "invoking MPI_ABORT",
    "called MPI_Abort",
    "Terminating StepId",
    "Terminating job step",
    "Force Terminated",
    "CANCELLED AT",
    "APPLICATION TERMINATED",
    "KILLED BY SIGNAL",
    "Process received signal",
];

/// Whether a line is what a launcher prints after any failure, and so tells none from another.
pub(crate) fn is_boilerplate(text: &str) -> bool {
    let ends_of_tasks = [
        ": Killed",
        ": Terminated",
        ": Aborted",
        ": Segmentation fault",
    ];
    GENERIC_MESSAGES
        .iter()
        .any(|generic| text.contains(generic))
        || (text.contains(": task") && ends_of_tasks.iter().any(|end| text.contains(end)))
}

/// The earliest and most alarming lines that no harmless finding accounts for. If the job `failed`
/// and nothing is alarming, its last lines.
pub(super) fn lines(output: &Output, findings: &[Finding], failed: bool) -> Vec<Evidence> {
    let notes = findings
        .iter()
        .filter(|finding| finding.severity == Severity::Note);
    let harmless: HashSet<usize> = notes
        .flat_map(|note| &note.evidence)
        .filter_map(|item| item.line_index)
        .collect();
    let mut seen = HashSet::new();
    let mut chosen: Vec<usize> = (0..output.lines.len()).collect();
    chosen.retain(|at| {
        let line = &output.lines[*at];
        let wording = || line.text.replace(|c: char| c.is_ascii_digit(), "");
        line.level > Level::Info && !harmless.contains(at) && seen.insert(wording())
    });
    chosen.sort_by_key(|&at| suspicion_rank(&output.lines[at]));
    if chosen.is_empty() && failed {
        let last = (0..output.lines.len())
            .rev()
            .filter(|&at| !is_ruler(&output.lines[at].text));
        chosen.extend(last.take(LAST));
    }
    chosen.truncate(MOST);
    chosen.sort_unstable();
    chosen
        .into_iter()
        .filter_map(|at| quote_line(output, at))
        .collect()
}

/// The order in which to show lines as likely causes: 0 goes first.
pub(crate) fn suspicion_rank(line: &Line) -> u8 {
    match (line.level, line.dialect) {
        _ if is_boilerplate(&line.text) => 4,
        (Level::Error, Dialect::Plain) | (_, Dialect::Help) => 1,
        (Level::Error, _) => 0,
        (_, Dialect::Plain) => 3,
        _ => 2,
    }
}
