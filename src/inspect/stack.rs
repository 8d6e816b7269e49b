//! The stack as the verifier counts it, in `check_max_stack_depth`.

use std::collections::BTreeMap;

use super::analysis::Analysis;
use crate::object::FunctionIndex;
use crate::object::flow::{MOST_CALL_FRAMES, StackUse};

/// The verifier refuses a tail call in a function whose callers' frames add up to this (7f6e4312e15a).
pub const TAIL_CALL_LIMIT: u32 = 256;
/// The kernel's `MAX_BPF_STACK`, which a function shares with its callers.
pub const WHOLE_STACK: u32 = 512;
/// Linux 6.1 rounds each frame up to a multiple of this, and gives an empty one that much too.
pub const OLD_ROUNDING: u32 = 32;
/// Linux 6.12 rounds each jited frame up to a multiple of this.
const NEW_ROUNDING: u32 = 16;

/// Bytes of stack under each rounding. Depths are ordered by the old one first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Depth {
    pub old_kernels: u32,
    pub new_kernels: u32,
}

/// The size of a function's own frame.
pub fn frame(analysis: &Analysis, function: FunctionIndex) -> Depth {
    rounded(analysis.stack_bytes(function))
}

fn rounded(bytes: u32) -> Depth {
    Depth {
        old_kernels: bytes.max(1).next_multiple_of(OLD_ROUNDING),
        new_kernels: bytes.next_multiple_of(NEW_ROUNDING),
    }
}

/// For each function that `program` runs, the most stack that its callers hold, where `bytes` gives a frame's size.
pub fn held_by_callers(
    analysis: &Analysis,
    program: FunctionIndex,
    bytes: fn(StackUse) -> u32,
) -> BTreeMap<FunctionIndex, Depth> {
    let mut held = BTreeMap::from([(program, Depth::default())]);
    // Each round goes one call deeper.
    for _ in 0..MOST_CALL_FRAMES {
        for (caller, above) in held.clone() {
            let own = rounded(analysis.flow.stack_use.get(&caller).copied().map_or(0, bytes));
            let total = Depth {
                old_kernels: above.old_kernels + own.old_kernels,
                new_kernels: above.new_kernels + own.new_kernels,
            };
            for callee in analysis.object.function(caller).callees() {
                let most = held.entry(callee).or_default();
                *most = total.max(*most);
            }
        }
    }
    held
}
