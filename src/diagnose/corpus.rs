//! The output as text for patterns to search: as it came, and with broken-up messages rejoined.

use std::ops::Range;

use foldhash::HashSet;

use crate::case::{Dialect, Line};
use crate::knowledge::MESSAGE_BREAK;
use crate::log::has_own_prefix;

/// Text with no line longer than this may have been wrapped by a mail program.
const WIDEST_MAIL: usize = 100;
/// The room that UCX's timestamp took before it was stripped.
const TIMESTAMP: usize = 20;

/// Fewer lines in a row than this may start with the same word by chance.
const SHORTEST_TAGGED: usize = 4;

/// Lines joined into one text.
pub(super) struct View {
    pub(super) text: String,
    /// Where each line starts in the text, and its position in the output.
    starts: Vec<(usize, usize)>,
}

pub(super) struct Corpus {
    /// The first is the output as it came, source by source. The others undo wrapping and interleaving.
    pub(super) views: Vec<View>,
}

/// A line with its white space made single spaces.
struct Row<'c> {
    at: usize,
    line: &'c Line,
    text: String,
    own_prefix: bool,
}

impl Corpus {
    pub(super) fn new(lines: &[Line]) -> Self {
        let rows = lines.iter().enumerate().map(|(at, line)| Row {
            at,
            line,
            text: single_spaced(&line.text),
            own_prefix: has_own_prefix(&line.text),
        });
        let mut rows: Vec<Row<'_>> = rows.filter(|row| !row.text.is_empty()).collect();
        rows.sort_by_key(|row| row.line.source);
        let all: Vec<&Row<'_>> = rows.iter().collect();
        let mut corpus = Self {
            views: vec![View::new(&all, false)],
        };
        if rows.iter().any(|row| row.line.wrapped) {
            corpus.views.push(View::new(&all, true));
        }
        corpus.add_mail_rejoined(&all);
        corpus.add_deinterleaved(&all);
        corpus.add_untagged(&all);
        corpus.add_by_rank(all);
        corpus
    }

