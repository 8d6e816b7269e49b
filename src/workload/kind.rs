//! The ways to get from one program to the next, and the program types that they run as.

use std::fmt;

use clap::ValueEnum;

use super::insn::Width;
use crate::results::Form;

/// A way to get from one program to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
#[non_exhaustive]
pub enum Kind {
    /// A tail call with a constant index
    Direct,
    /// A tail call whose index is known only at run time
    Indirect,
    /// The same, with a target that changes unpredictably
    IndirectRandom,
    /// A tail call made inside a bpf2bpf function
    Subprog,
    /// Runs alternate between direct and subprog
    Mixed,
    /// No call: the next program's code follows
    Inline,
    /// A call to a static bpf2bpf function
    Call,
    /// A call to a global function
    Global,
    /// A call to a global function that an extension program replaces
    Freplace,
    /// One round of the bpf_loop helper
    Loop,
    /// A jump through a jump table
    Gotox,
    /// A tail call into an empty slot
    Miss,
}

/// What a kind offers, beside its speed.
pub(crate) struct Traits {
    pub replaceable: bool,
    pub verified_alone: bool,
    pub depth: &'static str,
    /// The first mainline kernel that has it on x86-64.
    pub since: &'static str,
}

impl Kind {
    /// The name that the command line and result files use.
    pub fn name(self) -> String {
        self.to_possible_value().expect("no kind is hidden").get_name().to_owned()
    }

    pub(crate) fn named(name: &str) -> Option<Kind> {
        Kind::from_str(name, false).ok()
    }

    /// Whether a hop is a tail call that is taken.
    pub(crate) fn takes_tail_calls(self) -> bool {
        matches!(self, Kind::Direct | Kind::Indirect | Kind::IndirectRandom | Kind::Subprog | Kind::Mixed)
    }

    /// The form that its sites are written to have; none if it has no sites.
    pub(crate) fn claimed_form(self) -> Option<Form> {
        match self {
            Kind::Direct | Kind::Subprog | Kind::Mixed | Kind::Miss => Some(Form::Direct),
            Kind::Indirect | Kind::IndirectRandom => Some(Form::Indirect),
            Kind::Inline | Kind::Call | Kind::Global | Kind::Freplace | Kind::Loop | Kind::Gotox => None,
        }
    }

    pub(crate) fn traits(self) -> Traits {
        let (replaceable, verified_alone, depth, since) = match self {
            Kind::Direct | Kind::Indirect | Kind::IndirectRandom | Kind::Miss => (true, true, "33 hops", "4.2"),
            Kind::Subprog | Kind::Mixed => (true, true, "33 hops", "5.10"),
            Kind::Inline => (false, false, "none", "any"),
            Kind::Call => (false, false, "8 frames", "4.16"),
            Kind::Global => (false, true, "8 frames", "5.6"),
            Kind::Freplace => (true, true, "8 frames", "5.6"),
            Kind::Loop => (false, false, "8M rounds", "5.17"),
            Kind::Gotox => (false, false, "none", "6.19"),
        };
        Traits { replaceable, verified_alone, depth, since }
    }

    /// What a kernel that refuses this kind must be lacking; none if every kernel has it.
    pub(crate) fn requirement(self) -> Option<&'static str> {
        Some(match self {
            Kind::Direct | Kind::Indirect | Kind::Inline | Kind::Miss => return None,
            Kind::IndirectRandom => "direct access to map values (Linux 5.2)",
            Kind::Subprog | Kind::Mixed => {
                "a JIT that mixes bpf2bpf calls with tail calls (Linux 5.10 on x86-64, 6.0 on arm64)"
            }
            Kind::Call => "bpf2bpf calls with BTF function information (Linux 5.0)",
            Kind::Global => "global functions (Linux 5.6)",
            Kind::Freplace => "extension programs (Linux 5.6, 6.0 on arm64) and a policy that permits them",
            Kind::Loop => "the bpf_loop helper (Linux 5.17)",
            Kind::Gotox => "instruction arrays (Linux 6.19)",
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name())
    }
}

/// A program type that the kernel can test-run many times over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum ProgType {
    /// A traffic-control classifier
    Tc,
    /// An XDP program
    Xdp,
    /// A socket filter
    Socket,
}

/// The kernel's number for a program type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KernelType(pub u32);

impl KernelType {
    pub const SOCKET: KernelType = KernelType(1);
    pub const KPROBE: KernelType = KernelType(2);
    pub const TC: KernelType = KernelType(3);
    pub const ACTION: KernelType = KernelType(4);
    pub const CGROUP_SKB: KernelType = KernelType(8);
    pub const TRACEPOINT: KernelType = KernelType(5);
    pub const XDP: KernelType = KernelType(6);
    pub const RAW_TRACEPOINT: KernelType = KernelType(17);
    pub const TRACING: KernelType = KernelType(26);
    pub const EXTENSION: KernelType = KernelType(28);

    const NAMES: &str = "unspec socket kprobe tc action tracepoint xdp perf_event cgroup_skb cgroup_sock lwt_in \
        lwt_out lwt_xmit sock_ops sk_skb cgroup_device sk_msg raw_tracepoint cgroup_sock_addr lwt_seg6local \
        lirc_mode2 sk_reuseport flow_dissector cgroup_sysctl raw_tracepoint_writable cgroup_sockopt tracing \
        struct_ops ext lsm sk_lookup syscall netfilter";

    /// Whether the kernel can test-run it on a packet, many times over. 10 to 12 are the lightweight tunnels.
    pub fn takes_packets(self) -> bool {
        matches!(
            self,
            KernelType::SOCKET
                | KernelType::TC
                | KernelType::ACTION
                | KernelType::XDP
                | KernelType::CGROUP_SKB
                | KernelType(10..=12)
        )
    }

    pub fn named(name: &str) -> Option<KernelType> {
        KernelType::NAMES.split(' ').position(|known| known == name).map(|number| KernelType(number as u32))
    }
}

impl fmt::Display for KernelType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match KernelType::NAMES.split(' ').nth(self.0 as usize) {
            Some(name) => f.pad(name),
            None => write!(f, "type {}", self.0),
        }
    }
}

impl From<ProgType> for KernelType {
    fn from(prog_type: ProgType) -> KernelType {
        match prog_type {
            ProgType::Tc => KernelType::TC,
            ProgType::Xdp => KernelType::XDP,
            ProgType::Socket => KernelType::SOCKET,
        }
    }
}

/// A field of the context whose value we know and the verifier does not: the stuff of run-time indexes.
pub(crate) struct KnownField {
    pub width: Width,
    pub offset: i16,
    pub value: i32,
}

impl KnownField {
    pub fn of(prog_type: KernelType) -> KnownField {
        let (width, offset, value) = match prog_type {
            // The number of the system call.
            KernelType::TRACEPOINT | KernelType::RAW_TRACEPOINT => (Width::Double, 8, libc::SYS_getpgid as i32),
            // rx_queue_index.
            KernelType::XDP => (Width::Word, 16, 0),
            // The packet's mark.
            _ => (Width::Word, 8, 0),
        };
        KnownField { width, offset, value }
    }
}
