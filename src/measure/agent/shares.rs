//! Splitting a tracing chain's time. Sampling slows the chain, so it takes turns with the timing.

use anyhow::Result;

use super::build::Build;
use super::gate::Gate;
use crate::measure::stacks::{Collector, LoadedChain, REPLICATES, Ran, Reach, Tally, record_hop_share};
use crate::model::{Metric, WarningCode};
use crate::results::{MeasurementBuilder, ResultFile};
use crate::workload::gate::Control;

const HERTZ: u64 = 9973;
/// With fewer samples in the chain, there are no shares.
const FEWEST_SAMPLES: f64 = 100.0;

/// Samples of each build's programs. The phases of sampling are dealt out to the replicates.
pub struct Shares {
    collector: Collector,
    chains: Vec<LoadedChain>,
}

impl Shares {
    /// There are none if the kernel refuses a sampler, or hides its addresses.
    pub fn of(builds: &[Build]) -> Option<Shares> {
        let mut collector = Collector::on_every_cpu(HERTZ, Reach::AnyCode).ok()?;
        let chains = builds.iter().map(|build| LoadedChain::new(&build.loads, REPLICATES, &mut collector).ok()?);
        Some(Shares { chains: chains.collect::<Option<_>>()?, collector })
    }

    pub fn enter_phase(&mut self, phase: usize, gate: &Gate) -> Result<()> {
        let is_sampling = phase % 2 == 1;
        if is_sampling {
            gate.control(Control { is_paused: true, ..Control::default() })?;
        }
        self.collector.switch(is_sampling)?;
        let mut tally = Tally::default();
        self.collector.drain(&mut tally);
        for chain in &mut self.chains {
            chain.add(phase / 2 % REPLICATES, &tally);
        }
        if is_sampling { Ok(()) } else { gate.control(Control::default()) }
    }

    /// `result` must have what an event costs in each build, with its final interval.
    pub fn record(&self, builds: &[Build], builder: &MeasurementBuilder, result: &mut ResultFile) -> Result<()> {
        if !self.chains[0].has_samples(FEWEST_SAMPLES) {
            let message = "time is not split by program: too few samples fell in the chain; give a command that keeps it \
                           busy for longer. Without a cycle counter, none can fall where interrupts are off";
            result.warn(WarningCode::NoShares, message);
            return Ok(());
        }
        for ((build, chain), metric) in builds.iter().zip(&self.chains).zip([Metric::PerRun, Metric::VsPerRun]) {
            if chain.has_samples(FEWEST_SAMPLES) {
                let paths = build.paths().into_iter().map(|(path, _)| path).collect();
                let ran = Ran { setup: &build.agent.setup, loads: &build.loads, paths };
                chain.record(&ran, metric, |per_event| per_event, &self.collector, builder, result)?;
            }
        }
        record_hop_share(builder, result);
        let (samples, name, hertz) = (self.chains[0].samples(), self.collector.counter.name(), self.collector.hertz);
        result.add_check(&format!(
            "shares come from {samples} {name} samples at {hertz} Hz, taken while no event was timed"
        ));
        Ok(())
    }
}
