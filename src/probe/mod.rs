//! Facts about the node that this runs on, as a job would see it. Never advice.

mod attempts;
mod calls;
mod child;
mod cma;
pub(crate) mod container;
mod ffi;
mod files;
mod folders;
mod gpu;
mod isolated;
mod job;
mod libfabric;
mod liveness;
mod network;
mod rdma;
mod settings;
mod slurm;
mod software;
mod survey;
#[cfg(test)]
mod sysfs_tests;
mod system;
mod task;
mod topology;
mod ucx;

use serde::{Deserialize, Serialize};

use crate::case::{Environment, Invocation, Limits};
use crate::container::Line;
use crate::{command, launcher};

pub(crate) use isolated::isolated_main;
pub(crate) use settings::{bears_on_mpi, is_library_setting};
pub(crate) use software::{
    Loading, default_libmpi, imports, is_libmpi, libmpi_of_program, linkage, loading,
};
pub(crate) use survey::{survey, unsurveyed};
pub(crate) use system::{own_environment, own_limits, rlimit};

/// The job whose view of the node is wanted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Request {
    /// The launch, with the settings that its arguments make.
    pub(crate) invocation: Invocation,
    /// The whole environment of a rank, less what the launcher adds for its own protocol.
    pub(crate) environment: Environment,
    /// The job's limits. The probes themselves run with the soft limits raised.
    pub(crate) limits: Limits,
    pub(crate) folder: String,
    /// The program that a rank turned out to be, if it is not the invocation's.
    pub(crate) rank_program: Option<String>,
    /// Libraries that a rank had loaded when it called MPI_Init. They tell what an interpreter uses.
    pub(crate) loaded: Vec<String>,
    /// The shell script that started mpi-doctor, which may have exported settings.
    pub(crate) calling_script: Option<String>,
    /// Other nodes of the job, whose names are looked up.
    pub(crate) peers: Vec<String>,
    /// The name of the launcher's node, if this is another.
    pub(crate) launch_host: Option<String>,
    /// The variables that a rank's wrapper or the program itself set.
    pub(crate) own_settings: Vec<String>,
    /// The job's umask, where it is not simply inherited.
    pub(crate) umask: Option<u32>,
    /// An unused port on which to try the first peer.
    pub(crate) peer_port: Option<u16>,
    /// Whether the probes run in the ranks' container, which has none of the scheduler's files.
    pub(crate) in_container: bool,
    /// Only read, as the job still runs: open no device, run no library's code, make no
    /// connection and write nothing.
    pub(crate) passive: bool,
}

impl Request {
    /// This request as it goes to other nodes, in a command line. Other users there can read that,
    /// and it has a limit. Of the environment it keeps what a launcher may have set.
    pub(crate) fn for_other_nodes(mut self) -> Self {
        self.own_settings.retain(|name| bears_on_mpi(name));
        self.environment.retain(|name, _| {
            (launcher::is_own_variable(name) || self.own_settings.contains(name))
                && bears_on_mpi(name)
        });
        let invocation = &mut self.invocation;
        invocation.hosts.clear();
        let arguments = Line::of(invocation).map(|line| line.arguments());
        let first = command::parts(invocation).into_iter().next();
        let end = first.map(|part| arguments.map_or(part.at + 1, |count| part.end - count));
        invocation.program.truncate(end.unwrap_or_default());
        invocation
            .program_file
            .iter_mut()
            .for_each(|it| it.arguments.clear());
        self
    }
}
