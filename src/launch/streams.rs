//! The pipes from a job: its standard output, its standard error and its ranks' events.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use tokio::net::unix::pipe::Receiver;

use super::follow::{EVENTS, Follower};

/// Our ends of the pipes.
pub(super) struct Streams {
    open: [Option<Receiver>; 3],
    buffer: Vec<u8>,
    /// The stream that was read last, so that a flood on one does not starve the others.
    last: usize,
}

impl Streams {
    pub(super) fn open() -> io::Result<(Self, [OwnedFd; 3])> {
        let pipe = || -> io::Result<_> {
            let (reader, writer) = io::pipe()?;
            Ok((
                Some(Receiver::from_owned_fd(reader.into())?),
                OwnedFd::from(writer),
            ))
        };
        let (stdout, stderr, events) = (pipe()?, pipe()?, pipe()?);
        let streams = Self {
            open: [stdout.0, stderr.0, events.0],
            buffer: vec![0; 1 << 16],
            last: 0,
        };
        Ok((streams, [stdout.1, stderr.1, events.1]))
    }

    /// The reading ends of standard output and standard error.
    pub(super) fn of_output(&self) -> Option<[BorrowedFd<'_>; 2]> {
        Some([
            self.open[0].as_ref()?.as_fd(),
            self.open[1].as_ref()?.as_fd(),
        ])
    }

    pub(super) fn has_output(&self) -> bool {
        self.open[..EVENTS].iter().any(Option::is_some)
    }

    /// Waits for the next bytes of any stream, or for its end.
    async fn read(&mut self) -> (usize, usize) {
        // A flood must leave the TUI and the signals their turn.
        tokio::task::yield_now().await;
        std::future::poll_fn(|context| {
            for stream in (1..=3).map(|step| (self.last + step) % 3) {
                let Some(receiver) = &self.open[stream] else {
                    continue;
                };
                while receiver.poll_read_ready(context).is_ready() {
                    match receiver.try_read(&mut self.buffer) {
                        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                        result => return std::task::Poll::Ready((stream, result.unwrap_or(0))),
                    }
                }
            }
            std::task::Poll::Pending
        })
        .await
    }

    async fn next(&mut self) -> (usize, &[u8]) {
        let (stream, length) = self.read().await;
        self.last = stream;
        if length == 0 {
            self.open[stream] = None;
        }
        (stream, &self.buffer[..length])
    }

    pub(super) async fn pump(&mut self, follower: &mut Follower<'_>) {
        let (stream, bytes) = self.next().await;
        follower.take(stream, bytes);
    }

    /// Takes what the pipes hold now, without waiting.
    pub(super) fn drain(&mut self, follower: &mut Follower) {
        for (stream, receiver) in self.open.iter().enumerate() {
            // Past tokio, which may not have heard yet that there is something.
            if let Some(Ok(length)) = receiver
                .as_ref()
                .map(|receiver| nix::unistd::read(receiver, &mut self.buffer))
            {
                follower.take(stream, &self.buffer[..length]);
            }
        }
    }
}
