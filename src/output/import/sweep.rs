//! From the cost of a run at each length to a `chain` result.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::model::{BenchmarkName, Clock, Hops, Metric, WarningCode};
use crate::results::{Environment, Measurement, MeasurementBuilder, Params, ResultFile};

/// The ns per run at each length, from one pass over the lengths.
pub type Sweep = BTreeMap<Hops, f64>;

/// The ns that a run could take. A number outside this range, which ends at 1,000 s, is something else.
pub const PLAUSIBLE_NS: Range<f64> = 0.0..1e12;

/// A result in which each sweep is a sample.
pub fn result(machine: Environment, sweeps: &[Sweep], params: &Params) -> ResultFile {
    let builder = MeasurementBuilder::new(BenchmarkName::Chain, params.clone(), Clock::Hardware);
    let lengths: Vec<Hops> = Hops::all().filter(|hops| sweeps.iter().any(|sweep| sweep.contains_key(hops))).collect();
    let mut result = ResultFile::new(machine);

    if let Some(hops) = Hops::headline(&lengths)
        && let Some(per_hop) = figure(&builder.at_length(hops), Metric::PerHop, &costs_per_hop(sweeps, hops))
    {
        result.measurements.push(per_hop);
    } else {
        result.warn(
            WarningCode::NoPerHop,
            "there is no cost per hop: that needs figures at length 0 and at a longer one",
        );
    }
    if let Some(first_hop) = figure(&builder.at_length(Hops::ONE), Metric::FirstHop, &costs_per_hop(sweeps, Hops::ONE))
    {
        result.measurements.push(first_hop);
    }
    for hops in lengths {
        let costs: Vec<f64> = sweeps.iter().filter_map(|sweep| sweep.get(&hops).copied()).collect();
        if let Some(per_run) = figure(&builder.at_length(hops), Metric::PerRun, &costs) {
            result.measurements.push(per_run);
        }
    }
    result
}

/// The mean cost of a hop in a chain of `hops`, from each sweep that has that length and the baseline.
fn costs_per_hop(sweeps: &[Sweep], hops: Hops) -> Vec<f64> {
    let mut costs = Vec::new();
    for sweep in sweeps {
        if let Some(baseline) = sweep.get(&Hops::ZERO)
            && let Some(chain) = sweep.get(&hops)
        {
            costs.push((chain - baseline) / f64::from(hops.get()));
        }
    }
    costs
}

fn figure(builder: &MeasurementBuilder, metric: Metric, values: &[f64]) -> Option<Measurement> {
    match values {
        // One published mean is no sample of anything.
        [only] => Some(builder.of_value(metric, *only)),
        samples => builder.of_samples(metric, samples),
    }
}
