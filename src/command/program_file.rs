//! Launches whose programs stand in a file: read as the parts of one line, and written back.

use std::path::Path;

use itertools::Itertools;

use super::{Plan, Role, lookup, parse};
use crate::case::{Invocation, ProgramFile};
use crate::launcher::FileForm;

/// The least that any launcher reads of such a file.
const MOST_BYTES: usize = 60_000;

/// Launchers differ in how they read quotes, comments and continued lines.
fn is_plain(word: &str) -> bool {
    let special = |c: char| c.is_whitespace() || c.is_control() || "'\"\\#".contains(c);
    !word.is_empty() && !word.contains(special) && !word.contains("//")
}

/// Puts the file's programs into an invocation, if a copy of the file can be made that means the same.
pub(super) fn read(invocation: &mut Invocation, folder: &Path) -> Option<()> {
    let launcher = invocation.family.record();
    let (name, form) = launcher.program_file?;
    let option = invocation.option(&[name])?;
    let path = match form {
        FileForm::Parts => option
            .values
            .first()
            .filter(|_| invocation.program.is_empty())?,
        FileForm::Ranks => invocation.program.first()?,
    };
    let file = folder.join(path);
    let text = lookup::read_text(&file).ok()?;
    // A byte order mark is dropped in decoding, and the launcher stumbles over it.
    let is_exact = file.metadata().ok()?.len() == text.len() as u64;
    let lines = text.split('\n').filter(|line| !line.starts_with('#'));
    let (mut program, mut ranks) = (Vec::new(), Vec::new());
    for line in lines.filter(|line| !line.trim_matches([' ', '\t']).is_empty()) {
        let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty());
        words
            .clone()
            .all(|word| is_plain(word) && word != ":")
            .then_some(())?;
        if form == FileForm::Ranks {
            ranks.extend(words.next().map(String::from));
        }
        program.extend([":"].into_iter().chain(words).map(String::from));
    }
    let mut read = Invocation {
        program_file: Some(ProgramFile {
            path: path.clone(),
            arguments: invocation.program.iter().skip(1).cloned().collect(),
            ranks,
        }),
        ..invocation.clone()
    };
    let is_heterogeneous = std::mem::replace(&mut read.program, program).contains(&":".into());
    let (parts, file) = (parse::parts(&read), read.program_file.as_ref()?);
    let fits_form = form == FileForm::Parts
        || (parts.len() == file.ranks.len() && parts.iter().all(|it| it.options.is_empty()));
    let is_sure = is_exact && !is_heterogeneous && fits_form && text.len() <= MOST_BYTES;
    (is_sure && !parts.is_empty()).then(|| *invocation = read)
}

impl Plan {
    pub(crate) fn file_form(&self) -> Option<FileForm> {
        let (_, form) = self.launcher().program_file?;
        self.invocation.program_file.as_ref().map(|_| form)
    }

    /// The words after the options, as they are typed.
    pub(super) fn operands(&self) -> Vec<String> {
        match self.invocation.program_file.as_ref().zip(self.file_form()) {
            None => self.invocation.program.clone(),
            Some((_, FileForm::Parts)) => Vec::new(),
            Some((file, FileForm::Ranks)) => {
                [vec![file.path.clone()], file.arguments.clone()].concat()
            }
        }
    }

    /// Makes this a launch without the file. The programs stay, as parts of its line.
    pub(super) fn drop_program_file(&mut self) {
        if let Some((name, _)) = self.launcher().program_file
            && self.invocation.program_file.take().is_some()
        {
            self.retain_options(|role, option| option.key() != name && role != Role::ProgramFile);
        }
    }

    /// Types the file's programs on the line, where the launcher has a way to.
    pub(super) fn inline_program_file(&mut self) {
        if self.file_form() == Some(FileForm::Parts) {
            self.drop_program_file();
            let options = crate::case::LauncherOption::line(&self.invocation.options);
            let words = [&options, &self.invocation.program[1..]].concat();
            parse::split_options(&mut self.invocation, &words);
        }
    }

    /// The text of a file with the programs as they are now, unless a word cannot be written there.
    pub(crate) fn program_file_text(&self) -> Option<String> {
        let (file, form) = self
            .invocation
            .program_file
            .as_ref()
            .zip(self.file_form())?;
        let written = |word: &String| match form {
            _ if is_plain(word) => Some(word.clone()),
            FileForm::Ranks if !word.contains(['\'', '\\', '\n']) => Some(format!("'{word}'")),
            FileForm::Ranks | FileForm::Parts => None,
        };
        let mut text = String::new();
        let lines = self.invocation.program.split(|word| word == ":").skip(1);
        for (number, words) in lines.enumerate() {
            let words: Option<Vec<_>> = words.iter().map(written).collect();
            text += &(file.ranks.get(number).into_iter().chain(&words?).join(" ") + "\n");
        }
        Some(text).filter(|text| text.len() <= MOST_BYTES)
    }

    /// Has the launcher read the programs from another path.
    pub(crate) fn move_program_file(&mut self, path: &str) {
        let name = self.launcher().program_file.map(|(name, _)| name);
        let options = self.invocation.options.iter_mut();
        let values = options
            .filter(|it| Some(it.key()) == name)
            .flat_map(|it| &mut it.values);
        let own = self
            .invocation
            .program_file
            .iter_mut()
            .map(|file| &mut file.path);
        values.chain(own).for_each(|old| *old = path.into());
    }
}
