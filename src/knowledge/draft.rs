//! Writes a first rule for a failure that no rule knows, for support staff to finish.

use std::fmt::Write;
use std::sync::LazyLock;

use itertools::Itertools;
use toml::Value;

use super::{Knowledge, Pattern, RuleSeverity};
use crate::case::{Certainty, Change, Stage};
use crate::log::{self, Watchlist};

const MOST_LINES: usize = 2;
const MOST_WORDS: usize = 24;
const FEWEST_LETTERS: usize = 8;
const NO_MESSAGE: &str = "Replace this with a message that only this failure prints";

/// A rule file that recognises the first usable ones of `lines`, with `fix` as its fix.
pub(crate) fn draft_rule(lines: &[String], fix: Option<&Change>) -> String {
    draft_rule_for(Stage::Init, lines, fix)
}

/// As [`draft_rule`], for a failure at any stage.
pub(crate) fn draft_rule_for(stage: Stage, lines: &[String], fix: Option<&Change>) -> String {
    let usable = lines.iter().filter_map(|line| Message::new(line));
    let mut messages: Vec<_> = usable.take(MOST_LINES).collect();
    messages.dedup_by(|a, b| a.pattern == b.pattern);
    if messages.is_empty() {
        messages.extend(Message::new(NO_MESSAGE));
    }
    let title = messages.first().map_or("", |first| first.title.as_str());
    let sample = messages.iter().map(|one| &one.line).join("\n");
    let patterns: Vec<_> = messages.iter().map(|one| one.pattern.as_str()).collect();

    let mut rule = String::from(
        "# A draft. Name the cause in the title, explain it, and set the category.\n\
         # Save it as ID.toml, and check its folder with `mpi-doctor rules test DIR`.\n",
    );
    let category = match stage {
        Stage::Later => "application",
        _ => "usage",
    };
    let explanation =
        "This message has been seen in failed jobs here. Its cause is not yet written down.";
    let keys = [
        ("category", category),
        ("severity", "error"),
        ("stage", stage.name()),
        ("certainty", "likely"),
        ("owner", "site"),
        ("title", &format!("The job failed with: {title}")),
        ("explanation", explanation),
        ("confirm", "mpi-doctor check"),
    ];
    for (key, value) in keys {
        add(&mut rule, key, as_templates(value.into()));
    }
    let others = competing_rules(&sample);
    if !others.is_empty() {
        rule += "# These match too. Keep them here only if this rule is the more exact.\n";
        add(&mut rule, "supersedes", others);
    }
    rule += "\n[[match]]\n";
    add(&mut rule, "log", patterns);
    if let Some(fix) = fix.filter(|fix| !fix.is_empty()) {
        add_fix(&mut rule, fix);
    }
    rule += "\n[[sample]]\n";
    add(&mut rule, "log", sample);
    rule + "\n[[sample]]\nlog = \"42\"\nmatches = false\n"
}

/// The words of a message, with `None` for each that varies between jobs. Those that vary at its
/// start and its end, such as a prefix with the host, are dropped.
pub(crate) fn steady_words(line: &str) -> Vec<Option<&str>> {
    let mut text = line.trim_start();
    while let Some((_, rest)) = text.strip_prefix('[').and_then(|text| text.split_once(']')) {
        text = rest.trim_start_matches([']', ',', ' ']);
    }
    let words = text.split_whitespace();
    let words = words.map(|word| is_steady(word).then_some(word));
    let words =
        words.skip_while(|word| !word.is_some_and(|word| word.contains(char::is_alphabetic)));
    let mut words: Vec<_> = words.take(MOST_WORDS).collect();
    while words.last() == Some(&None) {
        words.pop();
    }
    words
}

fn is_steady(word: &str) -> bool {
    let varies = |c: char| c.is_ascii_digit() || !c.is_ascii_graphic() || "/@".contains(c);
    word.len() <= 60 && !word.contains(varies)
}

/// One line of output, and what recognises it.
struct Message {
    line: String,
    pattern: String,
    title: String,
}

impl Message {
    fn new(line: &str) -> Option<Self> {
        let plain = |c: char| match c {
            _ if c.is_ascii_graphic() => c,
            _ if c.is_whitespace() => ' ',
            _ => '?',
        };
        let output = log::read_text("draft", line, Watchlist::default());
        let line = &output.lines.first()?.text;
        let words = steady_words(line);
        let steady: String = words.iter().flatten().copied().collect();
        if steady.matches(char::is_alphabetic).count() < FEWEST_LETTERS {
            return None;
        }
        let pattern = words
            .iter()
            .map(|word| word.map_or(r"\S+".into(), escape))
            .join(" ");
        Pattern::parse(&pattern).ok()?;
        let mut title = words.iter().map(|word| word.unwrap_or("...")).dedup();
        Some(Self {
            line: line.chars().map(plain).collect(),
            pattern,
            title: title.join(" "),
        })
    }
}

/// A hyphen needs no escape outside a class, and options are easier to read without.
fn escape(word: &str) -> String {
    regex::escape(word).replace(r"\-", "-")
}

