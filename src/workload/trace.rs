//! A copy of a user's program that logs where each run goes. It is never timed.

use anyhow::{Context, Result, ensure};

use super::blueprint::MapSpec;
use super::insn::{
    Alu, Asm, CALL, Insn, JUMP_TO_REGISTER, LOAD_IMM64, LONG_JUMP, MapIndex, PSEUDO_CALL, PSEUDO_FUNCTION, R0, R3, R4,
    R5, Width,
};

/// Enough for several runs of 34 programs.
const CAPACITY: usize = 2048;
const SITE: u32 = 1 << 31;
/// A count, then the events.
pub const LOG: MapSpec = MapSpec::Value { bytes: 8 + 8 * CAPACITY as u32 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A program, by the number that it was instrumented with.
    Entered(usize),
    /// A site, by its instruction. It was taken if the next event enters a program.
    Reached { insn: usize, index: u32 },
}

/// Uses only registers that hold nothing at the start of a program or just before a tail call.
fn log(map: MapIndex, tag: u32) -> Vec<Insn> {
    let mut asm = Asm::default();
    asm.map_value(R4, map).load(Width::Word, R0, R4, 0).mov(R5, R0).alu(Alu::Add, R5, 1).store(Width::Word, R4, 0, R5);
    asm.alu(Alu::And, R0, CAPACITY as i32 - 1).alu(Alu::Lsh, R0, 3).alu(Alu::Add, R4, R0).store(
        Width::Word,
        R4,
        8,
        tag as i32,
    );
    if tag & SITE != 0 {
        asm.store(Width::Word, R4, 12, R3);
    }
    asm.finish()
}

/// Gives the new instructions, and where each old one's code now starts.
pub fn instrument(insns: &[Insn], number: usize, map: MapIndex) -> Result<(Vec<Insn>, Vec<usize>)> {
    ensure!(insns.iter().all(|insn| insn.code != JUMP_TO_REGISTER), "it has a jump table");
    let (mut new, mut starts, mut places) = (log(map, number as u32), Vec::new(), Vec::new());
    for (at, insn) in insns.iter().enumerate() {
        starts.push(new.len());
        new.extend(if insn.is_tail_call() { log(map, SITE | at as u32) } else { Vec::new() });
        places.push(new.len());
        new.push(*insn);
    }
    for (at, insn) in insns.iter().enumerate() {
        let names_function = [(CALL, PSEUDO_CALL), (LOAD_IMM64, PSEUDO_FUNCTION)].contains(&(insn.code, insn.src));
        let Some(target) =
            insn.jump_target(at).or((at + 1).checked_add_signed(insn.imm as isize).filter(|_| names_function))
        else {
            continue;
        };
        let distance = *starts.get(target).context("a jump leaves the program")? as i64 - places[at] as i64 - 1;
        if names_function || insn.code == LONG_JUMP {
            new[places[at]].imm = distance as i32;
        } else {
            new[places[at]].off = distance.try_into().context("a jump would grow too long")?;
        }
    }
    Ok((new, starts))
}

/// The events in the log's value; none if there were more than it holds.
pub fn events(log: &[u8]) -> Option<Vec<Event>> {
    let words: Vec<u32> = log.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word)).collect();
    let event = |pair: &[u32]| match pair[0] & SITE {
        0 => Event::Entered(pair[0] as usize),
        _ => Event::Reached { insn: (pair[0] & !SITE) as usize, index: pair[1] },
    };
    Some(words.get(2..2 + 2 * words[0] as usize)?.chunks(2).map(event).collect())
}
