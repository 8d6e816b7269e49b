//! What libbpf loads a program as, by the name of its section.

use libbpf_sys as bpf;

use crate::bpf::prog_type::BpfProgType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement<'a> {
    pub prog_type: BpfProgType,
    /// The kernel's `expected_attach_type`.
    pub attach_type: u32,
    /// What follows the slash, in a section that can name a function or an event.
    pub target: Option<&'a str>,
    pub is_sleepable: bool,
}

/// The sections of one program type, each with its attach type.
type Sections = (u32, &'static [(&'static str, u32)]);

/// These may be followed by `/TARGET`. Those that can be sleepable may have `.s` before that.
const WITH_TARGETS: &[Sections] = &[
    (
        bpf::BPF_PROG_TYPE_KPROBE,
        &[
            ("kprobe", 0),
            ("kretprobe", 0),
            ("uprobe", 0),
            ("uretprobe", 0),
            ("ksyscall", 0),
            ("kretsyscall", 0),
            ("kprobe.multi", bpf::BPF_TRACE_KPROBE_MULTI),
            ("kretprobe.multi", bpf::BPF_TRACE_KPROBE_MULTI),
            ("kprobe.session", bpf::BPF_TRACE_KPROBE_SESSION),
            ("uprobe.multi", bpf::BPF_TRACE_UPROBE_MULTI),
            ("uretprobe.multi", bpf::BPF_TRACE_UPROBE_MULTI),
            ("uprobe.session", bpf::BPF_TRACE_UPROBE_SESSION),
            // Some releases of libbpf change this as they load, on some kernels.
            ("usdt", 0),
        ],
    ),
    (bpf::BPF_PROG_TYPE_TRACEPOINT, &[("tracepoint", 0), ("tp", 0)]),
    (bpf::BPF_PROG_TYPE_RAW_TRACEPOINT, &[("raw_tracepoint", 0), ("raw_tp", 0)]),
    (bpf::BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE, &[("raw_tracepoint.w", 0), ("raw_tp.w", 0)]),
    (
        bpf::BPF_PROG_TYPE_TRACING,
        &[
            ("tp_btf", bpf::BPF_TRACE_RAW_TP),
            ("fentry", bpf::BPF_TRACE_FENTRY),
            ("fexit", bpf::BPF_TRACE_FEXIT),
            ("fmod_ret", bpf::BPF_MODIFY_RETURN),
            ("fsession", bpf::BPF_TRACE_FSESSION),
            ("iter", bpf::BPF_TRACE_ITER),
        ],
    ),
    (bpf::BPF_PROG_TYPE_EXT, &[("freplace", 0)]),
    (bpf::BPF_PROG_TYPE_LSM, &[("lsm", bpf::BPF_LSM_MAC), ("lsm_cgroup", bpf::BPF_LSM_CGROUP)]),
    (bpf::BPF_PROG_TYPE_STRUCT_OPS, &[("struct_ops", 0)]),
];

