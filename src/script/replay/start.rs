//! Starts a script as its first line and the scheduler would.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::shell::Shell;
use super::{Interpreter, Jump, Position, Replay, SUCCESS, State, Step, Streams};
use crate::case::{Environment, Script};
use crate::command::base_name;
use crate::script::syntax::{Origin, Source};
use crate::script::words::{is_name, quoted};
use crate::{launch, scheduler};

pub(super) const LONGEST_SCRIPT: usize = 4 << 20;

/// Each launch that a script would make if it started with this environment, in this folder.
///
/// It runs what makes the environment, so give it only scripts of the user's own.
pub(crate) fn replay(script: &Script, environment: &Environment, folder: &str) -> Replay {
    try_replay(script, environment, folder).unwrap_or_else(|reason| Replay {
        launches: Vec::new(),
        stopped: Some(reason),
    })
}

fn try_replay(script: &Script, environment: &Environment, folder: &str) -> Result<Replay, String> {
    if script.text.len() > LONGEST_SCRIPT {
        return Err(format!("it is longer than {} MiB", LONGEST_SCRIPT >> 20));
    }
    let source = Source::parse(&script.text, Origin::Script).ok_or("it cannot be parsed")?;
    let FirstLine { plain_sh, login } = FirstLine::read(&source.text)?;
    let mut environment = environment.clone();
    environment.insert("PWD".into(), folder.into());
    let mut unnamed = environment.clone();
    unnamed.retain(|name, _| !is_name(name));
    if plain_sh {
        // These are functions that a bash exported.
        environment.retain(|name, _| is_name(name));
    }
    let mut interpreter = Interpreter {
        shell: Shell::start(&environment, folder).map_err(|broken| broken.0)?,
        state: State {
            last: SUCCESS,
            limits: launch::original_limits().clone(),
            functions: BTreeMap::new(),
            streams: Streams::default(),
            doubt: None,
            folder_doubt: None,
            replayed_lines: BTreeSet::new(),
            settings: Vec::new(),
            watched: environment.clone(),
        },
        position: Position::default(),
        script_name: script.name().into(),
        plain_sh,
        unnamed,
        sourcing: Vec::new(),
        doubts: Vec::new(),
        output_doubt: None,
        hooks: Vec::new(),
        written: Vec::new(),
        launches: Vec::new(),
        stored: 0,
        forks: 0,
        depth: 0,
    };
    let ended = interpreter
        .start(&environment, login, &script.arguments)
        .and_then(|()| interpreter.block(&source.root().children()));
    let stopped = match ended {
        Err(Jump::Stop(reason)) => Some(interpreter.here(&reason)),
        Err(_) if interpreter.launches.is_empty() => {
            Some(interpreter.here("the script ends here, before any launch"))
        }
        _ => None,
    };
    let launches = interpreter.launches;
    Ok(Replay { launches, stopped })
}

/// What a script's `#!` line asks for.
struct FirstLine {
    plain_sh: bool,
    login: bool,
}

impl FirstLine {
    fn read(text: &str) -> Result<Self, String> {
        let line = text.lines().next().and_then(|line| line.strip_prefix("#!"));
        let words: Vec<_> = line.unwrap_or("bash").split_whitespace().collect();
        let is_shell = |word: &&&str| base_name(word) != "env" && !word.starts_with('-');
        let shell = words.iter().find(is_shell).unwrap_or(&"sh");
        if !["bash", "sh", "dash"].contains(&base_name(shell)) {
            let shell = base_name(shell);
            return Err(format!(
                "it is a {shell} script, and only sh and bash are replayed"
            ));
        }
        let file = Path::new("/bin").join(base_name(shell)).canonicalize();
        let logs_in = |word: &&str| match word.strip_prefix("--") {
            Some(long) => long == "login",
            None => word.starts_with('-') && word.contains('l'),
        };
        Ok(Self {
            plain_sh: file.is_ok_and(|file| !file.ends_with("bash")),
            login: words.iter().any(logs_in),
        })
    }
}

impl Interpreter {
    /// Does what comes before the script's first line.
    fn start(&mut self, environment: &Environment, login: bool, arguments: &[String]) -> Step<()> {
        let mut records = scheduler::ALL.iter().filter_map(|it| it.scripts);
        if records.any(|it| {
            it.login_variable
                .is_some_and(|it| environment.contains_key(it))
        }) {
            // The scheduler takes the variables of a login, and lays the job's over them.
            let plain_sh = std::mem::take(&mut self.plain_sh);
            self.log_in()?;
            self.plain_sh = plain_sh;
            for (name, value) in environment.iter().filter(|(name, _)| is_name(name)) {
                self.shell.export(name, value)?;
            }
            self.note_settings()?;
        }
        if login {
            self.log_in()?;
        }
        let file = self.shell.value("BASH_ENV")?;
        if !self.plain_sh && Path::new(&file).is_file() {
            self.source(&[file])?;
        }
        self.position = Position::default();
        self.shell
            .run(&format!("builtin set -- {}", quoted(arguments)))?;
        Ok(())
    }

    fn log_in(&mut self) -> Step<()> {
        let home = self.shell.value("HOME")?;
        let names = [".bash_profile", ".bash_login", ".profile"];
        let own = names[if self.plain_sh { 2 } else { 0 }..].iter();
        let is_file = |file: &String| Path::new(file).is_file();
        let own = own.map(|name| format!("{home}/{name}")).find(is_file);
        for file in Some("/etc/profile".to_owned())
            .filter(is_file)
            .into_iter()
            .chain(own)
        {
            self.source(&[file])?;
        }
        Ok(())
    }
}
