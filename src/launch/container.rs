//! Follows a rank into its container.
//!
//! The runtime's line is changed only after the image has been seen to run this program, on the
//! rank's own node. Any other image, such as one with musl or an old glibc, runs as typed.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::arrange::{self, Arranged, Means};
use super::events::{Message, Reporter};
use super::helpers::{self, RankOrders, fail};
use super::shim::{self, Link, Numbering};
use super::stand_in::OWN_FILE;
use super::{Mode, StandIn, own_environment, payload, process, tree};
use crate::case::{Environment, LauncherFamily};
use crate::container::{Descriptors, Entry, Handed, Line};
use crate::{command, launcher, probe};

/// What `__inside` is told, since the runtime may hide every variable.
#[derive(Serialize, Deserialize)]
struct InsideOrders {
    orders: RankOrders,
    rank: Option<u32>,
    size: Option<u32>,
    host: String,
    /// The runtime's process. Inside, process ids may count anew.
    pid: i32,
    /// Whether the container's end is the rank's.
    is_last: bool,
    handed: Handed,
    /// The values that the typed line would have given to the variables that name its verb.
    restored: Environment,
}

/// A rank that is about to start a container.
pub(super) struct Outside<'a> {
    pub(super) orders: RankOrders,
    pub(super) link: &'a Link,
    pub(super) reporter: &'a Reporter,
    pub(super) size: Option<u32>,
    pub(super) is_last: bool,
    pub(super) environment: &'a Environment,
}

impl Outside<'_> {
    /// The command that runs the line with the shim inside, or why there is none.
    pub(super) fn command(self, line: &Line, typed: &[OsString]) -> anyhow::Result<Command> {
        let whole = match self.orders.replaced {
            // No rank would show that it failed to start.
            true if self.orders.family == LauncherFamily::Singleton => {
                probe::container::can_follow(line, None, self.environment)
                    .map_err(|reason| anyhow!(reason))?;
                line.command.clone()
            }
            true => line.command.clone(),
            false => {
                let whole = (line.exec.whole_command)(line, self.environment);
                let whole = whole.filter(|words| !words.is_empty());
                let whole = whole.context("what the image runs is not known")?;
                probe::container::can_follow(line, Some(&whole[0]), self.environment)
                    .map_err(|reason| anyhow!(reason))?;
                whole
            }
        };
        let channel = self.link.channel();
        // Standard error then carries the events, and a script may have sent that to a file.
        ensure!(
            line.exec.descriptors != Descriptors::Closed
                || shim::inode(std::io::stderr()).as_ref() == Some(&self.link.events_inode),
            "{} passes on no descriptor",
            line.name()
        );
        let verbs = line.exec.verb_variables.iter();
        let restored = verbs.filter_map(|name| Some((name.into(), line.verb.clone()?)));
        let entry = Entry::new(line.clone(), channel.as_ref().map(AsFd::as_fd), |handed| {
            let orders = InsideOrders {
                orders: self.orders,
                rank: self.reporter.rank,
                size: self.size,
                host: self.reporter.host.clone(),
                pid: tree::own_pid(),
                is_last: self.is_last,
                handed,
                restored: restored.collect(),
            };
            [vec!["__inside".into(), payload::encode(&orders)], whole].concat()
        })?;
        let mut command = process::command(&entry.words, typed, self.environment);
        entry.equip(&mut command);
        Ok(command)
    }
}

/// `__enter FILE WORDS...`: a rank's script runs a container runtime.
pub(crate) fn enter_main(arguments: &[OsString]) -> ExitCode {
    let words = process::lossy(arguments);
    let Some(((file, typed), link)) = words.split_first().zip(Link::of_rank()) else {
        return fail(&anyhow!("__enter: not inside a job"));
    };
    let mut environment = own_environment();
    let number = |list: &str| {
        let mut names = environment.get(list)?.split_whitespace();
        names.find_map(|name| environment.get(name)?.parse().ok())
    };
    let mut reporter = Reporter::new(&link.token, Some(shim::HOST));
    reporter.rank = number(shim::RANK_VARIABLES);
    let size = number(shim::SIZE_VARIABLES);
    let is_last = environment.get(shim::FIRST) == Some(&tree::own_pid().to_string());
    link.remove(&mut environment);
    let words = [std::slice::from_ref(file), &typed[1..]].concat();
    let mut channel = link.writer();
    let followed = Line::parse(&words)
        .with_context(|| format!("they run through {file}"))
        .and_then(|line| {
            if reporter.rank == Some(0) {
                let mut settings = environment.clone();
                settings.retain(|name, _| {
                    probe::bears_on_mpi(name) && !launcher::is_own_variable(name)
                });
                reporter.send_message(&mut channel, &Message::Container(typed.to_vec(), settings));
            }
            let orders = RankOrders {
                token: link.token.clone(),
                pipe: link
                    .is_local()
                    .then(|| (link.events.clone(), link.events_inode.clone())),
                ..RankOrders::default()
            };
            let outside = Outside {
                orders,
                link: &link,
                reporter: &reporter,
                size,
                is_last,
                environment: &environment,
            };
            outside.command(&line, arguments)
        });
    let mut command = followed.unwrap_or_else(|error| {
        reporter.send(&mut channel, "blind", &format!("{error:#}"));
        process::command(&words, arguments, &environment)
    });
    drop(channel);
    fail(&command.arg0(&typed[0]).exec().into())
}

