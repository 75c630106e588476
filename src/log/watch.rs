//! The fragments that make a line worth keeping when there are too many to keep all.

use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

/// Watched whatever the rules are: trouble, and signs of what ran.
const ALWAYS: &[&str] = &[
    "error",
    "error:",
    "ucx  error",
    "pmix error",
    "fatal",
    "abort",
    "fail",
    "warn",
    "cannot",
    "can't",
    "could not",
    "unable to",
    "denied",
    "refused",
    "timed out",
    "not found",
    "no such",
    "killed",
    "signal",
    "segmentation",
    "termination",
    "terminate",
    "traceback",
    "assert",
    "out of memory",
    "mpi_init",
    "mpi_finalize",
    "hello",
    "--------------------",
];

/// Fragments of text that mark a line as worth keeping when there are too many to keep all.
#[derive(Clone)]
pub(crate) struct Watchlist {
    from_rules: Arc<dyn Fn() -> Vec<String> + Send + Sync>,
    fragments: Arc<OnceLock<Vec<String>>>,
    searcher: Arc<OnceLock<Option<AhoCorasick>>>,
}

impl Default for Watchlist {
    fn default() -> Self {
        Self::new(Vec::new)
    }
}

impl Watchlist {
    /// Watches for fragments in any case. They are asked for only once an output is long.
    pub(crate) fn new(fragments: impl Fn() -> Vec<String> + Send + Sync + 'static) -> Self {
        Self {
            from_rules: Arc::new(fragments),
            fragments: Arc::default(),
            searcher: Arc::default(),
        }
    }

    /// Every fragment, in the order of their numbers.
    pub(super) fn fragments(&self) -> &[String] {
        self.fragments.get_or_init(|| {
            let speakers = crate::scheduler::ALL.iter().flat_map(|it| it.speakers());
            let programs = crate::launcher::SHARED_COMMANDS.iter().chain(speakers);
            let mut all = (self.from_rules)();
            all.extend(ALWAYS.iter().copied().chain(programs).map(String::from));
            all
        })
    }

    /// The number of each fragment that a line holds.
    pub(super) fn found_in<'a>(&'a self, raw: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        let searcher = self.searcher.get_or_init(|| {
            AhoCorasick::builder()
                .ascii_case_insensitive(true)
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .build(self.fragments())
                .ok()
        });
        let hits = searcher
            .iter()
            .flat_map(move |all| all.find_overlapping_iter(raw));
        hits.map(|hit| hit.pattern().as_usize())
    }
}
