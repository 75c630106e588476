//! Which variables bear on MPI, and which part of the stack reads each.

use itertools::Itertools;

use crate::case::Component;
use crate::launcher;
use crate::scheduler::{self, slurm};

/// Families of variables, the more specific first.
const PREFIXES: &[(&str, Component)] = &[
    ("UCX_", Component::Ucx),
    ("MPI_UCX_", Component::Ucx),
    ("UCC_", Component::Ucx),
    ("FI_", Component::Libfabric),
    ("PSM_", Component::Libfabric),
    ("PSM2_", Component::Libfabric),
    ("PSM3_", Component::Libfabric),
    ("PMIX_", Component::Pmix),
    ("HWLOC_", Component::Hwloc),
    ("IBV_", Component::Verbs),
    ("RDMAV_", Component::Verbs),
    ("MLX5_", Component::Verbs),
    ("OMPI_", Component::Mpi),
    ("OPAL_", Component::Mpi),
    ("MPIEXEC_", Component::Mpi),
    ("MPICH_", Component::Mpi),
    ("MPIR_", Component::Mpi),
    ("I_MPI_", Component::Mpi),
    ("MV2_", Component::Mpi),
    ("MVP_", Component::Mpi),
    ("MPI4PY_", Component::Mpi),
    ("HCOLL_", Component::Mpi),
];

const GPU: &[&str] = &[
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
];
const GENERAL: &[&str] = &[
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "TMPDIR",
    "TEMP",
    "TMP",
    "OMP_NUM_THREADS",
];

/// Variables that say where software is found or where a process stands, and set nothing.
const CONTEXT: &[&str] = &[
    "PATH",
    "CONDA_PREFIX",
    "VIRTUAL_ENV",
    "PYTHONPATH",
    "MPI_HOME",
    "MPI_ROOT",
    "GITHUB_ACTIONS",
    "MPI_LOCALNRANKS",
];

/// Marks of a secret, or of a value that holds other variables or the program's arguments.
const PRIVATE: &[&str] = &[
    "TOKEN",
    "KEY",
    "SECRET",
    "PASSW",
    "PASSPHRASE",
    "JWT",
    "CRED",
    "AUTH",
    "COOKIE",
    "UUID",
    "PRECONDITION",
    "ENV_LIST",
    "ENVARS",
    "ARGV",
    "EXTRA_ARGS",
];

/// Whether a variable can change how MPI starts. No other is ever recorded.
pub(crate) fn bears_on_mpi(name: &str) -> bool {
    component(name).is_some()
        || CONTEXT.contains(&name)
        || crate::container::is_setting(name, |inside| component(inside).is_some())
        || scheduler::ALL.iter().any(|it| it.context.has(name))
        || launcher::ALL
            .iter()
            .any(|it| it.local_rank_variable == Some(name))
        || launcher::rank_variables().any(|it| it == name)
}

/// Whether a variable is a setting of MPI or of a library below it.
pub(crate) fn is_library_setting(name: &str) -> bool {
    PREFIXES.iter().any(|(prefix, _)| name.starts_with(prefix))
}

/// The part of the stack that a setting is for. A prefix in the wrong case still shows the intent.
pub(super) fn component(name: &str) -> Option<Component> {
    let upper = name.to_ascii_uppercase();
    // InfiniBand's partition and remote keys are plain numbers of the fabric.
    let mut words = upper.split('_').filter(|it| !["PKEY", "RKEY"].contains(it));
    let without_fabric_keys = words.join("_");
    let is_marked = |mark: &&str| without_fabric_keys.contains(mark);
    if PRIVATE.iter().any(is_marked) {
        return None;
    }
    let library = PREFIXES.iter().find(|(start, _)| upper.starts_with(start));
    let names_hosts = || launcher::ALL.iter().any(|it| it.names_host_file(name));
    match scheduler::ALL.iter().find(|it| it.has_setting(name)) {
        Some(scheduler) if scheduler.name == slurm::RECORD.name => Some(Component::Slurm),
        Some(_) => Some(Component::Other),
        None if GPU.contains(&name) => Some(Component::Gpu),
        None if GENERAL.contains(&name) => Some(Component::Other),
        None if CONTEXT.contains(&name) || scheduler::is_own_variable(&upper) => None,
        None if library.is_some() => library.map(|&(_, component)| component),
        None if launcher::is_own_variable(&upper) => Some(Component::Mpi),
        None => names_hosts().then_some(Component::Other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn admits_settings_and_no_secrets() {
        for name in [
            "UCX_TLS",
            "ucx_tls",
            "UCX_IB_PKEY",
            "OMPI_MCA_pml",
            "PMI_FD",
            "SLURM_JOBID",
            "LD_PRELOAD",
            "PATH",
        ] {
            assert!(bears_on_mpi(name), "{name}");
        }
        for name in [
            "SLURM_JWT",
            "GITHUB_TOKEN",
            "I_MPI_LICENSE_KEY",
            "FI_APIKEY",
            "PMIX_CREDENTIAL",
            "PMI_SHARED_SECRET",
            "OMPI_MCA_orte_precondition_transports",
            "OMPI_MCA_mca_base_env_list",
            "SLURM_EXPORT_ENV",
            "FILES",
            "HOME",
        ] {
            assert!(!bears_on_mpi(name), "{name}");
        }
    }
}
