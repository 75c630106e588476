//! Runs the property tests: seeded and quick, unless `PROPTEST_CASES` and `PROPTEST_RNG_SEED` are set.

use std::cell::RefCell;
use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner, contextualize_config};

/// Texts that parsers get wrong, separated by `|`.
const AWKWARD: &str = "|\n|\r|\0| |é|İ|\u{202e}|\u{feff}|\x1b[|\x1b]0;|-|--|=|:|,|[|]|[0-|^|'|\"|\\|{{|```|0|-1\
    |4294967295|18446744073709551615|1e999";

pub(crate) fn config(cases: u32) -> ProptestConfig {
    contextualize_config(ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    })
}

/// Calls `test` on generated values, and shows the smallest on which it panics.
pub(crate) fn check<S: Strategy>(cases: u32, values: S, test: impl FnMut(S::Value)) {
    let test = RefCell::new(test);
    let result = TestRunner::new(config(cases)).run(&values, |value| {
        test.borrow_mut()(value);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

/// The rows of a table of test cases: a line for each, with ` | ` between its cells.
pub(crate) fn rows<const N: usize>(table: &str) -> impl Iterator<Item = [&str; N]> {
    table.trim().lines().map(|line| {
        let cells: Vec<_> = line.split(" | ").map(str::trim).collect();
        cells.try_into().expect(line)
    })
}

/// Texts made of some number of these parts.
pub(crate) fn text_of(
    parts: &[&'static str],
    count: Range<usize>,
) -> impl Strategy<Value = String> + use<> {
    vec(select(parts.to_vec()), count).prop_map(|parts| parts.concat())
}

/// One of the seeds, with a few spans replaced: by awkward text, any byte, or a part of a seed.
pub(crate) fn mutated<S: AsRef<[u8]>>(seeds: &[S]) -> impl Strategy<Value = Vec<u8>> + use<S> {
    let seed = select(Vec::from_iter(
        seeds.iter().map(|seed| seed.as_ref().to_vec()),
    ));
    let length = prop_oneof![4 => Just(0), 4 => 0..50_usize, 1 => Just(usize::MAX)];
    let span = (any::<Index>(), length);
    let within = |(start, length): (Index, usize), bytes: &[u8]| {
        let start = start.index(bytes.len() + 1);
        start..bytes.len().min(start.saturating_add(length))
    };
    let replacement = prop_oneof![
        3 => select(Vec::from_iter(AWKWARD.split('|'))).prop_map(Vec::from),
        1 => vec(any::<u8>(), 1),
        3 => (seed.clone(), span.clone()).prop_map(move |(seed, span)| seed[within(span, &seed)].to_vec()),
    ];
    (seed, vec((span, replacement), 1..6)).prop_map(move |(mut bytes, edits)| {
        for (span, replacement) in edits {
            bytes.splice(within(span, &bytes), replacement);
        }
        bytes
    })
}
