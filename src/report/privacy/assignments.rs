//! Finds a secret by the shape "a secret's name, a separator, a value", in any syntax.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::around;
use super::names::is_common_word;
use super::secret_names::is_secret_name;
use crate::command::assignments_at;
use crate::log::{first_group, fixed_regex};

/// How far to look on each side of a name. Looking further would make a long text quadratic.
const CONTEXT: usize = 200;

/// A quotation mark: plain, escaped any number of times, from HTML or a URL, or typographic.
const QUOTE: &str = r#"(?:\\*["'`]|&quot;|&\#39;|&\#x27;|%22|%27|\xE2\x80[\x98\x99\x9C\x9D])"#;

/// A word that may be a secret's name.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(r"(?i)[\w.-]*(?:pass|secret|token|key|cred|jwt|cookie|auth|pw|_pat|webhook)[\w.-]*")
});

/// What follows a name, up to its value.
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(&format!(
        r"(?xi)\A (?P<quoted>{QUOTE})? [\])}}*]{{0,2}} (?:
            # The name is itself a value, as in XML attributes and Kubernetes' lists.
            (?P<linked> </\w+>\s*<(?:value|string)> | [\s,]*{QUOTE}?value{QUOTE}?\s*(?:=>|[=:]) )
            # The end of an XML tag.
          | (?P<tag> (?:\s[\w:]+={QUOTE}[^<>]*)? > ) (?:<!\[CDATA\[)?
          # A type, an index or a row of dots may come before the sign.
          | (?::\s(?:str|string|bytes) | \s\(\w+\) | \[\d+\])? \s* (?:\.{{3,}}\s*)?
            (?P<sign> =>|->|<-|[:?+]?=|%3[AD]|[:,|]|\.{{3}} ) (?:\*\*\s)?
          | \s+ (?P<verb> (?:is|was|set\sto):?\s )?
        ) \s*"
    ))
});

/// What opens a quoted value, as in `b'`, `Some("` or `["`.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(&format!(
        r#"\A(?:\[\[|\{{\b|(?P<call>[\w.:]*[(\[])?(?:[bruf]{{1,2}}|\$)?(?P<quote>"{{3}}|'{{3}}|{QUOTE}))"#
    ))
});

/// A command after which a name and a value stand as two words, or any option. Its group is that.
static SETTER: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r#"(?:\b(?:setenv|pushenv|ENV|define|set(?: -\w+)*)|(-[\w-]+))["',\s]+(?:(?:::)?env\()?\z"#,
    )
});

/// Where a value without quotes ends.
static WORD_END: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r#"\s|\\*["'`](?:\W|\z)|</|[,;&][A-Z_][A-Za-z0-9_]*=|\]\]>"#));

/// Code that fetches a value, such as `os.environ[` or `read_token(`.
static EXPRESSION: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"\A(?:[a-zA-Z_.:]+[(\[].*[)\]]|(?:self|args|config|os)\.\w)"));

/// The values in `TOKEN=x`, `--password x`, `{'secret': 'x'}`, `<password>x</password>` and so on.
pub(super) fn assigned_values(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut from = 0;
    while let Some(name) = NAME.find_at(text.as_bytes(), from) {
        from = name.end();
        let (before, after) = around(text, &name.range());
        let name = text.get(name.range()).unwrap_or_default();
        if let Some(value) = value(last(before, CONTEXT), name, after) {
            found.push(from + value.start..from + value.end);
            from += value.end;
        }
    }
    found
}

/// Whether a name and a value stand as two words after this text, as after `-genv` or `setenv`.
pub(super) fn ends_in_setter(text: &str) -> bool {
    SETTER.captures(text.as_bytes()).is_some_and(|groups| {
        first_group(&groups).is_none_or(|option| {
            let made = assignments_at(&[option, "NAME", "VALUE"].map(String::from));
            option == "--setenv" || made.iter().any(|(_, value)| value == "VALUE")
        })
    })
}

