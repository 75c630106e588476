//! Decides what becomes of one simple command.

use std::path::Path;
use std::rc::Rc;

use super::allowed::{self, DECLARATIONS, Manager, QUERIES, SETTERS, SUCCEEDING, TESTERS};
use super::expand::{has_substitution, may_substitute};
use super::redirect::{LONGEST_TEXT, Sink};
use super::{Doubt, Interpreter, Jump, SUCCESS, Status, Step};
use crate::command::{base_name, read_text};
use crate::script::syntax::{Origin, Source, Syntax};
use crate::script::words::{self, quoted};

impl Interpreter {
    pub(super) fn simple_command(&mut self, node: Syntax<'_>, extra: &[Syntax<'_>]) -> Step {
        // The parser takes `time` for a command, and a subshell after it for its argument.
        if let Some(timed) = node
            .children()
            .pop()
            .filter(|last| last.kind() == "subshell")
        {
            return self.execute(timed, &[]);
        }
        let mut parts = match node.kind() {
            "command" => node.children(),
            _ => vec![node],
        };
        parts.retain(|part| !part.kind().ends_with("_redirect") && part.kind() != "comment");
        parts.extend(extra);
        let before = self.stored + self.doubts.len();
        let text = self.render_all(&parts)?;
        let substituted = self.stored + self.doubts.len() > before;
        let Some(typed) = words::split(&text) else {
            return Ok(self.lose_since("its words are not understood"));
        };
        let typed = match typed.as_slice() {
            ["time", "-p" | "{", rest @ ..] | ["time", rest @ ..] => rest,
            all => all,
        };
        let count = typed.iter().map_while(|word| words::assigned(word)).count();
        let (assignments, rest) = typed.split_at(count);
        match rest {
            [] => {
                for assignment in assignments {
                    self.shell.run(assignment)?;
                    self.note_assignment(words::assigned(assignment).unwrap_or_default())?;
                }
                Ok(if substituted {
                    self.state.last
                } else {
                    SUCCESS
                })
            }
            [builtin, arguments @ ..] if DECLARATIONS.has(builtin) => {
                self.declare(builtin, arguments)
            }
            _ => {
                let words = self.shell.expand(&rest.join(" "))?;
                self.command(&assignments.join(" "), &words, true)
            }
        }
    }

    fn declare(&mut self, builtin: &str, arguments: &[&str]) -> Step {
        // With an option such as -a, a quoted value is parsed once more.
        if arguments.iter().any(|word| word.starts_with('-')) {
            let text = arguments.join(" ").replace("$((", "");
            let names = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let mut texts = vec![text.clone()];
            for name in names.filter(|name| words::is_name(name)) {
                texts.push(self.shell.value(name)?);
            }
            if texts.iter().any(|text| has_substitution(text)) {
                return Ok(self.lose_since("a value holds a command"));
            }
        }
        let mut code = builtin.to_owned();
        for &argument in arguments {
            if words::assigned(argument).is_some() {
                code = format!("{code} {argument}");
                continue;
            }
            let words = self.shell.expand(argument)?;
            let names = words.iter().filter_map(|word| word.split('=').next());
            if let Some(doubt) = Doubt::among(names) {
                return Ok(self.lose(doubt));
            } else if words.iter().any(|word| has_substitution(word)) {
                return Ok(self.lose_since("a value holds a command"));
            }
            code = format!("{code} {}", quoted(&words));
        }
        let status = self.change(&format!("{code} >/dev/null"))?;
        for name in arguments.iter().filter_map(|word| words::assigned(word)) {
            self.note_assignment(name)?;
        }
        Ok(status)
    }

    /// Runs code that changes variables.
    fn change(&mut self, code: &str) -> Step {
        let status = self.shell.run(code)?.status;
        self.mark_replayed();
        self.note_settings()?;
        Ok(Status::Known(status))
    }

    /// Handles a command whose words are expanded. `assignments` are the checked ones before it.
    pub(super) fn command(&mut self, assignments: &str, words: &[String], functions: bool) -> Step {
        let Some((name, arguments)) = words.split_first() else {
            return Ok(SUCCESS);
        };
        if let Some((source, body)) = self
            .state
            .functions
            .get(name)
            .cloned()
            .filter(|_| functions)
        {
            let body = source.at(body);
            return self.call(assignments, arguments, |this| this.block(body.as_slice()));
        }
        let first = arguments.first().map_or("", String::as_str);
        let given = || match Doubt::within(first) {
            Some(doubt) => Some(Status::Unknown(doubt)),
            None => first.parse().ok().map(Status::Known),
        };
        match name.as_str() {
            "exit" => Err(Jump::Exit(given().unwrap_or(self.state.last))),
            "return" => Err(Jump::Return(given().unwrap_or(self.state.last))),
            "break" => Err(Jump::Break(first.parse().unwrap_or(1))),
            "continue" => Err(Jump::Continue(first.parse().unwrap_or(1))),
            "command" if first == "-v" => self.query(assignments, words),
            "command" | "builtin" => self.command(assignments, arguments, false),
            "exec" if arguments.is_empty() => Ok(SUCCESS),
            "exec" => Err(Jump::Exit(self.command(assignments, arguments, false)?)),
            "source" if self.plain_sh => Ok(self.lose_since("this sh has no `source`")),
            "source" | "." => self.source(arguments),
            "eval" => self.eval(&arguments.join(" ")),
            "if" | "for" | "while" | "until" | "case" | "then" | "do" | "{" | "[[" => {
                Ok(self.lose_since("its syntax is not understood"))
            }
            "let" => self.evaluate(arguments),
            "cd" | "pushd" | "popd" => self.change_folder(words),
            "ulimit" => self.ulimit(arguments),
            "set" => self.set(arguments),
            "shopt" if arguments.iter().skip(1).all(|it| it.ends_with("glob")) => {
                self.change(&format!("builtin {} >/dev/null", quoted(words)))
            }
            "shopt" => Ok(SUCCESS),
            "printf" if !first.starts_with("-v") => self.query(assignments, words),
            _ if QUERIES.has(name) => self.query(assignments, words),
            _ if SETTERS.has(name) || DECLARATIONS.has(name) => {
                self.set_variables(assignments, words)
            }
            _ => self.program(assignments, words, functions),
        }
    }

    /// Handles a command that is no builtin, and no function of the script's.
    fn program(&mut self, assignments: &str, words: &[String], functions: bool) -> Step {
        let name = base_name(&words[0]);
        // A manager changes the shell through a function. A program with its name is the user's.
        let is_meant = |manager: &Manager| *manager == Manager::Prints || !words[0].contains('/');
        if let Some(manager) = allowed::manager(words).filter(is_meant) {
            return self.manage(assignments, words, manager);
        } else if let Some(reader) = allowed::reader(words) {
            return self.read_only(assignments, &reader);
        } else if let Some(status) = self.launch(assignments, words)? {
            return Ok(status);
        }
        // One that a set-up file defined may do anything, so it is followed as the script's are.
        let ask = format!(
            "__md_send \"$(builtin declare -f -- {})\"",
            quoted(&words[..1])
        );
        let definition = self.shell.run(&ask)?.fields.concat();
        if functions && !definition.is_empty() {
            self.interpret(Source::parse(&definition, Origin::Text))?;
            if self.state.functions.contains_key(&words[0]) {
                return self.command(assignments, words, true);
            }
        }
        for file in words[1..]
            .iter()
            .filter(|word| name == "tee" && !word.starts_with('-'))
        {
            let path = self.path(file)?;
            self.written.push(path);
        }
        let doubt = Doubt::within(name)
            .unwrap_or_else(|| self.doubt(&format!("`{name}` is not run again")));
        let status = self.skip(doubt);
        Ok(if SUCCEEDING.has(name) {
            SUCCESS
        } else {
            status
        })
    }

    /// Leaves a command out, so that its output and its status are not known.
    pub(super) fn skip(&mut self, doubt: Doubt) -> Status {
        if self.state.streams.output == Sink::Captured {
            self.output_doubt.get_or_insert(doubt);
        }
        Status::Unknown(doubt)
    }

    /// What follows a command so that it prints only if the script would take its output.
    fn muting(&self) -> &'static str {
        match self.state.streams.output {
            Sink::Captured => "",
            _ => ">/dev/null",
        }
    }

    fn query(&mut self, assignments: &str, words: &[String]) -> Step {
        let tests = ["[", "test", "type", "command"].contains(&words[0].as_str());
        let asks_folder = |word: &String| word == "pwd" || (tests && is_file_test(word));
        let folder = self
            .state
            .folder_doubt
            .filter(|_| words.iter().any(asks_folder));
        if let Some(doubt) = Doubt::among(words).or(folder) {
            let status = self.skip(doubt);
            return Ok(if tests { status } else { SUCCESS });
        } else if tests && words.iter().any(|word| may_substitute(word)) {
            return Ok(Status::Unknown(self.doubt("a value holds a command")));
        }
        let code = format!("{assignments} builtin {} {}", quoted(words), self.muting());
        Ok(Status::Known(self.shell.run(&code)?.status))
    }

    fn set_variables(&mut self, assignments: &str, words: &[String]) -> Step {
        let reads = ["read", "readarray", "mapfile"].contains(&words[0].as_str());
        let has = |letter| {
            words
                .iter()
                .any(|it| it.starts_with('-') && it.contains(letter))
        };
        // With -C, mapfile runs a command for each line.
        if words.iter().any(|word| may_substitute(word)) || (reads && (has('C') || has('u'))) {
            return Ok(self.lose_since(&format!("this `{}` is not replayed", words[0])));
        }
        if let Some(doubt) = self.state.streams.input_doubt.filter(|_| reads) {
            for name in words[1..].iter().filter(|word| words::is_name(word)) {
                self.change(&format!("{name}={}", doubt.marker()))?;
            }
            return Ok(Status::Unknown(doubt));
        }
        if words[0] == "unset" && has('f') {
            self.state.functions.retain(|name, _| !words.contains(name));
        }
        self.change(&format!(
            "{assignments} builtin {} >/dev/null",
            quoted(words)
        ))
    }

    /// Takes the arguments, and the options that change what words and assignments mean.
    fn set(&mut self, arguments: &[String]) -> Step {
        let mut rest = arguments;
        while let [word, after @ ..] = rest
            && word.starts_with(['-', '+'])
            && word != "--"
        {
            let (sign, letters) = word.split_at(1);
            let long = after.first().filter(|_| letters.ends_with('o'));
            for (letter, name) in [('a', "allexport"), ('f', "noglob")] {
                if letters.contains(letter) || long.is_some_and(|long| long == name) {
                    self.change(&format!("builtin set {sign}{letter}"))?;
                }
            }
            rest = &after[usize::from(long.is_some())..];
        }
        match rest {
            [] => Ok(SUCCESS),
            [end, rest @ ..] if end == "--" => {
                self.change(&format!("builtin set -- {}", quoted(rest)))
            }
            _ => self.change(&format!("builtin set -- {}", quoted(rest))),
        }
    }

    fn change_folder(&mut self, words: &[String]) -> Step {
        let mut doubt = Doubt::among(words);
        if doubt.is_none()
            && self.change(&format!("builtin {} >/dev/null", quoted(words)))? != SUCCESS
        {
            doubt = Some(self.doubt(&format!("`{}` fails", words.join(" "))));
        }
        let is_absolute = words.iter().any(|word| word.starts_with('/'));
        self.state.folder_doubt = doubt.or(self.state.folder_doubt.filter(|_| !is_absolute));
        // The job may have made the folder first, and removed it since.
        Ok(SUCCESS)
    }

    fn read_only(&mut self, assignments: &str, words: &[String]) -> Step {
        let name = base_name(&words[0]);
        let captured = self.state.streams.output == Sink::Captured;
        let is_relative = |word: &String| !word.starts_with(['/', '-']);
        let folder = self
            .state
            .folder_doubt
            .filter(|_| words.iter().any(is_relative));
        if !captured && !TESTERS.has(name) {
            return Ok(SUCCESS);
        } else if let Some(doubt) = Doubt::among(words)
            .or(self.state.streams.input_doubt)
            .or(folder)
        {
            return Ok(self.skip(doubt));
        }
        // A profiler that the job preloads would write its files.
        let bare = "LD_PRELOAD= LD_AUDIT= LD_LIBRARY_PATH= builtin command";
        let code = format!(
            "{assignments} {bare} {} | {bare} -p head -c {LONGEST_TEXT} {}; __md_give $PIPESTATUS",
            quoted(words),
            self.muting()
        );
        Ok(match self.shell.run(&code)?.status {
            0 => SUCCESS,
            1 if TESTERS.has(name) => Status::Known(1),
            _ => {
                let doubt = self.doubt(&format!("`{name}` fails"));
                self.skip(doubt)
            }
        })
    }

    fn manage(&mut self, assignments: &str, words: &[String], manager: Manager) -> Step {
        let mut code = format!("{assignments} {}", quoted(words));
        if manager != Manager::Prints {
            code = format!(
                "builtin declare -F {} >/dev/null && {code}",
                quoted(&words[..1])
            );
        }
        let failure = format!("`{}` fails", words.join(" "));
        match (manager, Doubt::among(words)) {
            (Manager::Changes, Some(doubt)) => Ok(self.lose(doubt)),
            (Manager::Changes, None) => match self.change(&format!("{code} >/dev/null"))? {
                SUCCESS => Ok(SUCCESS),
                _ => Ok(self.lose_since(&failure)),
            },
            (Manager::Other, _) => {
                let doubt = self.doubt(&format!("this `{}` is not run again", words[0]));
                self.skip(doubt);
                Ok(SUCCESS)
            }
            (_, Some(doubt)) => Ok(self.skip(doubt)),
            (Manager::Tests, None) => Ok(Status::Known(self.shell.run(&code)?.status)),
            (Manager::Prints, None) => {
                if self.shell.run(&format!("__md_hook=$({code})"))?.status != 0 {
                    let doubt = self.doubt(&failure);
                    return Ok(self.skip(doubt));
                }
                let printed = self.shell.value("__md_hook")?;
                self.hooks.push(printed.clone());
                self.query("", &["printf".into(), "%s\n".into(), printed])
            }
        }
    }

    fn eval(&mut self, text: &str) -> Step {
        let same = |hook: &String| hook.split_whitespace().eq(text.split_whitespace());
        if let Some(hook) = self.hooks.iter().find(|hook| same(hook)).cloned() {
            return self.change(&format!("builtin eval {} >/dev/null", quoted(&[hook])));
        }
        // An unknown value may be an argument, but in the place of a command it may be anything.
        let mut commands = text.split([';', '\n', '&', '|']);
        match commands
            .find_map(|it| Doubt::within(it.split_whitespace().next()?.split('=').next()?))
        {
            Some(doubt) => Ok(self.lose(doubt)),
            None => self.interpret(Source::parse(text, Origin::Text)),
        }
    }

    fn interpret(&mut self, source: Option<Rc<Source>>) -> Step {
        match source.filter(|source| !source.root().has_error()) {
            Some(source) => self.block(&source.root().children()),
            None => Ok(self.lose_since("the syntax of what it reads is not understood")),
        }
    }

    /// Runs a function's body with its own arguments and local variables.
    fn call(
        &mut self,
        assignments: &str,
        arguments: &[String],
        body: impl FnOnce(&mut Self) -> Step,
    ) -> Step {
        let position = self.position.clone();
        let code = format!("{assignments} __md_call {}", quoted(arguments));
        let result = match self.inside(&code, body) {
            Err(Jump::Return(status)) => status,
            other => other?,
        };
        self.position = position;
        Ok(result)
    }

    pub(super) fn source(&mut self, words: &[String]) -> Step {
        let Some((name, arguments)) = words.split_first() else {
            return Ok(SUCCESS);
        };
        let folder = self.state.folder_doubt.filter(|_| !name.starts_with('/'));
        if let Some(doubt) = Doubt::among(words).or(folder) {
            return Ok(self.lose(doubt));
        }
        let search = self.shell.value("PATH")?;
        let folders = search.split(':').filter(|_| !name.contains('/'));
        let mut found = folders.map(|folder| Path::new(folder).join(name));
        let path = match found.find(|path| path.is_absolute() && path.is_file()) {
            Some(path) => path,
            None => self.path(name)?,
        };
        let text = match read_text(&path) {
            Ok(text) => text,
            Err(_) => return Ok(self.lose_since(&format!("{name} cannot be read"))),
        };
        let file = path.to_string_lossy().into_owned();
        if allowed::is_set_up_file(&path) {
            let words = quoted(&[&[file], arguments].concat());
            // Its last command often fails, and means nothing.
            return self.change(&format!(
                "builtin source {words} >/dev/null; builtin set +eu"
            ));
        }
        self.mark_replayed();
        let source = Source::parse(&text, Origin::File(name.clone()));
        let position = self.position.clone();
        self.sourcing.push(file);
        let result = match arguments {
            [] => self.interpret(source),
            _ => self.call("", arguments, |this| this.interpret(source)),
        };
        self.sourcing.pop();
        let status = match result {
            Err(Jump::Return(status)) => status,
            other => other?,
        };
        self.position = position;
        Ok(status)
    }
}

fn is_file_test(word: &str) -> bool {
    ["-e", "-f", "-d", "-r", "-s", "-x", "-w", "-L", "-nt", "-ot"].contains(&word)
}
