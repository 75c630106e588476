//! The topology file that the job is handed, tried with the job's own hwloc.

use itertools::Itertools;

use crate::case::{Component, FoundBy, Gap, Library, Setting, TopologyXml, version_in};
use crate::probe::job::Job;
use crate::probe::software::Software;
use crate::probe::{child, files, isolated};

const SETTINGS: [&str; 4] = [
    "OMPI_MCA_hwloc_base_topo_file",
    "PRTE_MCA_hwloc_use_topo_file",
    "PMIX_MCA_pmix_hwloc_topo_file",
    "HWLOC_XMLFILE",
];

pub(in crate::probe) fn examine(
    job: &Job,
    software: &Software,
    settings: &[Setting],
    gaps: &mut Vec<Gap>,
) -> Option<TopologyXml> {
    let named = |name: &&str| Setting::find(settings, name);
    let setting = SETTINGS
        .iter()
        .filter(|name| name.starts_with("HWLOC_") || software.open_mpi_configuration.is_some())
        .find_map(named)?;
    let path = job.path(&setting.value);
    let text = files::read(&path).map_err(|error| files::reason(&error));
    let mut file = TopologyXml {
        path: setting.value.clone(),
        setting: setting.name.clone(),
        format_version: text.as_deref().ok().and_then(format_version),
        error: text.as_ref().err().cloned(),
        ..TopologyXml::default()
    };
    let readers = software.copies_of(Component::Hwloc);
    for (at, reader) in readers.unique_by(|it| &it.real_path).enumerate() {
        let bundled = reader.found_by == FoundBy::Bundled;
        let refusal = match &text {
            Err(reason) => Some(Refusal::of(reason)),
            Ok(text) if bundled => known_refusal(text, reader.version.as_deref()),
            Ok(text) => tried(job, reader, &files::text(&path), text, gaps),
        };
        // Report the program's hwloc, unless only the launcher's fails.
        if at == 0 || refusal.is_some() {
            (file.reader_version, file.reader_bundled) = (reader.version.clone(), bundled);
        }
        if let Some(refusal) = refusal {
            (file.error, file.rejected_object) = (Some(refusal.reason), refusal.object);
            break;
        }
    }
    Some(file)
}

/// Why a file cannot be read.
#[derive(Debug, PartialEq)]
struct Refusal {
    reason: String,
    object: Option<String>,
}

impl Refusal {
    fn of(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            object: None,
        }
    }

    fn of_object(object: &str) -> Self {
        Self {
            reason: format!("unrecognized object type {object}"),
            object: Some(object.into()),
        }
    }
}

/// The format that a file declares. The first one declared none.
fn format_version(text: &str) -> Option<String> {
    let (attributes, _) = text.split_once("<topology")?.1.split_once('>')?;
    let declared = attributes
        .split_once("version=\"")
        .and_then(|(_, rest)| rest.split('"').next());
    Some(declared.unwrap_or("1.0").chars().take(16).collect())
}

/// What is known to stop a version of hwloc. A bundled copy cannot be called, so this stands in.
fn known_refusal(text: &str, reader: Option<&str>) -> Option<Refusal> {
    let Some(format) = format_version(text) else {
        return Some(Refusal::of("it is not an hwloc topology"));
    };
    if !text.contains("</topology>") {
        return Some(Refusal::of("the file is cut short"));
    }
    let is_past =
        |formats, readers| version_in(Some(&format), formats) && version_in(reader, readers);
    if is_past(">=2", "<2") || is_past(">=3", "<2.10") {
        let reason = format!("XML format {format} is newer than this hwloc");
        return Some(Refusal::of(reason));
    }
    let mut objects = ["Die", "MemCache"].into_iter();
    let object = objects.find(|object| text.contains(&format!("type=\"{object}\"")))?;
    version_in(reader, "<2.0.4").then(|| Refusal::of_object(object))
}

fn tried(
    job: &Job,
    reader: &Library,
    path: &str,
    text: &str,
    gaps: &mut Vec<Gap>,
) -> Option<Refusal> {
    let mut command = job.isolated("hwloc");
    command
        .args([&reader.path, path])
        .env("HWLOC_XML_VERBOSE", "1")
        .env_remove("HWLOC_XMLFILE");
    let ran = child::run(command);
    let (mut records, _) = isolated::receive::<bool>(&ran.output);
    let lines = match records.pop() {
        Some((_, true)) => return None,
        Some((lines, false)) => lines,
        None => {
            gaps.push(ran.gap("hwloc-xml", "reading the topology file"));
            let crashed = matches!(ran.end, child::End::Killed(_));
            return known_refusal(text, reader.version.as_deref())
                .or_else(|| crashed.then(|| Refusal::of(format!("hwloc {}", ran.end.describe()))));
        }
    };
    let object = lines
        .iter()
        .find_map(|line| line.split_once("unrecognized object type string "));
    let said = || Refusal::of(lines.first().map_or("hwloc rejects it", |line| line.trim()));
    match object {
        Some((_, object)) => Some(Refusal::of_object(object.trim())),
        None => known_refusal(text, reader.version.as_deref()).or(Some(said())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_which_version_reads_what() {
        let die = r#"<topology version="2.0"><object type="Die"/></topology>"#;
        let refusal = |version| known_refusal(die, Some(version)).unwrap();
        assert_eq!(refusal("2.0.2rc1-git"), Refusal::of_object("Die"));
        assert_eq!(known_refusal(die, Some("2.0.4")), None);
        assert_eq!(known_refusal(die, None), None);
        assert!(refusal("1.11.7").reason.contains("format 2.0"));
        let third = r#"<topology version="3.0"></topology>"#;
        assert!(known_refusal(third, Some("2.9.0")).is_some());
        assert_eq!(known_refusal(third, Some("2.11.2rc2-git")), None);
        assert_eq!(known_refusal("<topology></topology>", Some("1.11.7")), None);
        assert!(known_refusal("<topology><object", Some("2.7.1")).is_some());
    }
}
