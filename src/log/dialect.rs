//! Whose message a line is, how alarming, and from which host and rank.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{first_group, fixed_regex, prefix};
use crate::case::{Dialect, Level, Line};
use crate::launcher::{hydra, srun};
use crate::scheduler::slurm;

/// The starts of messages that name their own origin.
static OWN_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        &[
            r"\A\s*(?:\[[\w.-]+:(?:\d+ *(?::[^\]]*)?|mpi_rank_\d+)\]|\[[\w.-]+\]\[\[",
            hydra::MESSAGE_PREFIX,
            &slurm_prefix(),
            r"(?:\S+:\d+\s+)?UC[XC]\s+[A-Z]{3,5}\s|libfabric:\d|libibverbs: )",
        ]
        .join("|"),
    )
});

fn slurm_prefix() -> String {
    let names: Vec<_> = slurm::RECORD.speakers().collect();
    format!(r"(?:{})(?:-[\w.-]+)?: ", names.join("|"))
}

/// Open MPI repeats its prefix on every line of a fatal error and of a backtrace.
static CONTINUATION: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"\A\s*\[[\w.-]+:\d+\]\s+(?:\*\*\*\s+(?:reported|on |MPI_ERR|and |Unknown|End of)",
        r"|Signal(?: code)?:|Associated errno|Failing at|\[ ?\d+\] )",
    ))
});

/// Marks of each dialect. The first that a line has decides.
static DIALECTS: LazyLock<Vec<(Dialect, Regex)>> = LazyLock::new(|| {
    let marks = [
        (
            Dialect::Ucx,
            r"\bUC[XC]\s+[A-Z]{3,5}\s|\A\s*\[[\w.-]+:\d+ *:\w+:\d+\]",
        ),
        (
            Dialect::Hydra,
            &format!(
                "{}|BAD TERMINATION|YOUR APPLICATION TERM",
                hydra::MESSAGE_PREFIX
            ),
        ),
        (Dialect::Slurm, &format!(r"\A\s*{}", slurm_prefix())),
        (Dialect::Pmix, r"PMIX ERROR|pmix_mca_base"),
        (
            Dialect::Mpich,
            r"Abort\(-?\d+\)|Fatal error in \w*(?:MPI|internal)_|\A\s*(?:[A-Za-z_]\w*\(\d+\)\.*|\(unknown\)\(\)):|MPICH ERROR|MPI startup\(\)|\[cli_\d+\]|:mpi_rank_\d",
        ),
        (
            Dialect::Libfabric,
            r"libfabric:\d|PSM[23] |:rank\d+[.:]|hfi_userinit",
        ),
        (
            Dialect::Loader,
            r"error while loading shared|symbol lookup error|cannot open shared object|ld\.so: |' not found \(required by",
        ),
        (Dialect::Hwloc, r"\A\s*(?:\* )?hwloc[ /:]"),
        (
            Dialect::OpenMpi,
            r"\A\s*(?:\[[\w.-]+:\d+\]|\[[\w.-]+\]\[\[|\*\*\* (?:An error occ|The MPI_|MPI_ERR|on a NULL))",
        ),
    ];
    marks
        .map(|(dialect, mark)| (dialect, fixed_regex(mark)))
        .into()
});

static HOST: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(&[
        r"\A\s*(?:\[[\w:.-]+@([\w.-]+)\]|\[([\w.-]+):(?:\d|mpi_rank)|\[([\w.-]+)\]\[\[|([\w.-]+):rank\d",
        srun::NODE_IN_MESSAGE, slurm::NODE_IN_MESSAGE,
        r"(?:Local host|Local node|Host|Hostname|Node):\s+([\w.-]+)$",
        r"(?:MPICH ERROR|Rank \d+) \[.*\] \[([\w.-]+)\] |=.* RUNNING AT ([\w.-]+)",
        r".* with PID \d+ on node ([\w.-]+))",
].join("|"))
});

static RANK: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"\) on node (\d+)|\[Rank (\d+)\]|\ARank (\d+) \[|\[cli_(\d+)\]|:mpi_rank_(\d+)|:rank(\d+)[.:]",
        r"|: task (\d+):|process rank (\d+)|RANK (\d+) PID",
    ))
});

/// A level that the line declares, which beats the words of its message.
static DECLARED: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(r"\b(?:ERROR|FATAL|WARN|WARNING|Warning|INFO|DIAG|DEBUG|TRACE)\b|<(?:warn|info)>")
});

static ALARMING: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"(?i)error(?:[:!(]| in | while | occurred|_log| code| stack|$)|\bfatal\b|\babort|\bfail(?:ed|ure|s)\b",
        r"|\b(?:cannot|can't|could not|couldn't|unable to|denied|refused|timed out|killed|no such)\b",
        r"|not (?:found|permitted|supported)|segmentation|(?:received|caught|on) signal|bad termination",
        r"|core dumped|out of memory|undefined symbol|\bassertion\b|terminate called|traceback \(",
    ))
});

/// Reads one line of printable text. An empty one gives nothing.
///
/// No expression here may ask for a particular number, as lines that differ only in their
/// numbers are taken to read alike.
pub(super) fn parse(printable: &str) -> Option<Line> {
    let (text, label) = prefix::strip(printable);
    if text.is_empty() {
        return None;
    }
    let bytes = text.as_bytes();
    let group =
        |regex: &Regex| first_group(&regex.captures(regex.is_match(bytes).then_some(bytes)?)?);
    let dialect = DIALECTS.iter().find(|(_, mark)| mark.is_match(bytes));
    let dialect = dialect.map_or(Dialect::Plain, |(dialect, _)| *dialect);
    Some(Line {
        text: text.into(),
        dialect,
        level: level(bytes, dialect),
        host: group(&HOST).map(String::from),
        rank: label.or_else(|| group(&RANK)?.parse().ok()),
        ..Line::default()
    })
}

fn level(text: &[u8], dialect: Dialect) -> Level {
    match DECLARED.find(text).map(|word| word.as_bytes()) {
        Some(b"ERROR" | b"FATAL") => Level::Error,
        Some(b"WARN" | b"WARNING" | b"Warning" | b"<warn>") => Level::Warning,
        Some(_) => Level::Info,
        None if dialect == Dialect::Loader || ALARMING.is_match(text) => Level::Error,
        None if text.windows(8).any(|word| word == b"warning:") => Level::Warning,
        None => Level::Info,
    }
}

/// Whether a line starts a message with a prefix of its own, such as `[node01:123]` or `srun:`.
pub(crate) fn has_own_prefix(text: &str) -> bool {
    OWN_PREFIX.is_match(text.as_bytes()) && !CONTINUATION.is_match(text.as_bytes())
}

/// Whether a line is a row of dashes, stars or equals signs, as frames a block.
pub(crate) fn is_ruler(text: &str) -> bool {
    let text = text.trim_start();
    text.len() >= 20 && text.bytes().all(|byte| b"-=*".contains(&byte))
}

/// Whether a line cannot be the continuation of the one before.
pub(super) fn starts_message(line: &Line) -> bool {
    let text = line.text.trim_start();
    let heads_stack = line.dialect == Dialect::Mpich && text.contains("Fatal error in");
    heads_stack || text.starts_with("$ ") || is_ruler(text) || has_own_prefix(text)
}
