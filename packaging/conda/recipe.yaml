# For rattler-build. scripts/package.sh sets the variables, from a release archive.

package:
  name: mpi-doctor
  version: ${{ env.get("MPI_DOCTOR_VERSION") }}

source:
  path: ${{ env.get("MPI_DOCTOR_FILES") }}
  use_gitignore: false

build:
  number: 0
  script: cp -R bin share "$PREFIX"
  dynamic_linking:
    # A search path in the helper would put this environment's libhwloc before the job's.
    binary_relocation: false
    missing_dso_allowlist:
      - libhwloc.so.*

requirements:
  # Neither MPI nor hwloc: installing the tool must not change the environment that it is to examine.
  run:
    - __glibc >=${{ env.get("MPI_DOCTOR_GLIBC") }}

tests:
  - package_contents:
      bin:
        - mpi-doctor
      files:
        - share/man/man1/mpi-doctor.1
        - share/bash-completion/completions/mpi-doctor
  - script:
      - mpi-doctor --version

about:
  summary: Finds out why an MPI job dies or hangs at start-up, and proves the fix
  license: MIT
  license_file: share/doc/mpi-doctor/LICENSE
