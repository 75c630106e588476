//! The modes in which mpi-doctor runs inside a job. Each ends by becoming the job's own process.

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use nix::fcntl::{FcntlArg, fcntl};
use serde::{Deserialize, Serialize};

use super::arrange::{self, Means};
use super::container::Outside;
use super::events::{Message, Reporter};
use super::output_files::{self, OutputFiles};
use super::shim::{self, Link, Numbering};
use super::{Mode, early_survey, own_environment, payload, plan_here, process, sys};
use crate::case::{Environment, LauncherFamily};
use crate::command::Names;
use crate::container::Line;
use crate::{command, probe, scheduler};

/// As the loader says it, so that the same rules apply.
const NO_LIBRARY: &str = "cannot open shared object file: No such file or directory";

/// What `__rank` is told.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct RankOrders {
    pub(super) token: String,
    /// The path and inode of our pipe. Without them, events go to standard error.
    pub(super) pipe: Option<(String, String)>,
    pub(super) family: LauncherFamily,
    pub(super) stop: bool,
    /// Whether the program is a stand-in, and none of the user's.
    pub(super) replaced: bool,
    pub(super) before_main: bool,
    pub(super) thread_level: Option<u32>,
    /// What the first rank on each node is to find out before it starts.
    pub(super) survey: Option<String>,
}

/// `__rank ORDERS PROGRAM...`: runs a rank with the shim.
pub(crate) fn rank_main(arguments: &[OsString]) -> ExitCode {
    let words = process::lossy(arguments);
    let Some((orders, program)) = words.split_first() else {
        return fail(&anyhow!("__rank: too few arguments"));
    };
    let Some(mut orders) = payload::decode::<RankOrders>(orders) else {
        return fail(&anyhow!("__rank: its orders are damaged"));
    };
    let launcher = orders.family.record();
    let alone = orders.family == LauncherFamily::Singleton;
    let environment = own_environment();
    let mut reporter = Reporter::new(&orders.token, launcher.node_variable);
    let number = |names: Names| {
        names
            .iter()
            .find_map(|name| environment.get(name)?.parse().ok())
    };
    reporter.rank = number(launcher.rank_variables).or(alone.then_some(0));
    let link = link_to(&orders);
    let mut channel = link.writer();
    let job_id = scheduler::job(&environment).map_or("-", |(_, id)| id);
    let container = Line::parse(program);
    // A lone container is no rank: those of the launch inside it report for themselves.
    if !(alone && container.is_some()) {
        reporter.send(&mut channel, "placed", job_id);
    }
    let is_first = launcher
        .local_rank_variable
        .and_then(|it| number(Names(it)))
        == Some(0);
    if let Some(question) = orders
        .survey
        .take()
        .filter(|_| is_first && link.channel().is_some())
    {
        early_survey::run(&orders.token, &question);
    }
    let Some(line) = container else {
        drop(channel);
        let numbering = match alone {
            true => Numbering::Given(Some(0), None),
            false => Numbering::By(launcher),
        };
        return become_rank(
            &orders,
            link,
            numbering,
            reporter,
            environment,
            program,
            arguments,
        );
    };
    let size = number(launcher.size_variables);
    if !orders.stop {
        // An image may take minutes to start, and that is no stall of the launcher's.
        reporter.send(
            &mut channel,
            "start",
            &size.map_or(-1, i64::from).to_string(),
        );
    }
    let outside = Outside {
        orders: orders.clone(),
        link: &link,
        reporter: &reporter,
        size,
        is_last: true,
        environment: &environment,
    };
    let mut command = match outside.command(&line, arguments) {
        Ok(command) => command,
        Err(error) => {
            reporter.send(&mut channel, "blind", &format!("{error:#}"));
            if orders.stop {
                return fail(&error);
            }
            process::command(program, arguments, &environment)
        }
    };
    drop(channel);
    fail(&anyhow!(command.exec()).context(format!("cannot run {}", program[0])))
}

/// Makes the shim here, and runs the program with it. `typed` has the program's words as bytes.
pub(super) fn become_rank(
    orders: &RankOrders,
    mut link: Link,
    numbering: Numbering,
    reporter: Reporter,
    mut environment: Environment,
    program: &[String],
    typed: &[OsString],
) -> ExitCode {
    let name = program.first().map_or("", String::as_str);
    let file = command::resolve(name, &environment, Path::new("."));
    match create_shim(orders, file.as_deref()) {
        Ok(shim) => {
            link.shim = shim;
            link.install(&mut environment, numbering);
            let level = orders.thread_level.map(|level| level.to_string());
            let steering = [
                (shim::HOST, Some(reporter.host)),
                (
                    "MPI_DOCTOR_BEFORE_MAIN",
                    orders.before_main.then(|| "1".into()),
                ),
                ("MPI_DOCTOR_THREAD_LEVEL", level),
            ];
            environment.extend(
                steering
                    .into_iter()
                    .filter_map(|(name, value)| Some((name.into(), value?))),
            );
        }
        Err(error) => {
            let reason = format!("{error:#} on {}", reporter.host);
            reporter.send(&mut link.writer(), "blind", &reason);
            if orders.stop {
                return fail(&error.context("the program was not run, as it could not be stopped"));
            }
        }
    }
    let error = process::command(program, typed, &environment).exec();
    fail(&anyhow!(error).context(format!("cannot run {name}")))
}

/// A channel that outlives `exec`.
fn link_to(orders: &RankOrders) -> Link {
    // A copy, since the program may redirect its own.
    let stderr = || {
        Some((
            out_of_the_way(std::io::stderr()).ok()?.to_string(),
            shim::inode(std::io::stderr())?,
        ))
    };
    let (events, events_inode) = orders.pipe.clone().or_else(stderr).unwrap_or_default();
    Link {
        token: orders.token.clone(),
        shim: String::new(),
        events,
        events_inode,
    }
}

