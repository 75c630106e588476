//! The panes, a file for each, and the parts that several of them show.

mod devices;
mod finding;
mod findings;
mod followed;
mod live;
mod nodes;
pub(super) mod output;
mod picture;
mod rank_map;
mod ranks;
mod script;
mod section;
mod software;
mod trials;
mod verdict;

use super::model::Model;
use super::page::{Page, Target};
use crate::case::Case;

/// One tab.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pane {
    /// While the job runs, its progress.
    #[default]
    Verdict,
    Findings,
    Output,
    Devices,
    Software,
    Ranks,
    Trials,
    Nodes,
    Script,
}

/// The space that a pane has, and what the user has chosen in it.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) selected: Option<Target>,
    /// The finding that is shown in full.
    pub(super) unfolded: Option<usize>,
}

impl Pane {
    const ALL: [Self; 8] = [
        Self::Verdict,
        Self::Findings,
        Self::Output,
        Self::Devices,
        Self::Software,
        Self::Ranks,
        Self::Trials,
        Self::Nodes,
    ];

    /// The panes that apply. Those that may not are the last, so each keeps its number.
    pub(super) fn shown(model: &Model) -> Vec<Self> {
        let case = model.report.as_ref().map(|report| &report.case);
        let last = match case {
            Some(case) if nodes::applies(case) => Self::Nodes,
            Some(case) if case.run.is_none() && case.nodes.is_empty() => Self::Output,
            _ => Self::Trials,
        };
        let mut panes = Self::ALL[..=last as usize].to_vec();
        panes.extend(case.and_then(Case::script).map(|_| Self::Script));
        panes
    }

    /// Its position among those that are shown.
    pub(super) fn position(self, shown: &[Self]) -> usize {
        shown.iter().position(|pane| *pane == self).unwrap_or(0)
    }

    pub(super) fn title(self, model: &Model) -> &'static str {
        match self {
            Self::Verdict if model.running().is_some() => "Progress",
            Self::Verdict => "Verdict",
            Self::Findings => "Findings",
            Self::Output => "Output",
            Self::Devices => "Devices",
            Self::Software => "Software",
            Self::Ranks => "Ranks",
            Self::Trials => "Trials",
            Self::Nodes => "Nodes",
            Self::Script => "Script",
        }
    }

    /// What the pane says. The output is too long for a page, and draws itself.
    pub(super) fn page(self, model: &Model, layout: Layout) -> Page {
        match (self, &model.report) {
            (Self::Verdict, None) => live::page(model, layout),
            (Self::Verdict, Some(report)) => verdict::page(model, report, layout),
            (Self::Findings, Some(report)) => findings::page(model, report, layout),
            (Self::Devices, Some(report)) => devices::page(&report.case, layout.width),
            (Self::Software, Some(report)) => software::page(report, layout.width),
            (Self::Ranks, _) => ranks::page(model, layout),
            (Self::Trials, Some(report)) => trials::page(model, report, layout.width),
            (Self::Nodes, Some(report)) => nodes::page(&report.case, layout.width),
            (Self::Script, Some(report)) => script::page(report, layout.width),
            (Self::Output, _) | (_, None) => {
                Page::saying(layout.width, "This fills in when the job has ended.")
            }
        }
    }
}
