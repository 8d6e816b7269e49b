//! Hex as Wireshark, xxd, hexdump -C and tcpdump -xx print it, with or without offsets.

use anyhow::{Context, Result, ensure};

pub fn is_text(text: &str) -> bool {
    let ascii = text.chars().filter(char::is_ascii).count();
    text.chars().all(|c| c.is_whitespace() || !c.is_control()) && 4 * ascii >= 3 * text.chars().count()
}

pub fn bytes(digits: &str) -> Result<Vec<u8>> {
    if let Some(stray) = digits.chars().find(|digit| !digit.is_ascii_hexdigit()) {
        anyhow::bail!("{stray:?} is not a hex digit");
    }
    ensure!(digits.len().is_multiple_of(2), "there is an odd number of hex digits");
    (0..digits.len()).step_by(2).map(|at| Ok(u8::from_str_radix(&digits[at..at + 2], 16)?)).collect()
}

/// A line of a dump: its offset, whether a colon follows that, and the rest.
fn dump_line(line: &str) -> Option<(usize, bool, &str)> {
    let (first, rest) = line.trim().split_once([' ', '\t']).unwrap_or((line.trim(), ""));
    let digits = first.trim_start_matches("0x").trim_end_matches(':');
    Some((
        usize::from_str_radix(digits, 16).ok().filter(|_| (4..=8).contains(&digits.len()))?,
        first.ends_with(':'),
        rest.trim_start(),
    ))
}

fn opens_dump(line: &str) -> bool {
    // Bare groups of four digits can start with zeros too, but an offset is never as wide as the group after it.
    let widths: Vec<usize> = line.split_whitespace().take(2).map(str::len).collect();
    dump_line(line)
        .is_some_and(|(offset, colon, rest)| offset == 0 && !rest.is_empty() && (colon || widths[0] != widths[1]))
}

/// Each dump that starts again at offset 0 is another packet.
fn dumps(text: &str) -> Result<Vec<Vec<u8>>> {
    let mut packets: Vec<Vec<u8>> = Vec::new();
    for (line, number) in text.lines().zip(1..).skip_while(|(line, _)| !opens_dump(line)) {
        // Other lines are titles between packets. A lost line of bytes shows in the next offset.
        let Some((offset, colon, rest)) = dump_line(line) else { continue };
        packets.extend((offset == 0).then(Vec::new));
        let packet = packets.last_mut().expect("the first line has offset 0");
        let mut read = || {
            ensure!(
                offset == packet.len(),
                "its offset is {offset:#x}, after {:#x} bytes; copy every line (hexdump needs -v)",
                packet.len()
            );
            // The column of characters is set off by more space than the bytes are.
            let groups = rest
                .split(if colon { "  " } else { "   " })
                .next()
                .unwrap_or_default()
                .split('|')
                .next()
                .unwrap_or_default();
            for group in groups.split_whitespace().take(if colon { usize::MAX } else { 16 }) {
                ensure!(
                    colon || group.len() <= 2,
                    "it shows words in the machine's byte order; use `hexdump -C` or xxd"
                );
                packet.extend(bytes(group)?);
            }
            Ok(())
        };
        read().with_context(|| format!("line {number}"))?;
    }
    Ok(packets)
}

pub fn parse(text: &str) -> Result<Vec<Vec<u8>>> {
    if text.lines().any(opens_dump) {
        return dumps(text);
    }
    ensure!(text.matches("= {").count() <= 1, "it holds several C arrays; keep one, or save a capture");
    let array = text
        .split_once('{')
        .map(|(before, rest)| (before.matches('\n').count(), rest.rsplit_once('}').map_or(rest, |(inside, _)| inside)));
    let (lines_before, body) = array.unwrap_or((0, text));
    let mut lines: Vec<Vec<u8>> = Vec::new();
    for (line, number) in body.lines().zip(lines_before + 1..) {
        let line = line
            .split("/*")
            .next()
            .unwrap_or_default()
            .split('#')
            .next()
            .unwrap_or_default()
            .replace("\\x", " ")
            .replace("0x", " ");
        let mut packet = Vec::new();
        for group in line.split(|c: char| c.is_whitespace() || ",:-\"'\\".contains(c)) {
            packet.extend(bytes(group).with_context(|| format!("line {number}"))?);
        }
        lines.extend((!packet.is_empty()).then_some(packet));
    }
    // A long frame is wrapped over lines, but where every line has a common ethertype in its place, each is a frame.
    let is_frame = |line: &Vec<u8>| {
        matches!(line.get(12..14), Some([0x08, 0x00 | 0x06] | [0x86, 0xdd] | [0x81, 0x00] | [0x88, 0x47 | 0xa8]))
    };
    Ok(if lines.iter().all(is_frame) { lines } else { vec![lines.concat()] })
}