/// The path of a shim that outlives `exec`. The program's file may differ from node to node.
fn create_shim(orders: &RankOrders, program: Option<&Path>) -> anyhow::Result<String> {
    if let Some(program) = program.filter(|_| orders.stop) {
        let linkage = probe::linkage(program);
        ensure!(
            linkage.takes_shim && (orders.replaced || !linkage.contains_init),
            "{} takes no preloaded library",
            program.display()
        );
    }
    let shim = out_of_the_way(shim::create(orders.stop).context("cannot create the shim")?)?;
    let shim = shim::path_of(&shim, None).context("/proc is not readable")?;
    ensure!(sys::can_load_shim(&shim), "the shim cannot be loaded");
    Ok(shim)
}

/// An inheritable copy of a descriptor, above those that scripts and launchers use by number.
pub(super) fn out_of_the_way(descriptor: impl AsFd) -> anyhow::Result<i32> {
    let copy = fcntl(&descriptor, FcntlArg::F_DUPFD(900))
        .or_else(|_| fcntl(&descriptor, FcntlArg::F_DUPFD(10)));
    copy.context("no file descriptor is free")
}

/// `__hello LIBMPI [NEEDED...]` or `__hello --as PROGRAM`: the built-in test program, with that libmpi or that
/// program's. The shim makes the exchange and ends it.
pub(crate) fn hello_main(arguments: &[OsString]) -> ExitCode {
    let library = match process::lossy(arguments).as_slice() {
        [flag, program] if flag == "--as" => libmpi_of(program),
        [libmpi, needed @ ..] => match needed.iter().find(|it| !Path::new(it).exists()) {
            Some(absent) => Err(anyhow!(
                "error while loading shared libraries: {absent}: {NO_LIBRARY}"
            )),
            None => Ok(libmpi.clone()),
        },
        [] => Err(anyhow!("__hello: too few arguments")),
    };
    let started = library.and_then(|library| {
        sys::start_mpi(&library)
            .map_err(|reason| anyhow!("error while loading shared libraries: {reason}"))
    });
    fail(
        &started
            .err()
            .unwrap_or(anyhow!("the built-in test program ran without its shim")),
    )
}

/// The libmpi that a program would get, unless the loader would fail to start it.
fn libmpi_of(program: &str) -> anyhow::Result<String> {
    let environment = own_environment();
    let file = command::resolve(program, &environment, Path::new("."));
    ensure!(
        file.is_some() || program.is_empty(),
        "cannot run {program}: No such file or directory"
    );
    let missing = file.and_then(|file| probe::loading(&file, &environment).missing.pop());
    if let Some(name) = missing {
        anyhow::bail!("{program}: error while loading shared libraries: {name}: {NO_LIBRARY}");
    }
    let library = probe::libmpi_of_program(program, &environment);
    library.with_context(|| format!("{} finds no shared MPI library", super::own_path()))
}

/// `__launch FILE WORDS...`: tells of a launcher that a script runs, and arranges its launch.
pub(crate) fn launch_main(arguments: &[OsString]) -> ExitCode {
    let words = process::lossy(arguments);
    let Some(((file, words), link)) = words.split_first().zip(Link::inherited()) else {
        return fail(&anyhow!("__launch: not inside a job"));
    };
    let mut plan = plan_here(words);
    let streams = plan
        .environment
        .get(shim::STREAMS)
        .cloned()
        .unwrap_or_default();
    let own_stream = shim::inode(std::io::stderr());
    let means = Means {
        link: &link,
        hears_launcher: streams
            .split(' ')
            .any(|stream| Some(stream) == own_stream.as_deref()),
    };
    let in_batch_job = plan.environment.contains_key(super::batch_hook::RECORDS);
    link.remove(&mut plan.environment);
    let (mut line, mut environment) = (words.to_vec(), plan.environment.clone());
    // `mpirun --version` is no launch, and once we have left nobody listens.
    let launches = !plan.invocation.program.is_empty() || plan.not_understood().is_some();
    if in_batch_job && launches {
        let mut recorder = [super::own_path(), "__record".into()].to_vec();
        let found = command::resolve(&words[0], &environment, Path::new("."));
        let is_same = found.is_some_and(|found| found == Path::new(file));
        recorder.push(if is_same { &words[0] } else { file }.clone());
        recorder.extend_from_slice(&words[1..]);
        // If that fails, the launch is made without it.
        let _ = process::command(&recorder, arguments, &environment).exec();
    } else if let Some(mut pipe) = link.open_events().filter(|_| launches)
        && let Ok(arranged) = arrange::arrange(&plan, Mode::Watch, None, &means)
    {
        plan.invocation.redirections = output_files::redirections();
        let files = OutputFiles::before(&plan);
        let message = Message::Launch(plan.into(), arranged.unwatched, files);
        Reporter::new(&link.token, None).send_message(&mut pipe, &message);
        // It must stay open for the launcher that this process becomes.
        std::mem::forget(arranged.file);
        (line, environment) = (arranged.plan.words(), arranged.plan.environment);
    }
    let name = line
        .first_mut()
        .map(|first| std::mem::replace(first, file.clone()));
    let mut command = process::command(&line, arguments, &environment);
    fail(&command.arg0(name.unwrap_or_default()).exec().into())
}

pub(super) fn fail(error: &anyhow::Error) -> ExitCode {
    let _ = writeln!(std::io::stderr(), "mpi-doctor: {error:#}");
    ExitCode::from(127)
}
