//! A runtime's command line, understood.

use super::{Exec, Image};
use crate::case::{ContainerChange, Invocation, LauncherOption};
use crate::command::{self, Role, base_name};

/// The words that run one command in a container.
#[derive(Clone)]
pub(crate) struct Line {
    pub(crate) exec: &'static Exec,
    /// The runtime, and the options before its verb.
    pub(crate) runtime: Vec<String>,
    pub(crate) verb: Option<String>,
    pub(crate) options: Vec<LauncherOption>,
    image: Option<String>,
    /// Empty if the image chooses.
    pub(crate) command: Vec<String>,
}

impl Line {
    /// `None` unless the words start a container, and every option is known.
    pub(crate) fn parse(words: &[String]) -> Option<Self> {
        let (first, mut rest) = words.split_first()?;
        let exec = super::runtime(first)?.exec.as_ref()?;
        let options_of = |words| {
            let parsed = exec.syntax.parse(words);
            exec.syntax
                .doubt(&parsed.options)
                .is_none()
                .then_some(parsed)
        };
        let (mut runtime, mut verb) = (vec![first.clone()], None);
        if !exec.verbs.0.is_empty() {
            let before = options_of(rest)?;
            let (word, after) = before.rest.split_first()?;
            runtime.extend(LauncherOption::line(&before.options));
            (verb, rest) = (Some(exec.verbs.has(word).then(|| word.clone())?), after);
        }
        let mut parsed = options_of(rest)?;
        let mut image = None;
        if !matches!(exec.image, Image::Option(_)) {
            let (word, after) = parsed.rest.split_first()?;
            (image, parsed.rest) = (Some(word.clone()), after);
        }
        let is_end = |option: &LauncherOption| option.name == "--";
        if matches!(exec.image, Image::AmongOptions) && !parsed.options.iter().any(is_end) {
            let more = options_of(parsed.rest)?;
            // The runtime would take a program's option for its own.
            if !more.options.iter().any(is_end) && more.rest.iter().any(|it| it.starts_with('-')) {
                return None;
            }
            parsed.options.extend(more.options);
            parsed.rest = more.rest;
        }
        parsed.options.retain(|option| !is_end(option));
        Some(Self {
            exec,
            runtime,
            verb,
            options: parsed.options,
            image,
            command: parsed.rest.to_vec(),
        })
    }

    /// The container of a launch's first program.
    pub(crate) fn of(invocation: &Invocation) -> Option<Self> {
        let part = command::parts(invocation).into_iter().next()?;
        Self::parse(&invocation.program[part.at..part.end])
    }

    pub(crate) fn words(&self) -> Vec<String> {
        let mut words = self.runtime.clone();
        words.extend(self.verb.clone());
        words.extend(LauncherOption::line(&self.options));
        words.extend(self.image.clone());
        words.extend(matches!(self.exec.image, Image::AmongOptions).then(|| "--".into()));
        words.extend_from_slice(&self.command);
        words
    }

    /// The runtime's name, as the user typed it.
    pub(crate) fn name(&self) -> &str {
        base_name(&self.runtime[0])
    }

    pub(crate) fn image(&self) -> Option<&str> {
        match self.exec.image {
            Image::Option(names) => self.values(names.0).last(),
            Image::Operand | Image::AmongOptions => self.image.as_deref(),
        }
    }

    /// The program that the line names. Under a verb that runs the image's script, it names none.
    pub(crate) fn program(&self) -> Option<&String> {
        let prefixes = command::prefixes_length(&self.command).ok()?;
        self.command.get(prefixes).filter(|_| self.is_direct())
    }

    fn is_direct(&self) -> bool {
        self.verb.as_deref() == self.exec.verbs.iter().next()
    }

    /// How many words at its end are the program's arguments.
    pub(crate) fn arguments(&self) -> usize {
        let prefixes = command::prefixes_length(&self.command).unwrap_or_default();
        self.command.len().saturating_sub(prefixes + 1)
    }

    /// Whether it has an option with one of these names, which are without dashes.
    pub(crate) fn has(&self, names: &'static str) -> bool {
        let mut options = self.options.iter();
        options.any(|option| command::Names(names).has(option.key()))
    }

    /// The values of the options with these names.
    pub(crate) fn values(&self, names: &'static str) -> impl Iterator<Item = &str> {
        let named = move |option: &&LauncherOption| command::Names(names).has(option.key());
        let options = self.options.iter().filter(named);
        options
            .flat_map(|option| &option.values)
            .map(String::as_str)
    }

