//! The names of what programs return.

use anyhow::{Context, Result, ensure};
use libbpf_sys as bpf;

use super::prog_type::BpfProgType;
use crate::util::text::{did_you_mean, integer};

/// A return value that the kernel acts on.
#[derive(Clone, Copy)]
struct Verdict {
    name: &'static str,
    value: i32,
}

impl Verdict {
    const fn new(name: &'static str, value: i32) -> Verdict {
        Verdict { name, value }
    }

    /// Whether `text` is its name, in any case, with or without the prefix.
    fn is_named(&self, text: &str) -> bool {
        let last_word = self.name.rsplit('_').next().unwrap_or(self.name);
        self.name.eq_ignore_ascii_case(text) || last_word.eq_ignore_ascii_case(text)
    }
}

const XDP_PASS: Verdict = Verdict::new("XDP_PASS", bpf::XDP_PASS as i32);
const TC_ACT_OK: Verdict = Verdict::new("TC_ACT_OK", 0);

/// The kernel's `enum xdp_action`.
const XDP_ACTIONS: &[Verdict] = &[
    Verdict::new("XDP_ABORTED", bpf::XDP_ABORTED as i32),
    Verdict::new("XDP_DROP", bpf::XDP_DROP as i32),
    XDP_PASS,
    Verdict::new("XDP_TX", bpf::XDP_TX as i32),
    Verdict::new("XDP_REDIRECT", bpf::XDP_REDIRECT as i32),
];

/// The actions of traffic control, from `linux/pkt_cls.h`.
const TC_ACTIONS: &[Verdict] = &[
    Verdict::new("TC_ACT_UNSPEC", -1),
    TC_ACT_OK,
    Verdict::new("TC_ACT_RECLASSIFY", 1),
    Verdict::new("TC_ACT_SHOT", 2),
    Verdict::new("TC_ACT_PIPE", 3),
    Verdict::new("TC_ACT_STOLEN", 4),
    Verdict::new("TC_ACT_REDIRECT", 7),
];

/// A socket filter returns the number of bytes to keep, so only 0 has a name.
const SOCKET_VERDICTS: &[Verdict] = &[Verdict::new("drop", 0)];

const CGROUP_SKB_VERDICTS: &[Verdict] = &[Verdict::new("drop", 0), Verdict::new("allow", 1)];

/// The kernel's `enum bpf_ret_code`, which the lightweight tunnels use.
const GENERIC_VERDICTS: &[Verdict] = &[
    Verdict::new("BPF_OK", bpf::BPF_OK as i32),
    Verdict::new("BPF_DROP", bpf::BPF_DROP as i32),
    Verdict::new("BPF_REDIRECT", bpf::BPF_REDIRECT as i32),
];

fn verdicts(prog_type: BpfProgType) -> &'static [Verdict] {
    match prog_type {
        BpfProgType::XDP => XDP_ACTIONS,
        BpfProgType::TC | BpfProgType::ACTION => TC_ACTIONS,
        BpfProgType::SOCKET => SOCKET_VERDICTS,
        BpfProgType::CGROUP_SKB => CGROUP_SKB_VERDICTS,
        BpfProgType::LWT_IN | BpfProgType::LWT_OUT | BpfProgType::LWT_XMIT => GENERIC_VERDICTS,
        _ => &[],
    }
}

/// A return value with its name, if it has one.
pub fn verdict_name(prog_type: BpfProgType, returned: u32) -> String {
    match verdicts(prog_type).iter().find(|verdict| verdict.value == returned as i32) {
        Some(Verdict { name, value }) => format!("{name} ({value})"),
        // A tracing program returns an `int`.
        None if verdicts(prog_type).is_empty() => (returned as i32).to_string(),
        None => returned.to_string(),
    }
}

/// Whether the kernel throws the packet away.
pub fn is_drop(prog_type: BpfProgType, returned: u32) -> bool {
    let verdict = verdicts(prog_type).iter().find(|verdict| verdict.value == returned as i32);
    verdict.is_some_and(|verdict| ["drop", "shot", "aborted"].iter().any(|word| verdict.is_named(word)))
}

/// A return value from its number or its name, which may lack its prefix.
pub fn verdict_value(prog_type: BpfProgType, text: &str) -> Result<u32> {
    let known = verdicts(prog_type);
    if let Some(verdict) = known.iter().find(|verdict| verdict.is_named(text)) {
        return Ok(verdict.value as u32);
    }
    let value = integer(text).with_context(|| {
        let names: Vec<&str> = known.iter().map(|verdict| verdict.name).collect();
        if names.is_empty() {
            "expected a number".to_owned()
        } else {
            format!("expected a number or one of {}{}", names.join(", "), did_you_mean(text, names.iter().copied()))
        }
    })?;
    let fits = i32::try_from(value).is_ok() || u32::try_from(value).is_ok();
    ensure!(fits, "{text} does not fit in 32 bits");
    Ok(value as u32)
}

/// What an XDP or a tc program returns to let a packet go on its way.
pub fn pass(prog_type: BpfProgType) -> u32 {
    let verdict = if prog_type == BpfProgType::XDP { XDP_PASS } else { TC_ACT_OK };
    verdict.value as u32
}
