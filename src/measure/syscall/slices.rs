//! Taking the readings of `syscall`: short slices of system calls, each with one chain attached or with none.

use std::time::Duration;

use anyhow::Result;

use super::counted::{Calls, CountedChains};
use crate::kernel::core_probe::CoreProbe;
use crate::measure::driver::producers::{Producers, time_calls};
use crate::measure::engine::{Benchmark, Conditions, Cost};
use crate::measure::object::remove_ticks;
use crate::model::{Clock, Hops, LoadIndex};
use crate::stats;
use crate::target::built_in::ChainId;
use crate::target::loadable::Loadable;

/// A count is the least of this many tries of this many calls. They are short, so that some tries escape the kernel's
/// occasional work: arm64 draws a random stack offset for each call (Linux 5.13), and refills its pool every 48.
const COUNT_TRIES: u64 = 4;
const CALLS_COUNTED: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    Chain(ChainId),
    NothingAttached,
}

impl From<ChainId> for Cell {
    fn from(chain: ChainId) -> Cell {
        Cell::Chain(chain)
    }
}

pub struct Slice {
    /// The cost of one call.
    per_call: f64,
    /// The calls a second of all producers. It is 0 where the clock counts instructions.
    pub throughput: f64,
    pub conditions: Option<Conditions>,
}

impl Cost for Slice {
    fn cost(&self) -> f64 {
        self.per_call
    }
}

/// The count of some calls, from the try that no timer tick fell in.
fn least_count(calls: u64) -> f64 {
    (0..COUNT_TRIES).map(|_| time_calls(calls)).fold(f64::INFINITY, f64::min)
}

fn count_slice() -> Calls<Slice> {
    // The difference of two lengths leaves out the clock's own reading.
    let per_call = (least_count(2 * CALLS_COUNTED) - least_count(CALLS_COUNTED)) / CALLS_COUNTED as f64;
    Calls {
        count: COUNT_TRIES * (2 * CALLS_COUNTED + CALLS_COUNTED),
        outcome: Slice { per_call, throughput: 0.0, conditions: None },
    }
}

/// The count of a call through a user's chain, whose own slow runs are part of it. Timer ticks are taken out.
pub fn count_mean_slice() -> Calls<Slice> {
    const CALLS: usize = 4096;
    let clock_read = least_count(0);
    let mut counts: Vec<f64> = (0..CALLS).map(|_| time_calls(1)).collect();
    remove_ticks(&mut counts.iter_mut().collect::<Vec<_>>());
    Calls {
        count: CALLS as u64,
        outcome: Slice { per_call: stats::mean(&counts) - clock_read, throughput: 0.0, conditions: None },
    }
}

/// The mean call of a slice, for the same reason.
pub fn time_mean_slice(producers: &Producers, probe: Option<CoreProbe>, length: Duration) -> Result<Calls<Slice>> {
    slice_by(stats::mean, producers, probe, length)
}

fn time_slice(producers: &Producers, probe: Option<CoreProbe>, length: Duration) -> Result<Calls<Slice>> {
    // With no probes to tell the core's states apart, a low percentile comes nearest to the quiet one.
    slice_by(|batches| stats::quantile(batches, if probe.is_some() { 0.5 } else { 0.1 }), producers, probe, length)
}

fn slice_by(
    cost_of: impl Fn(&[f64]) -> f64,
    producers: &Producers,
    probe: Option<CoreProbe>,
    length: Duration,
) -> Result<Calls<Slice>> {
    let ((), productions) = producers.run(probe, || std::thread::sleep(length))?;
    let mut costs = Vec::new();
    let mut probes = Vec::new();
    let mut count = 0;
    let mut longest = Duration::ZERO;
    for production in productions {
        costs.push(cost_of(&production.batches));
        probes.extend(production.probes);
        count += production.calls;
        longest = longest.max(production.elapsed);
    }
    let throughput = count as f64 / longest.as_secs_f64();
    let conditions = Conditions::throughout(&probes);
    Ok(Calls { count, outcome: Slice { per_call: stats::mean(&costs), throughput, conditions } })
}

pub struct Slices<'a> {
    pub counted: CountedChains<'a>,
    pub lengths: Vec<Hops>,
    pub producers: &'a Producers,
    pub probe: Option<CoreProbe>,
    pub clock: Clock,
    pub slice_length: Duration,
}

impl Benchmark for Slices<'_> {
    type Cell = Cell;
    type Reading = Slice;

    fn visits(&self) -> Vec<Vec<Cell>> {
        // A kind's lengths are subtracted from one another, so they run close together.
        let mut visits = Vec::new();
        for kind in self.counted.chains.kinds() {
            visits.push(self.lengths.iter().map(|&hops| Cell::Chain(ChainId { kind, hops })).collect());
        }
        visits.push(vec![Cell::NothingAttached]);
        visits
    }

    fn add_load(&mut self, _load: LoadIndex) -> Result<()> {
        self.counted.chains.add_load()
    }

    fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<Slice>> {
        let is_counting = self.clock == Clock::Instructions;
        // A counting guest has one CPU, so the last program's detaching would be counted too. Waiting is free there.
        if is_counting || cell == Cell::NothingAttached {
            self.counted.sys_enter.clear();
        }
        let make_calls =
            || if is_counting { Ok(count_slice()) } else { time_slice(self.producers, self.probe, self.slice_length) };
        let slice = match cell {
            Cell::Chain(chain) => self.counted.while_attached(load, chain, |_| make_calls())?,
            Cell::NothingAttached => make_calls()?.outcome,
        };
        Ok(Some(slice))
    }

    fn conditions(slice: &Slice) -> Option<Conditions> {
        slice.conditions
    }
}
