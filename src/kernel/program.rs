//! BPF programs: loading our own, and opening those that are loaded.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use libbpf_sys as bpf;

use super::attach_type::{AttachType, Hook};
use super::load_error::LoadError;
use super::sys::{self, c_string, open_pin, options, owned};
use super::{btf, host};
use crate::bpf::patch;
use crate::bpf::prog_type::BpfProgType;
use crate::model::{ProgramId, Series};
use crate::workload::spec::ProgramSpec;

/// Room for the end of the verifier's log of a built-in program.
const LOG_BYTES: usize = 1 << 20;

/// The function of another program that a program replaces or traces.
#[derive(Clone, Copy)]
pub struct AttachTarget<'a> {
    pub program: &'a Program,
    /// The function's place among that program's functions.
    pub function: usize,
}

pub struct Program {
    fd: OwnedFd,
    /// The BTF type id of each function, for a program of ours that has BTF.
    function_types: Vec<u32>,
}

impl AsFd for Program {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl From<OwnedFd> for Program {
    fn from(fd: OwnedFd) -> Program {
        Program { fd, function_types: Vec::new() }
    }
}

impl Program {
    /// Loads a program of ours. `maps` are the descriptors that its instructions' map indexes stand for.
    pub fn load(spec: &ProgramSpec, prog_type: BpfProgType, maps: &[BorrowedFd]) -> Result<Program, LoadError> {
        Program::load_for(spec, prog_type, AttachType::plain(prog_type), None, maps)
    }

    /// Loads a program of ours for a particular hook, which may be a function of another program.
    pub fn load_for(
        spec: &ProgramSpec,
        prog_type: BpfProgType,
        hook: impl Into<Hook>,
        target: Option<AttachTarget>,
        maps: &[BorrowedFd],
    ) -> Result<Program, LoadError> {
        let hook = hook.into();
        let types = match (!spec.functions.is_empty()).then(|| btf::describe(&spec.functions, prog_type)).transpose() {
            // BTF has had functions since Linux 5.0, and only global ones cannot do without.
            Err(_) if host::is_before(Series(5, 0)) && !spec.functions.iter().any(|function| function.global) => None,
            types => types?,
        };
        let mut insns = spec.insns.clone();
        patch::bind_maps(&mut insns, maps);
        let insns: Vec<bpf::bpf_insn> = insns.into_iter().map(bpf::bpf_insn::from).collect();
        // With a buffer and no level, libbpf asks for the log only after a failure.
        let mut log = Vec::<u8>::with_capacity(LOG_BYTES);
        log.push(0);
        let mut options = options!(bpf_prog_load_opts {
            log_buf: log.as_mut_ptr().cast(),
            log_size: log.capacity() as u32,
            expected_attach_type: hook.attach_type.0,
            attach_btf_id: hook.btf_id,
            prog_flags: if hook.has_fragments { bpf::BPF_F_XDP_HAS_FRAGS } else { 0 }
        });
        if let Some(types) = &types {
            options.prog_btf_fd = types.fd.as_raw_fd() as u32;
            options.func_info = types.records.as_ptr().cast();
            options.func_info_cnt = types.records.len() as u32;
            options.func_info_rec_size = size_of::<bpf::bpf_func_info>() as u32;
        }
        if let Some(target) = target {
            options.attach_prog_fd = target.program.fd.as_raw_fd() as u32;
            options.attach_btf_id = target.program.function_types.get(target.function).copied().unwrap_or(0);
        }
        let name = c_string(spec.name.as_str())?;
        let licence = c"Dual MIT/GPL";
        // SAFETY: all that the arguments and options point to outlives the call, which opens a descriptor.
        let fd = unsafe {
            owned(bpf::bpf_prog_load(
                prog_type.0,
                name.as_ptr(),
                licence.as_ptr(),
                insns.as_ptr(),
                insns.len() as _,
                &mut options,
            ))
        };
        let fd = fd.map_err(|error| {
            // SAFETY: the buffer began as an empty string, and the kernel ends what it writes with a zero.
            let log = unsafe { std::ffi::CStr::from_ptr(log.as_ptr().cast()) };
            LoadError { error, log: log.to_string_lossy().into_owned() }
        })?;
        let function_types = match types {
            Some(types) => types.records.iter().map(|record| record.type_id).collect(),
            None => Vec::new(),
        };
        Ok(Program { fd, function_types })
    }

    pub fn by_id(id: ProgramId) -> io::Result<Program> {
        // SAFETY: takes no pointer, and opens a descriptor.
        unsafe { owned(bpf::bpf_prog_get_fd_by_id(id.0)) }.map(Program::from)
    }

    /// Opens a pinned program. It fails with `InvalidData` if what is pinned there is not a program.
    pub fn pinned(path: &Path) -> io::Result<Program> {
        open_pin(path, "bpf-prog", 0).map(Program::from)
    }

    /// The ids of all programs in the kernel.
    pub fn ids() -> io::Result<Vec<ProgramId>> {
        Ok(sys::ids(bpf::bpf_prog_get_next_id)?.into_iter().map(ProgramId).collect())
    }
}
