use std::path::Path;

use proptest::prelude::*;

use super::queries::{self, END, QUEUE_FIELDS};
use super::{output, reasons, submit_line};
use crate::case::{Environment, JobState, WaitKind};
use crate::scheduler::{JobId, Record};

/// What squeue's line with these fields is read as.
fn queued(fields: &[(&str, &str)]) -> Vec<Record> {
    let value = |name| {
        fields
            .iter()
            .find(|it| it.0 == name)
            .map_or("N/A", |it| it.1)
    };
    let row: String = QUEUE_FIELDS
        .split_whitespace()
        .map(|name| format!("{}{END}", value(name)))
        .collect();
    (queries::queued_jobs(0, None).read)(&format!("CLUSTER: a\n{row}\n"))
}

fn words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap()
}

#[test]
fn ids_are_read_as_users_have_them() {
    for (text, id) in [
        ("12", "12"),
        ("12_0", "12_0"),
        ("12+1", "12"),
        ("12.batch", "12"),
        ("12;b-2", "12;b-2"),
    ] {
        assert_eq!(queries::parse_id(text).unwrap().to_string(), id);
    }
    for text in [
        "",
        "0",
        "-1",
        "+1",
        "1,2",
        "12_",
        "12_[1-3]",
        "12;",
        "12;-a",
        "job.out",
        "99999999999",
    ] {
        assert_eq!(queries::parse_id(text), None, "{text}");
    }
    let id = |line| {
        submit_line::submitted_id(line)
            .as_ref()
            .map(JobId::to_string)
    };
    assert_eq!(id("Submitted batch job 7 on cluster b\n").unwrap(), "7;b");
    assert_eq!(id("7\n").unwrap(), "7");
    assert_eq!(id("0.5 hours are left\n").or(id("1.5\n")), None);
}

#[test]
fn a_pending_array_stands_for_all_its_tasks() {
    let records = queued(&[
        ("jobarrayid", "5_[1-9:4,20%2]"),
        ("state", "PENDING"),
        ("timelimit", "1-02:03:00"),
    ]);
    assert_eq!(
        (&*records[0].job.id, &*records[0].tasks),
        ("5_1", &[1, 5, 9, 20][..])
    );
    assert_eq!(records[0].job.time_limit_minutes, Some(1563));
}

#[test]
fn both_forms_of_an_exit_status_are_read() {
    for (text, code, signal) in [
        ("768", Some(3), None),
        ("3:0", Some(3), None),
        ("9", None, Some(9)),
        ("0:53", None, Some(53)),
    ] {
        let job = &queued(&[
            ("jobarrayid", "5"),
            ("state", "FAILED"),
            ("exit_code", text),
        ])[0]
            .job;
        assert_eq!((job.exit_code, job.signal), (code, signal), "{text}");
    }
    assert_eq!(
        reasons::state("COMPLETING", "TimeLimit"),
        JobState::TimeLimit
    );
    assert_eq!(reasons::state("COMPLETING", "None"), JobState::Unknown);
}

#[test]
fn reasons_are_sorted_by_what_the_user_can_do() {
    use WaitKind::*;
    for (reason, kind) in [
        ("QOSMaxWallDurationPerJobLimit", JobLimit),
        ("AssocMaxCpuMinutesPerJobLimit", JobLimit),
        ("QOSMinGRES", JobLimit),
        ("QOSMaxMemoryPerNode", JobLimit),
        ("QOSMaxSubmitJobPerUserLimit", UsageLimit),
        ("QOSMaxNodePerUserLimit", UsageLimit),
        ("AssocGrpCPURunMinutesLimit", UsageLimit),
        ("MaxJobsPerAccount", UsageLimit),
        ("AssocGrpBillingMinutes", Budget),
        ("QOSNotAllowed", Access),
        ("ReqNodeNotAvail, UnavailableNodes:n3", NodesUnavailable),
        ("ReqNodeNotAvail, Reserved for maintenance", Maintenance),
        (
            "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
            Resources,
        ),
        ("user env retrieval failed requeued held", HeldAfterFailure),
        ("InvalidAccount", Other),
    ] {
        assert_eq!(reasons::wait_kind(reason), kind, "{reason}");
    }
}

