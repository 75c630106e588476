//! Records a launch, and the lines that made its settings.

use std::path::{Path, PathBuf};

use super::{Doubt, Interpreter, Jump, Launch, Position, Status, Step};
use crate::case::{Environment, LauncherFamily, LauncherOption, ScriptSetting};
use crate::command::{self, Plan, base_name};
use crate::{container, launcher, probe};

const MOST_LAUNCHES: usize = 200;

impl Launch {
    pub(super) fn add_output_files(&mut self, files: &[PathBuf]) {
        for file in files.iter().map(|file| file.to_string_lossy().into_owned()) {
            if Doubt::within(&file).is_none() && !self.output_files.contains(&file) {
                self.output_files.push(file);
            }
        }
    }
}

impl Interpreter {
    /// Records a command if it is a launch.
    pub(super) fn launch(&mut self, assignments: &str, words: &[String]) -> Step<Option<Status>> {
        if !words
            .iter()
            .any(|word| launcher::identify(word, None).is_some())
        {
            return Ok(None);
        }
        let mut environment = self.shell.environment(assignments)?;
        environment.extend(self.unnamed.clone());
        let folder = self.shell.value("PWD")?;
        let mut plan = Plan::new(words, environment, self.state.limits.clone(), folder);
        if plan.invocation.family == LauncherFamily::Singleton || plan.words().len() == 1 {
            return Ok(None);
        } else if self.launches.len() == MOST_LAUNCHES {
            return Err(Jump::Stop(format!(
                "it makes more than {MOST_LAUNCHES} launches"
            )));
        }
        let not_replayed = self.doubt_about(&plan);
        plan.environment
            .retain(|_, value| Doubt::within(value).is_none());
        plan.invocation.script = Some(self.script_name.clone());
        // Its own assignments hold for this command only.
        let state = self.state.clone();
        self.note_changes(plan.environment.clone());
        self.mark_replayed();
        let own = std::mem::replace(&mut self.state, state);
        let mut settings = own.settings;
        settings.retain(|it| plan.environment.contains_key(&it.name) || it.is_limit());
        settings.retain(|it| it.line > 0 || it.sourced.is_some());
        let mut launch = Launch {
            plan,
            line: self.position.line,
            output_files: Vec::new(),
            not_replayed,
            replayed_lines: own.replayed_lines,
            settings,
        };
        if self.state.folder_doubt.is_none() {
            launch.add_output_files(&self.state.streams.files());
        }
        if !launch.plan.invocation.program.is_empty() || launch.plan.not_understood().is_some() {
            self.launches.push(launch);
        }
        let doubt = self.doubt(&format!("`{}` is not run again", base_name(&words[0])));
        Ok(Some(self.skip(doubt)))
    }

    /// Why a launch may not be the job's.
    fn doubt_about(&self, plan: &Plan) -> Option<String> {
        let reason = |doubt: Doubt| self.doubts.get(doubt.0).cloned().unwrap_or_default();
        if let Some(doubt) = self.state.doubt.or(self.state.folder_doubt) {
            return Some(reason(doubt));
        }
        let variables = plan.environment.iter();
        let variables =
            variables.filter(|(name, _)| probe::bears_on_mpi(name) || name.starts_with("LD_"));
        let mut needed: Vec<_> = variables
            .map(|(name, value)| (name.as_str(), value))
            .collect();
        let words = deciding_words(plan);
        needed.extend(words.iter().map(|word| ("the launch line", word)));
        needed.into_iter().find_map(|(what, value)| {
            if let Some(doubt) = Doubt::within(value) {
                return Some(format!("{}, and {what} depends on it", reason(doubt)));
            }
            let name = value.rsplit('=').next().unwrap_or(value);
            let path = Path::new(&plan.folder).join(name);
            let stale = format!("{what} names {name}, which the script writes anew in each job");
            self.written.contains(&path).then(|| self.here(&stale))
        })
    }

    pub(super) fn note_assignment(&mut self, name: &str) -> Step<()> {
        self.mark_replayed();
        if probe::bears_on_mpi(name) {
            self.note_settings()?;
            self.note_repeat(name);
        }
        Ok(())
    }

    /// Notes an assignment also if the variable had that value already.
    fn note_repeat(&mut self, name: &str) {
        let last = self.state.settings.iter().rfind(|it| it.name == name);
        let is_noted = last.is_some_and(|it| self.position.made(it));
        let value = self.state.watched.get(name).cloned();
        if let Some(value) =
            value.filter(|it| !is_noted && !is_list(name) && Doubt::within(it).is_none())
        {
            self.note_setting(name, &value, true);
        }
    }

    /// Gives the command at hand the settings that have changed.
    pub(super) fn note_settings(&mut self) -> Step<()> {
        let variables = self.shell.variables()?;
        self.note_changes(variables);
        Ok(())
    }

    fn note_changes(&mut self, mut now: Environment) {
        now.retain(|name, _| probe::bears_on_mpi(name));
        let before = std::mem::replace(&mut self.state.watched, now.clone());
        for (name, value) in &now {
            let old = before.get(name);
            let is_list = is_list(name);
            let entries = |list| command::path_entries(name, list);
            let is_new = |entry: &&str| old.is_none_or(|old| entries(old).all(|it| it != *entry));
            let given = match is_list {
                true => entries(value).filter(is_new).collect::<Vec<_>>().join(":"),
                false => value.clone(),
            };
            if old != Some(value)
                && Doubt::within(&given).is_none()
                && !(is_list && given.is_empty())
            {
                self.note_setting(name, &given, old.is_some());
            }
        }
    }

    pub(super) fn note_setting(&mut self, name: &str, value: &str, replaces: bool) {
        let Self {
            state, position, ..
        } = self;
        state
            .settings
            .retain(|it| it.name != name || !position.made(it));
        state.settings.push(ScriptSetting {
            name: name.into(),
            value: value.into(),
            line: position.line,
            sourced: position.sourced.clone(),
            replaces,
        });
    }
}

impl Position {
    fn made(&self, setting: &ScriptSetting) -> bool {
        setting.line == self.line && setting.sourced == self.sourced
    }
}

fn is_list(name: &str) -> bool {
    name.ends_with("PATH") || name == "LD_PRELOAD"
}

/// The words of a launch that decide how MPI starts. A compiled program's arguments do not.
fn deciding_words(plan: &Plan) -> Vec<String> {
    let invocation = &plan.invocation;
    let parts = command::parts(invocation);
    let runs_another = |part: &command::Part| {
        let program = &invocation.program[part.at];
        command::is_python(program)
            || container::is_runtime(program)
            || base_name(program).ends_with("sh")
    };
    if parts.is_empty() || parts.iter().any(runs_another) {
        return plan.words();
    }
    let is_argument = |at: &usize| {
        parts
            .iter()
            .any(|part| (part.at + 1..part.end).contains(at))
    };
    let program = invocation.program.iter().enumerate();
    let mut words = invocation.prefix.clone();
    words.push(invocation.launcher.clone());
    words.extend(LauncherOption::line(&invocation.options));
    words.extend(
        program
            .filter(|(at, _)| !is_argument(at))
            .map(|(_, word)| word.clone()),
    );
    words
}
