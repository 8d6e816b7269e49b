//! Two namespaces of our own, joined by veth and by nothing else.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};

use libbpf_rs::{TC_INGRESS, TcHook};
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{InfoData, InfoKind, InfoVeth, LinkAttribute, LinkInfo};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};

use super::netlink::{link, request, set_up};
use super::netns::NetNamespace;
use super::program::Program;
use crate::model::InterfaceIndex;

/// The two addresses are from 198.18.0.0/15, which is reserved for benchmarks.
const SENDER_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
pub const RECEIVER_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);
/// The smallest subnet with two hosts.
const PREFIX_LENGTH: u8 = 30;
const SENDER_NAME: &str = "tcost-tx";
pub const RECEIVER_NAME: &str = "tcost-rx";

pub struct VethPair {
    pub sender: NetNamespace,
    pub receiver: NetNamespace,
    /// The receiving end, in its own namespace.
    pub interface: InterfaceIndex,
}

fn bring_up(name: &str, address: Ipv4Addr) -> io::Result<InterfaceIndex> {
    let index = nix::net::if_::if_nametoindex(name)?;
    let mut message = AddressMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.prefix_len = PREFIX_LENGTH;
    message.header.index = index;
    message.attributes = vec![AddressAttribute::Local(address.into())];
    request(RouteNetlinkMessage::NewAddress(message))?;
    set_up(InterfaceIndex(index))?;
    Ok(InterfaceIndex(index))
}

impl VethPair {
    /// Makes the namespaces and the pair. Each end is born in its namespace, so neither is ever seen in ours.
    pub fn new() -> io::Result<VethPair> {
        let sender = NetNamespace::new()?;
        let receiver = NetNamespace::new()?;
        let peer = link(vec![
            LinkAttribute::IfName(RECEIVER_NAME.to_owned()),
            LinkAttribute::NetNsFd(receiver.as_fd().as_raw_fd()),
        ]);
        let veth = LinkAttribute::LinkInfo(vec![
            LinkInfo::Kind(InfoKind::Veth),
            LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(peer))),
        ]);
        sender.within(|| {
            request(RouteNetlinkMessage::NewLink(link(vec![LinkAttribute::IfName(SENDER_NAME.to_owned()), veth])))
        })?;
        sender.within(|| bring_up(SENDER_NAME, SENDER_ADDRESS))?;
        let interface = receiver.within(|| bring_up(RECEIVER_NAME, RECEIVER_ADDRESS))?;
        Ok(VethPair { sender, receiver, interface })
    }

    /// Puts a program on the receiver's clsact ingress, in place of the last. It ends with the namespace.
    pub fn set_classifier(&self, program: &Program) -> io::Result<()> {
        libbpf_rs::set_print(None);
        self.receiver.within(|| {
            let mut hook = TcHook::new(program.as_fd());
            // The handle and the priority name the filter, so the same ones replace it.
            hook.ifindex(self.interface.0 as i32).attach_point(TC_INGRESS).replace(true).handle(1).priority(1);
            hook.create().map_err(io::Error::other)?;
            hook.attach().map_err(io::Error::other)?;
            Ok(())
        })
    }
}
