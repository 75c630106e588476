//! What diagnosis concludes from a case.

use super::{Change, names, records};

names! {
    /// How the job ended.
    pub enum Outcome {
        Ok = "ok",
        InitFailed = "init-failed",
        InitHung = "init-hung",
        /// Several ranks that each believe they are alone.
        WrongWorld = "wrong-world",
        FailedLater = "failed-later",
        /// MPI started, and now every rank waits.
        StalledLater = "stalled-later",
        /// In the queue.
        Pending = "pending",
        /// Started, and at work.
        Running = "running",
        #[default]
        Unknown = "unknown",
    }

    /// How much a finding matters.
    pub enum Severity {
        /// It stopped this job.
        Error = "error",
        /// A risk or a slow-down.
        Warning = "warning",
        #[default]
        Note = "note",
    }

    /// The kind of root cause.
    pub enum Category {
        LibraryMismatch = "library-mismatch",
        LibraryMissing = "library-missing",
        LauncherMismatch = "launcher-mismatch",
        Pmix = "pmix",
        Topology = "topology",
        Placement = "placement",
        TransportSelection = "transport-selection",
        Device = "device",
        Network = "network",
        RemoteLaunch = "remote-launch",
        Limits = "limits",
        SharedMemory = "shared-memory",
        Tmpdir = "tmpdir",
        Gpu = "gpu",
        Usage = "usage",
        BuildDefect = "build-defect",
        Application = "application",
        Scheduler = "scheduler",
        #[default]
        None = "none",
    }

    /// A part of a job's life, in order.
    pub enum Stage {
        Loader = "loader",
        Launcher = "launcher",
        #[default]
        Init = "init",
        /// The first messages between ranks.
        Exchange = "exchange",
        Later = "later",
    }

    /// How sure a finding is.
    pub enum Certainty {
        /// The evidence names this cause.
        #[default]
        Certain = "certain",
        /// A few causes fit the evidence.
        Likely = "likely",
        /// Only the layer or the stage is known.
        Guess = "guess",
    }

    /// Who can apply a fix.
    pub enum Who {
        #[default]
        User = "user",
        Admin = "admin",
    }

    /// What trying a fix showed.
    pub enum FixTrial {
        #[default]
        Untried = "untried",
        Cured = "cured",
        Failed = "failed",
    }
}

records! {
    /// The conclusions about one case.
    pub struct Diagnosis {
        pub outcome: Outcome,
        /// The root cause first.
        pub findings: Vec<Finding>,
        /// The lines most worth reading, when no finding explains a failure for certain.
        pub suspicious: Vec<Evidence>,
        /// The software that the job used, as far as the case shows.
        pub stack: Stack,
    }

    /// Which MPI and launcher a job used.
    pub struct Stack {
        pub mpi: Option<super::MpiFamily>,
        pub launcher: Option<super::LauncherFamily>,
        /// By an MPI family's name, or `ucx`, `libfabric`, `pmix`, `hwloc` or `slurm`.
        pub versions: std::collections::BTreeMap<String, String>,
    }

    /// One cause, with its consequences folded in.
    pub struct Finding {
        pub id: String,
        pub severity: Severity,
        pub category: Category,
        pub stage: Stage,
        pub certainty: Certainty,
        pub title: String,
        pub explanation: String,
        pub evidence: Vec<Evidence>,
        /// A cured one first, then the narrowest.
        pub fixes: Vec<Fix>,
        /// A command that tells the possible causes apart.
        pub confirm: Option<String>,
        /// The nodes concerned, such as `n[2,5]`, where known.
        pub hosts: Option<String>,
        /// Who should get the ticket: `user`, `site`, `packager` or an upstream project.
        pub owner: String,
        /// Ids of the rules that also fired, as consequences of this one.
        pub consequences: Vec<String>,
        pub references: Vec<String>,
    }

    /// Something seen that supports a finding.
    pub struct Evidence {
        /// `stdout:12`, a log's name and line, a settings file and line, or `probe:NAME`.
        pub source: String,
        pub text: String,
        /// The position in `case.output.lines`, for evidence from the output.
        pub line_index: Option<usize>,
    }

    /// One remedy.
    pub struct Fix {
        pub summary: String,
        pub command: Option<String>,
        pub who: Who,
        /// What is given up.
        pub cost: Option<String>,
        pub trial: FixTrial,
        /// One line for `sh`: the user's whole command with this fix and every other that it needs.
        pub rerun: Option<String>,
        /// What the trial showed, in a few words.
        pub trial_note: Option<String>,
        /// Where the fix belongs, to keep it.
        pub keep: Option<String>,
        /// The fix as a unified diff of the job's script.
        pub diff: Option<String>,
        /// The fix as edits to the launch, if it can be tried.
        pub change: Option<Change>,
    }
}

impl Outcome {
    /// Whether the job did not get through start-up as asked.
    pub(crate) fn start_up_failed(self) -> bool {
        matches!(self, Self::InitFailed | Self::InitHung | Self::WrongWorld)
    }
}

impl Finding {
    /// The first line of the output that it cites.
    pub(crate) fn first_line(&self) -> Option<usize> {
        self.evidence.iter().find_map(|seen| seen.line_index)
    }
}

impl Diagnosis {
    /// The finding that explains why the job failed or waits, if there is one.
    pub(crate) fn root_cause(&self) -> Option<&Finding> {
        let first = self.findings.first()?;
        let waits = self.outcome == Outcome::Pending && first.category == Category::Scheduler;
        (first.severity == Severity::Error || waits).then_some(first)
    }

    /// Whether the job is in the queue, and cannot start as it was submitted.
    pub(crate) fn never_starts(&self) -> bool {
        let is_error = |cause: &Finding| cause.severity == Severity::Error;
        self.outcome == Outcome::Pending && self.root_cause().is_some_and(is_error)
    }
}
