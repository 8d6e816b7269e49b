//! Program types.

use std::fmt;

use anyhow::Result;
use libbpf_sys as bpf;

use crate::util::text::no_such;

/// A program type that the kernel can test-run many times over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProgType {
    /// A traffic-control classifier
    Tc,
    /// An XDP program
    Xdp,
    /// A socket filter
    Socket,
}

impl ProgType {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            ProgType::Tc => "tc",
            ProgType::Xdp => "xdp",
            ProgType::Socket => "socket",
        }
    }
}

/// Any program type, as the kernel's `enum bpf_prog_type` numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BpfProgType(pub u32);

/// The name that output and result files have for each program type.
const NAMES: &[(bpf::bpf_prog_type, &str)] = &[
    (bpf::BPF_PROG_TYPE_UNSPEC, "unspec"),
    (bpf::BPF_PROG_TYPE_SOCKET_FILTER, "socket"),
    (bpf::BPF_PROG_TYPE_KPROBE, "kprobe"),
    (bpf::BPF_PROG_TYPE_SCHED_CLS, "tc"),
    (bpf::BPF_PROG_TYPE_SCHED_ACT, "action"),
    (bpf::BPF_PROG_TYPE_TRACEPOINT, "tracepoint"),
    (bpf::BPF_PROG_TYPE_XDP, "xdp"),
    (bpf::BPF_PROG_TYPE_PERF_EVENT, "perf_event"),
    (bpf::BPF_PROG_TYPE_CGROUP_SKB, "cgroup_skb"),
    (bpf::BPF_PROG_TYPE_CGROUP_SOCK, "cgroup_sock"),
    (bpf::BPF_PROG_TYPE_LWT_IN, "lwt_in"),
    (bpf::BPF_PROG_TYPE_LWT_OUT, "lwt_out"),
    (bpf::BPF_PROG_TYPE_LWT_XMIT, "lwt_xmit"),
    (bpf::BPF_PROG_TYPE_SOCK_OPS, "sock_ops"),
    (bpf::BPF_PROG_TYPE_SK_SKB, "sk_skb"),
    (bpf::BPF_PROG_TYPE_CGROUP_DEVICE, "cgroup_device"),
    (bpf::BPF_PROG_TYPE_SK_MSG, "sk_msg"),
    (bpf::BPF_PROG_TYPE_RAW_TRACEPOINT, "raw_tracepoint"),
    (bpf::BPF_PROG_TYPE_CGROUP_SOCK_ADDR, "cgroup_sock_addr"),
    (bpf::BPF_PROG_TYPE_LWT_SEG6LOCAL, "lwt_seg6local"),
    (bpf::BPF_PROG_TYPE_LIRC_MODE2, "lirc_mode2"),
    (bpf::BPF_PROG_TYPE_SK_REUSEPORT, "sk_reuseport"),
    (bpf::BPF_PROG_TYPE_FLOW_DISSECTOR, "flow_dissector"),
    (bpf::BPF_PROG_TYPE_CGROUP_SYSCTL, "cgroup_sysctl"),
    (bpf::BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE, "raw_tracepoint_writable"),
    (bpf::BPF_PROG_TYPE_CGROUP_SOCKOPT, "cgroup_sockopt"),
    (bpf::BPF_PROG_TYPE_TRACING, "tracing"),
    (bpf::BPF_PROG_TYPE_STRUCT_OPS, "struct_ops"),
    (bpf::BPF_PROG_TYPE_EXT, "ext"),
    (bpf::BPF_PROG_TYPE_LSM, "lsm"),
    (bpf::BPF_PROG_TYPE_SK_LOOKUP, "sk_lookup"),
    (bpf::BPF_PROG_TYPE_SYSCALL, "syscall"),
    (bpf::BPF_PROG_TYPE_NETFILTER, "netfilter"),
];

impl BpfProgType {
    pub const SOCKET: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_SOCKET_FILTER);
    pub const KPROBE: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_KPROBE);
    pub const TC: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_SCHED_CLS);
    pub const ACTION: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_SCHED_ACT);
    pub const TRACEPOINT: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_TRACEPOINT);
    pub const XDP: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_XDP);
    pub const CGROUP_SKB: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_CGROUP_SKB);
    pub const LWT_IN: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_LWT_IN);
    pub const LWT_OUT: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_LWT_OUT);
    pub const LWT_XMIT: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_LWT_XMIT);
    pub const SOCK_OPS: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_SOCK_OPS);
    pub const RAW_TRACEPOINT: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_RAW_TRACEPOINT);
    pub const TRACING: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_TRACING);
    pub const PERF_EVENT: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_PERF_EVENT);
    pub const LSM: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_LSM);
    pub const EXTENSION: BpfProgType = BpfProgType(bpf::BPF_PROG_TYPE_EXT);

    /// Whether the kernel can test-run it on a packet, many times over.
    pub fn takes_packets(self) -> bool {
        matches!(
            self,
            BpfProgType::SOCKET
                | BpfProgType::TC
                | BpfProgType::ACTION
                | BpfProgType::XDP
                | BpfProgType::CGROUP_SKB
                | BpfProgType::LWT_IN
                | BpfProgType::LWT_OUT
                | BpfProgType::LWT_XMIT
        )
    }

    /// Whether the kernel can test-run it at all.
    pub fn has_test_run(self) -> bool {
        self.takes_packets() || self == BpfProgType::RAW_TRACEPOINT
    }

    pub fn is_cgroup_hook(self) -> bool {
        self == BpfProgType::SOCK_OPS || self.to_string().starts_with("cgroup_")
    }

    /// Whether tailcost can attach it to what a process does.
    pub fn is_attached(self) -> bool {
        let tracing = [BpfProgType::TRACEPOINT, BpfProgType::RAW_TRACEPOINT, BpfProgType::KPROBE, BpfProgType::TRACING];
        tracing.contains(&self) || [BpfProgType::PERF_EVENT, BpfProgType::LSM].contains(&self) || self.is_cgroup_hook()
    }

    /// A type that a user names. It must be one that can be measured.
    pub fn parse(name: &str) -> Result<BpfProgType> {
        let is_measured = |known: &BpfProgType| known.has_test_run() || known.is_attached();
        let measured = NAMES.iter().filter(|(number, _)| is_measured(&BpfProgType(*number))).map(|(_, name)| *name);
        BpfProgType::named(name).filter(is_measured).ok_or_else(|| no_such("program type", name, measured))
    }

    /// The same for any type.
    pub fn parse_any(name: &str) -> Result<BpfProgType> {
        BpfProgType::named(name)
            .ok_or_else(|| no_such("program type", name, NAMES.iter().skip(1).map(|(_, name)| *name)))
    }

    pub fn named(name: &str) -> Option<BpfProgType> {
        let (number, _) = NAMES.iter().find(|(_, known)| *known == name)?;
        Some(BpfProgType(*number))
    }
}

impl fmt::Display for BpfProgType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMES.iter().find(|(number, _)| *number == self.0) {
            Some((_, name)) => f.pad(name),
            None => write!(f, "type {}", self.0),
        }
    }
}

impl From<ProgType> for BpfProgType {
    fn from(prog_type: ProgType) -> BpfProgType {
        match prog_type {
            ProgType::Tc => BpfProgType::TC,
            ProgType::Xdp => BpfProgType::XDP,
            ProgType::Socket => BpfProgType::SOCKET,
        }
    }
}
