//! Every setting in force, with where it was made and what it overrides.

mod exports;
mod formats;
mod names;
mod providers;
mod sources;
mod spelling;

use std::collections::BTreeSet;

pub(super) use self::exports::assigning_lines;
pub(crate) use self::names::{bears_on_mpi, is_library_setting};
pub(super) use self::providers::providers;
pub(super) use self::spelling::suggestions;
use super::Request;
use super::job::Job;
use super::software::Software;
use crate::case::{Setting, SettingSource};
use crate::command::{Origin, Plan, Strength};

/// All settings by name, each one in force before those that it overrides.
pub(super) fn collect(job: &Job, software: &Software) -> Vec<Setting> {
    let mut settings = rank(&job.request, sources::read_all(job, software));
    // Open MPI has UCX read each variable with a prefix too, and that one wins.
    settings.retain(|setting| setting.key() == setting.name || software.open_mpi().is_some());
    let prefixed = settings.iter().filter(|it| it.key() != it.name);
    let stronger: Vec<_> = prefixed.map(|setting| setting.key().to_owned()).collect();
    for setting in &mut settings {
        setting.overridden |= stronger.contains(&setting.name);
    }
    exports::trace(job, &mut settings);
    exports::trace_wrapper(job, &mut settings);
    settings
}

/// The variables that make a UCX without a prefix see what the job's UCX sees.
pub(super) fn ucx_overrides(job: &Job, software: &Software) -> Vec<(String, String)> {
    let mut settings = without_files(&job.request);
    settings.retain(|it| it.key() != it.name && !it.overridden && software.open_mpi().is_some());
    settings
        .iter()
        .map(|it| (it.key().into(), it.value.clone()))
        .collect()
}

/// The settings in force that need no library's files to be read.
pub(super) fn without_files(request: &Request) -> Vec<Setting> {
    rank(request, Vec::new())
}

pub(super) fn plan(request: &Request) -> Plan {
    Plan {
        invocation: request.invocation.clone(),
        environment: request.environment.clone(),
        folder: request.folder.clone(),
        ..Plan::default()
    }
}

/// Adds the launch's own settings to those of the libraries' files, and marks the ones that lose.
fn rank(request: &Request, mut all: Vec<(Strength, Setting)>) -> Vec<Setting> {
    all.extend(plan(request).assignments().into_iter().filter_map(|made| {
        let (source, place) = match &made.origin {
            Origin::Option(typed) => (SettingSource::Argument, typed.as_str()),
            Origin::Variable => (SettingSource::Variable, ""),
            Origin::File(place) => (SettingSource::File, place.as_str()),
        };
        setting(&made.name, &made.value, source, place).map(|it| (made.strength, it))
    }));
    // A rank's environment also holds what the launcher made of its arguments.
    let passed_on = |variable: &Setting| {
        let mut made = all
            .iter()
            .filter(|(strength, _)| ![Strength::Default, Strength::Forced].contains(strength));
        made.any(|(_, made)| made.name == variable.name && made.value == variable.value)
    };
    let mut variables = Vec::new();
    for (name, value) in &request.environment {
        let own = setting(name, value, SettingSource::Variable, "").filter(|it| !passed_on(it));
        variables.extend(own.map(|it| (Strength::Environment, it)));
    }
    all.extend(variables);
    all.reverse();
    all.sort_by(|a, b| a.1.name.cmp(&b.1.name).then(b.0.cmp(&a.0)));
    let mut seen = BTreeSet::new();
    let mark = |(_, setting): (_, Setting)| Setting {
        overridden: !seen.insert(setting.name.clone()),
        ..setting
    };
    all.into_iter().map(mark).collect()
}

/// A setting, if its name bears on MPI.
fn setting(name: &str, value: &str, source: SettingSource, place: &str) -> Option<Setting> {
    Some(Setting {
        name: name.into(),
        value: value.into(),
        component: names::component(name)?,
        source,
        place: place.into(),
        ..Setting::default()
    })
}
