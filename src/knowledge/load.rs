//! Reads the built-in rules and then each folder, which may replace or disable what came before.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::definitions::Definitions;
use super::folders::{self, Folder};
use super::format::SiteFile;
use super::prefilter::{Index, Patterns};
use super::{Fault, Knowledge, MERGED, Rule, fault, merged_into, rule, wildcard};

/// Files of knowledge/: the path, the text, and the text as JSON without its samples.
type Embedded = &'static [(&'static str, &'static str, &'static str)];
pub(super) static RULES: Embedded = include!(concat!(env!("OUT_DIR"), "/rules.rs"));
pub(super) static DEFINITIONS: Embedded = include!(concat!(env!("OUT_DIR"), "/definitions.rs"));

#[derive(Default)]
pub(super) struct Loader {
    knowledge: Knowledge,
    rules: BTreeMap<String, Rule>,
    definitions: Definitions,
    patterns: Patterns,
    /// The file of each id in the folder that is being read.
    in_folder: HashMap<String, String>,
}

impl Loader {
    /// Starts with the built-in definitions, which a site may use even without the built-in rules.
    pub(super) fn new() -> Self {
        let mut loader = Self::default();
        for (path, text, json) in DEFINITIONS {
            let file = fault::parse_embedded(path, text, json);
            loader.add_definitions(path, (*text).into(), file);
        }
        loader
    }

    pub(super) fn finish(self) -> Knowledge {
        Knowledge {
            rules: self.rules.into_values().collect(),
            index: Index::new(self.patterns),
            ..self.knowledge
        }
    }

    pub(super) fn add_built_in(&mut self) {
        for (path, text, json) in RULES {
            let file = fault::parse_embedded(path, text, json).map_err(|problem| vec![problem]);
            let (names, patterns) = (&self.definitions, &mut self.patterns);
            let rule =
                file.and_then(|it| Rule::new(path, (*text).into(), it, true, names, patterns));
            self.add(rule);
        }
    }

    /// Reads a folder's definitions first, so that its rules can use them whatever the files' names.
    pub(super) fn add_folder(&mut self, folder: &Folder) {
        self.in_folder.clear();
        let mut others = Vec::new();
        for path in folder.files() {
            match path.and_then(|path| Ok((folders::read(&path)?, path.display().to_string()))) {
                Ok((text, path)) if Definitions::are_in(&text) => {
                    let file = fault::parse_toml(&path, &text);
                    self.add_definitions(&path, text.into(), file);
                }
                Ok(file) => others.push(file),
                Err(problem) => self.knowledge.problems.push(problem),
            }
        }
        for (text, path) in others {
            if rule::id_of(Path::new(&path)) != "site" {
                self.add_rule(&path, text);
            } else if let Err(problem) = self.add_site(&path, &text) {
                self.knowledge.problems.push(problem);
            }
        }
    }

    fn add_definitions(
        &mut self,
        path: &str,
        text: Cow<'static, str>,
        file: Result<Definitions, String>,
    ) {
        let problems = &mut self.knowledge.problems;
        match file.map(|file| self.definitions.add(file)) {
            Ok(faults) => problems.extend(faults.iter().map(|fault| fault.locate(path, &text))),
            Err(problem) => problems.push(problem),
        }
        self.knowledge.definitions.push((path.into(), text));
    }

    pub(super) fn add_rule(&mut self, path: &str, text: String) {
        let rule = Rule::read(path, text, &self.definitions, &mut self.patterns);
        self.add(rule);
    }

    fn add(&mut self, rule: Result<Rule, Vec<String>>) {
        let rule = match rule {
            Ok(rule) => rule,
            Err(problems) => return self.knowledge.problems.extend(problems),
        };
        if let Some(other) = self.in_folder.get(&rule.id) {
            let fault = Fault::new("id", format!("{other} already has the id `{}`", rule.id));
            return self.knowledge.problems.push(rule.locate(&fault));
        }
        if !rule.built_in {
            self.remove_merged(&rule.id);
        }
        self.in_folder.insert(rule.id.clone(), rule.path.clone());
        self.rules.insert(rule.id.clone(), rule);
    }

