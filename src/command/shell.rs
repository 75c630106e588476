//! Words and changes, written for `sh`.

use std::borrow::Cow;

use super::Plan;
use crate::case::{Change, Redirection, Resource};

/// One word that the shell reads back as `word`. Control characters become `?`, since they cannot
/// be pasted safely.
pub(crate) fn quote(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+=/.,:@%^".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.into();
    }
    let word = word.replace(|c: char| c.is_control() && c != '\t', "?");
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

/// A command line.
pub(crate) fn join<S: AsRef<str>>(words: &[S]) -> String {
    let words: Vec<_> = words.iter().map(|word| quote(word.as_ref())).collect();
    words.join(" ")
}

/// A change as a reader would make it: shell commands, or else the options to use.
pub(crate) fn describe(change: &Change) -> String {
    let mut steps = Vec::new();
    for (resource, value) in &change.limits {
        steps.push(ulimit(*resource, value));
    }
    steps.extend(change.umask.map(umask));
    if !change.unset.is_empty() {
        steps.push(format!("unset {}", join(&change.unset)));
    }
    for (name, value) in &change.set {
        steps.push(format!("export {}={}", quote(name), quote(value)));
    }
    for (name, entries) in &change.remove_path {
        let name = variable_name(name);
        let patterns: Vec<_> = entries
            .split(':')
            .map(|entry| format!("-e {}", quote(entry)))
            .collect();
        let filter = format!("tr : '\\n' | grep -vxF {} | paste -sd:", patterns.join(" "));
        steps.push(format!("export {name}=\"$(echo \"${name}\" | {filter})\""));
    }
    for (name, entries) in &change.prepend_path {
        let name = variable_name(name);
        steps.push(format!(
            "export {name}={}\"${{{name}:+:${name}}}\"",
            quote(entries)
        ));
    }
    if !change.add_args.is_empty() {
        steps.push(join(&change.add_args));
    }
    // An option that is given anew needs no word about the old one.
    let added = change.add_args.join(" ").replace('=', " ") + " ";
    let removed: Vec<_> = change
        .remove_args
        .iter()
        .filter(|it| !added.contains(&format!("{it} ")))
        .collect();
    // A bare path would read as a command to run.
    let instead =
        |path: &Option<String>, role| Some(format!("use {} as the {role}", quote(path.as_ref()?)));
    let notes = [
        instead(&change.use_launcher, "launcher"),
        instead(&change.use_program, "program"),
        (!removed.is_empty()).then(|| format!("leave out {}", join(&removed))),
    ];
    let inside = &change.container;
    let listed = |words: &[String], before, after| {
        (!words.is_empty()).then(|| format!("{before}{}{after}", join(words)))
    };
    let for_container = [
        listed(&inside.remove_args, "leave out the container's ", ""),
        listed(&inside.add_args, "give the container ", ""),
        listed(
            &inside.prefix(),
            "put `",
            "` before the program in the container",
        ),
    ];
    let notes: Vec<_> = notes.into_iter().chain(for_container).flatten().collect();
    let note = (!notes.is_empty()).then(|| format!("# {}", notes.join(", and ")));
    let steps = Some(steps.join("; ")).filter(|steps| !steps.is_empty());
    steps.into_iter().chain(note).collect::<Vec<_>>().join("  ")
}

/// One line that, pasted into a shell set up as `shell`, runs `words` set up as `wanted`.
///
/// It leaves that shell as it was.
pub(crate) fn rerun_line(shell: &Plan, wanted: &Plan, words: &[String]) -> String {
    let mut command = Vec::new();
    for name in shell
        .environment
        .keys()
        .filter(|name| !wanted.environment.contains_key(*name))
    {
        command.push(format!("-u {}", quote(name)));
    }
    let changed = wanted
        .environment
        .iter()
        .filter(|&(name, value)| shell.environment.get(name) != Some(value));
    let odd_name = changed
        .clone()
        .any(|(name, _)| variable_name(name) != *name);
    if !command.is_empty() || odd_name {
        command.insert(0, "env".into());
    }
    command.extend(changed.map(|(name, value)| format!("{}={}", quote(name), quote(value))));
    command.push(join(words));
    command.extend(redirections(&wanted.invocation.redirections));
    let mut steps = Vec::new();
    if wanted.folder != shell.folder {
        steps.push(format!("cd {}", quote(&wanted.folder)));
    }
    for (resource, limit) in &wanted.limits {
        if shell.limits.get(resource).map(|old| old.soft) != Some(limit.soft) {
            let value = limit
                .soft
                .map_or("unlimited".into(), |soft| soft.to_string());
            let step = ulimit(*resource, &value);
            steps.push(match resource {
                // dash, the sh of Debian, has another letter for this limit.
                Resource::Nproc => format!("{{ {step} 2>/dev/null || ulimit -S -p {value}; }}"),
                _ => step,
            });
        }
    }
    steps.extend(wanted.umask.map(umask));
    steps.push(command.join(" "));
    match steps.as_slice() {
        [only] => only.clone(),
        _ => format!("({})", steps.join(" && ")),
    }
}

fn redirections(all: &[Redirection]) -> impl Iterator<Item = String> {
    let output = all.iter().find(|it| it.descriptor == 1);
    all.iter().map(move |it| {
        let arrow = if it.appends { ">>" } else { ">" };
        match it.descriptor {
            0 => format!("<{}", quote(&it.path)),
            1 => format!("{arrow}{}", quote(&it.path)),
            _ if output.is_some_and(|output| output.path == it.path) => "2>&1".into(),
            _ => format!("2{arrow}{}", quote(&it.path)),
        }
    })
}

fn umask(mask: u32) -> String {
    format!("umask {mask:03o}")
}

fn ulimit(resource: Resource, value: &str) -> String {
    let (flag, unit) = resource.ulimit();
    let value = match value.parse::<u64>() {
        Ok(number) => (number / unit).to_string(),
        Err(_) if value == "hard" => format!("\"$(ulimit -H -{flag})\""),
        Err(_) => quote(value).into(),
    };
    format!("ulimit -S -{flag} {value}")
}

fn variable_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
