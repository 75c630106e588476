//! What a scheduler says of a batch job.

use super::{Definition, Fact, Find, Job, Scope, require};
use crate::case::ranges::{expand_hosts, fold_hosts, host_count};
use crate::case::{BatchJob, Evidence, JobState, UnavailableNodes, minutes};

pub(super) const ENDED: &str = "batch-job-ended";

const JOB: &[&str] = &["scheduler", "id", "reason", "time_limit"];

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "batch-job-pending",
        about: "The job is in the queue. `wait` is `case.batch.wait.kind`, or nodes-out-of-service if it \
                cannot start without the nodes `unavailable`. `too_long` and `too_large` compare it with \
                its partition's limits.",
        fields: &[
            JOB,
            &["wait", "partition", "nodes", "dependency", "expected_start"],
            &[
                "unavailable",
                "unavailable_why",
                "too_long",
                "too_large",
                "partition_time_limit",
            ],
        ],
        scope: Scope::Job,
        find: Find::One(pending),
    },
    Definition {
        name: ENDED,
        about: "The job has ended, and not well. `state` is `case.batch.state`.",
        fields: &[
            JOB,
            &[
                "state",
                "job_nodes",
                "ending",
                "cancelled_by_uid",
                "missing_folder",
            ],
        ],
        scope: Scope::Job,
        find: Find::One(ended),
    },
];

fn said(mut fact: Fact, job: &BatchJob, text: String) -> Fact {
    fact.evidence.push(Evidence {
        source: job.scheduler.clone(),
        text,
        line_index: None,
    });
    fact
}

fn of_job(job: &BatchJob) -> Fact {
    let fact = Fact::default()
        .with("scheduler", &job.scheduler)
        .with("id", &job.id)
        .maybe("reason", job.reason.as_ref())
        .maybe("time_limit", job.time_limit_minutes.map(minutes));
    let reason = job.reason.as_ref().map(|it| format!(", reason {it}"));
    let state = format!(
        "job {}: state {}{}",
        job.id,
        job.state,
        reason.unwrap_or_default()
    );
    said(fact, job, state)
}

fn pending(job: &Job) -> Option<Fact> {
    const MOST_NAMED: usize = 4;
    let job = job.batch?;
    let wait = job.wait.as_ref()?;
    let partition = wait.partition.as_ref();
    let longest = partition.and_then(|it| it.time_limit_minutes);
    let too_long = longest
        .zip(job.time_limit_minutes)
        .is_some_and(|(most, asked)| asked > most);
    let too_large = partition.and_then(|it| {
        let most = it.most_nodes.unwrap_or(usize::MAX).min(it.node_count);
        let allowed = it.fewest_nodes..=most;
        (!allowed.contains(&job.node_count)).then(|| format!("{} to {most}", it.fewest_nodes))
    });

    let mut unavailable: Vec<_> = partition.iter().flat_map(|it| &it.unavailable).collect();
    let out_of_service: u64 = unavailable.iter().map(|it| host_count(&it.hosts)).sum();
    let too_few =
        partition.is_some_and(|it| job.node_count as u64 + out_of_service > it.node_count as u64);
    let named = unavailable.iter().any(|it| it.requested);
    unavailable.retain(|it| it.requested || !named);
    let blocked = (named || too_few) && !too_long && too_large.is_none();

    let describe = |nodes: &&UnavailableNodes| {
        let reason = nodes.reason.as_ref().map(|it| format!(" ({it})"));
        format!(
            "{}: {}{}",
            nodes.hosts,
            nodes.state,
            reason.unwrap_or_default()
        )
    };
    let why: Vec<_> = unavailable.iter().take(MOST_NAMED).map(describe).collect();
    let hosts = fold_hosts(unavailable.iter().flat_map(|it| expand_hosts(&it.hosts)));
    let fact = of_job(job)
        .with(
            "wait",
            if blocked {
                "nodes-out-of-service"
            } else {
                wait.kind.name()
            },
        )
        .with("partition", &job.partition)
        .with("nodes", job.node_count)
        .maybe("dependency", wait.dependency.as_ref())
        .maybe("expected_start", wait.expected_start.as_ref())
        .with("unavailable", hosts)
        .with("unavailable_why", why.join("; "))
        .flag("too_long", too_long)
        .maybe("too_large", too_large)
        .maybe("partition_time_limit", longest.map(minutes));
    let cited = why.into_iter().filter(|_| blocked);
    Some(cited.fold(fact, |fact, text| said(fact, job, text)))
}

fn ended(job: &Job) -> Option<Fact> {
    /// A script that ran for longer did get its output file.
    const AT_ONCE_SECONDS: i64 = 5;
    let job = job.batch?;
    require(job.failed())?;
    let ending = match (job.signal, job.exit_code) {
        _ if job.started.is_none() => Some("never started".into()),
        (Some(signal), _) => Some(format!("was killed by signal {signal}")),
        (_, status) => status.map(|status| format!("exited with status {status}")),
    };
    let at_once =
        job.state == JobState::Failed && job.seconds().is_some_and(|it| it <= AT_ONCE_SECONDS);
    let fact = of_job(job)
        .with("state", job.state)
        .with("job_nodes", &job.hosts)
        .maybe("ending", ending)
        .maybe("cancelled_by_uid", job.cancelled_by_uid)
        .maybe(
            "missing_folder",
            job.missing_output_folder.as_ref().filter(|_| at_once),
        );
    Some(fact)
}
