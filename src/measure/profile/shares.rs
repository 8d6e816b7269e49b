//! Splitting a test run's time by program, from samples of the instruction pointer. This is a pass of its own, after
//! the timing, since sampling slows the chain.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::build::{Build, PacketUse};
use super::cell::ProfileReadings;
use super::tally::{self, Tally};
use crate::kernel::perf::Scope;
use crate::kernel::sampler::Sampler;
use crate::measure::driver::test_run::{TestRunner, unless_signalled};
use crate::measure::engine::Summary;
use crate::model::{Metric, Percent, WarningCode};
use crate::object::FunctionIndex;
use crate::results::{MeasurementBuilder, ResultFile};
use crate::target::form_proof::HIDDEN_IMAGE;
use crate::target::loader::LoadedObject;
use crate::target::symbols::Symbols;
use crate::util::text::distinct;

/// The pass takes about 12,000 samples. The rate is a prime, so that it falls in step with no periodic work.
const PASS: Duration = Duration::from_millis(1200);
const HERTZ: u64 = 9973;
/// The pass is divided among this many loads, which are the replicates.
const MOST_LOADS: usize = 10;
/// A turn over all inputs takes about this long, so that the ring is drained long before it fills.
const TURN_NS: f64 = 1e6;
/// With the kernel's loop round it, no run is quicker than this.
const QUICKEST_RUN_NS: f64 = 20.0;
/// A system call for each run takes several times as long as a repeat, so a turn has this many times fewer runs.
const FRESH_PACKET_SLOWDOWN: u32 = 8;

/// One load's samples, and the nanoseconds of a run that they are spread over.
struct Replicate {
    tally: Tally<FunctionIndex>,
    ns_in_chain: f64,
}

fn warn_of_no_shares(result: &mut ResultFile, reason: &str) {
    result.warn(WarningCode::NoShares, format!("time is not split by program: {reason}"));
}

/// There are none if the kernel does not show where the programs are.
fn symbols_of(load: &LoadedObject) -> Result<Option<Symbols<FunctionIndex>>> {
    let mut symbols = Symbols::new();
    for (function, program) in &load.programs {
        if !symbols.add(program, *function)? {
            return Ok(None);
        }
    }
    Ok(Some(symbols))
}

pub struct SharesPass<'a> {
    pub build: &'a Build<'a>,
    pub readings: &'a ProfileReadings,
    /// The cost of a run, as it was timed with no sampling.
    pub per_run: f64,
}

impl SharesPass<'_> {
    /// Adds each program's share and time, or a warning that says why they cannot be had.
    pub fn run(&self, runner: &mut TestRunner, builder: &MeasurementBuilder, result: &mut ResultFile) -> Result<()> {
        let mut sampler = match Sampler::open(Scope::ThisThread, HERTZ) {
            Ok(sampler) => sampler,
            Err(error) => {
                warn_of_no_shares(result, &format!("the kernel refused a perf event ({error}); it needs CAP_PERFMON"));
                return Ok(());
            }
        };
        let idle_costs =
            self.readings.loads().map(|load| (load, self.build.idle_cost(self.readings, load, Summary::Typical)));
        let timed: Vec<_> = idle_costs.filter_map(|(load, idle)| Some((load, idle?))).take(MOST_LOADS).collect();
        let mut replicates = Vec::new();
        for &(index, idle) in &timed {
            let load = &self.build.loads[index.0];
            let Some(symbols) = symbols_of(load)? else {
                warn_of_no_shares(result, &format!("the JIT is off, or {HIDDEN_IMAGE}"));
                return Ok(());
            };
            if self.build.packet_use == PacketUse::Repeated {
                runner.hold(load.entry())?;
            }
            let tally = self.sample(load, &symbols, &mut sampler, PASS / timed.len() as u32)?;
            let ns_in_chain = match self.build.packet_use {
                PacketUse::Repeated => self.per_run * tally.in_chain() / (tally.in_chain() + tally.elsewhere),
                // Most samples fall in the system call round the run, so an idle run stands for the part outside.
                PacketUse::Fresh => (self.per_run - idle).max(0.0),
            };
            if tally.in_chain() > 0.0 {
                replicates.push(Replicate { tally, ns_in_chain });
            }
        }
        if replicates.is_empty() {
            warn_of_no_shares(result, "no sample fell inside the chain");
            return Ok(());
        }
        self.add_figures(&replicates, builder, result);
        let Sampler { event_name, hertz, lost, .. } = &sampler;
        for proof in &mut result.proofs {
            proof
                .checks
                .push(format!("shares come from {event_name} samples at {hertz} Hz, of which {lost} were lost"));
        }
        Ok(())
    }

    /// Runs one load for a while. Every input gets the same number of runs, and its samples count by its weight.
    fn sample(
        &self,
        load: &LoadedObject,
        symbols: &Symbols<FunctionIndex>,
        sampler: &mut Sampler,
        time: Duration,
    ) -> Result<Tally<FunctionIndex>> {
        let inputs = &self.build.exploration.inputs;
        let runs = (TURN_NS / self.per_run.max(QUICKEST_RUN_NS) / inputs.len() as f64).ceil() as u32;
        let (calls, repeat) = match self.build.packet_use {
            PacketUse::Repeated => (1, runs),
            PacketUse::Fresh => (runs.div_ceil(FRESH_PACKET_SLOWDOWN), 1),
        };
        let mut tally = Tally::new();
        // The samples so far are of the set-up.
        sampler.drain(|_| {});
        let started = Instant::now();
        while started.elapsed() < time {
            for timed in inputs {
                for _ in 0..calls {
                    unless_signalled(load.entry().test_run(&timed.input, repeat))?;
                }
                sampler.drain(|call_chain| tally.add(symbols.innermost(call_chain), timed.weight));
            }
        }
        Ok(tally)
    }

    fn add_figures(&self, replicates: &[Replicate], builder: &MeasurementBuilder, result: &mut ResultFile) {
        let exploration = &self.build.exploration;
        let on_paths = exploration.paths.iter().flat_map(|taken| taken.path.programs.iter().copied());
        let sampled = replicates.iter().flat_map(|replicate| replicate.tally.programs());
        for program in distinct(on_paths.chain(sampled)) {
            let mut shares = Vec::new();
            let mut times = Vec::new();
            for Replicate { tally, ns_in_chain } in replicates {
                let share = Percent::of(tally.in_program(program), tally.in_chain());
                shares.push(share.0);
                times.push(share.fraction() * ns_in_chain);
            }
            let name = exploration.chain.setup.name(program);
            result.measurements.push(tally::part(builder, Metric::Share, name, shares));
            result.measurements.push(tally::part(builder, Metric::SelfTime, name, times));
        }
    }
}
