//! The core that a run is on. On a shared machine its clock wanders, and for seconds at a time a sibling thread makes
//! it a third slower or more. Neither shows in the spread of one run's loads, so both are probed round each batch.

mod conditions;
mod floor;
mod memory;
mod wander;

use std::time::Duration;

use anyhow::Result;

pub use self::conditions::Conditions;
pub use self::floor::Floor;
use self::floor::LowestLevel;
use self::memory::Memory;
use self::wander::ClockRange;
use crate::kernel::core_design::CoreDesign;
use crate::kernel::core_probe::CoreProbe;
use crate::kernel::cpu::Pinned;
use crate::kernel::hybrid::Topology;
use crate::kernel::{environment, host};
use crate::model::{Clock, CoreType, CpuId, Gigahertz, Level};
use crate::results::CoreRecord;
use crate::stats;

pub struct Core {
    /// There is none where the clock cannot be measured.
    pub probe: Option<CoreProbe>,
    pub core_type: Option<CoreType>,
    design: CoreDesign,
    memory: Memory,
    lowest: LowestLevel,
    /// Whether any batch has been probed.
    is_observed: bool,
}

impl Core {
    /// Readies the probes for one CPU, and recalls what earlier runs saw of such a core.
    pub fn of(cpu: CpuId) -> Result<Core> {
        let mut core = Core::unprobed(Some(cpu));
        if host::clock() == Clock::Hardware {
            let _pinned = Pinned::to(Some(cpu))?;
            core.probe = CoreProbe::calibrate(&core.design);
        }
        if let Some(probe) = &core.probe {
            core.memory = Memory::recall(&environment::cpu_model(), core.core_type, probe.name());
        }
        Ok(core)
    }

    /// For batches that outlast the core's states, or that run on no one CPU.
    pub fn unprobed(cpu: Option<CpuId>) -> Core {
        Core {
            probe: None,
            core_type: cpu.and_then(|cpu| Topology::here().core_type(cpu)),
            design: CoreDesign::here(),
            memory: Memory::default(),
            lowest: LowestLevel::default(),
            is_observed: false,
        }
    }

    /// A core that may have a sibling, for a benchmark that makes up its own conditions.
    #[cfg(test)]
    pub(super) fn with_floor(floor: Option<Level>) -> Core {
        Core { design: CoreDesign { floor, may_have_sibling: true, ..CoreDesign::here() }, ..Core::unprobed(None) }
    }

    pub(super) fn observe(&mut self, conditions: Conditions) {
        self.is_observed = true;
        self.lowest.observe(conditions.highest);
    }

    /// What is known so far of the level of a quiet core. A run may lower it as it goes.
    pub fn floor(&self) -> Floor {
        if !self.is_observed {
            return Floor::Unseen;
        }
        Floor::of(&self.design, self.memory.levels(), self.lowest.steady())
    }

    /// What a result says of the core, where the `selected` batches stand behind its figures.
    pub(super) fn record(
        &self,
        clock: Gigahertz,
        selected: &[Conditions],
        quiet_share: f64,
        waited: Duration,
    ) -> CoreRecord {
        let range = ClockRange::round(clock, self.memory.clocks(), host::virtualised());
        let levels: Vec<f64> = selected.iter().flat_map(|batch| [batch.lowest.0, batch.highest.0]).collect();
        CoreRecord {
            ghz: clock,
            ghz_low: range.low,
            ghz_high: range.high,
            probe: self.design.state_loop.name().to_owned(),
            level: Level(stats::median(&levels)),
            floor: self.floor().known(),
            quiet_share,
            waited_seconds: waited.as_secs_f64(),
        }
    }

    /// Keeps what this run saw, for later ones.
    pub(super) fn remember(&mut self, clock: Gigahertz) {
        self.memory.keep(self.lowest.steady(), clock);
    }
}
