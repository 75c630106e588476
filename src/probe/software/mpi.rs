//! Which MPI a library or a launcher belongs to.

use std::path::{Path, PathBuf};

use itertools::iproduct;

use super::elf::Elf;
use super::open_mpi::{self, Layout};
use super::{library, package, search, strings};
use crate::case::{Component, Environment, MpiFamily, MpiInstall};
use crate::launcher::{self, SHARED_COMMANDS, hydra, openmpi};
use crate::probe::files;
use crate::probe::job::Job;

const OPEN_MPI_NAMES: &[&str] = &[
    "libmpi.so.40",
    "libmpi.so.20",
    "libmpi.so.12",
    "libmpi.so.1",
    "libmpi.so",
];
const MPICH_NAMES: &[&str] = &[
    "libmpich.so.12",
    "libmpi.so.12",
    "libmpi_cray.so",
    "libmpi.so.0",
    "libmpi.so",
];

/// An installation, with what only the probes need of it.
#[derive(Clone, Debug, Default)]
pub(in crate::probe) struct Mpi {
    pub(in crate::probe) install: MpiInstall,
    pub(in crate::probe) layout: Option<Layout>,
}

impl Mpi {
    /// Open MPI's plugins through which UCX, libfabric, verbs and PMIx are loaded.
    pub(super) fn loading_plugins(&self) -> Vec<PathBuf> {
        let plugins = self.layout.iter().flat_map(Layout::loading_plugins);
        plugins.cloned().collect()
    }
}

/// Identifies the MPI in a library or a statically linked program.
pub(super) fn identify(job: &Job, elf: &Elf, path: &Path) -> Option<Mpi> {
    let path = files::real(path);
    let family = family(elf)?;
    let shared = elf.soname().is_some();
    let prefix = shared.then(|| search::prefix_of(&path));
    let mut install = MpiInstall {
        family,
        library: shared.then(|| files::text(&path)),
        prefix: prefix.as_ref().map(files::text),
        launcher: prefix
            .as_ref()
            .and_then(|prefix| own_launcher(prefix, family))
            .map(files::text),
        compiler: library::compiler(elf),
        package: package::of(job, &path, Component::Mpi),
        ..MpiInstall::default()
    };
    if family == MpiFamily::OpenMpi {
        install.version = elf
            .text_of("ompi_version_string")
            .filter(|text| strings::is_version(text, 2))
            .or_else(|| strings::version_near(elf.constants(), "Open MPI v", 3));
        install.configure = prefix.and_then(|prefix| open_mpi::configure_line(&prefix));
    } else {
        describe_mpich(elf, &mut install);
    }
    let layout = (shared && family == MpiFamily::OpenMpi).then(|| Layout::read(job, elf, &path));
    if let Some(layout) = &layout {
        install.moved_from.clone_from(&layout.moved_from);
        install.protocols = layout.protocols();
        // Without a way to send, the plugins' folder was not found.
        if layout.components.contains("pml:ob1") || layout.components.contains("pml:ucx") {
            install.components = layout.components.iter().cloned().collect();
        }
    }
    Some(Mpi { install, layout })
}

fn family(elf: &Elf) -> Option<MpiFamily> {
    if elf.symbols().defines("ompi_mpi_comm_world") {
        return Some(MpiFamily::OpenMpi);
    }
    let marks = [
        ("Intel(R) MPI Library", MpiFamily::IntelMpi),
        ("CRAY MPICH", MpiFamily::Cray),
        ("MVAPICH2 Version", MpiFamily::Mvapich),
        ("MVAPICH Version", MpiFamily::Mvapich),
        ("MPICH Version", MpiFamily::Mpich),
        ("MPIR_CVAR_", MpiFamily::Mpich),
        ("Open MPI v", MpiFamily::OpenMpi),
    ];
    Some(marks.into_iter().find(|(mark, _)| elf.mentions(mark))?.1)
}

/// Fills in MPICH and its descendants. From 4.1 the version's symbols are hidden.
fn describe_mpich(elf: &Elf, install: &mut MpiInstall) {
    let constants = elf.constants();
    let symbol = |layer, name: &str| elf.text_of(&format!("{layer}_Version_{name}"));
    let exported = |name| symbol("MPII", name).or_else(|| symbol("MPIR", name));
    let beside = |wanted: &dyn Fn(&str) -> bool| {
        // In MVAPICH 4 the build's details lie far from the banner, beside the device's name.
        ["MPICH Version", "MVAPICH Version", "\0ch4:ucx", "\0ch4:ofi"]
            .iter()
            .find_map(|banner| strings::near(constants, banner, wanted))
    };
    install.version = match install.family {
        MpiFamily::IntelMpi => intel_version(elf),
        MpiFamily::Cray => strings::word_after(constants, "CRAY MPICH version ")
            .filter(|word| word.starts_with(|c: char| c.is_ascii_digit())),
        _ => exported("string").or_else(|| beside(&|text| strings::is_version(text, 2))),
    };
    install.device = exported("device")
        .or_else(|| beside(&|text| text.starts_with("ch3:") || text.starts_with("ch4:")));
    install.configure = exported("configure").or_else(|| {
        beside(&|text| text.trim_start_matches('\'').starts_with("--") && text.contains('='))
    });
    if install.family == MpiFamily::Cray {
        return;
    }
    // Slurm's pmi2 plugin also serves the first protocol, so MPICH's own client counts for both.
    let own_client = elf.mentions("PMI_FD");
    let symbols = elf.symbols();
    // MPICH's own PMIx client talks only to Hydra. Intel MPI opens the real library when asked.
    let pmix = symbols.imports("PMIx_Init")
        || install.family == MpiFamily::IntelMpi && elf.mentions("libpmix.so");
    let protocols = [
        ("pmi1", own_client || symbols.imports("PMI_Init")),
        ("pmi2", own_client || symbols.imports("PMI2_Init")),
        ("pmix", pmix),
    ];
    let spoken = protocols.into_iter().filter(|(_, spoken)| *spoken);
    install.protocols = spoken.map(|(name, _)| name.into()).collect();
}

