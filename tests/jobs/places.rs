//! Places in which to break a real MPI, and what the tool then says of it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Mutex, OnceLock, PoisonError};

use serde_json::Value;

/// Where a job runs.
#[derive(Clone, Copy)]
pub enum Place {
    /// A node of its own where user namespaces work, and otherwise this machine's loopback.
    Anywhere,
    /// A node of its own, whose mounts and network may be changed.
    Node,
    /// Two such nodes, n1 and n2.
    Pair,
    /// The head node of a Slurm cluster with nodes n1 to n3. Needs root.
    Slurm,
    /// The same, with accounting in slurmdbd.
    Accounting,
    /// The same nodes under Grid Engine, whose parallel environment is `mpi`. Needs root.
    GridEngine,
    /// The same under the OpenPBS in `$OPENPBS_PREFIX`. Needs root and PostgreSQL.
    OpenPbs,
    /// The same under the Flux in `$FLUX_PREFIX`. Needs root.
    Flux,
    /// A guest in which `add_rxe` makes verbs devices. Needs root.
    Rdma,
}

/// A job, and the shell commands that break its surroundings.
pub struct Job {
    place: Place,
    setup: String,
    command: String,
    options: String,
}

/// A job with the tool's report on it.
pub struct Verdict {
    job: Job,
    pub report: Value,
}

/// `$OMPI` and `$MPICH` in `command` are two ranks' launchers; `$BIN/openmpi` and `$BIN/mpich` are
/// ranks.c, built with each.
pub fn job(place: Place, setup: &str, command: &str) -> Job {
    Job {
        place,
        setup: setup.into(),
        command: command.into(),
        options: "--timeout 60".into(),
    }
}

fn here() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/places")
}

/// Where scripts/test.sh unpacks the daemons that an installation would start.
fn packages() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("packages")
}

fn programs() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faults");
        std::fs::create_dir_all(&folder).unwrap();
        for mpi in ["openmpi", "mpich"] {
            let mut compiler = Command::new(format!("mpicc.{mpi}"));
            compiler
                .arg(here().join("ranks.c"))
                .arg("-o")
                .arg(folder.join(mpi));
            let built = compiler.status().is_ok_and(|status| status.success());
            assert!(
                built,
                "mpicc.{mpi} failed: these tests need libopenmpi-dev and libmpich-dev"
            );
        }
        folder
    })
}

fn has_namespaces() -> bool {
    static WORK: OnceLock<bool> = OnceLock::new();
    *WORK.get_or_init(|| {
        let output = Command::new(here().join("node.sh"))
            .args(["--pair", "true"])
            .output();
        output.is_ok_and(|output| output.status.success())
    })
}

/// Says that this test is skipped. Past the harness's capture, so that it is not taken for passed.
pub fn skip(reason: &str) {
    let test = std::thread::current();
    let line = format!("SKIPPED {}: {reason}\n", test.name().unwrap_or_default());
    let _ = std::io::stderr().write_all(line.as_bytes());
}

impl Place {
    fn prefix_variable(self) -> Option<&'static str> {
        match self {
            Self::OpenPbs => Some("OPENPBS_PREFIX"),
            Self::Flux => Some("FLUX_PREFIX"),
            _ => None,
        }
    }

    /// Whether it cannot be made here. Then the test says that it is skipped.
    pub fn is_skipped(self) -> bool {
        if let Some(name) = self
            .prefix_variable()
            .filter(|it| std::env::var_os(it).is_none())
        {
            skip(&format!(
                "Debian does not have this scheduler, and {name} names no installation"
            ));
            return true;
        }
        let skipped = matches!(self, Self::Node | Self::Pair) && !has_namespaces();
        if skipped {
            skip("no user namespaces");
        }
        skipped
    }
}

impl Job {
    /// For a job that hangs: gives up on it soon.
    pub fn impatient(mut self) -> Self {
        self.options = "--init-only --timeout 20".into();
        self
    }

