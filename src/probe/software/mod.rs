//! The program and the launcher: what they load, and which MPI they belong to.

mod closure;
pub(super) mod elf;
mod library;
mod loader;
mod loading;
mod mpi;
mod open_mpi;
mod package;
mod program;
mod python;
pub(super) mod search;
pub(super) mod strings;

use std::path::{Path, PathBuf};

use self::closure::Closure;
use self::elf::Elf;
pub(super) use self::library::describe;
pub(crate) use self::loading::{Loading, is_libmpi, loading};
use self::mpi::Mpi;
pub(crate) use self::mpi::default_libmpi;
pub(super) use self::program::problem;
pub(crate) use self::program::{imports, linkage};
use super::files;
use super::job::Job;
use crate::case::{
    Component, Environment, Executable, FoundBy, Gap, LauncherFamily, Library, MpiFamily,
    MpiInstall, ProgramKind,
};

/// The job's software.
#[derive(Debug, Default)]
pub(super) struct Software {
    pub(super) program: Option<Executable>,
    pub(super) launcher: Option<Executable>,
    /// The folder of the parameter files of the job's Open MPI.
    pub(super) open_mpi_configuration: Option<PathBuf>,
}

impl Software {
    /// The program's MPI.
    pub(super) fn mpi(&self) -> Option<&MpiInstall> {
        self.program.as_ref()?.mpi.as_ref()
    }

    /// The program's MPI, if that is Open MPI.
    pub(super) fn open_mpi(&self) -> Option<&MpiInstall> {
        self.mpi().filter(|mpi| mpi.family == MpiFamily::OpenMpi)
    }

    /// The program's copy of a component, and then the launcher's.
    pub(super) fn copies_of(&self, part: Component) -> impl Iterator<Item = &Library> {
        self.executables().filter_map(move |it| it.library(part))
    }

    /// The program's library with a name such as `libucp`.
    pub(super) fn library(&self, stem: &str) -> Option<&Library> {
        library_named(self.program.as_ref()?, stem)
    }

    /// The program and then the launcher.
    pub(super) fn executables(&self) -> impl Iterator<Item = &Executable> {
        self.program.iter().chain(&self.launcher)
    }
}

fn library_named<'e>(executable: &'e Executable, stem: &str) -> Option<&'e Library> {
    let mut libraries = executable.libraries.iter();
    libraries.find(|library| library::stem(&library.name) == stem)
}

pub(super) fn examine(job: &Job, gaps: &mut Vec<Gap>) -> Software {
    let invocation = &job.request.invocation;
    let locate = |path: &Option<String>, typed: Option<&String>| match (path, typed) {
        (Some(path), _) => Some(job.path(path)),
        (_, Some(typed)) if !typed.is_empty() => job.which(typed).or(Some(typed.into())),
        _ => None,
    };
    let program = locate(&job.request.rank_program, None)
        .or_else(|| locate(&invocation.program_path, invocation.program.first()));
    let (program, mpi) = program.map(|it| examine_program(job, &it, gaps)).unzip();
    let mpi = mpi.flatten();
    let (launcher, launchers_mpi) = locate(&invocation.launcher_path, Some(&invocation.launcher))
        .filter(|_| invocation.family != LauncherFamily::Singleton)
        .map(|path| examine_launcher(&job.of_launcher(), &path, mpi.as_ref(), gaps))
        .unzip();
    let layout = [mpi, launchers_mpi.flatten()]
        .into_iter()
        .find_map(|mpi| mpi?.layout);
    Software {
        open_mpi_configuration: layout.map(|layout| layout.configuration),
        program,
        launcher,
    }
}

/// The libmpi that a command would load here or, if none shows, the one that the environment offers.
pub(crate) fn libmpi_of_program(command: &str, environment: &Environment) -> Option<String> {
    let job = Job::in_environment(environment);
    let program = job.which(command);
    let mpi = program.and_then(|path| examine_program(&job, &path, &mut Vec::new()).1);
    let library = mpi.and_then(|mpi| mpi.install.library);
    library.or_else(|| default_libmpi(None, environment))
}

