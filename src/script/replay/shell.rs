//! A bash that holds the script's variables and folder, and evaluates what it is sent.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::case::Environment;
use crate::script::words::quoted;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const LONGEST_FIELD: u64 = 4 << 20;

/// The start of the names that this module takes in the shell.
const OWN: &str = "__md_";

/// Requests and the fields of replies end with a NUL. Data starts with `=`.
const SERVER: &str = r#"
exec 200<&0 </dev/null
__md_serve='builtin printf "in\0" >&200
while IFS= builtin read -r -d "" -u 200 __md_code && [[ $__md_code ]]; do
    builtin eval "$__md_code"
    builtin printf "%s\0" "$?" >&200
done'
__md_give() { builtin return "$1"; }
__md_call() { builtin eval "$__md_serve"; }
__md_send() { for __md_word; do builtin printf '=%s\0' "$__md_word"; done >&200; }
__md_list() {
    local IFS=$'\n' __md_name __md_all
    for __md_name in $(builtin compgen "$1"); do
        __md_all=$__md_name[*]
        [[ $__md_name == __md_* ]] || builtin printf '=%s=%s\0' "$__md_name" "${!__md_all}"
    done >&200
}
builtin eval "$__md_serve"
"#;

/// For [`Shell::enter`].
pub(super) const SUBSHELL: &str = r#"( eval "$__md_serve" )"#;

/// Variables that act as a shell starts. They are set only once it runs.
const HELD_BACK: [&str; 4] = ["BASH_ENV", "ENV", "LD_PRELOAD", "LD_AUDIT"];
const OPTIONS: [&str; 3] = ["SHELLOPTS", "BASHOPTS", "POSIXLY_CORRECT"];

/// Variables that the shell changes by itself.
const VOLATILE: [&str; 9] = [
    "_",
    "RANDOM",
    "SRANDOM",
    "SECONDS",
    "LINENO",
    "FUNCNAME",
    "PIPESTATUS",
    "IFS",
    "HISTCMD",
];

/// Why the shell cannot go on, to follow the name of a line.
pub(super) struct Broken(pub(super) String);

pub(super) struct Shell {
    child: Child,
    channel: BufReader<UnixStream>,
    deadline: Instant,
}

/// What some code sent, and its status.
pub(super) struct Reply {
    pub(super) fields: Vec<String>,
    pub(super) status: i32,
}

impl Shell {
    pub(super) fn start(environment: &Environment, folder: &str) -> Result<Self, Broken> {
        let failed = |error| Broken(format!("bash cannot be started in {folder}: {error}"));
        let (ours, theirs) = UnixStream::pair().map_err(failed)?;
        let at_start = |name: &str| !HELD_BACK.contains(&name) && !OPTIONS.contains(&name);
        let system = Path::new("/bin/bash");
        let child = Command::new(if system.exists() {
            system
        } else {
            Path::new("bash")
        })
        .args(["--noprofile", "--norc", "-c", SERVER])
        .env_clear()
        .envs(environment.iter().filter(|(name, _)| at_start(name)))
        .current_dir(folder)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .map_err(failed)?;
        let mut shell = Self {
            child,
            channel: BufReader::new(ours),
            deadline: Instant::now() + TIME_LIMIT,
        };
        shell.field()?;
        for (name, value) in environment
            .iter()
            .filter(|it| HELD_BACK.contains(&it.0.as_str()))
        {
            shell.export(name, value)?;
        }
        Ok(shell)
    }

    /// Evaluates code. The caller answers for what it does.
    pub(super) fn run(&mut self, code: &str) -> Result<Reply, Broken> {
        self.send(code)?;
        self.reply()
    }

    pub(super) fn export(&mut self, name: &str, value: &str) -> Result<(), Broken> {
        let assignment = quoted(&[format!("{name}={value}")]);
        self.run(&format!("builtin export {assignment}")).map(drop)
    }

