//! What a scheduler must tell of itself, so that `crate::batch` can ask it about jobs.

use std::path::Path;

use jiff::Timestamp;

use crate::case::{BatchJob, Environment, Partition};

/// A scheduler's commands and formats. Nothing here runs a command.
///
/// The *queue* knows the jobs of the present, and *accounting* records those of the past.
pub(crate) struct Batch {
    /// As people write it.
    pub(crate) title: &'static str,
    /// Reads an id as a user types it.
    pub(crate) parse_id: fn(&str) -> Option<JobId>,
    /// Makes an environment one in which the questions give the formats expected.
    pub(crate) prepare: fn(&mut Environment),
    /// A job's records. An array and a job of several components have many.
    pub(crate) queued_job: fn(&JobId) -> Question<Vec<Record>>,
    /// The jobs of a user, on a cluster.
    pub(crate) queued_jobs: fn(u32, Option<&str>) -> Question<Vec<Record>>,
    /// One question, in the forms of ever older versions.
    pub(crate) recorded_jobs: fn(&Selection) -> Vec<Question<Vec<Record>>>,
    pub(crate) queued_script: fn(&Record) -> Question<Option<String>>,
    pub(crate) recorded_script: fn(&Record) -> Question<Option<String>>,
    /// The nodes that a pending job may get.
    pub(crate) partition: fn(&Record) -> Question<Option<Partition>>,
    /// What a command's standard error means.
    pub(crate) refusal: fn(&str) -> Option<Refusal>,
    /// Reads the words after the submit command, which runs in this environment and folder.
    pub(crate) read_submit_line: fn(&[String], &Environment, &Path) -> SubmitLine,
    /// The id in a line that the submit command prints.
    pub(crate) submitted_id: fn(&str) -> Option<JobId>,
    /// The option of the submitting command whose text becomes a script for `sh`.
    pub(crate) wrapping_option: &'static str,
    /// The words of a recorded submit line, given the job's script if that is known.
    pub(crate) submit_words: fn(&Record, Option<&str>) -> Vec<String>,
    /// The whole path of a job's script, and its arguments.
    pub(crate) script_file: fn(&Record) -> Option<ScriptCall>,
    /// The whole paths of a job's output files, given its script if that is known.
    pub(crate) output_files: fn(&Record, Option<&str>) -> Vec<String>,
}

/// A job's id, as its scheduler's commands take it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct JobId {
    pub(crate) id: String,
    pub(crate) cluster: Option<String>,
}

impl std::fmt::Display for JobId {
    /// As `mpi-doctor job` takes it.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.cluster {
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
    Unreachable,
}

/// What a scheduler says of one job, one component of a job, or some tasks of an array.
#[derive(Clone, Debug, Default)]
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
}

/// A script's path, and its arguments.
pub(crate) type ScriptCall = (String, Vec<String>);
