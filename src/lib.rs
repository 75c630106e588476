//! Finds out why an MPI job dies or hangs at start-up.
//!
//! Data flows one way: collect (`launch`, `log`, `probe`), record (`case`), `diagnose`, present
//! (`report`, `tui`, `triage`). The supported interfaces are the command line and the JSON report.

mod batch;
// Public for the tests only; its JSON form is what stays stable.
#[doc(hidden)]
pub mod case;
mod cli;
mod collect;
mod command;
mod container;
mod debug_log;
mod diagnose;
#[cfg(test)]
mod fuzz;
mod knowledge;
mod launch;
mod launcher;
mod log;
mod payload;
mod probe;
#[cfg(test)]
mod property;
mod report;
mod scheduler;
mod script;
mod session;
mod triage;
mod trial;
mod tui;

pub use cli::main;
