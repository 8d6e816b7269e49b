//! Turning the bytes of a text file into text.
//!
//! `encoding_rs` decodes, but the encoding is chosen here, because no library call reads the same files. Neither
//! `chardetng` 0.1 nor `charset-normalizer-rs` 1 recognises UTF-16 without a byte-order mark, and the latter takes
//! short files in Windows-1252 for Cyrillic or Chinese.

use anyhow::{Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// Decodes UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark. Every line of the result ends in `\n`.
pub fn decode(bytes: &[u8]) -> Result<String> {
    ensure!(!bytes.starts_with(GZIP_MAGIC), "it is compressed with gzip; unpack it first");
    ensure!(!bytes.starts_with(ZIP_MAGIC), "it is a zip file or a spreadsheet; save it as CSV");
    let (mut encoding, body) = match Encoding::for_bom(bytes) {
        Some((encoding, mark_length)) => (encoding, &bytes[mark_length..]),
        None => (unmarked_encoding(bytes), bytes),
    };
    if encoding == UTF_8 && !is_utf8(body) {
        encoding = WINDOWS_1252;
    }
    let (text, _had_errors) = encoding.decode_without_bom_handling(body);
    ensure!(!text.contains('\0'), "it is not text in UTF-8 or UTF-16; save it as UTF-8");
    if text.contains('\r') { Ok(text.replace("\r\n", "\n").replace('\r', "\n")) } else { Ok(text.into_owned()) }
}

/// Our inputs start with ASCII, so in UTF-16 every second byte at their start is zero.
fn unmarked_encoding(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        [0x01..=0x7f, 0, _, 0, ..] => UTF_16LE,
        [0, 0x01..=0x7f, 0, _, ..] => UTF_16BE,
        _ => UTF_8,
    }
}

/// A file that is cut off inside a character still counts as UTF-8. Its parser will say that it is cut off.
fn is_utf8(bytes: &[u8]) -> bool {
    match std::str::from_utf8(bytes) {
        Ok(_) => true,
        Err(error) => error.error_len().is_none(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
        for bytes in [
            b"ab\xc2\xb5\n".to_vec(),
            b"\xef\xbb\xbfab\xc2\xb5\r\n".to_vec(),
            b"ab\xb5\r".to_vec(),
            utf16("\u{feff}abµ\r\n", u16::to_le_bytes),
            utf16("\u{feff}abµ\r\n", u16::to_be_bytes),
            utf16("abµ\n", u16::to_le_bytes),
            utf16("abµ\n", u16::to_be_bytes),
        ] {
            assert_eq!(decode(&bytes).unwrap(), "abµ\n", "{bytes:?}");
        }
    }
}
