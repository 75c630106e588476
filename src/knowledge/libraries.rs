//! Whose a library or a function is, by its name: knowledge/libraries.toml.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::wildcard;

/// The software that some libraries come with.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LibraryOwner {
    pub(crate) name: String,
    files: String,
    functions: String,
    /// Files whose first number after `.so.` is the release.
    numbered: String,
    /// The release that other files show.
    releases: BTreeMap<String, String>,
    pub(crate) module: String,
    pub(crate) package: String,
    pub(crate) remedy: String,
    /// Whether its frames top a backtrace through no fault of its own.
    pub(crate) bystander: bool,
}

static OWNERS: LazyLock<Vec<LibraryOwner>> = LazyLock::new(|| {
    let table =
        toml::from_str::<BTreeMap<String, _>>(include_str!("../../knowledge/libraries.toml"));
    let owners = table.ok().and_then(|mut table| table.remove("owner"));
    owners.unwrap_or_default()
});

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|it| wildcard(it, name))
}

impl LibraryOwner {
    /// The owner of a file, which is named without its folder.
    pub(crate) fn of_file(file: &str) -> Option<&'static Self> {
        OWNERS.iter().find(|owner| is_among(&owner.files, file))
    }

    pub(crate) fn of_function(function: &str) -> Option<&'static Self> {
        OWNERS.iter().find(|it| is_among(&it.functions, function))
    }

    /// The release that a file's name shows, such as `12` for CUDA's libcudart.so.12.
    pub(crate) fn release<'a>(&'a self, file: &'a str) -> Option<&'a str> {
        let listed = self
            .releases
            .iter()
            .find(|(names, _)| is_among(names, file));
        listed.map(|(_, release)| release.as_str()).or_else(|| {
            let (_, numbers) = file
                .split_once(".so.")
                .filter(|_| is_among(&self.numbered, file))?;
            numbers.split('.').next()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_the_owner_and_the_release() {
        for (file, name, release) in [
            ("libcudart.so.11.0", "CUDA", Some("11")),
            ("libcufft.so.11", "CUDA", Some("12")),
            ("libcuda.so.1", "the NVIDIA driver", None),
            ("libamdhip64.so.6", "ROCm", Some("6")),
            ("libgfortran.so.4", "GCC's Fortran run-time", Some("7")),
            ("libslurm.so.39", "Slurm", Some("23.02")),
            ("libmpicxx.so.12", "MPICH's C++ bindings", None),
            ("libmpi_cxx.so.40", "Open MPI's C++ bindings", None),
            ("libmpi.so.20", "Open MPI", Some("2")),
        ] {
            let owner = LibraryOwner::of_file(file).unwrap();
            assert_eq!((&*owner.name, owner.release(file)), (name, release));
        }
        assert!(LibraryOwner::of_file("libsolver.so.2").is_none());
    }
}
