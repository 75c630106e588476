"""The Spack recipe. scripts/package.sh fills in the version and the checksums."""

# mypy: disable-error-code="name-defined, call-arg"

import platform
from pathlib import Path

# Only this form gives Package both before Spack 1.0 and after.
from spack.package import *

CHECKSUMS = {
    "@ARCHIVE@": "@SHA256@",
}
ARCHIVE = f"mpi-doctor-@VERSION@-{platform.machine()}.tar.gz"


class MpiDoctor(Package):
    """Finds out why an MPI job dies or hangs at start-up, and proves the fix."""

    # Spack takes the release archive from the current folder, or from a mirror.
    manual_download = True
    url = (Path.cwd() / ARCHIVE).as_uri()

    license("MIT")

    if ARCHIVE in CHECKSUMS:
        version("@VERSION@", sha256=CHECKSUMS[ARCHIVE], url=url)

    # It depends on no MPI and no hwloc: it loads the job's own, so one install serves every stack.
    requires("platform=linux")

    sanity_check_is_file = ("bin/mpi-doctor", "share/man/man1/mpi-doctor.1")

    def install(self, spec: "Spec", prefix: "Prefix") -> None:
        install_tree(".", prefix)
