//! How many ranks the output says that there are, beside how many the launch line asks for.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::bytes::Regex;

use super::progress::Progress;
use crate::case::{Case, Dialect, Level, Line};
use crate::log::{first_group, fixed_regex};

/// The ways in which programs state the size of their world.
static SIZE: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"(?i)(?:\b(?:rank|proc\w*|task|pe|am)|\bhello\b.*?)[ :=#]+\d+,? ?(?:(?:out )?of|/) ?(\d+)\b",
        r"|\b(?:(?:mpi|world|comm\w*)[ _]?|rank[ :=]+\d+[ ,;]+)size(?: is)?[ :=]+(\d+)\b",
        r"|(?:(?:\b(?:number|no\.?|num)|#)[ _]?(?:of[ _](?:[\w-]+ ){0,2})?|\btotal |\bn_?|\bmpi[ _-])(?:mpi[ _-]?)?",
        r"(?:process(?:es|ors)|procs|ranks|tasks|pes)(?: used| in use| is)?[ .:=]+(\d+)\b",
        r"|\b(?:mpi|run|runs|running|using|parallel|started|starting|launched|initiali[sz]ed|executing|world|there (?:are|is))\b",
        r"(?:.*?[ (:=,])??(\d+|one|a single) (?:total |parallel )?(?:mpi[ -]?)?(?:process(?:es|ors?)?|procs?|ranks?|tasks?|pes|total cores)\b",
        r"|(?:^|[ (:=,])(\d+) mpi[ -]?(?:process(?:es|ors?)?|procs?|ranks?|tasks?)\b",
    ))
});

/// A process gives its rank, and perhaps its process id.
static RANK: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"(?i)\brank[ :=#]*(\d+)\b(?:.*\bpid[ :=]*(\d+))?"));

static ASKED: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(&format!(
        r"(?:^|[ /])(?:{})(?:\.\w+)? (?:-\S+ (?:[^-./ ]\S* ){{0,2}})*?(?:-np?|--np|--ntasks)[ =]?(\d+)\b",
        super::progress::launcher_names()
    ))
});

/// Copies of a banner that are further apart than this many lines may come from runs in a row.
const NEAR: usize = 8;

/// What one run of the program says of its world. Numbers are positions in the output.
#[derive(Default)]
struct Claims {
    asked: Option<u32>,
    launch_line: Option<usize>,
    sizes: Vec<(usize, u32)>,
    /// Lines of rank 0 that name its process id.
    rank_zero: Vec<(usize, String)>,
    has_other_rank: bool,
}

/// Processes that each took themselves for the whole job.
pub(super) struct Copies {
    pub(super) lines: Vec<usize>,
    pub(super) asked: Option<u32>,
    /// Whether they can only have run side by side.
    pub(super) side_by_side: bool,
}

/// A world of several ranks that is smaller than the launch line asks.
pub(super) struct Shortfall {
    pub(super) lines: Vec<usize>,
    pub(super) asked: u32,
    pub(super) size: u32,
}

#[derive(Default)]
pub(super) struct World {
    pub(super) copies: Option<Copies>,
    pub(super) shortfall: Option<Shortfall>,
    /// Whether only worlds of one process are stated, and one process is not known to be asked for.
    only_alone: bool,
}

impl World {
    pub(super) fn read(case: &Case, progress: &Progress<'_>) -> Self {
        // Ranks that were watched have told their world themselves.
        if case.run.as_ref().is_some_and(|run| run.unwatched.is_none()) {
            return Self::default();
        }
        let lines = &case.output.lines;
        let mut runs = std::collections::BTreeMap::<usize, Claims>::new();
        for (at, line) in lines.iter().enumerate().filter(|(_, it)| may_tell(it)) {
            let claims = runs.entry(progress.run_of(at)).or_default();
            claims.asked = claims
                .asked
                .or(case.invocation.as_ref().and_then(|it| it.ranks));
            claims.add(at, &line.text);
        }
        let sizes = || runs.values().flat_map(|claims| &claims.sizes);
        Self {
            copies: runs.values().find_map(|it| it.copies(lines, progress)),
            shortfall: runs.values().find_map(Claims::shortfall),
            only_alone: sizes().map(|&(_, size)| size).max() == Some(1)
                && runs
                    .values()
                    .all(|it| it.asked != Some(1) && !it.has_other_rank),
        }
    }

