//! What a test run is given besides the packet.

use anyhow::{Result, ensure};

use super::packets::hex_bytes;
use super::settings::encode::encode;
use super::settings::enumerators::Enumerators;
use super::settings::value::{Placed, Written};
use crate::bpf::history::Feature;
use crate::bpf::prog_type::BpfProgType;
use crate::model::{InterfaceIndex, Series};
use crate::object::layout::Layout;
use crate::util::text::no_such;

/// Every field of a packet's context that can be set by name is a `u32`.
const FIELD_BYTES: usize = 4;
/// A raw tracepoint has up to this many arguments, `arg0` and on, of 64 bits each.
const MOST_ARGUMENTS: usize = 12;
const ARGUMENT_BYTES: usize = 8;
/// Where `struct xdp_md` has `data_end`. A test run cuts the packet to the length that it finds there (Linux 5.15).
const XDP_DATA_END: usize = 4;

/// The fields that the kernel lets a test run set, with their offsets in `struct xdp_md` or `struct __sk_buff`, and the
/// first version that does.
fn fields(prog_type: BpfProgType) -> &'static [(&'static str, usize, Series)] {
    match prog_type {
        BpfProgType::RAW_TRACEPOINT => &[],
        BpfProgType::XDP => &[("ingress_ifindex", 12, Series(5, 15)), ("rx_queue_index", 16, Series(5, 15))],
        _ => &[
            ("mark", 8, Series(5, 6)),
            ("priority", 32, Series(5, 2)),
            ("ingress_ifindex", 36, Series(5, 16)),
            ("ifindex", 40, Series(5, 9)),
            ("cb0", 48, Series(5, 2)),
            ("cb1", 52, Series(5, 2)),
            ("cb2", 56, Series(5, 2)),
            ("cb3", 60, Series(5, 2)),
            ("cb4", 64, Series(5, 2)),
            ("wire_len", 160, Series(5, 6)),
            ("gso_segs", 164, Series(5, 6)),
            ("gso_size", 176, Series(5, 7)),
        ],
    }
}

/// What a kernel must have to take this context. A field that is zero needs nothing, but for XDP any context does.
pub fn features(prog_type: BpfProgType, context: &[u8]) -> Vec<Feature> {
    if prog_type == BpfProgType::RAW_TRACEPOINT {
        return vec![Feature::new("test runs of raw tracepoints", Series(5, 10))];
    }
    if prog_type == BpfProgType::XDP && !context.is_empty() {
        return vec![Feature::new("a context for XDP", Series(5, 15))];
    }
    let is_set = |offset: usize| context.iter().skip(offset).take(FIELD_BYTES).any(|byte| *byte != 0);
    let set = fields(prog_type).iter().filter(|(_, offset, _)| is_set(*offset));
    set.map(|(name, _, since)| Feature::new(*name, *since)).collect()
}

/// The context that a user has set. It is empty if there are no settings.
#[derive(Default)]
pub struct Context {
    bytes: Vec<u8>,
    /// Whether each packet's length is to be put in.
    takes_length: bool,
}

impl Context {
    /// The settings are `FIELD=VALUE`, or one `hex:BYTES`.
    pub fn new(prog_type: BpfProgType, settings: &[Placed<String>], names: &Enumerators) -> Result<Context> {
        let mut context = Context::default();
        if let [only] = settings
            && let Some(hex) = only.item.strip_prefix("hex:")
        {
            context.bytes = only.place.blame(from_hex(prog_type, hex))?;
        } else {
            for Placed { item, place } in settings {
                let (name, value) = item.split_once('=').ok_or_else(|| place.error("expected FIELD=VALUE"))?;
                let (offset, size) = place.blame(place_of(prog_type, name))?;
                let value = place.holds(Written::Text(value.to_owned()));
                put(&mut context.bytes, offset, &encode(&value, &Layout::unknown(size), name, &[], names)?);
                context.takes_length = prog_type == BpfProgType::XDP;
            }
        }
        // The kernel wants every argument that the entry reads, and cannot know of those that its hops do.
        if prog_type == BpfProgType::RAW_TRACEPOINT {
            ensure!(
                context.bytes.len() <= MOST_ARGUMENTS * ARGUMENT_BYTES,
                "a raw tracepoint has at most {MOST_ARGUMENTS} arguments"
            );
            context.bytes.resize(MOST_ARGUMENTS * ARGUMENT_BYTES, 0);
        }
        Ok(context)
    }

    pub fn for_packet(&self, length: usize) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        if self.takes_length {
            put(&mut bytes, XDP_DATA_END, &(length as u32).to_ne_bytes());
        }
        bytes
    }

    /// The interface that a test run looks up, if the context names one.
    pub fn interface(&self, prog_type: BpfProgType) -> Option<InterfaceIndex> {
        let (offset, _) =
            place_of(prog_type, if prog_type == BpfProgType::XDP { "ingress_ifindex" } else { "ifindex" }).ok()?;
        Some(InterfaceIndex(u32::from_ne_bytes(*self.bytes.get(offset..)?.first_chunk()?)))
    }
}

fn from_hex(prog_type: BpfProgType, hex: &str) -> Result<Vec<u8>> {
    let context = hex_bytes(hex)?;
    let data_end = context.get(XDP_DATA_END..XDP_DATA_END + FIELD_BYTES);
    ensure!(
        prog_type != BpfProgType::XDP || data_end.is_some_and(|end| *end != [0; FIELD_BYTES]),
        "an xdp context needs the packet's length in data_end, its second word; or set fields by name"
    );
    Ok(context)
}

/// The offset and the size of a field.
fn place_of(prog_type: BpfProgType, name: &str) -> Result<(usize, usize)> {
    let mut known: Vec<_> =
        fields(prog_type).iter().map(|(name, offset, _)| ((*name).to_owned(), *offset, FIELD_BYTES)).collect();
    if prog_type == BpfProgType::RAW_TRACEPOINT {
        known.extend((0..MOST_ARGUMENTS).map(|nth| (format!("arg{nth}"), nth * ARGUMENT_BYTES, ARGUMENT_BYTES)));
    }
    let found = known.iter().find(|(known, ..)| known == name).map(|(_, offset, size)| (*offset, *size));
    found.ok_or_else(|| {
        let error = no_such("field", name, known.iter().map(|(name, ..)| name.as_str()));
        error.context(format!("the context of {prog_type} programs has no {name:?} to set"))
    })
}

/// Writes a field, and lengthens the context with zeros if it is too short for it.
fn put(context: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    let end = offset + bytes.len();
    if context.len() < end {
        context.resize(end, 0);
    }
    context[offset..end].copy_from_slice(bytes);
}
