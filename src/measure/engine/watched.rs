//! The core's state during work that cannot be taken again, such as a user's command.

use std::time::Duration;

use super::core::{Conditions, Core, Floor};
use super::log::SamplingLog;
use super::quiet::MOSTLY_QUIET;
use crate::kernel::core_probe::CoreProbe;
use crate::model::{CoreState, Gigahertz};
use crate::stats;

pub struct WatchedCore {
    core: Core,
    /// The conditions of each stretch that was probed, and whether they were quiet.
    stretches: Vec<(Conditions, bool)>,
}

impl WatchedCore {
    pub fn new(core: Core) -> WatchedCore {
        WatchedCore { core, stretches: Vec::new() }
    }

    pub fn probe(&self) -> Option<CoreProbe> {
        self.core.probe
    }

    /// Notes a stretch, and says whether the core was quiet in it.
    pub fn add(&mut self, conditions: Conditions) -> bool {
        self.core.observe(conditions);
        let floor = self.core.floor();
        let is_quiet = floor == Floor::NoSibling || floor.known().is_some_and(|floor| conditions.is_quiet(floor));
        self.stretches.push((conditions, is_quiet));
        is_quiet
    }

    /// The log of a run whose figures are of its quiet stretches alone, or else of all.
    pub fn log(mut self, are_quiet: bool, elapsed: Duration, cancelled: bool) -> SamplingLog {
        let log = SamplingLog::of_watching(elapsed, cancelled);
        let selected: Vec<Conditions> = self
            .stretches
            .iter()
            .filter(|(_, is_quiet)| *is_quiet || !are_quiet)
            .map(|(conditions, _)| *conditions)
            .collect();
        if selected.is_empty() {
            return log;
        }
        let quiet_share =
            self.stretches.iter().filter(|(_, is_quiet)| *is_quiet).count() as f64 / self.stretches.len() as f64;
        let state = match (are_quiet, self.core.floor().known()) {
            (true, _) => CoreState::Quiet,
            (false, Some(_)) if quiet_share < MOSTLY_QUIET => CoreState::Busy,
            _ => CoreState::Unknown,
        };
        let clock = Gigahertz(stats::median(&selected.iter().map(|conditions| conditions.clock.0).collect::<Vec<_>>()));
        let core = self.core.record(clock, &selected, quiet_share, Duration::ZERO);
        self.core.remember(clock);
        SamplingLog { state, core: Some(core), core_type: self.core.core_type, ..log }
    }
}
