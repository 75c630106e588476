//! One run of a launcher, followed over time. A script may make several, also side by side.

use std::time::Duration;

use procfs::process::Stat;

use super::inspection::{Inspection, Question};
use super::output_files::OutputFiles;
use super::ranks::{Rank, Ranks};
use super::sampling::Target;
use super::stall::{self, Action, FirstMessages, Observation, Policy, State};
use super::{Mode, shim, tree};
use crate::case::{Ending, Node, RankState};
use crate::command::Plan;

/// Alike ranks have alike stacks, so a few in each state tell enough.
const SAMPLE: usize = 8;

/// What the launch needs next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Need {
    /// A look at its processes, before anything is said or done.
    Inspection,
    Notice,
    End,
}

#[derive(Default)]
pub(super) struct Attempt {
    /// The token of its events.
    pub(super) token: String,
    pub(super) id: i32,
    /// The launcher's process, or the command's.
    pub(super) pid: i32,
    pub(super) plan: Plan,
    pub(super) ranks: Ranks,
    /// The files of its output, until they have been read.
    pub(super) files: OutputFiles,
    /// The facts that its nodes have sent.
    pub(super) nodes: Vec<Node>,
    pub(super) remote: bool,
    scheduled: bool,
    /// Whether the user has been told of a stall that has not resolved since.
    pub(super) told: bool,
    /// How it counts as having ended, once it is told to. What its ranks do then is no evidence.
    pub(super) ending: Option<Ending>,
    /// Whether we are ending it, or it is over.
    pub(super) killed: bool,
    pub(super) inspection: Option<Inspection>,
    /// The action for which `inspection` was made.
    inspected_for: Option<Action>,
    state: State,
    /// How long it has stood still.
    idle: Duration,
    work: (u64, bool),
    first_messages: FirstMessages,
    /// How much longer remote ranks are taken to work, and how long the next time.
    trust: (Duration, Duration),
}

impl Attempt {
    pub(super) fn new(token: &str, id: i32, pid: i32) -> Self {
        Self {
            token: format!("{token} {id}"),
            id,
            pid,
            ..Self::default()
        }
    }

    /// A launch's first events may overtake its plan, which comes another way.
    pub(super) fn describe(&mut self, plan: Plan, unwatched: Option<String>) {
        self.ranks.asked = self.ranks.asked.or(plan.invocation.ranks);
        self.ranks.unwatched = self.ranks.unwatched.take().or(unwatched);
        self.remote = plan.is_remote();
        self.scheduled = plan.starts_through_scheduler();
        self.plan = plan;
    }

    /// Notes that a rank has moved on.
    pub(super) fn progressed(&mut self) {
        (self.idle, self.inspected_for) = (Duration::ZERO, None);
        if self.ranks.all_ready() {
            self.forget_stall();
        }
    }

    fn forget_stall(&mut self) {
        if self.inspection.take().is_some() {
            self.ranks
                .seen
                .values_mut()
                .for_each(|rank| rank.waiting_in = None);
        }
        self.told = false;
    }

    pub(super) fn waits_from_start(&self) -> bool {
        self.all_wait() && self.ranks.observed.hosts.len() > 1 && !self.first_messages.are_through
    }

    fn all_wait(&self) -> bool {
        self.inspection.as_ref().is_some_and(Inspection::all_wait)
    }

    /// A launcher that still writes does not linger.
    pub(super) fn wrote_output(&mut self) {
        self.first_messages.heard_output();
        if self.state == State::Dead {
            self.idle = Duration::ZERO;
        }
    }

    /// Whether start-up has stood still for long enough to be called hung, if the user ends it now.
    pub(super) fn is_stuck(&self) -> bool {
        let stands_still = matches!(self.state, State::Stalled | State::Waiting);
        (stands_still && self.idle >= stall::GRACE) || self.all_wait()
    }

    pub(super) fn launcher_runs(&self) -> bool {
        self.plan.has_known_launcher() && tree::find(self.pid).is_some()
    }

    /// Whether there is anything to time. Once the program does its own work, there is not.
    pub(super) fn needs_judging(&self, mode: Mode) -> bool {
        let across_nodes = self.ranks.observed.hosts.len() > 1 && !self.first_messages.are_through;
        let starting = (!self.ranks.all_ready() || across_nodes) && self.ranks.unwatched.is_none();
        let exists = || self.launcher_runs() || !self.ranks.seen.values().all(Rank::has_ended);
        !self.killed && (mode != Mode::Watch || (starting && exists()))
    }

    /// Lets `passed` go by, and says what is needed then.
    pub(super) fn judge(&mut self, passed: Duration, queued: bool, policy: Policy) -> Option<Need> {
        if policy.mode == Mode::Watch && self.ranks.all_ready() {
            if self.all_wait() && self.ending.is_none() && !std::mem::replace(&mut self.told, true)
            {
                return Some(Need::Notice);
            }
            let is_due = self.first_messages.pass(passed) && self.ending.is_none();
            self.inspected_for = is_due.then_some(Action::Tell);
            return is_due.then_some(Need::Inspection);
        }
        let state = self.observe(passed, queued, policy.mode);
        let stands_still = |state| matches!(state, State::Stalled | State::Waiting);
        if state == self.state || (stands_still(state) && stands_still(self.state)) {
            self.idle += passed;
        } else {
            (self.idle, self.inspected_for) = (Duration::ZERO, None);
        }
        self.state = state;
        self.told &= state != State::Going || !self.launcher_runs();
        if stands_still(state) && policy.mode.is_users() && self.ending.is_none() {
            let if_stalled = stall::action(State::Stalled, self.idle, policy);
            if if_stalled != Action::Wait && self.inspected_for != Some(if_stalled) {
                self.inspected_for = Some(if_stalled);
                return Some(Need::Inspection);
            }
        }
        match stall::action(state, self.idle, policy) {
            Action::End(ending) => {
                self.ending.get_or_insert(ending);
                self.killed = true;
                Some(Need::End)
            }
            Action::Tell if !self.told && self.ending.is_none() && policy.mode.is_users() => {
                self.told = true;
                Some(Need::Notice)
            }
            _ => None,
        }
    }

