//! The errors that all loads of a run share, and that their spread therefore does not show.

use super::batches::Profile;
use super::cell::ProfileReadings;
use crate::measure::engine::Summary;
use crate::measure::object::SYSTEM_CALL_ERROR;
use crate::model::Percent;
use crate::results::Measurement;
use crate::stats;

/// All loads have the same maps and the same packet.
const ERROR_OF_A_RUN: Percent = Percent(2.0);
/// Two chains in one run share most of [`SYSTEM_CALL_ERROR`]. This share of the call is left in their difference.
const SYSTEM_CALL_ERROR_OF_A_DIFFERENCE: Percent = Percent(0.4);
/// A stall moves more from run to run than the work round it does. `bench/tune.py` shows whether this holds.
const ERROR_OF_A_SAVING: Percent = Percent(10.0);

#[derive(Clone, Copy)]
pub struct SharedErrors {
    /// The time of the system call that is taken off each run. It is zero where the kernel times runs itself.
    system_call_ns: f64,
}

impl SharedErrors {
    pub fn of(profile: &Profile, readings: &ProfileReadings) -> SharedErrors {
        if !profile.runner.times_system_calls() {
            return SharedErrors { system_call_ns: 0.0 };
        }
        let calls = readings.replicates(|load| profile.this.single_overhead(readings, load, Summary::Typical));
        SharedErrors { system_call_ns: stats::median(&calls) }
    }

    pub fn in_run(self, per_run: Measurement) -> Measurement {
        let of_run = ERROR_OF_A_RUN.fraction() * per_run.value;
        per_run.with_shared_error(of_run.hypot(SYSTEM_CALL_ERROR.fraction() * self.system_call_ns))
    }

    pub fn in_difference(self, difference: Measurement) -> Measurement {
        difference.with_shared_error(SYSTEM_CALL_ERROR_OF_A_DIFFERENCE.fraction() * self.system_call_ns)
    }

    pub fn in_saving(self, saving: Measurement) -> Measurement {
        let of_saving = ERROR_OF_A_SAVING.fraction() * saving.value.abs();
        self.in_difference(saving).with_shared_error(of_saving)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{BenchmarkName, Clock, Metric};
    use crate::results::{MeasurementBuilder, Params};
    use crate::stats::seeded::Noise;

    fn figure(metric: Metric, mean: f64) -> Measurement {
        let builder = MeasurementBuilder::new(BenchmarkName::Profile, Params::default(), Clock::Hardware);
        builder.of_samples(metric, &Noise::new(1).normals(100, mean, 3.0)).unwrap()
    }

    /// One unchanged chain of two programs read −5 ns in one run and 20 ns in another, and 3.7 ns slower than itself.
    #[test]
    fn a_few_ns_beside_a_whole_system_call_are_not_resolved() {
        let (in_a_call, in_a_loop) = (SharedErrors { system_call_ns: 1100.0 }, SharedErrors { system_call_ns: 0.0 });
        for per_run in [-5.0, 20.0].map(|mean| figure(Metric::PerRun, mean)) {
            assert!(in_a_call.in_run(per_run.clone()).estimate().spans_zero());
            assert!(!in_a_loop.in_run(per_run).estimate().spans_zero());
        }
        let difference = figure(Metric::VsDifference, 3.7);
        assert!(in_a_call.in_difference(difference.clone()).estimate().spans_zero());
        assert!(!in_a_loop.in_difference(difference).estimate().spans_zero());
    }
}
