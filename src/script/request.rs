//! What a job asked of the scheduler, from its script and the line that submitted it.

use tempfile::NamedTempFile;

use super::syntax::normalized;
use crate::case::{BatchJob, Environment, LauncherOption, ranges};
use crate::command::Role;
use crate::scheduler::{self, Scheduler, Scripts};

/// The job's resource request as options for the scheduler's allocator, without its side effects.
pub(crate) fn allocation_options(
    job: &BatchJob,
    submitter: &Environment,
) -> Result<Vec<String>, String> {
    let (_, scripts) = records(job).ok_or("this scheduler's scripts are not known")?;
    let (options, error) = options(job, scripts, submitter);
    error.map_or(Ok(()), Err)?;
    let mut wanted: Vec<LauncherOption> = Vec::new();
    for option in options {
        match scripts.syntax.role(&option) {
            Some(Role::Container) => return Err("the script runs in a container".into()),
            Some(
                Role::Output
                | Role::SideEffect
                | Role::JobName
                | Role::Folder
                | Role::Quiet
                | Role::ProgramFile,
            )
            | None => {}
            _ if scripts.not_resources.has(option.key()) => {}
            _ if scripts.adding_options.has(option.key()) => wanted.push(option),
            _ => {
                let entry = scripts.syntax.find(option.key());
                wanted.retain(|earlier| scripts.syntax.find(earlier.key()) != entry);
                wanted.push(option);
            }
        }
    }
    Ok(wanted.iter().flat_map(LauncherOption::words).collect())
}

/// The environment in which the job's script starts.
///
/// `allocation` has the variables of another job that stands in for it, if there is one.
pub(crate) fn first_environment(
    job: &BatchJob,
    submitter: &Environment,
    allocation: &Environment,
) -> Environment {
    let Some((_, scripts)) = records(job) else {
        return submitter.clone();
    };
    let (options, _) = options(job, scripts, submitter);
    let mut environment = (scripts.first_environment)(job, &options, submitter);
    let theirs = allocation.iter().filter(|(name, _)| {
        scheduler::is_own_variable(name) && !scripts.identity.contains(&name.as_str())
    });
    environment.extend(theirs.map(|(name, value)| (name.clone(), value.clone())));
    environment
}

/// The environment of a job that was submitted like this one, with what names this one.
pub(crate) fn stand_in_environment(job: &BatchJob, mut own: Environment) -> Environment {
    let identity = records(job).map_or(&[][..], |(_, scripts)| scripts.identity);
    let mut first = first_environment(job, &own, &Environment::new());
    first.retain(|name, _| identity.contains(&name.as_str()));
    own.extend(first);
    own
}

/// A file like that of the job's hosts, which is on its first node or gone, and the variable for it.
pub(crate) fn host_file(job: &BatchJob) -> Option<(NamedTempFile, Environment)> {
    let (variable, lines) = records(job)?.1.host_file?;
    let hosts = ranges::expand_hosts(&job.hosts);
    let (slots, count) = (job.slot_count?, hosts.len());
    let share = |at: usize| slots / count + usize::from(at < slots % count);
    let text = hosts.iter().enumerate();
    let text: String = text.map(|(at, host)| lines(host, share(at))).collect();
    let file = NamedTempFile::with_prefix("hosts-of-the-job.").ok()?;
    std::fs::write(&file, text).ok()?;
    let path = file.path().to_string_lossy().into_owned();
    Some((file, [(variable.into(), path)].into()))
}

pub(super) fn records(job: &BatchJob) -> Option<(&'static Scheduler, &'static Scripts)> {
    let scheduler = scheduler::of(job)?;
    Some((scheduler, scheduler.scripts?))
}

/// The words that followed the submitting command, or else what the scheduler recorded.
pub(super) fn submitted_words<'j>(job: &'j BatchJob, scheduler: &Scheduler) -> &'j [String] {
    let mut lines = (0..job.submit_line.len()).map(|at| &job.submit_line[at..]);
    let typed = lines.find_map(|line| scheduler.submit_arguments(line));
    typed.unwrap_or(&job.request)
}

