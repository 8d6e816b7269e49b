//! The benchmarks: one sampling engine, and a file for each benchmark on top of it.

pub mod chain;
pub mod doctor;
pub mod engine;
mod grid;
pub mod net;
pub mod profile;
pub mod spread;
pub mod stopwatch;
pub mod syscall;

use std::time::Duration;

use self::engine::Goal;
use crate::model::{CpuId, Percent};

/// Where and for how long a test-run benchmark samples.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    pub cpu: Option<CpuId>,
    pub seed: Option<u64>,
    pub precision: Percent,
    pub max_time: Option<Duration>,
}

impl Sampling {
    fn seed(&self) -> u64 {
        self.seed.unwrap_or_else(fresh_seed)
    }

    fn goal(&self, usual_time: Duration) -> Goal {
        Goal::Precision { half_width: self.precision, max_time: self.max_time.unwrap_or(usual_time) }
    }
}

/// A seed that differs from run to run. It is not asked of the kernel, since a guest may never gather entropy.
pub fn fresh_seed() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}
