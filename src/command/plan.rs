//! Everything that decides how a launch starts.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::directives::Origin;
use super::options::Role;
use super::prefix::{self, Effect};
use super::{lookup, option, parse};
use crate::case::{Environment, Invocation, LauncherFamily, LauncherOption, Limits};
use crate::launcher::{FileForm, Launcher};

/// A launch with its environment, limits and folder. The environment is whole, so never save this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) invocation: Invocation,
    pub(crate) environment: Environment,
    pub(crate) limits: Limits,
    pub(crate) folder: String,
    /// The umask, where it is not simply inherited.
    #[serde(default)]
    pub(crate) umask: Option<u32>,
}

impl Plan {
    /// Understands a command that is to run in this setting.
    pub(crate) fn new(
        words: &[String],
        mut environment: Environment,
        limits: Limits,
        folder: String,
    ) -> Self {
        let invocation = parse::invocation(words, &mut environment, Path::new(&folder));
        let mut plan = Self {
            invocation,
            environment,
            limits,
            folder,
            umask: None,
        };
        plan.derive();
        plan
    }

    /// Fills in what follows from the options and the program.
    pub(super) fn derive(&mut self) {
        let parts = parse::parts(&self.invocation);
        let program = parts.first().map(|part| &self.invocation.program[part.at]);
        let file = program.and_then(|word| self.find_program(word));
        let ranks_of = |options: &[LauncherOption]| {
            let option = options
                .iter()
                .rfind(|option| self.role(option) == Role::Ranks)?;
            option
                .values
                .first()?
                .parse::<u32>()
                .ok()
                .filter(|&ranks| ranks > 0)
        };
        let ranks = match parse::sections(&self.invocation) {
            // A container may hold a launcher.
            _ if self.invocation.family == LauncherFamily::Singleton => program
                .is_none_or(|word| !crate::container::is_runtime(word))
                .then_some(1),
            _ if self.file_form() == Some(FileForm::Ranks) => ranks_of(&self.invocation.options),
            Ok(sections) => {
                let own = [&self.invocation.options].into_iter();
                let all = own.chain(sections.iter().skip(1).map(|part| &part.options));
                // A section may hold only options, for all the others.
                let counted =
                    |(_, part): &(_, &parse::Part)| part.at < part.end || parts.is_empty();
                let mut counts = all
                    .zip(&sections)
                    .filter(counted)
                    .map(|(it, _)| ranks_of(it));
                counts.try_fold(0, |sum: u32, count| sum.checked_add(count?))
            }
            Err(_) => None,
        };
        self.invocation.program_path = file.map(|file| file.to_string_lossy().into());
        self.invocation.ranks = ranks;
        self.invocation.hosts = self.typed_hosts();
    }

