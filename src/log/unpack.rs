//! Undoes compression and UTF-16, as the first bytes of a stream call for.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use ruzstd::decoding::errors::FrameDecoderError::ReadFrameHeaderError;
use ruzstd::decoding::errors::ReadFrameHeaderError::SkipFrame;
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// The largest dictionary that a compressed file may ask for.
const WINDOW: u32 = 128 << 20;
/// How many layers of compression are undone.
const LAYERS: usize = 3;

/// Forms that are recognised only to say how to get at the text.
const UNREADABLE: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "a zip archive: unzip it first"),
    (
        b"BZh91AY&SY",
        "compressed with bzip2: pipe it through bzcat",
    ),
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive: unpack it first"),
    (b"\x7fELF", "a program or a core file, not a log"),
    (b"%PDF-", "a PDF file: save the output as text"),
    (b"\x89PNG", "an image: save the output as text"),
    (b"\xff\xd8\xff", "an image: save the output as text"),
];

pub(crate) type Reader<'a> = Box<dyn Read + 'a>;

/// A stream as text, and whether it was compressed.
pub(crate) fn unpack(mut reader: Reader<'_>) -> io::Result<(Reader<'_>, bool)> {
    for layer in 0..=LAYERS {
        let (start, whole) = peek(reader, 512)?;
        reader = match start[..] {
            [0x1f, 0x8b, 8, ..] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                let (whole, most) = (BufReader::new(whole), WINDOW >> 10);
                Box::new(lzma_rust2::XzReader::new_mem_limit(whole, true, most))
            }
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Box::new(Zstd::new(BufReader::new(whole)))
            }
            _ => return Ok((decode(&start, whole)?, layer > 0)),
        };
    }
    Err(io::Error::other("it is compressed too many times over"))
}

/// The first bytes of a stream, and the whole stream again.
pub(super) fn peek(mut reader: Reader<'_>, most: u64) -> io::Result<(Vec<u8>, Reader<'_>)> {
    let mut start = Vec::with_capacity(512);
    let rest = match reader.by_ref().take(most).read_to_end(&mut start) {
        // A terminal would wait for a second end of input.
        Ok(count) if (count as u64) < most => Box::new(io::empty()),
        Ok(_) => reader,
        Err(error) if start.is_empty() => return Err(error),
        Err(error) => Box::new(Failed(Some(error))),
    };
    Ok((start.clone(), Box::new(Cursor::new(start).chain(rest))))
}

fn decode<'a>(start: &[u8], whole: impl Read + 'a) -> io::Result<Reader<'a>> {
    let mut known = UNREADABLE.iter();
    if let Some((_, what)) = known.find(|(magic, _)| start.starts_with(magic)) {
        return Err(io::Error::other(format!("it is {what}")));
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.utf8_passthru(true).strip_bom(true);
    Ok(Box::new(decoder.build(whole)))
}

/// An error that was met while looking ahead, put back in its place.
struct Failed(Option<io::Error>);

impl Read for Failed {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// Reads every frame. The crate's own reader stops in silence after the first.
struct Zstd<R> {
    source: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Zstd<R> {
    fn new(source: R) -> Self {
        let mut frame = FrameDecoder::new();
        frame.set_max_window_size(WINDOW.into());
        Self { source, frame }
    }

    fn next_frame(&mut self) -> io::Result<()> {
        match self.frame.reset(&mut self.source) {
            Err(ReadFrameHeaderError(SkipFrame { length, .. })) => {
                let mut skipped = self.source.by_ref().take(length.into());
                io::copy(&mut skipped, &mut io::sink()).map(drop)
            }
            result => result.map_err(io::Error::other),
        }
    }
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                let decoded = self.frame.decode_blocks(&mut self.source, one_block);
                decoded.map_err(io::Error::other)?;
            } else if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.next_frame()?;
            }
        }
        self.frame.read(buffer)
    }
}
