//! What launchers, CI systems, container runtimes and mail programs put in front of a line.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{first_group, fixed_regex};

/// How many prefixes may be stacked.
const DEEPEST: usize = 12;

const CLOCK: &str = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?";
const MONTH: &str = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)";

/// Prefixes that say nothing about the job.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    let iso = format!(r"\d{{4}}[-/]\d\d[-/]\d\d[T _]{CLOCK}(?:Z| ?[+-]\d\d:?\d\d| UTC)?");
    let ctime = format!(r"[A-Z][a-z][a-z] +{MONTH} +\d+ +{CLOCK} +(?:[A-Z]+ )?\d{{4}}");
    let forms = [
        r">+(?: |$)|>",
        // Kubernetes adds the stream, and GitLab a stream number.
        &format!(r"{iso}(?: std(?:out|err) [FP]| \d\d[OE]\+?)?:?(?:\s|$)"),
        &format!(r"\[(?:{iso}|{ctime}|{CLOCK}|\d{{9,10}}\.\d+| *\d+\.\d{{6}})\]:? ?"),
        &format!(r"{ctime}:? ?|{CLOCK}(?:\s|$)"),
        // syslog, and `ts`.
        &format!(r"{MONTH} +\d+ {CLOCK}(?: \S+ [\w.-]+\[\d+\]:)?(?: |$)"),
        // `gh run view --log`: the job and the step.
        &format!(r"[^\t]+\t[^\t]+\t{iso}(?: |$)"),
        // pytest, Python's logging, Ray, and wrappers that name the stream.
        r"E(?:   |$)|- [\w.]+ - (?:DEBUG|INFO|WARNING) -(?: |$)|(?:DEBUG|INFO):[\w.]+:",
        r"\(\w+ pid=\d+[^)]*\) |\[std(?:out|err)\] |std(?:out|err): ",
        // Julia's workers, and the Open Build Service.
        r"From worker \d+:(?:\s|$)|\[ *\d+s\](?: |$)",
        // kubectl --prefix, docker compose, docker build and GitHub's annotations.
        r"\[pod/[^\] ]+\] ?|[a-z][\w.-]*[-_]\d+ +\|(?: |$)|#\d+ \d+\.\d+(?: |$)|##\[(?:error|warning)\]",
    ];
    fixed_regex(&format!(r"\A[ \t]*(?:{})", forms.join("|")))
});

/// Rank labels of srun, Hydra, ORTE, PRRTE and PyTorch. The first group is the rank.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"\A[ \t]*(?:(?:P\d+ +)?(\d{1,7}):(?: |$)",
        r"|\[(?:[^\], ]+,)?(\d{1,7})\](?:\[[^\]]+\])*<std(?:out|err|diag)>: ?",
        r"|\[(\d{1,7})\](?: |$)|\[rank(\d{1,7})\]: ?)",
    ))
});

/// The line without its prefixes, and the rank that the innermost label names.
pub(super) fn strip(mut text: &str) -> (&str, Option<u32>) {
    let mut rank = None;
    for _ in 0..DEEPEST {
        let bytes = text.as_bytes();
        let end = if let Some(noise) = NOISE.find(bytes) {
            noise.end()
        } else if LABEL.is_match(bytes)
            && let Some(label) = LABEL.captures(bytes)
        {
            rank = first_group(&label).and_then(|digits| digits.parse().ok());
            label.get_match().end()
        } else {
            break;
        };
        text = text.get(end..).unwrap_or_default();
    }
    (text.trim_end(), rank)
}
