//! Users' packets: raw bytes, hex text, or a capture.

mod capture;
mod file;
mod hex;
mod set;

pub use self::hex::hex_bytes;
pub use self::set::{ETHERNET_HEADER, Packets};
