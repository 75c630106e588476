//! Makes a fix in a script's text. Nothing is edited that cannot be edited for sure.

use std::ops::Range;

use super::first_environment;
use super::syntax::{Origin, Source, Syntax};
use super::words::literal;
use crate::case::{Case, Change, Environment, LauncherOption, Resource, Script, ScriptSetting};
use crate::command::{self, Names, Plan, base_name};
use crate::container;

/// A fix as a unified diff of the job's script.
pub(crate) fn diff(case: &Case, change: &Change) -> Option<String> {
    let job = case.batch.as_ref()?;
    let script = job.script.as_ref()?;
    let mut environment = first_environment(job, &Environment::new(), &Environment::new());
    environment.retain(|name, _| !script.text.contains(name));
    environment.extend(
        case.launcher_node()
            .map(|node| node.environment.clone())
            .unwrap_or_default(),
    );
    let before = Plan {
        invocation: case.invocation.clone()?,
        environment,
        folder: job.folder.clone(),
        ..Plan::default()
    };
    let mut fixed = fixed_text(script, &before, &before.changed(change), change)?;
    if script.text.contains("\r\n") {
        fixed = fixed.replace('\n', "\r\n");
    }
    if script.text.starts_with('\u{feff}') {
        fixed.insert(0, '\u{feff}');
    }
    // `patch` can do without one line of context, as it must where that holds a masked secret.
    let lines = similar::TextDiff::from_lines(&script.text, &fixed);
    let mut diff = lines.unified_diff();
    Some(
        diff.context_radius(1)
            .header(script.name(), script.name())
            .to_string(),
    )
}

/// The script with a change that turns the launch `before` into `after`.
pub(super) fn fixed_text(
    script: &Script,
    before: &Plan,
    after: &Plan,
    change: &Change,
) -> Option<String> {
    let source = Source::parse(&script.text, Origin::Script)?;
    let commands = simple_commands(source.root(), script.launch_line?);
    let starts = |command: &&Syntax<'_>| launcher_position(&words(**command), before).is_some();
    let launch = match (
        commands
            .iter()
            .filter(starts)
            .collect::<Vec<_>>()
            .as_slice(),
        &commands[..],
    ) {
        ([only], _) => **only,
        ([], [only]) => *only,
        _ => return None,
    };
    let mut editor = Editor {
        script,
        launch,
        is_direct: starts(&&launch),
        replacements: Vec::new(),
        additions: Vec::new(),
    };
    for (name, part) in by_variable(change, before, after) {
        editor.change_variable(&name, &part)?;
    }
    for (&resource, value) in &change.limits {
        let limits = [(resource, value.clone())].into();
        editor.change_limit(
            resource,
            &Change {
                limits,
                ..Change::default()
            },
        )?;
    }
    editor
        .additions
        .extend(change.umask.map(|mask| format!("umask {mask:03o}")));
    if before.words() != after.words() {
        editor.change_launch(before, after)?;
    }
    editor.finish()
}

/// What happens to each variable, also to those that an option had set.
fn by_variable(change: &Change, before: &Plan, after: &Plan) -> Vec<(String, Change)> {
    let all = before.environment.keys().chain(after.environment.keys());
    let differing =
        all.filter(|name| before.environment.get(*name) != after.environment.get(*name));
    let mut names: Vec<_> = change.variables().chain(differing).cloned().collect();
    names.sort();
    names.dedup();
    let part = |name: String| {
        let own = |table: &Environment| -> Environment {
            let entry = table.get(&name).map(|value| (name.clone(), value.clone()));
            entry.into_iter().collect()
        };
        let mut part = Change {
            set: own(&change.set),
            unset: change
                .unset
                .iter()
                .filter(|it| **it == name)
                .cloned()
                .collect(),
            prepend_path: own(&change.prepend_path),
            remove_path: own(&change.remove_path),
            ..Change::default()
        };
        if part.is_empty() {
            part.set = own(&after.environment);
            part.unset.extend(part.set.is_empty().then(|| name.clone()));
        }
        (name, part)
    };
    names.into_iter().map(part).collect()
}

/// One word of a command.
pub(super) struct Word<'s> {
    pub(super) range: Range<usize>,
    pub(super) text: &'s str,
}

