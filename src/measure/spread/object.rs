//! A user's chain as the one workload of `spread`. Every run is a single, and the instrument is the kernel's own timing
//! of it, so the programs run as they are.

use anyhow::Result;

use super::reading::{Cell, Reading, Row};
use crate::kernel::program::Program;
use crate::measure::driver::test_run::{TestRunner, unless_signalled};
use crate::measure::engine::{Benchmark, Conditions, Readings, relative_half_width};
use crate::measure::object::{Driver, IDLE_REPEATS, SINGLE_NS, time_idle_singles};
use crate::model::{Clock, LoadIndex, Percent};
use crate::stats;
use crate::target::idle::idle_program;
use crate::target::loader::LoadedObject;

/// A round takes about this long, within these limits on its runs. It needs the fewest for a 99th percentile.
const ROUND_NS: f64 = 4e6;
const FEWEST_RUNS: usize = 200;
const MOST_RUNS: usize = 2000;
/// The rounds of the baseline only have to show the instrument.
const BASELINE_RUNS: usize = 1000;

pub struct ObjectRounds<'a> {
    pub driver: Driver<'a>,
    pub runner: TestRunner,
    pub loads: Vec<(LoadedObject, Program)>,
}

impl ObjectRounds<'_> {
    /// About how many ns a round of this many runs takes.
    pub fn round_ns(&self, runs: usize) -> f64 {
        let pace = &self.driver.pace;
        runs as f64 * if pace.singles.is_some() { pace.period } else { pace.cost + SINGLE_NS }
    }

    pub fn round_runs(&mut self) -> usize {
        let usual = ((ROUND_NS / self.round_ns(1)) as usize).clamp(FEWEST_RUNS, MOST_RUNS);
        let pace = self.driver.pace;
        let for_slow_runs = if pace.singles.is_some() || pace.excess > 0.0 { self.driver.batch_runs() } else { 0 };
        self.driver.exploration.feed.whole_passes(usual.max(pace.fair_runs)).max(for_slow_runs)
    }
}

impl Benchmark for ObjectRounds<'_> {
    type Cell = Cell<()>;
    type Reading = Reading;

    fn visits(&self) -> Vec<Vec<Cell<()>>> {
        let mut cells =
            vec![Cell::Instrumented(Row::Baseline), Cell::Plain(Row::Baseline), Cell::Instrumented(Row::Workload(()))];
        // Repeats show whether singles read otherwise, where the chain allows them.
        if self.driver.pace.singles.is_none() {
            cells.push(Cell::Plain(Row::Workload(())));
        }
        cells.into_iter().map(|cell| vec![cell]).collect()
    }

    fn has_room(&self, load: LoadIndex) -> bool {
        let exploration = &self.driver.exploration;
        load.0 < self.loads.len() || exploration.venue.budget.has_room(exploration.descriptors_to_load())
    }

    fn add_load(&mut self, load: LoadIndex) -> Result<()> {
        // The loads of an earlier measurement are used again.
        if load.0 < self.loads.len() {
            return Ok(());
        }
        let exploration = &self.driver.exploration;
        exploration.venue.budget.charge(|| {
            let (chain, memory) = exploration.load()?;
            self.loads.push((chain, idle_program(exploration.chain.prog_type())?));
            Ok(memory)
        })
    }

    fn batch(&mut self, load: LoadIndex, cell: Cell<()>) -> Result<Option<Reading>> {
        let runs = self.round_runs();
        let (chain, idle) = &self.loads[load.0];
        let input = self.driver.exploration.feed.input();
        Ok(match cell {
            Cell::Instrumented(Row::Workload(())) => {
                self.driver.trace()?;
                let (batch, durations) = self.driver.time_singles(chain.entry(), runs)?;
                Some(Reading { conditions: batch.conditions, ..Reading::of_singles(&durations) })
            }
            Cell::Plain(Row::Workload(())) => {
                let batch = self.driver.time_repeats(&mut self.runner, chain.entry())?;
                batch.map(|batch| Reading { conditions: batch.conditions, ..Reading::plain(batch.cost) })
            }
            Cell::Instrumented(Row::Baseline) => unless_signalled(time_idle_singles(idle, input, BASELINE_RUNS))?
                .map(|singles| Reading::of_singles(&singles)),
            Cell::Plain(Row::Baseline) if !self.runner.has_loop => Some(Reading::plain(0.0)),
            Cell::Plain(Row::Baseline) if self.runner.clock == Clock::Instructions => {
                unless_signalled(self.runner.count(idle, input))?.map(|count| Reading::plain(count.cost))
            }
            Cell::Plain(Row::Baseline) => {
                self.runner.hold_idle()?;
                let timing = self.runner.batch(&self.runner.idle, input, IDLE_REPEATS);
                unless_signalled(timing)?.map(|timing| Reading::plain(timing.cost))
            }
        })
    }

    fn conditions(reading: &Reading) -> Option<Conditions> {
        reading.conditions
    }

    fn widest_half_width(&self, readings: &Readings<Cell<()>, Reading>) -> Percent {
        relative_half_width(&readings.costs(Cell::Instrumented(Row::Workload(())), self.driver.pace.summary()))
    }
}

impl Reading {
    fn of_singles(durations: &[f64]) -> Reading {
        Reading {
            gaps: durations.iter().map(|duration| *duration as u32).collect(),
            ..Reading::plain(stats::mean(durations))
        }
    }
}
