//! A workflow annotation for GitHub Actions.

use super::text;
use super::ticket::Ticket;

/// The command that shows the verdict on a workflow's page, or else the first warning.
pub(super) fn annotation(ticket: &Ticket) -> Option<String> {
    let mut diagnostics = ticket.diagnostics.iter();
    let diagnostic =
        diagnostics.find(|diagnostic| ["error", "warning"].contains(&diagnostic.level))?;
    let title = escape(&format!("mpi-doctor: {}", diagnostic.title));
    let title = title.replace(':', "%3A").replace(',', "%2C");
    let message = escape(text::brief(diagnostic).trim_end());
    Some(format!("::{} title={title}::{message}\n", diagnostic.level))
}

fn escape(text: &str) -> String {
    super::escape::ci_safe(text)
        .replace('%', "%25")
        .replace('\n', "%0A")
}
