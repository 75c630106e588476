//! Misspelt settings. A name is suggested only if the job's own software knows it.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use itertools::Itertools;

use crate::case::{Component, Setting};
use crate::probe::job::Job;
use crate::probe::software::elf::Elf;
use crate::probe::software::{Software, strings};
use crate::probe::{child, libfabric, ucx};

const PREFIXES: [&str; 7] = [
    "UCX_",
    "FI_",
    "OMPI_MCA_",
    "MPIR_CVAR_",
    "I_MPI_",
    crate::launcher::hydra::SETTINGS_PREFIX,
    "HWLOC_",
];

/// Names so common that it is not worth a child to confirm them.
const COMMON: &[&str] = &[
    "UCX_TLS",
    "UCX_NET_DEVICES",
    "UCX_LOG_LEVEL",
    "FI_PROVIDER",
    "FI_PROVIDER_PATH",
    "FI_LOG_LEVEL",
    "OMPI_MCA_pml",
    "OMPI_MCA_btl",
    "OMPI_MCA_mtl",
    "OMPI_MCA_osc",
    "OMPI_MCA_coll",
    "OMPI_MCA_btl_tcp_if_include",
    "OMPI_MCA_btl_tcp_if_exclude",
    "OMPI_MCA_rmaps_base_oversubscribe",
    "OMPI_MCA_plm_rsh_agent",
];

/// Endings of the variables by which modules say where a package is.
const LOCATIONS: [&str; 8] = [
    "_ROOT", "_HOME", "_DIR", "_BASE", "_LIB", "_INC", "_PATH", "_VERSION",
];

/// The name that each misspelt one seems to stand for.
pub(in crate::probe) fn suggestions(
    job: &Job,
    software: &Software,
    settings: &[Setting],
) -> BTreeMap<String, String> {
    // An installation's own files also hold settings for parts that it was built without.
    let mut installed = vec![Path::new("/etc"), Path::new("/usr")];
    installed.extend(software.open_mpi_configuration.as_deref());
    let is_doubtful = |setting: &&Setting| {
        let is_in = |folder: &&Path| Path::new(&setting.place).starts_with(folder);
        !installed.iter().any(is_in) && !COMMON.contains(&setting.name.as_str())
    };
    let mut suggestions = BTreeMap::new();
    for prefix in PREFIXES {
        let valid = LazyCell::new(|| valid_names(job, software, prefix).unwrap_or_default());
        for Setting { name, .. } in settings.iter().filter(is_doubtful) {
            if name.to_uppercase().starts_with(prefix) {
                suggestions.extend(nearest(name, prefix, &valid).map(|it| (name.clone(), it)));
            }
        }
    }
    suggestions
}

fn valid_names(job: &Job, software: &Software, prefix: &str) -> Option<BTreeSet<String>> {
    let printed = |command: Option<Command>| child::run(command?).answer();
    let listed = |command| Some(strings::names(printed(command)?.as_bytes(), prefix));
    let paths = match prefix {
        "UCX_" => return listed(ucx::command(job, software, "ucx-names")),
        "FI_" => return listed(libfabric::command(job, software, "libfabric-names")),
        "OMPI_MCA_" => return Some(parameters(&printed(ompi_info(job, software))?)),
        "HWLOC_" => vec![&software.program.as_ref()?.library(Component::Hwloc)?.path],
        _ => {
            let installs = software.executables().flat_map(|it| &it.mpi);
            let paths = installs.flat_map(|mpi| mpi.library.iter().chain(&mpi.launcher));
            paths.unique().collect()
        }
    };
    let files = paths.into_iter().filter_map(Elf::open);
    let names = files.flat_map(|elf| strings::names(elf.constants(), prefix));
    Some(names.collect())
}

