//! Two namespaces of our own, joined by veth and by nothing else.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};

use libbpf_rs::{TC_INGRESS, TcHook};
use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_ROUTE;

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

/// Sends one request in the calling thread's namespace, and waits for its answer.
fn request(message: RouteNetlinkMessage) -> io::Result<()> {
    let mut message = NetlinkMessage::from(message);
    message.header.flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    let socket = Socket::new(NETLINK_ROUTE)?;
    socket.send(&bytes, 0)?;
    match NetlinkMessage::<RouteNetlinkMessage>::deserialize(&socket.recv_from_full()?.0)
        .map_err(io::Error::other)?
        .payload
    {
        NetlinkPayload::Error(answer) if answer.code.is_some() => Err(answer.to_io()),
        _ => Ok(()),
    }
}

fn link(attributes: Vec<LinkAttribute>) -> LinkMessage {
    let mut message = LinkMessage::default();
    message.attributes = attributes;
    message
}

fn bring_up(name: &str, address: Ipv4Addr) -> io::Result<InterfaceIndex> {
    let index = nix::net::if_::if_nametoindex(name)?;
    let mut message = AddressMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.prefix_len = PREFIX_LENGTH;
    message.header.index = index;
    message.attributes = vec![AddressAttribute::Local(address.into())];
    request(RouteNetlinkMessage::NewAddress(message))?;
    let mut message = link(Vec::new());
    message.header.index = index;
    message.header.flags = LinkFlags::Up;
    message.header.change_mask = LinkFlags::Up;
    request(RouteNetlinkMessage::SetLink(message))?;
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
