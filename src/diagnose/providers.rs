//! Names the module or environment behind what a finding blames.

use std::path::Path;

use crate::case::{Case, Change, Finding, Fix, Provider, Severity};

/// Adds it to each error whose fixes take away something that it gave.
pub(super) fn name(case: &Case, findings: &mut [Finding]) {
    let providers = case.launcher_node().map_or(&[][..], |node| &node.providers);
    for finding in findings
        .iter_mut()
        .filter(|it| it.severity == Severity::Error)
    {
        let text = format!("{} {}", finding.title, finding.explanation);
        let mut changes = finding.fixes.iter().filter_map(|fix| fix.change.as_ref());
        let found = changes.find_map(|change| {
            let mut all = providers.iter();
            all.find_map(|provider| Some((provider, undone(case, change, provider, &text)?)))
        });
        let Some((Provider { title, undo, .. }, what)) = found else {
            continue;
        };
        finding.explanation += &format!("\n\n{what} comes from {title}.");
        let fix = Fix {
            summary: format!("Do without {title}"),
            command: Some(undo.clone()),
            cost: Some("All else that it provides goes too.".into()),
            ..Fix::default()
        };
        finding.fixes.insert(1, fix);
    }
}

/// What a change takes away of a provider's, in words. `text` is what the finding says.
fn undone(case: &Case, change: &Change, provider: &Provider, text: &str) -> Option<String> {
    let Provider {
        variable, value, ..
    } = provider;
    if variable == "PATH" {
        let launch = case.invocation.as_ref()?;
        let file = launch.launcher_path.as_ref()?;
        let is_found_there =
            !launch.launcher.contains('/') && Path::new(file).parent()? == Path::new(value);
        return (change.use_launcher.is_some() && is_found_there)
            .then(|| format!("The launcher {file}"));
    }
    if let Some(entries) = change.remove_path.get(variable) {
        let is_removed = entries
            .split(':')
            .any(|it| Path::new(it) == Path::new(value));
        return is_removed.then(|| format!("{value} in {variable}"));
    }
    let is_replaced = change.unset.contains(variable) || change.set.contains_key(variable);
    (is_replaced && text.contains(variable.as_str())).then(|| variable.clone())
}
