//! One allocation that all trials share. It ends with this process, however that ends.

use std::io::Read;
use std::process::{ExitCode, Stdio};

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{own_environment, own_path, payload, process, sys};
use crate::case::Environment;
use crate::command::Plan;

const MARKER: &str = "@mpi-doctor-allocation ";

/// Nodes that a scheduler has granted.
pub(crate) struct Allocation {
    /// The variables that place a launch in it.
    pub(crate) variables: Environment,
    request: Request,
}

/// The scheduler's command, which runs `__allocated` until that one's input closes.
struct Request(Child);

impl Drop for Request {
    fn drop(&mut self) {
        // One that still waits in the queue reads no input.
        if let Some(pid) = self.0.id() {
            sys::send(pid.cast_signed(), libc::SIGTERM);
        }
    }
}

impl Allocation {
    /// Runs an allocator's command line in a plan's setting, and waits for the nodes.
    /// Dropping the future gives up.
    pub(crate) async fn request(words: &[String], allocator: &Plan) -> Result<Self, String> {
        let words = [words, &[own_path(), "__allocated".into()]].concat();
        tracing::debug!("starting {}", crate::command::join(&words));
        let mut command = process::command(&words, &[], &allocator.environment);
        sys::prepare_child(&mut command, allocator, true, None);
        let failed = |error: std::io::Error| format!("cannot run {}: {error}", words[0]);
        let (reader, writer) = std::io::pipe().map_err(failed)?;
        command
            .stdin(Stdio::piped())
            .stdout(writer.try_clone().map_err(failed)?)
            .stderr(writer);
        let request = Request(Command::from(command).spawn().map_err(failed)?);
        let reader = tokio::net::unix::pipe::Receiver::from_owned_fd(reader.into());
        let (mut lines, mut said) = (BufReader::new(reader.map_err(failed)?).lines(), Vec::new());
        while let Ok(Some(line)) = lines.next_line().await {
            if let Some(mut variables) = line
                .strip_prefix(MARKER)
                .and_then(payload::decode::<Environment>)
            {
                variables.retain(|name, value| allocator.environment.get(name) != Some(value));
                // It must not block on what it says later.
                tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
                return Ok(Self { variables, request });
            }
            said.push(line);
        }
        Err(format!(
            "no nodes were granted for trials: {}",
            said.join("; ")
        ))
    }

    /// Gives the nodes back.
    pub(crate) async fn release(mut self) {
        drop(self.request.0.stdin.take());
        let _ =
            tokio::time::timeout(std::time::Duration::from_secs(5), self.request.0.wait()).await;
    }
}

/// `__allocated`: tells its environment, and waits for its input to close.
pub(crate) fn allocated_main() -> ExitCode {
    println!("\n{MARKER}{}", payload::encode(&own_environment()));
    let _ = std::io::stdin().read(&mut [0]);
    ExitCode::SUCCESS
}
