//! What the output shows of how far a job came, whatever the rules say.

use std::cell::LazyCell;
use std::sync::LazyLock;

use foldhash::HashSet;
use regex::bytes::Regex;

use super::backtrace::is_frame;
use super::corpus::View;
use crate::case::{Dialect, Level, Line, Stage};
use crate::log::{fixed_regex, has_own_prefix, is_ruler};

/// MPI_Init itself failed, or a process died inside it.
static INIT_FAILED: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"(?:error\sin|occurred\sin)\s(?:P?MPI|internal)_(?:Init|Session_init)|MPI_Init(?:_thread)?\([^\n]*\)\sfailed",
        r"|MPI[RI]_Init_thread\(|looks\slike\s\w+_(?:init|INIT)\sfailed|abort\sbefore\sMPI_INIT",
        r"|\(P?MPI_Init(?:_thread)?\+0x|\b(?:in|0x[0-9a-f]+) P?MPI_Init(?:_thread)? ?\(|ompi_mpi_(?:instance_)?init[+(:]",
    ))
});

static DIED: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"BAD TERMINATION|APPLICATION TERMINATED|exited\son\ssignal|non-zero\s(?:exit|status)|Exited\swith\sexit\scode",
        r"|(?:received|Caught) signal|Segmentation fault|Bus error|core dumped|^(?:Aborted|Killed)|: (?:Killed|Aborted|Terminated)",
        r"|MPI_ABORT\swas|called\sMPI_Abort|Abort\(-?\d|Fatal\serror\sin|An\serror\soccurred\sin|job\swill\s(?:now\s)?abort|aborting job",
        r"|terminate\scalled|Traceback \(most|forrtl: (?:severe|error)|Fortran runtime error|ERROR STOP|Error termination",
        r"|oom[-_]kill|Out Of Memory|CANCELLED AT|Job step aborted|with\sexit\s(?:code|status)\s[1-9]|PETSC ERROR|FOAM FATAL|Assertion .* failed",
        r"|has\slost\scommunication\swith|MPT ERROR",
    ))
});

/// A rank prints its number, or makes a call that needs MPI_Init behind it.
static STARTED: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"(?i)\b(?:rank|process(?:or)?|proc|task|worker|am|from|world)[ :=#]+\d+,? (?:out )?of \d+",
        r"|\brank[ :=]+\d+[ ,;]+(?:size|nranks)[ :=]+\d|\bsize[ :=]+\d+[ ,;]+rank[ :=]+\d|\bmy rank(?: is|:| =) ?\d|^hello\b[^\n]*\b(?:rank|process|world)\b[^\n]*\d",
        r"|\b(?:running|run|using|started|initialized)(?: on| with)? \d+ (?:total )?(?:mpi[ -](?:ranks?|tasks?|process)|process(?:ors|es)|ranks|rank\(s\)|cores,)",
        r"|\b(?:on|with|using) (?:[2-9]|[1-9]\d+) (?:mpi[ -](?:rank|task|process)|rank\(?s)|^(?:node|rank|process) \d+ ?: hello\b|completed MPI_Init|\bMPI(?:_Init)? (?:is )?(?:initiali[sz]ed|succeeded|done)\b|MPI processor grid|^nProcs : \d|^# OSU MPI|NCCL INFO|^# nThread \d",
        r"|Process \d+ sending|MPI_ABORT was invoked|application called MPI_Abort|message truncated|MPI_ERR_(?:TRUNCATE|RANK|COUNT|TAG|TYPE)",
    ))
});

/// The program did work that needs messages, or came to its end.
static WORKED: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"(?i)^#(?: size|bytes| +size)\b[^\n]*\n(?:#[^\n]*\n)*\d+ [\d.]+|^pi is approximately|completed (?:first barrier|MPI_Finalize)",
        r"|^JOB DONE|^total wall time|^Loop time of|normal termination|terminated normally \*|^Finished mdrun|Avg bus bandwidth",
        r"|All processes entering MPI_Finalize|^Process \d+ (?:exiting|decremented)|^Connectivity test on \d+ processes PASSED|^100% tests passed",
        r"|^(?:simulation|run|job|program|calculation) (?:has )?(?:completed?|finished|ended)(?: successfully|[.!]?$)|^No errors$",
    ))
});

