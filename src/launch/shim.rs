//! The preloaded library (shim.c), and the variables that steer it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::tree;
use crate::case::Environment;
use crate::launcher::{self, Launcher};

pub(super) const WATCHING: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));
const STOPPING: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim_stop.so"));

pub(super) const TOKEN: &str = "MPI_DOCTOR_TOKEN";
/// Our path. Where it is set, a launcher is handed to `__launch`.
pub(super) const TOOL: &str = "MPI_DOCTOR_TOOL";
/// The inodes of the pipes that we read the job's output from.
pub(super) const STREAMS: &str = "MPI_DOCTOR_STREAMS";
/// The name of a remote rank's node.
pub(super) const HOST: &str = "MPI_DOCTOR_HOST";
const SHIM: &str = "MPI_DOCTOR_SHIM";
const EVENTS: &str = "MPI_DOCTOR_EVENTS";
const EVENTS_INODE: &str = "MPI_DOCTOR_EVENTS_INODE";
/// The lists of variables in which a rank finds its number and the number of ranks.
pub(super) const RANK_VARIABLES: &str = "MPI_DOCTOR_RANK_VARIABLES";
pub(super) const SIZE_VARIABLES: &str = "MPI_DOCTOR_SIZE_VARIABLES";
/// The id of a rank's first process, whose exit is the rank's.
pub(super) const FIRST: &str = "MPI_DOCTOR_FIRST";
/// In a container: the id of the runtime's process, by which the rank is known outside.
pub(super) const OUTER_PID: &str = "MPI_DOCTOR_OUTER_PID";
/// AddressSanitizer otherwise refuses to start behind a preloaded library.
const ASAN_OPTION: &str = "verify_asan_link_order=0";

/// The shim as a file in memory: it needs no executable folder, and no other user can reach it.
pub(super) fn create(stopping: bool) -> io::Result<OwnedFd> {
    in_memory(if stopping { STOPPING } else { WATCHING })
}