    /// Keeps a text in a variable of ours, and gives the expansion that stands for it.
    pub(super) fn store(&mut self, number: usize, text: &str) -> Result<String, Broken> {
        self.run(&format!("{OWN}{number}={}", quoted(&[text])))?;
        Ok(format!("${{{OWN}{number}}}"))
    }

    /// What checked words expand to.
    pub(super) fn expand(&mut self, words: &str) -> Result<Vec<String>, Broken> {
        Ok(self.run(&format!("__md_send {words}"))?.fields)
    }

    /// A variable's value, with all the items of an array.
    pub(super) fn value(&mut self, name: &str) -> Result<String, Broken> {
        Ok(self.expand(&format!("\"${{{name}[*]}}\""))?.concat())
    }

    /// The environment of a command with these checked assignments before it.
    pub(super) fn environment(&mut self, assignments: &str) -> Result<Environment, Broken> {
        self.list(&format!("{assignments} __md_list -e"))
    }

    /// All variables, exported or not.
    pub(super) fn variables(&mut self) -> Result<Environment, Broken> {
        let mut all = self.list("__md_list -v")?;
        all.retain(|name, _| !name.starts_with("BASH") && !name.starts_with("EPOCH"));
        Ok(all)
    }

    fn list(&mut self, code: &str) -> Result<Environment, Broken> {
        let fields = self.run(code)?.fields;
        let pairs = fields.iter().filter_map(|field| field.split_once('='));
        let lasting = pairs.filter(|(name, _)| !VOLATILE.contains(name));
        Ok(lasting
            .map(|(name, value)| (name.into(), value.into()))
            .collect())
    }

    /// Evaluates later requests in the `__md_call` or `eval "$__md_serve"` of `code`, until [`Self::leave`].
    pub(super) fn enter(&mut self, code: &str) -> Result<(), Broken> {
        self.send(&format!("{code}; builtin printf 'out\\0' >&200"))?;
        self.expect("in")
    }

    pub(super) fn leave(&mut self) -> Result<(), Broken> {
        self.send("")?;
        self.expect("out")?;
        self.reply().map(drop)
    }

    fn expect(&mut self, wanted: &str) -> Result<(), Broken> {
        (self.field()? == wanted).then_some(()).ok_or_else(ended)
    }

    fn send(&mut self, code: &str) -> Result<(), Broken> {
        let request = format!("{}\0", code.replace('\0', ""));
        let sent = self.channel.get_mut().write_all(request.as_bytes());
        sent.map_err(|_| ended())
    }

    fn reply(&mut self) -> Result<Reply, Broken> {
        let mut fields = Vec::new();
        loop {
            let field = self.field()?;
            match field.strip_prefix('=') {
                Some(data) => fields.push(data.into()),
                // If a subshell has died, this is the `out` of the code around it.
                None => {
                    let status = field.parse().map_err(|_| ended())?;
                    return Ok(Reply { fields, status });
                }
            }
        }
    }

    fn field(&mut self) -> Result<String, Broken> {
        let late = || {
            Broken(format!(
                "the replay took more than {} s",
                TIME_LIMIT.as_secs()
            ))
        };
        let left = self.deadline.saturating_duration_since(Instant::now());
        let stream = self.channel.get_ref();
        stream.set_read_timeout(Some(left)).map_err(|_| late())?;
        let mut bytes = Vec::new();
        match (&mut self.channel)
            .take(LONGEST_FIELD)
            .read_until(0, &mut bytes)
        {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(late()),
            Ok(_) if bytes.pop() == Some(0) => Ok(String::from_utf8_lossy(&bytes).into()),
            _ => Err(ended()),
        }
    }
}

fn ended() -> Broken {
    Broken("it ends the shell".into())
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = killpg(
            Pid::from_raw(self.child.id().cast_signed()),
            Signal::SIGKILL,
        );
        let _ = self.child.wait();
    }
}
