//! Link layers: what an Ethernet frame looks like, and how other packets are made into one.

use anyhow::{Context, Result, bail};
use etherparse::EtherType;
use pcap_parser::Linktype;

/// The length of an Ethernet header in bytes, which is the kernel's `ETH_HLEN`.
pub const ETHERNET_HEADER: usize = 14;
/// A shorter frame is padded to this length on the wire.
pub const SHORTEST_ON_WIRE: usize = 60;
const ETHERTYPE_AT: usize = 12;
const VLAN_TAG_BYTES: usize = 4;
const IPV4_HEADER: usize = 20;
const IPV6_HEADER: usize = 40;

/// A packet that was captured without an Ethernet header gets these locally administered addresses.
const DESTINATION_MAC: [u8; 6] = [2, 0, 0, 0, 0, 2];
const SOURCE_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];

const VLAN_ETHERTYPES: [EtherType; 2] = [EtherType::VLAN_TAGGED_FRAME, EtherType::PROVIDER_BRIDGING];
/// ARP, wake-on-LAN, RARP, pause, LACP, MPLS (two), PPPoE (two), EAPOL, experiments (two), LLDP, MACsec, PTP, CFM,
/// FCoE, RoCE, NSH and the old QinQ.
const OTHER_ETHERTYPES: [u16; 20] = [
    0x0806, 0x0842, 0x8035, 0x8808, 0x8809, 0x8847, 0x8848, 0x8863, 0x8864, 0x888e, 0x88b5, 0x88b6, 0x88cc, 0x88e5,
    0x88f7, 0x8902, 0x8906, 0x8915, 0x894f, 0x9100,
];

fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn ethertype(frame: &[u8]) -> Option<EtherType> {
    u16_at(frame, ETHERTYPE_AT).map(EtherType)
}

/// The ethertype that suits a packet with this IP version.
fn ip_ethertype(packet: &[u8]) -> Option<EtherType> {
    match packet.first()? >> 4 {
        4 => Some(EtherType::IPV4),
        6 => Some(EtherType::IPV6),
        _ => None,
    }
}

/// The length that an IP packet's header gives it.
fn ip_length(packet: &[u8]) -> Option<usize> {
    match ip_ethertype(packet)? {
        EtherType::IPV4 => Some(usize::from(u16_at(packet, 2)?)).filter(|length| *length >= IPV4_HEADER),
        _ => Some(IPV6_HEADER + usize::from(u16_at(packet, 4)?)),
    }
}

pub fn has_known_ethertype(frame: &[u8]) -> bool {
    ethertype(frame).is_some_and(|found| {
        [EtherType::IPV4, EtherType::IPV6].contains(&found)
            || VLAN_ETHERTYPES.contains(&found)
            || OTHER_ETHERTYPES.contains(&found.0)
    })
}

/// A frame of IEEE 802.3, such as the spanning tree's, has its length where others have their ethertype.
pub fn looks_like_ethernet(frame: &[u8], length: usize) -> bool {
    let stated_length = ethertype(frame).map(|field| ETHERNET_HEADER + usize::from(field.0));
    has_known_ethertype(frame)
        || stated_length.is_some_and(|stated| stated == length || (stated < length && length == SHORTEST_ON_WIRE))
}

/// Whether these are the first bytes of an IP packet of this length that has no link header.
pub fn looks_like_bare_ip(packet: &[u8], length: usize) -> bool {
    let may_be_padded = length + ETHERNET_HEADER == SHORTEST_ON_WIRE;
    !has_known_ethertype(packet)
        && ip_length(packet).is_some_and(|stated| stated == length || (stated < length && may_be_padded))
}

/// The length that the frame, or the bare IP packet, at the start of `bytes` has by its IP header.
pub fn stated_length(bytes: &[u8]) -> Option<usize> {
    if !has_known_ethertype(bytes) {
        return ip_length(bytes);
    }
    let mut at = ETHERTYPE_AT;
    while VLAN_ETHERTYPES.contains(&EtherType(u16_at(bytes, at)?)) {
        at += VLAN_TAG_BYTES;
    }
    let (ethertype, packet) = (EtherType(u16_at(bytes, at)?), &bytes[at + 2..]);
    if ip_ethertype(packet)? == ethertype { Some(at + 2 + ip_length(packet)?) } else { None }
}

pub fn has_vlan_tag(frame: &[u8], length: usize) -> bool {
    length >= ETHERNET_HEADER + VLAN_TAG_BYTES && ethertype(frame).is_some_and(|found| VLAN_ETHERTYPES.contains(&found))
}

/// Takes the outer VLAN tag off, as the kernel does before any program but an XDP one sees a frame.
pub fn remove_vlan_tag(frame: &mut Vec<u8>) {
    if has_vlan_tag(frame, frame.len()) {
        frame.drain(ETHERTYPE_AT..ETHERTYPE_AT + VLAN_TAG_BYTES);
    }
}

/// Gives a packet of another link type an Ethernet header in place of its own. An error says what the packet is.
pub fn as_ethernet(link_type: Linktype, packet: &[u8]) -> Result<Vec<u8>> {
    const WIFI: [Linktype; 2] = [Linktype(105), Linktype(127)];
    const REMEDY: &str = "which cannot be made Ethernet; capture on an Ethernet interface";
    // A header that holds no ethertype is followed by an IP packet.
    let (header_length, ethertype_at) = match link_type {
        Linktype::ETHERNET => return Ok(packet.to_vec()),
        Linktype::RAW | Linktype::IPV4 | Linktype::IPV6 => (0, None),
        Linktype::NULL | Linktype::LOOP => (4, None),
        Linktype::LINUX_SLL => (16, Some(14)),
        Linktype::LINUX_SLL2 => (20, Some(0)),
        other if WIFI.contains(&other) => bail!("is of link type {} (Wi-Fi), {REMEDY}", other.0),
        other => bail!("is of link type {}, {REMEDY}", other.0),
    };
    let payload = packet.get(header_length..).context("is shorter than its link header")?;
    let ethertype = match ethertype_at {
        Some(at) => u16_at(packet, at).map(EtherType),
        None => ip_ethertype(payload),
    };
    let ethertype =
        ethertype.with_context(|| format!("is neither IPv4 nor IPv6, as its link type {link_type} says it is"))?;
    Ok([&DESTINATION_MAC[..], &SOURCE_MAC, &ethertype.0.to_be_bytes(), payload].concat())
}
