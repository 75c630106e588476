//! The job's own libfabric: every provider opened on every domain.

use std::process::Command;

use itertools::Itertools;

use super::attempts::{self, Attempts};
use super::ffi;
use super::job::Job;
use super::software::Software;
use crate::case::{Gap, Libfabric, MpiFamily, Setting};

/// How many of a domain's offers are tried before it counts as failed.
const MOST_OFFERS: usize = 4;
/// Variables that select providers, or add to what they print.
const WITHHELD: [&str; 4] = [
    "FI_PROVIDER",
    "I_MPI_OFI_PROVIDER",
    "FI_HOOK",
    "FI_LOG_LEVEL",
];
/// PSM would catch a crash, and write a backtrace into the job's folder.
pub(super) const QUIET: [(&str, &str); 2] =
    [("IPATH_NO_BACKTRACE", "1"), ("HFI_NO_BACKTRACE", "1")];

/// A child that loads the job's libfabric, if it has one, with nothing selected.
pub(super) fn command(job: &Job, software: &Software, verb: &str) -> Option<Command> {
    let mut command = job.isolated(verb);
    command.arg(&software.library("libfabric")?.path);
    job.withhold(&mut command, |name| {
        let names_device = name.ends_with("_IFACE") || name.ends_with("_DEVICE_NAME");
        name.starts_with("FI_") && names_device || WITHHELD.contains(&name)
    });
    command.envs(QUIET).envs(super::ucx::QUIET);
    Some(command)
}

pub(super) fn examine(
    job: &Job,
    software: &Software,
    settings: &[Setting],
    gaps: &mut Vec<Gap>,
) -> Option<Libfabric> {
    let library = software
        .library("libfabric")
        .filter(|_| in_use(software, settings))?;
    let command = || command(job, software, "libfabric");
    Some(Libfabric {
        version: library.version.clone(),
        providers: attempts::collect("libfabric", command, |_| None, gaps),
    })
}

/// Whether the job's MPI goes through libfabric. Many only link it, and it is slow to start.
fn in_use(software: &Software, settings: &[Setting]) -> bool {
    let value = |name| Some(settings.iter().find(|it| it.name == name)?.value.as_str());
    let Some(mpi) = software.mpi() else {
        return false;
    };
    if mpi.family == MpiFamily::OpenMpi {
        let allows_ofi = |list: &str| match list.strip_prefix('^') {
            Some(excluded) => !excluded.split(',').contains(&"ofi"),
            None => list.split(',').contains(&"ofi"),
        };
        return value("OMPI_MCA_mtl").is_none_or(allows_ofi)
            || value("OMPI_MCA_btl").is_none_or(allows_ofi);
    }
    let default = || mpi.device.as_ref()?.strip_prefix("ch4:");
    let module = value("MPIR_CVAR_CH4_NETMOD").or_else(default);
    !module.is_some_and(|module| module.to_lowercase().starts_with("ucx"))
}

/// The child's side of [`examine`].
pub(super) fn open_each(arguments: &[String]) -> Result<(), String> {
    let attempts = Attempts::new(arguments);
    let libfabric = ffi::libfabric::Libfabric::load(attempts.libraries)?;
    let offers = libfabric.offers()?;
    for offer in offers.iter().unique_by(|offer| offer.place()) {
        let alike = offers.iter().filter(|other| other.place() == offer.place());
        let mut others = alike.take(MOST_OFFERS).skip(1);
        let another = |error| {
            others
                .find_map(|it| libfabric.try_domain(it).ok())
                .ok_or(error)
        };
        let (provider, domain) = offer.place();
        attempts.open(provider, domain, || {
            libfabric.try_domain(offer).or_else(another)
        });
    }
    Ok(())
}

/// Prints the names of all variables, in a child.
pub(super) fn print_variables(libraries: &[String]) -> Result<(), String> {
    super::isolated::send(&ffi::libfabric::Libfabric::load(libraries)?.variables()?);
    Ok(())
}
