//! Jobs in a scheduler's queue: submit one, find it, follow it, and read what it left.
//!
//! Nothing here knows a particular scheduler, and nothing here changes or cancels a job of the user's.

mod client;
mod files;
mod find;
mod follow;
mod notes;
mod own_job;
mod pace;
mod submit;
mod time;

pub(crate) use client::Client;
pub(crate) use files::{add_files, read_output};
pub(crate) use find::Found;
pub(crate) use follow::Follower;
pub(crate) use submit::{Submission, Submitted, Waiting};
pub(crate) use time::parse_time;

fn own_uid() -> u32 {
    nix::unistd::getuid().as_raw()
}
