//! The command, run as users run it, on the real kernel and in guests. Nothing here asserts on how long
//! something takes, except that far more work takes longer.

mod action;
mod api;
mod behaviour;
mod chain;
mod compare;
mod exchange;
mod explain;
mod flags;
mod fleet;
mod footing;
mod guests;
mod inspect;
mod kernel_sources;
mod lint;
mod manual;
mod matrix;
mod profile;
mod real_load;
mod refusals;
mod report;
mod schemas;
mod setup;
mod side_effects;
mod snapshots;
mod stacks;
mod state;
mod support;
mod top;
mod tracing;
#[cfg(target_arch = "x86_64")]
mod tune;
mod unknown;
