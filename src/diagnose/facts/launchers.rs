//! How the launcher fits the program's MPI.

use super::inherited_variables::rank_variables;
use super::{Definition, Fact, Find, Job, Scope, list, require};
use crate::case::{MpiFamily, MpiInstall, Run, Version};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "launcher-of-other-mpi",
        about: "The launcher belongs to another MPI than the program loads. `unspoken`: they \
                share no protocol. `inherited`: rank-variables-set holds too.",
        fields: &[
            PROGRAM,
            &["started_by", "launcher_mpi", "library", "library_folder"],
            &["unspoken", "inherited"],
        ],
        scope: Scope::Job,
        find: Find::One(other_mpi),
    },
    Definition {
        name: "launcher-plugin",
        about: "The plugin through which the launcher serves the ranks. `unspoken`: their MPI does not \
                speak it. `has_better`: the one that it prefers is on offer.",
        fields: &[
            PROGRAM,
            &["asked", "origin", "speaks", "offered", "instead", "second"],
            &["unspoken", "has_better"],
        ],
        scope: Scope::Job,
        find: Find::One(plugin),
    },
];

const PROGRAM: &[&str] = &["program_mpi", "own_launcher", "singletons"];

/// The MPI of the ranks or, where they could not be probed, the one that the launcher's node loads.
fn program_mpi<'a>(job: &Job<'a>) -> Option<&'a MpiInstall> {
    let of_ranks = job.rank_node().and_then(|node| node.mpi());
    of_ranks.or(job.node.mpi())
}

fn of_program(job: &Job, mpi: &MpiInstall) -> Fact {
    Fact::default()
        .with("program_mpi", mpi.title())
        .maybe("own_launcher", mpi.launcher.as_ref())
        .flag("singletons", job.run.is_some_and(Run::singletons))
}

fn other_mpi(job: &Job) -> Option<Fact> {
    let launch = job.launch?;
    let (ours, theirs) = (program_mpi(job)?, job.launcher_mpi());
    let families = job.launcher().behaviour.mpi;
    let other_family = !families.contains(&ours.family);
    let major = |mpi: &MpiInstall| Some(Version::parse(mpi.version.as_ref()?)?.major());
    let other_install =
        theirs.is_some_and(|it| it.prefix != ours.prefix || major(it) != major(ours));
    require(other_family || other_install)?;
    let shares_pmix = job.by_open_mpi() && ours.protocols.iter().any(|it| it == "pmix");
    let launcher_mpi = match (theirs, families) {
        (_, []) => return None,
        (Some(mpi), _) => mpi.title(),
        (None, [only]) => only.title().into(),
        (None, [first, ..]) => format!("{} or a relative", first.title()),
    };
    let library = theirs.and_then(|mpi| mpi.library.as_deref());
    let folder = library.and_then(|path| Some(path.rsplit_once('/')?.0));
    let started_by = launch.launcher_path.as_ref().unwrap_or(&launch.launcher);
    let loaded = ours.library.as_deref().unwrap_or("its library");
    let seen = format!("the program loads {loaded}; {started_by} is {launcher_mpi}'s");
    let fact = of_program(job, ours)
        .with("started_by", started_by)
        .with("launcher_mpi", launcher_mpi)
        .maybe("library", ours.library.as_ref())
        .maybe("library_folder", folder.filter(|_| !other_family))
        .flag("unspoken", other_family && !shares_pmix)
        .flag("inherited", rank_variables(job).is_some());
    Some(fact.probed("libraries", seen))
}

fn plugin(job: &Job) -> Option<Fact> {
    let launch = job.launch?;
    let (option, variable) = job.launcher().behaviour.plugin?;
    let mpi = program_mpi(job)?;
    let slurm = job.node.slurm.as_ref();
    let (asked, origin) = if let Some(asked) = launch.value(&[option]) {
        (asked, format!("the argument --{option}"))
    } else if let Some(asked) = job.variable(variable) {
        (asked, variable.into())
    } else {
        let default = slurm.and_then(|slurm| slurm.mpi_default.as_deref());
        (default.unwrap_or("none"), "the site's MpiDefault".into())
    };
    let protocol = |plugin: &'_ str| plugin.split('_').next().unwrap_or(plugin).to_owned();
    // Slurm's pmi2 plugin serves PMI-1 as well.
    let speaks = |plugin: &str| {
        let is = |name: &str| mpi.protocols.iter().any(|it| it == name);
        is(&protocol(plugin)) || plugin == "pmi2" && is("pmi1")
    };
    let offered = slurm.map_or(&[][..], |slurm| &slurm.mpi_types);
    let preferred = match mpi.family {
        MpiFamily::OpenMpi => ["pmix", "pmi2"],
        MpiFamily::Cray => ["cray_shasta", "pmi2"],
        _ => ["pmi2", "pmix"],
    };
    let mut others = preferred.into_iter().filter(|plugin| {
        let available = offered.is_empty() || offered.iter().any(|it| it == plugin);
        available && protocol(asked) != *plugin && (speaks(plugin) || mpi.protocols.is_empty())
    });
    let instead = others.next();
    let seen = format!("{} --{option}=list: {}", launch.family, list(offered));
    let fact = of_program(job, mpi)
        .with("asked", asked)
        .with("origin", origin)
        .with("speaks", list(&mpi.protocols))
        .with("offered", list(offered))
        .maybe("instead", instead)
        .maybe("second", others.next())
        .flag("unspoken", !mpi.protocols.is_empty() && !speaks(asked))
        .flag("has_better", instead == preferred.first().copied());
    Some(fact.probed("slurm", seen))
}
