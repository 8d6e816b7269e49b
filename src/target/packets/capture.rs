//! pcap and pcapng.

use anyhow::{Context, Result, anyhow, bail};
use pcap_file::DataLink;
use pcap_file::pcap::PcapReader;
use pcap_file::pcapng::{Block, PcapNgReader};

use super::{LONGEST, Packets};

const PCAPNG: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];

pub fn recognises(bytes: &[u8]) -> bool {
    let pcap = |magic: u32| [0xa1b2_c3d4, 0xa1b2_3c4d].contains(&magic);
    bytes
        .first_chunk()
        .is_some_and(|magic| *magic == PCAPNG || pcap(u32::from_le_bytes(*magic)) || pcap(u32::from_be_bytes(*magic)))
}

/// Gives other link types an Ethernet header in place of their own.
fn as_ethernet(link: DataLink, bytes: &[u8]) -> Result<Vec<u8>> {
    let (header, protocol_at) = match link {
        DataLink::ETHERNET => return Ok(bytes.to_vec()),
        DataLink::RAW | DataLink::IPV4 | DataLink::IPV6 => (0, None),
        DataLink::NULL | DataLink::LOOP => (4, None),
        DataLink::LINUX_SLL => (16, Some(14)),
        DataLink::LINUX_SLL2 => (20, Some(0)),
        other => bail!("its link type is {other:?}, which cannot be made Ethernet; capture on an Ethernet interface"),
    };
    let payload = bytes.get(header..).context("a packet is shorter than its link header")?;
    let protocol = match (protocol_at, payload.first().map(|byte| byte >> 4)) {
        (Some(at), _) => [bytes[at], bytes[at + 1]],
        (None, Some(4)) => [0x08, 0x00],
        (None, Some(6)) => [0x86, 0xdd],
        _ => bail!("a packet of link type {link:?} is neither IPv4 nor IPv6"),
    };
    Ok([&[2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1], &protocol[..], payload].concat())
}

fn damaged(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("the capture is cut off or damaged ({error}); `editcap` can save what is whole")
}

pub fn read(bytes: &[u8], packets: &mut Packets) -> Result<()> {
    let mut add = |link: DataLink, captured: &[u8], length: u32| {
        let mut whole = captured.to_vec();
        whole.resize((length as usize).min(LONGEST + 1), 0);
        packets.padded += usize::from(whole.len() > captured.len());
        packets.add(as_ethernet(link, &whole)?)
    };
    if !bytes.starts_with(&PCAPNG) {
        let mut reader = PcapReader::new(bytes).map_err(damaged)?;
        let link = reader.header().datalink;
        while let Some(packet) = reader.next_raw_packet().transpose().map_err(damaged)? {
            add(link, &packet.data, packet.orig_len.max(packet.incl_len))?;
        }
        return Ok(());
    }
    let mut reader = PcapNgReader::new(bytes).map_err(damaged)?;
    let mut links = Vec::new();
    while let Some((block, _)) = reader.next_block().transpose().map_err(damaged)? {
        let link = |interface: u32| {
            links
                .get(interface as usize)
                .copied()
                .context("a packet names an interface that the capture does not describe")
        };
        match block {
            Block::SectionHeader(_) => links.clear(),
            Block::InterfaceDescription(interface) => links.push(interface.linktype),
            Block::EnhancedPacket(packet) => add(link(packet.interface_id)?, &packet.data, packet.original_len)?,
            Block::SimplePacket(packet) => add(link(0)?, &packet.data, packet.original_len)?,
            Block::Packet(packet) => add(link(packet.interface_id.into())?, &packet.data, packet.original_len)?,
            _ => {}
        }
    }
    Ok(())
}
