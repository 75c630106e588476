//! How a launch went: its end, and how far each rank came.

use super::{names, records};

names! {
    /// How far a rank came, in order.
    pub enum RankState {
        /// Never seen: the launcher or the loader did not get it going.
        #[default]
        NotStarted = "not-started",
        /// Running, and has not called MPI_Init.
        Started = "started",
        InInit = "in-init",
        /// MPI_Init returned an error.
        InitError = "init-error",
        /// Through MPI_Init, and in the first exchange of a trial or `--init-only`.
        Exchanging = "exchanging",
        /// Through MPI_Init, and through the first exchange where one was made.
        Ready = "ready",
    }

    /// Why a launch is over.
    pub enum Ending {
        /// The command ended by itself.
        #[default]
        Exited = "exited",
        /// Start-up made no progress. The job was ended, unless it is `still_running`.
        Hung = "hung",
        /// Every rank of a trial or of `--init-only` started, and the job was ended because
        /// MPI_Finalize did not return.
        StuckInFinalize = "stuck-in-finalize",
        /// The user or a signal ended it.
        Cancelled = "cancelled",
    }
}

records! {
    /// One launch, as watched.
    pub struct Run {
        pub ending: Ending,
        /// Whether this was recorded while the job went on.
        pub still_running: bool,
        /// Whether ranks on several nodes have stood still since soon after MPI_Init.
        pub waits_from_start: bool,
        pub exit_code: Option<i32>,
        /// The signal that killed the command.
        pub signal: Option<i32>,
        pub seconds: f64,
        /// The part of `seconds` spent in a scheduler's queue.
        pub queued_seconds: f64,
        /// Why the ranks could not be watched. Then `ranks` says nothing.
        pub unwatched: Option<String>,
        pub ranks: Vec<RankGroup>,
        /// The stacks of a hung or interrupted job's processes, alike ones together.
        pub stacks: Vec<StackGroup>,
        /// Why a hung job has no stacks.
        pub no_stacks: Option<String>,
        pub job_id: Option<String>,
        /// What the user changed in the TUI for this run, as shell commands.
        pub changed_with: Option<String>,
        /// Whether each rank was to end after MPI_Init and a first exchange.
        pub init_only: bool,
        /// Whether the built-in test program ran in place of the user's.
        pub built_in: bool,
    }

    /// Ranks that came equally far.
    pub struct RankGroup {
        pub state: RankState,
        /// Such as `0-3,7`.
        pub ranks: String,
        pub count: usize,
        /// Such as `n[1-2]`.
        pub hosts: String,
        /// The size of MPI_COMM_WORLD as they saw it.
        pub world_size: Option<u32>,
        /// The status that they passed to `exit`. Absent if they were killed or still ran.
        pub exit_code: Option<i32>,
        /// The MPI call, after start-up, in which they were seen to stand still.
        pub waiting_in: Option<String>,
    }

    /// Processes with the same stack.
    pub struct StackGroup {
        /// `ranks 0-3`, or a program's name.
        pub who: String,
        /// The innermost first: `function (library)`.
        pub frames: Vec<String>,
    }
}

impl Run {
    /// The reason in `unwatched` when watching worked, and no process called MPI_Init.
    pub(crate) const NO_INIT_SEEN: &str = "no call of MPI_Init was seen";

    /// Whether the command ended by itself with status 0, or only had its shut-down left to do.
    pub(crate) fn succeeded(&self) -> bool {
        self.ending == Ending::StuckInFinalize
            || (self.ending == Ending::Exited && self.exit_code == Some(0))
    }

    /// Whether anything went wrong. The ranks count too: a script may ignore a failed launch, and
    /// the mpiexec of MPICH 4.2 often exits with 0 after one.
    pub(crate) fn failed(&self) -> bool {
        let mut statuses = self.ranks.iter().filter_map(|group| group.exit_code);
        !(self.succeeded() || self.is_at_work())
            || self.singletons()
            || statuses.any(|status| status != 0)
            || (self.reached(RankState::InInit) > self.reached(RankState::Ready)
                && !self.is_at_work())
    }

    /// Whether it still runs, and was not seen to stand still.
    pub(crate) fn is_at_work(&self) -> bool {
        self.still_running && self.ending != Ending::Hung
    }

    /// Whether every rank was seen to stand still in an MPI call after start-up.
    pub(crate) fn all_wait(&self) -> bool {
        !self.ranks.is_empty() && self.ranks.iter().all(|group| group.waiting_in.is_some())
    }

    /// Whether they all wait for a message, so that none is on its way.
    pub(crate) fn all_receive(&self) -> bool {
        let calls = self.ranks.iter().map(|group| group.waiting_in.as_deref());
        calls
            .into_iter()
            .all(|call| matches!(call, Some("MPI_Recv" | "MPI_Probe" | "MPI_Mprobe")))
    }

    /// Whether they may be stuck in their first messages.
    pub(crate) fn may_be_connecting(&self) -> bool {
        self.waits_from_start && self.all_wait() && !self.all_receive()
    }

    /// Whether the user or a signal ended it.
    pub(crate) fn cancelled(&self) -> bool {
        self.ending == Ending::Cancelled
    }

    /// How many ranks there are, started or not.
    pub(crate) fn rank_count(&self) -> usize {
        self.ranks.iter().map(|group| group.count).sum()
    }

    /// How many ranks came at least as far as `state`.
    pub(crate) fn reached(&self, state: RankState) -> usize {
        let groups = self.ranks.iter().filter(|group| group.state >= state);
        groups.map(|group| group.count).sum()
    }

    /// Whether every rank got through start-up.
    pub(crate) fn all_ready(&self) -> bool {
        !self.ranks.is_empty() && self.reached(RankState::Ready) == self.rank_count()
    }

    /// Whether a rank returned from MPI_Init, and the others were killed before they could say so.
    pub(crate) fn ended_past_init(&self) -> bool {
        let is_through_or_killed = |group: &RankGroup| match group.state {
            RankState::InInit => group.exit_code.is_none(),
            state => state == RankState::Ready,
        };
        self.ending == Ending::Exited
            && !self.init_only
            && !self.still_running
            && self.reached(RankState::Ready) > 0
            && self.ranks.iter().all(is_through_or_killed)
    }

    /// Whether every rank was seen to make the first exchange.
    pub(crate) fn exchanged_data(&self) -> bool {
        let mut sizes = self.ranks.iter().map(|group| group.world_size);
        self.init_only && self.all_ready() && sizes.all(|size| size.is_some())
    }

    /// Whether several ranks were launched, and those that started MPI each believe they are alone.
    pub(crate) fn singletons(&self) -> bool {
        let mut sizes = self.ranks.iter().filter_map(|group| group.world_size);
        self.rank_count() > 1 && sizes.next() == Some(1) && sizes.all(|size| size == 1)
    }
}
