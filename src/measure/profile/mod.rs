//! Users' own chains, program by program: an object under test run, or a chain that is running.

mod build;
mod cell;
mod hop_cost;
pub mod live;
mod shares;
mod tally;
mod versus;

use std::time::Duration;

use anyhow::{Result, ensure};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use self::build::{Build, PacketUse, Part};
use self::cell::{Cell, ProfileReadings, Side};
use self::hop_cost::HopModels;
use self::shares::SharesPass;
use super::driver::test_run::{self, TestRunner};
use super::engine::{self, Benchmark, Core, LOADS_PER_WAVE, ONE_EXACT_BATCH, Schedule, Summary, relative_half_width};
use super::sampling::Sampling;
use crate::kernel::cpu::Pinned;
use crate::model::{BenchmarkName, Clock, LoadIndex, Metric, Percent};
use crate::results::{Measurement, MeasurementBuilder, ResultFile};
use crate::stats;
use crate::target::exploration::Exploration;
use crate::target::user_chain::UserChain;
use crate::util::monitor::Monitor;

/// With the pass that takes the shares, a default run then stays within a few seconds.
const DEFAULT_TIME: Duration = Duration::from_millis(3200);
/// A load of a build gets about this many batches, whatever the number of its packets. The limits on rounds give
/// each packet a few chances at a quiet moment, and leave time for more loads.
const BATCHES_PER_LOAD: usize = 400;
const FEWEST_ROUNDS: usize = 5;
const MOST_ROUNDS: usize = 60;
/// Under XDP, each visit waits for the dispatcher. So there are two, with many batches in each.
const ROUNDS_IF_SLOW_TO_SWITCH: usize = 2;
const BATCHES_IF_SLOW_TO_SWITCH: usize = 10;
/// A difference is small beside either build, so two builds are each held to this many times the precision.
const PRECISION_FOR_A_DIFFERENCE: f64 = 4.0;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// A build to interleave with the first, for their difference.
    pub other_build: Option<&'a UserChain>,
    /// Whether to give each program's share too, and what the hops cost.
    pub breakdown: bool,
}

struct Profile<'a> {
    runner: TestRunner,
    this: Build<'a>,
    other: Option<Build<'a>>,
    hop_models: HopModels,
    rng: ChaCha8Rng,
}

impl Benchmark for Profile<'_> {
    type Cell = Cell;
    type Reading = f64;

    fn visits(&self) -> Vec<Vec<Cell>> {
        let mut visits = self.this.visits();
        if let Some(other) = &self.other {
            visits.extend(other.visits());
        }
        visits.extend(self.hop_models.visits());
        visits
    }

    fn add_load(&mut self) -> Result<()> {
        let mut builds: Vec<&mut Build> = [&mut self.this].into_iter().chain(&mut self.other).collect();
        let mut order: Vec<(usize, Part)> =
            (0..builds.len()).flat_map(|build| [(build, Part::Chain), (build, Part::Idle)]).collect();
        // In a fixed order, all loads of one part would lie a fixed stride apart. They could then all meet one
        // another in the branch predictor, and read alike but wrong.
        order.shuffle(&mut self.rng);
        for (build, part) in order {
            builds[build].load(part)?;
        }
        self.hop_models.add_load()
    }

    fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<f64>> {
        match cell {
            Cell::Build(Side::This, cell) => self.this.batch(&mut self.runner, load, cell),
            Cell::Build(Side::Other, cell) => {
                let other = self.other.as_mut().expect("only a build that is there has cells");
                other.batch(&mut self.runner, load, cell)
            }
            Cell::HopModel { model, chain } => self.hop_models.batch(load, model, chain),
        }
    }

    fn widest_half_width(&self, readings: &ProfileReadings) -> Percent {
        let of_build = |build: &Build| relative_half_width(&build.costs(readings, None, Summary::Typical));
        match &self.other {
            None => of_build(&self.this),
            Some(other) => Percent(PRECISION_FOR_A_DIFFERENCE * of_build(&self.this).max(of_build(other)).0),
        }
    }
}

