//! Arguments in, exit status out.

mod args;
mod batch;
mod console;
mod deliver;
mod diff;
mod explain;
mod generate;
mod inputs;
mod job;
mod meter;
mod open;
mod rules;
mod triage;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

use crate::case::Case;
use crate::debug_log;
use crate::knowledge::{Knowledge, Sources};
use crate::report::Secrets;
use args::{Action, Arguments, Options};

/// The exit status when mpi-doctor itself could not do its job.
const TOOL_FAILED: u8 = 2;

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        // Not through `say`: if masking is what panicked, it must not be entered again.
        let _ = writeln!(
            std::io::stderr(),
            "mpi-doctor: internal error, please report it: {panic}"
        );
    }));
    std::panic::catch_unwind(|| run_helper().unwrap_or_else(|| crate::launch::with_room(run)))
        .unwrap_or(TOOL_FAILED.into())
}

/// The modes in which mpi-doctor starts itself. They are no part of its interface.
fn run_helper() -> Option<ExitCode> {
    let mode = std::env::args_os().nth(1)?;
    let rest: Vec<_> = std::env::args_os().skip(2).collect();
    let words = || -> Vec<String> {
        rest.iter()
            .map(|word| word.to_string_lossy().into())
            .collect()
    };
    match mode.to_str()? {
        "__probe" => Some(crate::probe::isolated_main(&words())),
        "__node" => Some(crate::launch::with_room(|| {
            crate::collect::node_main(&words())
        })),
        "__inspect" => Some(crate::launch::inspect_main(&words())),
        "__relay" => Some(crate::launch::relay_main(&words())),
        "__allocated" => Some(crate::launch::allocated_main()),
        "__batch" => Some(crate::launch::batch_hook::batch_main(&words())),
        "__record" => Some(crate::launch::with_room(|| {
            crate::session::recorder::record_main(&rest)
        })),
        "__trials" => Some(crate::launch::with_room(|| {
            crate::session::trial_job::trials_main(&words())
        })),
        "__ranks" => Some(crate::collect::running::ranks_main(&words())),
        "__rank" => Some(crate::launch::rank_main(&rest)),
        "__enter" => Some(crate::launch::enter_main(&rest)),
        "__inside" => Some(crate::launch::inside_main(&rest)),
        "__hello" => Some(crate::launch::hello_main(&rest)),
        "__launch" => Some(crate::launch::launch_main(&rest)),
        _ => None,
    }
}

fn run() -> ExitCode {
    ExitCode::from(act(Arguments::parse()).unwrap_or_else(|error| {
        console::say(format_args!("{error:#}"));
        TOOL_FAILED
    }))
}

fn act(arguments: Arguments) -> anyhow::Result<u8> {
    inputs::protect(&arguments)?;
    if let Some(path) = &arguments.options.debug_log {
        let words = std::env::args_os().map(|word| word.to_string_lossy().into());
        let mut case = Case {
            command: words.collect(),
            ..Case::default()
        };
        let mut secrets = Secrets::of_process();
        secrets.learn(&mut case);
        secrets.learn_files(&crate::launch::lossy(&arguments.command));
        debug_log::start(path, secrets)
            .with_context(|| format!("cannot write the debug log {}", path.display()))?;
        tracing::debug!("run as {}", crate::command::join(&case.command));
    }
    let Arguments {
        action,
        options,
        command,
    } = arguments;
    match action {
        None => job::run(&command, command.is_empty(), &options),
        Some(Action::Check { launcher }) => job::run(&launcher, true, &options),
        Some(Action::Job { id, read_only }) => batch::show(id.as_deref(), read_only, &options),
        Some(Action::Explain { logs }) => explain::run(&logs, &options),
        Some(Action::Open { file }) => open::run(&file, &options),
        Some(Action::Triage {
            paths,
            since,
            until,
        }) => triage::run(&paths, since, until, &options),
        Some(Action::Diff { good, bad }) => diff::run(&good, &bad, &options),
        Some(Action::Rules(action)) => rules::run(&action, &options),
        Some(Action::Generate(what)) => generate::run(&what),
    }
}

/// Loads the rules, and tells of those that had to be skipped.
fn load_knowledge(options: &Options) -> Knowledge {
    let knowledge = Knowledge::load(&Sources {
        folders: options.knowledge.clone(),
        without_built_in: options.no_builtin_rules,
    });
    knowledge.problems.iter().for_each(console::say);
    knowledge
}
