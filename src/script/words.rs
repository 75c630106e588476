//! The check on all text of a script that reaches bash: it must be words, and run nothing.
//!
//! It does not rely on the parser, so a script that the parser misreads still runs no command.

/// The words of a simple command, as typed. None if the text has an operator or a substitution.
pub(super) fn split(text: &str) -> Option<Vec<&str>> {
    scan(text, false)
}

/// Whether the text is one `[[ ... ]]` without a substitution.
pub(super) fn is_test(text: &str) -> bool {
    scan(text, true).is_some_and(|words| match words.as_slice() {
        ["[[", inner @ .., "]]"] => !inner.contains(&"]]") && text.ends_with("]]"),
        _ => false,
    })
}

/// The variable that a word assigns, if it is an assignment.
pub(super) fn assigned(word: &str) -> Option<&str> {
    let (target, _) = word.split_once('=')?;
    let target = target.strip_suffix('+').unwrap_or(target);
    let name = match target.split_once('[') {
        Some((name, index)) => index.ends_with(']').then_some(name)?,
        None => target,
    };
    is_name(name).then_some(name)
}

pub(super) fn is_name(word: &str) -> bool {
    word.starts_with(|c: char| !c.is_ascii_digit())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// What a word stands for, if it has nothing to expand.
pub(super) fn literal(word: &str) -> Option<String> {
    let plain = !word.contains(['$', '`', '*', '?']) && !word.starts_with('~');
    let mut words = shlex::split(word).filter(|words| plain && words.len() == 1)?;
    words.pop()
}

/// Words that bash reads back as they are, line breaks too.
pub(super) fn quoted<S: AsRef<str>>(words: &[S]) -> String {
    let quote = |word: &S| format!("'{}'", word.as_ref().replace('\'', r"'\''"));
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// What a position is inside of.
#[derive(Clone, Copy, PartialEq)]
enum Open {
    Quotes,
    Expansion,
    /// An array or a pattern in parentheses.
    List,
    /// `$((`, which only `))` ends: with any other end it is a command.
    Arithmetic,
    /// Parentheses in arithmetic.
    Group,
    /// `$[`.
    Brackets,
}

fn scan(text: &str, in_test: bool) -> Option<Vec<&str>> {
    let bytes = text.as_bytes();
    let (mut words, mut open) = (Vec::new(), Vec::new());
    let (mut start, mut at) = (0, 0);
    while let Some(&byte) = bytes.get(at) {
        let rest = &bytes[at..];
        let top = open.last().copied();
        let computes = matches!(top, Some(Open::Arithmetic | Open::Group | Open::Brackets));
        let in_quotes = top == Some(Open::Quotes);
        let mut length = 1;
        let mut separates = false;
        match rest {
            [b'\\', b'\n', ..] if at == start => (length, separates) = (2, true),
            // Bash joins the lines first, so this could hide the start of a substitution.
            [b'$' | b'<' | b'>', b'\\', b'\n', ..] | [b'`' | 0, ..] | [b'\\'] => return None,
            [b'\\', ..] | [b'$', b'$', ..] => length = 2,
            [b'$', b'(', b'(', ..] => {
                open.push(Open::Arithmetic);
                length = 3;
            }
            [b'$', b'(', ..] | [b'$', b'{', b' ' | b'\t' | b'\n' | b'|' | b'\\', ..] => {
                return None;
            }
            [b'$', b'{', ..] => {
                open.push(Open::Expansion);
                length = 2;
            }
            [b'$', b'[', ..] => {
                open.push(Open::Brackets);
                length = 2;
            }
            [b'"', ..] if in_quotes => drop(open.pop()),
            _ if in_quotes => {}
            [b'"', ..] => open.push(Open::Quotes),
            [b'\'', ..] | [b'$', b'\'', ..] => {
                length = quote_length(rest)?;
                // In some of these places bash takes the quotes for text, and expands what they hold.
                let doubtful =
                    open.iter().any(|it| *it != Open::List) || text[start..at].contains('[');
                if doubtful && text[at + 1..at + length].contains(['$', '`', '"', '}', '\\']) {
                    return None;
                }
            }
            [b')', b')', ..] if top == Some(Open::Arithmetic) => {
                open.pop();
                length = 2;
            }
            [b')', ..] if matches!(top, Some(Open::Group | Open::List)) => drop(open.pop()),
            [b']', ..] if top == Some(Open::Brackets) => drop(open.pop()),
            [b'}', ..] if top == Some(Open::Expansion) => drop(open.pop()),
            [b')', ..] if computes => return None,
            [b'(', ..] if computes => open.push(Open::Group),
            [b'<' | b'>', b'(', ..] | [b';', ..] if top != Some(Open::Expansion) => return None,
            [b'<' | b'>', b'(', ..] => return None,
            _ if computes || top == Some(Open::Expansion) => {}
            [b'#', ..] if top.is_some() && bytes[at - 1].is_ascii_whitespace() => {
                length = memchr::memchr(b'\n', rest)?;
            }
            [b'#', ..] if at == start || bytes[at - 1] == b'(' => return None,
            [b'&' | b'|' | b'<' | b'>' | b'(' | b')' | b'\n', ..] if in_test => separates = true,
            [b'(', ..] if at > start && b"=?*+@!".contains(&bytes[at - 1]) => open.push(Open::List),
            [b'|' | b'\n' | b' ' | b'\t', ..] if top.is_some() => {}
            [b'&' | b'|' | b'<' | b'>' | b'(' | b')' | b'\n', ..] => return None,
            _ => separates = byte == b' ' || byte == b'\t',
        }
        if separates {
            words.extend(Some(&text[start..at]).filter(|word| !word.is_empty()));
            start = at + length;
        }
        at += length;
    }
    words.extend(text.get(start..).filter(|word| !word.is_empty()));
    open.is_empty().then_some(words)
}

/// The length of the `'...'` or `$'...'` at the start of some text.
fn quote_length(text: &[u8]) -> Option<usize> {
    let escapes = text[0] == b'$';
    let mut at = 1 + usize::from(escapes);
    while *text.get(at)? != b'\'' {
        at += 1 + usize::from(escapes && text[at] == b'\\');
    }
    Some(at + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_as_bash_does() {
        let words = [
            "A=\"a b\"${B:-c d}",
            "B=(1 '2 3' # it's\n 4)",
            "'$(x); `y`'",
            "$((1 + (2 > 1)))",
            r"a\ b#c",
            r"$'\' '",
        ];
        assert_eq!(split(&words.join(" \\\n  ")).unwrap(), words);
    }

    #[test]
    fn refuses_all_that_runs_or_redirects() {
        for text in [
            "a; b",
            "a\nb",
            "a > b",
            "a | b",
            "a &",
            "`a`",
            "\"$(a)\"",
            "$\\\n(a)",
            "${a:-$(b)}",
            "\"${a:-'$(b)'}\"",
            "${a:-<(b)}",
            "a['$(b)']=1",
            "$((a) )",
            "$((a); (b))",
            "${ a; }",
            "a=(<(b))",
            "(a)",
            "\"a",
        ] {
            assert_eq!(split(text), None, "{text}");
        }
        assert!(is_test("[[ a < b && ( $c =~ ^(d|e)$ ) ]]"));
        assert!(!is_test("[[ a ]]&&b [[ c ]]") && !is_test("[[ $(a) ]]"));
    }
}
