//! The cost of a hop, from readings of one kind of chain at two lengths.

use super::engine::{Cost, Readings, Summary};
use crate::target::built_in::ChainId;

/// Gives (T(hops) - T(0)) / hops for each load, where T is the cost of a run.
pub fn per_hop<C, R>(readings: &Readings<C, R>, chain: ChainId, summary: Summary) -> Vec<f64>
where
    C: Copy + Ord + From<ChainId>,
    R: Cost,
{
    let added = readings.differences(chain.into(), chain.baseline().into(), summary);
    added.into_iter().map(|cost| cost / f64::from(chain.hops.get())).collect()
}
