//! Tables of options, and the grammars by which commands read them.

use crate::case::LauncherOption;

/// Names, separated by white space.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Names(pub(crate) &'static str);

impl Names {
    pub(crate) fn iter(self) -> impl Iterator<Item = &'static str> {
        self.0.split_whitespace()
    }

    pub(crate) fn has(self, name: &str) -> bool {
        self.iter().any(|known| known == name)
    }
}

/// What an option, or a variable that stands for one, does to a launch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// Nothing that concerns us.
    Plain,
    Ranks,
    RanksPerNode,
    /// Picks nodes without naming them.
    NodeCount,
    Hosts,
    HostFile,
    /// Read only when no other option names hosts.
    DefaultHostFile,
    /// May put ranks on nodes that we cannot name.
    UnknownHosts,
    /// Binds or maps ranks.
    Mapping,
    /// Suits the user's ranks, but not one probe on each node.
    ForRanksOnly,
    Folder,
    /// How the launcher reaches other nodes: by ssh, or through a scheduler.
    Agent,
    /// Names a running job to join.
    Job,
    JobName,
    /// Silences the messages about the queue.
    Quiet,
    /// Takes the programs from a file, or hides them in another way.
    ProgramFile,
    /// Names a file of options or parameters.
    ConfigFile,
    /// Copies the program, or starts it under a debugger, a terminal or a tool.
    Intercepts,
    /// Copies the program to the nodes, where a wrapper in its place might not find it.
    Transfers,
    Container,
    /// Sends or copies the ranks' output elsewhere, or changes its format.
    Output,
    /// Runs, writes, mails or waits for something, which a rerun must not do again.
    SideEffect,
    /// Keeps some of the launcher's environment from the ranks.
    LimitsEnvironment,
    /// Sets the variable with this prefix and the name that follows, from `NAME VALUE` or `NAME=VALUE`.
    Sets(&'static str),
    /// Gives its value to this variable.
    SetsOnly(&'static str),
    /// Sets variables from `NAME=VALUE` items with this separator.
    SetsList(char),
}

/// Options by role, each written as its names without dashes and then its [`Arity`]: `n|ntasks=`.
pub(crate) type Table = &'static [(Role, Names)];

/// How many values an option takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Arity {
    /// No suffix.
    None,
    /// `?`: one, but only in the option's own word.
    Optional,
    /// `=`.
    One,
    /// `==`.
    Two,
    /// `=+`: `NAME VALUE`, or `NAME=VALUE` in one word.
    Assignment,
    /// `!`: versions differ, so a line with this option is not understood.
    Varies,
}

/// One entry of a [`Table`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Known {
    pub(crate) role: Role,
    pub(crate) arity: Arity,
    names: &'static str,
}

impl Known {
    fn new(role: Role, entry: &'static str) -> Self {
        let names = entry.trim_end_matches(['?', '=', '+', '!']);
        let arity = match &entry[names.len()..] {
            "" => Arity::None,
            "?" => Arity::Optional,
            "=" => Arity::One,
            "==" => Arity::Two,
            "=+" => Arity::Assignment,
            _ => Arity::Varies,
        };
        Self { role, arity, names }
    }

    pub(crate) fn takes_value(self) -> bool {
        self.arity == Arity::One
    }

    pub(crate) fn names(self) -> impl Iterator<Item = &'static str> {
        self.names.split('|')
    }
}

/// How a command spells its options. All take `--name=value`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Grammar {
    /// Letters cluster after one dash, as in `-ln2`. After two, any unique prefix of a name will do.
    Getopt,
    /// One dash or two, and any unique prefix of a name.
    Prefixes,
    /// One dash or two, and whole names in either case.
    WholeNames,
    /// One dash or two, and whole names as they are listed.
    ExactNames,
}

/// A command's options, and how it reads them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Syntax {
    pub(crate) grammar: Grammar,
    pub(crate) tables: &'static [Table],
}

/// The options at the start of some words.
pub(crate) struct Parsed<'w> {
    pub(crate) options: Vec<LauncherOption>,
    pub(crate) rest: &'w [String],
}

impl Syntax {
    /// Every option.
    pub(crate) fn all(self) -> impl Iterator<Item = Known> {
        let rows = self.tables.iter().copied().flatten();
        rows.flat_map(|&(role, entries)| entries.iter().map(move |entry| Known::new(role, entry)))
    }

    /// The option with exactly this name.
    pub(crate) fn find(self, key: &str) -> Option<Known> {
        self.all()
            .find(|known| known.names().any(|name| name == key))
    }

