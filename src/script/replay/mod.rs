//! Learns the launches of a script, and their environments, without doing its work.
//!
//! Bash is never given the script. This module walks its syntax tree, and has a bash expand words
//! and run the few commands that `allowed` lists. What any other command would print is a marker,
//! and a branch on its status is followed both ways. A launch that depends on either is not sure.

mod allowed;
mod branch;
mod command;
mod expand;
mod flow;
mod launch;
mod limits;
mod redirect;
mod shell;
mod start;
#[cfg(test)]
pub(super) mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use super::syntax::{Origin, Source, Syntax};
use crate::case::{Environment, Invocation, Limits, Script, ScriptSetting, ranges};
use crate::command::Plan;
use redirect::Streams;
use shell::{Broken, SUBSHELL, Shell};
pub(crate) use start::replay;

/// What a script would launch.
#[derive(Debug, Default)]
pub(crate) struct Replay {
    pub(crate) launches: Vec<Launch>,
    /// Why the script was not followed to its end.
    pub(crate) stopped: Option<String>,
}

/// One launch of a script.
#[derive(Debug)]
pub(crate) struct Launch {
    pub(crate) plan: Plan,
    /// The script's line that makes it, from 1.
    pub(crate) line: usize,
    /// The files to which the script sends its output.
    pub(crate) output_files: Vec<String>,
    /// Why `plan` may not be what the job launched. Then nothing may be tried with it.
    pub(crate) not_replayed: Option<String>,
    replayed_lines: BTreeSet<usize>,
    settings: Vec<ScriptSetting>,
}

impl Replay {
    /// The position of the launch that was seen in the job itself.
    pub(crate) fn find(&self, seen: &Invocation) -> Option<usize> {
        let position = |same: &dyn Fn(&Invocation) -> bool| {
            let mut launches = self.launches.iter();
            launches.position(|launch| same(&launch.plan.invocation))
        };
        // Options and arguments may hold the job's id, or what a step printed.
        position(&|it| it.options == seen.options && it.program == seen.program)
            .or_else(|| position(&|it| it.program == seen.program))
            .or_else(|| position(&|it| it.program.first() == seen.program.first()))
    }

    /// Notes in the script's record what is known of the launch at this position.
    ///
    /// A reason against trials that the record already has is kept.
    pub(crate) fn record(&self, position: Option<usize>, script: &mut Script) {
        let Some(launch) = position.and_then(|at| self.launches.get(at)) else {
            let none = "no line of it starts the launcher itself";
            script
                .not_replayed
                .get_or_insert(self.stopped.clone().unwrap_or(none.into()));
            return;
        };
        let lines = launch.replayed_lines.iter();
        script.replayed_lines = ranges::fold_numbers(lines.filter_map(|&it| it.try_into().ok()));
        script.launch_line = Some(launch.line);
        script.not_replayed = script.not_replayed.take().or(launch.not_replayed.clone());
        script.settings.clone_from(&launch.settings);
    }
}

/// Why something is not known, as a position in [`Interpreter::doubts`].
#[derive(Clone, Copy, PartialEq)]
struct Doubt(usize);

const MARKER: &str = "__unknown_";

impl Doubt {
    /// The text that stands for an unknown value. It is one plain word, and a name in arithmetic.
    fn marker(self) -> String {
        format!("{MARKER}{}__", self.0)
    }

    fn within(text: &str) -> Option<Self> {
        let (_, rest) = text.split_once(MARKER)?;
        Some(Self(rest.split_once('_')?.0.parse().ok()?))
    }

    fn among<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> Option<Self> {
        texts
            .into_iter()
            .find_map(|text| Self::within(text.as_ref()))
    }
}

/// Whether one of these words stands for what a step that was not replayed would have printed.
pub(crate) fn holds_unknown(words: &[String]) -> bool {
    Doubt::among(words).is_some()
}

/// A command's exit status.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Known(i32),
    Unknown(Doubt),
}

const SUCCESS: Status = Status::Known(0);

/// What leaves the commands that follow it out.
enum Jump {
    /// Out of this many loops.
    Break(usize),
    Continue(usize),
    Return(Status),
    Exit(Status),
    /// The replay cannot go on.
    Stop(String),
}

impl From<Broken> for Jump {
    fn from(broken: Broken) -> Self {
        Self::Stop(broken.0)
    }
}

type Step<T = Status> = Result<T, Jump>;

