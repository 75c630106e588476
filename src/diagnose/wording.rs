//! Writes a rule that fired as a finding.

use std::collections::BTreeSet;

use minijinja::Value;

use super::backtrace::Culprit;
use super::changes::reach_settings;
use super::context::Context;
use super::matcher::{Hit, message_around};
use super::ranking::Entry;
use super::signs::Signs;
use crate::case::{Case, Category, Change, Evidence, Finding, Fix, Output, Severity, Who, ranges};
use crate::command;
use crate::container::{self, Line};
use crate::knowledge::{FixSpec, Knowledge, Texts, is_limit, is_variable_name, template, wildcard};

const MOST_EVIDENCE: usize = 8;
const MOST_SETTINGS: usize = 8;

/// Fills in one rule's templates. One that fails gives nothing, and its error is recorded.
struct Writer<'a> {
    variables: Value,
    errors: &'a mut Vec<String>,
}

pub(super) fn finding(
    entry: Entry<'_>,
    case: &Case,
    signs: &Signs<'_>,
    errors: &mut Vec<String>,
) -> Finding {
    let output = &case.output;
    let (hit, rule) = (&entry.hit, entry.hit.rule);
    let variables = hit.context.variables(&hit.values);
    let mut writer = Writer { variables, errors };
    let mut fixes: Vec<Fix> = Vec::new();
    for spec in in_order(hit, case) {
        let fix = writer
            .with_parameters(spec, hit)
            .fix(spec, hit.context, case);
        let fix = fix.filter(|fix| hit.context.known.can_use(fix, &spec.launchers));
        fixes.extend(fix.filter(|fix| !fixes.contains(fix)));
    }
    let mut paragraphs = writer.paragraphs(&rule.file.explanation);
    paragraphs.extend(settings_in_force(hit, &paragraphs));
    let mut evidence = evidence(hit, output);
    let mut cite = |at: Option<usize>| {
        let line = at.and_then(|at| quote_line(output, at));
        evidence.extend(line.filter(|line| !evidence.contains(line)));
    };
    if rule.file.explanation.contains("own_error") {
        cite(hit.context.own_error_at);
    }
    let is_news = |it: &&Culprit<'_>| !paragraphs.iter().any(|text| text.contains(&it.place));
    let is_vague = entry.is_error() && hit.is_guess();
    if let Some(culprit) = signs.culprit.as_ref().filter(|_| is_vague).filter(is_news) {
        paragraphs.push(where_it_ends(culprit));
        cite(culprit.at);
    }
    let owner = match fixes.first().map(|fix| fix.who) {
        Some(Who::Admin) => "site",
        _ => "user",
    };
    Finding {
        id: rule.id.clone(),
        severity: entry.severity(),
        category: rule.category,
        stage: rule.file.stage,
        certainty: hit.certainty(),
        title: writer
            .line(&rule.file.title)
            .unwrap_or_else(|| rule.id.clone()),
        explanation: paragraphs.join("\n\n"),
        evidence,
        fixes,
        confirm: rule
            .file
            .confirm
            .as_ref()
            .and_then(|source| writer.command(source)),
        hosts: hosts(hit, output),
        owner: rule
            .file
            .owner
            .as_ref()
            .and_then(|source| writer.line(source))
            .unwrap_or(owner.into()),
        references: rule.file.references.clone(),
        consequences: entry.consequences,
    }
}

/// A rule's fixes. Where the launcher may be at fault and a log shows which it is, its own go first.
fn in_order<'r>(hit: &Hit<'r>, case: &Case) -> Vec<&'r FixSpec> {
    let mut specs: Vec<_> = hit.rule.file.fixes.iter().collect();
    let launcher = hit.context.known.stack().launcher;
    let is_open = case.run.is_none() && hit.rule.category == Category::LauncherMismatch;
    if let Some(launcher) = launcher.filter(|_| is_open) {
        specs.sort_by_key(|spec| spec.launchers != [launcher]);
    }
    specs
}

fn where_it_ends(culprit: &Culprit<'_>) -> String {
    let stack = culprit
        .who
        .map_or("The backtrace".into(), |who| format!("The stack of {who}"));
    let owner = culprit
        .owner
        .map(|owner| format!(", which is part of {}", owner.name));
    one_line(&format!(
        "{stack} ends in {}{}.",
        culprit.place,
        owner.unwrap_or_default()
    ))
}

