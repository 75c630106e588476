//! Collects the names of hosts and users that a report holds.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::case::ranges::{expand_hosts, host_count};
use crate::log::fixed_regex;
use crate::report::limits::MOST_HOSTS;

/// Names that many machines have, beside the words of the rules.
const COMMON: &str = "admin ubuntu debian centos rocky linux master head worker server client guest runner \
    vagrant docker test tests main data work home public shared software apps hello world bearer basic";

/// How messages name a host. Its group is the name, or a list of them.
static HOST_IN_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"\[([a-zA-Z][\w.-]*):\d+ *[\]:]|[a-zA-Z0-9]@([a-zA-Z][\w.-]*)",
        r"|(?i:\b(?:host|hosts|hostname|node|nodes|nodename|nodelist|peer|machine|server|processor|daemon on)\b)",
        r#"(?:\(s\))?(?:[ :=]+["'<(]?)([a-zA-Z][\w.,-]*(?:\[[\d,-]+\])?)|(?:-H|-w) ([a-zA-Z][\w.,:-]*(?:\[[\d,-]+\])?)"#,
        r"|\bON ([a-zA-Z][\w.-]*) (?:CANCELLED|FAILED)|\bssh:? ([a-zA-Z][\w.-]*)",
    ))
});

/// The folder that holds the homes, perhaps sorted by their first letter or by a number.
const HOMES: &str = r"/(?:home\w*|[uU]sers?\d*|u\d*)/(?:[a-z]/|\d+/)?";

/// A home. Its group is the owner.
static HOME_IN_TEXT: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(&format!(r"{HOMES}([\w\x80-\xff][\w\x80-\xff.-]*)")));

/// How messages name a user.
static USER_IN_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"\b([a-zA-Z][\w.-]*)@[a-zA-Z0-9]",
        r"|\b(?:USER|LOGNAME|[uU]ser(?:name)?)(?:=|: +| <)([a-zA-Z][\w.-]*)",
    ))
});

/// Whether the next word after this text is a user's name, even if it is also an ordinary word.
pub(super) fn introduces_user(before: &str) -> bool {
    static ENDING: LazyLock<Regex> = LazyLock::new(|| {
        fixed_regex(&format!(
            r"(?:{HOMES}|/(?:scratch|work|projects?)/|~|USER=|LOGNAME=|user=)\z"
        ))
    });
    ENDING.is_match(super::assignments::last(before, 40).as_bytes())
}

fn is_file(name: &str) -> bool {
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    let mut endings = "c cc cpp h f90 py txt sh so conf log out json".split(' ');
    endings.any(|known| known == ending)
}

/// Expands lists of hosts, but no more in all than a report can hold.
#[derive(Default)]
pub(super) struct Expander {
    spent: u64,
}

impl Expander {
    pub(super) fn expand(&mut self, list: &str) -> Option<Vec<String>> {
        let spent = self.spent.saturating_add(host_count(list));
        (spent <= MOST_HOSTS || !list.contains('[')).then(|| {
            self.spent = spent;
            expand_hosts(list)
        })
    }
}

/// Whether a word is ordinary in MPI's messages or in English, so that it may not be a name.
pub(super) fn is_common_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let texts = crate::knowledge::built_in_wording().chain([COMMON]);
        texts
            .flat_map(|text| text.split(|c: char| !c.is_ascii_alphabetic()))
            .collect()
    });
    word.bytes().all(|byte| byte.is_ascii_alphabetic())
        && (WORDS.contains(word) || WORDS.contains(word.to_ascii_lowercase().as_str()))
}

/// What a field holds, if it holds nothing else.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    Hosts,
    User,
    Home,
    Address,
    /// Text of the rules or the tool, or a version: it names nobody.
    NoName,
    Text,
}

