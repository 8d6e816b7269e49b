//! Timing one build of a user's chain.

use std::collections::BTreeMap;
use std::io;

use anyhow::Result;

use super::cell::{BuildCell, Cell, ProfileReadings, Side};
use crate::kernel::program::Program;
use crate::kernel::test_run::TestInput;
use crate::measure::driver::test_run::{TestRunner, Timing, unless_signalled};
use crate::measure::engine::Summary;
use crate::model::{Clock, LoadIndex, WarningCode};
use crate::results::ResultFile;
use crate::stats;
use crate::target::exploration::{Exploration, PathIndex};
use crate::target::idle::idle_program;
use crate::target::loader::LoadedObject;

/// A batch of single runs times this many, after a few that warm the caches. It takes about as long as any other batch.
const SINGLES: usize = 48;
const WARM_UP_SINGLES: usize = 4;
/// The first batch of a cell has this many runs, few enough for a slow chain. It only finds out how many make a batch.
const TRIAL_REPEATS: u32 = 8;
/// This many runs of an idle program take a few microseconds, which is enough to time them.
const IDLE_REPEATS: u32 = 512;
/// The runs that are counted where a packet always takes one path, and where it takes several.
const COUNTS_OF_ONE_PATH: usize = 3;
const COUNTS_OF_A_MIX: usize = 256;

/// Whether runs share one copy of their packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketUse {
    /// One system call repeats the run over one copy.
    Repeated,
    /// Each run is a system call of its own, and so gets a fresh copy.
    Fresh,
}

/// What each load of a build consists of.
#[derive(Clone, Copy)]
pub enum Part {
    Chain,
    Idle,
}

pub struct Build<'a> {
    side: Side,
    pub exploration: Exploration<'a>,
    pub packet_use: PacketUse,
    pub loads: Vec<LoadedObject>,
    /// An idle program for each load. Where it lands moves its cost too, so a single one would bias every replicate.
    idle: Vec<Program>,
    /// The runs in a batch of each cell whose cost is known.
    repeats: BTreeMap<BuildCell, u32>,
}

/// The kernel's own figure for runs that each get a new copy of the packet. It includes a reading of the clock.
fn time_singles(program: &Program, input: &TestInput) -> io::Result<Timing> {
    for _ in 0..WARM_UP_SINGLES {
        program.test_run(input, 1)?;
    }
    let mut total = 0.0;
    let mut returned = 0;
    for _ in 0..SINGLES {
        let output = program.test_run(input, 1)?;
        total += f64::from(output.duration);
        returned = output.returned;
    }
    Ok(Timing { cost: total / SINGLES as f64, returned })
}

/// Counts the instructions of a run. A tick of the guest's timer lands in few runs, and adds thousands.
fn count(runner: &TestRunner, program: &Program, input: &TestInput, is_a_mix: bool) -> io::Result<Timing> {
    // The first run may make the state that later ones find.
    let mut returned = runner.count(program, input)?.returned;
    let mut counts = Vec::new();
    let runs = if is_a_mix { COUNTS_OF_A_MIX } else { COUNTS_OF_ONE_PATH };
    for _ in 0..runs {
        let run = runner.count(program, input)?;
        counts.push(run.cost);
        returned = run.returned;
    }
    let counts = stats::sorted(&counts);
    let cost = if is_a_mix { stats::mean(&counts[..counts.len() - 1]) } else { counts[0] };
    Ok(Timing { cost, returned })
}

