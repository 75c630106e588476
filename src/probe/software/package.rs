//! Which package a library came from, read from the package managers' own records.

use std::path::Path;
use std::sync::LazyLock;

use super::search;
use crate::case::{Component, Package};
use crate::probe::job::Job;
use crate::probe::{child, files};

/// The package that holds a file, given its real path.
pub(super) fn of(job: &Job, file: &Path, component: Component) -> Option<Package> {
    // Reading every package's list of files would take longer than all other probes.
    let words: &[&str] = match component {
        Component::Mpi => &["mpi", "mvapich", "prrte"],
        Component::Ucx => &["ucx", "libuc"],
        Component::Libfabric => &["fabric", "impi"],
        Component::Pmix => &["pmi", "mpi"],
        Component::Hwloc => &["hwloc", "mpi"],
        Component::Verbs => &["rdma", "verbs"],
        Component::Slurm => &["slurm", "pmi"],
        Component::Gpu | Component::Other => return None,
    };
    let likely = |name: &str| words.iter().any(|word| name.contains(word));
    let prefix = search::prefix_of(file);
    conda(&prefix, file, likely)
        .or_else(|| spack(&prefix))
        .or_else(|| pip(&prefix, file, likely))
        .or_else(|| deb(file, likely))
        .or_else(|| module(job.variable("LOADEDMODULES")?, file))
        .or_else(|| rpm(job, file))
}

fn package(manager: &str, name: &str, version: Option<&str>, build: Option<&str>) -> Package {
    Package {
        manager: manager.into(),
        name: name.into(),
        version: version.map(Into::into),
        build: build.map(Into::into),
    }
}

/// A package from a name such as `ucx-1.22.0-h6cc3e34_1`.
fn from_triple(manager: &str, triple: &str) -> Option<Package> {
    let (rest, build) = triple.rsplit_once('-')?;
    let (name, version) = rest.rsplit_once('-')?;
    Some(package(manager, name, Some(version), Some(build)))
}

fn holds(record: &Path, text: &str) -> bool {
    files::read(record)
        .is_ok_and(|record| memchr::memmem::find(record.as_bytes(), text.as_bytes()).is_some())
}

fn conda(prefix: &Path, file: &Path, likely: impl Fn(&str) -> bool) -> Option<Package> {
    let records = prefix.join("conda-meta");
    let entry = format!("\"{}\"", file.strip_prefix(prefix).ok()?.display());
    let record =
        files::paths(records).find(|it| likely(&files::base_name(it)) && holds(it, &entry))?;
    from_triple("conda", files::base_name(record).strip_suffix(".json")?)
}

fn spack(prefix: &Path) -> Option<Package> {
    from_triple("spack", &files::base_name(prefix)).filter(|_| prefix.join(".spack").is_dir())
}

/// A wheel that installs libraries into its environment's own `lib`.
fn pip(prefix: &Path, file: &Path, likely: impl Fn(&str) -> bool) -> Option<Package> {
    if !prefix.join("pyvenv.cfg").exists() {
        return None;
    }
    let entry = format!("/{},", files::base_name(file));
    let record = files::paths(prefix.join("lib"))
        .filter(|it| files::base_name(it).starts_with("python"))
        .flat_map(|python| files::paths(python.join("site-packages")))
        .find(|it| likely(&files::base_name(it)) && holds(&it.join("RECORD"), &entry))?;
    let record = files::base_name(record);
    let (name, version) = record.strip_suffix(".dist-info")?.split_once('-')?;
    Some(package("pip", name, Some(version), None))
}

fn deb(file: &Path, likely: impl Fn(&str) -> bool) -> Option<Package> {
    const INFO: &str = "/var/lib/dpkg/info";
    static LISTS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let entries = std::fs::read_dir(INFO).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| name.ends_with(".list")).collect()
    });
    static STATUS: LazyLock<String> =
        LazyLock::new(|| files::read("/var/lib/dpkg/status").unwrap_or_default());
    // A list may name /lib where the file is in /usr/lib.
    let below = file.strip_prefix("/usr").or(file.strip_prefix("/opt"));
    let entry = format!("/{}\n", below.ok()?.display());
    let list = LISTS
        .iter()
        .find(|name| likely(name) && holds(&Path::new(INFO).join(name), &entry))?;
    let name = list.strip_suffix(".list")?.split(':').next()?;
    let start = memchr::memmem::find(STATUS.as_bytes(), format!("Package: {name}\n").as_bytes());
    let version = start.and_then(|start| files::field(STATUS.get(start..)?, "Version:"));
    Some(package("deb", name, version, None))
}

/// The loaded module whose name and version are both in the path.
fn module(loaded: &str, file: &Path) -> Option<Package> {
    let path = files::text(file).to_lowercase();
    let modules = loaded
        .split(':')
        .filter_map(|module| module.rsplit_once('/'));
    let placed = modules.filter_map(|(name, version)| {
        let place = path.rfind(&files::base_name(name).to_lowercase())?;
        path.get(place..)?
            .contains(&version.to_lowercase())
            .then_some((place, name, version))
    });
    // In a hierarchy, the compiler's module comes earlier in the path than the library's own.
    placed
        .max()
        .map(|(_, name, version)| package("module", name, Some(version), None))
}

fn rpm(job: &Job, file: &Path) -> Option<Package> {
    let tool = Path::new("/usr/bin/rpm");
    let packaged = file.starts_with("/usr") || file.starts_with("/opt");
    if !packaged
        || job.request.passive
        || !tool.exists()
        || Path::new("/var/lib/dpkg/status").exists()
    {
        return None;
    }
    // Its database has no form that can be read without it.
    let mut command = job.command(tool);
    command
        .env_clear()
        .args(["-qf", "--qf", "%{NAME}-%{VERSION}-%{RELEASE}\\n"])
        .arg(file);
    from_triple("rpm", child::run(command).answer()?.lines().last()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_conda_spack_pip_and_modules() {
        let root = crate::probe::sysfs_tests::tree(
            r#"env/conda-meta/mpi-1.0-mpich.json = {"files": []}
            env/conda-meta/mpich-5.0.2-h76_0.json = {"files": ["lib/libmpi.so.12"]}
            intel-mpi-2021.1-abcdef/.spack/spec.json = {}
            venv/pyvenv.cfg = home
            venv/lib/python3.12/site-packages/mpich-4.3.0.dist-info/RECORD = ../../libmpi.so.12,sha256=x,1"#,
        );
        let job = Job::in_environment(
            &[("LOADEDMODULES".into(), "gcc/12.2:mpi/OpenMPI/4.1.5".into())].into(),
        );
        let check = |prefix: &str, expected| {
            let file = root.path().join(prefix).join("lib/libmpi.so.12");
            assert_eq!(of(&job, &file, Component::Mpi), Some(expected));
        };
        check(
            "env",
            package("conda", "mpich", Some("5.0.2"), Some("h76_0")),
        );
        check("venv", package("pip", "mpich", Some("4.3.0"), None));
        let spack = package("spack", "intel-mpi", Some("2021.1"), Some("abcdef"));
        check("intel-mpi-2021.1-abcdef", spack);
        let module = package("module", "mpi/OpenMPI", Some("4.1.5"), None);
        check("gcc/12.2/openmpi/4.1.5", module);
    }
}
