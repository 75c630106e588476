//! Launchers that are known only by name. Their lines are run as typed.

use super::{Behaviour, Launcher, Start};
use crate::case::LauncherFamily;
use crate::command::Names;

pub(crate) static RECORD: Launcher = Launcher {
    family: LauncherFamily::Other,
    commands: Names("ibrun mpirun_rsh mpiexec_mpt runjob prun"),
    marks: Names(""),
    daemons: Names(""),
    syntax: None,
    variables: &[],
    refine_role: |_, _, _| None,
    configuration: |_| Vec::new(),
    program_file: None,
    strength: |_, _, _| None,
    start: Start::Service,
    messages: &[],
    alternatives: Names(""),
    rank_variables: Names("MV2_COMM_WORLD_RANK"),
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
