//! All that `profile` times, as the engine sees it: one build, its rivals, and the models of their hops.

use std::time::Duration;

use anyhow::{Error, Result};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::build::{Build, Part};
use super::cell::{BuildCell, Cell, ProfileReadings, Side};
use super::hop_cost::HopModels;
use crate::kernel::core_probe::CoreProbe;
use crate::measure::driver::test_run::TestRunner;
use crate::measure::engine::{Benchmark, Conditions, LOADS_PER_WAVE, ONE_EXACT_BATCH, Schedule, relative_half_width};
use crate::measure::object::{Batch, Doubt, Driver, Pace};
use crate::measure::sampling::Sampling;
use crate::model::{LoadIndex, Memory, Percent};
use crate::object::FunctionIndex;
use crate::stats;
use crate::target::exploration::Exploration;
use crate::target::rewrite::Rivals;

/// This many short batches give each cell of a load a fair chance at a quiet moment, and leave time for more loads.
const ROUNDS: usize = 36;
/// Under XDP, each visit waits for the dispatcher. So there are two, with many batches in each.
const ROUNDS_IF_SLOW_TO_SWITCH: usize = 2;
const BATCHES_IF_SLOW_TO_SWITCH: usize = 10;
/// With long batches, the default time is enough for this many of each build.
const LONG_BATCHES_BY_DEFAULT: u32 = 80;
/// A difference is small beside either build, so two builds are each held to this many times the precision.
const PRECISION_FOR_A_DIFFERENCE: f64 = 4.0;
/// A saving is held to this many times the precision, as a share of the run.
const PRECISION_FOR_A_SAVING: f64 = 2.0;

pub struct Profile<'a> {
    pub runner: TestRunner,
    pub this: Build<'a>,
    pub other: Option<Build<'a>>,
    pub hop_models: HopModels,
    /// The build whose chain ran last.
    latest_side: Side,
    rng: ChaCha8Rng,
}

pub fn in_other_build(error: Error) -> Error {
    error.context("in the other build")
}

impl<'a> Profile<'a> {
    pub fn new(
        this: Exploration<'a>,
        rivals: Rivals<Exploration<'a>>,
        probe: Option<CoreProbe>,
        seed: u64,
    ) -> Result<Self> {
        let (other, rewrites) = match rivals {
            Rivals::OtherBuild(other) => (Some(other), &[][..]),
            Rivals::Rewrites(rewrites) => (None, rewrites),
        };
        let build = |side, exploration, rewrites| {
            Build::new(side, Driver::new(exploration, probe, seed.wrapping_add(side as u64)), rewrites)
        };
        Ok(Profile {
            runner: TestRunner::new(this.chain.prog_type())?,
            this: build(Side::This, this, rewrites)?,
            other: other.map(|other| build(Side::Other, other, &[])).transpose()?,
            hop_models: HopModels::none()?,
            latest_side: Side::This,
            rng: ChaCha8Rng::seed_from_u64(seed),
        })
    }

