//! Finds secrets by their names and shapes, and masks them wherever they occur again.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::bytes::Regex;

use super::assignments::{assigned_values, ends_in_setter, last};
use super::secret_names::is_secret_name;
use super::shapes::shaped_values;
use super::{around, splice};
use crate::case::{Environment, Texts};
use crate::log::{LONGEST_LINE, fixed_regex};
use crate::report::MASK;

/// A shorter value is masked only beside its name, since elsewhere it may be anything.
const SHORTEST: usize = 4;

/// A longer value is learnt in pieces, which bounds the time that a search for it takes.
const LONGEST: usize = 256;
const MOST_VALUES: usize = 10_000;

static KEY_START: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"));

/// The values that are known to be secret.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    values: BTreeSet<String>,
}

impl Secrets {
    /// The secrets of this process's environment, which a job inherits.
    pub(crate) fn of_process() -> Self {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value)));
        let mut secrets = Self::default();
        secrets.learn(&mut variables.collect::<Environment>());
        secrets
    }

    /// Notes the secrets in a record, and leaves it as it is.
    pub(crate) fn learn(&mut self, record: &mut impl Texts) {
        let mut finder = Finder::default();
        record.visit("", &mut |field, text| {
            for secret in finder.find(field, text) {
                self.remember(text.get(secret).unwrap_or_default());
            }
        });
    }

    /// Notes the secrets in those of some words that name a small text file, such as a script.
    pub(crate) fn learn_files(&mut self, words: &[String]) {
        let is_small = |file: std::fs::Metadata| file.is_file() && file.len() < 256 << 10;
        for word in words.iter().take(16) {
            if std::fs::metadata(word).is_ok_and(is_small)
                && let Ok(text) = std::fs::read_to_string(word)
            {
                self.learn(&mut Vec::from_iter(text.lines().map(String::from)));
            }
        }
    }

    fn remember(&mut self, secret: &str) {
        // Output is kept line by line.
        for line in secret.lines().map(str::trim) {
            let characters: Vec<char> = line.chars().collect();
            let pieces = characters.len().div_ceil(LONGEST).max(1);
            for piece in characters.chunks(characters.len().div_ceil(pieces).max(1)) {
                let piece = String::from_iter(piece);
                if self.values.len() < MOST_VALUES && is_distinctive(&piece) {
                    self.values.extend(spellings(&piece));
                }
            }
        }
    }

    /// One text with its secrets masked.
    pub(crate) fn masked(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.mask(&mut text);
        text
    }

    /// Masks what looks secret in a record, and every value that has been learnt.
    pub(crate) fn mask(&self, record: &mut impl Texts) {
        let mut searcher = AhoCorasick::builder();
        searcher.match_kind(MatchKind::LeftmostLongest);
        let known = (!self.values.is_empty()).then(|| searcher.build(&self.values).ok());
        let mut finder = Finder::default();
        record.visit("", &mut |field, text| {
            let mut secrets = finder.find(field, text);
            if let Some(Some(known)) = &known {
                let echoes = known.find_iter(text.as_str()).map(|echo| echo.range());
                secrets.extend(echoes.filter(|echo| stands_alone(text, echo)));
            }
            if field == "Script.text" {
                secrets = secrets
                    .into_iter()
                    .flat_map(|it| by_line(text, it))
                    .collect();
            }
            splice(text, secrets.into_iter().map(|it| (it, MASK)).collect());
        });
    }
}

/// The part of a secret on each of its lines. Masked one by one, the lines keep their numbers.
fn by_line(text: &str, secret: Range<usize>) -> Vec<Range<usize>> {
    let mut start = secret.start;
    let parts = text
        .get(secret)
        .unwrap_or_default()
        .split('\n')
        .map(|part| {
            let range = start..start + part.len();
            start = range.end + 1;
            range
        });
    parts.filter(|part| !part.is_empty()).collect()
}

/// A value as it is, and as a shell line, JSON and a URL write it.
fn spellings(value: &str) -> [String; 5] {
    let escaped = |special: &str| -> String {
        let escape = |c| special.contains(c).then_some('\\').into_iter().chain([c]);
        value.chars().flat_map(escape).collect()
    };
    let in_url = value.bytes().map(|byte| match byte {
        b'-' | b'.' | b'_' | b'~' => char::from(byte).into(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    });
    [
        value.into(),
        value.replace('\'', r"'\''"),
        escaped("\"\\"),
        escaped("\"\\$`"),
        in_url.collect(),
    ]
}

/// Whether a value is unlikely to occur by chance.
fn is_distinctive(value: &str) -> bool {
    let is_small_number = value.len() < 6 && value.bytes().all(|byte| byte.is_ascii_digit());
    value.len() >= SHORTEST
        && !is_small_number
        && !value.starts_with("-----")
        && !super::names::is_common_word(value)
}

/// A short secret inside a longer word is a coincidence.
fn stands_alone(text: &str, echo: &Range<usize>) -> bool {
    let (before, after) = around(text, echo);
    echo.len() >= 8
        || !(before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric))
}