/// Where in `after` the value of a name is, if the name is a secret's and has one.
fn value(before: &str, name: &str, after: &str) -> Option<Range<usize>> {
    let is_vague = ["pass", "pwd", "pw"].contains(&name.to_ascii_lowercase().as_str());
    let previous = before.strip_suffix(' ').unwrap_or_default().rsplit(' ');
    let two_words = || format!("{} {}", previous.take(1).collect::<String>(), "key");
    if !(is_vague
        || is_secret_name(name)
        || name.eq_ignore_ascii_case("key") && is_secret_name(&two_words()))
    {
        return None;
    }
    let separator = SEPARATOR.captures(first(after, CONTEXT).as_bytes())?;
    let has = |group| separator.name(group).is_some();
    let start = separator.get(0)?.end();
    let (joint, rest) = after.split_at_checked(start)?;
    let opening = Opening::of(rest);
    let content = rest.get(opening.as_ref().map_or(0, |opening| opening.length)..)?;
    let word = bare_word(first(content, CONTEXT));
    let candidate = Candidate {
        before,
        name,
        joint,
        rest: first(rest, CONTEXT),
        word,
        name_is_quoted: has("quoted"),
        value_is_quoted: opening.is_some(),
    };
    let sign = separator.name("sign").map(|sign| sign.as_bytes());
    let assigns = match sign {
        _ if has("linked") => true,
        _ if has("tag") => candidate.is_element(),
        Some(b",") => candidate.is_pair(),
        Some(b"|") => before.trim_end().ends_with('|') && !is_name_or_word(word),
        Some(b":") => candidate.is_field(),
        Some(_) => candidate.is_assignment(),
        None if has("verb") => candidate.stands_out(),
        None => candidate.is_argument(),
    };
    let is_ordinary = word.starts_with(['/', '.', '~'])
        || word.starts_with(|c: char| c.is_ascii_digit()) && word.len() < 6
        || is_common_word(word);
    let fetches = opening.as_ref().is_some_and(|opening| opening.in_call) && is_name_or_word(word);
    if !assigns || fetches || is_vague && (is_ordinary || sign.is_none()) {
        return None;
    }
    let length = match &opening {
        Some(opening) => closing(content, opening.closer).unwrap_or(content.len()),
        None if has("tag") || joint.ends_with('>') && has("linked") => {
            let inside = content.split('<').next().unwrap_or_default();
            inside.trim_end_matches("]]>").trim_end().len()
        }
        None => candidate.unquoted_length(content, sign.is_some()),
    };
    let start = after.len() - content.len();
    Some(start..start + length)
}

/// A secret's name and what stands around it. Prose, paths and code have such names too.
struct Candidate<'t> {
    before: &'t str,
    name: &'t str,
    joint: &'t str,
    /// The text from the value on.
    rest: &'t str,
    /// The value's first word.
    word: &'t str,
    name_is_quoted: bool,
    value_is_quoted: bool,
}

impl Candidate<'_> {
    fn starts_line(&self) -> bool {
        self.before.trim_start_matches([' ', '\t', '-']).is_empty()
    }

    /// `<password>x`, and not `usage: app <password> <file>`.
    fn is_element(&self) -> bool {
        let opened = self.before.ends_with('<') && !self.joint.ends_with(' ');
        opened || !self.before.ends_with('/') && self.rest.contains("</")
    }

    /// `setenv("TOKEN", "x")`, `('password', 'x')` or `['--token', 'x']`, and not a list of names.
    fn is_pair(&self) -> bool {
        let opener = self.before.trim_end_matches(['"', '\'', '\\', 'b']);
        let is_first = opener.trim_end().ends_with(['(', '[']) && !is_name_or_word(self.word);
        let is_set = self.name.starts_with('-') || ends_in_setter(self.before);
        self.name_is_quoted
            && self.value_is_quoted
            && !self.word.starts_with('-')
            && (is_first || is_set)
    }

    /// `password: x`, and not `unexpected token: x`, `/etc/passwd: ...` or `token.c:88`.
    fn is_field(&self) -> bool {
        let is_place = self.before.ends_with(['/', '@'])
            || !self.name_is_quoted
                && (self.before.ends_with('[') || self.name.contains('.'))
                && self.word.starts_with(|c: char| c.is_ascii_digit());
        let is_alone = self.rest.trim_end() == self.word && self.starts_line();
        let is_sentence = !self.value_is_quoted
            && !is_alone
            && is_common_word(self.word.trim_end_matches(['.', ':']))
            && !self.is_phrase();
        !(is_place || is_sentence || self.rest.starts_with(':') || self.is_syntax_error())
    }

    /// A line of its own whose value has several words, as `passphrase: correct horse` does.
    fn is_phrase(&self) -> bool {
        let is_message = self.word.starts_with(char::is_uppercase) && is_common_word(self.word);
        self.starts_line() && !is_message && !self.rest.split(' ').all(is_common_word)
    }

    fn is_syntax_error(&self) -> bool {
        self.name.eq_ignore_ascii_case("token") && self.before.ends_with("nexpected ")
    }

    /// `TOKEN=x`, and not `TOKEN= ./app`, `token == 3` or `token = read_token()`.
    fn is_assignment(&self) -> bool {
        let is_empty = self.joint.starts_with('=') && self.joint.ends_with(' ');
        let is_code = !self.value_is_quoted && EXPRESSION.is_match(self.rest.as_bytes());
        !(is_empty && !self.value_is_quoted && !looks_random(self.word)
            || is_code
            || self.rest.starts_with("= "))
    }

    /// `--token x`, `setenv TOKEN x`, or a line of a netrc or a configuration file.
    fn is_argument(&self) -> bool {
        let is_netrc = self.name == "password" && self.before.contains("login ");
        let is_setting = self.starts_line() && self.rest.trim_end() == self.word;
        match self.name.starts_with('-') {
            true => !self.word.starts_with('-'),
            false if ends_in_setter(self.before) => !is_prose(self.before, self.word),
            false => self.stands_out() || (is_netrc || is_setting) && !is_name_or_word(self.word),
        }
    }

    /// Whether the value is plainly one, in the midst of a sentence. Parsers quote "tokens" too.
    fn stands_out(&self) -> bool {
        let is_quoted = self.value_is_quoted && !self.name.eq_ignore_ascii_case("token");
        looks_random(self.word) || is_quoted && !is_name_or_word(self.word)
    }

    /// How much of `content` is the value, if that has no quotes of its own.
    fn unquoted_length(&self, content: &str, after_sign: bool) -> usize {
        let word = bare_word(content);
        // One quotation may hold both, as in `'--token=two words'` or `putenv("TOKEN=x")`.
        let outer = ["'", "\""].into_iter().find(|q| self.before.ends_with(q));
        let end = outer.filter(|_| !self.name_is_quoted);
        if let Some(end) = end.and_then(|quote| closing(self.rest, quote)) {
            let more = self.rest.get(word.len()..end).unwrap_or_default();
            if !more.contains(['=', '/']) && !more.contains(" -") {
                return end;
            }
        }
        if self.before.ends_with(['?', '&', ';']) {
            return word.find(['&', ';']).unwrap_or(word.len());
        }
        let is_cookie = self.name.to_ascii_lowercase().ends_with("cookie");
        let fills_line = after_sign && self.joint.ends_with(' ') && self.is_phrase();
        if is_cookie && self.joint == ": " || fills_line && !looks_random(word) {
            let line = content.split('\n').next().unwrap_or_default();
            return line.split(" #").next().unwrap_or_default().trim_end().len();
        }
        word.len()
    }
}

