//! Mistakes in a rule file, with their lines.

use toml::de::{DeTable, DeValue};

/// A mistake, and the key where it is, such as `match.0.log.1`.
#[derive(Debug)]
pub(crate) struct Fault {
    key: String,
    message: String,
}

impl Fault {
    pub(crate) fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        let (key, message) = (key.into(), message.into());
        Self { key, message }
    }

    /// The fault as `FILE:LINE: message`.
    pub(crate) fn locate(&self, path: &str, text: &str) -> String {
        at(path, text, self.offset(text).unwrap_or(0), &self.message)
    }

    /// Where the deepest part of the key that exists is.
    fn offset(&self, text: &str) -> Option<usize> {
        let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
        let (mut value, mut offset) = (&root, 0);
        for part in self.key.split('.') {
            let index = part.parse::<usize>();
            let inner = index.map_or_else(|_| value.get(part), |at| value.get(at));
            let Some(inner) = inner else { break };
            (value, offset) = (inner.get_ref(), inner.span().start);
        }
        Some(offset)
    }
}

/// Words that name the nearest of some names, if one is near.
pub(crate) fn suggestion<'n>(wrong: &str, names: impl Iterator<Item = &'n str>) -> String {
    let scored = names.map(|name| (strsim::normalized_damerau_levenshtein(wrong, name), name));
    let best = scored
        .filter(|(score, _)| *score > 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!("; did you mean `{name}`?"))
        .unwrap_or_default()
}

/// Reads TOML, or says `FILE:LINE: message`.
pub(super) fn parse_toml<T: serde::de::DeserializeOwned>(
    path: &str,
    text: &str,
) -> Result<T, String> {
    toml::from_str(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        at(path, text, offset, error.message())
    })
}

/// Reads the JSON that the build made of a file. Only the TOML can tell the line of a fault.
pub(super) fn parse_embedded<T: serde::de::DeserializeOwned>(
    path: &str,
    text: &str,
    json: &str,
) -> Result<T, String> {
    serde_json::from_str(json).or_else(|_| parse_toml(path, text))
}

pub(super) fn at(path: &str, text: &str, offset: usize, message: &str) -> String {
    let line = 1 + text.get(..offset).unwrap_or(text).matches('\n').count();
    format!("{path}:{line}: {message}").replace(char::is_control, " ")
}
