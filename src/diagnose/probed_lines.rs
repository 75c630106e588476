//! What the probes saw, written as lines that `log` patterns can match.

use std::borrow::Cow;

use crate::case::{Case, Component, Line, Node};

/// The job's output, and after it what `ucx_info -v` would print, for the rules that read that.
pub(super) fn after_output(case: &Case) -> Cow<'_, [Line]> {
    let mut lines = Cow::from(&case.output.lines);
    // Zeros mislead nobody, and would put a note on each healthy job of some distributions.
    let healthy = case.run.as_ref().is_some_and(|run| !run.failed());
    let banner = case.rank_node().and_then(ucx_banner);
    if let Some(text) = banner.filter(|text| !(healthy && text.contains("revision 0000000"))) {
        lines.to_mut().push(Line {
            source: case.output.sources.len(),
            text,
            ..Line::default()
        });
    }
    lines
}

fn ucx_banner(node: &Node) -> Option<String> {
    let ucx = node.ucx.as_ref()?;
    let (version, revision) = (ucx.version.as_ref()?, ucx.revision.as_ref()?);
    let library = node
        .program
        .as_ref()
        .and_then(|it| it.library(Component::Ucx));
    let package = library.and_then(|library| library.package.as_ref());
    let package = package.map(|package| {
        let details = package.version.iter().chain(&package.build);
        let words = [&package.manager, &package.name].into_iter().chain(details);
        format!(
            " in package {}",
            words.cloned().collect::<Vec<_>>().join(" ")
        )
    });
    Some(format!(
        "# Version {version} revision {revision}{}",
        package.unwrap_or_default()
    ))
}
