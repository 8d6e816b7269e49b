//! The pass that makes a chain's clock and random numbers the same in every copy. Such a copy is never timed.
//!
//! They still move from call to call, so that the copy takes the paths that time and chance lead to.

use std::collections::BTreeMap;
use std::os::fd::AsFd;

use anyhow::Result;

use super::loader::{LinkedCode, Pass};
use crate::bpf::asm::{Asm, MapIndex};
use crate::bpf::insn::{Alu, Helper, Insn, R0, R1, R2, Width};
use crate::bpf::patch::{self, Patched};
use crate::kernel::map::Map;
use crate::workload::spec::MapSpec;

/// The clock starts at about 2 s, and each reading moves it on by about 0.1 ms.
const START_NS: i32 = 2_000_000_011;
const TICK_NS: i32 = 100_003;
/// The generator is linear congruential, with Knuth's multiplier for 64 bits. Only its high half is random.
const MULTIPLIER: u64 = 6_364_136_223_846_793_005;
/// Where the map's value has the state of each.
const CLOCK_AT: i16 = 0;
const RANDOM_AT: i16 = 8;

/// Each copy needs one of its own.
pub struct RepeatablePass {
    state: Map,
}

impl RepeatablePass {
    pub fn new() -> Result<RepeatablePass> {
        Ok(RepeatablePass { state: Map::from_spec(&MapSpec::Value { bytes: 2 * size_of::<u64>() as u32 })? })
    }
}

/// The code that stands for a call, if its result would differ. It overwrites only registers that the call would.
fn stand_in(helper: Helper) -> Option<Vec<Insn>> {
    let mut asm = Asm::default();
    asm.map_value(R1, MapIndex(0));
    if helper.reads_clock() {
        asm.load(Width::Double, R0, R1, CLOCK_AT).alu(Alu::Add, R0, TICK_NS).store(Width::Double, R1, CLOCK_AT, R0);
        asm.alu(Alu::Add, R0, START_NS);
    } else if matches!(helper, Helper::GetPrandomU32 | Helper::GetSocketCookie) {
        // Every test run has a new socket, and so a new cookie.
        asm.load(Width::Double, R0, R1, RANDOM_AT).mov64(R2, MULTIPLIER).alu(Alu::Mul, R0, R2).alu(Alu::Add, R0, 1);
        asm.store(Width::Double, R1, RANDOM_AT, R0).alu(Alu::Rsh, R0, 32);
    } else {
        return None;
    }
    Some(asm.finish())
}

impl Pass for RepeatablePass {
    fn rewrite(&mut self, code: &LinkedCode) -> Result<Patched> {
        let (mut insns, mut insertions) = (code.insns.clone(), BTreeMap::new());
        for (at, insn) in insns.iter_mut().enumerate() {
            if let Some(mut stand_in) = insn.helper().and_then(stand_in) {
                patch::bind_maps(&mut stand_in, &[self.state.as_fd()]);
                *insn = stand_in.pop().expect("it has instructions");
                insertions.insert(at, stand_in);
            }
        }
        patch::insert(&insns, &[], &insertions)
    }
}
