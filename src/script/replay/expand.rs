//! Turns a script's words into text that bash may expand: without substitutions, and checked.

use std::ops::Range;

use super::redirect::Sink;
use super::{Doubt, Interpreter, Status, Step};
use crate::script::syntax::Syntax;
use crate::script::words;

/// Some text, or why it is not known.
pub(super) type Text = Result<String, Doubt>;

impl Interpreter {
    /// The text of some nodes as words. A marker stands for any that might run a command.
    pub(super) fn checked_words(&mut self, nodes: &[Syntax<'_>]) -> Step<Vec<String>> {
        let text = self.render_all(nodes)?;
        Ok(match words::split(&text) {
            Some(words) => words.into_iter().map(String::from).collect(),
            None => vec![self.doubt("its words are not understood").marker()],
        })
    }

    /// The text of some nodes, with a space wherever the script has anything between two.
    pub(super) fn render_all(&mut self, nodes: &[Syntax<'_>]) -> Step<String> {
        let (mut text, mut end) = (String::new(), 0);
        for &node in nodes {
            let gap = node.source.text.get(end..node.range().start);
            if !matches!(gap, Some("" | "\\\n")) {
                text.push(' ');
            }
            text += &self.render(node, node.range())?;
            end = node.range().end;
        }
        Ok(text)
    }

    /// Some bytes of a node, with each substitution replaced by its result.
    fn render(&mut self, node: Syntax<'_>, range: Range<usize>) -> Step<String> {
        let source = &node.source.text;
        let (mut text, mut end) = (String::new(), range.start);
        let mut pending = vec![node];
        while let Some(part) = pending.pop() {
            if part.range().start >= range.end || part.range().end <= range.start {
                continue;
            }
            let Some(replacement) = self.replacement(part)? else {
                pending.extend(part.children().into_iter().rev());
                continue;
            };
            // Inside quotes, the parser counts the space before a `$` as part of the expansion.
            let start = part.range().end - part.text().trim_start().len();
            text += source.get(end..start).unwrap_or_default();
            text += &replacement.unwrap_or_else(Doubt::marker);
            end = part.range().end;
        }
        text += source.get(end..range.end).unwrap_or_default();
        // The parser does not always take this for an expansion.
        if text.contains("$$") {
            let doubt = self.doubt("$$ is not what it was in the job");
            text = text.replace("$$", &doubt.marker());
        }
        Ok(text)
    }

    /// What stands for a part of a word, unless bash can expand it as it is.
    fn replacement(&mut self, part: Syntax<'_>) -> Step<Option<Text>> {
        let typed = part.text().trim_start();
        let name = typed.trim_matches(['$', '{', '}']);
        let is_expansion = ["simple_expansion", "expansion"].contains(&part.kind());
        Ok(Some(match part.kind() {
            "command_substitution" => self.substitute(part)?,
            "process_substitution" => Err(self.doubt("a process substitution is not run again")),
            _ if is_expansion && name == "?" => match self.state.last {
                Status::Known(code) => Ok(code.to_string()),
                Status::Unknown(doubt) => Err(doubt),
            },
            _ if is_expansion && ["", "!", "RANDOM", "HOSTNAME", "SECONDS"].contains(&name) => {
                Err(self.doubt(&format!("{typed} is not what it was in the job")))
            }
            _ if is_expansion && name == "0" => Err(self.own_path_doubt()),
            _ if is_expansion && name == "BASH_SOURCE" => self.source_path()?,
            "expansion" if !words::is_name(name) => self.compute(part)?,
            "arithmetic_expansion" => self.compute(part)?,
            _ => return Ok(None),
        }))
    }

    fn own_path_doubt(&mut self) -> Doubt {
        self.doubt("the job ran a copy of the script, whose path is not known")
    }

    fn source_path(&mut self) -> Step<Text> {
        Ok(match self.sourcing.last().cloned() {
            Some(path) => Ok(self.store(&path)?),
            None => Err(self.own_path_doubt()),
        })
    }

    /// An expansion that does more than copy a value, and so might lose a marker or fail.
    fn compute(&mut self, part: Syntax<'_>) -> Step<Text> {
        let mut text = String::new();
        let mut end = part.range().end - part.text().trim_start().len();
        self.depth += 1;
        for child in part.children().into_iter().filter(|it| it.is_code()) {
            if self.depth > super::flow::DEEPEST {
                break;
            }
            text += part
                .source
                .text
                .get(end..child.range().start)
                .unwrap_or_default();
            text += &self.render(child, child.range())?;
            end = child.range().end;
        }
        self.depth -= 1;
        text += part
            .source
            .text
            .get(end..part.range().end)
            .unwrap_or_default();
        if let Some(rest) = text.strip_prefix("${BASH_SOURCE") {
            let rest = rest.trim_start_matches("[0]");
            return Ok(self.source_path()?.and_then(|path| {
                // What follows `:-` is not needed, and is often `$0`.
                let rest = if rest.starts_with(":-") { "}" } else { rest };
                Doubt::within(rest).map_or(Ok(path.replace('}', rest)), Err)
            }));
        } else if text.starts_with("${0") {
            return Ok(Err(self.own_path_doubt()));
        } else if let Some(doubt) = self.doubt_about_names(&text)? {
            return Ok(Err(doubt));
        }
        let works = words::split(&text).is_some_and(|words| words.len() == 1)
            && self.shell.run(&format!("( builtin : {text} )"))?.status == 0;
        Ok(match works {
            true => Ok(text),
            false => Err(self.doubt(&format!("{:.40} cannot be expanded", part.text().trim()))),
        })
    }

    /// Whether some text, or any variable that it names, holds a marker.
    pub(super) fn doubt_about_names(&mut self, text: &str) -> Step<Option<Doubt>> {
        let names = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let names = names.filter(|name| words::is_name(name));
        let mut values: Vec<_> = names.map(|name| format!("\"${{{name}[*]}}\"")).collect();
        let is_argument = |rest: &str| {
            let rest = rest.trim_start_matches(['{', '#']);
            rest.starts_with(|c: char| c.is_ascii_digit() || "@*".contains(c))
        };
        if text.split('$').skip(1).any(is_argument) {
            values.push("\"$*\"".into());
        }
        let values = self.shell.expand(&values.join(" "))?;
        // Arithmetic expands the subscripts in a variable's value, with their substitutions.
        if values.iter().any(|value| may_substitute(value)) {
            return Ok(Some(self.doubt("a value holds a command")));
        }
        Ok(Doubt::within(text).or(Doubt::among(values)))
    }

    fn substitute(&mut self, part: Syntax<'_>) -> Step<Text> {
        let mut body = part.children();
        let position = self.position.clone();
        let (status, output) = self.capture(|this| match body.as_slice() {
            [_, file, _] if file.kind() == "file_redirect" => this.print_input(*file),
            _ => {
                body.retain(|node| node.kind() != "file_redirect");
                this.block(&body)
            }
        })?;
        (self.position, self.state.last) = (position, status);
        Ok(match output {
            Ok(text) => Ok(self.store(text.trim_end_matches('\n'))?),
            Err(doubt) => Err(doubt),
        })
    }

    pub(super) fn store(&mut self, text: &str) -> Step<String> {
        self.stored += 1;
        Ok(self.shell.store(self.stored, text)?)
    }

    /// Runs something in a subshell, and gives its status and what it prints.
    pub(super) fn capture(
        &mut self,
        inner: impl FnOnce(&mut Self) -> Step,
    ) -> Step<(Status, Text)> {
        let outer = self.output_doubt.take();
        // The dot keeps the last line breaks.
        let status = self.apart(
            r#"__md_output=$(eval "$__md_serve"; builtin printf .)"#,
            |this| {
                this.state.streams.output = Sink::Captured;
                inner(this)
            },
        )?;
        let mut text = self.shell.value("__md_output")?;
        text.pop();
        let doubt = std::mem::replace(&mut self.output_doubt, outer);
        Ok((status, doubt.map_or(Ok(text), Err)))
    }

    /// Evaluates a `[[ ... ]]`.
    pub(super) fn test(&mut self, node: Syntax<'_>) -> Step {
        let text = self.render(node, node.range())?;
        if self.plain_sh || !words::is_test(&text) {
            return Ok(Status::Unknown(self.doubt("this test is not understood")));
        }
        Ok(
            match self.doubt_about_names(&text)?.or(self.state.folder_doubt) {
                Some(doubt) => Status::Unknown(doubt),
                None => Status::Known(self.shell.run(&text)?.status),
            },
        )
    }

    /// Evaluates the expression in some bytes of a node. An empty one is true.
    pub(super) fn arithmetic(&mut self, node: Syntax<'_>, range: Range<usize>) -> Step {
        let text = self.render(node, range)?;
        let word = format!("\"{}\"", if text.trim().is_empty() { "1" } else { &text });
        if words::split(&word).is_none_or(|words| words.len() != 1) {
            return Ok(self.lose_since("this arithmetic is not understood"));
        }
        let expression = self.shell.expand(&word)?;
        self.evaluate(&expression)
    }

    /// Does what `let` does.
    pub(super) fn evaluate(&mut self, expressions: &[String]) -> Step {
        let text = expressions.join(",");
        let doubt = match self.doubt_about_names(&text)? {
            None if may_substitute(&text) => Some(self.doubt("a value holds a command")),
            doubt => doubt,
        };
        let Some(doubt) = doubt else {
            let code = format!("builtin let {}", words::quoted(expressions));
            return Ok(Status::Known(self.shell.run(&code)?.status));
        };
        let compared = ["==", "!=", "<=", ">="].iter();
        let text = compared.fold(text, |text, sign| text.replace(sign, " "));
        if text.contains('=') || text.contains("++") || text.contains("--") {
            let names = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            for name in names.filter(|name| words::is_name(name) && Doubt::within(name).is_none()) {
                self.shell.run(&format!("{name}={}", doubt.marker()))?;
            }
        }
        Ok(Status::Unknown(doubt))
    }
}

/// Whether bash might run a command if it took this value for a name or an expression.
pub(super) fn may_substitute(value: &str) -> bool {
    let subscript = value.split_once('[').map_or("", |(_, rest)| rest);
    has_substitution(subscript)
}

pub(super) fn has_substitution(text: &str) -> bool {
    ["$(", "`", "<(", ">("]
        .iter()
        .any(|start| text.contains(start))
}
