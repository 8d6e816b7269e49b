//! Splitting a test run's time, from samples of the stack. This is a pass of its own, after the timing, since sampling
//! slows the chain.

use std::time::{Duration, Instant};

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::build::Build;
use super::cell::ProfileReadings;
use crate::measure::driver::test_run::{TestRunner, unless_signalled};
use crate::measure::object::Driver;
use crate::measure::stacks::{Collector, LoadedChain, REPLICATES, Ran, Tally};
use crate::model::{Clock, Metric, Percent, WarningCode};
use crate::object::FunctionIndex;
use crate::results::{MeasurementBuilder, ResultFile};
use crate::stats::{self, Estimate};
use crate::target::form_proof::HIDDEN_IMAGE;
use crate::target::loader::LoadedObject;

/// The rates are primes, so that they fall in step with no periodic work. The higher one is for a chain that takes less
/// than this share of its runs' time, with the rest in the system call round each.
const HERTZ: u64 = 19_997;
const HERTZ_IF_SPARSE: u64 = 49_999;
const SPARSE_SHARE: f64 = 0.25;
/// Where a load lies moves its shares, so up to this many take part. Each runs for this long in a round.
const MOST_LOADS: usize = 3 * REPLICATES;
const VISIT: Duration = Duration::from_millis(15);
/// A chain's runs can fall in step with the samples all the same, so it runs in turns of about this long. Before each
/// comes a pause of up to this many steps, at random. A pause by the clock would often end just as a sample does.
const TURN_NS: f64 = 4e5;
const LONGEST_PAUSE: u32 = 1 << 14;

/// Sampling goes on until each build has this many samples, or for this long.
#[derive(Clone, Copy)]
pub struct Effort {
    samples: f64,
    time: Duration,
}

impl Effort {
    /// Chance then moves a share by a point at most.
    const USUAL: Effort = Effort { samples: 10_000.0, time: Duration::from_millis(2500) };
    const DETAILED: Effort = Effort { samples: 40_000.0, time: Duration::from_secs(8) };
    /// A second of a counting guest's takes ten or more.
    const COUNTED: Effort = Effort { samples: 10_000.0, time: Duration::from_secs(1) };

    pub fn new(clock: Clock, is_detailed: bool, max_time: Option<Duration>) -> Effort {
        let effort = match (clock, is_detailed) {
            (Clock::Instructions, _) => Effort::COUNTED,
            (_, true) => Effort::DETAILED,
            (_, false) => Effort::USUAL,
        };
        Effort { time: max_time.unwrap_or(effort.time), ..effort }
    }
}

