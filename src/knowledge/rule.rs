//! One rule, read from its file.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;

use super::definitions::Definitions;
use super::format::{Match, RuleFile, Sample};
use super::prefilter::Patterns;
use super::{Fault, Pattern, fault, merged_into, retired_facts, template, validate, variants};
use crate::case::Category;

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) id: String,
    pub(crate) category: Category,
    pub(crate) path: String,
    pub(crate) built_in: bool,
    /// The file as written.
    pub(crate) text: Cow<'static, str>,
    /// With its named fixes and patterns written out.
    pub(crate) file: RuleFile,
    /// Whether a site's folder took some of its matches away, by naming a merged id.
    pub(crate) partial: bool,
    /// The rule as `[probed]` and `[kinds]` change it.
    pub(crate) variants: Vec<Rule>,
}

/// Only the version, which is read first so that a newer file gets a clear answer.
#[derive(serde::Deserialize)]
struct Header {
    format: Option<u32>,
}

impl Rule {
    /// Reads a rule and adds its patterns, or gives its faults as `FILE:LINE: message`.
    pub(super) fn read(
        path: &str,
        text: String,
        definitions: &Definitions,
        patterns: &mut Patterns,
    ) -> Result<Self, Vec<String>> {
        let file = fault::parse_toml::<RuleFile>(path, &text);
        let header = || toml::from_str::<Header>(&text).ok()?.format;
        let format = file.as_ref().map_or_else(|_| header(), |file| file.format);
        if let Some(format) = format.filter(|&format| format != 1) {
            let message = format!("format {format} is unknown: this mpi-doctor reads format 1");
            return Err(vec![Fault::new("format", message).locate(path, &text)]);
        }
        let file = file.map_err(|problem| vec![problem])?;
        Self::new(path, text.into(), file, false, definitions, patterns)
    }

    /// The tests validate a built-in rule, so this does not.
    pub(super) fn new(
        path: &str,
        text: Cow<'static, str>,
        mut file: RuleFile,
        built_in: bool,
        definitions: &Definitions,
        patterns: &mut Patterns,
    ) -> Result<Self, Vec<String>> {
        let fail = |key, message: String| vec![Fault::new(key, message).locate(path, &text)];
        let id = file.id.clone().unwrap_or_else(|| id_of(Path::new(path)));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if id.is_empty() || !id.chars().all(is_plain) {
            let message = format!("the id `{id}` may hold only letters, digits, `-`, `_` and `.`");
            return Err(fail("id", message));
        }
        let Some(category) = file.category.or_else(|| category_of(Path::new(path))) else {
            let names = Category::ALL.iter().join(", ");
            let advice = "give `category`, or put the file in a folder named after one";
            return Err(fail("", format!("{advice}: {names}")));
        };
        if !built_in {
            retired_facts::migrate(&mut file);
        }
        let variants = variants::files(&file);
        let mut faults = definitions.resolve(&mut file);
        let mut rule = Self {
            id,
            category,
            path: path.into(),
            built_in,
            text,
            file,
            partial: false,
            variants: Vec::new(),
        };
        rule.refuse(&faults)?;
        if !built_in {
            faults = rule.faults();
        }
        for (key, source) in rule.patterns() {
            if patterns.contains_key(source) {
                continue;
            }
            let pattern = match built_in {
                true => Ok(Pattern::unchecked(source)),
                false => Pattern::parse(source),
            };
            match pattern {
                Ok(pattern) => drop(patterns.insert(source.into(), pattern)),
                Err(message) => faults.push(Fault::new(key, message)),
            }
        }
        rule.refuse(&faults)?;
        for file in variants {
            let text = rule.text.clone();
            let variant = Self::new(path, text, file, built_in, definitions, patterns);
            rule.variants.push(variant?);
        }
        Ok(rule)
    }

    /// Fails if there are faults.
    fn refuse(&self, faults: &[Fault]) -> Result<(), Vec<String>> {
        match faults {
            [] => Ok(()),
            _ => Err(faults.iter().map(|fault| self.locate(fault)).collect()),
        }
    }

    /// The samples, read from the text again, since only `rules test` needs them.
    pub(crate) fn samples(&self) -> Vec<Sample> {
        toml::from_str(&self.text).map_or(Vec::new(), |file: RuleFile| file.samples)
    }

    /// The mistakes that keep this rule from working, those in its patterns apart.
    pub(crate) fn faults(&self) -> Vec<Fault> {
        validate::faults(&self.file)
    }

    /// A fault of this rule, as `FILE:LINE: message`.
    pub(crate) fn locate(&self, fault: &Fault) -> String {
        fault.locate(&self.path, &self.text)
    }

    /// Each pattern's key and source.
    pub(crate) fn patterns(&self) -> impl Iterator<Item = (String, &str)> {
        (0..).zip(&self.file.matches).flat_map(|(at, condition)| {
            let lists = [("log", &condition.log), ("not_log", &condition.not_log)];
            lists.into_iter().flat_map(move |(key, list)| {
                let keys = (0..).map(move |item| format!("match.{at}.{key}.{item}"));
                keys.zip(list.iter().map(String::as_str))
            })
        })
    }

    /// Each template's key, and the variables that it reads.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (String, BTreeSet<String>)> {
        let templates = validate::templates(&self.file).into_iter();
        templates.filter_map(|(key, source)| Some((key, template::variables(&source).ok()?)))
    }

    /// Whether `other`, which fired by these matches, is a consequence or a vaguer form of this rule.
    pub(crate) fn supersedes(&self, other: &Self, held: &[&Match]) -> bool {
        let is_named = |id: &str| {
            let mut names = self.file.supersedes.iter();
            names.any(|name| super::wildcard(name, id))
        };
        // A site's rule with a merged id stands in for a part of the rule that took the id over.
        let stands_in = || self.built_in && merged_into(&other.id).is_some_and(is_named);
        // A finding that rests on a fact has the old id of that match, whichever messages came with it.
        let by_fact = held.first().is_some_and(|it| it.fact.is_some());
        let mut deciding = held.iter().filter(|it| it.fact.is_some() == by_fact);
        let was = other.file.was.as_deref();
        let by_old_id = deciding.all(|it| it.was.as_deref().or(was).is_some_and(is_named));
        self.id != other.id && (is_named(&other.id) || stands_in() || by_old_id)
    }

    /// The title without values, for lists.
    pub(crate) fn plain_title(&self) -> String {
        let names = template::variables(&self.file.title).unwrap_or_default();
        let names = names
            .iter()
            .filter(|name| !["setting", "version_in", "versions"].contains(&name.as_str()));
        let values =
            minijinja::Value::from_pairs(names.map(|name| (name.clone(), name.to_uppercase())));
        let title = template::render(&self.file.title, &values);
        let title = title.as_deref().unwrap_or(&self.file.title);
        title.split_whitespace().join(" ")
    }
}

pub(super) fn id_of(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default();
    stem.to_string_lossy().into()
}

fn category_of(path: &Path) -> Option<Category> {
    let named = |path: &Path| Category::from_name(path.parent()?.file_name()?.to_str()?);
    named(path).or_else(|| named(&path.canonicalize().ok()?))
}