/// One step of a solver. Other programs print such lines too, so they count for less.
static STEP: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"(?i)^(?:\W{0,3}(?:time ?step|step|iter|iteration|epoch|cycle|time|t)[ :=#]+\d[^\n\r]*",
        r"|\d+(?: +[-+]?\d[\d.]*(?:e[-+]?\d+)?){3,}[^\n\r]*|[^\n\r]*\bresidual[ :=]+\d[^\n\r]*)",
    ))
});

/// The program counts several ranks. A script may print the same, so it is no sign by itself.
static COUNTS_RANKS: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"(?i)(?:\b(?:number|no\.?|num)[ _](?:of[ _])?(?:mpi[ _-])?|\bmpi[ _-]|\bn_?)(?:process(?:es|ors)|procs|ranks|tasks)",
        r"[ .:=]+(?:[2-9]|[1-9]\d)|\b(?:world|comm)[ _]?size[ :=]+(?:[2-9]|[1-9]\d)|\b(?:[2-9]|[1-9]\d+) mpi (?:process|rank|task)",
    ))
});

/// So many steps show a solver at work.
const ENOUGH_STEPS: usize = 3;

/// Of the lines that show progress, those that a program without MPI would not print.
static NEEDS_MPI: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"(?i)mpi|rank|proc|hello|world|\bam \d|cores,|^# *(?:size|bytes)|^pi is|barrier|truncated",
    )
});

/// The failure came inside MPI_Finalize.
static AT_FINALIZE: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"(?:error\sin|occurred\sin)\s(?:P?MPI|internal)_Finalize|MPI(?:D|R|I)?_Finalize\(\d+\)",
        r"|(?:\(|\bin |0x[0-9a-f]+ )(?:P?MPI_Finalize|ompi_mpi_finalize)\b",
    ))
});

/// Words with which a library says that it goes on, or may.
static MAY_GO_ON: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"(?i)may\sbehave\sunpredictably|either\sabort\sor|(?:job|application)\s(?:will|may)\s(?:now\s)?continue",
        r"|will\sbe\s(?:disabled|ignored|used\sinstead)|fall(?:ing|s)?\sback\s(?:to|on)|\(ignored\)|performance\sdegradation",
    ))
});

/// The program's own language or framework ends it.
static OWN_DEATH: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(r"Traceback \(most|terminate called|Fortran runtime error|ERROR STOP|FOAM FATAL")
});

/// A program's usual words for giving up. A number after `error` is a result.
static GAVE_UP: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"(?i)^[^\w\n]*(?:fatal(?: error)?|error)(?: on (?:proc|rank) \d+)?",
        r"(?:[:!]+ *(?:$|[a-z\x22\x27(\[/])| in (?:sub)?(?:routine|function|file)| called| exit)|^ ?STOP [1-9]",
    ))
});

static MPI_ERROR: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"MPI_ERR_|MPI\.Exception|(?i:\bMPI error)"));

/// So many different lines of the program's own, after a warning, show that it went on.
const ENOUGH_OUTPUT: usize = 6;

/// An expression for the name of any launcher.
pub(super) fn launcher_names() -> String {
    let names: Vec<_> = crate::launcher::commands().map(regex::escape).collect();
    names.join("|")
}

static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let names = launcher_names();
    fixed_regex(&format!(
        r"^(?:\S*\$|\[[^\]\n]*\][$#]|\S+#|\++) \S|^(?:\S*/)?(?:{names}) -"
    ))
});

static ALONE: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"(?i)\b0,? (?:out )?of 1\b|size[ :=]+1[ ,;]+rank[ :=]+0|rank[ :=]+0[ ,;]+size[ :=]+1\b",
    )
});

/// Positions in the output. They are searched for when first asked for, and most never are.
type Positions<'c> = LazyCell<Vec<usize>, Box<dyn FnOnce() -> Vec<usize> + 'c>>;

