//! `ulimit`, which is computed and not run: a low limit would stop the replay itself.

use super::{Doubt, Interpreter, SUCCESS, Step};
use crate::case::{Resource, ScriptSetting};

impl Interpreter {
    pub(super) fn ulimit(&mut self, arguments: &[String]) -> Step {
        if let Some(doubt) = Doubt::among(arguments) {
            return Ok(self.lose(doubt));
        }
        let letters = arguments.iter().filter_map(|word| word.strip_prefix('-'));
        let letters: String = letters.collect();
        let only_hard = letters.contains('H') && !letters.contains('S');
        let (mut letter, mut asks) = ('f', true);
        for word in arguments {
            match word.strip_prefix('-') {
                Some(letters) => {
                    letter = letters
                        .chars()
                        .rfind(|c| !"SH".contains(*c))
                        .unwrap_or(letter)
                }
                None => {
                    asks = false;
                    let mut resources = Resource::ALL.iter();
                    if let Some(&resource) = resources.find(|it| it.ulimit().0 == letter) {
                        self.set_limit(resource, word, only_hard);
                    }
                }
            }
        }
        if asks {
            let doubt = self.doubt("the limits of the job's node are not known");
            self.skip(doubt);
        }
        Ok(SUCCESS)
    }

    /// The hard limit stays, so that a trial can show what the launch does without this line.
    fn set_limit(&mut self, resource: Resource, word: &str, only_hard: bool) {
        let (_, unit) = resource.ulimit();
        // Bash counts a file's size in KiB, and sh in blocks.
        let unit = if resource == Resource::Fsize && !self.plain_sh {
            1024
        } else {
            unit
        };
        let Some(limit) = self.state.limits.get_mut(&resource) else {
            return;
        };
        let wanted = match (word, word.parse::<u64>()) {
            (_, Ok(number)) => Some(number.saturating_mul(unit)),
            ("unlimited" | "hard", _) => None,
            _ => return,
        };
        // The job's node may have had a higher hard limit than this one.
        let ceiling = limit.soft.filter(|_| only_hard);
        limit.soft = wanted.into_iter().chain(limit.hard).chain(ceiling).min();
        self.mark_replayed();
        self.note_setting(&ScriptSetting::limit_name(resource), word, true);
    }
}
