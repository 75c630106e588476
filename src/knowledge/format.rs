//! A rule file as it is written. The JSON Schema is generated from these types.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::case::{
    Category, Certainty, LauncherFamily, MpiFamily, Resource, Shared, Stage, Who, names,
};

names! {
    /// What a rule's evidence says of the job.
    pub enum RuleSeverity {
        /// This alone shows that the job failed.
        Error = "error",
        /// An error if start-up failed, a warning if the job went on.
        Suspect = "suspect",
        /// A risk or a slow-down.
        Warning = "warning",
        /// Harmless.
        #[default]
        Note = "note",
    }

    /// An outcome that does not follow from a rule's severity and stage.
    pub enum RuleOutcome {
        #[default]
        InitHung = "init-hung",
        WrongWorld = "wrong-world",
    }

    /// What the output shows as a whole.
    pub enum Sign {
        /// Several processes each say that they are the only one, or one does where more were asked for.
        #[default]
        CopiesOfOne = "copies-of-one",
        /// The program counts several ranks, but fewer than the launch line asks for.
        FewerRanks = "fewer-ranks",
        /// MPI started, and a solver then took steps.
        AtWork = "at-work",
        /// A backtrace, or the stack of a hung rank.
        Backtrace = "backtrace",
    }

    /// When a match with a fact gives way to the `error` rules whose matches have no `unless`.
    pub enum Unless {
        /// One of them holds for this very fact.
        Blamed = "blamed",
        /// One of them holds for any fact, or a match like this one holds for an earlier fact.
        #[default]
        Explained = "explained",
    }
}

/// Templates or constants, by name.
pub(crate) type Texts = BTreeMap<String, String>;

/// One cause of failure: how to recognise it, and its fixes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "mpi-doctor rule")]
pub(crate) struct RuleFile {
    /// The version of this format: 1.
    pub(crate) format: Option<u32>,
    /// Default: the file's name.
    pub(crate) id: Option<String>,
    /// Default: the name of the file's folder.
    pub(crate) category: Option<Category>,
    pub(crate) severity: RuleSeverity,
    /// Where it strikes.
    #[serde(default)]
    pub(crate) stage: Stage,
    #[serde(default)]
    pub(crate) certainty: Certainty,
    pub(crate) outcome: Option<RuleOutcome>,
    /// Template. One line that states the problem.
    pub(crate) title: String,
    /// Template. Line breaks are spaces, and an empty line starts a paragraph.
    pub(crate) explanation: String,
    /// A command that tells the possible causes apart. Required for `likely` and `guess`.
    pub(crate) confirm: Option<String>,
    /// Names of settings to show where in force, `*` allowed.
    #[serde(default)]
    pub(crate) settings: Vec<String>,
    /// Ids of rules that are consequences or vaguer forms of this one, `*` allowed.
    #[serde(default)]
    pub(crate) supersedes: Vec<String>,
    /// Who should get the ticket: `user`, `site`, `packager` or an upstream project.
    pub(crate) owner: Option<String>,
    /// Addresses of the source, documentation or bug threads behind the rule.
    #[serde(default)]
    pub(crate) references: Vec<String>,
    /// The rule fires when any one of these holds.
    #[serde(rename = "match")]
    pub(crate) matches: Vec<Match>,
    /// The narrowest first.
    #[serde(default, rename = "fix")]
    pub(crate) fixes: Vec<FixSpec>,
    pub(crate) probed: Option<Probed>,
    /// Categories that the finding takes when its fact's `kind` names one. List the rule's own too.
    #[serde(default)]
    pub(crate) kinds: BTreeMap<Category, Kind>,
    /// In the form for one of the `kinds`: that kind's `was`.
    #[serde(skip)]
    pub(super) was: Option<String>,
    #[serde(default, rename = "sample")]
    pub(super) samples: Vec<Sample>,
}

/// What a rule says when a match with a fact holds, and so more is known than a message tells.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Probed {
    pub(crate) severity: RuleSeverity,
    #[serde(default)]
    pub(crate) certainty: Certainty,
    /// Default: the rule's own.
    pub(crate) category: Option<Category>,
    /// Default: the rule's own.
    pub(crate) stage: Option<Stage>,
    pub(crate) outcome: Option<RuleOutcome>,
    pub(crate) title: String,
    pub(crate) explanation: String,
    pub(crate) confirm: Option<String>,
    /// An `error` also supersedes what the rule itself does.
    #[serde(default)]
    pub(crate) supersedes: Vec<String>,
    /// Offered in place of the rule's own.
    #[serde(default, rename = "fix")]
    pub(crate) fixes: Vec<FixSpec>,
}

/// What sets a rule's findings in one category apart.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Kind {
    /// In addition to the rule's own.
    pub(crate) supersedes: Vec<String>,
    /// In a built-in rule: the id of the rule that gave these findings before it was merged.
    pub(crate) was: Option<String>,
}

