//! Timing one build of a user's chain.

use anyhow::Result;

use super::cell::{BuildCell, Cell, ProfileReadings, Side};
use crate::kernel::program::Program;
use crate::measure::driver::test_run::{TestRunner, unless_signalled};
use crate::measure::engine::Summary;
use crate::measure::object::{Batch, Driver, IDLE_REPEATS, SINGLES, time_idle_singles};
use crate::model::{Clock, LoadIndex, Memory};
use crate::results::ResultFile;
use crate::stats;
use crate::target::budget;
use crate::target::idle::idle_program;
use crate::target::loader::LoadedObject;
use crate::target::logging::Ruler;
use crate::target::path_counts::PathIndex;
use crate::target::rewrite::Rewrite;

/// What each load of a build consists of.
#[derive(Clone, Copy)]
pub enum Part {
    Chain,
    Rewritten(usize),
    Idle,
}

pub struct Build<'a> {
    side: Side,
    pub driver: Driver<'a>,
    pub loads: Vec<LoadedObject>,
    /// Each rewrite that is timed beside them, with its own loads.
    pub rewrites: Vec<(Rewrite, Vec<LoadedObject>)>,
    /// An idle program for each load. Where it lands moves its cost too, so a single one would bias every replicate.
    idle: Vec<Program>,
    ruler: Program,
}

