//! The figures that hold a second build against the first, and the warnings if their work differs.

use super::build::Build;
use super::cell::ProfileReadings;
use super::shared_errors::SharedErrors;
use crate::compare::behaviour::warn_of_changes;
use crate::model::{Metric, WarningCode};
use crate::results::{MeasurementBuilder, OtherBuild, ResultFile};
use crate::target::exploration::Exploration;

/// `result` must have the paths and the outputs of the first build already.
pub fn record(
    this: &Build,
    other: &Build,
    readings: &ProfileReadings,
    errors: SharedErrors,
    builder: &MeasurementBuilder,
    result: &mut ResultFile,
) {
    let other_costs = other.costs(readings);
    // What fresh packets add is the same for both, so leaving it in spares the difference its noise.
    let raw_cost = |build: &Build, load| build.raw_cost(readings, load);
    let differences = readings.replicates(|load| Some(raw_cost(other, load)? - raw_cost(this, load)?));
    let per_run = builder.of_samples(Metric::VsPerRun, &other_costs);
    let difference = builder.of_samples(Metric::VsDifference, &differences);
    result.measurements.extend(per_run.map(|per_run| errors.in_run(per_run)));
    result.measurements.extend(difference.map(|difference| errors.in_difference(difference)));
    result.measurements.push(builder.of_value(Metric::VsHopsPerRun, other.driver.exploration.hops_per_run()));
    record_behaviour(&this.driver.exploration, &other.driver.exploration, result);
}

fn record_behaviour(this: &Exploration, other: &Exploration, result: &mut ResultFile) {
    let recorded = OtherBuild {
        paths: other.paths_taken(),
        path_varies: other.tracer.path_varies,
        outputs: other.outputs.clone(),
        has_other_packets: this.chain.packets.digest() != other.chain.packets.digest(),
        ..OtherBuild::default()
    };
    result.vs = Some(recorded);
    warn_of_changes(result);
    if let Some(site) = other.first_fall_through() {
        let message = format!(
            "in the other build a tail call fell through: {site}; if that slot should be filled, use --vs-slot"
        );
        result.warn(WarningCode::FellThrough, message);
    }
}
