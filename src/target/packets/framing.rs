//! Where frames begin in hex that has no offsets. It may have a frame on each line, or wrap frames over many.

use super::link::{self, SHORTEST_ON_WIRE};

/// An ARP frame has this many bytes, and hex is seldom wrapped at so many.
const SHORTEST_USUAL_FRAME: usize = 42;
/// Some tools show a frame's check sequence.
const CHECK_SEQUENCE: usize = 4;

pub struct Line {
    pub bytes: Vec<u8>,
    pub follows_blank_line: bool,
}

struct Text<'a> {
    lines: &'a [Line],
    bytes: Vec<u8>,
    /// Where each line starts in `bytes`, and then where the last one ends.
    starts: Vec<usize>,
    /// Blank lines mean nothing if they stand between all lines.
    blank_lines_part_frames: bool,
}

impl Text<'_> {
    /// The line after the frame that starts at `line`, if the frame's IP header gives a length that ends a line.
    fn end_by_header(&self, line: usize) -> Option<usize> {
        let start = self.starts[line];
        let length = link::stated_length(&self.bytes[start..])?;
        let end = self.starts.partition_point(|other| *other < start + length);
        (self.starts.get(end)? - start <= length.max(SHORTEST_ON_WIRE) + CHECK_SEQUENCE).then_some(end)
    }

    fn starts_frame(&self, line: usize, frame_before: usize) -> bool {
        let rest = &self.bytes[self.starts[line]..];
        let length_before = self.starts[line] - self.starts[frame_before];
        let end_before = self.end_by_header(frame_before);
        if end_before.is_some_and(|end| line < end) || length_before.min(rest.len()) < link::ETHERNET_HEADER {
            return false;
        }
        if link::has_known_ethertype(rest) || (end_before.is_some() && self.end_by_header(line).is_some()) {
            return true;
        }
        let [previous, this] = [line - 1, line].map(|line| self.lines[line].bytes.len());
        let is_parted = self.blank_lines_part_frames && self.lines[line].follows_blank_line;
        // No line of a wrapped frame is longer than the one before.
        let is_whole_line = this >= SHORTEST_USUAL_FRAME && (end_before.is_some() || this > previous);
        length_before >= SHORTEST_USUAL_FRAME && (is_parted || is_whole_line)
    }
}

pub fn frames(lines: &[Line]) -> Vec<Vec<u8>> {
    let mut starts = vec![0];
    let mut bytes = Vec::new();
    for line in lines {
        bytes.extend(&line.bytes);
        starts.push(bytes.len());
    }
    let are_all_parted = lines.iter().skip(1).all(|line| line.follows_blank_line);
    let are_all_long = lines.iter().all(|line| line.bytes.len() >= SHORTEST_USUAL_FRAME);
    let text = Text { lines, bytes, starts, blank_lines_part_frames: !are_all_parted || are_all_long };
    let is_each_a_frame = lines.iter().all(|line| link::has_known_ethertype(&line.bytes));

    let mut frames = Vec::new();
    let mut first_line = 0;
    for line in 1..=lines.len() {
        if line == lines.len() || is_each_a_frame || text.starts_frame(line, first_line) {
            frames.push(text.bytes[text.starts[first_line]..text.starts[line]].to_vec());
            first_line = line;
        }
    }
    frames
}
