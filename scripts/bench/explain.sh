#!/bin/bash
# Times `explain` on a small log and on three large ones, beside grep and ripgrep.
#
#   scripts/bench/explain.sh [PATH-TO-MPI-DOCTOR] [MEGABYTES] [RUNS]
#
# Times are user plus system CPU, the least of the runs, so that other work disturbs them little.
# Fails if a budget is missed or a diagnosis is wrong. Needs GNU time and rg.
# Set BIG_LOG, FLOOD_LOG and VARIED_LOG to the full paths of logs of your own.
# shellcheck source=scripts/bench/common.sh
. "$(dirname "$0")/common.sh"

megabytes=${2:-1000}
runs=${3:-3}
words='error|warn|fatal|abort|fail'

failure() {
    echo '[1700000000.123456] [n1:4242 :0] ucp_worker.c:1415 UCX  ERROR uct_iface_open(ud_verbs/mana_0:1) failed: Address not valid'
    echo 'Abort(1090191) on node 0: Fatal error in internal_Init: Other MPI error, error stack:'
    echo 'MPIDI_UCX_init_worker(86):  ucx function returned with failed status'
}

# repeat AWK-STATEMENT: prints a block of 100,000 lines until the size is reached.
repeat() {
    awk "BEGIN { srand(1); for (n = 0; n < 100000; n++) { $1 } }" >"$folder/block"
    for _ in $(seq $(((megabytes << 20) / $(wc -c <"$folder/block")))); do cat "$folder/block"; done
}

solver() {
    repeat 'printf "step %7d time %10.4f energy %14.6e residual %.3e iterations %d\n",
        n, rand() * 1e3, (rand() - 0.5) * 4e4, rand() * 1e-6, rand() * 40'
    failure
}

# No two nearby lines have the same shape, as in a build's or a workflow's output.
varied() {
    repeat 'if (!n) count = split("loading saving mesh grid basis atoms cells block solver matrix vector boundary " \
            "restart output input table force stress charge density orbital energy converged iteration tolerance " \
            "partition ghost halo field source kernel done skipped cached found using with from into for the of", word)
        for (left = 6 + int(rand() * 8); left > 0; left--) printf "%s ", word[1 + int(rand() * count)]
        printf "%.5f\n", rand()'
    failure
}

flood() {
    repeat 'rank = int(rand() * 10000)
        printf "[1767225600.%06d] [node%03d:%d:0] %17s:287  UCX  ERROR ", n, rank / 100, 20000 + rank, "ib_md.c"
        printf "ibv_reg_mr(address=0x%x%06x, length=151552, access=0xf) failed: Cannot allocate memory\n",
            rand() * 2^23, rand() * 2^24'
}

# measure COMMAND...: prints seconds and peak megabytes, and leaves the output in $folder/out.
measure() {
    for _ in $(seq "$runs"); do
        /usr/bin/time -q -f '%U %S %M' -o "$folder/time" "$@" >"$folder/out" || true
        awk '{ printf "%.2f %d\n", $1 + $2, $3 / 1024 }' "$folder/time"
    done | sort -n | sed -n 1p
}

status=0
# compare NAME LOG BUDGET, where BUDGET is an awk expression over `grep` and `rg`.
compare() {
    local grep rg seconds memory
    read -r grep _ < <(measure grep -ciE "$words" "$2")
    read -r rg _ < <(measure rg -ci "$words" "$2")
    read -r seconds memory < <(measure "$tool" explain --format json "$2")
    grep -q '"outcome": "init-failed"' "$folder/out" || { echo "$1: wrong diagnosis"; status=1; }
    awk -v name="$1" -v own="$seconds" -v memory="$memory" -v grep="$grep" -v rg="$rg" "BEGIN {
        printf \"%-7s %.2f s (budget %.2f s), %d MB; grep %.2f s, rg %.2f s\n\", name, own, $3, memory, grep, rg
        exit own > $3 || memory >= 100
    }" || status=1
}

failure >"$folder/small.log"
compare small "$folder/small.log" 0.1
[ -n "${BIG_LOG:-}" ] || solver >"$folder/big.log"
compare solver "${BIG_LOG:-$folder/big.log}" '2 * grep'
[ -n "${FLOOD_LOG:-}" ] || flood >"$folder/big.log"
compare flood "${FLOOD_LOG:-$folder/big.log}" '10 * rg'
[ -n "${VARIED_LOG:-}" ] || varied >"$folder/big.log"
compare varied "${VARIED_LOG:-$folder/big.log}" '2 * grep'
exit $status
