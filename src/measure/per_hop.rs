//! The cost of a hop, from readings of one kind of chain at two lengths.

use super::engine::{Cost, Readings, Summary, relative_half_width};
use crate::model::{Hops, Percent};
use crate::target::built_in::ChainId;

/// Gives (T(hops) - T(0)) / hops for each load, where T is the cost of a run in the cell for that length.
pub fn per_hop_in<C: Copy + Ord, R: Cost>(
    readings: &Readings<C, R>,
    cell_at: impl Fn(Hops) -> C,
    hops: Hops,
    summary: Summary,
) -> Vec<f64> {
    let added = readings.differences(cell_at(hops), cell_at(Hops::ZERO), summary);
    added.into_iter().map(|cost| cost / f64::from(hops.get())).collect()
}

/// The same for a chain in the kernel.
pub fn per_hop<C, R>(readings: &Readings<C, R>, chain: ChainId, summary: Summary) -> Vec<f64>
where
    C: Copy + Ord + From<ChainId>,
    R: Cost,
{
    per_hop_in(readings, |hops| ChainId { hops, ..chain }.into(), chain.hops, summary)
}

/// How tight one chain's headline is. With no length but the baseline, that is the cost of a run.
pub fn headline_half_width<C: Copy + Ord>(
    readings: &Readings<C, f64>,
    lengths: &[Hops],
    cell_at: impl Fn(Hops) -> C,
) -> Percent {
    relative_half_width(&match Hops::headline(lengths) {
        Some(hops) => per_hop_in(readings, cell_at, hops, Summary::Typical),
        None => readings.costs(cell_at(Hops::ZERO), Summary::Typical),
    })
}
