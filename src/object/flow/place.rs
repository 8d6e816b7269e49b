//! Where an instruction is.

use crate::object::FunctionIndex;

/// Where a site is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteAt {
    pub function: FunctionIndex,
    /// The index of its instruction in that function.
    pub insn: usize,
}
