#!/bin/bash
# Runs the tests of batch jobs on Slurm 24.11, in a Debian 13 root that it makes in FOLDER with
# debootstrap (1.5 GB). The tests are built outside it. Needs root.
#
#   scripts/test-debian13.sh FOLDER [TEST-NAME]
set -euo pipefail
[ $# -gt 0 ] || { sed -n '2,/^set /s/^# \?//p' "$0" >&2; exit 2; }
root=$(realpath -m "$1")
cd "$(dirname "$0")/.."
PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH

packages=(slurmctld slurmd slurmdbd slurm-client munge mariadb-server-core
    openmpi-bin libopenmpi-dev mpich libmpich-dev libpmix-dev libpmi2-0 gcc libc6-dev
    elfutils iproute2 procps hostname mount)
if [ ! -e "$root/etc/debian_version" ]; then
    scripts/setup.sh debootstrap
    debootstrap --variant=minbase trixie "$root"
fi
grep -q '^13' "$root/etc/debian_version" || { echo "$root is not a Debian 13 root" >&2; exit 2; }
touch "$root/etc/hosts"
if ! chroot "$root" dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    # No package may start its server.
    printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
    chmod +x "$root/usr/sbin/policy-rc.d"
    chroot "$root" apt-get -qq update
    DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get -qq -y --no-install-recommends install "${packages[@]}" >/dev/null
fi

tests=$(cargo test --locked --test jobs --no-run --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\/jobs-[^"]*\)".*/\1/p')
# pivot_root and not chroot: whatever enters a node's namespace gets that namespace's root.
# shellcheck disable=SC2016
exec unshare --mount bash -ec '
    root=$1 target=$2
    mount --bind "$root" "$root"
    for folder in /dev /proc /sys "$PWD" "$target"; do
        mkdir -p "$root$folder"
        mount --rbind "$folder" "$root$folder"
    done
    # The programs that the tests build there suit only the MPI of that root.
    mount -t tmpfs programs "$root$target/tmp"
    pivot_root "$root" "$root/mnt"
    cd "$PWD"
    dpkg-query -W slurmctld
    exec "$3" --include-ignored "$4"' - \
    "$root" "$(realpath "${CARGO_TARGET_DIR:-target}")" "$(realpath "$tests")" "${2:-batch::}"
