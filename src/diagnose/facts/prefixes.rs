//! Where Open MPI looks for its own files.

use std::path::Path;

use super::{Definition, Fact, Find, Job, Scope, require};
use crate::case::{MpiFamily, MpiInstall, version_in};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "prefix-elsewhere",
        about: "OPAL_PREFIX or its like points outside the Open MPI in use.",
        fields: &[&["name", "value", "prefix", "moved"]],
        scope: Scope::Job,
        find: Find::Each(|job| {
            PREFIXES
                .iter()
                .filter_map(|it| elsewhere(job, it))
                .collect()
        }),
    },
    Definition {
        name: "install-relocated",
        about: "Open MPI is no longer where it was built for, and OPAL_PREFIX is not set.",
        fields: &[&["prefix", "moved_from", "prrte"]],
        scope: Scope::AllNodes,
        find: Find::One(relocated),
    },
];

const PREFIXES: &[&str] = &[
    "OPAL_PREFIX",
    "OPAL_LIBDIR",
    "OPAL_PKGLIBDIR",
    "PRTE_PREFIX",
    "PMIX_PREFIX",
    "PMIX_INSTALL_PREFIX",
];

/// The Open MPI whose own files the launch looks for.
fn open_mpi<'a>(job: &Job<'a>) -> Option<&'a MpiInstall> {
    let launcher = job.node.launcher.as_ref().and_then(|it| it.mpi.as_ref());
    let launcher = launcher.filter(|_| job.by_open_mpi());
    let installs = || launcher.into_iter().chain(job.node.mpi());
    let moved = installs().find(|mpi| mpi.moved_from.is_some());
    let mpi = moved.or(installs().next());
    mpi.filter(|mpi| mpi.family == MpiFamily::OpenMpi)
}

fn elsewhere(job: &Job, name: &str) -> Option<Fact> {
    let mpi = open_mpi(job)?;
    let (prefix, value) = (mpi.prefix.as_deref()?, job.variable(name)?);
    require(!Path::new(value).starts_with(prefix))?;
    let fact = Fact::default()
        .with("name", name)
        .with("value", value)
        .with("prefix", prefix)
        .flag("moved", mpi.moved_from.is_some());
    Some(fact.probed("settings", format!("{name}={value}")))
}

fn relocated(job: &Job) -> Option<Fact> {
    require(job.variable("OPAL_PREFIX").is_none())?;
    let mpi = open_mpi(job)?;
    let (prefix, old) = (mpi.prefix.as_ref()?, mpi.moved_from.as_ref()?);
    let fact = Fact::default()
        .with("prefix", prefix)
        .with("moved_from", old)
        .flag("prrte", version_in(mpi.version.as_deref(), ">=5"));
    Some(fact.probed("libraries", format!("built for {old}, found in {prefix}")))
}
