//! Starts a launch's command, with its pipes, its shim and its relay.

use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::{Child, Stdio};

use anyhow::{Context, anyhow};

use super::arrange::{self, Means};
use super::hold::Hold;
use super::relay::Relay;
use super::shim::{self, Link};
use super::streams::Streams;
use super::{Launch, Mode, Terminal, keyboard, process, signals, sys, tree};
use crate::command::Plan;

/// Marks every process of a launch that is ours, so that none is left behind.
pub(super) const OWNER: &str = "MPI_DOCTOR_OWNER";

/// A command that has been started.
pub(super) struct Started {
    pub(super) child: Child,
    pub(super) streams: Streams,
    pub(super) token: String,
    /// Why its ranks cannot be watched.
    pub(super) unwatched: Option<String>,
    pub(super) hold: Option<Hold>,
    mode: Mode,
    relay: Option<Relay>,
    /// The ranks open these by their paths.
    _files: (io::Result<OwnedFd>, OwnedFd, Option<OwnedFd>),
}

/// An error means that nothing was started.
pub(super) fn start(launch: &Launch) -> anyhow::Result<Started> {
    let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
    let token = format!("{:08x}", random >> 32);
    let (streams, [stdout, stderr, events]) =
        Streams::open().context("cannot create pipes for the job")?;
    let shim = shim::create(launch.mode != Mode::Watch);
    let mut relay = (streams.of_output().filter(|_| launch.mode == Mode::Watch))
        .and_then(|pipes| Relay::start(&token, launch.terminal, pipes, shim.as_ref().ok()));
    let link = shim
        .as_ref()
        .map_err(io::Error::to_string)
        .and_then(|shim| {
            let holder = relay.as_ref().map(|relay| relay.pid);
            Link::new(&token, shim, holder, &events).map_err(|error| error.to_string())
        });
    let link = link.map_err(|error| format!("the shim cannot be set up: {error}"));
    let arranged = link.and_then(|link| {
        let means = Means {
            link: &link,
            hears_launcher: true,
        };
        arrange::arrange(launch.plan, launch.mode, launch.stand_in, &means)
    });
    let (mut plan, unwatched, copy) = match arranged {
        Ok(arranged) => (arranged.plan, arranged.unwatched, arranged.file),
        Err(reason) if launch.mode == Mode::Watch => (launch.plan.clone(), Some(reason), None),
        Err(reason) => {
            anyhow::bail!("the ranks could not be stopped for sure, so nothing was run: {reason}")
        }
    };
    if plan.environment.contains_key(shim::TOOL) {
        let inodes = [&stdout, &stderr].map(|pipe| shim::inode(pipe).unwrap_or_default());
        plan.environment
            .insert(shim::STREAMS.into(), inodes.join(" "));
    }
    if launch.mode != Mode::Watch {
        plan.environment.insert(OWNER.into(), token.clone());
    }
    let (hold, theirs) = launch
        .mode
        .is_users()
        .then(|| Hold::prepare(&mut plan))
        .flatten()
        .unzip();
    let child = spawn(launch, &plan, [stdout, stderr], theirs)?;
    if launch.mode.is_users() {
        signals::aim_at(child.id().cast_signed());
    }
    relay
        .iter_mut()
        .for_each(|relay| relay.follow(child.id().cast_signed()));
    Ok(Started {
        child,
        streams,
        token,
        unwatched,
        hold,
        mode: launch.mode,
        relay,
        _files: (shim, events, copy),
    })
}

fn spawn(
    launch: &Launch,
    plan: &Plan,
    [stdout, stderr]: [OwnedFd; 2],
    inherited: Option<OwnedFd>,
) -> anyhow::Result<Child> {
    let words = plan.words();
    let mut command = process::command(&words, launch.typed, &plan.environment);
    let input = match launch.terminal {
        Terminal::Shared | Terminal::Report => keyboard::input(),
        Terminal::Tui if !io::stdin().is_terminal() => Stdio::inherit(),
        Terminal::Tui | Terminal::Nothing => Stdio::null(),
    };
    command.stdin(input).stdout(stdout).stderr(stderr);
    if plan.folder != super::own_folder() {
        command.current_dir(&plan.folder);
    }
    let detach = matches!(launch.terminal, Terminal::Tui | Terminal::Nothing);
    sys::prepare_child(
        &mut command,
        plan,
        detach,
        inherited.as_ref().map(AsRawFd::as_raw_fd),
    );
    let line = crate::command::join(&words);
    tracing::debug!(mode = ?launch.mode, folder = plan.folder, "starting {line}");
    let name = words.first().map_or("", String::as_str);
    command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound if !name.contains('/') => {
            anyhow!("cannot run {name}: no such command on PATH (is its module loaded?)")
        }
        _ => anyhow!(error).context(format!("cannot run {name}")),
    })
}

impl Started {
    /// The command's process, which leads a group of the same number.
    pub(super) fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    /// The processes of a launch that is ours. Of the user's run, none.
    pub(super) fn own_processes(&mut self) -> Vec<i32> {
        if self.mode == Mode::Watch {
            return Vec::new();
        }
        let marked = [OWNER, shim::TOKEN]
            .map(|name| tree::with_variable(name, |value| value.starts_with(&self.token)));
        let first = matches!(self.child.try_wait(), Ok(None)).then(|| self.pid());
        marked.concat().into_iter().chain(first).collect()
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        // From here on the relay carries the output.
        (self.relay, self.hold) = (None, None);
        let runs = matches!(self.child.try_wait(), Ok(None));
        if runs && self.mode != Mode::Watch {
            let processes = self.own_processes();
            processes
                .into_iter()
                .for_each(|pid| sys::send(pid, libc::SIGTERM));
        } else if runs && signals::is_leaving() {
            sys::send(-self.pid(), libc::SIGINT);
        } else if runs {
            // A fault of ours must not end the job, as our own end would.
            let _ = self.child.wait();
        }
        if self.mode.is_users() {
            signals::aim_at(0);
        }
    }
}
