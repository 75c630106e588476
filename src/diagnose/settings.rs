//! The settings that a job's script shows, or the command lines that were pasted with a log.

use crate::case::{Case, Dialect, Output, ScriptSetting, Setting, SettingSource};
use crate::knowledge::is_variable_name;

const MOST: usize = 200;

/// The settings of a case without probes: those of its script, or else those in its log.
pub(super) fn unprobed(case: &Case) -> Vec<Setting> {
    let Some(script) = case.script().filter(|script| !script.settings.is_empty()) else {
        return shown_in(&case.output);
    };
    let is_last = |made: &&ScriptSetting| script.setting(&made.name, None) == Some(made);
    let variables = script
        .settings
        .iter()
        .filter(is_last)
        .filter(|made| !made.is_limit());
    let setting = |made: &ScriptSetting| Setting {
        name: made.name.clone(),
        value: made.value.clone(),
        source: SettingSource::File,
        place: script.place_of(made),
        ..Setting::default()
    };
    variables.map(setting).collect()
}

/// The last setting of each name.
fn shown_in(output: &Output) -> Vec<Setting> {
    let mut settings: Vec<Setting> = Vec::new();
    let mut continued = false;
    for line in &output.lines {
        let text = line.text.trim();
        let could_set = continued
            || text.contains('=')
            || text.contains("mca ")
            || text.contains("env ")
            || text.ends_with('\\');
        let command = (could_set && line.dialect == Dialect::Plain)
            .then(|| command(text, continued))
            .flatten();
        continued = command.is_some() && text.ends_with('\\');
        let Some(words) = command else { continue };
        for (name, value) in assignments(&words) {
            settings.retain(|earlier| earlier.name != name);
            if is_variable_name(&name) && !value.starts_with('<') && settings.len() < MOST {
                settings.push(Setting {
                    name,
                    value,
                    source: SettingSource::File,
                    place: format!("the command at {}", output.place(line)),
                    ..Setting::default()
                });
            }
        }
    }
    settings
}

/// The words of a line that is a command. Advice that a message gives has no prompt.
fn command(text: &str, continued: bool) -> Option<Vec<String>> {
    let prompt = text.split_once(' ').filter(|(first, _)| {
        first.ends_with(['$', '+']) || (first.len() > 1 && first.ends_with('#'))
    });
    let prompted = prompt
        .or_else(|| text.split_once("]$ "))
        .or_else(|| text.split_once("]# "));
    let command = prompted
        .map_or(text, |(_, command)| command)
        .trim_end_matches('\\');
    let program = command.split_whitespace().find(|word| !word.contains('='));
    let program = program.map(crate::command::base_name).unwrap_or_default();
    let is_command = continued
        || prompted.is_some()
        || program == "export"
        || crate::launcher::commands().any(|name| name == program);
    is_command.then(|| shlex::split(command)).flatten()
}

fn assignments(words: &[String]) -> Vec<(String, String)> {
    let at_word = |(at, word): (usize, &String)| match word.split_once('=') {
        _ if word.starts_with('-') => crate::command::assignments_at(&words[at..]),
        Some((name, value)) if name.starts_with(|c: char| c.is_ascii_uppercase()) => {
            vec![(name.into(), value.into())]
        }
        _ => Vec::new(),
    };
    words.iter().enumerate().flat_map(at_word).collect()
}
