//! The settings in force, and the layer that reads each.

use std::sync::LazyLock;

use serde::Deserialize;

use super::{Definition, Fact, Find, Job, SETTING, Scope, list};
use crate::case::{Category, Setting, SettingSource};

pub(super) const FACTS: &[Definition] = &[
    Definition {
        name: "setting-misspelt",
        about: "A setting's name is close to a known one.",
        fields: &[SETTING, &["meant", "others"]],
        scope: Scope::Job,
        find: Find::One(misspelt),
    },
    Definition {
        name: "setting-in-force",
        about: "A setting that can stop a job. `kind` is the category of its failures. `layer` \
                names the code that reads it, if the user made it for this MPI. `names` and \
                `others` cover all the settings that the match holds for.",
        fields: &[SETTING, IN_FORCE],
        scope: Scope::Job,
        find: Find::Summed(in_force, together),
    },
    Definition {
        name: "setting-one-of-few",
        about: "As setting-in-force, where at most two such settings have a `layer`.",
        fields: &[SETTING, IN_FORCE],
        scope: Scope::Job,
        find: Find::Summed(few, together),
    },
];

const IN_FORCE: &[&str] = &["parameter", "kind", "layer", "names", "others"];

/// A piece of code that reads settings.
#[derive(Deserialize)]
struct Layer {
    name: String,
    category: Category,
    /// Beginnings of names, without any `*_MCA_`.
    settings: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Readers {
    open_mpi_only: Vec<String>,
    mpich_only: Vec<String>,
    layer: Vec<Layer>,
}

static READERS: LazyLock<Readers> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../knowledge/setting-layers.toml")).unwrap_or_default()
});

fn layer_of(name: &str) -> Option<&'static Layer> {
    let name = parameter(name);
    let reads = |layer: &&Layer| layer.settings.iter().any(|it| name.starts_with(it));
    READERS.layer.iter().find(reads)
}

/// The category of the failures that a setting causes.
pub(super) fn category_of(name: &str) -> Category {
    if name.starts_with("PMIX_") {
        return Category::Pmix;
    }
    layer_of(name).map_or(Category::Usage, |layer| layer.category)
}

/// Whether a setting is in force and more than a packager's default, which only excludes.
pub(super) fn is_own(setting: &Setting) -> bool {
    let system_wide = setting.source == SettingSource::File && setting.place.contains("/etc/");
    let default = system_wide && setting.value.starts_with('^');
    !setting.overridden && !default && !setting.value.is_empty()
}

fn can_stop_a_job(setting: &Setting) -> bool {
    let name = setting.name.to_ascii_lowercase();
    let harmless = [
        "_log",
        "verbose",
        "debug",
        "warn",
        "allow_run_as_root",
        "oversubscribe",
        "_root",
    ];
    is_own(setting)
        && !name.starts_with("ld_")
        && setting.did_you_mean.is_none()
        && !harmless.iter().any(|word| name.contains(word))
}

/// Whether a setting came with the installation, and so holds for every job that works too.
fn is_installed(job: &Job, setting: &Setting) -> bool {
    let folders = job.node.system.home.iter().chain(job.folder);
    let mut folders = folders.filter(|folder| folder.len() > 1);
    setting.source == SettingSource::File
        && (setting.place.contains("/etc/")
            || !folders.any(|folder| setting.place.starts_with(folder)))
}

/// Whether a setting is one of an MPI that the program does not use.
fn is_of_other_mpi(job: &Job, setting: &Setting) -> bool {
    let prefixes = match job.open_mpi() {
        true => &READERS.mpich_only,
        false => &READERS.open_mpi_only,
    };
    job.node.mpi().is_some() && prefixes.iter().any(|it| setting.name.starts_with(it))
}

fn in_force(job: &Job) -> Vec<Fact> {
    let settings = job.settings().filter(|it| can_stop_a_job(it));
    let facts = settings.map(|setting| {
        let applies = !is_installed(job, setting) && !is_of_other_mpi(job, setting);
        let layer = layer_of(setting.key()).filter(|_| applies);
        Fact::of_setting(setting)
            .with("parameter", parameter(&setting.name))
            .with("kind", category_of(setting.key()))
            .maybe("layer", layer.map(|layer| &layer.name))
    });
    facts.collect()
}

fn few(job: &Job) -> Vec<Fact> {
    let mut facts = in_force(job);
    facts.retain(|fact| !fact.field("layer").is_empty());
    if facts.len() > 2 { Vec::new() } else { facts }
}

fn together(_: &Fact, chosen: &[&Fact]) -> Fact {
    let names: Vec<_> = chosen.iter().map(|it| it.field("name")).collect();
    let others = chosen.iter().skip(1);
    let others = others.map(|it| format!("{}={}", it.field("name"), it.field("value")));
    Fact::default()
        .with("names", names.join(" "))
        .with("others", list(others))
}

fn misspelt(job: &Job) -> Option<Fact> {
    let settings = job.node.settings.iter();
    let mut wrong = settings.filter_map(|setting| Some((setting, setting.did_you_mean.as_ref()?)));
    let (setting, meant) = wrong.next()?;
    let others = list(wrong.map(|(setting, meant)| format!("{} (for {meant})", setting.name)));
    let fact = Fact::of_setting(setting).with("meant", meant);
    Some(fact.with("others", others))
}

/// A comma-separated choice of names, which a leading `^` turns into all the others.
pub(super) struct Choice<'a> {
    pub(super) negated: bool,
    pub(super) items: Vec<&'a str>,
}

impl<'a> Choice<'a> {
    pub(super) fn parse(value: &'a str) -> Self {
        let value = value.trim().trim_matches('"');
        let items = value.trim_start_matches('^').split(',').map(str::trim);
        Self {
            negated: value.starts_with('^'),
            items: items.filter(|item| !item.is_empty()).collect(),
        }
    }

    /// Whether `name` is chosen. An empty choice restricts nothing.
    pub(super) fn allows(&self, name: &str) -> bool {
        self.items.is_empty() || self.items.contains(&name) != self.negated
    }
}

/// A setting's name as its own layer's messages give it: `pml` for `OMPI_MCA_pml`.
pub(super) fn parameter(name: &str) -> &str {
    name.split_once("_MCA_").map_or(name, |(_, rest)| rest)
}
