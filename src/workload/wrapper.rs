//! A harness in front of a user's entry program, at the price of one hop.

use super::chain::{Harness, STATE_MAP};
use super::spec::{ChainSpec, Entry, JUMPS, MapSpec, ProgramSpec};
use crate::bpf::asm::Asm;
use crate::bpf::insn::{Helper, R2, R3};
use crate::bpf::prog_type::BpfProgType;
use crate::model::{Hops, Slot};

/// The entry that leads to an idle program, and so costs what the wrapper does.
pub const BASELINE: Hops = Hops::ZERO;
/// The entry that leads to [`TARGET`].
pub const WRAPPED: Hops = Hops::ONE;
/// The slot of the idle program.
const IDLE: Slot = Slot(0);
/// This slot is left empty, for the user's entry program.
pub const TARGET: Slot = Slot(1);
/// What the wrapper returns, after the harness's ending, if its hop is not taken. No real program is likely to
/// return the same.
pub const MISSED: u32 = 0x7c05_7bad;

pub fn spec(prog_type: BpfProgType, harness: &dyn Harness) -> ChainSpec {
    // The state is unused. It is there so that the harness's map has the same index as in a built-in chain.
    let maps = vec![MapSpec::Programs { slots: TARGET.0 + 1 }, STATE_MAP, harness.map()];
    let mut spec = ChainSpec::new(prog_type, maps);
    let idle = spec.add(ProgramSpec::idle(0, harness.verdict().unwrap_or(0)));
    spec.slots.insert(IDLE, idle);
    for (hops, slot) in [(BASELINE, IDLE), (WRAPPED, TARGET)] {
        let mut asm = Asm::default();
        harness.opening(&mut asm);
        asm.map(R2, JUMPS).mov(R3, slot.0 as i32).call(Helper::TailCall);
        harness.ending(&mut asm);
        asm.ret(harness.verdict().unwrap_or(MISSED));
        let program = spec.add(ProgramSpec::new("wrapper", asm, Vec::new()).traceable());
        spec.entries.insert(hops, Entry { program, rewire: None, returns: Vec::new() });
    }
    spec
}