/// The part of a shell's state that bash does not hold for us. A subshell has a copy.
#[derive(Clone)]
struct State {
    last: Status,
    limits: Limits,
    /// Their bodies, which bash never sees.
    functions: BTreeMap<String, (Rc<Source>, Range<usize>)>,
    streams: Streams,
    /// Set once any variable may be wrong.
    doubt: Option<Doubt>,
    folder_doubt: Option<Doubt>,
    replayed_lines: BTreeSet<usize>,
    settings: Vec<ScriptSetting>,
    /// The variables that bear on MPI, as last seen.
    watched: Environment,
}

/// The command at hand.
#[derive(Clone, Default)]
struct Position {
    /// The script's line, or 0 before its first.
    line: usize,
    /// `FILE:LINE`, in a sourced file.
    sourced: Option<String>,
}

struct Interpreter {
    shell: Shell,
    state: State,
    position: Position,
    script_name: String,
    /// Whether the script's shell lacks what bash adds to `sh`.
    plain_sh: bool,
    /// Variables that are passed on as they came, since no shell can name them.
    unnamed: Environment,
    /// The paths of the files that are being sourced.
    sourcing: Vec<String>,
    doubts: Vec<String>,
    /// Why the output that is being captured is incomplete.
    output_doubt: Option<Doubt>,
    /// Code that an environment manager printed for the shell to evaluate.
    hooks: Vec<String>,
    /// Every file that the script's redirections would write.
    written: Vec<PathBuf>,
    launches: Vec<Launch>,
    /// How many texts were stored, and how many branches were followed both ways.
    stored: usize,
    forks: usize,
    depth: usize,
}

impl Interpreter {
    fn move_to(&mut self, syntax: Syntax<'_>) {
        match &syntax.source.origin {
            Origin::Script => {
                self.position = Position {
                    line: syntax.line(),
                    sourced: None,
                };
            }
            Origin::File(name) => self.position.sourced = Some(format!("{name}:{}", syntax.line())),
            Origin::Text => {}
        }
    }

    /// A statement about the command at hand, with its place.
    fn here(&self, statement: &str) -> String {
        match (self.position.line, &self.position.sourced) {
            (0, None) => statement.into(),
            (0, Some(place)) => format!("{place}: {statement}"),
            (line, None) => format!("line {line}: {statement}"),
            (line, Some(place)) => format!("line {line} ({place}): {statement}"),
        }
    }

    fn doubt(&mut self, reason: &str) -> Doubt {
        self.doubts.push(self.here(reason));
        Doubt(self.doubts.len() - 1)
    }

    /// Gives up on the environment of all later launches.
    fn lose(&mut self, doubt: Doubt) -> Status {
        self.state.doubt.get_or_insert(doubt);
        self.output_doubt.get_or_insert(doubt);
        Status::Unknown(doubt)
    }

    fn lose_since(&mut self, reason: &str) -> Status {
        let doubt = self.doubt(reason);
        self.lose(doubt)
    }

    fn mark_replayed(&mut self) {
        let line = Some(self.position.line).filter(|&line| line > 0);
        self.state.replayed_lines.extend(line);
    }

    /// Runs `inner` inside some shell code, as [`Shell::enter`] takes it.
    fn inside<T>(&mut self, code: &str, inner: impl FnOnce(&mut Self) -> Step<T>) -> Step<T> {
        self.shell.enter(code)?;
        let result = inner(self);
        if !matches!(result, Err(Jump::Stop(_))) {
            self.shell.leave()?;
        }
        result
    }

    /// Runs `inner` in the subshell that `code` makes.
    fn apart(&mut self, code: &str, inner: impl FnOnce(&mut Self) -> Step) -> Step {
        let saved = self.state.clone();
        let result = self.inside(code, inner);
        self.state = saved;
        match result {
            Err(Jump::Exit(status) | Jump::Return(status)) => Ok(status),
            Err(Jump::Break(_) | Jump::Continue(_)) => Ok(SUCCESS),
            other => other,
        }
    }

    fn subshell(&mut self, inner: impl FnOnce(&mut Self) -> Step) -> Step {
        self.apart(SUBSHELL, inner)
    }

    /// A path of the script's, from its present folder.
    fn path(&mut self, name: &str) -> Step<PathBuf> {
        let path = PathBuf::from(self.shell.value("PWD")?).join(name);
        Ok(path.components().collect())
    }
}
