//! The experiments of `explain`: changes to one thing in a hop, which leave the chain able to run to its end.

use anyhow::Result;

use super::chain::Chain;
use super::function::{Field, Function, Instruction, Referent};
use super::purpose::{self, Part};
use super::thunks::{JUMP, RETURN, Register, ReturnThunk};
use crate::model::Change;
use crate::workload::spec::ProgramIndex;

/// The prefix that makes an instruction's operands 64 bits wide.
const WIDE: u8 = 0x48;
const LEAVE: u8 = 0xc9;
const STACK_SLOT_BYTES: i64 = 8;

/// One function while it is edited.
struct Draft {
    instructions: Vec<Instruction>,
    parts: Vec<Part>,
    /// The program that its site leads to, with the offset of the landing there, if that is always the same one.
    next: Option<(ProgramIndex, usize)>,
}

impl Draft {
    fn of_parts(&mut self, wanted: &[Part]) -> impl Iterator<Item = &mut Instruction> {
        let pairs = self.instructions.iter_mut().zip(&self.parts);
        pairs.filter(move |(_, part)| wanted.contains(part)).map(|(instruction, _)| instruction)
    }

    fn leave_out(&mut self, parts: &[Part]) {
        self.of_parts(parts).for_each(Instruction::leave_out);
    }

    /// Puts `code` in place of the first instruction of a part, and leaves the others out.
    fn replace(&mut self, part: Part, code: Vec<u8>, reference: Option<(Field, Referent, i64)>) {
        self.leave_out(&[part]);
        if let Some(first) = self.of_parts(&[part]).next() {
            first.replace(code, reference);
        }
    }

    /// The register through which the site jumps, if it is indirect.
    fn target_register(&mut self) -> Option<Register> {
        Register::named(self.of_parts(&[Part::Lookup]).next()?.line.first_operand())
    }

    /// The offsets from rbp that the site's pops read. They are found backwards, since at the jump rsp is rbp again.
    fn popped_offsets(&self) -> Vec<i64> {
        let mut offsets = Vec::new();
        let mut stack_pointer = 0;
        for Instruction { line, .. } in
            self.instructions[..purpose::site_end(&self.instructions).unwrap_or(0)].iter().rev()
        {
            if line.mnemonic == "pop" {
                stack_pointer -= STACK_SLOT_BYTES;
                offsets.push(stack_pointer);
            } else if line.is("add", "rsp,") {
                stack_pointer -= line.number().unwrap_or(0) as i64;
            }
        }
        offsets
    }

    /// Finds a store of 4 bytes to the frame that a pop then reads as part of its 8. It gives the offsets of both.
    fn narrow_store(&self) -> Option<(i64, i64)> {
        let stores = self.instructions.iter().filter(|instruction| instruction.line.is("mov", "dword ptr [rbp"));
        let popped = self.popped_offsets();
        stores.filter_map(|store| store.line.displacement()).find_map(|stored| {
            let covers = |popped: &&i64| (**popped..**popped + STACK_SLOT_BYTES).contains(&stored);
            Some((stored, *popped.iter().find(covers)?))
        })
    }

    /// Makes that store fill the slot that is popped. Its loads move with it, so the count stays right.
    fn widen_store(&mut self) {
        let Some((stored, popped)) = self.narrow_store() else { return };
        for instruction in self.of_parts(&[Part::CounterLoad, Part::Increment]) {
            if instruction.line.displacement() != Some(stored) {
                continue;
            }
            // These instructions are an opcode, a byte that names the operands, and the offset.
            let (start, offset) = instruction.bytes.split_at(2);
            let is_store = instruction.line.first_operand().contains('[');
            let prefix = if is_store { &[WIDE][..] } else { &[] };
            instruction.replace([prefix, start, &popped.to_le_bytes()[..offset.len()]].concat(), None);
        }
    }

    /// Loads the landing's address as a constant. The last program keeps its lookup, which ends the chain.
    fn skip_lookup(&mut self) {
        if let (Some(register), Some((next, landing))) = (self.target_register(), self.next) {
            let reference = (Field::Address, Referent::Function(next, 0), landing as i64);
            self.replace(Part::Lookup, register.load_address(), Some(reference));
        }
    }

