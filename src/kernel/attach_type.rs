//! The hook that a program is loaded for.

use libbpf_sys as bpf;

use crate::bpf::prog_type::BpfProgType;

/// The kernel's `expected_attach_type`. It can change what the verifier allows. Since Linux 6.18 (4540aed51b12, also in
/// 6.12.53 and 6.1.156) all programs of a prog array must have the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttachType(pub u32);

/// All that programs of one type must agree on to share a prog array.
#[derive(Clone, Copy, Debug)]
pub struct Hook {
    pub attach_type: AttachType,
    /// Whether they are XDP programs that take packets in fragments.
    pub has_fragments: bool,
    /// The kernel's function that they are for, by its id in the kernel's BTF, or 0.
    pub btf_id: u32,
}

impl From<AttachType> for Hook {
    fn from(attach_type: AttachType) -> Hook {
        Hook { attach_type, has_fragments: false, btf_id: 0 }
    }
}

impl AttachType {
    pub const FENTRY: AttachType = AttachType(bpf::BPF_TRACE_FENTRY);
    pub const FEXIT: AttachType = AttachType(bpf::BPF_TRACE_FEXIT);

    /// What libbpf gives a section that names just the program type, such as `tc` or `xdp`. Our own programs have it
    /// too, since an XDP link swaps its program only for one with the same attach type (Linux 5.17, 382778edc826).
    pub fn plain(prog_type: BpfProgType) -> AttachType {
        AttachType(if prog_type == BpfProgType::XDP { bpf::BPF_XDP } else { 0 })
    }

    /// Whether `BPF_PROG_TEST_RUN` takes it. Linux 6.12 and 7.3 refuse XDP programs for a devmap or a cpumap.
    pub fn can_test_run(self) -> bool {
        ![bpf::BPF_XDP_DEVMAP, bpf::BPF_XDP_CPUMAP].contains(&self.0)
    }
}
