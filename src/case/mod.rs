//! The plain data that every other module shares. It imports only the launchers' names.
//!
//! These types are the saved report format: add fields with defaults, and rename nothing.

mod amount;
mod batch;
mod change;
mod finding;
mod invocation;
mod node;
mod output;
pub(crate) mod ranges;
mod run;
mod software;
mod texts;
mod traits;
mod trial;
mod version;

pub(crate) use amount::{minutes, size};
pub use batch::*;
pub use change::*;
pub use finding::*;
pub use invocation::*;
pub use node::*;
pub use output::*;
pub use run::*;
pub use software::*;
pub(crate) use texts::{Texts, Visitor};
pub(crate) use traits::note;
pub use trial::*;
pub(crate) use version::*;

use std::collections::BTreeMap;

/// Environment variables, by name.
pub type Environment = BTreeMap<String, String>;

/// Declares structs that are saved in reports. Missing fields take their defaults, so that older
/// reports still open.
macro_rules! records {
    ($(
        $(#[$doc:meta])*
        pub struct $name:ident { $($(#[$meta:meta])* pub $field:ident: $kind:ty,)* }
    )*) => {$(
        #[derive(Clone, Debug, Default, PartialEq)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default)]
        $(#[$doc])*
        pub struct $name { $($(#[$meta])* pub $field: $kind,)* }

        impl $crate::case::Texts for $name {
            fn visit(&mut self, _: &'static str, visitor: &mut $crate::case::Visitor<'_>) {
                $(self.$field.visit(concat!(stringify!($name), ".", stringify!($field)), visitor);)*
            }
        }
    )*};
}

/// Declares enums without fields that are saved in reports, each variant with its name there.
macro_rules! names {
    ($(
        $(#[$doc:meta])*
        pub enum $name:ident { $($(#[$meta:meta])* $variant:ident = $text:literal,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name { $($(#[$meta])* #[serde(rename = $text)] $variant,)* }

        #[allow(dead_code, reason = "not every enum needs each of these")]
        impl $name {
            /// Every value, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in reports and rule files.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// The value with this name.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.name() == name)
            }
        }

        impl $crate::case::Texts for $name {}

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.name())
            }
        }
    )*};
}
pub(crate) use {names, records};

names! {
    /// How a case came about.
    pub enum CaseKind {
        /// Saved output. Nothing is known beyond it.
        #[default]
        Log = "log",
        /// The user's job, launched and watched.
        Job = "job",
        /// The built-in test program, launched and watched.
        Check = "check",
    }

    /// The steps by which a launcher starts its daemon on another node, in order.
    pub enum StartStep {
        #[default]
        Login = "login",
        /// The login shell runs the command that it is given.
        Shell = "shell",
        /// The daemon's file is there.
        Daemon = "daemon",
        Libraries = "libraries",
        /// The daemon is found by its bare name. Not every launcher needs that.
        Path = "path",
    }
}

records! {
    /// All that was seen of one job. Diagnosis reads nothing else.
    pub struct Case {
        pub kind: CaseKind,
        /// When the job was started, in RFC 3339. Absent for saved output.
        pub started: Option<String>,
        /// The command as typed.
        pub command: Vec<String>,
        /// The folder in which it was run.
        pub folder: Option<String>,
        /// The launch that the command comes down to, below any `env` or script.
        pub invocation: Option<Invocation>,
        /// What the scheduler knows, for a job that was submitted.
        pub batch: Option<BatchJob>,
        pub output: Output,
        pub run: Option<Run>,
        /// The nodes where the ranks ran, alike ones together, the largest group first.
        pub nodes: Vec<NodeGroup>,
        /// The node where the launcher ran, if the ranks ran elsewhere.
        pub launch_node: Option<Node>,
        /// What only a comparison of several nodes shows.
        pub cluster: Cluster,
        pub trials: Vec<Trial>,
        /// What the search for an unknown failure found.
        pub search: Option<Search>,
    }

    /// Nodes whose facts agree.
    pub struct NodeGroup {
        /// Their names, such as `n[001-511]`.
        pub hosts: String,
        pub count: usize,
        /// The facts of the first of them.
        pub node: Node,
    }

    /// Facts about the job's nodes as a set.
    pub struct Cluster {
        /// Nodes that could not be probed.
        pub silent: Vec<SilentNodes>,
        pub shared_addresses: Vec<SharedAddress>,
        /// Where a remote start failed when it was made step by step.
        pub failed_steps: Vec<FailedStep>,
    }

    /// The first step of a remote start that fails on a node.
    pub struct FailedStep {
        pub host: String,
        pub step: StartStep,
        /// What ssh said, the line of a start-up file, or the missing libraries.
        pub detail: String,
        /// The launcher's daemon, as installed beside it.
        pub daemon: Option<String>,
    }

    /// Nodes that gave no facts, and why.
    pub struct SilentNodes {
        pub hosts: String,
        pub reason: String,
    }

    /// One address that several nodes claim, as with docker0.
    pub struct SharedAddress {
        pub interface: String,
        pub address: String,
        pub hosts: String,
    }
}

impl Case {
    /// A case with only what a scheduler says.
    pub(crate) fn of_batch(job: BatchJob) -> Self {
        Self {
            started: job.started.clone(),
            folder: Some(job.folder.clone()).filter(|folder| !folder.is_empty()),
            batch: Some(job),
            ..Self::default()
        }
    }

    /// The facts of the node where the launcher ran.
    pub(crate) fn launcher_node(&self) -> Option<&Node> {
        self.launch_node.as_ref().or(self.rank_node())
    }

    /// The facts of most of the nodes where the ranks ran.
    pub(crate) fn rank_node(&self) -> Option<&Node> {
        self.nodes.first().map(|group| &group.node)
    }
}
