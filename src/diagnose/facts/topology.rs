//! hwloc: topology files that it cannot read, and components that do not finish.

use super::builds::{REBUILD, rebuild};
use super::{Definition, Fact, Find, Job, Scope, require};
use crate::case::{Component, FoundBy, Library, MpiFamily, version_in};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "topology-xml-rejected",
        about: "The job's hwloc cannot read the XML that a setting hands it.",
        fields: &[
            REBUILD,
            &["name", "path", "error", "object"],
            &["reader", "bundled", "too_new", "entry"],
        ],
        scope: Scope::AllNodes,
        find: Find::One(unreadable_xml),
    },
    Definition {
        name: "hwloc-component-stuck",
        about: "One hwloc component does not finish, in the probe or in the job's stacks. \
                `elsewhere`: the job's stacks are outside hwloc.",
        fields: &[&["component", "components", "elsewhere"]],
        scope: Scope::AllNodes,
        find: Find::One(broken_component),
    },
    Definition {
        name: "slurm-hwloc-newer",
        about: "Slurm's hwloc writes XML that this Open MPI's hwloc cannot read. `xml_given`: a \
                setting names other XML.",
        fields: &[
            REBUILD,
            &["writer", "reader", "bundled", "dies"],
            &["own_launcher", "xml_given"],
        ],
        scope: Scope::Ranks,
        find: Find::One(newer_in_slurm),
    },
];

fn hwloc<'a>(job: &Job<'a>) -> Option<&'a Library> {
    let mut executables = job.node.program.iter().chain(&job.node.launcher);
    executables.find_map(|executable| executable.library(Component::Hwloc))
}

/// How to build the job's MPI against the system's hwloc.
fn rebuild_with_hwloc(job: &Job) -> Fact {
    match job.node.mpi().or(job.launcher_mpi()) {
        Some(mpi) if mpi.family == MpiFamily::OpenMpi => rebuild(
            mpi,
            "--with-hwloc=external",
            "~internal-hwloc ^hwloc@2.1:",
            &["--with-hwloc"],
        ),
        _ => Fact::default(),
    }
}

fn unreadable_xml(job: &Job) -> Option<Fact> {
    let xml = job.node.topology_xml.as_ref()?;
    let error = xml.error.as_ref()?;
    let supplied = hwloc(job).filter(|it| it.found_by == FoundBy::LibraryPath);
    let supplied = supplied.filter(|library| library.shadows.is_some());
    let folder = supplied.and_then(|library| Some(library.path.rsplit_once('/')?.0));
    let too_new = xml.rejected_object.is_some()
        || version_in(xml.reader_version.as_deref(), "<2")
            && version_in(xml.format_version.as_deref(), ">=2");
    let fact = rebuild_with_hwloc(job)
        .with("name", &xml.setting)
        .with("path", &xml.path)
        .with("error", error)
        .maybe("object", xml.rejected_object.as_ref())
        .maybe("reader", xml.reader_version.as_ref())
        .flag("bundled", xml.reader_bundled)
        .flag("too_new", too_new)
        .maybe("entry", folder.filter(|_| too_new));
    Some(fact.probed("topology", format!("{}: {error}", xml.path)))
}

fn broken_component(job: &Job) -> Option<Fact> {
    let topology = job.node.topology.as_ref();
    let probed = topology.and_then(|topology| topology.broken_component.as_deref());
    let stacks = job.run.into_iter().flat_map(|run| &run.stacks);
    let frames: Vec<_> = stacks.flat_map(|stack| &stack.frames).collect();
    let in_stack = frames.iter().find_map(|frame| {
        let plugin = frame.split_once("hwloc_")?.1.split_once(".so")?.0;
        plugin.chars().all(char::is_alphanumeric).then_some(plugin)
    });
    let component = probed.or(in_stack)?;
    let elsewhere = !frames.is_empty() && !frames.iter().any(|frame| frame.contains("hwloc"));
    let components = match job.variable("HWLOC_COMPONENTS") {
        Some(already) if !already.is_empty() => format!("-{component},{already}"),
        _ => format!("-{component}"),
    };
    let seen = match probed {
        Some(_) => format!("discovery finishes only without the {component} component"),
        None => format!("the job waits in hwloc_{component}.so"),
    };
    let fact = Fact::default()
        .with("component", component)
        .with("components", components)
        .flag("elsewhere", elsewhere);
    Some(fact.probed("topology", seen))
}

fn newer_in_slurm(job: &Job) -> Option<Fact> {
    let mpi = job.node.mpi()?;
    // From 4.1.2 Open MPI falls back to its own discovery, and from 25.11 Slurm sends no XML.
    require(mpi.family == MpiFamily::OpenMpi && version_in(mpi.version.as_deref(), "<4.1.2"))?;
    let slurm = job.node.slurm.as_ref()?;
    require(!version_in(slurm.version.as_deref(), ">=25.11"))?;
    let library = hwloc(job)?;
    let (writer, reader) = (slurm.hwloc_version.as_deref(), library.version.as_deref());
    let new_format = version_in(writer, ">=2") && version_in(reader, "<2");
    require(new_format || version_in(writer, ">=2.1") && version_in(reader, "<2.0.4"))?;
    let topology = job.node.topology.as_ref();
    let seen = format!("Slurm has hwloc {}, and Open MPI {}", writer?, reader?);
    let fact = rebuild_with_hwloc(job)
        .maybe("writer", writer)
        .maybe("reader", reader)
        .flag("bundled", library.found_by == FoundBy::Bundled)
        .flag("xml_given", job.node.topology_xml.is_some())
        .flag("dies", topology.is_some_and(|it| it.dies > it.packages))
        .maybe("own_launcher", mpi.launcher.as_ref());
    Some(fact.probed("libraries", seen))
}
