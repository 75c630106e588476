//! What a fact may read of a case: everything but the job's output.

use crate::case::{
    BatchJob, Case, Cluster, Invocation, LauncherFamily, LauncherOption, MpiFamily, MpiInstall,
    Node, NodeGroup, RdmaPort, Run, Setting,
};
use crate::command::Role;
use crate::launcher::Launcher;

/// A job, and the one of its nodes that a fact is looked for on.
pub(super) struct Job<'a> {
    pub(super) node: &'a Node,
    pub(super) launch: Option<&'a Invocation>,
    pub(super) run: Option<&'a Run>,
    pub(super) batch: Option<&'a BatchJob>,
    pub(super) folder: Option<&'a String>,
    pub(super) groups: &'a [NodeGroup],
    pub(super) cluster: &'a Cluster,
    /// The launcher's node, if the ranks ran elsewhere.
    pub(super) launch_node: Option<&'a Node>,
}

/// Lets `?` end a search whose condition does not hold.
pub(super) fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl<'a> Job<'a> {
    pub(super) fn new(case: &'a Case, node: &'a Node) -> Self {
        Self {
            node,
            launch: case.invocation.as_ref(),
            run: case.run.as_ref(),
            batch: case.batch.as_ref(),
            folder: case.folder.as_ref(),
            groups: &case.nodes,
            cluster: &case.cluster,
            launch_node: case.launch_node.as_ref(),
        }
    }

    /// The run, if its ranks' progress is known.
    pub(super) fn watched(&self) -> Option<&'a Run> {
        self.run.filter(|run| run.unwatched.is_none())
    }

    pub(super) fn launcher(&self) -> &'static Launcher {
        let family = self.launch.map_or(LauncherFamily::Other, |it| it.family);
        family.record()
    }

    /// Whether the launcher is Open MPI's.
    pub(super) fn by_open_mpi(&self) -> bool {
        self.launcher().behaviour.mpi.contains(&MpiFamily::OpenMpi)
    }

    /// The launcher's options, each with its role.
    pub(super) fn options(
        &self,
    ) -> impl Iterator<Item = (&'a LauncherOption, Option<Role>)> + use<'a> {
        let syntax = self.launcher().syntax;
        let options = self.launch.into_iter().flat_map(|it| &it.options);
        options.map(move |option| (option, syntax.and_then(|it| it.role(option))))
    }

    /// A node of the largest group.
    pub(super) fn rank_node(&self) -> Option<&'a Node> {
        self.groups.first().map(|group| &group.node)
    }

    /// The MPI that the launcher belongs to.
    pub(super) fn launcher_mpi(&self) -> Option<&'a MpiInstall> {
        let node = self.launch_node.or(self.rank_node())?;
        node.launcher.as_ref()?.mpi.as_ref()
    }

    /// Whether Open MPI is the program's library or, where that is unknown, the launcher.
    pub(super) fn open_mpi(&self) -> bool {
        match self.node.mpi() {
            Some(mpi) => mpi.family == MpiFamily::OpenMpi,
            None => self.by_open_mpi(),
        }
    }

    pub(super) fn mpi_version(&self) -> Option<&'a str> {
        self.node.mpi()?.version.as_deref()
    }

    /// Whether the node has an RDMA port that the job can use.
    pub(super) fn has_rdma(&self) -> bool {
        self.node.rdma.iter().any(RdmaPort::usable)
    }

    /// The settings that no other overrides.
    pub(super) fn settings(&self) -> impl Iterator<Item = &'a Setting> + use<'a> {
        self.node.settings.iter().filter(|it| !it.overridden)
    }

    pub(super) fn rank_count(&self) -> usize {
        let asked = self.launch.and_then(|launch| launch.ranks).unwrap_or(1);
        self.run.map_or(0, Run::rank_count).max(asked as usize)
    }

    pub(super) fn node_count(&self) -> usize {
        let probed: usize = self.groups.iter().map(|group| group.count).sum();
        probed.max(1) + self.cluster.silent.len()
    }

    /// The least that is sure: nodes that did not answer may hold any number of the ranks.
    pub(super) fn ranks_per_node(&self) -> u64 {
        if !self.cluster.silent.is_empty() {
            return 1;
        }
        self.rank_count().div_ceil(self.node_count()).max(1) as u64
    }

    /// A variable of the job, or a setting made in another way.
    pub(super) fn variable(&self, name: &str) -> Option<&'a str> {
        let setting = self.node.setting(name).map(|setting| &setting.value);
        let value = setting.or_else(|| self.node.environment.get(name));
        value.map(String::as_str)
    }
}
