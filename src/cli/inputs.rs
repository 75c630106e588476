//! Refuses to write over a file that is an input.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::bail;

use super::args::{Action, Arguments, Options};
use crate::batch::Submission;
use crate::report::{self, terminal_safe};
use crate::{command, knowledge, launch, probe, triage};

/// Files, by what they are to the user.
type Inputs = Vec<(&'static str, Vec<PathBuf>)>;

/// What tells a file from all others, whichever link leads to it.
#[derive(PartialEq)]
enum Identity {
    Existing {
        device: u64,
        inode: u64,
    },
    /// The job may yet write it.
    Absent(PathBuf),
}

impl Identity {
    fn of(path: &Path) -> Option<Self> {
        if let Ok(file) = path.metadata() {
            let (device, inode) = (file.dev(), file.ino());
            return Some(Self::Existing { device, inode });
        }
        let path = std::path::absolute(path).ok()?;
        let folder = path.parent()?.canonicalize().ok()?;
        Some(Self::Absent(folder.join(path.file_name()?)))
    }
}

/// Fails if a file that the tool is to write is one that it reads, or that the job names.
pub(super) fn protect(arguments: &Arguments) -> anyhow::Result<()> {
    let (output, log) = (&arguments.options.output, &arguments.options.debug_log);
    for (option, path, other) in [("--output", output, log), ("--debug-log", log, output)] {
        if let Some(path) = path {
            refuse(option, path, other.iter().cloned().collect(), arguments)?;
        }
    }
    // The debug log is begun before the scheduler has said which files are the job's.
    let of_jobs = matches!(
        arguments.action,
        Some(Action::Job { .. } | Action::Triage { since: Some(_), .. })
    );
    if let Some(path) = log
        .as_ref()
        .filter(|path| of_jobs && path.is_file() && !path.starts_with("/dev"))
    {
        let path = path.to_string_lossy();
        bail!(
            "--debug-log {} exists, and may be a job's file: choose a new one",
            terminal_safe(&path)
        );
    }
    Ok(())
}

/// Fails if `--output` is the script or the output of a batch job.
pub(super) fn protect_job_files<'f>(
    files: impl IntoIterator<Item = &'f String>,
    options: &Options,
) -> anyhow::Result<()> {
    let Some(path) = &options.output else {
        return Ok(());
    };
    let files = files.into_iter().map(PathBuf::from).collect();
    refuse_among("--output", path, || {
        vec![("the script or the output of a job", files)]
    })
}

fn refuse(
    option: &str,
    path: &Path,
    others: Vec<PathBuf>,
    arguments: &Arguments,
) -> anyhow::Result<()> {
    refuse_among(option, path, || inputs(path, others, arguments))
}

fn inputs(path: &Path, others: Vec<PathBuf>, arguments: &Arguments) -> Inputs {
    let mut inputs = vec![
        ("another option's file", others),
        ("standard input", vec!["/dev/stdin".into()]),
        (
            "a rule file",
            knowledge::rule_files(&arguments.options.knowledge),
        ),
    ];
    inputs.extend(match &arguments.action {
        None => of_job(&arguments.command),
        Some(Action::Check { launcher }) => of_job(launcher),
        Some(Action::Explain { logs }) => vec![("a log to explain", logs.clone())],
        Some(Action::Open { file }) => vec![("the report to open", vec![file.clone()])],
        Some(Action::Diff { good, bad }) => {
            vec![("a report to compare", vec![good.clone(), bad.clone()])]
        }
        Some(Action::Triage { paths, .. }) if path.exists() && !triage::is_earlier_result(path) => {
            vec![("a file to triage", triage::inputs(paths))]
        }
        Some(
            Action::Job { .. } | Action::Triage { .. } | Action::Rules(_) | Action::Generate(_),
        ) => Vec::new(),
    });
    inputs
}

fn refuse_among(option: &str, path: &Path, inputs: impl FnOnce() -> Inputs) -> anyhow::Result<()> {
    // A stream is added to, and a path that cannot be written is reported later.
    let file = report::replaced_file(path).ok().flatten();
    let Some(identity) = file.as_deref().and_then(Identity::of) else {
        return Ok(());
    };
    let inputs = inputs();
    let is_output = |file: &PathBuf| Identity::of(file).as_ref() == Some(&identity);
    if let Some((what, _)) = inputs.iter().find(|(_, files)| files.iter().any(is_output)) {
        let path = path.to_string_lossy();
        bail!(
            "{option} {} is also {what}: choose another file",
            terminal_safe(&path)
        );
    }
    Ok(())
}

fn of_job(command: &[OsString]) -> Inputs {
    let environment = launch::own_environment();
    let mut named: Vec<PathBuf> = command.iter().map(PathBuf::from).collect();
    for word in command.iter().map(|word| word.to_string_lossy()) {
        // As in `-fhosts`, `--input=in.deck` and `sh -c './app <in.deck'`.
        named.extend(
            word.strip_prefix('-')
                .and_then(|word| word.get(1..))
                .map(Into::into),
        );
        named.extend(word.split_once('=').map(|(_, value)| value.into()));
        let parts = word.split(|c: char| c.is_whitespace() || "=,:;&|<>@'\"".contains(c));
        for part in parts.filter(|part| !part.is_empty()) {
            named.extend(command::resolve(part, &environment, Path::new(".")));
            named.push(part.into());
        }
    }
    named.sort();
    named.dedup();
    // An option such as `-wdir` makes the other names relative to a folder.
    let folders = named.iter().filter(|path| path.is_dir()).take(4);
    let within = folders.flat_map(|folder| named.iter().map(|name| folder.join(name)));
    let within = within.filter(|path| path.exists()).collect();
    let settings = environment
        .iter()
        .filter(|(name, _)| probe::bears_on_mpi(name));
    let settings = settings.map(|(_, value)| PathBuf::from(value));
    let submission = Submission::new(command);
    let batch_output = submission.iter().flat_map(|it| it.output_files());
    vec![
        (
            "the job's output",
            batch_output.map(PathBuf::from).collect(),
        ),
        ("named in the job's command", named),
        ("named in the job's command", within),
        (
            "named by a setting of the job",
            settings.filter(|path| path.is_file()).collect(),
        ),
        (
            "the job's output",
            vec!["/dev/stdout".into(), "/dev/stderr".into()],
        ),
    ]
}
