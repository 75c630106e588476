//! The command line. Help, the man page and completions all come from this definition.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueHint};
use jiff::{Timestamp, ZonedDateTime};

use crate::report::Format;

const EXAMPLES: &str = "\
Examples:
  mpi-doctor job 1234                           diagnose a pending, running or ended batch job
  mpi-doctor -- sbatch job.sh                   submit a job, follow it, and diagnose it
  mpi-doctor -- mpirun -n 4 ./app               diagnose a job, in the TUI
  mpi-doctor --verify -- srun -N2 ./app         and try the fixes
  mpi-doctor --output ticket.md -- mpirun ./app write a ticket
  mpi-doctor explain slurm-1234.out             diagnose saved output

Exit status:
  0  MPI started and the job did not fail
  1  start-up failed, hung or gave the wrong world, or the job can never start
  2  mpi-doctor itself could not do its job
  3  MPI started and the job failed later";

/// Finds out why an MPI job dies or hangs at start-up, and proves the fix.
#[derive(Debug, Parser)]
#[command(name = "mpi-doctor", version, after_help = EXAMPLES, max_term_width = 100)]
#[command(
    override_usage = "mpi-doctor [OPTIONS] -- COMMAND...\n       mpi-doctor [OPTIONS] [SUBCOMMAND]"
)]
#[command(
    subcommand_value_name = "SUBCOMMAND",
    subcommand_help_heading = "Subcommands"
)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub(super) action: Option<Action>,

    #[command(flatten)]
    pub(super) options: Options,

    /// The job, as it is normally started. Without it or a subcommand, `check` runs
    #[arg(last = true, value_hint = ValueHint::CommandWithArguments)]
    pub(super) command: Vec<std::ffi::OsString>,
}

/// The options that every subcommand takes.
#[derive(Debug, Args)]
pub(super) struct Options {
    /// No TUI: the report goes to standard output, the job's own output to standard error
    #[arg(long, global = true)]
    pub(super) report: bool,

    /// The form of the report [default: from the ending of --output, else text]
    #[arg(long, global = true)]
    pub(super) format: Option<Format>,

    /// Write the report there, also as soon as a start stalls; the job keeps standard output
    #[arg(long, short, global = true, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,

    /// Try the fixes, and say which of them cure
    #[arg(long, global = true)]
    pub(super) verify: bool,

    /// End each rank cleanly after MPI_Init and a first exchange
    #[arg(long, global = true)]
    pub(super) init_only: bool,

    /// Let trials run the program's own code, up to MPI_Init
    #[arg(long, global = true)]
    pub(super) run_main: bool,

    /// End a start-up that is seen to make no progress for this long [default: your run is never ended]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    pub(super) timeout: Option<Duration>,

    /// Replace user names, host names, addresses and home paths, consistently
    #[arg(long, global = true)]
    pub(super) anonymize: bool,

    /// A folder of more rules; also MPI_DOCTOR_KNOWLEDGE
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(super) knowledge: Vec<PathBuf>,

    /// Use only the site's, the user's and --knowledge's rules
    #[arg(long, global = true)]
    pub(super) no_builtin_rules: bool,

    /// Record there each process started, file read and rule tried, with secrets masked
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) debug_log: Option<PathBuf>,
}

#[derive(Debug, Subcommand)]
pub(super) enum Action {
    /// Diagnose a batch job that is pending, running or has ended, and leave it alone
    Job {
        /// Such as 1234, or 1234_7 for a task of an array [default: your latest]
        id: Option<String>,
        /// Only read the scheduler's record and the output: replay nothing, and enter no running job
        #[arg(long)]
        read_only: bool,
    },
    /// Probe, and run a built-in MPI test: no program needed
    Check {
        /// A launcher with its options, such as `srun -N4`
        #[arg(last = true, value_hint = ValueHint::CommandWithArguments)]
        launcher: Vec<std::ffi::OsString>,
    },
    /// Diagnose saved output
    Explain {
        /// The output of one job; `-` is standard input
        #[arg(required = true, value_name = "LOG")]
        logs: Vec<PathBuf>,
    },
    /// Read a saved JSON report again, with today's rules
    Open {
        #[arg(value_name = "REPORT")]
        file: PathBuf,
    },
    /// Group many logs, reports or failed batch jobs by cause
    Triage {
        /// Files, and folders of them
        #[arg(required_unless_present = "since", value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Read the jobs that failed since then from accounting: 2025-03-01, monday, 12h
        #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "paths")]
        since: Option<Timestamp>,
        /// The end of that span [default: now]
        #[arg(long, value_name = "TIME", value_parser = time, requires = "since", conflicts_with = "paths")]
        until: Option<Timestamp>,
    },
    /// Show what differs between two reports
    Diff { good: PathBuf, bad: PathBuf },
    /// List, show and test the rules
    #[command(subcommand)]
    Rules(super::rules::Action),
    /// Print the man page or a shell's completions
    #[command(subcommand)]
    Generate(super::generate::What),
}

fn seconds(text: &str) -> Result<Duration, String> {
    const YEAR: f64 = 365.0 * 86_400.0;
    match text.parse::<f64>() {
        Ok(seconds) if seconds > 0.0 => Ok(Duration::from_secs_f64(seconds.min(YEAR))),
        _ => Err("give a number of seconds above zero".into()),
    }
}

fn time(text: &str) -> Result<Timestamp, String> {
    crate::batch::parse_time(text, &ZonedDateTime::now())
}

impl Options {
    /// The format asked for, or implied by the output file.
    pub(super) fn format(&self) -> Format {
        let implied = self.output.as_deref().map(Format::of_path);
        self.format.or(implied).unwrap_or(Format::Text)
    }

    /// Whether the result is the TUI. Asking for a format or a file is asking for a report.
    pub(super) fn wants_tui(&self) -> bool {
        !self.report && self.format.is_none() && self.output.is_none() && crate::tui::available()
    }

    /// Whether the report goes elsewhere than to standard output.
    pub(super) fn leaves_stdout_free(&self) -> bool {
        let identity =
            |path: &std::path::Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let stdout = identity("/dev/stdout".as_ref());
        self.output
            .as_deref()
            .is_some_and(|path| stdout.is_none() || identity(path) != stdout)
    }

    pub(super) fn tui(&self) -> crate::tui::Options {
        crate::tui::Options {
            verify: self.verify,
            anonymize: self.anonymize,
        }
    }
}
