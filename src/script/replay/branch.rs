//! A branch on something that is not known.

use std::ops::Range;

use super::shell::SUBSHELL;
use super::{Doubt, Interpreter, Jump, State, Status, Step};
use crate::case::Environment;
use crate::script::words::quoted;

/// Where one way of a branch led.
struct Way {
    number: usize,
    result: Step,
    state: State,
    variables: Environment,
    exported: Environment,
    launches: Range<usize>,
}

impl Way {
    /// Whether it gives up, as after an error. The job came to its launch by another way.
    fn gives_up(&self) -> bool {
        matches!(
            self.result,
            Err(Jump::Exit(_) | Jump::Continue(_) | Jump::Return(Status::Known(1..)))
        )
    }
}

impl Interpreter {
    /// Follows each way in a subshell, and goes on with all that they change marked as unknown.
    pub(super) fn fork(
        &mut self,
        doubt: Doubt,
        count: usize,
        go: &dyn Fn(&mut Self, usize) -> Step,
    ) -> Step {
        self.forks += 1;
        self.output_doubt.get_or_insert(doubt);
        let first_launch = self.launches.len();
        let ways = (0..count).map(|number| self.explore(number, go));
        let mut ways = ways.collect::<Step<Vec<_>>>()?;
        let ambiguous = ways.iter().filter(|way| !way.launches.is_empty()).count() > 1;
        if ways.iter().all(Way::gives_up) {
            ways.truncate(1);
        } else {
            ways.retain(|way| !way.gives_up());
        }
        let result = match ways.as_slice() {
            [only] => {
                self.launches.drain(only.launches.clone());
                go(self, only.number)
            }
            _ => self.merge(doubt, &ways),
        };
        let reason = self.doubts.get(doubt.0).filter(|_| ambiguous);
        for launch in &mut self.launches[first_launch..] {
            let reason = reason.map(|reason| format!("{reason}, and that chooses the launch"));
            launch.not_replayed = launch.not_replayed.take().or(reason);
        }
        result
    }

    fn explore(&mut self, number: usize, go: &dyn Fn(&mut Self, usize) -> Step) -> Step<Way> {
        let (saved, first_launch) = (self.state.clone(), self.launches.len());
        self.inside(SUBSHELL, |this| {
            let result = match go(this, number) {
                Err(Jump::Stop(reason)) => return Err(Jump::Stop(reason)),
                result => result,
            };
            Ok(Way {
                number,
                result,
                state: std::mem::replace(&mut this.state, saved),
                variables: this.shell.variables()?,
                exported: this.shell.environment("")?,
                launches: first_launch..this.launches.len(),
            })
        })
    }

    fn merge(&mut self, doubt: Doubt, ways: &[Way]) -> Step {
        let (variables, exported) = (self.shell.variables()?, self.shell.environment("")?);
        for way in ways {
            let changed = |name: &&String| {
                way.variables.get(*name) != variables.get(*name)
                    || way.exported.contains_key(*name) != exported.contains_key(*name)
            };
            for name in variables.keys().chain(way.variables.keys()).filter(changed) {
                if ["PWD", "OLDPWD", "DIRSTACK"].contains(&name.as_str()) {
                    self.state.folder_doubt = Some(doubt);
                    continue;
                }
                let mut value = doubt.marker();
                // Commands are still found on a search path with an unknown entry.
                if let Some(old) = variables.get(name).filter(|_| name.ends_with("PATH")) {
                    value = format!("{value}:{old}");
                }
                match way.exported.contains_key(name) {
                    true => self.shell.export(name, &value)?,
                    false => drop(self.shell.run(&format!("{name}={}", quoted(&[value])))?),
                }
            }
            let state = &mut self.state;
            let differs = way.state.limits != state.limits
                || way.state.functions.len() != state.functions.len()
                || matches!(way.result, Err(Jump::Return(_)));
            state.doubt = state.doubt.or(way.state.doubt).or(differs.then_some(doubt));
            state.folder_doubt = state.folder_doubt.or(way.state.folder_doubt);
        }
        self.note_settings()?;
        Ok(Status::Unknown(doubt))
    }
}
