//! Finds where a change of a container's line goes among a script's words, which may hold variables.

use std::ops::Range;

use similar::{Algorithm, DiffTag};

use super::edit::Word;
use crate::command::{self, base_name};

/// The replacements that turn `old`, which the last of `typed` expand to, into `new`.
pub(super) fn replacements(
    typed: &[Word<'_>],
    old: &[String],
    new: &[String],
) -> Option<Vec<(Range<usize>, String)>> {
    let places = places(typed, old);
    let place = |index: usize| places.get(index).cloned().flatten();
    let steps = similar::capture_diff_slices(Algorithm::Myers, old, new).into_iter();
    let edits = steps.filter(|it| it.tag() != DiffTag::Equal).map(|step| {
        let (gone, added) = (step.old_range(), command::join(&new[step.new_range()]));
        if !gone.is_empty() {
            let (start, end) = (place(gone.start)?.start, place(gone.end - 1)?.end);
            let next = place(gone.end).filter(|_| added.is_empty());
            return Some((start..next.map_or(end, |it| it.start), added));
        }
        let before = place(gone.start).map(|it| (it.start..it.start, format!("{added} ")));
        let end = || Some(place(gone.start.checked_sub(1)?)?.end);
        before.or_else(|| end().map(|end| (end..end, format!(" {added}"))))
    });
    edits.collect()
}

/// Where each word stands, counted from the runtime's name and from the end while that is sure.
fn places(typed: &[Word<'_>], old: &[String]) -> Vec<Option<Range<usize>>> {
    let mut places = vec![None; old.len()];
    let is_sure = |(word, index): &(&Word<'_>, usize)| word.is_just(&old[*index]);
    let from_end = typed.iter().rev().zip((0..old.len()).rev());
    let is_runtime = |word: &Word<'_>| base_name(word.text.trim_matches('"')) == base_name(&old[0]);
    let from_start = typed
        .iter()
        .skip_while(|it| !is_runtime(it))
        .zip(0..old.len());
    for (word, index) in from_end
        .take_while(is_sure)
        .chain(from_start.take_while(is_sure))
    {
        places[index] = Some(word.range.clone());
    }
    places
}
