//! Probes this node in a child process, so that no probe can end the tool or hold up the TUI.

use std::io;
use std::process::{ExitStatus, Stdio};

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::case::{Gap, Node};
use crate::probe::{self, Request};

pub(super) async fn survey(request: &Request) -> Node {
    let passive = Request {
        passive: true,
        ..request.clone()
    };
    let (mut node, reason) = match in_child(request).await {
        Ok(Ok(node)) => return node,
        Ok(Err(status)) => {
            let node = in_child(&passive).await.ok().and_then(Result::ok);
            let node = node.unwrap_or_else(|| probe::unsurveyed(request));
            (node, format!("the probes ended with {status}"))
        }
        // Under a hard limit on processes there is no child to be had. Reading is safe here.
        Err(error) => (
            probe::survey(&passive),
            format!("the probes could not be started: {error}"),
        ),
    };
    node.gaps.insert(0, Gap::new("survey", reason));
    node
}

/// The node, or else how the child ended. It is an error if no child can be started.
async fn in_child(request: &Request) -> io::Result<Result<Node, ExitStatus>> {
    // By this path even if the program's file was replaced while the job ran.
    tracing::debug!(request.passive, "starting the probes");
    let mut command = Command::new("/proc/self/exe");
    crate::launch::start_by_fork(command.as_std_mut());
    let mut child = command
        .envs(crate::debug_log::for_child())
        .args(["__probe", "survey"])
        .process_group(0)
        .kill_on_drop(true)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // If the child has died, its status says why.
        let _ = stdin.write_all(&serde_json::to_vec(request)?).await;
    }
    let output = child.wait_with_output().await?;
    Ok(serde_json::from_slice(&output.stdout).map_err(|_| output.status))
}
