//! A set of Ethernet frames, each with the number of times that it came.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::util::digest::short_digest;

/// The length of an Ethernet header in bytes, which is the kernel's `ETH_HLEN`.
pub const ETHERNET_HEADER: usize = 14;
/// The limit on the length of a frame, in bytes.
pub const LONGEST_FRAME: usize = 65_535;
/// The limit on the number of different frames in one file.
const MOST_DISTINCT: usize = 100_000;

/// A distinct Ethernet frame, and how often it came.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    pub bytes: Vec<u8>,
    pub count: usize,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Packets {
    /// The frames, in order of first appearance.
    pub distinct: Vec<Packet>,
    /// How many packets a capture had cut short. They are padded to their real length with zeros.
    pub padded: usize,
    /// Where each frame is in `distinct`.
    index_of: BTreeMap<Vec<u8>, usize>,
}

impl Packets {
    /// A set of one frame.
    pub fn of(bytes: Vec<u8>) -> Result<Packets> {
        let mut packets = Packets::default();
        packets.add(bytes)?;
        Ok(packets)
    }

    pub(super) fn add(&mut self, bytes: Vec<u8>) -> Result<()> {
        let length = bytes.len();
        ensure!(
            (ETHERNET_HEADER..=LONGEST_FRAME).contains(&length),
            "a packet has {length} bytes; an Ethernet frame has {ETHERNET_HEADER} to {LONGEST_FRAME}"
        );
        if let Some(&index) = self.index_of.get(&bytes) {
            self.distinct[index].count += 1;
            return Ok(());
        }
        ensure!(
            self.distinct.len() < MOST_DISTINCT,
            "it has more than the limit of {MOST_DISTINCT} different packets; cut it with `editcap -r`"
        );
        self.index_of.insert(bytes.clone(), self.distinct.len());
        self.distinct.push(Packet { bytes, count: 1 });
        Ok(())
    }

    /// A digest that is the same for the same packets, however they were saved.
    pub fn digest(&self) -> String {
        let mut parts = Vec::new();
        for packet in &self.distinct {
            parts.push(packet.bytes.clone());
            parts.push((packet.count as u64).to_le_bytes().to_vec());
        }
        short_digest(parts)
    }
}