impl<'a> Profile<'a> {
    fn new(chain: &'a UserChain, options: Options<'a>, seed: u64, monitor: &dyn Monitor) -> Result<Profile<'a>> {
        let runner = TestRunner::new(chain.prog_type())?;
        let this = Exploration::of(chain, monitor)?;
        let other = options.other_build.map(|other| Exploration::of(other, monitor)).transpose()?;
        // Both builds are timed one way, or the difference would include that of the methods.
        let spoils_packet = |build: &Exploration| build.changes_packet || build.repeats_change_path;
        let needs_fresh_packets = spoils_packet(&this) || other.as_ref().is_some_and(spoils_packet);
        let packet_use = if needs_fresh_packets { PacketUse::Fresh } else { PacketUse::Repeated };
        let hop_models = if options.breakdown { HopModels::of(&this)? } else { HopModels::default() };
        Ok(Profile {
            runner,
            this: Build::new(Side::This, this, packet_use),
            other: other.map(|other| Build::new(Side::Other, other, packet_use)),
            hop_models,
            rng: ChaCha8Rng::seed_from_u64(seed),
        })
    }

    fn schedule(&self, sampling: &Sampling, seed: u64) -> Schedule {
        let cell_count: usize = self.this.visits().iter().map(Vec::len).sum();
        let mut schedule = Schedule {
            loads_per_wave: LOADS_PER_WAVE,
            rounds: (BATCHES_PER_LOAD / cell_count).clamp(FEWEST_ROUNDS, MOST_ROUNDS),
            batches_per_visit: 1,
            goal: sampling.goal(DEFAULT_TIME),
            wait: sampling.wait(),
            seed,
        };
        if self.runner.is_slow_to_switch() && self.this.packet_use == PacketUse::Repeated {
            schedule.rounds = ROUNDS_IF_SLOW_TO_SWITCH;
            schedule.batches_per_visit = BATCHES_IF_SLOW_TO_SWITCH;
        }
        schedule.for_clock(self.runner.clock, ONE_EXACT_BATCH)
    }
}

pub fn run(chain: &UserChain, options: Options, sampling: &Sampling, monitor: &dyn Monitor) -> Result<ResultFile> {
    ensure!(
        options.other_build.is_none_or(|other| other.prog_type() == chain.prog_type()),
        "the two builds are of different program types; choose with --vs-entry or --prog-type"
    );
    let pinned = Pinned::to(sampling.cpu)?;
    let seed = sampling.seed();
    let mut profile = Profile::new(chain, options, seed, monitor)?;
    let schedule = profile.schedule(sampling, seed);
    let (readings, log) = engine::sample(&mut profile, schedule, Core::of(pinned.cpu)?, monitor)?;

    let Profile { mut runner, this, other, hop_models, .. } = profile;
    let mut result = log.start_result(&test_run::estimator(&log), Some(pinned.cpu));
    let builder = MeasurementBuilder::new(BenchmarkName::Profile, chain.params(), runner.clock);
    let costs = this.costs(&readings, None, Summary::Typical);
    // A run that was interrupted early has no complete load.
    let Some(per_run) = builder.of_samples(Metric::PerRun, &costs) else { return Ok(result) };
    let shares = SharesPass { build: &this, readings: &readings, per_run: per_run.value };
    let mean = stats::mean(&this.costs(&readings, None, Summary::MeanWithNoise));
    result.measurements.push(per_run.with_mean(mean).with_busy(&this.costs(&readings, None, Summary::WhileBusy)));
    result.measurements.push(builder.of_value(Metric::HopsPerRun, this.exploration.hops_per_run()));
    if let Some(in_hops) = builder.of_samples(Metric::TailCallTime, &hop_models.per_run(&readings)) {
        result.measurements.push(Measurement { estimated: true, ..in_hops });
    }
    this.record(&readings, &runner, &mut result)?;
    if let Some(other) = &other {
        versus::record(&this, other, &readings, &builder, &mut result);
    }
    // Where the clock counts instructions, a timer's samples would fall in step with a run whose length never varies.
    if options.breakdown && runner.clock == Clock::Hardware && !result.partial {
        shares.run(&mut runner, &builder, &mut result)?;
    }
    Ok(result.add_cycles())
}
