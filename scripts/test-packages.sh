#!/bin/bash
# Installs each package outside the checkout as the user nobody, and has it diagnose and cure a real
# failing MPI job. Needs root, to become that user on a network of their own.
#
#   scripts/test-packages.sh [FOLDER]            what scripts/package.sh has made; default: target/dist
#   scripts/test-packages.sh --programs FOLDER   first packs the two programs there, outside target/dist
#
# It lists what it cannot test as "Not run".
# The checks and their functions are for the user's shell to expand and run.
# shellcheck disable=SC2016,SC2317,SC2153
set -euo pipefail

programs='' dist=''
case $#:${1:-} in
0:) ;;
1:[!-]*) dist=$(realpath -e "$1") ;;
2:--programs) programs=$(realpath -e "$2") ;;
*) sed -n '2,/^# The checks/{/^# The checks/d;s/^# \?//p}' "$0" >&2; exit 2 ;;
esac
[ "$(id -u)" = 0 ] || { echo "$0 needs root" >&2; exit 2; }
cd "$(dirname "$0")/.."
scripts/setup.sh mpich libmpich-dev python3-venv environment-modules man-db iproute2 jq

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
umask 022
micromamba=$(command -v micromamba) || true
if [ -n "$programs" ]; then
    scripts/release.sh --into "$work/dist" --programs "$programs"
    if [ -n "$micromamba" ]; then scripts/package.sh "$work/dist"; else scripts/package.sh --no-conda "$work/dist"; fi
else
    cp -R "${dist:-${CARGO_TARGET_DIR:-target}/dist}" "$work/dist"
    chmod -R a+rX "$work/dist"
fi
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
mkdir "$work/archive"
tar -C "$work/archive" --strip-components 1 -xzf "$work/dist/mpi-doctor-$version-$(uname -m).tar.gz"
mpicc.mpich tests/places/ranks.c -o "$work/ranks"

# The checks have no network, so their tools are fetched first.
/usr/bin/python3 -m venv "$work/easybuild"
"$work/easybuild/bin/pip" install -q --use-pep517 easybuild-{framework,easyblocks}==5.4.1 pycodestyle
if [ -n "$micromamba" ]; then
    install "$micromamba" "$work/micromamba"
    # Debian's Lmod cannot be installed beside Environment Modules.
    micromamba create -q -y -p "$work/lmod" -c conda-forge lmod=8.7
fi

