//! The line that submits a job again with a fix, and leaves its script's file as it is.

use std::path::Path;

use similar::{DiffTag, TextDiff};

use super::edit::fixed_text;
use super::request::{self, records, submitted_words};
use crate::case::{BatchJob, Change, Environment, LauncherOption};
use crate::command::{self, Plan, Role, join, option, quote};

/// One line for `sh`, for the change that turns the launch `before` into `after`.
pub(crate) fn resubmit_line(
    job: &BatchJob,
    before: &Plan,
    after: &Plan,
    change: &Change,
) -> Option<String> {
    let script = job.script.as_ref()?;
    let (scheduler, scripts) = records(job)?;
    let fixed = fixed_text(script, before, after, change)?;
    let (syntax, mut options) = (
        scripts.syntax,
        scripts
            .syntax
            .parse(submitted_words(job, scheduler))
            .options,
    );
    if syntax.doubt(&options).is_some() {
        return None;
    }
    LauncherOption::retain(&mut options, |it| {
        syntax.role(it) != Some(Role::ProgramFile) && it.name != "--"
    });
    // The script comes through a pipe, which has no name to give to the job.
    let folder = job.submit_folder();
    let (all, _) = request::options(job, scripts, &Environment::new());
    let moves = folder != job.folder || all.iter().any(|it| syntax.role(it) == Some(Role::Folder));
    let kept = [
        (Role::JobName, &job.name, !job.name.is_empty()),
        (Role::Folder, &job.folder, moves),
    ];
    for (role, value, _) in kept.into_iter().filter(|&(_, _, needed)| needed) {
        if let Some(name) = syntax.spell(role) {
            LauncherOption::retain(&mut options, |it| syntax.role(it) != Some(role));
            options.insert(0, option(&name, &[value]));
        }
    }
    let mut words = scheduler.submit_words();
    words.extend(LauncherOption::line(&options));
    if !script.arguments.is_empty() {
        words.push(scripts.piped_script?.into());
        words.extend_from_slice(&script.arguments);
    }
    let is_unchanged = |path: &&str| {
        let on_disk =
            std::fs::metadata(path).is_ok_and(|file| file.len() == script.text.len() as u64);
        on_disk && command::read_text(Path::new(path)).is_ok_and(|text| text == script.text)
    };
    let file = script
        .path
        .as_deref()
        .filter(|path| path.starts_with('/'))
        .filter(is_unchanged);
    let edited = file
        .zip(sed_commands(&script.text, &fixed))
        .map(|(path, commands)| {
            let path = path
                .strip_prefix(&format!("{folder}/"))
                .filter(|it| !it.starts_with('-'))
                .unwrap_or(path);
            format!("sed {} {}", join(&commands), quote(path))
        });
    let printed = || {
        format!(
            r"printf '%s\n' {}",
            join(&fixed.lines().collect::<Vec<_>>())
        )
    };
    Some(format!(
        "(cd {} && {} | {})",
        quote(&folder),
        edited.unwrap_or_else(printed),
        join(&words)
    ))
}

/// The arguments with which sed turns one text into another.
///
/// Each command names what it replaces, so that it spares another line if the file is edited.
fn sed_commands(old: &str, new: &str) -> Option<Vec<String>> {
    let diff = TextDiff::from_lines(old, new);
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let escape = |text: &str, special: &str| -> String {
        let letter = |c: char| match c {
            '\n' => r"\n".into(),
            c if special.contains(c) => format!("\\{c}"),
            c => c.to_string(),
        };
        text.chars().map(letter).collect()
    };
    let pattern = |text: &str| escape(text, r"\/.*[]^$");
    let mut commands = Vec::new();
    for (tag, mut removed, mut added) in diff.ops().iter().map(similar::DiffOp::as_tag_tuple) {
        if tag == DiffTag::Equal {
            continue;
        } else if tag == DiffTag::Insert {
            (removed.end, added.end) = (removed.end + 1, added.end + 1);
        }
        let mut replacement = Some(new.get(added)?.join("\n")).filter(|_| tag != DiffTag::Delete);
        for (number, line) in (removed.start + 1..).zip(old.get(removed)?) {
            let command = match replacement.take() {
                Some(text) => {
                    // The words that both end with need not be written.
                    let ends = line.match_indices(' ').map(|(at, _)| &line[at..]);
                    let mut ends = ends.filter(|end| {
                        line.len() > end.len() && !line[..line.len() - end.len()].trim().is_empty()
                    });
                    let same = ends.find(|end| text.ends_with(end)).map_or(0, str::len);
                    let (from, to) = (&line[..line.len() - same], &text[..text.len() - same]);
                    format!("{number}s/^{}/{}/", pattern(from), escape(to, r"\/&"))
                }
                None => format!("{number}{{/^{}$/d;}}", pattern(line)),
            };
            commands.extend(["-e".into(), command]);
        }
    }
    let is_plain = |word: &String| !word.contains(|c: char| c.is_control() && c != '\t');
    commands.iter().all(is_plain).then_some(commands)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::property::config(60))]

        #[test]
        fn sed_makes_the_edit(
            lines in prop::collection::vec((r"[ab ./*\[\]^$&\\']{1,8}", 0..4), 1..6),
            word in r"[cd /&\\]{1,4}",
        ) {
            let edit = |(line, kind): &(String, i32)| match kind {
                0 => String::new(),
                1 => format!("{word}\n{line}\n"),
                2 => format!("{word}{line}\n"),
                _ => format!("{line}\n"),
            };
            let old = lines.iter().map(|(line, _)| format!("{line}\n")).collect::<String>() + "end\n";
            let new = lines.iter().map(edit).collect::<String>() + "end\n";
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &old).unwrap();
            let mut sed = std::process::Command::new("sed");
            sed.args(["-e", ""]).args(sed_commands(&old, &new).unwrap()).arg(file.path());
            prop_assert_eq!(String::from_utf8(sed.output().unwrap().stdout).unwrap(), new);
        }
    }
}
