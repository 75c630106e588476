//! Which library a backtrace in the output, or the stack of a hung rank, ends in.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::case::{Case, Line};
use crate::knowledge::{LibraryOwner, wildcard};
use crate::log::fixed_regex;

/// A frame as glibc, Open MPI, UCX, gdb, gfortran, Intel Fortran and macOS print it.
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"(?<file>[^\s(\]]+) ?\((?<function>[^+()\s]*)\+0x[0-9a-f]+\)\s*\[0x",
        r"^\s*#\d+\s+(?:0x[0-9a-f]+ in )?(?<function>[A-Za-z_?][\w:.?]*)(?:.* from (?<file>\S+))?",
        r"^\s*\d+\s+0x[0-9a-f]+\s+(?<function>[\w:.]+)\(\)",
        r"^\s*(?<file>\S+)\s+[0-9A-F]{16}\s+(?<function>\S+)",
        r"\d\s+(?<file>\S+)\s+0x[0-9a-f]{16}\s+(?<function>\w+) \+ \d",
    ];
    // A name may stand only once in an expression.
    let numbered = forms.iter().enumerate().map(|(at, form)| {
        form.replace("<file>", &format!("<file{at}>"))
            .replace("<function>", &format!("<function{at}>"))
    });
    fixed_regex(&numbered.collect::<Vec<_>>().join("|"))
});

/// Functions that run only while MPI starts.
const STARTING: &str = "*MPI_Init *MPI_Init_thread mpi_init_ *mpi_init_thread_ ompi_mpi_init \
    ompi_mpi_instance_init MPID_Init MPI*_Init_thread MPID*_init_local orte_init opal_init \
    opal_init_util ompi_rte_init prte_init pmpi_init_ mpi_init_f08* MPIR_Init_threa* MPIDI_*_init_hook \
    PMI_Init PMI2_Init MPIR_pmi_init pmix_rte_init pmix_mca_base_var_init PMIx_server_init \
    PMIx_Init mca_*_base_select mca_*_component_init mca_base_framework_open";

/// Lines of other text that may stand between two frames of one backtrace.
const GAP: usize = 3;

struct Frame<'c> {
    at: Option<usize>,
    function: &'c str,
    file: &'c str,
}

/// The innermost frame that is not the system's, or a signal handler's.
pub(super) struct Culprit<'c> {
    pub(super) at: Option<usize>,
    /// The function, the file, or `function (file)`.
    pub(super) place: String,
    pub(super) file: &'c str,
    pub(super) owner: Option<&'static LibraryOwner>,
    /// Whether MPI was starting.
    pub(super) starting: bool,
    /// Whose stack it is, if it was taken from a live process.
    pub(super) who: Option<&'c str>,
}

/// The culprit of the first backtrace that runs through MPI's start-up, or else of the first.
pub(super) fn culprit(case: &Case) -> Option<Culprit<'_>> {
    let printed = printed(&case.output.lines).into_iter().map(|it| (it, None));
    let stacks = case.run.iter().flat_map(|run| &run.stacks);
    let live = stacks.filter(|it| it.who.starts_with("rank")).map(|stack| {
        let frames = stack.frames.iter().map(|frame| {
            let (function, file) = frame.rsplit_once(" (").unwrap_or((frame, ""));
            Frame::new(None, function, file.trim_end_matches(')'))
        });
        (frames.collect(), Some(stack.who.as_str()))
    });
    let culprits = printed.chain(live).filter_map(|(frames, who)| {
        let frame = frames.iter().find(|frame| frame.can_be_guilty())?;
        Some(Culprit {
            at: frame.at,
            place: match (frame.function, frame.file) {
                (only, "") | ("", only) => only.into(),
                (function, file) => format!("{function} ({file})"),
            },
            file: frame.file,
            owner: frame.owner(),
            starting: frames.iter().any(Frame::is_starting),
            who,
        })
    });
    culprits.min_by_key(|culprit| !culprit.starting)
}

/// Whether a line of the output is a frame of a backtrace.
pub(super) fn is_frame(text: &str) -> bool {
    let may_be = text.contains("0x") || text.contains("0000") || text.contains('#');
    may_be && FRAME.is_match(text.as_bytes())
}

/// The backtraces in the output, the innermost frame first.
fn printed(lines: &[Line]) -> Vec<Vec<Frame<'_>>> {
    let (mut traces, mut last) = (Vec::<Vec<_>>::new(), None);
    // A leak checker's backtraces show where memory was taken, in a job that ran to its end.
    let lines = lines
        .iter()
        .take_while(|it| !it.text.contains("LeakSanitizer") && !it.text.contains("irect leak of"));
    for (at, line) in lines.enumerate().filter(|(_, line)| is_frame(&line.text)) {
        let Some(found) = FRAME.captures(line.text.as_bytes()) else {
            continue;
        };
        let part = |kind| {
            let mut names = FRAME
                .capture_names()
                .flatten()
                .filter(|it| it.starts_with(kind));
            let part = names.find_map(|name| line.text.get(found.name(name)?.range()));
            part.unwrap_or_default()
        };
        let frame = Frame::new(Some(at), part("function"), part("file"));
        let starts = line.text.trim_start().starts_with("#0 ") || line.text.contains("[ 0]");
        let goes_on = !starts && last.is_some_and(|last| at - last <= GAP + 1);
        match traces.last_mut() {
            Some(trace) if goes_on => trace.push(frame),
            _ => traces.push(vec![frame]),
        }
        last = Some(at);
    }
    // A lone line of this form may be a comment, or an item of a list.
    traces.retain(|trace| trace.len() > 1);
    traces
}

impl<'c> Frame<'c> {
    fn new(at: Option<usize>, function: &'c str, file: &'c str) -> Self {
        let is_known = !function.starts_with('?') && function != "Unknown";
        Self {
            at,
            function: if is_known { function } else { "" },
            file: crate::command::base_name(file),
        }
    }

    /// The function goes first, since MPI libraries hold copies of hwloc, PMIx and libfabric.
    fn owner(&self) -> Option<&'static LibraryOwner> {
        LibraryOwner::of_function(self.function).or_else(|| LibraryOwner::of_file(self.file))
    }

    fn can_be_guilty(&self) -> bool {
        let owners = [self.owner(), LibraryOwner::of_file(self.file)];
        let is_bystander = owners.iter().flatten().any(|owner| owner.bystander);
        let is_named = !self.function.is_empty() || !self.file.is_empty();
        is_named && !is_bystander
    }

    fn is_starting(&self) -> bool {
        let mut names = STARTING.split_whitespace();
        names.any(|name| wildcard(name, self.function))
    }
}
