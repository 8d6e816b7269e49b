//! A copy of a user's program that logs where each run goes. It is never timed.

use anyhow::{Result, ensure};

use crate::bpf::asm::{Asm, MapIndex};
use crate::bpf::insn::{Alu, Insn, R0, R3, R4, R5, Width};
use crate::bpf::patch;
use crate::workload::spec::MapSpec;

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

pub fn instrument(insns: &[Insn], number: usize, map: MapIndex) -> Result<(Vec<Insn>, Vec<usize>)> {
    ensure!(!insns.iter().any(Insn::is_indirect_jump), "it has a jump table");
    let sites = insns.iter().enumerate().filter(|(_, insn)| insn.is_tail_call());
    let insertions = sites.map(|(at, _)| (at, log(map, SITE | at as u32))).collect();
    let patched = patch::insert(insns, &log(map, number as u32), &insertions)?;
    Ok((patched.insns, patched.starts))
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
