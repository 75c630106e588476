//! A launcher's command line, understood.

use itertools::Itertools;

use super::{Environment, records};

/// A kind of launcher, by the name that its record gives it in reports and rule files.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, schemars::JsonSchema,
)]
pub struct LauncherFamily(pub(crate) &'static str);

#[allow(non_upper_case_globals, reason = "used as an enum's variants are")]
impl LauncherFamily {
    /// No launcher: the program was started by itself.
    pub const Singleton: Self = Self("singleton");
    /// A launcher without a record of its own.
    pub const Other: Self = Self("other");

    /// The name in reports and rule files.
    pub fn name(self) -> &'static str {
        self.0
    }
}

impl Default for LauncherFamily {
    fn default() -> Self {
        Self::Other
    }
}

impl std::fmt::Display for LauncherFamily {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(self.0)
    }
}

impl super::Texts for LauncherFamily {}

impl<'de> serde::Deserialize<'de> for LauncherFamily {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let families = || crate::launcher::ALL.iter().map(|it| it.family);
        families().find(|known| known.0 == name).ok_or_else(|| {
            let expected = families().join(", ");
            let message = format!("unknown launcher `{name}`, expected one of {expected}");
            serde::de::Error::custom(message)
        })
    }
}

records! {
    /// One launch: a launcher with its options, and a program.
    pub struct Invocation {
        pub family: LauncherFamily,
        /// Words before the launcher, such as `taskset -c 0`.
        pub prefix: Vec<String>,
        /// The launcher as typed. Empty for a singleton.
        pub launcher: String,
        /// The word that makes a launcher of a command that does many things, such as `run`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub verb: Option<String>,
        /// The launcher's file.
        pub launcher_path: Option<String>,
        pub options: Vec<LauncherOption>,
        /// The program and its arguments, and any further `:` parts.
        pub program: Vec<String>,
        /// The file from which the launcher reads its programs. `program` then holds its lines, each
        /// after a `:`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub program_file: Option<ProgramFile>,
        /// The program's file, if it was found.
        pub program_path: Option<String>,
        /// The number of ranks asked for.
        pub ranks: Option<u32>,
        /// The hosts asked for by option or host file, in order, without slot counts.
        pub hosts: Vec<String>,
        /// The script that made this launch, if the command was one.
        pub script: Option<String>,
        /// The files that the script connected to the launcher's standard streams.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub redirections: Vec<Redirection>,
        /// The option or variable that keeps the launcher's LD_LIBRARY_PATH from the ranks.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path_withheld_by: Option<String>,
        /// The variables to which the ranks' container gives values of its own.
        #[serde(skip_serializing_if = "Environment::is_empty")]
        pub set_inside: Environment,
        /// Whether those values override the runtime's option for variables.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub image_wins: bool,
    }

    /// A file that names a launch's programs.
    pub struct ProgramFile {
        pub path: String,
        /// The words after it on the line, which every program gets too.
        pub arguments: Vec<String>,
        /// For each program its ranks, such as `0-3`, where the file gives them so.
        pub ranks: Vec<String>,
    }

    /// A standard stream that is connected to a file.
    pub struct Redirection {
        /// 0, 1 or 2.
        pub descriptor: u8,
        pub path: String,
        pub appends: bool,
    }

    /// One option of a launcher.
    pub struct LauncherOption {
        /// As typed, with its dashes. A later letter of a cluster such as `-ln2` has none.
        pub name: String,
        /// The name that an abbreviation stands for, without dashes. Empty if it stands for none.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub full_name: Option<String>,
        pub values: Vec<String>,
        /// What stood between the name and an attached value: `=`, or nothing as in `-N2`.
        pub joiner: Option<String>,
    }
}

impl LauncherOption {
    /// The full name, without dashes.
    pub(crate) fn key(&self) -> &str {
        let typed = self.name.trim_start_matches('-');
        self.full_name.as_deref().unwrap_or(typed)
    }

    fn continues_cluster(&self) -> bool {
        self.name.len() == 1 && self.name != "-"
    }

    /// The words that give a launcher this option alone.
    pub(crate) fn words(&self) -> Vec<String> {
        let dash = if self.continues_cluster() { "-" } else { "" };
        let mut first = format!("{dash}{}", self.name);
        let mut values = self.values.iter().cloned();
        if let Some(joiner) = &self.joiner {
            first = format!("{first}{joiner}{}", values.next().unwrap_or_default());
        }
        std::iter::once(first).chain(values).collect()
    }

    /// The words of some options, with their clusters as typed.
    pub(crate) fn line(options: &[Self]) -> Vec<String> {
        let mut line: Vec<String> = Vec::new();
        for option in options {
            let mut words = option.words();
            if let Some(cluster) = line.last_mut().filter(|_| option.continues_cluster()) {
                cluster.push_str(&words.remove(0)[1..]);
            }
            line.append(&mut words);
        }
        line
    }

    /// Removes options. The next letter of a cluster then starts a word of its own.
    pub(crate) fn retain(options: &mut Vec<Self>, mut keep: impl FnMut(&Self) -> bool) {
        let mut follows_gap = false;
        options.retain_mut(|option| {
            if follows_gap && option.continues_cluster() {
                option.name.insert(0, '-');
            }
            follows_gap = !keep(option);
            !follows_gap
        });
    }
}

impl Invocation {
    /// The last option with one of these names, given without dashes.
    pub(crate) fn option(&self, keys: &[&str]) -> Option<&LauncherOption> {
        self.options.iter().rfind(|it| keys.contains(&it.key()))
    }

    /// The first value of [`Self::option`].
    pub(crate) fn value(&self, keys: &[&str]) -> Option<&str> {
        self.option(keys)?.values.first().map(String::as_str)
    }
}
