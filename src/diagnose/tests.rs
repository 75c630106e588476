//! Tests of matching, outcomes and ranking, with rules of their own.

use std::sync::LazyLock;

use super::diagnose;
use crate::case::Outcome::*;
use crate::case::*;
use crate::knowledge::Knowledge;
use crate::log::read_text;

/// Each of these rules fires on its own id.
static RULES: LazyLock<Knowledge> = LazyLock::new(|| {
    let rules = [
        ("fatal", "severity = 'error'"),
        ("other", "severity = 'error'"),
        ("cause", "severity = 'error'\nsupersedes = ['fat*']"),
        ("suspect", "severity = 'suspect'"),
        (
            "vague",
            "severity = 'error'\ncertainty = 'guess'\nconfirm = 'true'",
        ),
        ("harmless", "severity = 'note'\nsupersedes = ['vague']"),
        ("exchange", "severity = 'error'\nstage = 'exchange'"),
        ("crash", "severity = 'error'\nstage = 'later'"),
        ("alone", "severity = 'error'\noutcome = 'wrong-world'"),
        ("ring1", "severity = 'error'\nsupersedes = ['ring2']"),
        ("ring2", "severity = 'error'\nsupersedes = ['ring3']"),
        ("ring3", "severity = 'error'\nsupersedes = ['ring1']"),
    ];
    let file = |(id, keys)| {
        let text = format!("{keys}\ntitle = 't'\nexplanation = 'e'\n[[match]]\nlog = ['^{id}$']");
        (format!("usage/{id}.toml"), text)
    };
    Knowledge::of(rules.map(file).into())
});

const GREETING: &str = "Hello from rank 1 of 2";
const STEPS: &str = "step 1 e 0.3\nstep 2 e 0.2\nstep 3 e 0.1";

fn case(log: &str, knowledge: &Knowledge) -> Case {
    let output = read_text("log", log, knowledge.watchlist());
    Case {
        output,
        ..Case::default()
    }
}

/// The outcome, and the findings as `id:severity+consequence`.
fn gist(log: &str, run: Option<Run>) -> (Outcome, String) {
    let diagnosis = diagnose(
        &Case {
            run,
            ..case(log, &RULES)
        },
        &RULES,
    );
    let findings = diagnosis.findings.iter().map(|finding| {
        let folded: String = finding
            .consequences
            .iter()
            .map(|id| format!("+{id}"))
            .collect();
        format!("{}:{}{folded}", finding.id, finding.severity)
    });
    (diagnosis.outcome, findings.collect::<Vec<_>>().join(" "))
}

#[test]
fn an_abort_is_later_though_a_rank_has_yet_to_report_its_return_from_init() {
    let outcome = |said: &str| {
        let ranks = serde_json::json!([
            { "state": "in-init", "ranks": "1", "count": 1 },
            { "state": "ready", "ranks": "0", "count": 1, "world_size": 2 },
        ]);
        let case = serde_json::json!({ "kind": "job", "run": { "exit_code": 1, "ranks": ranks } });
        let case = crate::case::Case {
            output: crate::log::read_text("log", said, Default::default()),
            ..serde_json::from_value(case).unwrap()
        };
        super::diagnose(&case, &Knowledge::built_in()).outcome
    };
    assert_eq!(
        outcome("application called MPI_Abort(MPI_COMM_WORLD, 1)"),
        Outcome::FailedLater
    );
    assert_eq!(
        outcome("Fatal error in PMPI_Init: Other MPI error"),
        Outcome::InitFailed
    );
}

