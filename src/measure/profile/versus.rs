//! The figures that hold a second build against the first, and the warnings if their work differs.

use super::build::Build;
use super::cell::ProfileReadings;
use crate::measure::engine::Summary;
use crate::model::{Metric, WarningCode};
use crate::results::{MeasurementBuilder, ResultFile};
use crate::target::exploration::Exploration;

pub fn record(
    this: &Build,
    other: &Build,
    readings: &ProfileReadings,
    builder: &MeasurementBuilder,
    result: &mut ResultFile,
) {
    let other_costs = other.costs(readings, None, Summary::Typical);
    // What fresh packets add is the same for both, so leaving it in spares the difference its noise.
    let raw_cost = |build: &Build, load| build.raw_cost(readings, load, None, Summary::Typical);
    let differences = readings.replicates(|load| Some(raw_cost(other, load)? - raw_cost(this, load)?));
    result.measurements.extend(builder.of_samples(Metric::VsPerRun, &other_costs));
    result.measurements.extend(builder.of_samples(Metric::VsDifference, &differences));
    result.measurements.push(builder.of_value(Metric::VsHopsPerRun, other.exploration.hops_per_run()));
    warn_if_unlike(&this.exploration, &other.exploration, result);
}

fn warn_if_unlike(this: &Exploration, other: &Exploration, result: &mut ResultFile) {
    let outcomes = || this.outcomes.iter().zip(&other.outcomes);
    if let Some((ours, theirs)) = outcomes().find(|(ours, theirs)| ours.returned != theirs.returned) {
        let message = format!(
            "the builds do different things: one returns {} where the other returns {}; check --vs-slot",
            this.verdict_name(ours.returned),
            this.verdict_name(theirs.returned)
        );
        result.warn(WarningCode::VerdictsDiffer, message);
    }
    if outcomes().any(|(ours, theirs)| ours.packet_digest != theirs.packet_digest) {
        let message = "the builds do different things: their output packets differ; check --vs-slot";
        result.warn(WarningCode::PacketsDiffer, message);
    }
    if let Some(site) = other.first_fall_through() {
        let message = format!(
            "in the other build a tail call fell through: {site}; if that slot should be filled, use --vs-slot"
        );
        result.warn(WarningCode::FellThrough, message);
    }
}