    /// The role of a parsed option, if it is known and has the values that it should.
    pub(crate) fn role(self, option: &LauncherOption) -> Option<Role> {
        let known = self.find(option.key())?;
        let fits = match (known.arity, option.values.as_slice()) {
            (Arity::Assignment, [assignment]) => assignment.contains('='),
            (Arity::None | Arity::Optional, [])
            | (Arity::Optional | Arity::One, [_])
            | (Arity::Two | Arity::Assignment, [_, _]) => true,
            _ => false,
        };
        fits.then_some(known.role)
    }

    /// The first option of a role, with its dashes.
    pub(crate) fn spell(self, role: Role) -> Option<String> {
        let name = self
            .all()
            .find(|known| known.role == role)?
            .names()
            .next()?;
        let short = name.len() == 1 || self.grammar == Grammar::WholeNames;
        Some(format!("{}{name}", if short { "-" } else { "--" }))
    }

    /// Reads options up to the first other word. An unknown one is kept, and takes no word with it.
    pub(crate) fn parse(self, mut rest: &[String]) -> Parsed<'_> {
        let mut options = Vec::new();
        while let Some((word, after)) = rest.split_first()
            && word.starts_with('-')
        {
            rest = after;
            let mut found = if self.grammar == Grammar::Getopt && !word.starts_with("--") {
                self.letters(word)
            } else {
                vec![self.long(word)]
            };
            if let Some(last) = found.last_mut() {
                let (values, after) = rest.split_at(self.wanted(last, rest).min(rest.len()));
                last.values.extend_from_slice(values);
                rest = after;
            }
            options.append(&mut found);
            if word == "--" {
                break;
            }
        }
        Parsed { options, rest }
    }

    /// The first option that cannot be read for sure, as typed.
    pub(crate) fn doubt(self, options: &[LauncherOption]) -> Option<String> {
        let doubtful =
            |option: &&LauncherOption| option.name != "--" && self.role(option).is_none();
        options
            .iter()
            .find(doubtful)
            .map(|option| option.words().join(" "))
    }

    /// How many of the following words are an option's values.
    fn wanted(self, option: &LauncherOption, following: &[String]) -> usize {
        let first = option.values.first().or(following.first());
        let count: usize = match self.find(option.key()).map(|known| known.arity) {
            Some(Arity::Assignment) if first.is_some_and(|word| word.contains('=')) => 1,
            Some(Arity::Two | Arity::Assignment) => 2,
            Some(Arity::One) => 1,
            Some(Arity::None | Arity::Optional | Arity::Varies) | None => 0,
        };
        count.saturating_sub(option.values.len())
    }

    fn long(self, word: &str) -> LauncherOption {
        let (name, value) = word
            .split_once('=')
            .map_or((word, None), |(name, value)| (name, Some(value)));
        let typed = name.trim_start_matches('-');
        LauncherOption {
            name: name.into(),
            full_name: Some(self.full_name(typed)).filter(|full| full != typed),
            joiner: value.map(|_| "=".into()),
            values: value.into_iter().map(String::from).collect(),
        }
    }

    /// The name that a typed one stands for.
    fn full_name(self, typed: &str) -> String {
        // To getopt, `--n` is a prefix and not the letter.
        let is_letter = self.grammar == Grammar::Getopt && typed.len() == 1;
        if !is_letter && self.find(typed).is_some() {
            return typed.into();
        }
        let fits = |name: &&str| match self.grammar {
            Grammar::ExactNames => false,
            Grammar::WholeNames => name.eq_ignore_ascii_case(typed),
            Grammar::Getopt | Grammar::Prefixes => {
                typed.len() < name.len() && name.starts_with(typed)
            }
        };
        let mut candidates = self.all().filter_map(|known| known.names().find(fits));
        match (candidates.next(), candidates.next()) {
            (Some(only), None) if !typed.is_empty() => only.into(),
            _ if is_letter => String::new(),
            _ => typed.into(),
        }
    }

    /// The options of a word such as `-lJname`. Only the first keeps the dash.
    fn letters(self, word: &str) -> Vec<LauncherOption> {
        let mut options = Vec::new();
        for (at, letter) in word.char_indices().skip(1) {
            let Some(known) = self.find(&letter.to_string()) else {
                break;
            };
            let (name, value) = (&word[if at == 1 { 0 } else { at }..=at], &word[at + 1..]);
            let mut option = super::option(name, &[]);
            let attached = known.arity != Arity::None && !value.is_empty();
            if attached {
                (option.values, option.joiner) = (vec![value.into()], Some(String::new()));
            }
            options.push(option);
            if attached || value.is_empty() {
                return options;
            }
        }
        // `-label` is not `--label`.
        let full_name = self.find(&word[1..]).map(|_| String::new());
        vec![LauncherOption {
            full_name,
            ..super::option(word, &[])
        }]
    }
}
