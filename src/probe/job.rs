//! The job as the probes use it: its environment, its folder, and commands run in its place.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Request, ffi, settings};
use crate::case::{Environment, Resource};

/// A request, with the settings of its arguments applied to its environment.
#[derive(Debug, Default)]
pub(super) struct Job {
    pub(super) request: Request,
    /// What a rank sees.
    pub(super) environment: Environment,
}

impl Job {
    pub(super) fn new(request: &Request) -> Self {
        let mut environment = request.environment.clone();
        for setting in settings::without_files(request) {
            if !setting.overridden {
                environment.insert(setting.name, setting.value);
            }
        }
        Self {
            request: request.clone(),
            environment,
        }
    }

    /// A job of which only the environment is known.
    pub(super) fn in_environment(environment: &Environment) -> Self {
        Self {
            environment: environment.clone(),
            ..Self::default()
        }
    }

    /// The same job as its launcher sees it, before the arguments take effect.
    pub(super) fn of_launcher(&self) -> Self {
        Self {
            request: self.request.clone(),
            environment: self.request.environment.clone(),
        }
    }

    /// A variable that is set and not empty.
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        Some(self.environment.get(name)?.as_str()).filter(|value| !value.is_empty())
    }

    /// A path as the job's folder makes it.
    pub(super) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        Path::new(&self.request.folder)
            .join(path)
            .components()
            .collect()
    }

    /// The entries of a variable that holds a list with colons.
    pub(super) fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.variable(name).into_iter().flat_map(|it| it.split(':'))
    }

    /// The file that a variable names, if there is one.
    pub(super) fn file(&self, name: &str) -> Option<PathBuf> {
        Some(self.path(self.variable(name)?)).filter(|path| path.is_file())
    }

    /// The launcher's file, as the job's folder makes it.
    pub(super) fn launcher(&self) -> Option<PathBuf> {
        Some(self.path(self.request.invocation.launcher_path.as_ref()?))
    }

    /// Where the search path would have a command.
    pub(super) fn on_path(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        self.list("PATH").map(move |it| self.path(it).join(name))
    }

    /// The folders of a variable such as `PATH`.
    pub(super) fn folders(&self, name: &str) -> Vec<PathBuf> {
        self.list(name).map(|folder| self.path(folder)).collect()
    }

    /// The file that a command's name stands for.
    pub(super) fn which(&self, name: &str) -> Option<PathBuf> {
        if name.contains('/') {
            return Some(self.path(name));
        }
        self.on_path(name).find(|path| path.is_file())
    }

    /// A command in the job's folder and environment, under its locked-memory limit.
    ///
    /// What the job preloads and where it logs are left out: both would write files of the job's.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let variables = self.environment.iter();
        command
            .env_clear()
            .envs(variables.filter(|(name, _)| !may_write_files(name)))
            .env("LC_ALL", "C");
        if Path::new(&self.request.folder).is_dir() {
            command.current_dir(&self.request.folder);
        }
        let memlock = self.request.limits.get(&Resource::Memlock);
        ffi::process::confine(&mut command, memlock.and_then(|limit| limit.soft));
        command
    }

    /// Takes some of the job's variables away from a command.
    pub(super) fn withhold(&self, command: &mut Command, unwanted: impl Fn(&str) -> bool) {
        for name in self.environment.keys().filter(|name| unwanted(name)) {
            command.env_remove(name);
        }
    }

    /// This program, running one isolated probe.
    pub(super) fn isolated(&self, verb: &str) -> Command {
        let mut command = self.command(own_file());
        command.args(["__probe", verb]);
        command
    }
}

/// Whether a variable brings a profiler or a tracer in, or names a file for a library to write.
fn may_write_files(name: &str) -> bool {
    const STARTS: &str = "LD_PRELOAD LD_AUDIT LD_DEBUG LD_PROFILE MALLOC_TRACE HWLOC_DUMP_ \
        PSM2_PRINT_STATS PSM3_PRINT_STATS";
    const ENDINGS: &str = "_LOG_FILE _LOGFILE _LOG_LOCATION _DEBUG_FILE _DEBUG_FILENAME";
    STARTS.split(' ').any(|start| name.starts_with(start))
        || ENDINGS.split(' ').any(|ending| name.ends_with(ending))
}

/// This program's file.
pub(super) fn own_file() -> PathBuf {
    let file = std::env::current_exe().ok().filter(|file| file.exists());
    let as_started = || std::fs::canonicalize(std::env::args_os().next()?).ok();
    let without_proc = || as_started().filter(|_| !Path::new("/proc/self").exists());
    // The last still works after an upgrade has replaced the file.
    file.or_else(without_proc)
        .unwrap_or_else(|| "/proc/self/exe".into())
}
