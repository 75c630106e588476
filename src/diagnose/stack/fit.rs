//! Whether a fix can work with a job's MPI and launcher, whatever its rule says.

use super::Known;
use crate::case::{Change, Fix, LauncherFamily, MpiFamily};
use crate::launcher::{self, Launcher};

use MpiFamily::{Cray, IntelMpi, Mpich, Mvapich, OpenMpi};

/// Prefixes of variables, and the libraries that read them.
const READERS: &[(&str, &[MpiFamily])] = &[
    ("OMPI_", &[OpenMpi]),
    ("OPAL_", &[OpenMpi]),
    ("I_MPI_", &[IntelMpi]),
    ("MV2_", &[Mvapich]),
    ("MVP_", &[Mvapich]),
    ("MPIR_CVAR_", &[Mpich, IntelMpi, Mvapich, Cray]),
    ("MPICH_", &[Mpich, IntelMpi, Mvapich, Cray]),
];

impl Known {
    /// False if the fix gives the launcher an option that it lacks, or sets only what nothing reads.
    pub(in crate::diagnose) fn can_use(&self, fix: &Fix, meant_for: &[LauncherFamily]) -> bool {
        let options = match &fix.change {
            Some(change) if change.use_launcher.is_some() => return true,
            Some(change) if !self.reads(change) => return false,
            Some(change) => change.add_args.clone(),
            None => launcher_options(fix.command.as_deref().unwrap_or_default()),
        };
        let mut launchers = self.likely_launchers().into_iter();
        launchers.any(|it| {
            (meant_for.is_empty() || meant_for.contains(&it.family)) && takes(it, &options)
        })
    }

    /// The launchers that the job shows. Of several, only those that can start its MPI.
    fn likely_launchers(&self) -> Vec<&'static Launcher> {
        if let [only] = self.launchers[..] {
            return vec![only.record()];
        }
        let shown =
            |it: &&Launcher| self.launchers.is_empty() || self.launchers.contains(&it.family);
        let serves = |it: &&Launcher| {
            let own = it.behaviour.mpi;
            own.is_empty() || self.mpi.is_empty() || own.iter().any(|mpi| self.mpi.contains(mpi))
        };
        let all = launcher::ALL.iter().copied().filter(shown).filter(serves);
        // One whose options are unknown would let any option pass.
        let described: Vec<_> = all.clone().filter(|it| it.syntax.is_some()).collect();
        match described.is_empty() {
            true => all.collect(),
            false => described,
        }
    }

    /// Whether the library or the launcher reads any of the variables that a change sets.
    fn reads(&self, change: &Change) -> bool {
        let launchers = self.launchers.iter().filter(|_| self.launchers.len() == 1);
        let launchers_mpi = launchers.flat_map(|it| it.record().behaviour.mpi);
        let is_read = |name: &String| {
            let readers = READERS.iter().find(|(prefix, _)| name.starts_with(prefix));
            readers.is_none_or(|(_, readers)| {
                let mut present = self.mpi.iter().chain(launchers_mpi.clone());
                present.any(|mpi| readers.contains(mpi))
            })
        };
        self.mpi.is_empty() || change.set.is_empty() || change.set.keys().any(is_read)
    }
}

/// The words after `mpiexec` or `mpirun`, if a command starts with one.
fn launcher_options(command: &str) -> Vec<String> {
    let mut words = command
        .split([';', '|'])
        .take(1)
        .flat_map(str::split_whitespace);
    match words.next() {
        Some(first) if launcher::SHARED_COMMANDS.has(first) => words.map(String::from).collect(),
        _ => Vec::new(),
    }
}

/// Whether a launcher may know all the options at the start of these words.
pub(super) fn takes(launcher: &Launcher, words: &[String]) -> bool {
    launcher.syntax.is_none_or(|syntax| {
        let options = syntax.parse(words).options;
        options
            .iter()
            .all(|it| it.name == "--" || syntax.role(it).is_some())
    })
}
