//! Reading a loaded program back: its counters, its instructions, its machine code and its BTF.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use libbpf_sys as bpf;

use super::btf;
use super::host;
use super::program::Program;
use super::sys::{self, check};
use crate::bpf::insn::Insn;
use crate::bpf::prog_type::BpfProgType;
use crate::jit::Code;
use crate::model::{MapId, ProgramId, Series};

const PAGE_BYTES: u64 = 4096;

pub struct ProgramInfo {
    pub id: ProgramId,
    pub name: String,
    pub prog_type: BpfProgType,
    pub jited: bool,
    /// Whether BTF describes a function besides the main one. Only such a function can be replaced.
    pub has_functions: bool,
    /// The kernel counts these two only while someone has run-time statistics on.
    pub runs: u64,
    pub run_time: Duration,
}

pub struct DebugInfo {
    pub btf: Vec<u8>,
    pub functions: Vec<bpf::bpf_func_info>,
    pub lines: Vec<bpf::bpf_line_info>,
    /// Where the jited code of each line starts. It is empty if the kernel hides that.
    pub line_addresses: Vec<u64>,
}

/// Whether the kernel rounded these addresses down. An old release alone does not tell, since vendors backport.
/// Nor do the addresses alone: later kernels pack programs side by side, and so some start where a page does.
fn are_only_pages(addresses: &[u64], is_old_release: bool) -> bool {
    is_old_release && addresses.iter().all(|address| address % PAGE_BYTES == 0)
}

impl Program {
    /// # Safety
    ///
    /// Each pointer in `info` must be null, or lead to a buffer as long as its count says.
    unsafe fn query(&self, mut info: bpf::bpf_prog_info) -> io::Result<bpf::bpf_prog_info> {
        let mut length = size_of_val(&info) as u32;
        // SAFETY: the kernel writes at most `length` bytes, and the caller vouches for the pointers.
        check(unsafe { bpf::bpf_prog_get_info_by_fd(self.as_fd().as_raw_fd(), &mut info, &mut length) })?;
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
            has_functions: info.nr_func_info > 1,
            runs: info.run_cnt,
            run_time: Duration::from_nanos(info.run_time_ns),
        })
    }

    /// The jited code of each function. It is none if the JIT is off, or the kernel hides the code.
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
        // Hiding is no error: since Linux 4.16, the kernel zeroes the pointer and leaves the buffer alone.
        if image.is_empty() || answer.jited_prog_insns == 0 {
            return Ok(None);
        }
        // Before Linux 5.0 a program of one function lists no address, and one of several lists only their pages.
        if lengths.is_empty() {
            return Ok(Some(vec![Code { address: Code::NO_ADDRESS, bytes: image }]));
        }
        if are_only_pages(&addresses, host::is_before(Series(5, 0))) {
            addresses.fill(Code::NO_ADDRESS);
        }
        let mut rest = image.into_iter();
        let mut functions = Vec::new();
        for (address, length) in addresses.into_iter().zip(lengths) {
            functions.push(Code { address, bytes: rest.by_ref().take(length as usize).collect() });
        }
        Ok(Some(functions))
    }

    /// Where each function's jited code lies. It is empty if the JIT is off, or the kernel does not tell.
    pub fn code_ranges(&self) -> io::Result<Vec<Range<u64>>> {
        let bpf::bpf_prog_info { nr_jited_ksyms, nr_jited_func_lens, .. } = self.sizes()?;
        let mut addresses = vec![0u64; nr_jited_ksyms as usize];
        let mut lengths = vec![0u32; nr_jited_func_lens as usize];
        let request = bpf::bpf_prog_info {
            nr_jited_ksyms,
            nr_jited_func_lens,
            jited_ksyms: addresses.as_mut_ptr() as u64,
            jited_func_lens: lengths.as_mut_ptr() as u64,
            ..Default::default()
        };
        // SAFETY: each buffer is as long as its count.
        unsafe { self.query(request) }?;
        if lengths.contains(&0) || addresses.contains(&0) || are_only_pages(&addresses, host::is_before(Series(5, 0))) {
            return Ok(Vec::new());
        }
        Ok(addresses.into_iter().zip(lengths).map(|(start, length)| start..start + u64::from(length)).collect())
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

    /// The xlated instructions: as the verifier left them, with ids for maps. It is empty if the kernel hides them.
    pub fn translated(&self) -> io::Result<Vec<Insn>> {
        let xlated_prog_len = self.sizes()?.xlated_prog_len;
        let mut raw = vec![bpf::bpf_insn::default(); xlated_prog_len as usize / size_of::<bpf::bpf_insn>()];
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
        let bpf::bpf_prog_info { btf_id, nr_func_info, nr_line_info, nr_jited_line_info, .. } = self.sizes()?;
        if btf_id == 0 {
            return Ok(None);
        }
        let mut functions = vec![bpf::bpf_func_info::default(); nr_func_info as usize];
        let mut lines = vec![bpf::bpf_line_info::default(); nr_line_info as usize];
        let mut line_addresses = vec![0u64; nr_jited_line_info as usize];
        let request = bpf::bpf_prog_info {
            nr_jited_line_info,
            jited_line_info: line_addresses.as_mut_ptr() as u64,
            jited_line_info_rec_size: size_of::<u64>() as u32,
            nr_func_info,
            nr_line_info,
            func_info: functions.as_mut_ptr() as u64,
            line_info: lines.as_mut_ptr() as u64,
            func_info_rec_size: size_of::<bpf::bpf_func_info>() as u32,
            line_info_rec_size: size_of::<bpf::bpf_line_info>() as u32,
            ..Default::default()
        };
        // SAFETY: each buffer is as long as its count.
        if unsafe { self.query(request) }?.jited_line_info == 0 {
            line_addresses.clear();
        }
        Ok(Some(DebugInfo { btf: btf::raw_by_id(btf_id)?, functions, lines, line_addresses }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_starts_where_a_page_does_keeps_its_address() {
        let (on_a_page, within_a_page) = (0xffff_ffff_c001_2000, 0xffff_ffff_c001_3a40);
        assert!(!are_only_pages(&[on_a_page], false));
        assert!(!are_only_pages(&[on_a_page, within_a_page], true));
        assert!(are_only_pages(&[on_a_page, on_a_page + PAGE_BYTES], true));
    }
}
