//! Resource limits.

use super::{Definition, Fact, Find, Job, Scope, require};
use crate::case::{Resource, size};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "limit-finite",
        about: "A soft limit is not unlimited. `amount` is its value as a number, and `tasks` \
                counts the user's processes and threads.",
        fields: &[LIMIT],
        scope: Scope::AllNodes,
        find: Find::Each(|job| RESOURCES.iter().filter_map(|it| finite(job, *it)).collect()),
    },
    Definition {
        name: "memlock-low",
        about: "A node with a working RDMA port lets the job lock less than 256 MiB.",
        fields: &[LIMIT],
        scope: Scope::Ranks,
        find: Find::One(memlock_low),
    },
];

const LIMIT: &[&str] = &[
    "name",
    "resource",
    "what",
    "flag",
    "soft",
    "hard",
    "amount",
    "ranks",
    "tasks",
    "root",
    "rdma",
    "raisable",
    "propagated",
];
const RESOURCES: &[Resource] = &[
    Resource::Memlock,
    Resource::Nofile,
    Resource::Fsize,
    Resource::Nproc,
    Resource::AddressSpace,
    Resource::Data,
    Resource::Stack,
];

fn memlock_low(job: &Job) -> Option<Fact> {
    let soft = job.node.limits.get(&Resource::Memlock)?.soft?;
    // Root may lock memory beyond the limit.
    require(job.has_rdma() && job.node.system.uid != 0 && soft < 256 << 20)?;
    finite(job, Resource::Memlock)
}

fn finite(job: &Job, resource: Resource) -> Option<Fact> {
    let limit = job.node.limits.get(&resource)?;
    let soft = limit.soft?;
    let (flag, unit) = resource.ulimit();
    let amount = |value: u64| {
        if unit == 1 {
            value.to_string()
        } else {
            size(value)
        }
    };
    let hard = limit.hard.map_or("unlimited".into(), amount);
    let submitted = job.launch_node.and_then(|node| node.limits.get(&resource));
    let raisable = limit.hard.is_none_or(|hard| hard > soft);
    let propagated = job.launcher().behaviour.propagates_limits
        && raisable
        && submitted.is_some_and(|there| there.soft == Some(soft));
    let what = match resource {
        Resource::Memlock => "locked memory",
        Resource::Nofile => "open files",
        Resource::Nproc => "processes and threads",
        Resource::AddressSpace => "address space",
        Resource::Stack => "stack size",
        Resource::Data => "data size",
        Resource::Fsize => "file size",
    };
    let seen = format!("{what}: soft {}, hard {hard}", amount(soft));
    let fact = Fact::default()
        .with("name", resource)
        .with("resource", resource)
        .with("what", what)
        .with("flag", flag)
        .with("soft", amount(soft))
        .with("hard", hard)
        .with("amount", soft)
        .with("tasks", job.node.system.user_tasks.unwrap_or(0))
        .flag("root", job.node.system.uid == 0)
        .flag("rdma", job.has_rdma())
        .with("ranks", job.ranks_per_node())
        .flag("raisable", raisable)
        .flag("propagated", propagated);
    Some(fact.probed("limits", seen))
}
