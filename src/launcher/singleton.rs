//! No launcher: a program or a script that was started by itself.

use super::{Behaviour, Launcher, Start};
use crate::case::LauncherFamily;
use crate::command::Names;

pub(crate) static RECORD: Launcher = Launcher {
    family: LauncherFamily::Singleton,
    commands: Names(""),
    marks: Names(""),
    daemons: Names(""),
    syntax: None,
    variables: &[],
    refine_role: |_, _, _| None,
    configuration: |_| Vec::new(),
    program_file: None,
    strength: |_, _, _| None,
    start: Start::DaemonsElsewhere,
    messages: &["ess_singleton_module"],
    alternatives: Names(""),
    rank_variables: Names(""),
    size_variables: Names(""),
    node_variable: None,
    local_rank_variable: None,
    own_variables: Names(""),
    searches_folder: false,
    needs_second_interrupt: false,
    passes: |_, _| true,
    forward: |_, _, _| {},
    one_per_node: None,
    two_ranks: || None,
    behaviour: Behaviour::UNKNOWN,
};
