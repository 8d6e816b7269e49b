//! BPF programs: loading, reading back, and test runs.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;
use std::{fmt, io};

use libbpf_sys as bpf;

use super::btf;
use super::sys::{self, ENOTSUPP, c_string, check, options, owned};
use crate::bpf::insn::Insn;
use crate::bpf::patch;
use crate::bpf::prog_type::BpfProgType;
use crate::jit::Code;
use crate::model::{MapId, ProgramId};
use crate::workload::spec::ProgramSpec;

/// The kernel's refusal of a program or map, with the verifier's words if it had any.
#[derive(Debug)]
pub struct LoadError {
    pub error: io::Error,
    pub log: String,
}

impl LoadError {
    /// Whether the kernel ran out of something, as opposed to lacking a feature.
    pub fn is_shortage(&self) -> bool {
        matches!(self.error.raw_os_error(), Some(libc::ENOMEM | libc::EMFILE | libc::ENFILE))
    }
}

impl From<io::Error> for LoadError {
    fn from(error: io::Error) -> LoadError {
        LoadError { error, log: String::new() }
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let statistics = |line: &str| line.is_empty() || line.starts_with("processed ");
        match self.log.lines().rfind(|line| !statistics(line)) {
            // A log that ends in an instruction's trace was accepted by the verifier and refused later.
            Some(line) if !line.starts_with(|c: char| c.is_ascii_digit()) => f.write_str(line),
            _ if self.error.raw_os_error() == Some(ENOTSUPP) => f.write_str("not supported"),
            _ => f.write_str(&sys::reason(&self.error)),
        }
    }
}

impl std::error::Error for LoadError {}

/// The function of another program that a program replaces or traces.
#[derive(Clone, Copy)]
pub struct AttachTarget<'a> {
    pub program: &'a Program,
    /// Its place among that program's functions.
    pub function: usize,
    pub attach_type: u32,
}

pub struct Program {
    fd: OwnedFd,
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

pub struct ProgramInfo {
    pub id: ProgramId,
    pub name: String,
    pub prog_type: BpfProgType,
    pub jited: bool,
    /// Counted only while someone has run-time statistics on.
    pub runs: u64,
    pub run_time: Duration,
}

/// What a test run is given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TestInput {
    pub packet: Vec<u8>,
    pub context: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct TestOutput {
    /// Of the last run.
    pub returned: u32,
    /// The kernel's mean, cut to whole nanoseconds.
    pub duration: u32,
}

impl Program {
    /// `maps` are the descriptors that the instructions' map indexes stand for.
    pub fn load(
        spec: &ProgramSpec,
        prog_type: BpfProgType,
        maps: &[BorrowedFd],
        target: Option<AttachTarget>,
    ) -> Result<Program, LoadError> {
        let types = (!spec.functions.is_empty()).then(|| btf::describe(&spec.functions, prog_type)).transpose()?;
        Program::load_typed(spec, prog_type, maps, target, types)
    }

    pub(super) fn load_typed(
        spec: &ProgramSpec,
        prog_type: BpfProgType,
        maps: &[BorrowedFd],
        target: Option<AttachTarget>,
        types: Option<btf::FunctionTypes>,
    ) -> Result<Program, LoadError> {
        let mut insns = spec.insns.clone();
        patch::bind_maps(&mut insns, maps);
        let insns: Vec<bpf::bpf_insn> = insns.into_iter().map(bpf::bpf_insn::from).collect();
        // With a buffer and no level, libbpf asks for the log only after a failure.
        let mut log = Vec::<u8>::with_capacity(1 << 20);
        log.push(0);
        let mut options =
            options!(bpf_prog_load_opts { log_buf: log.as_mut_ptr().cast(), log_size: log.capacity() as u32 });
        if let Some(types) = &types {
            options.prog_btf_fd = types.fd.as_raw_fd() as u32;
            options.func_info = types.records.as_ptr().cast();
            options.func_info_cnt = types.records.len() as u32;
            options.func_info_rec_size = size_of::<bpf::bpf_func_info>() as u32;
        }
        if let Some(target) = target {
            options.attach_prog_fd = target.program.fd.as_raw_fd() as u32;
            options.attach_btf_id = target.program.function_types.get(target.function).copied().unwrap_or(0);
            options.expected_attach_type = target.attach_type;
        }
        let (name, licence) = (c_string(spec.name.as_str())?, c"Dual MIT/GPL");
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
        // SAFETY: the buffer began as an empty string, and the kernel ends what it writes with a zero.
        let log = || unsafe { std::ffi::CStr::from_ptr(log.as_ptr().cast()) }.to_string_lossy().into_owned();
        let fd = fd.map_err(|error| LoadError { error, log: log() })?;
        let function_types = types.iter().flat_map(|types| &types.records).map(|record| record.type_id).collect();
        Ok(Program { fd, function_types })
    }

