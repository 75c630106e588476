//! Finds the phrases of a match's `mentions`, which come from a fact and so are no fixed patterns.

use super::launch_state::ending_signals;
use crate::case::{Case, Evidence};

/// The output, and then how the job ended, in lower case and with single spaces.
pub(super) struct Mentions<'a> {
    case: &'a Case,
    text: String,
    /// Where each line begins in `text`.
    starts: Vec<usize>,
    endings: Vec<String>,
}

impl<'a> Mentions<'a> {
    pub(super) fn new(case: &'a Case) -> Self {
        let endings = ending_signals(case).map(|number| format!("ended by signal {number}"));
        let endings: Vec<_> = endings.collect();
        let (mut text, mut starts) = (String::new(), Vec::new());
        for line in case.output.lines.iter().map(|it| &it.text).chain(&endings) {
            starts.push(text.len());
            text.extend(line.split_whitespace().flat_map(|word| [word, " "]));
        }
        text.make_ascii_lowercase();
        Self {
            case,
            text,
            starts,
            endings,
        }
    }

    /// The first line in which the phrase is no part of a longer name.
    pub(super) fn find(&self, phrase: &str) -> Option<Evidence> {
        let phrase = Some(phrase.to_ascii_lowercase()).filter(|it| !it.is_empty())?;
        let bytes = self.text.as_bytes();
        let joins = |inside: usize, outside: usize| {
            let next = bytes.get(outside);
            bytes[inside].is_ascii_alphanumeric()
                && next.is_some_and(|it| it.is_ascii_alphanumeric() || *it == b'_')
        };
        let (offset, _) = self.text.match_indices(&phrase).find(|(at, _)| {
            let end = at + phrase.len();
            !joins(*at, at.wrapping_sub(1)) && !joins(end - 1, end)
        })?;
        let at = self
            .starts
            .partition_point(|it| *it <= offset)
            .checked_sub(1)?;
        let output = &self.case.output;
        super::wording::quote_line(output, at).or_else(|| {
            Some(Evidence {
                source: "probe:job".into(),
                text: self.endings.get(at - output.lines.len())?.clone(),
                line_index: None,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::{Line, Run};

    #[test]
    fn finds_whole_words_across_lines_and_in_the_ending() {
        let lines = [
            "",
            "ib01 is fine",
            "Framework:   pml",
            "Component: é ib0 x_pml_open",
        ];
        let mut case = Case::default();
        case.output.lines.extend(lines.map(|text| Line {
            text: text.into(),
            ..Line::default()
        }));
        case.run = Some(Run {
            exit_code: Some(139),
            ..Run::default()
        });
        let mentions = Mentions::new(&case);
        for (phrase, line) in [
            ("framework: PML component", Some(Some(2))),
            ("ib0", Some(Some(3))),
            ("ib01", Some(Some(1))),
            ("_pml_open", Some(Some(3))),
            ("signal 11", Some(None)),
            ("signal 1", None),
            ("pml_open", None),
            ("", None),
        ] {
            assert_eq!(
                mentions.find(phrase).map(|it| it.line_index),
                line,
                "{phrase}"
            );
        }
    }
}
