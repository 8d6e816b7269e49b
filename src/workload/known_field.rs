//! Where a built-in program finds an index that the verifier cannot know.

use crate::bpf::insn::Width;
use crate::bpf::prog_type::BpfProgType;

/// A field of the context whose value we know and the verifier does not: the stuff of run-time indexes.
pub struct KnownField {
    pub width: Width,
    pub offset: i16,
    pub value: i32,
}

impl KnownField {
    pub fn of(prog_type: BpfProgType) -> KnownField {
        let (width, offset, value) = match prog_type {
            // The number of the system call.
            BpfProgType::TRACEPOINT | BpfProgType::RAW_TRACEPOINT => (Width::Double, 8, libc::SYS_getpgid as i32),
            // rx_queue_index.
            BpfProgType::XDP => (Width::Word, 16, 0),
            // The packet's mark.
            _ => (Width::Word, 8, 0),
        };
        KnownField { width, offset, value }
    }
}
