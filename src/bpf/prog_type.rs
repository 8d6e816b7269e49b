//! Program types.

use std::fmt;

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

impl BpfProgType {
    pub const SOCKET: BpfProgType = BpfProgType(1);
    pub const KPROBE: BpfProgType = BpfProgType(2);
    pub const TC: BpfProgType = BpfProgType(3);
    pub const ACTION: BpfProgType = BpfProgType(4);
    pub const CGROUP_SKB: BpfProgType = BpfProgType(8);
    pub const TRACEPOINT: BpfProgType = BpfProgType(5);
    pub const XDP: BpfProgType = BpfProgType(6);
    pub const RAW_TRACEPOINT: BpfProgType = BpfProgType(17);
    pub const TRACING: BpfProgType = BpfProgType(26);
    pub const EXTENSION: BpfProgType = BpfProgType(28);

    const NAMES: &str = "unspec socket kprobe tc action tracepoint xdp perf_event cgroup_skb cgroup_sock lwt_in \
        lwt_out lwt_xmit sock_ops sk_skb cgroup_device sk_msg raw_tracepoint cgroup_sock_addr lwt_seg6local \
        lirc_mode2 sk_reuseport flow_dissector cgroup_sysctl raw_tracepoint_writable cgroup_sockopt tracing \
        struct_ops ext lsm sk_lookup syscall netfilter";

    /// Whether the kernel can test-run it on a packet, many times over. 10 to 12 are the lightweight tunnels.
    pub fn takes_packets(self) -> bool {
        matches!(
            self,
            BpfProgType::SOCKET
                | BpfProgType::TC
                | BpfProgType::ACTION
                | BpfProgType::XDP
                | BpfProgType::CGROUP_SKB
                | BpfProgType(10..=12)
        )
    }

    pub fn named(name: &str) -> Option<BpfProgType> {
        BpfProgType::NAMES.split(' ').position(|known| known == name).map(|number| BpfProgType(number as u32))
    }
}

impl fmt::Display for BpfProgType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match BpfProgType::NAMES.split(' ').nth(self.0 as usize) {
            Some(name) => f.pad(name),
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