pub enum SharesPass {
    /// It has the samples of each build.
    Sampled(Box<Collector>, Vec<LoadedChain>),
    /// It holds the reason.
    Impossible(String),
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

/// Samples one load. That must hold a fair share of a capture's packets, and of slow runs.
fn visit(
    build: &mut Build,
    load: usize,
    runner: &mut TestRunner,
    collector: &mut Collector,
    rng: &mut ChaCha8Rng,
) -> Result<Tally> {
    let load = &build.loads[load];
    if build.driver.pace.singles.is_none() {
        runner.hold(load.entry())?;
    }
    // The first turn finds the load cold.
    take_turn(&mut build.driver, load)?;
    let mut tally = Tally::default();
    let started = Instant::now();
    while started.elapsed() < VISIT.max(build.driver.pace.long_batch_time()) {
        build.driver.exploration.venue.monitor.check_cancelled()?;
        (0..rng.random_range(0..LONGEST_PAUSE)).for_each(|step| _ = std::hint::black_box(step));
        collector.discard();
        take_turn(&mut build.driver, load)?;
        collector.drain(&mut tally);
    }
    Ok(tally)
}

/// The part of a run that the samples stand for.
fn time_in_chain(build: &Build, chain: &LoadedChain, readings: &ProfileReadings, per_run: Estimate) -> Estimate {
    if build.driver.pace.singles.is_some() {
        // Most samples fall in the system call round the run, so an idle run stands for the part outside.
        let idle_cost = stats::median(&readings.replicates(|load| build.idle_cost(readings, load)));
        return per_run.map(|cost| (cost - idle_cost).max(0.0));
    }
    let (inside, all): (Vec<f64>, Vec<f64>) =
        chain.tallies.iter().map(|tally| (tally.in_chain(), tally.in_chain() + tally.elsewhere)).unzip();
    let share = stats::plain_mean(&stats::shares(&inside, &all));
    let error = Percent(share.half_width().unwrap_or(0.0)).fraction() * per_run.value;
    per_run.scaled(Percent(share.value).fraction()).widened_by(error)
}

impl SharesPass {
    /// The builds take turns. There is none if the pass was interrupted, or they have no timed load.
    pub fn run(builds: &mut [&mut Build], runner: &mut TestRunner, effort: Effort) -> Result<Option<SharesPass>> {
        let impossible = |reason: String| Ok(Some(SharesPass::Impossible(reason)));
        let monitor = builds[0].driver.exploration.venue.monitor;
        let pace = builds[0].driver.pace;
        let loads = builds[0].loads.len().min(if pace.long_batch_time() > VISIT { REPLICATES } else { MOST_LOADS });
        if loads == 0 {
            return Ok(None);
        }
        let is_sparse = pace.cost < SPARSE_SHARE * pace.period || runner.clock == Clock::Instructions;
        let mut collector = match Collector::on_this_thread(if is_sparse { HERTZ_IF_SPARSE } else { HERTZ }) {
            Ok(collector) => collector,
            Err(error) => {
                return impossible(format!("the kernel refused a perf event ({error}); it needs CAP_PERFMON"));
            }
        };
        let chains = builds.iter().map(|build| LoadedChain::new(&build.loads[..loads], REPLICATES, &mut collector));
        let Some(mut chains) = chains.collect::<Result<Option<Vec<_>>>>()? else {
            return impossible(format!("the JIT is off, or {HIDDEN_IMAGE}"));
        };
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let started = Instant::now();
        // A counting guest has a load or two, and they are all alike.
        let visits_per_round = if runner.clock == Clock::Instructions { REPLICATES } else { loads };
        loop {
            for nth in 0..visits_per_round {
                for (build, chain) in builds.iter_mut().zip(&mut chains) {
                    match visit(build, nth % loads, runner, &mut collector, &mut rng) {
                        _ if monitor.is_cancelled() => return Ok(None),
                        tally => chain.tallies[nth % REPLICATES].absorb(tally?),
                    }
                }
            }
            if started.elapsed() > effort.time || chains.iter().all(|chain| chain.samples() >= effort.samples) {
                break;
            }
        }
        collector.switch(false)?;
        if chains.iter().any(|chain| chain.samples() == 0.0) {
            return impossible("no sample fell inside the chain".to_owned());
        }
        Ok(Some(SharesPass::Sampled(Box::new(collector), chains)))
    }

    /// The programs of the first build that samples fell in.
    pub fn programs(&self) -> Vec<FunctionIndex> {
        match self {
            SharesPass::Sampled(_, chains) => chains[0].sampled(),
            SharesPass::Impossible(_) => Vec::new(),
        }
    }

    /// Adds the stacks and, unless they have been counted, each program's figures; or a warning that says why there are
    /// none. `result` must have what a run of each build costs, with its final interval.
    pub fn record(
        &self,
        builds: &[&Build],
        readings: &ProfileReadings,
        builder: &MeasurementBuilder,
        result: &mut ResultFile,
    ) -> Result<()> {
        let (collector, chains) = match self {
            SharesPass::Sampled(collector, chains) => (collector, chains),
            SharesPass::Impossible(reason) => {
                result.warn(WarningCode::NoShares, format!("time is not split by sampling: {reason}"));
                return Ok(());
            }
        };
        for ((build, chain), metric) in builds.iter().zip(chains).zip([Metric::PerRun, Metric::VsPerRun]) {
            let exploration = &build.driver.exploration;
            let paths = exploration.paths().into_iter().map(|(_, path, _)| path).collect();
            let ran = Ran { setup: &exploration.chain.setup, loads: &build.loads, paths };
            chain.record(
                &ran,
                metric,
                |per_run| time_in_chain(build, chain, readings, per_run),
                collector,
                builder,
                result,
            )?;
        }
        let (name, hertz, lost) = (collector.counter.name(), collector.hertz, collector.lost());
        result.add_check(&format!("stacks come from {name} samples at {hertz} Hz, of which {lost} were lost"));
        Ok(())
    }
}
