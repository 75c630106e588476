//! `explain`: diagnose saved output.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use super::args::Options;
use super::meter::Meter;
use super::{console, deliver, load_knowledge};
use crate::case::Case;
use crate::log::{self, Progress};
use crate::report::Report;

pub(super) fn run(logs: &[PathBuf], options: &Options) -> anyhow::Result<u8> {
    let knowledge = load_knowledge(options);
    let pasting = io::stdin().is_terminal() && logs.iter().any(|log| log == Path::new("-"));
    if pasting {
        console::say("paste the output, then press Ctrl-D on an empty line");
    }
    let mut meter = (io::stderr().is_terminal() && !pasting).then(Meter::new);
    let output = log::read_paths(logs, knowledge.watchlist(), &mut |progress| {
        meter
            .iter_mut()
            .for_each(|meter| meter.show(|| describe(progress)));
    });
    drop(meter);
    let output = output?;
    if output.lines.is_empty() {
        console::say(format_args!(
            "there is no text in {}",
            output.sources.join(" or ")
        ));
    }
    let case = Case {
        output,
        ..Case::default()
    };
    deliver::present(&Report::new(case, &knowledge), options)
}

fn describe(progress: Progress<'_>) -> String {
    let share = progress
        .total
        .and_then(|total| (100 * progress.done).checked_div(total));
    let share = share.map(|share| format!(", {share}%")).unwrap_or_default();
    // A line that wraps could not be erased.
    let name = progress.name.rsplit('/').next().unwrap_or_default();
    format!(
        "reading {name:.40}: {} MB{share}",
        progress.done / 1_000_000
    )
}
