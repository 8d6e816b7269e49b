//! Packet files as people bring them.

use proptest::prelude::*;

use super::*;
use crate::results::ResultFile;
use crate::workload::packet::udp_frame;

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
    let summary: Vec<_> = packets.distinct.iter().map(|packet| (packet.frame.length, packet.count)).collect();
    assert_eq!((summary, packets.padded), (vec![(18, 2), (60, 1)], 1));
    assert_eq!(Packets::parse(&pcap(101, &[(&FRAME[14..], 4)])).unwrap().distinct[0].frame.bytes()[12..], FRAME[12..]);
    assert!(format!("{:#}", Packets::parse(&pcap(105, &[(FRAME, 18)])).unwrap_err()).contains("Wi-Fi"));
    assert!(format!("{:#}", Packets::parse(&pcap(1, &[(FRAME, 18)])[..50]).unwrap_err()).contains("cut off"));
}

fn hex(bytes: &[u8], separator: &str) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(separator)
}

fn wrapped(bytes: &[u8], width: usize) -> String {
    bytes.chunks(width).map(|line| hex(line, " ") + "\n").collect()
}

fn with_ethertype(ethertype: u16) -> Vec<u8> {
    let mut frame = udp_frame();
    frame[12..14].copy_from_slice(&ethertype.to_be_bytes());
    frame
}

/// Every frame of a file, with repeats.
fn frames(file: impl AsRef<[u8]>) -> Vec<Vec<u8>> {
    let packets = Packets::parse(file.as_ref()).unwrap();
    packets.distinct.iter().flat_map(|packet| vec![packet.frame.bytes(); packet.count]).collect()
}

fn warnings(file: impl AsRef<[u8]>) -> String {
    let mut result = ResultFile::default();
    Packets::parse(file.as_ref()).unwrap().warn(true, &mut result);
    result.warnings.iter().map(|warning| format!("{}: {}\n", warning.code, warning.message)).collect()
}

#[test]
fn frames_are_told_apart_with_or_without_wrapping_and_blank_lines() {
    let (ip, arp, odd) = (udp_frame(), with_ethertype(0x0806)[..42].to_vec(), with_ethertype(0x1234));
    for (all, widths, between) in [
        (vec![ip.clone(), ip.clone(), odd.clone()], vec![64], ""),
        (vec![ip.clone(), arp.clone(), with_ethertype(0x88cc)], vec![8, 16, 30, 64], ""),
        (vec![odd.clone(), odd.clone(), ip.clone()], vec![16, 30, 64], "\n"),
        (vec![ip[..48].to_vec(), arp.clone()], vec![30], "\n"),
    ] {
        for width in widths {
            let text = all.iter().map(|frame| wrapped(frame, width)).collect::<Vec<_>>().join(between);
            assert_eq!(frames(&text), all, "{text}");
        }
    }
    assert_eq!(frames(wrapped(&odd, 16).replace('\n', "\n\n")), [odd]);
    let with_trailer = [ip, vec![0xaa; 64]].concat();
    assert_eq!(frames(wrapped(&with_trailer, 16)), [with_trailer]);
}

#[test]
fn a_frame_inside_a_tunnel_stays_inside() {
    let mut outer = [udp_frame(), udp_frame()].concat();
    outer[17] += 64;
    assert_eq!(frames(wrapped(&outer, 16)), [outer]);
}

#[test]
fn a_dump_may_be_of_any_width() {
    for width in [8, 16, 32, 64] {
        let line = |(nth, bytes)| format!("{:04x}  {}\n", nth * width, hex(bytes, " "));
        assert_eq!(frames(udp_frame().chunks(width).enumerate().map(line).collect::<String>()), [udp_frame()]);
    }
}

#[test]
fn words_in_the_machines_byte_order_are_refused() {
    for bytes in [udp_frame(), udp_frame()[ETHERNET_HEADER..].to_vec()] {
        for width in [2, 4] {
            let word = |word: &[u8]| hex(&word.iter().rev().copied().collect::<Vec<_>>(), "") + " ";
            let error = Packets::parse(bytes.chunks(width).map(word).collect::<String>().as_bytes()).unwrap_err();
            assert!(error.to_string().contains("byte order"), "{error}");
        }
    }
}

