#!/bin/bash
# Run a command on the head node of a throw-away Flux instance: a real broker on the head, which
# takes no jobs, and on n1 to n3, which are namespaces on a private bridge with 2 cores each. Needs root.
#
#   flux.sh PACKAGES PREFIX COMMAND [ARG...]
#
# PACKAGES is a folder into which scripts/test.sh has unpacked sshd, and PREFIX has flux-core.
# `on NODE COMMAND...` runs something on a node.
set -euo pipefail

# shellcheck source=tests/places/cluster.sh
. "$(dirname "$0")/cluster.sh"
packages=$(realpath "$1") prefix=$(realpath "$2")
shift 2

export PATH=$prefix/bin:$PATH FLUX_URI=local://$state/flux/local

all_up() { [ "$(flux resource list -s free -no '{nnodes}')" = "$count" ]; }

start_flux() {
    local host broker=(flux broker "--config-path=$state/flux.toml" -Sbroker.rc2_none)
    flux keygen "$state/curve.cert"
    cat >"$state/flux.toml" <<CONF
[bootstrap]
curve_cert = "$state/curve.cert"
default_port = 8050
default_bind = "tcp://10.77.0.254:%p"
default_connect = "tcp://%h:%p"
hosts = [{ host = "head" }, { host = "n[1-$count]" }]

[resource]
noverify = true
exclude = "head"
config = [{ hosts = "head,n[1-$count]", cores = "0-1" }]
CONF
    mkdir "$state/flux"
    "${broker[@]}" "-Srundir=$state/flux" "-Slocal-uri=$FLUX_URI" >"$logs/broker.log" 2>&1 &
    for host in $(seq -f 'n%g' "$count"); do
        start_beside_sshd "$host" "${broker[@]}" >"$logs/broker-$host.log" 2>&1 &
    done
    wait_for all_up
}

allow_logins "$packages"
start_nodes
quietly start_flux
run_in_cluster "$@"