/// A warning for templates and conditions that failed, since a finding or a fix may be missing.
pub(super) fn broken_rules(errors: &[(String, String)], knowledge: &Knowledge) -> Option<Finding> {
    let errors: BTreeSet<_> = errors.iter().collect();
    let (id, _) = errors.first()?;
    let evidence = errors
        .iter()
        .take(MOST_EVIDENCE)
        .map(|(id, error)| Evidence {
            source: id.clone(),
            text: one_line(error),
            line_index: None,
        });
    let built_in = knowledge.rule(id).is_some_and(|rule| rule.built_in);
    Some(Finding {
        id: "rule-failed".into(),
        severity: Severity::Warning,
        category: Category::None,
        title: format!("The rule {id} could not be evaluated"),
        explanation: "A `when` or a template in it failed, so a finding or a fix may be missing \
            here. This is a fault of the rule, and says nothing about the job."
            .into(),
        evidence: evidence.collect(),
        owner: if built_in { "mpi-doctor" } else { "site" }.into(),
        ..Finding::default()
    })
}

impl Writer<'_> {
    /// A writer that also knows a fix's own variables.
    fn with_parameters(&mut self, spec: &FixSpec, hit: &Hit<'_>) -> Writer<'_> {
        let mut variables = self.variables.clone();
        if !spec.vars.is_empty() {
            let mut values = hit.values.clone();
            for (name, source) in &spec.vars {
                values.insert(name.clone(), self.text(source).unwrap_or_default());
            }
            variables = hit.context.variables(&values);
        }
        let errors = &mut *self.errors;
        Writer { variables, errors }
    }

    fn checked(&mut self, text: Result<String, String>) -> Option<String> {
        let text = text.map_err(|error| self.errors.push(error)).ok()?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn text(&mut self, source: &str) -> Option<String> {
        self.checked(template::render(source, &self.variables))
    }

    fn line(&mut self, source: &str) -> Option<String> {
        Some(one_line(&self.text(source)?))
    }

    fn command(&mut self, source: &str) -> Option<String> {
        self.checked(template::render_command(source, &self.variables))
    }

    /// Paragraphs are split first, since a block that renders as nothing leaves an empty line.
    fn paragraphs(&mut self, source: &str) -> Vec<String> {
        const BREAK: &str = "\u{1}";
        let lines = source
            .lines()
            .map(|line| if line.trim().is_empty() { BREAK } else { line });
        let marked = lines.collect::<Vec<_>>().join("\n");
        let text = self.text(&marked).unwrap_or_default();
        text.split(BREAK)
            .map(one_line)
            .filter(|text| !text.is_empty())
            .collect()
    }

    fn fix(&mut self, spec: &FixSpec, context: &Context, case: &Case) -> Option<Fix> {
        let fits = context.fits(spec.scope(), &self.variables);
        fits.map_err(|error| self.errors.push(error))
            .ok()
            .filter(|&fits| fits)?;
        let (change, command) = match self.change(spec, case) {
            Some(change) => (Some(reach_settings(change, case)?), spec.command.as_ref()),
            None => (None, Some(spec.otherwise.as_ref()?)),
        };
        let change = change.filter(|change| !change.is_empty());
        let command = command.and_then(|source| self.command(source));
        Some(Fix {
            summary: self.line(&spec.summary)?,
            command: command.or_else(|| change.as_ref().map(command::describe)),
            who: spec.who.unwrap_or_default(),
            cost: spec.cost.as_ref().and_then(|source| self.line(source)),
            change,
            ..Fix::default()
        })
    }

    /// A fix's action, unless one of its values is empty or cannot be used.
    fn change(&mut self, spec: &FixSpec, case: &Case) -> Option<Change> {
        let shared = self.sharing(spec, case)?;
        let unset = self.list(&spec.unset)?;
        let unset = unset.iter().flat_map(|names| names.split_whitespace());
        let unset = unset.map(|name| is_variable_name(name).then(|| name.into()));
        let limits = spec.limits.iter().map(|(resource, source)| {
            Some((
                *resource,
                self.text(source).filter(|value| is_limit(value))?,
            ))
        });
        let change = Change {
            limits: limits.collect::<Option<_>>()?,
            umask: match &spec.umask {
                Some(source) => Some(u32::from_str_radix(&self.text(source)?, 8).ok()? & 0o777),
                None => None,
            },
            unset: unset.collect::<Option<_>>()?,
            set: self.table(&spec.set)?,
            prepend_path: self.table(&spec.prepend_path)?,
            remove_path: self.table(&spec.remove_path)?,
            add_args: self.list(&spec.add_args)?,
            remove_args: self.list(&spec.remove_args)?,
            use_launcher: self.list(spec.use_launcher.as_slice())?.pop(),
            use_program: self.list(spec.use_program.as_slice())?.pop(),
            ..Change::default()
        };
        Some(if shared.is_empty() {
            change
        } else {
            change.then(&shared)
        })
    }

    /// What a fix does to the ranks' container, unless there is none or it would stay as it is.
    fn sharing(&mut self, spec: &FixSpec, case: &Case) -> Option<Change> {
        if spec.share.is_empty() && spec.bind.is_none() {
            return Some(Change::default());
        }
        let (line, node) = (Line::of(case.invocation.as_ref()?)?, case.rank_node()?);
        let private = &node.container.as_ref()?.private;
        let wanted = Vec::from_iter(spec.share.iter().copied().filter(|it| private.contains(it)));
        let folders = spec.bind.as_ref().and_then(|source| self.text(source));
        let folders = folders
            .iter()
            .flat_map(|it| it.split(':'))
            .map(String::from);
        let change =
            container::sharing(&line, &node.environment, &wanted, &Vec::from_iter(folders));
        Some(change).filter(|change| !change.is_empty())
    }

    fn list(&mut self, sources: &[String]) -> Option<Vec<String>> {
        sources.iter().map(|source| self.text(source)).collect()
    }

    fn table(&mut self, sources: &Texts) -> Option<Texts> {
        let entry = |(name, value): (&String, &String)| {
            Some((
                self.text(name).filter(|name| is_variable_name(name))?,
                self.text(value)?,
            ))
        };
        sources.iter().map(entry).collect()
    }
}

fn one_line(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().collect();
    words.join(" ").replace(char::is_control, "")
}

/// A paragraph on the rule's settings that are in force, unless the explanation says where each is set.
fn settings_in_force(hit: &Hit<'_>, said: &[String]) -> Option<String> {
    let settings = hit.context.settings.iter().filter(|setting| {
        let placed = |text: &String| {
            [&setting.name, &setting.value, &setting.origin()]
                .iter()
                .all(|part| text.contains(*part))
        };
        hit.rule
            .file
            .settings
            .iter()
            .any(|name| wildcard(name, &setting.name))
            && !said.iter().any(placed)
    });
    let settings = settings.map(|setting| {
        format!(
            "{}={} (set in {})",
            setting.name,
            setting.value,
            setting.origin()
        )
    });
    let mut settings: Vec<_> = settings.collect();
    let more = settings.len().saturating_sub(MOST_SETTINGS);
    settings.truncate(MOST_SETTINGS);
    settings.extend((more > 0).then(|| format!("and {more} more")));
    (!settings.is_empty()).then(|| one_line(&format!("In force: {}.", settings.join("; "))))
}

/// A line of the output as evidence.
pub(super) fn quote_line(output: &Output, at: usize) -> Option<Evidence> {
    let line = output.lines.get(at)?;
    Some(Evidence {
        source: output.place(line),
        text: one_line(&line.text),
        line_index: Some(at),
    })
}

fn evidence(hit: &Hit<'_>, output: &Output) -> Vec<Evidence> {
    // Of a long passage, the start says what failed and the end has the values.
    let ends = |lines: &Vec<usize>| match &lines[..] {
        [first, second, _, .., before, last] => vec![*first, *second, *before, *last],
        _ => lines.clone(),
    };
    let mut lines = BTreeSet::new();
    for at in hit.passages.iter().flat_map(ends) {
        if lines.len() < MOST_EVIDENCE {
            lines.insert(at);
        }
    }
    let mut evidence: Vec<_> = lines
        .into_iter()
        .filter_map(|at| quote_line(output, at))
        .collect();
    for item in hit.facts.iter().flat_map(|fact| &fact.evidence) {
        if !evidence.contains(item) && evidence.len() < 2 * MOST_EVIDENCE {
            evidence.push(item.clone());
        }
    }
    evidence
}

fn hosts(hit: &Hit<'_>, output: &Output) -> Option<String> {
    let mut lists: Vec<&String> = hit
        .facts
        .iter()
        .filter_map(|fact| fact.hosts.as_ref())
        .collect();
    if hit.facts.is_empty() {
        let firsts = hit.passages.iter().filter_map(|lines| lines.first());
        let named = |&at: &usize| {
            message_around(&output.lines, at)
                .find_map(|line| line.hosts.as_ref().or(line.host.as_ref()))
        };
        lists.extend(firsts.filter_map(named));
    }
    lists.dedup();
    match lists[..] {
        [] => None,
        [only] => Some(only.clone()),
        _ => Some(ranges::fold_hosts(
            lists.iter().flat_map(|list| ranges::expand_hosts(list)),
        )),
    }
}
