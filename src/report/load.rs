//! Reads a saved JSON report, however mail and editors have treated it.

use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::error::Category;

use super::limits::{self, MOST_BYTES};
use super::{Report, SCHEMA, Saved, clip, terminal_safe};
use crate::case::Case;
use crate::knowledge::Knowledge;

/// A report shows within so many bytes that it is one. Other large files are not read on.
const START_BYTES: u64 = 1 << 20;

/// Why a file is not a report that this version can read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is empty")]
    Empty,
    #[error(
        "it is not a JSON report. `mpi-doctor explain` reads a job's output, and `--format json` saves a report"
    )]
    NotJson,
    #[error("it is JSON, but not the report of a job that mpi-doctor wrote")]
    Foreign,
    #[error("it is truncated: the report stops after {0} bytes. Ask for the whole file")]
    Truncated(usize),
    #[error(
        "it is a newer report, of schema {0}, and this mpi-doctor reads schema {SCHEMA}. Upgrade mpi-doctor"
    )]
    Newer(u64),
    #[error("the report is damaged, or from a newer mpi-doctor: {0}")]
    Damaged(String),
    #[error("it has more than {0}, which is past the limit for a report")]
    TooLarge(String),
}

/// Read first, since a newer report may differ in all the rest.
#[derive(Deserialize)]
struct Header {
    schema: Option<Value>,
    case: Option<IgnoredAny>,
}

/// What is taken from a report. Its findings are made again.
#[derive(Deserialize)]
struct Stored {
    case: Case,
    #[serde(default)]
    anonymized: bool,
    #[serde(default)]
    findings: Vec<StoredFinding>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredFinding {
    id: String,
    severity: String,
}

impl Report {
    /// Reads a saved report, and diagnoses it with today's rules. `-` is standard input.
    pub(crate) fn load(path: &Path, knowledge: &Knowledge) -> Result<Self, LoadError> {
        Self::load_noting_size(path, knowledge, &mut || ())
    }

    /// As [`Self::load`], and calls `is_large` before it reads more than a mebibyte.
    pub(crate) fn load_noting_size(
        path: &Path,
        knowledge: &Knowledge,
        is_large: &mut dyn FnMut(),
    ) -> Result<Self, LoadError> {
        let mut stored = parse(&String::from_utf8_lossy(&read(path, is_large)?))?;
        if let Some(limit) = limits::exceeded_by_ranges(&mut stored.case) {
            return Err(LoadError::TooLarge(limit));
        }
        let cause = stored.findings.into_iter().next();
        let cause = cause
            .filter(|first| first.severity == "error")
            .map(|first| knowledge.current_id(&first.id).into());
        Ok(Self {
            anonymized: stored.anonymized,
            saved: Some(Saved { cause }),
            ..Self::new(stored.case, knowledge)
        })
    }
}

/// The text of a file that starts as a JSON object does.
fn read(path: &Path, is_large: &mut dyn FnMut()) -> Result<Vec<u8>, LoadError> {
    let (file, _) = crate::log::open(path)?;
    let (mut text, _) = crate::log::unpack(file)?;
    let mut bytes = Vec::new();
    let mut read_more =
        |most: u64, bytes: &mut Vec<u8>| match text.by_ref().take(most).read_to_end(bytes) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(LoadError::Truncated(bytes.len()))
            }
            result => Ok(result?),
        };
    read_more(512, &mut bytes)?;
    match bytes.trim_ascii_start().first() {
        None => return Err(LoadError::Empty),
        Some(b'{') => read_more(START_BYTES, &mut bytes)?,
        Some(b'[') if serde_json::from_slice::<IgnoredAny>(&bytes).is_ok() => {
            return Err(LoadError::Foreign);
        }
        Some(_) => return Err(LoadError::NotJson),
    };
    if bytes.len() as u64 > START_BYTES {
        if !has_own_key(&String::from_utf8_lossy(&bytes)) {
            return Err(LoadError::Foreign);
        }
        is_large();
    }
    read_more(MOST_BYTES, &mut bytes)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(LoadError::TooLarge(format!("{} MiB", MOST_BYTES >> 20)));
    }
    Ok(bytes)
}

fn has_own_key(text: &str) -> bool {
    text.contains("\"schema\"") || text.contains("\"case\"")
}

fn parse(text: &str) -> Result<Stored, LoadError> {
    if let Some(limit) = limits::exceeded(text) {
        return Err(match has_own_key(text) {
            true => LoadError::TooLarge(limit),
            false => LoadError::Foreign,
        });
    }
    // What follows the report, such as a mail's signature, does no harm.
    let reader = || serde_json::Deserializer::from_str(text);
    let damaged = |error: serde_json::Error| {
        LoadError::Damaged(clip(&terminal_safe(&error.to_string()), 300).into())
    };
    let header = Header::deserialize(&mut reader()).map_err(|error| match error.classify() {
        Category::Eof if text.len() < 16 || has_own_key(text) => LoadError::Truncated(text.len()),
        _ if has_own_key(text) => damaged(error),
        _ => LoadError::NotJson,
    })?;
    match (
        header.schema.and_then(|schema| schema.as_u64()),
        header.case,
    ) {
        (Some(schema), _) if schema > SCHEMA.into() => Err(LoadError::Newer(schema)),
        (Some(1..), Some(_)) => Stored::deserialize(&mut reader()).map_err(damaged),
        _ => Err(LoadError::Foreign),
    }
}
