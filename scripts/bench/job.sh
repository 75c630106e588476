#!/bin/bash
# Times `job` on a real Slurm cluster, and counts what following a pending job asks of the controller.
#
#   [PENDING_SECONDS=600] scripts/bench/job.sh [PATH-TO-MPI-DOCTOR]
#
# Times are medians of 11. Requests are counted by the controller itself (sdiag), for a user who does
# nothing else, and include the submission. Fails above 1 s for an ended job, 5 s for a running one,
# or 30 requests. Needs root, and what `scripts/test.sh --all` installs.
if [ "${1:-}" != --in-cluster ]; then
    # shellcheck source=scripts/bench/common.sh
    . "$(dirname "$(realpath "$0")")/common.sh"
    build_hello openmpi
    install "$tool" mpi-doctor
    chmod 777 .
    "$root/tests/places/slurm.sh" --accounting bash "$root/scripts/bench/job.sh" --in-cluster
    exit
fi
set -euo pipefail
status=0

# measure LABEL BUDGET ID OUTCOME
measure() {
    local start
    for _ in {1..11}; do
        start=$(date +%s%N)
        ./mpi-doctor --format json job "$3" >report.json || true
        echo $(($(date +%s%N) - start))
        grep -qE "^ *\"outcome\": \"($4)\"" report.json || { echo "$1: not $4" >&2; exit 1; }
    done >durations
    sort -n durations | awk -v label="$1" -v budget="$2" 'NR == 6 {
        printf "%-42s %.2f s (budget %d s)\n", label, $1 / 1e9, budget
        exit $1 / 1e9 > budget
    }' || status=1
}
state() { squeue -h -t all -j "$1" -o %T 2>/dev/null; }

ended=$(sbatch --parsable -N2 --wrap 'OMPI_MCA_pml=absent srun --mpi=pmix ./hello')
until [ "$(state "$ended")" = FAILED ]; do sleep 0.5; done
measure 'an ended job, from the controller' 1 "$ended" init-failed
reconfigure MinJobAge=2
while [ -n "$(state "$ended")" ]; do sleep 1; done
measure 'an ended job, from accounting' 1 "$ended" init-failed

running=$(sbatch --parsable -N2 --wrap 'srun --mpi=pmix ./hello stall')
until [ "$(state "$running")" = RUNNING ]; do sleep 0.5; done
sleep 15
measure 'a running job on two nodes' 5 "$running" 'running|init-hung'
scancel "$running"

seconds=${PENDING_SECONDS:-600}
scontrol update node=n3 state=drain reason=benchmark
sdiag --reset >/dev/null
as_user timeout -s INT "$seconds" ./mpi-doctor --format json -- sbatch -N3 --wrap true >report.json 2>said || true
grep -q '"outcome": "pending"' report.json || { cat said >&2; exit 1; }
requests=$(sdiag | sed -n 's/^\s*nobody .*count:\([0-9]*\).*/\1/p')
printf '%-42s %d requests (budget 30)\n' "following a pending job for $seconds s" "$requests"
[ "$requests" -le 30 ] || status=1
exit $status
