//! Where the site's and the user's rules are, and their files.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use walkdir::WalkDir;

const LARGEST_FILE: u64 = 1 << 20;

/// A folder of rules, or one rule file.
pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// Whether the user named it, so that its absence is a mistake.
    pub(super) named: bool,
}

/// The folders in force. A later one overrides an earlier one.
pub(super) fn in_force(named: &[PathBuf]) -> Vec<Folder> {
    let variable = |name| Some(PathBuf::from(env::var_os(name)?)).filter(|it| it.is_absolute());
    let prefix = || Some(env::current_exe().ok()?.parent()?.parent()?.join("etc"));
    let user = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
    let usual = [Some("/etc".into()), prefix(), user].into_iter().flatten();
    let usual = usual.map(|base: PathBuf| Folder {
        path: base.join("mpi-doctor"),
        named: false,
    });
    let listed = env::var_os("MPI_DOCTOR_KNOWLEDGE").unwrap_or_default();
    let named = env::split_paths(&listed).chain(named.iter().cloned());
    let named = named.filter(|path| !path.as_os_str().is_empty());
    usual
        .chain(named.map(|path| Folder { path, named: true }))
        .collect()
}

impl Folder {
    /// Its TOML files in order, and what could not be listed.
    pub(super) fn files(&self) -> Vec<Result<PathBuf, String>> {
        if !self.named && !self.path.is_dir() {
            return Vec::new();
        }
        let walk = WalkDir::new(&self.path)
            .follow_links(true)
            .max_depth(4)
            .sort_by_file_name();
        let visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        let is_rule = |entry: &walkdir::DirEntry| {
            let ending = entry.path().extension().unwrap_or_default();
            entry.file_type().is_file()
                && (ending.eq_ignore_ascii_case("toml") || entry.depth() == 0)
        };
        let describe = |error: walkdir::Error| {
            let path = error.path().unwrap_or(&self.path).display();
            let cause = error.io_error().map(ToString::to_string);
            let cause = cause.as_deref().unwrap_or("a loop of links");
            format!("{path}: cannot read rules: {cause}")
        };
        let files = walk.into_iter().filter_entry(visible).filter_ok(is_rule);
        files
            .map(|entry| Ok(entry.map_err(describe)?.into_path()))
            .collect()
    }
}

/// A file's text, whichever editor saved it.
pub(super) fn read(path: &Path) -> Result<String, String> {
    tracing::debug!(?path, "reading");
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("{name}: {error}"))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(format!("{name}: a rule file may be at most 1 MiB"));
    }
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    if damaged {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        let message = "this is not UTF-8: save the file as UTF-8";
        return Err(super::fault::at(&name.to_string(), &text, offset, message));
    }
    // A rule copied from a web page has no-break spaces, which no cleaned log has.
    let text = text.replace('\u{a0}', " ");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
