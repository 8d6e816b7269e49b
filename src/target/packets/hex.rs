//! Hex as Wireshark, xxd, hexdump -C and tcpdump -xx print it, with or without offsets.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};

use super::framing::{self, Line};
use super::link;

/// Text has at least this share of ASCII. The rest allows for marks such as the dots in Wireshark's dumps.
const LEAST_ASCII_SHARE: f64 = 0.75;
/// The offsets of a dump have from four digits (Wireshark, tcpdump) to eight (xxd, hexdump).
const OFFSET_DIGITS: RangeInclusive<usize> = 4..=8;
/// Wireshark and hexdump print this many bytes on a line, unless they are told otherwise.
const BYTES_PER_LINE: usize = 16;

/// Whether `text` was written as text, and is not a raw frame that happens to decode.
pub fn is_text(text: &str) -> bool {
    let has_control_characters = text.chars().any(|c| c.is_control() && !c.is_whitespace());
    let ascii = text.chars().filter(char::is_ascii).count();
    !has_control_characters && ascii as f64 >= LEAST_ASCII_SHARE * text.chars().count() as f64
}

/// Parses bytes that were typed on the command line, with or without spaces or colons between them.
pub fn hex_bytes(text: &str) -> Result<Vec<u8>> {
    parse_digits(&text.replace([' ', ':'], ""))
}

/// Parses the frames in hex text.
pub fn parse(text: &str) -> Result<Vec<Vec<u8>>> {
    let frames = if text.lines().any(starts_dump) { parse_dumps(text) } else { parse_without_offsets(text) }?;
    if let Some(first) = frames.first() {
        check_byte_order(first)?;
    }
    Ok(frames)
}

fn parse_digits(digits: &str) -> Result<Vec<u8>> {
    if let Some(other) = digits.chars().find(|digit| !digit.is_ascii_hexdigit()) {
        bail!("{other:?} is not a hex digit");
    }
    ensure!(digits.len().is_multiple_of(2), "there is an odd number of hex digits");
    let mut bytes = Vec::new();
    for start in (0..digits.len()).step_by(2) {
        bytes.push(u8::from_str_radix(&digits[start..start + 2], 16)?);
    }
    Ok(bytes)
}

/// The part of `text` before the first `separator`, or all of it if it has none.
fn before<'a>(text: &'a str, separator: &str) -> &'a str {
    match text.split_once(separator) {
        Some((start, _)) => start,
        None => text,
    }
}

/// How a dump sets out its bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DumpStyle {
    /// xxd and tcpdump put a colon after the offset, and print the bytes in groups.
    Groups,
    /// Wireshark and `hexdump -C` have no colon, and print each byte alone.
    SingleBytes,
}

/// A line that starts with an offset.
struct DumpLine<'a> {
    offset: usize,
    style: DumpStyle,
    /// The bytes in hex, and perhaps a column that shows them as characters.
    rest: &'a str,
}

impl DumpLine<'_> {
    fn parse(line: &str) -> Option<DumpLine<'_>> {
        let line = line.trim();
        let (first_word, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        let digits = first_word.trim_start_matches("0x").trim_end_matches(':');
        if !OFFSET_DIGITS.contains(&digits.len()) {
            return None;
        }
        let offset = usize::from_str_radix(digits, 16).ok()?;
        let style = if first_word.ends_with(':') { DumpStyle::Groups } else { DumpStyle::SingleBytes };
        Some(DumpLine { offset, style, rest: rest.trim_start() })
    }

    /// The hex without the column of characters, which is set off by more space than the bytes are, or by a bar.
    fn hex_column(&self) -> &str {
        let gap = match self.style {
            DumpStyle::Groups => "  ",
            DumpStyle::SingleBytes => "   ",
        };
        before(before(self.rest, gap), "|")
    }

    fn leading_bytes(&self) -> usize {
        self.hex_column().split_whitespace().take_while(|word| word.len() == 2 && parse_digits(word).is_ok()).count()
    }

    /// A full line has `width` bytes.
    fn append_to(&self, frame: &mut Vec<u8>, width: usize) -> Result<()> {
        ensure!(
            self.offset == frame.len(),
            "its offset is {:#x}, after {:#x} bytes; copy every line (hexdump needs -v)",
            self.offset,
            frame.len()
        );
        let words = self.hex_column().split_whitespace();
        match self.style {
            DumpStyle::Groups => {
                for group in words {
                    frame.extend(parse_digits(group)?);
                }
            }
            DumpStyle::SingleBytes => {
                for byte in words.take(width) {
                    ensure!(byte.len() <= 2, "it shows words in the machine's byte order; use `hexdump -C` or xxd");
                    frame.extend(parse_digits(byte)?);
                }
            }
        }
        Ok(())
    }
}

