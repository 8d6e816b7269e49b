//! Copies of a user's chain in which the clock, random numbers and their kin have fixed values. They are never timed.
//!
//! Runs that are microseconds apart do not show all that differs between two runs of tailcost: the high bytes of a
//! timestamp stay the same, and so does a random choice that a map remembers. What the unchanged programs and these
//! copies agree on is the same in every run, since the copies are.

use std::sync::Arc;

use anyhow::Result;

use super::loader::{self, LinkedCode, LoadedObject, Pass, SharedMaps};
use super::setup::Setup;
use crate::bpf::asm::Asm;
use crate::bpf::insn::{Helper, R0};
use crate::bpf::patch::Patched;

/// The low value of a clock: about 2 s. At 0, a rate limiter would have had no time to earn a token.
const EARLY_NS: i32 = 0x7e7e_7e02;
/// With its sign extended, this is nearly the largest number. It differs from either low value in every byte, and from
/// 0 modulo 2, 3, 5 and 7, so that a choice among a few falls otherwise.
const NEARLY_LARGEST: i32 = -3;

#[derive(Clone, Copy)]
enum Level {
    Low,
    High,
}

/// What stands for a call of `helper`, if its result differs between runs, boots or machines.
fn fixed_value(helper: Helper, level: Level) -> Option<i32> {
    let (low, high) = match helper {
        _ if helper.reads_clock() => (EARLY_NS, NEARLY_LARGEST),
        // The flow hash has a secret that is new at each boot.
        Helper::GetPrandomU32 | Helper::GetHashRecalc | Helper::GetSocketCookie | Helper::GetNetnsCookie => {
            (0, NEARLY_LARGEST)
        }
        Helper::GetSmpProcessorId | Helper::GetNumaNodeId => (0, 1),
        _ => return None,
    };
    Some(match level {
        Level::Low => low,
        Level::High => high,
    })
}

struct FixingPass {
    level: Level,
}

impl Pass for FixingPass {
    fn rewrite(&mut self, code: &LinkedCode) -> Result<Patched> {
        let mut insns = code.insns.clone();
        for insn in &mut insns {
            if let Some(value) = insn.helper().and_then(|helper| fixed_value(helper, self.level)) {
                let mut asm = Asm::default();
                asm.mov(R0, value);
                *insn = asm.finish()[0];
            }
        }
        Ok(Patched { starts: (0..insns.len()).collect(), insns })
    }
}

/// A copy with low values and one with high ones. There are none if the object calls no such helper.
///
/// They get the `shared` maps, if any are given. Otherwise each has its own, in which to remember its own choices.
pub fn copies(setup: &Setup, shared: Option<&Arc<SharedMaps>>) -> Vec<LoadedObject> {
    let insns = setup.object().functions.iter().flat_map(|function| &function.insns);
    let calls_one = insns.filter_map(|insn| insn.helper()).any(|helper| fixed_value(helper, Level::Low).is_some());
    if !calls_one {
        return Vec::new();
    }
    // The chain can be timed without a copy that the kernel refuses. Only its own runs then show what varies.
    let load = |level| loader::load(setup, shared, &mut [&mut FixingPass { level }]).ok();
    [Level::Low, Level::High].into_iter().filter_map(load).collect()
}