fn intel_version(elf: &Elf) -> Option<String> {
    let is_release =
        |text: &str| text.len() > 4 && text.starts_with("20") && strings::is_version(text, 2);
    let banners = ["Intel(R) MPI Library %s for Linux", "Intel(R) MPI Library"];
    banners
        .iter()
        .find_map(|banner| strings::near(elf.constants(), banner, is_release))
}

/// The family of a launcher, told from its file. Hydra does not tell MVAPICH from MPICH.
fn launcher_family(launcher: &Path) -> Option<MpiFamily> {
    let real = files::real(launcher);
    // Intel's mpirun is a script around its neighbour.
    let script = SHARED_COMMANDS.has(&files::base_name(&real));
    let elf = Elf::open(&real)
        .or_else(|| Elf::open(real.with_file_name(hydra::PROGRAM)).filter(|_| script))?;
    let family = launcher::identify(&files::text(launcher), Some(&real))?.family;
    if family == openmpi::RECORD.family {
        Some(MpiFamily::OpenMpi)
    } else if elf.mentions("Intel(R) MPI Library") {
        Some(MpiFamily::IntelMpi)
    } else {
        (family == hydra::RECORD.family || elf.mentions("mpispawn")).then_some(MpiFamily::Mpich)
    }
}

/// The launcher in `prefix` that belongs to `family`.
fn own_launcher(prefix: &Path, family: MpiFamily) -> Option<PathBuf> {
    let (names, family) = match family {
        MpiFamily::OpenMpi => (openmpi::INSTALLED_AS, family),
        MpiFamily::IntelMpi => (hydra::INSTALLED_AS, family),
        _ => (hydra::INSTALLED_AS, MpiFamily::Mpich),
    };
    let mut paths = names.iter().map(|name| prefix.join("bin").join(name));
    paths.find(|path| launcher_family(path) == Some(family))
}

/// The first MPI library in `folders`, of Open MPI or else of the MPICH family.
fn libmpi_in(folders: &[PathBuf], open_mpi: bool) -> Option<PathBuf> {
    let names = match open_mpi {
        true => OPEN_MPI_NAMES,
        false => MPICH_NAMES,
    };
    let is_it = |elf: Elf| {
        library::implements_mpi(&elf) && elf.symbols().defines("ompi_mpi_comm_world") == open_mpi
    };
    let mut paths = iproduct!(folders, names).map(|(folder, name)| folder.join(name));
    paths.find(|path| Elf::open(path).is_some_and(is_it))
}

/// The first library of Open MPI in `folders`, or else the first of another MPI.
pub(super) fn any_libmpi_in(folders: &[PathBuf]) -> Option<PathBuf> {
    libmpi_in(folders, true).or_else(|| libmpi_in(folders, false))
}

/// The libmpi that is installed with a launcher.
pub(super) fn libmpi_of(launcher: &Path) -> Option<PathBuf> {
    let open_mpi = launcher_family(launcher)? == MpiFamily::OpenMpi;
    let prefix = search::prefix_of(&files::real(launcher));
    libmpi_in(&search::library_folders(&prefix), open_mpi)
}

/// What a launcher tells by itself, where no libmpi is installed with it.
pub(super) fn bare_launcher(launcher: &Path) -> Option<Mpi> {
    let family = launcher_family(launcher)?;
    let real = files::real(launcher);
    let version = Elf::open(&real).and_then(|elf| match family {
        MpiFamily::IntelMpi => intel_version(&elf),
        MpiFamily::OpenMpi => None,
        _ => strings::version_near(elf.constants(), "HYDRA build details", 2),
    });
    let prefix = Some(files::text(search::prefix_of(&real)));
    let install = MpiInstall {
        family,
        version,
        prefix,
        launcher: Some(files::text(launcher)),
        ..MpiInstall::default()
    };
    Some(Mpi {
        install,
        layout: None,
    })
}

/// The libmpi that belongs to a launcher or, without one, the one that the environment offers.
pub(crate) fn default_libmpi(launcher: Option<&Path>, environment: &Environment) -> Option<String> {
    if let Some(own) = launcher.and_then(libmpi_of) {
        return Some(files::text(own));
    }
    let job = Job::in_environment(environment);
    let any_in = |folder: &PathBuf| any_libmpi_in(std::slice::from_ref(folder));
    let on_path = job.folders("PATH").iter().find_map(|folder| {
        SHARED_COMMANDS
            .iter()
            .find_map(|name| libmpi_of(&folder.join(name)))
    });
    // A module may set only the library path, and then it means more than the system's mpirun.
    let by_path = job.folders("LD_LIBRARY_PATH").iter().find_map(any_in);
    let found = match on_path {
        Some(own) if by_path.is_none() || search::prefix_of(&own) != Path::new("/usr") => Some(own),
        _ => by_path.or_else(|| search::SYSTEM.iter().find_map(any_in)),
    };
    found.map(files::text)
}
