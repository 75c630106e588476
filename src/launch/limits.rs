//! Resource limits: the job gets the user's, and this process takes all that it may.

use std::sync::OnceLock;

use nix::sys::resource::{self, RLIM_INFINITY};

use crate::case::{Limit, Limits, Resource};
use crate::probe;

/// The limits that this process was started with.
pub(crate) fn original_limits() -> &'static Limits {
    static ORIGINAL: OnceLock<Limits> = OnceLock::new();
    ORIGINAL.get_or_init(probe::own_limits)
}

/// The stack's limit is also the size of each new thread's, so more is not better.
const ENOUGH_STACK: u64 = 8 << 20;

/// Does `work` in spite of the low limits that this process may be diagnosing.
pub(crate) fn with_room<T: Send>(work: impl Fn() -> T + Sync) -> T {
    raise_soft_limits();
    let stack = original_limits().get(&Resource::Stack);
    if stack
        .and_then(|limit| limit.hard)
        .is_none_or(|hard| hard >= ENOUGH_STACK)
    {
        return work();
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(ENOUGH_STACK as usize);
        match thread.spawn_scoped(scope, &work) {
            Ok(thread) => thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => work(),
        }
    })
}

fn raise_soft_limits() {
    for (&resource, limit) in original_limits() {
        let wanted = match resource {
            Resource::Stack => limit
                .soft
                .map(|soft| soft.max(ENOUGH_STACK).min(limit.hard.unwrap_or(u64::MAX))),
            _ => limit.hard,
        };
        apply(
            resource,
            Limit {
                soft: wanted,
                ..*limit
            },
        );
    }
    super::sys::spare_memory_and_survive_file_limits();
}

/// Sets one limit, if it can. Makes a single system call, so it may follow a fork.
pub(super) fn apply(resource: Resource, limit: Limit) {
    let _ = resource::setrlimit(
        probe::rlimit(resource),
        limit.soft.unwrap_or(RLIM_INFINITY),
        limit.hard.unwrap_or(RLIM_INFINITY),
    );
}
