//! Feeds the parsers mutated input, from the bytes to the finished ticket.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;

use crate::case::{Case, Change};
use crate::command::{self, Plan};
use crate::knowledge::{Knowledge, Sources};
use crate::log::Collector;
use crate::property::{check, mutated};
use crate::report::{Format, Report};

fn every_format_is_escaped(report: &Report, anonymize: bool) {
    for format in [Format::Text, Format::Markdown, Format::Html, Format::Json] {
        assert!(
            !report
                .render(format, anonymize)
                .contains(['\x1b', '\0', '\u{202e}'])
        );
    }
}

#[test]
fn logs() {
    let knowledge = Knowledge::built_in();
    let samples = knowledge.rules.iter().flat_map(|rule| rule.samples());
    let seeds: Vec<_> = samples.filter_map(|sample| sample.log).collect();
    check(60, mutated(&seeds), |input| {
        let mut collector = Collector::new(vec!["log".into()], knowledge.watchlist());
        input.chunks(97).for_each(|piece| collector.feed(0, piece));
        let case = Case {
            output: collector.finish(),
            ..Case::default()
        };
        every_format_is_escaped(
            &Report::new(case, &knowledge),
            input.len().is_multiple_of(2),
        );
    });
}

#[test]
fn launcher_command_lines() {
    let seeds = [
        "env -u A B=1 taskset -c 0 orterun --mca pml ucx -x UCX_TLS=rc -H n[1-2]:2 -np 4 env C=2 ls : -n 1 ls",
        "mpiexec.hydra -genv UCX_TLS rc -genvnone -hosts a,b -ppn 2 -wdir / ls -l",
        "salloc -N 2 srun -N2 -wn[01-04] --export=NONE,A=1 --mpi=pmix -- nice -n 1 ls",
    ];
    check(60, mutated(&seeds), |input| {
        let words: Vec<_> = String::from_utf8_lossy(&input)
            .split(' ')
            .map(String::from)
            .collect();
        let plan = Plan::new(
            &words,
            [("PATH".into(), "/bin".into())].into(),
            Default::default(),
            "/".into(),
        );
        let set = [("UCX_TLS".into(), "all".into())].into();
        let change = Change {
            set,
            add_args: words.clone(),
            use_program: words.last().cloned(),
            ..Change::default()
        };
        let changed = plan.changed(&change);
        let line = command::rerun_line(&plan, &changed, &changed.words());
        assert!(!line.contains('\n') && shlex::split(&line).is_some());
    });
}

/// Damaged JSON is refused at once, so this also changes single values and keeps the syntax.
#[test]
fn reports() {
    let knowledge = Knowledge::built_in();
    let fixture = include_str!("../tests/fixtures/schema-1.json");
    let file = tempfile::NamedTempFile::new().unwrap();
    let open = |bytes: &[u8]| {
        std::fs::write(file.path(), bytes).unwrap();
        match Report::load(file.path(), &knowledge) {
            Ok(report) => every_format_is_escaped(&report, bytes.len().is_multiple_of(2)),
            Err(error) => assert!(!error.to_string().contains('\x1b')),
        }
    };
    check(60, mutated(&[fixture]), |input| open(&input));
    let report: Value = serde_json::from_str(fixture).unwrap();
    let places = pointers(&report["case"], "/case");
    let number = select(vec![0, 1, 255, u32::MAX]);
    let edits = vec((any::<Index>(), number, mutated(&["n[1-3],0-7"])), 1..30);
    check(60, edits, |edits| {
        let mut report = report.clone();
        for (place, number, text) in edits {
            match report.pointer_mut(place.get::<String>(&places)) {
                Some(Value::Array(items)) => drop(items.pop()),
                Some(Value::String(own)) if number > 1 => {
                    own.push_str(&String::from_utf8_lossy(&text))
                }
                Some(value @ Value::Number(_)) => *value = number.into(),
                _ => {}
            }
        }
        open(report.to_string().as_bytes());
    });
}

/// The JSON pointers of a value and of all within it.
fn pointers(value: &Value, path: &str) -> Vec<String> {
    let items = value.as_array().into_iter().flatten().enumerate();
    let items = items.map(|(index, item)| (index.to_string(), item));
    let fields = value.as_object().into_iter().flatten();
    let inner = items.chain(fields.map(|(name, field)| (name.clone(), field)));
    let inner = inner.flat_map(|(name, value)| pointers(value, &format!("{path}/{name}")));
    inner.chain([path.into()]).collect()
}

#[test]
fn rule_files() {
    let seeds = [
        include_str!("../knowledge/topology/topology-xml-unreadable.toml"),
        include_str!("../knowledge/device/ucx-mana-cannot-open.toml"),
    ];
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("device")).unwrap();
    check(60, mutated(&seeds), |input| {
        std::fs::write(folder.path().join("device/fuzzed.toml"), input).unwrap();
        let knowledge = Knowledge::load(&Sources {
            folders: vec![folder.path().into()],
            without_built_in: true,
        });
        let is_named = knowledge
            .problems
            .iter()
            .any(|problem| problem.contains("fuzzed.toml"));
        assert!(is_named || knowledge.rule("fuzzed").is_some());
        let output = crate::log::read_text("log", &seeds.concat(), knowledge.watchlist());
        every_format_is_escaped(
            &Report::new(
                Case {
                    output,
                    ..Case::default()
                },
                &knowledge,
            ),
            false,
        );
    });
}
