//! What the kernel's records say of a loaded program's functions and lines.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::bpf::insn::{Insn, Pseudo, relative_target};
use crate::kernel::program_info::DebugInfo;
use crate::object::Source;
use crate::object::btf::{Btf, FunctionType, TypeId};

/// A program's BTF, with the records that tie it to instructions.
pub struct Described<'a> {
    pub btf: Btf<'a>,
    info: &'a DebugInfo,
}

impl<'a> Described<'a> {
    pub fn parse(info: &'a DebugInfo) -> Option<Described<'a>> {
        Some(Described { btf: Btf::parse(&info.btf)?, info })
    }

    /// The function that starts at this instruction.
    pub fn function(&self, start: usize) -> Option<FunctionType> {
        let record = self.info.functions.iter().find(|record| record.insn_off as usize == start)?;
        self.btf.function(TypeId(record.type_id))
    }

    /// The line of the last of `insns` that has a record. A record holds until the next one.
    pub fn last_source(&self, insns: RangeInclusive<usize>) -> Option<Source> {
        let record = self.info.lines.iter().rfind(|record| insns.contains(&(record.insn_off as usize)))?;
        self.btf.source(record.file_name_off, record.line_col)
    }
}

/// Where a bpf2bpf call leads. In xlated code its distance is in the offset, not in the immediate (Linux 4.16).
pub fn call_target(at: usize, insn: &Insn) -> Option<usize> {
    if insn.pseudo() == Some(Pseudo::Call) { relative_target(at, insn.off.into()) } else { None }
}

/// The first instruction of each function, in order. Without BTF, only the calls show them.
pub fn function_starts(insns: &[Insn], debug_info: Option<&DebugInfo>) -> Vec<usize> {
    let mut starts = BTreeSet::new();
    if let Some(debug_info) = debug_info {
        starts.extend(debug_info.functions.iter().map(|record| record.insn_off as usize));
    }
    if starts.is_empty() {
        starts.insert(0);
        starts.extend(insns.iter().enumerate().filter_map(|(at, insn)| call_target(at, insn)));
    }
    starts.range(..insns.len()).copied().collect()
}
