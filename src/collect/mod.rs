//! Completes a launch into a case, with facts from where its ranks ran.
//!
//! Probes run after the job has ended: they open the same devices and shared memory as the ranks
//! do, and beside them could change how the job ends. While it runs, only files are read.

mod agent;
mod grouping;
mod local;
mod remote;
pub(crate) mod running;
mod start_steps;

use std::path::Path;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub(crate) use agent::node_main;

use crate::case::ranges::same_host;
use crate::case::{Case, CaseKind, Container, Gap, Invocation, Level, Node};
use crate::command::Plan;
use crate::container::{Line, Plugin};
use crate::launch::{Launched, Observed, StandIn};
use crate::probe::{self, Request};

/// A case, with what trials need beyond it.
pub(crate) struct Collected {
    pub(crate) case: Case,
    /// The launch itself, also where a script made it.
    pub(crate) plan: Plan,
    pub(crate) observed: Observed,
}

/// Probes the nodes of a launch.
pub(crate) async fn case(
    launched_plan: &Plan,
    stand_in: Option<&StandIn>,
    launched: Launched,
    patience: Duration,
    cancel: &CancellationToken,
) -> Collected {
    let Launched {
        run,
        output,
        mut observed,
        inner,
        held_job,
        probed,
        nodes: early,
        ..
    } = launched;
    let script = inner.as_ref().and(launched_plan.invocation.program.first());
    let mut plan = inner.unwrap_or_else(|| launched_plan.clone());
    plan.invocation.script = script.cloned().or(plan.invocation.script);
    if let Some((words, settings)) = observed.container.take() {
        plan = plan.with_container(&words, &settings).unwrap_or(plan);
    }
    // Trials and probes enter it by themselves.
    observed
        .lost
        .take_if(|_| Line::of(&plan.invocation).is_some());
    let has_facts = |host| early.iter().any(|node| same_host(&node.host, host));
    let is_covered = !early.is_empty() && observed.hosts.iter().all(|host| has_facts(host));
    let is_calm = output.lines.iter().all(|line| line.level == Level::Info);
    let is_healthy = run.all_ready() && !run.failed() && is_calm;
    let request = Request {
        passive: run.still_running || (is_healthy && is_covered),
        ..request(&plan, &observed, stand_in)
    };
    let mut case = Case {
        kind: CaseKind::Job,
        folder: Some(plan.folder.clone()),
        invocation: Some(Invocation {
            path_withheld_by: plan.withholder_of("LD_LIBRARY_PATH"),
            ..plan.invocation.clone()
        }),
        output,
        ..Case::default()
    };
    if let Some(earlier) = probed {
        (case.launch_node, case.nodes, case.cluster) =
            (earlier.launch_node, earlier.nodes, earlier.cluster);
    } else if request.passive && is_covered {
        case.launch_node = Some(local::survey(&request).await);
        add_nodes(&mut case, early);
    } else if plan.is_remote() {
        case.launch_node = Some(local::survey(&request).await);
        let remote = remote::NodeSurvey {
            plan: &plan,
            request,
            run: &run,
            observed: &observed,
            patience,
            held_job: held_job.as_deref(),
        };
        let never_ran = run.cancelled() && observed.hosts.is_empty();
        let (nodes, silent) = match () {
            () if run.still_running => remote.abandon("the job still runs there"),
            () if never_ran || cancel.is_cancelled() => {
                remote.abandon("the job was cancelled before its nodes were probed")
            }
            () => {
                let steps = cancel.run_until_cancelled(remote.failed_steps()).await;
                case.cluster.failed_steps = steps.unwrap_or_default();
                remote.survey(&case.cluster.failed_steps, cancel).await
            }
        };
        case.cluster.silent = silent;
        add_nodes(&mut case, nodes);
    } else {
        add_nodes(&mut case, vec![local::survey(&request).await]);
    }
    if let Some(host) = case
        .launch_node
        .take_if(|host| plan.starts_container() && host.container.is_none())
    {
        // The image has no launcher, and the ranks must speak to the host's.
        for node in case
            .nodes
            .iter_mut()
            .map(|it| &mut it.node)
            .filter(|it| it.slurm.is_none())
        {
            node.slurm.clone_from(&host.slurm);
        }
        case.launch_node = Some(outside_container(&plan, host, None));
    }
    case.run = Some(run);
    if let Some(container) = case.rank_node().and_then(|node| node.container.clone()) {
        for invocation in case.invocation.iter_mut().chain([&mut plan.invocation]) {
            invocation.set_inside.clone_from(&container.own_variables);
            invocation.image_wins = container.image_wins;
        }
    }
    Collected {
        case,
        plan,
        observed,
    }
}

/// A node's facts from outside the container in which the launcher starts the ranks.
fn outside_container(plan: &Plan, node: Node, not_entered: Option<&str>) -> Node {
    let plugin = Plugin::of(&plan.invocation);
    let (runtime, image) = plugin
        .map(|(it, image)| (it.title, image))
        .unwrap_or_default();
    let container = Container {
        runtime: runtime.into(),
        image: image.into(),
        ..Container::default()
    };
    let gap = not_entered.map(|reason| {
        Gap::new(
            "container",
            format!("the container was not entered: {reason}"),
        )
    });
    probe::container::not_entered(node, container, gap)
}

/// Adds a launch that was made elsewhere, with its settings and libraries as this node sees them.
pub(crate) async fn add_launch(case: &mut Case, plan: &Plan) {
    let request = Request {
        passive: true,
        calling_script: None,
        ..request(plan, &Observed::default(), None)
    };
    case.launch_node = Some(local::survey(&request).await);
    (case.invocation, case.folder) = (Some(plan.invocation.clone()), Some(plan.folder.clone()));
}

/// Puts the facts of the ranks' nodes into a case.
pub(crate) fn add_nodes(case: &mut Case, nodes: Vec<Node>) {
    case.cluster.shared_addresses = grouping::shared_addresses(&nodes);
    case.nodes = grouping::groups(nodes);
}

fn request(plan: &Plan, observed: &Observed, stand_in: Option<&StandIn>) -> Request {
    let mut environment = plan.rank_environment();
    environment.extend(observed.own_settings.clone());
    let real = |path: &str| Path::new(path).canonicalize().ok();
    let named = plan.invocation.program_path.as_deref().and_then(real);
    let (rank_program, loaded) = match stand_in {
        Some(StandIn::BuiltIn(library)) => (Some(crate::launch::own_path()), vec![library.clone()]),
        Some(StandIn::InContainer(program)) => (program.clone(), Vec::new()),
        _ => (
            observed
                .program
                .clone()
                .filter(|program| real(program) != named),
            observed.libraries.clone(),
        ),
    };
    Request {
        invocation: plan.invocation.clone(),
        environment,
        limits: plan.limits.clone(),
        folder: plan.folder.clone(),
        rank_program,
        loaded,
        calling_script: calling_script(),
        own_settings: observed.own_settings.keys().cloned().collect(),
        umask: plan.umask,
        ..Request::default()
    }
}

/// The script that our parent runs, if that is a shell.
fn calling_script() -> Option<String> {
    let parent = procfs::process::Process::new(nix::unistd::getppid().as_raw()).ok()?;
    let words = parent.cmdline().ok()?;
    let (shell, arguments) = words.split_first()?;
    let script = arguments.iter().find(|word| !word.starts_with('-'))?;
    let is_script = shell.ends_with("sh") && Path::new(script).is_file();
    is_script.then(|| script.clone())
}
