//! What a test run is given besides the packet.

use anyhow::{Context, Result, ensure};

use super::setup::encode;
use crate::bpf::prog_type::BpfProgType;

/// The fields that the kernel lets a test run set, by offset. Each has four bytes.
fn fields(prog_type: BpfProgType) -> &'static [(&'static str, usize)] {
    match prog_type {
        BpfProgType::XDP => &[("ingress_ifindex", 12), ("rx_queue_index", 16)],
        _ => &[
            ("mark", 8),
            ("priority", 32),
            ("ingress_ifindex", 36),
            ("ifindex", 40),
            ("cb0", 48),
            ("cb1", 52),
            ("cb2", 56),
            ("cb3", 60),
            ("cb4", 64),
            ("wire_len", 160),
            ("gso_segs", 164),
            ("gso_size", 176),
        ],
    }
}

/// The context for `FIELD=VALUE` settings, or for one `hex:BYTES`; empty if there are none.
pub fn build(prog_type: BpfProgType, settings: &[String], packet_length: usize) -> Result<Vec<u8>> {
    if let [only] = settings
        && let Some(hex) = only.strip_prefix("hex:")
    {
        let context = crate::target::packets::hex_bytes(hex)?;
        // The kernel would cut the packet to whatever `data_end` says.
        let whole = context.get(4..8).is_some_and(|end| *end != [0; 4]);
        ensure!(
            prog_type != BpfProgType::XDP || whole,
            "--ctx: an xdp context needs the packet's length in data_end, its second word; or set fields by name"
        );
        return Ok(context);
    }
    let mut context = Vec::new();
    let mut put = |offset: usize, bytes: &[u8]| {
        context.resize(context.len().max(offset + 4), 0);
        context[offset..offset + 4].copy_from_slice(bytes);
    };
    for setting in settings {
        let (name, value) =
            setting.split_once('=').with_context(|| format!("--ctx {setting}: expected FIELD=VALUE"))?;
        let known = || fields(prog_type).iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        let field = fields(prog_type).iter().find(|(known, _)| *known == name);
        put(
            field
                .with_context(|| {
                    format!("--ctx: the context of {prog_type} programs has no {name:?} to set; it has {}", known())
                })?
                .1,
            &encode(value, 4)?,
        );
        if prog_type == BpfProgType::XDP {
            put(4, &(packet_length as u32).to_ne_bytes());
        }
    }
    Ok(context)
}