    /// Takes out of a built-in rule the matches that came from a merged one.
    fn remove_merged(&mut self, old: &str) {
        let successor = merged_into(old).and_then(|new| self.rules.get_mut(new));
        let Some(successor) = successor.filter(|successor| successor.built_in) else {
            return;
        };
        self.knowledge.silence(successor);
        let matches = &mut successor.file.matches;
        matches.retain(|condition| condition.was.as_deref() != Some(old));
        let variants = &mut successor.variants;
        variants.retain(|it| it.file.was.as_deref() != Some(old));
        successor.partial = true;
        if matches.is_empty() {
            let id = successor.id.clone();
            self.rules.remove(&id);
            self.knowledge.disabled.push(id);
        }
    }

    /// Applies a `site.toml`. It disables rules of earlier folders, and never its own.
    fn add_site(&mut self, path: &str, text: &str) -> Result<(), String> {
        let site: SiteFile = fault::parse_toml(path, text)?;
        self.knowledge.help_desk = site.help_desk.or(self.knowledge.help_desk.take());
        for (at, name) in site.disable.iter().enumerate() {
            for (old, _) in MERGED.iter().filter(|(old, _)| wildcard(name, old)) {
                self.remove_merged(old);
                self.knowledge.disabled.push((*old).into());
            }
            let knowledge = &mut self.knowledge;
            let built_in = RULES.iter().map(|(path, ..)| rule::id_of(Path::new(path)));
            let mut known = built_in.chain(self.rules.keys().chain(&knowledge.disabled).cloned());
            if !known.any(|id| wildcard(name, &id)) {
                let message = format!("there is no rule `{name}` to disable");
                let fault = Fault::new(format!("disable.{at}"), message);
                knowledge.problems.push(fault.locate(path, text));
            }
            self.rules.retain(|id, rule| {
                let disabled = wildcard(name, id) && !self.in_folder.contains_key(id);
                if disabled {
                    knowledge.disabled.push(id.clone());
                    knowledge.silence(rule);
                }
                !disabled
            });
        }
        Ok(())
    }
}

impl Knowledge {
    /// Remembers a built-in rule's matches on facts, before a site first takes any of them away.
    fn silence(&mut self, rule: &Rule) {
        if rule.built_in && !rule.partial {
            let mut rule = rule.clone();
            rule.file.matches.retain(|it| it.fact.is_some());
            self.silenced.push(rule);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::knowledge::RuleFile;

    #[test]
    fn embedding_a_rule_loses_only_its_samples() {
        for (path, text, json) in RULES {
            let mut whole: RuleFile = toml::from_str(text).unwrap();
            whole.samples.clear();
            let embedded: RuleFile = serde_json::from_str(json).unwrap();
            assert_eq!(format!("{embedded:?}"), format!("{whole:?}"), "{path}");
        }
    }

    #[test]
    fn an_old_id_turns_off_only_its_own_kind() {
        let mut loader = Loader::new();
        loader.add_built_in();
        let site = "disable = ['setting-pmix-alone', 'setting-transport-implicated']";
        loader.add_site("site.toml", site).unwrap();
        let category = |id: &str, kind| Some(loader.rules[id].for_fact(kind)?.category.name());
        assert_eq!(category("setting-alone", "pmix"), None);
        assert_eq!(category("setting-alone", "topology"), Some("topology"));
        assert_eq!(
            category("setting-alone", "network"),
            Some("transport-selection")
        );
        assert_eq!(category("setting-implicated", "transport-selection"), None);
        assert_eq!(category("setting-implicated", "pmix"), Some("pmix"));
    }

    #[test]
    fn the_table_of_merged_ids_agrees_with_the_rules() {
        let knowledge = Knowledge::built_in();
        let mut marked = Vec::new();
        for rule in &knowledge.rules {
            let olds = rule.file.matches.iter().filter_map(|it| it.was.as_deref());
            let olds = olds.chain(rule.file.kinds.values().filter_map(|it| it.was.as_deref()));
            marked.extend(olds.map(|old| (old, rule.id.as_str())));
        }
        marked.sort_unstable();
        marked.dedup();
        assert_eq!(marked, MERGED);
        for (old, _) in MERGED {
            assert!(knowledge.rule(old).is_none(), "{old} is still a rule");
        }
    }
}