impl<'a> Build<'a> {
    pub fn new(side: Side, driver: Driver<'a>, rewrites: &[Rewrite]) -> Result<Build<'a>> {
        let ruler = Ruler::load(driver.exploration.chain.prog_type())?;
        let rewrites = rewrites.iter().map(|rewrite| (rewrite.clone(), Vec::new())).collect();
        Ok(Build { side, driver, loads: Vec::new(), rewrites, idle: Vec::new(), ruler })
    }

    pub fn visits(&self) -> Vec<Vec<Cell>> {
        let mut cells = vec![BuildCell::Chain, BuildCell::Traced, BuildCell::IdleRepeated, BuildCell::IdleSingles];
        if self.driver.pace.long_batch.is_some() {
            cells.push(BuildCell::IdleLogging);
        }
        cells.extend((0..self.rewrites.len()).map(BuildCell::Rewritten));
        cells.into_iter().map(|cell| vec![Cell::Build(self.side, cell)]).collect()
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> + use<> {
        [Part::Chain, Part::Idle].into_iter().chain((0..self.rewrites.len()).map(Part::Rewritten))
    }

    /// It gives the memory that the part took.
    pub fn load(&mut self, part: Part) -> Result<Memory> {
        let exploration = &self.driver.exploration;
        match part {
            Part::Chain => {
                let (load, memory) = exploration.load()?;
                self.loads.push(load);
                Ok(memory)
            }
            Part::Rewritten(nth) => {
                let ((rewrite, loads), setup) = (&mut self.rewrites[nth], &exploration.chain.setup);
                let load = rewrite.load(setup, &exploration.unchanged.shared_maps)?;
                let memory = budget::memory_of_programs(setup, &load);
                loads.push(load);
                Ok(memory)
            }
            Part::Idle => {
                self.idle.push(idle_program(exploration.chain.prog_type())?);
                Ok(Memory(0))
            }
        }
    }

    pub fn batch(&mut self, runner: &mut TestRunner, load: LoadIndex, cell: BuildCell) -> Result<Option<Batch>> {
        let is_counted = runner.clock == Clock::Instructions;
        let idle = if cell == BuildCell::IdleLogging { &self.ruler } else { &self.idle[load.0] };
        let input = self.driver.exploration.feed.input();
        let cost = match cell {
            BuildCell::Chain => return self.driver.time(runner, self.loads[load.0].entry()),
            BuildCell::Rewritten(nth) => {
                return self.driver.time_rewritten(runner, self.rewrites[nth].1[load.0].entry());
            }
            BuildCell::Traced => return self.driver.trace().map(Some),
            // A whole system call is taken off here, and with it must go the noise that falls in it.
            BuildCell::IdleSingles if !runner.has_loop && !is_counted => {
                return self.driver.time_like_chain(idle).map(Some);
            }
            // A timer tick may land in a count.
            BuildCell::IdleSingles | BuildCell::IdleLogging => time_idle_singles(idle, input, SINGLES)
                .map(|durations| if is_counted { stats::median(&durations) } else { stats::mean(&durations) }),
            BuildCell::IdleRepeated if !runner.has_loop => Ok(0.0),
            BuildCell::IdleRepeated if is_counted => {
                let counts = (0..SINGLES).map(|_| Ok(runner.count(idle, input)?.cost));
                counts.collect::<std::io::Result<Vec<f64>>>().map(|counts| stats::median(&counts))
            }
            // Nothing else is repeated here, so the runner's own idle program stays held, and no visit must wait.
            BuildCell::IdleRepeated if self.driver.pace.singles.is_some() => {
                runner.hold_idle()?;
                runner.batch(&runner.idle, input, IDLE_REPEATS).map(|timing| timing.cost)
            }
            BuildCell::IdleRepeated => {
                runner.hold(idle)?;
                runner.batch(idle, input, IDLE_REPEATS).map(|timing| timing.cost)
            }
        };
        Ok(unless_signalled(cost)?.map(Batch::of))
    }

    fn cost_of(&self, readings: &ProfileReadings, load: LoadIndex, cell: BuildCell, summary: Summary) -> Option<f64> {
        readings.cost(load, Cell::Build(self.side, cell), summary)
    }

    /// What a run of a program that does nothing costs.
    pub fn idle_cost(&self, readings: &ProfileReadings, load: LoadIndex) -> Option<f64> {
        self.cost_of(readings, load, BuildCell::IdleRepeated, Summary::Typical)
    }

    pub fn typical_idle_cost(&self, readings: &ProfileReadings) -> f64 {
        let costs = readings.replicates(|load| self.idle_cost(readings, load));
        if costs.is_empty() { 0.0 } else { stats::median(&costs) }
    }

    /// What a single reads beyond a repeat.
    pub fn single_overhead(&self, readings: &ProfileReadings, load: LoadIndex, summary: Summary) -> Option<f64> {
        // An idle program has no slow runs of its own.
        let has_loop = self.driver.exploration.chain.prog_type().takes_packets();
        let summary = if summary == Summary::Mean && has_loop { Summary::Typical } else { summary };
        let cost = |cell| self.cost_of(readings, load, cell, summary);
        Some(cost(BuildCell::IdleSingles)? - cost(BuildCell::IdleRepeated)?)
    }

    /// What one load read for a run.
    pub fn raw_cost(&self, readings: &ProfileReadings, load: LoadIndex) -> Option<f64> {
        self.cost_of(readings, load, BuildCell::Chain, self.driver.pace.summary())
    }

    /// What a rewrite took off a run, in each load.
    pub fn savings(&self, readings: &ProfileReadings, nth: usize) -> Vec<f64> {
        let [unchanged, rewritten] =
            [BuildCell::Chain, BuildCell::Rewritten(nth)].map(|cell| Cell::Build(self.side, cell));
        readings.differences(unchanged, rewritten, self.driver.pace.summary())
    }

    /// What a run cost in one load, less what fresh packets add.
    pub fn cost(&self, readings: &ProfileReadings, load: LoadIndex, summary: Summary) -> Option<f64> {
        let overhead =
            if self.driver.pace.singles.is_some() { self.single_overhead(readings, load, summary)? } else { 0.0 };
        Some(self.cost_of(readings, load, BuildCell::Chain, summary)? - overhead)
    }

    /// The figure of each load.
    pub fn costs(&self, readings: &ProfileReadings) -> Vec<f64> {
        readings.replicates(|load| self.cost(readings, load, self.driver.pace.summary()))
    }

    /// The cost of the runs that took one path. Where a packet takes several, only the logging copy knows which did.
    fn path_cost(&self, readings: &ProfileReadings, path: PathIndex) -> Option<f64> {
        let is_traced = self.driver.exploration.tracer.path_varies;
        let cell = Cell::Build(self.side, if is_traced { BuildCell::Traced } else { BuildCell::Chain });
        let cell_of = |cell| Cell::Build(self.side, cell);
        let logging =
            readings.differences(cell_of(BuildCell::IdleLogging), cell_of(BuildCell::IdleSingles), Summary::Typical);
        let per_event = if logging.is_empty() { 0.0 } else { stats::median(&logging).max(0.0) / Ruler::EVENTS as f64 };
        let costs = readings.replicates(|load| {
            let sums = readings.batches(load, cell).filter_map(|batch| batch.paths.get(&path));
            let (runs, total) = sums.fold((0, 0.0), |(runs, total), sum| {
                (runs + sum.runs, total + sum.cost - per_event * sum.events as f64)
            });
            let mean = (runs > 0).then(|| total / runs as f64)?;
            Some(mean * readings.to_run_clock(load, cell)? - self.single_overhead(readings, load, Summary::Typical)?)
        });
        (!costs.is_empty()).then(|| stats::trimmed_mean(&costs).value)
    }

    /// Adds the paths with their costs, the proof, and the warnings.
    pub fn record(&self, readings: &ProfileReadings, runner: &TestRunner, result: &mut ResultFile) -> Result<()> {
        let Driver { exploration, pace, .. } = &self.driver;
        exploration.record(result);
        match &mut result.paths[..] {
            [only] => only.per_run = Some(stats::trimmed_mean(&self.costs(readings)).value),
            taken => {
                for (taken, (path, _, _)) in taken.iter_mut().zip(exploration.paths()) {
                    taken.per_run = self.path_cost(readings, path);
                }
            }
        }
        pace.record(result);
        pace.warn_of_slow_runs(result);
        self.loads.iter().try_for_each(|load| runner.warn(result, load.entry()))
    }
}