/// The start of a quoted value.
struct Opening<'t> {
    length: usize,
    closer: &'t str,
    /// Whether it is a function's argument, which may be a name, as in `getenv("TOKEN")`.
    in_call: bool,
}

impl<'t> Opening<'t> {
    fn of(text: &'t str) -> Option<Self> {
        let groups = OPENING.captures(first(text, CONTEXT).as_bytes())?;
        let whole = groups.get(0)?;
        let closer = match text.get(groups.name("quote").unwrap_or(whole).range())? {
            "[[" => "]]",
            "{" => "}",
            "“" => "”",
            "‘" => "’",
            same => same,
        };
        Some(Self {
            length: whole.end(),
            closer,
            in_call: groups.name("call").is_some(),
        })
    }
}

/// Where a quotation ends. An escaped or doubled quote does not end it, nor does the shell's `'\''`.
fn closing(text: &str, closer: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let end = from + text.get(from..)?.find(closer)?;
        let (inside, after) = around(text, &(end..end + closer.len()));
        let is_escaped = (inside.len() - inside.trim_end_matches('\\').len()) % 2 == 1;
        let goes_on = [r"\''", r#""'"'"#, "'"]
            .into_iter()
            .find(|more| closer == "'" && after.starts_with(more));
        if goes_on.is_none() && !is_escaped && !after.starts_with(char::is_alphanumeric) {
            return Some(end);
        }
        from = end + closer.len() + goes_on.filter(|_| !is_escaped).map_or(0, str::len);
    }
}

fn bare_word(text: &str) -> &str {
    let end = WORD_END.find(text.as_bytes()).map(|end| end.start());
    let word = text.get(..end.unwrap_or(text.len())).unwrap_or_default();
    word.trim_end_matches([',', ';', ')', ']', '}', '\\'])
}

/// Whether `set` is a verb here, as in `set HF_TOKEN to use the hub`.
fn is_prose(before: &str, word: &str) -> bool {
    before.ends_with("set ") && is_common_word(word)
}

/// Whether a word is ordinary, or the name of a variable.
fn is_name_or_word(word: &str) -> bool {
    let is_variable = word.contains('_') && !word.contains(char::is_lowercase);
    is_variable || is_common_word(word.trim_end_matches(['.', ':', '!']))
}

/// Whether a word mixes letters with digits as no path, host name or English word does.
fn looks_random(word: &str) -> bool {
    let digits = word.matches(char::is_numeric).count();
    let mixes_cases = word.contains(char::is_lowercase) && word.contains(char::is_uppercase);
    word.len() >= 8
        && (mixes_cases && digits > 0 || word.len() >= 12 && digits > 1)
        && word.contains(char::is_alphabetic)
        && !word
            .trim_end_matches('.')
            .contains(['/', '.', ':', '=', '('])
        && !word.starts_with("0x")
}

/// At most the first `bytes` of a text.
fn first(text: &str, bytes: usize) -> &str {
    let mut ends = (0..=bytes.min(text.len())).rev();
    ends.find_map(|end| text.get(..end)).unwrap_or_default()
}

/// At most the last `bytes` of a text.
pub(super) fn last(text: &str, bytes: usize) -> &str {
    let mut starts = text.len().saturating_sub(bytes)..;
    starts.find_map(|at| text.get(at..)).unwrap_or_default()
}
