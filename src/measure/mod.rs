//! The benchmarks. Each gives the engine something to time, runs it through a driver, and turns the readings into
//! measurements.

pub mod agent;
pub mod capture;
pub mod chain;
pub mod doctor;
pub mod driver;
mod engine;
pub mod explain;
pub mod net;
mod object;
mod per_hop;
pub mod plan;
pub mod profile;
pub mod replay;
pub mod sampling;
pub mod spread;
mod stacks;
pub mod syscall;
pub mod top;
pub mod tune;