#[test]
fn bare_ip_gets_a_header_unless_its_file_says_that_it_has_one() {
    let ip = &udp_frame()[ETHERNET_HEADER..];
    for file in [wrapped(ip, 16).into_bytes(), ip.to_vec()] {
        assert_eq!(frames(&file)[0][12..], udp_frame()[12..]);
        assert!(warnings(&file).starts_with("link-header-added: 1 packet"));
    }
    assert_eq!(frames(wrapped(ip, 16).repeat(2)).len(), 2);
    let mislabelled = pcap(1, &[(ip, 50)]);
    assert_eq!(frames(&mislabelled), [ip]);
    assert!(warnings(&mislabelled).starts_with("not-ethernet") && warnings(&mislabelled).contains("rawip"));
    assert_eq!(warnings(udp_frame()), "");
}

#[test]
fn odd_packets_are_left_out_and_counted() {
    let file = pcap(1, &[(FRAME, 18), (&FRAME[..10], 10), (FRAME, 70_000), (FRAME, 18)]);
    assert_eq!(frames(&file), [FRAME, FRAME]);
    let expected =
        "packets-left-out: left out 2 of 4 packets: packet 2 has 10 bytes; an Ethernet frame has 14 to 65535\n";
    assert_eq!(warnings(&file), expected);
    assert!(warnings(pcap(101, &[(&FRAME[14..], 4), (FRAME, 18)])).contains("packet 2 is neither IPv4 nor IPv6"));
}

/// A pcapng file of one interface and one packet. Each option is a code and a value.
fn pcapng(big_endian: bool, interface_option: (u16, &[u8]), packet_block: u32, packet: &[u8]) -> Vec<u8> {
    let word = |word: u32| if big_endian { word.to_be_bytes() } else { word.to_le_bytes() }.to_vec();
    let half = |half: u16| if big_endian { half.to_be_bytes() } else { half.to_le_bytes() }.to_vec();
    let block = |kind: u32, parts: &[&[u8]]| {
        let mut body = parts.concat();
        body.resize(body.len().next_multiple_of(4), 0);
        let length = word(body.len() as u32 + 12);
        [word(kind), length.clone(), body, length].concat()
    };
    let (code, value) = interface_option;
    let length = word(packet.len() as u32);
    [
        block(0x0a0d_0d0a, &[&word(0x1a2b_3c4d), &half(1), &half(0), &[0xff; 8]]),
        block(1, &[&half(1), &[0; 6], &half(code), &half(value.len() as u16), value]),
        block(packet_block, &[&[0; 12], &length, &length, packet]),
    ]
    .concat()
}

#[test]
fn every_way_to_save_a_capture_gives_its_frame() {
    let checked = [FRAME, b"\xde\xad\xbe\xef"].concat();
    let mut files = vec![pcap(0x2400_0001, &[(&checked, 22)])];
    for big_endian in [false, true] {
        files.push(pcapng(big_endian, (2, b"r\xe9seau"), 6, FRAME));
        files.push(pcapng(big_endian, (2, b"eth0"), 2, FRAME));
        files.extend([4, 32].map(|length| pcapng(big_endian, (13, &[length]), 6, &checked)));
    }
    files.push(pcap(1, &[(FRAME, 18)]).chunks(24).flat_map(crate::util::files::gzipped).collect());
    for file in files {
        assert_eq!(frames(&file), [FRAME], "{file:x?}");
    }
}

/// Saved results are paired by this digest.
#[test]
fn the_digest_is_that_of_the_padded_frames() {
    let padded = [FRAME, &[0; 42]].concat();
    let expected = crate::util::digest::short_digest([padded.clone(), 2u64.to_le_bytes().to_vec()]);
    assert_eq!(Packets::parse(&pcap(1, &[(FRAME, 60), (&padded, 60)])).unwrap().digest(), expected);
}

proptest! {
    #![proptest_config(crate::util::testing::seeded_cases())]

    #[test]
    fn a_damaged_pcapng_is_refused_or_gives_frames(at in 4..108usize, byte: u8, big_endian: bool) {
        let mut bytes = pcapng(big_endian, (13, &[4]), 6, FRAME);
        bytes[at] = byte;
        let packets = Packets::parse(&bytes).unwrap_or_default();
        prop_assert!(packets.distinct.iter().all(|packet| packet.frame.length >= ETHERNET_HEADER));
    }

    #[test]
    fn a_damaged_capture_is_refused_or_gives_frames(at in 4..58usize, byte: u8) {
        let mut bytes = pcap(1, &[(FRAME, 18)]);
        bytes[at] = byte;
        let packets = Packets::parse(&bytes).unwrap_or_default();
        prop_assert!(packets.distinct.iter().all(|packet| packet.frame.length >= ETHERNET_HEADER));
    }
}
