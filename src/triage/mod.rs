//! Group many logs and reports by cause.

mod cluster;
mod csv;
mod group;
mod scan;
mod summary;
mod text;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;
use serde::{Serialize, Serializer};

use crate::case::{BatchJob, Case, Category, Outcome};
use crate::knowledge::Knowledge;
use crate::report::{self, Format, LoadError, Report};
use crate::{batch, log};

/// Many jobs, as a handful of causes. Secrets are masked, and the text is otherwise untrusted.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Triage {
    pub(crate) schema: u32,
    /// How many inputs were diagnosed.
    pub(crate) total: usize,
    /// The largest first.
    pub(crate) groups: Vec<Group>,
    pub(crate) unreadable: Vec<Unreadable>,
}

/// What the inputs of a group have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum GroupKind {
    /// One rule names their root cause.
    #[default]
    Cause,
    /// They failed with similar messages, and no rule says why.
    Unexplained,
    /// They show no failure.
    NoFailure,
}

/// Inputs with one cause.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Group {
    /// A rule's id, `ok`, `unknown`, or `unexplained-` and a hash of the message. Where a rule
    /// that only guesses covers several messages, each group has its id, a `/` and the hash.
    pub(crate) id: String,
    pub(crate) kind: GroupKind,
    /// The title of the first input's finding, or the message that the inputs share.
    pub(crate) title: String,
    pub(crate) category: Option<Category>,
    /// Who should act: `user`, `site`, `packager` or an upstream project.
    pub(crate) owner: Option<String>,
    pub(crate) count: usize,
    /// In RFC 3339: a report's start, or the time at which a log was last written.
    pub(crate) first_seen: Option<String>,
    pub(crate) last_seen: Option<String>,
    /// The nodes that the inputs name, the most frequent first.
    pub(crate) nodes: Vec<Tally>,
    /// Such as `Open MPI 4.1.4, UCX 1.13.1`, the most frequent first.
    pub(crate) stacks: Vec<Tally>,
    /// Sentences that point out a node or a version that the inputs share.
    pub(crate) shared: Vec<String>,
    /// The evidence of the first input.
    pub(crate) evidence: Vec<String>,
    /// The first input's first fix.
    pub(crate) fix: Option<String>,
    /// For an unexplained group, a rule file that recognises it.
    pub(crate) draft_rule: Option<String>,
    pub(crate) inputs: Vec<Input>,
}

/// A name, and in how many inputs it occurs.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Tally {
    pub(crate) name: String,
    pub(crate) count: usize,
}

/// What to triage.
pub(crate) enum Inputs<'a> {
    /// Logs and reports, and folders of them.
    Paths(&'a [PathBuf]),
    Jobs(Vec<BatchJob>),
}

/// Where an input is read from.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    File(PathBuf),
    /// A file in the tar at this path.
    Member(PathBuf, log::Member),
    Job(Arc<BatchJob>),
}

impl Default for Source {
    fn default() -> Self {
        Self::File(PathBuf::new())
    }
}

impl Source {
    fn name(&self) -> String {
        match self {
            Self::File(path) => path.to_string_lossy().into(),
            Self::Member(tar, member) => format!("{}/{}", tar.display(), member.name),
            Self::Job(job) => format!("job {} of {}", job.id, job.user),
        }
    }
}

/// One log, report or batch job. In JSON it is its name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Input {
    /// For [`load`].
    pub(crate) source: Source,
    /// The path or the job's id, to show.
    pub(crate) name: String,
    pub(crate) outcome: Outcome,
    /// The title of its root cause, or its most specific line.
    pub(crate) title: String,
    pub(crate) seen: Option<String>,
    /// Such as `n[1-4]`.
    pub(crate) hosts: String,
}

impl Serialize for Input {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.name)
    }
}

/// A file or folder that could not be read.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Unreadable {
    pub(crate) input: String,
    pub(crate) reason: String,
}

