//! The kernel's helper functions.

use libbpf_sys as bpf;
use strum::FromRepr;

/// The helpers that built-in programs call, and those that the analysis of users' programs must know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u32)]
pub enum Helper {
    MapLookupElem = bpf::BPF_FUNC_map_lookup_elem,
    MapUpdateElem = bpf::BPF_FUNC_map_update_elem,
    MapDeleteElem = bpf::BPF_FUNC_map_delete_elem,
    ProbeRead = bpf::BPF_FUNC_probe_read,
    KtimeGetNs = bpf::BPF_FUNC_ktime_get_ns,
    GetPrandomU32 = bpf::BPF_FUNC_get_prandom_u32,
    GetSmpProcessorId = bpf::BPF_FUNC_get_smp_processor_id,
    TailCall = bpf::BPF_FUNC_tail_call,
    CloneRedirect = bpf::BPF_FUNC_clone_redirect,
    GetCurrentPidTgid = bpf::BPF_FUNC_get_current_pid_tgid,
    TracePrintk = bpf::BPF_FUNC_trace_printk,
    SkbStoreBytes = bpf::BPF_FUNC_skb_store_bytes,
    PerfEventOutput = bpf::BPF_FUNC_perf_event_output,
    RingbufOutput = bpf::BPF_FUNC_ringbuf_output,
    SkbLoadBytes = bpf::BPF_FUNC_skb_load_bytes,
    GetHashRecalc = bpf::BPF_FUNC_get_hash_recalc,
    GetCurrentTask = bpf::BPF_FUNC_get_current_task,
    GetNumaNodeId = bpf::BPF_FUNC_get_numa_node_id,
    ProbeReadStr = bpf::BPF_FUNC_probe_read_str,
    GetSocketCookie = bpf::BPF_FUNC_get_socket_cookie,
    SkbLoadBytesRelative = bpf::BPF_FUNC_skb_load_bytes_relative,
    ProbeReadUser = bpf::BPF_FUNC_probe_read_user,
    ProbeReadKernel = bpf::BPF_FUNC_probe_read_kernel,
    ProbeReadUserStr = bpf::BPF_FUNC_probe_read_user_str,
    ProbeReadKernelStr = bpf::BPF_FUNC_probe_read_kernel_str,
    Jiffies64 = bpf::BPF_FUNC_jiffies64,
    GetNsCurrentPidTgid = bpf::BPF_FUNC_get_ns_current_pid_tgid,
    GetNetnsCookie = bpf::BPF_FUNC_get_netns_cookie,
    KtimeGetBootNs = bpf::BPF_FUNC_ktime_get_boot_ns,
    KtimeGetCoarseNs = bpf::BPF_FUNC_ktime_get_coarse_ns,
    Loop = bpf::BPF_FUNC_loop,
    XdpLoadBytes = bpf::BPF_FUNC_xdp_load_bytes,
    KtimeGetTaiNs = bpf::BPF_FUNC_ktime_get_tai_ns,
}

impl Helper {
    pub fn reads_clock(self) -> bool {
        matches!(
            self,
            Helper::KtimeGetNs
                | Helper::KtimeGetBootNs
                | Helper::KtimeGetCoarseNs
                | Helper::KtimeGetTaiNs
                | Helper::Jiffies64
        )
    }

    /// Whether it is one of the common helpers that leave the memory that they are given as it is.
    pub fn only_reads(self) -> bool {
        matches!(
            self,
            Helper::MapLookupElem
                | Helper::MapUpdateElem
                | Helper::MapDeleteElem
                | Helper::TracePrintk
                | Helper::SkbStoreBytes
                | Helper::PerfEventOutput
                | Helper::RingbufOutput
        )
    }

    /// Whether it is in the `probe_read` or the `load_bytes` family, which overwrite the buffer that they are given.
    pub fn fills_buffer(self) -> bool {
        matches!(
            self,
            Helper::ProbeRead
                | Helper::ProbeReadStr
                | Helper::ProbeReadUser
                | Helper::ProbeReadKernel
                | Helper::ProbeReadUserStr
                | Helper::ProbeReadKernelStr
                | Helper::SkbLoadBytes
                | Helper::SkbLoadBytesRelative
                | Helper::XdpLoadBytes
        )
    }
}
