//! Variables that the job inherited from another launch or from an allocation.

use super::{Definition, Fact, Find, Job, Scope, list, require};
use crate::launcher::{self, Start};
use crate::scheduler;

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "inside-step",
        about: "The command runs inside a scheduler's job step. `overlaps`: it asks to share \
                that step's resources.",
        fields: &[&["step", "overlaps"]],
        scope: Scope::Job,
        find: Find::One(inside_step),
    },
    Definition {
        name: "rank-variables-set",
        about: "Variables of another launcher's rank are set.",
        fields: &[&["names", "listed"]],
        scope: Scope::Job,
        find: Find::One(rank_variables),
    },
    Definition {
        name: "scheduler-variables-set",
        about: "A scheduler's variables are set. `allocated`: they name a job or its nodes.",
        fields: &[&["scheduler", "names", "listed", "allocated"]],
        scope: Scope::Job,
        find: Find::Each(scheduler_variables),
    },
];

/// The variables that start with one of `prefixes`, in the order of those.
fn starting_with<'a>(
    job: &Job<'a>,
    prefixes: impl Iterator<Item = &'static str>,
) -> Vec<(&'a String, &'a String)> {
    let environment = || job.node.environment.iter();
    let found = prefixes.flat_map(|it| environment().filter(move |(name, _)| name.starts_with(it)));
    found.collect()
}

/// The fact about some variables, the most telling first.
fn of_variables(variables: &[(&String, &String)]) -> Option<Fact> {
    let (first, value) = variables.first()?;
    let names: Vec<_> = variables.iter().map(|(name, _)| name.as_str()).collect();
    let fact = Fact::default()
        .with("names", names.join(" "))
        .with("listed", list(names.iter().take(12)));
    Some(fact.probed("settings", format!("{first}={value}")))
}

pub(super) fn rank_variables(job: &Job) -> Option<Fact> {
    // A shell that a scheduler's launcher started always has these, and that launcher replaces them.
    let by_scheduler = matches!(job.launcher().start, Start::Scheduler(_));
    require(!(by_scheduler && inside_step(job).is_some()))?;
    let prefixes = launcher::ALL
        .iter()
        .flat_map(|it| it.behaviour.identity_variables.iter());
    of_variables(&starting_with(job, prefixes))
}

fn scheduler_variables(job: &Job) -> Vec<Fact> {
    let facts = scheduler::ALL.iter().filter_map(|scheduler| {
        let mut variables = starting_with(job, scheduler.own_variables.iter());
        // The path of the configuration file belongs to no job.
        variables.retain(|(name, _)| !name.ends_with("_CONF"));
        let id = (scheduler.job_id)(&job.node.environment);
        let names_nodes = |name: &str| {
            ["NODELIST", "NODEFILE", "HOSTFILE"]
                .iter()
                .any(|it| name.ends_with(it))
        };
        variables.sort_by_key(|(name, value)| {
            (
                !(name.contains("JOB") && Some(*value) == id),
                !names_nodes(name),
            )
        });
        let allocated = id.is_some() || names_nodes(variables.first()?.0);
        let fact = of_variables(&variables)?.with("scheduler", scheduler.title);
        Some(fact.flag("allocated", allocated))
    });
    facts.collect()
}

fn inside_step(job: &Job) -> Option<Fact> {
    let scheduler = scheduler::ALL
        .iter()
        .find(|it| (it.in_step)(&job.node.environment))?;
    let variables = starting_with(job, scheduler.own_variables.iter());
    let (name, step) = variables
        .iter()
        .find(|(name, _)| name.ends_with("STEP_ID"))?;
    let overlaps = job
        .launch?
        .option(job.launcher().behaviour.overlap_option)
        .is_some();
    let fact = Fact::default()
        .with("step", step)
        .flag("overlaps", overlaps);
    Some(fact.probed("settings", format!("{name}={step}")))
}
