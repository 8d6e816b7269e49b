//! What the kernel's records say of a loaded program's functions and lines.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::bpf::insn::{Insn, Pseudo, relative_target};
use crate::bpf::opcode::Operation;
use crate::kernel::program_info::DebugInfo;
use crate::object::NearestLine;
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

    /// The line of an instruction of the function that has `extent`, or else the nearest.
    pub fn nearest_line(&self, extent: Range<usize>, insn: usize) -> Option<NearestLine> {
        let up_to = |end: usize| self.info.lines.partition_point(|record| (record.insn_off as usize) < end);
        let sources = |records: Range<usize>| {
            let records = self.info.lines.get(records).unwrap_or_default().iter();
            records.map(|record| self.btf.source(record.file_name_off, record.line_col))
        };
        let (start, after, end) = (up_to(extent.start), up_to(insn + 1), up_to(extent.end));
        NearestLine::among(sources(start..after).rev(), sources(after..end))
    }
}

/// How the functions of an xlated program lie, and call one another.
pub struct Functions {
    /// The first instruction of each, in order.
    pub starts: Vec<usize>,
    /// For each bpf2bpf call, the place of its callee among those.
    pub callees: BTreeMap<usize, usize>,
}

impl Functions {
    /// A dumped call has its distance in one field, and its callee's place in the other. Which is which depends on the
    /// kernel, and either may be zeroed, so this takes the reading that makes most sense of all calls.
    pub fn of(insns: &[Insn], debug_info: Option<&DebugInfo>) -> Functions {
        let records = debug_info.iter().flat_map(|debug_info| &debug_info.functions);
        let described: Vec<usize> =
            records.map(|record| record.insn_off as usize).filter(|at| *at < insns.len()).collect();
        let calls = || insns.iter().enumerate().filter(|(_, insn)| insn.pseudo() == Some(Pseudo::Call));
        let field = |insn: &Insn, is_imm| if is_imm { insn.imm } else { insn.off.into() };

        let by_distance = |in_imm| {
            let target =
                |(at, insn)| Some((at, relative_target(at, field(insn, in_imm)).filter(|_| field(insn, in_imm) != 0)?));
            Functions::from_targets(insns, &described, calls().map(target).collect::<Option<_>>()?)
        };
        let by_place = |in_imm| {
            let target = |(at, insn)| Some((at, *described.get(usize::try_from(field(insn, in_imm)).ok()?)?));
            Functions::from_targets(insns, &described, calls().map(target).collect::<Option<_>>()?)
        };
        let is_confirmed = |in_imm: bool, found: &Functions| {
            found.callees.iter().all(|(at, place)| usize::try_from(field(&insns[*at], !in_imm)) == Ok(*place))
        };
        let readings =
            [(false, by_place(false)), (true, by_distance(true)), (true, by_place(true)), (false, by_distance(false))];
        let possible = readings.into_iter().filter_map(|(in_imm, found)| Some((in_imm, found?)));
        // Of several, the last is the one that most kernels have.
        let best = possible.max_by_key(|(in_imm, found)| {
            (is_confirmed(*in_imm, found), BTreeSet::from_iter(found.callees.values()).len())
        });
        best.map(|(_, found)| found).unwrap_or_else(|| {
            let starts = if described.is_empty() { vec![0] } else { described.clone() };
            Functions { starts, callees: BTreeMap::new() }
        })
    }

    /// There are none unless each call leads to a function's start. Without BTF, only the calls show those.
    fn from_targets(insns: &[Insn], described: &[usize], targets: BTreeMap<usize, usize>) -> Option<Functions> {
        let follows_an_end = |target: &usize| {
            let before = insns[..insns.len().saturating_sub(1)].get(target.wrapping_sub(1)).map(Insn::operation);
            matches!(before, Some(Operation::Exit | Operation::Jump | Operation::LongJump))
        };
        targets.values().all(follows_an_end).then_some(())?;
        let shown = || BTreeSet::from_iter(targets.values().copied().chain([0])).into_iter().collect();
        let starts: Vec<usize> = if described.is_empty() { shown() } else { described.to_vec() };
        let callees = targets.iter().map(|(at, target)| Some((*at, starts.binary_search(target).ok()?)));
        Some(Functions { callees: callees.collect::<Option<_>>()?, starts })
    }
}

#[cfg(test)]
mod tests {
    use libbpf_sys::bpf_func_info;

    use super::*;
    use crate::bpf::insn::R0;
    use crate::bpf::opcode::Opcode;

    #[test]
    fn a_dumped_call_is_read_with_its_fields_either_way_round_or_with_one_zeroed() {
        let plain = |opcode| Insn { opcode, dst: R0, src: R0, off: 0, imm: 0 };
        let functions = [0, 3, 5].map(|insn_off| bpf_func_info { insn_off, type_id: 0 }).to_vec();
        let described = DebugInfo { btf: Vec::new(), functions, lines: Vec::new(), line_addresses: Vec::new() };
        // Each gives `off` and `imm` from the distance and the place. The last two need BTF.
        type Layout = fn(i32, i32) -> (i32, i32);
        let layouts: [Layout; 5] =
            [|far, nth| (far, nth), |far, nth| (nth, far), |far, _| (far, 0), |_, nth| (0, nth), |_, nth| (nth, 0)];
        for (nth, layout) in layouts.into_iter().enumerate() {
            let call =
                |(off, imm): (i32, i32)| Insn { src: Pseudo::Call.src(), off: off as i16, imm, ..plain(Opcode::CALL) };
            let (jump, exit) = (plain(Opcode::JUMP), plain(Opcode::EXIT));
            let insns = [call(layout(4, 2)), call(layout(1, 1)), exit, jump, exit, jump, exit];
            for debug_info in [Some(&described), None].into_iter().take(if nth < 3 { 2 } else { 1 }) {
                let Functions { starts, callees } = Functions::of(&insns, debug_info);
                assert_eq!((starts, callees), (vec![0, 3, 5], [(0, 2), (1, 1)].into()), "layout {nth}");
            }
        }
    }
}
