//! Where a launch's ranks run, and who starts them there.

use std::io::ErrorKind;
use std::path::Path;

use super::directives::{Directive, Origin};
use super::options::{Names, Role};
use super::prefix::{self, Effect};
use super::{Plan, lookup, parse};
use crate::case::{LauncherFamily, ranges};
use crate::launcher::Start;
use crate::scheduler::{self, Scheduler};

/// Where a launch's ranks run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Placement {
    /// All on this node, below this process.
    Here,
    /// On these nodes, or some of them. This node may be among them.
    Nodes(Vec<String>),
    /// A scheduler will choose, or we cannot tell.
    Unknown,
}

const HOST_ROLES: &[Role] = &[
    Role::Hosts,
    Role::HostFile,
    Role::DefaultHostFile,
    Role::UnknownHosts,
];

impl Plan {
    pub(crate) fn placement(&self) -> Placement {
        let invocation = &self.invocation;
        let start = self.launcher().start;
        // A launcher that is not found starts nothing elsewhere.
        let missing =
            invocation.family == LauncherFamily::Other && invocation.launcher_path.is_none();
        if missing
            || (invocation.family == LauncherFamily::Singleton
                && parse::sections(invocation).is_ok())
        {
            return Placement::Here;
        }
        let Some(hosts) = self
            .known_hosts()
            .filter(|_| !self.asks_scheduler() && self.not_understood().is_none())
        else {
            return Placement::Unknown;
        };
        let own = nix::unistd::gethostname().unwrap_or_default();
        let local = |host: &String| {
            host == "localhost"
                || host
                    .parse::<std::net::IpAddr>()
                    .is_ok_and(|address| address.is_loopback())
                || ranges::same_host(host, &own.to_string_lossy())
        };
        let below_us = match start {
            Start::DaemonsElsewhere => true,
            Start::DaemonsEverywhere => !self.daemons_start_through_scheduler(),
            Start::Scheduler(_) | Start::Service => false,
        };
        let unnamed_allocation =
            scheduler::allocation(&self.environment).is_some_and(|hosts| hosts.is_empty());
        match hosts.iter().all(local) {
            true if unnamed_allocation => Placement::Unknown,
            true if below_us => Placement::Here,
            _ if hosts.is_empty() => Placement::Unknown,
            _ => Placement::Nodes(hosts),
        }
    }

    /// Whether any rank may run elsewhere than below this process.
    pub(crate) fn is_remote(&self) -> bool {
        self.placement() != Placement::Here
    }

    /// The hosts that the launch or the allocation around it names, each once.
    pub(crate) fn hosts(&self) -> Vec<String> {
        self.known_hosts()
            .unwrap_or_else(|| distinct(self.invocation.hosts.clone()))
    }

    /// `None` if ranks may also run on hosts that we cannot name.
    fn known_hosts(&self) -> Option<Vec<String>> {
        let directives = self.directives_for(HOST_ROLES);
        let (typed, defaults): (Vec<_>, Vec<_>) = directives.iter().partition(|it| is_typed(it));
        let read = |directives: Vec<&Directive>| {
            let lists: Option<Vec<_>> =
                directives.into_iter().map(|it| self.hosts_of(it)).collect();
            lists.map(|lists| lists.concat())
        };
        let mut hosts = read(typed)?;
        // The hosts of one part need not bind the others.
        if hosts.is_empty() || parse::parts(&self.invocation).len() > 1 {
            hosts.extend(read(defaults)?);
            if !self.directives_for(&[Role::Job]).is_empty() {
                return None;
            }
            hosts.extend(scheduler::allocation(&self.environment).unwrap_or_default());
        }
        Some(distinct(hosts))
    }

    /// The hosts that options on the command line name.
    pub(super) fn typed_hosts(&self) -> Vec<String> {
        let directives = self.directives_for(HOST_ROLES);
        let typed = directives.iter().filter(|it| is_typed(it));
        typed.filter_map(|it| self.hosts_of(it)).flatten().collect()
    }

    fn hosts_of(&self, directive: &Directive) -> Option<Vec<String>> {
        let hosts = match directive.role {
            Role::Hosts => ranges::expand_hosts(&directive.value)
                .iter()
                .map(|host| without_slots(host))
                .collect(),
            Role::UnknownHosts => return None,
            _ => hosts_in_file(&Path::new(&self.folder).join(&directive.value))?,
        };
        // `+n2` counts within an allocation, and `!^` excludes.
        (!hosts.iter().any(|host| host.starts_with(['+', '!', '^']))).then_some(hosts)
    }

