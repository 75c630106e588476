#!/bin/bash
# Run a command on the head node of a throw-away Grid Engine cluster: real sge_qmaster and
# sge_execd, with nodes n1 to n3 as namespaces on a private bridge. The queue all.q has 2 slots on
# each, and the parallel environment `mpi` deals them out in turn. root may log in to them. Needs root.
#
#   gridengine.sh PACKAGES COMMAND [ARG...]
#
# PACKAGES is a folder into which scripts/test.sh has unpacked Debian's Grid Engine and sshd.
# `on NODE COMMAND...` runs something on a node, and `as_user COMMAND...` as the user nobody.
set -euo pipefail

# shellcheck source=tests/places/cluster.sh
. "$(dirname "$0")/cluster.sh"
packages=$(realpath "$1")
shift

export SGE_ROOT=$state/sge SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445
common=$SGE_ROOT/default/common
programs=/usr/lib/gridengine

# The layout of an installation from source, where launchers look for qrsh.
install_tree() {
    local shared=$packages/usr/share/gridengine arch folder
    arch=$("$shared/util/arch")
    mkdir -p "$common" "$SGE_ROOT"/{bin,utilbin,lib,qmaster,spool,execd}
    # Debian's build loads its plugins from there.
    mount -t overlay -o "lowerdir=$packages/usr/lib:/usr/lib" programs /usr/lib
    for folder in bin utilbin lib; do ln -s "$programs" "$SGE_ROOT/$folder/$arch"; done
    PATH=$SGE_ROOT/bin/$arch:$PATH
    echo head >"$common/act_qmaster"
    sed -e 's/sgeadmin/none/; s/berkeleydb/classic/; s/libspoolb/libspoolc/' \
        -e "s|^spooling_params.*|spooling_params $common;$SGE_ROOT/qmaster|" \
        -e "s|/usr/sbin|$SGE_ROOT/bin|; s|/var/spool/gridengine|$SGE_ROOT|" \
        "$shared/default-bootstrap" >"$common/bootstrap"
    sed -e "s|/var/spool/gridengine|$SGE_ROOT|; s|/usr/bin/mail|/bin/true|" \
        -e 's/^\(min_[ug]id\).*/\1 0/; s/^load_report_time.*/load_report_time 00:00:02/' \
        -e 's/^execd_params.*/execd_params ENABLE_ADDGRP_KILL=true/' \
        -e 's/flush_time=00:00:15/flush_time=00:00:01/' \
        "$shared/default-configuration" >"$state/global"
    export LD_LIBRARY_PATH=$programs
    spoolinit classic libspoolc "$common;$SGE_ROOT/qmaster" init
    spooldefaults.bin configuration "$state/global"
    spooldefaults.bin complexes "$shared/util/resources/centry"
    spooldefaults.bin usersets "$shared/util/resources/usersets"
    spooldefaults.bin managers root
    unset LD_LIBRARY_PATH
}

# Gives qconf a file: the text on standard input, with some fields set.
configure() {
    local option=$1 field edits=()
    for field in "${@:2}"; do edits+=(-e "s|^${field%% *} .*|$field|"); done
    sed "${edits[@]}" >"$state/object"
    qconf "$option" "$state/object"
}

answers() { qconf -sh 2>&1; }
all_up() { [ "$(qselect -qs u 2>/dev/null | wc -l)" = 0 ]; }

start_grid_engine() {
    local hosts
    hosts=$(seq -s ' ' -f 'n%g' "$count")
    SGE_ND=1 sge_qmaster >"$logs/qmaster.log" 2>&1 &
    wait_for answers
    for host in head $hosts; do qconf -as "$host"; done
    for host in $hosts; do qconf -ah "$host"; done
    qconf -ssconf | configure -Msconf 'schedule_interval 0:0:1' 'flush_submit_sec 1' 'flush_finish_sec 1' \
        'schedd_job_info false' 'job_load_adjustments NONE'
    configure -Ap 'slots 99' <<PE
pe_name mpi
slots 0
user_lists NONE
xuser_lists NONE
start_proc_args NONE
stop_proc_args NONE
allocation_rule \$round_robin
control_slaves TRUE
job_is_first_task FALSE
urgency_slots min
accounting_summary FALSE
qsort_args NONE
PE
    # The nodes share one machine's load, which must not close them.
    qconf -sq | configure -Aq 'qname all.q' "hostlist $hosts" 'slots 2' 'pe_list mpi' \
        'load_thresholds NONE' 'shell /bin/bash' "tmpdir $state/local"
    for host in $hosts; do SGE_ND=1 start_beside_sshd "$host" sge_execd >"$logs/execd-$host.log" 2>&1 & done
    wait_for all_up
}

allow_logins "$packages"
quietly install_tree
start_nodes
quietly start_grid_engine
run_in_cluster "$@"
