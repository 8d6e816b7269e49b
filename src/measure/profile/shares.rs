//! Splitting a test run's time, from samples of the stack. This is a pass of its own, after the timing, since sampling
//! slows the chain.

use std::time::{Duration, Instant};

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::build::Build;
use super::cell::ProfileReadings;
use crate::kernel::core_probe::CoreProbe;
use crate::measure::driver::test_run::{TestRunner, unless_signalled};
use crate::measure::engine::Conditions;
use crate::measure::object::Driver;
use crate::measure::stacks::{Collector, LoadedChain, REPLICATES, Ran, Tally};
use crate::model::{Clock, Level, Metric, WarningCode};
use crate::object::FunctionIndex;
use crate::results::{MeasurementBuilder, ResultFile};
use crate::target::form_proof::HIDDEN_IMAGE;
use crate::target::loader::LoadedObject;

/// The rates are primes, so that they fall in step with no periodic work. The higher one is for a chain that takes less
/// than this share of its runs' time, with the rest in the system call round each. A counting guest's timer cannot
/// keep that rate: it would put one distance between all samples, whatever their period.
const HERTZ: u64 = 19_997;
const HERTZ_IF_SPARSE: u64 = 49_999;
const SPARSE_SHARE: f64 = 0.25;
/// Where a load lies moves its shares, so up to this many take part. Each runs for this long in a round.
const MOST_LOADS: usize = 3 * REPLICATES;
const VISIT: Duration = Duration::from_millis(15);
/// A chain's runs can fall in step with the samples all the same, so it runs in turns of about this long. Each turn has a
/// period of its own, which is off by up to this share, and starts anywhere within it.
const TURN: Duration = Duration::from_micros(400);
const JITTER: f64 = 0.4;
/// A counting guest's runs are all alike, and its timer ticks coarsely. Samples would pile up on a few instructions, so
/// each run is followed by a pause of up to this many steps.
const MOST_PAUSE_STEPS: u32 = 200;
/// The turns on a quiet core stand for all if they have this many samples, or half of all.
const FEWEST_QUIET_SAMPLES: f64 = 1000.0;

/// Chance moves a share of this many samples by 2.5 points at most.
const USEFUL_SAMPLES: f64 = 1500.0;

/// Sampling goes on until each build has this many samples, or for this long; or for `most_time`, if they are not yet useful.
#[derive(Clone, Copy)]
pub struct Effort {
    samples: f64,
    time: Duration,
    most_time: Duration,
}

impl Effort {
    /// Chance then moves a share by a point at most.
    const USUAL: Effort =
        Effort { samples: 10_000.0, time: Duration::from_millis(2500), most_time: Duration::from_secs(8) };
    const DETAILED: Effort =
        Effort { samples: 40_000.0, time: Duration::from_secs(8), most_time: Duration::from_secs(16) };
    /// A second of a counting guest's takes ten or more.
    const COUNTED: Effort =
        Effort { samples: 10_000.0, time: Duration::from_secs(1), most_time: Duration::from_secs(2) };

    pub fn new(clock: Clock, is_detailed: bool, max_time: Option<Duration>) -> Effort {
        let effort = match (clock, is_detailed) {
            (Clock::Instructions, _) => Effort::COUNTED,
            (_, true) => Effort::DETAILED,
            (_, false) => Effort::USUAL,
        };
        max_time.map_or(effort, |time| Effort { time, most_time: time, ..effort })
    }

    fn is_spent(&self, elapsed: Duration, chains: &[LoadedChain]) -> bool {
        let wanted = if elapsed > self.time { USEFUL_SAMPLES } else { self.samples };
        elapsed > self.most_time || chains.iter().all(|chain| chain.has_samples(wanted))
    }
}

pub enum SharesPass {
    Sampled {
        collector: Box<Collector>,
        /// The samples of each build.
        chains: Vec<LoadedChain>,
        /// The programs of the first that any sample fell in.
        programs: Vec<FunctionIndex>,
        /// Whether the core was in the state that the runs were timed in.
        is_as_timed: bool,
    },
    /// It holds the reason.
    Impossible(String),
}

/// How to tell a quiet core, where the runs were timed on one.
#[derive(Clone, Copy)]
pub struct QuietCore {
    pub probe: CoreProbe,
    pub floor: Level,
}

struct Sampling<'a> {
    runner: &'a mut TestRunner,
    collector: Collector,
    quiet_core: Option<QuietCore>,
    rng: ChaCha8Rng,
}

