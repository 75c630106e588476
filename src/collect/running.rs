//! Reads a running batch job from outside, in a step or a login beside its ranks, and never disturbs it.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::Duration;

use procfs::process::Process;
use tokio_util::sync::CancellationToken;

use crate::case::{Case, Ending, Invocation, RankGroup, RankState, Run, SilentNodes, ranges};
use crate::command::{self, Plan};
use crate::launch::sampling::{self, Sample};
use crate::launch::{self, Launch, Reporter, TOKEN_PLACEHOLDER, payload};
use crate::probe::{self, Request};
use crate::scheduler::{Marks, Record, Scheduler};

/// Younger ranks may simply not be through MPI_Init yet.
const STALLED_AFTER_SECONDS: u64 = 10;
/// The most nodes that are logged in to.
const MOST_BY_SSH: usize = 32;
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// The node's name for itself, and the sets of variables one of which a job's processes have.
type Orders = (Option<String>, Vec<Vec<(String, String)>>);

/// What runs `__ranks` on some nodes of a job.
fn entry(scheduler: &Scheduler, record: &Record, hosts: &[String]) -> Result<Plan, String> {
    let agent = |node_variable: Option<&str>, marks: Vec<Marks>| {
        let orders = payload::encode(&(node_variable, marks));
        [
            launch::own_path(),
            "__ranks".into(),
            TOKEN_PLACEHOLDER.into(),
            orders,
        ]
    };
    if let Some(access) = scheduler.batch.as_ref().and_then(|it| it.access.as_ref()) {
        let [tool, mode, token, orders] = agent(None, (access.process_marks)(record));
        let words = match (access.enter)(&record.job) {
            Some(command) => [command, vec![tool, mode, token, orders]].concat(),
            None => {
                let script = r#"line="$0 $1 '$2' $3"; shift 3
                    for host; do ssh -n -oBatchMode=yes -oConnectTimeout=10 -- "$host" "$line" & done; wait"#;
                let tool = command::quote(&tool).into_owned();
                let start = ["/bin/sh", "-c", script, &tool, &mode, &token, &orders];
                let hosts = hosts.iter().take(MOST_BY_SSH).cloned();
                start.map(String::from).into_iter().chain(hosts).collect()
            }
        };
        return Ok(launch::plan_here(&words));
    }
    let (launcher, access) = scheduler
        .launcher
        .zip(scheduler.node_access.as_ref())
        .ok_or("this scheduler cannot start a task in a running job")?;
    let job_id = record.number.to_string();
    let marks = vec![vec![(access.job_variable, job_id.clone())]];
    let words = agent(launcher.node_variable, marks);
    let command = launcher.commands.iter().take(1).map(String::from);
    let mut plan = launch::plan_here(&Vec::from_iter(command.chain(words.clone())));
    // Those of another job, in which we may be running, would steer the step.
    plan.environment.retain(|name, _| {
        !crate::scheduler::is_own_variable(name) || access.site_variables.has(name)
    });
    plan.on_each_node(hosts, &words, Some(&job_id))
}

