//! Runs one trial, judges it, and keeps the trials within their bounds.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{Failure, Listener, judge, rerun};
use crate::case::{
    Case, Change, Diagnosis, Ending, Environment, Purpose, RankState, Search, Trial, TrialResult,
};
use crate::command::Plan;
use crate::launch::{self, Launch, Launched, Mode, StandIn, Terminal};
use crate::{collect, container, diagnose, probe};

const MOST_TRIALS: usize = 60;

/// A trial that is yet to be run.
#[derive(Clone, Default)]
pub(super) struct Experiment {
    /// The record to complete: its purpose, summary, finding and changes.
    pub(super) trial: Trial,
    /// Variables that only make the run say more, and are no part of a fix.
    pub(super) verbose: Environment,
    /// Whether to run the built-in test program even where the user's could be.
    pub(super) built_in: bool,
}

/// A trial that was run.
pub(super) struct Attempt {
    /// Its position among the trials.
    pub(super) index: usize,
    pub(super) result: TrialResult,
    /// What was launched and seen, unless it was refused.
    pub(super) seen: Option<(Plan, Option<StandIn>, Launched)>,
}

pub(super) struct Runner<'a> {
    pub(super) failure: &'a Failure<'a>,
    pub(super) trials: Vec<Trial>,
    pub(super) search: Search,
    /// The seconds that the launch takes when it starts, once one has.
    pub(super) time_to_start: Option<f64>,
    cancel: &'a CancellationToken,
    listener: Listener<'a>,
    deadline: Instant,
    /// Whether the question is settled.
    closed: bool,
}

impl Experiment {
    pub(super) fn new(purpose: Purpose, summary: impl Into<String>, change: Change) -> Self {
        let trial = Trial {
            purpose,
            summary: summary.into(),
            fix: change.clone(),
            change,
            ..Trial::default()
        };
        Self {
            trial,
            ..Self::default()
        }
    }
}

impl<'a> Runner<'a> {
    pub(super) fn new(
        failure: &'a Failure<'a>,
        cancel: &'a CancellationToken,
        listener: Listener<'a>,
    ) -> Self {
        let deadline = Instant::now() + (failure.patience * 6).max(Duration::from_secs(60));
        Self {
            failure,
            trials: Vec::new(),
            search: Search::default(),
            time_to_start: None,
            cancel,
            listener,
            deadline,
            closed: false,
        }
    }

    /// Whether a new idea may still be tried. The proof of one that works is always completed.
    pub(super) fn is_open(&self) -> bool {
        !self.closed
            && !self.cancel.is_cancelled()
            && self.trials.len() < MOST_TRIALS
            && Instant::now() < self.deadline
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
        (self.listener)(None, &self.trials);
    }

    /// Runs an experiment, unless it changes nothing, was run already, or is out of bounds.
    pub(super) async fn try_new(&mut self, experiment: Experiment) -> Option<Attempt> {
        let plan = self.failure.plan;
        let changed = plan.changed(&experiment.trial.change);
        let known = changed == *plan
            || self
                .trials
                .iter()
                .any(|trial| plan.changed(&trial.change) == changed);
        if known || !self.is_open() {
            return None;
        }
        Some(self.run(experiment).await)
    }

    pub(super) async fn run(
        &mut self,
        Experiment {
            mut trial,
            verbose,
            built_in,
        }: Experiment,
    ) -> Attempt {
        (self.listener)(Some(&trial.summary), &self.trials);
        let plan = self.failure.plan;
        for change in [&mut trial.fix, &mut trial.change] {
            *change = container::restate(change, &plan.invocation, &plan.environment);
        }
        let changed = plan.changed(&trial.change);
        trial.rerun = rerun::line(self.failure, &changed, &trial.change);
        let seen = self.launch(&trial, changed, verbose, built_in).await;
        (trial.result, trial.note) = match &seen {
            Ok((_, _, launched)) => judge::result(self.failure, launched),
            Err(reason) => (TrialResult::Refused, reason.clone()),
        };
        if let Ok((_, _, Launched { run, .. })) = &seen {
            (trial.built_in, trial.seconds) = (run.built_in, run.seconds - run.queued_seconds);
            self.deadline += Duration::from_secs_f64(run.queued_seconds);
        }
        let attempt = Attempt {
            index: self.trials.len(),
            result: trial.result,
            seen: seen.ok(),
        };
        self.trials.push(trial);
        (self.listener)(None, &self.trials);
        attempt
    }

