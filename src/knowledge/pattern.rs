//! A rule's pattern: a regular expression in which spaces and gaps know about lines.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::ast::{self, Ast, ClassSetItem as Item, RepetitionKind, RepetitionRange};

use super::prefilter::{Ngrams, longest_literals};

/// In the text that patterns search, this ends a line when the next has a prefix of its own.
/// Every other line ends in `\n`.
pub(crate) const MESSAGE_BREAK: char = '\r';
const LONGEST_GAP: usize = 400;
/// Fixed characters that every match must have, so that most patterns need never be compiled.
const LEAST_FIXED: usize = 4;

/// Texts of which a match must contain one.
type Choice = Vec<String>;

/// A pattern, parsed and compiled only as far as a text calls for.
#[derive(Debug)]
pub(crate) struct Pattern {
    source: String,
    /// A match contains one of these. They are found without parsing.
    literals: Choice,
    parsed: OnceLock<Result<Parsed, String>>,
    regex: OnceLock<Result<Regex, String>>,
}

#[derive(Debug)]
struct Parsed {
    expression: String,
    /// Fixed phrases: a match contains one of each choice.
    phrases: Vec<Choice>,
}

impl Pattern {
    /// A pattern that is taken to be sound. If it is not, it never matches.
    pub(super) fn unchecked(source: &str) -> Self {
        Self {
            source: source.into(),
            literals: longest_literals(source),
            parsed: OnceLock::new(),
            regex: OnceLock::new(),
        }
    }

    pub(crate) fn parse(source: &str) -> Result<Self, String> {
        let pattern = Self::unchecked(source);
        pattern.parsed()?;
        Ok(pattern)
    }

    fn parsed(&self) -> Result<&Parsed, &str> {
        let parsed = self.parsed.get_or_init(|| parse(&self.source));
        parsed.as_ref().map_err(String::as_str)
    }

    pub(crate) fn regex(&self) -> Result<&Regex, &str> {
        let expression = &self.parsed()?.expression;
        let build = |unicode| {
            let mut builder = RegexBuilder::new(expression);
            builder.unicode(unicode).multi_line(true).crlf(true).build()
        };
        // ASCII classes compile many times faster, and nearly every pattern needs no more.
        let regex = self.regex.get_or_init(|| {
            build(false).or_else(|_| build(true)).map_err(|error| {
                let text = error.to_string();
                text.lines().last().unwrap_or_default().into()
            })
        });
        regex.as_ref().map_err(String::as_str)
    }

    /// False only if the pattern is not in the text.
    pub(super) fn may_occur(&self, ngrams: &Ngrams) -> bool {
        let passes = |choice: &Choice| choice.iter().any(|phrase| ngrams.may_hold(phrase));
        let all_pass = |parsed: &Parsed| parsed.phrases.iter().all(passes);
        passes(&self.literals) && self.parsed().is_ok_and(all_pass)
    }

    /// How much fixed text is known without parsing.
    pub(super) fn literal_length(&self) -> usize {
        shortest(&self.literals)
    }

    /// Texts of which a match contains one. The pattern is parsed only if its literals are too short.
    pub(super) fn required_phrases(&self) -> &Choice {
        if self.literal_length() >= LEAST_FIXED {
            return &self.literals;
        }
        self.best_choice().unwrap_or(&self.literals)
    }

    fn best_choice(&self) -> Option<&Choice> {
        let phrases = &self.parsed().ok()?.phrases;
        phrases.iter().max_by_key(|choice| shortest(choice))
    }

    /// Text by which the log reader knows a line to keep: each phrase, and its longest word in case
    /// the phrase is wrapped.
    pub(super) fn fragments(&self) -> impl Iterator<Item = &str> {
        let phrases = self.best_choice().into_iter().flatten();
        let both = phrases.flat_map(|phrase| [phrase.trim(), longest_word(phrase)]);
        both.filter(|fragment| fragment.len() >= LEAST_FIXED)
    }
}

fn parse(source: &str) -> Result<Parsed, String> {
    let ast = ast::parse::Parser::new().parse(source).map_err(|error| {
        let column = error.span().start.column;
        format!("{} at character {column} of the pattern", error.kind())
    })?;
    let phrases = phrases(&ast);
    if phrases.iter().map(shortest).sum::<usize>() < LEAST_FIXED {
        let lack = "the pattern needs a fixed word of four characters or more in every alternative";
        return Err(lack.into());
    }
    let Ok(edits) = ast::visit(&ast, Edits::default());
    let mut expression = source.to_owned();
    for (range, text) in edits.iter().rev() {
        expression.replace_range(range.clone(), text);
    }
    Ok(Parsed {
        expression,
        phrases,
    })
}

fn shortest(choice: &Choice) -> usize {
    choice.iter().map(|it| it.trim().len()).min().unwrap_or(0)
}

fn longest_word(phrase: &str) -> &str {
    let words = phrase.split_whitespace();
    words.max_by_key(|word| word.len()).unwrap_or_default()
}

