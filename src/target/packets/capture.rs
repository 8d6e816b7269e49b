//! Captures in the pcap and pcapng formats.

use anyhow::{Context, Result, anyhow};
use pcap_parser::traits::PcapNGPacketBlock;
use pcap_parser::{Block, Linktype, PcapBlockOwned, PcapNGOption, PcapNGSlice};

use super::link;
use super::set::Packets;

/// The type of a section header block, with which a pcapng file starts. It reads the same in both byte orders.
const PCAPNG_MAGIC: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];
const PCAP_MAGIC_MICROSECONDS: u32 = 0xa1b2_c3d4;
const PCAP_MAGIC_NANOSECONDS: u32 = 0xa1b2_3c4d;

/// A pcap header keeps the link type in the low half of its field. If this bit is set, the top four bits give the
/// length of each frame's check sequence, in 16-bit words.
const PCAP_HAS_CHECK_SEQUENCE: u32 = 1 << 26;
/// In pcapng, this option of an interface gives that length. Bits 5 to 8 of a packet's flags override it.
const IF_FCSLEN: u16 = 13;
const EPB_FLAGS: u16 = 2;
/// The type of the block that early pcapng files keep packets in.
const OBSOLETE_PACKET_BLOCK: u32 = 2;

/// Whether `bytes` start as a capture does.
pub fn recognises(bytes: &[u8]) -> bool {
    let Some(&magic) = bytes.first_chunk() else { return false };
    let is_pcap = |magic: u32| matches!(magic, PCAP_MAGIC_MICROSECONDS | PCAP_MAGIC_NANOSECONDS);
    magic == PCAPNG_MAGIC || is_pcap(u32::from_le_bytes(magic)) || is_pcap(u32::from_be_bytes(magic))
}

/// Adds every packet of a capture to `packets`.
pub fn read(bytes: &[u8], packets: &mut Packets) -> Result<()> {
    if bytes.starts_with(&PCAPNG_MAGIC) { read_pcapng(bytes, packets) } else { read_pcap(bytes, packets) }
}

#[derive(Clone, Copy)]
struct Interface {
    link_type: Linktype,
    /// The bytes of the check sequence that ends each frame. No program ever sees it.
    check_sequence: usize,
}

impl Interface {
    fn add(self, packets: &mut Packets, captured: &[u8], wire_length: u32) -> Result<()> {
        let length = (wire_length as usize).saturating_sub(self.check_sequence);
        let captured = &captured[..length.min(captured.len())];
        match link::as_ethernet(self.link_type, captured) {
            Ok(frame) => packets.add(&frame, length - captured.len()),
            Err(cause) => {
                packets.leave_out(cause.to_string());
                Ok(())
            }
        }
    }
}

fn damaged(packets: &Packets) -> anyhow::Error {
    anyhow!("the capture is cut off or damaged at packet {}; `editcap` can save what is whole", packets.in_file + 1)
}

fn read_pcap(bytes: &[u8], packets: &mut Packets) -> Result<()> {
    let (mut rest, header) = pcap_parser::parse_pcap_header(bytes).map_err(|_| damaged(packets))?;
    let field = header.network.0 as u32;
    let interface = Interface {
        link_type: Linktype((field as u16).into()),
        check_sequence: if field & PCAP_HAS_CHECK_SEQUENCE == 0 { 0 } else { 2 * (field >> 28) as usize },
    };
    let parse = if header.is_bigendian() { pcap_parser::parse_pcap_frame_be } else { pcap_parser::parse_pcap_frame };
    while !rest.is_empty() {
        let (after, packet) = parse(rest).map_err(|_| damaged(packets))?;
        interface.add(packets, packet.data, packet.origlen.max(packet.caplen))?;
        rest = after;
    }
    Ok(())
}

/// A part of a pcapng file. Each has its own byte order, and numbers its interfaces from 0.
#[derive(Default)]
struct Section {
    big_endian: bool,
    interfaces: Vec<Interface>,
}

impl Section {
    fn number(&self, bytes: &[u8]) -> u32 {
        let append = |number: u32, byte: &u8| number << 8 | u32::from(*byte);
        if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
    }

    fn option(&self, options: &[PcapNGOption], code: u16) -> Option<usize> {
        let option = options.iter().find(|option| option.code.0 == code)?;
        Some(self.number(option.as_bytes().ok()?) as usize)
    }

    fn interface(&self, id: u32) -> Result<Interface> {
        self.interfaces.get(id as usize).copied().context("a packet names an interface that the capture lacks")
    }

    /// Such a block starts with an interface of 16 bits, and has the captured length and the wire's at 12 and 16.
    fn add_obsolete(&self, packets: &mut Packets, body: &[u8]) -> Result<()> {
        let (fields, rest) = body.split_at_checked(20).ok_or_else(|| damaged(packets))?;
        let captured = rest.get(..self.number(&fields[12..16]) as usize).ok_or_else(|| damaged(packets))?;
        self.interface(self.number(&fields[..2]))?.add(packets, captured, self.number(&fields[16..]))
    }
}

fn read_pcapng(bytes: &[u8], packets: &mut Packets) -> Result<()> {
    let mut section = Section::default();
    for block in PcapNGSlice::from_slice(bytes).map_err(|_| damaged(packets))? {
        let PcapBlockOwned::NG(block) = block.map_err(|_| damaged(packets))? else { continue };
        match block {
            Block::SectionHeader(header) => section = Section { big_endian: header.big_endian(), ..Section::default() },
            Block::InterfaceDescription(described) => {
                // The standard has said both bits and bytes, and no sequence has as many as 8 bytes.
                let length = section.option(&described.options, IF_FCSLEN).unwrap_or(0);
                let check_sequence = if length < 8 { length } else { length / 8 };
                section.interfaces.push(Interface { link_type: described.linktype, check_sequence });
            }
            Block::EnhancedPacket(packet) => {
                let mut interface = section.interface(packet.if_id)?;
                if let own @ 1.. = section.option(&packet.options, EPB_FLAGS).unwrap_or(0) >> 5 & 0xf {
                    interface.check_sequence = own;
                }
                interface.add(packets, packet.packet_data(), packet.origlen)?;
            }
            Block::SimplePacket(packet) => section.interface(0)?.add(packets, packet.packet_data(), packet.origlen)?,
            Block::Unknown(block) if section.number(&block.block_type.to_le_bytes()) == OBSOLETE_PACKET_BLOCK => {
                section.add_obsolete(packets, block.data)?;
            }
            _ => {}
        }
    }
    Ok(())
}
