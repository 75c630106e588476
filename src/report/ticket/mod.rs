//! What a ticket says, apart from how a format shows it.

mod container;
mod job;
mod machine;
mod output;
pub(crate) mod script;
mod software;
mod verdict;
pub(crate) mod words;

pub(crate) use machine::amount;

use super::Report;
use super::escape::{clip, terminal_safe};
// The TUI shows these too.
pub(crate) use container::container;
pub(crate) use job::job;
pub(crate) use machine::{
    changes, differences, gaps, launch_node, network, port, rdma_is_known, shown_node, system,
};
pub(crate) use software::{package, setting_row, software};

/// A ticket whose every string is one line, free of control characters.
pub(super) struct Ticket {
    /// The verdict, then the other findings.
    pub(super) diagnostics: Vec<Diagnostic>,
    pub(super) sections: Vec<Section>,
    pub(super) footer: String,
}

/// One finding, or the verdict where no finding gives it.
pub(super) struct Diagnostic {
    /// A severity, `ok` or `unknown`.
    pub(super) level: &'static str,
    pub(super) title: String,
    pub(super) id: Option<String>,
    pub(super) rows: Rows,
    /// How many of the rows make the short form.
    pub(super) brief: usize,
}

/// One topic, under a heading.
pub(crate) struct Section {
    pub(crate) title: String,
    pub(crate) blocks: Vec<Block>,
}

/// One part of a section.
pub(crate) enum Block {
    Rows(Rows),
    Table(&'static [&'static str], Vec<Vec<String>>),
    /// Lines whose layout matters. Whoever makes them keeps them few.
    Listing(Vec<String>),
    Note(String),
}

/// Values with their labels. An empty label continues the row above.
#[derive(Default)]
pub(crate) struct Rows(pub(crate) Vec<Row>);

/// A value with its label.
pub(crate) struct Row {
    pub(crate) label: &'static str,
    pub(super) kind: Kind,
    pub(crate) text: String,
}

/// How a value may be treated.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Sentences, which may be wrapped.
    Prose,
    /// A message or a path: never wrapped, but it may be cut.
    Quote,
    /// To be pasted: whole on one line, or not at all.
    Command,
}

/// How much a ticket may hold.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// In one list.
    items: usize,
    /// In one value.
    bytes: usize,
}

impl Budget {
    /// From the most to the least. The last keeps any ticket within every format's limit.
    pub(super) const STEPS: [Self; 6] = [
        Self::new(200, 2000),
        Self::new(120, 800),
        Self::new(60, 500),
        Self::new(30, 300),
        Self::new(12, 200),
        Self::new(3, 80),
    ];

    const fn new(items: usize, bytes: usize) -> Self {
        Self { items, bytes }
    }

    fn fit(self, text: &mut String) {
        *text = clip(&terminal_safe(text), self.bytes).into_owned();
    }
}

impl Ticket {
    pub(super) fn new(report: &Report, budget: Budget) -> Self {
        let case = &report.case;
        let (mut diagnostics, more_findings) =
            verdict::diagnostics(report, budget.items.div_ceil(8));
        let mut sections = vec![
            more_findings,
            job::job(report),
            script::script(report, budget.items),
            job::ranks(case),
            job::trials(report),
            machine::differences(case),
            machine::gaps(case),
            container::container(case),
            software::software(report),
            software::settings(case),
            machine::devices(case),
            machine::system(case),
            machine::launch_node(case),
            output::output(report, budget.items),
        ];
        for diagnostic in &mut diagnostics {
            budget.fit(&mut diagnostic.title);
            diagnostic.id.iter_mut().for_each(|id| budget.fit(id));
            diagnostic.rows.fit(budget, budget.items.max(16));
        }
        sections.iter_mut().for_each(|section| section.fit(budget));
        sections.retain(|section| !section.blocks.is_empty());
        let mut footer = words::footer(report);
        Budget::STEPS[3].fit(&mut footer);
        Self {
            diagnostics,
            sections,
            footer,
        }
    }
}

impl Section {
    fn new(title: impl Into<String>, blocks: Vec<Block>) -> Self {
        let title = title.into();
        Self { title, blocks }
    }

    fn of_rows(title: impl Into<String>, rows: Rows) -> Self {
        Self::new(title, vec![Block::Rows(rows)])
    }

    fn fit(&mut self, budget: Budget) {
        budget.fit(&mut self.title);
        for mut block in std::mem::take(&mut self.blocks) {
            let mut cut = 0;
            let empty = match &mut block {
                Block::Rows(rows) => {
                    rows.fit(budget, budget.items.max(8));
                    rows.0.is_empty()
                }
                Block::Table(_, rows) => {
                    cut = rows.len().saturating_sub(budget.items);
                    rows.truncate(budget.items);
                    rows.iter_mut().flatten().for_each(|cell| budget.fit(cell));
                    rows.is_empty()
                }
                Block::Listing(lines) => {
                    lines.iter_mut().for_each(|line| budget.fit(line));
                    lines.is_empty()
                }
                Block::Note(text) => {
                    budget.fit(text);
                    text.is_empty()
                }
            };
            self.blocks.extend((!empty).then_some(block));
            self.blocks
                .extend((cut > 0).then(|| Block::Note(words::left_out(cut, "row"))));
        }
    }
}

impl Rows {
    /// Adds values under one label, skipping empty ones.
    fn add<S: Into<String>>(
        &mut self,
        mut label: &'static str,
        kind: Kind,
        values: impl IntoIterator<Item = S>,
    ) {
        for text in values.into_iter().map(Into::into) {
            if !text.trim().is_empty() {
                let label = std::mem::take(&mut label);
                self.0.push(Row { label, kind, text });
            }
        }
    }

    fn prose<S: Into<String>>(&mut self, label: &'static str, all: impl IntoIterator<Item = S>) {
        self.add(label, Kind::Prose, all);
    }

    /// Adds one row of prose, unless it is empty.
    fn say(&mut self, label: &'static str, text: impl Into<String>) {
        self.prose(label, [text]);
    }

    /// Adds one row, with commas between the values.
    fn list<S: AsRef<str>>(&mut self, label: &'static str, all: impl IntoIterator<Item = S>) {
        self.prose(label, [words::list(all)]);
    }

    fn quote<S: Into<String>>(&mut self, label: &'static str, all: impl IntoIterator<Item = S>) {
        self.add(label, Kind::Quote, all);
    }

    fn command<S: Into<String>>(&mut self, label: &'static str, all: impl IntoIterator<Item = S>) {
        self.add(label, Kind::Command, all);
    }

    fn fit(&mut self, budget: Budget, most: usize) {
        let cut = self.0.len().saturating_sub(most);
        self.0.truncate(most);
        for row in &mut self.0 {
            if row.kind != Kind::Command {
                budget.fit(&mut row.text);
                continue;
            }
            row.text = terminal_safe(&row.text).into_owned();
            // Part of a command may do something else than the whole.
            if row.text.len() > budget.bytes * 4 {
                row.text = "Left out: too long. The JSON report has it.".into();
                row.kind = Kind::Prose;
            }
        }
        self.prose("", (cut > 0).then(|| words::left_out(cut, "row")));
    }
}
