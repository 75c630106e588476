//! Reads a node's facts just before its first rank starts, so that a healthy job needs no second
//! launch. It is over before the rank begins, and it only reads.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{own_path, payload, sys};
use crate::command::Plan;
use crate::probe::Request;

/// A slow file system must not hold a job up.
const LIMIT: Duration = Duration::from_secs(2);

/// What `__node` is to be asked on each node of this launch.
pub(super) fn question(plan: &Plan) -> String {
    let request = Request {
        invocation: plan.invocation.clone(),
        environment: plan.rank_environment(),
        folder: plan.folder.clone(),
        passive: true,
        ..Request::default()
    };
    payload::encode(&(request.for_other_nodes(), ""))
}

/// Has `__node` answer on standard error.
pub(super) fn run(token: &str, question: &str) {
    let mut command = Command::new(own_path());
    sys::start_by_fork(&mut command);
    command.args(["__node", token, question]);
    let Ok(mut child) = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn() else {
        return;
    };
    let started = Instant::now();
    // One that is stuck in the kernel is given up.
    while matches!(child.try_wait(), Ok(None)) && started.elapsed() < 2 * LIMIT {
        if started.elapsed() > LIMIT {
            let _ = child.kill();
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
