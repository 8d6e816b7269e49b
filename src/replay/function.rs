//! One function's machine code, free of addresses, and its instructions.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::thunks::Thunk;
use crate::bpf::asm::MapIndex;
use crate::jit::{self, Code, Line};
use crate::model::Arch;
use crate::workload::spec::ProgramIndex;

/// The form in which an instruction holds an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Field {
    /// The distance from the field's end, in 32 bits.
    Distance,
    Address,
    /// Hardening loads an address in halves, and each is XORed with a key. The field holds the key.
    BlindedHigh,
    BlindedLow,
}

impl Field {
    pub fn size(self) -> usize {
        if self == Field::Address { size_of::<u64>() } else { size_of::<u32>() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Referent {
    /// The start of one of a program's functions. The main one is the first.
    Function(ProgramIndex, usize),
    /// A prog array, or the value of any other map.
    Map(MapIndex),
    /// A thunk, by the kernel's name for it.
    Thunk(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    /// The offset of the field, in its function or its instruction.
    pub at: usize,
    pub field: Field,
    pub to: Referent,
    /// How many bytes past the referent it points.
    pub plus: i64,
}

impl Reference {
    pub fn thunk(&self) -> Option<Thunk> {
        match &self.to {
            Referent::Thunk(name) => Thunk::named(name),
            _ => None,
        }
    }
}

/// The number of a line in a file, from 1.
pub type LineNumber = std::num::NonZeroU64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    /// The fields of references are zero, but for the keys of blinded ones.
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
    pub references: Vec<Reference>,
    /// For code that a user wrote, the line that starts at each offset.
    #[serde(skip)]
    pub lines: BTreeMap<usize, LineNumber>,
    /// For such code, what its address must be a multiple of.
    #[serde(skip)]
    pub alignment: u64,
}

/// A program's functions. The main one is the first.
pub type Program = Vec<Function>;

#[derive(Clone)]
pub struct Instruction {
    /// Its address is its offset in the function. An edit leaves it as it was decoded.
    pub line: Line,
    pub bytes: Vec<u8>,
    pub reference: Option<Reference>,
    /// The offset that it branches to, within its own function.
    pub branches_to: Option<usize>,
}

impl Instruction {
    pub fn offset(&self) -> usize {
        self.line.address as usize
    }

    /// Whether it is a jump or a call that holds its distance.
    pub fn is_direct_branch(&self) -> bool {
        let is_branch = self.line.mnemonic.starts_with('j') || self.line.mnemonic == "call";
        is_branch && self.line.operands.starts_with(|c: char| c.is_ascii_digit())
    }

    /// The size of a direct branch's distance, which is its last field.
    pub fn distance_size(&self) -> usize {
        if self.bytes.len() > size_of::<i32>() { size_of::<i32>() } else { size_of::<i8>() }
    }

    /// Puts other code in its place. A reference of that code's is to its last field.
    pub fn replace(&mut self, bytes: Vec<u8>, reference: Option<(Field, Referent, i64)>) {
        self.reference =
            reference.map(|(field, to, plus)| Reference { at: bytes.len() - field.size(), field, to, plus });
        self.bytes = bytes;
        self.branches_to = None;
    }

    pub fn leave_out(&mut self) {
        self.replace(Vec::new(), None);
    }
}

/// Decodes all of `code`, whose address goes into the lines.
pub fn decode(code: &Code) -> Result<Vec<Instruction>> {
    let mut instructions = Vec::new();
    let mut offset = 0;
    for line in jit::disassemble(Arch::X86_64, code).context("the disassembler does not work")? {
        let bytes = code.bytes[offset..][..line.length].to_vec();
        offset += line.length;
        instructions.push(Instruction { line, bytes, reference: None, branches_to: None });
    }
    ensure!(offset == code.bytes.len(), "its code has bytes that are no instruction");
    Ok(instructions)
}

impl Function {
    pub fn of_bytes(bytes: Vec<u8>) -> Function {
        Function { bytes, ..Function::default() }
    }

    pub fn line_at(&self, offset: usize) -> Option<LineNumber> {
        self.lines.range(..=offset).next_back().map(|(_, line)| *line)
    }

    pub fn instructions(&self) -> Result<Vec<Instruction>> {
        let mut instructions = decode(&Code { address: 0, bytes: self.bytes.clone() })?;
        for instruction in &mut instructions {
            let start = instruction.offset();
            let within = start..start + instruction.bytes.len();
            if let Some(reference) = self.references.iter().find(|reference| within.contains(&reference.at)) {
                instruction.reference = Some(Reference { at: reference.at - start, ..reference.clone() });
            } else if instruction.is_direct_branch() {
                instruction.branches_to = instruction.line.number().map(|offset| offset as usize);
            }
        }
        Ok(instructions)
    }

    /// Joins instructions that may have been edited, and adjusts the branches among them.
    pub fn of_instructions(instructions: &[Instruction]) -> Result<Function> {
        let mut new_offsets = BTreeMap::new();
        let mut length = 0;
        for instruction in instructions {
            new_offsets.insert(instruction.offset(), length);
            length += instruction.bytes.len();
        }
        let mut function = Function::default();
        for instruction in instructions {
            let start = function.bytes.len();
            function.bytes.extend(&instruction.bytes);
            let end = function.bytes.len();
            if let Some(reference) = &instruction.reference {
                function.references.push(Reference { at: start + reference.at, ..reference.clone() });
            }
            if let Some(target) = instruction.branches_to {
                let target = new_offsets.get(&target).context("a branch leaves its function")?;
                let distance = *target as i64 - end as i64;
                let size = instruction.distance_size();
                ensure!(size > size_of::<i8>() || i8::try_from(distance).is_ok(), "a branch would grow too long");
                function.bytes[end - size..].copy_from_slice(&distance.to_le_bytes()[..size]);
            }
        }
        Ok(function)
    }

    /// The code as it must be at `address`.
    pub fn linked(&self, address: u64, mut address_of: impl FnMut(&Referent) -> Result<u64>) -> Result<Vec<u8>> {
        let mut bytes = self.bytes.clone();
        for Reference { at, field, to, plus } in &self.references {
            let target = address_of(to)?.wrapping_add_signed(*plus);
            let slot =
                bytes.get_mut(*at..at.saturating_add(field.size())).context("a reference is outside its code")?;
            let value = match field {
                Field::Address | Field::BlindedLow => target,
                Field::BlindedHigh => target >> u32::BITS,
                Field::Distance => {
                    let distance = target.wrapping_sub(address + (at + field.size()) as u64) as i64;
                    ensure!(i32::try_from(distance).is_ok(), "a reference is too far for its 32 bits");
                    distance as u64
                }
            };
            for (byte, part) in slot.iter_mut().zip(value.to_le_bytes()) {
                *byte ^= part;
            }
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NO_OP: u8 = 0x90;

    proptest! {
        #![proptest_config(crate::util::testing::seeded_cases())]

        /// Two branches enclose some no-ops: a short one forwards, and a long one back.
        #[test]
        fn branches_keep_their_targets_whatever_is_left_out(kept in prop::collection::vec(any::<bool>(), 0..100)) {
            let with_no_ops = |count: usize| {
                let back = -(count as i32 + 7);
                Function::of_bytes([&[0x74, count as u8][..], &vec![NO_OP; count], &[0xe9], &back.to_le_bytes()].concat())
            };
            let mut instructions = with_no_ops(kept.len()).instructions().unwrap();
            for (instruction, is_kept) in instructions[1..].iter_mut().zip(&kept) {
                if !is_kept {
                    instruction.leave_out();
                }
            }
            let left = kept.iter().filter(|is_kept| **is_kept).count();
            prop_assert_eq!(Function::of_instructions(&instructions).unwrap(), with_no_ops(left));
        }

        #[test]
        fn any_bytes_are_refused_or_come_back_whole(bytes in prop::collection::vec(any::<u8>(), 0..40)) {
            let function = Function::of_bytes(bytes);
            if let Ok(joined) = function.instructions().and_then(|decoded| Function::of_instructions(&decoded)) {
                prop_assert_eq!(joined.bytes.len(), function.bytes.len());
            }
        }
    }
}
