//! The ticket that is written as soon as a start stalls, while the job goes on.

use std::io;
use std::path::PathBuf;

use crate::report::{self, Format, Report};

/// Where the user wants the report, and in what form.
#[derive(Clone, Debug)]
pub(crate) struct TicketOptions {
    pub(crate) output: Option<PathBuf>,
    pub(crate) format: Format,
    pub(crate) anonymize: bool,
}

/// A stall that has not resolved.
#[derive(Debug)]
pub(crate) struct Stall {
    pub(crate) report: Report,
    /// Where its ticket is, or why it could not be written.
    ticket: io::Result<PathBuf>,
}

impl Stall {
    pub(super) fn write(report: Report, options: &TicketOptions) -> Self {
        // A pipe or a device takes one report only, and that is the last.
        let is_file = |path: &PathBuf| {
            !path.starts_with("/dev") && path.metadata().map_or(true, |it| it.is_file())
        };
        let temporary = || {
            let file = tempfile::Builder::new()
                .prefix("mpi-doctor-stall-")
                .tempfile()?;
            Ok(file.keep()?.1)
        };
        let path = options
            .output
            .clone()
            .filter(is_file)
            .map_or_else(temporary, Ok);
        let ticket = path.and_then(|path| {
            report::save(&path, &report.render(options.format, options.anonymize))?;
            path.canonicalize()
        });
        Self { report, ticket }
    }

    /// A stall that resolves leaves no error behind.
    pub(super) fn withdraw(&self) {
        if let Ok(path) = &self.ticket {
            let _ = std::fs::remove_file(path);
        }
    }

    /// Who waits for whom, the likely cause, and where the ticket is, each as a sentence.
    pub(crate) fn sentences(&self) -> Vec<String> {
        let report = self.report.shareable(false);
        let groups = report.case.run.iter().flat_map(|run| &run.ranks);
        let ranks: Vec<_> = groups.map(report::words::rank_group).collect();
        let ranks = (!ranks.is_empty()).then(|| format!("Now: {}.", ranks.join("; ")));
        let cause = report
            .diagnosis
            .root_cause()
            .map(|cause| format!("{}.", cause.title));
        let ticket = match &self.ticket {
            Ok(path) => format!("The ticket is in {}.", path.display()),
            Err(error) => format!("No ticket could be written: {error}."),
        };
        let all = cause.into_iter().chain(ranks).chain([ticket]);
        all.map(|sentence| report::terminal_safe(&sentence).into())
            .collect()
    }
}
