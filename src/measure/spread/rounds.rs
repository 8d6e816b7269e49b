//! Taking the readings of built-in chains: rounds of runs with timestamps, and ordinary batches to hold them against.

use std::collections::BTreeMap;

use anyhow::Result;

use super::built_in::{BuiltInWorkloads, Instrumented};
use super::reading::{Cell, Reading, Row};
use crate::kernel::test_run::TestInput;
use crate::measure::driver::test_run::{TestRunner, unless_signalled};
use crate::measure::engine::{Benchmark, Readings, Summary, relative_half_width};
use crate::model::{LoadIndex, Percent};
use crate::target::built_in::ChainId;
use crate::target::idle::default_input;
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

pub struct Rounds<'a> {
    pub workloads: BuiltInWorkloads<'a>,
    pub runner: TestRunner,
    ids: Vec<ChainId>,
    input: TestInput,
    /// The cost of a run in each row's latest round, which sizes the next one.
    latest_costs: BTreeMap<Row<ChainId>, f64>,
}

impl<'a> Rounds<'a> {
    pub fn new(workloads: BuiltInWorkloads<'a>, runner: TestRunner) -> Rounds<'a> {
        let ids = workloads.describe(runner.clock).into_iter().map(|(id, _)| id).collect();
        Rounds { ids, input: default_input(), workloads, runner, latest_costs: BTreeMap::new() }
    }

    fn expected_cost(&self, row: Row<ChainId>) -> f64 {
        self.latest_costs.get(&row).copied().unwrap_or(FIRST_GUESS_NS)
    }

    fn instrumented_round(&mut self, load: LoadIndex, row: Row<ChainId>) -> Result<Option<Reading>> {
        let Instrumented { program, ring } = self.workloads.instrumented(load, row)?;
        self.runner.hold(program)?;
        let runs = (LONGEST_ROUND_NS / self.expected_cost(row)).clamp(FEWEST_RUNS, MOST_RUNS);
        // It takes one more run to end the last gap.
        let repeat = WARM_UP_RUNS + runs.round() as usize + 1;
        ring.reset()?;
        let Some(output) = unless_signalled(program.test_run(&self.input, repeat as u32))? else { return Ok(None) };
        self.workloads.check_return(row, output.returned)?;
        let gaps = Timestamps::gaps(&ring.lookup(0)?, repeat).split_off(WARM_UP_RUNS);
        let cost = gaps.iter().map(|gap| f64::from(*gap)).sum::<f64>() / gaps.len() as f64;
        self.latest_costs.insert(row, cost);
        Ok(Some(Reading { gaps, ..Reading::plain(cost) }))
    }

    fn plain_batch(&mut self, load: LoadIndex, row: Row<ChainId>) -> Result<Option<Reading>> {
        let program = self.workloads.plain(load, row)?;
        self.runner.hold(program)?;
        let runs = (PLAIN_BATCH_NS / self.expected_cost(row)).clamp(FEWEST_PLAIN_RUNS, MOST_PLAIN_RUNS);
        // An even number gives alternating paths equal shares.
        let timing = self.runner.batch(program, &self.input, runs as u32 / 2 * 2);
        let Some(timing) = unless_signalled(timing)? else { return Ok(None) };
        self.workloads.check_return(row, timing.returned)?;
        Ok(Some(Reading::plain(timing.cost)))
    }
}

impl Benchmark for Rounds<'_> {
    type Cell = Cell<ChainId>;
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

    fn add_load(&mut self, _load: LoadIndex) -> Result<()> {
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
