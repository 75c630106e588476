//! Settings that limit an MCA framework of Open MPI, PRRTE or PMIx to some components.

use super::settings::{Choice, category_of, is_own, parameter};
use super::ucx::restricting_setting;
use super::{Definition, Fact, Find, Job, SETTING, Scope, list, require};
use crate::case::{Setting, version_in};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "components-chosen",
        about: "A setting limits a framework to some components. `kind` is the framework's \
                category. `absent` are those that are not installed.",
        fields: &[
            SETTING,
            &["kind", "framework", "absent", "present"],
            &["no_fabric", "ucx_unusable"],
        ],
        scope: Scope::AllNodes,
        find: Find::Each(chosen),
    },
    Definition {
        name: "btl-list-lacks",
        about: "Open MPI's btl list leaves some pair of ranks no path.",
        fields: &[SETTING, &["lacks", "widened", "rdma"]],
        scope: Scope::Ranks,
        find: Find::One(btl_lacks),
    },
];

fn chosen(job: &Job) -> Vec<Fact> {
    let settings = job.settings().filter_map(|setting| {
        let framework = parameter(&setting.name);
        require(is_own(setting) && framework != setting.name && !framework.contains('_'))?;
        let present = installed(job, setting);
        let mut choice = Choice::parse(&setting.value);
        choice.items.retain(|item| {
            let renamed = *item == "vader" && present.contains(&"sm");
            !(choice.negated || present.is_empty() || present.contains(item) || renamed)
        });
        let needs_fabric = ["pml", "mtl"].contains(&framework) && !choice.negated;
        let fact = Fact::of_setting(setting)
            .with("kind", category_of(&setting.name))
            .with("framework", framework)
            .with("absent", list(choice.items))
            .with("present", list(present))
            .flag("no_fabric", needs_fabric && job.node.rdma.is_empty());
        Some(fact.flag("ucx_unusable", restricting_setting(job).is_some()))
    });
    settings.collect()
}

/// The components of a setting's framework, where Open MPI's could be listed.
fn installed<'a>(job: &Job<'a>, setting: &Setting) -> Vec<&'a str> {
    let mpi = job.node.mpi();
    let mpi = mpi.filter(|_| setting.name.starts_with("OMPI_"));
    let all = mpi.iter().flat_map(|mpi| &mpi.components);
    all.filter_map(|component| component.split_once(':'))
        .filter(|(framework, _)| *framework == parameter(&setting.name))
        .map(|(_, component)| component)
        .collect()
}

fn btl_lacks(job: &Job) -> Option<Fact> {
    require(job.open_mpi())?;
    let setting = job.node.setting("OMPI_MCA_btl")?;
    let choice = Choice::parse(&setting.value);
    let local = if version_in(job.mpi_version(), ">=5") {
        "sm"
    } else {
        "vader"
    };
    let any = |names: &[&str]| names.iter().any(|name| choice.allows(name));
    let network =
        any(&["tcp"]) || job.has_rdma() && any(&["openib", "uct", "ofi", "usnic", "ugni"]);
    let shared = if choice.negated {
        choice.allows("vader") && choice.allows(local)
    } else {
        any(&["vader", local, "smcuda"])
    };
    let mut lacks = Vec::new();
    lacks.extend((!choice.allows("self")).then_some("self"));
    lacks.extend((!network && !shared && job.rank_count() > 1).then_some(local));
    lacks.extend((!network && job.node_count() > 1).then_some("tcp"));
    require(!lacks.is_empty())?;
    let widened = (!choice.negated).then(|| [&choice.items[..], &lacks].concat().join(","));
    let fact = Fact::of_setting(setting)
        .maybe("widened", widened)
        .flag("rdma", job.has_rdma());
    Some(fact.with("lacks", lacks.join(" and ")))
}
