//! How an MPI was built, and how to build it again.

use super::{Definition, Fact, Find, Job, Scope, require};
use crate::case::{MpiFamily, MpiInstall};
use crate::command::join;

pub(super) const FACTS: &[Definition] = &[Definition {
    name: "built-with-pathscale",
    about: "Open MPI was built with the PathScale compiler.",
    fields: &[REBUILD, &["compiler"]],
    scope: Scope::Ranks,
    find: Find::One(pathscale),
}];

/// The fields of [`rebuild`].
pub(super) const REBUILD: &[&str] = &["title", "version", "configure", "spack", "conda"];

/// The fields that say how to build `mpi` again: with a configure option in place of those that
/// start with one of `replaces`, or with a Spack variant.
pub(super) fn rebuild(mpi: &MpiInstall, option: &str, variant: &str, replaces: &[&str]) -> Fact {
    let manager = mpi.package.as_ref().map(|package| package.manager.as_str());
    let packaged = matches!(manager, Some("conda" | "deb" | "rpm" | "pip"));
    // A package's own options name its builder's folders, and are of no use to anyone else.
    let old = mpi.configure.as_deref().filter(|_| !packaged);
    let mut words = old.and_then(shlex::split).unwrap_or_default();
    words.retain(|word| {
        let name = word.split('=').next().unwrap_or(word);
        word.contains(['=', '-']) && name != "--prefix" && !replaces.contains(&name)
    });
    words.extend(option.split(' ').map(String::from));
    let configure = format!("./configure --prefix=\"$HOME/mpi\" {}", join(&words));
    let package = mpi.package.as_ref();
    let spack = package.filter(|_| manager == Some("spack")).map(|package| {
        let version = package.version.as_ref().or(mpi.version.as_ref());
        let version = version.map(|it| format!("@{it}")).unwrap_or_default();
        format!("{}{version} {variant}", package.name)
    });
    let conda = package.filter(|_| manager == Some("conda"));
    Fact::default()
        .with("title", mpi.family.title())
        .maybe("version", mpi.version.as_ref())
        .maybe("configure", spack.is_none().then_some(configure))
        .maybe("spack", spack)
        .maybe("conda", conda.map(|package| &package.name))
}

fn pathscale(job: &Job) -> Option<Fact> {
    let mpi = job.node.mpi()?;
    require(mpi.family == MpiFamily::OpenMpi)?;
    let mut builders = mpi.compiler.iter().chain(&mpi.configure);
    let builder = builders.find(|text| {
        let text = text.to_ascii_lowercase();
        text.contains("pathscale") || text.contains("pathcc")
    })?;
    let compilers = "CC=gcc CXX=g++ FC=gfortran";
    let fact = rebuild(mpi, compilers, "%gcc", &["CC", "CXX", "FC", "F77"]);
    let fact = fact.with("compiler", mpi.compiler.as_deref().unwrap_or("PathScale"));
    Some(fact.probed("libraries", builder))
}
