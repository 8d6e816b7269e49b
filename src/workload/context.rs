//! What a test run is given besides the packet, and the names of what it returns.

use anyhow::{Context, Result, ensure};

use super::kind::KernelType;
use crate::object::recipe::encode;

/// The fields that the kernel lets a test run set, by offset. Each has four bytes.
fn fields(prog_type: KernelType) -> &'static [(&'static str, usize)] {
    match prog_type {
        KernelType::XDP => &[("ingress_ifindex", 12), ("rx_queue_index", 16)],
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
pub fn build(prog_type: KernelType, settings: &[String], packet_length: usize) -> Result<Vec<u8>> {
    if let [only] = settings
        && let Some(hex) = only.strip_prefix("hex:")
    {
        let context = crate::packets::hex_bytes(hex)?;
        // The kernel would cut the packet to whatever `data_end` says.
        let whole = context.get(4..8).is_some_and(|end| *end != [0; 4]);
        ensure!(
            prog_type != KernelType::XDP || whole,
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
        if prog_type == KernelType::XDP {
            put(4, &(packet_length as u32).to_ne_bytes());
        }
    }
    Ok(context)
}

fn verdicts(prog_type: KernelType) -> &'static [(&'static str, i32)] {
    match prog_type {
        KernelType::XDP => &[("XDP_ABORTED", 0), ("XDP_DROP", 1), ("XDP_PASS", 2), ("XDP_TX", 3), ("XDP_REDIRECT", 4)],
        KernelType::TC | KernelType::ACTION => &[
            ("TC_ACT_UNSPEC", -1),
            ("TC_ACT_OK", 0),
            ("TC_ACT_RECLASSIFY", 1),
            ("TC_ACT_SHOT", 2),
            ("TC_ACT_PIPE", 3),
            ("TC_ACT_STOLEN", 4),
            ("TC_ACT_REDIRECT", 7),
        ],
        KernelType::SOCKET => &[("drop", 0)],
        KernelType::CGROUP_SKB => &[("drop", 0), ("allow", 1)],
        _ => &[("BPF_OK", 0), ("BPF_DROP", 2), ("BPF_REDIRECT", 7)],
    }
}

/// A return value with its name, if it has one.
pub fn verdict_name(prog_type: KernelType, returned: u32) -> String {
    let name = verdicts(prog_type).iter().find(|(_, value)| *value == returned as i32);
    name.map_or(returned.to_string(), |(name, value)| format!("{name} ({value})"))
}

/// A return value from its number or its name, which may lack its prefix.
pub fn verdict_value(prog_type: KernelType, text: &str) -> Result<u32> {
    let matches = |name: &str| {
        name.eq_ignore_ascii_case(text) || name.rsplit('_').next().is_some_and(|end| end.eq_ignore_ascii_case(text))
    };
    let named = verdicts(prog_type).iter().find(|(name, _)| matches(name)).map(|(_, value)| i128::from(*value));
    let known = || verdicts(prog_type).iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let value = named
        .or(crate::text::integer(text))
        .with_context(|| format!("--expect-return {text}: expected a number or one of {}", known()))?;
    ensure!((i32::MIN.into()..=u32::MAX.into()).contains(&value), "--expect-return {text} does not fit in 32 bits");
    Ok(value as u32)
}

/// What lets a packet go on its way.
pub fn pass(prog_type: KernelType) -> u32 {
    if prog_type == KernelType::XDP { 2 } else { 0 }
}
