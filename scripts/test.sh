#!/bin/bash
# Installs what the tests need, and runs them. They break real Open MPI and MPICH jobs.
#
#   scripts/test.sh [--all]
#
# --all adds the tests on Slurm and Grid Engine, in containers and in a Soft-RoCE guest, which need root
# on x86-64.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH

packages=(openmpi-bin libopenmpi-dev mpich libmpich-dev libucx-dev ucx-utils gfortran python3-mpi4py
    hwloc libfabric-bin openssh-client elfutils iproute2 procps hostname mount environment-modules patch jq)
harness=()
case ${1:-} in
'') ;;
--all)
    # mariadb-server-core has the server's program, and no service that would start it.
    packages+=(slurmctld slurmd slurm-client munge libpmix-dev libpmi2-0 lammps gromacs quantum-espresso
        slurmdbd mariadb-server-core libjemalloc2 libdb5.3 libtirpc3 libwrap0 sudo
        podman crun charliecloud-runtime musl-tools
        qemu-system-x86 busybox-static cpio kmod rdma-core ibverbs-providers)
    harness=(--include-ignored)
    # Debian 12 has no Apptainer. Without micromamba, the tests of containers are skipped.
    apptainer=$(realpath -m "${CARGO_TARGET_DIR:-target}/tmp/apptainer")
    if command -v micromamba >/dev/null && [ ! -x "$apptainer/bin/apptainer" ]; then
        micromamba create -q -y -p "$apptainer" -c conda-forge apptainer=1.4
    fi
    ;;
*) echo "usage: $0 [--all]" >&2; exit 2 ;;
esac
scripts/setup.sh "${packages[@]}"
# Unpacked and not installed, since installing them would start their daemons.
unpacked=$(realpath -m "${CARGO_TARGET_DIR:-target}/tmp/packages")
if [ "${1:-}" = --all ] && [ ! -e "$unpacked/complete" ]; then
    mkdir -p "$unpacked"
    (cd "$unpacked" && apt-get -qq download gridengine-{common,client,master,exec} openssh-server)
    for file in "$unpacked"/*.deb; do dpkg -x "$file" "$unpacked"; done
    touch "$unpacked/complete"
fi

# A test that cannot run here says so. Those lines are repeated at the end, and kept for .ci/run.
not_run=${CARGO_TARGET_DIR:-target}/not-run.txt
mkdir -p "${not_run%/*}"
status=0
cargo test --locked --no-fail-fast -- "${harness[@]}" 2>&1 | tee "$not_run.log" || status=$?
sed -n 's/.*SKIPPED //p; s/^test \(.*\) \.\.\. ignored, /\1: /p' "$not_run.log" | sort -u >"$not_run"
sed 's/^/Not run: /' "$not_run"
exit $status
