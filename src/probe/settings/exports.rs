//! The lines of scripts and modulefiles that export the job's variables.
//!
//! Nothing is run. A line counts only if what it assigns is what the variable holds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::case::{Environment, Export, Setting, SettingSource};
use crate::probe::files;
use crate::probe::job::Job;

const START_UP_FILES: &[&str] = &[
    ".profile",
    ".bash_profile",
    ".bash_login",
    ".bashrc",
    ".zshenv",
    ".zprofile",
    ".zshrc",
    ".cshrc",
    ".tcshrc",
];

/// How sh, csh, and Tcl and Lua modulefiles start an assignment.
const VERBS: &[&str] = &[
    "export",
    "declare",
    "setenv",
    "pushenv",
    "prepend-path",
    "append-path",
    "prepend_path",
    "append_path",
];

/// Notes, for each variable among the settings, the lines that gave it its value.
pub(super) fn trace(job: &Job, settings: &mut [Setting]) {
    let is_variable = |setting: &&mut Setting| setting.source == SettingSource::Variable;
    let mut variables: Vec<_> = settings.iter_mut().filter(is_variable).collect();
    for file in candidates(job) {
        let text = files::read(&file).unwrap_or_default();
        // A scheduler runs a copy, whose path means nothing to the user.
        let is_copy = crate::scheduler::ALL
            .iter()
            .filter_map(|it| it.script_copy)
            .any(|name| file.ends_with(name));
        let place = |number| match is_copy {
            true => format!("line {number} of the batch script"),
            false => format!("{}:{number}", file.display()),
        };
        for setting in variables.iter_mut().filter(|it| text.contains(&it.name)) {
            for (number, line) in (1..).zip(text.lines()) {
                let value = contribution(line, setting, &job.environment);
                setting.exports.extend(value.map(|value| Export {
                    place: place(number),
                    value,
                }));
            }
        }
    }
}

/// Notes the line of a rank's wrapper script that set a variable which the wrapper is seen to set.
pub(super) fn trace_wrapper(job: &Job, settings: &mut [Setting]) {
    let request = &job.request;
    let wrapper = request.invocation.program_path.iter();
    // A wrapper may also be the first argument of a shell.
    let files = wrapper
        .chain(request.invocation.program.get(1))
        .map(|it| job.path(it));
    for file in files.filter(|file| file.metadata().is_ok_and(|it| it.len() < 1 << 16)) {
        let text = files::read(&file).unwrap_or_default();
        for setting in settings
            .iter_mut()
            .filter(|it| request.own_settings.contains(&it.name))
        {
            let assigns = |(_, line): &(usize, &str)| {
                let mut statements = line
                    .split('#')
                    .take(1)
                    .flat_map(|it| it.split([';', '&', ')']));
                statements.any(|statement| assigned(statement, &setting.name).is_some())
            };
            let lines: Vec<_> = (1..).zip(text.lines()).filter(assigns).collect();
            let gives = |(_, line): &&(usize, &str)| line.contains(&setting.value);
            let line = lines
                .iter()
                .rfind(gives)
                .or(lines.first().filter(|_| lines.len() == 1));
            let export = line.map(|(number, _)| Export {
                place: format!("{}:{number}", file.display()),
                value: setting.value.clone(),
            });
            setting.exports.extend(export);
        }
    }
}

/// For each variable that bears on MPI, the last line of these files and folders that gives its value.
pub(in crate::probe) fn assigning_lines(
    places: &[String],
    environment: &Environment,
) -> BTreeMap<String, String> {
    let all = places
        .iter()
        .flat_map(|it| files::paths(it).chain([it.into()]));
    let mut lines = BTreeMap::new();
    for file in all {
        for (number, line) in (1..).zip(files::read(&file).unwrap_or_default().lines()) {
            let code = line.split('#').next().unwrap_or_default();
            for (name, value) in environment.iter().filter(|(name, _)| line.contains(*name)) {
                let mut statements = code.split([';', '&']);
                let assigns = statements.any(|it| assigned(it, name).is_some());
                if assigns
                    && value.split(':').any(|it| code.contains(it))
                    && super::bears_on_mpi(name)
                {
                    lines.insert(name.clone(), format!("{}:{number}", file.display()));
                }
            }
        }
    }
    lines
}

/// The files that may have made the environment, in the order in which they take effect.
fn candidates(job: &Job) -> Vec<PathBuf> {
    let inside = |folder: PathBuf| {
        files::names(&folder)
            .into_iter()
            .map(move |name| folder.join(name))
    };
    let mut paths = vec![PathBuf::from("/etc/environment")];
    paths.extend(inside("/etc/profile.d".into()));
    if let Some(home) = job.variable("HOME") {
        paths.extend(START_UP_FILES.iter().map(|name| Path::new(home).join(name)));
    }
    if let Some(prefix) = job.variable("CONDA_PREFIX") {
        paths.extend(inside(Path::new(prefix).join("etc/conda/activate.d")));
    }
    paths.extend(job.folders("_LMFILES_"));
    let request = &job.request;
    let scripts = request
        .calling_script
        .iter()
        .chain(&request.invocation.script);
    paths.extend(scripts.map(|script| job.path(script)));
    paths.retain(|path| path.metadata().is_ok_and(|file| file.len() < 1 << 20));
    paths
}

