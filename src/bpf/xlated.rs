//! The calls in a program as the verifier left it, and the maps that they are given.

use super::insn::{Alu, Cond, Helper, Insn, Pseudo, R0, R1, R2, R3, R4, R5, Reg, Width};
use super::opcode::{Opcode, Operation, Source};
use super::registers::{Held, MapFacts, Registers};
use crate::model::MapId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GivenMap {
    Itself(MapId),
    /// What a lookup in this map gives. Where a helper takes a map, that is one of its inner maps.
    Inner(MapId),
}

/// The map that a register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapOrigin {
    One(GivenMap),
    /// It depends on the path. They are in order.
    Either([GivenMap; 2]),
    /// Whatever the function was given in this register, which only its caller can tell.
    Argument(Reg),
}

impl MapFacts for MapOrigin {
    fn inner(self) -> Option<MapOrigin> {
        let MapOrigin::One(GivenMap::Itself(outer)) = self else { return None };
        Some(MapOrigin::One(GivenMap::Inner(outer)))
    }

    fn either(self, other: MapOrigin) -> Option<MapOrigin> {
        match (self, other) {
            (MapOrigin::One(a), MapOrigin::One(b)) => Some(MapOrigin::Either([a.min(b), a.max(b)])),
            (MapOrigin::One(one), MapOrigin::Either(both)) | (MapOrigin::Either(both), MapOrigin::One(one)) => {
                both.contains(&one).then_some(MapOrigin::Either(both))
            }
            _ => None,
        }
    }

    fn argument(reg: Reg) -> Option<MapOrigin> {
        Some(MapOrigin::Argument(reg))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    /// A helper or a kfunc, by its distance from `__bpf_call_base`.
    Kernel(i32),
    /// The instructions that stand for `bpf_map_lookup_elem` in an array.
    InlinedLookup,
    Function,
    TailCall,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub insn: usize,
    pub callee: Callee,
    arguments: [Option<MapOrigin>; 5],
}

impl Call {
    pub fn map_in(&self, reg: Reg) -> Option<MapOrigin> {
        *self.arguments.get(usize::from(reg.0).checked_sub(1)?)?
    }
}

fn adds_to(insn: &Insn, reg: Reg) -> bool {
    insn.operation() == Operation::Alu { op: Alu::Add, width: Width::Double, source: Source::Immediate }
        && insn.dst == reg
}

fn loads_r0(insn: &Insn, base: Reg, wanted: Width) -> bool {
    matches!(insn.operation(), Operation::Load { width, .. } if width == wanted)
        && (insn.dst, insn.src, insn.off) == (R0, base, 0)
}

fn tests_r0(insn: &Insn, cond: Cond) -> bool {
    matches!(insn.operation(), Operation::JumpIf(test) if test.cond == cond) && insn.dst == R0
}

/// The length of the lookup in an array that starts `insns`, as `array_map_gen_lookup` and its like write it.
fn array_lookup(insns: &[Insn]) -> Option<usize> {
    let [to_values, key, test, ..] = insns else { return None };
    let null = test.jump_target(2).filter(|null| (3..insns.len()).contains(null))?;
    let is_lookup = adds_to(to_values, R1) && loads_r0(key, R2, Width::Word) && tests_r0(test, Cond::Ge);
    (is_lookup && insns[null - 1].jump_target(null - 1) == Some(null + 1)).then_some(null + 1)
}

/// The same for a hash of maps, whose lookup keeps its call (`htab_of_map_gen_lookup`).
fn hash_of_maps_lookup(insns: &[Insn]) -> Option<usize> {
    let whole @ [call, test, to_value, inner] = insns.first_chunk()?;
    let is_tested = call.opcode == Opcode::CALL && tests_r0(test, Cond::Eq) && test.off == 2;
    (is_tested && adds_to(to_value, R0) && loads_r0(inner, R0, Width::Double)).then_some(whole.len())
}

/// The calls and the sites of a program, in order. `starts` has the first instruction of each of its functions.
pub fn calls(xlated: &[Insn], starts: &[usize]) -> Vec<Call> {
    let plain = |opcode, imm| Insn { opcode, dst: R0, src: R0, off: 0, imm };
    // The code is first put back as a compiler wrote it, as far as following its maps takes.
    let mut insns = xlated.to_vec();
    let mut callees = Vec::new();
    for (at, insn) in xlated.iter().enumerate() {
        let in_array = array_lookup(&xlated[at..]);
        if insn.pseudo() == Some(Pseudo::Call) {
            callees.push((at, Callee::Function));
        } else if insn.is_tail_call() {
            callees.push((at, Callee::TailCall));
        } else if insn.opcode == Opcode::CALL {
            callees.push((at, Callee::Kernel(insn.imm)));
        } else if in_array.is_some() {
            callees.push((at, Callee::InlinedLookup));
        }
        if let Some(length) = in_array.or(hash_of_maps_lookup(&xlated[at..])) {
            insns[at..at + length].fill(plain(Opcode::JUMP, 0));
            insns[at] = plain(Opcode::CALL, Helper::MapLookupElem as i32);
        }
    }
    let by_id = |id| Some(MapOrigin::One(GivenMap::Itself(MapId(id as u32))));
    let registers = Registers::of_functions(&insns, starts.iter().copied(), &by_id);
    let map_in = |at, reg| if let Held::Map(map) = registers.held(at, reg) { Some(map) } else { None };
    let call = |(insn, callee)| Call { insn, callee, arguments: [R1, R2, R3, R4, R5].map(|reg| map_in(insn, reg)) };
    callees.into_iter().map(call).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bpf::asm::{Asm, MapIndex};
    use crate::bpf::insn::{FP, R6};

    fn inlined_lookup(asm: &mut Asm) {
        asm.mov(R2, FP).alu(Alu::Add, R1, 272).load(Width::Word, R0, R2, 0);
        let null = asm.jump_if(Cond::Ge, R0, 4);
        asm.alu(Alu::Lsh, R0, 3).alu(Alu::Add, R0, R1).load(Width::Double, R0, R0, 0);
        let found = asm.jump();
        asm.land(null).mov(R0, 0).land(found);
    }

    #[test]
    fn an_inlined_lookup_keeps_its_map_and_leads_to_an_inner_one() {
        let mut asm = Asm::default();
        asm.map(R1, MapIndex(7));
        inlined_lookup(&mut asm);
        asm.mov(R1, R0).mov(R6, R0);
        inlined_lookup(&mut asm);
        let has_inner = asm.jump_if(Cond::Ne, R0, 0);
        asm.map(R6, MapIndex(8)).land(has_inner).mov(R1, R6).call(Helper::MapUpdateElem);
        asm.map(R2, MapIndex(9)).call(Helper::TailCall).ret(0);
        let found: Vec<_> =
            calls(&asm.finish(), &[0]).iter().map(|call| (call.callee, call.map_in(R1), call.map_in(R2))).collect();
        let (itself, inner) = (|id| GivenMap::Itself(MapId(id)), GivenMap::Inner(MapId(7)));
        assert_eq!(
            found,
            [
                (Callee::InlinedLookup, Some(MapOrigin::One(itself(7))), None),
                (Callee::InlinedLookup, Some(MapOrigin::One(inner)), None),
                (Callee::Kernel(Helper::MapUpdateElem as i32), Some(MapOrigin::Either([itself(8), inner])), None),
                (Callee::TailCall, None, Some(MapOrigin::One(itself(9)))),
            ]
        );
    }
}
