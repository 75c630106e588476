//! A change of settings, as the user types it.

use itertools::Itertools;

use crate::case::Change;
use crate::command::quote;

pub(super) const ADVICE: &str =
    "NAME=value sets a variable, and unset NAME removes one. You may give several.";
pub(super) const WARNING: &str =
    "This runs your real job again, to its end. It is not a short trial.";

/// The variables of a change, in the form that [`parse`] reads.
pub(in crate::tui) fn as_typed(change: &Change) -> String {
    let set = |(name, value): (_, &String)| format!("{name}={}", quote(value));
    let unset = change.unset.iter().map(|name| format!("unset {name}"));
    change.set.iter().map(set).chain(unset).join(" ")
}

/// Reads words such as `UCX_TLS=tcp unset UCX_NET_DEVICES`, quoted as for a shell.
pub(super) fn parse(text: &str) -> Result<Change, String> {
    if has_shell_syntax(text) {
        return Err("No shell reads this, so $, ` and ; mean nothing. Type the value itself, or put it in 'quotes'.".into());
    }
    let mut change = Change::default();
    let mut unsetting = false;
    for word in shlex::split(text).ok_or("A quote is not closed.")? {
        let mut step = Change::default();
        match word.split_once('=') {
            None if word == "unset" || word == "export" => unsetting = word == "unset",
            None if unsetting => step.unset.push(variable(&word)?),
            None => return Err(format!("Write {word}=value, or unset {word}.")),
            Some((name, value)) => step.set = [(variable(name)?, value.into())].into(),
        }
        change = change.then(&step);
    }
    match change.is_empty() {
        true => Err("Type a setting, such as UCX_TLS=self,sm,tcp.".into()),
        false => Ok(change),
    }
}

/// Whether a shell would have done something with the text that we do not.
fn has_shell_syntax(text: &str) -> bool {
    let mut outside_quotes = text.split('\'').step_by(2);
    outside_quotes.any(|part| part.contains(['$', '`', ';'])) && !text.contains(r"'\''")
}

fn variable(name: &str) -> Result<String, String> {
    match crate::knowledge::is_variable_name(name) {
        true => Ok(name.into()),
        false => Err(format!("\"{name}\" is not the name of a variable.")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_a_shell_user_types() {
        let change = parse("export UCX_TLS='self, tcp' unset A B B=").unwrap();
        assert_eq!(as_typed(&change), "B='' UCX_TLS='self, tcp' unset A");
    }

    #[test]
    fn refuses_what_it_would_misread() {
        for text in [
            "",
            "unset",
            "UCX_TLS",
            "=x",
            "1A=x",
            "A='x",
            "PATH=/a:$PATH",
            "A=1; B=2",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn any_value_survives_editing() {
        crate::property::check(1000, r#"[a '"$;#=\\^é]{0,7}"#, |value| {
            let change = Change {
                set: [("A".into(), value)].into(),
                unset: vec!["B".into()],
                ..Change::default()
            };
            assert_eq!(parse(&as_typed(&change)), Ok(change));
        });
    }
}
