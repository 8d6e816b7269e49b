//! Timing one build of a user's chain.

use std::io;

use anyhow::Result;

use crate::bpf::verdict::verdict_name;
use crate::kernel::libbpf::LoadedObject;
use crate::kernel::program::{Program, TestInput};
use crate::measure::engine::{Cell, Readings};
use crate::measure::grid::Summary;
use crate::measure::stopwatch::{Lap, TestRunner, idle_program, unless_signalled};
use crate::model::{Clock, LoadIndex, WarningCode};
use crate::results::ResultFile;
use crate::stats;
use crate::target::paths::Exploration;
use crate::target::user_chain::UserChain;

/// Single runs in a batch, where each needs a fresh packet.
const SINGLES: usize = 48;

/// Its cells are: each case; an idle program under repeats; and that program on fresh packets.
pub struct Build<'a> {
    pub pipeline: &'a UserChain,
    pub found: Exploration,
    pub loads: Vec<LoadedObject>,
    /// Whether every run gets a fresh packet.
    pub fresh: bool,
    first_cell: usize,
    repeats: Vec<u32>,
    /// An idle program for each load. Where it lands moves its cost too, so a single one would bias every replicate.
    idle: Vec<Program>,
}

/// The kernel's own figure for runs that each get a new copy of the packet. It includes a reading of the clock.
fn singles(program: &Program, input: &TestInput) -> io::Result<Lap> {
    let runs = (0..4 + SINGLES).map(|_| program.test_run(input, 1)).collect::<io::Result<Vec<_>>>()?;
    let durations: Vec<f64> = runs[4..].iter().map(|run| f64::from(run.duration)).collect();
    Ok(Lap { cost: stats::mean(&durations), returned: runs[runs.len() - 1].returned })
}

/// The mean of exact counts. A tick of the guest's timer lands in few of them, and adds thousands.
fn counted(stopwatch: &TestRunner, program: &Program, input: &TestInput, runs: usize) -> io::Result<Lap> {
    let laps = (0..=runs).map(|_| stopwatch.count(program, input)).collect::<io::Result<Vec<Lap>>>()?;
    let mut costs = stats::sorted(&laps[1..].iter().map(|lap| lap.cost).collect::<Vec<f64>>());
    costs.pop();
    Ok(Lap { cost: if runs <= 3 { costs[0] } else { stats::mean(&costs) }, returned: laps[runs].returned })
}

