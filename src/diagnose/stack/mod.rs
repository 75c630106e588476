//! Which MPI, launcher and versions a job used: from the probes, or else from its output.

mod clues;
mod fit;
mod versions;

use std::collections::BTreeMap;

use crate::case::{Case, Component, LauncherFamily, MpiFamily, Node, Stack, Version};
use crate::knowledge::{Candidates, Scope};

/// What is known of the stack. An empty list means that any is possible.
#[derive(Clone, Debug, Default)]
pub(super) struct Known {
    mpi: Vec<MpiFamily>,
    launchers: Vec<LauncherFamily>,
    pub(super) versions: BTreeMap<String, String>,
}

impl Known {
    /// What the output shows. `candidates` are those of this text.
    pub(super) fn from_text(whole: &str, candidates: &Candidates<'_>) -> Self {
        let text = &Text { whole, candidates };
        let versions = versions::read(text);
        Self {
            mpi: clues::mpi(text, &versions),
            launchers: clues::launchers(text),
            versions,
        }
    }

    /// This, with what the command line and a node's probes show put over it.
    pub(super) fn with_probes(&self, case: &Case, node: Option<&Node>) -> Self {
        let mut known = self.clone();
        if let Some(invocation) = &case.invocation {
            known.launchers = vec![invocation.family];
        }
        let Some(node) = node else { return known };
        let mut versions = Vec::new();
        let launchers_mpi = || case.launcher_node()?.launcher.as_ref()?.mpi.as_ref();
        for install in [launchers_mpi(), node.mpi()].into_iter().flatten() {
            known.mpi = vec![install.family];
            known.versions.remove(install.family.name());
            versions.push((install.family.name(), install.version.clone()));
        }
        for component in [
            Component::Ucx,
            Component::Libfabric,
            Component::Pmix,
            Component::Hwloc,
        ] {
            let libraries = [&node.launcher, &node.program]
                .into_iter()
                .flatten()
                .flat_map(|file| file.libraries.iter().rev());
            let libraries = libraries.filter(|library| library.component == component);
            versions.extend(libraries.map(|library| (component.name(), library.version.clone())));
        }
        versions.push(("ucx", node.ucx.as_ref().and_then(|ucx| ucx.version.clone())));
        versions.push((
            "libfabric",
            node.libfabric
                .as_ref()
                .and_then(|fabric| fabric.version.clone()),
        ));
        let slurm = [Some(node), case.launcher_node()]
            .into_iter()
            .flatten()
            .find_map(|node| node.slurm.as_ref()?.version.clone());
        versions.push(("slurm", slurm));
        let versions = versions
            .into_iter()
            .filter_map(|(name, version)| Some((name.into(), version?)));
        known.versions.extend(versions);
        known
    }

    /// Whether nothing is known to differ from what a match or a fix asks for.
    pub(super) fn allows(&self, scope: Scope<'_>) -> bool {
        fn overlap<F: PartialEq>(asked: &[F], possible: &[F]) -> bool {
            asked.is_empty()
                || possible.is_empty()
                || asked.iter().any(|one| possible.contains(one))
        }
        let fits = |(name, range): (&String, &String)| {
            let version = self
                .versions
                .get(name)
                .and_then(|text| Version::parse(text));
            version.and_then(|version| version.within(range)) != Some(false)
        };
        overlap(scope.mpi, &self.mpi)
            && overlap(scope.launchers, &self.launchers)
            && scope.versions.iter().all(fits)
    }

    /// What is known for certain.
    pub(super) fn stack(&self) -> Stack {
        fn only<F: Copy>(possible: &[F]) -> Option<F> {
            possible.first().copied().filter(|_| possible.len() == 1)
        }
        Stack {
            mpi: only(&self.mpi),
            launcher: only(&self.launchers),
            versions: self.versions.clone(),
        }
    }
}

/// The output, with a quick way to tell what it lacks.
struct Text<'a> {
    whole: &'a str,
    candidates: &'a Candidates<'a>,
}

impl Text<'_> {
    fn contains(&self, mark: &str) -> bool {
        self.candidates.may_hold(mark) && self.whole.contains(mark)
    }
}
