#!/bin/bash
# Run a command on the head node of a throw-away Slurm cluster: real munged, slurmctld and
# slurmd, with nodes n1 to n3 as namespaces on a private bridge. Inside, `on NODE COMMAND...`
# runs something on a node. All that it starts ends with it. Needs root.
#
#   slurm.sh [--accounting] COMMAND [ARG...]
#
# --accounting adds slurmdbd on MariaDB. `as_user COMMAND...` runs something as the user nobody, and
# `reconfigure LINE...` adds lines to slurm.conf.
set -euo pipefail

# shellcheck source=tests/places/cluster.sh
. "$(dirname "$0")/cluster.sh"
accounting=
[ "$1" != --accounting ] || { accounting=yes; shift; }

all_idle() { [ "$(sinfo -h -t idle -o %D:%t 2>/dev/null)" = "$count:idle" ]; }

# Its files are in the cluster's own /run, and it listens on the cluster's own loopback.
start_accounting() {
    local database=(--no-defaults --datadir="$state/database" --user=root --innodb-buffer-pool-size=32M
        --innodb-log-file-size=8M --innodb-use-native-aio=0 --skip-name-resolve)
    # An empty folder is a database. If slurmdbd has to create it, MariaDB 11.8 fails its first query.
    mkdir -p $state/database/slurm_acct_db
    mariadbd "${database[@]}" --skip-grant-tables --bind-address=127.0.0.1 \
        --socket=$state/mariadb.sock --pid-file=$state/mariadb.pid >"$logs/mariadb.log" 2>&1 &
    wait_for grep -qs 'ready for connections' "$logs/mariadb.log"
    (umask 077; cat >$state/slurmdbd.conf) <<CONF
DbdHost=head
SlurmUser=root
PidFile=$state/slurmdbd.pid
LogFile=$logs/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
CONF
    printf '%s\n' AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=head >>"$SLURM_CONF"
    slurmdbd -D >/dev/null 2>&1 &
    wait_for grep -qs 'slurmdbd version .* started' "$logs/slurmdbd.log"
    wait_for sacctmgr -i add cluster test >/dev/null 2>&1
}

start_slurm() {
    mkdir -m 755 /run/munge
    (umask 077; head -c 128 /dev/urandom >$state/munge.key)
    munged --force --key-file=$state/munge.key --seed-file=$state/munge.seed \
        --pid-file=$state/munged.pid --log-file="$logs/munged.log"
    export SLURM_CONF=$state/slurm.conf
    cat >$SLURM_CONF <<CONF
ClusterName=test
SlurmctldHost=head
SlurmUser=root
StateSaveLocation=$state/saved
SlurmctldPidFile=$state/slurmctld.pid
SlurmctldLogFile=$logs/slurmctld.log
SlurmdSpoolDir=$state/local/spool
SlurmdPidFile=$state/local/slurmd.pid
SlurmdLogFile=$logs/slurmd-%n.log
TmpFS=$state/local
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
MpiDefault=none
KillWait=2
ReturnToService=2
NodeName=n[1-$count] CPUs=4
PartitionName=all Nodes=ALL Default=YES
CONF
    # slurmd 22.05 loads a cgroup plugin even when unused; v1 needs no systemd.
    echo CgroupPlugin=cgroup/v1 >$state/cgroup.conf
    [ -z "$accounting" ] || start_accounting
    rm -f "$logs/slurmctld.log"
    slurmctld -D >/dev/null 2>&1 &
    wait_for grep -qs 'Running as primary' "$logs/slurmctld.log"
    for i in $(seq "$count"); do on "n$i" slurmd -D >/dev/null 2>&1 & done
    wait_for all_idle
}

cat >$state/bin/reconfigure <<'RECONFIGURE'
#!/bin/sh
printf '%s\n' "$@" >>"$SLURM_CONF" && scontrol reconfigure
RECONFIGURE
chmod +x $state/bin/reconfigure
start_nodes
start_slurm
run_in_cluster "$@"
