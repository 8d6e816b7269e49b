//! Splitting a test run's time by program, from samples of the instruction pointer. This is a pass of its own, after
//! the timing, since sampling slows the chain.

use std::time::{Duration, Instant};

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::build::Build;
use super::cell::ProfileReadings;
use super::tally::{self, Tally};
use crate::kernel::perf::Scope;
use crate::kernel::sampler::Sampler;
use crate::measure::driver::test_run::{TestRunner, unless_signalled};
use crate::measure::object::Driver;
use crate::model::{Metric, Percent, WarningCode};
use crate::object::FunctionIndex;
use crate::results::{MeasurementBuilder, ResultFile};
use crate::stats;
use crate::target::form_proof::HIDDEN_IMAGE;
use crate::target::loader::LoadedObject;
use crate::target::symbols::Symbols;
use crate::util::text::distinct;

/// The pass takes about 11,000 samples. The rate is a prime, so that it falls in step with no periodic work.
const PASS: Duration = Duration::from_millis(1200);
const HERTZ: u64 = 9973;
/// The pass is divided among this many loads, which are the replicates.
const MOST_LOADS: usize = 10;
/// A chain's runs can fall in step with the samples all the same, so it runs in turns of about this long. Before each
/// comes a pause of up to this many steps, at random. A pause by the clock would often end just as a sample does.
const TURN_NS: f64 = 4e5;
const LONGEST_PAUSE: u32 = 1 << 16;

pub enum SharesPass {
    Sampled {
        /// The samples of each load.
        tallies: Vec<Tally<FunctionIndex>>,
        idle_cost: f64,
        /// A sentence on how they were taken.
        check: String,
    },
    /// It holds the reason.
    Impossible(String),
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

/// Runs one load for about [`TURN_NS`], in the way that it was timed.
fn take_turn(driver: &mut Driver, load: &LoadedObject) -> Result<()> {
    let runs = (TURN_NS / driver.pace.period).ceil() as u32;
    let feed = &mut driver.exploration.feed;
    if driver.pace.singles.is_some() {
        return (0..runs).try_for_each(|_| feed.run(load.entry()).map(drop));
    }
    unless_signalled(load.entry().test_run(feed.input(), runs)).map(drop)
}

impl SharesPass {
    /// There is none if the pass was interrupted, or has no timed load.
    pub fn run(build: &mut Build, runner: &mut TestRunner, readings: &ProfileReadings) -> Result<Option<SharesPass>> {
        let monitor = build.driver.exploration.venue.monitor;
        let idle_costs = readings.replicates(|load| build.idle_cost(readings, load));
        if idle_costs.is_empty() {
            return Ok(None);
        }
        let mut sampler = match Sampler::open(Scope::ThisThread, HERTZ) {
            Ok(sampler) => sampler,
            Err(error) => {
                let reason = format!("the kernel refused a perf event ({error}); it needs CAP_PERFMON");
                return Ok(Some(SharesPass::Impossible(reason)));
            }
        };
        // A load's samples must hold a fair share of a capture's packets, and of slow runs.
        let loads = &build.loads[..build.loads.len().min(MOST_LOADS)];
        let time = (PASS / loads.len() as u32).max(build.driver.pace.long_batch_time());
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let mut tallies = Vec::new();
        for load in loads {
            let Some(symbols) = symbols_of(load)? else {
                return Ok(Some(SharesPass::Impossible(format!("the JIT is off, or {HIDDEN_IMAGE}"))));
            };
            if build.driver.pace.singles.is_none() {
                runner.hold(load.entry())?;
            }
            let mut tally = Tally::new();
            let started = Instant::now();
            while started.elapsed() < time {
                (0..rng.random_range(0..LONGEST_PAUSE)).for_each(|step| _ = std::hint::black_box(step));
                sampler.drain(|_| {});
                let turn = take_turn(&mut build.driver, load);
                if monitor.is_cancelled() {
                    return Ok(None);
                }
                turn?;
                sampler.drain(|call_chain| tally.add(symbols.innermost(call_chain), 1.0));
            }
            tallies.push(tally);
        }
        tallies.retain(|tally| tally.in_chain() > 0.0);
        if tallies.is_empty() {
            return Ok(Some(SharesPass::Impossible("no sample fell inside the chain".to_owned())));
        }
        let Sampler { event_name, hertz, lost, .. } = &sampler;
        let check = format!("shares come from {event_name} samples at {hertz} Hz, of which {lost} were lost");
        Ok(Some(SharesPass::Sampled { tallies, idle_cost: stats::median(&idle_costs), check }))
    }

    /// The programs that samples fell in.
    pub fn programs(&self) -> Vec<FunctionIndex> {
        match self {
            SharesPass::Sampled { tallies, .. } => distinct(tallies.iter().flat_map(Tally::programs)),
            SharesPass::Impossible(_) => Vec::new(),
        }
    }

    /// Adds each program's share and its part of `per_run`, or a warning that says why they cannot be had.
    pub fn record(&self, build: &Build, per_run: f64, builder: &MeasurementBuilder, result: &mut ResultFile) {
        let (tallies, idle_cost, check) = match self {
            SharesPass::Sampled { tallies, idle_cost, check } => (tallies, idle_cost, check),
            SharesPass::Impossible(reason) => {
                return result.warn(WarningCode::NoShares, format!("time is not split by program: {reason}"));
            }
        };
        let Driver { exploration, pace, .. } = &build.driver;
        let ns_in_chain = |tally: &Tally<FunctionIndex>| match pace.singles {
            None => per_run * tally.in_chain() / (tally.in_chain() + tally.elsewhere),
            // Most samples fall in the system call round the run, so an idle run stands for the part outside.
            Some(_) => (per_run - idle_cost).max(0.0),
        };
        for program in distinct(exploration.paths().into_iter().flat_map(|(_, path, _)| path.programs())) {
            let share = |tally: &Tally<FunctionIndex>| Percent::of(tally.in_program(program), tally.in_chain());
            let shares = tallies.iter().map(|tally| share(tally).0).collect();
            let times = tallies.iter().map(|tally| share(tally).fraction() * ns_in_chain(tally)).collect();
            let name = exploration.chain.setup.name(program);
            result.measurements.push(tally::part(builder, Metric::Share, name, shares));
            result.measurements.push(tally::part(builder, Metric::SelfTime, name, times));
        }
        result.add_check(check);
    }
}
