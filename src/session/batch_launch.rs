//! The launch inside a batch job: what its ranks showed, and what its script says of it.

use tokio_util::sync::CancellationToken;

use super::{Session, recorder};
use crate::case::{BatchJob, Case, Certainty, Ending, Environment, JobState, ranges};
use crate::collect::{self, running};
use crate::command::{self, Plan};
use crate::diagnose::diagnose;
use crate::launch::{self, Observed, batch_hook};
use crate::scheduler::Record;
use crate::script::{self, Replay};
use crate::{batch, probe, scheduler};

/// Each launch that might be the one that failed costs a survey.
const MOST_CANDIDATES: usize = 4;

impl Session {
    /// Adds to a job's case all that can be learnt of its launch. Gives what trials need of it.
    ///
    /// Nothing of another user's job is run.
    pub(super) async fn add_launch(
        &mut self,
        case: &mut Case,
        record: &Record,
        cancel: &CancellationToken,
    ) -> Option<(Plan, Observed)> {
        let scheduler = scheduler::of(case.batch.as_ref()?)?;
        // A job may run and be forgotten between two questions.
        let ran_unseen = scheduler.node_access.is_none() && !case.output.lines.is_empty();
        let has_run = |job: &BatchJob| job.started.is_some() || ran_unseen;
        let mut job = case
            .batch
            .clone()
            .filter(|job| !job.foreign && has_run(job))?;
        job.script
            .iter_mut()
            .for_each(|script| script.text = batch_hook::without_prefix(&script.text));
        job.submit_line
            .iter_mut()
            .for_each(|word| *word = batch_hook::without_prefix(word));
        let is_recorded = self.add_record(case, &job);
        if job.state == JobState::Running && !is_recorded && !cancel.is_cancelled() {
            let entered = running::add_ranks(case, scheduler, record, cancel).await;
            job.gaps.extend(
                entered.unwrap_or_else(|why| Some(format!("Its ranks were not looked at: {why}."))),
            );
        }
        case.batch = Some(job.clone());
        let went_well = case.run.as_ref().is_some_and(|run| !run.failed());
        let (_host_file, variables) = script::host_file(&job).unzip();
        let replay = replay(
            Some(&job).filter(|_| !went_well)?,
            &variables.unwrap_or_default(),
        )
        .await?;
        if !is_recorded {
            // The launch's output is the job's, wherever the script sent it.
            let files = replay
                .launches
                .iter()
                .flat_map(|launch| &launch.output_files);
            let known = job.output_files.len();
            for file in files.filter(|file| std::path::Path::new(file).is_file()) {
                job.output_files
                    .extend((!job.output_files.contains(file)).then(|| file.clone()));
            }
            if job.output_files.len() > known {
                let unread;
                (case.output, unread) = batch::read_output(&mut job, self.knowledge.watchlist());
                job.gaps.retain(|gap| !unread.contains(gap));
                job.gaps.extend(unread);
            }
        }
        case.batch = Some(job);
        let position = match case.invocation.clone() {
            Some(seen) => replay
                .find(&seen)
                .map(|first| closest(case, &replay, first)),
            None => self.likeliest_launch(case, &replay).await,
        };
        adopt(case, &replay, position).await;
        let groups = case.run.iter().flat_map(|run| &run.ranks);
        let observed = Observed {
            hosts: groups
                .flat_map(|group| ranges::expand_hosts(&group.hosts))
                .collect(),
            ..Observed::default()
        };
        self.launch_position = position;
        Some((replay.launches.get(position?)?.plan.clone(), observed))
    }

    /// Adds what was recorded inside a job that we submitted, if there is anything that still holds.
    fn add_record(&self, case: &mut Case, job: &BatchJob) -> bool {
        let host = ranges::expand_hosts(&job.hosts).into_iter().next();
        let recorded = host.and_then(|host| recorder::recorded(&job.id, &host, &self.knowledge));
        // A job that was queued again keeps its id.
        let Some(mut recorded) =
            recorded.filter(|it| it.started >= job.started || !job.state.has_ended())
        else {
            return false;
        };
        let Some(run) = &mut recorded.run else {
            return false;
        };
        if !job.state.has_ended() && (run.still_running || !run.failed()) {
            return false;
        }
        run.still_running = false;
        // The output of that launch alone, even if the script sent it elsewhere.
        if run.failed() && run.ending != Ending::Cancelled {
            case.output = recorded.output;
        }
        (case.run, case.invocation, case.folder) =
            (recorded.run, recorded.invocation, recorded.folder);
        (case.nodes, case.launch_node, case.cluster) =
            (recorded.nodes, recorded.launch_node, recorded.cluster);
        true
    }

