//! Makes a launcher's remote start one step at a time, to find the step that fails.
//!
//! It logs in to the job's own nodes only, and starts no daemon there.

use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::process::Command;
use tokio::task::JoinSet;

use crate::case::{FailedStep, StartStep};
use crate::command::{self, Plan};

const TIME_LIMIT: Duration = Duration::from_secs(12);

/// Prints a line for each step. `$0` is the daemon, and `$1` the libraries that come with it.
const STEPS: &str = "echo; echo @step shell; [ -n \"$0\" ] || exit 0; \
    [ -x \"$0\" ] || { echo @failed daemon; exit 0; }; \
    LD_LIBRARY_PATH=\"$1:$LD_LIBRARY_PATH\" ldd \"$0\" 2>&1 | sed -n \"s/ => not found//p\" | sed \"s/^/@failed libraries /\"; \
    command -v \"${0##*/}\" >/dev/null || echo @failed path";

pub(super) async fn failed(plan: &Plan, hosts: &[&String]) -> Vec<FailedStep> {
    let prefix = plan.launcher_prefix().unwrap_or_default();
    let mut daemons = plan
        .launcher()
        .daemons
        .iter()
        .map(|name| prefix.join("bin").join(name));
    let daemon = daemons
        .find(|file| file.is_file())
        .map(|file| file.display().to_string());
    let libraries = prefix.join("lib").display().to_string();
    let line = command::join(&[
        "/bin/sh",
        "-c",
        STEPS,
        daemon.as_deref().unwrap_or_default(),
        &libraries,
    ]);
    let mut logins = JoinSet::new();
    for &host in hosts.iter().filter(|host| !host.starts_with('-')) {
        let mut ssh = Command::new("ssh");
        ssh.args(["-oBatchMode=yes", "-oConnectTimeout=10", host, &line])
            .env_clear()
            .envs(&plan.environment)
            .stdin(Stdio::null())
            .process_group(0)
            .kill_on_drop(true);
        let host = host.clone();
        logins.spawn(async move { (host, tokio::time::timeout(TIME_LIMIT, ssh.output()).await) });
    }
    let mut failed = Vec::new();
    for (host, ended) in logins.join_all().await {
        let found = match ended {
            Ok(Ok(output)) => first_failure(&output),
            Ok(Err(_)) => None,
            Err(_) => Some((
                StartStep::Login,
                format!("no answer within {} s", TIME_LIMIT.as_secs()),
            )),
        };
        failed.extend(found.map(|(step, detail)| FailedStep {
            host,
            step,
            detail: match step {
                StartStep::Shell => leaving_line(plan).unwrap_or(detail),
                _ => detail,
            },
            daemon: daemon.clone(),
        }));
    }
    failed.sort_by(|a, b| (a.step, &a.host).cmp(&(b.step, &b.host)));
    failed
}

fn first_failure(output: &Output) -> Option<(StartStep, String)> {
    let printed = String::from_utf8_lossy(&output.stdout);
    if !printed.lines().any(|line| line == "@step shell") {
        let said = String::from_utf8_lossy(&output.stderr);
        let last = said.lines().rfind(|line| !line.trim().is_empty());
        // 255 is the status of ssh's own failures.
        let step = match output.status.code() {
            Some(255) => StartStep::Login,
            _ => StartStep::Shell,
        };
        return Some((step, last.unwrap_or_default().chars().take(200).collect()));
    }
    let lines = printed
        .lines()
        .filter_map(|line| line.strip_prefix("@failed "));
    let mut failures = lines.map(str::split_whitespace).peekable();
    let step = StartStep::from_name(failures.peek()?.clone().next()?)?;
    let mut details: Vec<_> = failures.filter_map(|mut words| words.nth(1)).collect();
    details.sort_unstable();
    details.dedup();
    Some((step, details.join(", ")))
}

/// The first line of a shell start-up file, as this node sees it, that leaves the shell.
fn leaving_line(plan: &Plan) -> Option<String> {
    let home = Path::new(plan.environment.get("HOME")?);
    let leaves = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["exec", program, ..] => !program.contains(['<', '>']),
        ["exit" | "logout", ..] => true,
        _ => false,
    };
    [".bashrc", ".zshenv", ".cshrc", ".tcshrc"]
        .iter()
        .find_map(|name| {
            let text = command::read_text(&home.join(name)).ok()?;
            let (number, line) = (1..).zip(text.lines()).find(|(_, line)| leaves(line))?;
            Some(format!("~/{name}:{number} has `{}`", line.trim()))
        })
}
