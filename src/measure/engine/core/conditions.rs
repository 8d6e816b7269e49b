//! What the core was like during one batch.

use crate::kernel::core_probe::ProbeReading;
use crate::model::{Gigahertz, Level};
use crate::stats;

/// A quiet core's level stays within a few percent of the floor.
const MOST_QUIET: f64 = 1.08;
/// A sibling that really runs takes every other cycle, and so about doubles the level.
const LEAST_BUSY: f64 = 1.4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conditions {
    pub clock: Gigahertz,
    pub lowest: Level,
    pub highest: Level,
}

impl Conditions {
    /// Of a batch that ran between two probes.
    pub fn between(before: ProbeReading, after: ProbeReading) -> Conditions {
        Conditions {
            clock: Gigahertz(before.clock.0.midpoint(after.clock.0)),
            lowest: before.level.min(after.level),
            highest: Level(before.level.0.max(after.level.0)),
        }
    }

    /// Of a long batch with probes all through it. An interrupt hits some of so many, so the quartiles stand for all.
    pub fn throughout(probes: &[ProbeReading]) -> Option<Conditions> {
        if probes.is_empty() {
            return None;
        }
        let clocks: Vec<f64> = probes.iter().map(|probe| probe.clock.0).collect();
        let levels: Vec<f64> = probes.iter().map(|probe| probe.level.0).collect();
        Some(Conditions {
            clock: Gigahertz(stats::median(&clocks)),
            lowest: Level(stats::quantile(&levels, 0.25)),
            highest: Level(stats::quantile(&levels, 0.75)),
        })
    }

    pub fn is_quiet(&self, floor: Level) -> bool {
        self.highest <= floor.times(MOST_QUIET)
    }

    /// A batch in which the state changed is neither quiet nor busy.
    pub fn is_busy(&self, floor: Level) -> bool {
        self.lowest >= floor.times(LEAST_BUSY)
    }
}
