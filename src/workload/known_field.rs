//! Where a built-in program finds an index that the verifier cannot know.

use crate::bpf::insn::Width;
use crate::bpf::prog_type::BpfProgType;

/// A field of the context whose value we know and the verifier does not. A run-time index is made from it.
pub struct KnownField {
    pub width: Width,
    pub offset: i16,
    pub value: i32,
}

impl KnownField {
    /// The number of the system call, which is the second word of `sys_enter`'s context, raw or not.
    const SYSCALL_NUMBER: KnownField = KnownField { width: Width::Double, offset: 8, value: libc::SYS_getpgid as i32 };
    /// The `rx_queue_index` of `struct xdp_md`.
    const RX_QUEUE_INDEX: KnownField = KnownField { width: Width::Word, offset: 16, value: 0 };
    /// The `mark` of `struct __sk_buff`.
    const MARK: KnownField = KnownField { width: Width::Word, offset: 8, value: 0 };

    pub fn of(prog_type: BpfProgType) -> KnownField {
        match prog_type {
            BpfProgType::TRACEPOINT | BpfProgType::RAW_TRACEPOINT => KnownField::SYSCALL_NUMBER,
            BpfProgType::XDP => KnownField::RX_QUEUE_INDEX,
            _ => KnownField::MARK,
        }
    }
}
