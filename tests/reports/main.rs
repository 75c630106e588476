//! Tickets, `open`, `diff` and `triage`, in a folder where real jobs are run as a user would.

#![allow(clippy::unwrap_used)]

mod debug_log;
mod diff;
mod inputs;
mod tickets;
mod triage;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

const HELLO: &str = "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }\n";

/// A report of schema 1, which every version must open.
const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/schema-1.json");

/// A temporary folder, which is also the home.
struct Workspace(tempfile::TempDir);

/// How a shell line ended.
pub struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Workspace {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With an MPI program, as `./mpich` and `./openmpi`.
    fn with_programs() -> Self {
        let workspace = Self::new();
        workspace.write("hello.c", HELLO);
        let built =
            workspace.sh("mpicc.mpich -o mpich hello.c && mpicc.openmpi -o openmpi hello.c");
        assert_eq!(
            built.status, 0,
            "these tests need Debian's MPICH and Open MPI: {}",
            built.stderr
        );
        workspace
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs a line of bash, in which `$DOCTOR` is the program and `$FIXTURE` is [`FIXTURE`].
    fn sh(&self, line: &str) -> Ran {
        let output = Command::new("bash")
            .args(["-c", line])
            .current_dir(self.0.path())
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .env("HOME", self.0.path())
            .env("DOCTOR", env!("CARGO_BIN_EXE_mpi-doctor"))
            .env("FIXTURE", FIXTURE)
            .env("OMPI_ALLOW_RUN_AS_ROOT", "1")
            .env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
            .env("OMPI_MCA_rmaps_base_oversubscribe", "1")
            .env("OMPI_MCA_oob_tcp_if_include", "lo")
            .env("OMPI_MCA_btl_tcp_if_include", "lo")
            .env("UCX_TLS", "self,sm")
            .stdin(Stdio::null())
            .output()
            .unwrap();
        Ran {
            status: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    /// What a line prints, as JSON.
    fn json(&self, line: &str) -> Value {
        let ran = self.sh(line);
        serde_json::from_str(&ran.stdout)
            .unwrap_or_else(|error| panic!("{line}: {error}\n{}", ran.stderr))
    }
}

/// One field of each object in a list.
fn each<'v>(list: &'v Value, field: &str) -> Vec<&'v str> {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item[field].as_str().unwrap()).collect()
}