#[test]
fn logs_show_their_outcome() {
    let cases: [(&[&str], _, _); 21] = [
        (&["nothing to see"], Unknown, ""),
        (&[STEPS], Unknown, ""),
        (&[GREETING], Ok, ""),
        (&["harmless", "vague"], Unknown, "harmless:note+vague"),
        (&["suspect"], InitFailed, "suspect:error"),
        (&[STEPS, "suspect"], InitFailed, "suspect:error"),
        (&["suspect", "vague", GREETING], Ok, "suspect:warning"),
        (&["fatal", GREETING], Ok, "fatal:warning"),
        (
            &["fatal", "$ mpirun --mca pml ob1 ./app", GREETING],
            InitFailed,
            "fatal:error",
        ),
        (
            &["suspect", "*** An error occurred in MPI_Init", GREETING],
            InitFailed,
            "suspect:error",
        ),
        (&[GREETING, "exchange"], InitFailed, "exchange:error"),
        (
            &["suspect", STEPS, "crash"],
            FailedLater,
            "crash:error suspect:warning",
        ),
        (
            &["crash", "exchange"],
            FailedLater,
            "crash:error exchange:warning",
        ),
        (&[STEPS, "Segmentation fault"], FailedLater, ""),
        (
            &[STEPS, "*** JOB 1 ON n1 CANCELLED AT noon ***", "exchange"],
            FailedLater,
            "exchange:warning",
        ),
        (
            &[STEPS, "exchange", "Segmentation fault"],
            InitFailed,
            "exchange:error",
        ),
        (&["Segmentation fault"], Unknown, ""),
        (
            &["alone", "rank 0 of 1", "rank 0 of 1"],
            WrongWorld,
            "alone:error",
        ),
        (
            &["vague", "other", "fatal", "crash"],
            InitFailed,
            "other:error+vague+crash fatal:error",
        ),
        (
            &["fatal", "other", "cause"],
            InitFailed,
            "cause:error+fatal other:error",
        ),
        (
            &["ring2", "ring1", "ring3"],
            InitFailed,
            "ring2:error+ring1+ring3",
        ),
    ];
    for (lines, outcome, findings) in cases {
        assert_eq!(
            gist(&lines.join("\n"), None),
            (outcome, findings.into()),
            "{lines:?}"
        );
    }
}

const MAY_GO_ON: &str = "It may behave unpredictably after this.";
const RULER: &str = "------------------------------";

#[test]
fn an_outcome_needs_evidence() {
    let own_output = "mesh\nfields\nsolver\nmatrix\nfactor\nsolve";
    let cases: [(&[&str], _, _); 13] = [
        (&["suspect", own_output], Unknown, "suspect:warning"),
        (&["fatal", own_output], InitFailed, "fatal:error"),
        (
            &[
                "suspect",
                MAY_GO_ON,
                RULER,
                "Traceback (most recent call last):",
                "crash",
            ],
            FailedLater,
            "crash:error suspect:warning",
        ),
        (&["task 3 of 5", "Job finished."], Unknown, ""),
        (&["Hello from rank 0 of 1"], Unknown, ""),
        (&["$ mpiexec -n 1 a", "Hello from rank 0 of 1"], Ok, ""),
        (&["$ mpiexec -n 4 a", GREETING], Unknown, ""),
        (&["suspect", MAY_GO_ON], Unknown, "suspect:warning"),
        (
            &["suspect", MAY_GO_ON, RULER, "Segmentation fault"],
            InitFailed,
            "suspect:error",
        ),
        (
            &[
                "suspect",
                MAY_GO_ON,
                RULER,
                own_output,
                "Segmentation fault",
                "crash",
            ],
            FailedLater,
            "crash:error suspect:warning",
        ),
        (
            &["suspect", MAY_GO_ON, "fatal"],
            InitFailed,
            "suspect:error fatal:error",
        ),
        (&["suspect", RULER, MAY_GO_ON], InitFailed, "suspect:error"),
        (
            &["Fatal error in PMPI_Finalize: Other MPI error", "fatal"],
            FailedLater,
            "fatal:warning",
        ),
    ];
    for (lines, outcome, findings) in cases {
        let found = gist(&lines.join("\n"), None);
        assert_eq!(found, (outcome, findings.into()), "{lines:?}");
    }
}

#[test]
fn a_program_that_gives_up_is_not_ok() {
    let outcome = |rest: &str| gist(&format!("Using 4 MPI processes\n{rest}"), None).0;
    assert_eq!(outcome("Fatal error:\nThe box is too small"), FailedLater);
    assert_eq!(outcome("ERROR: no such atom type"), FailedLater);
    assert_eq!(outcome("Error: 1.5e-7"), Unknown);
    assert_eq!(outcome("cannot open mesh.dat"), Unknown);
    assert_eq!(outcome("^C"), Unknown);
    assert_eq!(outcome("Error: no restart file\nJOB DONE"), Ok);
}