/// A program with its direct libraries, and the real path of the ELF file that the loader starts.
pub(super) fn executable(
    job: &Job,
    path: &Path,
    opened: &[PathBuf],
    gaps: &mut Vec<Gap>,
) -> (Executable, PathBuf) {
    let kind = match Elf::open(path) {
        Some(elf) if elf.interpreter().is_some() => ProgramKind::Dynamic,
        _ => linkage(path).kind,
    };
    let mut executable = Executable {
        path: files::text(path),
        kind,
        problem: program::problem(path),
        ..Executable::default()
    };
    let binary = files::real(program::runner(job, path));
    if kind == ProgramKind::Dynamic || kind == ProgramKind::Script && !opened.is_empty() {
        let closure = Closure::of(job, &binary, opened);
        executable.libraries = closure.libraries(&[]);
        executable.missing = closure.missing();
        executable.loader_errors = closure.errors();
        gaps.extend(closure.actual.gap);
    }
    (executable, binary)
}

fn examine_program(job: &Job, path: &Path, gaps: &mut Vec<Gap>) -> (Executable, Option<Mpi>) {
    let mut opened = opened_while_running(job, path);
    let (mut executable, binary) = executable(job, path, &opened, gaps);
    let shared = (0..).zip(&executable.libraries).find_map(|(index, it)| {
        let file = Some(&it.path).filter(|_| it.component == Component::Mpi)?;
        let elf = Elf::open(file).filter(library::implements_mpi)?;
        Some((Some(index), elf, PathBuf::from(file)))
    });
    let compiled_in = || {
        let elf = Elf::open(&binary).filter(|_| linkage(&binary).contains_init)?;
        Some((None, elf, binary.clone()))
    };
    let Some((index, elf, file)) = shared.or_else(compiled_in) else {
        return (executable, None);
    };
    let Some(mpi) = mpi::identify(job, &elf, &file) else {
        return (executable, None);
    };
    if let Some(index) = index {
        // libmpi must be the first of its component, but Fortran's bindings load before it.
        executable.libraries[..=index].rotate_right(1);
        executable.libraries[0].version = mpi.install.version.clone();
    }
    let direct = opened.len();
    opened.extend(mpi.loading_plugins());
    if mpi.install.family == MpiFamily::IntelMpi {
        opened.extend(intel_libfabric(job, &elf, &file));
    }
    if opened.len() > direct {
        add_plugins(job, &mut executable, &binary, &opened);
    }
    add_bundled(&mut executable, &elf, &file, &mpi);
    executable.mpi = Some(mpi.install.clone());
    (executable, Some(mpi))
}

fn examine_launcher(
    job: &Job,
    path: &Path,
    known: Option<&Mpi>,
    gaps: &mut Vec<Gap>,
) -> (Executable, Option<Mpi>) {
    let (mut executable, binary) = executable(job, path, &[], gaps);
    let own = mpi::libmpi_of(path).map(files::real).and_then(|libmpi| {
        let same = known.filter(|known| known.install.library == Some(files::text(&libmpi)));
        same.cloned()
            .or_else(|| mpi::identify(job, &Elf::open(&libmpi)?, &libmpi))
    });
    let Some(mpi) = own.or_else(|| mpi::bare_launcher(path)) else {
        return (executable, None);
    };
    let mut opened = mpi.loading_plugins();
    opened.retain(|plugin| files::base_name(plugin).contains("pmix"));
    if !opened.is_empty() && executable.kind == ProgramKind::Dynamic {
        add_plugins(job, &mut executable, &binary, &opened);
    }
    if let Some(elf) = Elf::open(&binary) {
        add_bundled(&mut executable, &elf, &binary, &mpi);
    }
    executable.mpi = Some(mpi.install.clone());
    (executable, Some(mpi))
}