impl Holds {
    /// `key` is the name under which a variable or a setting has this value.
    pub(super) fn of(field: &str, key: &str) -> Self {
        let name = field.rsplit('.').next().unwrap_or_default();
        let has_key = matches!(field, "Node.environment" | "Setting.value");
        let is_hosts = ["NODELIST", "NODENAME", "_HOST"]
            .iter()
            .any(|it| key.ends_with(it));
        match (field, name) {
            (_, "host" | "hosts") | ("NameLookup.name", _) => Self::Hosts,
            _ if has_key && (is_hosts || key == "HOSTNAME") => Self::Hosts,
            _ if has_key && (key.ends_with("USER") || key == "LOGNAME") => Self::User,
            (_, "user") => Self::User,
            (_, "home") => Self::Home,
            (_, "address" | "addresses") => Self::Address,
            (
                _,
                "references" | "consequences" | "owner" | "finding" | "firmware" | "versions"
                | "key",
            )
            | ("Finding.id" | "Setting.name" | "System.kernel" | "System.distribution", _) => {
                Self::NoName
            }
            _ if name.ends_with("version") => Self::NoName,
            _ => Self::Text,
        }
    }
}

/// The names that have been seen.
#[derive(Default)]
pub(super) struct Names {
    pub(super) hosts: BTreeSet<String>,
    pub(super) users: BTreeSet<String>,
    pub(super) homes: BTreeSet<String>,
    /// The lists of hosts that have been expanded.
    lists: HashSet<(String, bool)>,
    expander: Expander,
}

impl Names {
    pub(super) fn learn(&mut self, holds: Holds, text: &str) {
        match holds {
            Holds::Hosts => self.add_hosts(text, true),
            Holds::User => self.add_user(text),
            // A home such as /root or /tmp is not the user's own.
            Holds::Home if text.trim_matches('/').contains('/') && text.len() < 256 => {
                self.homes.insert(text.trim_end_matches('/').into());
            }
            Holds::Text => self.learn_from_text(text),
            _ => {}
        }
    }

    fn learn_from_text(&mut self, text: &str) {
        for list in groups(&HOST_IN_TEXT, text) {
            self.add_hosts(list, false);
        }
        for owner in groups(&HOME_IN_TEXT, text) {
            if !is_file(owner) {
                self.add_user(owner.trim_end_matches('.'));
            }
        }
        for user in groups(&USER_IN_TEXT, text) {
            let is_launcher = crate::launcher::commands()
                .chain(crate::launcher::daemons())
                .any(|name| user.starts_with(name));
            if !is_common_word(user) && !is_launcher && !user.contains("MPI") {
                self.add_user(user.trim_end_matches('.'));
            }
        }
    }

    fn add_hosts(&mut self, list: &str, certain: bool) {
        if !self.lists.insert((list.into(), certain)) {
            return;
        }
        for host in self.expander.expand(list).unwrap_or_default() {
            let host = host.split(':').next().unwrap_or_default();
            let host = host.trim_end_matches(['.', '-']);
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            let is_name = host.contains(char::is_alphabetic) && host.chars().all(is_allowed);
            let is_local = host.starts_with("localhost") || host.starts_with("ip6-");
            // After the word `host` there may as well come any other word.
            let is_likely = host.contains(|c: char| c.is_ascii_digit() || c == '.')
                && !host.contains('_')
                && !is_file(host);
            if is_name && !is_local && host.len() < 256 && (certain || is_likely) {
                self.hosts.insert(host.into());
            }
        }
    }

    fn add_user(&mut self, user: &str) {
        // Every machine has these, and rules depend on who is root.
        if user.contains(char::is_alphabetic)
            && user.len() < 256
            && !["root", "nobody"].contains(&user)
        {
            self.users.insert(user.into());
        }
    }
}

fn groups<'t>(regex: &Regex, text: &'t str) -> Vec<&'t str> {
    let all = regex.captures_iter(text.as_bytes());
    all.filter_map(|groups| crate::log::first_group(&groups))
        .collect()
}