    async fn launch(
        &self,
        trial: &Trial,
        changed: Plan,
        mut set: Environment,
        built_in: bool,
    ) -> Result<(Plan, Option<StandIn>, Launched), String> {
        let &Failure {
            plan,
            observed,
            knowledge,
            run_main,
            ..
        } = self.failure;
        if self.cancel.is_cancelled() {
            return Err("cancelled".into());
        }
        // A stand-in would run somewhere else than the ranks did, or not at all.
        if let Some(reason) = &observed.lost {
            return Err(format!("the ranks cannot be followed: {reason}"));
        }
        if let Some(reason) = plan
            .not_understood()
            .or_else(|| judge::false_cure(self.failure, &changed, &trial.change))
        {
            return Err(reason);
        }
        let broadcast = StandIn::for_broadcast(plan, &trial.change);
        // The stand-in keeps the MPI of the first run, whatever launcher is tried.
        let stand_in = match StandIn::for_trial(plan, observed, run_main)? {
            _ if built_in => Some(StandIn::built_in(plan, observed)?),
            _ if broadcast.is_some() => broadcast,
            Some(StandIn::LikeProgram) | None => StandIn::for_trial(&changed, observed, run_main)?,
            Some(stand_in) => Some(stand_in.under(&changed, &trial.change)),
        };
        if (stand_in.is_some() || !run_main) && !built_in {
            set.extend(self.wrappers_settings(&trial.change)?);
        }
        let plan = changed.without_side_effects()?.changed(&Change {
            set,
            ..Change::default()
        });
        let plan = self
            .failure
            .allocation
            .map_or(plan.clone(), |variables| plan.inside(variables));
        let launch = Launch {
            plan: &plan,
            typed: &[],
            mode: Mode::Trial {
                run_main,
                thread_level: observed.thread_level,
            },
            stand_in: stand_in.as_ref(),
            timeout: Some(self.time_limit(trial, built_in)),
            transcript: None,
            terminal: Terminal::Nothing,
            watchlist: knowledge.watchlist(),
        };
        let launched = launch::run(&launch, self.cancel, &|_| {})
            .await
            .map_err(|error| format!("{error:#}"))?;
        // The image may not run this program at all, which says nothing about the change.
        let has_run = launched.run.reached(RankState::Started) > 0
            || (launched.observed.hosts.is_empty() && !plan.starts_container());
        if matches!(stand_in, Some(StandIn::InContainer(_))) && !has_run {
            let first = launched.output.lines.first().map_or("", |line| &line.text);
            return Err(format!(
                "the test program did not start in the container: {first}"
            ));
        }
        Ok((plan, stand_in, launched))
    }

    /// What the code that a trial leaves out would have set. It would override a fix, too.
    fn wrappers_settings(&self, change: &Change) -> Result<Environment, String> {
        let mut settings = self.failure.observed.own_settings.clone();
        let given = self.failure.plan.rank_environment();
        settings.retain(|name, value| probe::bears_on_mpi(name) && given.get(name) != Some(value));
        match change.variables().find(|name| settings.contains_key(*name)) {
            Some(name) => Err(format!(
                "the program or its wrapper script sets {name} itself, so it must be changed there"
            )),
            None => Ok(settings),
        }
    }

    /// How long a trial may stand still. It is judged by how long the launch is known to take.
    fn time_limit(&self, trial: &Trial, built_in: bool) -> Duration {
        let limit = self.failure.patience;
        let first = self
            .failure
            .case
            .run
            .as_ref()
            .filter(|run| run.ending == Ending::Exited);
        let started = self
            .trials
            .iter()
            .find(|it| it.result == TrialResult::Started);
        let seconds = match (self.time_to_start, first) {
            // So it is while the search halves a set that has started.
            _ if trial.purpose == Purpose::Search && started.is_some() => {
                started.map_or(0.0, |it| it.seconds * 5.0).max(3.0)
            }
            // A control that is expected to hang need only outlast a start by far.
            (Some(start), _) if trial.change.is_empty() && !built_in => (start * 5.0).max(3.0),
            (Some(_), _) => return limit,
            (None, Some(run)) => ((run.seconds - run.queued_seconds) * 5.0)
                .max(limit.as_secs_f64() / 3.0)
                .max(8.0),
            (None, None) => (limit.as_secs_f64() / 2.0).max(8.0),
        };
        Duration::from_secs_f64(seconds).min(limit)
    }

    /// Probes the nodes of a trial that failed.
    pub(super) async fn probe(&self, attempt: Attempt) -> Option<Case> {
        let (plan, stand_in, launched) = attempt.seen.filter(|_| self.is_open())?;
        let patience = self.failure.patience;
        let collected = collect::case(&plan, stand_in.as_ref(), launched, patience, self.cancel);
        Some(collected.await.case)
    }

    pub(super) async fn diagnose(&self, attempt: Attempt) -> Option<Diagnosis> {
        let case = self.probe(attempt).await?;
        Some(diagnose::diagnose(&case, self.failure.knowledge))
    }
}