/// The files through which a program that does not link MPI comes to load it.
fn opened_while_running(job: &Job, path: &Path) -> Vec<PathBuf> {
    let runner = program::runner(job, path);
    let is_mpi = |name: &str| library::component(name) == Component::Mpi;
    if Elf::open(&runner).is_none_or(|elf| elf.needed().iter().any(|name| is_mpi(name))) {
        return Vec::new();
    }
    let loaded = || job.request.loaded.iter().map(|path| job.path(path));
    let libmpi = loaded().find(|path| {
        is_mpi(&files::base_name(path))
            && Elf::open(path).is_some_and(|elf| library::implements_mpi(&elf))
    });
    let extension = loaded().find(|path| python::is_extension(path));
    if let Some(libmpi) = libmpi {
        // Where the loader comes to the same libmpi by itself, it can also tell why.
        let opened = Vec::from_iter(extension);
        let trace = loader::Query::new(job, &files::real(&runner), &opened).trace();
        let agrees = trace.found.iter().any(|(_, it)| files::same(it, &libmpi));
        return if agrees { opened } else { vec![libmpi] };
    }
    if !crate::command::is_python(&files::text(&runner)) {
        return Vec::new();
    }
    // A rank reports its program with links resolved, which loses a virtual environment.
    let typed = job.request.invocation.program_path.as_ref();
    let typed = typed.map(|path| program::runner(job, &job.path(path)));
    let typed = typed.filter(|typed| files::same(typed, &runner));
    python::would_open(job, &typed.unwrap_or(runner))
}

/// The libfabric that Intel MPI opens.
fn intel_libfabric(job: &Job, elf: &Elf, libmpi: &Path) -> Option<PathBuf> {
    let named = job.file("I_MPI_OFI_LIBRARY");
    let mut folders = search::folders_for(elf, libmpi, &job.folders("LD_LIBRARY_PATH"));
    let prefix = search::prefix_of(&files::real(libmpi));
    folders.extend(
        ["opt/mpi/libfabric/lib", "libfabric/lib", "lib/libfabric"]
            .map(|folder| prefix.join(folder)),
    );
    named.or_else(|| search::first(&folders, "libfabric.so.1"))
}

/// Adds what plugins bring in. MPI goes on without a plugin that fails, so that is kept apart.
fn add_plugins(job: &Job, executable: &mut Executable, binary: &Path, opened: &[PathBuf]) {
    let closure = Closure::of(job, binary, opened);
    let mut brought = closure.libraries(&executable.libraries);
    // A plugin's own rpath may lead to a second libmpi, which the running program never loads.
    brought.retain(|library| library.component != Component::Mpi);
    executable.libraries.extend(brought);
    let (mut missing, mut errors) = (closure.missing(), closure.errors());
    missing.retain(|library| !executable.missing.contains(library));
    errors.retain(|error| !executable.loader_errors.contains(error));
    (executable.plugin_missing, executable.plugin_errors) = (missing, errors);
}

/// Adds the copies of hwloc and PMIx that are compiled into an MPI.
fn add_bundled(executable: &mut Executable, elf: &Elf, file: &Path, mpi: &Mpi) {
    let in_file = |path: &Path, component| library::bundled(&Elf::open(path)?, path, component);
    let hwloc = match library_named(executable, "libopen-pal") {
        Some(base) => in_file(Path::new(&base.path), Component::Hwloc),
        None => library::bundled(elf, file, Component::Hwloc),
    };
    let plugin = mpi.layout.as_ref().and_then(|layout| layout.bundled_pmix());
    let pmix = plugin.and_then(|plugin| in_file(plugin, Component::Pmix));
    for copy in hwloc.into_iter().chain(pmix) {
        // MPI calls its own copy, whatever other one the program links.
        let libraries = &mut executable.libraries;
        let is_other =
            |it: &Library| it.component == copy.component && it.found_by != FoundBy::Bundled;
        let first = libraries.iter().position(is_other);
        libraries.insert(first.unwrap_or(libraries.len()), copy);
    }
}