#[test]
fn copies_of_one_process_are_seen_in_any_words() {
    let rule = "title = 't'\nmatch = [{ shows = 'copies-of-one', when = 'side_by_side' }, { shows = 'copies-of-one', ambiguous = true }]";
    let certainty = |log: &str| finding(rule, log).map(|found| found.certainty);
    for banner in [
        "Using MPI version 4.0, 1 processes",
        " Parallel version (MPI), running on     1 processors",
        "nProcs : 1",
        "Number of MPI ranks ........ 1",
        "starting model task  0  of  1",
        "MPI world size: 1",
        "running on a single process",
    ] {
        assert_eq!(
            certainty(&format!("{banner}\n{banner}")),
            Some(Certainty::Certain),
            "{banner}"
        );
        assert_eq!(
            certainty(&format!("$ mpiexec -n 4 a\n{banner}")),
            Some(Certainty::Likely),
            "{banner}"
        );
        assert_eq!(certainty(&format!("{banner}\nreading")), None, "{banner}");
        assert_eq!(
            certainty(&format!("$ a\n{banner}\n$ b\n{banner}")),
            None,
            "{banner}"
        );
        assert_eq!(
            certainty(&format!("{banner}\n{banner}\n{GREETING}")),
            None,
            "{banner}"
        );
    }
    for other in [
        "Mat Object: 1 MPI process",
        "Using 1 MPI rank per GPU",
        "removed 1 task",
    ] {
        assert_eq!(certainty(&format!("{other}\n{other}")), None, "{other}");
    }
}

#[test]
fn a_backtrace_names_the_library_that_it_ends_in() {
    let rule = "title = '{{ frame_owner }}/{{ starting }}'\nmatch = [{ shows = 'backtrace' }]";
    for (log, title) in [
        (
            "[n:1] [ 0] /lib/libc.so.6(+0x3c0)[0x7f]\n[n:1] [ 1] /l/libpmix.so.2(+0x1)[0x7e]\n[n:1] [ 2] /l/libmpi.so.40(MPI_Init+0x6)[0x7d]",
            "PMIx/yes",
        ),
        (
            " 0 /l/libucs.so.0(+0x17) [0x7f]\n 1 /l/libmlx5.so.1(+0x1) [0x7e]\n 2 ./app(main+0x1) [0x4]",
            "rdma-core/",
        ),
        (
            "#0  0x14f in ???\n#1  0x14e in opal_hwloc201_hwloc_bitmap_set\n  at bitmap.c:8\n#2  0x14d in ompi_mpi_init",
            "hwloc/yes",
        ),
        (
            "libpthread-2.17.s  00002B0A11223344  Unknown  Unknown  Unknown\nlibfabric.so.1  00002B0A11223355  Unknown  Unknown  Unknown",
            "libfabric/",
        ),
        (
            "#0  0x14f in solve ()\n#1  0x14e in ucp_worker_progress ()",
            "/",
        ),
    ] {
        assert_eq!(finding(rule, log).unwrap().title, title, "{log}");
    }
}

#[test]
fn rules_that_read_one_message_give_one_finding() {
    let log = "Open MPI failed an OFI Libfabric library call (fi_endpoint).";
    let mut knowledge = Knowledge::of(
        [("one", "library call"), ("two", "fi_endpoint")]
            .map(|(id, words)| {
                let rule = format!("severity = 'error'\ntitle = 't'\nexplanation = 'e'\nmatch = [{{ log = ['{words}'] }}]");
                (format!("usage/{id}.toml"), rule)
            })
            .into(),
    );
    let count =
        |log, knowledge: &Knowledge| diagnose(&case(log, knowledge), knowledge).findings.len();
    assert_eq!(count(log, &knowledge), 2);
    for rule in &mut knowledge.rules {
        rule.built_in = true;
    }
    assert_eq!(count(log, &knowledge), 1);
    assert_eq!(count("library call\nfi_endpoint", &knowledge), 2);
}

#[test]
fn a_guess_says_where_a_hung_rank_is() {
    let frames = ["ioctl (libc.so.6)", "?? (libcuda.so.1)", "main (app)"];
    let run = Run {
        ending: Ending::Hung,
        stacks: vec![StackGroup {
            who: "ranks 0-1".into(),
            frames: frames.map(String::from).into(),
        }],
        ..Run::default()
    };
    let case = Case {
        run: Some(run),
        ..case("vague", &RULES)
    };
    assert_eq!(
        diagnose(&case, &RULES).findings[0].explanation,
        "e\n\nThe stack of ranks 0-1 ends in libcuda.so.1, which is part of the NVIDIA driver."
    );
}

