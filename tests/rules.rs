//! `mpi-doctor rules`, the site's and the user's folders, and the generated documents.
#![allow(clippy::unwrap_used)]

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

const RULE: &str = r#"severity = "error"
title = "The licence server {{ server }} is down"
explanation = "It did not answer."

[[match]]
log = ['no licence from (?<server>\S+)']

[[sample]]
log = "no licence from lic1"
says = ["server lic1"]

[[sample]]
log = "licence granted"
matches = false
"#;

/// A home folder, in which the tool runs.
struct Home(tempfile::TempDir);

impl Home {
    fn with(files: &[(&str, &str)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = home.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        Self(home)
    }

    /// The exit status, standard output and standard error.
    fn run(&self, line: &str) -> (i32, String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mpi-doctor"));
        command
            .args(line.split(' '))
            .current_dir(self.0.path())
            .env_clear()
            .env("HOME", self.0.path());
        if self.0.path().join("listed").exists() {
            command.env("MPI_DOCTOR_KNOWLEDGE", "listed");
        }
        let run = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (
            run.status.code().unwrap(),
            text(run.stdout),
            text(run.stderr),
        )
    }

    /// The JSON report of a run that has no problem to tell of.
    fn report(&self, line: &str) -> Value {
        let (_, report, said) = self.run(&format!("{line} --format json"));
        assert_eq!(said, "", "{line}");
        serde_json::from_str(&report).unwrap()
    }

    /// The ids that `explain` finds.
    fn findings(&self, arguments: &str) -> Vec<String> {
        let report = self.report(&format!("explain {arguments}"));
        let findings = report["findings"].as_array().unwrap().iter();
        findings
            .map(|one| one["id"].as_str().unwrap().into())
            .collect()
    }
}

#[test]
fn every_built_in_rule_passes_its_samples() {
    let (status, said, _) = Home::with(&[]).run("rules test");
    assert_eq!(status, 0, "{said}");
}

#[test]
fn the_generated_documents_are_current() {
    for (file, line) in [
        ("docs/rule-reference.md", "rules list --format markdown"),
        ("docs/rule.schema.json", "rules schema"),
    ] {
        let saved =
            std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap();
        assert!(
            saved == Home::with(&[]).run(line).1,
            "run: cargo run -- {line} >{file}"
        );
    }
}

#[test]
fn each_fault_has_its_file_and_line_and_hides_no_other() {
    let faults = [
        ("\"error\"", "\"fatal\"", "1: unknown variant `fatal`"),
        ("title", "tilte", "2: unknown field `tilte`"),
        ("{{ server }}", "{{ server", "2: syntax error"),
        (
            "{{ server }}",
            "{{ sever }}",
            "2: no [[match]] gives the variable `sever`; did you mean `server`?",
        ),
        (
            "\n\n[[match]]",
            "\nsupersedes = ['nil']\n[[match]]",
            "4: `supersedes` names no rule: `nil`",
        ),
        (
            "\n\n[[match]]",
            "\nformat = 2\nnew = 1\n[[match]]",
            "4: format 2 is unknown",
        ),
        (
            "\n\n[[match]]",
            "\ncertainty = 'guess'\n[[match]]",
            "4: a `guess` rule needs `confirm`",
        ),
        (r"\S+)", r"\S+", "6: unclosed group"),
        (
            ")']",
            ")']\nversions = { ucx = '~1' }",
            "7: `~1` is not a range",
        ),
        (")']", ")']\nfact = 'nil'", "7: there is no fact `nil`"),
        (
            ")']",
            ")']\n[[fix]]\nsummary = 's'\nset = { 'A;B' = '1' }",
            "9: `A;B` is not a variable's name",
        ),
        (
            "from lic1",
            "at lic1",
            "8: sample 1: the rule does not fire",
        ),
        (
            "server lic1",
            "server lic2",
            "8: sample 1: the finding does not say \"server lic2\"",
        ),
        (
            "licence granted",
            "no licence from x",
            "12: sample 2: the rule fires, and must not",
        ),
    ];
    let file = |(at, (old, new, _)): (usize, &(&str, &str, &str))| {
        let text = RULE
            .replacen(old, new, 1)
            .replace("no licence", &format!("no{at} licence"));
        (format!("site/usage/r{at}.toml"), text)
    };
    let files: Vec<_> = faults.iter().enumerate().map(file).collect();
    let files: Vec<_> = files
        .iter()
        .map(|(path, text)| (path.as_str(), text.as_str()))
        .collect();
    let home = Home::with(&files);
    let (status, said, _) = home.run("rules test site");
    assert_eq!(status, 1);
    for ((path, _), (_, _, fault)) in files.iter().zip(faults) {
        assert!(said.contains(&format!("{path}:{fault}")), "{fault}\n{said}");
    }
    let (_, said, _) = home.run("rules test site --only ^r13$");
    assert!(said.ends_with("1 rule, 2 samples, 1 fault\n"), "{said}");
}

#[test]
fn a_rule_pasted_from_the_web_and_saved_on_windows_passes() {
    let text = format!(
        "\u{feff}{}",
        RULE.replace('\n', "\r\n").replace(' ', "\u{a0}")
    );
    let (status, said, _) = Home::with(&[("usage/licence.toml", &text)]).run("rules test usage");
    assert_eq!(
        (status, said.as_str()),
        (0, "1 rule, 2 samples, 0 faults\n")
    );
}

#[test]
fn later_folders_override_and_a_broken_rule_costs_only_itself() {
    let home = Home::with(&[
        (".config/mpi-doctor/usage/licence.toml", RULE),
        (
            ".config/mpi-doctor/site.toml",
            "help_desk = 'help@example.org'\ndisable = ['ucx-mana-*']",
        ),
        (
            "listed/usage/licence.toml",
            &RULE.replace("is down", "is off"),
        ),
        (
            "named/usage/licence.toml",
            &RULE.replace("is down", "is away"),
        ),
        ("named/usage/broken.toml", "severity ="),
        ("job.log", "no licence from lic7"),
    ]);
    let explain = |options: &str| {
        let (_, report, said) = home.run(&format!("explain job.log --format json{options}"));
        (serde_json::from_str::<Value>(&report).unwrap(), said)
    };
    let (report, said) = explain("");
    assert_eq!(
        report["findings"][0]["title"],
        "The licence server lic7 is off"
    );
    assert_eq!(
        (report["help_desk"].as_str(), said.as_str()),
        (Some("help@example.org"), "")
    );
    let (report, said) = explain(" --knowledge named --knowledge absent");
    assert_eq!(
        report["findings"][0]["title"],
        "The licence server lic7 is away"
    );
    assert!(
        said.contains("named/usage/broken.toml:1: ") && said.contains("absent: cannot read"),
        "{said}"
    );
    assert!(
        home.run("rules show ucx-mana-cannot-open")
            .2
            .contains("disabled")
    );
}

#[test]
fn a_rule_that_is_shown_can_be_saved_and_tested() {
    let empty = Home::with(&[]);
    assert!(
        empty
            .run("rules show ucx-mana-canot-open")
            .2
            .contains("did you mean `ucx-mana-cannot-open`?")
    );
    let (_, text, _) = empty.run("rules show ucx-mana-cannot-open");
    let (status, said, _) =
        Home::with(&[("device/ucx-mana-cannot-open.toml", &text)]).run("rules test device");
    assert_eq!(status, 0, "{said}");
}

#[test]
fn a_site_uses_named_fixes_and_patterns_and_defines_its_own() {
    let named = r#"
[patterns]
refusal = ['no licence', 'licence denied']

[fixes.ask-for-licence]
summary = "Ask {{ desk }} for a licence"
command = "lmstat -c {{ where }}"
vars = { desk = "the help desk" }
when = "server"
"#;
    let fixes = r#"
not_log = ['(?&crash)']

[[fix]]
use = "ask-for-licence"
vars = { where = "27000@{{ server }} x" }

[[fix]]
use = "ask-for-licence"
vars = { desk = "nobody", where = "" }
when = 'server == "lic2"'

[[fix]]
use = "raise-open-files"
cost = "None here."

[[sample]]"#;
    let rule =
        RULE.replacen("['no licence", "['(?&refusal)", 1)
            .replacen("\n\n[[sample]]", fixes, 1);
    let home = Home::with(&[
        ("site/usage/licence.toml", &rule),
        ("site/z.toml", named),
        ("job.log", "licence denied from lic7"),
        ("crash.log", "licence denied from lic7\nBus error"),
        (
            "typo/usage/a.toml",
            &rule.replace("(?&refusal)", "(?&crush)"),
        ),
    ]);
    assert_eq!(
        home.run("rules test site").1,
        "1 rule, 2 samples, 0 faults\n"
    );
    let report = home.report("explain job.log --knowledge site");
    let fixes = report["findings"][0]["fixes"].as_array().unwrap();
    assert_eq!(fixes.len(), 2, "{fixes:?}");
    assert_eq!(fixes[0]["summary"], "Ask the help desk for a licence");
    assert_eq!(fixes[0]["command"], "lmstat -c '27000@lic7 x'");
    assert_eq!(fixes[1]["change"]["limits"]["nofile"], "hard");
    assert_eq!(fixes[1]["cost"], "None here.");
    assert!(
        !home
            .findings("crash.log --knowledge site")
            .contains(&"licence".into())
    );
    let (_, said, _) = home.run("rules test typo");
    for fault in [
        "a.toml:6: there is no named pattern `crush`; did you mean `crash`?",
        "a.toml:10: there is no named fix `ask-for-licence`",
    ] {
        assert!(said.contains(fault), "{said}");
    }
}

/// `app-called-abort` and `ompi-abort-called` became `mpi-abort-called`.
#[test]
fn a_merged_id_stands_for_its_own_part_of_the_rule_that_took_it_over() {
    let own = |pattern| RULE.replacen(r"no licence from (?<server>\S+)", pattern, 1);
    let superseding = format!("supersedes = ['ompi-abort-called']\n{}", own("no licence"));
    let home = Home::with(&[
        (
            "mpich",
            "application called MPI_Abort(MPI_COMM_WORLD, 3) - process 1\nno licence",
        ),
        (
            "ompi",
            "MPI_ABORT was invoked on rank 1 in communicator MPI_COMM_WORLD\nno licence",
        ),
        ("disables/site.toml", "disable = ['ompi-abort-called']"),
        ("wildcard/site.toml", "disable = ['ompi-*']"),
        (
            "both/site.toml",
            "disable = ['*-abort', 'ompi-abort-called']",
        ),
        (
            "overrides/usage/ompi-abort-called.toml",
            &own("MPI_ABORT was"),
        ),
        (
            "supersedes/usage/licence.toml",
            &format!("stage = 'later'\n{superseding}"),
        ),
    ]);
    let merged = "mpi-abort-called";
    for (folder, mpich, ompi) in [
        ("disables", &[merged][..], &[][..]),
        ("wildcard", &[merged], &[]),
        ("both", &[], &[]),
        ("overrides", &[merged], &["ompi-abort-called"]),
        ("supersedes", &[merged, "licence"], &["licence"]),
    ] {
        assert_eq!(
            home.findings(&format!("mpich --knowledge {folder}")),
            mpich,
            "{folder}"
        );
        assert_eq!(
            home.findings(&format!("ompi --knowledge {folder}")),
            ompi,
            "{folder}"
        );
    }
    let (status, shown, _) = home.run("rules show ompi-abort-called");
    assert_eq!(status, 0);
    assert!(shown.starts_with("# `ompi-abort-called` is now part of `mpi-abort-called`."));
    let (_, _, said) = home.run("rules show ompi-abort-called --knowledge disables");
    assert!(said.contains("disabled"), "{said}");
}

#[test]
fn a_condition_that_cannot_be_evaluated_is_reported() {
    let in_match = RULE.replacen(")']", ")']\nwhen = 'server | int > 2'", 1);
    let in_fix = RULE.replacen(")']", ")']\n[[fix]]\nsummary = 's'\nwhen = 'server()'", 1);
    let home = Home::with(&[
        ("match/usage/licence.toml", &in_match),
        ("fix/usage/licence.toml", &in_fix),
        ("job.log", "no licence from lic7"),
    ]);
    assert_eq!(
        home.findings("job.log --knowledge fix"),
        ["licence", "rule-failed"]
    );
    let report = home.report("explain job.log --knowledge match");
    let finding = &report["findings"][0];
    assert_eq!(finding["title"], "The rule licence could not be evaluated");
    assert!(
        finding["evidence"][0]["text"]
            .as_str()
            .unwrap()
            .contains("invalid")
    );
    assert_eq!(report["outcome"], "unknown");
}

/// Every file in the folders of knowledge/.
fn built_in_files() -> Vec<Value> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("knowledge");
    let files = walkdir::WalkDir::new(folder).min_depth(2).into_iter();
    let read = |path: &Path| toml::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    files.map(|file| read(file.unwrap().path())).collect()
}

