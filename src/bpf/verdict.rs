//! The names of what programs return.

use anyhow::{Context, Result, ensure};

use super::prog_type::BpfProgType;

fn verdicts(prog_type: BpfProgType) -> &'static [(&'static str, i32)] {
    match prog_type {
        BpfProgType::XDP => &[("XDP_ABORTED", 0), ("XDP_DROP", 1), ("XDP_PASS", 2), ("XDP_TX", 3), ("XDP_REDIRECT", 4)],
        BpfProgType::TC | BpfProgType::ACTION => &[
            ("TC_ACT_UNSPEC", -1),
            ("TC_ACT_OK", 0),
            ("TC_ACT_RECLASSIFY", 1),
            ("TC_ACT_SHOT", 2),
            ("TC_ACT_PIPE", 3),
            ("TC_ACT_STOLEN", 4),
            ("TC_ACT_REDIRECT", 7),
        ],
        BpfProgType::SOCKET => &[("drop", 0)],
        BpfProgType::CGROUP_SKB => &[("drop", 0), ("allow", 1)],
        _ => &[("BPF_OK", 0), ("BPF_DROP", 2), ("BPF_REDIRECT", 7)],
    }
}

/// A return value with its name, if it has one.
pub fn verdict_name(prog_type: BpfProgType, returned: u32) -> String {
    let name = verdicts(prog_type).iter().find(|(_, value)| *value == returned as i32);
    name.map_or(returned.to_string(), |(name, value)| format!("{name} ({value})"))
}

/// A return value from its number or its name, which may lack its prefix.
pub fn verdict_value(prog_type: BpfProgType, text: &str) -> Result<u32> {
    let matches = |name: &str| {
        name.eq_ignore_ascii_case(text) || name.rsplit('_').next().is_some_and(|end| end.eq_ignore_ascii_case(text))
    };
    let named = verdicts(prog_type).iter().find(|(name, _)| matches(name)).map(|(_, value)| i128::from(*value));
    let known = || verdicts(prog_type).iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let value = named
        .or(crate::util::text::integer(text))
        .with_context(|| format!("--expect-return {text}: expected a number or one of {}", known()))?;
    ensure!((i32::MIN.into()..=u32::MAX.into()).contains(&value), "--expect-return {text} does not fit in 32 bits");
    Ok(value as u32)
}

/// What lets a packet go on its way.
pub fn pass(prog_type: BpfProgType) -> u32 {
    if prog_type == BpfProgType::XDP { 2 } else { 0 }
}
