//! Timing a user's tracing chain on real events: those of a command, or of a loop of system calls.
//!
//! What is attached is the gate in `workload/gate.rs`. Behind it stand several loads of the unchanged programs, an empty
//! program for each, and a logging copy, and all of one build share their maps.

mod build;
pub mod command;
mod gate;
pub mod indexes;
mod shares;
mod stretches;
mod sums;
pub mod syscall;
pub mod trace;
mod turns;
pub mod untimed;
