//! The job's software and settings: versions, builds, libraries and where each came from.

use super::machine::shown_node;
use super::words::{labelled, optional};
use super::{Block, Rows, Section, words};
use crate::case::{Case, Executable, FoundBy, Library, MpiInstall, Node, Package, Setting, Slurm};
use crate::report::Report;

/// Of Open MPI's hundred or so components, those of these kinds decide how a job starts.
const FRAMEWORKS: &[&str] = &[
    "pml:",
    "btl:",
    "mtl:",
    "pmix:",
    "plm:",
    "hwloc:",
    "accelerator:",
];

pub(crate) fn software(report: &Report) -> Section {
    let mut rows = Rows::default();
    rows.list("versions", words::stack(&report.diagnosis.stack));
    let title = format!("Software{}", words::whose(&report.case));
    let Some(node) = shown_node(&report.case) else {
        return Section::of_rows(title, rows);
    };
    if let Some(mpi) = node.mpi() {
        add_mpi(&mut rows, mpi);
    }
    add_launcher(&mut rows, node);
    if let Some(ucx) = &node.ucx {
        let revision = labelled("revision ", &ucx.revision);
        rows.list("UCX", [optional(&ucx.version), revision]);
        rows.quote("configured", &ucx.configure);
    }
    let mut libraries = Vec::new();
    if let Some(program) = &node.program {
        add_problems(&mut rows, program);
        let lacking = program.plugin_missing.iter().map(|library| &library.name);
        rows.list("plugins lack", lacking);
        rows.quote("plugin error", &program.plugin_errors);
        libraries.extend(program.libraries.iter().map(library_row));
    }
    let head = &["library", "version", "found by", "path and origin"];
    let table = Block::Table(head, libraries);
    Section::new(title, vec![Block::Rows(rows), table])
}

fn add_mpi(rows: &mut Rows, mpi: &MpiInstall) {
    rows.quote("MPI", [install(mpi)]);
    rows.quote("built for", &mpi.moved_from);
    rows.quote("package", mpi.package.as_ref().map(package));
    rows.quote("compiler", &mpi.compiler);
    rows.quote("device", &mpi.device);
    rows.list("speaks", &mpi.protocols);
    let mut components = mpi.components.clone();
    components.retain(|name| FRAMEWORKS.iter().any(|kind| name.starts_with(kind)));
    rows.say("components", components.join(" "));
    rows.quote("configured", &mpi.configure);
}

/// The launcher and Slurm, as one node has them.
pub(super) fn add_launcher(rows: &mut Rows, node: &Node) {
    if let Some(launcher) = &node.launcher {
        let owner = labelled("of ", &launcher.mpi.as_ref().map(install));
        rows.quote("launcher", [words::list([&launcher.path, &owner])]);
        add_problems(rows, launcher);
    }
    rows.prose("Slurm", node.slurm.as_ref().map(slurm));
}

fn add_problems(rows: &mut Rows, file: &Executable) {
    let missing = file.missing.iter().map(|library| {
        let elsewhere = labelled("; there is one in ", &library.found_in.first());
        format!("{} is not found{elsewhere}", library.name)
    });
    let problems = file.problem.iter().chain(&file.loader_errors).cloned();
    let place = |problem| format!("{}: {problem}", file.path);
    rows.quote("problem", problems.chain(missing).map(place));
}

/// Such as `Open MPI 4.1.4 in /usr`.
pub(super) fn install(mpi: &MpiInstall) -> String {
    let version = mpi.version.as_deref().unwrap_or("of unknown version");
    let place = labelled(" in ", &mpi.prefix);
    format!("{} {version}{place}", mpi.family.title())
}

pub(crate) fn package(package: &Package) -> String {
    let Package { manager, name, .. } = package;
    format!("{manager} {name}") + &labelled(" ", &package.version) + &labelled(" ", &package.build)
}

fn slurm(slurm: &Slurm) -> String {
    let offered = Some(slurm.mpi_types.join(" ")).filter(|types| !types.is_empty());
    let parts = [
        ("", &slurm.version),
        ("--mpi offers ", &offered),
        ("default ", &slurm.mpi_default),
        ("PMIx ", &slurm.pmix_version),
        ("hwloc ", &slurm.hwloc_version),
        ("propagates limits: ", &slurm.propagates),
    ];
    words::list(parts.map(|(label, value)| labelled(label, value)))
}

fn library_row(library: &Library) -> Vec<String> {
    let origin = [
        library.real_path.clone(),
        optional(&library.package.as_ref().map(package)),
        labelled("hides ", &library.shadows),
    ];
    let found_by = match library.found_by {
        FoundBy::Bundled => "bundled in",
        other => other.name(),
    };
    vec![
        library.name.clone(),
        library.version.clone().unwrap_or_default(),
        found_by.into(),
        words::list(origin),
    ]
}

pub(super) fn settings(case: &Case) -> Section {
    let title = format!("Settings{}", words::whose(case));
    let Some(node) = shown_node(case) else {
        return Section::new(title, Vec::new());
    };
    let settings = match node.settings.is_empty() {
        true => Block::Note("No setting of MPI or the layers below it is made.".into()),
        false => Block::Table(
            &["setting", "set in"],
            node.settings.iter().map(setting_row).collect(),
        ),
    };
    let mut rows = Rows::default();
    let is_setting = |name: &str| node.settings.iter().any(|setting| setting.name == name);
    let mut others = Vec::from_iter(node.environment.iter().filter(|it| !is_setting(it.0)));
    // Maintainers ask for the search paths, so those must survive a cut.
    others.sort_by_key(|(name, _)| !(name.ends_with("PATH") || name.starts_with("LD_")));
    let others = others.iter().map(|(name, value)| format!("{name}={value}"));
    rows.quote("environment", others);
    Section::new(title, vec![settings, Block::Rows(rows)])
}

pub(crate) fn setting_row(setting: &Setting) -> Vec<String> {
    let mut notes = vec![setting.origin()];
    notes.extend(setting.overridden.then(|| "overridden".into()));
    if let Some(name) = &setting.did_you_mean {
        notes.push(format!("unknown: did you mean {name}?"));
    }
    let assignment = format!("{}={}", setting.name, setting.value);
    vec![assignment, words::list(notes)]
}