impl Word<'_> {
    /// Whether it may expand to `wanted`, by the plain text at its start.
    fn may_be(&self, wanted: &str) -> bool {
        match literal(self.text) {
            Some(word) => word == wanted,
            None => wanted.starts_with(self.plain_start()),
        }
    }

    /// Whether it expands to `wanted` and to no other word: a variable alone may hold several.
    pub(super) fn is_just(&self, wanted: &str) -> bool {
        let last_part = self.text.rsplit_once('/').and_then(|(_, end)| literal(end));
        let is_quoted =
            self.text.starts_with('"') && self.text.ends_with('"') && !self.text.contains('@');
        let is_one = literal(self.text).is_some() || is_quoted;
        self.may_be(wanted) && (is_one || last_part.is_some_and(|it| it == base_name(wanted)))
    }

    fn plain_start(&self) -> &str {
        let text = self.text.trim_start_matches('"');
        text.split(['$', '"', '\'', '`', '~', '*', '?'])
            .next()
            .unwrap_or_default()
    }

    fn assigns(&self, name: &str) -> bool {
        super::words::assigned(self.text) == Some(name)
    }
}

/// The simple commands that start on a line, but for those in substitutions.
fn simple_commands(root: Syntax<'_>, line: usize) -> Vec<Syntax<'_>> {
    const KINDS: Names = Names("command declaration_command variable_assignment");
    let (mut pending, mut found) = (vec![root], Vec::new());
    while let Some(node) = pending.pop() {
        if !KINDS.has(node.kind()) {
            pending.extend(node.children().into_iter().filter(|it| it.line() <= line));
        } else if node.line() == line && !node.has_error() {
            found.push(node);
        }
    }
    found
}

fn words(command: Syntax<'_>) -> Vec<Word<'_>> {
    let parts = match command.kind() {
        // Several on a line are one node, and none of them can be replaced alone.
        "variable_assignment"
            if super::words::split(command.text()).is_none_or(|it| it.len() > 1) =>
        {
            Vec::new()
        }
        "variable_assignment" => vec![command],
        _ => command.children(),
    };
    let touching = parts.chunk_by(|a, b| a.range().end == b.range().start);
    let word = |parts: &[Syntax<'_>]| {
        let range = parts.first()?.range().start..parts.last()?.range().end;
        let text = command.source.text.get(range.clone())?;
        Some(Word { range, text })
    };
    touching.filter_map(word).collect()
}

/// The word that names the launcher, or the variable that holds it.
fn launcher_position(words: &[Word<'_>], plan: &Plan) -> Option<usize> {
    let invocation = &plan.invocation;
    let named =
        |word: &Word<'_>| base_name(word.text.trim_matches('"')) == base_name(&invocation.launcher);
    words.iter().position(named).or_else(|| {
        let is_command =
            |word: &Word<'_>| word.text != "time" && super::words::assigned(word.text).is_none();
        let at = words.iter().position(is_command)?;
        // The variable may hold options too, but the program must follow it.
        let holds_it =
            words[at].plain_start().is_empty() && words.len() - at > invocation.program.len();
        (holds_it && invocation.prefix.is_empty()).then_some(at)
    })
}

struct Editor<'s> {
    script: &'s Script,
    launch: Syntax<'s>,
    /// Whether that command is the launcher's, and not a `source` or an `eval` that leads to it.
    is_direct: bool,
    replacements: Vec<(Range<usize>, String)>,
    /// Commands to put before the launch.
    additions: Vec<String>,
}

impl<'s> Editor<'s> {
    fn text(&self) -> &'s str {
        &self.launch.source.text
    }

    fn change_variable(&mut self, name: &str, change: &Change) -> Option<()> {
        let is_whole = change.prepend_path.is_empty() && change.remove_path.is_empty();
        let on_launch = words(self.launch);
        let own = on_launch.iter().position(|word| word.assigns(name));
        // Any later one is an option's value, or an argument.
        if let Some(at) =
            own.filter(|&at| !on_launch[..at].iter().any(|it| it.text.starts_with('-')))
        {
            is_whole.then_some(())?;
            match change.set.get(name) {
                Some(value) => self.assign(&on_launch[at], name, value),
                None => {
                    self.remove(&on_launch, at..at + 1);
                    let earlier = self.script.settings.iter().filter(|it| it.name == name);
                    if earlier.into_iter().any(|it| it.replaces) {
                        self.additions.push(command::describe(change));
                    }
                }
            }
            return Some(());
        }
        let setting = self.script.setting(name, None);
        if setting.is_some_and(|it| self.edit_in_place(it, change).is_some()) {
            return Some(());
        }
        self.additions.push(command::describe(change));
        // The addition must come after the setting, which may be in the launch's own list.
        let statement = self.statement();
        let leads = statement.range().start == self.launch.range().start && self.is_direct;
        (leads || setting.is_none_or(|it| it.line < statement.line())).then_some(())
    }

    /// Changes the one assignment that makes a setting.
    fn edit_in_place(&mut self, setting: &ScriptSetting, change: &Change) -> Option<()> {
        let name = setting.name.as_str();
        let command = self.only_command(setting)?;
        let words = words(command);
        let word = words.iter().find(|word| word.assigns(name))?;
        let mentions = |text: &str| text.matches(name).count();
        let code = self
            .text()
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'));
        let is_alone = code.map(mentions).sum::<usize>() == mentions(word.text);
        (command.kind() != "command" && change.prepend_path.is_empty()).then_some(())?;
        if let Some(value) = change.set.get(name) {
            change
                .remove_path
                .is_empty()
                .then(|| self.assign(word, name, value))
        } else if words.len() > 2 || !is_alone {
            None
        } else if let Some(removed) = change.remove_path.get(name) {
            let mut wanted: Vec<_> = removed.split(':').collect();
            let mut given: Vec<_> = setting.value.split(':').collect();
            wanted.sort_unstable();
            given.sort_unstable();
            let only_adds = !setting.replaces || mentions(word.text) > 1;
            (wanted == given && only_adds).then(|| self.delete(command))?
        } else {
            let deleted = (!setting.replaces).then(|| self.delete(command)).flatten();
            if deleted.is_none() {
                self.replace(command.range(), command::describe(change));
            }
            Some(())
        }
    }

    /// The command that makes a setting, if no later one may make it again unseen.
    fn only_command(&self, setting: &ScriptSetting) -> Option<Syntax<'s>> {
        const HIDING: Names = Names("module ml source . conda mamba micromamba spack eval");
        let mut commands = simple_commands(self.launch.source.root(), setting.line);
        commands.retain(|command| words(*command).iter().any(|it| it.assigns(&setting.name)));
        let [command] = commands[..] else {
            return None;
        };
        let (text, end) = (self.text(), command.range().end);
        let between = text
            .get(end..self.launch.range().start)
            .unwrap_or(&text[end..]);
        let code = between
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'));
        let mut words = code.flat_map(|line| line.split([' ', '\t', ';']));
        (setting.sourced.is_none() && !words.any(|word| HIDING.has(word))).then_some(command)
    }

    fn change_limit(&mut self, resource: Resource, change: &Change) -> Option<()> {
        let Some(setting) = self.script.limit(resource) else {
            self.additions.push(command::describe(change));
            return Some(());
        };
        // That line may lower the hard limit too, and then no later one can raise it.
        let commands = simple_commands(self.launch.source.root(), setting.line);
        let is_it = |command: &&Syntax<'_>| {
            let words = words(**command);
            let values = words.iter().filter(|word| !word.text.starts_with('-'));
            values.count() == 2
                && words[0].text == "ulimit"
                && words
                    .iter()
                    .any(|it| it.text.starts_with('-') && it.text.contains(resource.ulimit().0))
        };
        let command = commands
            .iter()
            .find(is_it)
            .filter(|_| setting.sourced.is_none())?;
        self.replace(command.range(), command::describe(change));
        Some(())
    }

    fn change_launch(&mut self, before: &Plan, after: &Plan) -> Option<()> {
        let words = words(self.launch);
        let at = launcher_position(&words, before)?;
        let (old, new) = (&before.invocation, &after.invocation);
        let lacking = |these: &[LauncherOption], those: &[LauncherOption]| -> Vec<_> {
            let all = these.iter().map(LauncherOption::words);
            all.filter(|option| those.iter().all(|it| it.words() != *option))
                .collect()
        };
        let find = |wanted: &[String]| {
            let fits = |run: &[Word<'_>]| {
                !run[0].plain_start().is_empty()
                    && run.iter().zip(wanted).all(|(word, it)| word.may_be(it))
            };
            let start = at + 1 + words[at + 1..].windows(wanted.len()).position(fits)?;
            Some(start..start + wanted.len())
        };
        for option in lacking(&old.options, &new.options) {
            self.remove(&words, find(&option)?);
        }
        if old.launcher != new.launcher {
            let is_named = base_name(words[at].text.trim_matches('"')) == base_name(&old.launcher);
            (is_named && old.verb.is_none()).then_some(())?;
            self.replace(
                words[at].range.clone(),
                command::quote(&new.launcher).into(),
            );
        }
        let added = lacking(&new.options, &old.options).concat();
        if !added.is_empty() {
            let end = words.get(at + old.verb.iter().len())?.range.end;
            self.replace(end..end, format!(" {}", command::join(&added)));
        }
        let (old_program, new_program) = (old.program.first()?, new.program.first()?);
        if container::is_runtime(old_program) && old_program == new_program {
            let edits =
                super::container::replacements(&words[at + 1..], &old.program, &new.program)?;
            self.replacements.extend(edits);
            return (old.prefix == new.prefix).then_some(());
        }
        if old_program != new_program {
            let is_program =
                |word: &&Word<'_>| base_name(word.text.trim_matches('"')) == base_name(old_program);
            let word = words[at + 1..].iter().find(is_program)?;
            self.replace(word.range.clone(), command::quote(new_program).into());
        }
        (old.program[1..] == new.program[1..] && old.prefix == new.prefix).then_some(())
    }

    fn assign(&mut self, word: &Word<'_>, name: &str, value: &str) {
        self.replace(
            word.range.clone(),
            format!("{name}={}", command::quote(value)),
        );
    }

    fn replace(&mut self, range: Range<usize>, text: String) {
        self.replacements.push((range, text));
    }

    /// Removes some words with the space that follows them.
    fn remove(&mut self, words: &[Word<'_>], run: Range<usize>) {
        let end = words
            .get(run.end)
            .map_or(words[run.end - 1].range.end, |next| next.range.start);
        self.replace(words[run.start].range.start..end, String::new());
    }

    /// Removes the line of a command. Inside a block that might leave the block empty.
    fn delete(&mut self, command: Syntax<'_>) -> Option<()> {
        let (text, range) = (self.text(), command.range());
        let start = line_start(text, range.start);
        let end = range.end + text[range.end..].find('\n')? + 1;
        let rest = text[range.end..end].trim();
        let is_alone = text[start..range.start].trim().is_empty()
            && (rest.is_empty() || rest.starts_with('#'));
        (is_alone && command.parent()?.kind() == "program")
            .then(|| self.replace(start..end, String::new()))
    }

    /// The whole list or pipeline that holds the launch.
    fn statement(&self) -> Syntax<'s> {
        const JOINED: Names =
            Names("list pipeline redirected_statement negated_command heredoc_redirect");
        let outward = std::iter::successors(Some(self.launch), |it| {
            it.parent().filter(|it| JOINED.has(it.kind()))
        });
        outward.last().unwrap_or(self.launch)
    }

    fn finish(mut self) -> Option<String> {
        let (original, at) = (self.text(), self.statement().range().start);
        let indent = &original[line_start(original, at)..at];
        let separator = match indent.trim().is_empty() {
            true => format!("\n{indent}"),
            false => "; ".into(),
        };
        let added = self
            .additions
            .iter()
            .map(|command| format!("{command}{separator}"));
        self.replacements.push((at..at, added.collect()));
        self.replacements
            .sort_by_key(|(range, _)| (range.start, range.end));
        let (mut text, mut end) = (String::new(), 0);
        for (range, replacement) in &self.replacements {
            // Two edits of the same bytes give nothing.
            text += original.get(end..range.start)?;
            text += replacement;
            end = range.end;
        }
        text += &original[end..];
        // The parser was given one more line break.
        (text != original).then(|| text[..text.len() - 1].into())
    }
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}
