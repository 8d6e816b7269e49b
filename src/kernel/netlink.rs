//! Listing, making and changing interfaces, in the calling thread's network namespace.

use std::io;

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE, NetlinkBuffer, NetlinkMessage, NetlinkPayload,
};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::link::{InfoKind, LinkAttribute, LinkFlags, LinkInfo, LinkMessage};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_ROUTE;

use crate::model::InterfaceIndex;

fn send(message: RouteNetlinkMessage, flags: u16) -> io::Result<Socket> {
    let mut message = NetlinkMessage::from(message);
    message.header.flags = NLM_F_REQUEST | flags;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    let socket = Socket::new(NETLINK_ROUTE)?;
    socket.send(&bytes, 0)?;
    Ok(socket)
}

fn payload(bytes: &[u8]) -> io::Result<NetlinkPayload<RouteNetlinkMessage>> {
    Ok(NetlinkMessage::deserialize(bytes).map_err(io::Error::other)?.payload)
}

/// Sends one request, and waits for its answer.
pub(super) fn request(message: RouteNetlinkMessage) -> io::Result<()> {
    match payload(&send(message, NLM_F_ACK | NLM_F_CREATE)?.recv_from_full()?.0)? {
        NetlinkPayload::Error(answer) if answer.code.is_some() => Err(answer.to_io()),
        _ => Ok(()),
    }
}

/// Asks for a list. An item that cannot be decoded, as one of a later kernel's may not be, is left out.
pub(super) fn dump(message: RouteNetlinkMessage) -> io::Result<Vec<RouteNetlinkMessage>> {
    let socket = send(message, NLM_F_DUMP)?;
    let mut items = Vec::new();
    loop {
        let bytes = socket.recv_from_full()?.0;
        let mut rest = &bytes[..];
        while let Ok(next) = NetlinkBuffer::new_checked(rest) {
            match payload(rest) {
                Ok(NetlinkPayload::InnerMessage(item)) => items.push(item),
                Ok(NetlinkPayload::Error(answer)) => return Err(answer.to_io()),
                _ if next.message_type() == NLMSG_DONE => return Ok(items),
                _ => {}
            }
            rest = rest.get((next.length() as usize).next_multiple_of(size_of::<u32>())..).unwrap_or_default();
        }
    }
}

pub(super) fn link(attributes: Vec<LinkAttribute>) -> LinkMessage {
    let mut message = LinkMessage::default();
    message.attributes = attributes;
    message
}

pub(super) fn set_up(index: InterfaceIndex) -> io::Result<()> {
    let mut message = link(Vec::new());
    message.header.index = index.0;
    message.header.flags = LinkFlags::Up;
    message.header.change_mask = LinkFlags::Up;
    request(RouteNetlinkMessage::SetLink(message))
}

/// Brings up the interface with this index. If there is none, it makes one that drops whatever it is to send.
pub(super) fn provide_interface(index: InterfaceIndex) -> io::Result<()> {
    let make = |kind| {
        let name = LinkAttribute::IfName(format!("tcost{index}"));
        let mut message = link(vec![name, LinkAttribute::LinkInfo(vec![LinkInfo::Kind(kind)])]);
        message.header.index = index.0;
        request(RouteNetlinkMessage::NewLink(message))?;
        set_up(index)
    };
    // Small kernels often lack the dummy driver. An ifb drops what no tc action has redirected to it.
    set_up(index).or_else(|_| make(InfoKind::Dummy)).or_else(|_| make(InfoKind::Ifb)).or_else(|_| make(InfoKind::Veth))
}
