#!/bin/bash
# Remakes every picture in screenshots/ from real runs of Debian's MPICH and Open MPI.
#
#   scripts/screenshots.sh [PATH-TO-MPI-DOCTOR]
#
# The jobs run as an ordinary user on a throw-away host, node01, that has only loopback.
# Needs user namespaces, and: apt-get install tmux gawk librsvg2-bin fonts-dejavu-core iproute2
#   elfutils libmpich-dev libopenmpi-dev
# Those of batch jobs are taken on the tests' Slurm cluster, which needs root and what
# `scripts/test.sh --all` installs.
set -euo pipefail

# Makes the throw-away host. Descriptors keep the repository in reach below the new mounts.
make_host() {
    hostname node01
    ip link set lo up
    mount -t sysfs sys /sys
    exec 3<"$2" 4<"$1/screenshots" 5<"$1/scripts/screenshot.awk" 6<"$0"
    local helper
    helper=$(dirname "$2")/mpi-doctor-topology
    [ ! -e "$helper" ] || exec 7<"$helper"
    for folder in /tmp /home /dev/shm; do mount -t tmpfs tmpfs $folder; done
    mkdir -p /home/user/bin /home/user/run
    install /dev/fd/3 /home/user/bin/mpi-doctor
    cat <&5 >/tmp/screenshot.awk
    [ ! -e /dev/fd/7 ] || install /dev/fd/7 /home/user/bin/mpi-doctor-topology
    echo '127.0.0.1 localhost node01' >/tmp/hosts
    echo 'user:x:1000:1000::/home/user:/bin/bash' >/tmp/passwd
    for file in hosts passwd; do mount --bind /tmp/$file /etc/$file; done
    cd /home/user/run
    exec env -i HOME=/home/user USER=user PATH=/home/user/bin:/usr/bin:/bin LANG=C.UTF-8 \
        unshare --map-user=1000 --map-group=1000 bash /dev/fd/6 --take-pictures
}

build_programs() {
    cat >hello.c <<'END'
#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("hello from rank %d of %d\n", rank, size);
    return MPI_Finalize();
}
END
    cat >late.c <<'END'
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
void wait_for_input(void) { puts("waiting for mesh.dat"); fflush(stdout); pause(); }
int main(int argc, char **argv) {
    if (atoi(getenv("PMI_RANK")) == 5) wait_for_input();
    MPI_Init(&argc, &argv);
    return MPI_Finalize();
}
END
    mpicc.mpich -o hello hello.c
    mpicc.openmpi -o hello-ompi hello.c
    mpicc.mpich -o late late.c
}

# start COLUMNS ROWS COMMAND
start() {
    tmux new-session -d -s shot -x "$1" -y "$2" "$3"
}

# Waits until the screen shows a text.
await() {
    for _ in $(seq 600); do
        [[ $(tmux capture-pane -p -t shot) != *"$1"* ]] || return 0
        sleep 0.1
    done
    tmux capture-pane -p -t shot >&2
    echo "screenshots.sh: the screen never showed: $1" >&2
    exit 1
}

# press KEY TEXT: presses a key, and waits for its effect.
press() {
    tmux send-keys -t shot "$1"
    await "$2"
}

# shoot NAME [light]
shoot() {
    sleep 0.2
    tmux capture-pane -p -e -N -t shot |
        gawk -v columns="$(tmux display -p -t shot '#{pane_width}')" -v background="${2:-dark}" -f /tmp/screenshot.awk |
        rsvg-convert --zoom 1.25 >"/dev/fd/4/$1.png"
    echo "screenshots/$1.png"
}

finish() {
    tmux send-keys -t shot C-c
    while tmux has-session -t shot 2>/dev/null; do sleep 0.1; done
}

take_pictures() {
    tmux new-session -d -s keep \; set -g status off
    build_programs

    start 80 24 'UCX_TLS=rc mpi-doctor -- mpiexec.mpich -n 2 ./hello'
    await 'start-up failed'
    press t Verified
    shoot verdict
    press 3 'next error'
    shoot output
    press 7 'any cure'
    shoot trials
    press s 'Ticket as text'
    shoot ticket
    finish

    mkdir ~/.openmpi
    echo 'pml = ucx' >~/.openmpi/mca-params.conf
    start 150 36 'mpi-doctor -- mpirun.openmpi --oversubscribe -n 4 ./hello-ompi'
    await 'start-up failed'
    shoot wide
    press 2 'In the output'
    shoot findings
    press 4 'Transports by device'
    shoot devices
    press 5 'Settings on'
    shoot software
    finish
    rm -r ~/.openmpi

    start 80 24 'mpi-doctor --timeout 8 -- mpiexec.mpich -n 8 ./late'
    await '7 of 8 inside'
    await mesh.dat
    shoot live
    await 'How sure'
    press 6 'Stack of'
    shoot ranks
    finish

    start 80 24 'mpi-doctor -- mpirun.openmpi --oversubscribe -n 4 ./hello-ompi'
    await 'did not fail'
    shoot healthy light
    finish

    make_logs
    start 80 24 'mpi-doctor triage logs'
    await 'Causes'
    shoot triage
    finish
}