    pub(crate) fn with_role(&self, role: Role) -> impl Iterator<Item = &LauncherOption> {
        let options = self.options.iter();
        options.filter(move |option| self.exec.syntax.role(option) == Some(role))
    }

    /// The last option that gives a variable a value.
    pub(crate) fn setter(&self, name: &str) -> Option<&LauncherOption> {
        let sets = |option: &&LauncherOption| assigned(option).any(|it| it == name);
        self.with_role(Role::Sets("")).filter(sets).last()
    }

    /// This line without the options of some roles.
    pub(crate) fn without(mut self, roles: &[Role]) -> Self {
        let syntax = self.exec.syntax;
        let stays =
            |option: &LauncherOption| !syntax.role(option).is_some_and(|it| roles.contains(&it));
        LauncherOption::retain(&mut self.options, stays);
        self
    }

    /// This line with `command` in place of all that it would run.
    pub(crate) fn running(mut self, command: Vec<String>) -> Self {
        self.verb = self.exec.verbs.iter().next().map(String::from);
        self.command = command;
        (self.exec.bypass_entrypoint)(&mut self);
        self
    }

    /// This line with other words in place of its program, after the same prefixes.
    pub(crate) fn replacing_program(self, words: Vec<String>) -> Self {
        let prefixes = self
            .program()
            .and(command::prefixes_length(&self.command).ok());
        let command = [&self.command[..prefixes.unwrap_or(0)], &words].concat();
        self.running(command)
    }

    /// This line for a command of our own, which must repeat no side effect.
    pub(crate) fn tidy(self) -> Self {
        let mut line = self.without(&[Role::SideEffect]);
        line.add(&Vec::from_iter(line.exec.tidy.iter().map(String::from)));
        line
    }

    /// Adds options at the end, where they win.
    pub(crate) fn add(&mut self, words: &[String]) {
        for new in self.exec.syntax.parse(words).options {
            if self.exec.syntax.role(&new) == Some(Role::Sets("")) {
                assigned(&new).for_each(|name| self.drop_assignment(name));
            }
            LauncherOption::retain(&mut self.options, |old| old.words() != new.words());
            self.options.push(new);
        }
    }

    /// Removes each `--name`, or the assignment of `--name VARIABLE`.
    pub(crate) fn remove(&mut self, unwanted: &str) {
        if let Some((_, name)) = unwanted.split_once(' ') {
            return self.drop_assignment(name);
        }
        let syntax = self.exec.syntax;
        let entry = syntax.find(unwanted.trim_start_matches('-'));
        LauncherOption::retain(&mut self.options, |it| syntax.find(it.key()) != entry);
    }

    /// Takes a variable out of the options that set it, and leaves the rest of each.
    fn drop_assignment(&mut self, name: &str) {
        let syntax = self.exec.syntax;
        let sets = |option: &LauncherOption| syntax.role(option) == Some(Role::Sets(""));
        for option in self.options.iter_mut().filter(|it| sets(it)) {
            for value in &mut option.values {
                let mut kept = assignments(value);
                kept.retain(|item| item.split('=').next() != Some(name));
                *value = kept.join(",");
            }
        }
        LauncherOption::retain(&mut self.options, |it| !sets(it) || it.values != [""]);
    }

    pub(crate) fn apply(&mut self, change: &ContainerChange) {
        change.remove_args.iter().for_each(|it| self.remove(it));
        self.add(&change.add_args);
        // A prefix can stand before the image's own script only if the line names that.
        if !self.is_direct()
            && !change.prefix().is_empty()
            && let Some(whole) = (self.exec.whole_command)(self, &Default::default())
        {
            *self = self.clone().running(whole);
        }
        if self.program().is_some() {
            self.command.splice(0..0, change.prefix());
        }
    }
}

/// The items of `A=1,2,B=3`, in which a comma starts a new one only before a name and `=`.
fn assignments(value: &str) -> Vec<String> {
    let mut items: Vec<String> = Vec::new();
    for piece in value.split(',') {
        match items.last_mut().filter(|_| !piece.contains('=')) {
            Some(last) => *last = format!("{last},{piece}"),
            None => items.push(piece.into()),
        }
    }
    items
}

/// The variables to which an option gives a value.
fn assigned(option: &LauncherOption) -> impl Iterator<Item = &str> {
    let pieces = option.values.iter().flat_map(|value| value.split(','));
    pieces.filter_map(|piece| Some(piece.split_once('=')?.0))
}
