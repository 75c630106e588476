# shellcheck shell=bash
# Sourced by a scheduler's place. Starts that script again in namespaces of its own, and there makes
# a head node with the commands `on` and `as_user`. `start_nodes` adds n1 to n3 on a private bridge.

if [ "${1:-}" != --inside ]; then
    [ $# -gt 0 ] || { sed -n '2,/^set /s/^# \?//p' "$0" >&2; exit 2; }
    # No exec: unshare ignores SIGTERM, so this shell takes it and unshare dies with it.
    setpriv --pdeathsig KILL unshare --pid --kill-child --mount-proc --net --uts --ipc \
        bash "$0" --inside "$@"
    exit
fi
[ $$ = 1 ] || { echo "${0##*/}: --inside is for internal use" >&2; exit 2; }
shift

state=/run/cluster
count=3
logs=$state/log

wait_for() {
    for _ in {1..300}; do "$@" && return; sleep 0.1; done
    echo "${0##*/}: gave up waiting for: $*" >&2
    tail -n 10 "$logs"/* >&2
    exit 125
}

# Shows what a step printed only if the place then fails.
quietly() {
    exec 9>&2
    trap 'cat $state/setup.log >&9' EXIT
    "$@" >>$state/setup.log 2>&1
    trap - EXIT
    exec 9>&-
}

start_head() {
    mount -t tmpfs -o mode=755 run /run
    mount -t tmpfs shm /dev/shm
    mount -t sysfs sys /sys    # or /sys/class/net shows the machine's interfaces
    mkdir -p $state/{bin,pid,saved} "$logs"
    mkdir -m 1777 $state/local
    hostname head
    ip link set lo up
    ip link add br0 type bridge
    ip addr add 10.77.0.254/24 dev br0
    ip link set br0 up
    printf '127.0.0.1 localhost\n10.77.0.254 head\n' >$state/hosts
    mount --bind $state/hosts /etc/hosts

    cat >$state/bin/on <<'ON'
#!/bin/sh
pid=$(cat "/run/cluster/pid/$1") || exit 255
shift
exec nsenter -t "$pid" --net --uts --ipc --mount --wdns="$PWD" "$@"
ON
    cat >$state/bin/as_user <<'AS'
#!/bin/sh
exec setpriv --reuid nobody --regid nogroup --clear-groups env USER=nobody LOGNAME=nobody "$@"
AS
    chmod +x $state/bin/*
    export PATH=$state/bin:$PATH TMPDIR=$state/local
}

start_node() {
    local node=n$1 address=10.77.0.$1
    echo "$address $node" >>$state/hosts
    cat /proc/sys/kernel/random/uuid >"$state/$node.boot_id"
    # UCX tells hosts apart by boot_id: with a shared one it skips the network.
    unshare --net --uts --ipc --mount sh -ec "
        hostname $node
        mount -t sysfs sys /sys
        mount -t tmpfs shm /dev/shm
        mount -t tmpfs local $state/local
        mkdir $state/local/spool
        mount --bind $state/$node.boot_id /proc/sys/kernel/random/boot_id
        echo \$\$ >$state/pid/$node
        exec sleep infinity" &
    wait_for test -s "$state/pid/$node"
    ip link add "$node" type veth peer name lan0 netns $!
    ip link set "$node" master br0 up
    on "$node" sh -ec "ip link set lo up; ip addr add $address/24 dev lan0; ip link set lan0 up"
}

# Lets root log in to the nodes, with the sshd that is unpacked in a folder.
allow_logins() {
    sshd=$1/usr/sbin/sshd
    mkdir -m 755 /run/sshd
    for key in host_key user_key; do ssh-keygen -q -t ed25519 -N '' -f $state/$key; done
    # A job's login shell must not read the machine's own start-up files, and qrsh needs a shell.
    sed -E "/^(root|nobody):/s|:[^:]*:[^:]*$|:$state/home:/bin/bash|; /^sshd:/d" /etc/passwd >$state/passwd
    echo sshd:x:65533:65534::/run/sshd:/bin/false >>$state/passwd
    mkdir -m 1777 $state/home
    export HOME=$state/home
    printf '%s\n' "HostKey $state/host_key" "AuthorizedKeysFile $state/user_key.pub" \
        'StrictModes no' 'PidFile none' >$state/sshd_config
    printf '%s\n' "IdentityFile $state/user_key" 'StrictHostKeyChecking no' \
        'UserKnownHostsFile /dev/null' 'LogLevel error' >$state/ssh_config
    mount --bind $state/passwd /etc/passwd
    mount --bind $state/ssh_config /etc/ssh/ssh_config
}

# Runs a daemon on a node. It shares its processes only with the node's sshd, as on a real one.
start_beside_sshd() {
    # shellcheck disable=SC2016
    on "$1" unshare --pid --fork --mount-proc bash -c '"$0" -D -e -f "$1" & "${@:2}" & wait' \
        "$sshd" $state/sshd_config "${@:2}"
}

# Stay as process 1, which reaps orphans, and let Ctrl-C end the cluster.
run_in_cluster() {
    trap 'exit 130' INT TERM
    "$@" <&0 &
    wait $!
}

start_nodes() { for i in $(seq "$count"); do start_node "$i"; done; }

start_head