impl<'a> Build<'a> {
    pub fn new(pipeline: &'a UserChain, found: Exploration, fresh: bool, first_cell: usize) -> Build<'a> {
        let repeats = vec![0; found.cases.len() + 2];
        Build { pipeline, found, loads: Vec::new(), fresh, first_cell, repeats, idle: Vec::new() }
    }

    /// The first cell that is not this build's.
    pub fn end(&self) -> usize {
        self.first_cell + self.repeats.len()
    }

    /// The cases share an entry program, so they run back to back.
    pub fn visits(&self) -> Vec<Vec<Cell>> {
        let end = self.end();
        vec![(self.first_cell..end - 2).map(Cell).collect(), vec![Cell(end - 2)], vec![Cell(end - 1)]]
    }

    pub fn add_load(&mut self) -> Result<()> {
        self.idle.push(idle_program(self.pipeline.prog_type(), 0, 0)?);
        self.loads.push(LoadedObject::new(&self.pipeline.recipe)?);
        Ok(())
    }

    pub fn batch(&mut self, stopwatch: &mut TestRunner, load: LoadIndex, cell: Cell) -> Result<Option<f64>> {
        let (own, cases) = (cell.0 - self.first_cell, &self.found.cases);
        let (program, input) = cases
            .get(own)
            .map_or((&self.idle[load.0], &cases[0].input), |case| (self.loads[load.0].entry(), &case.input));
        let repeat = self.repeats[own];
        let lap = if stopwatch.clock == Clock::Instructions {
            counted(stopwatch, program, input, if self.found.paths.len() > cases.len() { 256 } else { 3 })
        } else if own == cases.len() && self.fresh {
            stopwatch.hold_idle()?;
            stopwatch.batch(&stopwatch.empty, input, 512)
        } else if self.fresh || own > cases.len() {
            singles(program, input)
        } else {
            stopwatch.hold(program)?;
            stopwatch.batch(program, input, repeat.max(8))
        };
        let Some(lap) = unless_signalled(lap)? else { return Ok(None) };
        if own < cases.len() {
            self.pipeline.check_still_on_path(&self.found, lap.returned)?;
        }
        // The first batch of a cell only finds out how many runs make one.
        self.repeats[own] = if repeat == 0 { stopwatch.repeats_for(lap.cost) } else { repeat };
        Ok((repeat > 0).then_some(lap.cost))
    }

    /// What a run of a program that does nothing costs.
    pub fn idle_cost(&self, readings: &Readings, load: LoadIndex, summary: Summary) -> Option<f64> {
        summary(readings, load, Cell(self.end() - 2))
    }

    /// What one load read, over all packets or over those that take one path.
    pub fn reading(&self, readings: &Readings, load: LoadIndex, path: Option<usize>, summary: Summary) -> Option<f64> {
        let (mut total, mut weight) = (0.0, 0.0);
        for (nth, case) in
            self.found.cases.iter().enumerate().filter(|(_, case)| path.is_none_or(|path| case.path == path))
        {
            total += case.weight * summary(readings, load, Cell(self.first_cell + nth))?;
            weight += case.weight;
        }
        (weight > 0.0).then(|| total / weight)
    }

    /// The same, less what fresh packets add.
    fn cost(&self, readings: &Readings, load: LoadIndex, path: Option<usize>, summary: Summary) -> Option<f64> {
        let overhead = if self.fresh {
            summary(readings, load, Cell(self.end() - 1))? - self.idle_cost(readings, load, summary)?
        } else {
            0.0
        };
        Some(self.reading(readings, load, path, summary)? - overhead)
    }

    pub fn costs(&self, readings: &Readings, path: Option<usize>, summary: Summary) -> Vec<f64> {
        readings.replicates(|load| self.cost(readings, load, path, summary))
    }

    pub fn hops_per_run(&self) -> f64 {
        self.found.paths.iter().map(|(path, weight)| weight * (path.programs.len() - 1) as f64).sum()
    }

    pub fn record(&self, readings: &Readings, stopwatch: &TestRunner, result: &mut ResultFile) -> Result<()> {
        self.pipeline.record(&self.found, result);
        for (nth, path) in result.paths.iter_mut().enumerate().filter(|_| !self.found.varies) {
            let costs = self.costs(readings, Some(nth), Readings::quiet);
            path.per_run = (!costs.is_empty()).then(|| stats::trimmed_mean(&costs).value);
        }
        if self.fresh && stopwatch.clock == Clock::Hardware {
            let cause = if self.found.strays {
                "repeats over one packet change the chain's path"
            } else {
                "the chain changes its packet"
            };
            result.warn(WarningCode::FreshPackets, format!("{cause}, so every run got a fresh one and the cost of that was taken off; such runs read a little higher than repeats do"));
        }
        self.loads.iter().try_for_each(|load| stopwatch.warn(result, load.entry()))
    }

    pub fn warn_if_unlike(&self, other: &Build, result: &mut ResultFile) {
        let pairs = || self.found.outcomes.iter().zip(&other.found.outcomes);
        if let Some((own, theirs)) = pairs().find(|(own, theirs)| own.0 != theirs.0) {
            let [own, theirs] = [own.0, theirs.0].map(|returned| verdict_name(self.pipeline.prog_type(), returned));
            result.warn(WarningCode::VerdictsDiffer, format!("the builds do different things: one returns {own} where the other returns {theirs}; check --vs-slot"));
        }
        if pairs().any(|(own, theirs)| own.1 != theirs.1) {
            result.warn(
                WarningCode::PacketsDiffer,
                "the builds do different things: their output packets differ; check --vs-slot",
            );
        }
        if let Some(site) = other.found.paths.iter().find_map(|(path, _)| path.fell_through.first()) {
            result.warn(
                WarningCode::FellThrough,
                format!(
                    "in the other build a tail call fell through: {site}; if that slot should be filled, use --vs-slot"
                ),
            );
        }
    }
}