/// These must be the whole name.
const WHOLE_NAMES: &[Sections] = &[
    (bpf::BPF_PROG_TYPE_SOCKET_FILTER, &[("socket", 0)]),
    (
        bpf::BPF_PROG_TYPE_SK_REUSEPORT,
        &[
            ("sk_reuseport", bpf::BPF_SK_REUSEPORT_SELECT),
            ("sk_reuseport/migrate", bpf::BPF_SK_REUSEPORT_SELECT_OR_MIGRATE),
        ],
    ),
    (
        bpf::BPF_PROG_TYPE_SCHED_CLS,
        &[
            ("tc", 0),
            ("classifier", 0),
            ("tc/ingress", bpf::BPF_TCX_INGRESS),
            ("tc/egress", bpf::BPF_TCX_EGRESS),
            ("tcx/ingress", bpf::BPF_TCX_INGRESS),
            ("tcx/egress", bpf::BPF_TCX_EGRESS),
            ("netkit/primary", bpf::BPF_NETKIT_PRIMARY),
            ("netkit/peer", bpf::BPF_NETKIT_PEER),
        ],
    ),
    (bpf::BPF_PROG_TYPE_SCHED_ACT, &[("action", 0)]),
    (bpf::BPF_PROG_TYPE_SYSCALL, &[("syscall", 0)]),
    (
        bpf::BPF_PROG_TYPE_XDP,
        &[
            ("xdp", bpf::BPF_XDP),
            ("xdp.frags", bpf::BPF_XDP),
            ("xdp/devmap", bpf::BPF_XDP_DEVMAP),
            ("xdp.frags/devmap", bpf::BPF_XDP_DEVMAP),
            ("xdp/cpumap", bpf::BPF_XDP_CPUMAP),
            ("xdp.frags/cpumap", bpf::BPF_XDP_CPUMAP),
        ],
    ),
    (bpf::BPF_PROG_TYPE_PERF_EVENT, &[("perf_event", 0)]),
    (bpf::BPF_PROG_TYPE_LWT_IN, &[("lwt_in", 0)]),
    (bpf::BPF_PROG_TYPE_LWT_OUT, &[("lwt_out", 0)]),
    (bpf::BPF_PROG_TYPE_LWT_XMIT, &[("lwt_xmit", 0)]),
    (bpf::BPF_PROG_TYPE_LWT_SEG6LOCAL, &[("lwt_seg6local", 0)]),
    (bpf::BPF_PROG_TYPE_SOCK_OPS, &[("sockops", bpf::BPF_CGROUP_SOCK_OPS)]),
    (
        bpf::BPF_PROG_TYPE_SK_SKB,
        &[
            ("sk_skb", 0),
            ("sk_skb/stream_parser", bpf::BPF_SK_SKB_STREAM_PARSER),
            ("sk_skb/stream_verdict", bpf::BPF_SK_SKB_STREAM_VERDICT),
            ("sk_skb/verdict", bpf::BPF_SK_SKB_VERDICT),
        ],
    ),
    (bpf::BPF_PROG_TYPE_SK_MSG, &[("sk_msg", bpf::BPF_SK_MSG_VERDICT)]),
    (bpf::BPF_PROG_TYPE_LIRC_MODE2, &[("lirc_mode2", bpf::BPF_LIRC_MODE2)]),
    (bpf::BPF_PROG_TYPE_FLOW_DISSECTOR, &[("flow_dissector", bpf::BPF_FLOW_DISSECTOR)]),
    (
        bpf::BPF_PROG_TYPE_CGROUP_SKB,
        &[
            ("cgroup/skb", 0),
            ("cgroup_skb/ingress", bpf::BPF_CGROUP_INET_INGRESS),
            ("cgroup_skb/egress", bpf::BPF_CGROUP_INET_EGRESS),
        ],
    ),
    (
        bpf::BPF_PROG_TYPE_CGROUP_SOCK,
        &[
            ("cgroup/sock", bpf::BPF_CGROUP_INET_SOCK_CREATE),
            ("cgroup/sock_create", bpf::BPF_CGROUP_INET_SOCK_CREATE),
            ("cgroup/sock_release", bpf::BPF_CGROUP_INET_SOCK_RELEASE),
            ("cgroup/post_bind4", bpf::BPF_CGROUP_INET4_POST_BIND),
            ("cgroup/post_bind6", bpf::BPF_CGROUP_INET6_POST_BIND),
        ],
    ),
    (
        bpf::BPF_PROG_TYPE_CGROUP_SOCK_ADDR,
        &[
            ("cgroup/bind4", bpf::BPF_CGROUP_INET4_BIND),
            ("cgroup/bind6", bpf::BPF_CGROUP_INET6_BIND),
            ("cgroup/connect4", bpf::BPF_CGROUP_INET4_CONNECT),
            ("cgroup/connect6", bpf::BPF_CGROUP_INET6_CONNECT),
            ("cgroup/connect_unix", bpf::BPF_CGROUP_UNIX_CONNECT),
            ("cgroup/sendmsg4", bpf::BPF_CGROUP_UDP4_SENDMSG),
            ("cgroup/sendmsg6", bpf::BPF_CGROUP_UDP6_SENDMSG),
            ("cgroup/sendmsg_unix", bpf::BPF_CGROUP_UNIX_SENDMSG),
            ("cgroup/recvmsg4", bpf::BPF_CGROUP_UDP4_RECVMSG),
            ("cgroup/recvmsg6", bpf::BPF_CGROUP_UDP6_RECVMSG),
            ("cgroup/recvmsg_unix", bpf::BPF_CGROUP_UNIX_RECVMSG),
            ("cgroup/getpeername4", bpf::BPF_CGROUP_INET4_GETPEERNAME),
            ("cgroup/getpeername6", bpf::BPF_CGROUP_INET6_GETPEERNAME),
            ("cgroup/getpeername_unix", bpf::BPF_CGROUP_UNIX_GETPEERNAME),
            ("cgroup/getsockname4", bpf::BPF_CGROUP_INET4_GETSOCKNAME),
            ("cgroup/getsockname6", bpf::BPF_CGROUP_INET6_GETSOCKNAME),
            ("cgroup/getsockname_unix", bpf::BPF_CGROUP_UNIX_GETSOCKNAME),
        ],
    ),
    (bpf::BPF_PROG_TYPE_CGROUP_SYSCTL, &[("cgroup/sysctl", bpf::BPF_CGROUP_SYSCTL)]),
    (
        bpf::BPF_PROG_TYPE_CGROUP_SOCKOPT,
        &[("cgroup/getsockopt", bpf::BPF_CGROUP_GETSOCKOPT), ("cgroup/setsockopt", bpf::BPF_CGROUP_SETSOCKOPT)],
    ),
    (bpf::BPF_PROG_TYPE_CGROUP_DEVICE, &[("cgroup/dev", bpf::BPF_CGROUP_DEVICE)]),
    (bpf::BPF_PROG_TYPE_SK_LOOKUP, &[("sk_lookup", bpf::BPF_SK_LOOKUP)]),
    (bpf::BPF_PROG_TYPE_NETFILTER, &[("netfilter", bpf::BPF_NETFILTER)]),
];

