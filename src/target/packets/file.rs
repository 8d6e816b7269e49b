//! Telling what kind of file holds a user's packets.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use pcap_parser::Linktype;

use super::set::Packets;
use super::{capture, hex, link};
use crate::util::{encoding, files};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
/// Any bytes would pass for a raw frame. So the files that are likely to be given by mistake are refused by their
/// magic numbers, each with what to say of it.
const NOT_PACKETS: [(&[u8], &str); 10] = [
    (GZIP_MAGIC, "compressed with gzip twice; unpack it first"),
    (b"\xfd7zXZ", "compressed with xz; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"),
    (b"\x04\x22\x4d\x18", "compressed with lz4; unpack it first"),
    (b"BZh9", "compressed with bzip2; unpack it first"),
    (b"PK\x03\x04", "a zip file; unpack it first"),
    (b"\x7fELF", "an ELF file, not a packet"),
    (b"\x34\xcd\xb2\xa1", "a modified pcap; convert it with `editcap -F pcap`"),
    (b"\xa1\xb2\xcd\x34", "a modified pcap; convert it with `editcap -F pcap`"),
    (b"snoop\0\0\0", "a snoop capture; convert it with `editcap -F pcap`"),
];

impl Packets {
    /// Reads a capture, hex text, or the raw bytes of one frame. Any of them may be compressed with gzip.
    pub fn read(path: &Path) -> Result<Packets> {
        Packets::parse(&files::read(path)?).with_context(|| format!("cannot read packets from {}", path.display()))
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Packets> {
        if bytes.starts_with(GZIP_MAGIC) {
            Packets::parse_unpacked(&files::read_unpacked(MultiGzDecoder::new(bytes))?)
        } else {
            Packets::parse_unpacked(bytes)
        }
    }

    fn parse_unpacked(bytes: &[u8]) -> Result<Packets> {
        ensure!(!bytes.is_empty(), "the file is empty");
        for (magic, description) in NOT_PACKETS {
            if bytes.starts_with(magic) {
                bail!("it is {description}");
            }
        }
        let mut packets = Packets::default();
        if capture::recognises(bytes) {
            capture::read(bytes, &mut packets)?;
        } else if let Ok(text) = encoding::decode(bytes)
            && hex::is_text(&text)
        {
            for frame in hex::parse(&text)? {
                packets.add_of_unknown_link_type(&frame)?;
            }
        } else {
            packets.add_of_unknown_link_type(bytes)?;
        }
        match &packets.left_out {
            _ if !packets.distinct.is_empty() => Ok(packets),
            Some(left_out) => bail!("it holds no packet that can be run: {}", left_out.first),
            None => bail!("it holds no packet"),
        }
    }

    fn add_of_unknown_link_type(&mut self, bytes: &[u8]) -> Result<()> {
        if !link::looks_like_bare_ip(bytes, bytes.len()) {
            return self.add(bytes, 0);
        }
        self.given_headers += 1;
        self.add(&link::as_ethernet(Linktype::RAW, bytes)?, 0)
    }
}
