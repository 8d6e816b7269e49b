//! The figures of one kind of chain, whether the kernel ran it or it was replayed.

use crate::measure::engine::{Readings, Summary};
use crate::measure::per_hop::per_hop_in;
use crate::model::{Clock, Hops, Metric};
use crate::results::{Measurement, MeasurementBuilder};
use crate::stats;

/// `cell_at` gives the chain's cell at each length.
pub fn figures<C: Copy + Ord>(
    readings: &Readings<C, f64>,
    cell_at: impl Fn(Hops) -> C,
    lengths: &[Hops],
    builder: &MeasurementBuilder,
) -> Vec<Measurement> {
    // Each figure is of the quiet batches, and carries beside it that of the busy ones and the plain mean of all.
    let figure = |metric: Metric, hops: Hops| {
        let replicates = |summary| match metric {
            Metric::PerRun => readings.costs(cell_at(hops), summary),
            _ => per_hop_in(readings, &cell_at, hops, summary),
        };
        let figure = builder.at_length(hops).of_samples(metric, &replicates(Summary::Typical))?;
        Some(
            figure
                .with_mean(stats::mean(&replicates(Summary::MeanWithNoise)))
                .with_busy(&replicates(Summary::WhileBusy)),
        )
    };
    let mut figures = Vec::new();
    let headline = Hops::headline(lengths);
    if let Some(hops) = headline {
        figures.extend(figure(Metric::PerHop, hops));
    }
    figures.extend(figure(Metric::FirstHop, Hops::ONE));
    if let Some(hops) = Hops::short(lengths) {
        figures.extend(figure(Metric::ShortChainHop, hops));
    }
    let longest = headline.unwrap_or(Hops::ZERO);
    // A replayed batch is short, so one interrupt in it would pass for a difference between placements.
    let summary = if builder.clock() == Clock::Replay { Summary::Median } else { Summary::Mean };
    let costs = readings.costs(cell_at(longest), summary);
    if costs.len() > 1 {
        figures.push(builder.at_length(longest).of_estimate(Metric::ReplicateSd, stats::deviation(&costs)));
    }
    for &hops in lengths {
        figures.extend(figure(Metric::PerRun, hops));
    }
    figures
}
