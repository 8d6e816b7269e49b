//! The figures of a running chain. The replicates are equal stretches of time.

use std::collections::BTreeSet;

use super::watch::Slice;
use crate::measure::stacks::{Collector, Tally, part, sampled_part};
use crate::model::{Metric, ProgramId};
use crate::results::{Measurement, MeasurementBuilder};

/// The share of one CPU that some programs took in each stretch.
pub fn cpu_times(slices: &[Slice], collector: &Collector, is_wanted: impl Fn(ProgramId) -> bool) -> Vec<f64> {
    slices.iter().map(|slice| collector.of_a_cpu(slice.tally.in_programs(&is_wanted), slice.seconds).0).collect()
}

pub fn of<'a>(
    slices: &[Slice],
    programs: impl Iterator<Item = (ProgramId, &'a String)>,
    builder: &MeasurementBuilder,
    collector: &Collector,
) -> Vec<Measurement> {
    let mut figures = Vec::new();
    let with_runs = slices.iter().filter(|slice| slice.runs > 0);
    let costs: Vec<f64> = with_runs.map(|slice| slice.run_time.as_nanos() as f64 / slice.runs as f64).collect();
    if let Some(per_run) = builder.of_samples(Metric::PerRun, &costs) {
        figures.push(per_run);
        let rates: Vec<f64> = slices.iter().map(|slice| slice.runs as f64 / slice.seconds).collect();
        figures.extend(builder.of_samples(Metric::Throughput, &rates));
    }
    let tallies: Vec<Tally> = slices.iter().map(|slice| slice.tally.clone()).collect();
    let sampled: BTreeSet<ProgramId> = tallies.iter().flat_map(Tally::programs).collect();
    for (id, name) in programs.filter(|(id, _)| sampled.contains(id)) {
        figures.push(sampled_part(builder, Metric::Share, name, &Tally::share(&tallies, |program| program == id), 1.0));
        figures.push(part(builder, Metric::CpuTime, name, cpu_times(slices, collector, |program| program == id)));
    }
    figures
}
