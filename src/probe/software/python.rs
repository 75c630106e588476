//! Finds the MPI that a Python would load, without running it.

use std::path::{Path, PathBuf};

use itertools::iproduct;

use super::elf::Elf;
use super::{default_libmpi, mpi, search};
use crate::probe::files;
use crate::probe::job::Job;

/// Whether a file is mpi4py's binding to MPI.
pub(super) fn is_extension(path: &Path) -> bool {
    let name = files::base_name(path);
    name.starts_with("MPI.") && name.ends_with(".so") && files::folder_of(path).ends_with("mpi4py")
}

/// What `from mpi4py import MPI` would open. `python` keeps its links, as they make it a venv's.
pub(super) fn would_open(job: &Job, python: &Path) -> Vec<PathBuf> {
    let prefixes = [python, &files::real(python)].map(search::prefix_of);
    let sites = site_folders(job, python, &prefixes);
    let extensions = sites.iter().find_map(|site| {
        let found = files::paths(site.join("mpi4py")).filter(|path| is_extension(path));
        Some(Vec::from_iter(found)).filter(|found| !found.is_empty())
    });
    let private = prefixes.iter().filter(|it| *it != Path::new("/usr"));
    let own_folders: Vec<_> = private.flat_map(|it| search::library_folders(it)).collect();
    let own = || mpi::any_libmpi_in(&own_folders);
    let links_mpi = |path| {
        Elf::open(path).is_some_and(|elf| elf.needed().iter().any(|it| it.starts_with("libmpi")))
    };
    match extensions.as_deref() {
        None => own().into_iter().collect(),
        Some([only]) if links_mpi(only) => vec![only.clone()],
        // A wheel has an extension for each ABI, and picks by the libmpi that it can open.
        Some(_) => {
            let default = || default_libmpi(None, &job.environment).map(Into::into);
            Vec::from_iter(job.file("MPI4PY_LIBMPI").or_else(own).or_else(default))
        }
    }
}

/// The folders that Python searches for packages, in order.
fn site_folders(job: &Job, python: &Path, prefixes: &[PathBuf; 2]) -> Vec<PathBuf> {
    let name = files::base_name(files::real(python));
    let venv = Some(prefixes[0].clone()).filter(|it| it.join("pyvenv.cfg").exists());
    let user = job
        .variable("PYTHONUSERBASE")
        .map(PathBuf::from)
        .or_else(|| Some(Path::new(job.variable("HOME")?).join(".local")));
    let user = user.filter(|_| venv.is_none() && job.variable("PYTHONNOUSERSITE").is_none());
    let local = (prefixes[1] == Path::new("/usr")).then(|| "/usr/local".into());
    let mut folders = job.folders("PYTHONPATH");
    let roots = [venv, user, local, Some(prefixes[1].clone())];
    for (root, lib) in iproduct!(roots.iter().flatten(), ["lib", "lib64"]) {
        let lib = root.join(lib);
        let mut versions = vec![name.clone(), "python3".into()];
        if !name.contains('.') {
            let installed = files::names(&lib).into_iter();
            versions.extend(installed.filter(|name| name.starts_with("python3.")));
        }
        let sites = iproduct!(&versions, ["site-packages", "dist-packages"]);
        folders.extend(sites.map(|(version, site)| lib.join(version).join(site)));
    }
    folders
}
