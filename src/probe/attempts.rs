//! Opens transports one by one in a child. After a crash or a hang, another child takes the rest.

use std::process::Command;

use serde::{Deserialize, Serialize};

use super::child::{self, End};
use super::isolated;
use crate::case::{Gap, Transport};

const MOST_CHILDREN: usize = 4;
/// Separates the files to load from the attempts to leave out, among a child's arguments.
const SKIP: &str = "--skip";

#[derive(Serialize, Deserialize)]
enum Step {
    Trying(Transport),
    Opened,
    /// A memory domain was opened. It holds transports, and is not one itself.
    Entered,
    Failed(String),
}

/// The child's side.
pub(super) struct Attempts<'a> {
    pub(super) libraries: &'a [String],
    skipped: &'a [String],
}

impl<'a> Attempts<'a> {
    pub(super) fn new(arguments: &'a [String]) -> Self {
        let mut parts = arguments.splitn(2, |word| word == SKIP);
        Self {
            libraries: parts.next().unwrap_or_default(),
            skipped: parts.next().unwrap_or_default(),
        }
    }

    /// Tries one transport on one device.
    pub(super) fn open(
        &self,
        name: &str,
        device: &str,
        attempt: impl FnOnce() -> Result<(), String>,
    ) {
        self.step(name, device, Step::Opened, attempt);
    }

    /// Tries something that transports depend on. It is recorded only if it fails.
    pub(super) fn enter<T>(
        &self,
        name: &str,
        device: &str,
        attempt: impl FnOnce() -> Result<T, String>,
    ) -> Option<T> {
        self.step(name, device, Step::Entered, attempt)
    }

    fn step<T>(
        &self,
        name: &str,
        device: &str,
        done: Step,
        attempt: impl FnOnce() -> Result<T, String>,
    ) -> Option<T> {
        if self.skipped.contains(&key(name, device)) {
            return None;
        }
        isolated::send(&Step::Trying(Transport {
            name: name.into(),
            device: device.into(),
            error: None,
        }));
        let result = attempt();
        isolated::send(&match &result {
            Ok(_) => done,
            Err(error) => Step::Failed(error.clone()),
        });
        result.ok()
    }
}

fn key(name: &str, device: &str) -> String {
    format!("{name}/{device}")
}

/// Runs children until all has been tried. `logged` finds the cause among the lines of one attempt.
pub(super) fn collect(
    probe: &str,
    command: impl Fn() -> Option<Command>,
    logged: impl Fn(&[&str]) -> Option<String>,
    gaps: &mut Vec<Gap>,
) -> Vec<Transport> {
    let mut transports: Vec<Transport> = Vec::new();
    for mut command in std::iter::from_fn(command).take(MOST_CHILDREN) {
        command
            .arg(SKIP)
            .args(transports.iter().map(|done| key(&done.name, &done.device)));
        let ran = child::run_on_devices(command);
        let (steps, rest) = isolated::receive(&ran.output);
        let mut open = None;
        for (lines, step) in steps {
            match (step, open.take()) {
                (Step::Trying(transport), _) => open = Some(transport),
                (Step::Opened, tried) => transports.extend(tried),
                (Step::Failed(status), Some(tried)) => {
                    let error = logged(&lines).or(Some(status));
                    transports.push(Transport { error, ..tried });
                }
                _ => {}
            }
        }
        if ran.succeeded() {
            break;
        }
        let Some(tried) = open else {
            gaps.push(ran.gap(probe, "listing the transports"));
            break;
        };
        let step = format!("opening {} on {}", tried.name, tried.device);
        gaps.push(ran.end.gap(probe, &step));
        if ran.end == End::TooSlow {
            break;
        }
        let cause = logged(&rest).filter(|_| ran.end != End::Hung);
        let error = cause.or(Some(ran.end.describe()));
        transports.push(Transport { error, ..tried });
    }
    transports
}