    /// Whether the output leaves it open that the ranks did not find each other.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.only_alone || self.shortfall.is_some()
    }
}

/// A quick test, which spares most logs the expressions.
fn may_tell(line: &Line) -> bool {
    let has_word = || {
        let text = line.text.to_ascii_lowercase();
        let words = ["proc", "rank", "task", "size", "pes", "core", " of ", " -n"];
        // PETSc gives the size of each object's own communicator.
        words.iter().any(|word| text.contains(word)) && !text.contains("object:")
    };
    line.dialect == Dialect::Plain && line.level == Level::Info && has_word()
}

impl Claims {
    fn add(&mut self, at: usize, text: &str) {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let bytes = text.as_bytes();
        if let Some(found) = ASKED.captures(bytes) {
            self.asked = first_group(&found).and_then(|number| number.parse().ok());
            self.launch_line = Some(at);
            return;
        }
        if let Some(found) = RANK.captures(bytes) {
            self.has_other_rank |= found[1].iter().any(|&digit| digit != b'0');
            let pid = found
                .get(2)
                .map(|it| String::from_utf8_lossy(it.as_bytes()));
            self.rank_zero.extend(pid.map(|pid| (at, pid.into())));
        }
        let stated = SIZE.captures_iter(bytes).filter_map(|found| {
            let rest = &bytes[found.get_match().end()..];
            let shares = [" per", "/", " each", " on each", "(s) per", "(es) per"];
            let is_share = shares.iter().any(|it| rest.starts_with(it.as_bytes()));
            let number = first_group(&found).filter(|_| !is_share)?;
            let in_words = number.starts_with(char::is_alphabetic);
            number.parse().ok().or(in_words.then_some(1))
        });
        let size = stated.max().filter(|&size| size > 0);
        self.sizes.extend(size.map(|size| (at, size)));
    }

    fn copies(&self, lines: &[Line], progress: &Progress<'_>) -> Option<Copies> {
        let many = self.has_other_rank || self.sizes.iter().any(|&(_, size)| size > 1);
        if many || self.asked == Some(1) {
            return None;
        }
        let found = |at: &[usize], side_by_side| Copies {
            lines: at.iter().copied().chain(self.launch_line).collect(),
            asked: self.asked,
            side_by_side,
        };
        let mut last_alike = HashMap::default();
        let banners = self
            .sizes
            .iter()
            .filter_map(|&(at, _)| Some([last_alike.insert(wording(&lines[at].text), at)?, at]));
        let zeros = self.rank_zero.windows(2).filter(|it| it[0].1 != it[1].1);
        let pairs = banners.chain(zeros.map(|it| [it[0].0, it[1].0]));
        let closest = pairs.min_by_key(|[one, other]| other - one);
        if let Some(pair) = closest.filter(|[one, other]| other - one <= NEAR) {
            return Some(found(&pair, pair[1] - pair[0] == 1));
        }
        let &(first, _) = self.sizes.first()?;
        // Repeats are counted over the whole log, so they tell nothing if it has several runs.
        let is_one_run = progress.run_of(lines.len()) <= 1 && !progress.came_to_an_end();
        let repeated = || is_one_run && times_printed(lines, first) > 1;
        (self.asked.is_some() || repeated()).then(|| found(&[first], false))
    }

    fn shortfall(&self) -> Option<Shortfall> {
        let &(at, size) = self.sizes.iter().max_by_key(|(_, size)| size)?;
        let asked = self.asked.filter(|&asked| 1 < size && size < asked)?;
        let lines = [at].into_iter().chain(self.launch_line).collect();
        Some(Shortfall { lines, asked, size })
    }
}

/// The words of a line that are the same in every process.
fn wording(text: &str) -> Vec<&str> {
    let words = text.split_whitespace();
    let steady = words.filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    steady.collect()
}

/// How often a line was printed, for each time that the rarest line was: a log may be saved twice.
fn times_printed(lines: &[Line], at: usize) -> u64 {
    let mut counts = HashMap::<_, u64>::default();
    for line in lines {
        *counts.entry(line.text.trim()).or_default() += 1 + line.repeats;
    }
    counts[lines[at].text.trim()] / counts.values().min().unwrap_or(&1)
}
