#!/bin/bash
# What mpi-doctor costs a healthy job, on a real Slurm cluster.
#
#   scripts/bench/overhead.sh [PATH-TO-MPI-DOCTOR]
#
# Times `srun -N2` of a hello program inside an allocation, alone and under the tool, in turns: the
# median of 41 each. Fails above 1.3 times. Then times an 8-byte message between two ranks of one
# node, where the shim's share would be largest: the median of 11 runs, each the best of 50 rounds of
# 10,000 round trips. Fails above 1.05 times. Needs root, and what `scripts/test.sh --all` installs.
if [ "${1:-}" != --in-cluster ]; then
    # shellcheck source=scripts/bench/common.sh
    . "$(dirname "$(realpath "$0")")/common.sh"
    build_hello openmpi
    mpicc.openmpi -O2 "$root/scripts/bench/latency.c" -o latency
    install "$tool" mpi-doctor
    "$root/tests/places/slurm.sh" salloc -Q -N2 -n2 bash "$root/scripts/bench/overhead.sh" --in-cluster
    exit
fi
set -euo pipefail
status=0

milliseconds() {
    local start=${EPOCHREALTIME/./}
    "$@" >output 2>&1
    echo $(((${EPOCHREALTIME/./} - start) / 1000))
    grep -q 'rank 1 of 2' output || { cat output >&2; exit 1; }
}

# compare LABEL UNIT BUDGET: of the figures in the files `alone` and `watched`.
compare() {
    paste <(sort -g alone) <(sort -g watched) | awk -v label="$1" -v unit="$2" -v budget="$3" '
        { alone[NR] = $1; watched[NR] = $2 }
        END {
            a = alone[(NR + 1) / 2]; w = watched[(NR + 1) / 2]
            printf "%s: %s %s alone, %s %s under mpi-doctor, %.2f times (budget %s)\n", label, a, unit, w, unit, w / a, budget
            exit w / a > budget
        }' || status=1
    rm alone watched
}

launch=(srun --mpi=pmix -N2 ./hello)
for _ in {1..41}; do
    milliseconds "${launch[@]}" >>alone
    milliseconds ./mpi-doctor --output report.json -- "${launch[@]}" >>watched
    grep -q '"outcome": "ok"' report.json
done
compare "a two-node hello" ms 1.3

launch=(env -i PATH="$PATH" mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to core:overload-allowed -n 2 ./latency)
for _ in {1..11}; do
    "${launch[@]}" >>alone
    ./mpi-doctor --output report.json -- "${launch[@]}" >>watched 2>/dev/null
    grep -q '"state": "ready"' report.json
done
compare "one message" ns 1.05
exit $status
