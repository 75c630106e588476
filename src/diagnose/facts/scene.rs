//! What a fact looks at: one node, and how the job went.

use super::transcript::Transcript;
use crate::case::{
    Case, Ending, Evidence, Invocation, LauncherFamily, MpiFamily, MpiInstall, Node, RankState, Run,
};

/// One node of a case.
pub(super) struct Scene<'a> {
    pub(super) case: &'a Case,
    pub(super) node: &'a Node,
    pub(super) output: &'a Transcript<'a>,
}

/// A signal's number, and how launchers and shells name it.
pub(super) type Signal = (i32, &'static str);
pub(super) const SIGBUS: Signal = (libc::SIGBUS, "bus error");
pub(super) const SIGSEGV: Signal = (libc::SIGSEGV, "segmentation fault");
pub(super) const SIGXFSZ: Signal = (libc::SIGXFSZ, "file size limit exceeded");

/// Lets `?` end a search whose condition does not hold.
pub(super) fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl<'a> Scene<'a> {
    pub(super) fn run(&self) -> Option<&'a Run> {
        self.case.run.as_ref()
    }

    /// The run, if its ranks' progress is known.
    pub(super) fn watched(&self) -> Option<&'a Run> {
        self.run().filter(|run| run.unwatched.is_none())
    }

    pub(super) fn launch(&self) -> Option<&'a Invocation> {
        self.case.invocation.as_ref()
    }

    pub(super) fn launched_by(&self, family: LauncherFamily) -> bool {
        self.launch().is_some_and(|launch| launch.family == family)
    }

    /// The MPI that the launcher belongs to.
    pub(super) fn launcher_mpi(&self) -> Option<&'a MpiInstall> {
        self.case.launcher_node()?.launcher.as_ref()?.mpi.as_ref()
    }

    /// Whether Open MPI is the program's library or, where that is unknown, the launcher.
    pub(super) fn open_mpi(&self) -> bool {
        match self.node.mpi() {
            Some(mpi) => mpi.family == MpiFamily::OpenMpi,
            None => self.launched_by(LauncherFamily::OpenMpi),
        }
    }

    /// Whether the job failed, at any stage.
    pub(super) fn failed(&self) -> bool {
        self.run().is_some_and(Run::failed)
    }

    /// Whether the job failed, and is not known to have got through start-up.
    pub(super) fn stuck(&self) -> bool {
        self.failed() && (self.singletons() || !self.run().is_some_and(Run::all_ready))
    }

    /// Whether start-up failed after a rank had called MPI_Init.
    pub(super) fn stuck_in_init(&self) -> bool {
        self.stuck() && self.reached(RankState::InInit)
    }

    /// Whether start-up is known to have failed before any rank called MPI_Init.
    pub(super) fn stuck_before_init(&self) -> bool {
        self.stuck() && self.watched().is_some() && !self.reached(RankState::InInit)
    }

    /// Whether the fault may lie with MPI: the program did not just end before it called MPI_Init.
    pub(super) fn stuck_in_mpi(&self) -> bool {
        let own_code = self.reached(RankState::Started) && !self.reached(RankState::InInit);
        self.stuck() && self.watched().is_some() && !own_code
    }

    /// Whether some rank is known to have come this far.
    pub(super) fn reached(&self, state: RankState) -> bool {
        self.watched().is_some_and(|run| run.reached(state) > 0)
    }

    pub(super) fn hung(&self) -> bool {
        self.stuck() && self.run().is_some_and(|run| run.ending != Ending::Exited)
    }

    pub(super) fn singletons(&self) -> bool {
        self.run().is_some_and(Run::singletons)
    }

    /// What UCX said when the probe could not create a worker. Where the ranks' messages are lost
    /// or sent elsewhere, only this tells.
    pub(super) fn worker_failure(&self) -> Option<&'a [String]> {
        let ucx = self.node.ucx.as_ref()?;
        (ucx.worker == Some(false)).then_some(&ucx.worker_messages)
    }

    /// What shows that the launcher or a rank was killed by this signal.
    pub(super) fn killed_by(&self, (number, words): Signal) -> Option<Evidence> {
        let phrases = [words.to_owned(), format!("signal {number} ")];
        self.output.says(&phrases).or_else(|| {
            let run = self.run()?;
            // Hydra exits with the bare number, unless a rank chose that status itself.
            let bare = self.launched_by(LauncherFamily::Hydra)
                && run.exit_code == Some(number)
                && run.ranks.iter().all(|ranks| ranks.exit_code.is_none());
            require(bare || run.signal == Some(number) || run.exit_code == Some(128 + number))?;
            Some(Evidence {
                source: "probe:job".into(),
                text: format!("ended by signal {number} ({words})"),
                line_index: None,
            })
        })
    }

    pub(super) fn rank_count(&self) -> usize {
        let asked = self.launch().and_then(|launch| launch.ranks).unwrap_or(1);
        self.run().map_or(0, Run::rank_count).max(asked as usize)
    }

    pub(super) fn node_count(&self) -> usize {
        let probed: usize = self.case.nodes.iter().map(|group| group.count).sum();
        probed.max(1) + self.case.cluster.silent.len()
    }

    pub(super) fn ranks_per_node(&self) -> u64 {
        self.rank_count().div_ceil(self.node_count()).max(1) as u64
    }

    /// A variable of the job, or a setting made in another way.
    pub(super) fn variable(&self, name: &str) -> Option<&'a str> {
        let setting = self.node.setting(name).map(|setting| &setting.value);
        let value = setting.or_else(|| self.node.environment.get(name));
        value.map(String::as_str)
    }
}
