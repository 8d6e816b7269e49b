//! The spread of single runs: a timestamp at the start of each, less what the instrument adds.

mod figures;
mod rig;

use std::time::Duration;

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use self::figures::Instrument;
use self::rig::{BASELINE, ChainRig, ObjectRig, Rig};
use super::Sampling;
use super::engine::{self, Cell, Readings, Schedule, Subject};
use super::grid::looseness;
use super::stopwatch::{TestRunner, unless_signalled};
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::cpu::Pinned;
use crate::kernel::program::TestInput;
use crate::model::{LoadIndex, Percent};
use crate::results::ResultFile;
use crate::target::user_chain::UserChain;
use crate::workload::harness::Timestamps;

pub use self::rig::BuiltIn;

/// The first runs of a round find cold caches.
const WARM_UP: usize = 32;
const ESTIMATOR: &str = "20% trimmed mean over loads of the median over rounds, less an empty baseline";

/// Each row has two cells: with the instrument, and without.
struct Bench<'a> {
    rig: &'a mut dyn Rig,
    stopwatch: TestRunner,
    inputs: Vec<(TestInput, f64)>,
    /// The gaps between timestamps, by row, then load, then round.
    gaps: Vec<Vec<Vec<Vec<u32>>>>,
    /// A recent cost of a run in each row, which sizes the next round.
    recent: Vec<f64>,
    rng: ChaCha8Rng,
}

fn plain(row: usize) -> Cell {
    Cell(2 * row + 1)
}

impl Bench<'_> {
    fn round(&mut self, load: LoadIndex, row: usize) -> Result<Option<f64>> {
        let (program, ring) = self.rig.instrumented(load, row)?;
        self.stopwatch.hold(program)?;
        // A round of a slow chain is cut short at about 10 ms.
        let runs = (1e7 / self.recent[row]).clamp(200.0, (Timestamps::RING - WARM_UP - 1) as f64);
        let mut gaps = Vec::new();
        for (input, weight) in &self.inputs {
            let count = WARM_UP + 1 + (runs * weight).round() as usize;
            ring.reset()?;
            let Some(outcome) = unless_signalled(program.test_run(input, count as u32))? else { return Ok(None) };
            self.rig.check_return(row, outcome.returned)?;
            gaps.extend(&Timestamps::gaps(&ring.lookup(0)?, count)[WARM_UP..]);
        }
        if self.inputs.len() > 1 {
            gaps.shuffle(&mut self.rng);
        }
        self.recent[row] = gaps.iter().map(|gap| f64::from(*gap)).sum::<f64>() / gaps.len() as f64;
        self.gaps[row][load.0].push(gaps);
        Ok(Some(self.recent[row]))
    }

    fn uninstrumented(&mut self, load: LoadIndex, row: usize) -> Result<Option<f64>> {
        let program = self.rig.plain(load, row)?;
        self.stopwatch.hold(program)?;
        let mut cost = 0.0;
        for (input, weight) in &self.inputs {
            // Long enough to hold a fair share of a rare path.
            let repeat = 2 * (2.5e5 * weight / self.recent[row]).clamp(4.0, 500.0) as u32;
            let Some(lap) = unless_signalled(self.stopwatch.batch(program, input, repeat))? else { return Ok(None) };
            self.rig.check_return(row, lap.returned)?;
            cost += weight * lap.cost;
        }
        Ok(Some(cost))
    }
}

impl Subject for Bench<'_> {
    fn visits(&self) -> Vec<Vec<Cell>> {
        (0..2 * self.gaps.len()).map(|cell| vec![Cell(cell)]).collect()
    }

    fn add_load(&mut self) -> Result<()> {
        self.gaps.iter_mut().for_each(|loads| loads.push(Vec::new()));
        self.rig.add_load()
    }

    fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<f64>> {
        if cell == plain(cell.0 / 2) { self.uninstrumented(load, cell.0 / 2) } else { self.round(load, cell.0 / 2) }
    }

    fn looseness(&self, readings: &Readings) -> Percent {
        let of_row = |row: usize| looseness(&readings.replicates(|load| readings.median(load, Cell(2 * row)))).0;
        Percent((1..self.gaps.len()).map(of_row).fold(0.0, f64::max))
    }
}

pub fn of_chains(options: &BuiltIn, sampling: &Sampling) -> Result<ResultFile> {
    run(options.prog_type, sampling, || ChainRig::new(options))
}

pub fn of_object(pipeline: &UserChain, sampling: &Sampling) -> Result<ResultFile> {
    run(pipeline.prog_type(), sampling, || ObjectRig::new(pipeline))
}

fn run<R: Rig>(prog_type: BpfProgType, sampling: &Sampling, rig: impl FnOnce() -> Result<R>) -> Result<ResultFile> {
    let pinned = Pinned::to(sampling.cpu)?;
    let stopwatch = TestRunner::new(prog_type)?;
    let (mut rig, seed, clock) = (rig()?, sampling.seed(), stopwatch.clock);
    let workloads = rig.workloads();
    let (rows, (rounds, burst)) = (workloads.len() + 1, if stopwatch.is_slow_to_switch() { (1, 5) } else { (7, 1) });
    let schedule = Schedule { loads: 16, rounds, burst, goal: sampling.goal(Duration::from_millis(1800)), seed }
        .for_clock(clock, 5);
    let (inputs, rng) = (rig.inputs(), ChaCha8Rng::seed_from_u64(seed));
    let mut bench =
        Bench { rig: &mut rig, stopwatch, inputs, gaps: vec![Vec::new(); rows], recent: vec![1000.0; rows], rng };
    let readings = engine::sample(&mut bench, schedule)?;

    let mut result = readings.result(ESTIMATOR, Some(pinned.cpu));
    bench.rig.record(&mut result);
    if let Some(instrument) = Instrument::of(&bench.gaps[BASELINE], &readings) {
        for (row, (params, form)) in (1..).zip(workloads) {
            let first = result.measurements.len();
            instrument.figures(&bench.gaps[row], &readings, row, &params, clock, &mut result);
            result.measurements[first..].iter_mut().for_each(|figure| figure.form = form);
        }
        bench.stopwatch.warn(&mut result, bench.rig.plain(LoadIndex(0), BASELINE)?)?;
    }
    Ok(result)
}
