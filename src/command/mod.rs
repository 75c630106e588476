//! Command lines: understand a launcher's, change it, and write it for a shell.
//!
//! Nothing here knows a particular launcher: that is in the records of `crate::launcher`.

mod directives;
mod edit;
mod lookup;
mod options;
mod parse;
mod placement;
mod plan;
mod prefix;
mod program_file;
mod rerun;
mod settings;
mod shell;

pub(crate) use directives::Origin;
pub(crate) use edit::{option, path_entries};
pub(crate) use lookup::{base_name, is_python, name_fits, read_text, resolve};
pub(crate) use options::{Grammar, Names, Role, Syntax, Table};
pub(crate) use parse::{Part, parts};
pub(crate) use placement::{Placement, hosts_in_file};
pub(crate) use plan::Plan;
pub(crate) use prefix::{Effect, Prefix, prefixes_length};
pub(crate) use settings::{Strength, assignments, assignments_at, removal};
pub(crate) use shell::{describe, join, quote, rerun_line};

/// Declares each module, and lists its `RECORD` in `ALL`.
macro_rules! list_records {
    ($record:ident: $($module:ident,)*) => {
        $(pub(crate) mod $module;)*

        /// Every record, in the order in which they are tried.
        pub(crate) static ALL: &[&$record] = &[$(&$module::RECORD),*];
    };
}
pub(crate) use list_records;

#[cfg(test)]
mod tests;