/// The part of a setting's value that this line gives: all of it, or some entries of a list.
fn contribution(line: &str, setting: &Setting, environment: &Environment) -> Option<String> {
    let assigned = line
        .split('#')
        .next()?
        .split([';', '&'])
        .find_map(|statement| assigned(statement, &setting.name))?;
    let entries = assigned
        .split(':')
        .filter(|entry| !entry.contains(&setting.name));
    let entries: Vec<_> = entries
        .filter_map(|entry| expand(entry, environment))
        .collect();
    let value = entries.join(":");
    let is_held = |entry: &String| setting.value.split(':').any(|held| held == entry);
    let in_list = setting.name.starts_with("LD_") && entries.iter().all(is_held);
    (!value.is_empty() && (value == setting.value || in_list)).then_some(value)
}

/// What a statement assigns to `name`, without its quotes.
fn assigned<'t>(statement: &'t str, name: &str) -> Option<&'t str> {
    let is_gap = |c: char| c.is_whitespace() || "\"'()".contains(c);
    let mut words = statement
        .split(is_gap)
        .filter(|word| !["", ",", "then"].contains(word))
        .peekable();
    let first = *words.peek()?;
    if !VERBS.contains(&first) && !first.contains('=') {
        return None;
    }
    let rest = words.find_map(|word| match word.strip_prefix(name)? {
        "" if first != "export" => Some(""),
        rest => rest.strip_prefix('='),
    })?;
    Some(rest)
        .filter(|rest| !rest.is_empty())
        .or_else(|| words.next())
}

/// An entry with a leading `~` or variable replaced. None if it takes more than that.
fn expand(entry: &str, environment: &Environment) -> Option<String> {
    let (start, rest) = entry.split_at(entry.find('/').unwrap_or(entry.len()));
    let name = start
        .strip_prefix('$')
        .map(|name| name.trim_matches(['{', '}']));
    let start = match name.or((start == "~").then_some("HOME")) {
        Some(name) => environment.get(name)?,
        None => start,
    };
    Some(format!("{start}{rest}")).filter(|entry| !entry.is_empty() && !entry.contains('$'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gives(line: &str, name: &str, value: &str) -> Option<String> {
        let setting = Setting {
            name: name.into(),
            value: value.into(),
            ..Setting::default()
        };
        contribution(line, &setting, &[("HOME".into(), "/h".into())].into())
    }

    #[test]
    fn a_line_counts_only_if_it_gives_the_value() {
        for line in [
            "export UCX_TLS=rc,sm # fast",
            "  export A=1 UCX_TLS=\"rc,sm\"",
            "[ -d /x ] && UCX_TLS='rc,sm'; export UCX_TLS",
            "if true; then export UCX_TLS=rc,sm; fi",
            "setenv UCX_TLS rc,sm",
            "setenv(\"UCX_TLS\", \"rc,sm\")",
        ] {
            assert_eq!(
                gives(line, "UCX_TLS", "rc,sm").as_deref(),
                Some("rc,sm"),
                "{line}"
            );
        }
        for line in [
            "# export UCX_TLS=rc,sm",
            "export UCX_TLS=rc",
            "export MY_UCX_TLS=rc,sm",
            "export UCX_TLS_OLD=rc,sm",
            "echo UCX_TLS=rc,sm",
            "export UCX_TLS=$CHOICE",
        ] {
            assert_eq!(gives(line, "UCX_TLS", "rc,sm"), None, "{line}");
        }
    }

    #[test]
    fn a_line_may_give_part_of_a_search_path() {
        let path = |line| gives(line, "LD_LIBRARY_PATH", "/opt/lib:/h/lib");
        for line in [
            "export LD_LIBRARY_PATH=\"$HOME/lib:$LD_LIBRARY_PATH\"",
            "export LD_LIBRARY_PATH=${LD_LIBRARY_PATH}:~/lib",
            "prepend-path LD_LIBRARY_PATH /h/lib",
        ] {
            assert_eq!(path(line).as_deref(), Some("/h/lib"), "{line}");
        }
        assert_eq!(path("export LD_LIBRARY_PATH=/other:$LD_LIBRARY_PATH"), None);
    }

    #[test]
    fn fuzz() {
        let seeds = ["export LD_A=\"${HOME}/b:$LD_A\"; setenv(\"LD_A\", \"~/b\")"];
        crate::property::check(60, crate::property::mutated(&seeds), |input| {
            let given = gives(&String::from_utf8_lossy(&input), "LD_A", "/a:/h/b");
            let entries = given.iter().flat_map(|given| given.split(':'));
            entries.for_each(|entry| assert!(["/a", "/h/b"].contains(&entry)));
        });
    }
}
