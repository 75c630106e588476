//! Decides whether a start-up has stalled, and what may be done about it. It starts no process
//! and reads no clock.

use std::time::Duration;

use super::Mode;
use super::ranks::{Rank, Ranks};
use crate::case::{Ending, RankState};

/// How long a stall lasts before the user is told.
const TELL_AFTER: Duration = Duration::from_secs(10);
/// The limit for launches that do none of the user's work, if the user gives none.
pub(crate) const DEFAULT_LIMIT: Duration = Duration::from_secs(60);
/// Long enough for a failing launcher to say why.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// How long a stalled job has to end by itself, once the user has asked for that.
pub(super) const GRACE: Duration = Duration::from_secs(3);

/// What is known of a launch at one moment.
#[derive(Clone, Copy)]
pub(super) struct Observation<'a> {
    pub(super) ranks: &'a Ranks,
    /// Whether a launcher that we know is running.
    pub(super) launcher_runs: bool,
    /// Whether ranks may run on other nodes.
    pub(super) remote: bool,
    /// Whether a queue or a prolog may hold ranks back.
    pub(super) scheduled: bool,
    pub(super) queued: bool,
    /// Whether a process runs below the launcher that is not its own and could not report.
    pub(super) has_silent_process: bool,
    /// Whether a rank that has yet to call MPI_Init computes or reads. `None` if that is not seen.
    pub(super) late_rank_works: Option<bool>,
}

/// What an observation shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    /// At work, in the queue, or out of sight.
    #[default]
    Going,
    /// A scheduler has yet to start any rank.
    Pending,
    /// Ranks wait for others that cannot be seen.
    Waiting,
    /// Start-up is seen to stand still.
    Stalled,
    /// Every rank has died before MPI started, and the launcher lingers.
    Dead,
    /// Every rank has started MPI, and some have yet to end.
    Started,
}

/// What to do about a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Wait,
    /// Tell the user of the stall, and let the job go on.
    Tell,
    End(Ending),
}

/// What the user has allowed.
#[derive(Clone, Copy)]
pub(super) struct Policy {
    pub(super) mode: Mode,
    pub(super) timeout: Option<Duration>,
    /// Whether the user has asked the job to end.
    pub(super) asked_to_end: bool,
}

pub(super) fn state(seen: &Observation) -> State {
    let ranks = seen.ranks;
    let all = || ranks.seen.values();
    if ranks.have_only_to_end() {
        return State::Started;
    }
    if seen.queued || ranks.unwatched.is_some() {
        return State::Going;
    }
    if !ranks.any_reached(RankState::Started) {
        return match () {
            () if !seen.launcher_runs || seen.has_silent_process => State::Going,
            () if seen.scheduled && !ranks.all_placed() => State::Pending,
            () => State::Stalled,
        };
    }
    if ranks.all_placed() && all().all(Rank::has_ended) && !ranks.all_ready() {
        let failed = all().any(Rank::has_failed);
        return match () {
            () if !seen.launcher_runs || seen.has_silent_process => State::Going,
            () if !seen.remote => State::Dead,
            // An epilog may be running there.
            () if seen.scheduled || !failed => State::Going,
            () => State::Stalled,
        };
    }
    let waits = |rank: &Rank| {
        matches!(rank.state, RankState::InInit | RankState::Exchanging) && !rank.has_ended()
    };
    let died_in_init = |rank: &Rank| rank.state == RankState::InInit && rank.has_ended();
    let needs_others = |rank: &Rank| rank.world_size > Some(1) && !rank.has_ended();
    let abandoned = all().any(died_in_init) && all().any(needs_others);
    if !(all().any(waits) || abandoned) || (seen.remote && !seen.launcher_runs) {
        return State::Going;
    }
    let has_late_rank = all().any(Rank::is_late);
    // Only a launcher that we know tells how many ranks there are.
    let others_unknown = !seen.launcher_runs && ranks.numbered_by_launcher && ranks.asked.is_none();
    match seen.late_rank_works.filter(|_| has_late_rank) {
        Some(true) => State::Going,
        None if has_late_rank => State::Waiting,
        _ if others_unknown || (seen.scheduled && !ranks.all_placed()) => State::Waiting,
        _ => State::Stalled,
    }
}

