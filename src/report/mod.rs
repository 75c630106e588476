//! Present a diagnosed case as a ticket: a file for each format.

mod diff;
mod escape;
mod github;
mod html;
pub(crate) mod json;
mod limits;
mod load;
pub(crate) mod markdown;
mod privacy;
mod reply;
mod save;
#[cfg(test)]
mod tests;
pub(crate) mod text;
pub(crate) mod ticket;

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::case::{Case, Category, Diagnosis, Environment, Finding, Severity, Texts, Visitor};
use crate::knowledge::Knowledge;
pub(crate) use diff::Diff;
pub(crate) use escape::{ci_safe, clip, terminal_safe};
pub(crate) use load::LoadError;
pub(crate) use privacy::{Pseudonyms, Secrets};
pub(crate) use save::{replaced_file, save};
pub(crate) use ticket::words;
use ticket::{Budget, Ticket};

/// The version of the JSON formats. It changes only when a reader of the older one would go wrong.
pub(crate) const SCHEMA: u32 = 1;

/// What stands for a secret. It means nothing to a shell, Markdown or HTML.
pub(crate) const MASK: &str = "REDACTED";

/// The most bytes in a text or Markdown ticket: it must fit a GitHub comment and a mailing list.
const MOST_BYTES: usize = 59_000;

/// A case with its diagnosis. As JSON, this is the saved report.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub(crate) struct Report {
    /// The version of this format.
    pub(crate) schema: u32,
    #[serde(flatten)]
    pub(crate) diagnosis: Diagnosis,
    /// Where the site wants tickets sent.
    pub(crate) help_desk: Option<String>,
    /// The version of mpi-doctor that made the diagnosis.
    #[serde(default)]
    pub(crate) version: String,
    /// Whether names, addresses and home paths have been replaced.
    #[serde(default)]
    pub(crate) anonymized: bool,
    pub(crate) case: Case,
    /// Present if the case came from a file. Then its commands are someone else's text.
    #[serde(skip)]
    pub(crate) saved: Option<Saved>,
    /// Variables that the job had beyond this process's own, as when a script set them. They are
    /// never saved: they tell which values to mask on the way out.
    #[serde(skip)]
    pub(crate) job_environment: Environment,
}

/// What a report said when it was saved.
#[derive(Clone, Debug, Default)]
pub(crate) struct Saved {
    /// The id of its root cause.
    pub(crate) cause: Option<String>,
}

/// The form of a ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Markdown,
    Json,
    Html,
    /// For `triage` only.
    Csv,
}

impl Format {
    /// The format that a file's ending stands for.
    pub(crate) fn of_path(path: &Path) -> Self {
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        match ending.to_str() {
            Some("md" | "markdown") => Self::Markdown,
            Some("json") => Self::Json,
            Some("html" | "htm") => Self::Html,
            Some("csv") => Self::Csv,
            _ => Self::Text,
        }
    }
}

impl Report {
    /// Diagnoses a case.
    pub(crate) fn new(mut case: Case, knowledge: &Knowledge) -> Self {
        case.place_script_settings();
        Self {
            schema: SCHEMA,
            diagnosis: crate::diagnose::diagnose(&case, knowledge),
            help_desk: knowledge.help_desk.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            case,
            ..Self::default()
        }
    }

    /// The secrets of this process, of the job's environment and of the case.
    pub(crate) fn secrets(&self) -> Secrets {
        self.clone().learn_secrets()
    }

    fn learn_secrets(&mut self) -> Secrets {
        let mut secrets = Secrets::of_process();
        secrets.learn(&mut std::mem::take(&mut self.job_environment));
        secrets.learn(&mut self.case);
        // A script may hand on a variable that it does not export. A saved path is not ours to read.
        let launch = self.case.invocation.as_ref();
        if self.saved.is_none() && launch.is_some_and(|launch| launch.script.is_some()) {
            secrets.learn_files(&self.case.command);
        }
        secrets
    }

    /// A copy that may leave the machine: secrets are masked and, if asked, names are replaced.
    pub(crate) fn shareable(&self, anonymize: bool) -> Self {
        let mut copy = self.clone();
        let secrets = copy.learn_secrets();
        // A draft's pattern is a line rewritten, in which its secret would not be recognised.
        if let Some(search) = &mut copy.case.search {
            search
                .draft_rule
                .take_if(|draft| secrets.masked(draft) != *draft);
        }
        secrets.mask(&mut copy);
        if anonymize && !copy.anonymized {
            let mut pseudonyms = Pseudonyms::default();
            pseudonyms.learn_process();
            pseudonyms.learn(&mut copy.case);
            pseudonyms.replace(&mut copy);
            // The help desk's address names the site.
            (copy.anonymized, copy.help_desk) = (true, None);
        }
        copy
    }

    /// The ticket, with secrets masked.
    pub(crate) fn render(&self, format: Format, anonymize: bool) -> String {
        let report = self.shareable(anonymize);
        match format {
            Format::Json => json::render(&report),
            Format::Markdown => report.fitted(markdown::render),
            Format::Html => html::render(&Ticket::new(&report, Budget::STEPS[0])),
            Format::Text | Format::Csv => report.fitted(text::render),
        }
    }

    /// The line that makes GitHub Actions show an error or a warning, if there is one.
    pub(crate) fn annotation(&self) -> Option<String> {
        github::annotation(&Ticket::new(&self.shareable(false), Budget::STEPS[2]))
    }

    /// The fullest ticket that stays within [`MOST_BYTES`].
    fn fitted(&self, render: fn(&Ticket) -> String) -> String {
        let mut text = String::new();
        for budget in Budget::STEPS {
            text = render(&Ticket::new(self, budget));
            if text.len() <= MOST_BYTES {
                break;
            }
        }
        text
    }

    /// The verdict, the evidence and the fix: the first lines of the text ticket.
    pub(crate) fn summary(&self) -> String {
        let ticket = Ticket::new(&self.shareable(false), Budget::STEPS[0]);
        let verdict = ticket.diagnostics.first();
        verdict.map(text::brief).unwrap_or_default()
    }

    /// The findings to show after the verdict, with their positions.
    ///
    /// A probed note for a packager, such as UCX's revision, holds for every job of that install.
    /// It is shown only where the build may be at fault.
    pub(crate) fn other_findings(&self) -> impl Iterator<Item = (usize, &Finding)> {
        use Category::{BuildDefect, Device, LibraryMismatch};
        let cause = self.diagnosis.root_cause();
        let build_matters =
            cause.is_some_and(|it| matches!(it.category, BuildDefect | Device | LibraryMismatch));
        let in_output = |line: usize| line < self.case.output.lines.len();
        let others = self.diagnosis.findings.iter().enumerate();
        others.skip(cause.iter().len()).filter(move |(_, other)| {
            let printed = other
                .evidence
                .iter()
                .filter_map(|it| it.line_index)
                .any(in_output);
            build_matters
                || printed
                || other.severity != Severity::Note
                || other.owner != "packager"
        })
    }

    /// A draft of support's reply to the user.
    pub(crate) fn reply(&self) -> String {
        reply::render(&self.shareable(false))
    }
}

impl Texts for Report {
    fn visit(&mut self, field: &'static str, visitor: &mut Visitor<'_>) {
        self.case.visit(field, visitor);
        self.diagnosis.visit(field, visitor);
    }
}
