//! The libraries, launchers and settings that a job uses on a node.

use super::{names, records};

names! {
    /// An MPI implementation.
    pub enum MpiFamily {
        #[default]
        OpenMpi = "openmpi",
        Mpich = "mpich",
        IntelMpi = "intelmpi",
        Mvapich = "mvapich",
        Cray = "cray",
    }

    /// The part of the stack that a library or a setting belongs to.
    pub enum Component {
        Mpi = "mpi",
        Ucx = "ucx",
        Libfabric = "libfabric",
        Pmix = "pmix",
        Hwloc = "hwloc",
        Verbs = "verbs",
        Slurm = "slurm",
        Gpu = "gpu",
        #[default]
        Other = "other",
    }

    /// Why the loader chose one copy of a library.
    pub enum FoundBy {
        Preload = "LD_PRELOAD",
        Rpath = "rpath",
        LibraryPath = "LD_LIBRARY_PATH",
        /// The loader's cache or its default folders.
        #[default]
        System = "system",
        /// Opened while running, as a plugin or by an interpreter.
        Dlopen = "dlopen",
        /// Compiled into another library.
        Bundled = "bundled",
    }

    /// What kind of file a program is.
    pub enum ProgramKind {
        /// An ELF file that the dynamic loader starts.
        Dynamic = "dynamic",
        Static = "static",
        Script = "script",
        /// Missing, unreadable or none of the above.
        #[default]
        Unknown = "unknown",
    }

    /// Where a setting was made.
    pub enum SettingSource {
        #[default]
        Variable = "variable",
        Argument = "argument",
        File = "file",
    }
}

impl MpiFamily {
    /// The name that its makers use.
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::OpenMpi => "Open MPI",
            Self::Mpich => "MPICH",
            Self::IntelMpi => "Intel MPI",
            Self::Mvapich => "MVAPICH",
            Self::Cray => "Cray MPICH",
        }
    }
}

