//! What holds for every scheduler's parsers. tests/jobs/schedulers.rs runs them on real answers.

use super::*;
use crate::case::{JobState, WaitKind};
use crate::property::{check, mutated, rows};

/// In the form of LSF's manual, since LSF cannot be run.
const BJOBS: &str = r##"Cannot connect to LSF. Please wait ...
{"COMMAND":"bjobs","JOBS":4,"RECORDS":[
{"JOBID":"7","JOBINDEX":"2","JOB_NAME":"a[2]","USER":"root","STAT":"EXIT","QUEUE":"normal",
 "SUBMIT_TIME":"Dec  8 19:56:01 2024","START_TIME":"Dec 28 19:56","FINISH_TIME":"Dec 28 19:57 L",
 "RUNTIMELIMIT":"00:10:00","SLOTS":"6","EXEC_HOST":"4*n2:2*n1","SUB_CWD":"\/run\/a",
 "EXEC_CWD":"\/run\/b","OUTPUT_FILE":"%J.%I.out","ERROR_FILE":"","COMMAND":"mpirun .\/app",
 "EXIT_CODE":"140","EXIT_REASON":"TERM_RUNLIMIT: job killed after reaching LSF run time limit"},
{"JOBID":"8","JOBINDEX":"0","USER":"root","STAT":"PEND","DEPENDENCY":"done(7)",
 "PEND_REASON":"Dependency condition invalid or never satisfied;"},
{"JOBID":"9","ERROR":"Job <9> is not found"}]}"##;

/// A short answer in each format, to be damaged.
const ANSWERS: [&str; 8] = [
    BJOBS,
    "<JB_job_number>5</JB_job_number><JB_owner>root</JB_owner><JB_exec_file>x</JB_exec_file>\
     <JB_submission_time>99</JB_submission_time><JB_pe>mpi</JB_pe><JB_hard_resource_list>\
     <CE_name>h_rt</CE_name><CE_stringval>1:0:0</CE_stringval></JB_hard_resource_list>",
    "<job_list state=\"a\"><JB_job_number>5</JB_job_number><state>qw</state><tasks>1-9:2</tasks></job_list>",
    "==========\nhostname n1\njobnumber 5\ntaskid 2\nfailed 37 : limit\nexit_status 137\n\
     start_time Sat Jan  2 06:46:41 2027\ncategory -l h_rt=3 -pe mpi 3\n",
    "Job Id: 5[1].a\n    job_state = F\n    exec_host = n1/0+n2/0\n    Exit_status = 271\n    \
     Output_Path = a:/o\n    Submit_arguments = -lselect=2 -V a b\n    Resource_List.walltime = 1:00:00\n",
    r#"{"jobid":"f5","id":4,"state":"INACTIVE","waitstatus":768,"duration":9.5,"t_run":1e9,"nodelist":"n[1-2]"}"#,
    r#"{"resources":[{"type":"node","count":2,"with":[{"count":3,"with":[{"type":"core"}]}]}]}"#,
    "#!/bin/sh\n#$ -pe mpi 2 -o ~/a\n#PBS -l a=1,b -Wumask=7 -o x\n#BSUB -n 2 -oo 'x y'\n#flux: -N2 --env=-*\n",
];

fn others() -> impl Iterator<Item = (&'static Scheduler, &'static Batch, &'static Access)> {
    ALL.iter().filter_map(|&it| {
        let batch = it.batch.as_ref()?;
        Some((it, batch, batch.access.as_ref()?))
    })
}

fn named(name: &str) -> (&'static Scheduler, &'static Batch, &'static Access) {
    others().find(|it| it.0.name == name).unwrap()
}

fn id(text: &str) -> JobId {
    JobId {
        id: text.into(),
        cluster: None,
    }
}

#[test]
fn ids_are_read_as_typed_and_as_printed() {
    let table = r#"
        sge | 5.2 | 5.2 | Your job-array 5.1-9:2 ("a") has been submitted | 5
        sge | 5_2 | - | 5.1-9:2 | 5
        sge | 0 | - | 3.5 hours are left | -
        pbs | 0[].a.b | 0[].a.b | 7[].head | 7[].head
        pbs | 7[2] | 7[2] | 7 | -
        lsf | 7[2] | 7[2] | Job <7> is submitted to default queue <a>. | 7
        lsf | 0 | - | Job <7> is not found | -
        flux | ƒ2QJycRu | f2QJycRu | ƒ2QJycRu | f2QJycRu
        flux | 12 | 12 | failed: 12 | -"#;
    for [name, typed, read, printed, submitted] in rows(table) {
        let (batch, shown) = (named(name).1, |id: Option<JobId>| {
            id.map_or("-".into(), |it| it.to_string())
        });
        assert_eq!(shown((batch.parse_id)(typed)), read, "{typed}");
        assert_eq!(shown((batch.submitted_id)(printed)), submitted, "{printed}");
    }
}