#[test]
fn a_fix_must_suit_the_launcher_and_the_library() {
    let rule = r#"
        title = "t"
        match = [{ log = ['broken'] }]
        fix = [
            { summary = "x", add_args = ["-x", "A"], launchers = ["openmpi"] },
            { summary = "genv", command = "mpiexec -genv A 1 PROGRAM" },
            { summary = "mca", set = { OMPI_MCA_pml = "ob1" } },
        ]"#;
    for (log, offered) in [
        ("", "x genv mca"),
        ("MPIR_Init_thread(1): x", "genv"),
        ("$ mpirun -ppn 2 ./app", "genv mca"),
        ("$ mpirun --oversubscribe ./app", "x mca"),
    ] {
        let fixes = finding(rule, &format!("{log}\nbroken")).unwrap().fixes;
        let summaries: Vec<_> = fixes.iter().map(|fix| &*fix.summary).collect();
        assert_eq!(summaries.join(" "), offered, "{log}");
    }
}

#[test]
fn the_programs_own_error_is_told_from_the_launchers() {
    let rule = "title = '<{{ own_error }}>'\nmatch = [{ log = ['Exited with'] }]";
    let ended = "srun: error: n1: task 0: Exited with exit code 1";
    assert!(super::is_boilerplate(ended));
    for (log, quoted) in [
        (
            "step 1\nERROR: no key 'dt'\nAborting.",
            "<ERROR: no key 'dt'>",
        ),
        (
            "Traceback (most recent call last):\n  raise KeyError(k)\nKeyError: 'dt'",
            "<KeyError: 'dt'>",
        ),
        ("Segmentation fault (core dumped)", "<>"),
    ] {
        assert_eq!(
            finding(rule, &format!("{log}\n{ended}")).unwrap().title,
            quoted
        );
    }
}

#[test]
fn a_watched_run_decides_the_outcome() {
    use RankState::{InInit, NotStarted, Ready, Started};
    let run = |state, ending, code| Run {
        ending,
        exit_code: Some(code),
        ranks: vec![RankGroup {
            state,
            count: 2,
            ..RankGroup::default()
        }],
        ..Run::default()
    };
    let exited = |state, code| run(state, Ending::Exited, code);
    let unwatched = |code| Run {
        unwatched: Some("static".into()),
        ..exited(NotStarted, code)
    };
    let mut singletons = exited(Ready, 0);
    singletons.ranks[0].world_size = Some(1);
    for (run, log, outcome, findings) in [
        (exited(Ready, 0), "fatal\nvague", Ok, "fatal:warning"),
        (exited(Started, 0), "", Unknown, ""),
        (exited(InInit, 0), "", InitFailed, ""),
        (
            exited(Ready, 1),
            "suspect\ncrash",
            FailedLater,
            "crash:error suspect:warning",
        ),
        (
            exited(Ready, 1),
            "exchange\ncrash",
            InitFailed,
            "exchange:error+crash",
        ),
        (
            Run {
                init_only: true,
                ..exited(Ready, 1)
            },
            "",
            InitFailed,
            "",
        ),
        (
            exited(InInit, 1),
            "crash\nsuspect",
            InitFailed,
            "suspect:error+crash",
        ),
        (
            singletons,
            "suspect\nalone",
            WrongWorld,
            "alone:error suspect:error",
        ),
        (
            run(InInit, Ending::Hung, 1),
            "suspect",
            InitHung,
            "suspect:error",
        ),
        (
            run(InInit, Ending::Hung, 1),
            "fatal",
            InitFailed,
            "fatal:error",
        ),
        (
            run(InInit, Ending::Cancelled, 1),
            "suspect",
            Unknown,
            "suspect:warning",
        ),
        (
            run(InInit, Ending::Cancelled, 1),
            "fatal",
            InitFailed,
            "fatal:error",
        ),
        (unwatched(0), "suspect", Unknown, "suspect:warning"),
        (unwatched(0), GREETING, Ok, ""),
        (unwatched(1), GREETING, FailedLater, ""),
    ] {
        assert_eq!(
            gist(log, Some(run.clone())),
            (outcome, findings.into()),
            "{log} {run:?}"
        );
    }
}

fn finding(rule: &str, log: &str) -> Option<Finding> {
    let text = format!("severity = 'error'\nexplanation = 'e'\n{rule}");
    let knowledge = Knowledge::of(vec![("usage/rule.toml".into(), text)]);
    diagnose(&case(log, &knowledge), &knowledge).findings.pop()
}

