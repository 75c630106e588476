//! Runs a launch and watches its ranks.

mod allocation;
mod arrange;
mod attempt;
pub(crate) mod batch_hook;
mod container;
mod early_survey;
mod events;
mod follow;
mod helpers;
mod hold;
mod inspection;
mod keyboard;
mod limits;
mod output;
mod output_files;
mod process;
mod queue;
mod ranks;
mod relay;
pub(crate) mod sampling;
mod shim;
pub(crate) mod signals;
mod stacks;
mod stall;
mod stand_in;
mod start;
mod streams;
mod sys;
mod tree;
mod watch;
mod wrapping;

use std::cell::RefCell;
use std::ffi::OsString;
use std::time::Duration;

pub(crate) use allocation::{Allocation, allocated_main};
pub(crate) use container::{enter_main, inside_main};
pub(crate) use events::{Reporter, TOKEN_PLACEHOLDER};
pub(crate) use follow::Snapshot;
pub(crate) use helpers::{hello_main, launch_main, rank_main};
pub(crate) use hold::Hold;
pub(crate) use inspection::{inspect_main, stack_groups};
pub(crate) use limits::{original_limits, with_room};
pub(crate) use output::Transcript;
pub(crate) use output_files::redirections;
pub(crate) use process::{detached_command, lossy};
pub(crate) use ranks::Observed;
pub(crate) use relay::relay_main;
pub(crate) use stall::DEFAULT_LIMIT;
pub(crate) use stand_in::StandIn;
pub(crate) use sys::start_by_fork;
pub(crate) use tree::environment as environment_of;
pub(crate) use watch::run;

use crate::case::{Case, Node, Output, Run};
use crate::command::Plan;
use crate::log::Watchlist;
pub(crate) use crate::payload;
pub(crate) use crate::probe::own_environment;

/// What is done to the ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// They run to their end.
    Watch,
    /// They end after MPI_Init and a first exchange.
    InitOnly,
    /// As `InitOnly`, and the launch is given up as soon as it is lost.
    Trial {
        /// Whether the program's own code runs up to MPI_Init. Otherwise the shim starts MPI.
        run_main: bool,
        thread_level: Option<u32>,
    },
    /// They are helpers of ours, and no MPI ranks.
    Plain,
}

impl Mode {
    /// Whether the user started this launch, and so their signals and keys are for it.
    fn is_users(self) -> bool {
        matches!(self, Self::Watch | Self::InitOnly)
    }
}

/// One launch to make.
pub(crate) struct Launch<'a> {
    pub(crate) plan: &'a Plan,
    /// The words as typed, which may not be UTF-8. A word of the plan is run as its original.
    pub(crate) typed: &'a [OsString],
    pub(crate) mode: Mode,
    /// What runs in place of the plan's programs.
    pub(crate) stand_in: Option<&'a StandIn>,
    /// How long start-up may stand still. Without it, the user's run is never ended.
    pub(crate) timeout: Option<Duration>,
    pub(crate) terminal: Terminal,
    /// Where its output is kept while the TUI has the terminal.
    pub(crate) transcript: Option<&'a RefCell<Transcript>>,
    pub(crate) watchlist: Watchlist,
}

impl<'a> Launch<'a> {
    /// A launch of our own helpers, which is ended if it is silent for `limit`.
    pub(crate) fn of_helper(plan: &'a Plan, limit: Duration) -> Self {
        Self {
            plan,
            typed: &[],
            mode: Mode::Plain,
            stand_in: None,
            timeout: Some(limit),
            terminal: Terminal::Nothing,
            transcript: None,
            watchlist: Watchlist::default(),
        }
    }
}

/// What the job gets of our standard streams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Terminal {
    /// All three, as it would without us.
    Shared,
    /// Our input and standard error. Standard output is for the report.
    Report,
    /// Our input, unless that is the terminal, which the TUI needs.
    Tui,
    #[default]
    Nothing,
}

/// What happens to a launch while it runs.
pub(crate) enum News {
    /// For the TUI, at most ten times a second.
    Snapshot(Snapshot),
    /// Start-up has stalled, and the job goes on.
    Stalled(Box<Launched>),
    /// The stall has resolved.
    Resumed,
    /// The job is over, and its nodes are kept until the hold is dropped.
    Over(Box<Launched>, Hold),
    /// The launch is being ended.
    Ending,
}

/// All that was seen of a launch.
#[derive(Default)]
pub(crate) struct Launched {
    pub(crate) run: Run,
    pub(crate) output: Output,
    pub(crate) observed: Observed,
    /// The launch that a script made, if the command was one.
    pub(crate) inner: Option<Plan>,
    /// Why some of its output could not be written to where it belongs.
    pub(crate) output_error: Option<String>,
    /// How the command ended, whatever that counts as.
    pub(crate) status: Option<std::process::ExitStatus>,
    /// The job whose nodes are being kept, so that probes can run in it.
    pub(crate) held_job: Option<String>,
    /// The facts that were collected while they were.
    pub(crate) probed: Option<Case>,
    /// The facts that its nodes have sent.
    pub(crate) nodes: Vec<Node>,
    pub(crate) answers: Answers,
}

/// What our helpers sent from the nodes.
#[derive(Default)]
pub(crate) struct Answers {
    pub(crate) samples: Vec<sampling::Sample>,
    /// The nodes that sent samples, even none.
    pub(crate) hosts: Vec<String>,
    /// A launch that they found running.
    pub(crate) launch: Option<Plan>,
}

/// This process's environment, limits and folder, with a command to run in them.
pub(crate) fn plan_here(words: &[String]) -> Plan {
    let limits = original_limits().clone();
    Plan::new(words, own_environment(), limits, own_folder())
}

fn own_folder() -> String {
    std::env::current_dir().map_or(".".into(), |folder| folder.to_string_lossy().into())
}

static OWN_PATH: std::sync::OnceLock<String> = std::sync::OnceLock::new();

/// For where this program's file cannot be seen.
fn set_own_path(path: String) {
    OWN_PATH.get_or_init(|| path);
}

/// The path by which other processes can start this program.
pub(crate) fn own_path() -> String {
    if let Some(path) = OWN_PATH.get() {
        return path.clone();
    }
    let path = std::env::current_exe()
        .ok()
        .or(std::env::args_os().next().map(Into::into));
    path.unwrap_or_default().to_string_lossy().into()
}