/// The items of a list, or the values of a table.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    let table = value
        .as_object()
        .into_iter()
        .flat_map(|table| table.values());
    value.as_array().into_iter().flatten().chain(table)
}

fn repeats<'v>(texts: impl Iterator<Item = &'v Value>) -> Vec<&'v str> {
    let mut seen = HashSet::new();
    let texts = texts.filter_map(Value::as_str);
    let repeats = texts.filter(|text| !seen.insert(text.to_lowercase()));
    let repeats = repeats.collect();
    assert!(seen.len() > 500);
    repeats
}

/// A fix that is repeated has the same summary, so no summary may stand twice.
#[test]
fn no_fix_and_no_pattern_is_written_twice() {
    let files = built_in_files();
    let fixes = files
        .iter()
        .flat_map(|file| [&file["fix"], &file["probed"]["fix"], &file["fixes"]])
        .flat_map(items);
    let summaries = fixes.map(|fix| &fix["summary"]);
    assert_eq!(
        repeats(summaries),
        [""; 0],
        "name these in knowledge/named/"
    );
    let matches = files.iter().flat_map(|file| items(&file["match"]));
    let lists = matches.flat_map(|condition| [&condition["log"], &condition["not_log"]]);
    let lists = lists.chain(files.iter().flat_map(|file| items(&file["patterns"])));
    let mut patterns = repeats(lists.flat_map(items));
    patterns.retain(|text| !text.starts_with("(?&"));
    assert_eq!(
        patterns, [""; 0],
        "name these in knowledge/named/patterns.toml"
    );
}

#[test]
fn the_changelog_lists_every_id_that_went() {
    let merged: toml::Table = toml::from_str(include_str!("../knowledge/merged.toml")).unwrap();
    assert!(!merged.is_empty());
    for (old, new) in merged {
        let names = [old.as_str(), new.as_str().unwrap()].map(|id| format!("`{id}`"));
        let mut lines = include_str!("../CHANGELOG.md").lines();
        let listed = lines.any(|line| names.iter().all(|name| line.contains(name)));
        assert!(listed, "CHANGELOG.md needs a line with {names:?}");
    }
}

#[test]
fn the_manuals_first_rule_passes() {
    let manual = include_str!("../docs/rule-authors.md");
    let rule = manual
        .split("```")
        .nth(1)
        .unwrap()
        .trim_start_matches("toml");
    let home = Home::with(&[("my-rules/remote-launch/key-refused.toml", rule)]);
    assert_eq!(
        home.run("rules test my-rules").1,
        "1 rule, 2 samples, 0 faults\n"
    );
}