/// All of the job's options, the weakest first, and why they may be incomplete.
pub(super) fn options(
    job: &BatchJob,
    scripts: &Scripts,
    submitter: &Environment,
) -> (Vec<LauncherOption>, Option<String>) {
    let text = job.script.as_ref().map(|script| normalized(&script.text));
    let (directives, mut error) = match (scripts.directives)(&text.unwrap_or_default()) {
        Ok(words) => (words, None),
        Err(reason) => (Vec::new(), Some(reason)),
    };
    let from_variable = |entry: &str| {
        let (variable, key) = entry.split_once('=')?;
        let with_value = [format!("--{key}={}", submitter.get(variable)?)];
        let takes_value = scripts.syntax.find(key)?.takes_value();
        Some(if takes_value {
            with_value.concat()
        } else {
            format!("--{key}")
        })
    };
    let variables: Vec<_> = scripts.variables.iter().filter_map(from_variable).collect();
    let submitted = records(job).map(|(scheduler, _)| submitted_words(job, scheduler));
    let lines = [&directives, &variables, submitted.unwrap_or_default()];
    let [directives, variables, submitted] = lines.map(|words| scripts.syntax.parse(words));
    if let Some(word) = directives.rest.first() {
        error.get_or_insert(format!("`{word}` in the script's directives is no option"));
    } else if submitted.rest.first().is_some_and(|word| word == ":") {
        error.get_or_insert("the job is heterogeneous".into());
    }
    let options = [directives.options, variables.options, submitted.options].concat();
    if let Some(option) = scripts.syntax.doubt(&options) {
        error = Some(format!("the job's option {option} is not known"));
    }
    (options, error)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::Script;

    fn job(directives: &str, line: &str) -> BatchJob {
        BatchJob {
            scheduler: "Slurm".into(),
            id: "7_2".into(),
            hosts: "n[1-2]".into(),
            folder: "/run".into(),
            submit_line: line.split(' ').map(String::from).collect(),
            script: Some(Script {
                text: format!("#!/bin/bash\n{directives}\nsrun app\n#SBATCH -N9\n"),
                ..Script::default()
            }),
            ..BatchJob::default()
        }
    }

    #[test]
    fn the_request_keeps_resources_and_the_later_option_wins() {
        let directives = "#SBATCH -N2 -J 'my run' -o out.%j # two\n\n# -n 9\n #SBATCH -n 8\n\
            #SBATCH --mail-type=END --array=1-4 -p slow --signal=USR1@60 --ntasks-per-n 4#x";
        let job = job(
            directives,
            "sbatch -W --nodes=3 -d afterok:5 --export=NONE job.sh -N4",
        );
        let submitter = [("SBATCH_PARTITION".into(), "fast".into())].into();
        let options = allocation_options(&job, &submitter).unwrap();
        assert_eq!(
            options.join(" "),
            "--ntasks-per-n 4 --partition=fast --nodes=3"
        );
    }

    #[test]
    fn what_is_not_understood_is_an_error() {
        for (directives, line, error) in [
            (
                "#SBATCH --licence=x",
                "sbatch job.sh",
                "--licence=x is not known",
            ),
            ("", "sbatch --spank=1 job.sh", "--spank=1 is not known"),
            ("#SBATCH -N 2 nodes", "sbatch job.sh", "`nodes`"),
            ("#SBATCH -J \"a", "sbatch job.sh", "line 2 has an unmatched"),
            (
                "#SBATCH -N1\n#SBATCH hetjob",
                "sbatch job.sh",
                "heterogeneous",
            ),
            ("", "sbatch -N1 : -N2 job.sh", "heterogeneous"),
            ("#PBS -l nodes=2", "sbatch job.sh", "#PBS"),
        ] {
            let found = allocation_options(&job(directives, line), &Environment::new());
            assert!(found.as_ref().unwrap_err().contains(error), "{found:?}");
        }
    }

    #[test]
    fn export_decides_the_first_environment() {
        let pairs = |text: &str| -> Environment {
            let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
            pairs
                .map(|(name, value)| (name.into(), value.into()))
                .collect()
        };
        let first = |export: &str, allocation: &str| {
            let job = job(
                "#SBATCH --ntasks-per-node=3",
                &format!("sbatch {export} job.sh"),
            );
            first_environment(&job, &pairs("A=1 B=2"), &pairs(allocation))
        };
        for (export, kept) in [
            ("-Q", "A=1 B=2"),
            ("--export=NONE", ""),
            ("--export=A,C=3", "A=1 C=3"),
            ("--export=ALL,B=4", "A=1 B=4"),
        ] {
            let mut found = first(export, "");
            found.retain(|name, _| name.len() == 1);
            assert_eq!(found, pairs(kept), "{export}");
        }
        let found = first("-Q", "SLURM_JOB_ID=9 SLURM_SUBMIT_DIR=/elsewhere A=5");
        let wanted =
            "SLURM_JOB_ID=9 SLURM_SUBMIT_DIR=/run SLURM_NTASKS=6 SLURM_ARRAY_TASK_ID=2 A=1";
        for (name, value) in pairs(wanted) {
            assert_eq!(found[&name], value);
        }
    }
}
