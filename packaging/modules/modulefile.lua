-- For Lmod: `module use PREFIX/share/modulefiles`.
-- If you copy this file elsewhere, set `prefix` to the unpacked archive. A link to it needs no change.
local file = require("posix").realpath(myFileName())
local prefix = file:match("^(.*)/share/modulefiles/")

whatis("Finds out why an MPI job dies or hangs at start-up")
help("Put `mpi-doctor --` before your mpirun or srun command. See `man mpi-doctor`.")

prepend_path("PATH", pathJoin(prefix, "bin"))
prepend_path("MANPATH", pathJoin(prefix, "share/man"))
prepend_path("XDG_DATA_DIRS", pathJoin(prefix, "share"))
-- Setting either variable ends its defaults, and would hide the system's own pages and completions.
append_path("MANPATH", ":")
append_path("XDG_DATA_DIRS", "/usr/local/share:/usr/share")
