//! Probes a job's nodes through the job's own launcher, once for each node.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::agent::Question;
use super::start_steps;
use crate::case::ranges::same_host;
use crate::case::{Ending, FailedStep, Level, Node, Run, SilentNodes, StartStep, ranges};
use crate::command::{self, Plan};
use crate::container::Plugin;
use crate::launch::{self, Launch, Observed, TOKEN_PLACEHOLDER, payload};
use crate::launcher::Start;
use crate::probe::Request;

/// The most nodes that are asked one by one, when the launcher cannot reach them.
const MOST_BY_SSH: usize = 16;

/// The probing of one job's nodes.
pub(super) struct NodeSurvey<'a> {
    pub(super) plan: &'a Plan,
    pub(super) request: Request,
    pub(super) run: &'a Run,
    pub(super) observed: &'a Observed,
    pub(super) patience: Duration,
    /// The job whose nodes are being kept for the probes.
    pub(super) held_job: Option<&'a str>,
}

impl NodeSurvey<'_> {
    /// Logs in to the nodes on which no rank of a failed job showed, as the launcher would.
    pub(super) async fn failed_steps(&self) -> Vec<FailedStep> {
        let plan = self.plan;
        let is_known = plan.not_understood().is_none() && plan.uses_plain_ssh();
        if !is_known || !self.run.failed() || self.run.cancelled() {
            return Vec::new();
        }
        let mut seen = self.observed.hosts.clone();
        seen.extend([own_host(), "localhost".into(), "127.0.0.1".into()]);
        let hosts = self.hosts();
        let unseen = hosts
            .iter()
            .filter(|host| !seen.iter().any(|it| same_host(it, host)));
        start_steps::failed(plan, &Vec::from_iter(unseen.take(MOST_BY_SSH))).await
    }

    /// The facts of the nodes that answer, and those that do not.
    pub(super) async fn survey(
        self,
        failed: &[FailedStep],
        cancel: &CancellationToken,
    ) -> (Vec<Node>, Vec<SilentNodes>) {
        let hosts = self.hosts();
        let reached_nodes = !self.observed.hosts.is_empty() || self.run.unwatched.is_some();
        if let Some(reason) = self.plan.not_understood() {
            return self.abandon(&reason);
        }
        if !reached_nodes && (self.is_step() || hosts.is_empty()) {
            return self.abandon("the launcher started nothing on any node");
        }
        let mut not_entered = None;
        if self.plan.starts_container() {
            match self.in_container(&hosts, cancel).await {
                Ok(nodes) => return (nodes, Vec::new()),
                Err(reason) => not_entered = Some(reason),
            }
        }
        let agent = self.agent(&hosts, false);
        let (mut nodes, mut reason) =
            (Vec::new(), "the launcher started nothing there".to_string());
        // The launcher would only fail or wait again.
        if reached_nodes && failed.iter().all(|it| it.step == StartStep::Path) {
            (nodes, reason) = match self.through_launcher(&hosts, &agent) {
                Ok(plan) => self.ask(&plan, cancel).await,
                Err(reason) => (Vec::new(), reason),
            };
        }
        let is_silent =
            |nodes: &[Node], host: &String| !nodes.iter().any(|node| same_host(&node.host, host));
        let mut silent: Vec<_> = hosts
            .iter()
            .filter(|host| is_silent(&nodes, host))
            .collect();
        // Hosts may be listed by address or alias: if enough answered, all did.
        if nodes.len() >= hosts.len() {
            silent.clear();
        }
        if !silent.is_empty() && silent.len() <= MOST_BY_SSH && self.plan.uses_ssh() {
            let mut open = silent.clone();
            open.retain(|host| {
                !failed
                    .iter()
                    .any(|it| it.host == **host && it.step <= StartStep::Shell)
            });
            let (more, why) = self.ask(&self.through_ssh(&open, &agent), cancel).await;
            let all_answered = more.len() >= silent.len();
            silent.retain(|host| !all_answered && is_silent(&more, host));
            nodes.extend(more);
            reason = why;
        }
        if let Some(reason) = not_entered {
            let outside = |node| super::outside_container(self.plan, node, Some(&reason));
            nodes = nodes.into_iter().map(outside).collect();
        }
        let unknown = nodes.is_empty() && silent.is_empty();
        let silent = (unknown || !silent.is_empty()).then(|| silent_nodes(&silent, &reason));
        (nodes, silent.into_iter().collect())
    }

    /// The facts from inside the container that the launcher starts.
    async fn in_container(
        &self,
        hosts: &[String],
        cancel: &CancellationToken,
    ) -> Result<Vec<Node>, String> {
        let mut plan = self.through_launcher(hosts, &self.agent(hosts, true))?;
        Plugin::enter(&mut plan, self.plan, &launch::own_path())?;
        let (nodes, reason) = self.ask(&plan, cancel).await;
        Some(nodes).filter(|it| !it.is_empty()).ok_or(reason)
    }

    /// No facts, for this reason.
    pub(super) fn abandon(self, reason: &str) -> (Vec<Node>, Vec<SilentNodes>) {
        (Vec::new(), vec![silent_nodes(&self.hosts(), reason)])
    }

    /// Whether the scheduler itself starts the ranks.
    fn is_step(&self) -> bool {
        matches!(self.plan.launcher().start, Start::Scheduler(_))
    }

    /// Where the ranks ran or, where some never showed, were meant to.
    fn hosts(&self) -> Vec<String> {
        let mut hosts: Vec<_> = self.observed.hosts.iter().cloned().collect();
        let all_placed = !self.run.ranks.is_empty()
            && self.run.ranks.iter().all(|group| !group.hosts.is_empty());
        // A step may use any part of its allocation.
        let any_part = self.is_step() && !hosts.is_empty();
        if !all_placed && !any_part {
            let unseen =
                |host: &String| !self.observed.hosts.iter().any(|seen| same_host(seen, host));
            hosts.extend(self.plan.hosts().into_iter().filter(unseen));
        }
        hosts
    }

    /// The command that probes one node.
    fn agent(&self, hosts: &[String], in_container: bool) -> Vec<String> {
        let mut request = self.request.clone().for_other_nodes();
        request.in_container = in_container;
        // Only a launcher's own daemons call it back by name.
        request.launch_host = Some(own_host()).filter(|_| !self.is_step());
        request.peer_port = (!self.run.all_ready() && self.run.unwatched.is_none())
            .then(unused_port)
            .flatten();
        let question: Question = (request, ranges::fold_hosts(hosts));
        vec![
            launch::own_path(),
            "__node".into(),
            TOKEN_PLACEHOLDER.into(),
            payload::encode(&question),
        ]
    }

    /// The user's launch, with one agent on each node in place of the ranks.
    fn through_launcher(&self, hosts: &[String], agent: &[String]) -> Result<Plan, String> {
        // One node that cannot see the tool must not take the others' answers with it.
        let guard = r#"[ -x "$0" ] && "$0" "$@" || echo "error: $0 is not visible there, or cannot run" >&2"#;
        let shell = ["/bin/sh", "-c", guard].map(String::from);
        self.plan
            .on_each_node(hosts, &[&shell, agent].concat(), self.held_job)
    }

    /// The launcher's own way to the nodes, without the daemons that failed to call back.
    fn through_ssh(&self, hosts: &[&String], agent: &[String]) -> Plan {
        let script = r#"line="$0 __node '$1' $2"; here=$3; shift 3
            for host; do
                if [ "$host" = "$here" ]; then sh -c "$line"
                else ssh -oBatchMode=yes -oConnectTimeout=10 "$host" "$line"; fi &
            done; wait"#;
        let tool = command::quote(&agent[0]).into_owned();
        let words = ["/bin/sh", "-c", script, &tool]
            .map(String::from)
            .into_iter()
            .chain(agent.iter().skip(2).cloned())
            .chain([own_host()]);
        let hosts = hosts
            .iter()
            .filter(|host| !host.starts_with('-'))
            .map(|&host| host.clone());
        let words: Vec<_> = words.chain(hosts).collect();
        Plan::new(
            &words,
            self.plan.environment.clone(),
            launch::original_limits().clone(),
            self.plan.folder.clone(),
        )
    }

    /// How long a round of probes may go without an answer.
    fn limit(&self) -> Duration {
        self.patience
            .clamp(Duration::from_secs(15), Duration::from_secs(40))
    }

    /// Runs the agents: their answers, and the likeliest reason for any silence.
    async fn ask(&self, plan: &Plan, cancel: &CancellationToken) -> (Vec<Node>, String) {
        let launch = Launch::of_helper(plan, self.limit());
        let launched = match launch::run(&launch, cancel, &|_| {}).await {
            Ok(launched) => launched,
            Err(error) => return (Vec::new(), format!("{error:#}")),
        };
        let lines = &launched.output.lines;
        let complaint = lines
            .iter()
            .find(|line| line.level == Level::Error)
            .or(lines.first());
        let reason = match (complaint, launched.run.ending) {
            (_, Ending::Cancelled) => "the probes were cancelled".into(),
            (Some(line), _) => line.text.clone(),
            (None, Ending::Exited) => "nothing came back from there".into(),
            (None, _) => format!("no answer within {} s", self.limit().as_secs()),
        };
        (launched.nodes, reason)
    }
}

fn own_host() -> String {
    let name = nix::unistd::gethostname().unwrap_or_default();
    name.to_string_lossy().into()
}

fn silent_nodes<S: AsRef<str>>(hosts: &[S], reason: &str) -> SilentNodes {
    let hosts = Some(ranges::fold_hosts(hosts)).filter(|hosts| !hosts.is_empty());
    SilentNodes {
        hosts: hosts.unwrap_or("the job's nodes".into()),
        reason: reason.into(),
    }
}

/// A port from the range that MPI's own connections use.
fn unused_port() -> Option<u16> {
    Some(
        std::net::TcpListener::bind("127.0.0.1:0")
            .ok()?
            .local_addr()
            .ok()?
            .port(),
    )
}
