//! What a user asks of the engine.

use std::time::{Duration, UNIX_EPOCH};

use super::engine::{Goal, Wait};
use crate::model::{CpuId, Percent};

/// The half-width that sampling aims at by default. It is well under the 5% at which `compare` sees a change.
pub const DEFAULT_PRECISION: Percent = Percent(1.5);

/// Where and for how long a benchmark samples test runs.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    pub cpu: Option<CpuId>,
    pub seed: Option<u64>,
    pub precision: Percent,
    pub max_time: Option<Duration>,
}

impl Default for Sampling {
    fn default() -> Sampling {
        Sampling { cpu: None, seed: None, precision: DEFAULT_PRECISION, max_time: None }
    }
}

impl Sampling {
    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or_else(fresh_seed)
    }

    pub(super) fn goal(&self, default_time: Duration) -> Goal {
        Goal::Precision { half_width: self.precision, max_time: self.max_time.unwrap_or(default_time) }
    }

    pub(super) fn wait(&self) -> Wait {
        Wait::within(self.max_time)
    }
}

/// A seed that differs from run to run. It comes from the time of day, since a guest may never gather entropy.
pub fn fresh_seed() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}