    /// The launcher's record.
    pub(crate) fn launcher(&self) -> &'static Launcher {
        self.invocation.family.record()
    }

    /// The folder that the launcher is installed under.
    pub(crate) fn launcher_prefix(&self) -> Option<PathBuf> {
        let real = Path::new(self.invocation.launcher_path.as_ref()?)
            .canonicalize()
            .ok()?;
        Some(real.parent()?.parent()?.into())
    }

    /// The command's words.
    pub(crate) fn words(&self) -> Vec<String> {
        let invocation = &self.invocation;
        let mut words = invocation.prefix.clone();
        words.extend(Some(invocation.launcher.clone()).filter(|launcher| !launcher.is_empty()));
        words.extend(invocation.verb.clone());
        words.extend(LauncherOption::line(&invocation.options));
        words.extend(self.operands());
        words
    }

    /// Why the line is not fully understood. The user's own run of such a line is never edited.
    pub(crate) fn not_understood(&self) -> Option<String> {
        if let Err(reason) = parse::sections(&self.invocation) {
            return Some(reason);
        }
        let syntax = self.launcher().syntax?;
        for line in (self.launcher().configuration)(self) {
            if let Some(option) = syntax.doubt(&line.options) {
                return Some(format!("{option} in {} is not a known option", line.place));
            } else if line.has_more {
                return Some(format!("{} names a program", line.place));
            }
        }
        let hiding = self.directives_for(&[Role::ProgramFile]).pop();
        let hiding = hiding.filter(|_| self.invocation.program_file.is_none())?;
        Some(format!("{hiding} hides the program"))
    }

    /// What has the launcher copy the program, or start it in a container, a debugger or a terminal.
    pub(crate) fn intercepts_program(&self) -> Option<String> {
        self.directives_for(&[Role::Intercepts, Role::Transfers, Role::Container])
            .pop()
            .map(|it| it.to_string())
    }

    /// Whether the launcher itself starts the ranks in a container.
    pub(crate) fn starts_container(&self) -> bool {
        !self.directives_for(&[Role::Container]).is_empty()
    }

    /// What sends or copies the ranks' output elsewhere than to the launcher's, or reformats it.
    pub(crate) fn diverts_output(&self) -> Option<String> {
        self.directives_for(&[Role::Output])
            .pop()
            .map(|it| it.to_string())
    }

    /// The folder in which the ranks are to start.
    pub(crate) fn rank_folder(&self) -> PathBuf {
        let option = self
            .invocation
            .options
            .iter()
            .rfind(|it| self.role(it) == Role::Folder);
        let folder = Path::new(&self.folder).join(option.map_or("", |it| &it.values[0]));
        folder.components().collect()
    }

    /// The option or variable that keeps a variable of the launcher's from the ranks.
    pub(crate) fn withholder_of(&self, name: &str) -> Option<String> {
        if !self.environment.contains_key(name) || (self.launcher().passes)(self, name) {
            return None;
        }
        let limit = self
            .directives_for(&[Role::LimitsEnvironment, Role::SetsList(',')])
            .pop()?;
        // Its value may hold secrets.
        Some(match limit.origin {
            Origin::Option(typed) => typed.split([' ', '=']).next()?.into(),
            Origin::Variable | Origin::File(_) => limit.name,
        })
    }

    /// The file that a rank would run for `word`.
    pub(crate) fn find_program(&self, word: &str) -> Option<PathBuf> {
        let folder = self.rank_folder();
        let find = |word: &str| lookup::resolve(word, &self.environment, &folder);
        find(word)
            .or_else(|| find(&format!("./{word}")).filter(|_| self.launcher().searches_folder))
    }

    /// The environment as a rank gets it, before the launcher's options add to it.
    ///
    /// A library's settings that the launcher holds back are left out. Paths stay, since the launcher
    /// itself is found through them.
    pub(crate) fn rank_environment(&self) -> Environment {
        let launcher = self.launcher();
        let mut environment = self.environment.clone();
        environment.retain(|name, _| {
            !crate::probe::is_library_setting(name)
                || launcher
                    .own_variables
                    .iter()
                    .any(|prefix| name.starts_with(prefix))
                || (launcher.passes)(self, name)
        });
        self.after_prefixes(environment)
    }

    /// An environment with what the prefixes of the first program do to it.
    pub(crate) fn after_prefixes(&self, mut environment: Environment) -> Environment {
        for used in prefix::leading(&self.invocation.program).unwrap_or_default() {
            used.apply(&mut environment);
        }
        environment
    }

    /// Whether a preloaded library would not reach the ranks through the launcher's environment.
    pub(crate) fn drops_preload(&self) -> bool {
        const NAME: &str = "LD_PRELOAD";
        let invocation = &self.invocation;
        let parts = parse::parts(invocation);
        let lines = parts
            .iter()
            .map(|part| &invocation.program[part.command..part.at]);
        let prefixes = lines
            .chain([invocation.prefix.as_slice()])
            .flat_map(prefix::leading);
        let ours = Environment::from([(NAME.into(), "ours".into())]);
        let interferes = |used: prefix::Used| {
            let mut after = ours.clone();
            used.apply(&mut after);
            used.prefix.effect == Effect::Isolates || after.get(NAME) != ours.get(NAME)
        };
        let setters =
            self.directives_for(&[Role::Sets(""), Role::SetsList(','), Role::SetsList(';')]);
        prefixes.flatten().any(interferes)
            || !(self.launcher().passes)(self, NAME)
            || setters.iter().any(|setter| setter.value.contains(NAME))
    }

    /// Gives the job the name that it would have had, before a wrapper takes its program's place.
    pub(crate) fn keep_job_name(&mut self) {
        let name = self
            .launcher()
            .syntax
            .and_then(|syntax| syntax.spell(Role::JobName));
        if let Some((name, part)) = name.zip(parse::parts(&self.invocation).first())
            && self.directives_for(&[Role::JobName]).is_empty()
        {
            let file = self.invocation.program_file.as_ref().map(|file| &file.path);
            let program = lookup::base_name(file.unwrap_or(&self.invocation.program[part.command]));
            self.invocation.options.insert(0, option(&name, &[program]));
        }
    }

    /// The options that only bind or map ranks.
    pub(crate) fn placement_options(&self) -> impl Iterator<Item = &LauncherOption> {
        self.invocation
            .options
            .iter()
            .filter(|option| self.role(option) == Role::Mapping)
    }

    /// Whether a launcher whose options we know starts the ranks.
    pub(crate) fn has_known_launcher(&self) -> bool {
        self.invocation.family != LauncherFamily::Singleton && self.launcher().syntax.is_some()
    }
}