/// The built-in rules that could be ranked before the draft on its own sample.
fn competing_rules(sample: &str) -> Vec<&'static str> {
    static BUILT_IN: LazyLock<Knowledge> = LazyLock::new(Knowledge::built_in);
    let tidy = |line: &str| line.split_whitespace().join(" ");
    let text = sample.lines().map(tidy).join("\n");
    let candidates = BUILT_IN.index.candidates([text.as_str()].into_iter());
    let occurs = |source: &String| {
        let regex = candidates.get(source).and_then(|it| it.regex().ok());
        regex.is_some_and(|regex| regex.is_match(text.as_bytes()))
    };
    let rules = BUILT_IN.rules.iter().filter(|rule| {
        let file = &rule.file;
        let mut conditions = file
            .matches
            .iter()
            .filter(|condition| condition.fact.is_none() && condition.shows.is_none());
        file.severity <= RuleSeverity::Suspect
            && file.certainty != Certainty::Guess
            && conditions.any(|condition| condition.log.iter().all(occurs))
    });
    rules.map(|rule| rule.id.as_str()).collect()
}

fn add_fix(rule: &mut String, fix: &Change) {
    *rule += "\n[[fix]]\nsummary = \"Make the change that cured a trial run\"\n";
    // A change has the same keys as a fix's actions.
    for (key, value) in toml::Table::try_from(fix).unwrap_or_default() {
        if !["[]", "{}"].contains(&value.to_string().as_str()) {
            add(rule, &key, as_templates(value));
        }
    }
}

fn add(rule: &mut String, key: &str, value: impl Into<Value>) {
    let _ = writeln!(rule, "{key} = {}", value.into());
}

/// Turns each text into a template that gives that text itself.
fn as_templates(value: Value) -> Value {
    match value {
        Value::String(text) => text.replace('{', "{{ '{' }}").into(),
        Value::Array(list) => Value::Array(list.into_iter().map(as_templates).collect()),
        Value::Table(table) => {
            let pairs = table.into_iter().map(|(key, it)| (key, as_templates(it)));
            Value::Table(pairs.collect())
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::case::{Case, Resource};
    use crate::diagnose::{check_rule, diagnose};
    use crate::knowledge::Sources;

    /// The rules in force with these drafts, each of which must pass its own test.
    fn install(drafts: &[String]) -> Knowledge {
        let folder = tempfile::tempdir().unwrap();
        for (at, draft) in drafts.iter().enumerate() {
            std::fs::write(folder.path().join(format!("draft-{at}.toml")), draft).unwrap();
        }
        let folders = vec![folder.path().into()];
        let knowledge = Knowledge::load(&Sources {
            folders,
            without_built_in: false,
        });
        let mut problems = knowledge.problems.iter();
        assert_eq!(problems.find(|problem| problem.contains("draft-")), None);
        for (at, draft) in drafts.iter().enumerate() {
            let rule = knowledge.rule(&format!("draft-{at}")).unwrap();
            assert_eq!(check_rule(rule, &knowledge), [""; 0], "{draft}");
        }
        knowledge
    }

    #[test]
    fn a_draft_knows_the_same_failure_elsewhere_and_offers_its_fix() {
        let fix = Change {
            set: [("FROB".into(), "{{ x }} '\"".into())].into(),
            unset: vec!["WIDGET".into()],
            add_args: vec!["--bind-to".into(), "none".into()],
            limits: [(Resource::Nofile, "hard".into())].into(),
            ..Change::default()
        };
        let line = "[n7:4411] frob.c:88 widget (0x7f3a) refused /dev/frob0 after 3 tries {{ é }}";
        let knowledge = install(&[draft_rule(&[line.into()], Some(&fix))]);
        let log = "[gpu12:9] frob.c:91 widget (0x11) refused /dev/frob3 after 10 tries {{ ü }}";
        let output = log::read_text("log", log, knowledge.watchlist());
        let case = Case {
            output,
            ..Case::default()
        };
        let diagnosis = diagnose(&case, &knowledge);
        let cause = diagnosis.root_cause().unwrap();
        assert_eq!(cause.id, "draft-0");
        assert_eq!(cause.fixes[0].change.as_ref(), Some(&fix));
    }

    #[test]
    fn a_known_message_or_none_still_gives_a_sound_rule() {
        let known = "./app: error while loading shared libraries: libmpi.so.40: cannot open shared object file: No such file or directory";
        install(&[draft_rule(&[known.into()], None), draft_rule(&[], None)]);
    }

    const NOISE: &str = r#"(\[|\]|\{\{|\{%|\{#|'''|"|\\| |\x1b|é|7|\.\*|\(\?|> |#){6}"#;

    /// Loading the rules is the cost, so each case installs many drafts.
    #[test]
    fn any_line_gives_a_sound_rule() {
        crate::property::check(2, proptest::collection::vec((NOISE, NOISE), 13), |noise| {
            let drafts = ('a'..).zip(noise).map(|(letter, (one, other))| {
                let line = format!("{letter}zzfrobnicate{letter} {one} broke {other}");
                draft_rule(&[line], None)
            });
            install(&drafts.collect_vec());
        });
    }
}
