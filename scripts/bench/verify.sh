#!/bin/bash
# Times `--verify`, from the command to a report with a proven fix, over real faults.
#
#   scripts/bench/verify.sh [PATH-TO-MPI-DOCTOR]
#
# Fails if one is not cured, or the median is above 3 s. Needs user namespaces, Open MPI and MPICH.
# shellcheck source=scripts/bench/common.sh
. "$(dirname "$0")/common.sh"

build_hello openmpi && mv hello hello.openmpi
build_hello mpich
open_mpi='mpirun.openmpi --allow-run-as-root --oversubscribe -n 2'
mpich='mpiexec.mpich -n 2'
# Each is the shell commands that break it, then the job.
faults=(
    "export UCX_TLS=rc|$mpich ./hello"
    "export UCX_TLS=tcp UCX_NET_DEVICES=mlx5_0:1|$mpich ./hello"
    "mount -t tmpfs -o ro none /dev/shm|$mpich ./hello"
    "mount -t tmpfs -o size=64k none /dev/shm; export UCX_TLS=rc|$mpich ./hello"
    "ulimit -S -n 16|$mpich ./hello"
    "true|$open_mpi ./hello"
    "true|$mpich ./hello.openmpi"
    "export OMPI_MCA_pml=ucx|$open_mpi ./hello.openmpi"
    "export OMPI_MCA_btl=self|$open_mpi ./hello.openmpi"
    "export PMIX_MCA_gds=ds12|$open_mpi ./hello.openmpi"
    "export SLURM_JOBID=1|$open_mpi ./hello.openmpi"
)
for fault in "${faults[@]}"; do
    started=$EPOCHREALTIME
    "$root/tests/places/node.sh" bash -c "${fault%|*}; ${tool@Q} --verify -o report.json -- ${fault#*|}" >/dev/null 2>&1 || true
    grep -q '"trial": "cured"' report.json || { echo "not cured: $fault" >&2; exit 1; }
    rm report.json
    echo $((${EPOCHREALTIME/./} - ${started/./}))
done | sort -n | awk '{ time[NR] = $1 / 1e6 } END {
    median = time[int((NR + 1) / 2)]
    printf "%d faults: median %.1f s, slowest %.1f s\n", NR, median, time[NR]
    exit median > 3
}'
