//! Takes secrets out of a report and, on request, whatever identifies a person or a site.

mod addresses;
mod assignments;
mod names;
mod pseudonyms;
mod secret_names;
mod secrets;
mod shapes;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use pseudonyms::Pseudonyms;
pub(crate) use secrets::Secrets;

/// Replaces parts of a text. Of two parts that overlap, the earlier takes in the later.
fn splice<S: AsRef<str>>(text: &mut String, mut parts: Vec<(Range<usize>, S)>) {
    if parts.is_empty() {
        return;
    }
    parts.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
    let mut spliced = String::with_capacity(text.len());
    let mut done = 0;
    for (range, replacement) in parts {
        if let Some(before) = text.get(done..range.start) {
            spliced += before;
            spliced += replacement.as_ref();
        }
        done = done.max(range.end);
    }
    *text = spliced + text.get(done..).unwrap_or_default();
}

/// What comes before and after a part of a text.
fn around<'t>(text: &'t str, part: &Range<usize>) -> (&'t str, &'t str) {
    let side = |side: Option<&'t str>| side.unwrap_or_default();
    (side(text.get(..part.start)), side(text.get(part.end..)))
}
