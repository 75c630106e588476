//! What a scheduler must tell of itself, so that `crate::batch` can ask it about jobs.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use crate::case::{BatchJob, Environment, Partition, WaitKind};
use crate::command::Names;

/// A scheduler's commands and formats. Nothing here runs a command.
///
/// The *queue* knows the jobs of the present, and *accounting* records those of the past.
pub(crate) struct Batch {
    /// As people write it.
    pub(crate) title: &'static str,
    /// Text in its commands' files, by which they are told from others of the same name.
    pub(crate) marks: Names,
    /// What it calls a set of nodes that jobs wait for.
    pub(crate) partition_word: &'static str,
    /// Completes "the id of a job, such as".
    pub(crate) example_ids: &'static str,
    /// Completes "it forgets a job".
    pub(crate) forgets: &'static str,
    /// How long after the queue forgets a job accounting may hear of it.
    pub(crate) accounting_lag: Duration,
    /// Reads an id as a user types it.
    pub(crate) parse_id: fn(&str) -> Option<JobId>,
    /// Makes an environment one in which the questions give the formats expected.
    pub(crate) prepare: fn(&mut Environment),
    /// A job's records. An array and a job of several components have many.
    pub(crate) queued_job: fn(&JobId) -> Question<Vec<Record>>,
    /// Further questions about those records, in order. Each answer replaces them.
    pub(crate) details: &'static [Detail],
    /// The jobs of a user, on a cluster.
    pub(crate) queued_jobs: fn(u32, Option<&str>) -> Question<Vec<Record>>,
    /// One question, in the forms of ever older versions. None, if it cannot be asked.
    pub(crate) recorded_jobs: fn(&Selection) -> Vec<Question<Vec<Record>>>,
    /// Its copy of a script that is not part of the record.
    pub(crate) script: fn(&Record) -> Option<Question<Option<String>>>,
    /// The nodes that a pending job may get.
    pub(crate) partition: fn(&Record) -> Option<Question<Option<Partition>>>,
    /// What a command's standard error means.
    pub(crate) refusal: fn(&str) -> Option<Refusal>,
    /// Reads the words after the submit command, which runs in this environment and folder.
    pub(crate) read_submit_line: fn(&[String], &Environment, &Path) -> SubmitLine,
    /// The id in a line that the submit command prints.
    pub(crate) submitted_id: fn(&str) -> Option<JobId>,
    /// The option of the submitting command whose text becomes a script for `sh`.
    pub(crate) wrapping_option: Option<&'static str>,
    /// The words of a recorded submit line, given the job's script if that is known.
    pub(crate) submit_words: fn(&Record, Option<&str>) -> Vec<String>,
    /// The whole path of a job's script, and its arguments.
    pub(crate) script_file: fn(&Record) -> Option<ScriptCall>,
    /// The whole paths of a job's output files, given its script if that is known.
    pub(crate) output_files: fn(&Record, Option<&str>) -> Vec<String>,
    /// `None` if its allocator and its launcher give nodes for trials, and join a running job.
    pub(crate) access: Option<Access>,
}

/// How to reach nodes where only a batch job gets any.
///
/// A submitted job is left exactly as it is, and a note keeps what the scheduler will forget of it.
pub(crate) struct Access {
    /// What runs a command on each node of a running job, if that takes none of its slots. Else ssh does.
    pub(crate) enter: fn(&BatchJob) -> Option<Vec<String>>,
    /// The processes of a job have all the values of one of these sets.
    pub(crate) process_marks: fn(&Record) -> Vec<Marks>,
    /// As `details`, but they cost the scheduler too much to be repeated while a job is followed.
    pub(crate) checks: &'static [Detail],
    /// Adds to one's own record what files show, where neither the scheduler nor a note has it.
    pub(crate) search_files: fn(&mut Record),
    /// What submits its standard input with these options, for so many minutes, without output or mail.
    pub(crate) trial_line: fn(options: &[String], minutes: u64) -> Vec<String>,
    /// What ends a job, before its id. It is used only for that of the trials.
    pub(crate) cancel: Names,
}

/// A job's id, as its scheduler's commands take it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct JobId {
    pub(crate) id: String,
    /// One that starts with a dot is a server's name, which the id is written with.
    pub(crate) cluster: Option<String>,
}

impl std::fmt::Display for JobId {
    /// As `mpi-doctor job` takes it.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.cluster {
            Some(server) if server.starts_with('.') => write!(formatter, "{}{server}", self.id),
            Some(cluster) => write!(formatter, "{};{cluster}", self.id),
            None => formatter.write_str(&self.id),
        }
    }
}

/// A command that changes nothing, and how to read what it prints.
pub(crate) struct Question<T> {
    pub(crate) words: Vec<String>,
    pub(crate) read: Box<dyn Fn(&str) -> T>,
}

/// Variables with their values.
pub(crate) type Marks = Vec<(&'static str, String)>;

/// The question that improves some records, if there is one.
pub(crate) type Detail = fn(&[Record]) -> Option<Question<Vec<Record>>>;

/// Which jobs to take from accounting.
pub(crate) enum Selection {
    Job(JobId),
    OfUser {
        uid: u32,
        since: Timestamp,
    },
    /// Everyone's jobs that failed in this span.
    Failed {
        since: Timestamp,
        until: Timestamp,
    },
}

/// Why a scheduler's command gave no answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    UnknownJob,
    /// The question is in the form of a newer version.
    UnknownForm,
    AccountingOff,
    /// The scheduler has no such records to ask for.
    NoAccounting,
    Unreachable,
}

