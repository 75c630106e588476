//! The trials: the one that runs, those that have ended, and what the search concluded.

use super::finding;
use crate::case::{Purpose, Search, Trial, TrialResult};
use crate::report::{Report, words};
use crate::tui::keys::Action;
use crate::tui::model::Model;
use crate::tui::page::{Page, Target};
use crate::tui::theme;

const WHAT_A_TRIAL_IS: &str = "A trial launches your job again with one fix, and ends it right after MPI_Init and a \
    first exchange between the ranks. Your program's own work never runs.";

pub(super) fn page(model: &Model, report: &Report, width: usize) -> Page {
    let (mut page, _) = Page::columns(width);
    let trials = model.trials();
    if let Some(live) = &model.live {
        let doing = match &live.progress.trying {
            _ if live.ending => "Stopping the trials".into(),
            Some(trial) => format!("Trying: {trial}"),
            None => "Preparing a trial".into(),
        };
        page.marked(theme::BUSY, doing, theme::STRONG);
    } else if trials.is_empty() {
        page.text(invitation(model), theme::STRONG);
    } else if let Some(search) = &report.case.search {
        add_search(&mut page, search);
    }
    page.gap();
    if trials.is_empty() {
        page.plain(WHAT_A_TRIAL_IS);
    } else {
        let count = words::count(trials.len(), "trial");
        page.heading(format!("{count}: any cure, then the latest"));
    }
    let mut ordered: Vec<_> = trials.iter().enumerate().rev().collect();
    ordered.sort_by_key(|(_, trial)| !trial.cured);
    for (index, trial) in ordered {
        let is_fix = model.live.is_none() && !trial.change.is_empty();
        let target = is_fix.then_some(Target::Trial(index));
        page.item(target, |page| add_trial(page, trial));
    }
    page
}

fn invitation(model: &Model) -> String {
    let key = Action::Verify.key();
    match (model.can_verify(), model.can_run()) {
        (true, _) => format!("No trial has run yet. Press {key} to start."),
        (_, true) => "Start-up did not fail, so there is nothing to try.".into(),
        _ => "This report has no trials.".into(),
    }
}

fn add_trial(page: &mut Page, trial: &Trial) {
    let (mark, result) = match trial.result {
        _ if trial.cured => (theme::SUCCESS, "Cured"),
        TrialResult::Started => (theme::NOTE, "Started"),
        TrialResult::Failed => (theme::FAILURE, "Failed"),
        TrialResult::Hung => (theme::FAILURE, "Hung"),
        TrialResult::WrongWorld => (theme::FAILURE, "Ranks ran alone"),
        TrialResult::Refused => (theme::WAITING, "Refused"),
    };
    // A control that fails is good news: it shows that the fix made the difference.
    if trial.purpose == Purpose::Control && !trial.cured {
        let text = format!("Control, {}: {}", trial.summary, result.to_lowercase());
        return page.marked(theme::NOTE, words::list([&text, &trial.note]), theme::QUIET);
    }
    let style = match trial.cured {
        true => theme::STRONG,
        false => theme::PLAIN,
    };
    page.marked(mark, format!("{result}: {}", trial.summary), style);
    let time = words::duration(trial.seconds);
    let mut details = vec![trial.note.as_str()];
    details.extend((trial.purpose == Purpose::Search).then_some("part of the search"));
    details.extend(trial.built_in.then_some("with the built-in test program"));
    details.push(&time);
    page.indented(|page| {
        page.quiet(words::list(details));
        for title in &trial.uncovered {
            page.plain(format!("Uncovered: {title}"));
        }
        if trial.cured {
            if !trial.transports.is_empty() {
                page.plain(format!("Can use {}", words::list(&trial.transports)));
            }
            finding::add_command(page, &trial.rerun);
        }
    });
}

fn add_search(page: &mut Page, search: &Search) {
    for conclusion in words::search(search) {
        page.note(theme::WARNING, conclusion);
    }
    if search.draft_rule.is_some() {
        let key = Action::DraftRule.key();
        let advice = format!("Press {key} for a draft rule that recognises this failure.");
        page.note(theme::NOTE, advice);
    }
    if let Some(layer) = &search.verbose_layer {
        page.heading(format!("From the verbose log of {layer}"));
        page.texts(&search.verbose_lines, theme::PLAIN);
    }
}
