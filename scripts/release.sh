#!/bin/bash
# Makes target/dist/mpi-doctor-VERSION-ARCH.tar.gz, whose programs need only glibc 2.17.
#
#   scripts/release.sh [--into FOLDER] [x86_64] [aarch64]      default: both
#   scripts/release.sh [--into FOLDER] --programs FOLDER       builds nothing
#
# --programs packs what is already built for this machine, whichever glibc that needs.
# The topology helper links libhwloc, so it is built only for this machine's own architecture.
set -euo pipefail

usage() { sed -n '2,/^set /s/^# \?//p' "$0" >&2; exit 2; }
dist='' built=''
while [[ ${1:-} = -* ]]; do
    case $1:${2:+given} in
    --into:given) dist=$(realpath -m "$2") ;;
    --programs:given) built=$(realpath -e "$2") ;;
    *) usage ;;
    esac
    shift 2
done
if [ -n "$built" ]; then
    [ $# = 0 ] || usage
    set -- "$(uname -m)"
fi
[ $# -gt 0 ] || set -- x86_64 aarch64

cd "$(dirname "$0")/.."
PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
build=$(realpath -m "${CARGO_TARGET_DIR:-target}")
dist=${dist:-$build/dist}
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

if [ -z "$built" ]; then
    scripts/setup.sh python3-venv binutils
    if ! command -v cargo-zigbuild >/dev/null; then
        [ -x "$build/zig/bin/cargo-zigbuild" ] || {
            python3 -m venv "$build/zig"
            "$build/zig/bin/pip" install -q cargo-zigbuild
        }
        PATH=$build/zig/bin:$PATH
    fi
fi

# build ARCH: prints the folder that holds the programs.
build() {
    local target=$1-unknown-linux-gnu
    local options=(--release --locked --target "$target.2.17")
    [ -d "$(rustc --print target-libdir --target "$target")" ] || rustup target add "$target" >&2
    if [ "$1" = "$(uname -m)" ]; then
        # This machine's libhwloc needs a newer glibc, but it is not the one that the helper will load.
        cargo-zigbuild rustc "${options[@]}" --bin mpi-doctor-topology -- \
            -C link-arg=-Wl,--allow-shlib-undefined >&2 || return
    else
        options+=(--no-default-features)
    fi
    cargo-zigbuild zigbuild "${options[@]}" --bin mpi-doctor >&2 || return
    echo "$build/$target/release"
}

needs_only_old_glibc() {
    local newest
    newest=$(readelf -V "$1" | grep -o 'GLIBC_2[0-9.]*' | sort -V | tail -n 1)
    printf '%s\n' "$newest" GLIBC_2.17 | sort -CV || { echo "$1 needs $newest" >&2; return 1; }
}

# The man page and the completions come from a program that runs here.
native=${built:-$(build "$(uname -m)")}/mpi-doctor
mkdir -p "$dist"
for architecture; do
    programs=${built:-$(build "$architecture")}
    name=mpi-doctor-$version-$architecture
    root=$dist/$name
    rm -rf "$root"
    for program in "$programs"/mpi-doctor "$programs"/mpi-doctor-topology; do
        [ -e "$program" ] || continue
        [ -n "$built" ] || needs_only_old_glibc "$program"
        install -Dt "$root/bin" "$program"
    done
    [ -n "$built" ] ||
        needs_only_old_glibc "$(find "$programs/build" -name shim.so -printf '%T@ %p\n' | sort -n | tail -n 1 | cut -d' ' -f2-)"
    put() { install -Dm 644 /dev/stdin "$root/share/$1"; }
    "$native" generate man | put man/man1/mpi-doctor.1
    "$native" generate completions bash | put bash-completion/completions/mpi-doctor
    "$native" generate completions zsh | put zsh/site-functions/_mpi-doctor
    "$native" generate completions fish | put fish/vendor_completions.d/mpi-doctor.fish
    put "modulefiles/mpi-doctor/$version" <packaging/modules/modulefile
    put "modulefiles/mpi-doctor/$version.lua" <packaging/modules/modulefile.lua
    put mpi-doctor/slurm-mail.sudoers <packaging/slurm/slurm-mail.sudoers
    install -t "$root/share/mpi-doctor" packaging/slurm/slurm-mail
    install -Dm 644 -t "$root/share/doc/mpi-doctor" README.md LICENSE
    install -Dm 644 -t "$root/share/doc/mpi-doctor/docs" docs/*
    tar -C "$dist" --owner=0 --group=0 --sort=name -czf "$root.tar.gz" "$name"
    rm -r "$root"
    echo "$root.tar.gz"
done
