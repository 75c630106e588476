//! Standard output and standard error, which may be closed or full.

use std::io::{self, Write};

use anyhow::Context;

/// Writes to standard output. A reader that has left is no error.
pub(super) fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Tells the user something on standard error, if it can. Batch logs keep it, so it is masked.
pub(super) fn say(message: impl std::fmt::Display) {
    let message = crate::report::Secrets::of_process().masked(&message.to_string());
    let _ = writeln!(io::stderr(), "mpi-doctor: {message}");
}
