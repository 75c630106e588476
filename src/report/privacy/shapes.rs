//! Finds secrets that have no name: by their own shape, or by their place in a URL or a command.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::log::fixed_regex;

/// The group is the secret.
static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"(?:https?|git)://([\w-]{16,})@",
        r"|(?i:\bbearer)[ \t]+([\w.~+/=-]{8,})|(?i:authorization).{1,5}(?i:basic|token|digest)[ \t]+([\w.~+/=-]+)",
        r#"|[?&](?i:sig|signature|x-amz-signature|key|code|auth)=([^\s&'"]+)|\bsshpass -p ?['"]?([^\s'"]+)"#,
        r#"|\b\w+:([^\s@/:]{6,})@[\w.-]+:\d+|jdbc:oracle:\w+:\w+/([^\s@]+)@|(?i:auth)[=(]+\(?['"][^'"]*['"], ?['"]([^'"]+)"#,
        r"|hooks\.slack\.com/services/([\w/]+)|/t/([a-z]{2}-[0-9a-f-]{36})/",
        r"|\b(gh[pousr]_[A-Za-z0-9]{16,}|github_pat_\w{20,}|glpat-[\w-]{16,}|xox[abeprs]-[\w-]{10,}",
        r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|ya29\.[\w-]{20,}|hf_[A-Za-z0-9]{24,}|sk-[\w-]{20,}",
        r"|[sr]k_(?:live|test)_\w{12,}|npm_[A-Za-z0-9]{30,}|pypi-[\w-]{40,}|hvs\.[\w-]{20,}|dckr_pat_[\w-]{16,}",
        r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    ))
});

/// A URL's password goes to the last `@`, since people leave `/` and `@` in it unescaped.
static IN_URL: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r#":\\?/\\?/[^\s/:\['"]*:([^\s'"]+)@"#));

/// A URL with a colon and an `@` but no password: `https://a.org:8080/@me`, `docker://os:22@sha256:`.
static PORT_OR_TAG: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(r"\A:[\\/]+(?:(?:localhost|[^:.]*\.[^:]*):\d{2,5}[/;,:]|[^@\s]*@sha256:)")
});

/// Commands, each with an option that carries a password only there.
static OPTIONS: LazyLock<[(&[&str], Regex); 3]> = LazyLock::new(|| {
    [
        (
            &["curl "][..],
            r#" (?:-[uU]|--(?:proxy-)?user)[ =]?['"]?[^\s:]+:([^\s'"]+)"#,
        ),
        (&["mysql ", "mysqldump "], r#" -p['"]?([^\s'"]+)"#),
        (
            &["docker login ", "podman login ", "registry login "],
            r#" -p ['"]?([^\s'"]+)"#,
        ),
    ]
    .map(|(commands, option)| (commands, fixed_regex(option)))
});

pub(super) fn shaped_values(text: &str) -> Vec<Range<usize>> {
    let urls = IN_URL.find_iter(text.as_bytes());
    let urls = urls.filter(|url| !PORT_OR_TAG.is_match(&text.as_bytes()[url.start()..]));
    let passwords = urls.filter_map(|url| IN_URL.captures_at(text.as_bytes(), url.start())?.get(1));
    let mut found: Vec<_> = passwords.map(|password| password.range()).collect();
    found.extend(groups(&SHAPES, text));
    if text.contains(" -") {
        for (commands, option) in OPTIONS.iter() {
            if commands.iter().any(|command| text.contains(command)) {
                found.extend(groups(option, text));
            }
        }
    }
    found
}

fn groups(regex: &Regex, text: &str) -> Vec<Range<usize>> {
    // Asking for groups allocates, and nearly no text matches.
    if !regex.is_match(text.as_bytes()) {
        return Vec::new();
    }
    let all = regex.captures_iter(text.as_bytes());
    all.filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.range()))
        .collect()
}
