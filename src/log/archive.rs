//! The files inside a tar or a mail. They are read as streams, and never written to disk.

use std::cell::Cell;
use std::io::{self, Read};
use std::sync::LazyLock;

use mail_parser::{MessageParser, MimeHeaders};
use regex::bytes::Regex;

use super::fixed_regex;
use super::unpack::{Reader, peek};

const MOST_ENTRIES: usize = 20_000;
const MOST_GIB: u64 = 4;
/// A mail is parsed in memory.
const MOST_MAIL_MIB: u64 = 64;
/// The parser's result nests as deeply as the mails do, and is dropped by recursion.
const MOST_ENCLOSED_MAILS: usize = 200;
/// The tar crate holds an entry's long name and attributes in memory.
const MOST_HEADER_BYTES: u64 = 1 << 20;

/// What holds files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Archive {
    Tar,
    Mail,
}

/// A file in a tar, or a mail's body or attachment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Member {
    pub(crate) name: String,
    /// Its place in the archive, where a name may occur twice.
    pub(crate) position: usize,
    /// When it was last written, in seconds since 1970.
    pub(crate) written: Option<u64>,
}

type Visitor<'v> = dyn FnMut(Member, Reader<'_>) + 'v;

/// What may still be taken from one input, the archives inside it included.
pub(super) struct Allowance {
    entries: Cell<usize>,
    bytes: Cell<u64>,
}

impl Allowance {
    pub(super) fn new() -> Self {
        Self {
            entries: MOST_ENTRIES.into(),
            bytes: (MOST_GIB << 30).into(),
        }
    }

    /// A stream that fails once the allowance is spent.
    pub(super) fn limit<'a>(&'a self, stream: impl Read + 'a) -> Reader<'a> {
        Box::new(Limited {
            stream,
            left: &self.bytes,
            limit: format!("{MOST_GIB} GiB in an archive"),
        })
    }

    fn take_entry(&self) -> io::Result<()> {
        let left = self.entries.get().checked_sub(1);
        let left = left.ok_or_else(|| past(&format!("{MOST_ENTRIES} files in an archive")))?;
        self.entries.set(left);
        Ok(())
    }
}

impl Archive {
    /// Which archive a stream is, if any, and the whole stream again.
    pub(super) fn recognise(stream: Reader<'_>) -> io::Result<(Option<Self>, Reader<'_>)> {
        // A mail without MIME has nothing encoded, and reads well as text.
        static MIME_HEADER: LazyLock<Regex> = LazyLock::new(|| {
            fixed_regex(r"\A(?:From [^\n]*\n)?(?:(?:[\w-]+:|[ \t])[^\n]*\n)*?(?i:MIME-Version):")
        });
        let (start, whole) = peek(stream, 64 << 10)?;
        let archive = match start.get(257..263) {
            Some(b"ustar\0" | b"ustar ") if start[..257].contains(&0) => Some(Self::Tar),
            _ => MIME_HEADER.is_match(&start).then_some(Self::Mail),
        };
        Ok((archive, whole))
    }

    /// Visits each file in turn, until the archive ends, is damaged, or passes a limit.
    pub(super) fn visit(
        self,
        stream: Reader<'_>,
        allowance: &Allowance,
        visitor: &mut Visitor<'_>,
    ) -> io::Result<()> {
        match self {
            Self::Tar => visit_tar(stream, allowance, visitor),
            Self::Mail => visit_mail(stream, allowance, visitor),
        }
    }
}

fn visit_tar(
    stream: Reader<'_>,
    allowance: &Allowance,
    visitor: &mut Visitor<'_>,
) -> io::Result<()> {
    let left = Cell::new(MOST_HEADER_BYTES);
    let mut tar = tar::Archive::new(Limited {
        stream,
        left: &left,
        limit: format!("{} MiB in a tar header", MOST_HEADER_BYTES >> 20),
    });
    for (position, entry) in tar.entries()?.enumerate() {
        let mut entry = entry?;
        allowance.take_entry()?;
        left.set(u64::MAX);
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        // As in a folder. macOS also adds a `._NAME` for each file.
        let is_hidden = |part: &str| part.starts_with('.') && part != "." && part != "..";
        let kind = entry.header().entry_type();
        if (kind.is_file() || kind.is_gnu_sparse()) && !path.split('/').any(is_hidden) {
            let member = Member {
                name: shown_name(path.trim_start_matches("./")),
                position,
                written: entry.header().mtime().ok(),
            };
            visitor(member, Box::new(&mut entry));
        }
        io::copy(&mut allowance.limit(entry), &mut io::sink())?;
        left.set(MOST_HEADER_BYTES);
    }
    Ok(())
}

fn visit_mail(
    stream: Reader<'_>,
    allowance: &Allowance,
    visitor: &mut Visitor<'_>,
) -> io::Result<()> {
    static ENCLOSED: LazyLock<Regex> = LazyLock::new(|| {
        fixed_regex(r"(?i)message\s*/\s*(?:rfc822|global)|multipart\s*/\s*digest")
    });
    let mut raw = Vec::new();
    let most = MOST_MAIL_MIB << 20;
    if stream.take(most + 1).read_to_end(&mut raw)? as u64 > most {
        return Err(past(&format!("{MOST_MAIL_MIB} MiB in a mail")));
    }
    if ENCLOSED.find_iter(&raw).count() > MOST_ENCLOSED_MAILS {
        return Err(past(&format!("{MOST_ENCLOSED_MAILS} mails in a mail")));
    }
    let mail = MessageParser::default().parse(&raw);
    let mail = mail.ok_or_else(|| io::Error::other("it is a damaged mail"))?;
    let bodies: Vec<_> = (0..mail.text_body_count())
        .filter_map(|at| mail.body_text(at))
        .collect();
    let bodies = bodies.iter().map(|text| ("body", text.as_bytes()));
    let attachments = mail.attachments().map(|part| {
        let name = part.attachment_name().unwrap_or("attachment");
        (name, part.contents())
    });
    for (position, (name, bytes)) in bodies.chain(attachments).enumerate() {
        allowance.take_entry()?;
        let member = Member {
            name: shown_name(name),
            position,
            written: None,
        };
        visitor(member, Box::new(bytes));
    }
    Ok(())
}

fn shown_name(name: &str) -> String {
    format!("{name:.255}").replace(char::is_control, "?")
}

fn past(limit: &str) -> io::Error {
    io::Error::other(format!("it is past the limit of {limit}: unpack it first"))
}

struct Limited<'a, R> {
    stream: R,
    left: &'a Cell<u64>,
    limit: String,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(left.unwrap_or(0));
        left.map(|_| count).ok_or_else(|| past(&self.limit))
    }
}