/// Conditions that must all hold.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Match {
    /// Patterns that must all occur in the output, in any order.
    pub(crate) log: Vec<String>,
    /// Patterns that must not occur.
    pub(crate) not_log: Vec<String>,
    pub(crate) shows: Option<Sign>,
    /// The library may carry on after this message, so it is an error only if the job is seen to stop.
    pub(crate) tentative: bool,
    /// Other causes give this too, so a `certain` rule is only `likely` unless another match holds.
    pub(crate) ambiguous: bool,
    /// The name of a fact computed from probes.
    pub(crate) fact: Option<String>,
    /// With a fact: templates, of which the output must hold one as whole words, in any case.
    pub(crate) mentions: Vec<String>,
    pub(crate) unless: Option<Unless>,
    /// Holds unless the MPI is known to be another.
    pub(crate) mpi: Vec<MpiFamily>,
    /// Holds unless the launcher is known to be another.
    pub(crate) launchers: Vec<LauncherFamily>,
    /// Ranges such as `>=3.0, <5`. Each holds unless the version is known to be outside it.
    pub(crate) versions: Texts,
    /// An expression over the variables.
    pub(crate) when: Option<String>,
    /// Constants for the templates.
    pub(crate) vars: Texts,
    /// In a built-in rule: the id of the rule that this came from, before the two were merged.
    pub(crate) was: Option<String>,
}

/// One remedy.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FixSpec {
    /// A named fix, which gives the keys that are left out here. Its `when` must hold too.
    #[serde(rename = "use")]
    pub(crate) named: Option<String>,
    /// Templates that give this fix variables of its own: the parameters of a named fix.
    pub(crate) vars: Texts,
    /// Template. One sentence, in the imperative.
    pub(crate) summary: String,
    pub(crate) who: Option<Who>,
    /// What is given up, and where not to use it.
    pub(crate) cost: Option<String>,
    /// Offered unless the MPI is known to be another.
    pub(crate) mpi: Vec<MpiFamily>,
    /// Offered unless the launcher is known to be another.
    pub(crate) launchers: Vec<LauncherFamily>,
    /// Offered unless a version is known to be outside its range.
    pub(crate) versions: Texts,
    /// An expression over the variables.
    pub(crate) when: Option<String>,
    /// Advice to paste, never run. Variables in it are quoted for the shell.
    pub(crate) command: Option<String>,
    /// Variables to set.
    pub(crate) set: Texts,
    /// Variables to unset.
    pub(crate) unset: Vec<String>,
    /// For each path variable, the entries to put in front.
    pub(crate) prepend_path: Texts,
    /// For each path variable, the entries to take out.
    pub(crate) remove_path: Texts,
    /// Words to add to the launcher's options.
    pub(crate) add_args: Vec<String>,
    /// Launcher options to remove, with their values.
    pub(crate) remove_args: Vec<String>,
    /// A launcher to run instead.
    pub(crate) use_launcher: Option<String>,
    /// A program to run instead.
    pub(crate) use_program: Option<String>,
    /// What the ranks' container is to share, in whatever way its runtime does that.
    pub(crate) share: Vec<Shared>,
    /// Folders of the host to show in that container, separated by `:`.
    pub(crate) bind: Option<String>,
    /// Soft limits: `hard`, `unlimited` or a number.
    pub(crate) limits: BTreeMap<Resource, String>,
    /// The umask, in octal.
    pub(crate) umask: Option<String>,
    /// Advice to paste in place of an action that has an empty value.
    pub(crate) otherwise: Option<String>,
}

/// An example that `mpi-doctor rules test` checks.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sample {
    /// Output, diagnosed with all the rules.
    pub(crate) log: Option<String>,
    /// A fragment of a report's `case`.
    pub(crate) case: Option<serde_json::Value>,
    /// True: this rule must be the first finding. False: it must not fire.
    #[serde(default = "yes")]
    pub(crate) matches: bool,
    /// Text that the finding must contain.
    #[serde(default)]
    pub(crate) says: Vec<String>,
    /// Text that the finding must not contain, such as a fix that does not apply.
    #[serde(default)]
    pub(crate) omits: Vec<String>,
}

fn yes() -> bool {
    true
}

/// A folder's `site.toml`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SiteFile {
    pub(super) help_desk: Option<String>,
    pub(super) disable: Vec<String>,
}

/// Where in the stack a match or a fix applies.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'r> {
    pub(crate) mpi: &'r [MpiFamily],
    pub(crate) launchers: &'r [LauncherFamily],
    pub(crate) versions: &'r Texts,
    pub(crate) when: Option<&'r str>,
}

impl Match {
    pub(crate) fn scope(&self) -> Scope<'_> {
        Scope {
            mpi: &self.mpi,
            launchers: &self.launchers,
            versions: &self.versions,
            when: self.when.as_deref(),
        }
    }
}

impl FixSpec {
    pub(crate) fn scope(&self) -> Scope<'_> {
        Scope {
            mpi: &self.mpi,
            launchers: &self.launchers,
            versions: &self.versions,
            when: self.when.as_deref(),
        }
    }
}
