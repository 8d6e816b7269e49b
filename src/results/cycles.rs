//! A figure in core cycles.

use serde::{Deserialize, Serialize};

use super::rounding::tidy;
use crate::model::{Percent, Unit};
use crate::stats::{self, Estimate};

/// A time in the core's cycles, which stay the same when its clock wanders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Cycles {
    /// The estimate.
    pub value: f64,
    /// The lower end of the 95% interval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub low: Option<f64>,
    /// The upper end of the 95% interval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub high: Option<f64>,
    /// The replicates of pooled runs, which each had a clock of their own. One run's are in proportion to those in ns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) samples: Vec<f64>,
}

impl Cycles {
    /// The probes read the clock only this well, and let a little of a sibling's work pass. All loads of a run share
    /// that error, so their spread does not show it.
    pub(crate) const PROBE_ERROR: Percent = Percent(0.5);

    /// The error that the probes leave in the difference of two figures near `size`.
    pub(crate) fn probe_error_at(size: f64) -> f64 {
        Cycles::PROBE_ERROR.fraction() * size.abs()
    }

    pub(crate) fn unit() -> Unit {
        Unit::Other("cycles".to_owned())
    }

    pub(crate) fn of(estimate: Estimate) -> Cycles {
        let (low, high) = estimate.interval.unzip();
        Cycles { value: estimate.value, low, high, samples: Vec::new() }
    }

    /// Of pooled runs.
    pub(crate) fn of_samples(samples: Vec<f64>) -> Cycles {
        let estimate = stats::trimmed_mean(&samples).map(tidy);
        Cycles { samples, ..Cycles::of(estimate) }
    }

    pub(crate) fn estimate(&self) -> Estimate {
        Estimate { value: self.value, interval: self.low.zip(self.high) }
    }
}
