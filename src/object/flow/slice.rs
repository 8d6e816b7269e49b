//! The registers and stack slots whose values flow to a site, before each instruction of a function.
//!
//! A walk keeps paths apart only where they differ in these. What a slice misses makes an answer less exact, and
//! never wrong.

use std::collections::BTreeSet;
use std::ops::{BitOr, Sub};

use petgraph::graph::DiGraph;

use crate::bpf::insn::{Alu, FP, Helper, Insn, R0, R1, R2, R3, R4, R5, Reg};
use crate::bpf::opcode::{Operation, Source};
use crate::bpf::registers::successors;
use crate::object::{Function, FunctionIndex, Link};

/// A slice has the stack in words of this size.
const SLOT_BYTES: i64 = 4;
/// Each pass carries a slice round one more loop.
const PASSES: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slice {
    registers: u16,
    /// Bit 0 is the slot just below the frame pointer.
    slots: u128,
    /// Whether run-time values differ by their bounds, as those of a loop that counts down do.
    pub keeps_bounds: bool,
}

impl BitOr for Slice {
    type Output = Slice;

    fn bitor(self, other: Slice) -> Slice {
        Slice { registers: self.registers | other.registers, slots: self.slots | other.slots, ..self }
    }
}

impl Sub for Slice {
    type Output = Slice;

    fn sub(self, other: Slice) -> Slice {
        Slice { registers: self.registers & !other.registers, slots: self.slots & !other.slots, ..self }
    }
}

impl Slice {
    pub fn of(registers: impl IntoIterator<Item = Reg>) -> Slice {
        Slice { registers: registers.into_iter().fold(0, |set, reg| set | 1 << reg.0), ..Slice::default() }
    }

    /// The slot that starts at `base + offset`, if that is plainly on the stack.
    fn of_slot(base: Reg, offset: i16) -> Option<Slice> {
        let offset = i64::from(offset);
        let nth = u32::try_from(-offset / SLOT_BYTES - 1).ok().filter(|_| base == FP && offset % SLOT_BYTES == 0)?;
        Some(Slice { slots: 1u128.checked_shl(nth)?, ..Slice::default() })
    }

    pub fn registers(self) -> impl Iterator<Item = Reg> {
        (0..FP.0).filter(move |number| self.registers >> number & 1 == 1).map(Reg)
    }

    pub fn stack_offsets(self) -> impl Iterator<Item = i64> {
        let used_bits = u128::BITS - self.slots.leading_zeros();
        (0..used_bits).filter(move |nth| self.slots >> nth & 1 == 1).map(|nth| -SLOT_BYTES * (i64::from(nth) + 1))
    }

    /// The slice before an instruction that works out `written` from `read`.
    fn through(self, written: Slice, read: Slice) -> Slice {
        if self - written == self { self } else { (self - written) | read }
    }
}

/// What a function's slices start from, besides its own sites and its result.
#[derive(Clone, Copy)]
pub struct Interest<'a> {
    /// The functions that have a site, or call one that has.
    pub leading_to_sites: &'a BTreeSet<FunctionIndex>,
    /// Whether to keep apart the rounds of each loop that calls such a function.
    pub counts_rounds: bool,
}

/// Whether the instruction calls a function that leads to a site, or takes the address of one.
fn names_hopping_function(function: &Function, at: usize, interest: Interest) -> bool {
    matches!(function.links.get(&at), Some(Link::Function(callee)) if interest.leading_to_sites.contains(callee))
}

/// For each instruction, whether it is in a loop that calls a function that leads to a site.
fn in_hopping_loops(function: &Function, interest: Interest) -> Vec<bool> {
    let insns = &function.insns;
    let edges = (0..insns.len()).flat_map(|at| successors(insns, at).map(move |next| (at as u32, next as u32)));
    let mut is_in_loop = vec![false; insns.len()];
    for members in petgraph::algo::kosaraju_scc(&DiGraph::<(), ()>::from_edges(edges)) {
        if members.iter().any(|member| names_hopping_function(function, member.index(), interest)) {
            members.iter().for_each(|member| is_in_loop[member.index()] = true);
        }
    }
    is_in_loop
}

fn operand(insn: &Insn, source: Source) -> Slice {
    Slice::of((source == Source::Register).then_some(insn.src))
}

fn before_call(function: &Function, at: usize, after: Slice, interest: Interest) -> Slice {
    let (insn, arguments, result) = (&function.insns[at], Slice::of([R1, R2, R3, R4, R5]), Slice::of([R0]));
    let kept = after - arguments;
    match insn.helper() {
        Some(Helper::TailCall) => (kept - result) | Slice::of([R2, R3]),
        Some(Helper::Loop) if interest.counts_rounds => (kept - result) | Slice::of([R1]),
        _ if names_hopping_function(function, at, interest) => (kept - result) | arguments,
        _ if matches!(function.links.get(&at), Some(Link::Function(_))) => kept.through(result, arguments),
        _ => kept - result,
    }
}

/// The slice before each instruction.
pub fn slices(function: &Function, interest: Interest) -> Vec<Slice> {
    let insns = &function.insns;
    let is_in_loop = if interest.counts_rounds { in_hopping_loops(function, interest) } else { Vec::new() };
    let mut slices = vec![Slice::default(); insns.len()];
    for _ in 0..PASSES {
        for (at, insn) in insns.iter().enumerate().rev() {
            let after = successors(insns, at).fold(Slice::default(), |all, next| all | slices[next]);
            let destination = Slice::of([insn.dst]);
            slices[at] = match insn.operation() {
                Operation::Exit if !function.is_program => Slice::of([R0]),
                Operation::Call | Operation::LoadPacket => before_call(function, at, after, interest),
                Operation::LoadImm64 => after - destination,
                Operation::Alu { op: Alu::Mov, source, .. } => after.through(destination, operand(insn, source)),
                Operation::Alu { source, .. } => after.through(destination, destination | operand(insn, source)),
                Operation::Load { .. } => {
                    after.through(destination, Slice::of_slot(insn.src, insn.off).unwrap_or(Slice::of([insn.src])))
                }
                Operation::Store { source, .. } => {
                    after.through(Slice::of_slot(insn.dst, insn.off).unwrap_or_default(), operand(insn, source))
                }
                Operation::JumpIf(test) if is_in_loop.get(at) == Some(&true) => {
                    after | destination | operand(insn, test.source)
                }
                _ => after,
            };
        }
    }
    slices.iter_mut().zip(is_in_loop).for_each(|(slice, is_in_loop)| slice.keeps_bounds = is_in_loop);
    slices
}
