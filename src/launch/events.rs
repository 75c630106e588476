//! What a job's processes tell us: lines of `@mpi-doctor:TOKEN LAUNCH KIND RANK PID HOST REST`.
//!
//! Local ranks write them to a pipe. Remote ones write them to standard error, which the launcher
//! carries here, so no node needs a shared folder or a connection of its own.

use std::collections::HashMap;
use std::io::Write;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::output_files::OutputFiles;
use super::payload;
use super::sampling::Sample;
use crate::case::{Environment, Node, RankState};
use crate::command::Plan;

/// A word of a `Plain` launch that is replaced by the launch's token.
pub(crate) const TOKEN_PLACEHOLDER: &str = "@TOKEN@";
const LONGEST_LINE: usize = 8192;

#[derive(Debug, PartialEq)]
pub(super) struct Event {
    /// The process id of a launcher that a script runs, or 0 for the command itself.
    pub(super) launch: i32,
    /// The number that the launcher gave the rank.
    pub(super) rank: Option<u32>,
    pub(super) pid: i32,
    pub(super) host: String,
    pub(super) kind: Kind,
}

#[derive(Debug, PartialEq)]
pub(super) enum Kind {
    /// The launcher has got as far as this rank's node. With the scheduler's id for the job.
    Placed(Option<String>),
    /// The loader has finished. With the size that the launcher announced.
    Start(Option<u32>),
    /// With the world's size and the rank's number in it, once MPI knows them.
    Reached(RankState, Option<u32>, Option<u32>),
    Exit(i32),
    /// Why this rank cannot be watched.
    Blind(String),
    /// The file that calls MPI_Init, and whether it does so in a container that we entered.
    Program(String, bool),
    Library(String),
    /// The thread support that MPI_Init_thread was asked for.
    Threads(Option<u32>),
    /// A variable as the launcher gave it, `NAME=VALUE`.
    Given(String),
    /// A variable at the call of MPI_Init.
    Setting(String),
    Message(Box<Message>),
}

/// What one of our own processes sends, in as many lines as it takes.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Message {
    /// A script runs a launcher. With the reason why its ranks cannot be watched.
    Launch(Box<Plan>, Option<String>, OutputFiles),
    /// A rank's script starts a container: the line, and the script's variables that bear on MPI.
    Container(Vec<String>, Environment),
    Node(Box<Node>),
    Samples(Vec<Sample>),
    /// A launch that was found in a running job.
    Running(Box<Plan>),
}

/// What each event begins with. A token is a random word, and may have the launch after it.
pub(super) fn marker(token: &str) -> String {
    format!("@mpi-doctor:{token} ")
}

/// Writes events from one of our own processes.
pub(crate) struct Reporter {
    pub(super) token: String,
    pub(super) rank: Option<u32>,
    pub(super) host: String,
    pub(super) pid: i32,
}

impl Reporter {
    /// `node_variable` holds the launcher's name for this node, which need not be its host name.
    pub(crate) fn new(token: &str, node_variable: Option<&str>) -> Self {
        let own = || {
            nix::unistd::gethostname()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let host = node_variable.and_then(|name| std::env::var(name).ok());
        Self {
            token: token.into(),
            rank: None,
            host: host.unwrap_or_else(own),
            pid: super::tree::own_pid(),
        }
    }

    /// This node's name.
    pub(crate) fn host(&self) -> &str {
        &self.host
    }

    /// Sends a node's facts through the launcher.
    pub(crate) fn send_node(&self, node: Node) {
        self.send_message(&mut std::io::stderr(), &Message::Node(node.into()));
    }

    pub(crate) fn send_samples(&self, samples: Vec<Sample>) {
        self.send_message(&mut std::io::stderr(), &Message::Samples(samples));
    }

    pub(crate) fn send_running_launch(&self, plan: Plan) {
        self.send_message(&mut std::io::stderr(), &Message::Running(plan.into()));
    }

    pub(super) fn send(&self, channel: &mut dyn Write, kind: &str, rest: &str) {
        let rank = self.rank.map_or(-1, i64::from);
        let line = format!(
            "{}{kind} {rank} {} {} {rest}\n",
            marker(&self.token),
            self.pid,
            self.host
        );
        let _ = channel.write_all(line.as_bytes());
    }

    pub(super) fn send_message(&self, channel: &mut dyn Write, message: &Message) {
        // Launchers forward short lines whole.
        for piece in payload::encode(message).as_bytes().chunks(800) {
            self.send(channel, "piece", &String::from_utf8_lossy(piece));
        }
        self.send(channel, "end", "-");
    }
}

/// Takes the events out of one stream.
pub(super) struct EventFilter {
    marker: String,
    /// The end of the stream so far, where that may be the start of an event.
    held: Vec<u8>,
    pieces: HashMap<(String, i32), String>,
}

impl EventFilter {
    pub(super) fn new(token: &str) -> Self {
        Self {
            marker: marker(token),
            held: Vec::new(),
            pieces: HashMap::new(),
        }
    }