/// Adds the ranks' state, stacks, settings and libraries to a case. An error says why there are none.
///
/// Gives a sentence if they may be only some of the ranks.
pub(crate) async fn add_ranks(
    case: &mut Case,
    scheduler: &Scheduler,
    record: &Record,
    cancel: &CancellationToken,
) -> Result<Option<String>, String> {
    let hosts = ranges::expand_hosts(&record.job.hosts);
    let plan = entry(scheduler, record, &hosts)?;
    let launched = launch::run(&Launch::of_helper(&plan, TIME_LIMIT), cancel, &|_| {}).await;
    let launched = launched.map_err(|error| format!("{error:#}"))?;
    let silent: Vec<_> = hosts
        .iter()
        .filter(|host| {
            !launched
                .answers
                .hosts
                .iter()
                .any(|it| ranges::same_host(it, host))
        })
        .collect();
    let reason = launched
        .output
        .lines
        .first()
        .map_or("no answer", |line| &line.text);
    // Where a launcher logs in by itself, its ranks need not have the job's variables.
    let has_ranks = |host: &str| {
        launched
            .answers
            .samples
            .iter()
            .any(|it| ranges::same_host(&it.host, host))
    };
    let bare = hosts
        .iter()
        .filter(|host| scheduler.node_access.is_none() && !has_ranks(host));
    let bare = ranges::fold_hosts(bare);
    if silent.len() == hosts.len() {
        return Err(reason.into());
    } else if !silent.is_empty() {
        case.cluster.silent = vec![SilentNodes {
            hosts: ranges::fold_hosts(&silent),
            reason: reason.into(),
        }];
    }
    let mut launches: BTreeMap<&str, Vec<Sample>> = BTreeMap::new();
    for sample in &launched.answers.samples {
        launches
            .entry(&sample.launch)
            .or_default()
            .push(sample.clone());
    }
    let runs = launches
        .values()
        .map(|samples| run_of(samples, silent.is_empty() && bare.is_empty()));
    let run = runs.max_by_key(|run| (run.ending == Ending::Hung, run.rank_count()));
    case.run = Some(run.ok_or("no rank is running at the moment")?);
    super::add_nodes(case, launched.nodes);
    if let Some(plan) = launched.answers.launch {
        super::add_launch(case, &plan).await;
    }
    Ok((!bare.is_empty())
        .then(|| format!("No rank of the job was seen on {bare}, so it may have more.")))
}

/// What the samples of one launch show. `whole` is whether every node answered.
fn run_of(samples: &[Sample], whole: bool) -> Run {
    let in_init = || samples.iter().filter(|sample| sample.is_in_init());
    let past_init = samples
        .iter()
        .any(|it| it.call.is_some() && !it.is_in_init());
    let all_wait = whole && samples.iter().all(|sample| sample.stands_still);
    let waited_for = |sample: &&Sample| sample.call.is_none();
    let init_stalled = in_init().next().is_some()
        && samples
            .iter()
            .all(|it| it.age_seconds >= STALLED_AFTER_SECONDS && it.stack.is_ok())
        && !samples
            .iter()
            .filter(waited_for)
            .any(|it| it.works == Some(true));
    let mut groups: BTreeMap<_, (Vec<u32>, BTreeSet<&str>)> = BTreeMap::new();
    for (position, sample) in (0..).zip(samples) {
        let state = match () {
            () if sample.is_in_init() => RankState::InInit,
            // MPI_Init returns to no rank before all have called it.
            () if past_init => RankState::Ready,
            () => RankState::Started,
        };
        let (ranks, hosts) = groups
            .entry((state, sample.call.clone().filter(|_| all_wait)))
            .or_default();
        ranks.push(sample.rank.unwrap_or(position));
        hosts.insert(&sample.host);
    }
    let group =
        |((state, waiting_in), (ranks, hosts)): (_, (Vec<u32>, BTreeSet<&str>))| RankGroup {
            state,
            count: ranks.len(),
            ranks: ranges::fold_numbers(ranks),
            hosts: ranges::fold_hosts(hosts),
            waiting_in,
            ..RankGroup::default()
        };
    let stacks = launch::stack_groups(samples, false);
    let working = samples.iter().filter(|it| it.works == Some(true)).count();
    let from_proc = |reason| {
        format!(
            "{reason}. By /proc, {working} of {} ranks use a CPU, as those that wait inside MPI do too",
            samples.len()
        )
    };
    // Outside MPI, a stack does not show whether MPI has started.
    let seen_in_mpi = samples.iter().any(|sample| sample.call.is_some());
    Run {
        ending: if all_wait || init_stalled {
            Ending::Hung
        } else {
            Ending::Exited
        },
        still_running: true,
        // Of an older job, it cannot be told when it came to a stand.
        waits_from_start: all_wait
            && samples.iter().all(|it| it.age_seconds < 300)
            && samples.iter().any(|it| it.host != samples[0].host),
        unwatched: (!seen_in_mpi).then(|| {
            format!(
                "{working} of {} were at work, and none was seen inside MPI",
                samples.len()
            )
        }),
        ranks: groups
            .into_iter()
            .map(group)
            .filter(|_| seen_in_mpi)
            .collect(),
        no_stacks: stacks.clone().err().map(from_proc),
        stacks: stacks.unwrap_or_default(),
        ..Run::default()
    }
}