/// What to do about a launch that has been in `state` for `idle`, with no news of its ranks.
pub(super) fn action(state: State, idle: Duration, policy: Policy) -> Action {
    let own_run = policy.mode == Mode::Watch;
    let limit = policy.timeout.unwrap_or(DEFAULT_LIMIT);
    let (end_after, ending) = match state {
        State::Going => return Action::Wait,
        State::Started | State::Pending if own_run => return Action::Wait,
        State::Dead if !policy.mode.is_users() => (Some(LAST_WORDS), Ending::Exited),
        State::Dead => (Some(limit.min(TELL_AFTER)), Ending::Exited),
        // Some MPIs deadlock now and then in MPI_Finalize, which says nothing of start-up.
        State::Started if !policy.mode.is_users() => (Some(LAST_WORDS), Ending::StuckInFinalize),
        State::Started => (Some(limit.min(TELL_AFTER)), Ending::StuckInFinalize),
        // A short limit is meant for MPI, and not for a prolog.
        State::Pending => (Some(limit.max(DEFAULT_LIMIT)), Ending::Hung),
        State::Stalled if policy.asked_to_end => (Some(GRACE), Ending::Hung),
        State::Stalled if own_run => (policy.timeout, Ending::Hung),
        State::Waiting if own_run => (None, Ending::Hung),
        State::Stalled | State::Waiting => (Some(limit), Ending::Hung),
    };
    match () {
        () if end_after.is_some_and(|end_after| idle >= end_after) => Action::End(ending),
        () if ending == Ending::Hung && idle >= TELL_AFTER => Action::Tell,
        () => Action::Wait,
    }
}

/// When to look whether ranks on several nodes are stuck in their first messages.
///
/// The shim watches no message. A job that falls silent soon after MPI_Init is looked at once, and
/// again, ever more rarely, only for as long as all its ranks wait.
#[derive(Default)]
pub(super) struct FirstMessages {
    since_init: Duration,
    silent: Duration,
    looks: u32,
    pub(super) are_through: bool,
}

impl FirstMessages {
    const SOON: Duration = Duration::from_secs(20);

    /// Lets time pass. Gives whether to look now.
    pub(super) fn pass(&mut self, time: Duration) -> bool {
        (self.since_init, self.silent) = (self.since_init + time, self.silent + time);
        self.are_through |= self.looks == 0 && self.since_init - self.silent > Self::SOON;
        let is_due = !self.are_through && self.silent >= TELL_AFTER * 4u32.pow(self.looks.min(4));
        if is_due {
            (self.looks, self.silent) = (self.looks + 1, Duration::ZERO);
        }
        is_due
    }

    /// Output puts the first look off, and brings a later one forward.
    pub(super) fn heard_output(&mut self) {
        match self.looks {
            0 => self.silent = Duration::ZERO,
            _ => self.looks = 1,
        }
    }
}

