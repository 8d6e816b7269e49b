//! Captures in the pcap and pcapng formats.

use anyhow::{Context, Result, anyhow, bail};
use etherparse::EtherType;
use pcap_file::DataLink;
use pcap_file::pcap::PcapReader;
use pcap_file::pcapng::{Block, PcapNgReader};

use super::set::{LONGEST_FRAME, Packets};

/// The type of a section header block, with which a pcapng file starts. It reads the same in both byte orders.
const PCAPNG_MAGIC: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];
const PCAP_MAGIC_MICROSECONDS: u32 = 0xa1b2_c3d4;
const PCAP_MAGIC_NANOSECONDS: u32 = 0xa1b2_3c4d;

/// A packet that was captured without an Ethernet header gets these locally administered addresses.
const DESTINATION_MAC: [u8; 6] = [2, 0, 0, 0, 0, 2];
const SOURCE_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];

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

fn read_pcap(bytes: &[u8], packets: &mut Packets) -> Result<()> {
    let mut reader = PcapReader::new(bytes).map_err(damaged)?;
    let link_type = reader.header().datalink;
    while let Some(packet) = reader.next_raw_packet() {
        let packet = packet.map_err(damaged)?;
        add(packets, link_type, &packet.data, packet.orig_len.max(packet.incl_len))?;
    }
    Ok(())
}

fn read_pcapng(bytes: &[u8], packets: &mut Packets) -> Result<()> {
    let mut reader = PcapNgReader::new(bytes).map_err(damaged)?;
    // Each section numbers its interfaces from 0, in the order that it describes them.
    let mut link_types = Vec::new();
    while let Some(block) = reader.next_block() {
        let (block, _) = block.map_err(damaged)?;
        let link_type_of = |interface: u32| {
            let link_type = link_types.get(interface as usize).copied();
            link_type.context("a packet names an interface that the capture does not describe")
        };
        match block {
            Block::SectionHeader(_) => link_types.clear(),
            Block::InterfaceDescription(interface) => link_types.push(interface.linktype),
            Block::EnhancedPacket(packet) => {
                add(packets, link_type_of(packet.interface_id)?, &packet.data, packet.original_len)?;
            }
            Block::SimplePacket(packet) => add(packets, link_type_of(0)?, &packet.data, packet.original_len)?,
            Block::Packet(packet) => {
                add(packets, link_type_of(packet.interface_id.into())?, &packet.data, packet.original_len)?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn damaged(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("the capture is cut off or damaged ({error}); `editcap` can save what is whole")
}

/// Adds one packet, padded with zeros to the length that it had on the wire.
fn add(packets: &mut Packets, link_type: DataLink, captured: &[u8], wire_length: u32) -> Result<()> {
    // A damaged length could ask for gigabytes, so the padding stops just past the limit.
    let length = (wire_length as usize).min(LONGEST_FRAME + 1);
    if length > captured.len() {
        packets.padded += 1;
    }
    let mut packet = captured.to_vec();
    packet.resize(length, 0);
    packets.add(as_ethernet(link_type, packet)?)
}

/// The layout of a link-layer header other than Ethernet's.
struct LinkHeader {
    length: usize,
    /// Where it holds the ethertype. If it holds none, an IP packet follows it.
    ethertype_offset: Option<usize>,
}

/// Gives a packet of another link type an Ethernet header in place of its own.
fn as_ethernet(link_type: DataLink, packet: Vec<u8>) -> Result<Vec<u8>> {
    let header = match link_type {
        DataLink::ETHERNET => return Ok(packet),
        DataLink::RAW | DataLink::IPV4 | DataLink::IPV6 => LinkHeader { length: 0, ethertype_offset: None },
        DataLink::NULL | DataLink::LOOP => LinkHeader { length: 4, ethertype_offset: None },
        DataLink::LINUX_SLL => LinkHeader { length: 16, ethertype_offset: Some(14) },
        DataLink::LINUX_SLL2 => LinkHeader { length: 20, ethertype_offset: Some(0) },
        other => bail!("its link type is {other:?}, which cannot be made Ethernet; capture on an Ethernet interface"),
    };
    let payload = packet.get(header.length..).context("a packet is shorter than its link header")?;
    let ip_version = payload.first().map(|byte| byte >> 4);
    let ethertype = match (header.ethertype_offset, ip_version) {
        (Some(offset), _) => [packet[offset], packet[offset + 1]],
        (None, Some(4)) => EtherType::IPV4.0.to_be_bytes(),
        (None, Some(6)) => EtherType::IPV6.0.to_be_bytes(),
        _ => bail!("a packet of link type {link_type:?} is neither IPv4 nor IPv6"),
    };
    Ok([&DESTINATION_MAC[..], &SOURCE_MAC, &ethertype, payload].concat())
}
