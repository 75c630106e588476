//! Finds a job's folder, script and output files.

use std::path::Path;

use super::SCRIPTS;
use crate::case::{BatchJob, Environment, LauncherOption};
use crate::scheduler::common::{self, within};
use crate::scheduler::{Record, SubmitLine};

/// Accounting has neither folder nor script. They may be here, or in the home folder.
pub(super) fn search_files(record: &mut Record) {
    if !record.job.folder.is_empty() {
        return;
    }
    let here = std::env::current_dir().unwrap_or_default();
    let here = record
        .job
        .submitted_in
        .clone()
        .unwrap_or(here.to_string_lossy().into());
    let is_named = |path: &Path, text: &str| {
        let options = common::options(&SCRIPTS, Some(text), &[]);
        let file = path.file_name().and_then(|name| name.to_str());
        common::value(&options, "N").or(file) == Some(&record.job.name)
    };
    let is_unknown = record.job.submit_line.is_empty();
    let found = is_unknown
        .then(|| common::only_script(&here, is_named))
        .flatten();
    let text = record
        .script
        .clone()
        .or(found.as_ref().map(|it| it.1.clone()));
    let options = known_options(&record.job, text.as_deref());
    let named = common::value(&options, "wd").map(|it| within(&here, it));
    for folder in named
        .into_iter()
        .chain([here.clone(), common::home_of(&record.job.user)])
    {
        record.job.folder = folder;
        if output_files(record, text.as_deref())
            .iter()
            .any(|it| Path::new(it).is_file())
        {
            record.job.submitted_in = Some(here);
            record.script_call = record
                .script_call
                .take()
                .or(found.map(|(path, _)| (path, Vec::new())));
            let gap = "Grid Engine keeps no folder or script of an ended job, so they were found by the job's name.";
            return record.job.gaps.extend(is_unknown.then(|| gap.into()));
        }
    }
    record.job.folder.clear();
    let gap = "Grid Engine keeps no folder of an ended job: run this where the job was submitted.";
    record.job.gaps.push(gap.into());
}

fn known_options(job: &BatchJob, script: Option<&str>) -> Vec<LauncherOption> {
    common::options(
        &SCRIPTS,
        script,
        job.submit_line.get(1..).unwrap_or_default(),
    )
}

/// The patterns of standard output and, unless it is joined, of standard error.
fn patterns(options: &[LauncherOption]) -> Vec<String> {
    let joins = common::value(options, "j").is_some_and(|it| it.starts_with('y'));
    let names = ["o", "e"].into_iter().take(if joins { 1 } else { 2 });
    // Each may start with a host.
    let path = |name| common::value(options, name)?.rsplit(':').next();
    names
        .map(|name| path(name).unwrap_or_default().into())
        .collect()
}

pub(super) fn output_files(record: &Record, script: Option<&str>) -> Vec<String> {
    let job = &record.job;
    let patterns = match record.output_patterns.is_empty() {
        true => patterns(&known_options(job, script)),
        false => record.output_patterns.clone(),
    };
    let (task, home) = (
        record.tasks.first().map(u32::to_string),
        common::home_of(&job.user),
    );
    let values = [
        ("$HOME", home.as_str()),
        ("$USER", &job.user),
        (super::ID_IN_PATHS, &record.whole_id),
        ("$JOB_NAME", &job.name),
        ("$HOSTNAME", job.host.as_deref().unwrap_or_default()),
        ("$TASK_ID", task.as_deref().unwrap_or("undefined")),
    ];
    let file = |(pattern, letter): (&String, char)| {
        let pattern = pattern
            .strip_prefix("~/")
            .map_or(pattern.clone(), |it| format!("$HOME/{it}"));
        let path = within(
            &job.folder,
            &values
                .iter()
                .fold(pattern, |it, (name, value)| it.replace(name, value)),
        );
        match Path::new(&path).is_dir() {
            true => within(&path, &format!("{}.{letter}{}", job.name, job.id)),
            false => path,
        }
    };
    let files = patterns.iter().zip(['o', 'e']).map(file);
    let mut files: Vec<_> = files.filter(|_| !job.folder.is_empty()).collect();
    files.dedup();
    files
}

pub(super) fn read_submit_line(
    arguments: &[String],
    environment: &Environment,
    folder: &Path,
) -> SubmitLine {
    let parsed = SCRIPTS.syntax.parse(arguments);
    let is_command = common::value(&parsed.options, "b").is_some_and(|it| it.starts_with('y'));
    let (source, options) = common::script_and_options(&SCRIPTS, arguments, is_command, folder);
    let folder = match common::last(&options, "wd cwd") {
        Some(option) => folder.join(option.values.concat()),
        None => environment.get("HOME").map_or(folder.into(), Into::into),
    };
    let files = patterns(&options).into_iter().filter(|it| !it.is_empty());
    SubmitLine {
        submits: common::last(&options, "help verify").is_none()
            && !matches!(common::value(&options, "w"), Some("v" | "p")),
        output_files: files
            .map(|it| within(&folder.to_string_lossy(), &it))
            .collect(),
        script: source,
        ..SubmitLine::default()
    }
}
