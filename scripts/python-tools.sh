#!/bin/bash
# Installs the tools of packaging/tools.txt under target/, and prints the folder of their programs.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=$(realpath -m "${CARGO_TARGET_DIR:-target}/python-tools")
if ! cmp -s packaging/tools.txt "$tools/tools.txt"; then
    scripts/setup.sh python3-venv
    python3 -m venv "$tools"
    "$tools/bin/pip" install -q -r packaging/tools.txt >&2
    cp packaging/tools.txt "$tools"
fi
echo "$tools/bin"
