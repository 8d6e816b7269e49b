//! What a user should know of how their packets were taken.

use super::link::{self, ETHERNET_HEADER};
use super::set::{LeftOut, Packet, Packets};
use crate::model::WarningCode;
use crate::results::ResultFile;
use crate::util::text::counted;

impl Packets {
    /// `removes_tags` says whether the programs get frames without their outer VLAN tag.
    pub fn warn(&self, removes_tags: bool, result: &mut ResultFile) {
        if let Some(LeftOut { count, first }) = &self.left_out {
            let message = format!("left out {count} of {}: {first}", counted(self.in_file, "packet"));
            result.warn(WarningCode::PacketsLeftOut, message);
        }
        if self.padded > 0 {
            let padded = counted(self.padded, "packet");
            let message = format!("what the capture had cut off {padded} was padded with zeros; capture with -s 0");
            result.warn(WarningCode::PacketsPadded, message);
        }
        if self.given_headers > 0 {
            let message = format!(
                "{} began with an IP header, and got an Ethernet header in front; `tcpdump -xx` prints the real one",
                counted(self.given_headers, "packet")
            );
            result.warn(WarningCode::LinkHeaderAdded, message);
        }
        if let Some(message) = self.unlike_ethernet() {
            result.warn(WarningCode::NotEthernet, message);
        }
        let tagged = self.count_of(link::has_vlan_tag);
        if removes_tags && tagged > 0 {
            let message = format!(
                "the outer VLAN tag was taken off {}, as the kernel does before this hook; a test run cannot put it \
                 in vlan_tci, which reads 0",
                counted(tagged, "packet")
            );
            result.warn(WarningCode::VlanTagRemoved, message);
        }
    }

    fn count_of(&self, test: fn(&[u8], usize) -> bool) -> usize {
        self.distinct.iter().filter(|packet| passes(packet, test)).map(|packet| packet.count).sum()
    }

    /// Real traffic has a few frames of rare kinds, so this speaks only if at least half are odd.
    fn unlike_ethernet(&self) -> Option<String> {
        let (all, like) = (self.count_of(|_, _| true), self.count_of(link::looks_like_ethernet));
        let first = self.distinct.iter().find(|packet| !passes(packet, link::looks_like_ethernet))?;
        let remedy = if passes(first, link::looks_like_bare_ip) {
            "it looks like IP with no link header, so relabel the capture with `editcap -T rawip`"
        } else {
            "check that the bytes start at the Ethernet header"
        };
        (2 * like <= all).then(|| {
            format!(
                "the bytes do not look like Ethernet in {} of {}, and were run as they are. Packet {} has no known \
                 ethertype; {remedy}",
                all - like,
                counted(all, "packet"),
                first.number
            )
        })
    }
}

/// `test` gets the packet's Ethernet header and its length.
fn passes(packet: &Packet, test: fn(&[u8], usize) -> bool) -> bool {
    test(&packet.frame.first(ETHERNET_HEADER), packet.frame.length)
}
