//! Reports and a site's folder that commit cffe40e wrote or read must open whole, and mean the same.
#![allow(clippy::unwrap_used, clippy::expect_used)]

use std::path::Path;
use std::process::Command;

use serde_json::Value;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/cffe40e");

/// The standard output of a run that has no problem to tell of.
fn run(line: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mpi-doctor"));
    command.args(line.split(' ')).current_dir(FIXTURES);
    let run = command.env_clear().output().unwrap();
    assert_eq!(String::from_utf8_lossy(&run.stderr), "", "{line}");
    String::from_utf8(run.stdout).unwrap()
}

fn report(line: &str) -> Value {
    serde_json::from_str(&run(&format!("{line} --format json"))).unwrap()
}

fn saved(file: &str) -> Value {
    serde_json::from_slice(&std::fs::read(Path::new(FIXTURES).join(file)).unwrap()).unwrap()
}

/// Today's id for a built-in rule of cffe40e.
fn current(id: &Value) -> Value {
    let merged: Value = toml::from_str(include_str!("../knowledge/merged.toml")).unwrap();
    merged.get(id.as_str().unwrap()).unwrap_or(id).clone()
}

/// Every value of `then` is in `now`, which may have more keys.
fn assert_kept(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            for (key, value) in then {
                let place = format!("{place}.{key}");
                assert_kept(value, now.get(key).expect(&place), &place);
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            for (at, (then, now)) in then.iter().zip(now).enumerate() {
                assert_kept(then, now, &format!("{place}[{at}]"));
            }
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

#[test]
fn reports_keep_every_field_and_their_cause() {
    for name in ["log", "verified-fix", "hang", "cluster", "anonymized"] {
        let file = format!("reports/{name}.json");
        let (then, now) = (saved(&file), report(&format!("open {file}")));
        for key in ["case", "outcome", "anonymized"] {
            assert_kept(&then[key], &now[key], &format!("{name}: {key}"));
        }
        let (then, now) = (&then["findings"][0], &now["findings"][0]);
        assert_eq!(current(&then["id"]), now["id"], "{name}");
        for key in ["trial", "rerun"] {
            assert_eq!(then["fixes"][0][key], now["fixes"][0][key], "{name}: {key}");
        }
        assert!(
            !run(&format!("open {file}")).contains("When saved"),
            "{name}"
        );
    }
}

#[test]
fn a_report_that_names_a_merged_id_has_not_changed_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("report.json");
    let mut old = report("explain logs/disabled.log");
    for (id, changed) in [("ompi-abort-called", false), ("ucx-open-files", true)] {
        old["findings"][0]["id"] = id.into();
        std::fs::write(&file, old.to_string()).unwrap();
        let ticket = run(&format!("open {}", file.display()));
        assert_eq!(ticket.contains("When saved"), changed, "{ticket}");
    }
}

#[test]
fn a_sites_folder_passes_its_own_samples() {
    assert_eq!(run("rules test site"), "7 rules, 14 samples, 0 faults\n");
}

/// The site's own findings are the same word for word. Built-in ones keep their cause and severity.
#[test]
fn a_sites_folder_has_the_same_effect() {
    let expected = saved("with-site.json");
    assert_eq!(expected.as_object().unwrap().len(), 14);
    for (input, then) in expected.as_object().unwrap() {
        let action = if input.starts_with("logs/") {
            "explain"
        } else {
            "open"
        };
        let now = report(&format!("{action} {input} --knowledge site"));
        assert_eq!(then["outcome"], now["outcome"], "{input}");
        assert!(now["help_desk"] == "help@example.org" || now["anonymized"] == true);
        let mut then = then["findings"].clone();
        for finding in then.as_array_mut().unwrap() {
            if finding.get("title").is_none() {
                finding["id"] = current(&finding["id"]);
            }
        }
        assert_kept(&then, &now["findings"], input);
    }
}
