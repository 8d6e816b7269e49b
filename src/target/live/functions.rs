//! A running program's functions, read back from its xlated instructions and its BTF.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

use crate::bpf::insn::{Insn, Pseudo, relative_target};
use crate::kernel::program::Program;
use crate::kernel::program_info::DebugInfo;
use crate::model::MapId;
use crate::object::btf::{Btf, FunctionType, TypeId};
use crate::object::{Function, FunctionIndex, Link, MapDefinitionIndex, Source};

/// A program's BTF, with the records that tie it to instructions.
struct Described<'a> {
    btf: Btf<'a>,
    info: &'a DebugInfo,
}

impl<'a> Described<'a> {
    fn parse(info: &'a DebugInfo) -> Option<Described<'a>> {
        Some(Described { btf: Btf::parse(&info.btf)?, info })
    }

    /// The function that starts at this instruction.
    fn function(&self, start: usize) -> Option<FunctionType> {
        let record = self.info.functions.iter().find(|record| record.insn_off as usize == start)?;
        self.btf.function(TypeId(record.type_id))
    }

    /// The line of the last of `insns` that has a record. A record holds until the next one.
    fn last_source(&self, insns: RangeInclusive<usize>) -> Option<Source> {
        let record = self.info.lines.iter().rfind(|record| insns.contains(&(record.insn_off as usize)))?;
        self.btf.source(record.file_name_off, record.line_col)
    }
}

/// The kernel keeps only 15 bytes of a name, and BTF has it whole.
pub fn full_name(program: &Program) -> Result<String> {
    let debug_info = program.debug_info()?;
    let info = program.info()?;
    let mut name = info.name;
    if let Some(described) = debug_info.as_ref().and_then(Described::parse)
        && let Some(main) = described.function(0)
        && main.name.starts_with(&name)
    {
        name = main.name;
    }
    Ok(if name.is_empty() { format!("id {}", info.id) } else { name })
}

/// Where a bpf2bpf call leads. In xlated code its distance is in the offset, not in the immediate (Linux 4.16).
fn call_target(at: usize, insn: &Insn) -> Option<usize> {
    if insn.pseudo() == Some(Pseudo::Call) { relative_target(at, insn.off.into()) } else { None }
}

/// The first instruction of each function, in order. Without BTF, only the calls show them.
fn function_starts(insns: &[Insn], debug_info: Option<&DebugInfo>) -> Vec<usize> {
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

/// Reads a program's functions, which will get the indexes from `first` on. `arrays` has the index of each prog array.
pub fn read(
    program: &Program,
    first: FunctionIndex,
    arrays: &BTreeMap<MapId, MapDefinitionIndex>,
) -> Result<Vec<Function>> {
    let insns = program.translated()?;
    ensure!(
        !insns.is_empty(),
        "the kernel hides this program's instructions, since it is hardened; that takes CAP_SYSLOG and \
         kernel.kptr_restrict below 2"
    );
    let debug_info = program.debug_info()?;
    let described = debug_info.as_ref().and_then(Described::parse);
    let starts = function_starts(&insns, debug_info.as_ref());
    let link = |at: usize, insn: &Insn| match insn.pseudo()? {
        Pseudo::MapFd => Some(arrays.get(&MapId(insn.imm as u32)).map_or(Link::Variable, |array| Link::Map(*array))),
        // The map may be frozen, and then the verifier knew its contents. The JIT image will tell.
        Pseudo::MapValue => Some(Link::Loader),
        Pseudo::Call => {
            let nth = starts.binary_search(&call_target(at, insn)?).ok()?;
            Some(Link::Function(FunctionIndex(first.0 + nth)))
        }
        Pseudo::Func => None,
    };

    let mut functions = Vec::new();
    for (nth, &start) in starts.iter().enumerate() {
        let end = starts.get(nth + 1).copied().unwrap_or(insns.len());
        let mut function =
            Function { name: format!("function{nth}"), insns: insns[start..end].to_vec(), ..Function::default() };
        if let Some(FunctionType { name, global }) = described.as_ref().and_then(|described| described.function(start))
        {
            function.name = name;
            function.global = global;
        }
        for (at, insn) in function.insns.iter().enumerate() {
            if let Some(link) = link(start + at, insn) {
                function.links.insert(at, link);
            }
            if insn.is_tail_call()
                && let Some(described) = &described
                && let Some(source) = described.last_source(start..=start + at)
            {
                function.sources.insert(at, source);
            }
        }
        functions.push(function);
    }
    Ok(functions)
}