    pub fn by_id(id: ProgramId) -> io::Result<Program> {
        // SAFETY: takes no pointer, and opens a descriptor.
        unsafe { owned(bpf::bpf_prog_get_fd_by_id(id.0)) }.map(Program::from)
    }

    /// Fails with `InvalidData` if what is pinned there is not a program.
    pub fn pinned(path: &Path) -> io::Result<Program> {
        let path = c_string(path.as_os_str().as_encoded_bytes())?;
        // SAFETY: the path outlives the call, which opens a descriptor.
        let fd = unsafe { owned(bpf::bpf_obj_get(path.as_ptr())) }?;
        let kind = std::fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd()))?;
        if kind.to_string_lossy().ends_with("bpf-prog") {
            Ok(fd.into())
        } else {
            Err(io::ErrorKind::InvalidData.into())
        }
    }

    /// The ids of all programs in the kernel.
    pub fn ids() -> io::Result<Vec<ProgramId>> {
        let (mut ids, mut id) = (Vec::new(), 0);
        loop {
            // SAFETY: writes one integer.
            match check(unsafe { bpf::bpf_prog_get_next_id(id, &mut id) }) {
                Ok(_) => ids.push(ProgramId(id)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(ids),
                Err(error) => return Err(error),
            }
        }
    }

    /// # Safety
    ///
    /// Each pointer in `info` must be null, or lead to a buffer as long as its count says.
    unsafe fn query(&self, mut info: bpf::bpf_prog_info) -> io::Result<bpf::bpf_prog_info> {
        let mut length = size_of_val(&info) as u32;
        // SAFETY: the kernel writes at most `length` bytes, and the caller vouches for the pointers.
        check(unsafe { bpf::bpf_prog_get_info_by_fd(self.fd.as_raw_fd(), &mut info, &mut length) })?;
        Ok(info)
    }

    fn sizes(&self) -> io::Result<bpf::bpf_prog_info> {
        // SAFETY: no pointer is set.
        unsafe { self.query(bpf::bpf_prog_info::default()) }
    }

    pub fn info(&self) -> io::Result<ProgramInfo> {
        let info = self.sizes()?;
        Ok(ProgramInfo {
            id: ProgramId(info.id),
            name: sys::name(&info.name),
            prog_type: BpfProgType(info.type_),
            jited: info.jited_prog_len > 0,
            runs: info.run_cnt,
            run_time: Duration::from_nanos(info.run_time_ns),
        })
    }

    /// The machine code of each function; none if there is none or the kernel hides it.
    pub fn code(&self) -> io::Result<Option<Vec<Code>>> {
        let bpf::bpf_prog_info { jited_prog_len, nr_jited_ksyms, nr_jited_func_lens, .. } = self.sizes()?;
        let mut image = vec![0u8; jited_prog_len as usize];
        let mut addresses = vec![0u64; nr_jited_ksyms as usize];
        let mut lengths = vec![0u32; nr_jited_func_lens as usize];
        let request = bpf::bpf_prog_info {
            jited_prog_len,
            nr_jited_ksyms,
            nr_jited_func_lens,
            jited_prog_insns: image.as_mut_ptr() as u64,
            jited_ksyms: addresses.as_mut_ptr() as u64,
            jited_func_lens: lengths.as_mut_ptr() as u64,
            ..Default::default()
        };
        // SAFETY: each buffer is as long as its count.
        let answer = unsafe { self.query(request) }?;
        // Hiding is no error: the kernel zeroes the pointer and leaves the buffer alone.
        if image.is_empty() || answer.jited_prog_insns == 0 {
            return Ok(None);
        }
        // Before Linux 5.0 a program of one function lists no address.
        if lengths.is_empty() {
            return Ok(Some(vec![Code { address: 0, bytes: image }]));
        }
        let mut rest = image.into_iter();
        let function =
            |(address, length): (u64, u32)| Code { address, bytes: rest.by_ref().take(length as usize).collect() };
        Ok(Some(addresses.into_iter().zip(lengths).map(function).collect()))
    }

    pub fn map_ids(&self) -> io::Result<Vec<MapId>> {
        let nr_map_ids = self.sizes()?.nr_map_ids;
        let mut ids = vec![0u32; nr_map_ids as usize];
        // SAFETY: the buffer is as long as its count.
        unsafe {
            self.query(bpf::bpf_prog_info { nr_map_ids, map_ids: ids.as_mut_ptr() as u64, ..Default::default() })
        }?;
        Ok(ids.into_iter().map(MapId).collect())
    }

    /// The instructions as the verifier left them, with map ids for maps; empty if the kernel hides them.
    pub fn translated(&self) -> io::Result<Vec<Insn>> {
        let xlated_prog_len = self.sizes()?.xlated_prog_len;
        let mut raw = vec![bpf::bpf_insn::default(); xlated_prog_len as usize / 8];
        let request =
            bpf::bpf_prog_info { xlated_prog_len, xlated_prog_insns: raw.as_mut_ptr() as u64, ..Default::default() };
        // SAFETY: the buffer is as long as its count, which is in bytes.
        if unsafe { self.query(request) }?.xlated_prog_insns == 0 {
            raw.clear();
        }
        Ok(raw.into_iter().map(Insn::from).collect())
    }

    /// The program's BTF with its function and line records, if it has any.
    pub fn debug_info(&self) -> io::Result<Option<DebugInfo>> {
        let bpf::bpf_prog_info { btf_id, nr_func_info, nr_line_info, .. } = self.sizes()?;
        if btf_id == 0 {
            return Ok(None);
        }
        let mut functions = vec![bpf::bpf_func_info::default(); nr_func_info as usize];
        let mut lines = vec![bpf::bpf_line_info::default(); nr_line_info as usize];
        let request = bpf::bpf_prog_info {
            nr_func_info,
            nr_line_info,
            func_info: functions.as_mut_ptr() as u64,
            line_info: lines.as_mut_ptr() as u64,
            func_info_rec_size: size_of::<bpf::bpf_func_info>() as u32,
            line_info_rec_size: size_of::<bpf::bpf_line_info>() as u32,
            ..Default::default()
        };
        // SAFETY: each buffer is as long as its count.
        unsafe { self.query(request) }?;
        Ok(Some(DebugInfo {
            btf: btf::raw_by_id(btf_id)?,
            functions: functions.iter().map(|record| (record.insn_off as usize, record.type_id)).collect(),
            lines: lines
                .iter()
                .map(|record| (record.insn_off as usize, record.file_name_off, record.line_col))
                .collect(),
        }))
    }

    /// Runs it `repeat` times over one copy of the input. A signal ends this with `Interrupted`.
    pub fn test_run(&self, input: &TestInput, repeat: u32) -> io::Result<TestOutput> {
        self.test_run_into(input, repeat, &mut Vec::new())
    }

    /// Also gives the packet as the runs left it, if `output` has room.
    pub fn test_run_into(&self, input: &TestInput, repeat: u32, output: &mut Vec<u8>) -> io::Result<TestOutput> {
        let or_null = |bytes: &[u8]| if bytes.is_empty() { std::ptr::null() } else { bytes.as_ptr().cast() };
        let mut options = options!(bpf_test_run_opts {
            data_in: or_null(&input.packet),
            data_size_in: input.packet.len() as u32,
            ctx_in: or_null(&input.context),
            ctx_size_in: input.context.len() as u32,
            data_out: if output.is_empty() { std::ptr::null_mut() } else { output.as_mut_ptr().cast() },
            data_size_out: output.len() as u32,
            repeat: repeat as i32,
        });
        // SAFETY: each buffer is as long as its size says.
        check(unsafe { bpf::bpf_prog_test_run_opts(self.fd.as_raw_fd(), &mut options) })?;
        output.truncate(options.data_size_out as usize);
        Ok(TestOutput { returned: options.retval, duration: options.duration })
    }
}

pub struct DebugInfo {
    pub btf: Vec<u8>,
    /// The first instruction and the type id of each function.
    pub functions: Vec<(usize, u32)>,
    /// The instruction, the offset of the file's name, and the packed line and column.
    pub lines: Vec<(usize, u32, u32)>,
}