    /// Runs `line` after the setup.
    pub fn run(&self, line: &str) -> Output {
        // Jobs that share few CPUs spin against each other, and then look hung.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let home = tempfile::tempdir_in(programs()).unwrap();
        let mut command = Command::new("env");
        // Tests that run under nohup would pass an ignored SIGHUP on.
        command.args(["--default-signal", "timeout"]);
        // The guest is emulated, and its first use downloads a kernel.
        let limit = if let Place::Rdma = self.place {
            "900"
        } else {
            "240"
        };
        command.args(["--verbose", "-s", "KILL", limit]);
        match self.place {
            Place::Anywhere if !has_namespaces() => &mut command,
            Place::Anywhere | Place::Node => command.arg(here().join("node.sh")),
            Place::Pair => command.arg(here().join("node.sh")).arg("--pair"),
            Place::Slurm => command.arg(here().join("slurm.sh")),
            Place::Accounting => command.arg(here().join("slurm.sh")).arg("--accounting"),
            Place::GridEngine => command.arg(here().join("gridengine.sh")).arg(packages()),
            Place::OpenPbs => command.arg(here().join("pbs.sh")).arg(packages()),
            Place::Flux => command.arg(here().join("flux.sh")).arg(packages()),
            Place::Rdma => command
                .arg(here().join("rdma.sh"))
                .arg(programs().join("kernel")),
        };
        command.args(self.place.prefix_variable().and_then(std::env::var_os));
        let script = format!("set -e\n{}\nset +e\n{line}", self.setup);
        command.args(["bash", "-c", &script]).env_clear().envs([
            ("PATH", "/usr/bin:/bin:/usr/sbin:/sbin"),
            (
                "OMPI",
                "mpirun.openmpi --allow-run-as-root --oversubscribe -n 2",
            ),
            ("MPICH", "mpiexec.mpich -n 2"),
            ("TOOL", env!("CARGO_BIN_EXE_mpi-doctor")),
        ]);
        command.env("BIN", programs()).env("HOME", home.path());
        command.current_dir(home.path()).stdin(Stdio::null());
        command.output().unwrap()
    }

    /// Runs the job under the tool, with trials. Gives nothing if its place cannot be made here.
    pub fn diagnose(self) -> Option<Verdict> {
        if self.place.is_skipped() {
            return None;
        }
        let report = self.report();
        Some(Verdict { job: self, report })
    }

    fn report(&self) -> Value {
        let flags = format!("--report --format json --verify {}", self.options);
        let output = self.run(&format!("\"$TOOL\" {flags} -- {}", self.command));
        serde_json::from_slice(&output.stdout).unwrap_or_else(|error| {
            panic!(
                "no report ({error}): {}",
                String::from_utf8_lossy(&output.stderr)
            )
        })
    }
}

impl Verdict {
    fn findings(&self) -> &[Value] {
        self.report["findings"].as_array().unwrap()
    }

    /// Whether the job's MPI has this version or a later one.
    pub fn has(&self, mpi: &str, version: &str) -> bool {
        self.report["stack"]["versions"][mpi].as_str().unwrap() >= version
    }

    pub fn ended(self, outcome: &str) -> Self {
        assert_eq!(self.report["outcome"], outcome, "{:#?}", self.findings());
        self
    }

    /// The first finding is this error, and its own words include all of `words`.
    pub fn blames(self, id: &str, words: &[&str]) -> Self {
        let first = self.findings().first().expect("no finding");
        assert_eq!(
            (&first["id"], &first["severity"]),
            (&id.into(), &"error".into()),
            "{first:#}"
        );
        self.mentions(id, words)
    }

    /// Some finding has this id, and its own words include all of `words`.
    pub fn mentions(self, id: &str, words: &[&str]) -> Self {
        let finding = self.finding(id);
        let text = format!(
            "{} {} {}",
            finding["title"], finding["explanation"], finding["fixes"]
        );
        for word in words {
            assert!(text.contains(word), "{word:?} is not in {text}");
        }
        self
    }

    fn finding(&self, id: &str) -> &Value {
        let found = self.findings().iter().find(|finding| finding["id"] == id);
        found.unwrap_or_else(|| panic!("no {id} in {:#?}", self.findings()))
    }

    /// No finding has this id.
    pub fn omits(self, id: &str) -> Self {
        assert!(self.findings().iter().all(|finding| finding["id"] != id));
        self
    }

    /// No error lies outside the program itself.
    pub fn clears_start_up(self) -> Self {
        for finding in self.findings() {
            let alarm = finding["severity"] == "error" && finding["category"] != "application";
            assert!(!alarm, "{finding:#}");
        }
        self
    }

    /// The first fix is shown as a cure, and its line starts both ranks in the same broken place.
    pub fn cures(self) -> Self {
        let fix = &self.findings()[0]["fixes"][0];
        assert_eq!(fix["trial"], "cured", "{fix:#}");
        self.prints(
            fix["rerun"].as_str().unwrap(),
            &["rank 0 of 2", "rank 1 of 2"],
        );
        self
    }

    /// With the launcher arguments of a finding's first fix, the job prints all of `lines`.
    pub fn advises(self, id: &str, launcher: &str, program: &str, lines: &[&str]) -> Self {
        let arguments = self.finding(id)["fixes"][0]["command"].as_str().unwrap();
        // A comment names the options that they replace.
        let arguments = arguments.split(" # ").next().unwrap();
        self.prints(&format!("{launcher} {arguments} {program}"), lines);
        self
    }

    fn prints(&self, line: &str, wanted: &[&str]) {
        let output = self.job.run(line);
        let printed = String::from_utf8_lossy(&output.stdout);
        let complete = wanted.iter().all(|text| printed.contains(text));
        assert!(output.status.success() && complete, "{line}: {output:?}");
    }
}