/// What a scheduler says of one job, one component of a job, or some tasks of an array.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub(crate) job: BatchJob,
    /// The id of the array or of the job of several components that it is part of, or else its own.
    pub(crate) whole_id: String,
    /// The scheduler's serial number for it.
    pub(crate) number: u64,
    /// The indices of the array's tasks that it stands for.
    pub(crate) tasks: Vec<u32>,
    /// Which component it is, from 0.
    pub(crate) component: Option<u32>,
    pub(crate) uid: Option<u32>,
    /// Whether the queue gave it, and not accounting.
    pub(crate) queued: bool,
    /// Whether it is known to have no script, as when a launcher asked for the nodes.
    pub(crate) interactive: bool,
    /// Whether it has ended and is being cleaned up, so that its state is not final.
    pub(crate) completing: bool,
    /// The session of the process that submitted it.
    pub(crate) session: Option<u32>,
    pub(crate) requested_hosts: String,
    /// Its script, if that came with the record or was read as it was submitted.
    pub(crate) script: Option<String>,
    /// The script's whole path and its arguments, if they are known apart from the fields below.
    pub(crate) script_call: Option<ScriptCall>,
    /// Whether its output is added to what its files hold.
    pub(crate) appends: bool,
    /// The sizes of its output files before it was submitted.
    pub(crate) earlier_output: Vec<(String, u64)>,
    /// Whether its wait is the answer to one of [`Access::checks`].
    pub(crate) has_reason: bool,
    /// How many seconds later than they say its times may be.
    pub(crate) time_error: i64,
    /// These are as the scheduler gives them, and only its own functions read them.
    pub(super) command: String,
    pub(super) submit_line: String,
    pub(super) output_patterns: Vec<String>,
}

impl Record {
    /// The id of the whole job.
    pub(crate) fn whole(&self) -> JobId {
        JobId {
            id: self.whole_id.clone(),
            cluster: self.job.cluster.clone(),
        }
    }

    /// Takes from accounting's record of the same job what the queue does not know.
    pub(crate) fn add_recorded(&mut self, recorded: &Self) {
        self.submit_line.clone_from(&recorded.submit_line);
        self.job.cancelled_by_uid = recorded.job.cancelled_by_uid;
    }

    /// Takes from an earlier record of the same job what this one lacks.
    pub(crate) fn add_earlier(&mut self, earlier: &Self) {
        fn fill<T: Clone + Default + PartialEq>(field: &mut T, earlier: &T) {
            if *field == T::default() {
                field.clone_from(earlier);
            }
        }
        let (job, was) = (&mut self.job, &earlier.job);
        fill(&mut job.folder, &was.folder);
        fill(&mut job.submitted_in, &was.submitted_in);
        fill(&mut job.request, &was.request);
        fill(&mut job.time_limit_minutes, &was.time_limit_minutes);
        fill(&mut self.script, &earlier.script);
        if self
            .script_call
            .as_ref()
            .is_none_or(|(path, _)| path.is_empty())
            && earlier.script_call.is_some()
        {
            self.script_call.clone_from(&earlier.script_call);
        }
        fill(&mut self.earlier_output, &earlier.earlier_output);
        fill(&mut self.output_patterns, &earlier.output_patterns);
        let is_vague = job
            .wait
            .as_ref()
            .is_some_and(|it| it.kind == WaitKind::Other);
        if is_vague && earlier.has_reason && !self.has_reason {
            (job.wait, job.reason, self.has_reason) = (was.wait.clone(), was.reason.clone(), true);
        }
        // A scheduler keeps the words without their quotes.
        if !was.submit_line.is_empty() {
            job.submit_line.clone_from(&was.submit_line);
        }
    }

    /// Whether two records with one id are of one job, and not of another cluster or year.
    pub(crate) fn is_same_job(&self, other: &Self) -> bool {
        (&self.whole_id, &self.job.submitted) == (&other.whole_id, &other.job.submitted)
    }
}

/// What a submit command is asked to do.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct SubmitLine {
    /// False if it only prints help or tests the request.
    pub(crate) submits: bool,
    /// The clusters to which the job may go, if any are named.
    pub(crate) clusters: Vec<String>,
    /// The names of its output files, in which patterns are not filled in.
    pub(crate) output_files: Vec<String>,
    /// Whether it empties them first, though its scheduler would add to them.
    pub(crate) replaces_output: bool,
    /// Whether the job would use the terminal.
    pub(crate) interactive: bool,
    /// Where its script comes from, unless the scheduler keeps a copy.
    pub(crate) script: Option<ScriptSource>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum ScriptSource {
    File(ScriptCall),
    StandardInput,
}

/// A script's path, which is empty if it is not known, and its arguments.
pub(crate) type ScriptCall = (String, Vec<String>);

/// The name of the jobs that mpi-doctor itself asks for.
pub(crate) const OWN_JOB_NAME: &str = "mpi-doctor";
