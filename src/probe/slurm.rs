//! Slurm as installed here: what srun offers, the site's defaults, and slurmstepd's libraries.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::job::Job;
use super::software::elf::Elf;
use super::software::{self, search, strings};
use super::{child, files};
use crate::case::{Component, Gap, Slurm};
use crate::launcher::srun;
use crate::scheduler::slurm;

const CONFIGURATIONS: [&str; 3] = [
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/run/slurm/conf/slurm.conf",
];

pub(super) fn examine(job: &Job, gaps: &mut Vec<Gap>) -> Option<Slurm> {
    let is_srun = job.request.invocation.family == srun::RECORD.family;
    let launcher = job.launcher().filter(|_| is_srun);
    // A site's wrapper script is never run, so look for the program behind it.
    let on_path = job.on_path(srun::RECORD.commands.0);
    let mut candidates = launcher.clone().into_iter().chain(on_path);
    let srun = candidates.find(|file| Elf::open(file).is_some())?;
    let prefix = search::prefix_of(&files::real(&srun));
    let mut standard = CONFIGURATIONS.map(PathBuf::from).to_vec();
    standard.push(prefix.join("etc/slurm.conf"));
    let standard = standard.into_iter().find(|file| file.is_file());
    let file = job.file(slurm::CONFIGURATION).or(standard);
    // Without a file, every Slurm command goes looking for a controller.
    if file.is_none() && launcher.is_none() {
        return None;
    }
    let mut ask = |program: &Path, arguments: &[&str]| {
        // A controller that has failed to answer once is not waited for again.
        if !gaps.is_empty() {
            return None;
        }
        let mut command = job.command(program);
        command.args(arguments);
        let ran = child::run(command);
        if !ran.succeeded() {
            let line = format!("{} {}", files::base_name(program), arguments.join(" "));
            gaps.push(ran.gap("slurm", &line));
        }
        ran.answer()
    };
    let version = ask(&srun, &["--version"]);
    let mpi_types = mpi_types(&ask(&srun, &["--mpi=list"]).unwrap_or_default());
    let configuration = match file {
        Some(file) => Some(with_includes(String::new(), &file, 4)),
        None => ask(&srun.with_file_name("scontrol"), &["show", "config"]),
    };
    let given = |key| value(configuration.as_ref()?, key);
    let configured = |key, default| {
        Some(
            value(configuration.as_ref()?, key)
                .unwrap_or(default)
                .into(),
        )
    };
    Some(Slurm {
        version: version
            .and_then(|text| Some(text.lines().last()?.split_whitespace().nth(1)?.into())),
        pmix_version: pmix_version(&prefix, given("PluginDir")),
        mpi_types,
        mpi_default: configured("MpiDefault", "none"),
        propagates: configured("PropagateResourceLimits", "ALL"),
        propagates_except: given("PropagateResourceLimitsExcept").map(Into::into),
        hwloc_version: loaded_version(&prefix.join(slurm::STEP_DAEMON), Component::Hwloc),
    })
}

/// The types in the output of `srun --mpi=list`, whose form changed in 22.05.
fn mpi_types(output: &str) -> Vec<String> {
    let (_, list) = output.split_once("types are").unwrap_or_default();
    let types = list.lines().skip(1).flat_map(|line| {
        let line = line.trim().trim_start_matches(srun::RECORD.commands.0);
        let line = line.trim_start_matches(": ");
        let versions = line.split_once("versions available:");
        versions.map_or(line, |(_, list)| list).split(',')
    });
    let is_name = |name: &&str| !name.is_empty() && !name.contains(' ');
    types.map(str::trim).filter(is_name).map_into().collect()
}

/// `before`, and then a file's lines with those of the files that it includes.
fn with_includes(mut before: String, file: &Path, depth: u8) -> String {
    for line in files::read(file).unwrap_or_default().lines() {
        let mut words = line.split_whitespace();
        match (words.next(), words.next()) {
            (Some(word), Some(path)) if word.eq_ignore_ascii_case("include") && depth > 0 => {
                let cluster = value(&before, "ClusterName")
                    .unwrap_or_default()
                    .to_lowercase();
                let file = files::folder_of(file).join(path.replace("%c", &cluster));
                before = with_includes(before, &file, depth - 1);
            }
            _ => before.extend([line, "\n"]),
        }
    }
    before
}

/// The last value of a key in slurm.conf, or in the output of `scontrol show config`.
fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let value = text.lines().rev().find_map(|line| {
        let (name, value) = line.split('#').next()?.split_once('=')?;
        name.trim().eq_ignore_ascii_case(key).then_some(value)
    })?;
    Some(value.split_whitespace().next()?.trim_matches('"')).filter(|value| *value != "(null)")
}

/// The version of a library that a daemon loads. The job's variables do not reach a daemon.
fn loaded_version(program: &Path, component: Component) -> Option<String> {
    let (executable, _) = software::executable(&Job::default(), program, &[], &mut Vec::new());
    executable.library(component)?.version.clone()
}

/// The version of the PMIx that Slurm's plugin opens.
fn pmix_version(prefix: &Path, configured: Option<&str>) -> Option<String> {
    let configured = configured.into_iter().flat_map(std::env::split_paths);
    let standard = search::library_folders(prefix)
        .map(|lib| ["slurm", "slurm-wlm"].map(|name| lib.join(name)));
    let folders = configured.chain(standard.concat()).collect_vec();
    let plugin = search::first(&folders, "mpi_pmix.so")?;
    let elf = Elf::open(&plugin)?;
    let named = strings::near(elf.constants(), "libpmix.so", |text| {
        text.contains("libpmix.so") && !text.contains(' ')
    })?;
    let folder = elf
        .strings()
        .find(|text| text.starts_with('/') && text.contains("pmix") && text.contains("/lib"));
    let mut folders = search::folders_for(&elf, &plugin, &[]);
    folders.splice(..0, folder.map(PathBuf::from));
    let library = search::first(&folders, &named)?;
    software::describe(&Job::default(), "libpmix.so", &library).version
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_forms_of_the_list() {
        let old = "srun: MPI types are...\nsrun: none\nsrun: pmix_v3\nsrun: pmi2\n";
        assert_eq!(mpi_types(old), ["none", "pmix_v3", "pmi2"]);
        let new = "srun: error: x\nMPI plugin types are...\n\tpmix\n\tnone\nspecific pmix plugin versions available: pmix_v4,pmix_v5\n";
        assert_eq!(mpi_types(new), ["pmix", "none", "pmix_v4", "pmix_v5"]);
    }

    #[test]
    fn reads_a_configuration_with_includes() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("slurm.conf");
        let main =
            "ClusterName=Lab\nMpiDefault=none\nInclude %c-more.conf # why\n#MpiDefault=pmi2\n";
        let more = "mpidefault=pmix # ours\ninclude slurm.conf.absent\n";
        std::fs::write(&file, main).unwrap();
        std::fs::write(file.with_file_name("lab-more.conf"), more).unwrap();
        let default = |text: &str| value(text, "MpiDefault").map(String::from);
        assert_eq!(
            default(&with_includes(String::new(), &file, 4)).unwrap(),
            "pmix"
        );
        assert_eq!(default("MpiDefault              = (null)"), None);
    }
}
