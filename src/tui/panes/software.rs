//! The job's settings and libraries, each with where it came from.

use super::section;
use crate::case::{Executable, Node};
use crate::report::{Report, ticket, words};
use crate::tui::page::{Page, Target, span};
use crate::tui::theme;

pub(super) fn page(report: &Report, width: usize) -> Page {
    let Some(node) = ticket::shown_node(&report.case) else {
        return Page::saying(width, "No node was probed.");
    };
    let add_main = |page: &mut Page| {
        page.heading(format!("Settings{}", words::whose(&report.case)));
        add_settings(page, node);
        for (owner, file) in [("program", &node.program), ("launcher", &node.launcher)] {
            file.iter()
                .for_each(|file| add_libraries(page, owner, file));
        }
    };
    Page::two_parts(width, add_main, |page| {
        if node.container.is_some() {
            section::add(page, &ticket::container(&report.case));
        }
        let mut build = ticket::software(report);
        // The libraries have their own list, and the long rows go last.
        build.blocks.truncate(1);
        if let Some(ticket::Block::Rows(ticket::Rows(rows))) = build.blocks.first_mut() {
            rows.sort_by_key(|row| matches!(row.label, "components" | "configured"));
        }
        section::add(page, &build);
        add_environment(page, node);
    })
}

fn add_settings(page: &mut Page, node: &Node) {
    if node.settings.is_empty() {
        page.plain("None is made for MPI or the layers below it.");
    }
    let rows = node.settings.iter().map(|setting| {
        let style = match (setting.overridden, &setting.did_you_mean) {
            (true, _) => theme::QUIET,
            (_, Some(_)) => theme::RISKY,
            _ => theme::PLAIN,
        };
        let texts = ticket::setting_row(setting);
        texts.iter().map(|text| span(text, style)).collect()
    });
    page.table_of(&["setting", "set in"], &rows.collect::<Vec<_>>(), |index| {
        Some(Target::Setting(index))
    });
}

fn add_libraries(page: &mut Page, owner: &str, file: &Executable) {
    if file.libraries.is_empty() && file.missing.is_empty() {
        return;
    }
    page.heading(format!("Libraries of the {owner}, {}", file.path));
    for missing in &file.missing {
        let text = format!("{} is not found", missing.name);
        page.marked(theme::FAILURE, text, theme::BAD);
    }
    for library in &file.libraries {
        let version = library.version.as_deref().unwrap_or_default();
        let package = words::optional(&library.package.as_ref().map(ticket::package));
        let origin = words::list([format!("by {}", library.found_by), package]);
        page.row([
            span(format!("{:23} {version:8} ", library.name), theme::STRONG),
            span(origin, theme::PLAIN),
        ]);
        page.indented(|page| {
            page.quiet(&library.real_path);
            if let Some(hidden) = &library.shadows {
                page.note(theme::WARNING, format!("hides {hidden}"));
            }
        });
    }
}

fn add_environment(page: &mut Page, node: &Node) {
    let mut others = node.environment.clone();
    others.retain(|name, _| node.setting(name).is_none());
    if !others.is_empty() {
        page.heading("Other variables that bear on MPI");
    }
    for (name, value) in others {
        page.plain(format!("{name}={value}"));
    }
}
