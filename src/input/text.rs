//! Turns bytes into text: gzip, bzip2, byte order marks and UTF-16.

use std::{
    borrow::Cow,
    io::{self, BufRead, BufReader, Read},
};

use bzip2::read::MultiBzDecoder;
use flate2::read::MultiGzDecoder;

use super::split::starts_a_document;
use crate::failure::{Failure, Result};

/// The limit for one file after decompression. The Prometheus operator's CRDs, the largest common set, are 4.5 MB.
const MAX_MIB: usize = 64;

/// Reads a file in pieces of whole YAML documents, so that a large file need not be in memory at once.
pub struct TextReader<'a> {
    name: String,
    /// This ends one byte after the limit.
    content: io::Take<BufReader<Box<dyn Read + 'a>>>,
    /// The start of the next piece, which has been read already.
    carried: Vec<u8>,
    pub lines_read: u64,
}

impl<'a> TextReader<'a> {
    pub fn new(name: &str, mut reader: impl Read + 'a) -> Result<Self> {
        let mut head = Vec::new();
        reader.by_ref().take(4).read_to_end(&mut head).map_err(|error| unreadable(name, &error))?;
        let whole = io::Cursor::new(head.clone()).chain(reader);
        let content: Box<dyn Read> = match head[..] {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
            [b'B', b'Z', b'h', b'1'..=b'9'] => Box::new(MultiBzDecoder::new(whole)),
            _ => Box::new(whole),
        };
        let content = BufReader::new(content).take((MAX_MIB << 20) as u64 + 1);
        Ok(Self { name: name.into(), content, carried: Vec::new(), lines_read: 0 })
    }

    /// Reads at most `bytes`, and returns the text if the file ends within those.
    pub fn whole_if_within(mut self, bytes: usize) -> Result<Option<String>> {
        self.read_ahead(bytes + 1)?;
        if self.carried.len() > bytes { Ok(None) } else { self.piece(1).map(Some) }
    }

    /// Reads at least `bytes`, and on to the next `---`. The text is empty once the file has ended.
    ///
    /// UTF-16 always comes as one piece, because there no line starts with the bytes of `---`.
    pub fn piece(&mut self, bytes: usize) -> Result<String> {
        self.read_ahead(bytes)?;
        let mut piece = std::mem::take(&mut self.carried);
        loop {
            let start = piece.len();
            let count = self.content.read_until(b'\n', &mut piece).map_err(|error| unreadable(&self.name, &error))?;
            let (before, line) = piece.split_at(start);
            if count == 0 || before.ends_with(b"\n") && starts_a_document(line) {
                self.carried = piece.split_off(start);
                break;
            }
        }
        if self.content.limit() == 0 {
            let cause = format!("is past the limit of {MAX_MIB} MiB for one file");
            return Err(Failure::usage(&self.name, cause, "split the file"));
        }
        let text = self.decode(piece)?;
        self.lines_read += text.bytes().filter(|byte| *byte == b'\n').count() as u64;
        Ok(text)
    }

    pub fn whole(mut self) -> Result<String> {
        self.piece((MAX_MIB << 20) + 1)
    }

    fn read_ahead(&mut self, bytes: usize) -> Result<()> {
        let read = self.content.by_ref().take(bytes as u64).read_to_end(&mut self.carried);
        read.map(drop).map_err(|error| unreadable(&self.name, &error))
    }

    fn decode(&self, bytes: Vec<u8>) -> Result<String> {
        // A byte order mark selects UTF-16. UTF-16 without a mark decodes as UTF-8 full of NULs, and is refused.
        let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
        if has_errors || text.contains('\0') {
            let line = text.split(['\0', char::REPLACEMENT_CHARACTER]).next().unwrap_or_default().split('\n').count();
            let place = format!("{}:{}", self.name, self.lines_read + line as u64);
            return Err(Failure::usage(place, "is neither UTF-8 nor UTF-16 text", "save the file as UTF-8"));
        }
        let mut text = match text {
            Cow::Owned(converted) => converted,
            // The bytes are taken over, because a copy would double the memory of a large file.
            Cow::Borrowed(_) => String::from_utf8(bytes).unwrap_or_default(),
        };
        // Files that were joined with `cat` keep a byte order mark at the start of each.
        if text.contains('\u{feff}') {
            let mut previous = '\n';
            text.retain(|c| std::mem::replace(&mut previous, c) != '\n' || c != '\u{feff}');
        }
        Ok(text)
    }
}

fn unreadable(name: &str, error: &io::Error) -> Failure {
    Failure::usage(name, format!("cannot be read: {error}"), "check that the file is complete")
}