    fn jump_plainly(&mut self) {
        if let Some(register) = self.target_register()
            && self.of_parts(&[Part::Jump]).next().is_some_and(|jump| Register::named(&jump.line.operands).is_none())
        {
            self.replace(Part::Jump, register.jump(), None);
        }
    }

    /// The function's own return then ends the chain. A counter would point into a frame that is gone.
    fn jump_in_place_of_call(&mut self) {
        for call in self.of_parts(&[Part::Call]) {
            let reference = call.reference.take().map(|reference| (reference.field, reference.to, reference.plus));
            call.replace(vec![LEAVE, JUMP, 0, 0, 0, 0], reference);
        }
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::NoPadding => self.leave_out(&[Part::Padding]),
            Change::NoLimitTest => self.leave_out(&[Part::LimitTest]),
            Change::NoIncrement => self.leave_out(&[Part::Increment]),
            Change::WideStore => self.widen_store(),
            Change::NoCounter => self.leave_out(&[Part::HandOver, Part::CounterLoad, Part::Increment, Part::LimitTest]),
            Change::NoBoundsTest => self.leave_out(&[Part::BoundsTest]),
            Change::NoLookup => self.skip_lookup(),
            Change::PlainJump => self.jump_plainly(),
            Change::PlainReturn => {
                for thunk in self.of_parts(&[Part::Return]).filter(|instruction| instruction.reference.is_some()) {
                    thunk.replace(RETURN.to_vec(), None);
                }
            }
            Change::NoCounterOrCall => {
                self.apply(Change::NoCounter);
                self.jump_in_place_of_call();
            }
            Change::All => {
                use Change::{NoBoundsTest, NoCounterOrCall, NoLookup, NoPadding, PlainJump, PlainReturn};
                for change in [NoPadding, NoBoundsTest, NoLookup, PlainJump, PlainReturn, NoCounterOrCall] {
                    self.apply(change);
                }
            }
            Change::Tried => {}
        }
    }
}

/// A chain's functions, decoded once for all its edits.
struct Decoded(Vec<Vec<(Vec<Instruction>, Vec<Part>)>>);

impl Decoded {
    fn of(chain: &Chain) -> Result<Decoded> {
        let mut programs = Vec::new();
        for program in &chain.code.programs {
            let mut functions = Vec::new();
            for (nth, function) in program.iter().enumerate() {
                let instructions = function.instructions()?;
                let parts = purpose::parts(&instructions, if nth == 0 { chain.code.landing } else { 0 });
                functions.push((instructions, parts));
            }
            programs.push(functions);
        }
        Ok(Decoded(programs))
    }

    fn edited(&self, chain: &Chain, change: Change) -> Result<Chain> {
        let mut edited = chain.clone();
        for index in chain.program_indexes() {
            for (nth, (instructions, parts)) in self.0[index.0].iter().cloned().enumerate() {
                let next = chain.next_of(index).map(|next| (next, chain.code.landing));
                let mut draft = Draft { instructions, parts, next };
                draft.apply(change);
                edited.code.programs[index.0][nth] = Function::of_instructions(&draft.instructions)?;
            }
        }
        if matches!(change, Change::PlainReturn | Change::All) {
            edited.code.thunks.returns = ReturnThunk::None;
        }
        Ok(edited)
    }
}

/// The edits that a chain's code allows, each with the chain that it gives. One that changes nothing, or does what an
/// earlier one did, is left out.
pub fn edits_of(chain: &Chain) -> Result<Vec<(Change, Chain)>> {
    let decoded = Decoded::of(chain)?;
    let mut edits: Vec<(Change, Chain)> = Vec::new();
    for change in Change::all() {
        let edited = decoded.edited(chain, change)?;
        if edited.code != chain.code && edits.iter().all(|(_, earlier)| earlier.code != edited.code) {
            edits.push((change, edited));
        }
    }
    Ok(edits)
}
