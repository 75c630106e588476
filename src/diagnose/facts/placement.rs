//! Where ranks are to go: CPUs, binding and the order of hosts.

use super::{Definition, Fact, Find, Job, SETTING, Scope, require};
use crate::case::LauncherOption;
use crate::case::ranges::{expand_numbers, fold_numbers, same_host};
use crate::launcher;

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "cpus-not-allowed",
        about: "An option or a setting binds to CPUs that the job may not use.",
        fields: &[SETTING, &["option", "label", "absent", "allowed"]],
        scope: Scope::Ranks,
        find: Find::One(cpus_not_allowed),
    },
    Definition {
        name: "binding-asked",
        about: "Options ask for a mapping or a binding, within the CPUs that the job may use.",
        fields: &[&["option", "last", "label", "ranks", "cores", "allowed"]],
        scope: Scope::Ranks,
        find: Find::One(binding),
    },
    Definition {
        name: "host-order-lost",
        about: "Open MPI 3.0 to 4.1 will not keep the order of this command's hosts.",
        fields: &[&["option", "asked", "first", "actual", "version", "sequence"]],
        scope: Scope::Job,
        find: Find::One(host_order),
    },
];

/// The CPUs that a policy such as `user:2,3` names.
fn cpus_in_policy(policy: &str) -> Option<&str> {
    let markers = ["pe-list=", "PE-LIST=", "user:", "map_cpu:"];
    let rest = markers
        .iter()
        .find_map(|it| Some(policy.split_once(it)?.1))?;
    rest.split(':').next()
}

fn of_option(option: &LauncherOption) -> Fact {
    let fact = Fact::default().with("option", &option.name);
    fact.with("label", option.words().join(" "))
}

fn cpus_not_allowed(job: &Job) -> Option<Fact> {
    let allowed = expand_numbers(&job.node.system.allowed_cpus);
    require(!allowed.is_empty())?;
    let behaviour = &job.launcher().behaviour;
    let logical = behaviour.renumbers_cpus;
    let absent = |cpus: &str| {
        let mut cpus = expand_numbers(&cpus.replace('+', ","));
        let is_allowed =
            |cpu: &u32| allowed.contains(cpu) || (logical && (*cpu as usize) < allowed.len());
        cpus.retain(|cpu| !is_allowed(cpu));
        (!cpus.is_empty()).then(|| fold_numbers(cpus))
    };
    let by_option = job.launch?.options.iter().find_map(|option| {
        let value = option.values.first()?;
        let cpus = match option.key() {
            key if behaviour.cpu_lists.has(key) => value,
            key if behaviour.binding_options.has(key) => cpus_in_policy(value)?,
            _ => return None,
        };
        Some(of_option(option).with("absent", absent(cpus)?))
    });
    let fact = by_option.or_else(|| {
        job.settings().find_map(|setting| {
            let is_list = launcher::ALL
                .iter()
                .any(|it| it.behaviour.cpu_lists.has(&setting.name));
            let cpus = cpus_in_policy(&setting.value).or(is_list.then_some(&setting.value))?;
            let label = format!(
                "{}={} (set in {})",
                setting.name,
                setting.value,
                setting.origin()
            );
            let fact = Fact::of_setting(setting).with("label", label);
            Some(fact.with("absent", absent(cpus)?))
        })
    })?;
    let allowed = &job.node.system.allowed_cpus;
    let fact = fact.probed("system", format!("allowed CPUs: {allowed}"));
    Some(fact.with("allowed", allowed))
}

fn binding(job: &Job) -> Option<Fact> {
    require(cpus_not_allowed(job).is_none())?;
    let behaviour = &job.launcher().behaviour;
    let binds = |key| behaviour.cpu_lists.has(key) || behaviour.binding_options.has(key);
    let options: Vec<_> = job
        .launch?
        .options
        .iter()
        .filter(|it| binds(it.key()))
        .collect();
    let words: Vec<_> = options.iter().flat_map(|option| option.words()).collect();

    let allowed = &job.node.system.allowed_cpus;
    let fact = of_option(options.first()?)
        .with("label", words.join(" "))
        .with("last", &options.last()?.name)
        .with("ranks", job.ranks_per_node())
        .maybe("cores", job.node.topology.as_ref().map(|it| it.cores))
        .with("allowed", allowed);
    Some(fact.probed("system", format!("allowed CPUs: {allowed}")))
}

fn host_order(job: &Job) -> Option<Fact> {
    let launch = job.launch?;
    let version = job.launcher_mpi()?.version.as_deref()?;
    let option = (job.launcher().behaviour.reordered_hosts)(launch, job.node, version)?;
    let is_here = |host: &&String| *host == "localhost" || same_host(host, &job.node.host);
    let first = launch.hosts.first()?;
    // The launcher's own node always comes first; in an allocation the others follow in its order.
    let allocated = job.node.system.scheduler.is_some() && !launch.hosts.is_sorted();
    let here = launch.hosts.iter().find(is_here);
    let actual = match here {
        Some(here) if !is_here(&first) => here,
        None if allocated => launch.hosts.iter().min().filter(|it| *it != first)?,
        _ => return None,
    };
    let fact = Fact::default()
        .with("option", &option.name)
        .with("asked", option.values.concat())
        .with("sequence", one_host_a_rank(&option.values.concat()))
        .with("first", first)
        .with("actual", actual)
        .with("version", version);
    Some(fact.probed("job", format!("the launcher runs on {}", job.node.host)))
}

/// `a,a,b` for `a:2,b`, as the sequential mapper wants it. Empty if that would be too long to paste.
fn one_host_a_rank(hosts: &str) -> String {
    const MOST: usize = 256;
    let entries = hosts.split(',').flat_map(|entry| {
        let (host, slots) = entry.split_once(':').unwrap_or((entry, "1"));
        std::iter::repeat_n(host, slots.parse().unwrap_or(1))
    });
    let entries: Vec<_> = entries.take(MOST + 1).collect();
    if entries.len() > MOST {
        String::new()
    } else {
        entries.join(",")
    }
}
