//! Trials in a batch job of their own, where only a job's script can launch on its nodes.
//!
//! The job runs `mpi-doctor __trials FOLDER`. The two sides talk through files in that folder.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Session, batch_launch};
use crate::batch::Client;
use crate::case::{BatchJob, Case, Search, Severity, Trial, ranges};
use crate::diagnose::diagnose;
use crate::knowledge::{Knowledge, Sources};
use crate::launch::{self, Observed, batch_hook, signals};
use crate::trial::{self, Listener};
use crate::{command, report, script};

const TICK: Duration = Duration::from_millis(250);
/// A file server may hide a new file for this long.
const LONGEST_DELAY: Duration = Duration::from_secs(60);
/// The variables that choose rules, which a scheduler need not pass on.
const RULE_VARIABLES: [&str; 2] = ["MPI_DOCTOR_KNOWLEDGE", "XDG_CONFIG_HOME"];

#[derive(Serialize, Deserialize)]
struct Orders {
    case: Case,
    /// Which of the script's launches to try.
    position: Option<usize>,
    rules: Sources,
    patience: Duration,
    run_main: bool,
}

/// The trial that is running, and those that are over.
type Progress = (Option<String>, Vec<Trial>);
/// The case with its trials, or why there are none.
type Answer = Result<Case, String>;

fn write(folder: &Path, name: &str, value: &impl Serialize) -> Result<(), String> {
    let text = serde_json::to_string(value).map_err(|error| error.to_string())?;
    report::save(&folder.join(name), &text).map_err(|error| format!("{error:#}"))
}

fn read<T: DeserializeOwned>(folder: &Path, name: &str) -> Option<T> {
    serde_json::from_slice(&std::fs::read(folder.join(name)).ok()?).ok()
}

impl Session {
    /// Has a job like the case's run the trials, and adds the facts of its nodes to the case.
    pub(super) async fn try_in_a_job(
        &self,
        client: &Client,
        case: &mut Case,
        cancel: &CancellationToken,
        listener: Listener<'_>,
    ) -> Result<(Vec<Trial>, Option<Search>), String> {
        let job = case.batch.clone().ok_or("the job is not known")?;
        let script = job.script.as_ref().ok_or("the job's script is not known")?;
        script.not_replayed.clone().map_or(Ok(()), Err)?;
        self.last.as_ref().ok_or("the job's launch is not known")?;
        let options = script::allocation_options(&job, &launch::own_environment())?;
        let shared = batch_hook::tidy_folder()
            .and_then(|folder| tempfile::TempDir::with_prefix_in("trials-", folder).ok());
        let shared = shared.ok_or("no folder for the trials' job can be made in ~/.cache")?;
        let folder = shared.path();
        self.write_orders(folder, case)?;
        let (script, output) = (folder.join("job.sh"), folder.join("output"));
        listener(Some("to get nodes for the trials"), &[]);
        // Not to be cancelled midway, which would leave a job that nobody knows of.
        let own = client.submit_like(&job, &options, &script).await?;
        let answered = async {
            loop {
                tokio::time::sleep(TICK).await;
                if let Some(answer) = read::<Answer>(folder, "answer") {
                    return answer;
                } else if let Some((trying, trials)) = read::<Progress>(folder, "progress") {
                    listener(trying.as_deref(), &trials);
                }
            }
        };
        let given_up = async {
            let why = own.wait(|job| self.why_stuck(job)).await;
            if folder.join("progress").exists() {
                tokio::time::sleep(LONGEST_DELAY).await;
            }
            let said = std::fs::read_to_string(&output).unwrap_or_default();
            let said = said
                .lines()
                .next_back()
                .map(|line| format!(", and it said: {line}"));
            format!(
                "job {} gave no result of the trials: {why}{}",
                own.id,
                said.unwrap_or_default()
            )
        };
        let ended = tokio::select! {
            answer = answered => Ok(answer),
            why = given_up => Err(why),
            () = cancel.cancelled() => Err("cancelled".into()),
        };
        match ended.or_else(|why| read::<Answer>(folder, "answer").ok_or(why)) {
            Ok(answer) => *case = answer?,
            Err(why) => {
                own.cancel().await;
                return Err(why);
            }
        }
        Ok((std::mem::take(&mut case.trials), case.search.take()))
    }