# Makes the user's home before the cluster, so that its nodes see it.
make_cluster() {
    exec 3<"$2" 4<"$1/screenshots" 5<"$1/scripts/screenshot.awk" 6<"$0" 7<"$1/tests/places/slurm.sh"
    exec 8<"$1/tests/places/cluster.sh"
    for folder in /tmp /home; do mount -t tmpfs tmpfs $folder; done
    mkdir -p /home/user/bin /home/user/run
    install /dev/fd/3 /home/user/bin/mpi-doctor
    cat <&5 >/tmp/screenshot.awk
    cat <&6 >/tmp/screenshots.sh
    cat <&7 >/tmp/slurm.sh
    cat <&8 >/tmp/cluster.sh
    { grep '^root:' /etc/passwd; echo 'user:x:1000:1000::/home/user:/bin/bash'; } >/tmp/passwd
    mount --bind /tmp/passwd /etc/passwd
    chown -R 1000:1000 /home/user
    cd /home/user/run
    exec env -i HOME=/home/user USER=user PATH=/home/user/bin:/usr/bin:/bin:/usr/sbin LANG=C.UTF-8 \
        bash /tmp/slurm.sh --accounting bash /tmp/screenshots.sh --take-batch-pictures
}

take_batch_pictures() {
    local user='setpriv --reuid 1000 --regid 1000 --clear-groups'
    tmux new-session -d -s keep \; set -g status off
    build_programs
    printf '%s\n' '#!/bin/bash' '#SBATCH --nodes=2 --ntasks-per-node=2' '#SBATCH --time=30' '' \
        'export UCX_TLS=rc' 'srun --mpi=pmi2 ./hello' >solver.sh
    $user sbatch -Q -J mesh --wait --wrap 'srun --mpi=pmi2 ./hello'
    # shellcheck disable=SC2016
    $user sbatch -Q -J sweep --array=1-6 --wait --wrap '[ $SLURM_ARRAY_TASK_ID != 4 ]' || true
    $user sbatch -Q -J post --dependency=afterok:2 --wrap true
    $user sbatch -Q --wait solver.sh || true

    start 80 24 "$user mpi-doctor job"
    await 'the latest first'
    shoot jobs
    press Enter 'start-up failed'
    shoot job
    finish

    scontrol update node=n3 state=drain reason='bad DIMM'
    start 80 24 "$user mpi-doctor -- sbatch --nodes=3 solver.sh"
    await 'bad DIMM'
    shoot queue
    finish
}

# A week of job output in small: real launches, most of them broken.
make_logs() {
    local number=1000
    job() {
        for _ in $(seq "$1"); do
            number=$((number + 1))
            timeout 30 bash -c "$2" >"logs/job-$number.out" 2>&1 </dev/null || true
        done
    }
    mkdir logs
    job 7 'UCX_TLS=rc mpiexec.mpich -n 2 ./hello'
    job 4 'mpirun.openmpi -n 4096 ./hello-ompi'
    job 3 'mpirun.openmpi -n 1 --mca pml none ./hello-ompi'
    job 2 'mpiexec.mpich -n 2 ./helo'
    job 2 'mpiexec.mpich -n 2 ./hello'
}

case "${1:-}" in
--make-host) make_host "$2" "$3" ;;
--take-pictures) take_pictures ;;
--make-cluster) make_cluster "$2" "$3" ;;
--take-batch-pictures) take_batch_pictures ;;
*)
    root=$(cd "$(dirname "$0")/.." && pwd)
    [ $# -gt 0 ] || cargo build --manifest-path "$root/Cargo.toml"
    binary=$(realpath "${1:-$root/target/debug/mpi-doctor}")
    if [ "$(id -u)" = 0 ]; then
        unshare --mount bash "$0" --make-cluster "$root" "$binary"
    else
        echo "screenshots.sh: not root, so the pictures of batch jobs are not remade" >&2
    fi
    # The process namespace takes tmux and every job with it at the end.
    exec unshare --map-root-user --uts --net --ipc --pid --kill-child --mount-proc \
        bash "$0" --make-host "$root" "$binary"
    ;;
esac
