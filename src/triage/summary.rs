//! What triage keeps of each input.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{GroupKind, Input, Source};
use crate::case::{Category, Certainty, Level, Line, Outcome, Texts, Visitor, ranges};
use crate::diagnose::suspicion_rank;
use crate::knowledge::steady_words;
use crate::report::{Report, words};

const MOST_EVIDENCE: usize = 3;
const MOST_HOSTS: usize = 10_000;
const LONGEST: usize = 400;

#[derive(Default)]
pub(super) struct Summary {
    pub(super) input: Input,
    pub(super) kind: GroupKind,
    /// The rule of the root cause, be it only a guess.
    pub(super) rule: Option<String>,
    pub(super) category: Option<Category>,
    pub(super) owner: Option<String>,
    /// Such as `Open MPI 4.1.4` and `UCX 1.13.1`.
    pub(super) stack: Vec<String>,
    /// Of an unexplained failure, the most specific line.
    pub(super) message: Option<String>,
    pub(super) evidence: Vec<String>,
    pub(super) fix: Option<String>,
}

impl Summary {
    pub(super) fn new(source: &Source, report: &Report) -> Self {
        let diagnosis = &report.diagnosis;
        let cause = diagnosis.root_cause();
        let message = most_specific_line(report);
        let alarming = message.is_some_and(|line| line.level == Level::Error);
        let kind = match (cause.map(|cause| cause.certainty), diagnosis.outcome) {
            (Some(Certainty::Certain | Certainty::Likely), _) => GroupKind::Cause,
            (None, Outcome::Ok) => GroupKind::NoFailure,
            (None, Outcome::Unknown) if !alarming => GroupKind::NoFailure,
            _ => GroupKind::Unexplained,
        };
        let message = message.filter(|_| kind == GroupKind::Unexplained);
        let message = message.map(|line| line.text.trim().to_owned());
        let evidence = match (kind, cause) {
            (GroupKind::Cause, Some(cause)) => &cause.evidence[..],
            (GroupKind::Unexplained, _) => &diagnosis.suspicious,
            _ => &[],
        };
        let title = message.clone().or(cause.map(|cause| cause.title.clone()));
        let fix = cause.and_then(|cause| cause.fixes.first());
        Self {
            input: Input {
                source: source.clone(),
                name: source.name(),
                outcome: diagnosis.outcome,
                title: title.unwrap_or_else(|| words::outcome(report)),
                seen: seen(source, report),
                hosts: hosts(report),
            },
            kind,
            rule: cause.map(|cause| cause.id.clone()),
            category: cause.map(|cause| cause.category),
            owner: cause.map(|cause| cause.owner.clone()),
            stack: words::stack(&diagnosis.stack),
            message,
            evidence: evidence
                .iter()
                .take(MOST_EVIDENCE)
                .map(|item| item.text.clone())
                .collect(),
            fix: fix.map(|fix| fix.summary.clone()),
        }
    }

    /// Cuts long texts. Mask them first, since half a secret is no longer recognised.
    pub(super) fn shorten(&mut self) {
        let texts = self
            .evidence
            .iter_mut()
            .chain(&mut self.message)
            .chain(&mut self.fix);
        for text in texts
            .chain([&mut self.input.title])
            .filter(|text| text.len() > LONGEST)
        {
            let end = text.bytes().take(LONGEST).rposition(|byte| byte == b' ');
            *text = match end {
                Some(end) => text.get(..end).unwrap_or_default().into(),
                None => text.chars().take(LONGEST).collect(),
            };
        }
    }
}

impl Texts for Summary {
    fn visit(&mut self, _: &'static str, visitor: &mut Visitor<'_>) {
        visitor("Input.name", &mut self.input.name);
        visitor("Input.title", &mut self.input.title);
        visitor("Input.hosts", &mut self.input.hosts);
        self.message.visit("Summary.message", visitor);
        self.evidence.visit("Summary.evidence", visitor);
        self.fix.visit("Summary.fix", visitor);
    }
}

/// The suspicious line that best tells this failure from others. Lines that a guess cites come last, being generic.
fn most_specific_line(report: &Report) -> Option<&Line> {
    let diagnosis = &report.diagnosis;
    let cited = diagnosis
        .root_cause()
        .map_or(&[][..], |cause| &cause.evidence);
    let lines = diagnosis.suspicious.iter().chain(cited).filter_map(|item| {
        let line = report.case.output.lines.get(item.line_index?)?;
        let is_cited = cited
            .iter()
            .any(|other| other.line_index == item.line_index);
        let words = steady_words(&line.text).into_iter().flatten().count();
        (words > 0).then(|| {
            (
                (
                    words < 3,
                    line.level != Level::Error,
                    is_cited,
                    suspicion_rank(line),
                ),
                line,
            )
        })
    });
    Some(lines.min_by_key(|(rank, _)| *rank)?.1)
}

/// In UTC and whole seconds, so that the texts sort as the times do.
fn seen(source: &Source, report: &Report) -> Option<String> {
    let started = report
        .case
        .started
        .as_ref()
        .and_then(|time| time.parse().ok());
    let written = || match source {
        Source::File(path) => Timestamp::try_from(path.metadata().ok()?.modified().ok()?).ok(),
        Source::Member(_, member) => Timestamp::from_second(member.written?.try_into().ok()?).ok(),
        Source::Job(_) => None,
    };
    Some(format!("{:.0}", started.or_else(written)?))
}

fn hosts(report: &Report) -> String {
    let case = &report.case;
    let blamed = report
        .diagnosis
        .root_cause()
        .and_then(|cause| cause.hosts.as_ref());
    let mut lists: BTreeSet<_> = case
        .nodes
        .iter()
        .map(|group| &group.hosts)
        .chain(blamed)
        .chain(case.batch.as_ref().map(|job| &job.hosts))
        .collect();
    if case.nodes.is_empty() && case.batch.is_none() {
        let lines = case.output.lines.iter();
        lists.extend(lines.flat_map(|line| line.host.iter().chain(&line.hosts)));
    }
    let hosts = lists
        .into_iter()
        .flat_map(|list| ranges::expand_hosts(list));
    ranges::fold_hosts(hosts.take(MOST_HOSTS))
}