    /// Of a script's launches, the one that its output speaks of, or whose settings explain it.
    async fn likeliest_launch(&self, case: &Case, replay: &Replay) -> Option<usize> {
        let program = |position: &usize| {
            replay.launches[*position]
                .plan
                .invocation
                .program_path
                .as_deref()
        };
        let calls_mpi = |position: &usize| {
            program(position).is_some_and(|it| probe::linkage(it.as_ref()).imports_init)
        };
        let is_named = |position: &usize| {
            let name = program(position).map(command::base_name);
            name.is_some_and(|name| {
                case.output
                    .lines
                    .iter()
                    .any(|line| line.text.contains(name))
            })
        };
        let mut candidates: Vec<_> = (0..replay.launches.len()).collect();
        candidates.dedup_by_key(|position| replay.launches[*position].line);
        candidates.sort_by_cached_key(|position| (!calls_mpi(position), !is_named(position)));
        for &position in candidates
            .iter()
            .take(MOST_CANDIDATES)
            .filter(|_| candidates.len() > 1)
        {
            let mut case = case.clone();
            adopt(&mut case, replay, Some(position)).await;
            let diagnosis = diagnose(&case, &self.knowledge);
            let cause = diagnosis
                .root_cause()
                .filter(|cause| cause.certainty != Certainty::Guess);
            if cause.is_some_and(|cause| cause.evidence.iter().any(|it| it.line_index.is_none())) {
                return Some(position);
            }
        }
        candidates.first().copied()
    }
}

/// Of the launches that have the words of `first`, the one with the settings that were seen.
fn closest(case: &Case, replay: &Replay, first: usize) -> usize {
    let Some(seen) = case.launcher_node().map(|node| &node.environment) else {
        return first;
    };
    let plan = |position: usize| &replay.launches[position].plan;
    let differences = |position: &usize| {
        let own = &plan(*position).environment;
        let names = own.keys().filter(|name| probe::bears_on_mpi(name));
        names
            .chain(seen.keys())
            .filter(|name| own.get(*name) != seen.get(*name))
            .count()
    };
    let alike =
        (first..replay.launches.len()).filter(|&it| plan(it).words() == plan(first).words());
    alike.min_by_key(differences).unwrap_or(first)
}

/// Makes one of a script's launches the one that a case is about.
async fn adopt(case: &mut Case, replay: &Replay, position: Option<usize>) {
    if let Some(script) = case.batch.as_mut().and_then(|job| job.script.as_mut()) {
        replay.record(position, script);
    }
    let launch = position.and_then(|position| replay.launches.get(position));
    match launch.filter(|launch| launch.not_replayed.is_none()) {
        Some(launch) if case.invocation.is_none() => collect::add_launch(case, &launch.plan).await,
        Some(launch) => case
            .invocation
            .iter_mut()
            .for_each(|it| it.script.clone_from(&launch.plan.invocation.script)),
        None => {}
    }
}

/// Replays a job's script, with the variables of an allocation if there is one.
async fn replay(job: &BatchJob, allocation: &Environment) -> Option<Replay> {
    let environment = script::first_environment(job, &launch::own_environment(), allocation);
    replay_in(job, environment).await
}

async fn replay_in(job: &BatchJob, environment: Environment) -> Option<Replay> {
    let (script, folder) = (job.script.clone()?, job.folder.clone());
    // A module system can be slow, and the TUI must stay alive meanwhile.
    tokio::task::spawn_blocking(move || script::replay(&script, &environment, &folder))
        .await
        .ok()
}

/// The launch that a job's script would make if it started with this environment.
pub(super) async fn launch_in(
    job: &BatchJob,
    position: Option<usize>,
    environment: Environment,
    run_main: bool,
) -> Result<Plan, String> {
    let line = job.script.as_ref().and_then(|script| script.launch_line);
    let launches = replay_in(job, environment)
        .await
        .map(|replay| replay.launches);
    let launch = launches
        .zip(position)
        .and_then(|(all, position)| all.into_iter().nth(position));
    let launch = launch.filter(|launch| Some(launch.line) == line);
    let launch = launch.ok_or("the script makes no such launch on the trials' nodes")?;
    launch.not_replayed.map_or(Ok(()), Err)?;
    if run_main && script::holds_unknown(&launch.plan.invocation.program) {
        return Err("--run-main needs the program's arguments, and another step makes one".into());
    }
    Ok(launch.plan)
}