    /// Adds the events in `bytes` to `events`, and gives the rest.
    pub(super) fn split(&mut self, bytes: &[u8], events: &mut Vec<Event>) -> Vec<u8> {
        let mut all = std::mem::take(&mut self.held);
        all.extend_from_slice(bytes);
        let mut text = Vec::with_capacity(all.len());
        let mut rest = all.as_slice();
        while let Some(at) = memmem::find(rest, self.marker.as_bytes()) {
            let line_start = memchr::memrchr(b'\n', &rest[..at]).map_or(0, |newline| newline + 1);
            let Some(length) = memchr::memchr(b'\n', &rest[at..]) else {
                let from = if rest.len() - line_start < LONGEST_LINE {
                    line_start
                } else {
                    rest.len()
                };
                text.extend_from_slice(&rest[..from]);
                self.held = rest[from..].to_vec();
                return text;
            };
            text.extend_from_slice(
                &rest[..if is_label(&rest[line_start..at]) {
                    line_start
                } else {
                    at
                }],
            );
            events.extend(self.parse(&String::from_utf8_lossy(
                &rest[at + self.marker.len()..at + length],
            )));
            rest = &rest[at + length + 1..];
        }
        let begun = (1..self.marker.len())
            .rev()
            .find(|&length| rest.ends_with(&self.marker.as_bytes()[..length]));
        let (sure, unsure) = rest.split_at(rest.len() - begun.unwrap_or(0));
        text.extend_from_slice(sure);
        self.held = unsure.to_vec();
        text
    }

    /// What was held back when the stream ended.
    pub(super) fn remainder(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }

    fn parse(&mut self, line: &str) -> Option<Event> {
        let mut words = line.trim_end_matches('\r').splitn(6, ' ');
        let launch = words.next()?.parse().ok()?;
        let (kind, rank, pid) = (
            words.next()?,
            words.next()?.parse().ok(),
            words.next()?.parse().ok()?,
        );
        let (host, rest) = (words.next()?.to_string(), words.next()?);
        let number = |position| rest.split(' ').nth(position)?.parse().ok();
        let reached = |state| Kind::Reached(state, number(0), number(1));
        let kind = match kind {
            "placed" => Kind::Placed(Some(rest.into()).filter(|_| rest != "-")),
            "threads" => Kind::Threads(number(0)),
            "start" => Kind::Start(number(0)),
            "init" => reached(RankState::InInit),
            "error" => reached(RankState::InitError),
            "exchange" => reached(RankState::Exchanging),
            "ready" => reached(RankState::Ready),
            "exit" => Kind::Exit(rest.parse().ok()?),
            "blind" => Kind::Blind(rest.into()),
            "program" | "contained" => Kind::Program(rest.into(), kind == "contained"),
            "library" => Kind::Library(rest.into()),
            "given" => Kind::Given(rest.into()),
            "setting" => Kind::Setting(rest.into()),
            "piece" => {
                self.pieces.entry((host, pid)).or_default().push_str(rest);
                return None;
            }
            "end" => Kind::Message(payload::decode(&self.pieces.remove(&(host.clone(), pid))?)?),
            _ => return None,
        };
        Some(Event {
            launch,
            rank,
            pid,
            host,
            kind,
        })
    }
}

/// Whether this is only what a launcher puts before a rank's line: `3: `, `[3] `, `[1,3]<stderr>:`.
fn is_label(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    let start = start.trim();
    let numbered = start
        .trim_start_matches('P')
        .chars()
        .all(|c| c.is_ascii_digit() || ": ".contains(c));
    start.is_empty()
        || start.ends_with(">:")
        || (numbered && start.ends_with(':'))
        || (start.starts_with('[') && start.ends_with(']'))
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, option, prelude::*, sample::select};

    use super::*;

    const TEXTS: &[&[u8]] = &[
        b"plain\n",
        b"unfinished",
        b"x@mpi-doc",
        b"\xff\0\n",
        b"x@mpi-doctor:other 0 exit 0 1 n 1\n",
    ];

    #[test]
    fn labels_go_with_their_events() {
        let mut events = Vec::new();
        let stream = b" 3: @mpi-doctor:t 0 ready 3 9 n1 4 3\n[1,0]<stderr>:@mpi-doctor:t 0 exit 0 8 n1 1\n 3: text\n";
        assert_eq!(
            EventFilter::new("t").split(stream, &mut events),
            b" 3: text\n"
        );
        let kinds: Vec<_> = events.into_iter().map(|event| event.kind).collect();
        assert_eq!(
            kinds,
            [
                Kind::Reached(RankState::Ready, Some(4), Some(3)),
                Kind::Exit(1)
            ]
        );
    }

    proptest! {
        #![proptest_config(crate::property::config(256))]
        #[test]
        fn output_and_events_part_however_the_stream_is_cut(
            pieces in vec((select(TEXTS), option::of("[a-z0-9]{2000}")), 0..12),
            cut in 1..900usize,
        ) {
            let reporter = Reporter::new("t 0", None);
            let (mut stream, mut output, mut sent) = (Vec::new(), Vec::<u8>::new(), Vec::new());
            for (text, host) in pieces {
                stream.extend(text);
                output.extend(text);
                if let Some(host) = host {
                    let message = Message::Node(Node { host, ..Node::default() }.into());
                    reporter.send_message(&mut stream, &message);
                    sent.push(Kind::Message(message.into()));
                }
            }
            let (mut filter, mut events) = (EventFilter::new("t"), Vec::new());
            let pieces = stream.chunks(cut).flat_map(|piece| filter.split(piece, &mut events));
            let mut text: Vec<u8> = pieces.collect();
            text.extend(filter.remainder());
            prop_assert_eq!(text, output);
            prop_assert_eq!(Vec::from_iter(events.into_iter().map(|event| event.kind)), sent);
        }
    }
}
