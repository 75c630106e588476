//! What one library is: its part of the stack, its version, its compiler, and what it bundles.

use std::path::Path;

use super::elf::Elf;
use super::{package, strings};
use crate::case::{Component, FoundBy, Library, Version};
use crate::probe::files;
use crate::probe::job::Job;

/// A library's name without its ending, or the hash that a wheel adds: `libucp`.
pub(in crate::probe) fn stem(name: &str) -> &str {
    let stem = name.split(".so").next().unwrap_or(name);
    let is_hash = |tail: &str| tail.len() == 8 && tail.chars().all(|c| c.is_ascii_hexdigit());
    stem.rsplit_once('-')
        .filter(|(_, tail)| is_hash(tail))
        .map_or(stem, |(stem, _)| stem)
}

/// The part of the stack that a library's name stands for.
pub(super) fn component(name: &str) -> Component {
    match stem(name) {
        "libucp" | "libuct" | "libucs" | "libucm" => Component::Ucx,
        "libfabric" => Component::Libfabric,
        "libpmix" => Component::Pmix,
        "libhwloc" => Component::Hwloc,
        "libibverbs" | "librdmacm" => Component::Verbs,
        "libslurm" | "libslurmfull" | "libslurm_pmi" | "libpmi" | "libpmi2" => Component::Slurm,
        "libcuda" | "libcudart" | "libnvidia-ml" | "libamdhip64" | "libhsa-runtime64"
        | "libze_loader" => Component::Gpu,
        "libopen-pal" | "libopen-rte" | "libprrte" | "libfmpich" => Component::Mpi,
        stem if stem.starts_with("libmpi_gtl") => Component::Gpu,
        // libmpir is a library for large numbers.
        stem if stem.starts_with("libmpi") && !stem.starts_with("libmpir") => Component::Mpi,
        _ => Component::Other,
    }
}

/// Whether a file is an MPI library itself, and no binding or tool on top of one.
pub(super) fn implements_mpi(elf: &Elf) -> bool {
    elf.symbols().defines("PMPI_Init") && elf.symbols().defines("PMPI_Comm_rank")
}

/// Describes a library, leaving out why it is loaded.
pub(in crate::probe) fn describe(job: &Job, name: &str, path: &Path) -> Library {
    let real = files::real(path);
    let component = component(name);
    let elf = Elf::open(&real).filter(|_| component != Component::Other);
    let package = package::of(job, &real, component);
    // libuct holds no version, so its package has to tell.
    let packaged = || {
        let package = package.as_ref().filter(|it| it.name.contains("uc"))?;
        let version = package.version.as_deref()?.split(['-', '+', '~']).next()?;
        (component == Component::Ucx && strings::is_version(version, 2)).then(|| version.into())
    };
    let own = elf.as_ref().and_then(|elf| version(elf, component));
    Library {
        name: name.into(),
        path: files::text(path),
        real_path: files::text(&real),
        component,
        version: own.or_else(packaged),
        compiler: elf.as_ref().and_then(compiler),
        package,
        ..Library::default()
    }
}

fn version(elf: &Elf, component: Component) -> Option<String> {
    match component {
        Component::Mpi => ["ompi", "opal", "orte", "prte"].iter().find_map(|layer| {
            elf.text_of(&format!("{layer}_version_string"))
                .filter(|text| strings::is_version(text, 3))
        }),
        Component::Pmix => strings::word_after(elf.constants(), "OpenPMIx ")
            .filter(|word| strings::is_version(word, 3))
            .or_else(|| strings::first_version(elf.constants())),
        Component::Hwloc => hwloc_version(elf).or_else(|| strings::first_version(elf.constants())),
        Component::Ucx | Component::Libfabric => strings::first_version(elf.constants()),
        _ => None,
    }
}

fn hwloc_version(elf: &Elf) -> Option<String> {
    let plausible = |text: &str| strings::is_version(text, 3) && text.starts_with(['1', '2', '3']);
    strings::near(elf.constants(), "hwlocVersion", plausible)
        .or_else(|| strings::near(elf.constants(), "HWLOC_XMLFILE", plausible))
}

/// The compiler that built a file. GCC leaves its note in every file, through the start-up code.
pub(super) fn compiler(elf: &Elf) -> Option<String> {
    let notes = elf.comments();
    let others = [
        "pathscale",
        "ekopath",
        "pathcc",
        "intel",
        "clang",
        "pgi",
        "nvc",
        "nvidia",
        "cray",
        "fujitsu",
        "ibm",
    ];
    let other = notes
        .iter()
        .find(|note| others.iter().any(|name| note.to_lowercase().contains(name)));
    let version = |note: &&String| Version::parse(note.split_once(") ")?.1);
    let gcc = notes.iter().filter(|note| note.starts_with("GCC"));
    other.or(gcc.max_by_key(version)).cloned()
}

/// The copy of hwloc or PMIx that is compiled into a file.
pub(super) fn bundled(elf: &Elf, path: &Path, component: Component) -> Option<Library> {
    let (name, version) = match component {
        Component::Hwloc if elf.symbols().imports("hwloc_topology_init") => return None,
        Component::Hwloc if elf.mentions("HWLOC_XML_VERBOSE") => ("hwloc", hwloc_version(elf)),
        Component::Pmix => ("pmix", version(elf, component)),
        _ => return None,
    };
    Some(Library {
        name: name.into(),
        path: files::text(path),
        real_path: files::text(files::real(path)),
        component,
        version,
        found_by: FoundBy::Bundled,
        compiler: compiler(elf),
        ..Library::default()
    })
}