fn find(table: &[Sections], name: &str) -> Option<(BpfProgType, u32)> {
    table.iter().find_map(|(prog_type, sections)| {
        let (_, attach_type) = sections.iter().find(|(known, _)| *known == name)?;
        Some((BpfProgType(*prog_type), *attach_type))
    })
}

/// Whether libbpf loads the section's programs only when it is asked to.
pub fn is_optional(section: &str) -> bool {
    section.starts_with('?')
}

/// Whether they are XDP programs that take packets in fragments.
pub fn takes_fragments(section: &str) -> bool {
    section.trim_start_matches('?').starts_with("xdp.frags")
}

impl Placement<'_> {
    /// There is none for a name that libbpf does not know. Another loader then decides.
    pub fn of(section: &str) -> Option<Placement<'_>> {
        let section = section.trim_start_matches('?');
        if let Some((prog_type, attach_type)) = find(WHOLE_NAMES, section) {
            let is_sleepable = prog_type.0 == bpf::BPF_PROG_TYPE_SYSCALL;
            return Some(Placement { prog_type, attach_type, target: None, is_sleepable });
        }
        let (word, target) = section.split_once('/').map_or((section, None), |(word, target)| (word, Some(target)));
        let awake = word.strip_suffix(".s");
        let (prog_type, attach_type) = find(WITH_TARGETS, awake.unwrap_or(word))?;
        Some(Placement { prog_type, attach_type, target, is_sleepable: awake.is_some() })
    }
}

/// Every name in the tables, and a form with a target of each that takes one.
#[cfg(test)]
pub fn known_sections() -> Vec<String> {
    let names = |table: &'static [Sections]| table.iter().flat_map(|(_, sections)| *sections).map(|(name, _)| *name);
    let with_targets = names(WITH_TARGETS).map(|name| format!("{name}/target"));
    names(WHOLE_NAMES).chain(names(WITH_TARGETS)).map(str::to_owned).chain(with_targets).collect()
}
