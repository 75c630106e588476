//! Finds the files that a command line names.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::case::Environment;

/// The last part of a path.
pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether a command is a Python interpreter.
pub(crate) fn is_python(command: &str) -> bool {
    let name = base_name(command);
    let version = name.strip_prefix("python").or(name.strip_prefix("pypy"));
    version.is_some_and(|version| {
        version
            .chars()
            .all(|c| c.is_ascii_digit() || ".t".contains(c))
    })
}

/// The executable file that a shell in `folder` would run for `word`.
pub(crate) fn resolve(word: &str, environment: &Environment, folder: &Path) -> Option<PathBuf> {
    let executable = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let tidy = |path: PathBuf| path.components().collect();
    if word.contains('/') {
        return Some(folder.join(word)).filter(executable).map(tidy);
    }
    let path = environment
        .get("PATH")
        .map_or("/usr/bin:/bin", String::as_str);
    path.split(':')
        .map(|entry| folder.join(entry).join(word))
        .find(executable)
        .map(tidy)
}

/// The text of a small regular file. A pipe is refused, since what we read the launcher could not.
pub(crate) fn read_text(file: &Path) -> std::io::Result<String> {
    tracing::debug!(path = ?file, "reading");
    if !file.metadata()?.is_file() {
        return Err(std::io::Error::other("not a regular file"));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(file)?
        .take(16 << 20)
        .read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}

/// Whether a variable's name fits a pattern that may end in `*`.
pub(crate) fn name_fits(pattern: &str, name: &str) -> bool {
    let start = pattern.strip_suffix('*');
    start.map_or(pattern == name, |start| name.starts_with(start))
}
