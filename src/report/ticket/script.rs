//! A batch job's script, with the lines that matter and the fix as a diff.

use super::{Block, Section};
use crate::case::Script;
use crate::report::Report;

/// The lines that are kept on each side of a marked one, where a script is cut.
const CONTEXT: usize = 3;

/// Why a line of a script is marked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// It makes a setting that a fix of the root cause undoes.
    Guilty,
    Launch,
}

/// One line of a script.
pub(crate) struct ScriptLine {
    pub(crate) number: usize,
    pub(crate) text: String,
    pub(crate) role: Option<Role>,
}

pub(crate) fn lines(report: &Report, script: &Script) -> Vec<ScriptLine> {
    let fixes = report
        .diagnosis
        .root_cause()
        .into_iter()
        .flat_map(|cause| &cause.fixes);
    let mut undone = fixes.filter_map(|fix| Some(script.undone_by(fix.change.as_ref()?)));
    let guilty = undone
        .find(|settings| !settings.is_empty())
        .unwrap_or_default();
    let line = |(number, text): (usize, &str)| ScriptLine {
        number,
        text: text.replace('\t', "    "),
        role: match guilty.iter().any(|setting| setting.line == number) {
            true => Some(Role::Guilty),
            false => (script.launch_line == Some(number)).then_some(Role::Launch),
        },
    };
    (1..)
        .zip(script.text.trim_start_matches('\u{feff}').lines())
        .map(line)
        .collect()
}

/// The summary and the diff of the root cause's first fix that has one.
pub(crate) fn diff(report: &Report) -> Option<(&str, &str)> {
    let mut fixes = report.diagnosis.root_cause()?.fixes.iter();
    fixes.find_map(|fix| Some((fix.summary.as_str(), fix.diff.as_deref()?)))
}

/// Which lines were run again, or why no fix is tried.
pub(crate) fn replay_note(script: &Script) -> String {
    match (&script.not_replayed, script.replayed_lines.as_str()) {
        (Some(reason), _) => format!("Not replayed, so no fix is tried: {reason}."),
        (None, "") => String::new(),
        (None, lines) => format!(
            "Replayed for the launch and its environment: lines {lines}. No other step ran again."
        ),
    }
}

/// The section, with about `most` lines of the script.
pub(super) fn script(report: &Report, most: usize) -> Section {
    let Some(script) = report.case.script() else {
        return Section::new("Script", Vec::new());
    };
    let mut blocks = vec![
        Block::Listing(listing(&lines(report, script), most)),
        Block::Note(replay_note(script)),
    ];
    if let Some((summary, diff)) = diff(report).filter(|(_, diff)| diff.lines().count() <= most) {
        blocks.push(Block::Note(format!("The fix as a diff: {summary}")));
        blocks.push(Block::Listing(diff.lines().map(String::from).collect()));
    }
    Section::new(format!("Script {}", script.name()), blocks)
}

/// The marked lines with their neighbours, and as many from the start as there is room for.
fn listing(lines: &[ScriptLine], most: usize) -> Vec<String> {
    let marked = lines.iter().filter(|line| line.role.is_some());
    let marked: Vec<_> = marked.map(|line| line.number).take(most).collect();
    let mut kept: Vec<_> = lines.iter().map(|line| line.number).collect();
    let distance = |number: &usize| marked.iter().map(|it| it.abs_diff(*number)).min();
    kept.sort_by_cached_key(|number| distance(number).unwrap_or(usize::MAX).min(CONTEXT + 1));
    kept.truncate(most);
    let width = lines.len().to_string().len();
    let mut listing = Vec::new();
    for run in lines.chunk_by(|a, b| kept.contains(&a.number) == kept.contains(&b.number)) {
        if !kept.contains(&run[0].number) {
            listing.push(format!("[{}]", super::words::left_out(run.len(), "line")));
            continue;
        }
        listing.extend(run.iter().map(|line| {
            let (mark, remark) = match line.role {
                Some(Role::Guilty) => ('!', "    <- the fix changes what this sets"),
                Some(Role::Launch) => ('>', "    <- the launch"),
                None => (' ', ""),
            };
            format!("{mark} {:width$}  {}{remark}", line.number, line.text)
        }));
    }
    listing
}
