//! A kernel's x86-64 machine code for the built-in chains, as data: freed of its addresses, placed anew, and edited.
//!
//! | Word | Meaning |
//! |---|---|
//! | Capture | The code that one kernel's JIT wrote for some kinds, with each address replaced by a reference |
//! | Reference | A field of an instruction that names a program, a map or a thunk |
//! | Thunk | A few instructions of the kernel's that stand in for an indirect jump or a return, as a mitigation |
//! | Landing | Where a hop enters a program, a few bytes past its entry |
//! | Placement | One copy of some chains and their data, at addresses of its own. It is to replay what a load is to the kernel |

pub mod assembled;
pub mod capture;
pub mod chain;
pub mod edit;
pub mod function;
pub mod lift;
pub mod placement;
mod purpose;
pub mod shipped;
pub mod source;
#[cfg(test)]
pub mod tests;
pub mod thunks;
