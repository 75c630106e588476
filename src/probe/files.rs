//! Small, bounded readers for /proc, /sys and configuration files.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// The most that is read of one file.
const MOST_BYTES: u64 = 32 << 20;

/// Opens a regular file. A pipe or a device in its place is refused, as reading it may never end.
pub(super) fn open(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path);
    tracing::debug!(?path, error = file.as_ref().err().map(reason), "reading");
    let file = file?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok(file)
}

/// A file's text.
pub(super) fn read(path: impl AsRef<Path>) -> io::Result<String> {
    let mut bytes = Vec::new();
    open(path.as_ref())?
        .take(MOST_BYTES)
        .read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// The trimmed text of a file that holds one value.
pub(super) fn value(path: impl AsRef<Path>) -> Option<String> {
    Some(read(path).ok()?.trim().to_owned()).filter(|text| !text.is_empty())
}

/// The number in a file that holds one.
pub(super) fn number<T: std::str::FromStr>(path: impl AsRef<Path>) -> Option<T> {
    value(path)?.parse().ok()
}

/// The rest of the first line that starts with `key`.
pub(super) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    Some(text.lines().find_map(|line| line.strip_prefix(key))?.trim())
}

/// The names in a folder, with `cpu2` before `cpu10`. None if it cannot be listed.
pub(super) fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| text(entry.file_name())).collect();
    names.sort_by_cached_key(|name| {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        (stem.to_owned(), name.len(), name.clone())
    });
    names
}

/// The paths in a folder, in the order of [`names`].
pub(super) fn paths(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    let names = names(&folder).into_iter();
    names.map(move |name| folder.as_ref().join(name))
}

/// Whether two paths lead to one file.
pub(super) fn same(one: impl AsRef<Path>, other: impl AsRef<Path>) -> bool {
    one.as_ref() == other.as_ref() || real(one) == real(other)
}

/// A path with its links resolved, or as it is if it leads nowhere.
pub(super) fn real(path: impl AsRef<Path>) -> PathBuf {
    fs::canonicalize(&path).unwrap_or_else(|_| path.as_ref().into())
}

/// The last part of a path.
pub(super) fn base_name(path: impl AsRef<Path>) -> String {
    text(path.as_ref().file_name().unwrap_or_default())
}

/// The folder that holds a file.
pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The last part of a link's target.
pub(super) fn link_name(path: impl AsRef<Path>) -> Option<String> {
    fs::read_link(path).ok().map(base_name)
}

/// A path as text.
pub(super) fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().into()
}

/// An error in the system's words, without its number.
pub(super) fn reason(error: &io::Error) -> String {
    let mut text = error.to_string();
    text.truncate(text.find(" (os error").unwrap_or(text.len()));
    text
}
