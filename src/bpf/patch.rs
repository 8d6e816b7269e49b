//! Changing a program's instructions.

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::{Context, Result};

use super::insn::{CALL, Insn, LOAD_IMM64, LONG_JUMP, PSEUDO_CALL, PSEUDO_FUNCTION};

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
    /// For each old instruction, where a jump to it now lands: at the code that was inserted before it, if any.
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
        let names_function = [(CALL, PSEUDO_CALL), (LOAD_IMM64, PSEUDO_FUNCTION)].contains(&(insn.code, insn.src));
        let target = if names_function { (at + 1).checked_add_signed(insn.imm as isize) } else { insn.jump_target(at) };
        let Some(target) = target else { continue };
        let new_target = *patched.starts.get(target).context("a jump leaves the program")?;
        let distance = new_target as i64 - new_indexes[at] as i64 - 1;
        let moved = &mut patched.insns[new_indexes[at]];
        if names_function || insn.code == LONG_JUMP {
            moved.imm = distance as i32;
        } else {
            moved.off = distance.try_into().context("a jump would grow too long")?;
        }
    }
    Ok(patched)
}