/// The lines of the output that show the job to have started, worked or died.
pub(super) struct Progress<'c> {
    lines: &'c [Line],
    init_failed: Positions<'c>,
    at_finalize: Positions<'c>,
    may_go_on: Positions<'c>,
    died: Positions<'c>,
    gave_up: Positions<'c>,
    started: Positions<'c>,
    worked: Positions<'c>,
    steps: Positions<'c>,
    counts_ranks: Positions<'c>,
    /// Command lines. Each starts another run.
    commands: Positions<'c>,
}

fn find(regex: &Regex, view: &View) -> Vec<usize> {
    let found = regex.find_iter(view.text.as_bytes());
    found
        .filter_map(|found| view.lines(found.range()).next())
        .collect()
}

/// A line of progress counts where it is first seen, and not inside a library's own complaint.
fn find_progress(regex: &Regex, view: &View, lines: &[Line]) -> Vec<usize> {
    let mut seen = HashSet::default();
    let mut found = find(regex, view);
    found.retain(|&at| {
        let line = &lines[at];
        let harmless = line.dialect == Dialect::Plain && line.level == Level::Info;
        let through_init = || {
            let text = line.text.to_ascii_lowercase();
            ["mpi_abort", "truncate", "mpi_err_"]
                .iter()
                .any(|call| text.contains(call))
        };
        (harmless || through_init()) && seen.insert(line.text.trim())
    });
    found
}

