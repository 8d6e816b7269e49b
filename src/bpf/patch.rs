//! Changing a program's instructions.

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::{Context, Result};

use super::insn::Insn;
use super::opcode::Opcode;

/// Replaces the map indexes in assembled instructions by the descriptors that they stand for.
pub fn bind_maps(insns: &mut [Insn], maps: &[BorrowedFd]) {
    for insn in insns {
        if insn.names_map() {
            insn.imm = maps[insn.imm as usize].as_raw_fd();
        }
    }
}

/// A program with code inserted into it.
pub struct Patched {
    pub insns: Vec<Insn>,
    /// For each original instruction, where a jump to it lands: at the code that was inserted before it, if any.
    pub starts: Vec<usize>,
}

/// Puts `prologue` at the start of a program, and each of `insertions` before the instruction with its index. Jumps,
/// calls and the addresses of functions are adjusted. No jump lands in the prologue, so it runs once.
pub fn insert(insns: &[Insn], prologue: &[Insn], insertions: &BTreeMap<usize, Vec<Insn>>) -> Result<Patched> {
    let mut patched = Patched { insns: prologue.to_vec(), starts: Vec::new() };
    let mut new_indexes = Vec::new();
    for (at, insn) in insns.iter().enumerate() {
        patched.starts.push(patched.insns.len());
        if let Some(inserted) = insertions.get(&at) {
            patched.insns.extend(inserted);
        }
        new_indexes.push(patched.insns.len());
        patched.insns.push(*insn);
    }
    for (at, insn) in insns.iter().enumerate() {
        let names_function = insn.function_target(at).is_some();
        let Some(target) = insn.function_target(at).or(insn.jump_target(at)) else { continue };
        let new_target = *patched.starts.get(target).context("a jump leaves the program")?;
        let distance = new_target as i64 - new_indexes[at] as i64 - 1;
        let moved = &mut patched.insns[new_indexes[at]];
        if names_function || insn.opcode == Opcode::LONG_JUMP {
            moved.imm = distance as i32;
        } else {
            moved.off = distance.try_into().context("a jump would grow too long")?;
        }
    }
    Ok(patched)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bpf::asm::Asm;
    use crate::bpf::insn::{Cond, Helper, R0, R1, R2, R5};

    /// Instructions that lead nowhere, and that `value` tells from others.
    fn filler(count: usize, value: i32) -> Vec<Insn> {
        let mut asm = Asm::default();
        for _ in 0..count {
            asm.mov(R5, value);
        }
        asm.finish()
    }

    fn jump(opcode: Opcode, off: i16, imm: i32) -> Insn {
        Insn { opcode, dst: R0, src: R0, off, imm }
    }

    /// A program that jumps, calls and takes an address across a site. `padding` instructions stand before the site.
    fn program_with_a_site(padding: usize) -> Vec<Insn> {
        let mut asm = Asm::default();
        let to_site = asm.jump_if(Cond::Eq, R1, 0);
        let past_site = asm.jump_if(Cond::Eq, R1, 1);
        let call = asm.call_function();
        let address = asm.function_address(R2);
        asm.land(to_site);
        for _ in 0..padding {
            asm.mov(R5, 2);
        }
        asm.call(Helper::TailCall);
        asm.land(past_site).ret(0);
        asm.land(call).land(address).ret(1);
        asm.finish()
    }

    #[test]
    fn the_result_is_what_the_assembler_gives_with_the_code_in_place() {
        let original = program_with_a_site(0);
        let site = original.iter().position(Insn::is_tail_call).unwrap();
        let patched = insert(&original, &filler(2, 1), &BTreeMap::from([(site, filler(3, 2))])).unwrap();
        assert_eq!(patched.insns, [filler(2, 1), program_with_a_site(3)].concat());
        assert_eq!(patched.starts, [2, 3, 4, 5, 6, 7, 11, 12, 13, 14]);
    }

    #[test]
    fn a_jump_back_to_the_start_runs_the_insertion_again_and_not_the_prologue() {
        let original = [filler(1, 0)[0], jump(Opcode::JUMP, -2, 0), jump(Opcode::LONG_JUMP, 0, -3)];
        let patched = insert(&original, &filler(2, 1), &BTreeMap::from([(0, filler(3, 2))])).unwrap();
        assert_eq!(patched.insns[6..], [jump(Opcode::JUMP, -5, 0), jump(Opcode::LONG_JUMP, 0, -6)]);
        assert_eq!(patched.insns[6].jump_target(6), Some(2));
    }

    #[test]
    fn a_jump_that_cannot_be_adjusted_is_an_error() {
        let error = |distance, inserted| {
            let original = [vec![jump(Opcode::JUMP, distance, 0)], filler(2, 0)].concat();
            insert(&original, &[], &BTreeMap::from([(1, filler(inserted, 1))])).err().map(|error| error.to_string())
        };
        assert_eq!(error(2, 0).as_deref(), Some("a jump leaves the program"));
        assert_eq!(error(1, i16::MAX as usize).as_deref(), Some("a jump would grow too long"));
        assert_eq!(error(1, i16::MAX as usize - 1), None);
    }
}
