#!/bin/bash
# Makes packages of the archives that scripts/release.sh has made. It compiles nothing.
#
#   scripts/package.sh [--no-conda] [FOLDER]        default: target/dist
#
# Beside the archives it writes a wheel for each, a conda channel, an easyconfig and a Spack
# repository. The conda package needs rattler-build, or micromamba to install that.
set -euo pipefail

with_conda=yes
[ "${1:-}" != --no-conda ] || { with_conda=; shift; }
[[ $# -le 1 && ${1:-} != -* ]] || { sed -n '2,/^set /s/^# \?//p' "$0" >&2; exit 2; }
dist=${1:+$(realpath -e "$1")}
cd "$(dirname "$0")/.."
build=$(realpath -m "${CARGO_TARGET_DIR:-target}")
dist=${dist:-$build/dist}
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

archives=("$dist/mpi-doctor-$version"-*.tar.gz)
[ -e "${archives[0]}" ] || { echo "$dist has no archive of $version: run scripts/release.sh" >&2; exit 2; }
scripts/setup.sh binutils
PATH=$(scripts/python-tools.sh):$PATH:$build/rattler-build/bin
if [ -n "$with_conda" ] && ! command -v rattler-build >/dev/null; then
    command -v micromamba >/dev/null || { echo "install rattler-build or micromamba, or give --no-conda" >&2; exit 2; }
    micromamba create -q -y -p "$build/rattler-build" -c conda-forge rattler-build=0.63 >&2
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Shows a builder's many lines only if it fails.
quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2; return 1; }; }

# make_wheel FILES ARCH
make_wheel() {
    local plain=$work/wheel-$2
    cp packaging/wheel/pyproject.toml "$1"
    quietly env -C "$1" hatchling build -t wheel -d "$plain"
    quietly wheel tags --remove --platform-tag "linux_$2" "$plain"/*.whl
    rm -f "$dist/mpi_doctor-$version"-*"_$2.whl"
    # auditwheel gives the tag that the programs deserve. libhwloc stays out: the helper takes the job's.
    quietly auditwheel repair --exclude 'libhwloc.so.*' -w "$dist" "$plain"/*.whl
    ls "$dist/mpi_doctor-$version"-*"_$2.whl"
}

# make_conda_package FILES ARCH
make_conda_package() {
    local glibc platform=linux-${2/x86_64/64}
    glibc=$({ echo 2.17; readelf -V "$1"/bin/* | grep -oP 'GLIBC_\K2[0-9.]*'; } | sort -V | tail -n 1)
    MPI_DOCTOR_FILES=$1 MPI_DOCTOR_GLIBC=$glibc quietly rattler-build build --recipe packaging/conda \
        --target-platform "$platform" --test native --package-format conda:10 --output-dir "$work/conda"
    mkdir -p "$dist/conda"
    rm -rf "$dist/conda/$platform"
    cp -R "$work/conda"/{noarch,"$platform"} "$dist/conda"
    # rattler-build leaves the package readable by its owner alone, and a channel is for others.
    chmod -R a+rX "$dist/conda"
    ls "$dist/conda/$platform"/*.conda
}

# fill TEMPLATE FILE: the template's line with @ARCHIVE@ is repeated for each archive.
fill() {
    local line archive
    while IFS= read -r line; do
        [[ $line = *@ARCHIVE@* ]] || { echo "${line//@VERSION@/$version}"; continue; }
        for archive in "${archives[@]}"; do
            sed "s/@ARCHIVE@/${archive##*/}/; s/@SHA256@/$(sha256sum <"$archive" | cut -c 1-64)/" <<<"$line"
        done
    done <"$1" | install -Dm 644 /dev/stdin "$2"
    echo "$2"
}

export MPI_DOCTOR_VERSION=$version
for archive in "${archives[@]}"; do
    name=$(basename "$archive" .tar.gz)
    tar -C "$work" -xzf "$archive"
    # Loading a module of a Python or conda environment would bring all its other programs too.
    rm -r "$work/$name/share/modulefiles"
    make_wheel "$work/$name" "${name##*-}"
    [ -z "$with_conda" ] || make_conda_package "$work/$name" "${name##*-}"
done

fill packaging/easybuild/mpi-doctor.eb "$dist/mpi-doctor-$version.eb"
repository=spack
install -Dm 644 -t "$dist/$repository" packaging/$repository/repo.yaml
fill packaging/$repository/packages/mpi-doctor/package.py "$dist/$repository/packages/mpi-doctor/package.py"
