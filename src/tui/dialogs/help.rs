//! The list of keys, drawn from their bindings.

use crate::tui::keys::{self, Binding, Table};
use crate::tui::page::{Page, span};
use crate::tui::theme;

pub(super) fn page(width: usize) -> Page {
    let [others @ .., moving] = keys::IN_HELP else {
        return Page::new(width);
    };
    let add_others = |page: &mut Page| others.iter().for_each(|table| add_table(page, table));
    Page::two_parts(width, add_others, |page| {
        add_table(page, moving);
        page.gap();
        page.quiet("The mouse is left to your terminal, so selecting text works as usual.");
    })
}

fn add_table(page: &mut Page, table: &Table) {
    let names: Vec<_> = table.bindings.iter().map(Binding::key_names).collect();
    let width = names.iter().map(String::len).max().unwrap_or(0).max(8);
    page.heading(table.title);
    for (names, binding) in names.iter().zip(table.bindings) {
        let lead = span(format!("{names:width$}  "), theme::STRONG);
        page.hang(lead, |page| page.plain(binding.help));
    }
}
