//! Users' packets: raw bytes, hex text, or a capture.

mod capture;
mod doubts;
mod file;
mod framing;
mod hex;
mod link;
mod set;
#[cfg(test)]
mod tests;

pub use self::hex::hex_bytes;
pub use self::link::{ETHERNET_HEADER, remove_vlan_tag};
pub use self::set::{PacketIndex, Packets};