impl Triage {
    /// Diagnoses every input. `progress` is told how many are done, and of how many.
    pub(crate) fn run(
        inputs: Inputs<'_>,
        knowledge: &Knowledge,
        anonymize: bool,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Self {
        let scan = scan::scan(inputs, knowledge, anonymize, progress);
        Self {
            schema: report::SCHEMA,
            total: scan.summaries.len(),
            groups: group::groups(&scan.summaries),
            unreadable: scan.unreadable,
        }
    }

    /// The result in a format. There is no HTML form, and text stands in for it.
    pub(crate) fn render(&self, format: Format) -> String {
        match format {
            Format::Json => report::json::render(self),
            Format::Csv => csv::render(self),
            Format::Markdown => text::markdown(self),
            Format::Text | Format::Html => text::render(self),
        }
    }
}

/// Reads one input again.
pub(crate) fn load(source: &Source, knowledge: &Knowledge) -> anyhow::Result<Report> {
    let mut loaded = Err(anyhow::anyhow!("it is no longer there"));
    load_each(source, knowledge, &mut || (), &mut |_, report| {
        loaded = report
    });
    loaded
}

/// Reads the jobs of a source, and diagnoses them with today's rules. Only a tar has more than
/// one. `is_large` is called before a large report is read.
fn load_each(
    source: &Source,
    knowledge: &Knowledge,
    is_large: &mut dyn FnMut(),
    each: &mut dyn FnMut(&Source, anyhow::Result<Report>),
) {
    let (path, only) = match source {
        Source::File(path) => (path, None),
        Source::Member(tar, member) => (tar, Some(member.position)),
        Source::Job(job) => return each(source, load_job(BatchJob::clone(job), knowledge)),
    };
    // A pipe can be read only once, and so is taken for a log.
    if path.is_file() {
        let is_json = Format::of_path(path) == Format::Json;
        match Report::load_noting_size(path, knowledge, is_large) {
            Err(LoadError::NotJson) => {}
            Err(LoadError::Empty | LoadError::Foreign | LoadError::Truncated(..512))
                if !is_json => {}
            result => return each(source, result.map_err(Into::into)),
        }
    }
    let read = log::read_jobs(path, only, &knowledge.watchlist(), &mut |member, output| {
        let member = member.map(|member| Source::Member(path.clone(), member));
        let report = output.map(|output| {
            let case = Case {
                output,
                ..Case::default()
            };
            Report::new(case, knowledge)
        });
        each(
            member.as_ref().unwrap_or(source),
            report.map_err(Into::into),
        );
    });
    if let (Err(error), None) = (read, only) {
        each(source, Err(error.into()));
    }
}

fn load_job(mut job: BatchJob, knowledge: &Knowledge) -> anyhow::Result<Report> {
    let (output, unread) = batch::read_output(&mut job, knowledge.watchlist());
    if output.sources.is_empty() {
        let why = unread.first().or(job.gaps.first());
        let why = why.map_or("It never started.", String::as_str);
        anyhow::bail!("{}. {why}", report::words::job_ending(&job));
    }
    job.gaps.extend(unread);
    let case = Case {
        output,
        ..Case::of_batch(job)
    };
    Ok(Report::new(case, knowledge))
}

/// The files that triage would read.
pub(crate) fn inputs(paths: &[PathBuf]) -> Vec<PathBuf> {
    scan::find(paths, &mut Vec::new())
}

/// Whether triage itself wrote a file, in any of its formats. Such a file is no job's.
pub(crate) fn is_earlier_result(path: &Path) -> bool {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        log::fixed_regex(concat!(
            r"\A(?:(?:## )?\d+ inputs?: (?:\d+ (?:with|unexplained|without|unreadable)|no job)",
            r#"|\{\s*"schema": \d+,\s*"total": |id,count,category,owner,input,)"#,
        ))
    });
    let mut start = [0; 100];
    let read = |start: &mut [u8]| File::open(path)?.read(start);
    path.is_file() && read(&mut start).is_ok() && START.is_match(&start)
}
