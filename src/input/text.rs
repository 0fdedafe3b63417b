//! Turns bytes into text: gzip, bzip2, byte order marks and UTF-16.

use std::{io, io::Read};

use bzip2::read::MultiBzDecoder;
use flate2::read::MultiGzDecoder;

use crate::failure::{Failure, Result};

/// Per file, once unpacked. The Prometheus operator's CRDs, the largest set in common use, are 4.5 MB.
const MAX_MIB: usize = 64;

pub fn read(name: &str, mut reader: impl Read) -> Result<String> {
    let unreadable =
        |error: io::Error| Failure::usage(name, format!("cannot be read: {error}"), "check that the file is whole");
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
    let text = decode(bytes).map_err(|line| {
        Failure::usage(format!("{name}:{line}"), "is neither UTF-8 nor UTF-16 text", "save the file as UTF-8")
    })?;
    // Files joined with `cat` keep a byte order mark at the start of each.
    Ok(if text.contains('\u{feff}') { text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n") } else { text })
}

/// The error is the line of the first byte that does not decode.
fn decode(bytes: Vec<u8>) -> Result<String, usize> {
    let unit = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => u16::from_be_bytes,
        _ => {
            return String::from_utf8(bytes).map_err(|error| {
                let valid = error.as_bytes().split_at(error.utf8_error().valid_up_to()).0;
                valid.split(|byte| *byte == b'\n').count()
            });
        }
    };
    let (units, odd) = bytes.as_chunks::<2>();
    let mut text = String::new();
    for character in char::decode_utf16(units.iter().copied().map(unit)) {
        text.push(character.map_err(|_| text.split('\n').count())?);
    }
    if odd.is_empty() { Ok(text) } else { Err(text.split('\n').count()) }
}
