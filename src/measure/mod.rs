//! The benchmarks: one sampling engine, and a file for each benchmark on top of it.

pub mod chain;
pub mod engine;
mod grid;
pub mod stopwatch;
pub mod variant;
