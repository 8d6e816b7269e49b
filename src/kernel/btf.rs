//! The type information that built-in programs with functions need, and that which the kernel has.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io;
use std::os::fd::OwnedFd;
use std::ptr::{NonNull, null_mut};

use libbpf_sys as bpf;

use super::sys::{c_string, check, owned};
use crate::bpf::prog_type::BpfProgType;
use crate::object::btf::{Btf, TypeId};
use crate::workload::spec::{Argument, Function};

pub const KERNEL_BTF: &str = "/sys/kernel/btf/vmlinux";

struct OwnedBtf(NonNull<bpf::btf>);

impl Drop for OwnedBtf {
    fn drop(&mut self) {
        // SAFETY: libbpf made the object for us, and it is freed only here.
        unsafe { bpf::btf__free(self.0.as_ptr()) }
    }
}

/// Loaded BTF, and the record of each function in it.
pub struct FunctionTypes {
    pub fd: OwnedFd,
    pub records: Vec<bpf::bpf_func_info>,
}

/// The verifier recognises a context argument by the name of its structure (Linux 5.5).
fn context_name(prog_type: BpfProgType) -> &'static CStr {
    match prog_type {
        BpfProgType::XDP => c"xdp_md",
        BpfProgType::RAW_TRACEPOINT => c"bpf_raw_tracepoint_args",
        _ => c"__sk_buff",
    }
}

/// Loads BTF that describes these functions.
pub fn describe(functions: &[Function], prog_type: BpfProgType) -> io::Result<FunctionTypes> {
    // SAFETY: every call gets the live object, and strings that outlive it; libbpf copies them. The raw data
    // belongs to the object, which lives to the end of the block.
    unsafe {
        let owner = OwnedBtf(NonNull::new(bpf::btf__new_empty()).ok_or_else(io::Error::last_os_error)?);
        let btf = owner.0.as_ptr();
        let int = check(bpf::btf__add_int(btf, c"int".as_ptr(), size_of::<i32>() as _, bpf::BTF_INT_SIGNED as _))?;
        let context = check(bpf::btf__add_struct(btf, context_name(prog_type).as_ptr(), 0))?;
        let context = check(bpf::btf__add_ptr(btf, context))?;
        let mut records = Vec::new();
        for (nth, function) in functions.iter().enumerate() {
            let prototype = check(bpf::btf__add_func_proto(btf, int))?;
            let argument = if function.argument == Argument::Context { context } else { int };
            check(bpf::btf__add_func_param(btf, c"argument".as_ptr(), argument))?;
            let linkage = if function.global { bpf::BTF_FUNC_GLOBAL } else { bpf::BTF_FUNC_STATIC };
            let name = c_string(format!("tcost_function_{nth}"))?;
            let type_id = check(bpf::btf__add_func(btf, name.as_ptr(), linkage, prototype))? as u32;
            records.push(bpf::bpf_func_info { insn_off: function.start as u32, type_id });
        }
        let mut size = 0;
        let data = bpf::btf__raw_data(btf, &mut size);
        Ok(FunctionTypes { fd: owned(bpf::bpf_btf_load(data, size.into(), null_mut()))?, records })
    }
}

/// The bytes of a loaded BTF object.
pub fn raw_by_id(id: u32) -> io::Result<Vec<u8>> {
    // SAFETY: the raw data is `size` bytes long, and is copied while the object that owns it lives.
    unsafe {
        let btf = OwnedBtf(NonNull::new(bpf::btf__load_from_kernel_by_id(id)).ok_or_else(io::Error::last_os_error)?);
        let mut size = 0;
        let data = NonNull::new(bpf::btf__raw_data(btf.0.as_ptr(), &mut size).cast_mut())
            .ok_or_else(io::Error::last_os_error)?;
        Ok(std::slice::from_raw_parts(data.as_ptr().cast::<u8>(), size as usize).to_vec())
    }
}

/// The prototypes in the running kernel's BTF, by name. There are none if it has no BTF.
pub fn kernel_prototypes() -> BTreeMap<String, TypeId> {
    let data = std::fs::read(KERNEL_BTF).unwrap_or_default();
    Btf::parse(&data).map(|btf| btf.prototypes()).unwrap_or_default()
}
