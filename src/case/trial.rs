//! The record of experiments made to prove or find a fix.

use super::{Category, Change, names, records};

names! {
    /// Why a trial was run.
    pub enum Purpose {
        /// To try a rule's fix.
        #[default]
        Fix = "fix",
        /// To see whether the failure, or a cure, repeats.
        Control = "control",
        /// To narrow down an unknown failure.
        Search = "search",
    }

    /// How a trial ended.
    pub enum TrialResult {
        /// Every rank started, the world had the size asked for, and data moved.
        Started = "started",
        #[default]
        Failed = "failed",
        Hung = "hung",
        WrongWorld = "wrong-world",
        /// Not run, or its start does not count. The note says why.
        Refused = "refused",
    }
}

records! {
    /// One short rerun, up to MPI_Init and a first exchange.
    pub struct Trial {
        pub purpose: Purpose,
        /// What was tried, in a few words.
        pub summary: String,
        /// The finding whose fix this is.
        pub finding: Option<String>,
        /// That fix alone.
        pub fix: Change,
        /// All that was changed: the fix, and the fixes of the faults behind it.
        pub change: Change,
        pub result: TrialResult,
        /// Whether this start was repeated, and the launch fails without the change.
        pub cured: bool,
        /// What happened, such as `2 of 2 ranks started`.
        pub note: String,
        /// One line for `sh`: the user's whole command with `change`.
        pub rerun: String,
        /// Further faults that came to light on the way, as the titles of their findings.
        pub uncovered: Vec<String>,
        /// What `change` gives up.
        pub cost: Option<String>,
        /// The transports that a cured run used.
        pub transports: Vec<String>,
        /// Whether the built-in test program ran in place of the user's.
        pub built_in: bool,
        pub seconds: f64,
    }

    /// What trials showed about a failure that no rule's fix cured.
    pub struct Search {
        /// Whether one and the same launch both started and failed.
        pub intermittent: bool,
        /// Whether the unchanged launch did not fail in trials as the user's run had.
        pub not_reproduced: bool,
        /// Whether the built-in test program starts where the user's program does not.
        pub program_at_fault: Option<bool>,
        /// The kind of cause that the search's cure points at.
        pub category: Option<Category>,
        /// Whether that cure only takes away something of the user's own set-up.
        pub names_cause: bool,
        /// The layer whose verbose log was read.
        pub verbose_layer: Option<String>,
        /// The most telling lines of that log.
        pub verbose_lines: Vec<String>,
        /// A rule file for the site that recognises this failure.
        pub draft_rule: Option<String>,
    }
}
