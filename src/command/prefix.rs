//! Commands that only prepare a process and then run the rest of their line, such as `env`.

use super::lookup::base_name;
use super::options::{Grammar, Names, Role, Syntax};
use crate::case::{Environment, LauncherOption};
use crate::scheduler;

/// A command that runs the rest of its line.
pub(crate) struct Prefix {
    pub(crate) command: &'static str,
    pub(crate) syntax: Syntax,
    /// How many words stand between its options and the command that it runs.
    pub(crate) operands: usize,
    pub(crate) effect: Effect,
}

/// What a prefix does beside running its command.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    /// It changes only the process.
    Harmless,
    /// It may write a file, and the command runs as well without it.
    Writes,
    /// It moves the command to another user or namespace.
    Isolates,
    /// It asks a scheduler for nodes.
    Allocates,
}

macro_rules! prefix {
    ($command:literal, $effect:ident, $operands:literal, $options:literal) => {
        Prefix {
            command: $command,
            syntax: Syntax {
                grammar: Grammar::Getopt,
                tables: &[&[(Role::Plain, Names($options))]],
            },
            operands: $operands,
            effect: Effect::$effect,
        }
    };
}

#[rustfmt::skip]
static PREFIXES: &[Prefix] = &[
    prefix!("env", Harmless, 0, "i|ignore-environment u|unset= v|debug C|chdir= S|split-string="),
    prefix!("nice", Harmless, 0, "n|adjustment= 0 1 2 3 4 5 6 7 8 9"),
    prefix!("nohup", Writes, 0, ""),
    prefix!("time", Writes, 0, "f|format= o|output= a|append p|portability v|verbose q|quiet"),
    prefix!("timeout", Harmless, 1, "s|signal= k|kill-after= v|verbose foreground preserve-status"),
    prefix!("taskset", Harmless, 1, "a|all-tasks c|cpu-list"),
    prefix!("stdbuf", Harmless, 0, "i|input= o|output= e|error="),
    prefix!("prlimit", Harmless, 0,
        "c|core? d|data? e|nice? f|fsize? i|sigpending? l|memlock? m|rss? n|nofile? q|msgqueue?
         r|rtprio? s|stack? t|cpu? u|nproc? v|as? x|locks? y|rttime?"),
    prefix!("numactl", Harmless, 0,
        "m|membind= N|cpunodebind= c|cpubind= C|physcpubind= i|interleave= p|preferred=
         P|preferred-many= l|localalloc a|all b|balancing"),
    prefix!("unshare", Isolates, 0,
        "m|mount u|uts i|ipc n|net p|pid U|user C|cgroup T|time f|fork r|map-root-user
         c|map-current-user map-user= map-group= map-auto kill-child? mount-proc? propagation=
         setgroups= keep-caps S|setuid= G|setgid="),
    prefix!("setpriv", Isolates, 0,
        "reuid= regid= ruid= euid= rgid= egid= groups= clear-groups keep-groups init-groups
         nnp|no-new-privs inh-caps= ambient-caps= bounding-set= securebits= pdeathsig="),
];

/// A prefix on a command line.
pub(super) struct Used<'w> {
    pub(super) prefix: &'static Prefix,
    pub(super) words: &'w [String],
    pub(super) options: Vec<LauncherOption>,
    pub(super) operands: &'w [String],
}

/// The prefixes at the start of `words`, or why they cannot be read for sure.
pub(super) fn leading(mut words: &[String]) -> Result<Vec<Used<'_>>, String> {
    let mut found = Vec::new();
    while let Some((first, rest)) = words.split_first() {
        let allocators = scheduler::ALL.iter().filter_map(|it| it.allocator.as_ref());
        let Some(prefix) = PREFIXES
            .iter()
            .chain(allocators)
            .find(|it| it.command == base_name(first))
        else {
            break;
        };
        let is_env = prefix.command == "env";
        let mut parsed = prefix.syntax.parse(rest);
        if is_env {
            let lone_dash = parsed
                .options
                .iter_mut()
                .filter(|option| option.name == "-");
            lone_dash.for_each(|option| option.full_name = Some("i".into()));
        }
        if let Some(option) = prefix.syntax.doubt(&parsed.options) {
            return Err(format!(
                "{option} is not a known option of {}",
                prefix.command
            ));
        }
        // With these, `env` changes the folder or splits a string: better to treat it as a script.
        let as_script = |option: &LauncherOption| Names("C chdir S split-string").has(option.key());
        if is_env && parsed.options.iter().any(as_script) {
            break;
        }
        let assignments = parsed
            .rest
            .iter()
            .take_while(|word| is_env && word.contains('='));
        let Some((operands, rest)) = parsed
            .rest
            .split_at_checked(prefix.operands + assignments.count())
        else {
            break;
        };
        found.push(Used {
            prefix,
            words: &words[..words.len() - rest.len()],
            options: parsed.options,
            operands,
        });
        words = rest;
    }
    Ok(found)
}

/// How many words the prefixes at the start of `words` take. The last word is always a program.
pub(crate) fn prefixes_length(words: &[String]) -> Result<usize, String> {
    let ends = leading(words)?.into_iter().scan(0, |end, used| {
        *end += used.words.len();
        Some(*end)
    });
    Ok(ends.filter(|&end| end < words.len()).last().unwrap_or(0))
}

impl Used<'_> {
    /// Does to `environment` what this prefix would.
    pub(super) fn apply(&self, environment: &mut Environment) {
        if self.prefix.command != "env" {
            return;
        }
        for option in &self.options {
            match (option.key(), option.values.first()) {
                ("i" | "ignore-environment", _) => environment.clear(),
                ("u" | "unset", Some(name)) => drop(environment.remove(name)),
                _ => {}
            }
        }
        let assignments = self.operands.iter().filter_map(|word| word.split_once('='));
        environment.extend(assignments.map(|(name, value)| (name.into(), value.into())));
    }
}