/// Whether `line` is the first line of a dump.
fn starts_dump(line: &str) -> bool {
    let Some(dump_line) = DumpLine::parse(line) else { return false };
    if dump_line.offset != 0 || dump_line.rest.is_empty() {
        return false;
    }
    // Bare groups of four digits can start with zeros too, but an offset is never as wide as the word after it.
    let mut widths = line.split_whitespace().map(str::len);
    let first_width = widths.next();
    let second_width = widths.next();
    dump_line.style == DumpStyle::Groups || first_width != second_width
}

/// Parses dumps with offsets. Each one that starts again at offset 0 is another frame.
fn parse_dumps(text: &str) -> Result<Vec<Vec<u8>>> {
    let lines = || text.lines().zip(1..).skip_while(|(line, _)| !starts_dump(line));
    let dump_lines = || lines().filter_map(|(line, _)| DumpLine::parse(line));
    // The second line's offset gives the width. Where no frame has a second line, the longest run of bytes does.
    let width = dump_lines().map(|line| line.offset).filter(|offset| *offset > 0).min();
    let width = width.or_else(|| dump_lines().map(|line| line.leading_bytes()).max()).unwrap_or(0).max(BYTES_PER_LINE);
    let mut frames: Vec<Vec<u8>> = Vec::new();
    for (line, line_number) in lines() {
        // A line with no offset is a title between frames. If it was a line of bytes, the next offset shows the loss.
        let Some(line) = DumpLine::parse(line) else { continue };
        if line.offset == 0 {
            frames.push(Vec::new());
        }
        let frame = frames.last_mut().expect("the first line has offset 0");
        line.append_to(frame, width).with_context(|| format!("line {line_number}"))?;
    }
    Ok(frames)
}

/// Parses bare hex, a string with `\x` escapes, or a C array.
fn parse_without_offsets(text: &str) -> Result<Vec<Vec<u8>>> {
    ensure!(text.matches("= {").count() <= 1, "it holds several C arrays; keep one, or save a capture");
    let mut body = text;
    let mut first_line_number = 1;
    if let Some((declaration, array)) = text.split_once('{') {
        first_line_number += declaration.matches('\n').count();
        body = match array.rsplit_once('}') {
            Some((elements, _)) => elements,
            None => array,
        };
    }

    let mut lines = Vec::new();
    let mut follows_blank_line = false;
    for (line, line_number) in body.lines().zip(first_line_number..) {
        let bytes = parse_bare_line(line).with_context(|| format!("line {line_number}"))?;
        if !bytes.is_empty() {
            lines.push(Line { bytes, follows_blank_line: std::mem::take(&mut follows_blank_line) });
        }
        follows_blank_line |= line.trim().is_empty();
    }
    Ok(framing::frames(&lines))
}

/// Parses the bytes on a line, past its comment, prefixes and punctuation.
fn parse_bare_line(line: &str) -> Result<Vec<u8>> {
    let without_comment = before(before(line, "/*"), "#");
    let without_prefixes = without_comment.replace("\\x", " ").replace("0x", " ");
    let mut bytes = Vec::new();
    for group in without_prefixes.split(|c: char| c.is_whitespace() || ",:-\"'\\".contains(c)) {
        bytes.extend(parse_digits(group)?);
    }
    Ok(bytes)
}

/// Refuses a frame that a tool printed as words in the machine's byte order, which nothing in the text need show.
fn check_byte_order(frame: &[u8]) -> Result<()> {
    let is_known = |bytes: &[u8]| link::has_known_ethertype(bytes) || link::looks_like_bare_ip(bytes, frame.len());
    let first_line = &frame[..frame.len().min(BYTES_PER_LINE)];
    for width in [2, 4, 8] {
        let swapped: Vec<u8> = first_line.chunks(width).flat_map(|word| word.iter().rev().copied()).collect();
        ensure!(
            is_known(frame) || !is_known(&swapped),
            "it shows words of {width} bytes in the machine's byte order, as `od -x` and `xxd -e` do; use plain xxd"
        );
    }
    Ok(())
}
