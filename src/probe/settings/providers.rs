//! Which module or environment gave a setting its value, or a search path an entry.

use std::path::{Path, PathBuf};

use crate::case::{Provider, Setting, SettingSource};
use crate::probe::files;
use crate::probe::job::Job;

const SEARCH_PATHS: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "LD_PRELOAD"];

/// The variable that holds an environment's folder, its kind, and the command that leaves it.
const ENVIRONMENTS: [(&str, &str, &str); 2] = [
    ("VIRTUAL_ENV", "Python environment", "deactivate"),
    ("CONDA_PREFIX", "conda environment", "conda deactivate"),
];

struct Module<'a> {
    name: &'a str,
    file: PathBuf,
    text: String,
}

pub(in crate::probe) fn providers(job: &Job, settings: &[Setting]) -> Vec<Provider> {
    let names = job.variable("LOADEDMODULES").unwrap_or_default().split(':');
    let module = |(name, file)| Module {
        name,
        text: files::read(&file).unwrap_or_default(),
        file,
    };
    let modules: Vec<_> = names.zip(job.folders("_LMFILES_")).map(module).collect();
    let entries = SEARCH_PATHS.into_iter().flat_map(|name| {
        let entries = crate::command::path_entries(name, job.variable(name).unwrap_or_default());
        entries.map(move |entry| (name, entry, None))
    });
    let values = settings
        .iter()
        .filter(|it| it.source == SettingSource::Variable && !SEARCH_PATHS.contains(&&*it.name))
        .map(|it| (&*it.name, &*it.value, it.exported_at(&it.value)));
    let provider = |(variable, value, place): (&str, &str, Option<&str>)| {
        let file = place.and_then(|place| Some(Path::new(place.rsplit_once(':')?.0)));
        let by_module = match file {
            Some(file) => modules.iter().find(|module| module.file == file),
            None => closest(&modules, variable, value),
        };
        let (title, undo) = by_module
            .map(|Module { name, .. }| {
                let undo = format!("module unload {}", crate::command::quote(name));
                (format!("the module {name}"), undo)
            })
            .or_else(|| {
                // A conda environment holds its activation scripts too.
                let path = file.unwrap_or(value.as_ref());
                ENVIRONMENTS.iter().find_map(|(name, kind, undo)| {
                    let folder = job.variable(name).filter(|it| path.starts_with(it))?;
                    Some((format!("the {kind} {folder}"), (*undo).into()))
                })
            })?;
        Some(Provider {
            title,
            undo,
            variable: variable.into(),
            value: value.into(),
        })
    };
    entries.chain(values).filter_map(provider).collect()
}

/// The module that changes this variable, and names this path or the nearest folder above it.
/// Modulefiles build most paths from a root that they name once.
fn closest<'m>(modules: &'m [Module], variable: &str, path: &str) -> Option<&'m Module<'m>> {
    let names = |module: &Module, word: &str| {
        let lines = module.text.lines().map(str::trim_start);
        let mut words = lines
            .filter(|line| !line.starts_with('#') && !line.starts_with("--"))
            .flat_map(|line| line.split(|c: char| c.is_whitespace() || "\"'(){},:".contains(c)));
        words.any(|own| own.trim_end_matches('/') == word)
    };
    let folders = Path::new(path).ancestors().take(3).filter_map(Path::to_str);
    let mut own_folders = folders
        .filter(|it| it.matches('/').count() > 1 && *it != "/usr/local" && *it != "/usr/bin");
    own_folders.find_map(|folder| {
        let mut latest_first = modules.iter().rev();
        latest_first.find(|module| names(module, variable) && names(module, folder))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_belongs_to_the_module_that_names_it_or_its_root() {
        let module = |name, text: &str| Module {
            name,
            file: PathBuf::new(),
            text: text.into(),
        };
        let modules = [
            module("tcl", "set root /sw/a\nprepend-path PATH $root/bin"),
            module(
                "lua",
                "local r = \"/sw/b/\"\nprepend_path(\"PATH\", pathJoin(r, \"bin\"))",
            ),
            module(
                "other",
                "# /sw/c/bin\nprepend-path PATH /sw/ab/bin\nsetenv X /sw",
            ),
        ];
        let owner = |name, path| closest(&modules, name, path).map(|it| it.name);
        assert_eq!(owner("PATH", "/sw/a/bin"), Some("tcl"));
        assert_eq!(owner("PATH", "/sw/b/bin"), Some("lua"));
        assert_eq!(owner("PATH", "/sw/c/bin"), None);
        assert_eq!(owner("LD_LIBRARY_PATH", "/sw/a/lib"), None);
    }
}
