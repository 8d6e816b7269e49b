//! Taking the readings of `spread`: rounds of runs with timestamps, and ordinary batches to hold them against.

use std::collections::BTreeMap;

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::workloads::{Instrumented, Row, Workloads};
use crate::kernel::test_run::TestInput;
use crate::measure::driver::test_run::{TestRunner, unless_signalled};
use crate::measure::engine::{Benchmark, Cost, Readings, Summary, relative_half_width};
use crate::model::{LoadIndex, Percent};
use crate::workload::harness::Timestamps;

/// The first runs of a round find cold caches, so their gaps are dropped.
const WARM_UP_RUNS: usize = 32;
/// A round of a slow chain is cut short at about 10 ms.
const LONGEST_ROUND_NS: f64 = 1e7;
/// A round needs this many runs for a 99th percentile, and can have no more than the ring has timestamps.
const FEWEST_RUNS: f64 = 200.0;
const MOST_RUNS: f64 = (Timestamps::RING - WARM_UP_RUNS - 1) as f64;
/// A batch without the instrument lasts about this long, so that it holds a fair share of a rare path.
const PLAIN_BATCH_NS: f64 = 500_000.0;
const FEWEST_PLAIN_RUNS: f64 = 8.0;
const MOST_PLAIN_RUNS: f64 = 1000.0;
/// A row is taken to cost this much until its first round, which is more than most chains do.
const FIRST_GUESS_NS: f64 = 1000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell<W> {
    Instrumented(Row<W>),
    Plain(Row<W>),
}

pub struct Reading {
    /// The mean cost of a run.
    cost: f64,
    /// The gap from each run's timestamp to the next one's. A plain batch has none.
    pub gaps: Vec<u32>,
}

impl Cost for Reading {
    fn cost(&self) -> f64 {
        self.cost
    }
}

pub struct Rounds<W: Workloads> {
    pub workloads: W,
    pub runner: TestRunner,
    ids: Vec<W::Id>,
    inputs: Vec<(TestInput, f64)>,
    /// The cost of a run in each row's latest round, which sizes the next one.
    latest_costs: BTreeMap<Row<W::Id>, f64>,
    rng: ChaCha8Rng,
}

impl<W: Workloads> Rounds<W> {
    pub fn new(workloads: W, runner: TestRunner, seed: u64) -> Rounds<W> {
        Rounds {
            ids: workloads.describe(runner.clock).into_iter().map(|(id, _)| id).collect(),
            inputs: workloads.inputs(),
            workloads,
            runner,
            latest_costs: BTreeMap::new(),
            rng: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    fn expected_cost(&self, row: Row<W::Id>) -> f64 {
        self.latest_costs.get(&row).copied().unwrap_or(FIRST_GUESS_NS)
    }

    fn instrumented_round(&mut self, load: LoadIndex, row: Row<W::Id>) -> Result<Option<Reading>> {
        let Instrumented { program, ring } = self.workloads.instrumented(load, row)?;
        self.runner.hold(program)?;
        let runs = (LONGEST_ROUND_NS / self.expected_cost(row)).clamp(FEWEST_RUNS, MOST_RUNS);
        let mut gaps = Vec::new();
        for (input, weight) in &self.inputs {
            // It takes one more run to end the last gap.
            let repeat = WARM_UP_RUNS + (runs * weight).round() as usize + 1;
            ring.reset()?;
            let Some(output) = unless_signalled(program.test_run(input, repeat as u32))? else { return Ok(None) };
            self.workloads.check_return(row, output.returned)?;
            gaps.extend(&Timestamps::gaps(&ring.lookup(0)?, repeat)[WARM_UP_RUNS..]);
        }
        // Moments are taken over stretches of a round, and each stretch must hold the mix of all inputs.
        if self.inputs.len() > 1 {
            gaps.shuffle(&mut self.rng);
        }
        let cost = gaps.iter().map(|gap| f64::from(*gap)).sum::<f64>() / gaps.len() as f64;
        self.latest_costs.insert(row, cost);
        Ok(Some(Reading { cost, gaps }))
    }

    fn plain_batch(&mut self, load: LoadIndex, row: Row<W::Id>) -> Result<Option<Reading>> {
        let program = self.workloads.plain(load, row)?;
        self.runner.hold(program)?;
        let mut cost = 0.0;
        for (input, weight) in &self.inputs {
            let runs = (PLAIN_BATCH_NS * weight / self.expected_cost(row)).clamp(FEWEST_PLAIN_RUNS, MOST_PLAIN_RUNS);
            // An even number gives alternating paths equal shares.
            let repeat = runs as u32 / 2 * 2;
            let Some(timing) = unless_signalled(self.runner.batch(program, input, repeat))? else { return Ok(None) };
            self.workloads.check_return(row, timing.returned)?;
            cost += weight * timing.cost;
        }
        Ok(Some(Reading { cost, gaps: Vec::new() }))
    }
}

impl<W: Workloads> Benchmark for Rounds<W> {
    type Cell = Cell<W::Id>;
    type Reading = Reading;

    fn visits(&self) -> Vec<Vec<Self::Cell>> {
        let mut rows = vec![Row::Baseline];
        rows.extend(self.ids.iter().copied().map(Row::Workload));
        let mut visits = Vec::new();
        for row in rows {
            visits.push(vec![Cell::Instrumented(row)]);
            visits.push(vec![Cell::Plain(row)]);
        }
        visits
    }

    fn add_load(&mut self) -> Result<()> {
        self.workloads.add_load()
    }

    fn batch(&mut self, load: LoadIndex, cell: Self::Cell) -> Result<Option<Reading>> {
        match cell {
            Cell::Instrumented(row) => self.instrumented_round(load, row),
            Cell::Plain(row) => self.plain_batch(load, row),
        }
    }

    fn widest_half_width(&self, readings: &Readings<Self::Cell, Reading>) -> Percent {
        let mut widest = Percent(0.0);
        for &id in &self.ids {
            let means = readings.costs(Cell::Instrumented(Row::Workload(id)), Summary::Median);
            widest = widest.max(relative_half_width(&means));
        }
        widest
    }
}