    /// The scheduler that this launch asks for nodes, starts its ranks with, or runs under.
    pub(crate) fn scheduler(&self) -> Option<&'static Scheduler> {
        let own = match self.launcher().start {
            Start::Scheduler(scheduler) => Some(scheduler),
            Start::DaemonsElsewhere | Start::DaemonsEverywhere | Start::Service => None,
        };
        own.or(self.allocating_scheduler())
            .or(scheduler::job(&self.environment).map(|(scheduler, _)| scheduler))
    }

    /// The scheduler that a prefix asks for nodes.
    fn allocating_scheduler(&self) -> Option<&'static Scheduler> {
        let prefixes = prefix::leading(&self.invocation.prefix).ok()?;
        let used = prefixes
            .iter()
            .find(|used| used.prefix.effect == Effect::Allocates)?;
        let owns = |scheduler: &&Scheduler| {
            scheduler
                .allocator
                .as_ref()
                .is_some_and(|it| it.command == used.prefix.command)
        };
        scheduler::ALL.iter().copied().find(owns)
    }

    /// The id of the job that this launch joins.
    pub(crate) fn job_id(&self) -> Option<String> {
        if self.allocating_scheduler().is_some() {
            return None;
        }
        let named = self.directives_for(&[Role::Job]).pop().map(|job| job.value);
        named.or_else(|| (self.scheduler()?.job_id)(&self.environment).cloned())
    }

    /// Whether the launch makes a new request to a scheduler.
    pub(crate) fn asks_scheduler(&self) -> bool {
        self.allocating_scheduler().is_some()
            || (matches!(self.launcher().start, Start::Scheduler(_)) && self.job_id().is_none())
    }

    /// Whether a scheduler starts the ranks or their daemons, so that a queue or a prolog may delay them.
    pub(crate) fn starts_through_scheduler(&self) -> bool {
        self.asks_scheduler()
            || match self.launcher().start {
                Start::Scheduler(_) | Start::Service => true,
                Start::DaemonsElsewhere | Start::DaemonsEverywhere => {
                    self.daemons_start_through_scheduler() && self.is_remote()
                }
            }
    }

    fn daemons_start_through_scheduler(&self) -> bool {
        let own_way = self
            .agent()
            .is_some_and(|agent| Names("ssh rsh fork").has(&agent));
        !own_way && scheduler::allocation(&self.environment).is_some()
    }

    fn agent(&self) -> Option<String> {
        self.directives_for(&[Role::Agent])
            .pop()
            .map(|agent| agent.value)
    }

    /// Whether the launcher logs in to nodes itself, and not through a scheduler or another agent.
    pub(crate) fn uses_ssh(&self) -> bool {
        !self.starts_through_scheduler()
            && self.agent().is_none_or(|agent| agent == "ssh")
            && lookup::resolve("ssh", &self.environment, Path::new(&self.folder)).is_some()
    }

    /// Whether it logs in with `ssh` as found on the PATH, and with no arguments of the user's.
    pub(crate) fn uses_plain_ssh(&self) -> bool {
        let (options, assigned) = (self.typed_options(), self.typed_assignments());
        let is_given = |name: &str| {
            options.iter().any(|option| option.key() == name)
                || assigned.contains_key(name)
                || self.environment.contains_key(name)
        };
        self.uses_ssh()
            && !self
                .launcher()
                .behaviour
                .login_commands
                .iter()
                .any(is_given)
    }

    /// Whether the launch runs inside a job step, where a further step may wait for ever.
    pub(crate) fn in_step(&self) -> bool {
        self.scheduler()
            .is_some_and(|scheduler| (scheduler.in_step)(&self.environment))
    }

    /// Whether the launch says nothing when it waits in a queue.
    pub(crate) fn waits_in_silence(&self) -> bool {
        let prefixes = prefix::leading(&self.invocation.prefix).unwrap_or_default();
        let quiet = |used: &prefix::Used| {
            used.options
                .iter()
                .any(|it| used.prefix.syntax.role(it) == Some(Role::Quiet))
        };
        prefixes.iter().any(quiet) || !self.directives_for(&[Role::Quiet]).is_empty()
    }
}

fn is_typed(directive: &Directive) -> bool {
    matches!(directive.origin, Origin::Option(_)) && directive.role != Role::DefaultHostFile
}

fn distinct(mut hosts: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    hosts.retain(|host| seen.insert(host.clone()));
    hosts
}

fn without_slots(host: &str) -> String {
    let is_address = host.parse::<std::net::Ipv6Addr>().is_ok();
    host.split(|c| c == ':' && !is_address)
        .next()
        .unwrap_or(host)
        .into()
}

/// The hosts in a host file or a rank file. `None` if only the launcher may read it, as with a pipe.
pub(crate) fn hosts_in_file(file: &Path) -> Option<Vec<String>> {
    let text = match lookup::read_text(file) {
        Ok(text) => text,
        // The launcher gets no host from it either.
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        Err(_) => return None,
    };
    let host = |line| {
        let mut words = str::split(line, '#').next()?.split_whitespace();
        match words.next()? {
            "rank" => words.next()?.split('=').nth(1),
            host => Some(host),
        }
    };
    let list = text.lines().filter_map(host).collect::<Vec<_>>().join(",");
    Some(
        ranges::expand_hosts(&list)
            .iter()
            .map(|host| without_slots(host))
            .collect(),
    )
}