    pub fn builds(&self) -> impl Iterator<Item = &Build<'a>> {
        std::iter::once(&self.this).chain(&self.other)
    }

    /// Gets ready for a measurement. `breakdown` says whether the hops are to be modelled.
    pub fn survey(&mut self, breakdown: bool) -> Result<()> {
        let this = &mut self.this.driver;
        let survey_this = |this: &mut Driver, runner: &mut TestRunner, has_other: bool| {
            this.survey(runner).map_err(|error| if has_other { error.context("in the first build") } else { error })
        };
        survey_this(this, &mut self.runner, self.other.is_some())?;
        if let Some(Build { driver: other, .. }) = &mut self.other {
            other.follows_other_build = this.pace.singles.is_some();
            other.survey(&mut self.runner).map_err(in_other_build)?;
            if this.pace.singles.is_none() && other.pace.singles.is_some() {
                this.follows_other_build = true;
                survey_this(this, &mut self.runner, true)?;
            }
        }
        if breakdown {
            self.hop_models.model(&this.exploration)?;
        }
        Ok(())
    }

    pub fn schedule(&self, sampling: &Sampling, default_time: Duration, seed: u64) -> Schedule {
        // Each batch of a chain comes with one of its logging copy.
        let long_batches = |build: &Build| (2 + build.rewrites.len() as u32) * build.driver.pace.long_batch_time();
        let long_round: Duration = self.builds().map(long_batches).sum();
        let default_time = default_time.max((LONG_BATCHES_BY_DEFAULT / 2 * long_round).min(Pace::LONGEST_DEFAULT_TIME));
        let mut schedule = Schedule {
            loads_per_wave: LOADS_PER_WAVE,
            rounds: ROUNDS,
            batches_per_visit: 1,
            goal: sampling.goal(default_time),
            wait: sampling.wait(),
            seed,
        };
        if !long_round.is_zero() {
            schedule = Pace::fit_long_batches(schedule, long_round, sampling.max_time.unwrap_or(default_time));
        } else if self.runner.is_slow_to_switch() && self.this.driver.pace.singles.is_none() {
            schedule.rounds = ROUNDS_IF_SLOW_TO_SWITCH;
            schedule.batches_per_visit = BATCHES_IF_SLOW_TO_SWITCH;
        }
        schedule.for_clock(self.runner.clock, ONE_EXACT_BATCH)
    }

    /// `sampled` are the programs of the first build that samples fell in.
    pub fn doubt(&mut self, sampled: &[FunctionIndex]) -> Result<Option<Doubt>> {
        let of_this = self.this.driver.doubt(sampled)?;
        let of_other = self.other.as_mut().map(|other| other.driver.doubt(&[]).map_err(in_other_build));
        Ok(of_this.or(of_other.transpose()?.flatten()))
    }

    fn load_builds(&mut self) -> Result<Memory> {
        let mut builds: Vec<&mut Build> = [&mut self.this].into_iter().chain(&mut self.other).collect();
        let mut order: Vec<(usize, Part)> =
            builds.iter().enumerate().flat_map(|(at, build)| build.parts().map(move |part| (at, part))).collect();
        // In a fixed order, all loads of one part would lie a fixed stride apart. They could then all meet one
        // another in the branch predictor, and read alike but wrong.
        order.shuffle(&mut self.rng);
        order.into_iter().map(|(build, part)| builds[build].load(part)).sum()
    }
}

impl Benchmark for Profile<'_> {
    type Cell = Cell;
    type Reading = Batch;

    fn visits(&self) -> Vec<Vec<Cell>> {
        self.builds().flat_map(Build::visits).chain(self.hop_models.visits()).collect()
    }

    fn has_room(&self, load: LoadIndex) -> bool {
        let passing = self.builds().map(|build| build.driver.exploration.descriptors_to_load()).max().unwrap_or(0);
        let budget = self.this.driver.exploration.venue.budget;
        load.0 < self.this.loads.len() || budget.has_room(passing + self.hop_models.descriptors_to_load())
    }

    fn add_load(&mut self, load: LoadIndex) -> Result<()> {
        // The loads of an earlier measurement are used again.
        if load.0 < self.this.loads.len() {
            return self.hop_models.add_load();
        }
        let budget = self.this.driver.exploration.venue.budget;
        budget.charge(|| {
            let memory = self.load_builds()?;
            self.hop_models.add_load()?;
            Ok(memory)
        })
    }

    fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<Batch>> {
        let (side, cell) = match cell {
            Cell::HopModel(model) => return Ok(self.hop_models.batch(load, model)?.map(Batch::of)),
            Cell::Build(side, cell) => (side, cell),
        };
        let build = match side {
            Side::This => &mut self.this,
            Side::Other => self.other.as_mut().expect("only a build that is there has cells"),
        };
        if matches!(cell, BuildCell::Chain | BuildCell::Traced) {
            build.driver.is_cold = std::mem::replace(&mut self.latest_side, side) != side;
        }
        build.batch(&mut self.runner, load, cell)
    }

    fn conditions(batch: &Batch) -> Option<Conditions> {
        batch.conditions
    }

    fn widest_half_width(&self, readings: &ProfileReadings) -> Percent {
        let widest = self.builds().map(|build| relative_half_width(&build.costs(readings)).0).fold(0.0, f64::max);
        let of_runs = Percent(widest * if self.other.is_some() { PRECISION_FOR_A_DIFFERENCE } else { 1.0 });
        if !of_runs.0.is_finite() {
            return of_runs;
        }
        let per_run = stats::trimmed_mean(&self.this.costs(readings)).value;
        let of_saving = |nth| {
            let savings = self.this.savings(readings, nth);
            let half_width = (!savings.is_empty()).then(|| stats::trimmed_mean(&savings).half_width()).flatten();
            Percent::of(PRECISION_FOR_A_SAVING * half_width.unwrap_or(f64::INFINITY), per_run.abs())
        };
        (0..self.this.rewrites.len()).map(of_saving).fold(of_runs, Percent::max)
    }
}
