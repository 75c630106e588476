//! Load and validate rules.

mod definitions;
mod draft;
mod fault;
mod folders;
mod format;
mod libraries;
mod load;
mod pattern;
mod prefilter;
mod quoting;
mod retired_facts;
mod rule;
pub(crate) mod template;
mod validate;
mod variants;

use std::borrow::Cow;
use std::path::PathBuf;

pub(crate) use draft::{draft_rule, draft_rule_for, steady_words};
pub(crate) use fault::{Fault, suggestion};
pub(crate) use format::{
    FixSpec, Match, RuleFile, RuleOutcome, RuleSeverity, Sample, Scope, Sign, Texts, Unless,
};
pub(crate) use libraries::LibraryOwner;
pub(crate) use pattern::{MESSAGE_BREAK, Pattern};
pub(crate) use prefilter::{Candidates, Index};
pub(crate) use rule::Rule;
pub(crate) use validate::{is_limit, is_variable_name};

use crate::log::Watchlist;
use folders::Folder;
use load::Loader;

/// Each id of a built-in rule that went, and the id that took it over. A site may still name the old.
pub(crate) static MERGED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/merged.rs"));

/// The id that took over a merged one.
pub(crate) fn merged_into(id: &str) -> Option<&'static str> {
    Some(MERGED.iter().find(|(old, _)| *old == id)?.1)
}

/// Where rules come from, beside the site's and the user's folders.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Sources {
    /// From `--knowledge`.
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) without_built_in: bool,
}

/// The rule files of the site, of the user and in these folders.
pub(crate) fn rule_files(named: &[PathBuf]) -> Vec<PathBuf> {
    let folders = folders::in_force(named);
    folders.iter().flat_map(Folder::files).flatten().collect()
}

/// The rules in force.
#[derive(Default)]
pub(crate) struct Knowledge {
    /// Where the site wants tickets sent.
    pub(crate) help_desk: Option<String>,
    /// Rule files that were skipped, each with its file, line and fault.
    pub(crate) problems: Vec<String>,
    /// In the order of their ids.
    pub(crate) rules: Vec<Rule>,
    /// Ids of the rules that a `site.toml` turned off.
    pub(crate) disabled: Vec<String>,
    /// The rules on facts that a site turned off, wholly or in part, as they were before. They
    /// give no finding, but what they explain is still explained.
    pub(crate) silenced: Vec<Rule>,
    /// The path and text of each file of named fixes and patterns.
    pub(crate) definitions: Vec<(String, Cow<'static, str>)>,
    pub(crate) index: Index,
    pub(crate) sources: Sources,
}

impl Knowledge {
    /// Loads every rule that is sound. A broken one costs only itself.
    pub(crate) fn load(sources: &Sources) -> Self {
        let folders = folders::in_force(&sources.folders);
        Self {
            sources: sources.clone(),
            ..Self::from_folders(!sources.without_built_in, &folders)
        }
    }

    /// Only these rules, each a path and a text.
    #[cfg(test)]
    pub(crate) fn of(files: Vec<(String, String)>) -> Self {
        let mut loader = Loader::new();
        for (path, text) in files {
            loader.add_rule(&path, text);
        }
        let knowledge = loader.finish();
        assert_eq!(knowledge.problems, [""; 0]);
        knowledge
    }

    /// The built-in rules alone, whatever this machine's folders hold.
    pub(crate) fn built_in() -> Self {
        Self::from_folders(true, &[])
    }

    /// The fragments that the rules look for.
    pub(crate) fn watchlist(&self) -> Watchlist {
        self.index.watchlist.clone()
    }

    pub(crate) fn rule(&self, id: &str) -> Option<&Rule> {
        let at = self.rules.binary_search_by(|rule| rule.id.as_str().cmp(id));
        self.rules.get(at.ok()?)
    }

    /// Today's id for the rule that an older report names.
    pub(crate) fn current_id<'a>(&self, id: &'a str) -> &'a str {
        merged_into(id)
            .filter(|_| self.rule(id).is_none())
            .unwrap_or(id)
    }

    fn from_folders(with_built_in: bool, folders: &[Folder]) -> Self {
        let mut loader = Loader::new();
        if with_built_in {
            loader.add_built_in();
        }
        for folder in folders {
            loader.add_folder(folder);
        }
        loader.finish()
    }
}

/// The words of the built-in rules and definitions, without the samples.
pub(crate) fn built_in_wording() -> impl Iterator<Item = &'static str> {
    let texts = load::RULES.iter().chain(load::DEFINITIONS);
    texts.filter_map(|(_, text, _)| text.split("[[sample]]").next())
}

/// Whether a name fits a pattern in which `*` stands for any text.
pub(crate) fn wildcard(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name
        .strip_prefix(start)
        .and_then(|name| name.strip_suffix(end));
    let after = |text, part| Some(str::split_once(text, part)?.1);
    inner.is_some_and(|inner| middle.split('*').try_fold(inner, after).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards() {
        for (pattern, fits) in [
            ("ucx-*", true),
            ("*-open", true),
            ("u*can*n", true),
            ("*", true),
            ("ucx", false),
            ("*x*x*", false),
            ("ucx-cannot*cannot-open", false),
        ] {
            assert_eq!(wildcard(pattern, "ucx-cannot-open"), fits, "{pattern}");
        }
    }

    #[test]
    fn threads_can_share_the_rules() {
        let knowledge = Knowledge::built_in();
        let look_up = || assert!(knowledge.rule("ucx-mana-cannot-open").is_some());
        std::thread::scope(|scope| drop(scope.spawn(look_up)));
    }
}