#[test]
fn a_block_is_found_whatever_cut_into_it() {
    let rule = "title = '{{ name }}'\n[[match]]\nlog = ['was not found on this node. Name: (?<name>\\w+)']";
    let long = "x".repeat(55);
    for log in [
        "It was not\nfound on this node.\n   Name:   ucx",
        "It was not\nIt was not\nfound on this node.\nIt was not\nfound on this node.\nName: ucx",
        "It was not\n[n1:2] PMIX ERROR: x\nfound on this node.\nName: ucx",
        "0: It was not\n1: Something\n0: found on this node.\n1: else\n0: Name: ucx",
        &format!("{long} was not fo\nund on this node. Name: ucx"),
        &format!("  {long} was not fo\n  und on this node. Name: ucx"),
    ] {
        assert_eq!(
            finding(rule, log).map(|found| found.title).as_deref(),
            Some("ucx"),
            "{log}"
        );
    }
}

#[test]
fn the_rest_of_a_line_includes_what_mail_wrapped() {
    let rule = "title = 't'\n[[match]]\nlog = ['PMIX ERROR[^\\n]*dstore']";
    assert!(
        finding(
            rule,
            "[n1:2] PMIX ERROR: NO-PERMISSIONS in file\ndstore.c at line 2"
        )
        .is_some()
    );
    let wide = "a line that is much wider than the message, which was thus not wrapped";
    assert!(finding(rule, &format!("{wide}\n[n1:2] PMIX ERROR: x\ndstore.c")).is_none());
}

#[test]
fn a_condition_is_tried_on_every_occurrence() {
    let rule =
        "title = '{{ host }}'\n[[match]]\nlog = ['errno (?<errno>\\d+)']\nwhen = 'errno == \"12\"'";
    let found = finding(rule, "[n1:1] errno 11\n[n2:1] errno 12\n[n3:1] errno 12").unwrap();
    assert_eq!(
        (
            &*found.title,
            &*found.evidence[0].source,
            found.hosts.as_deref()
        ),
        ("n2", "log:2", Some("n[2-3]"))
    );
    assert_eq!(finding(rule, "errno 11"), None);
}

#[test]
fn fixes_fit_the_stack_and_have_sound_actions() {
    let rule = r#"
        title = "t"
        settings = ["UCX_*", "OMPI_MCA_pml"]
        match = [{ log = ['bad names (?<names>[^\n]+)'] }]
        fix = [
            { summary = "MPICH", mpi = ["mpich"] },
            { summary = "new", versions = { ucx = ">=1.21" } },
            { summary = "unknown version", versions = { pmix = ">=9" } },
            { summary = "empty", set = { A = "{{ nothing }}" } },
            { summary = "no name", set = { "{{ names }}" = "1" } },
            { summary = "unset", unset = ["{{ names }}"] },
            { summary = "argument", add_args = ["{{ names }}"] },
            { summary = "{{ setting('UCX_TLS').value }}", command = "echo {{ names }}" },
        ]"#;
    let log = "$ export UCX_TLS=rc\n$ mpirun --mca pml ucx /opt/ucx-1.14.1/app\nbad names A B";
    let found = finding(rule, log).unwrap();
    let fixes: Vec<_> = found
        .fixes
        .iter()
        .map(|fix| (&*fix.summary, fix.command.as_deref()))
        .collect();
    let expected = [
        ("unknown version", None),
        ("unset", Some("unset A B")),
        ("argument", Some("'A B'")),
        ("rc", Some("echo 'A B'")),
    ];
    assert_eq!(fixes, expected);
    let in_force = "In force: UCX_TLS=rc (set in the command at log:1); OMPI_MCA_pml=ucx (set in the command at log:2).";
    assert_eq!(found.explanation, format!("e\n\n{in_force}"));
}