fn ompi_info(job: &Job, software: &Software) -> Option<Command> {
    let prefix = software.open_mpi()?.prefix.as_ref()?;
    let mut command = job.command(Path::new(prefix).join("bin/ompi_info"));
    // A selection would hide the parameters of the components that it leaves out.
    job.withhold(&mut command, |name| name.starts_with("OMPI_MCA_"));
    command
        .args(["--all", "--parsable"])
        .env("OMPI_MCA_mca_base_param_files", "none")
        .env("HWLOC_PLUGINS_PATH", "/dev/null")
        .envs(libfabric::QUIET)
        .envs(ucx::QUIET);
    Some(command)
}

/// The parameters and their synonyms in ompi_info's output.
fn parameters(output: &str) -> BTreeSet<String> {
    let marks = [":param:", ":synonym:name:"];
    let pairs = output.lines().cartesian_product(marks);
    let names = pairs.filter_map(|(line, mark)| line.split_once(mark)?.1.split(':').next());
    names.map(|name| format!("OMPI_MCA_{name}")).collect()
}

/// The valid name that differs from `name` only in case, or by a slip of the fingers.
fn nearest(name: &str, prefix: &str, valid: &BTreeSet<String>) -> Option<String> {
    if valid.contains(name) {
        return None;
    }
    let upper = name.to_uppercase();
    let stem = upper.strip_prefix(prefix)?;
    let allowed = if LOCATIONS.iter().any(|ending| upper.ends_with(ending)) {
        0
    } else {
        1 + usize::from(stem.len() >= 10)
    };
    let distance = |known: &String| {
        let known = known.to_uppercase();
        let known = known
            .strip_prefix(prefix)
            .filter(|known| known.len().abs_diff(stem.len()) <= allowed && !known.ends_with('_'))?;
        Some(strsim::osa_distance(stem, known))
            .filter(|&distance| distance == 0 || distance <= allowed && !are_siblings(stem, known))
    };
    // A dropped letter is the commonest slip, so the longer of two names wins.
    let ranked = valid
        .iter()
        .filter_map(|known| Some((distance(known)?, Reverse(known.len()), known)));
    ranked.min().map(|(.., known)| known.clone())
}

/// Whether two names may well be the same setting of two components, such as `DC_TIMEOUT` and
/// `RC_TIMEOUT`, one of which this build lacks.
fn are_siblings(one: &str, other: &str) -> bool {
    const COMPONENTS: &[&str] = &[
        "RC", "DC", "UD", "IB", "MM", "SM", "ZE", "CM", "CMA", "SHM", "SRD", "TCP", "UDP", "UCX",
        "UCC", "UCT", "OFI", "OPX", "RXM", "RXD", "PML", "BML", "BTL", "MTL", "PLM", "RML", "OSC",
        "OOB", "ESS", "RAS", "SPML", "COLL", "FCOLL", "SCOLL", "HCOLL", "FBTL", "SHMEM", "SSHMEM",
        "OPAL", "ORTE", "PRTE", "OMPI", "MPI", "PMI", "PMIX", "MIN", "MAX", "TX", "RX", "NUMA",
        "CUDA",
    ];
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    let mut differing = one.split('_').zip(other.split('_')).filter(|(a, b)| a != b);
    letters(one) == letters(other)
        || differing.any(|(one, other)| COMPONENTS.contains(&one) && COMPONENTS.contains(&other))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_for_slips_and_not_for_absent_components() {
        let valid = [
            "UCX_TLS",
            "UCX_NET_DEVICES",
            "UCX_RC_TIMEOUT",
            "UCX_MLX5_DEVX",
            "UCX_ROOF",
        ]
        .map(String::from)
        .into();
        for (name, expected) in [
            ("UCX_TSL", Some("UCX_TLS")),
            ("ucx_tls", Some("UCX_TLS")),
            ("UCX_NETDEVICE", None),
            ("UCX_NET_DEVICE", Some("UCX_NET_DEVICES")),
            ("UCX_RC_TIMEOUT", None),
            ("UCX_DC_TIMEOUT", None),
            ("UCX_MLX4_DEVX", None),
            ("UCX_ROOT", None),
        ] {
            assert_eq!(nearest(name, "UCX_", &valid).as_deref(), expected, "{name}");
        }
    }
}
