//! Keeps the nodes of a launcher that queued for them by itself, until they have been probed.
//!
//! The queue is the cost of a diagnosis, and the user's line must stay as it is. So a library in
//! the launcher delays the one call with which it gives the nodes back.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use super::shim;
use crate::command::Plan;
use crate::launcher::Start;
use crate::probe;

/// Our end of the connection to that library. Dropping it lets the launcher go on.
pub(crate) struct Hold {
    stream: tokio::net::UnixStream,
    _library: OwnedFd,
}

impl Hold {
    /// Prepares a launch. Also gives the descriptor that the launcher must inherit.
    pub(super) fn prepare(plan: &mut Plan) -> Option<(Self, OwnedFd)> {
        let Start::Scheduler(scheduler) = plan.launcher().start else {
            return None;
        };
        let (function, library) = scheduler.node_access.as_ref()?.release;
        // The library must meet the launcher first, or it would be passed on to the ranks.
        let launcher = plan.invocation.launcher_path.as_ref();
        launcher.filter(|path| probe::imports(path.as_ref(), function))?;
        if !plan.asks_scheduler()
            || !plan.invocation.prefix.is_empty()
            || plan.not_understood().is_some()
        {
            return None;
        }
        let library = shim::in_memory(library).ok()?;
        let (ours, theirs) = UnixStream::pair().ok()?;
        ours.set_nonblocking(true).ok()?;
        let stream = tokio::net::UnixStream::from_std(ours).ok()?;
        let path = shim::path_of(&library, None).ok()?;
        let environment = &mut plan.environment;
        let preload = environment.get("LD_PRELOAD").cloned();
        environment.extend(preload.map(|value| ("MPI_DOCTOR_HOLD_PRELOAD".into(), value)));
        environment.insert("MPI_DOCTOR_HOLD".into(), theirs.as_raw_fd().to_string());
        shim::append(environment, "LD_PRELOAD", &path);
        let hold = Self {
            stream,
            _library: library,
        };
        Some((hold, theirs.into()))
    }

    /// Waits until the job is over, and gives its id. `None` if the launcher ended without that.
    pub(super) async fn job_is_over(&mut self) -> Option<String> {
        let mut id = [0; 64];
        let length = tokio::io::AsyncReadExt::read(&mut self.stream, &mut id)
            .await
            .ok()?;
        (length > 0).then(|| String::from_utf8_lossy(&id[..length]).into())
    }
}
