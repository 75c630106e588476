//! What the output shows of how far a job came, whatever the rules say.

use std::cell::LazyCell;
use std::sync::LazyLock;

use foldhash::HashSet;
use regex::bytes::Regex;

use super::corpus::View;
use crate::case::{Dialect, Level, Line, Stage};
use crate::log::fixed_regex;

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
    ))
});

/// A rank knows its place, or makes a call that needs MPI_Init behind it.
static STARTED: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"(?i)\b(?:rank|process(?:or)?|proc|task|worker|am|from|world)[ :=#]+\d+,? (?:out )?of \d+",
        r"|\brank[ :=]+\d+[ ,;]+(?:size|nranks)[ :=]+\d|\bsize[ :=]+\d+[ ,;]+rank[ :=]+\d|\bmy rank(?: is|:| =) ?\d|^hello\b[^\n]*\b(?:rank|process|world)\b[^\n]*\d",
        r"|\b(?:running|run|using|started|initialized)(?: on| with)? \d+ (?:total )?(?:mpi[ -](?:ranks?|tasks?|process)|process(?:ors|es)|ranks|rank\(s\)|cores,)",
        r"|^(?:node|rank|process) \d+ ?: hello\b|completed MPI_Init|\bMPI(?:_Init)? (?:is )?(?:initiali[sz]ed|succeeded|done)\b|MPI processor grid|^nProcs : \d|^# OSU MPI|NCCL INFO|^# nThread \d",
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

/// So many steps show a solver at work.
const ENOUGH_STEPS: usize = 3;

static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(r"^(?:\S*\$|\[[^\]\n]*\][$#]|\S+#|\++) \S|^(?:\S*/)?(?:mpirun|mpiexec|srun) -")
});

static ALONE: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"(?i)\b0,? (?:out )?of 1\b|size[ :=]+1[ ,;]+rank[ :=]+0|rank[ :=]+0[ ,;]+size[ :=]+1\b",
    )
});

/// Positions in the output. They are searched for when first asked for, and most never are.
type Positions<'c> = LazyCell<Vec<usize>, Box<dyn FnOnce() -> Vec<usize> + 'c>>;

/// The positions in the output of each kind of sign.
pub(super) struct Signs<'c> {
    lines: &'c [Line],
    init_failed: Positions<'c>,
    died: Positions<'c>,
    started: Positions<'c>,
    worked: Positions<'c>,
    steps: Positions<'c>,
    /// Command lines. Each starts another run.
    commands: Positions<'c>,
}

fn find(regex: &Regex, view: &View) -> Vec<usize> {
    let found = regex.find_iter(view.text.as_bytes());
    found
        .filter_map(|found| view.lines(found.range()).next())
        .collect()
}

/// A sign of progress counts where it is first seen, and not inside a library's own complaint.
fn find_progress(regex: &Regex, view: &View, lines: &[Line]) -> Vec<usize> {
    let mut seen = HashSet::default();
    let mut found = find(regex, view);
    found.retain(|&at| {
        let line = &lines[at];
        let calm = line.dialect == Dialect::Plain && line.level == Level::Info;
        let through_init = || {
            let text = line.text.to_ascii_lowercase();
            ["mpi_abort", "truncate", "mpi_err_"]
                .iter()
                .any(|call| text.contains(call))
        };
        (calm || through_init()) && seen.insert(line.text.trim())
    });
    found
}

impl<'c> Signs<'c> {
    pub(super) fn read(lines: &'c [Line], view: &'c View) -> Self {
        let progress = |regex: &'static LazyLock<Regex>| {
            Positions::new(Box::new(move || find_progress(regex, view, lines)))
        };
        Self {
            lines,
            init_failed: Positions::new(Box::new(|| find(&INIT_FAILED, view))),
            died: Positions::new(Box::new(|| find(&DIED, view))),
            started: progress(&STARTED),
            worked: progress(&WORKED),
            steps: progress(&STEP),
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

    /// Whether the line at a position is a warning of UCX, and no line is worse.
    pub(super) fn only_warns(&self, at: usize) -> bool {
        let is_calm = !self.died()
            && !self.init_failed()
            && self.lines.iter().all(|line| line.level != Level::Error);
        is_calm
            && self
                .lines
                .get(at)
                .is_some_and(|line| line.level == Level::Warning && line.dialect == Dialect::Ucx)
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
        self.died
            .first()
            .is_some_and(|death| self.ran() || after_steps(death))
    }

    /// Whether a job at work had died before the line at a position. Its peers then lose touch.
    fn follows_death_at_work(&self, at: usize) -> bool {
        let precedes = |sign: usize, line: usize| {
            sign < line
                && self.lines[sign].source == self.lines[line].source
                && self.same_run(sign, line)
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
        let in_run = |sign: &&usize| self.same_run(**sign, at);
        // Two files do not tell which came first.
        let apart = |sign: usize| self.lines[sign].source != self.lines[at].source;
        let after = |signs: &[usize]| {
            signs
                .iter()
                .filter(in_run)
                .filter(|&&sign| sign > at || apart(sign))
                .count()
        };
        if self.init_failed.iter().any(|sign| in_run(&sign)) {
            return false;
        }
        let died = self.died.iter().any(|sign| in_run(&sign));
        let steps_after = || {
            let steps = self.steps.iter().filter(|&&step| step > at && !apart(step));
            steps.filter(in_run).count()
        };
        let worked_on = after(&self.worked) > 0 || steps_after() >= ENOUGH_STEPS;
        let started_after = self
            .started
            .iter()
            .filter(in_run)
            .any(|&sign| (sign > at || apart(sign)) && self.lines[sign].level == Level::Info);
        match stage {
            Stage::Loader | Stage::Launcher if fatal => !died && (worked_on || started_after),
            Stage::Init if fatal => worked_on || started_after,
            Stage::Exchange if self.follows_death_at_work(at) => true,
            Stage::Exchange if fatal => worked_on && !died,
            Stage::Exchange => {
                worked_on
                    || (started_after && !died)
                    || self.worked.iter().any(|sign| in_run(&sign))
            }
            Stage::Later => worked_on && !died,
            _ => {
                worked_on
                    || self
                        .started
                        .iter()
                        .chain(self.worked.iter())
                        .any(|sign| in_run(&sign))
                    || (!died && after(&self.steps) >= ENOUGH_STEPS)
            }
        }
    }

    fn same_run(&self, one: usize, other: usize) -> bool {
        let run = |at| self.commands.partition_point(|&command| command <= at);
        run(one) == run(other)
    }
}
