#!/bin/bash
# Run a command on the head node of a throw-away OpenPBS cluster: real pbs_server, pbs_sched and
# pbs_mom, with nodes n1 to n3 as namespaces on a private bridge. The queue workq has 2 CPUs on each,
# and ended jobs are kept. root may log in to the nodes. Needs root and PostgreSQL.
#
#   pbs.sh PACKAGES PREFIX COMMAND [ARG...]
#
# PACKAGES is a folder into which scripts/test.sh has unpacked sshd, and PREFIX has OpenPBS.
# `on NODE COMMAND...` runs something on a node, and `as_user COMMAND...` as the user nobody.
set -euo pipefail

# shellcheck source=tests/places/cluster.sh
. "$(dirname "$0")/cluster.sh"
packages=$(realpath "$1") prefix=$(realpath "$2")
shift 2

export PBS_CONF_FILE=$state/pbs.conf PATH=$prefix/bin:$prefix/sbin:$PATH

# Its configuration for one home folder.
configuration() {
    printf '%s\n' "PBS_EXEC=$prefix" "PBS_HOME=$1" PBS_SERVER=head PBS_START_{SERVER,SCHED,COMM,MOM}=1
}

answers() { qstat -B; }
all_up() { [ "$(pbsnodes -a | grep -c 'state = free')" = "$count" ]; }

# shellcheck disable=SC2016
start_pbs() {
    local host
    configuration "$state/pbs" >"$PBS_CONF_FILE"
    mkdir -m 1777 /run/postgresql
    mount -t tmpfs tmp /var/tmp
    # Its installer writes to /etc.
    mkdir "$state"/etc{,.work}
    unshare --mount sh -ec "
        mount -t overlay -o lowerdir=/etc,upperdir=$state/etc,workdir=$state/etc.work etc /etc
        $prefix/libexec/pbs_postinstall server 0 $prefix $state/pbs '' sameconf"
    configuration "$state/pbs" >"$PBS_CONF_FILE"
    printf '%s\n' "PBS_CONF_FILE=$PBS_CONF_FILE" >>"$state/pbs/pbs_environment"
    for host in $(seq -f 'n%g' "$count"); do
        cp -a "$state/pbs" "$state/pbs-$host"
        printf '%s\n' '$clienthost head' '$usecp *:/ /' '$min_check_poll 1' '$max_check_poll 2' \
            "\$tmpdir $state/local" >"$state/pbs-$host/mom_priv/config"
        configuration "$state/pbs-$host" >"$state/$host.conf"
    done
    pbs_comm
    "$prefix/libexec/pbs_habitat"
    pbs_server
    pbs_sched
    wait_for answers
    qmgr -c 'set server acl_roots=root, job_history_enable=true, flatuid=true, scheduling=true'
    for host in $(seq -f 'n%g' "$count"); do
        PBS_CONF_FILE=$state/$host.conf start_beside_sshd "$host" pbs_mom -N >"$logs/mom-$host.log" 2>&1 &
        qmgr -c "create node $host resources_available.ncpus=2"
    done
    wait_for all_up
}

allow_logins "$packages"
start_nodes
quietly start_pbs
run_in_cluster "$@"
