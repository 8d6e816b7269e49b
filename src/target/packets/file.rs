//! Telling what kind of file holds a user's packets.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::set::Packets;
use super::{capture, hex};
use crate::util::{encoding, files};

/// Any bytes would pass for a raw frame. So the files that are likely to be given by mistake are refused by their
/// magic numbers, each with what to say of it.
const NOT_PACKETS: [(&[u8], &str); 10] = [
    (b"\x1f\x8b\x08", "compressed with gzip; unpack it first"),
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
    /// Reads a capture, hex text, or the raw bytes of one frame.
    pub fn read(path: &Path) -> Result<Packets> {
        Packets::parse(&files::read(path)?).with_context(|| format!("cannot read packets from {}", path.display()))
    }

    fn parse(bytes: &[u8]) -> Result<Packets> {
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
                packets.add(frame)?;
            }
        } else {
            packets.add(bytes.to_vec())?;
        }
        ensure!(!packets.distinct.is_empty(), "it holds no packet");
        Ok(packets)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::target::packets::ETHERNET_HEADER;

    const FRAME: &[u8] = b"\x00\x00\x5e\x00\x53\x01\x02\x00\x00\x00\x00\x02\x08\x00\x45\x00ab";

    /// A pcap file. Each packet is its captured bytes and its length on the wire.
    fn pcap(link_type: u32, packets: &[(&[u8], u32)]) -> Vec<u8> {
        let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
        let mut file = words(&[0xa1b2_c3d4, 0x0004_0002, 0, 0, 65_535, link_type]);
        for (bytes, length) in packets {
            file.extend(words(&[0, 0, bytes.len() as u32, *length]));
            file.extend(*bytes);
        }
        file
    }

    #[test]
    fn every_way_to_copy_a_frame_gives_that_frame() {
        for text in [
            "00005e005301020000000002080045006162",
            "0000 5e00 5301 0200 0000 0002 0800 4500 6162",
            "00:00:5E:00:53:01:02:00:00:00:00:02:08:00:45:00:61:62\r\n",
            "00000000: 0000 5e00 5301 0200 0000 0002 0800 4500  ..^.S.........E.\n00000010: 6162                                     ab\n",
            "Frame 1\n0000   00 00 5e 00 53 01 02 00 00 00 00 02 08 00 45 00   ··^·S·········E·\n0010   61 62                                             ab\n",
            "00000000  00 00 5e 00 53 01 02 00  00 00 00 02 08 00 45 00  |..^.S.........E.|\n00000010  61 62   |ab|\n00000012\n",
            "\t0x0000:  0000 5e00 5301 0200 0000 0002 0800 4500\n\t0x0010:  6162\n",
            "\"\\x00\\x00\\x5e\\x00\\x53\\x01\\x02\\x00\\x00\" \\\n\"\\x00\\x00\\x02\\x08\\x00\\x45\\x00\\x61\\x62\"",
            "char pkt1[18] = {\n0x00, 0x00, 0x5e, 0x00, 0x53, 0x01, 0x02, 0x00, /* 0x41.... */\n0x00, 0x00, 0x00, 0x02, 0x08, 0x00, 0x45, 0x00, 0x61, 0x62 };",
        ] {
            assert_eq!(Packets::parse(text.as_bytes()).unwrap(), Packets::parse(FRAME).unwrap(), "{text}");
        }
    }

    #[test]
    fn a_frame_on_each_line_is_several_frames_and_a_wrapped_one_is_one() {
        let line = "00005e005301020000000002080045006162";
        let count = |text: String| Packets::parse(text.as_bytes()).unwrap().distinct[0].count;
        assert_eq!((count(format!("{line}\n{line}\n")), count(format!("{line}\n{}\n", "ab".repeat(18)))), (2, 1));
    }

    #[test]
    fn hex_that_could_be_misread_is_refused() {
        for (text, cause) in [
            ("0000000 0000 005e 0153 0002 0000 0200 0008 0045\n0000010 6261\n", "byte order"),
            ("0000  00 00 5e 00 53 01 02 00 00 00 00 02 08 00 45 00\n*\n0030  61 62\n", "line 3"),
            ("00005e00530102000000000208004500616", "odd"),
            ("this is no packet at all", "line 1"),
            ("\x7fELF and what follows it", "ELF"),
        ] {
            let error = format!("{:#}", Packets::parse(text.as_bytes()).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_capture_is_weighted_padded_converted_or_refused_by_name() {
        let packets = Packets::parse(&pcap(1, &[(FRAME, 18), (FRAME, 60), (FRAME, 18)])).unwrap();
        let summary: Vec<_> = packets.distinct.iter().map(|packet| (packet.bytes.len(), packet.count)).collect();
        assert_eq!((summary, packets.padded), (vec![(18, 2), (60, 1)], 1));
        assert_eq!(Packets::parse(&pcap(101, &[(&FRAME[14..], 4)])).unwrap().distinct[0].bytes[12..], FRAME[12..]);
        assert!(format!("{:#}", Packets::parse(&pcap(105, &[(FRAME, 18)])).unwrap_err()).contains("IEEE802_11"));
        assert!(format!("{:#}", Packets::parse(&pcap(1, &[(FRAME, 18)])[..50]).unwrap_err()).contains("cut off"));
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded_cases())]

        #[test]
        fn a_damaged_capture_is_refused_or_gives_frames(at in 4..58usize, byte: u8) {
            let mut bytes = pcap(1, &[(FRAME, 18)]);
            bytes[at] = byte;
            let packets = Packets::parse(&bytes).unwrap_or_default();
            prop_assert!(packets.distinct.iter().all(|packet| packet.bytes.len() >= ETHERNET_HEADER));
        }
    }
}
