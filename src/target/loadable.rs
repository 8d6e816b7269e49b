//! What a driver needs of any chain, built in or a user's.

use anyhow::Result;

use crate::kernel::program::Program;
use crate::model::LoadIndex;

/// A set of programs that can be loaded afresh many times, and entered in several ways.
pub trait Loadable {
    /// One way in, such as a kind at a length.
    type Entry: Copy + Ord;

    /// Makes one more fresh copy in the kernel. It lives until `self` is dropped.
    fn add_load(&mut self) -> Result<()>;

    /// Whether a budget allows another load.
    fn has_room(&self) -> bool {
        true
    }

    /// Readies one load to be run from an entry, and gives the program to run.
    fn enter(&self, load: LoadIndex, entry: Self::Entry) -> Result<&Program>;
}
