//! The probes, on Debian's Open MPI, MPICH, UCX, hwloc and libfabric.
#![allow(clippy::unwrap_used)]

mod fabrics;
mod safety;
mod settings;
mod software;
mod system;
mod topology;

use std::fs;
use std::path::Path;
use std::process::Command;

use mpi_doctor::case::{Executable, Library, Node, Setting};
use serde_json::{Value, json};
use tempfile::TempDir;

const TOOL: &str = env!("CARGO_BIN_EXE_mpi-doctor");
/// It leaves a file if any of it is ever run.
const PROGRAM: &str = "#include <mpi.h>\n#include <stdio.h>
    __attribute__((constructor)) static void mark(void) { fopen(\"was-run\", \"w\"); }
    int main(void) { MPI_Init(0, 0); return MPI_Finalize(); }";

/// A program for one MPI, in a folder of its own that is also its home.
struct Job {
    folder: TempDir,
    request: Value,
}

impl Job {
    fn new(mpi: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().to_str().unwrap();
        let launcher = format!("/usr/bin/mpirun.{mpi}");
        let request = json!({
            "invocation": {
                "family": if mpi == "mpich" { "hydra" } else { "openmpi" },
                "launcher": launcher, "launcher_path": launcher, "program_path": "app", "options": [],
            },
            // The gl component would try the X displays of the machine that runs the tests.
            "environment": {"PATH": "/usr/bin:/bin", "HOME": home, "HWLOC_COMPONENTS": "-gl"},
            "folder": home,
        });
        let job = Self { folder, request };
        job.write("app.c", PROGRAM);
        job.shell(&format!("mpicc.{mpi} app.c -o app"));
        job
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().into()
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn shell(&self, script: &str) -> String {
        let mut bash = Command::new("bash");
        let output = bash
            .args(["-ec", script])
            .env("TOOL", TOOL)
            .env("HWLOC_COMPONENTS", "-gl")
            .current_dir(&self.folder)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{script}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    fn set(&mut self, name: &str, value: &str) -> &mut Self {
        self.request["environment"][name] = value.into();
        self
    }

    fn option(&mut self, name: &str, values: &[&str]) -> &mut Self {
        self.request["invocation"]["options"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": name, "values": values}));
        self
    }

    fn survey(&self) -> Node {
        self.survey_by("\"$TOOL\"")
    }

    /// Surveys through a piece of shell that ends in the tool's name.
    fn survey_by(&self, tool: &str) -> Node {
        self.write("request.json", &self.request.to_string());
        let node = self.shell(&format!("{tool} __probe survey < request.json"));
        assert!(!Path::new(&self.path("was-run")).exists());
        serde_json::from_str(&node).unwrap()
    }
}

fn has_namespaces() -> bool {
    let status = Command::new("unshare").args(["-rn", "true"]).status();
    let work = status.unwrap().success();
    if !work {
        // Past the harness's capture, so that a skipped test is not taken for a passed one.
        let test = std::thread::current();
        let line = format!("SKIPPED {}: no user namespaces\n", test.name().unwrap());
        std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
    }
    work
}

fn program(node: &Node) -> &Executable {
    node.program.as_ref().unwrap()
}

fn library<'a>(node: &'a Node, name: &str) -> &'a Library {
    program(node)
        .libraries
        .iter()
        .find(|library| library.name.starts_with(name))
        .unwrap()
}

fn settings<'a>(node: &'a Node, name: &str) -> Vec<&'a Setting> {
    node.settings
        .iter()
        .filter(|setting| setting.name == name)
        .collect()
}
