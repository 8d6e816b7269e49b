//! What the registers of a linked program hold before each instruction, and which of them nothing will read.

use std::collections::{BTreeMap, BTreeSet};

use super::insn::{Alu, Atomic, Cond, FP, Helper, Insn, Pseudo, R0, R1, R6, Reg, Width};
use super::opcode::{Mode, Opcode, Operation, Source};

/// The field has four bits.
const REGISTERS: usize = 16;
const ARGUMENTS: std::ops::RangeInclusive<usize> = 1..=5;

/// The sizes of a map's keys, and of its inner maps' keys if it has any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeySizes {
    pub own: u32,
    pub inner: Option<u32>,
}

/// What is followed of a map, from where it is loaded to where it is used.
pub trait MapFacts: Copy + Eq {
    /// The same of the map that a lookup in this one gives, if it is a map of maps.
    fn inner(self) -> Option<Self>;

    /// The same of whatever a function is given in this register, if that can be said.
    fn argument(_reg: Reg) -> Option<Self> {
        None
    }

    /// The same of a register that holds this map on some paths and `other` on the rest, if that can be said.
    fn either(self, _other: Self) -> Option<Self> {
        None
    }
}

impl MapFacts for KeySizes {
    fn inner(self) -> Option<KeySizes> {
        Some(KeySizes { own: self.inner?, inner: None })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Held<M> {
    /// Some path has not written it, so the verifier lets nothing read it.
    Unset,
    Other,
    Map(M),
    /// An address this far from the frame pointer.
    Stack(i32),
}

impl<M: MapFacts> Held<M> {
    fn merged(self, other: Held<M>) -> Held<M> {
        match (self, other) {
            _ if self == other => self,
            (Held::Unset, _) | (_, Held::Unset) => Held::Unset,
            (Held::Map(own), Held::Map(other)) => own.either(other).map_or(Held::Other, Held::Map),
            _ => Held::Other,
        }
    }
}

#[derive(Clone, PartialEq, Eq)]
struct State<M> {
    registers: [Held<M>; REGISTERS],
    /// The maps and addresses that are spilled to the stack.
    spilled: BTreeMap<i32, Held<M>>,
}

impl<M: MapFacts> State<M> {
    fn at_start(is_main: bool) -> State<M> {
        let mut registers = [Held::Unset; REGISTERS];
        for number in if is_main { 1..=1 } else { ARGUMENTS } {
            registers[number] = M::argument(Reg(number as u8)).filter(|_| !is_main).map_or(Held::Other, Held::Map);
        }
        registers[FP.0 as usize] = Held::Stack(0);
        State { registers, spilled: BTreeMap::new() }
    }

    fn get(&self, reg: Reg) -> Held<M> {
        self.registers[reg.0 as usize]
    }

    fn set(&mut self, reg: Reg, held: Held<M>) {
        self.registers[reg.0 as usize] = held;
    }

    /// Keeps what holds on both paths, and says whether that changed anything.
    fn merge(&mut self, other: &State<M>) -> bool {
        let before = self.clone();
        for (own, other) in self.registers.iter_mut().zip(other.registers) {
            *own = own.merged(other);
        }
        self.spilled.retain(|offset, held| {
            *held = held.merged(other.spilled.get(offset).copied().unwrap_or(Held::Other));
            *held != Held::Other
        });
        *self != before
    }

    fn stack_slot(&self, base: Reg, offset: i16) -> Option<i32> {
        if let Held::Stack(start) = self.get(base) { Some(start.wrapping_add(offset.into())) } else { None }
    }

    fn step(&mut self, insn: &Insn, facts_of: &dyn Fn(i32) -> Option<M>) {
        let result = match (insn.operation(), self.get(insn.dst)) {
            (Operation::LoadImm64, _) if insn.pseudo() == Some(Pseudo::MapFd) => facts_of(insn.imm).map(Held::Map),
            (Operation::Alu { op: Alu::Mov, width: Width::Double, source: Source::Register }, _) => {
                Some(self.get(insn.src))
            }
            (Operation::Alu { op: Alu::Add, width: Width::Double, source: Source::Immediate }, Held::Stack(offset)) => {
                Some(Held::Stack(offset.wrapping_add(insn.imm)))
            }
            (Operation::Load { width: Width::Double, .. }, _) => {
                self.stack_slot(insn.src, insn.off).and_then(|slot| self.spilled.get(&slot).copied())
            }
            (Operation::Store { mode, width, source }, _) => {
                if let Some(slot) = self.stack_slot(insn.dst, insn.off) {
                    self.spilled.remove(&(slot & !7));
                    let is_spill = (mode, width, source) == (Mode::Mem, Width::Double, Source::Register);
                    if let (true, held @ (Held::Map(_) | Held::Stack(_))) = (is_spill, self.get(insn.src)) {
                        self.spilled.insert(slot, held);
                    }
                }
                None
            }
            (Operation::Call, _) => match (insn.helper(), self.get(R1)) {
                (Some(Helper::MapLookupElem), Held::Map(outer)) => outer.inner().map(Held::Map),
                _ => None,
            },
            _ => None,
        };
        if is_call(insn) {
            self.registers[ARGUMENTS].fill(Held::Unset);
        }
        if let Some(reg) = written(insn) {
            self.set(reg, result.unwrap_or(Held::Other));
        }
    }
}

/// A legacy load from the packet is a call too.
fn is_call(insn: &Insn) -> bool {
    matches!(insn.operation(), Operation::Call | Operation::LoadPacket)
}

fn written(insn: &Insn) -> Option<Reg> {
    match insn.operation() {
        Operation::LoadImm64 | Operation::Load { .. } | Operation::Alu { .. } => Some(insn.dst),
        Operation::Call | Operation::LoadPacket => Some(R0),
        Operation::Store { mode: Mode::Atomic, .. } => match insn.atomic() {
            Atomic::CmpXchg => Some(R0),
            Atomic::LoadAcq => Some(insn.dst),
            Atomic::Fetch => Some(insn.src),
            Atomic::NoFetch => None,
        },
        _ => None,
    }
}

/// A set of registers, with a bit for each.
type Set = u16;

fn set_of(registers: impl IntoIterator<Item = Reg>) -> Set {
    registers.into_iter().fold(0, |set, reg| set | 1 << reg.0)
}

/// The registers that an instruction names and reads.
fn operands(insn: &Insn) -> Set {
    let source = |source| set_of((source == Source::Register).then_some(insn.src));
    match insn.operation() {
        Operation::Load { .. } => set_of([insn.src]),
        Operation::Alu { op: Alu::Mov, source: from, .. } => source(from),
        // Here the source bit gives the byte order.
        Operation::Alu { op: Alu::End, .. } | Operation::IndirectJump => set_of([insn.dst]),
        Operation::JumpIf(test) if test.cond == Cond::MayGoto => 0,
        Operation::JumpIf(test) => source(test.source) | set_of([insn.dst]),
        Operation::Store { source: from, .. } | Operation::Alu { source: from, .. } => {
            source(from) | set_of([insn.dst])
        }
        _ => 0,
    }
}

pub fn is_operand(insn: &Insn, reg: Reg) -> bool {
    operands(insn) & set_of([reg]) != 0
}

/// It may hold more than the instruction reads, and never less.
fn read<M: MapFacts>(insn: &Insn, state: &State<M>) -> Set {
    match insn.operation() {
        Operation::LoadPacket => set_of([R6, insn.src]),
        Operation::Store { mode: Mode::Atomic, .. } => set_of([insn.dst, insn.src, R0]),
        Operation::IndirectJump => Set::MAX,
        Operation::Call => {
            set_of(ARGUMENTS.map(|number| Reg(number as u8)).filter(|reg| state.get(*reg) != Held::Unset))
        }
        Operation::Exit => set_of([R0]),
        _ => operands(insn),
    }
}

/// The instructions that can follow the one at `at`, within its function.
pub fn successors(insns: &[Insn], at: usize) -> impl Iterator<Item = usize> {
    let insn = &insns[at];
    let next = match insn.operation() {
        Operation::Jump | Operation::LongJump | Operation::IndirectJump | Operation::Exit => None,
        _ => Some(at + if insn.opcode == Opcode::LOAD_IMM64 { 2 } else { 1 }),
    };
    next.into_iter().chain(insn.jump_target(at)).filter(|next| *next < insns.len())
}

pub struct Registers<M> {
    /// There is no state before an instruction that no path reaches.
    states: Vec<Option<State<M>>>,
    live: Vec<Set>,
}

impl<M: MapFacts> Registers<M> {
    /// `facts_of` tells of the map that a descriptor stands for. The program must have no jump table.
    pub fn of(insns: &[Insn], facts_of: &dyn Fn(i32) -> Option<M>) -> Registers<M> {
        let called = insns.iter().enumerate().filter_map(|(at, insn)| insn.function_target(at));
        Registers::of_functions(insns, called.chain([0]), facts_of)
    }

    /// The same for a program whose functions have these `starts`.
    pub fn of_functions(
        insns: &[Insn],
        starts: impl Iterator<Item = usize>,
        facts_of: &dyn Fn(i32) -> Option<M>,
    ) -> Registers<M> {
        let mut states: Vec<Option<State<M>>> = vec![None; insns.len()];
        let mut pending: BTreeSet<usize> = starts.filter(|start| *start < insns.len()).collect();
        pending.iter().for_each(|start| states[*start] = Some(State::at_start(*start == 0)));
        while let Some(at) = pending.pop_first() {
            let mut state = states[at].clone().expect("an instruction waits only once it has a state");
            state.step(&insns[at], facts_of);
            for next in successors(insns, at) {
                let is_new = states[next].is_none();
                if states[next].get_or_insert_with(|| state.clone()).merge(&state) || is_new {
                    pending.insert(next);
                }
            }
        }

        let mut live: Vec<Set> = vec![0; insns.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (at, insn) in insns.iter().enumerate().rev() {
                let Some(state) = &states[at] else { continue };
                let clobbered = ARGUMENTS.map(|number| Reg(number as u8)).filter(|_| is_call(insn));
                let after = successors(insns, at).fold(0, |set, next| set | live[next]);
                let before = after & !set_of(clobbered.chain(written(insn))) | read(insn, state);
                has_changed |= std::mem::replace(&mut live[at], before) != before;
            }
        }
        Registers { states, live }
    }

    pub fn held(&self, at: usize, reg: Reg) -> Held<M> {
        self.states[at].as_ref().map_or(Held::Unset, |state| state.get(reg))
    }

    /// Two registers that code put before an instruction may overwrite, if there are as many.
    pub fn two_free(&self, at: usize) -> Option<[Reg; 2]> {
        self.states[at].as_ref()?;
        let mut free = (0..FP.0).map(Reg).filter(|reg| self.live[at] & set_of([*reg]) == 0);
        Some([free.next()?, free.next()?])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bpf::asm::{Asm, MapIndex};
    use crate::bpf::insn::{R2, R3, R7};

    #[test]
    fn a_map_is_followed_through_the_stack_and_live_registers_are_never_free() {
        let mut asm = Asm::default();
        asm.load(Width::Word, R0, R1, 0).mov(R7, 5).map(R1, MapIndex(0));
        let test_at = asm.here();
        let first = asm.jump_if(Cond::Eq, R0, 0);
        asm.map(R1, MapIndex(1)).land(first).store(Width::Double, FP, -16, R1);
        asm.call(Helper::KtimeGetNs).load(Width::Double, R1, FP, -16).mov(R2, FP).alu(Alu::Add, R2, -4);
        let lookup_at = asm.here();
        asm.call(Helper::MapLookupElem).mov(R0, R7).exit();
        let insns = asm.finish();

        let sizes = KeySizes { own: 4, inner: None };
        let registers = Registers::of(&insns, &|_| Some(sizes));
        assert_eq!(
            [R1, R2, R3].map(|reg| registers.held(lookup_at, reg)),
            [Held::Map(sizes), Held::Stack(-4), Held::Unset]
        );
        assert_eq!(registers.two_free(test_at), Some([R2, R3]));
        assert_eq!(registers.two_free(lookup_at), Some([R0, R3]));
        let unlike = Registers::of(&insns, &|fd| Some(KeySizes { own: 4 + fd as u32, inner: None }));
        assert_eq!(unlike.held(lookup_at, R1), Held::Other);
    }
}
