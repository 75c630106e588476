//! The options of a submission: on the command line, in the script, and as accounting kept them.

use std::path::Path;

use super::sbatch::{SCRIPTS, header};
use crate::case::{Environment, LauncherOption};
use crate::command::{Names, read_text};
use crate::scheduler::{JobId, Record, SubmitLine, common};

/// How a script made by `--wrap` starts, after its first line.
const WRAPPED: &str = " --wrap.\n\n";

/// A submission's options, the weakest first.
#[derive(Default)]
pub(super) struct Options(Vec<LauncherOption>);

impl Options {
    /// Those of the `#SBATCH` lines for the first component, and then those of the command line.
    pub(super) fn new(script: Option<&str>, arguments: &[String]) -> Self {
        let words = header(script.unwrap_or_default()).unwrap_or_default();
        Self(
            [
                SCRIPTS.syntax.parse(&words).options,
                SCRIPTS.syntax.parse(arguments).options,
            ]
            .concat(),
        )
    }

    fn find(&self, names: &'static str) -> Option<&LauncherOption> {
        common::last(&self.0, names)
    }

    fn value(&self, names: &'static str) -> Option<&String> {
        self.find(names)?.values.first()
    }

    /// The names of standard output and standard error, each empty if none is given.
    pub(super) fn output_patterns(&self) -> Vec<String> {
        let pattern = |names| self.value(names).cloned().unwrap_or_default();
        vec![pattern("o output"), pattern("e error")]
    }

    /// Options that may have followed `--wrap`, where its text and they cannot be told apart.
    pub(super) fn after_wrap(&self) -> Option<Self> {
        let words = split(self.value("wrap")?);
        let parsed = (1..words.len()).map(|at| SCRIPTS.syntax.parse(&words[at..]));
        let mut whole =
            parsed.filter(|it| it.rest.is_empty() && SCRIPTS.syntax.doubt(&it.options).is_none());
        whole.next().map(|parsed| Self(parsed.options))
    }
}

fn split(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}

/// The script and its arguments, which follow the options of the last component.
fn operands(mut arguments: &[String]) -> &[String] {
    loop {
        match SCRIPTS.syntax.parse(arguments).rest {
            [separator, next @ ..] if separator == ":" => arguments = next,
            rest => return rest,
        }
    }
}

pub(super) fn read(arguments: &[String], environment: &Environment, folder: &Path) -> SubmitLine {
    let file = operands(arguments).first();
    let script = file.and_then(|file| read_text(&folder.join(file)).ok());
    let options = Options::new(script.as_deref(), arguments);
    let variable = |names: &'static str| Names(names).iter().find_map(|it| environment.get(it));
    let clusters = options.value("M clusters cluster");
    let clusters = clusters.or(variable("SBATCH_CLUSTERS SLURM_CLUSTERS"));
    let folder = folder.join(options.value("D chdir").map_or("", String::as_str));
    let mut outputs = options.output_patterns();
    outputs.extend(
        ["SBATCH_OUTPUT", "SBATCH_ERROR"]
            .into_iter()
            .filter_map(variable)
            .cloned(),
    );
    outputs.retain(|name| !name.is_empty());
    SubmitLine {
        submits: options.find("h help usage V version test-only").is_none(),
        clusters: clusters.map_or(Vec::new(), |list| {
            list.split(',').map(String::from).collect()
        }),
        output_files: outputs
            .iter()
            .map(|name| folder.join(name).to_string_lossy().into())
            .collect(),
        ..SubmitLine::default()
    }
}

pub(super) fn submitted_id(line: &str) -> Option<JobId> {
    let line = line.trim();
    let id = match line.split_once("Submitted batch job ") {
        Some((_, rest)) => rest.replace(" on cluster ", ";"),
        None => line.into(),
    };
    let number = id.split(';').next()?;
    number
        .parse::<u32>()
        .ok()
        .and(super::queries::parse_id(&id))
}

/// Accounting joins the words with spaces and quotes none. Files that exist tell where they ended.
pub(super) fn words(record: &Record, script: Option<&str>) -> Vec<String> {
    let line = &record.submit_line;
    if line.is_empty() {
        return Vec::new();
    }
    if let Some(words) = wrapped_words(line, script) {
        return words;
    }
    let folder = Path::new(&record.job.folder);
    let mut words = split(line);
    while let at = words.len() - operands(&words[1..]).len()
        && at < words.len()
    {
        if let Some(length) = file_length(folder, &words[at..]) {
            let file = words[at..at + length].join(" ");
            words.splice(at..at + length, [file]);
            return words;
        }
        if at == 1 {
            break;
        }
        // It is no script, so it is the rest of an option's value.
        let rest = words.remove(at);
        words[at - 1] += &format!(" {rest}");
    }
    split(line)
}

/// The text of `--wrap` is that of the script or, without one, the rest of the line.
fn wrapped_words(line: &str, script: Option<&str>) -> Option<Vec<String>> {
    let start = [" --wrap=", " --wrap "]
        .iter()
        .find_map(|it| line.find(it))?;
    let (before, rest) = (&line[..start], &line[start + " --wrap=".len()..]);
    let text = match script {
        Some(script) => script.split_once(WRAPPED)?.1.strip_suffix('\n')?,
        None => rest,
    };
    let after = rest
        .strip_prefix(text)?
        .split_whitespace()
        .map(String::from);
    let mut words = split(before);
    words.extend(["--wrap".into(), text.into()].into_iter().chain(after));
    Some(words)
}

/// How many of the words make the name of a file.
fn file_length(folder: &Path, words: &[String]) -> Option<usize> {
    const MOST_SPACES: usize = 16;
    let mut lengths = 1..=words.len().min(MOST_SPACES);
    lengths.find(|&length| folder.join(words[..length].join(" ")).is_file())
}

pub(super) fn script_file(record: &Record) -> Option<(String, Vec<String>)> {
    let folder = Path::new(&record.job.folder);
    let typed = operands(record.job.submit_line.get(1..).unwrap_or_default()).split_first();
    // The controller has the whole path, whichever folder the job was submitted from.
    let command = split(&record.command);
    let length = file_length(folder, &command).filter(|_| !record.command.is_empty());
    let (file, arguments) = match (length, typed) {
        (Some(length), Some((_, arguments))) => (command[..length].join(" "), arguments),
        (Some(length), None) => (command[..length].join(" "), &command[length..]),
        (None, Some((file, arguments))) => (file.clone(), arguments),
        (None, None) => return None,
    };
    let path: std::path::PathBuf = folder.join(file).components().collect();
    Some((path.to_string_lossy().into(), arguments.to_vec()))
}
