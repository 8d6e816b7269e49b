//! The built-in packet.

use etherparse::PacketBuilder;

/// A 64-byte Ethernet frame with a UDP datagram between two documentation addresses.
pub fn udp_frame() -> Vec<u8> {
    let mut frame = Vec::new();
    PacketBuilder::ethernet2([2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2])
        .ipv4([192, 0, 2, 1], [192, 0, 2, 2], 64)
        .udp(40_000, 9)
        .write(&mut frame, &[0; 22])
        .expect("a Vec takes any write");
    frame
}
