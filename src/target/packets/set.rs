//! A set of Ethernet frames, each with the number of times that it came.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::link::ETHERNET_HEADER;
use crate::util::digest::short_digest;

/// The limit on the length of a frame, in bytes.
const LONGEST_FRAME: usize = 65_535;
/// The limit on the number of different frames in one file.
const MOST_DISTINCT: usize = 100_000;

/// An Ethernet frame. The zeros at its end take no memory, so nor does what a capture has cut off.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frame {
    start: Rc<[u8]>,
    pub length: usize,
}

impl Frame {
    pub fn bytes(&self) -> Vec<u8> {
        self.first(self.length)
    }

    /// Its first `count` bytes, or all if it has fewer.
    pub(super) fn first(&self, count: usize) -> Vec<u8> {
        let mut bytes = self.start[..count.min(self.start.len())].to_vec();
        bytes.resize(count.min(self.length), 0);
        bytes
    }
}

/// A frame, by its place in [`Packets::distinct`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PacketIndex(pub u32);

/// A distinct frame, and how often it came.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    pub frame: Frame,
    pub count: usize,
    /// Where it first came in its file, from 1, as Wireshark counts.
    pub number: usize,
}

/// The packets of a file that no program can be given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeftOut {
    pub count: usize,
    /// A sentence that gives the first one's number, and what is wrong with it.
    pub first: String,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Packets {
    /// The frames, in order of first appearance.
    pub distinct: Vec<Packet>,
    /// Every packet, in the file's order.
    pub order: Vec<PacketIndex>,
    /// How many packets the file has, with repeats and with those left out.
    pub(super) in_file: usize,
    pub(super) left_out: Option<LeftOut>,
    /// How many packets a capture had cut short. They are padded to their real length with zeros.
    pub(super) padded: usize,
    /// How many packets were taken for IP with no link header, in a file that names no link type.
    pub(super) given_headers: usize,
    /// Where each frame is in `distinct`.
    index_of: BTreeMap<Frame, PacketIndex>,
}

impl Packets {
    /// A set of one frame.
    pub fn of(bytes: &[u8]) -> Result<Packets> {
        let mut packets = Packets::default();
        packets.add(bytes, 0)?;
        Ok(packets)
    }

    pub fn indexes(&self) -> impl Iterator<Item = PacketIndex> + use<> {
        (0..self.distinct.len() as u32).map(PacketIndex)
    }

    /// The packets before the one with this number in the file, and that one.
    pub fn up_to(&self, number: usize) -> Result<(&[PacketIndex], PacketIndex)> {
        ensure!(number <= self.in_file, "there is no packet {number}, since there are only {}", self.in_file);
        // Where some were left out, only the first appearance of each packet has its number.
        let at = match self.left_out {
            None => Some(number - 1),
            Some(_) => self.order.iter().position(|packet| self.get(*packet).number == number),
        };
        let at =
            at.with_context(|| format!("packet {number} cannot be run, or repeats an earlier one; choose another"))?;
        Ok((&self.order[..at], self.order[at]))
    }

    pub fn get(&self, index: PacketIndex) -> &Packet {
        &self.distinct[index.0 as usize]
    }

    /// Adds the next packet of a file. A capture had cut `missing` bytes off its end.
    pub(super) fn add(&mut self, bytes: &[u8], missing: usize) -> Result<()> {
        let length = bytes.len().saturating_add(missing);
        if !(ETHERNET_HEADER..=LONGEST_FRAME).contains(&length) {
            self.leave_out(format!("has {length} bytes; an Ethernet frame has {ETHERNET_HEADER} to {LONGEST_FRAME}"));
            return Ok(());
        }
        self.in_file += 1;
        self.padded += usize::from(missing > 0);
        let before_zeros = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        let frame = Frame { start: bytes[..before_zeros].into(), length };
        if let Some(&index) = self.index_of.get(&frame) {
            self.distinct[index.0 as usize].count += 1;
            self.order.push(index);
            return Ok(());
        }
        ensure!(
            self.distinct.len() < MOST_DISTINCT,
            "it has more than the limit of {MOST_DISTINCT} different packets; cut it with `editcap -r`"
        );
        let index = PacketIndex(self.distinct.len() as u32);
        self.index_of.insert(frame.clone(), index);
        self.order.push(index);
        self.distinct.push(Packet { frame, count: 1, number: self.in_file });
        Ok(())
    }

    /// Passes over the next packet of a file. `cause` follows the packet's number in a sentence.
    pub(super) fn leave_out(&mut self, cause: String) {
        self.in_file += 1;
        let first = || LeftOut { count: 0, first: format!("packet {} {cause}", self.in_file) };
        self.left_out.get_or_insert_with(first).count += 1;
    }

    /// A digest that is the same for the same packets, however they were saved.
    pub fn digest(&self) -> String {
        let parts = |packet: &Packet| [packet.frame.bytes(), (packet.count as u64).to_le_bytes().to_vec()];
        short_digest(self.distinct.iter().flat_map(parts))
    }
}