/// `__inside ORDERS PROGRAM...`: runs a rank with the shim, in its container.
pub(crate) fn inside_main(arguments: &[OsString]) -> ExitCode {
    let words = process::lossy(arguments);
    let both = words.split_first();
    let both = both.and_then(|(orders, program)| Some((payload::decode(orders)?, program)));
    let Some((inside, mut program)): Option<(InsideOrders, _)> = both else {
        return fail(&anyhow!("__inside: its orders are damaged"));
    };
    let link = link_through(inside.handed.take(), &inside.orders);
    let reporter = Reporter {
        token: inside.orders.token.clone(),
        rank: inside.rank,
        host: inside.host,
        pid: inside.pid,
    };
    if inside.orders.replaced && inside.orders.family == LauncherFamily::Singleton {
        let Err(error) = try_launch(program, &link);
        reporter.send(&mut link.writer(), "blind", &format!("{error:#}"));
        return fail(&error);
    }
    let mut environment = own_environment();
    for (name, value) in inside.restored {
        environment.entry(name).and_modify(|old| *old = value);
    }
    if inside.orders.replaced {
        // The stand-in is this very process, so the prefixes cannot run before it.
        environment =
            command::Plan::new(program, environment, Default::default(), ".".into()).environment;
        program = &program[command::prefixes_length(program).unwrap_or(0)..];
    }
    if !inside.is_last {
        // What the runtime and the image set is not the doing of the rank's own code.
        let mut channel = link.writer();
        let given = environment
            .iter()
            .filter(|_| inside.rank == Some(0) && link.is_local());
        for (name, value) in
            given.filter(|(name, value)| probe::bears_on_mpi(name) && !value.contains('\n'))
        {
            reporter.send(&mut channel, "given", &format!("{name}={value}"));
        }
        environment.insert(shim::FIRST.into(), "0".into());
    }
    environment.insert(shim::OUTER_PID.into(), inside.pid.to_string());
    let numbering = Numbering::Given(inside.rank, inside.size);
    helpers::become_rank(
        &inside.orders,
        link,
        numbering,
        reporter,
        environment,
        program,
        arguments,
    )
}

/// Becomes a trial of the launch that a container holds.
fn try_launch(words: &[String], link: &Link) -> anyhow::Result<Infallible> {
    let plan = super::plan_here(words)
        .without_side_effects()
        .map_err(|reason| anyhow!(reason))?;
    ensure!(
        !plan.is_remote(),
        "the launcher in the container starts ranks on other nodes"
    );
    // This program has no path here, but the launcher that we become can keep it open.
    let own_file = helpers::out_of_the_way(File::open(OWN_FILE)?)?;
    super::set_own_path(shim::path_of(&own_file, None)?);
    let mode = Mode::Trial {
        run_main: false,
        thread_level: None,
    };
    let means = Means {
        link,
        hears_launcher: true,
    };
    let arranged = arrange::arrange(&plan, mode, Some(&StandIn::LikeProgram), &means);
    let Arranged {
        plan, file: _kept, ..
    } = arranged.map_err(|reason| anyhow!(reason))?;
    Err(process::command(&plan.words(), &[], &plan.environment)
        .exec()
        .into())
}

/// The link over a descriptor that was handed in or, without one, over standard error.
fn link_through(channel: Option<OwnedFd>, orders: &RankOrders) -> Link {
    let stderr = || std::io::stderr().as_fd().try_clone_to_owned().ok();
    let channel = channel.or_else(stderr);
    let kept = channel
        .as_ref()
        .and_then(|it| helpers::out_of_the_way(it).ok());
    let mut link = Link {
        token: orders.token.clone(),
        shim: String::new(),
        events: kept.unwrap_or(-1).to_string(),
        events_inode: channel.as_ref().and_then(shim::inode).unwrap_or_default(),
    };
    // By its path, the pipe of events also serves a child that closes its descriptors.
    let path = kept.filter(|_| orders.pipe.is_some());
    if let Some(events) = path.and_then(|it| shim::path_of(&it, None).ok()) {
        let by_path = Link {
            events,
            ..link.clone()
        };
        link = if by_path.open_events().is_some() {
            by_path
        } else {
            link
        };
    }
    link
}
