//! Puts untrusted values into a shell command, whatever quotes they stand in.

use crate::command::quote;

/// A shell command being written from trusted code and untrusted values.
#[derive(Default)]
pub(super) struct Script {
    text: String,
    /// What is open, outermost first: `'`, `"`, `` ` ``, `(` or `#`.
    open: Vec<char>,
    escaped: bool,
}

impl Script {
    pub(super) fn push_code(&mut self, code: &str) {
        for c in code.chars() {
            let before = self.text.chars().next_back();
            match (self.open.last().copied(), c) {
                _ if self.escaped => self.escaped = false,
                (Some('#'), '\n') | (Some('('), ')') => drop(self.open.pop()),
                (Some(open @ ('\'' | '"' | '`')), _) if c == open => drop(self.open.pop()),
                (Some('\'' | '#'), _) => {}
                (_, '\\') => self.escaped = true,
                (_, '`') => self.open.push(c),
                (Some('"'), '(') if before == Some('$') => self.open.push(c),
                (Some('"'), _) => {}
                (_, '\'' | '"' | '(') => self.open.push(c),
                (_, '#') if before.is_none_or(char::is_whitespace) => self.open.push(c),
                _ => {}
            }
            self.text.push(c);
        }
    }

    pub(super) fn push_value(&mut self, value: &str) {
        let mut value = value.replace(char::is_control, "?");
        if value.is_empty() {
            return;
        }
        if self.is_read_twice() {
            value = value.replace(|c| "'\"`$\\;&|<>(){}!".contains(c), "?");
        }
        let value = match self.open.last() {
            Some('\'') => value.replace('\'', r"'\''"),
            Some('"') if quote(&value) != value => format!("\"{}\"", quote(&value)),
            Some('"') => value,
            _ => quote(&value).into(),
        };
        self.escaped = false;
        self.text.push_str(&value);
    }

    /// Whether one level of quoting is not enough here: another shell reads the text again, or the
    /// character before would change the meaning of a quote.
    fn is_read_twice(&self) -> bool {
        let evaluates = |word: &str| {
            [
                "ssh", "eval", "pdsh", "clush", "watch", "sh", "bash", "-c", "-lc",
            ]
            .contains(&word)
                || word.starts_with("<<")
                || word.starts_with("--wrap")
        };
        let mut words = self.text.split([' ', '\n', '(', ';']);
        self.escaped
            || self.text.ends_with(['$', '{'])
            || self.open.iter().any(|open| "`#".contains(*open))
            || words.any(evaluates)
    }

    pub(super) fn finish(self) -> String {
        self.text
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    fn shell_prints(before: &str, value: &str, after: &str) -> String {
        let mut script = Script::default();
        script.push_code(before);
        script.push_value(value);
        script.push_code(after);
        let run = std::process::Command::new("sh")
            .args(["-c", &script.finish()])
            .output();
        String::from_utf8(run.unwrap().stdout).unwrap()
    }

    #[test]
    fn the_shell_reads_back_any_value() {
        crate::property::check(25, r#"[a '"$`\\;()#*!]{8}"#, |value| {
            for (before, after) in [
                ("", ""),
                ("'", "'"),
                ("\"", "\""),
                ("\"$(printf %s ", ")\""),
            ] {
                let printed = shell_prints(&format!("printf %s {before}"), &value, after);
                assert_eq!(printed, value);
            }
        });
    }

    #[test]
    fn a_second_shell_runs_nothing_either() {
        let printed = shell_prints("sh -c 'echo ", "a; echo $(echo b)", "'");
        assert_eq!(printed, "a? echo ??echo b?\n");
    }
}
