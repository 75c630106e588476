//! Writes a report to a file: all of it or nothing, and for its owner only.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Writes a file atomically, for its owner only. A link is followed. A device, a pipe or an open
/// descriptor such as /dev/stdout is written to, and never replaced.
pub(crate) fn save(path: &Path, text: &str) -> io::Result<()> {
    tracing::debug!(?path, "writing");
    let Some(target) = replaced_file(path)? else {
        return write_stream(path, text);
    };
    let folder = target.parent().filter(|folder| *folder != Path::new(""));
    let folder = folder.unwrap_or(Path::new("."));
    // The temporary file's name would only confuse the reader of an error.
    let mut file = tempfile::Builder::new()
        .prefix(".mpi-doctor-")
        .make_in(folder, create_private)?;
    file.write_all(text.as_bytes())
        .map_err(|error| error.kind())?;
    file.as_file().sync_all()?;
    file.persist(target).map_err(|failure| failure.error)?;
    Ok(())
}

fn create_private(path: &Path) -> io::Result<fs::File> {
    use std::os::unix::fs::OpenOptionsExt;
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
}

/// The plain file that saving would replace or create. None for a stream.
pub(crate) fn replaced_file(path: &Path) -> io::Result<Option<PathBuf>> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let folder = path.parent().unwrap_or(Path::new(""));
        let kind = match fs::symlink_metadata(&path) {
            Ok(metadata) => metadata.file_type(),
            Err(_) => return Ok(Some(path)),
        };
        if kind.is_file() {
            return Ok(Some(path));
        }
        // A link in /proc stands for an open descriptor, whose file others are writing to.
        let in_proc = fs::canonicalize(folder).is_ok_and(|folder| folder.starts_with("/proc"));
        if in_proc || !kind.is_symlink() {
            return Ok(None);
        }
        path = folder.join(fs::read_link(&path)?);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

fn write_stream(path: &Path, text: &str) -> io::Result<()> {
    // Opening these again would fail for a socket, and lose the shell's place in a file.
    let mut stream: Box<dyn Write> = match path.to_str() {
        Some("/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1") => Box::new(io::stdout()),
        Some("/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2") => Box::new(io::stderr()),
        _ => Box::new(OpenOptions::new().append(true).open(path)?),
    };
    let written = stream.write_all(text.as_bytes());
    match written.and_then(|()| stream.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