impl<'a> Build<'a> {
    pub fn new(side: Side, exploration: Exploration<'a>, packet_use: PacketUse) -> Build<'a> {
        Build { side, exploration, packet_use, loads: Vec::new(), idle: Vec::new(), repeats: BTreeMap::new() }
    }

    /// The inputs share an entry program, so they run back to back.
    pub fn visits(&self) -> Vec<Vec<Cell>> {
        let cell = |own| Cell::Build(self.side, own);
        let inputs = (0..self.exploration.inputs.len()).map(|input| cell(BuildCell::Input(input))).collect();
        vec![inputs, vec![cell(BuildCell::IdleRepeated)], vec![cell(BuildCell::IdleSingles)]]
    }

    pub fn load(&mut self, part: Part) -> Result<()> {
        let chain = self.exploration.chain;
        match part {
            Part::Chain => self.loads.push(chain.load()?),
            Part::Idle => self.idle.push(idle_program(chain.prog_type())?),
        }
        Ok(())
    }

    pub fn batch(&mut self, runner: &mut TestRunner, load: LoadIndex, cell: BuildCell) -> Result<Option<f64>> {
        let Exploration { inputs, paths, .. } = &self.exploration;
        let (program, input) = match cell {
            BuildCell::Input(input) => (self.loads[load.0].entry(), &inputs[input].input),
            BuildCell::IdleRepeated | BuildCell::IdleSingles => (&self.idle[load.0], &inputs[0].input),
        };
        let known_repeats = self.repeats.get(&cell).copied();
        let timing = match (cell, self.packet_use) {
            _ if runner.clock == Clock::Instructions => count(runner, program, input, paths.len() > inputs.len()),
            (BuildCell::IdleSingles, _) | (BuildCell::Input(_), PacketUse::Fresh) => time_singles(program, input),
            // Nothing else is repeated here, so the runner's own idle program stays held, and no visit must wait.
            (BuildCell::IdleRepeated, PacketUse::Fresh) => {
                runner.hold_idle()?;
                runner.batch(&runner.idle, input, IDLE_REPEATS)
            }
            (BuildCell::Input(_) | BuildCell::IdleRepeated, PacketUse::Repeated) => {
                runner.hold(program)?;
                runner.batch(program, input, known_repeats.unwrap_or(TRIAL_REPEATS))
            }
        };
        let Some(timing) = unless_signalled(timing)? else { return Ok(None) };
        if let BuildCell::Input(_) = cell {
            self.exploration.check_still_on_path(timing.returned)?;
        }
        if known_repeats.is_some() {
            return Ok(Some(timing.cost));
        }
        self.repeats.insert(cell, runner.repeats_for(timing.cost));
        Ok(None)
    }

    fn cost_of(&self, readings: &ProfileReadings, load: LoadIndex, cell: BuildCell, summary: Summary) -> Option<f64> {
        readings.cost(load, Cell::Build(self.side, cell), summary)
    }

    /// What a run of a program that does nothing costs.
    pub fn idle_cost(&self, readings: &ProfileReadings, load: LoadIndex, summary: Summary) -> Option<f64> {
        self.cost_of(readings, load, BuildCell::IdleRepeated, summary)
    }

    /// The weighted mean of what one load read, over all packets or over those that take one path.
    pub fn raw_cost(
        &self,
        readings: &ProfileReadings,
        load: LoadIndex,
        path: Option<PathIndex>,
        summary: Summary,
    ) -> Option<f64> {
        let mut total = 0.0;
        let mut total_weight = 0.0;
        for (place, input) in self.exploration.inputs.iter().enumerate() {
            if path.is_none_or(|path| input.path == path) {
                total += input.weight * self.cost_of(readings, load, BuildCell::Input(place), summary)?;
                total_weight += input.weight;
            }
        }
        if total_weight > 0.0 { Some(total / total_weight) } else { None }
    }

    /// What a run cost in each load: its [`Build::raw_cost`], less what fresh packets add.
    pub fn costs(&self, readings: &ProfileReadings, path: Option<PathIndex>, summary: Summary) -> Vec<f64> {
        readings.replicates(|load| {
            let overhead = match self.packet_use {
                PacketUse::Repeated => 0.0,
                PacketUse::Fresh => {
                    let idle_single = self.cost_of(readings, load, BuildCell::IdleSingles, summary)?;
                    idle_single - self.idle_cost(readings, load, summary)?
                }
            };
            Some(self.raw_cost(readings, load, path, summary)? - overhead)
        })
    }

    /// Adds the paths with their costs, the proof, and the warnings.
    pub fn record(&self, readings: &ProfileReadings, runner: &TestRunner, result: &mut ResultFile) -> Result<()> {
        self.exploration.record(result);
        // Where one packet takes several paths, no reading belongs to one path alone.
        if !self.exploration.path_varies {
            for (place, path) in result.paths.iter_mut().enumerate() {
                let costs = self.costs(readings, Some(PathIndex(place)), Summary::Typical);
                if !costs.is_empty() {
                    path.per_run = Some(stats::trimmed_mean(&costs).value);
                }
            }
        }
        if self.packet_use == PacketUse::Fresh && runner.clock == Clock::Hardware {
            let cause = if self.exploration.repeats_change_path {
                "repeats over one packet change the chain's path"
            } else {
                "the chain changes its packet"
            };
            let message = format!(
                "{cause}, so every run got a fresh one and the cost of that was taken off; such runs read a little \
                 higher than repeats do"
            );
            result.warn(WarningCode::FreshPackets, message);
        }
        for load in &self.loads {
            runner.warn(result, load.entry())?;
        }
        Ok(())
    }
}
