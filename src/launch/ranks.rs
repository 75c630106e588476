//! How far each rank of one launch has come.

use std::collections::{BTreeMap, BTreeSet};

use super::events::{Event, Kind};
use crate::case::{Environment, RankGroup, RankState, ranges};

/// Above any real job: a number in a job's output must not size our memory.
const MOST_RANKS: u32 = 1 << 22;

/// What the ranks showed of themselves, for the probes and the trials.
#[derive(Clone, Debug, Default)]
pub(crate) struct Observed {
    /// The file that called MPI_Init.
    pub(crate) program: Option<String>,
    /// The MPI libraries that it had loaded.
    pub(crate) libraries: Vec<String>,
    /// Variables that a rank's wrapper script or the program itself set.
    pub(crate) own_settings: Environment,
    pub(crate) hosts: BTreeSet<String>,
    /// The thread support that it asked MPI for.
    pub(crate) thread_level: Option<u32>,
    /// Why some of them went where the shim could not follow.
    pub(crate) lost: Option<String>,
    /// The line with which a rank's script started its container, and the script's variables.
    pub(crate) container: Option<(Vec<String>, Environment)>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Rank {
    pub(super) state: RankState,
    pub(super) host: String,
    /// The last of its processes that was heard from.
    pub(super) pid: i32,
    pub(super) world_size: Option<u32>,
    pub(super) exit_code: Option<i32>,
    /// Whether that process ran on this node, and is no longer there.
    pub(super) gone: bool,
    /// The MPI call in which it was seen to stand still, after start-up.
    pub(super) waiting_in: Option<String>,
}

impl Rank {
    pub(super) fn has_ended(&self) -> bool {
        self.gone || self.exit_code.is_some()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.exit_code.map_or(self.gone, |code| code != 0)
    }

