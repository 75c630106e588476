//! Ways to do without one layer of the stack, and to make one speak.

use super::Failure;
use super::suspects::Suspect;
use crate::case::{Category, Change, Dialect, Environment, MpiFamily, Outcome, RankState};

const OVER_TCP: &str = "Between nodes, messages go over TCP: far slower on a cluster with InfiniBand or another fast network.";

/// Which jobs a switch can matter to.
#[derive(Clone, Copy)]
enum For {
    All,
    OpenMpi,
    Ucx,
    Libfabric,
}

/// What is switched off, for whom, by which variables, and at what cost. The narrowest first.
type Switch = (&'static str, For, Category, &'static str, &'static str);

const SWITCHES: &[Switch] = &[
    (
        "hwloc's GPU and display plugins",
        For::All,
        Category::Topology,
        "HWLOC_COMPONENTS=-gl,-opencl,-cuda,-nvml,-rsmi,-levelzero",
        "MPI no longer knows which GPU is near which CPU.",
    ),
    (
        "PMIx's shared-memory stores",
        For::OpenMpi,
        Category::Pmix,
        "PMIX_MCA_gds=hash",
        "Each rank keeps its own copy of the job's data, which shows at thousands of ranks.",
    ),
    (
        "offloaded collectives",
        For::OpenMpi,
        Category::Device,
        "OMPI_MCA_coll=^hcoll,ucc",
        "Collectives may be slower at scale.",
    ),
    (
        "UCX's files in /dev/shm",
        For::Ucx,
        Category::SharedMemory,
        "UCX_TLS=^posix",
        "Ranks on one node use System V shared memory instead.",
    ),
    (
        "single-copy transfers",
        For::OpenMpi,
        Category::SharedMemory,
        "OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_smsc=^cma",
        "Large messages within a node are slower.",
    ),
    (
        "UCX's shared memory",
        For::Ucx,
        Category::SharedMemory,
        "UCX_TLS=^sm",
        "Messages within a node go through the network stack, which is slower.",
    ),
    (
        "libfabric",
        For::OpenMpi,
        Category::Device,
        "OMPI_MCA_mtl=^ofi,psm2 OMPI_MCA_btl=^ofi,openib,uct",
        "Omni-Path, EFA and Slingshot fall back to TCP.",
    ),
    (
        "UCX's RDMA transports",
        For::Ucx,
        Category::Device,
        "UCX_TLS=self,sm,tcp",
        OVER_TCP,
    ),
    (
        "libfabric's RDMA providers",
        For::Libfabric,
        Category::Device,
        "FI_PROVIDER=tcp",
        OVER_TCP,
    ),
    (
        "UCX",
        For::OpenMpi,
        Category::Device,
        "OMPI_MCA_pml=ob1 OMPI_MCA_osc=^ucx OMPI_MCA_btl=^uct,openib,ofi",
        OVER_TCP,
    ),
    (
        "shared memory and every fast network",
        For::All,
        Category::SharedMemory,
        "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp MPIR_CVAR_NOLOCAL=1 I_MPI_FABRICS=ofi UCX_TLS=self,tcp FI_PROVIDER=tcp",
        "All messages go over TCP, even within a node.",
    ),
];

fn variables(assignments: &str) -> Environment {
    let pairs = assignments
        .split(' ')
        .filter_map(|assignment| assignment.split_once('='));
    pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

fn applies(failure: &Failure, to: For) -> bool {
    let node = failure.case.rank_node();
    match to {
        For::All => true,
        For::OpenMpi => failure
            .diagnosis
            .stack
            .mpi
            .is_none_or(|mpi| mpi == MpiFamily::OpenMpi),
        For::Ucx => node.is_none_or(|node| node.ucx.is_some()),
        For::Libfabric => node.is_none_or(|node| node.libfabric.is_some()),
    }
}

/// One change for each layer that this job has.
pub(super) fn switches(failure: &Failure) -> Vec<Suspect> {
    let mpi = failure.diagnosis.stack.mpi;
    let is_read = |name: &str| match name.split('_').next() {
        Some("OMPI") => applies(failure, For::OpenMpi),
        Some("MPIR") => mpi != Some(MpiFamily::OpenMpi),
        Some("I") => mpi == Some(MpiFamily::IntelMpi),
        Some("UCX") => applies(failure, For::Ucx),
        Some("FI") => applies(failure, For::Libfabric),
        _ => true,
    };
    let switches = SWITCHES.iter().filter(|(_, to, ..)| {
        applies(failure, *to) && failure.diagnosis.outcome != Outcome::WrongWorld
    });
    let suspect = |&(layer, _, category, assignments, cost): &Switch| {
        let mut set = variables(assignments);
        set.retain(|name, _| is_read(name));
        Suspect {
            summary: format!("switch off {layer}"),
            category,
            change: Change {
                set,
                ..Change::default()
            },
            cost: Some(cost),
        }
    };
    switches.map(suspect).collect()
}

/// Other ways to start the same program, from what the probes found.
pub(super) fn other_starts(failure: &Failure) -> Vec<Suspect> {
    let invocation = &failure.plan.invocation;
    let program = failure
        .case
        .launcher_node()
        .and_then(|node| node.program.as_ref());
    let mpi = program.and_then(|program| program.mpi.as_ref());
    let mut starts = Vec::new();
    let mut add = |summary: String, category, change| {
        starts.push(Suspect {
            summary,
            category,
            change,
            cost: None,
        })
    };
    for folder in program
        .iter()
        .flat_map(|program| &program.missing)
        .filter_map(|missing| missing.found_in.first())
        .take(1)
    {
        let prepend_path = [("LD_LIBRARY_PATH".into(), folder.clone())].into();
        add(
            format!("add {folder} to LD_LIBRARY_PATH"),
            Category::LibraryMissing,
            Change {
                prepend_path,
                ..Change::default()
            },
        );
    }
    if let Some(prefix) = mpi
        .filter(|mpi| mpi.moved_from.is_some())
        .and_then(|mpi| mpi.prefix.clone())
    {
        let set = [("OPAL_PREFIX".into(), prefix)].into();
        add(
            "tell Open MPI where it is now, in OPAL_PREFIX".into(),
            Category::LibraryMismatch,
            Change {
                set,
                ..Change::default()
            },
        );
    }
    let real = |path: &String| std::fs::canonicalize(path).ok();
    let own = mpi
        .and_then(|mpi| mpi.launcher.as_ref())
        .filter(|own| real(own) != invocation.launcher_path.as_ref().and_then(real));
    let launcher = failure.plan.launcher();
    // The protocol between launcher and ranks matters only from MPI_Init on.
    let run = failure.case.run.as_ref();
    let called_init =
        run.is_none_or(|run| run.unwatched.is_some() || run.reached(RankState::InInit) > 0);
    for option in launcher.alternatives.iter().filter(|_| called_init) {
        let summary = format!(
            "give {} {option}",
            crate::command::base_name(&invocation.launcher)
        );
        add(
            summary,
            Category::LauncherMismatch,
            Change {
                add_args: vec![option.into()],
                ..Change::default()
            },
        );
    }
    // Only a launcher that comes with an MPI can be the wrong MPI's.
    if let Some(own) = own.filter(|_| !launcher.daemons.0.is_empty()) {
        add(
            format!("launch with {own}"),
            Category::LauncherMismatch,
            Change {
                use_launcher: Some(own.clone()),
                ..Change::default()
            },
        );
    }
    starts
}

/// The layer that the output points at, and the variables that make it log.
pub(super) fn verbose(failure: &Failure) -> (&'static str, Environment) {
    let spoke = |dialect| {
        failure
            .case
            .output
            .lines
            .iter()
            .any(|line| line.dialect == dialect)
    };
    let is_open_mpi = applies(failure, For::OpenMpi);
    let (layer, assignments) = match () {
        () if spoke(Dialect::Ucx) => ("UCX", "UCX_LOG_LEVEL=debug"),
        () if spoke(Dialect::Pmix) => (
            "PMIx",
            "PMIX_MCA_ptl_base_verbose=10 PMIX_MCA_gds_base_verbose=10 PMIX_MCA_psec_base_verbose=10",
        ),
        () if spoke(Dialect::Hwloc) => (
            "hwloc",
            "HWLOC_COMPONENTS_VERBOSE=1 HWLOC_XML_VERBOSE=1 HWLOC_HIDE_ERRORS=0",
        ),
        () if spoke(Dialect::Libfabric) || (!is_open_mpi && applies(failure, For::Libfabric)) => {
            ("libfabric", "FI_LOG_LEVEL=info I_MPI_DEBUG=10")
        }
        () if is_open_mpi => (
            "Open MPI",
            "OMPI_MCA_pml_base_verbose=10 OMPI_MCA_btl_base_verbose=30 OMPI_MCA_mtl_base_verbose=10 OMPI_MCA_mca_base_component_show_load_errors=1 HWLOC_XML_VERBOSE=1",
        ),
        () => ("UCX", "UCX_LOG_LEVEL=debug"),
    };
    (layer, variables(assignments))
}