#[test]
fn an_id_is_never_an_option_and_reads_back() {
    check(500, mutated(&["5.2", "7[2].head", "ƒ2QJycRu"]), |bytes| {
        for (_, batch, _) in others() {
            if let Some(id) = (batch.parse_id)(&String::from_utf8_lossy(&bytes)) {
                let word = id.to_string();
                assert!(!word.starts_with('-') && !word.contains(char::is_whitespace));
                assert_eq!((batch.parse_id)(&word), Some(id));
            }
        }
    });
}

#[test]
fn no_text_upsets_a_parser() {
    check(300, mutated(&ANSWERS), |bytes| {
        let text = String::from_utf8_lossy(&bytes);
        let words = common::words(&text, &[]);
        for (scheduler, batch, access) in others() {
            let read = |answer: &str| {
                let recorded = (batch.recorded_jobs)(&Selection::Job(id("5")));
                let questions = recorded.into_iter().chain([(batch.queued_job)(&id("5"))]);
                Vec::from_iter(questions.flat_map(|it| (it.read)(answer)))
            };
            let (mut records, whole) = (
                read(&text),
                Vec::from_iter(ANSWERS.into_iter().flat_map(read)),
            );
            let details = batch.details.iter().chain(access.checks);
            records.extend(
                details
                    .filter_map(|it| it(&whole))
                    .flat_map(|it| (it.read)(&text)),
            );
            let scripts = scheduler.scripts.unwrap();
            let options = common::options(scripts, Some(&text), &words);
            for record in records {
                (batch.output_files)(&record, Some(&text));
                (scripts.first_environment)(&record.job, &options, &Environment::new());
            }
            (batch.read_submit_line)(&words, &Environment::new(), Path::new("/absent"));
            (access.trial_line)(&words, 15);
        }
    });
}

#[test]
fn a_job_for_trials_asks_for_the_resources_and_repeats_no_side_effect() {
    let table = "
        sge | #$ -pe mpi 4 -l a=1 -m e -t 1-9 -o x -cwd | -l b=2 -pe mpi 2 -hold_jid 3 -V | -l a=1 -l b=2 -pe mpi 2 -V -terse
        pbs | #PBS -l select=4,walltime=9:00:00 -Wdepend=afterok:3,group_list=g -J 1-9 | -l select=2 -q a -h | -q a -N
        lsf | #BSUB -n 4 -R x -J a[1-9] -oo x -W 99 | -R y -n 2 -K -w done(3) -E prepare | -R x -R y -n 2 -J
        flux | #flux: -N4 --dependency=afterok:3 -t 9h | -xN2 --output=x -o a -o b | -x -N2 -o a -o b --job-name";
    for [name, directive, line, start] in rows(table) {
        let (scheduler, batch, access) = named(name);
        let job = BatchJob {
            scheduler: batch.title.into(),
            submit_line: [scheduler.submit_words(), common::words(line, &[])].concat(),
            script: Some(crate::case::Script {
                text: format!("#!/bin/sh\n{directive}\napp\n"),
                ..Default::default()
            }),
            ..BatchJob::default()
        };
        let options = crate::script::allocation_options(&job, &Environment::new()).unwrap();
        let words = (access.trial_line)(&options, 15);
        let made = scheduler.submit_arguments(&words).unwrap().join(" ");
        assert!(made.starts_with(start), "{made}");
        assert!(
            name != "pbs" || made.ends_with("walltime=900 -l select=2 -W group_list=g"),
            "{made}"
        );
    }
}

#[test]
fn lsf_records_are_read() {
    let (_, batch, access) = named("lsf");
    let [mut ended, waiting] = ((batch.queued_job)(&id("7")).read)(BJOBS)
        .try_into()
        .unwrap();
    let job = &ended.job;
    assert_eq!(
        (&*job.id, &*job.hosts, job.host.as_deref()),
        ("7[2]", "n[1-2]", Some("n2"))
    );
    assert_eq!(
        (job.state, job.time_limit_minutes, job.seconds()),
        (JobState::TimeLimit, Some(10), Some(60))
    );
    assert!(job.submitted.as_ref().unwrap().starts_with("2024-12-0"));
    assert_eq!((batch.output_files)(&ended, None), ["/run/b/7.2.out"]);
    (access.search_files)(&mut ended);
    assert_eq!(ended.script.unwrap(), "#!/bin/sh\nmpirun ./app\n");
    assert_eq!(waiting.job.wait.unwrap().kind, WaitKind::DependencyFailed);
    let line = (batch.read_submit_line)(
        &common::words("-Is bash", &[]),
        &Environment::new(),
        Path::new("/"),
    );
    assert!(line.interactive);
}