#[test]
fn one_partitions_limit_does_not_decide_for_a_job_that_names_several() {
    for (partition, kind) in [("a", WaitKind::JobLimit), ("a,b", WaitKind::Other)] {
        let fields = [
            ("jobarrayid", "5"),
            ("state", "PENDING"),
            ("reason", "QOSMinGRES"),
            ("partition", partition),
        ];
        assert_eq!(queued(&fields)[0].job.wait.as_ref().unwrap().kind, kind);
    }
}

#[test]
fn a_submit_line_of_accounting_is_split_where_files_say() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("my job.sh"), "#!/bin/sh\n").unwrap();
    let wrapped = "#!/bin/sh\n# This script was created by sbatch --wrap.\n\napp -n 2\n";
    for (typed, script) in [
        ("sbatch -J 'a b c' --output='x y' 'my job.sh' 1", None),
        ("sbatch -N1 : -N2 'my job.sh'", None),
        ("sbatch -N2 gone.sh 1", None),
        ("sbatch --wrap 'app -n 2' -N2", Some(wrapped)),
        ("sbatch -N2 --wrap 'app -n 2'", None),
    ] {
        let mut record = Record {
            submit_line: words(typed).join(" "),
            ..Record::default()
        };
        record.job.folder = folder.path().to_string_lossy().into();
        assert_eq!(submit_line::words(&record, script), words(typed));
    }
}

#[test]
fn output_is_named_by_the_line_then_the_header_then_by_default() {
    let mut record = queued(&[
        ("jobarrayid", "5_2"),
        ("jobid", "7"),
        ("name", "a"),
        ("workdir", "/w"),
    ])
    .remove(0);
    assert_eq!(output::files(&record, None), ["/w/slurm-5_2.out"]);
    let script = "#!/bin/sh\n#SBATCH -o 'x y.%3j' # why\n\n#SBATCH --err=/e/%x.%A.%a%%%q\ntrue\n#SBATCH -o late\n";
    assert_eq!(
        output::files(&record, Some(script)),
        ["/w/x y.007", "/e/a.5.2%%q"]
    );
    record.job.submit_line = words(r"sbatch -o 'o\%j' job.sh -e argument");
    assert_eq!(
        output::files(&record, Some(script)),
        ["/w/o%j", "/e/a.5.2%%q"]
    );
}

proptest! {
    #![proptest_config(crate::property::config(256))]

    #[test]
    fn names_and_paths_come_through_whole(name in "[a-c =|,:%\n]{1,12}x", folder in "/[a-c =|\n]{0,12}") {
        let name = format!("x{name}");
        let records = queued(&[("jobarrayid", "5"), ("name", &name), ("workdir", &folder)]);
        prop_assert_eq!((&records[0].job.name, &records[0].job.folder), (&name, &folder));
    }

    #[test]
    fn no_text_upsets_a_parser(text in "(sbatch|--wrap|-o|[-0-9_+%:,é\\[\\]\\\\ \n\x1f]){0,40}") {
        let fields: Vec<_> = QUEUE_FIELDS.split_whitespace().map(|name| (name, text.as_str())).collect();
        let mut record = queued(&[&[("jobarrayid", "5")], &fields[1..]].concat()).remove(0);
        prop_assert_eq!(&record.whole_id, "5");
        record.submit_line.clone_from(&text);
        record.job.submit_line = submit_line::words(&record, None);
        submit_line::script_file(&record);
        submit_line::read(&record.job.submit_line, &Environment::new(), Path::new("/absent"));
        prop_assert!(!output::files(&record, Some(&text)).is_empty());
        (queries::partition(&record).read)(&text);
    }
}