records! {
    /// A program or a launcher, with what it loads.
    pub struct Executable {
        pub path: String,
        pub kind: ProgramKind,
        /// Why it cannot be run, such as `No such file or directory`.
        pub problem: Option<String>,
        /// The libraries that bear on MPI, and any that `LD_PRELOAD` or `LD_LIBRARY_PATH` supplies.
        pub libraries: Vec<Library>,
        pub missing: Vec<MissingLibrary>,
        /// The loader's other complaints: bad files, symbols and versions that are not found.
        pub loader_errors: Vec<String>,
        /// What only its MPI's plugins lack. MPI starts without those plugins, unless one is forced.
        pub plugin_missing: Vec<MissingLibrary>,
        /// The loader's complaints about those plugins.
        pub plugin_errors: Vec<String>,
        /// The MPI that it loads or, for a launcher, belongs to.
        pub mpi: Option<MpiInstall>,
    }

    /// One loaded library.
    pub struct Library {
        /// The name asked for, such as `libucp.so.0`.
        pub name: String,
        /// The path by which the loader finds it.
        pub path: String,
        /// That path with links resolved.
        pub real_path: String,
        pub component: Component,
        pub version: Option<String>,
        pub found_by: FoundBy,
        /// The copy that would load without `LD_PRELOAD` and `LD_LIBRARY_PATH`, if it is another.
        pub shadows: Option<String>,
        pub compiler: Option<String>,
        pub package: Option<Package>,
    }

    /// A library that the loader does not find.
    pub struct MissingLibrary {
        pub name: String,
        /// Folders that do hold it, the likeliest first.
        pub found_in: Vec<String>,
    }

    /// Where a file came from.
    pub struct Package {
        /// `conda`, `deb`, `rpm`, `spack`, `pip` or `module`.
        pub manager: String,
        pub name: String,
        pub version: Option<String>,
        /// The conda build string or the Spack hash.
        pub build: Option<String>,
    }

    /// One installation of MPI.
    pub struct MpiInstall {
        pub family: MpiFamily,
        pub version: Option<String>,
        /// The real path of its libmpi.
        pub library: Option<String>,
        /// The folder in which it is now.
        pub prefix: Option<String>,
        /// The folder that it was built for, if its files are no longer there. `OPAL_PREFIX` may
        /// already make up for that.
        pub moved_from: Option<String>,
        /// Its own mpirun or mpiexec.
        pub launcher: Option<String>,
        /// The process managers that it can talk to: `pmi1`, `pmi2`, `pmix`. The last two mean that
        /// `srun --mpi=` works with them. Empty if unknown.
        pub protocols: Vec<String>,
        /// MPICH's device, such as `ch4:ucx`.
        pub device: Option<String>,
        /// Open MPI's components, such as `pml:ucx`. Empty if they could not be listed.
        pub components: Vec<String>,
        pub configure: Option<String>,
        pub compiler: Option<String>,
        pub package: Option<Package>,
    }

    /// One setting of MPI or a layer below it.
    pub struct Setting {
        /// Its name as a variable, such as `OMPI_MCA_pml`, wherever it was set.
        pub name: String,
        pub value: String,
        pub component: Component,
        pub source: SettingSource,
        /// `FILE:LINE`, or the argument as typed. Empty for a variable.
        pub place: String,
        /// Whether another setting of the same name wins over this one.
        pub overridden: bool,
        /// The known name that this seems to be a misspelling of.
        pub did_you_mean: Option<String>,
        /// The lines that export a variable with this value or a part of it, the last in effect last.
        pub exports: Vec<Export>,
    }

    /// A line of a script, a shell start-up file or a modulefile that sets a variable.
    pub struct Export {
        /// `FILE:LINE`, or `line N of the batch script`.
        pub place: String,
        /// The value that it gives, or the entries that it adds to a search path.
        pub value: String,
    }

    /// Slurm as installed on a node.
    pub struct Slurm {
        pub version: Option<String>,
        /// What `srun --mpi=list` offers.
        pub mpi_types: Vec<String>,
        pub mpi_default: Option<String>,
        /// The value of `PropagateResourceLimits`.
        pub propagates: Option<String>,
        /// The value of `PropagateResourceLimitsExcept`.
        pub propagates_except: Option<String>,
        pub pmix_version: Option<String>,
        pub hwloc_version: Option<String>,
    }
}

impl MpiInstall {
    /// Such as `MPICH 4.0.2`.
    pub(crate) fn title(&self) -> String {
        let version = self.version.as_deref().unwrap_or_default();
        format!("{} {version}", self.family.title()).trim().into()
    }
}

impl Executable {
    /// The first loaded library of a component.
    pub(crate) fn library(&self, component: Component) -> Option<&Library> {
        self.libraries
            .iter()
            .find(|library| library.component == component)
    }
}

impl Setting {
    /// The setting of this name that is in force and not empty.
    pub(crate) fn find<'s>(all: &'s [Self], name: &str) -> Option<&'s Self> {
        let is_set = |it: &&Self| it.name == name && !it.overridden && !it.value.is_empty();
        all.iter().find(is_set)
    }

    /// The line that exports this part of a variable's value.
    pub(crate) fn exported_at(&self, part: &str) -> Option<&str> {
        let part = part.trim_matches(':');
        let gives = |export: &&Export| {
            export.value == part || export.value.split(':').any(|entry| entry == part)
        };
        Some(&self.exports.iter().rfind(gives)?.place)
    }

    /// Its name without the prefix under which Open MPI has UCX read it too.
    pub(crate) fn key(&self) -> &str {
        self.name
            .strip_prefix("MPI_")
            .filter(|name| name.starts_with("UCX_"))
            .unwrap_or(&self.name)
    }

    /// Where it was set, to follow the words "set in".
    pub(crate) fn origin(&self) -> String {
        match self.source {
            SettingSource::Variable => match self.exported_at(&self.value) {
                Some(place) => format!("the environment, by {place}"),
                None => "the environment".into(),
            },
            SettingSource::Argument => format!("the argument {}", self.place),
            SettingSource::File => self.place.clone(),
        }
    }
}
