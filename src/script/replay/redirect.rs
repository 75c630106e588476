//! Redirections. Input is read, and of output it is only noted where it would go.

use std::path::{Path, PathBuf};

use super::expand::Text;
use super::{Doubt, Interpreter, SUCCESS, Step};
use crate::command::read_text;
use crate::script::syntax::{Stage, Syntax};

/// The most bytes that are read of a file or of a command's output.
pub(super) const LONGEST_TEXT: usize = 1 << 20;

/// Where a stream goes.
#[derive(Clone, Default, PartialEq)]
pub(super) enum Sink {
    /// To the job's own output, or nowhere.
    #[default]
    Elsewhere,
    /// To a substitution or a pipe.
    Captured,
    File(PathBuf),
}

#[derive(Clone, Default)]
pub(super) struct Streams {
    pub(super) output: Sink,
    errors: Sink,
    pub(super) input_doubt: Option<Doubt>,
}

impl Sink {
    fn file(&self) -> Option<PathBuf> {
        match self {
            Self::File(path) => Some(path.clone()),
            _ => None,
        }
    }
}

impl Streams {
    pub(super) fn output_file(&self) -> Option<PathBuf> {
        self.output.file()
    }

    pub(super) fn files(&self) -> Vec<PathBuf> {
        self.output
            .file()
            .into_iter()
            .chain(self.errors.file())
            .collect()
    }
}

impl Interpreter {
    /// Runs a command with its redirections.
    pub(super) fn stage(&mut self, stage: &Stage<'_>) -> Step {
        stage.command.inspect(|&command| self.move_to(command));
        let saved = self.state.streams.clone();
        let (mut input, mut extra) = (None, Vec::new());
        for &redirection in &stage.redirections {
            input = self.redirect(redirection, &mut extra)?.or(input);
        }
        let run = |this: &mut Self| match stage.command {
            Some(command) => this.execute(command, &extra),
            None => Ok(SUCCESS),
        };
        let result = match input {
            Some(input) => self.with_input(input, run),
            None => run(self),
        };
        // A bare `exec` changes the streams for good.
        let lasts = stage
            .command
            .is_some_and(|command| command.text() == "exec");
        if !stage.redirections.is_empty() && !lasts {
            self.state.streams = saved;
        }
        result
    }

    /// Notes a redirection of output, or gives the text of one of input.
    ///
    /// The parser takes the arguments that follow a redirection for part of it: they go to `extra`.
    fn redirect<'s>(
        &mut self,
        node: Syntax<'s>,
        extra: &mut Vec<Syntax<'s>>,
    ) -> Step<Option<Text>> {
        let children = node.children();
        let operator = children
            .iter()
            .find(|it| !it.is_code())
            .map_or("", |it| it.kind());
        let descriptor = node.field("descriptor").map(Syntax::text);
        if node.kind() == "heredoc_redirect" {
            extra.extend(node.fields("argument"));
            return Ok(Some(Err(self.doubt("a here-document is not replayed"))));
        } else if node.kind() == "herestring_redirect" {
            let word = self
                .checked_words(&children[children.len() - 1..])?
                .concat();
            self.shell.run(&format!("__md_input={word}"))?;
            let text = self.shell.value("__md_input")? + "\n";
            return Ok(Some(Doubt::within(&text).map_or(Ok(text), Err)));
        }
        let mut words = node.fields("destination");
        let touching = words
            .chunk_by(|a, b| a.range().end == b.range().start)
            .next();
        let length = touching
            .filter(|_| !operator.ends_with('-'))
            .map_or(0, <[_]>::len);
        extra.extend(words.split_off(length));
        let word = self.checked_words(&words)?.join(" ");
        let target = self.shell.expand(&word)?.join(" ");
        let path = self.path(&target)?;
        if operator.starts_with('<') {
            let text = match Doubt::within(&target).or(self.state.folder_doubt) {
                None if operator == "<" && descriptor.is_none() => self.read_input(&path),
                None => Err(self.doubt("this input is not replayed")),
                Some(doubt) => Err(doubt),
            };
            return Ok(Some(text));
        }
        let streams = &mut self.state.streams;
        let sink = match (operator, target.as_str()) {
            (">&", "1") | (_, "/dev/stdout") => streams.output.clone(),
            (">&", "2") | (_, "/dev/stderr") => streams.errors.clone(),
            (">&" | ">&-", number) if number.chars().all(|c| c.is_ascii_digit()) => Sink::Elsewhere,
            _ if target == "/dev/null" => Sink::Elsewhere,
            _ => Sink::File(path),
        };
        self.written.extend(sink.file());
        let both = operator.starts_with('&') || (operator == ">&" && target.parse::<u8>().is_err());
        if both || descriptor == Some("2") {
            streams.errors = sink.clone();
        }
        if matches!(descriptor, None | Some("1")) {
            streams.output = sink;
        }
        Ok(None)
    }

    fn read_input(&mut self, path: &Path) -> Text {
        let is_small = path
            .metadata()
            .is_ok_and(|file| file.len() <= LONGEST_TEXT as u64);
        match is_small.then(|| read_text(path)) {
            Some(Ok(text)) => Ok(text),
            _ if path == Path::new("/dev/null") => Ok(String::new()),
            _ => Err(self.doubt(&format!("{} cannot be read", path.display()))),
        }
    }

    pub(super) fn with_input(
        &mut self,
        input: Text,
        inner: impl FnOnce(&mut Self) -> Step,
    ) -> Step {
        let doubt = input.as_ref().err().copied();
        let outer = std::mem::replace(&mut self.state.streams.input_doubt, doubt);
        let text = self.store(&input.unwrap_or_default())?;
        let result = self.inside(
            &format!(r#"eval "$__md_serve" < <(builtin printf %s "{text}")"#),
            inner,
        );
        self.state.streams.input_doubt = outer;
        result
    }

    /// Does what `$(<FILE)` does.
    pub(super) fn print_input(&mut self, redirection: Syntax<'_>) -> Step {
        match self.redirect(redirection, &mut Vec::new())? {
            Some(Ok(text)) => self.command("", &["printf".into(), "%s".into(), text], false),
            Some(Err(doubt)) => Ok(self.skip(doubt)),
            None => Ok(SUCCESS),
        }
    }
}