/// How a trial or a probe is judged. It does no work, so all but the queue counts against it.
pub(super) fn state_of_own_launch(seen: &Observation, mode: Mode) -> State {
    let lost = |rank: &Rank| rank.state != RankState::Ready && rank.has_ended();
    match state(seen) {
        _ if mode == Mode::Plain => State::Stalled,
        _ if seen.queued => State::Going,
        _ if seen.ranks.seen.values().any(lost) => State::Dead,
        state @ (State::Pending | State::Started) => state,
        _ => State::Stalled,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use RankState::*;

    /// Two ranks were asked for. Each that was seen has a state, and may have an exit status.
    fn ranks(seen: &[(RankState, Option<i32>)]) -> Ranks {
        let mut ranks = Ranks::new(Some(2), None);
        for (number, &(state, exit_code)) in (0..).zip(seen) {
            let rank = Rank {
                state,
                exit_code,
                world_size: (state == Ready).then_some(2),
                ..Rank::default()
            };
            ranks.seen.insert(number, rank);
        }
        ranks
    }

    fn local(ranks: &Ranks) -> Observation<'_> {
        Observation {
            ranks,
            launcher_runs: true,
            remote: false,
            scheduled: false,
            queued: false,
            has_silent_process: false,
            late_rank_works: Some(false),
        }
    }

    fn scheduled(ranks: &Ranks) -> Observation<'_> {
        Observation {
            remote: true,
            scheduled: true,
            late_rank_works: None,
            ..local(ranks)
        }
    }

    #[test]
    fn only_what_is_seen_to_stand_still_is_a_stall() {
        use State::{Dead, Going, Pending, Stalled, Waiting};
        for (seen, here, through_scheduler) in [
            (&[][..], Stalled, Pending),
            (&[(Started, None), (Started, None)], Going, Going),
            (&[(InInit, None)], Stalled, Waiting),
            (&[(InInit, None), (Started, None)], Stalled, Waiting),
            (&[(InInit, None), (Started, Some(0))], Stalled, Stalled),
            (&[(InInit, None), (InInit, None)], Stalled, Stalled),
            (&[(Ready, None), (InInit, Some(1))], Stalled, Stalled),
            (&[(Ready, None), (Started, Some(0))], Going, Going),
            (&[(Ready, None), (Ready, Some(1))], Going, Going),
            (&[(InInit, Some(1)), (InInit, Some(1))], Dead, Going),
            (&[(Started, Some(0))], Going, Going),
        ] {
            let ranks = ranks(seen);
            let found = (state(&local(&ranks)), state(&scheduled(&ranks)));
            assert_eq!(found, (here, through_scheduler), "{seen:?}");
        }
    }

    #[test]
    fn work_a_queue_and_unseen_processes_are_no_stall() {
        let (none, late) = (ranks(&[]), ranks(&[(InInit, None), (Started, None)]));
        let dead = ranks(&[(InInit, Some(1)), (InInit, Some(1))]);
        let unwatched = Ranks::new(Some(2), Some("static".into()));
        let silent = |ranks| Observation {
            has_silent_process: true,
            ..local(ranks)
        };
        let queued = Observation {
            queued: true,
            ..local(&none)
        };
        let working = Observation {
            late_rank_works: Some(true),
            ..scheduled(&late)
        };
        for seen in [
            silent(&none),
            silent(&dead),
            queued,
            working,
            local(&unwatched),
        ] {
            assert_eq!(state(&seen), State::Going);
        }
    }

    #[test]
    fn the_users_run_is_ended_only_as_they_allow() {
        let after = |state, seconds, timeout: Option<u64>, asked_to_end| {
            let policy = Policy {
                mode: Mode::Watch,
                timeout: timeout.map(Duration::from_secs),
                asked_to_end,
            };
            action(state, Duration::from_secs(seconds), policy)
        };
        let (year, hung) = (365 * 86_400, Action::End(Ending::Hung));
        assert_eq!(after(State::Stalled, 9, None, false), Action::Wait);
        assert_eq!(after(State::Stalled, year, None, false), Action::Tell);
        assert_eq!(after(State::Stalled, 5, Some(5), false), hung);
        assert_eq!(after(State::Stalled, 3, None, true), hung);
        assert_eq!(after(State::Waiting, year, Some(5), true), Action::Tell);
        assert_eq!(
            after(State::Dead, 10, None, false),
            Action::End(Ending::Exited)
        );
        for state in [State::Going, State::Pending, State::Started] {
            assert_eq!(after(state, year, Some(5), true), Action::Wait);
        }
    }

    #[test]
    fn only_a_job_that_falls_silent_soon_after_init_is_looked_at() {
        let looks = |prints_until: u32| {
            let mut timer = FirstMessages::default();
            let due = |second: &u32| {
                if *second <= prints_until {
                    timer.heard_output();
                }
                timer.pass(Duration::from_secs(1))
            };
            (1..300).filter(due).collect::<Vec<_>>()
        };
        assert_eq!(looks(0), [10, 50, 210]);
        assert_eq!(looks(5)[0], 14);
        assert!(looks(30).is_empty());
    }

    #[test]
    fn a_launch_that_does_no_work_keeps_a_limit() {
        for mode in [
            Mode::InitOnly,
            Mode::Trial {
                run_main: false,
                thread_level: None,
            },
        ] {
            let policy = Policy {
                mode,
                timeout: None,
                asked_to_end: false,
            };
            for state in [State::Pending, State::Waiting, State::Stalled] {
                assert_eq!(
                    action(state, DEFAULT_LIMIT, policy),
                    Action::End(Ending::Hung)
                );
            }
        }
    }
}
