//! Where libraries are looked for: by the loader, and by us when it finds none.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;

use super::elf::Elf;
use crate::probe::files;
use crate::probe::job::Job;

/// The folders of the loader's cache, and its default ones.
pub(super) static SYSTEM: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let parts = files::paths("/etc/ld.so.conf.d").filter(|it| files::text(it).ends_with(".conf"));
    let parts = parts.chain(["/etc/ld.so.conf".into()]);
    let text = parts.filter_map(|file| files::read(file).ok()).join("\n");
    let listed = text.lines().map(str::trim).filter(|it| it.starts_with('/'));
    let default = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"];
    listed.chain(default).map(PathBuf::from).collect()
});

/// The folders that the loader searches on behalf of one file.
pub(in crate::probe) fn folders_for(elf: &Elf, path: &Path, variable: &[PathBuf]) -> Vec<PathBuf> {
    let origin = files::text(files::folder_of(path));
    let expand = |list: String| -> Vec<PathBuf> {
        let list = list
            .replace("${ORIGIN}", &origin)
            .replace("$ORIGIN", &origin);
        let folders = list.split(':').filter(|folder| !folder.is_empty());
        folders
            .map(|folder| Path::new(folder).components().collect())
            .collect()
    };
    let (before, after) = elf.search_paths();
    [&expand(before), variable, &expand(after), &SYSTEM].concat()
}

/// The first file of this name.
pub(in crate::probe) fn first(folders: &[PathBuf], name: &str) -> Option<PathBuf> {
    let mut paths = folders.iter().map(|folder| folder.join(name));
    paths.find(|path| path.exists())
}

/// The folders in which an installation may keep its libraries.
pub(in crate::probe) fn library_folders(prefix: &Path) -> [PathBuf; 4] {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    ["lib/release", "lib64", "lib", &multiarch].map(|folder| prefix.join(folder))
}

/// The installation that holds a library or a program, given its real path.
pub(in crate::probe) fn prefix_of(file: &Path) -> PathBuf {
    let is_top = |folder: &&Path| {
        ["lib", "lib64", "bin", "sbin"].contains(&files::base_name(folder).as_str())
    };
    let top = file.ancestors().skip(1).take(4).find(is_top);
    match files::folder_of(top.unwrap_or(files::folder_of(file))) {
        root if root == Path::new("/") => "/usr".into(),
        prefix => prefix.into(),
    }
}

/// The folders that hold a library which the loader does not find, the likeliest first.
pub(super) fn holders(job: &Job, name: &str, program: &Path) -> Vec<String> {
    let mut prefixes = Vec::from_iter(job.launcher().map(|it| prefix_of(&files::real(it))));
    let named = [
        "CONDA_PREFIX",
        "VIRTUAL_ENV",
        "OPAL_PREFIX",
        "I_MPI_ROOT",
        "MPI_HOME",
        "MPI_ROOT",
    ];
    prefixes.extend(named.iter().filter_map(|it| job.variable(it)).map_into());
    prefixes.push(prefix_of(program));
    let on_path = job.folders("PATH");
    prefixes.extend(on_path.iter().map(|it| files::folder_of(it).into()));
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let parents = [
        "/usr/lib64",
        &multiarch,
        "/usr/local",
        "/opt",
        "/opt/amazon",
        "/opt/intel/oneapi/mpi",
    ];
    let inside = parents.into_iter().flat_map(files::paths);
    prefixes.extend(inside.filter(|it| !files::base_name(it).starts_with("lib")));
    let folders = prefixes.iter().flat_map(|prefix| library_folders(prefix));
    let beside = [files::folder_of(program).to_owned()];
    let machine = Elf::open(program).map(|elf| elf.machine);
    folders
        .chain(beside)
        .chain(job.folders("LIBRARY_PATH"))
        .chain(SYSTEM.clone())
        .filter(|it| Elf::open(it.join(name)).is_some_and(|elf| Some(elf.machine) == machine))
        .map(|folder| files::text(files::real(folder)))
        .unique()
        .collect()
}
