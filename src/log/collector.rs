//! Splits streams of bytes into lines.

use super::Watchlist;
use super::recent::Place;
use super::retention::Retention;
use crate::case::Output;

/// Longer lines are read as several.
pub(crate) const LONGEST_LINE: usize = 4096;

/// Turns streams of bytes into a bounded [`Output`].
pub(crate) struct Collector {
    names: Vec<String>,
    streams: Vec<Stream>,
    retention: Retention,
    notices: Vec<String>,
}

#[derive(Clone, Default)]
struct Stream {
    unfinished: Vec<u8>,
    line_feeds: u64,
    /// Carriage returns, which number the lines of a stream that has no line feed.
    returns: u64,
    /// Whether anything came after the last line end.
    open: bool,
    has_long_line: bool,
}

impl Stream {
    fn lines(&self) -> u64 {
        match self.line_feeds {
            0 => self.returns,
            lines => lines,
        }
    }

    fn place(&self, source: usize) -> Place {
        let number = self.lines() + 1;
        Place { source, number }
    }
}

impl Collector {
    /// A collector for streams with these names.
    pub(crate) fn new(sources: Vec<String>, watchlist: Watchlist) -> Self {
        Self {
            streams: vec![Stream::default(); sources.len()],
            names: sources,
            retention: Retention::new(watchlist),
            notices: Vec::new(),
        }
    }

    /// Adds a stream, and gives its number.
    pub(super) fn add_source(&mut self, name: String) -> usize {
        self.names.push(name);
        self.streams.push(Stream::default());
        self.streams.len() - 1
    }

    pub(super) fn source_count(&self) -> usize {
        self.streams.len()
    }

    /// Takes the next bytes of a stream. They may end anywhere in a line.
    pub(crate) fn feed(&mut self, source: usize, bytes: &[u8]) {
        let Some(stream) = self.streams.get_mut(source) else {
            return;
        };
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            let (piece, place) = (&bytes[start..end], stream.place(source));
            if !stream.unfinished.is_empty() || piece.len() > LONGEST_LINE {
                append(stream, piece, place, &mut self.retention);
                self.retention.take(&stream.unfinished, place);
                stream.unfinished.clear();
            } else if !piece.is_empty() {
                self.retention.take(piece, place);
            }
            match bytes[end] {
                b'\n' => stream.line_feeds += 1,
                _ => stream.returns += 1,
            }
            stream.open = false;
            start = end + 1;
        }
        stream.open |= start < bytes.len();
        let place = stream.place(source);
        append(stream, &bytes[start..], place, &mut self.retention);
    }

    /// Takes a whole further source.
    pub(crate) fn add_file(&mut self, name: String, bytes: &[u8]) {
        self.names.push(name);
        self.streams.push(Stream::default());
        self.feed(self.streams.len() - 1, bytes);
    }

    /// What has been read so far. Cheap enough to call ten times a second.
    pub(crate) fn snapshot(&self) -> Output {
        let mut output = self.retention.output();
        output.sources = self.names.clone();
        output.total_lines = self.total_lines();
        output.notices = self.notices.clone();
        for (name, stream) in self.names.iter().zip(&self.streams) {
            if stream.has_long_line {
                let notice = format!(
                    "{name} has lines over {LONGEST_LINE} bytes, which were read in pieces"
                );
                output.notices.push(notice);
            }
        }
        if output.omitted_lines > 0 {
            output.notices.push(format!(
                "{} lines were searched and left out: the start, the end and the lines around messages are kept",
                output.omitted_lines
            ));
        }
        output
    }

    /// All that was read, unfinished last lines included.
    pub(crate) fn finish(mut self) -> Output {
        for source in 0..self.streams.len() {
            self.close(source);
        }
        self.snapshot()
    }

    /// Takes a stream's unfinished last line.
    pub(super) fn close(&mut self, source: usize) {
        if let Some(stream) = self.streams.get_mut(source)
            && !stream.unfinished.is_empty()
        {
            let last = std::mem::take(&mut stream.unfinished);
            self.retention.take(&last, stream.place(source));
        }
    }

    pub(super) fn lines_in(&self, source: usize) -> u64 {
        self.streams.get(source).map_or(0, Stream::lines)
    }

    fn total_lines(&self) -> u64 {
        let lines = |stream: &Stream| stream.lines() + u64::from(stream.open);
        self.streams.iter().map(lines).sum()
    }

    /// Records a limit that was reached, or damage to the input.
    pub(crate) fn notice(&mut self, text: String) {
        self.notices.push(text);
    }
}

/// Adds to a stream's unfinished line, and hands on each piece that is as long as a line may be.
fn append(stream: &mut Stream, mut bytes: &[u8], place: Place, retention: &mut Retention) {
    while stream.unfinished.len() + bytes.len() > LONGEST_LINE {
        let (piece, rest) = bytes.split_at(LONGEST_LINE - stream.unfinished.len());
        stream.unfinished.extend_from_slice(piece);
        retention.take(&stream.unfinished, place);
        stream.unfinished.clear();
        stream.has_long_line = true;
        bytes = rest;
    }
    stream.unfinished.extend_from_slice(bytes);
}
