//! Faults, launching, trials, containers and clusters, on real MPI, Apptainer, Slurm and verbs devices.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod allocations;
mod applications;
mod batch;
mod batch_ranks;
mod clusters;
mod containers;
mod faults;
mod launch_lines;
mod launching;
mod places;
mod program_files;
mod robustness;
mod schedulers;
mod scripts;
mod signals;
mod site;
mod stalls;
mod trials;

use places::Place;
use serde_json::Value;

/// What a shell script printed. In it, `doctor` runs the tool for a JSON report.
struct Printed {
    /// The reports, in order.
    reports: Vec<Value>,
    /// Its other lines.
    lines: Vec<String>,
    stderr: String,
}

fn script(place: Place, text: &str) -> Printed {
    let setup = format!(
        r#"WORKER={}/tests/jobs/worker.c
        doctor() {{ "$TOOL" --format json "$@"; echo "status $?"; }}
        habits() {{ mpicc.$1 "${{WORKER%/*}}/habits.c" -o habits; }}
        await() {{ until "$@"; do sleep 0.1; done; }}
        runs() {{ echo "runs $(cat work 2>/dev/null | wc -l)"; }}"#,
        env!("CARGO_MANIFEST_DIR")
    );
    let output = places::job(place, &setup, "").run(text);
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    let mut printed = Printed {
        reports: Vec::new(),
        lines: Vec::new(),
        stderr,
    };
    let stdout = String::from_utf8_lossy(&output.stdout);
    let mut rest = &*stdout;
    while !rest.is_empty() {
        if rest.starts_with('{') {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter();
            printed.reports.push(values.next().unwrap().unwrap());
            rest = rest[values.byte_offset()..].trim_start();
        } else {
            let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
            printed.lines.push(line.into());
            rest = after;
        }
    }
    printed
}

impl Printed {
    /// Checks the lines, and gives the first report.
    #[track_caller]
    fn expect(&self, lines: &[&str]) -> &Value {
        let first = self.reports.first().unwrap_or(&Value::Null);
        assert_eq!(
            self.lines, lines,
            "{}\n{:#}\n{:#}",
            self.stderr, first["findings"], first["case"]["run"]
        );
        first
    }
}

/// The first fix of the first finding, which must be a cure.
#[track_caller]
fn cure(report: &Value) -> &Value {
    let fix = &report["findings"][0]["fixes"][0];
    assert_eq!(
        fix["trial"], "cured",
        "{:#}\n{:#}",
        report["findings"], report["case"]["trials"]
    );
    fix
}

/// Each group of ranks as `state ranks`.
fn ranks(report: &Value) -> Vec<String> {
    let groups = report["case"]["run"]["ranks"].as_array().unwrap().iter();
    groups
        .map(|group| format!("{} {}", group["state"], group["ranks"]).replace('"', ""))
        .collect()
}