impl<'c> Progress<'c> {
    pub(super) fn read(lines: &'c [Line], view: &'c View) -> Self {
        let progress = |regex: &'static LazyLock<Regex>| {
            Positions::new(Box::new(move || find_progress(regex, view, lines)))
        };
        Self {
            lines,
            init_failed: Positions::new(Box::new(|| find(&INIT_FAILED, view))),
            at_finalize: Positions::new(Box::new(|| find(&AT_FINALIZE, view))),
            may_go_on: Positions::new(Box::new(|| find(&MAY_GO_ON, view))),
            died: Positions::new(Box::new(|| find(&DIED, view))),
            gave_up: Positions::new(Box::new(|| find(&GAVE_UP, view))),
            started: progress(&STARTED),
            worked: progress(&WORKED),
            steps: progress(&STEP),
            counts_ranks: progress(&COUNTS_RANKS),
            commands: Positions::new(Box::new(|| {
                let mut commands = find(&COMMAND, view);
                commands.sort_unstable();
                commands
            })),
        }
    }

    pub(super) fn init_failed(&self) -> bool {
        !self.init_failed.is_empty()
    }

    pub(super) fn died(&self) -> bool {
        !self.died.is_empty()
    }

    /// Whether the message at a position is worded as a warning.
    pub(super) fn only_warns(&self, at: usize) -> bool {
        let Some(line) = self.lines.get(at) else {
            return false;
        };
        let in_message = |&seen: &usize| {
            let between = &self.lines[seen.min(at)..=seen.max(at)];
            between.len() <= 8
                && between[1..]
                    .iter()
                    .all(|line| !is_ruler(&line.text) && !has_own_prefix(&line.text))
        };
        let nothing_worse = || self.lines.iter().all(|line| line.level != Level::Error);
        let is_warning = line.level == Level::Warning && line.dialect != Dialect::Plain;
        (is_warning && nothing_worse()) || self.may_go_on.iter().any(in_message)
    }

    /// Whether the job is seen to stop after the message at a position, and not of its own accord.
    pub(super) fn stopped_after(&self, at: usize) -> bool {
        let is_programs_own = |death: usize| {
            let mut rest = self.lines[death..].iter().map(|line| line.text.as_bytes());
            OWN_DEATH.is_match(self.lines[death].text.as_bytes())
                && !rest.any(|text| MPI_ERROR.is_match(text))
        };
        let stopped = |death| !is_programs_own(death) && !self.went_on_after(at);
        self.init_failed() || self.death_in_run(at).is_some_and(stopped)
    }

    /// Whether the program's own output follows the message at a position, up to a death or the end.
    pub(super) fn went_on_after(&self, at: usize) -> bool {
        let end = self.death_in_run(at).unwrap_or(self.lines.len());
        let after = (at + 1..end).take_while(|&line| self.same_run(line, at));
        let after: Vec<_> = after.map(|line| &self.lines[line]).collect();
        let is_complaint =
            |line: &&Line| line.dialect != Dialect::Plain || line.level != Level::Info;
        let mut stretches = after.split(is_complaint);
        let last = stretches.rfind(|lines| lines.iter().any(|line| !is_ruler(&line.text)));
        let own = last
            .unwrap_or_default()
            .iter()
            .map(|line| line.text.as_str());
        // Tools such as ucx_info, whose output is pasted with an error, start their lines with `#`.
        let own = own.filter(|text| !text.starts_with('#') && !is_ruler(text) && !is_frame(text));
        let ends_well = after
            .last()
            .is_some_and(|line| !is_complaint(line) || is_ruler(&line.text));
        ends_well && own.collect::<HashSet<_>>().len() >= ENOUGH_OUTPUT
    }

    fn death_in_run(&self, at: usize) -> Option<usize> {
        self.died
            .iter()
            .copied()
            .find(|&death| self.same_run(death, at))
    }

    /// Whether the job failed only when it shut MPI down.
    pub(super) fn failed_at_finalize(&self) -> bool {
        !self.at_finalize.is_empty() && !self.init_failed()
    }

    /// Whether the output has a sign that only a started MPI gives.
    pub(super) fn shows_mpi(&self) -> bool {
        let signs = self.started.iter().chain(self.worked.iter());
        let mut texts = signs.map(|&at| self.lines[at].text.trim_start());
        texts.any(|text| !text.contains("NCCL") && NEEDS_MPI.is_match(text.as_bytes()))
    }

    /// Whether a program says that it has finished.
    pub(super) fn came_to_an_end(&self) -> bool {
        !self.worked.is_empty() || self.lines.iter().any(|line| line.text.trim() == "End")
    }

    /// Whether MPI is seen to start.
    pub(super) fn ran(&self) -> bool {
        !self.started.is_empty() || !self.worked.is_empty()
    }

    /// Whether the program was at work when it died.
    pub(super) fn died_at_work(&self) -> bool {
        let after_steps = |&death: &usize| {
            let steps = self.steps.iter();
            steps.filter(|&&step| self.same_run(step, death)).count() >= ENOUGH_STEPS
        };
        let first = self.died.first();
        first.is_some_and(|death| self.ran() || after_steps(death)) || self.gave_up()
    }

    /// Whether the program reported an error after MPI started, and made no more progress.
    fn gave_up(&self) -> bool {
        let is_last = |&at: &usize| self.lines[at].dialect == Dialect::Plain && at >= self.rest();
        (self.ran() || !self.counts_ranks.is_empty()) && self.gave_up.iter().any(is_last)
    }

    /// Whether a complaint, or an interrupt, comes after the last sign of progress.
    pub(super) fn ends_in_doubt(&self) -> bool {
        let complains = |line: &Line| line.level == Level::Error || line.text.contains("NCCL WARN");
        let mut rest = self.lines[self.rest()..].iter();
        !self.came_to_an_end() && rest.any(|line| complains(line) || line.text.starts_with("^C"))
    }

    /// Whether MPI is seen to start, and a solver to take steps, before the line at a position.
    ///
    /// Steps alone do not count, since a script's earlier work looks the same.
    pub(super) fn at_work_before(&self, at: usize) -> bool {
        let signs = self.started.iter().chain(&*self.counts_ranks);
        let start = signs.filter(|&&seen| self.same_run(seen, at)).min();
        start.is_some_and(|start| {
            let steps = self
                .steps
                .iter()
                .filter(|&step| (start..&at).contains(&step));
            steps.count() >= ENOUGH_STEPS && !self.init_failed()
        })
    }

    /// Whether the last run in the output came to solver steps.
    pub(super) fn was_at_work(&self) -> bool {
        self.at_work_before(self.lines.len())
    }

    /// Whether the line at a position is in an exception of a program that had started MPI.
    fn is_raised_after_start(&self, at: usize) -> bool {
        let raises = |death: usize| self.lines[death].text.contains("Traceback (most");
        let raised = self.death_in_run(at).filter(|&it| it < at && raises(it));
        raised.is_some_and(|death| {
            let mut started = self.started.iter();
            started.any(|&seen| seen < death && self.same_run(seen, at))
        })
    }

    /// Whether the line at a position comes after all progress, in a job that is not seen to end.
    pub(super) fn is_last_word(&self, at: usize) -> bool {
        at >= self.rest() && !self.came_to_an_end()
    }

    /// The position after the last sign of progress.
    fn rest(&self) -> usize {
        let signs = self.started.iter().chain(&*self.worked).chain(&*self.steps);
        signs.max().map_or(0, |last| last + 1)
    }

    /// Whether a job at work had died before the line at a position. Its peers then report lost connections.
    fn follows_death_at_work(&self, at: usize) -> bool {
        let precedes = |seen: usize, line: usize| {
            seen < line
                && self.lines[seen].source == self.lines[line].source
                && self.same_run(seen, line)
        };
        let death = self.died.iter().find(|&&death| precedes(death, at));
        death.is_some_and(|&death| {
            let steps = self.steps.iter().filter(|&&step| precedes(step, death));
            steps.count() >= ENOUGH_STEPS
        })
    }

    /// Whether several ranks each say that they are alone.
    pub(super) fn singletons(&self) -> bool {
        let alone = |line: &Line| ALONE.is_match(line.text.as_bytes());
        self.lines.windows(2).any(|pair| pair.iter().all(alone))
    }

    /// Whether the job got past a stage, in spite of the message at a line.
    ///
    /// Against a message that is `fatal` by itself, only what comes after it counts. Steps never
    /// count before a message, since a script's earlier work looks the same.
    pub(super) fn got_past(&self, stage: Stage, at: usize, fatal: bool) -> bool {
        let in_run = |seen: &&usize| self.same_run(**seen, at);
        // Two files do not tell which came first.
        let apart = |seen: usize| self.lines[seen].source != self.lines[at].source;
        let after = |positions: &[usize]| {
            positions
                .iter()
                .filter(in_run)
                .filter(|&&seen| seen > at || apart(seen))
                .count()
        };
        if self.init_failed.iter().any(|seen| in_run(&seen)) {
            return false;
        }
        if stage != Stage::Later && self.at_finalize.iter().any(|seen| in_run(&seen)) {
            return true;
        }
        let died = self.died.iter().any(|seen| in_run(&seen));
        let steps_after = || {
            let steps = self.steps.iter().filter(|&&step| step > at && !apart(step));
            steps.filter(in_run).count()
        };
        let worked_on = after(&self.worked) > 0 || steps_after() >= ENOUGH_STEPS;
        let started_after = self
            .started
            .iter()
            .filter(in_run)
            .any(|&seen| (seen > at || apart(seen)) && self.lines[seen].level == Level::Info);
        match stage {
            Stage::Loader if self.is_raised_after_start(at) => true,
            Stage::Loader | Stage::Launcher if fatal => !died && (worked_on || started_after),
            Stage::Init if fatal => worked_on || started_after,
            Stage::Exchange if self.follows_death_at_work(at) || self.at_work_before(at) => true,
            Stage::Exchange if fatal => worked_on && !died,
            Stage::Exchange => {
                worked_on
                    || (started_after && !died)
                    || self.worked.iter().any(|seen| in_run(&seen))
            }
            Stage::Later => worked_on && !died,
            _ => {
                worked_on
                    || self
                        .started
                        .iter()
                        .chain(self.worked.iter())
                        .any(|seen| in_run(&seen))
                    || (!died && after(&self.steps) >= ENOUGH_STEPS)
            }
        }
    }

    /// How many command lines come before a position, or at it.
    pub(super) fn run_of(&self, at: usize) -> usize {
        self.commands.partition_point(|&command| command <= at)
    }

    fn same_run(&self, one: usize, other: usize) -> bool {
        self.run_of(one) == self.run_of(other)
    }
}