    /// A mail program moved the last words of a prefixed message to lines of their own.
    fn add_mail_rejoined(&mut self, all: &[&Row<'_>]) {
        let breakable = all.iter().filter(|row| row.text.contains(' '));
        let width = breakable.map(|row| row.line.text.len()).max().unwrap_or(0);
        if width > WIDEST_MAIL || !all.iter().any(|row| row.own_prefix) {
            return;
        }
        let mut view = View::new(&[], false);
        let (mut used, mut repaired) = (None, false);
        for row in all {
            let word = row.text.split(' ').next().unwrap_or_default();
            let moved = !row.own_prefix && used.is_some_and(|used| used + 1 + word.len() > width);
            view.push(
                row,
                Some(match moved {
                    true => ' ',
                    false if row.own_prefix => MESSAGE_BREAK,
                    false => '\n',
                }),
            );
            let stripped = if row.line.dialect == Dialect::Ucx {
                TIMESTAMP
            } else {
                0
            };
            used = (moved || row.own_prefix).then_some(row.line.text.len() + stripped);
            repaired |= moved;
        }
        if repaired {
            self.views.push(view);
        }
    }

    /// Several ranks print one block at once, and other ranks' messages cut into it.
    fn add_deinterleaved(&mut self, all: &[&Row<'_>]) {
        let mut seen = HashSet::with_capacity_and_hasher(all.len(), Default::default());
        let mut rows: Vec<_> = all.iter().copied().filter(|row| !row.own_prefix).collect();
        let plain = rows.len();
        rows.retain(|row| seen.insert(&row.text));
        if rows.len() == all.len() {
            return;
        }
        // With a message taken out, a gap would run across it. So only help blocks are repaired.
        let mut view = View::new(&[], false);
        let mut previous: Option<&Row<'_>> = None;
        let mut repaired = rows.len() < plain;
        let mut prefixed = all
            .iter()
            .filter(|row| row.own_prefix)
            .map(|row| (row.line.source, row.at))
            .peekable();
        for row in rows {
            let mut cut = false;
            while prefixed
                .next_if(|&place| place < (row.line.source, row.at))
                .is_some()
            {
                cut = true;
            }
            let in_block = previous.is_some_and(|previous| continues(previous, row));
            repaired |= cut && in_block;
            let same_source =
                previous.is_some_and(|previous| previous.line.source == row.line.source);
            let joined = same_source && (!cut || in_block);
            view.push(row, Some(if joined { '\n' } else { MESSAGE_BREAK }));
            previous = Some(row);
        }
        if repaired {
            self.views.push(view);
        }
    }

    /// A wrapper that is not known put its own tag, or a line number, before each line of a block.
    fn add_untagged(&mut self, all: &[&Row<'_>]) {
        let tag = |row: &Row<'_>| {
            let word = row.text.split(' ').next().unwrap_or_default();
            let is_tag = word.ends_with([':', '>', '|', ']', '#']) || word.parse::<u32>().is_ok();
            (is_tag && !row.own_prefix).then(|| word.replace(|c: char| c.is_ascii_digit(), ""))
        };
        let tags: Vec<_> = all.iter().map(|row| tag(row)).collect();
        let mut view = View::new(&[], false);
        let mut rows = all.iter();
        for run in tags.chunk_by(|one, other| one == other) {
            let tagged = run[0].is_some() && run.len() >= SHORTEST_TAGGED;
            for (at, row) in rows.by_ref().take(run.len()).enumerate() {
                let Some((_, text)) = row.text.split_once(' ').filter(|_| tagged) else {
                    continue;
                };
                let apart = at == 0 || has_own_prefix(text);
                let text = text.to_owned();
                let separator = if apart { MESSAGE_BREAK } else { '\n' };
                view.push(&Row { text, ..**row }, Some(separator));
            }
        }
        if !view.text.is_empty() {
            self.views.push(view);
        }
    }

    /// Labelled ranks print different blocks at once.
    fn add_by_rank(&mut self, mut rows: Vec<&Row<'_>>) {
        let stream = |row: &&Row<'_>| (row.line.source, row.line.rank);
        rows.retain(|row| row.line.rank.is_some());
        if !rows.is_sorted_by_key(stream) {
            rows.sort_by_key(stream);
            let mut view = View::new(&[], false);
            for stream in rows.chunk_by(|a, b| stream(a) == stream(b)) {
                for (at, row) in stream.iter().enumerate() {
                    view.push(
                        row,
                        Some(if at == 0 || row.own_prefix {
                            MESSAGE_BREAK
                        } else {
                            '\n'
                        }),
                    );
                }
            }
            self.views.push(view);
        }
    }

    /// The output as it came.
    pub(super) fn main(&self) -> &View {
        &self.views[0]
    }
}

fn single_spaced(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    let add = |word| {
        spaced.extend((!spaced.is_empty()).then_some(' '));
        spaced.push_str(word);
    };
    match text.is_ascii() {
        true => text.split_ascii_whitespace().for_each(add),
        false => text.split_whitespace().for_each(add),
    }
    spaced
}

/// Whether two lines belong to one block of a kind that spans lines.
fn continues(previous: &Row<'_>, row: &Row<'_>) -> bool {
    use Dialect::{Help, Mpich};
    let in_sentence = previous
        .text
        .ends_with(|c: char| c.is_alphabetic() || c == ',')
        && row.text.starts_with(char::is_lowercase);
    in_sentence
        || matches!(
            (previous.line.dialect, row.line.dialect),
            (Help, Help) | (Mpich, Mpich)
        )
}

impl View {
    fn new(rows: &[&Row<'_>], unwrap: bool) -> Self {
        let mut view = Self {
            text: String::with_capacity(rows.iter().map(|row| row.text.len() + 1).sum()),
            starts: Vec::with_capacity(rows.len()),
        };
        let mut previous: Option<&Line> = None;
        for row in rows {
            let separator = match previous {
                Some(line) if row.own_prefix || line.source != row.line.source => {
                    Some(MESSAGE_BREAK)
                }
                Some(line) if unwrap && line.wrapped => None,
                _ => Some('\n'),
            };
            view.push(row, separator);
            previous = Some(row.line);
        }
        view
    }

    fn push(&mut self, row: &Row<'_>, separator: Option<char>) {
        self.text
            .extend(separator.filter(|_| !self.starts.is_empty()));
        self.starts.push((self.text.len(), row.at));
        self.text.push_str(&row.text);
    }

    /// The positions in the output of the lines that a part of the text touches.
    pub(super) fn lines(&self, part: Range<usize>) -> impl Iterator<Item = usize> {
        let row = |offset| self.starts.partition_point(|&(start, _)| start <= offset);
        let first = row(part.start + 1).saturating_sub(1);
        let end = row(part.end.saturating_sub(1)).max(first + 1);
        self.starts.iter().take(end).skip(first).map(|&(_, at)| at)
    }
}
