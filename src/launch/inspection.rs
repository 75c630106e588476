//! Asks the nodes of a running launch what its processes are doing, through `mpi-doctor __inspect`.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::events::Reporter;
use super::sampling::{self, Sample, Target};
use super::{Launch, TOKEN_PLACEHOLDER, own_path, payload, plan_here, shim};
use crate::case::{StackGroup, ranges};
use crate::command::Plan;

const TIME_LIMIT: Duration = Duration::from_secs(15);

/// The processes that a node is asked about.
#[derive(Serialize, Deserialize)]
enum Which {
    /// Each with its node, or `None` for any.
    Listed(Vec<(Option<String>, Target)>),
    /// All the ranks with this token.
    All(String),
}

/// What to look at.
pub(super) struct Question {
    pub(super) plan: Plan,
    pub(super) job_id: Option<String>,
    /// Some processes, each with its node unless that is this one.
    pub(super) targets: Vec<(Option<String>, Target)>,
    /// The launch's token, its other nodes, and how many of its ranks run.
    pub(super) token: String,
    pub(super) hosts: Vec<String>,
    pub(super) ranks: usize,
}

/// What the nodes answered.
#[derive(Default)]
pub(super) struct Inspection {
    pub(super) samples: Vec<Sample>,
    /// How many late ranks were asked about, and how many ranks there are.
    late: usize,
    ranks: usize,
}

/// Looks at a few ranks and, only if all of those wait after start-up, at every rank.
pub(super) async fn inspect(question: Question) -> Inspection {
    let targets = &question.targets;
    let mut hosts: Vec<_> = targets
        .iter()
        .filter_map(|(host, _)| host.clone())
        .collect();
    hosts.sort();
    hosts.dedup();
    let mut samples = ask(&question, &hosts, Which::Listed(targets.clone())).await;
    let all_wait = !samples.is_empty() && samples.iter().all(|sample| sample.stands_still);
    if all_wait && targets.len() < question.ranks {
        samples = ask(
            &question,
            &question.hosts,
            Which::All(question.token.clone()),
        )
        .await;
    }
    Inspection {
        samples,
        late: targets.iter().filter(|(_, target)| target.measure).count(),
        ranks: question.ranks,
    }
}

/// On other nodes through the launcher, beside its ranks.
async fn ask(question: &Question, hosts: &[String], which: Which) -> Vec<Sample> {
    let orders = payload::encode(&(question.plan.launcher().node_variable, which));
    let words = [
        own_path(),
        "__inspect".into(),
        TOKEN_PLACEHOLDER.into(),
        orders,
    ];
    let plan = match hosts.is_empty() {
        true => Ok(plan_here(&words)),
        false => question
            .plan
            .on_each_node(hosts, &words, question.job_id.as_deref()),
    };
    let Ok(plan) = plan else { return Vec::new() };
    let launch = Launch::of_helper(&plan, TIME_LIMIT);
    let launched = Box::pin(super::run(&launch, &CancellationToken::new(), &|_| {})).await;
    launched.map(|it| it.answers.samples).unwrap_or_default()
}

impl Inspection {
    /// Whether a rank that the others wait for is at work. `None` unless that was seen.
    pub(super) fn late_rank_works(&self) -> Option<bool> {
        let seen = || self.samples.iter().filter_map(|sample| sample.works);
        let works = seen().any(|works| works);
        (works || seen().count() == self.late).then_some(works)
    }

    /// Whether every rank was seen to stand still in an MPI call after start-up.
    pub(super) fn all_wait(&self) -> bool {
        self.samples.len() >= self.ranks.max(1) && self.samples.iter().all(|it| it.stands_still)
    }

    pub(super) fn stacks(&self) -> Result<Vec<StackGroup>, String> {
        stack_groups(&self.samples, self.samples.len() < self.ranks)
    }
}

/// The stacks, alike ones together, or why there are none.
pub(crate) fn stack_groups(samples: &[Sample], partial: bool) -> Result<Vec<StackGroup>, String> {
    let mut groups: BTreeMap<_, Vec<u32>> = BTreeMap::new();
    for sample in samples {
        if let Ok(frames) = &sample.stack {
            let name = sample.rank.map_or(sample.name.as_str(), |_| "");
            groups
                .entry((frames, name))
                .or_default()
                .extend(sample.rank);
        }
    }
    if groups.is_empty() {
        let reason = samples.iter().find_map(|it| it.stack.clone().err());
        return Err(reason.unwrap_or("no process of the job could be reached".into()));
    }
    let sample = if partial { " (of a sample)" } else { "" };
    let group = |((frames, name), ranks): ((&Vec<String>, &str), Vec<u32>)| StackGroup {
        who: match ranks.len() {
            0 => name.into(),
            1 => format!("rank {}{sample}", ranges::fold_numbers(ranks)),
            _ => format!("ranks {}{sample}", ranges::fold_numbers(ranks)),
        },
        frames: frames.clone(),
    };
    Ok(groups.into_iter().map(group).collect())
}

/// `__inspect TOKEN ORDERS`.
pub(crate) fn inspect_main(arguments: &[String]) -> ExitCode {
    let [token, orders] = arguments else {
        return ExitCode::FAILURE;
    };
    let Some((variable, which)) = payload::decode::<(Option<String>, Which)>(orders) else {
        return ExitCode::FAILURE;
    };
    let reporter = Reporter::new(token, variable.as_deref());
    let is_here =
        |host: &Option<String>| host.as_deref().is_none_or(|host| host == reporter.host());
    let targets = match which {
        Which::Listed(all) => all
            .into_iter()
            .filter(|(host, _)| is_here(host))
            .map(|(_, it)| it)
            .collect(),
        Which::All(token) => sampling::ranks_marked(shim::TOKEN, &token, reporter.host()),
    };
    reporter.send_samples(sampling::sample(&targets, reporter.host()));
    ExitCode::SUCCESS
}