#[test]
fn the_stack_is_read_from_a_log() {
    use MpiFamily as M;
    for (log, mpi, launcher, versions) in [
        (
            "$ srun -n2 a\n[n:1] /b/openmpi-4.1.1/ompi/mca/pml_ucx.c:3 x",
            Some(M::OpenMpi),
            Some(crate::launcher::srun::RECORD.family),
            "openmpi 4.1.1",
        ),
        (
            "[0] MPI startup(): Intel(R) MPI Library, Version 2021.9  Build 1",
            Some(M::IntelMpi),
            None,
            "intelmpi 2021.9",
        ),
        (
            "MPIR_Init_thread(1): x\n[mpiexec@n] x\nsrun: error: n: task 0",
            None,
            Some(crate::launcher::hydra::RECORD.family),
            "",
        ),
        (
            "/opt/cray/pe/mpich/8.1.25/lib/libmpi_cray.so",
            Some(M::Cray),
            None,
            "cray 8.1.25",
        ),
        ("libopen-pal.so and MPIR_Init_thread", None, None, ""),
        (
            "/opt/ucx-1.9.0/a /opt/ucx-1.14.0/b, which requires PMIx 4.2.0",
            None,
            None,
            "",
        ),
    ] {
        let stack = diagnose(&case(log, &RULES), &RULES).stack;
        let shown: String = stack
            .versions
            .iter()
            .map(|(name, version)| format!("{name} {version}"))
            .collect();
        assert_eq!(
            (stack.mpi, stack.launcher, &*shown),
            (mpi, launcher, versions),
            "{log}"
        );
    }
}

#[test]
fn an_unexplained_failure_shows_its_alarming_lines() {
    let diagnosis = diagnose(&case("reading\nfrob: cannot open x\nbye", &RULES), &RULES);
    let lines: Vec<_> = diagnosis
        .suspicious
        .iter()
        .map(|line| &*line.text)
        .collect();
    assert_eq!(lines, ["frob: cannot open x"]);
}

#[test]
fn a_saved_case_gives_the_same_diagnosis() {
    let knowledge = Knowledge::built_in();
    let samples = knowledge
        .rules
        .iter()
        .filter_map(|rule| rule.samples().into_iter().next()?.log);
    for log in samples.step_by(10) {
        let case = case(&log, &knowledge);
        let saved = serde_json::from_str(&serde_json::to_string(&case).unwrap()).unwrap();
        assert_eq!(diagnose(&saved, &knowledge), diagnose(&case, &knowledge));
    }
}

/// The ids of the findings for a job with a low limit on open files.
fn ids_under_a_low_limit(knowledge: &Knowledge, state: &str, log: &str) -> Vec<String> {
    let status = i32::from(state != "ready");
    let probed = serde_json::json!({
        "kind": "job",
        "run": { "exit_code": status, "ranks": [{ "state": state, "count": 2 }] },
        "nodes": [{ "count": 1, "node": { "limits": { "nofile": { "soft": 1024 } } } }],
    });
    let case = Case {
        output: case(log, knowledge).output,
        ..serde_json::from_value(probed).unwrap()
    };
    let findings = diagnose(&case, knowledge).findings;
    findings.into_iter().map(|finding| finding.id).collect()
}

fn rules_on_facts(rules: &[(&str, &str, &str)]) -> Knowledge {
    let file = |&(id, severity, keys): &(&str, &str, &str)| {
        let text =
            format!("severity = '{severity}'\ntitle = 't'\nexplanation = 'e'\n[[match]]\n{keys}");
        (format!("limits/{id}.toml"), text)
    };
    Knowledge::of(rules.iter().map(file).collect())
}

#[test]
fn a_rule_on_a_retired_fact_still_needs_the_symptom() {
    let keys = "fact = 'limit-reached'\nnot_log = ['known at this site']\nwhen = 'flag == \"n\"'";
    let knowledge = rules_on_facts(&[("own", "error", keys)]);
    let symptom = "pipe: Too many open files";
    assert_eq!(
        ids_under_a_low_limit(&knowledge, "in-init", symptom),
        ["own"]
    );
    for (state, log) in [
        ("ready", symptom),
        ("in-init", "some other failure"),
        ("in-init", "Too many open files, as known at this site"),
    ] {
        assert_eq!(
            ids_under_a_low_limit(&knowledge, state, log),
            [""; 0],
            "{log}"
        );
    }
}

#[test]
fn a_match_with_unless_gives_way_to_an_error() {
    let knowledge = rules_on_facts(&[
        (
            "cause",
            "error",
            "fact = 'limit-finite'\nmentions = ['ulimit -{{ flag }}']",
        ),
        (
            "risk",
            "warning",
            "fact = 'limit-finite'\nunless = 'blamed'",
        ),
        (
            "vague",
            "error",
            "fact = 'job-failed'\nunless = 'explained'",
        ),
    ]);
    let ids = |log| ids_under_a_low_limit(&knowledge, "in-init", log);
    assert_eq!(ids("see ulimit -n"), ["cause"]);
    assert_eq!(ids("see ulimit -l"), ["vague", "risk"]);
}
