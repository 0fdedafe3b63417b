//! Turns bytes into text: gzip, bzip2, byte order marks and UTF-16.

use std::{io, io::Read};

use bzip2::read::MultiBzDecoder;
use flate2::read::MultiGzDecoder;

use crate::failure::{Failure, Result};

/// The limit for one file after decompression. The Prometheus operator's CRDs, the largest common set, are 4.5 MB.
const MAX_MIB: usize = 64;

pub fn read(name: &str, mut reader: impl Read) -> Result<String> {
    let unreadable =
        |error: io::Error| Failure::usage(name, format!("cannot be read: {error}"), "check that the file is complete");
    let mut head = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut head).map_err(unreadable)?;
    let whole = head.as_slice().chain(reader);
    let content: Box<dyn Read> = match head[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
        [b'B', b'Z', b'h', b'1'..=b'9'] => Box::new(MultiBzDecoder::new(whole)),
        _ => Box::new(whole),
    };

    let mut bytes = Vec::new();
    content.take((MAX_MIB << 20) as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > MAX_MIB << 20 {
        return Err(Failure::usage(name, format!("is past the limit of {MAX_MIB} MiB for one file"), "split the file"));
    }
    // A byte order mark selects UTF-16. UTF-16 without a mark decodes as UTF-8 full of NULs, and is refused.
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    if has_errors || text.contains('\0') {
        let line = text.split(['\0', char::REPLACEMENT_CHARACTER]).next().unwrap_or_default().split('\n').count();
        let place = format!("{name}:{line}");
        return Err(Failure::usage(place, "is neither UTF-8 nor UTF-16 text", "save the file as UTF-8"));
    }
    // Files that were joined with `cat` keep a byte order mark at the start of each.
    Ok(text.replace("\n\u{feff}", "\n"))
}