/// `__ranks TOKEN ORDERS`: samples a job's ranks on this node, and reads their settings and libraries.
pub(crate) fn ranks_main(arguments: &[String]) -> ExitCode {
    let [token, orders] = arguments else {
        return ExitCode::FAILURE;
    };
    let Some((node_variable, marks)) = payload::decode::<Orders>(orders) else {
        return ExitCode::FAILURE;
    };
    let reporter = Reporter::new(token, node_variable.as_deref());
    let marked = marks.iter().filter_map(|set| {
        let ((variable, value), others) = set.split_first()?;
        let mut ranks = sampling::ranks_marked(variable, value, reporter.host());
        ranks.retain(|rank| {
            let has = |(name, value): &(String, String)| {
                launch::environment_of(rank.pid).get(name) == Some(value)
            };
            others.iter().all(has)
        });
        Some((variable, value, ranks))
    });
    let Some((variable, job_id, ranks)) = marked.min_by_key(|(.., ranks)| ranks.is_empty()) else {
        return ExitCode::FAILURE;
    };
    reporter.send_samples(sampling::sample(&ranks, reporter.host()));
    if let Some(plan) = sampling::launch_marked(variable, job_id) {
        reporter.send_running_launch(plan);
    }
    let with_mpi = ranks
        .iter()
        .find(|rank| !sampling::mpi_libraries(rank.pid).is_empty());
    if let Some(request) = with_mpi
        .or(ranks.first())
        .and_then(|rank| request_of(rank.pid))
    {
        reporter.send_node(probe::survey(&request));
    }
    ExitCode::SUCCESS
}

fn request_of(pid: i32) -> Option<Request> {
    let process = Process::new(pid).ok()?;
    let text = |path: std::path::PathBuf| path.to_string_lossy().into_owned();
    let program = text(process.exe().ok()?);
    let mut environment = launch::environment_of(pid);
    // A launcher may have set these. The user's own values are in the launcher's environment.
    environment.retain(|name, _| !crate::launcher::is_own_variable(name));
    Some(Request {
        invocation: Invocation {
            program: vec![program.clone()],
            program_path: Some(program),
            ..Invocation::default()
        },
        environment,
        limits: launch::original_limits().clone(),
        folder: text(process.cwd().ok()?),
        loaded: sampling::mpi_libraries(pid),
        passive: true,
        ..Request::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A rank that is in a call or else at `work` or `asleep`, and may stand still.
    fn rank(doing: &str, stands_still: bool) -> Sample {
        Sample {
            rank: None,
            host: "n1".into(),
            name: "app".into(),
            launch: "0".into(),
            age_seconds: 60,
            works: Some(doing != "asleep"),
            stack: Ok(vec![doing.into()]),
            call: doing.starts_with("MPI_").then(|| doing.into()),
            stands_still,
        }
    }

    #[test]
    fn a_job_is_stuck_only_if_every_rank_is_seen_not_to_get_on() {
        let young = Sample {
            age_seconds: 2,
            ..rank("asleep", false)
        };
        let hidden = Sample {
            stack: Err("ptrace".into()),
            ..rank("asleep", false)
        };
        for (samples, whole, stuck) in [
            ([rank("MPI_Init", false), rank("asleep", false)], true, true),
            ([rank("MPI_Init", false), rank("work", false)], true, false),
            ([rank("MPI_Init", false), young], true, false),
            ([rank("MPI_Init", false), hidden], true, false),
            ([rank("MPI_Recv", true), rank("MPI_Recv", true)], true, true),
            (
                [rank("MPI_Recv", true), rank("MPI_Recv", true)],
                false,
                false,
            ),
            ([rank("MPI_Recv", true), rank("asleep", false)], true, false),
            (
                [rank("MPI_Recv", true), rank("MPI_Send", false)],
                true,
                false,
            ),
        ] {
            assert_eq!(
                run_of(&samples, whole).ending == Ending::Hung,
                stuck,
                "{samples:?}"
            );
        }
    }
}