    fn write_orders(&self, folder: &Path, case: &Case) -> Result<(), String> {
        let mut rules = self.knowledge.sources.clone();
        for folder in &mut rules.folders {
            *folder = std::path::absolute(&folder).unwrap_or_default();
        }
        let orders = Orders {
            case: case.clone(),
            position: self.launch_position,
            rules,
            patience: self.patience(),
            run_main: self.job.run_main,
        };
        write(folder, "orders", &orders)?;
        let assignment = |name| Some(format!("{name}={}", std::env::var(name).ok()?));
        let mut words = vec!["env".into()];
        words.extend(RULE_VARIABLES.into_iter().filter_map(assignment));
        words.extend([launch::own_path(), "__trials".into()]);
        words.push(folder.to_string_lossy().into());
        let output = folder.join("output");
        let line = format!(
            "exec {} >{} 2>&1",
            command::join(&words),
            command::quote(&output.to_string_lossy())
        );
        // A queue may give this to csh, whatever its first line says.
        let script = format!("#!/bin/sh\nexec /bin/sh -c {}\n", command::quote(&line));
        std::fs::write(folder.join("job.sh"), script).map_err(|error| error.to_string())
    }

    /// Why a pending job will not start unless someone acts.
    fn why_stuck(&self, job: &BatchJob) -> Option<String> {
        let diagnosis = diagnose(&Case::of_batch(job.clone()), &self.knowledge);
        let has_failed = job.wait.as_ref()?.kind == crate::case::WaitKind::HeldAfterFailure;
        let mut findings = diagnosis.findings.into_iter();
        let finding = findings.find(|it| has_failed || it.severity == Severity::Error)?;
        Some(finding.title)
    }
}

/// `__trials FOLDER`: runs the trials on the nodes of the job that it is the script of.
pub(crate) fn trials_main(arguments: &[String]) -> ExitCode {
    let folder = Path::new(arguments.first().map_or("", String::as_str));
    let Some(orders) = read::<Orders>(folder, "orders") else {
        eprintln!(
            "mpi-doctor: {} is gone, or not shared with this node",
            folder.display()
        );
        return ExitCode::FAILURE;
    };
    let listener = |trying: Option<&str>, trials: &[Trial]| {
        let _ = write(folder, "progress", &(trying, trials));
    };
    listener(None, &[]);
    let answer = signals::until_stopped(false, async |stop| Ok(run(orders, stop, &listener).await));
    let answer: Answer = answer.unwrap_or_else(|error| Err(format!("{error:#}")));
    match write(folder, "answer", &answer) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

async fn run(orders: Orders, cancel: &CancellationToken, listener: Listener<'_>) -> Answer {
    let Orders {
        case,
        patience,
        run_main,
        ..
    } = orders;
    let job = case.batch.clone().ok_or("the job is not known")?;
    let environment = script::stand_in_environment(&job, launch::own_environment());
    let plan = batch_launch::launch_in(&job, orders.position, environment, run_main).await?;
    let knowledge = Knowledge::load(&orders.rules);
    let (observed, diagnosis) = (Observed::default(), diagnose(&case, &knowledge));
    // Its variables are in the plan already.
    let granted = crate::case::Environment::new();
    let first = trial::Failure {
        case: &case,
        diagnosis: &diagnosis,
        plan: &plan,
        observed: &observed,
        knowledge: &knowledge,
        patience,
        allocation: Some(&granted),
        run_main,
    };
    let mut seen = case.clone();
    // Other nodes say nothing of the job unless its launch fails on them too.
    if case.run.is_none()
        && let Some(again) = trial::observe(&first, cancel).await
    {
        let hosts = ranges::merge_hosts(again.nodes.iter().map(|group| &*group.hosts));
        let place = if hosts.is_empty() {
            "in another job".into()
        } else {
            format!("on {hosts}")
        };
        let gap = format!(
            "The job was not watched. Its launch failed again {place}, and the ranks and nodes shown are those of that trial."
        );
        seen.batch
            .iter_mut()
            .for_each(|job| job.gaps.push(gap.clone()));
        (seen.run, seen.nodes, seen.cluster) = (again.run, again.nodes, again.cluster);
        (seen.launch_node, seen.invocation) = (again.launch_node, Some(plan.invocation.clone()));
        seen.place_script_settings();
    }
    let failure = trial::Failure {
        case: &seen,
        diagnosis: &diagnose(&seen, &knowledge),
        ..first
    };
    (seen.trials, seen.search) = trial::verify(&failure, cancel, listener).await;
    Ok(seen)
}
