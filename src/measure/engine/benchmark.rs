//! What the engine asks of a benchmark.

use anyhow::Result;

use super::core::Conditions;
use super::readings::Readings;
use crate::kernel::reference_loop;
use crate::model::{LoadIndex, Percent};
use crate::stats;

/// A cost near zero would never reach a relative precision, so a smaller cost is held to the width of this one.
const SMALLEST_COST: f64 = 1.0;

pub trait Benchmark {
    /// One thing to time in every load, such as a kind at a length.
    type Cell: Copy + Ord;
    /// What one batch of a cell shows.
    type Reading;

    /// All cells, in groups. The cells of a group run back to back, as they must where getting ready for one is slow.
    fn visits(&self) -> Vec<Vec<Self::Cell>>;

    /// Whether a cell is timed in the waves that are added to reach a precision. All cells are in the first wave.
    fn is_refined(&self, _cell: Self::Cell) -> bool {
        true
    }

    /// Makes one more fresh copy of everything that is timed. Each sampling numbers its loads from zero.
    fn add_load(&mut self, load: LoadIndex) -> Result<()>;

    /// Whether a budget allows this load. The first is always made.
    fn has_room(&self, _load: LoadIndex) -> bool {
        true
    }

    /// Times one batch. If it gives no reading, as when a signal cut the batch short, the engine asks again.
    fn batch(&mut self, load: LoadIndex, cell: Self::Cell) -> Result<Option<Self::Reading>>;

    /// What the core was like during a batch, if the benchmark probes it by itself. Otherwise the engine probes it,
    /// on its own thread, before and after.
    fn conditions(_reading: &Self::Reading) -> Option<Conditions> {
        None
    }

    /// The widest [`relative_half_width`] among the headline figures. Only a goal of precision asks for it. By default
    /// no precision is ever reached.
    fn widest_half_width(&self, _readings: &Readings<Self::Cell, Self::Reading>) -> Percent {
        Percent(f64::INFINITY)
    }

    /// Times the loop that shows the machine's own speed, unless this thread's speed says nothing of the benchmark's.
    fn time_reference(&mut self) -> Option<f64> {
        Some(reference_loop::time())
    }
}

/// The half-width of the replicates' confidence interval, as a share of their estimate. It is infinite until there
/// are enough of them for an interval.
pub fn relative_half_width(replicates: &[f64]) -> Percent {
    if replicates.is_empty() {
        return Percent(f64::INFINITY);
    }
    let estimate = stats::trimmed_mean(replicates);
    match estimate.half_width() {
        Some(half_width) => Percent::of(half_width, estimate.value.abs().max(SMALLEST_COST)),
        None => Percent(f64::INFINITY),
    }
}
