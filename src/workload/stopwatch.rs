//! A program that stands in a slot, hops on to that slot's own program, and logs the clock before and after.

use super::spec::{Argument, Function, JUMPS, MapSpec, ProgramSpec};
use crate::bpf::asm::{Asm, MapIndex};
use crate::bpf::insn::{Alu, Helper, R0, R1, R2, R3, R6, R7, Width};
use crate::model::Slot;

const LOG: MapIndex = MapIndex(1);
/// The log holds this many marks, which is more than one run makes. The code masks by it, so it is a power of two.
pub const MARKS: usize = 64;
/// A mark is a time and a tag. The log starts with the count of all marks, which is padded to the same size.
pub const WORDS_PER_MARK: usize = 2;
const MARK_BYTES: usize = WORDS_PER_MARK * size_of::<u64>();
/// The tag of a lap's end. That of its start is the slot.
pub const END: u32 = i32::MAX as u32;

pub fn maps(slots: u32) -> [MapSpec; 2] {
    [MapSpec::Programs { slots }, MapSpec::Value { bytes: ((1 + MARKS) * MARK_BYTES) as u32 }]
}

/// It takes the same instructions every time.
fn mark(asm: &mut Asm, tag: u32) {
    asm.call(Helper::KtimeGetNs).map_value(R1, LOG).load(Width::Double, R2, R1, 0);
    asm.mov(R3, R2).alu(Alu::Add, R3, 1).store(Width::Double, R1, 0, R3);
    asm.alu(Alu::And, R2, MARKS as i32 - 1).alu(Alu::Lsh, R2, MARK_BYTES.ilog2() as i32).alu(Alu::Add, R1, R2);
    asm.store(Width::Double, R1, MARK_BYTES as i16, R0);
    asm.store(Width::Double, R1, (MARK_BYTES + size_of::<u64>()) as i16, tag as i32);
}

/// The hop is made in a function, so the chain's last program returns here, with its verdict.
pub fn spec(slot: Slot) -> ProgramSpec {
    let mut asm = Asm::default();
    asm.mov(R6, R1);
    mark(&mut asm, slot.0);
    let call = asm.mov(R1, R6).call_function();
    asm.mov(R7, R0);
    mark(&mut asm, END);
    asm.mov(R0, R7).exit();
    let hop = Function { start: asm.here(), global: false, argument: Argument::Context };
    asm.land(call).map(R2, JUMPS).mov(R3, slot.0 as i32).call(Helper::TailCall).ret(0);
    ProgramSpec::new("stopwatch", asm, vec![hop])
}
