//! The hops that a path has taken from one function. There can be several, since a hop from a function returns to
//! that function's caller.

use crate::object::FunctionIndex;

/// A path that has taken more hops of its own than this is in a loop, and is followed no further.
const MOST_TARGETS: usize = 100;

/// A hop, with all that follow from it.
#[derive(Clone, Copy, Debug)]
pub struct Onward {
    pub target: FunctionIndex,
    /// These include the hop itself.
    pub hops: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trail {
    /// The programs that it hopped to, in order.
    pub targets: Vec<FunctionIndex>,
    /// These include the hops that those programs take.
    pub hops: u32,
}

impl Trail {
    pub fn push(&mut self, onward: Onward) {
        self.extend(&Trail { targets: vec![onward.target], hops: onward.hops }, 1);
    }

    pub fn extend(&mut self, later: &Trail, times: u64) {
        for _ in 0..times.min(MOST_TARGETS as u64 + 1) {
            if !self.is_endless() {
                self.targets.extend(&later.targets);
                self.hops = self.hops.saturating_add(later.hops);
            }
        }
    }

    pub fn is_endless(&self) -> bool {
        self.targets.len() > MOST_TARGETS
    }

    /// Keeps the longer.
    pub fn join(&mut self, other: &Trail) {
        if other.hops > self.hops {
            self.clone_from(other);
        }
    }
}