fn phrases(ast: &Ast) -> Vec<Choice> {
    match ast {
        Ast::Group(group) => phrases(&group.ast),
        Ast::Repetition(repetition) => match repetition.op.kind {
            RepetitionKind::OneOrMore
            | RepetitionKind::Range(
                RepetitionRange::Exactly(1..)
                | RepetitionRange::AtLeast(1..)
                | RepetitionRange::Bounded(1.., _),
            ) => phrases(&repetition.ast),
            _ => Vec::new(),
        },
        Ast::Alternation(alternation) => {
            let best = |branch| phrases(branch).into_iter().max_by_key(shortest);
            let branches: Option<Vec<Choice>> = alternation.asts.iter().map(best).collect();
            branches.map(|all| all.concat()).into_iter().collect()
        }
        Ast::Concat(concat) => {
            let runs = concat.asts.split(|part| letter(part).is_none());
            let runs = runs.filter(|run| !run.is_empty());
            let runs = runs.map(|run| vec![run.iter().filter_map(letter).collect()]);
            runs.chain(concat.asts.iter().flat_map(phrases)).collect()
        }
        _ => Vec::new(),
    }
}

/// The character that a part stands for, in either case, as the search for words ignores case.
fn letter(part: &Ast) -> Option<char> {
    match part {
        Ast::Literal(literal) => Some(literal.c).filter(char::is_ascii),
        Ast::ClassBracketed(class) if !class.negated => {
            let ast::ClassSet::Item(Item::Union(union)) = &class.kind else {
                return None;
            };
            let [Item::Literal(one), Item::Literal(other)] = &union.items[..] else {
                return None;
            };
            Some(one.c).filter(|c| c.is_ascii() && c.eq_ignore_ascii_case(&other.c))
        }
        _ => None,
    }
}

/// Replacements in a pattern's source, in order.
#[derive(Default)]
struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    fn replace(&mut self, span: &ast::Span, text: impl Into<String>) {
        self.0
            .push((span.start.offset..span.end.offset, text.into()));
    }
}

impl ast::Visitor for Edits {
    type Output = Vec<(Range<usize>, String)>;
    type Err = Infallible;

    fn finish(self) -> Result<Self::Output, Infallible> {
        Ok(self.0)
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), Infallible> {
        match ast {
            Ast::Literal(literal) if literal.c == ' ' => self.replace(&literal.span, r"[\x20\n\r]"),
            Ast::Literal(literal) if literal.c == '\n' => self.replace(&literal.span, r"[\n\r]"),
            Ast::Repetition(gap) if matches!(*gap.ast, Ast::Dot(_)) => {
                let least = match gap.op.kind {
                    RepetitionKind::ZeroOrMore => 0,
                    RepetitionKind::OneOrMore => 1,
                    _ => return Ok(()),
                };
                self.replace(&gap.span, format!(r"[^\r]{{{least},{LONGEST_GAP}}}?"));
            }
            Ast::ClassBracketed(class) if class.negated && has_space(&class.kind) => {
                self.replace(&ast::Span::splat(class.span.start), "[");
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_post(&mut self, ast: &Ast) -> Result<(), Infallible> {
        // `[^ ]+` is meant as a word, so it stops at the end of a line too.
        if let Ast::ClassBracketed(class) = ast
            && class.negated
            && has_space(&class.kind)
        {
            self.replace(&ast::Span::splat(class.span.end), r"&&[^\n\r]]");
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &Item) -> Result<(), Infallible> {
        if let Item::Literal(literal) = item
            && literal.c == '\n'
        {
            self.replace(&literal.span, r"\n\r");
        }
        Ok(())
    }
}

fn has_space(set: &ast::ClassSet) -> bool {
    let is_space = |item: &_| matches!(item, Item::Literal(literal) if literal.c == ' ');
    match set {
        ast::ClassSet::Item(Item::Union(union)) => union.items.iter().any(is_space),
        ast::ClassSet::Item(item) => is_space(item),
        ast::ClassSet::BinaryOp(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(pattern: &str, text: &str) -> Option<String> {
        let pattern = Pattern::parse(pattern).unwrap();
        let found = pattern.regex().unwrap().find(text.as_bytes())?;
        let found = String::from_utf8_lossy(found.as_bytes());
        assert!(pattern.may_occur(&Ngrams::new(&[text])));
        Some(found.into())
    }

    #[test]
    fn a_space_matches_any_line_break() {
        assert!(found("enough slots left", "enough\nslots\rleft").is_some());
        assert!(found(r"enough\nslots", "enough\rslots").is_some());
    }

    #[test]
    fn gaps_are_short_and_stay_in_their_message() {
        assert_eq!(found("open.*!", "open\na! b!").unwrap(), "open\na!");
        assert_eq!(found("open.*!", "open\ra!"), None);
        assert_eq!(found("open.+!", "open!"), None);
        assert!(found("open.*!", &format!("open{}!", "x".repeat(400))).is_some());
        assert_eq!(found("open.*!", &format!("open{}!", "x".repeat(401))), None);
        assert_eq!(found(r"open\.*[.*]", "open..*").unwrap(), "open..*");
    }

    #[test]
    fn negated_classes_stop_at_the_end_of_a_line() {
        assert_eq!(found(r"host [^\n]+", "host a b\rc").unwrap(), "host a b");
        assert_eq!(found(r"host [^ ,-]+", "host a\nb").unwrap(), "host a");
        assert_eq!(found(r"^host \S+$", "x\rhost a\rb").unwrap(), "host a");
    }

    #[test]
    fn every_alternative_needs_a_word() {
        assert!(found("(?:alpha|beta x)s? (?:gamma)?", "beta x ").is_some());
        assert!(found("[é]tage", "étage").is_some());
        let refusal = |source| Pattern::parse(source).unwrap_err();
        for vague in [r"alpha|\d+", "(?:alpha)?x", ".*", "", "abc"] {
            assert!(refusal(vague).contains("fixed word"));
        }
        assert!(refusal("alpha (").contains("character 7"));
    }
}