impl Sampling<'_> {
    /// Runs one load for about [`TURN`], in the way that it was timed.
    fn take_turn(&mut self, driver: &mut Driver, load: &LoadedObject) -> Result<()> {
        let feed = &mut driver.exploration.feed;
        if driver.pace.singles.is_none() {
            let repeats = (TURN.as_nanos() as f64 / driver.pace.running_period).ceil() as u32;
            return unless_signalled(load.entry().test_run(feed.input(), repeats)).map(drop);
        }
        let started = Instant::now();
        loop {
            feed.run(load.entry())?;
            if self.runner.clock == Clock::Instructions {
                for step in 0..self.rng.random_range(0..MOST_PAUSE_STEPS) {
                    std::hint::black_box(step);
                }
            }
            if started.elapsed() >= TURN {
                return Ok(());
            }
        }
    }

    /// Samples one load for long enough to hold a fair share of a capture's packets, and of slow runs. It gives all
    /// samples, and those of the turns that found the core quiet.
    fn visit(&mut self, build: &mut Build, load: usize) -> Result<[Tally; 2]> {
        let load = &build.loads[load];
        if build.driver.pace.singles.is_none() {
            self.runner.hold(load.entry())?;
        }
        // The first turn finds the load cold.
        self.take_turn(&mut build.driver, load)?;
        let [mut all, mut quiet] = [Tally::default(), Tally::default()];
        let mut before = self.quiet_core.map(|core| core.probe.read());
        let started = Instant::now();
        while started.elapsed() < VISIT.max(build.driver.pace.long_batch_time()) {
            build.driver.exploration.venue.monitor.check_cancelled()?;
            self.collector.switch(true)?;
            let start = self.collector.restart(JITTER)?.mul_f64(self.rng.random());
            let restarted = Instant::now();
            while restarted.elapsed() < start {}
            self.take_turn(&mut build.driver, load)?;
            self.collector.switch(false)?;
            let after = self.quiet_core.map(|core| core.probe.read());
            let conditions = std::mem::replace(&mut before, after)
                .zip(after)
                .map(|(before, after)| Conditions::between(before, after));
            let mut turn = Tally::default();
            self.collector.drain(&mut turn);
            if self.quiet_core.zip(conditions).is_none_or(|(core, conditions)| conditions.is_quiet(core.floor)) {
                quiet.absorb(turn.clone());
            }
            all.absorb(turn);
        }
        Ok([all, quiet])
    }
}

impl SharesPass {
    /// The builds take turns. There is none if the pass was interrupted, or they have no timed load.
    pub fn run(
        builds: &mut [&mut Build],
        runner: &mut TestRunner,
        effort: Effort,
        quiet_core: Option<QuietCore>,
    ) -> Result<Option<SharesPass>> {
        let impossible = |reason: String| Ok(Some(SharesPass::Impossible(reason)));
        let monitor = builds[0].driver.exploration.venue.monitor;
        let pace = builds[0].driver.pace;
        let loads = builds[0].loads.len().min(if pace.long_batch_time() > VISIT { REPLICATES } else { MOST_LOADS });
        if loads == 0 {
            return Ok(None);
        }
        let is_sparse = runner.clock == Clock::Hardware && pace.cost < SPARSE_SHARE * pace.running_period;
        let hertz = if is_sparse { HERTZ_IF_SPARSE } else { HERTZ };
        let mut collector = match Collector::on_this_thread(hertz) {
            Ok(collector) => collector,
            Err(error) => {
                return impossible(format!("the kernel refused a perf event ({error}); it needs CAP_PERFMON"));
            }
        };
        let chains = builds.iter().map(|build| LoadedChain::new(&build.loads[..loads], REPLICATES, &mut collector));
        let Some(mut all) = chains.collect::<Result<Option<Vec<_>>>>()? else {
            return impossible(format!("the JIT is off, or {HIDDEN_IMAGE}"));
        };
        let mut quiet = all.clone();
        // A counting guest has a load or two, and they are all alike.
        let visits_per_round = if runner.clock == Clock::Instructions { REPLICATES } else { loads };
        collector.switch(false)?;
        collector.discard();
        let mut sampling = Sampling { runner, collector, quiet_core, rng: ChaCha8Rng::seed_from_u64(0) };
        let started = Instant::now();
        loop {
            for nth in 0..visits_per_round {
                for (place, build) in builds.iter_mut().enumerate() {
                    let tallies = sampling.visit(build, nth % loads);
                    if monitor.is_cancelled() {
                        return Ok(None);
                    }
                    for (chains, tally) in [&mut all, &mut quiet].into_iter().zip(tallies?) {
                        chains[place].add(nth % REPLICATES, &tally);
                    }
                }
            }
            if effort.is_spent(started.elapsed(), &quiet) {
                break;
            }
        }
        if all.iter().any(|chain| chain.samples() == 0.0) {
            return impossible("no sample fell inside the chain".to_owned());
        }
        let stands_for = |(quiet, all): (&LoadedChain, &LoadedChain)| {
            quiet.samples() == all.samples() || quiet.has_samples(FEWEST_QUIET_SAMPLES.min(all.samples() / 2.0))
        };
        let (is_as_timed, programs) = (quiet.iter().zip(&all).all(stands_for), all[0].sampled());
        let chains = if is_as_timed { quiet } else { all };
        Ok(Some(SharesPass::Sampled { collector: Box::new(sampling.collector), chains, programs, is_as_timed }))
    }

    /// The programs of the first build that samples fell in.
    pub fn programs(&self) -> Vec<FunctionIndex> {
        match self {
            SharesPass::Sampled { programs, .. } => programs.clone(),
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
            SharesPass::Sampled { collector, chains, is_as_timed, .. } => {
                if !is_as_timed {
                    let message = "the core was seldom quiet while it was sampled, so the shares are of a busy one and \
                                   may be off by a few points; allow more time with --max-time, or run it again";
                    result.warn(WarningCode::SampledBusy, message);
                }
                (collector, chains)
            }
            SharesPass::Impossible(reason) => {
                result.warn(WarningCode::NoShares, format!("time is not split by sampling: {reason}"));
                return Ok(());
            }
        };
        for ((build, chain), metric) in builds.iter().zip(chains).zip([Metric::PerRun, Metric::VsPerRun]) {
            let exploration = &build.driver.exploration;
            let paths = exploration.paths().into_iter().map(|(_, path, _)| path).collect();
            // The samples stand for what a run takes beyond one of an empty program.
            let idle_cost = build.typical_idle_cost(readings);
            let ran = Ran { setup: &exploration.chain.setup, loads: &build.loads, paths };
            chain.record(
                &ran,
                metric,
                |per_run| per_run.map(|cost| (cost - idle_cost).max(0.0)),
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
