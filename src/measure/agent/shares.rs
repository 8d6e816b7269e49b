//! Splitting a tracing chain's time by program. Sampling slows the chain, so it takes turns with the timing.

use anyhow::Result;

use super::build::Build;
use super::gate::Gate;
use crate::kernel::host;
use crate::kernel::perf::Scope;
use crate::kernel::sampler::Sampler;
use crate::measure::engine::FEWEST_LOADS;
use crate::measure::profile::tally::{self, Tally};
use crate::model::{Clock, Metric, Percent, WarningCode};
use crate::object::FunctionIndex;
use crate::results::{Measurement, MeasurementBuilder, ResultFile};
use crate::target::symbols::Symbols;
use crate::util::text::distinct;
use crate::workload::gate::Control;

const HERTZ: u64 = 9973;
/// The phases of sampling are dealt out to this many replicates.
const TALLIES: usize = 10;
/// With fewer samples in the chain, there are no shares.
const FEWEST_SAMPLES: f64 = 100.0;

/// Samples of the first build's programs, phase by phase.
pub struct Shares {
    samplers: Vec<Sampler>,
    symbols: Symbols<FunctionIndex>,
    tallies: Vec<Tally<FunctionIndex>>,
}

impl Shares {
    /// There are none in a guest that counts, or if the kernel refuses a sampler or hides its addresses.
    pub fn of(build: &Build) -> Option<Shares> {
        let mut symbols = Symbols::new();
        let mut programs = build.loads.iter().flat_map(|load| &load.programs);
        if host::clock() != Clock::Hardware
            || !programs.all(|(index, program)| symbols.add(program, *index).unwrap_or(false))
        {
            return None;
        }
        let samplers = host::online_cpus().ok()?.into_iter().map(|cpu| Sampler::open(Scope::Cpu(cpu), HERTZ).ok());
        let tallies = (0..TALLIES).map(|_| Tally::new()).collect();
        Some(Shares { samplers: samplers.collect::<Option<_>>()?, symbols, tallies })
    }

    pub fn enter_phase(&mut self, phase: usize, gate: &Gate) -> Result<()> {
        let is_sampling = phase % 2 == 1;
        if is_sampling {
            gate.control(Control { is_paused: true, ..Control::default() })?;
        }
        let tally = &mut self.tallies[phase / 2 % TALLIES];
        for sampler in &mut self.samplers {
            sampler.switch(is_sampling)?;
            sampler.drain(|call_chain| tally.add(self.symbols.innermost(call_chain), 1.0));
        }
        if is_sampling { Ok(()) } else { gate.control(Control::default()) }
    }

    pub fn record(
        &self,
        build: &Build,
        per_event: &Measurement,
        builder: &MeasurementBuilder,
        result: &mut ResultFile,
    ) {
        let tallies: Vec<&Tally<FunctionIndex>> = self.tallies.iter().filter(|tally| tally.in_chain() > 0.0).collect();
        let samples: f64 = tallies.iter().map(|tally| tally.in_chain()).sum();
        if samples < FEWEST_SAMPLES || tallies.len() < FEWEST_LOADS {
            let message = "time is not split by program: too few samples fell in the chain; give a command that keeps it \
                           busy for longer. Without a cycle counter, none can fall where interrupts are off";
            return result.warn(WarningCode::NoShares, message);
        }
        let on_paths = build.paths().into_iter().flat_map(|(path, _)| path.programs());
        for program in distinct(on_paths.chain(tallies.iter().flat_map(|tally| tally.programs()))) {
            let (name, shares) = (build.agent.setup.name(program), tally::shares(&tallies, program));
            let times = shares.iter().map(|share| Percent(*share).fraction() * per_event.value).collect();
            result.measurements.push(tally::part(builder, Metric::Share, name, shares));
            let time = tally::part(builder, Metric::SelfTime, name, times);
            let error = per_event.estimate().half_width().unwrap_or(0.0) * (time.value / per_event.value).abs();
            result.measurements.push(time.with_shared_error(error));
        }
        let Sampler { event_name, hertz, .. } = self.samplers[0];
        result.add_check(&format!(
            "shares come from {samples} {event_name} samples at {hertz} Hz, taken while no event was timed"
        ));
    }
}