    fn observe(&mut self, passed: Duration, queued: bool, mode: Mode) -> State {
        let launcher_runs = self.launcher_runs();
        for rank in self.ranks.seen.values_mut().filter(|_| !self.remote) {
            rank.gone = rank.has_ended() || tree::find(rank.pid).is_none();
        }
        let late_rank_works = self.late_rank_works(passed);
        let ranks = &self.ranks;
        let all_ended = ranks.seen.values().all(Rank::has_ended);
        let matters = !ranks.any_reached(RankState::Started) || all_ended;
        let seen = Observation {
            ranks,
            launcher_runs,
            remote: self.remote,
            scheduled: self.scheduled,
            queued: queued && ranks.seen.is_empty(),
            has_silent_process: matters
                && launcher_runs
                && !self.remote
                && self.has_silent_process(),
            late_rank_works,
        };
        match mode.is_users() {
            true => stall::state(&seen),
            false => stall::state_of_own_launch(&seen, mode),
        }
    }

    fn late_rank_works(&mut self, passed: Duration) -> Option<bool> {
        let late = self.ranks.seen.values().filter(|rank| rank.is_late());
        let late: Vec<_> = late.map(|rank| rank.pid).collect();
        if late.is_empty() || !self.ranks.any_reached(RankState::InInit) {
            return None;
        }
        if !self.remote {
            let before = std::mem::replace(
                &mut self.work,
                tree::work_done(&[tree::through_containers(&late), late].concat()),
            );
            return Some(tree::has_worked(before, self.work));
        }
        self.trust.0 = self.trust.0.saturating_sub(passed);
        let seen = self
            .inspection
            .as_ref()
            .and_then(Inspection::late_rank_works);
        seen.filter(|&works| !works || !self.trust.0.is_zero())
    }

    /// `last` is whether the user is ending the job, and so wants the stacks whatever they show.
    pub(super) fn inspected(&mut self, inspection: Inspection, last: bool) {
        // A rank may have moved on meanwhile.
        if !last && self.inspected_for.is_none() {
            return;
        }
        if inspection.all_wait() {
            for sample in &inspection.samples {
                let rank = sample.rank.and_then(|rank| self.ranks.seen.get_mut(&rank));
                rank.into_iter()
                    .for_each(|rank| rank.waiting_in.clone_from(&sample.call));
            }
        } else if self.ranks.all_ready() {
            self.forget_stall();
            self.first_messages.are_through = true;
            if !last {
                return;
            }
        }
        if inspection.late_rank_works() == Some(true) {
            // Each look is a request to the scheduler, so they become rarer.
            let next = (self.trust.1 * 2).clamp(Duration::from_secs(5), Duration::from_secs(600));
            self.trust = (next, next);
        }
        self.inspection = Some(inspection);
    }

    /// A process that carries the shim reports when it starts. Any other may be doing anything.
    fn has_silent_process(&self) -> bool {
        let yet_to_start = !self.ranks.any_reached(RankState::Started);
        let left_behind = tree::with_variable(shim::TOKEN, |token| token == self.token);
        let roots = [left_behind, vec![self.pid]].concat();
        let is_silent = |process: &Stat| {
            let is_prefix = process.pid == self.pid;
            let will_report = || yet_to_start && shim::is_preloaded_in(process.pid);
            !is_prefix && !tree::is_launcher(process) && !will_report()
        };
        tree::families(&roots).iter().any(is_silent)
    }

    /// What to look at: a few ranks in each state or, without any, the launcher's processes.
    pub(super) fn question(&self) -> Question {
        let alive = || self.ranks.seen.iter().filter(|(_, rank)| !rank.has_ended());
        let of_state = |&state| {
            alive()
                .filter(move |(_, rank)| rank.state == state)
                .take(SAMPLE)
        };
        let target = |(&number, rank): (&u32, &Rank)| {
            let target = Target {
                pid: rank.pid,
                rank: Some(number),
                measure: self.remote && rank.is_late(),
            };
            (self.remote.then(|| rank.host.clone()), target)
        };
        let mut targets: Vec<_> = RankState::ALL
            .iter()
            .flat_map(of_state)
            .map(target)
            .collect();
        if targets.is_empty() {
            let target = |process: &Stat| Target {
                pid: process.pid,
                rank: None,
                measure: false,
            };
            let processes = tree::families(&[self.pid]);
            targets.extend(processes.iter().take(SAMPLE).map(|it| (None, target(it))));
        }
        let hosts = self.ranks.observed.hosts.iter().filter(|_| self.remote);
        Question {
            plan: self.plan.clone(),
            job_id: self.ranks.job_id.clone(),
            targets,
            token: self.token.clone(),
            hosts: hosts.cloned().collect(),
            ranks: alive().count(),
        }
    }

    /// The processes that are this launch's own: never the script around it, nor that one's other work.
    pub(super) fn roots(&self) -> Vec<i32> {
        let local = self
            .ranks
            .seen
            .values()
            .filter(|rank| !self.remote && !rank.has_ended());
        let launcher = self.plan.has_known_launcher().then_some(self.pid);
        local.map(|rank| rank.pid).chain(launcher).collect()
    }
}