    /// Whether it has yet to call MPI_Init.
    pub(super) fn is_late(&self) -> bool {
        self.state < RankState::InInit && !self.has_ended()
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Ranks {
    pub(super) seen: BTreeMap<u32, Rank>,
    /// How many there should be, if that is known.
    pub(super) asked: Option<u32>,
    /// Why they cannot be watched.
    pub(super) unwatched: Option<String>,
    pub(super) observed: Observed,
    /// The scheduler's id for the job, as the ranks have it.
    pub(super) job_id: Option<String>,
    /// Whether some launcher gave them numbers.
    pub(super) numbered_by_launcher: bool,
    given: BTreeSet<String>,
}

impl Ranks {
    #[cfg(test)]
    pub(super) fn new(asked: Option<u32>, unwatched: Option<String>) -> Self {
        Self {
            asked,
            unwatched,
            ..Self::default()
        }
    }

    pub(super) fn note(&mut self, event: Event) {
        let (state, world_size, own) = match event.kind {
            Kind::Placed(ref job_id) => {
                self.job_id.clone_from(job_id);
                (RankState::NotStarted, None, None)
            }
            Kind::Exit(_) => (RankState::NotStarted, None, None),
            Kind::Start(size) => {
                self.asked = size.or(self.asked);
                (RankState::Started, None, None)
            }
            Kind::Reached(state, size, own) => (state, size, own),
            Kind::Blind(reason) => {
                self.observed.hosts.insert(event.host);
                self.observed.lost = Some(reason.clone());
                self.unwatched = Some(reason);
                return;
            }
            Kind::Program(..) if event.rank > Some(0) && self.observed.program.is_some() => return,
            _ => return self.note_detail(event.kind),
        };
        // A process that no launcher numbered is rank 0 until MPI says otherwise.
        let number = event.rank.or(own).unwrap_or(0);
        self.numbered_by_launcher |= event.rank.is_some();
        if !self.observed.hosts.contains(&event.host) {
            self.observed.hosts.insert(event.host.clone());
        }
        let rank = self.seen.entry(number.min(MOST_RANKS)).or_default();
        // A script may start MPI again: then the last attempt counts.
        let again = state == RankState::InInit && event.rank.is_some() && rank.pid != event.pid;
        rank.state = if again { state } else { rank.state.max(state) };
        rank.world_size = world_size.or(rank.world_size);
        (rank.host, rank.pid, rank.gone) = (event.host, event.pid, false);
        if let Kind::Exit(code) = event.kind {
            rank.exit_code = Some(code);
        }
    }

    fn note_detail(&mut self, detail: Kind) {
        let observed = &mut self.observed;
        match detail {
            Kind::Program(path, is_contained) => {
                observed.container.take_if(|_| !is_contained);
                observed.program = Some(path);
                observed.libraries.clear();
            }
            Kind::Library(path) => observed.libraries.push(path),
            Kind::Threads(level) => observed.thread_level = level,
            Kind::Given(variable) => drop(self.given.insert(variable)),
            Kind::Setting(variable)
                if !self.given.is_empty() && !self.given.contains(&variable) =>
            {
                let setting = variable
                    .split_once('=')
                    .filter(|(name, _)| !name.starts_with("MPI_DOCTOR_"));
                let setting = setting.filter(|(name, _)| *name != "LD_PRELOAD");
                observed
                    .own_settings
                    .extend(setting.map(|(name, value)| (name.into(), value.into())));
            }
            _ => {}
        }
    }

    /// Whether any rank came at least this far.
    pub(super) fn any_reached(&self, state: RankState) -> bool {
        self.seen.values().any(|rank| rank.state >= state)
    }

    /// Whether some rank called MPI_Init and start-up then went wrong.
    pub(super) fn went_wrong(&self) -> bool {
        let alone = |rank: &Rank| self.seen.len() > 1 && rank.world_size == Some(1);
        self.any_reached(RankState::InInit)
            && self
                .seen
                .values()
                .any(|rank| rank.state != RankState::Ready || alone(rank))
    }

    /// Whether all are through start-up, none has failed, and some have yet to end.
    pub(super) fn have_only_to_end(&self) -> bool {
        let all = || self.seen.values();
        self.all_ready() && !all().any(Rank::has_failed) && !all().all(Rank::has_ended)
    }

    /// Whether the launcher has got as far as every rank's node.
    pub(super) fn all_placed(&self) -> bool {
        self.seen.len() >= self.asked.unwrap_or(1) as usize
    }

    pub(super) fn all_ready(&self) -> bool {
        self.all_placed()
            && self
                .seen
                .values()
                .all(|rank| rank.state == RankState::Ready)
    }

    /// The ranks that came equally far. Those never seen are a group of their own, without hosts.
    pub(super) fn groups(&self) -> Vec<RankGroup> {
        if self.unwatched.is_some() {
            return Vec::new();
        }
        let mut groups: BTreeMap<_, (Vec<u32>, BTreeSet<&str>)> = BTreeMap::new();
        for (&number, rank) in &self.seen {
            let (numbers, hosts) = groups
                .entry((
                    rank.state,
                    rank.world_size,
                    rank.exit_code,
                    rank.waiting_in.clone(),
                    true,
                ))
                .or_default();
            numbers.push(number);
            hosts.insert(&rank.host);
        }
        for number in (0..self.asked.unwrap_or(0).min(MOST_RANKS))
            .filter(|number| !self.seen.contains_key(number))
        {
            groups
                .entry((RankState::NotStarted, None, None, None, false))
                .or_default()
                .0
                .push(number);
        }
        let groups = groups.into_iter().map(
            |((state, world_size, exit_code, waiting_in, _), (numbers, hosts))| RankGroup {
                state,
                count: numbers.len(),
                ranks: ranges::fold_numbers(numbers),
                hosts: ranges::fold_hosts(hosts),
                world_size,
                exit_code,
                waiting_in,
            },
        );
        groups.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_ranks_by_how_far_they_came() {
        let mut ranks = Ranks::new(None, None);
        for rank in [0, 1, 3] {
            let event = |kind| Event {
                launch: 0,
                rank: Some(rank),
                pid: 9,
                host: format!("n{rank}"),
                kind,
            };
            ranks.note(event(Kind::Start(Some(5))));
            ranks.note(event(if rank == 3 {
                Kind::Exit(0)
            } else {
                Kind::Reached(RankState::InInit, None, None)
            }));
        }
        ranks.note(Event {
            launch: 0,
            rank: Some(4),
            pid: 9,
            host: "n4".into(),
            kind: Kind::Placed(None),
        });
        let groups: Vec<_> = ranks
            .groups()
            .iter()
            .map(|group| {
                format!(
                    "{} {} {} {:?}",
                    group.state, group.ranks, group.hosts, group.exit_code
                )
            })
            .collect();
        assert_eq!(
            groups,
            [
                "not-started 2  None",
                "not-started 4 n4 None",
                "started 3 n3 Some(0)",
                "in-init 0-1 n[0-1] None"
            ]
        );
        assert!(ranks.went_wrong());
    }
}
