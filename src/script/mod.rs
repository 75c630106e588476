//! A batch script: what it asks for, what it launches, and how a fix changes it.

mod container;
mod edit;
mod replay;
mod request;
mod resubmit;
mod syntax;
#[cfg(test)]
mod tests;
mod words;

pub(crate) use edit::diff;
pub(crate) use replay::{Replay, holds_unknown, replay};
pub(crate) use request::{allocation_options, first_environment, host_file, stand_in_environment};
pub(crate) use resubmit::resubmit_line;
