//! The names of a job's output files, made as src/slurmd/common/fname.c makes them.

use std::path::Path;

use super::submit_line::Options;
use crate::scheduler::Record;

pub(super) fn files(record: &Record, script: Option<&str>) -> Vec<String> {
    if record.output_patterns.iter().any(|it| !it.is_empty()) {
        return named(record, &record.output_patterns);
    }
    let arguments = record.job.submit_line.get(1..).unwrap_or_default();
    let options = Options::new(script, arguments);
    let exist = |files: &Vec<String>| files.iter().all(|file| Path::new(file).exists());
    let likeliest = named(record, &options.output_patterns());
    let others = options.after_wrap().into_iter().chain([Options::default()]);
    let mut others = others.map(|options| named(record, &options.output_patterns()));
    match exist(&likeliest) {
        true => likeliest,
        false => others.find(exist).unwrap_or(likeliest),
    }
}

/// The files for the patterns of standard output and standard error, each of which may be empty.
fn named(record: &Record, patterns: &[String]) -> Vec<String> {
    let within = |name: &str| -> String {
        let path = Path::new(&record.job.folder).join(name);
        path.to_string_lossy().into()
    };
    // squeue makes up this name if none was given, though an array's task has another.
    let made_up = within(&format!("slurm-{}.out", record.number));
    let default = match record.tasks.first() {
        Some(task) => within(&format!("slurm-{}_{task}.out", record.whole_id)),
        None => made_up.clone(),
    };
    let file = |pattern: &String| match pattern {
        _ if pattern.is_empty() => None,
        _ if *pattern == made_up => Some(default.clone()),
        _ if pattern.eq_ignore_ascii_case("none") => Some("/dev/null".into()),
        _ => Some(within(&expand(pattern, record))),
    };
    let output = patterns.first().and_then(file).unwrap_or(default.clone());
    let error = patterns.get(1).and_then(file).filter(|it| *it != output);
    [output].into_iter().chain(error).collect()
}

pub(super) fn expand(pattern: &str, record: &Record) -> String {
    /// What `%a` is outside an array.
    const NO_TASK: u32 = u32::MAX - 1;
    const WIDEST: usize = 10;
    if pattern.contains('\\') {
        let parts = pattern.split(r"\\").map(|part| part.replace('\\', ""));
        return parts.collect::<Vec<_>>().join(r"\");
    }
    let (job, task) = (&record.job, record.tasks.first().copied());
    let (mut name, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('%') {
        name += before;
        let digits = after.bytes().take_while(u8::is_ascii_digit).count();
        let width = after[..digits].parse().unwrap_or(0).min(WIDEST);
        let padded = |number: &dyn ToString| format!("{:0>width$}", number.to_string());
        let value = match after[digits..].chars().next() {
            Some('%') => Some("%".into()),
            Some('A') if task.is_some() => Some(padded(&record.whole_id)),
            Some('j' | 'J' | 'A') => Some(padded(&record.number)),
            Some('a') => Some(padded(&task.unwrap_or(NO_TASK))),
            Some('b') => Some(padded(&(task.unwrap_or(NO_TASK) % 10))),
            Some('n' | 't') => Some(padded(&0)),
            Some('s') => Some("batch".into()),
            Some('x') => Some(job.name.clone()),
            Some('u') => Some(job.user.clone()),
            Some('N') => job.host.clone(),
            _ => None,
        };
        rest = if value.is_some() {
            &after[digits + 1..]
        } else {
            after
        };
        name += value.as_deref().unwrap_or("%");
    }
    name + rest
}
