//! The built-in packet.

use etherparse::PacketBuilder;

/// These are locally administered addresses.
const SOURCE_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
const DESTINATION_MAC: [u8; 6] = [2, 0, 0, 0, 0, 2];
/// These are in a block that is kept for documentation.
const SOURCE_IP: [u8; 4] = [192, 0, 2, 1];
const DESTINATION_IP: [u8; 4] = [192, 0, 2, 2];
const TIME_TO_LIVE: u8 = 64;
const SOURCE_PORT: u16 = 40_000;
const DISCARD_PORT: u16 = 9;
/// With 42 bytes of headers, this makes a frame of 64.
const PAYLOAD_BYTES: usize = 22;

/// A 64-byte Ethernet frame with a UDP datagram.
pub fn udp_frame() -> Vec<u8> {
    let mut frame = Vec::new();
    PacketBuilder::ethernet2(SOURCE_MAC, DESTINATION_MAC)
        .ipv4(SOURCE_IP, DESTINATION_IP, TIME_TO_LIVE)
        .udp(SOURCE_PORT, DISCARD_PORT)
        .write(&mut frame, &[0; PAYLOAD_BYTES])
        .expect("a Vec takes any write");
    frame
}