# diagnoses PREFIX: that is where mpi-doctor now comes from, whole, and it does its work.
diagnoses() {
    local program status=0
    test "$(command -v mpi-doctor)" = "$1/bin/mpi-doctor"
    for program in mpi-doctor mpi-doctor-topology; do cmp "$WORK/archive/bin/$program" "$1/bin/$program"; done
    test "$(man -w mpi-doctor)" -ef "$1/share/man/man1/mpi-doctor.1"
    test -x "$1/share/mpi-doctor/slurm-mail"
    ls "$1"/share/{bash-completion/completions/mpi-doctor,zsh/site-functions/_mpi-doctor,fish/*/mpi-doctor.fish}

    UCX_TLS=rc mpi-doctor --verify --timeout 60 --output report.json -- mpiexec.mpich -n 2 "$WORK/ranks" || status=$?
    test "$status" = 1
    test "$(jq -r '.outcome, .findings[0].category, .findings[0].fixes[0].trial' report.json | xargs)" = \
        "init-failed transport-selection cured"
    jq -r '.findings[0].title' report.json | grep UCX_TLS=rc
    # Only the helper gives this source.
    test "$(jq -r '[.. | .topology?.source? // empty] | unique[]' report.json)" = hwloc
    UCX_TLS=rc sh -c "$(jq -r '.findings[0].fixes[0].rerun' report.json)" >ranks.out
    test "$(grep -c 'rank [01] of 2' ranks.out)" = 2
}

# loads FOLDER PREFIX: the module from that folder hides nothing of the system's, and unloads whole.
loads() {
    local before
    unset MANPATH XDG_DATA_DIRS
    module use "$1"
    before=$PATH
    module whatis mpi-doctor 2>&1 | grep 'dies or hangs'
    module help mpi-doctor 2>&1 | grep 'mpirun or srun'
    module load mpi-doctor
    test "$(command -v mpi-doctor)" = "$2/bin/mpi-doctor"
    test "$(man -w mpi-doctor)" -ef "$2/share/man/man1/mpi-doctor.1"
    manpath | tr : '\n' | grep -x /usr/share/man
    test "$XDG_DATA_DIRS" = "$2/share:/usr/local/share:/usr/share"
    module unload mpi-doctor
    test "$PATH|${MANPATH:-}|${XDG_DATA_DIRS:-}" = "$before||"
    module unuse "$1"
}

# A site's own tree of modulefiles, with a link to one of the archive's.
link_module() {
    mkdir -p "$HOME/$1/mpi-doctor"
    ln -s "$WORK/archive/share/modulefiles/mpi-doctor/$2" "$HOME/$1/mpi-doctor"
}

# check NAME TEXT: runs it as nobody, in an empty home, and shows its trace if it fails.
failed=0
check() {
    local home=$work/home-${1// /-} start=$SECONDS
    install -d -o nobody "$home"
    if timeout -s KILL 600 unshare --net --pid --kill-child --mount-proc sh -ec 'ip link set lo up; "$@"' - \
        setpriv --reuid nobody --regid nogroup --clear-groups --no-new-privs \
        env -i -C "$home" HOME="$home" TMPDIR="$home" USER=nobody PATH=/usr/bin:/bin WORK="$work" VERSION="$version" \
        bash -exc "$(declare -f diagnoses loads link_module); $2" </dev/null >"$work/log" 2>&1; then
        echo "ok: $1 ($((SECONDS - start)) s)"
    else
        tail -n 40 "$work/log"
        echo "FAILED: $1"
        failed=1
    fi
}

# Programs that were only packed may need any glibc. A release may not.
[ -n "$programs" ] || check 'glibc 2.17' '
    ls "$WORK"/dist/mpi_doctor-"$VERSION"-*manylinux_2_17_"$(uname -m)"*.whl
    test ! -e "$WORK/dist/conda" ||
        test "$(jq -r ".. | .depends?[]?" "$WORK"/dist/conda/linux-*/repodata.json | sort -u)" = "__glibc >=2.17"'

check wheel '
    python3 -m venv venv
    . venv/bin/activate
    pip install --no-index --find-links "$WORK/dist" mpi-doctor
    diagnoses "$HOME/venv"
    pip uninstall -y mpi-doctor
    test -z "$(find venv -name "*mpi?doctor*" ! -type d)"'

check 'Environment Modules' '
    . /usr/share/modules/init/bash
    link_module linked "$VERSION"
    loads "$HOME/linked" "$WORK/archive"
    loads "$WORK/archive/share/modulefiles" "$WORK/archive"
    module use "$WORK/archive/share/modulefiles"
    module load mpi-doctor
    diagnoses "$WORK/archive"'

# easybuild OPTION...: the text of a check, for a shell that has `module`.
easybuild() {
    echo 'eb() { EB_PYTHON=$WORK/easybuild/bin/python "$WORK/easybuild/bin/eb" --prefix "$HOME/eb" '"$*"' "$@"; }
    eb --check-contrib "$WORK/dist/mpi-doctor-$VERSION.eb"
    eb --enforce-checksums "$WORK/dist/mpi-doctor-$VERSION.eb"
    module use "$HOME/eb/modules/all"
    module load mpi-doctor
    diagnoses "$HOME/eb/software/mpi-doctor/$VERSION"'
}
check 'EasyBuild on Environment Modules' ". /usr/share/modules/init/bash
    $(easybuild --modules-tool EnvironmentModules --module-syntax Tcl)"

if [ -n "$micromamba" ]; then
    check conda '
        export MAMBA_ROOT_PREFIX=$HOME/mamba
        "$WORK/micromamba" create -y -n fresh --override-channels -c "file://$WORK/dist/conda" mpi-doctor
        eval "$("$WORK/micromamba" shell hook -s bash)"
        micromamba activate fresh
        diagnoses "$CONDA_PREFIX"
        test "$(ls "$CONDA_PREFIX"/conda-meta/*.json | wc -l)" = 1'

    lmod='. "$WORK/lmod/lmod/lmod/init/bash"'
    check Lmod "$lmod"'
        link_module lua "$VERSION.lua"
        link_module tcl "$VERSION"
        for folder in "$HOME"/{lua,tcl} "$WORK/archive/share/modulefiles"; do loads "$folder" "$WORK/archive"; done
        module use "$WORK/archive/share/modulefiles"
        module load mpi-doctor
        test "${_LMFILES_##*.}" = lua
        diagnoses "$WORK/archive"'
    check 'EasyBuild on Lmod' "$lmod
        $(easybuild --modules-tool Lmod)"
else
    echo "Not run: the conda package and Lmod: micromamba is not installed"
fi
echo "Not run: the Spack recipe: neither Debian nor conda-forge has Spack"
exit $failed
