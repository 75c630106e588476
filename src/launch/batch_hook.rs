//! Gets the shim into a batch job whose script stays as it is.
//!
//! bash expands `BASH_ENV` before it runs a script, and reads the file that results. Ours runs
//! `mpi-doctor __batch`, which names a file that preloads the shim only if that works on the job's
//! node. Wherever anything is missing, the job runs as it would have.

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::shim::{self, Link, Numbering};
use super::{own_environment, own_path, payload, sys};
use crate::case::Environment;
use crate::command::quote;
use crate::scheduler;

/// Set in a job whose launches are recorded.
pub(super) const RECORDS: &str = "MPI_DOCTOR_RECORDS";
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
/// Ends what is put before a command that a scheduler wraps in a script of its own.
const END_OF_PREFIX: &str = " || echo /dev/null)\"; ";

#[derive(Serialize, Deserialize)]
struct Orders {
    /// The job from which this one was submitted.
    outer_job: Option<String>,
    /// The user's own `BASH_ENV`, where ours replaces it.
    bash_env: Option<Option<String>>,
}

/// Where jobs leave the records of their launches: a folder of the user's that nodes share.
pub(crate) fn folder() -> Option<PathBuf> {
    let absolute = |name| {
        std::env::var_os(name)
            .map(PathBuf::from)
            .filter(|it| it.is_absolute())
    };
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    Some(cache?.join("mpi-doctor/jobs"))
}

/// That folder, made if need be, and without old records.
pub(crate) fn tidy_folder() -> Option<PathBuf> {
    let folder = folder()?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)
        .ok()?;
    for entry in folder.read_dir().ok()?.flatten() {
        let age = entry
            .metadata()
            .ok()
            .and_then(|file| file.modified().ok()?.elapsed().ok());
        if age > Some(KEPT_FOR) && entry.path().extension().is_some_and(|it| it != "so") {
            let _ = std::fs::remove_file(entry.path());
        }
    }
    Some(folder)
}

fn hook(environment: &Environment, bash_env: Option<Option<String>>) -> String {
    let orders = Orders {
        outer_job: scheduler::job(environment).map(|(_, id)| id.clone()),
        bash_env,
    };
    format!(
        "$({} __batch {} 2>/dev/null",
        quote(&own_path()),
        payload::encode(&orders)
    )
}

/// Adds the hook to a submitting command's environment, or to the text of `wrapping_option`.
pub(crate) fn add(words: &mut [OsString], environment: &mut Environment, wrapping_option: &str) {
    let attached = format!("{wrapping_option}=");
    let follows = words
        .iter()
        .position(|word| word == wrapping_option)
        .map(|position| (position + 1, ""));
    let joined = words
        .iter()
        .position(|word| word.to_string_lossy().starts_with(&attached));
    // After a script, the word is that script's argument.
    let only_options = |(position, _): &(usize, &str)| {
        !words[1..*position]
            .iter()
            .any(|word| Path::new(word).is_file())
    };
    let wrapped = follows
        .or(joined.map(|position| (position, &*attached)))
        .filter(only_options);
    match wrapped
        .and_then(|(position, start)| Some((position, start, words.get(position)?.to_str()?)))
    {
        Some((position, start, word)) => {
            words[position] =
                format!("{start}{}{}", prefix(environment), &word[start.len()..]).into()
        }
        None => {
            let own = environment.get("BASH_ENV").cloned();
            let fallback = quote(own.as_deref().unwrap_or_default()).into_owned();
            let value = format!("{} || printf %s {fallback})", hook(environment, Some(own)));
            environment.insert("BASH_ENV".into(), value);
        }
    }
}

/// What to put before a command that the scheduler runs with `sh`, which reads no `BASH_ENV`.
fn prefix(environment: &Environment) -> String {
    format!(". \"{}{END_OF_PREFIX}", hook(environment, None))
}

/// A script without that prefix.
pub(crate) fn without_prefix(script: &str) -> String {
    let is_ours = |line: &str| line.starts_with(". \"$(") && line.contains(" __batch ");
    let lines = script.split_inclusive('\n');
    lines
        .map(|line| {
            line.split_once(END_OF_PREFIX)
                .filter(|_| is_ours(line))
                .map_or(line, |(_, rest)| rest)
        })
        .collect()
}

/// `__batch ORDERS`: prints the name of the file that a job's shell is to read.
pub(crate) fn batch_main(arguments: &[String]) -> ExitCode {
    match arguments
        .first()
        .and_then(|word| payload::decode(word))
        .and_then(start_up_file)
    {
        Some(file) => {
            print!("{}", file.display());
            ExitCode::SUCCESS
        }
        None => ExitCode::FAILURE,
    }
}

fn start_up_file(orders: Orders) -> Option<PathBuf> {
    let before = own_environment();
    // Any bash with this variable comes here, such as a site's wrapper of the submitting command.
    let (scheduler, id) =
        scheduler::job(&before).filter(|(_, id)| orders.outer_job.as_ref() != Some(*id))?;
    let is_script = !(scheduler.in_step)(&before) && !before.contains_key(RECORDS);
    let folder = is_script.then(tidy_folder)??;
    let write = |name: String, bytes: &[u8]| {
        let mut file = tempfile::NamedTempFile::new_in(&folder).ok()?;
        std::io::Write::write_all(&mut file, bytes).ok()?;
        file.persist(folder.join(&name))
            .ok()
            .map(|_| folder.join(name))
    };
    // Running jobs load this file again and again, so it is never replaced or removed.
    let hash = std::hash::BuildHasher::hash_one(
        &std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new(),
        shim::WATCHING,
    );
    let name = format!("shim-{hash:016x}.so");
    let shim = Some(folder.join(&name))
        .filter(|it| it.exists())
        .or_else(|| write(name, shim::WATCHING))?;
    let shim = shim
        .to_str()
        .filter(|path| !path.contains([' ', ':']) && sys::can_load_shim(path))?;
    let link = Link {
        token: "batch 0".into(),
        shim: shim.into(),
        events: "none".into(),
        events_inode: String::new(),
    };
    let mut after = before.clone();
    link.install(&mut after, Numbering::Any);
    after.extend([
        (shim::TOOL.into(), own_path()),
        (RECORDS.into(), "1".into()),
    ]);
    let changed = after
        .iter()
        .filter(|&(name, value)| before.get(name) != Some(value));
    let mut text: String = changed
        .map(|(name, value)| format!("export {name}={}\n", quote(value)))
        .collect();
    match &orders.bash_env {
        Some(Some(own)) => text += &format!("BASH_ENV={0}\n[ ! -r {0} ] || . {0}\n", quote(own)),
        Some(None) => text += "unset BASH_ENV\n",
        None => {}
    }
    write(format!("{id}-{}.sh", std::process::id()), text.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_prefix_comes_off_again() {
        let script = format!(
            "#!/bin/sh\n\n{}echo a; echo b\n",
            prefix(&Environment::new())
        );
        assert_eq!(without_prefix(&script), "#!/bin/sh\n\necho a; echo b\n");
    }
}