/// Finds secrets in texts that come one after the other.
#[derive(Default)]
struct Finder {
    /// The last text was a secret's name, such as `--password`.
    named: bool,
    /// The last text was an option that takes a name and a value, such as `-genv`.
    after_env: bool,
    /// A private key has begun, and not ended.
    in_key: bool,
    /// The end of the last line of output, where the name of this line's value may be.
    line_end: String,
    /// The last line was only a piece of a longer one.
    line_was_cut: bool,
}

impl Finder {
    fn find(&mut self, field: &str, text: &str) -> Vec<Range<usize>> {
        let is_word = is_argument(field);
        let after_env = self.after_env;
        self.after_env = is_word && text.starts_with('-') && ends_in_setter(&format!("{text} "));
        let is_name = after_env
            || matches!(field, "key" | "Setting.name")
            || is_word && text.starts_with('-') && !text.contains(['=', ' ']);
        let named = self.named;
        self.named = is_name && !text.contains('=') && is_secret_name(text);
        let mut found = Vec::new();
        if named && !(is_name && text.starts_with("--")) && field != "key" {
            found.push(0..text.len());
        }
        // One word holds its value to its end, with any spaces and quotes.
        if let Some((name, _)) = text.split_once('=').filter(|_| is_word)
            && !name.contains(' ')
            && is_secret_name(name)
        {
            found.push(name.len() + 1..text.len());
        }
        found.extend(assigned_values(text));
        found.extend(shaped_values(text));
        if field == "Line.text" {
            found.extend(self.continued(text));
        }
        found.extend(self.private_key(field, text));
        found.retain(|secret| text.get(secret.clone()).is_some_and(could_be_secret));
        found
    }

    /// The value that starts a line, if its name ended the line before.
    fn continued(&mut self, line: &str) -> Option<Range<usize>> {
        let was_cut = std::mem::replace(&mut self.line_was_cut, line.len() > LONGEST_LINE - 200);
        let earlier = std::mem::replace(&mut self.line_end, last(line, 200).into());
        let (earlier, own) = match was_cut {
            true => (earlier.as_str(), line),
            false => (without_continuation(&earlier), line.trim()),
        };
        let is_joined = was_cut || earlier.ends_with('>');
        let space = if is_joined { "" } else { " " };
        let (joined, offset) = ([earlier, space, own].concat(), earlier.len() + space.len());
        let mut values = assigned_values(&joined).into_iter();
        let value = values.find(|value| value.end > offset)?;
        let (start, end) = (value.start.saturating_sub(offset), value.end - offset);
        let (found, after) = (own.get(start..end)?, own.get(end..)?);
        // A prompt such as `Password:` may be followed by any message.
        let fills_line = value.start >= offset
            && !found.contains(' ')
            && !found.ends_with(':')
            && !after.contains(' ')
            && is_distinctive(found);
        let indent = line.find(own)?;
        (was_cut || fills_line).then_some(indent + start..indent + end)
    }

    fn private_key(&mut self, field: &str, text: &str) -> Option<Range<usize>> {
        if text.contains("-----BEGIN ")
            && let Some(start) = KEY_START.find(text.as_bytes())
        {
            let end = text.rfind("-----END").filter(|end| *end >= start.end());
            self.in_key |= end.is_none() && field == "Line.text";
            return Some(start.end()..end.unwrap_or(text.len()));
        }
        if !self.in_key || field != "Line.text" {
            return None;
        }
        self.in_key = !text.contains("-----END");
        // Other ranks' messages may come between the lines of the key.
        let last = text.rsplit(' ').next().unwrap_or_default();
        let is_base64 = last
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        (is_base64 && (last.len() >= 32 || last == text.trim()))
            .then(|| text.len() - last.len()..text.len())
    }
}

/// A line without the mark by which YAML or a shell says that it goes on.
fn without_continuation(line: &str) -> &str {
    let line = line.trim_end();
    let mut marks = [" |", " |-", " >", " >-", " \\"].into_iter();
    marks
        .find_map(|mark| line.strip_suffix(mark))
        .unwrap_or(line)
}

/// Whether a field holds one word of a command line.
fn is_argument(field: &str) -> bool {
    let words = [
        "Case.command",
        "Invocation.prefix",
        "Invocation.program",
        "ProgramFile.arguments",
        "Change.add_args",
        "ContainerChange.add_args",
    ];
    words.contains(&field) || field.starts_with("LauncherOption.")
}

/// False for switches, and for a variable's name in place of its value.
fn could_be_secret(value: &str) -> bool {
    const NOT_SECRET: &[&str] = &[
        "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null", "(null)", "(nil)",
    ];
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        let is_plain = |byte: u8| byte.is_ascii_uppercase() || byte == b'_';
        name.starts_with(['(', '{']) || name.bytes().all(is_plain)
    });
    !is_variable
        && value.contains(char::is_alphanumeric)
        && value != MASK
        && !NOT_SECRET
            .iter()
            .any(|word| word.eq_ignore_ascii_case(value.trim()))
}
