//! Open MPI's folders and components, read from its files. ompi_info would take a quarter second.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::elf::Elf;
use super::search;
use crate::probe::files;
use crate::probe::job::Job;

/// The folders that libopen-pal was built with, in the order of `opal_install_dirs_t`.
const FOLDERS: [&str; 17] = [
    "prefix",
    "exec_prefix",
    "bindir",
    "sbindir",
    "libexecdir",
    "datarootdir",
    "datadir",
    "sysconfdir",
    "sharedstatedir",
    "localstatedir",
    "libdir",
    "includedir",
    "infodir",
    "mandir",
    "pkgdatadir",
    "pkglibdir",
    "pkgincludedir",
];

/// Plugins that bring in a library which the probes try.
const LOADING_PLUGINS: [&str; 7] = [
    "pml_ucx",
    "btl_uct",
    "mtl_ofi",
    "btl_ofi",
    "btl_openib",
    "pmix_ext",
    "pmix_s",
];

/// Where one Open MPI keeps its files.
#[derive(Clone, Debug, Default)]
pub(in crate::probe) struct Layout {
    /// The folder of its parameter files.
    pub(in crate::probe) configuration: PathBuf,
    pub(super) moved_from: Option<String>,
    /// The plugins' files, each with its `framework_component`.
    pub(super) plugins: Vec<(String, PathBuf)>,
    pub(super) components: BTreeSet<String>,
}

impl Layout {
    /// Reads the layout of the installation that `libmpi`, a real path, belongs to.
    pub(super) fn read(job: &Job, elf: &Elf, libmpi: &Path) -> Self {
        let prefix = search::prefix_of(libmpi);
        let mut siblings = elf.needed();
        siblings.retain(|name| name.starts_with("libopen-"));
        let open = |name| Elf::open(libmpi.with_file_name(name));
        let siblings: Vec<_> = siblings.iter().filter_map(open).collect();
        let layers = || siblings.iter().chain([elf]);
        let built =
            layers().find_map(|elf| elf.trailing_strings("mca_installdirs_config_component", 17));
        let built = built
            .filter(|built| built.first().is_some_and(|prefix| prefix.starts_with('/')))
            .unwrap_or_default();
        let as_built = |name| expand(&built, name, &|_| None, 0);
        let moved = as_built("pkgdatadir").is_some_and(|data| !data.exists())
            && as_built("prefix").is_some_and(|built| files::real(built) != prefix);
        let chosen = |name: &str| match job.variable(&format!("OPAL_{}", name.to_uppercase())) {
            Some(folder) => Some(folder.into()),
            None => (moved && name == "prefix").then(|| files::text(&prefix)),
        };
        let in_force = |name| expand(&built, name, &chosen, 0);
        let standard = in_force("pkglibdir").unwrap_or_else(|| libmpi.with_file_name("openmpi"));
        let own = job.variable("HOME").map(Path::new);
        let mut folders = job.folders("OMPI_MCA_mca_base_component_path");
        if folders.is_empty() {
            folders.push(standard);
            folders.extend(own.map(|home| home.join(".openmpi/components")));
        }
        let entries = folders.iter().flat_map(files::paths);
        let plugins: Vec<_> = entries.filter_map(plugin).collect();
        let compiled_in = layers().flat_map(|elf| elf.symbols().names(true));
        let compiled_in =
            compiled_in.filter_map(|name| name.strip_prefix("mca_")?.strip_suffix("_component"));
        let components = compiled_in.chain(plugins.iter().map(|(name, _)| name.as_str()));
        let components = components.filter(|name| !name.split('_').any(|word| word == "base"));
        Self {
            configuration: in_force("sysconfdir").unwrap_or_else(|| prefix.join("etc")),
            moved_from: as_built("prefix").filter(|_| moved).map(files::text),
            components: components
                .filter(|name| name.contains('_'))
                .map(|name| name.replacen('_', ":", 1))
                .collect(),
            plugins,
        }
    }

    /// The plugins through which UCX, libfabric, verbs and PMIx are loaded.
    pub(super) fn loading_plugins(&self) -> impl Iterator<Item = &PathBuf> {
        let plugins = self.plugins.iter();
        plugins
            .filter(|(name, _)| LOADING_PLUGINS.iter().any(|start| name.starts_with(start)))
            .map(|(_, path)| path)
    }

    /// The plugin that holds a copy of PMIx, up to Open MPI 4.
    pub(super) fn bundled_pmix(&self) -> Option<&PathBuf> {
        let mut plugins = self.plugins.iter();
        Some(&plugins.find(|(name, _)| name.starts_with("pmix_pmix"))?.1)
    }

    /// Every version speaks PMIx. Up to 4, two optional components speak Slurm's older protocols.
    pub(super) fn protocols(&self) -> Vec<String> {
        let older = [("pmix:s1", "pmi1"), ("pmix:s2", "pmi2")].into_iter();
        let older = older
            .filter(|(component, _)| self.components.contains(*component))
            .map(|(_, protocol)| protocol);
        older.chain(["pmix"]).map(String::from).collect()
    }
}

fn plugin(path: PathBuf) -> Option<(String, PathBuf)> {
    let file = files::base_name(&path);
    Some((file.strip_prefix("mca_")?.strip_suffix(".so")?.into(), path))
}

/// One folder, with the `${name}` that it starts with filled in.
fn expand(
    built: &[String],
    name: &str,
    chosen: &dyn Fn(&str) -> Option<String>,
    depth: u8,
) -> Option<PathBuf> {
    let index = FOLDERS.iter().position(|it| *it == name && depth < 8)?;
    let value = chosen(name).or_else(|| built.get(index).cloned())?;
    let Some((inner, rest)) = value.strip_prefix("${").and_then(|it| it.split_once('}')) else {
        return Some(value.into());
    };
    Some(expand(built, inner, chosen, depth + 1)?.join(rest.trim_start_matches('/')))
}

/// The configure line, which only ompi_info holds.
pub(super) fn configure_line(prefix: &Path) -> Option<String> {
    let tool = Elf::open(prefix.join("bin/ompi_info"))?;
    tool.strings()
        .map(str::trim)
        .filter(|text| text.starts_with('\'') && text.contains("'--"))
        .max_by_key(|text| text.len())
        .map(Into::into)
}
