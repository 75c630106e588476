//! Views driven by keys and read as text, without a terminal.

mod batch;
mod behaviour;
mod panes;
mod robustness;

use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::app::App;
use super::console::{Request, View};
use super::terminal::Key;
use super::theme::Theme;
use crate::case::{Change, FixTrial, NodeGroup, Resource, Trial, TrialResult};
use crate::report::Report;
use crate::session::{Phase, Progress};
use crate::triage::{Group, GroupKind, Input, Tally, Triage, Unreadable};

/// An invented failure on a cluster, with something for every pane.
const REPORT: &str = include_str!("report.json");
const FULL: Theme = Theme {
    colour: true,
    unicode: true,
};

/// A view at one size. Like the console, it draws before each key.
struct Screen<V> {
    view: V,
    area: Rect,
}

impl<V: View> Screen<V> {
    fn new(view: V) -> Self {
        Self {
            view,
            area: Rect::new(0, 0, 80, 24),
        }
    }

    fn sized(self, width: u16, height: u16) -> Self {
        Self {
            area: Rect::new(0, 0, width, height),
            ..self
        }
    }

    fn frame(&mut self) -> Buffer {
        let mut frame = Buffer::empty(self.area);
        self.view.draw(&mut frame);
        frame
    }

    fn press(&mut self, key: Key) -> Option<Request> {
        self.frame();
        self.view.press(key)
    }

    /// Types keys, with `\n` for Enter and `\x1b` for Esc. Gives what the last one asked for.
    fn keys(&mut self, keys: &str) -> Option<Request> {
        let keys = keys.chars().map(|c| match c {
            '\n' => Key::Enter,
            '\x1b' => Key::Esc,
            '\x15' => Key::Ctrl('u'),
            c => Key::Char(c),
        });
        keys.fold(None, |_, key| self.press(key))
    }

    /// The screen after typing keys.
    fn after(&mut self, keys: &str) -> String {
        self.keys(keys);
        text(&self.frame())
    }
}

fn text(frame: &Buffer) -> String {
    let rows = frame.content.chunks(frame.area.width.into());
    let rows = rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
    rows.map(|row| format!("{}\n", row.trim_end())).collect()
}

fn report() -> Report {
    with_odd_node(serde_json::from_str(REPORT).unwrap())
}

fn with_odd_node(mut report: Report) -> Report {
    let mut node = report.case.nodes[0].node.clone();
    node.limits.entry(Resource::Memlock).or_default().soft = Some(65536);
    report.case.nodes.push(NodeGroup {
        hosts: "n004".into(),
        count: 1,
        node,
    });
    report
}

fn verified() -> Report {
    let mut report = report();
    let fix = &mut report.diagnosis.findings[0].fixes[0];
    (fix.trial, fix.trial_note) = (FixTrial::Cured, Some("128 of 128 ranks started".into()));
    let failed = Trial {
        summary: "UCX_TLS=^ud".into(),
        note: "0 of 128 ranks started".into(),
        seconds: 1.5,
        ..Trial::default()
    };
    let cure = Trial {
        summary: fix.summary.clone(),
        change: fix.change.clone().unwrap(),
        result: TrialResult::Started,
        cured: true,
        note: fix.trial_note.clone().unwrap(),
        rerun: fix.rerun.clone().unwrap(),
        transports: vec!["rc_verbs/mlx5_0:1".into()],
        seconds: 2.0,
        ..Trial::default()
    };
    report.case.trials = vec![failed, cure];
    report
}

/// A job that is ours to run, and has ended.
fn ended(report: Report) -> Screen<App> {
    let mut screen = running(Phase::Probing);
    screen.view.show(Rc::new(report));
    screen
}

fn running(phase: Phase) -> Screen<App> {
    let mut app = App::for_job("srun -N4 ./solver".into(), false);
    app.begin_run(Change::default());
    app.update(match phase {
        Phase::Launching | Phase::Queued => Progress {
            phase,
            ..Progress::default()
        },
        _ => progress(phase, report()),
    });
    Screen::new(app)
}

fn progress(phase: Phase, report: Report) -> Progress {
    let case = report.case;
    Progress {
        phase,
        ranks: case.run.unwrap().ranks,
        output: case.output,
        trials: case.trials,
        ..Progress::default()
    }
}

fn triage() -> Triage {
    let input = |number: usize| Input {
        source: crate::triage::Source::File(format!("/no-such-folder/slurm-{number}.out").into()),
        name: format!("slurm-{number}.out"),
        seen: Some("2025-03-04T10:20:30Z".into()),
        hosts: "n004".into(),
        ..Input::default()
    };
    let cause = Group {
        id: "ucx-device-cannot-open".into(),
        title: "UCX cannot open mlx5_1:1".into(),
        count: 3,
        first_seen: Some("2025-03-01T08:00:00Z".into()),
        last_seen: Some("2025-03-04T10:20:30Z".into()),
        nodes: vec![Tally {
            name: "n004".into(),
            count: 3,
        }],
        shared: vec!["All 3 ran on n004.".into()],
        fix: Some("export UCX_NET_DEVICES=^mlx5_1:1".into()),
        inputs: (1..4).map(input).collect(),
        ..Group::default()
    };
    let unexplained = Group {
        id: "unexplained-1f".into(),
        kind: GroupKind::Unexplained,
        title: "fabric_attach: bad key".into(),
        count: 1,
        draft_rule: Some("title = \"fabric_attach: bad key\"\n".into()),
        inputs: vec![input(4)],
        ..Group::default()
    };
    let unreadable = vec![Unreadable {
        input: "slurm-5.out".into(),
        reason: "Permission denied".into(),
    }];
    Triage {
        total: 4,
        groups: vec![cause, unexplained],
        unreadable,
        ..Triage::default()
    }
}
