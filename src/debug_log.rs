//! `--debug-log`: a file of what the tool itself did, with secrets masked.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::report::{self, Secrets, terminal_safe};

/// Tells the process that runs the probes which file to add to. The job never gets it.
const VARIABLE: &str = "MPI_DOCTOR_PROBE_LOG";

static LOG: OnceLock<Log> = OnceLock::new();

struct Log {
    path: PathBuf,
    file: File,
    secrets: Secrets,
}

/// Starts a new log, which only its owner can read.
pub(crate) fn start(path: &Path, secrets: Secrets) -> io::Result<()> {
    report::save(path, "")?;
    append_to(path, secrets)?;
    tracing::debug!("mpi-doctor {}", env!("CARGO_PKG_VERSION"));
    Ok(())
}

/// The variable with which a child that calls [`join`] adds to this log.
pub(crate) fn for_child() -> Option<(&'static str, &'static Path)> {
    Some((VARIABLE, &LOG.get()?.path))
}

/// Adds to the parent's log, if it has one.
pub(crate) fn join(secrets: impl FnOnce() -> Secrets) {
    if let Some(path) = std::env::var_os(VARIABLE) {
        // The probes matter more than their log.
        let _ = append_to(Path::new(&path), secrets());
    }
}

/// Masks the log again with secrets that were learnt after its first lines, as from the job.
pub(crate) fn mask_again(secrets: impl FnOnce() -> Secrets) -> io::Result<()> {
    let Some(log) = LOG.get() else {
        return Ok(());
    };
    if report::replaced_file(&log.path)?.is_none() {
        return Ok(());
    }
    let (mut file, mut text) = (&log.file, String::new());
    file.rewind()?;
    file.read_to_string(&mut text)?;
    let text = masked(&text, &secrets());
    file.set_len(0)?;
    file.write_all(text.as_bytes())
}

fn append_to(path: &Path, secrets: Secrets) -> io::Result<()> {
    let is_file = report::replaced_file(path)?.is_some();
    let file = OpenOptions::new().read(is_file).append(true).open(path)?;
    let path = std::path::absolute(path)?;
    let log = LOG.get_or_init(|| Log {
        path,
        file,
        secrets,
    });
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::DEBUG)
        .with_level(false)
        .log_internal_errors(false)
        .with_writer(move || log);
    tracing::subscriber::set_global_default(subscriber.finish()).map_err(io::Error::other)
}

impl Write for &Log {
    /// Takes one whole event, and adds it in one write, so that processes do not mix their lines.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = masked(&String::from_utf8_lossy(event), &self.secrets);
        (&self.file)
            .write_all(text.as_bytes())
            .map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn masked(text: &str, secrets: &Secrets) -> String {
    let mut lines = Vec::from_iter(text.trim_end().lines().map(String::from));
    secrets.mask(&mut lines);
    lines
        .iter()
        .map(|line| format!("{}\n", terminal_safe(line)))
        .collect()
}
