//! The figures of a running chain. The replicates are equal stretches of time.

use super::watch::Slice;
use crate::measure::profile::tally;
use crate::model::{Metric, Percent};
use crate::results::{Measurement, MeasurementBuilder};

/// One program's share in each stretch that had traffic.
fn shares(busy: &[&Slice], program: usize) -> Vec<f64> {
    tally::shares(&busy.iter().map(|slice| &slice.tally).collect::<Vec<_>>(), program)
}

pub fn of(slices: &[Slice], names: &[String], builder: &MeasurementBuilder, hertz: u64) -> Vec<Measurement> {
    let mut figures = Vec::new();
    let with_runs = slices.iter().filter(|slice| slice.runs > 0);
    let costs: Vec<f64> = with_runs.map(|slice| slice.run_time.as_nanos() as f64 / slice.runs as f64).collect();
    if let Some(per_run) = builder.of_samples(Metric::PerRun, &costs) {
        figures.push(per_run);
        let rates: Vec<f64> = slices.iter().map(|slice| slice.runs as f64 / slice.seconds).collect();
        figures.extend(builder.of_samples(Metric::Throughput, &rates));
    }
    let busy: Vec<&Slice> = slices.iter().filter(|slice| slice.tally.in_chain() > 0.0).collect();
    for (program, name) in names.iter().enumerate() {
        if busy.iter().all(|slice| slice.tally.in_program(program) == 0.0) {
            continue;
        }
        figures.push(tally::part(builder, Metric::Share, name, shares(&busy, program)));
        let of_a_cpu = |slice: &Slice| Percent::of(slice.tally.in_program(program), hertz as f64 * slice.seconds).0;
        figures.push(tally::part(builder, Metric::CpuTime, name, slices.iter().map(of_a_cpu).collect()));
    }
    figures
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::measure::profile::tally::Tally;
    use crate::stats;

    #[test]
    fn a_busy_stretch_counts_for_more_than_a_quiet_one() {
        let slice = |first: f64, second: f64| {
            let mut tally = Tally::new();
            tally.add(Some(0), first);
            tally.add(Some(1), second);
            Slice { tally, seconds: 1.0, runs: 0, run_time: Duration::ZERO }
        };
        // The first program has 10% of one stretch and 90% of the other, and 180 of all 1,000 samples.
        let share = stats::mean(&shares(&[&slice(90.0, 810.0), &slice(90.0, 10.0)], 0));
        assert!((share - 18.0).abs() < 1e-9, "{share}");
    }
}