pub(super) fn in_memory(library: &[u8]) -> io::Result<OwnedFd> {
    let mut file = File::from(super::sys::memory_file(c"mpi-doctor-shim")?);
    // The job's limit on files holds for this one too, and passing it would raise a signal.
    let (soft, hard) = getrlimit(Resource::RLIMIT_FSIZE)?;
    if hard < library.len() as u64 {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    setrlimit(Resource::RLIMIT_FSIZE, hard, hard)?;
    let written = file.write_all(library);
    setrlimit(Resource::RLIMIT_FSIZE, soft, hard)?;
    written?;
    Ok(file.into())
}

/// The path of a descriptor of ours, or of the same one in `holder`. Unlike /proc/self, it also
/// holds in a child that closed it.
pub(super) fn path_of(descriptor: &impl AsRawFd, holder: Option<u32>) -> io::Result<String> {
    let own = std::fs::read_link("/proc/self")?;
    let pid = holder.map_or(own.display().to_string(), |pid| pid.to_string());
    Ok(format!("/proc/{pid}/fd/{}", descriptor.as_raw_fd()))
}

/// What tells a pipe or a socket from whatever else may take its number. A file has none, since
/// events must never be written to one.
pub(super) fn inode(descriptor: impl AsFd) -> Option<String> {
    let found = nix::sys::stat::fstat(descriptor).ok()?;
    (found.st_mode & libc::S_IFMT != libc::S_IFREG).then(|| found.st_ino.to_string())
}

pub(super) fn is_preloaded_in(pid: i32) -> bool {
    let both = tree::variable(pid, SHIM).zip(tree::variable(pid, "LD_PRELOAD"));
    both.is_some_and(|(shim, preload)| preload.contains(&shim))
}

/// How the shim in a job's processes reaches us.
#[derive(Clone, Debug)]
pub(super) struct Link {
    /// A random word, a space, and the number of the launch.
    pub(super) token: String,
    pub(super) shim: String,
    /// The path of a pipe, or the number of a descriptor.
    pub(super) events: String,
    pub(super) events_inode: String,
}

/// How a process tells that it is a rank, and which.
#[derive(Clone, Copy)]
pub(super) enum Numbering {
    /// By this launcher's variables.
    By(&'static Launcher),
    /// It has this number, among this many.
    Given(Option<u32>, Option<u32>),
    /// By any launcher's variable that is not set already.
    Any,
}

impl Link {
    pub(super) fn new(
        token: &str,
        shim: &OwnedFd,
        holder: Option<u32>,
        events: &OwnedFd,
    ) -> io::Result<Self> {
        Ok(Self {
            token: format!("{token} 0"),
            shim: path_of(shim, holder)?,
            events: path_of(events, None)?,
            events_inode: inode(events).unwrap_or_default(),
        })
    }

    /// The link that this process's environment holds, for a launch that this process makes.
    pub(super) fn inherited() -> Option<Self> {
        let link = Self::of_rank()?;
        let token = format!("{} {}", link.token.split(' ').next()?, tree::own_pid());
        Some(Self { token, ..link })
    }

    /// The link that this process's environment holds.
    pub(super) fn of_rank() -> Option<Self> {
        let variable = |name| std::env::var(name).ok();
        Some(Self {
            token: variable(TOKEN)?,
            shim: variable(SHIM)?,
            events: variable(EVENTS)?,
            events_inode: variable(EVENTS_INODE)?,
        })
    }

    /// Whether events go to our own pipe, and not through the launcher.
    pub(super) fn is_local(&self) -> bool {
        self.events.starts_with('/')
    }

    /// Where events go, if its path or number still leads there.
    pub(super) fn channel(&self) -> Option<File> {
        if self.is_local() {
            return self.open_events();
        }
        let copy = super::sys::copy_of(self.events.parse().ok()?)?;
        (inode(&copy)? == self.events_inode).then(|| copy.into())
    }

    pub(super) fn writer(&self) -> Box<dyn Write> {
        match self.channel() {
            Some(channel) => Box::new(channel),
            None => Box::new(io::sink()),
        }
    }

    /// The pipe of events, if its path still leads to it.
    pub(super) fn open_events(&self) -> Option<File> {
        use std::os::unix::fs::MetadataExt;
        let found = std::fs::metadata(&self.events).ok()?;
        let is_ours = !found.is_file() && found.ino().to_string() == self.events_inode;
        is_ours.then(|| {
            File::options()
                .read(true)
                .write(true)
                .open(&self.events)
                .ok()
        })?
    }

    /// Makes an environment load the shim.
    pub(super) fn install(&self, environment: &mut Environment, numbering: Numbering) {
        // The shim looks for a name with a space on each side.
        let list = |names: &mut dyn Iterator<Item = &str>| {
            format!(" {} ", Vec::from_iter(names).join(" "))
        };
        let (ranks, size) = match numbering {
            Numbering::By(launcher) => {
                (launcher.rank_variables.0.into(), launcher.size_variables.0)
            }
            Numbering::Given(rank, size) => {
                let names = ["MPI_DOCTOR_RANK", "MPI_DOCTOR_SIZE"];
                let given = names.iter().zip([rank, size]);
                environment
                    .extend(given.filter_map(|(&name, it)| Some((name.into(), it?.to_string()))));
                (names[0].into(), names[1])
            }
            Numbering::Any => (
                list(
                    &mut launcher::rank_variables().filter(|name| !environment.contains_key(*name)),
                ),
                "",
            ),
        };
        // Last, so that a profiler or a sanitizer that the user preloads still comes first.
        append(environment, "LD_PRELOAD", &self.shim);
        append(environment, "ASAN_OPTIONS", ASAN_OPTION);
        let steering = [
            (TOKEN, self.token.clone()),
            (SHIM, self.shim.clone()),
            (EVENTS, self.events.clone()),
            (EVENTS_INODE, self.events_inode.clone()),
            (RANK_VARIABLES, ranks),
            (SIZE_VARIABLES, size.into()),
            ("MPI_DOCTOR_PROGRAM", super::own_path()),
            (
                "MPI_DOCTOR_RUNTIMES",
                list(&mut crate::container::known_commands()),
            ),
            ("MPI_DOCTOR_LAUNCHERS", list(&mut launcher::commands())),
            ("MPI_DOCTOR_DAEMONS", list(&mut launcher::daemons())),
            (
                "MPI_DOCTOR_OUT_OF_REACH",
                list(&mut launcher::leaving_commands()),
            ),
        ];
        environment.extend(steering.map(|(name, value)| (name.into(), value)));
    }

    /// Undoes [`Self::install`].
    pub(super) fn remove(&self, environment: &mut Environment) {
        environment
            .retain(|name, _| !name.starts_with("MPI_DOCTOR_") || name == "MPI_DOCTOR_KNOWLEDGE");
        for (name, own) in [
            ("LD_PRELOAD", self.shim.as_str()),
            ("ASAN_OPTIONS", ASAN_OPTION),
        ] {
            let value = environment.remove(name).unwrap_or_default();
            let kept = value
                .split(':')
                .filter(|entry| *entry != own && !entry.is_empty());
            let kept: Vec<_> = kept.collect();
            environment.extend((!kept.is_empty()).then(|| (name.into(), kept.join(":"))));
        }
    }
}

pub(super) fn append(environment: &mut Environment, name: &str, entry: &str) {
    let value = environment.entry(name.into()).or_default();
    if !value.is_empty() {
        value.push(':');
    }
    value.push_str(entry);
}
